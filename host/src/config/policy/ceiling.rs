//! A loaded policy, and each question that is put to it.

use std::path::{Path, PathBuf};

use wasmcmd_sandbox::grants::network::Destination;
use wasmcmd_sandbox::grants::{Ceiling, Grants, Protected};
use wasmcmd_sandbox::paths;

use super::file::PolicyFile;
use crate::config::yaml::Document;
use crate::exec::ssh::{Connection, Hop};
use crate::fetch::{Source, SourceCeiling};
use crate::inputs::{DeciderInput, Globs, Sandbox};
use crate::model::{
    Cause, Completeness, Context, Declared, Error, Input, Mistake, Result, Value, bail, conform, value,
};

pub struct Policy {
    /// The folder that its paths start from.
    pub folder: PathBuf,
    pub rules: PolicyFile,
    /// Its path grants, which the sandbox checks on the machine where they are.
    pub ceiling: Ceiling,
    /// Its `sandbox` as a resource would write it, with absolute paths.
    pub offered_sandbox: Value,
    /// The SHA-256 of its file.
    pub digest: String,
}

impl Policy {
    /// Loads the policies that `WASMCMD_POLICY` names, and `others`. They all apply.
    pub fn load_all(others: &[PathBuf]) -> Result<Vec<Policy>> {
        let named = std::env::var_os("WASMCMD_POLICY");
        if named.as_ref().is_some_and(|named| named.is_empty()) {
            bail!("WASMCMD_POLICY is set but empty. Name a policy file, or unset it");
        }
        let files = named.iter().flat_map(std::env::split_paths).chain(others.iter().cloned());
        let load = |file: &Path| Policy::from_document(&Document::read(file)?, file);
        files.map(|file| load(&file).context(|| "the policy can't be applied, so nothing was run")).collect()
    }

    pub(super) fn from_document(document: &Document, file: &Path) -> Result<Policy> {
        let mut given = document.root.to_value(&PolicyFile::ty());
        if given.is_null() {
            bail!("{} is empty. To cap everything at its default, write `sandbox: {{}}`", file.display());
        }
        document.report(&value::Path::default(), &conform(PolicyFile::object(), &mut given, Completeness::Partial))?;
        let rules = PolicyFile::from_value(&given);
        let file = std::path::absolute(file)?;
        let folder = paths::real(file.parent().unwrap_or(&file));
        let grants = rules.sandbox.clone().unwrap_or_default().grants(|path| paths::absolute(&folder, path.as_ref()));
        let offered_sandbox = with_paths_of(&grants, given.take(PolicyFile::SANDBOX));
        tracing::debug!(file = %file.display(), "policy loaded");
        Ok(Policy {
            folder,
            rules,
            ceiling: Ceiling { policy: file, grants },
            offered_sandbox,
            digest: document.digest.clone(),
        })
    }

    /// The error for something that `key` of this policy doesn't allow.
    fn denial(&self, what: impl Into<String>, key: &str) -> Error {
        Cause::Denied { policy: self.ceiling.policy.clone(), what: what.into(), key: key.into() }.into()
    }

    /// The policy's file and its own plugins, which no command may write.
    pub fn protected(&self) -> Vec<Protected> {
        let protect =
            |path: PathBuf, what: &str| Protected { path, what: what.into(), fix: "keep that file outside it".into() };
        let mut protected = vec![protect(self.ceiling.policy.clone(), "the policy file")];
        for source in self.rules.diff.iter().filter_map(|decider| decider.plugin.as_deref()) {
            if let Ok(Source::File { path, .. }) = Source::parse(source, &self.folder) {
                protected.push(protect(path, "a plugin of the policy"));
            }
        }
        protected
    }

    /// Whether commands must run in a sandbox: on this machine, or on a remote host.
    pub fn confines(&self, is_remote: bool) -> bool {
        match &self.rules.sandbox {
            None => !is_remote,
            Some(sandbox) => sandbox.enabled && !(is_remote && self.rules.ssh.unconfined),
        }
    }

