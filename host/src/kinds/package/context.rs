//! Turns a package's typed inputs into the settings of a plain command, and runs its scripts.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::Arc;

use super::config::Settings;
use super::manifest::fields::{TypedField, fill_defaults};
use super::manifest::template::Template;
use super::manifest::types::{DEFAULTED, PackageType, WATCH_KEYS, slot_of};
use super::manifest::variables::{is_passable, variable_name, variables};
use super::manifest::{CommonManifest, ResourceManifest};
use super::source::bundle::own_plugin;
use super::source::origin::Origin;
use crate::exec::PackageFiles;
use crate::fetch::Source;
use crate::inputs::Slot;
use crate::inputs::{Attempts, DeciderInput, Deciding, RemoteAccess, Running, Sandbox, Scripts, Shell, Stability};
use crate::model::{Declared, Mistake, Path, Result, Role, Value};
use crate::provider::script::{Invocation, Ran, check_total_len, execute};
use crate::provider::{Scope, Traits};

/// The key, among the inputs of one step, of the variables that only that step has. A null takes one away.
const STEP_VARIABLES: &str = "__variables";

pub struct Shared {
    pub config: Value,
    pub config_fields: Vec<TypedField>,
    /// What its user has configured besides.
    pub settings: Settings,
    /// The configuration that may say where its things are.
    pub place: Value,
    /// What the manifest grants to all of them.
    pub sandbox: Value,
    pub version: String,
    pub origin: Origin,
    pub plugins: BTreeMap<String, String>,
    pub package_files: Arc<PackageFiles>,
    pub project: PathBuf,
    /// What the front end calls it.
    pub label: String,
}

pub struct PackageContext {
    pub shared: Arc<Shared>,
    pub ty: Arc<PackageType>,
    fixed: Value,
    /// The grants of the package and of the type together, with their placeholders.
    grants: Value,
}

impl PackageContext {
    pub fn new(shared: Arc<Shared>, ty: Arc<PackageType>) -> PackageContext {
        let passed_on = Attempts::object().keys().chain(Scripts::object().keys()).chain([Shell::INTERPRETER]);
        let mut fixed: Value = passed_on.map(|key| (key, ty.declared[key].clone())).collect();
        let stable = ty.outputs.iter().filter(|each| each.is_stable || ty.is_in_id(&each.field.name));
        fixed.set(Stability::STABLE_OUTPUTS, stable.map(|each| Value::from(&*each.field.name)).collect::<Value>());
        let pin = |decider: &Value| {
            let mut pinned = decider.clone();
            // One that is missing gets a digest that no file of the project can have.
            if let Some(path) = own_plugin(decider) {
                pinned.set(DeciderInput::SHA256, shared.plugins.get(path).cloned().unwrap_or_else(|| "0".repeat(64)));
            }
            pinned
        };
        let deciders = ty.declared[ResourceManifest::DIFF].items().iter().map(pin);
        fixed.set(Deciding::DIFF, deciders.chain(DeciderInput::inherit(&shared.settings.diff)).collect::<Value>());
        fixed.set(Running::ADD_PREVIOUS_OUTPUT_IN_ENV, false);
        fixed.set(Running::ENVIRONMENT, variables("CONFIG", &shared.config_fields, &shared.config).collect::<Value>());
        if ty.schema.role == Role::Function {
            // What it prints is its answer, which may be a secret.
            fixed.set(Shell::LOGGING, "stderr");
        }

        // Without a `write` of its own, a command could write its working directory.
        let mut grants = Value::from_iter([(Sandbox::ENABLED, true.into()), (Sandbox::WRITE, Value::List(Vec::new()))]);
        let dir = Value::from_iter([(
            Sandbox::READ,
            ty.declared[CommonManifest::DIR].as_str().map(Value::from).into_iter().collect(),
        )]);
        [&shared.sandbox, &ty.declared[CommonManifest::SANDBOX], &dir]
            .into_iter()
            .for_each(|more| Sandbox::merge(&mut grants, more));
        PackageContext { shared, ty, fixed, grants }
    }

    /// All that the provider must know to run this type's scripts as it runs any other.
    pub fn traits(self: &Arc<Self>) -> Traits {
        let mut defaults = Value::empty_map();
        if self.ty.is_remote {
            defaults.set(RemoteAccess::CONNECTION, self.shared.settings.connection.clone());
            defaults.set(RemoteAccess::SUDO, self.shared.settings.sudo.clone());
        }
        let names = |prefix, fields: &[TypedField]| {
            fields.iter().map(|each| variable_name(prefix, &each.field.name)).collect::<Vec<_>>().into_iter()
        };
        let context = self.clone();
        let shared = self.shared.clone();
        Traits {
            settings: Some(Box::new(move |inputs| context.settings(inputs))),
            defaults: Some(defaults),
            config: self.shared.config.clone(),
            files: Some(self.shared.package_files.clone()),
            plugins: Some(Box::new(move |path| shared.plugin(path))),
            package: Some(self.shared.label.clone()),
            has_ids: self.ty.schema.role == Role::Resource,
            has_own_grants: true,
            optional_variables: names("CONFIG", &self.shared.config_fields)
                .chain(names("INPUT", &self.ty.inputs))
                .collect(),
            id_key: self.written_id_key().map(String::from),
            comparison: self.ty.comparison(),
            ..Traits::default()
        }
    }

