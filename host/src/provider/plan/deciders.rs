//! Turns the `diff` lists of a resource, its provider and the policies into deciders.

use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::FutureExt;
use wasmcmd_sandbox::paths;

use crate::config::policy::Policy;
use crate::decide::{Decider, Method, Owner, PluginDecider, Rules};
use crate::fetch::{DownloadLimits, Source};
use crate::inputs::{Attempts, DeciderInput, Deciding, Occasion};
use crate::model::{Context, Declared, Mistake, Result, Secrecy, Value, bail, error, value};
use crate::plugin::bounded::CompileBounds;
use crate::plugin::{Allowed, CallLimits};
use crate::provider::scope::Scope;
use crate::provider::scope::grants;

/// The resource's deciders, in the order of its `diff`, then those of the policies. With an `occasion`, only
/// those that are asked then are loaded.
pub async fn load(scope: &Scope<'_>, inputs: &Value, occasion: Option<Occasion>) -> Result<Vec<Decider>, Mistake> {
    load_listed(scope, inputs, &scope.settings(inputs)[Deciding::DIFF], occasion).await
}

/// The same, with `diff` in the place of the resource's own list.
pub async fn load_listed(
    scope: &Scope<'_>,
    inputs: &Value,
    diff: &Value,
    occasion: Option<Occasion>,
) -> Result<Vec<Decider>, Mistake> {
    let Attempts { timeout, .. } = scope.read(inputs);
    let is_idle = |given: &DeciderInput| occasion.is_some_and(|occasion| !given.is_asked(occasion));
    let mut deciders = Vec::new();
    if diff.is_unknown() {
        deciders.push(Decider { owner: Owner::Resource, label: Deciding::DIFF.into(), method: Method::Unknown });
    }
    for (index, item) in diff.items().iter().enumerate() {
        let given = DeciderInput::from_value(item);
        let (owner, label) = if DeciderInput::is_inherited(item) {
            (Owner::Provider, format!("default {}", given.label()))
        } else {
            (Owner::Resource, given.label())
        };
        let method = if is_idle(&given) && !item.is_unknown() && !item[DeciderInput::ON].has_unknown() {
            Ok(Method::NotAsked)
        } else if DeciderInput::is_unknown(item) {
            Ok(Method::Unknown)
        } else {
            method(scope, &given, None, timeout).await
        };
        let blame = |error| Mistake { path: value::Path::of(Deciding::DIFF).index(index), error };
        deciders.push(Decider { method: method.context(|| &label).map_err(blame)?, owner, label });
    }
    for policy in scope.policies() {
        for given in policy.rules.diff.iter().filter(|given| !is_idle(given)) {
            let label = format!("the policy's {}", given.label());
            let method =
                method(scope, given, Some(policy), timeout).await.context(|| &label).map_err(|error| error.at(""))?;
            deciders.push(Decider { owner: Owner::Policy, label, method });
        }
    }
    Ok(deciders)
}

/// `policy` is the one that the decider belongs to, if any. `timeout` binds a plugin's download.
async fn method(
    scope: &Scope<'_>,
    given: &DeciderInput,
    policy: Option<&Policy>,
    timeout: Option<Duration>,
) -> Result<Method> {
    Ok(match (&given.plugin, &given.script) {
        (Some(source), _) => Method::Plugin(plugin(scope, source, given, policy, timeout).await?),
        (_, Some(text)) => {
            Method::Script { text: text.clone(), policy_folder: policy.map(|policy| policy.folder.clone()) }
        }
        _ => Method::Rules(Rules::parse(&given.rules.clone().unwrap_or_default())?),
    })
}

async fn plugin(
    scope: &Scope<'_>,
    source: &str,
    given: &DeciderInput,
    owner: Option<&Policy>,
    timeout: Option<Duration>,
) -> Result<PluginDecider> {
    let project = &scope.services.project;
    let base = owner.map_or(project, |policy| &policy.folder);
    // A policy's own plugin is the operator's choice, so no ceiling applies to it.
    let ceilings = if owner.is_some() { &[][..] } else { scope.policies() };
    let folders = given.allow.read.iter().map(|name| Ok((name.clone(), granted_folder(base, name)?)));
    let folders = folders.collect::<Result<Vec<_>>>()?;
    ceilings.iter().try_for_each(|policy| policy.check_plugin(given, &folders, project))?;

    let packaged = match &scope.ty.traits.plugins {
        Some(find) if owner.is_none() && given.sha256.is_some() => find(source),
        _ => None,
    };
    let source = packaged.map_or_else(|| Source::parse(source, base), Ok)?;
    // A file outside the policy's reach loads only if its digest is listed. Any failure there gets
    // this one error, so that nothing is told of other files.
    let out_of_reach = match &source {
        Source::File { path, .. } if !ceilings.is_empty() => grants::readable(scope, path).err(),
        _ => None,
    };
    if let Some(refusal) = &out_of_reach
        && ceilings.iter().any(|policy| policy.rules.plugins.sha256.is_none())
    {
        return Err(refusal.clone());
    }
    if let Source::File { path, .. } = &source {
        scope.services.control_files.add_plugin(path);
    }
    let is_download = source.is_download();
    let approve = |digest: &str| ceilings.iter().try_for_each(|policy| policy.check_digest(digest, is_download));
    let digest = given.sha256.as_ref().map(|digest| digest.0.as_str());
    let limits = DownloadLimits { ceilings: ceilings.iter().map(Policy::source_ceiling).collect(), timeout };
    let bounds = ceilings
        .iter()
        .map(|policy| &policy.rules.plugins)
        .map(|most| CompileBounds { compiler: most.compiler, timeout: most.compile_timeout });
    let bounds = bounds.min_by_key(|bounds| bounds.timeout);
    let loading = scope.services.plugins.load(&source, digest, approve, &limits, bounds, &scope.log).boxed();
    let loaded = scope.stop.run_until_cancelled(loading).await.ok_or_else(|| error!("its loading was cancelled"))?;
    Ok(PluginDecider {
        plugin: loaded.map_err(|cause| out_of_reach.unwrap_or(cause))?.into(),
        settings: given.settings.clone(),
        allowed: Allowed { folders, env: given.allow.env.clone(), clock: given.allow.clock },
        secrecy: if given.allow.secrets { Secrecy::Reveal } else { Secrecy::Hide },
        limits: CallLimits { timeout: given.limits.timeout, memory: given.limits.memory.0 },
    })
}

/// Resolves a folder of `allow.read`. Refuses a link out of the project, which an earlier command could have planted.
fn granted_folder(base: &Path, name: &str) -> Result<PathBuf> {
    let folder = paths::resolve(&paths::absolute(base, name.as_ref()));
    let base = paths::real(base);
    if folder.leaves(&base) && !paths::holds_home(&base) {
        bail!(
            "allow.read: {name} is a link that leaves the project. If you mean its target, name {}",
            folder.real.display()
        );
    } else if folder.real.is_file() {
        bail!("allow.read: {name} is a file. Name its folder, or put it under `watchText`");
    }
    Ok(folder.real)
}