    /// The error for `sandbox: {enabled: false}`, where the policy [confines](Policy::confines).
    pub fn deny_unconfined(&self) -> Mistake {
        self.denial("unconfined commands", "sandbox.enabled").at("sandbox.enabled")
    }

    /// Checks that grants may be learnt, which no policy allows: the command would be refused nothing.
    pub fn check_learning(&self) -> Result<()> {
        let policy = self.ceiling.policy.display();
        bail!(
            "the policy {policy} forbids learning grants, which runs commands unconfined. Learn them where no policy applies"
        )
    }

    /// Checks a command's grants and the variables that it is passed. The sandbox checks the paths,
    /// where they are. A limit that the command doesn't set becomes the policy's.
    pub fn bound_grants(&self, grants: &mut Grants, env: &Globs) -> Result<(), Mistake> {
        let deny = |what: String, key: &str| Err(self.denial(what, key).at(key));
        let ceiling = &self.ceiling.grants;
        let is_reachable = |wanted: &Destination| ceiling.network.iter().any(|allowed| allowed.covers(wanted));
        if let Some(wanted) = grants.network.iter().find(|wanted| !is_reachable(wanted)) {
            return deny(format!("`{wanted}`"), "sandbox.network");
        }
        let is_passed = |wanted: &str| self.rules.sandbox.as_ref().is_some_and(|most| most.env.covers(wanted));
        if let Some(wanted) = env.iter().find(|wanted| !is_passed(wanted)) {
            return deny(format!("`{wanted}`"), "sandbox.env");
        }
        let own = &mut grants.limits;
        let most = ceiling.limits;
        for (key, own, most) in [
            ("sandbox.limits.memory", &mut own.memory, most.memory),
            ("sandbox.limits.cpuSeconds", &mut own.cpu_seconds, most.cpu_seconds),
            ("sandbox.limits.fileSize", &mut own.file_size, most.file_size),
        ] {
            if let Some(most) = most
                && *own.get_or_insert(most) > most
            {
                return deny(format!("more than {most}"), key);
            }
        }
        Ok(())
    }

    /// Checks what a plugin is allowed. `folders` are the real paths of its `allow.read`.
    pub fn check_plugin(&self, decider: &DeciderInput, folders: &[(String, PathBuf)], project: &Path) -> Result<()> {
        let wanted = &decider.allow;
        let most = &self.rules.plugins.allow;
        let deny = |what: &str, key: &str| Err(self.denial(format!("a plugin {what}"), &format!("plugins.{key}")));
        if wanted.clock && !most.clock {
            return deny("`allow.clock`", "allow.clock");
        }
        if wanted.secrets && !most.secrets {
            return deny("`allow.secrets`", "allow.secrets");
        }
        let variables = Globs(most.env.clone());
        if let Some(name) = wanted.env.iter().find(|name| !variables.matches(name)) {
            return deny(&format!("the variable {name}"), "allow.env");
        }
        let roots: Vec<PathBuf> = most.read.iter().map(|root| paths::absolute(&self.folder, root.as_ref())).collect();
        let is_outside = |folder: &&PathBuf| !self.ceiling.holds(folder, &roots, Some(project));
        if let Some(folder) = folders.iter().map(|(_, folder)| folder).find(is_outside) {
            return deny(&format!("to read {}", folder.display()), "allow.read");
        }
        let highest = &self.rules.plugins.limits;
        if decider.limits.timeout > highest.timeout || decider.limits.memory.0 > highest.memory.0 {
            return deny("such high `limits`", "limits");
        }
        Ok(())
    }

    /// The servers that a plugin may be downloaded from. A request to any other could carry data out.
    pub fn source_ceiling(&self) -> SourceCeiling {
        SourceCeiling {
            policy: self.ceiling.policy.clone(),
            sources: self.rules.plugins.sources.clone(),
            network: self.ceiling.grants.network.clone(),
        }
    }

