//! `inject`: which of a command's variables it gets only a placeholder of. Wherever that can't be done, it doesn't run.

use std::collections::BTreeMap;

use wasmcmd_sandbox::grants::Confinement;
use wasmcmd_sandbox::grants::network::Destination;
use wasmcmd_sandbox::protocol::Request;

use super::{Scope, grants};
use crate::exec::broker::{Broker, Credential, Layer, placeholder};
use crate::inputs::{Binding, Running, Sandbox};
use crate::model::{Content, Declared, Mistake, Result, Value, bail, error, suggest};

const KEY: &str = "sandbox.inject";
/// How the names start of the variables that hold what the last command printed.
const PREVIOUS_STREAM: &str = "PULUMI_COMMAND_STD";
/// A shorter value may stand in other text by chance, so it isn't looked for there.
const MIN_SOUGHT_LEN: usize = 8;

fn holds(text: &str, secret: &str) -> bool {
    secret.len() >= MIN_SOUGHT_LEN && text.contains(secret)
}

/// The command's own bindings. A record from before the provider's defaults had one follows that too, as it follows
/// their credentials.
fn bindings(scope: &Scope<'_>, sandbox: &Sandbox) -> BTreeMap<String, Binding> {
    let defaults = &scope.defaults()[Running::SANDBOX];
    let mut all =
        if defaults[Sandbox::INJECT].is_null() { BTreeMap::new() } else { Sandbox::from_value(defaults).inject };
    all.extend(sandbox.inject.clone());
    all
}

/// Each variable that a policy binds: its name, its value here, and that binding.
fn imposed<'s>(scope: &'s Scope<'_>) -> impl Iterator<Item = (&'s String, String, Layer)> {
    scope.policies().iter().flat_map(|policy| {
        policy.rules.sandbox.iter().flat_map(|sandbox| &sandbox.inject).map(|(name, binding)| {
            let place = format!("{KEY}.{name} in the policy {}", policy.ceiling.policy.display());
            (name, std::env::var(name).unwrap_or_default().trim().into(), Layer { binding: binding.clone(), place })
        })
    })
}

/// Those of a command's `variables` that are bound. Fails if a policy binds one, under any name, that the command
/// doesn't.
fn credentials<'v>(
    scope: &Scope<'_>,
    sandbox: &Sandbox,
    variables: impl Iterator<Item = (&'v String, &'v String)>,
) -> Result<Vec<Credential>> {
    let own = bindings(scope, sandbox);
    let imposed: Vec<_> = imposed(scope).collect();
    let mut found = BTreeMap::new();
    for (name, value) in variables {
        let applies = |(bound, secret, _): &&(&String, String, Layer)| *bound == name || holds(value, secret);
        let mut ceilings = imposed.iter().filter(applies).map(|(.., layer)| layer.clone());
        match own.get(name) {
            // An empty one is no secret, and a script may test for that.
            _ if value.trim().is_empty() => _ = found.remove(name),
            Some(binding) => {
                let layers =
                    [Layer { binding: binding.clone(), place: format!("{KEY}.{name}") }].into_iter().chain(ceilings);
                found.insert(
                    name,
                    Credential { name: name.clone(), value: value.trim().into(), layers: layers.collect() },
                );
            }
            None if let Some(Layer { binding, place }) = ceilings.next() => {
                let servers: Vec<String> = binding.to.iter().map(|server| format!("\"{server}\"")).collect();
                bail!(
                    "{place} lets no command hold {name}. Under `sandbox`, add\n  inject: {{ {name}: {{ to: [{}] }} }}",
                    servers.join(", ")
                );
            }
            None => {}
        }
    }
    Ok(found.into_values().collect())
}

/// Fails unless a command in this `confinement` can have its requests brokered.
fn require_possible(scope: &Scope<'_>, confinement: Option<&Confinement>, credentials: &[Credential]) -> Result<()> {
    let Some(Credential { name, .. }) = credentials.first() else { return Ok(()) };
    let fail = |why: &str| Err(error!("{name} is bound, and {why}"));
    match confinement {
        _ if scope.is_remote() => fail("that works only for a command on this machine. Make it a local one"),
        Some(confinement) if confinement.is_learning => {
            fail("learning runs it unconfined. Learn its grants with a test credential, and no `inject`")
        }
        Some(confinement) if confinement.grants.network.contains(&Destination::Any) => {
            fail("with `network: [\"*\"]` its connections go unseen. List the servers")
        }
        Some(_) => Ok(()),
        None => fail("an unconfined command could read the real value. Turn the sandbox on"),
    }
}

