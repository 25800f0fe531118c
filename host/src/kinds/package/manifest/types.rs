//! Reads a manifest's resources and functions, and finds the mistakes that a declaration can't.

use wasmcmd_sandbox::grants::network::Destination;

use super::fields::{self, FieldReader, Purpose, TypedField};
use super::template::Template;
use super::{CommonManifest, FunctionManifest, ResourceManifest};
use crate::config::yaml::{Document, Node};
use crate::inputs::Slot;
use crate::inputs::{Action, Binding, Comparing, DeciderInput, Observations, RemoteAccess, RequestRule, Sandbox};
use crate::kinds::Watching;
use crate::model::{Declared, Field, Path, Result, Role, Schema, Type, Value, suggest};
use crate::provider::{Comparison, GENERATED_ID};

/// The hidden input that lists the inputs which have their default.
pub const DEFAULTED: &str = "__defaulted";
pub const WATCH_KEYS: [&str; 2] = [ResourceManifest::WATCH, ResourceManifest::WATCH_TEXT];
/// The keys that an engine, or a refresh, uses on every resource.
const RESERVED: [&str; 5] = ["id", "urn", "pulumi", Observations::OBSERVED, Observations::DRIFT];

pub struct PackageType {
    /// Its inputs and outputs, as the provider sees them.
    pub schema: Schema,
    pub inputs: Vec<TypedField>,
    pub outputs: Vec<TypedField>,
    pub declared: Value,
    pub is_remote: bool,
}

/// The slot of the items of a key under `sandbox`, or of a binding, if they may have placeholders.
pub fn slot_of(grant: &str) -> Option<Slot> {
    match grant {
        Sandbox::NETWORK | Binding::TO => Some(Slot::Network),
        Binding::REQUESTS => Some(Slot::Request),
        Sandbox::ENV | Binding::HEADERS => None,
        _ => Some(Slot::Path),
    }
}

pub struct TypeReader<'a> {
    pub fields: FieldReader<'a>,
    pub config: &'a [TypedField],
    pub runs_on: &'a str,
}

impl TypeReader<'_> {
    /// The type `name`, which is at `at`. `declared` is its checked value.
    pub fn read(&mut self, role: Role, name: &str, node: &Node, mut declared: Value, at: &Path) -> Result<PackageType> {
        // The fields are read from `node`. They are most of a manifest, and each `from_value` would copy them.
        declared.take(CommonManifest::INPUTS);
        declared.take(CommonManifest::OUTPUTS);
        let document = self.fields.document;
        let common = CommonManifest::from_value(&declared);
        let owner = heck::AsUpperCamelCase(name).to_string();
        let mut read = |key, purpose| self.fields.read_all(node.get(key), &at.key(key), &owner, purpose);
        let inputs = read(CommonManifest::INPUTS, Purpose::Inputs)?;
        let outputs = read(CommonManifest::OUTPUTS, Purpose::Outputs)?;
        let is_remote = common.runs_on.as_deref().unwrap_or(self.runs_on) == "remote";

        let ours = our_inputs(role, &declared, is_remote);
        let all = |own: &[TypedField], ours: Vec<Field>| {
            own.iter().map(|each| each.field.clone()).chain(ours).collect::<Vec<_>>()
        };
        let token = format!("{}:{name}", self.fields.package);
        let schema = Schema {
            role,
            ..Schema::resource(&token, &common.description, all(&inputs, ours.clone()), all(&outputs, Vec::new()))
        };
        let ty = PackageType { schema, inputs, outputs, declared, is_remote };

        ty.check_names(document, at, &ours)?;
        check_templates(document, at, &ty.declared, self.config, &[&ty])?;
        if role == Role::Resource {
            ty.check_id(document, at)?;
            ty.check_deciding(document, at)?;
        }
        ty.check_scripts(document, at).map(|()| ty)
    }
}

fn our_inputs(role: Role, declared: &Value, is_remote: bool) -> Vec<Field> {
    let hidden = |key| Field::new(key, Type::Any, "").computed();
    let access = RemoteAccess::object()
        .fields
        .iter()
        .filter(|field| is_remote && (role == Role::Resource || field.name != RemoteAccess::DELETE_UNREACHABLE));
    let mut ours: Vec<Field> = access.cloned().chain([hidden(DEFAULTED)]).collect();
    // With `files` too, a record from a version that had `watch` can be told to be unchanged.
    let computed = match WATCH_KEYS.map(|key| !declared[key].is_null()) {
        [_, true] => &[Watching::FILES, Watching::TEXTS][..],
        [true, _] => &[Watching::FILES],
        _ => &[],
    };
    ours.extend(computed.iter().filter_map(|key| Watching::object().field(key).cloned()));
    if role == Role::Resource && declared[ResourceManifest::ID].is_null() {
        ours.push(hidden(GENERATED_ID));
    }
    ours
}

