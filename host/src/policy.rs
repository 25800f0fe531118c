//! The operator's ceiling on commands, plugins, SSH and secrets.

use std::path::{Path, PathBuf};

use wasmcmd_sandbox::grants::{Ceiling, Grants, ProcessLimits, Protected};
use wasmcmd_sandbox::network::{Destination, Host};
use wasmcmd_sandbox::paths;

use crate::error::{Context, Failure, Result, bail};
use crate::exec::ssh::{Connection, Hop};
use crate::plugin::{self, Source};
use crate::schema::sandbox::PLUGIN_LIMITS;
use crate::schema::settings::{POLICY, parse_range};
use crate::schema::{Strictness, Type, comparable, conform, units};
use crate::value::{self, Value};
use crate::yaml::Document;

pub struct Policy {
    pub folder: PathBuf,
    pub rules: Value,
    pub ceiling: Ceiling,
}

/// The grants in a `sandbox` input. What isn't known yet is left out.
pub fn grants_of(sandbox: &Value, locate: impl Fn(&str) -> PathBuf) -> Grants {
    let list = |key: &str| sandbox[key].texts().map(&locate).collect::<Vec<_>>();
    let limit = |key: &str| units::size(&sandbox["limits"][key]);
    Grants {
        read: list("read"),
        write: (!sandbox["write"].is_null()).then(|| list("write")),
        network: sandbox["network"].texts().filter_map(|text| text.parse().ok()).collect(),
        sockets: list("sockets"),
        limits: ProcessLimits {
            memory: limit("memory"),
            cpu_seconds: limit("cpuSeconds"),
            file_size: limit("fileSize"),
        },
    }
}

pub fn matches_any(globs: &Value, name: &str) -> bool {
    let matches = |glob: &str| {
        glob.contains(['*', '?', '[', '{'])
            && globset::Glob::new(glob).is_ok_and(|glob| glob.compile_matcher().is_match(name))
    };
    globs.texts().any(|glob| glob == name || matches(glob))
}

/// A pattern is covered by itself, or by a `PREFIX*` that it starts with.
fn covers_glob(globs: &Value, wanted: &str) -> bool {
    if !wanted.contains(['*', '?', '[', '{', '\\']) {
        return matches_any(globs, wanted);
    }
    globs.texts().any(|glob| {
        glob == wanted
            || glob
                .strip_suffix('*')
                .is_some_and(|prefix| wanted.starts_with(prefix) && !prefix.contains(['[', '{', '\\']))
    })
}

impl Policy {
    /// Those that `WASMCMD_POLICY` names, and `others`. They all apply.
    pub fn load_all(others: &[PathBuf]) -> Result<Vec<Policy>> {
        let named = std::env::var_os("WASMCMD_POLICY");
        if named.as_ref().is_some_and(|named| named.is_empty()) {
            bail!("WASMCMD_POLICY is set but empty. Name a policy file, or unset it");
        }
        let files = named.iter().flat_map(std::env::split_paths).chain(others.iter().cloned());
        files.map(|file| Policy::load(&file).context(|| "the policy can't be applied, so nothing was run")).collect()
    }

    fn load(file: &Path) -> Result<Policy> {
        let document = Document::read(file)?;
        let mut rules = document.root.to_value(Type::Object(&POLICY));
        if rules.is_null() {
            bail!("{} is empty. To cap everything at its default, write `sandbox: {{}}`", file.display());
        }
        document.report(&value::Path::default(), &conform(&POLICY, &mut rules, Strictness::Partial))?;
        let file = std::path::absolute(file)?;
        let folder = paths::real(file.parent().unwrap_or(&file));
        let grants = grants_of(&rules["sandbox"], |path| paths::absolute(&folder, path.as_ref()));
        Ok(Policy { folder, rules, ceiling: Ceiling { policy: file, grants } })
    }

