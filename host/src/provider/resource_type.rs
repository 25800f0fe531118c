//! Resource types: a kind with its schema, and the registry in which they are found by their tokens.

use std::borrow::Cow;
use std::sync::Arc;

use super::comparison::Comparison;
use super::kind::{Abilities, AnyKind, Kind};
use super::record::Record;
use super::record::interrupted::Interrupted;
use super::record::missing::MissingValue;
use crate::decide::Action;
use crate::exec::PackageFiles;
use crate::fetch::Source;
use crate::inputs::{Comparing, RemoteAccess, Running, Sandbox};
use crate::model::Value;
use crate::model::schema::{Role, Schema, filled_keys, inputs_of};

/// A type of resource, or a function. One can be made at run time, as a package's are.
pub struct ResourceType {
    pub schema: Schema,
    pub traits: Traits,
    pub(super) kind: Box<dyn AnyKind>,
}

/// How one type differs from the usual, as data.
#[derive(Default)]
pub struct Traits {
    /// Turns a resource's inputs into the settings that its commands run with: `environment`, `sandbox`, `diff` and the
    /// like. Without it, the inputs are the settings.
    pub settings: Option<Box<Settings>>,
    /// Merged into the inputs, in place of the provider's defaults.
    pub defaults: Option<Value>,
    /// Configuration that its commands get. The secrets in it are masked.
    pub config: Value,
    pub files: Option<Arc<PackageFiles>>,
    /// Finds a plugin that came with those files, by its path.
    pub plugins: Option<Box<FindPlugin>>,
    pub package: Option<String>,
    /// The variables that its commands get when these have a value.
    pub optional_variables: Vec<String>,
    /// The key in `WASMCMD_OUTPUT` under which a create says that the thing is its own.
    pub id_key: Option<String>,
    /// Each thing has an id. `read` finds the thing by that, says whether it exists, and reports its inputs.
    pub has_ids: bool,
    /// Its author has set its grants, so they aren't learnt from a user's run.
    pub has_own_grants: bool,
    /// Its delete works on this machine even if it has a `connection`, so `deleteUnreachable` doesn't apply.
    pub deletes_locally: bool,
    /// The input that says where its files go.
    pub destination: Option<&'static str>,
    /// With no update script, an update runs the create script again.
    pub repeats_create: bool,
    /// The outputs of a thing for which nothing has run. They count as missing values.
    pub blank_outputs: Value,
    /// The mildest default action of a change. With one, a value that only becomes secret is no change.
    pub least_action: Option<Action>,
    /// How its texts are compared, unless each resource says so in its own `compare`.
    pub comparison: Comparison,
}

type Settings = dyn Fn(&Value) -> Value + Send + Sync;
type FindPlugin = dyn Fn(&str) -> Option<Source> + Send + Sync;

impl ResourceType {
    pub fn new(schema: Schema, traits: Traits, kind: impl Kind + 'static) -> ResourceType {
        ResourceType { schema, traits, kind: Box::new(kind) }
    }

    pub fn is_remote(&self) -> bool {
        self.schema.declares(RemoteAccess::CONNECTION)
    }

    pub fn abilities(&self, record: &Record) -> Abilities {
        self.kind.abilities(record)
    }

    pub fn comparison(&self, inputs: &Value) -> Cow<'_, Comparison> {
        match &inputs[Comparing::COMPARE] {
            own if !own.is_null() && self.schema.declares(Comparing::COMPARE) => Cow::Owned(Comparison::new(own)),
            _ => Cow::Borrowed(&self.traits.comparison),
        }
    }

    pub fn settings<'v>(&self, inputs: &'v Value) -> Cow<'v, Value> {
        self.traits.settings.as_ref().map_or(Cow::Borrowed(inputs), |settings| Cow::Owned(settings(inputs)))
    }

    /// Checked inputs as they are recorded. A local resource's always name its sandbox, because a record without one
    /// means unconfined: it is a remote command's, or another tool wrote it.
    pub fn recorded_inputs(&self, checked: &Value) -> Value {
        let mut inputs = inputs_of(&self.schema.inputs, checked);
        // A computed input is marked only for its storage: deciders must still see which file changed.
        for field in self.schema.inputs.fields.iter().filter(|field| field.is.computed) {
            if inputs[&field.name].is_secret() {
                let computed = inputs.take(&field.name);
                inputs.set(&field.name, computed.plain().clone());
            }
        }
        if !self.is_remote() && self.schema.declares(Running::SANDBOX) && inputs[Running::SANDBOX].is_null() {
            inputs.set(Running::SANDBOX, Value::from_iter([(Sandbox::ENABLED, true.into())]));
        }
        inputs
    }

    pub fn new_record(&self, checked: &Value) -> Record {
        let mut record = Record::new(self.recorded_inputs(checked));
        record.private.inherited_credentials = filled_keys(&checked[Running::CREDENTIALS]).map(String::from).collect();
        record
    }

    pub(super) fn with_blank_outputs(&self, mut record: Record) -> Record {
        for (key, blank) in self.traits.blank_outputs.entries() {
            record.outputs.set(key, blank.clone());
            record.mark_missing(key, Some(MissingValue::NeverGiven));
        }
        record
    }

    /// Whether an interrupted create may have made a thing that no step can find, or safely delete.
    pub fn needs_manual_cleanup(&self, record: &Record) -> bool {
        let Some(step) = record.private.interrupted.as_ref().filter(|step| step.is_create()) else { return false };
        let abilities = self.abilities(record);
        let is_untraceable = *step == Interrupted::Create && !abilities.tells_existence;
        abilities.deletes && (is_untraceable || record.inputs.forgotten_variable().is_some())
    }
}

/// Some types, in the order in which the reference lists them.
#[derive(Clone, Default)]
pub struct Registry(Vec<Arc<ResourceType>>);

impl FromIterator<ResourceType> for Registry {
    fn from_iter<I: IntoIterator<Item = ResourceType>>(types: I) -> Registry {
        Registry(types.into_iter().map(Arc::new).collect())
    }
}

impl Registry {
    /// The type that `token` names: `module:Name`, with or without a package before it.
    pub fn find(&self, role: Role, token: &str) -> Option<&Arc<ResourceType>> {
        self.with_role(role).find(|ty| {
            token.strip_suffix(ty.schema.token()).is_some_and(|package| package.is_empty() || package.ends_with(':'))
        })
    }

    /// The resources, or the functions.
    pub fn with_role(&self, role: Role) -> impl Iterator<Item = &Arc<ResourceType>> {
        self.0.iter().filter(move |ty| ty.schema.role == role)
    }

    /// The schemas of the resources, then those of the functions.
    pub fn schemas(&self) -> Vec<&Schema> {
        self.with_role(Role::Resource).chain(self.with_role(Role::Function)).map(|ty| &ty.schema).collect()
    }
}