/// Finds before anything runs what would keep a command with these `inputs` from running.
pub fn check(scope: &Scope<'_>, inputs: &Value) -> Result<(), Mistake> {
    let settings = scope.settings(inputs);
    let has_bindings =
        [&*settings, scope.defaults()].iter().any(|each| !each[Running::SANDBOX][Sandbox::INJECT].is_null());
    if !has_bindings && imposed(scope).next().is_none() {
        return Ok(());
    }
    let given = Running::from_value(&settings);
    let sandbox = given.sandbox.expose();
    let passed = sandbox.passed_variables();
    let variables = || {
        passed
            .iter()
            .map(|(name, value)| (name, value))
            .chain(given.environment.expose())
            .chain(given.credentials.expose())
    };
    let declared = || {
        let written = [Running::ENVIRONMENT, Running::CREDENTIALS].into_iter().flat_map(|key| settings[key].entries());
        written.map(|(name, _)| name).chain(&scope.ty.traits.optional_variables).map(String::as_str)
    };
    for (name, binding) in &sandbox.inject {
        let at = |reason: String| Err(Mistake::at(KEY, reason));
        let is_default = !scope.defaults()[Running::SANDBOX][Sandbox::INJECT][name].is_null();
        let is_to_come = given.environment.is_unknown() || given.credentials.is_unknown();
        if !declared().any(|own| own == name) && !sandbox.env.matches(name) && !is_default && !is_to_come {
            return at(format!("the command gets no variable {name}. {}", suggest(name, declared())));
        } else if binding.to.contains(&Destination::Any)
            || settings[Running::SANDBOX][Sandbox::INJECT][name][Binding::TO].is_null()
        {
            return at(format!("list the servers that get {name}, as in `to: [\"api.example.com:443\"]`"));
        }
    }
    let bound = credentials(scope, sandbox, variables()).map_err(|error| error.at(KEY))?;
    let confinement = grants::confinement(scope, &given.sandbox)?;
    require_possible(scope, confinement.as_ref(), &bound).map_err(|error| error.at(KEY))?;

    let secrets = bound
        .iter()
        .map(|each| (&each.name, each.value.clone()))
        .chain(imposed(scope).map(|(name, value, _)| (name, value)));
    for (name, secret) in secrets {
        let is_in = |value: &Value| {
            value.any(&|each| match each {
                Value::Asset(asset) => matches!(&asset.content, Content::Text(text) if holds(text, &secret)),
                other => other.as_str().is_some_and(|text| holds(text, &secret)),
            })
        };
        // A variable of its own was judged above.
        let is_variables = |key: &str| [Running::ENVIRONMENT, Running::CREDENTIALS].contains(&key);
        let unbound =
            variables().find(|(other, value)| holds(value, &secret) && !bound.iter().any(|each| each.name == **other));
        let other = settings.entries().find(|(key, value)| !is_variables(key) && is_in(value)).map(|(key, _)| key);
        if let Some(place) = unbound.map(|(other, _)| other).or(other) {
            return Err(Mistake::at(KEY, also_in(name, place)));
        }
    }
    Ok(())
}

fn also_in(name: &str, place: &str) -> String {
    format!("{name} is bound, and its real value is also in `{place}`. Use the variable ${name} there")
}

/// Puts placeholders into `request`, and opens the broker that swaps them. `None` if nothing is bound.
pub fn prepare(
    scope: &Scope<'_>,
    sandbox: &Sandbox,
    request: &mut Request,
    stdin: Option<&str>,
) -> Result<Option<Broker>> {
    let own = bindings(scope, sandbox);
    let given = request.env.iter().filter(|(name, _)| own.contains_key(name));
    let given = given.map(|(name, value)| (name.clone(), value.trim().to_string()));
    let secrets: Vec<(String, String)> =
        given.chain(imposed(scope).map(|(name, value, _)| (name.clone(), value))).collect();
    let secrets = || secrets.iter().filter(|(_, secret)| secret.len() >= MIN_SOUGHT_LEN);
    // What was recorded before the binding may hold the real value.
    for (name, secret) in secrets() {
        if request.argv.iter().any(|word| holds(word, secret)) {
            bail!("{}", also_in(name, "the command"));
        } else if stdin.is_some_and(|text| holds(text, secret)) {
            bail!("{}", also_in(name, Running::STDIN));
        }
        let in_json = serde_json::Value::from(secret.as_str()).to_string();
        request.state =
            request.state.take().map(|state| state.replace(&in_json[1..in_json.len() - 1], &placeholder(name)));
        let streams = request.env.iter_mut().filter(|(own, _)| own.starts_with(PREVIOUS_STREAM));
        streams.for_each(|(_, value)| *value = value.replace(secret, &placeholder(name)));
    }
    let bound = credentials(scope, sandbox, request.env.iter().map(|(name, value)| (name, value)))?;
    require_possible(scope, request.confinement.as_ref(), &bound)?;
    let (Some(confinement), false) = (&mut request.confinement, bound.is_empty()) else { return Ok(None) };
    for Credential { name, value: secret, .. } in &bound {
        scope.log.hide(|secrets| secrets.learn_credential(&secret.as_str().into()));
        request.env.iter_mut().filter(|(own, _)| own == name).for_each(|(_, value)| *value = placeholder(name));
    }
    for (name, secret) in secrets() {
        request.env.iter_mut().for_each(|(_, value)| *value = value.replace(secret, &placeholder(name)));
    }
    Broker::open(bound, confinement).map(Some)
}