    fn refusal(&self, path: &str, what: impl std::fmt::Display, key: &str) -> Failure {
        let file = self.ceiling.policy.display();
        Failure::at(
            path,
            format!("the policy {file} does not allow {what}. Ask for less, or have the operator change `{key}` there"),
        )
    }

    /// The policy and its own plugins, which no command may write.
    pub fn protected(&self) -> Vec<Protected> {
        let sources = self.rules["diff"]
            .items()
            .iter()
            .filter_map(|decider| Source::parse(decider["plugin"].as_str()?, &self.folder).ok());
        let plugins = sources.filter_map(|source| {
            if let Source::File { path, .. } = source { Some((path, "a plugin of the policy")) } else { None }
        });
        let protect = |(path, what): (PathBuf, &str)| Protected {
            path,
            what: what.into(),
            fix: "keep that file outside it".into(),
        };
        [(self.ceiling.policy.clone(), "the policy file")].into_iter().chain(plugins).map(protect).collect()
    }

    pub fn confines(&self, is_local: bool) -> bool {
        let sandbox = &self.rules["sandbox"];
        sandbox["enabled"].as_bool() != Some(false)
            && (is_local || (!sandbox.is_null() && !self.rules["ssh"]["unconfined"].is_true()))
    }

    pub fn refuse_unconfined(&self) -> Failure {
        self.refusal("sandbox.enabled", "unconfined commands", "sandbox.enabled")
    }

    /// Checks all but the paths, which the sandbox checks where they are. A limit that the command
    /// doesn't set becomes the policy's.
    pub fn bound(&self, grants: &mut Grants, env: &Value) -> Result<(), Failure> {
        let ceiling = &self.ceiling.grants;
        if let Some(wanted) =
            grants.network.iter().find(|wanted| !ceiling.network.iter().any(|allowed| allowed.covers(wanted)))
        {
            return Err(self.refusal("sandbox.network", format!("`{wanted}`"), "sandbox.network"));
        }
        if let Some(wanted) = env.texts().find(|wanted| !covers_glob(&self.rules["sandbox"]["env"], wanted)) {
            return Err(self.refusal("sandbox.env", format!("`{wanted}`"), "sandbox.env"));
        }
        let (own, most) = (&mut grants.limits, ceiling.limits);
        for (name, own, most) in [
            ("memory", &mut own.memory, most.memory),
            ("cpuSeconds", &mut own.cpu_seconds, most.cpu_seconds),
            ("fileSize", &mut own.file_size, most.file_size),
        ] {
            if let Some(most) = most
                && *own.get_or_insert(most) > most
            {
                let key = format!("sandbox.limits.{name}");
                return Err(self.refusal(&key, format!("more than {most}"), &key));
            }
        }
        Ok(())
    }

    pub fn check_plugin(
        &self,
        allow: &Value,
        limits: plugin::CallLimits,
        folders: &[(String, PathBuf)],
        project: &Path,
    ) -> Result<(), Failure> {
        let ceiling = &self.rules["plugins"]["allow"];
        let refuse =
            |key: &str, what: &str| Err(self.refusal("", format!("a plugin {what}"), &format!("plugins.{key}")));
        if let Some(key) = ["clock", "secrets"].into_iter().find(|key| allow[key].is_true() && !ceiling[key].is_true())
        {
            return refuse(&format!("allow.{key}"), &format!("`allow.{key}`"));
        }
        if let Some(name) = allow["env"].texts().find(|name| !matches_any(&ceiling["env"], name)) {
            return refuse("allow.env", &format!("the variable {name}"));
        }
        let roots: Vec<PathBuf> =
            ceiling["read"].texts().map(|root| paths::absolute(&self.folder, root.as_ref())).collect();
        if let Some((_, folder)) = folders.iter().find(|(_, folder)| !self.ceiling.holds(folder, &roots, Some(project)))
        {
            return refuse("allow.read", &format!("to read {}", folder.display()));
        }
        let most = plugin_limits(&self.rules["plugins"]["limits"]);
        if limits.timeout > most.timeout || limits.memory > most.memory {
            return refuse("limits", "such high `limits`");
        }
        Ok(())
    }

