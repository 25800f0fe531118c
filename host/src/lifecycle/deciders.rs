//! Turns the `diff` lists of a resource, its provider and the policies into deciders.

use std::path::Path;

use wasmcmd_sandbox::paths;

use super::{Resource, defaults};
use crate::decide::{Decider, Group, PluginDecider, Seat};
use crate::error::{Error, Failure, Result};
use crate::plugin::{Allowed, Source};
use crate::policy::{Policy, plugin_limits};
use crate::value::{self, Secrecy, Value};

impl Resource<'_> {
    /// Loads every plugin, so that a broken one is found before it is needed.
    pub(super) async fn seats(&self, inputs: &Value) -> Result<Vec<Seat>, Failure> {
        let own = if self.is_native() { &inputs["diff"] } else { &self.setup.defaults["diff"] };
        let mut seats = Vec::new();
        if own.is_unknown() {
            seats.push(Seat { group: Group::Resource, label: "diff".into(), decider: Decider::Unknown });
        }
        for (index, given) in own.items().iter().enumerate() {
            let is_own = self.is_native() && !defaults::is_providers(given);
            let (group, label) = if is_own {
                (Group::Resource, label(given))
            } else {
                (Group::Provider, format!("default {}", label(given)))
            };
            let failure =
                |cause| Failure { path: value::Path::of("diff").index(index), reason: format!("{label}: {cause}") };
            seats.push(Seat { decider: self.decider(given, None).await.map_err(failure)?, group, label });
        }
        for policy in &self.setup.policies {
            for given in policy.rules["diff"].items() {
                let label = format!("the policy's {}", label(given));
                let decider = self
                    .decider(given, Some(policy))
                    .await
                    .map_err(|cause| Failure::at("", format!("{label}: {cause}")))?;
                seats.push(Seat { group: Group::Policy, label, decider });
            }
        }
        Ok(seats)
    }

    async fn decider(&self, given: &Value, owner: Option<&Policy>) -> Result<Decider> {
        let is_unknown = given.is_unknown()
            || given
                .entries()
                .any(|(key, value)| if key == "settings" { value.is_unknown() } else { value.has_unknown() });
        Ok(match (given["plugin"].as_str(), given["script"].to_text()) {
            _ if is_unknown => Decider::Unknown,
            (Some(source), _) => Decider::Plugin(self.plugin(source, given, owner).await?),
            (_, Some(script)) => Decider::Script(script, owner.map(|policy| policy.folder.clone())),
            _ => Decider::Rules(given["rules"].clone()),
        })
    }

    async fn plugin(&self, source: &str, given: &Value, owner: Option<&Policy>) -> Result<PluginDecider> {
        let project = &self.host.project;
        let base = owner.map_or(project, |policy| &policy.folder);
        let bounds = if owner.is_some() { &[][..] } else { &self.setup.policies };
        let (allow, limits) = (&given["allow"], plugin_limits(&given["limits"]));
        let folders = allow["read"]
            .texts()
            .map(|name| Ok((name.to_string(), granted_folder(base, name)?)))
            .collect::<Result<Vec<_>>>()?;
        bounds.iter().try_for_each(|policy| policy.check_plugin(allow, limits, &folders, project))?;

        let source = Source::parse(source, base)?;
        // Outside the policy's reach only a listed plugin loads, and nothing is told of any other file.
        let out_of_reach = match &source {
            Source::File { path, .. } if !bounds.is_empty() => self.readable(path).err().map(Error),
            _ => None,
        };
        if let Some(refusal) =
            out_of_reach.clone().filter(|_| bounds.iter().any(|policy| policy.rules["plugins"]["sha256"].is_null()))
        {
            return Err(refusal);
        }
        let is_download = !matches!(source, Source::File { .. });
        let approve =
            |digest: &str| Ok(bounds.iter().try_for_each(|policy| policy.check_digest(digest, is_download))?);
        Ok(PluginDecider {
            plugin: self
                .host
                .plugins
                .load(&source, given["sha256"].as_str(), approve, &self.log)
                .await
                .map_err(|cause| out_of_reach.unwrap_or(cause))?,
            settings: given["settings"].clone(),
            allowed: Allowed {
                folders,
                env: allow["env"].texts().map(String::from).collect(),
                clock: allow["clock"].is_true(),
            },
            secrecy: if allow["secrets"].is_true() { Secrecy::Reveal } else { Secrecy::Hide },
            limits,
        })
    }
}

fn label(given: &Value) -> String {
    match given["plugin"].as_str() {
        Some(source) => format!("plugin {source}"),
        None if !given["rules"].is_null() => "rules".into(),
        None if !given["script"].is_null() => "script".into(),
        None => "decider".into(),
    }
}

/// A command may have left a link where a plugin is allowed a folder.
fn granted_folder(base: &Path, name: &str) -> Result<std::path::PathBuf> {
    let (folder, base) = (paths::resolve(&paths::absolute(base, name.as_ref())), paths::real(base));
    if !paths::holds_home(&base)
        && !folder.real.starts_with(&base)
        && folder.links.iter().any(|link| link.starts_with(&base))
    {
        return Err(Error(format!(
            "allow.read: {name} is a link that leaves the project. If you mean its target, name {}",
            folder.real.display()
        )));
    }
    Ok(folder.real)
}