impl PackageType {
    pub fn name(&self) -> &str {
        self.schema.inputs.name()
    }

    /// The inputs and the output that name the thing. None do if an id is generated.
    pub fn id_keys(&self) -> Vec<&str> {
        let id = &self.declared[ResourceManifest::ID];
        id.as_str().into_iter().chain(id.texts()).collect()
    }

    pub fn is_in_id(&self, key: &str) -> bool {
        self.id_keys().contains(&key)
    }

    pub fn watches(&self) -> bool {
        WATCH_KEYS.iter().any(|key| !self.declared[key].is_null())
    }

    /// Its own `compare`, with that of each input.
    pub fn comparison(&self) -> Comparison {
        let mut patterns = self.declared[Comparing::COMPARE].clone();
        self.inputs.iter().for_each(|each| each.note_compare(&Path::of(&each.field.name), &mut patterns));
        Comparison::new(&patterns)
    }

    /// Each text of it that can have placeholders, with its slot and its path in the type.
    pub fn templates(declared: &Value) -> impl Iterator<Item = (Path, Option<Slot>, &str)> {
        let grants = declared[CommonManifest::SANDBOX]
            .entries()
            .map(|(key, items)| (Path::of(CommonManifest::SANDBOX).key(key), slot_of(key), items));
        let bindings = declared[CommonManifest::SANDBOX][Sandbox::INJECT].entries().flat_map(|(name, binding)| {
            let at = Path::of(CommonManifest::SANDBOX).key(Sandbox::INJECT).key(name);
            binding.entries().map(move |(key, items)| (at.key(key), slot_of(key), items))
        });
        let lists =
            grants.chain(bindings).chain(WATCH_KEYS.map(|key| (Path::of(key), Some(Slot::Glob), &declared[key])));
        let items = lists.flat_map(|(at, slot, items)| {
            items.texts().zip(0..).map(move |(text, index)| (at.index(index), slot, text))
        });
        items.chain(
            declared[CommonManifest::DIR].as_str().map(|dir| (Path::of(CommonManifest::DIR), Some(Slot::Path), dir)),
        )
    }

    fn check_names(&self, document: &Document, at: &Path, ours: &[Field]) -> Result<()> {
        let is_resource = self.schema.role == Role::Resource;
        for (key, own) in [(CommonManifest::INPUTS, &self.inputs), (CommonManifest::OUTPUTS, &self.outputs)] {
            for name in own.iter().map(|each| &each.field.name) {
                let reason = if (is_resource && RESERVED.contains(&name.as_str()))
                    || ours.iter().any(|field| field.name == *name)
                {
                    let instead = heck::AsLowerCamelCase(format!("{} {name}", self.name()));
                    format!("this name is reserved. Call it something else, such as {instead}")
                } else if is_resource && key == CommonManifest::OUTPUTS && fields::find(&self.inputs, name).is_some() {
                    "this is an input, and every input is an output already. Remove it here".into()
                } else {
                    continue;
                };
                return Err(document.error(&at.key(key).key(name), reason));
            }
        }
        Ok(())
    }

    fn check_id(&self, document: &Document, at: &Path) -> Result<()> {
        let keys = self.id_keys();
        let given = &self.declared[ResourceManifest::ID];
        let at = at.key(ResourceManifest::ID);
        if !given.is_null() && keys.len() != given.items().len().max(1) {
            return Err(document.error(&at, "name a field, or list several, as in [team, user]"));
        } else if keys.iter().filter(|key| fields::find(&self.outputs, key).is_some()).count() > 1 {
            return Err(document.error(&at, "only one part of an id can be an output"));
        }
        keys.iter().try_for_each(|id| self.check_id_part(id).map_err(|reason| document.error(&at, reason)))
    }