    /// Only a listed plugin is downloaded: a request for anything else could carry data out.
    pub fn check_digest(&self, digest: &str, is_download: bool) -> Result<(), Failure> {
        let listed = &self.rules["plugins"]["sha256"];
        if listed.texts().any(|listed| plugin::normal_digest(listed) == digest) || (listed.is_null() && !is_download) {
            return Ok(());
        }
        let what = if digest.is_empty() { "a download with no digest".into() } else { format!("the plugin {digest}") };
        Err(self.refusal("", what, "plugins.sha256"))
    }

    pub fn check_secret_env(&self, name: &str) -> Result<(), Failure> {
        if matches_any(&self.rules["secretEnv"], name) {
            Ok(())
        } else {
            Err(self.refusal("", format!("`$secretEnv` to read {name}"), "secretEnv"))
        }
    }

    pub fn check_ssh_config(&self) -> Result<(), Failure> {
        if self.rules["ssh"]["sshConfig"].is_true() {
            Ok(())
        } else {
            Err(self.refusal("connection.sshConfig", "the user's ssh config", "ssh.sshConfig"))
        }
    }

    /// An agent that the connection didn't name, and the policy doesn't allow, is left out.
    pub fn bound_connection(&self, connection: &mut Connection) -> Result<(), Failure> {
        let ssh = &self.rules["ssh"];
        for login in &mut connection.hops {
            if !ssh["hosts"].texts().any(|rule| allows_host(rule, login)) {
                return Err(self.refusal("connection", format!("SSH to {}:{}", login.host, login.port), "ssh.hosts"));
            }
            if ssh["requireHostKey"].is_true() && !login.checks_host() {
                return Err(self.refusal(
                    "connection",
                    format!("SSH to {} without `hostKey` or `knownHosts`", login.host),
                    "ssh.requireHostKey",
                ));
            }
            let own_agent = || std::env::var_os("SSH_AUTH_SOCK").map(PathBuf::from);
            let mut allowed = ssh["agents"]
                .texts()
                .filter_map(|agent| if agent == "SSH_AUTH_SOCK" { own_agent() } else { Some(self.folder.join(agent)) });
            if let Some(agent) = login.agent.take_if(|agent| !allowed.any(|allowed| allowed == agent.socket))
                && agent.was_named
            {
                return Err(self.refusal(
                    "connection.agentSocketPath",
                    format!("the agent {}", agent.socket.display()),
                    "ssh.agents",
                ));
            }
        }
        Ok(())
    }

    /// SFTP follows links on the host, where no sandbox watches, so no path can be vouched for.
    pub fn refuse_copy(&self) -> Failure {
        self.refusal("remotePath", "copies, which aren't confined on the host", "ssh.unconfined")
    }

    /// The host's own client follows redirects, so only `*` can vouch for where it goes.
    pub fn check_download(&self) -> Result<(), Failure> {
        if self.ceiling.grants.network.contains(&Destination::Any) {
            return Ok(());
        }
        Err(self.refusal("source", "a copy to download its source", "sandbox.network"))
    }
}

fn allows_host(rule: &str, login: &Hop) -> bool {
    let Ok(host) = login.host.parse::<Host>() else { return false };
    match (parse_range(rule), &host) {
        (Some((range, port)), Host::Address(address)) => {
            range.contains(address) && port.is_none_or(|port| port == login.port)
        }
        (Some(_), _) => false,
        (None, _) => rule
            .parse::<Destination>()
            .is_ok_and(|rule| rule.covers(&Destination::Endpoint { host, port: Some(login.port) })),
    }
}

pub fn plugin_limits(limits: &Value) -> plugin::CallLimits {
    let limits = comparable(&PLUGIN_LIMITS, limits);
    plugin::CallLimits {
        timeout: units::duration(&limits["timeout"]).unwrap_or_default(),
        memory: units::size(&limits["memory"]).unwrap_or(0),
    }
}