    /// Checks which plugin it is. Only a listed one is downloaded.
    pub fn check_digest(&self, digest: &str, is_download: bool) -> Result<()> {
        let is_allowed = match &self.rules.plugins.sha256 {
            Some(listed) => listed.iter().any(|listed| listed.0 == digest),
            None => !is_download,
        };
        let what = if digest.is_empty() { "a download with no digest".into() } else { format!("the plugin {digest}") };
        if is_allowed { Ok(()) } else { Err(self.denial(what, "plugins.sha256")) }
    }

    pub fn check_secret_env(&self, name: &str) -> Result<()> {
        if self.rules.secret_env.matches(name) {
            return Ok(());
        }
        Err(self.denial(format!("`$secretEnv` to read {name}"), "secretEnv"))
    }

    pub fn check_ssh_config(&self) -> Result<(), Mistake> {
        if self.rules.ssh.ssh_config {
            return Ok(());
        }
        Err(self.denial("the user's ssh config", "ssh.sshConfig").at("connection.sshConfig"))
    }

    /// Checks each hop. An agent that the connection didn't name, and the policy doesn't allow, is left out.
    pub fn bound_connection(&self, connection: &mut Connection) -> Result<(), Mistake> {
        connection.hops.iter_mut().try_for_each(|hop| self.bound_hop(hop))
    }

    fn bound_hop(&self, hop: &mut Hop) -> Result<(), Mistake> {
        let ssh = &self.rules.ssh;
        if !ssh.hosts.iter().any(|rule| rule.allows(&hop.host, hop.port)) {
            return Err(self.denial(format!("SSH to {}:{}", hop.host, hop.port), "ssh.hosts").at("connection"));
        }
        if ssh.require_host_key && !hop.checks_host() {
            let what = format!("SSH to {} without `hostKey` or `knownHosts`", hop.host);
            return Err(self.denial(what, "ssh.requireHostKey").at("connection"));
        }
        if ssh.require_host_key {
            hop.insist_on_host_key();
        }
        match hop.agent.take_if(|agent| !self.allows_agent(&agent.socket)) {
            Some(agent) if agent.was_named => {
                let what = format!("the agent {}", agent.socket.display());
                Err(self.denial(what, "ssh.agents").at("connection.agentSocketPath"))
            }
            _ => Ok(()),
        }
    }

    fn allows_agent(&self, socket: &Path) -> bool {
        self.rules.ssh.agents.iter().any(|allowed| match allowed.as_str() {
            "SSH_AUTH_SOCK" => std::env::var_os(allowed).is_some_and(|own| socket == own),
            _ => socket == self.folder.join(allowed),
        })
    }

    /// Checks that files may be copied to or from a host. SFTP follows links there, where no sandbox
    /// watches, so no path can be vouched for.
    pub fn check_file_transfer(&self) -> Result<()> {
        if self.confines(true) {
            return Err(self.denial("copies, which aren't confined on the host", "ssh.unconfined"));
        }
        Ok(())
    }

    /// Checks that a copy may download its source. That follows any redirect, so only `*` can vouch for where it goes.
    pub fn check_download(&self) -> Result<(), Mistake> {
        if self.ceiling.grants.network.contains(&Destination::Any) {
            return Ok(());
        }
        Err(self.denial("a copy to download its source", "sandbox.network").at("source"))
    }
}

/// `sandbox`, with the absolute paths of `grants` in place of its own.
fn with_paths_of(grants: &Grants, mut sandbox: Value) -> Value {
    if sandbox.is_null() {
        return Value::empty_map();
    }
    let spell =
        |paths: &Vec<PathBuf>| paths.iter().map(|path| Value::from(path.display().to_string())).collect::<Value>();
    sandbox.set(Sandbox::READ, spell(&grants.read));
    sandbox.set(Sandbox::SOCKETS, spell(&grants.sockets));
    sandbox.set(Sandbox::WRITE, grants.write.as_ref().map_or(Value::Null, spell));
    sandbox
}
