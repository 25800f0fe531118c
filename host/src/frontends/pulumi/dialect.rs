//! The provider under the name `command`, where it stands in for pulumi-command.
//!
//! A stack must be able to move back, so only pulumi-command's keys are taken and recorded, and a
//! change means what it means there. All of that is done here, on the way in and on the way out:
//! nothing beneath knows which name the provider has.

use std::sync::Arc;

use super::schema::{OWN_PACKAGE, PulumiPackage, UPSTREAM_PACKAGE, UPSTREAM_TOKENS};
use crate::config::policy::Policy;
use crate::decide::{Action, ClassifiedChange, Verdict, Visibility};
use crate::inputs::{
    Attempts, ConnectionInput, DeciderInput, Deciding, ProviderSettings, RemoteAccess, Running, Sandbox,
    provider_object,
};
use crate::kinds;
use crate::model::error::{Cause, Error, Mistake, Result};
use crate::model::schema::{Field, Object, Schema, Type, without_filled_lists};
use crate::model::value::Value;
use crate::provider::{FrontendOptions, Kind, Pass, Record, Registered, Registry, Scope, Setup, async_trait};

/// The keys of the provider's configuration that apply under the name `command`.
const UPSTREAM_CONFIG: [&str; 5] =
    [Deciding::DIFF, Running::SANDBOX, Attempts::TIMEOUT, ProviderSettings::POLICY, ProviderSettings::TRIGGERS];
/// The one resource that pulumi-command replaces at any change.
const ALWAYS_REPLACED: &str = "remote:CopyFile";
/// How much of a failed script an error quotes.
const MAX_SCRIPT_QUOTED: usize = 4096;

/// Which package the provider serves.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Dialect {
    /// `wasmcmd`.
    Native,
    /// `command`.
    Upstream,
}

impl Dialect {
    /// The dialect of a provider that was started as `program`.
    pub fn of_program(program: &str) -> Dialect {
        if program.ends_with("pulumi-resource-command") { Dialect::Upstream } else { Dialect::Native }
    }

    /// The version to report. The engine warns about one below what the official SDK asks for, and
    /// not about none.
    pub fn version(self) -> &'static str {
        if self == Dialect::Native { crate::VERSION } else { "" }
    }

    /// The Pulumi schema of the package.
    pub fn package_schema(self) -> serde_json::Value {
        let (registry, _) = self.configure(Value::Null, Vec::new());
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

    /// What it promises, and asks for.
    pub fn terms(self) -> FrontendOptions {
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
            forget_command: "pulumi state delete, with the URN of NAME",
        }
    }

    /// The kinds and the setup for a checked configuration.
    pub fn configure(self, config: Value, policies: Vec<Policy>) -> (Registry, Setup) {
        let terms = self.terms();
        if self == Dialect::Native {
            return (kinds::built_in(), Setup { defaults: config, policies, terms });
        }
        let mut registry = Registry::default();
        for Registered { schema, kind } in kinds::built_in().into_entries() {
            if UPSTREAM_TOKENS.contains(&schema.token()) {
                registry.add(Box::new(AsUpstream { kind, schema: upstream_schema(&schema, &config, &policies) }));
            }
        }
        (registry, Setup { defaults: Value::Null, policies, terms })
    }

    /// Whether a step whose outcome is unknown is noted in the record. pulumi-command couldn't read that.
    pub fn records_doubt(self) -> bool {
        self == Dialect::Native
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
        record.into_stored()
    }
}

/// `native` with only pulumi-command's fields. What a program can't ask for is implied instead.
fn upstream_schema(native: &Schema, config: &Value, policies: &[Policy]) -> Schema {
    let is_remote = native.declares(RemoteAccess::CONNECTION);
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
    let (inputs, outputs) = (upstream_object(&native.inputs), upstream_fields(&native.outputs));
    Schema { role: native.role, inputs, outputs, implied }
}

fn upstream_object(native: &Object) -> Arc<Object> {
    const ADVICE: &str = "the `command` package has no such key. Use the `wasmcmd` package";
    let withheld = native.fields.iter().filter(|field| !field.is.upstream).map(|field| (field.name.clone(), ADVICE));
    Object { withheld: withheld.collect(), ..Object::new(&native.token, &native.doc, upstream_fields(&native.fields)) }
        .into()
}

fn upstream_fields(native: &[Field]) -> Vec<Field> {
    let narrow = |field: &Field| match field.ty.as_object() {
        Some(object) => field.clone().ty(Type::Object(upstream_object(object))),
        None => field.clone(),
    };
    native.iter().filter(|field| field.is.upstream).map(narrow).collect()
}

/// One of our kinds, with pulumi-command's schema and its idea of what a change means. The methods
/// that aren't passed on serve inputs that it lacks, such as `read`.
struct AsUpstream {
    kind: Box<dyn Kind>,
    schema: Schema,
}

#[async_trait]
impl Kind for AsUpstream {
    fn schema(&self) -> Schema {
        self.schema.clone()
    }

    /// pulumi-command runs the update for every change, and sees none in a value that becomes secret.
    fn weigh(&self, _: &Scope<'_>, _: &Record, changes: &mut Vec<ClassifiedChange>) {
        changes.retain(|each| each.visibility != Visibility::Hidden);
        let least = if self.schema.token() == ALWAYS_REPLACED { Action::Replace } else { Action::Update };
        changes.iter_mut().for_each(|each| each.default = each.default.max(least));
    }

    /// The marks of an import are keys that pulumi-command doesn't know.
    fn import(&self) -> Record {
        Record { outputs: self.kind.import().declared_outputs(&self.schema), ..Record::new(Value::empty_map()) }
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        self.kind.check(scope, inputs).await
    }

    async fn create(&self, scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()> {
        self.kind.create(scope, record, pass).await.map_err(|error| in_upstreams_words(scope, error))
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        old: &Record,
        record: &mut Record,
        verdict: &Verdict,
        pass: Pass,
    ) -> Result<()> {
        self.kind.update(scope, old, record, verdict, pass).await.map_err(|error| in_upstreams_words(scope, error))
    }

    fn has_delete(&self, record: &Record) -> bool {
        self.kind.has_delete(record)
    }

    async fn delete(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        self.kind.delete(scope, record).await.map_err(|error| in_upstreams_words(scope, error))
    }
}

/// Starts a command's failure as pulumi-command does, since people's scripts match that.
fn in_upstreams_words(scope: &Scope<'_>, error: Error) -> Error {
    let Cause::CommandFailed { exit_code, script, .. } = error.cause() else { return error };
    let status = match exit_code {
        Some(code) if scope.is_remote() => format!("Process exited with status {code}"),
        Some(code) => format!("exit status {code}"),
        None => "signal: killed".into(),
    };
    let mut script = script.as_ref().map_or("[secret]".into(), |script| scope.log.mask(script));
    script.truncate(script.floor_char_boundary(MAX_SCRIPT_QUOTED));
    error.reword(|words| format!("{status}: running {script:?}:\n{words}"))
}
