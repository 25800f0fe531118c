//! The provider under the name `command`, where it stands in for pulumi-command.
//!
//! A stack must be able to move back, so only pulumi-command's keys are taken and recorded, and a
//! change means what it means there. All of that is done here, on the way in and on the way out:
//! nothing beneath knows which name the provider has.

use std::sync::Arc;

use super::schema::{OWN_PACKAGE, PulumiPackage, UPSTREAM_PACKAGE, has_upstream, is_upstream};
use super::wire;
use crate::config::policy::Policy;
use crate::decide::Action;
use crate::inputs::{
    Attempts, ConnectionInput, DeciderInput, Deciding, ProviderSettings, RemoteAccess, Running, Sandbox,
    provider_object,
};
use crate::kinds;
use crate::model::schema::{Field, Object, Schema, Type, without_filled_lists};
use crate::model::{Cause, Error, Value};
use crate::provider::{Config, FrontendOptions, Record, Resource, ResourceType};

/// The keys of the provider's configuration that apply under the name `command`.
const UPSTREAM_CONFIG: [&str; 5] =
    [Deciding::DIFF, Running::SANDBOX, Attempts::TIMEOUT, ProviderSettings::POLICY, ProviderSettings::TRIGGERS];
/// The one resource that pulumi-command replaces at any change.
const ALWAYS_REPLACED: &str = "remote:CopyFile";
const MAX_SCRIPT_QUOTED: usize = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// `wasmcmd`.
    Native,
    /// `command`.
    Upstream,
}

impl Dialect {
    pub fn of_program(program: &str) -> Dialect {
        if program.ends_with("pulumi-resource-command") { Dialect::Upstream } else { Dialect::Native }
    }

    /// The version to report. The engine warns unless it is at least the SDK's, and we serve each official SDK of 1.x.
    pub fn version(self) -> &'static str {
        if self == Dialect::Native { crate::VERSION } else { "1.999.0" }
    }

    pub fn package_schema(self) -> serde_json::Value {
        let registry = self.configure(Value::Null, Vec::new()).types;
        let (name, provider) = match self {
            Dialect::Native => (OWN_PACKAGE, provider_object().clone()),
            Dialect::Upstream => (UPSTREAM_PACKAGE, Object { fields: Vec::new(), ..provider_object().clone() }),
        };
        PulumiPackage { name, kinds: &registry.schemas(), provider: &provider }.to_json()
    }

    /// Whether a key of the configuration is read. pulumi-command accepts any key, so a stack that
    /// moves over may have some that mean nothing to us.
    pub fn reads_config(self, key: &str) -> bool {
        self == Dialect::Native || UPSTREAM_CONFIG.contains(&key)
    }

    pub fn options(self) -> FrontendOptions {
        let is_upstream = self == Dialect::Upstream;
        FrontendOptions {
            assets_are_hashed: true,
            follows_any_link: is_upstream,
            ignores_shebangs: is_upstream,
            lets_secrets_empty: is_upstream,
            hides_ssh_users: true,
            repeats_passwords: is_upstream,
            copies_in_place: is_upstream,
            deletes_blindly: is_upstream,
            sees_part_of_deployment: !is_upstream,
            is_reserved: Some(wire::is_reserved),
            forget_command: "pulumi state delete, with the URN of NAME",
            learn_advice: "run Pulumi with WASMCMD_LEARN=FILE",
            ..FrontendOptions::default()
        }
    }

    pub fn configure(self, config: Value, policies: Vec<Policy>) -> Config {
        let options = self.options();
        if self == Dialect::Native {
            return Config { types: kinds::built_in().collect(), defaults: config, policies, options };
        }
        let types = kinds::built_in().filter(|ty| has_upstream(ty.schema.token()));
        let types = types.map(|ty| as_upstream(ty, &config, &policies)).collect();
        Config { types, defaults: Value::Null, policies, options }
    }

    /// Starts a command's failure as pulumi-command does, since people's scripts match that.
    pub fn reword(self, resource: &Resource, error: Error) -> Error {
        let (Dialect::Upstream, Cause::CommandFailed { exit_code, script, .. }) = (self, error.cause()) else {
            return error;
        };
        let status = match exit_code {
            Some(code) if resource.ty.is_remote() => format!("Process exited with status {code}"),
            Some(code) => format!("exit status {code}"),
            None => "signal: killed".into(),
        };
        let mut script = script.as_ref().map_or("[secret]".into(), |script| resource.log.mask(script));
        script.truncate(script.floor_char_boundary(MAX_SCRIPT_QUOTED));
        error.reword(|words| format!("{status}: running {script:?}:\n{words}"))
    }

    /// `record`, less the marks that pulumi-command couldn't read.
    pub fn storable(self, record: Record) -> Record {
        if self == Dialect::Native { record } else { Record { private: Default::default(), ..record } }
    }

    /// Checked inputs, as the engine will store them.
    pub fn store_inputs(self, inputs: Value) -> Value {
        if self == Dialect::Native { inputs } else { without_filled_lists(inputs) }
    }

    /// What a create or an update leaves, as the engine will store it. pulumi-command marks no
    /// output secret: that is for the program's `additionalSecretOutputs`. `kept` is the old record
    /// if nothing was run, whose outputs stay as the engine stored them.
    pub fn store_record(self, schema: &Schema, mut record: Record, kept: Option<&Record>) -> Value {
        if let (Dialect::Upstream, Value::Map(outputs)) = (self, &mut record.outputs) {
            let was_stored = |key: &str, value: &Value| kept.is_some_and(|old| old.outputs[key] == *value);
            outputs.retain(|key, value| schema.declares(key) || was_stored(key, value));
            for (_, value) in outputs.iter_mut().filter(|(key, value)| value.is_secret() && !was_stored(key, value)) {
                *value = value.plain().clone();
            }
        }
        self.storable(record).into_stored()
    }
}