    /// Fills in the defaults, and finds the values that no script or grant can take.
    pub fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        let defaulted: Value = fill_defaults(&self.ty.inputs, inputs).into_iter().map(Value::from).collect();
        inputs.set(DEFAULTED, defaulted);
        let mut plugins = self.ty.declared[ResourceManifest::DIFF].items().iter().filter_map(own_plugin);
        if let Some(missing) = plugins.find(|path| !self.shared.plugins.contains_key(*path)) {
            return Err(Mistake::at("", format!("this type needs the plugin {missing}. Build it inside the package")));
        }
        for input in &self.ty.inputs {
            if variables("INPUT", [input], inputs).any(|each| !each.1.is_unknown() && !is_passable(&each)) {
                return Err(Mistake::at(
                    &input.field.name,
                    "this is over 128 KiB as JSON, which no script can be passed. Make it smaller",
                ));
            }
        }
        self.check_placeholders(inputs)?;
        if self.ty.is_remote { Ok(()) } else { check_total_len(&scope.read(inputs)) }
    }

    fn check_placeholders(&self, inputs: &Value) -> Result<(), Mistake> {
        let package = Value::from_iter([(CommonManifest::SANDBOX, self.shared.sandbox.clone())]);
        for (_, slot, text) in PackageType::templates(&package).chain(PackageType::templates(&self.ty.declared)) {
            let (Some(slot), Ok(template)) = (slot, Template::parse(text)) else { continue };
            template.fill(slot, &self.shared.config, inputs).map_err(|misfit| match misfit.placeholder {
                named if named.is_config => {
                    Mistake { path: Path::default(), error: crate::model::error::error!("{named}: {}", misfit.reason) }
                }
                named => Mistake::at(named.name, misfit.reason),
            })?;
        }
        Ok(())
    }

    /// A template with its values. One that they don't fit gives nothing, so that no grant is wider for it.
    fn fill(&self, slot: Slot, template: &Value, inputs: &Value) -> Value {
        let template = template.as_str().and_then(|text| Template::parse(text).ok());
        template.and_then(|template| template.fill(slot, &self.shared.config, inputs).ok()).unwrap_or_default()
    }

    fn fill_all(&self, slot: Slot, templates: &Value, inputs: &Value) -> Value {
        templates
            .items()
            .iter()
            .map(|template| self.fill(slot, template, inputs))
            .filter(|filled| !filled.is_null())
            .collect()
    }

    /// A `sandbox`, or a map inside one, with the templates of each list filled.
    fn fill_grants(&self, grants: &Value, inputs: &Value) -> Value {
        let fill = |(key, grant): (&String, &Value)| match (slot_of(key), grant) {
            (Some(slot), Value::List(_)) => (key.clone(), self.fill_all(slot, grant, inputs)),
            (_, Value::Map(_)) => (key.clone(), self.fill_grants(grant, inputs)),
            _ => (key.clone(), grant.clone()),
        };
        grants.entries().map(fill).collect()
    }

    /// Runs a script with its inputs, and with the variables of this step.
    pub async fn run(&self, scope: &Scope<'_>, invocation: Invocation<'_>, step_variables: Value) -> Result<Ran> {
        self.check_placeholders(invocation.inputs)?;
        let mut inputs = invocation.inputs.clone();
        inputs.set(STEP_VARIABLES, step_variables);
        execute(scope, Invocation { inputs: &inputs, ..invocation }).await
    }

    /// The inputs that a plain command would have in this resource's place.
    fn settings(&self, inputs: &Value) -> Value {
        let mut settings = self.fixed.clone();
        let declared = &self.ty.declared;
        let mut environment = settings.take(Running::ENVIRONMENT);
        variables("INPUT", &self.ty.inputs, inputs).for_each(|(name, value)| environment.set(&name, value));
        inputs[STEP_VARIABLES].entries().for_each(|(name, value)| environment.set(name, value.clone()));
        settings.set(Running::ENVIRONMENT, environment);

        let mut sandbox = self.fill_grants(&self.grants, inputs);
        Sandbox::merge(&mut sandbox, &self.shared.settings.sandbox);
        settings.set(Running::SANDBOX, sandbox);
        settings.set(Shell::DIR, self.fill(Slot::Path, &declared[CommonManifest::DIR], inputs));
        for key in WATCH_KEYS.into_iter().filter(|key| !declared[key].is_null()) {
            settings.set(key, self.fill_all(Slot::Glob, &declared[key], inputs));
        }
        if self.ty.is_remote {
            RemoteAccess::object().keys().for_each(|key| settings.set(key, inputs[key].clone()));
        }
        settings
    }
}

impl Shared {
    /// Where to get the package's own plugin with this path, if it has one.
    fn plugin(self: &Arc<Self>, path: &str) -> Option<Source> {
        let (path, digest) = self.plugins.get_key_value(path.trim_start_matches("./"))?;
        let shared = self.clone();
        let wanted = path.clone();
        let digest = digest.clone();
        let fetch = Arc::new(move |ceilings: &[_]| shared.origin.plugin(&shared.project, &wanted, &digest, ceilings));
        Some(Source::Packaged { written: path.clone(), is_download: self.origin.is_download(), fetch })
    }
}