    fn check_id_part(&self, id: &str) -> Result<(), String> {
        let mut own = self.inputs.iter().chain(&self.outputs).map(|each| &each.field);
        let reason = match own.clone().find(|field| field.name == id) {
            None => format!(
                "`{id}` is not one of its inputs or outputs. {}",
                suggest(id, own.by_ref().map(|field| &*field.name))
            ),
            Some(field) if field.is.secret => {
                "an id is shown in clear, so it can't be a secret. Name another field".into()
            }
            Some(field) if !is_single(field) => "an id is a string or a number. Name another field".into(),
            Some(field)
                if fields::find(&self.inputs, id).is_some() && !field.is.required && field.default.is_none() =>
            {
                format!("every thing needs its id. Give `{id}` a default, or `required: true`")
            }
            Some(_) => return Ok(()),
        };
        Err(reason)
    }

    /// Refuses an `update` that nothing could carry out, and a rule that names no input.
    fn check_deciding(&self, document: &Document, at: &Path) -> Result<()> {
        let ResourceManifest { update, named, diff, .. } = ResourceManifest::from_value(&self.declared);
        let cannot_update = !update.is_given() && !named.updates.is_given();
        if let Some(each) = self.inputs.iter().find(|each| cannot_update && each.on_change == Some(Action::Update)) {
            let at = at.key(CommonManifest::INPUTS).key(&each.field.name).key("onChange");
            return Err(document.error(&at, "this resource has no `update` script. Add one, or choose another action"));
        }
        for (index, decider) in diff.items().iter().enumerate() {
            for (pattern, _) in decider[DeciderInput::RULES].entries() {
                let path: Path = pattern.parse().unwrap_or_default();
                let keys = || self.schema.inputs.keys().filter(|key| !key.starts_with("__"));
                if !path.top().is_empty() && !keys().any(|key| key == path.top()) {
                    let reason = format!(
                        "the rule `{pattern}` never matches: `{}` is not an input. {}",
                        path.top(),
                        suggest(path.top(), keys())
                    );
                    return Err(document.error(&at.key(ResourceManifest::DIFF).index(index), reason));
                }
            }
        }
        Ok(())
    }

    /// Refuses a placeholder in a script, where it would never be filled in.
    fn check_scripts(&self, document: &Document, at: &Path) -> Result<()> {
        let keys = [
            ResourceManifest::CREATE,
            ResourceManifest::READ,
            ResourceManifest::UPDATE,
            ResourceManifest::DELETE,
            FunctionManifest::RUN,
        ];
        let has_placeholder = |key: &&str| {
            self.declared[key]
                .as_str()
                .is_some_and(|script| script.contains("${inputs.") || script.contains("${config."))
        };
        match keys.into_iter().find(has_placeholder) {
            None => Ok(()),
            Some(key) => Err(document.error(
                &at.key(key),
                "values are never put into a script. Use their variables, such as \"$INPUT_NAME\" and \"$CONFIG_HOST\"",
            )),
        }
    }
}

fn is_single(field: &Field) -> bool {
    matches!(field.ty.unchecked(), Type::Word | Type::Choice(..) | Type::WholeNumber | Type::Number)
}

/// Checks the placeholders in `declared`, which is at `at`. An input must be one of some of the `types`.
pub fn check_templates(
    document: &Document,
    at: &Path,
    declared: &Value,
    config: &[TypedField],
    types: &[&PackageType],
) -> Result<()> {
    let check = |slot: Option<Slot>, text: &str| {
        let template = Template::parse(text)?;
        for placeholder in template.placeholders() {
            let known: Vec<&Field> = match placeholder.is_config {
                true => config.iter().map(|each| &each.field).collect(),
                false => types.iter().flat_map(|ty| &ty.inputs).map(|each| &each.field).collect(),
            };
            match known.iter().find(|field| field.name == placeholder.name) {
                _ if slot.is_none() => {
                    return Err(
                        "a value can't choose which variables are passed, or a header. Name them here".to_string()
                    );
                }
                None => {
                    return Err(format!(
                        "there is no `{placeholder}`. {}",
                        suggest(placeholder.name, known.iter().map(|field| &*field.name))
                    ));
                }
                Some(field) if field.is.secret => {
                    return Err(format!("grants are shown, so the secret `{placeholder}` can't be in one"));
                }
                Some(field) if !is_single(field) => {
                    return Err(format!("`{placeholder}` is not a string or a number, so it can't fill one place"));
                }
                Some(_) => {}
            }
        }
        match slot {
            Some(Slot::Network) if template.placeholders().next().is_none() => text.parse::<Destination>().map(drop),
            Some(Slot::Request) => RequestRule::parse(text).map(drop),
            _ => Ok(()),
        }
    };
    PackageType::templates(declared)
        .try_for_each(|(path, slot, text)| check(slot, text).map_err(|reason| document.error(&at.join(&path), reason)))
}