/// `ty` with only pulumi-command's fields, and its idea of what a change means. What a program can't ask for is
/// implied.
fn as_upstream(mut ty: ResourceType, config: &Value, policies: &[Policy]) -> ResourceType {
    let native = &ty.schema;
    let is_remote = ty.is_remote();
    let mut implied = Value::empty_map();
    implied.set(Deciding::DIFF, DeciderInput::inherit(&config[Deciding::DIFF]).collect::<Value>());
    implied.set(Attempts::TIMEOUT, config[Attempts::TIMEOUT].clone());
    if native.declares(Running::SANDBOX) {
        // With no grants configured, a command gets all that a policy offers, or else no sandbox.
        let unconfined = || Value::from_iter([(Sandbox::ENABLED, false.into())]);
        let offered = policies.iter().find(|policy| policy.confines(is_remote)).map(|policy| &policy.offered_sandbox);
        let configured = Some(&config[Running::SANDBOX]).filter(|sandbox| !sandbox.is_null());
        implied.set(Running::SANDBOX, configured.or(offered).cloned().unwrap_or_else(unconfined));
    }
    if is_remote {
        // pulumi-command logs in for each command, so a changed group or shell takes effect at once.
        implied.set(RemoteAccess::CONNECTION, Value::from_iter([(ConnectionInput::REUSE, false.into())]));
    }
    ty.traits.least_action = Some(if native.token() == ALWAYS_REPLACED { Action::Replace } else { Action::Update });
    let outputs = upstream_fields(native.token(), &native.outputs);
    ty.schema = Schema { role: native.role, inputs: upstream_object(&native.inputs), outputs };
    ty.traits.settings = Some(Box::new(move |inputs| {
        let mut settings = inputs.clone();
        overlay(&mut settings, &implied);
        settings
    }));
    ty
}

/// Sets each of `implied` in `values`, key by key where both hold a map.
fn overlay(values: &mut Value, implied: &Value) {
    for (key, value) in implied.entries() {
        let mut own = values.take(key);
        match (own.plain(), value.plain()) {
            (Value::Map(_), Value::Map(_)) => overlay(&mut own, value),
            (Value::Unknown, _) => {}
            _ => own = value.clone(),
        }
        values.set(key, own);
    }
}

fn upstream_object(native: &Object) -> Arc<Object> {
    const ADVICE: &str = "the `command` package has no such key. Use the `wasmcmd` package";
    let withheld = native
        .fields
        .iter()
        .filter(|field| !is_upstream(&native.token, &field.name))
        .map(|field| (field.name.clone(), ADVICE));
    Object {
        withheld: withheld.collect(),
        ..Object::new(&native.token, &native.doc, upstream_fields(&native.token, &native.fields))
    }
    .into()
}

fn upstream_fields(token: &str, native: &[Field]) -> Vec<Field> {
    let narrow = |field: &Field| match field.ty.as_object() {
        Some(object) => field.clone().ty(Type::Object(upstream_object(object))),
        None => field.clone(),
    };
    native.iter().filter(|field| is_upstream(token, &field.name)).map(narrow).collect()
}
