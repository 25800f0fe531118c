//! The grants that commands were seen to need, as `sandbox:` blocks for their user to paste.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::Write;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::sync::Mutex;

use wasmcmd_sandbox::protocol::LearnedGrant;

use super::inert::inert_name;
use super::print;
use crate::model::{Context, Result};
use crate::support::background::lock;

/// The keys of a block, in the order in which they are printed.
pub const KEYS: [&str; 5] = ["read", "write", "network", "sockets", "env"];
/// Parts of a path, a variable's name or an address, in lower case, by which it looks as if it gave a credential.
#[rustfmt::skip]
const SIGNS_OF_CREDENTIALS: &[&str] = &[
    ".aws", ".azure", ".docker", ".env", ".gnupg", ".kube", ".npmrc", ".pem", ".pypirc", ".ssh", "169.254.", "agent",
    "auth", "credential", "docker.sock", "gcloud", "id_ec", "id_ed", "id_rsa", "key", "kubeconfig", "netrc", "pass",
    "secret", "settings.xml", "shadow", "token",
];

struct ResourceGrants {
    resource: String,
    grants: BTreeSet<LearnedGrant>,
    has_failed: bool,
}

/// What has been learnt so far, in the order of the resources' first commands.
#[derive(Default)]
pub struct LearnedGrants {
    learned: Mutex<Vec<ResourceGrants>>,
    /// Where each command's block is appended, if anywhere.
    file: Option<File>,
}

impl LearnedGrants {
    /// Lessons that are appended to the file at `path`, which the processes of one deployment share.
    pub fn in_file(path: &Path) -> Result<LearnedGrants> {
        // An earlier command may have left a link here.
        let no_follow = rustix::fs::OFlags::NOFOLLOW.bits() as i32;
        let file = File::options().append(true).create(true).mode(0o600).custom_flags(no_follow).open(path);
        let file = file.context(|| format!("can't open {}, which WASMCMD_LEARN names", path.display()))?;
        Ok(LearnedGrants { file: Some(file), ..LearnedGrants::default() })
    }

    pub fn add(&self, resource: &str, grants: Vec<LearnedGrant>, has_failed: bool) -> Result<()> {
        let mut learned = lock(&self.learned);
        let index =
            learned.iter().position(|resource_grants| resource_grants.resource == resource).unwrap_or_else(|| {
                learned.push(ResourceGrants { resource: resource.into(), grants: BTreeSet::new(), has_failed });
                learned.len() - 1
            });
        learned[index].grants.extend(grants);
        learned[index].has_failed |= has_failed;
        let Some(mut file) = self.file.as_ref() else { return Ok(()) };
        let document = print::text(&format!("---\n{}", learned[index].named_block()));
        file.write_all(document.as_bytes()).context(|| "can't write the file that WASMCMD_LEARN names")
    }

    /// Each resource's name, with its block beneath.
    pub fn named_blocks(&self) -> String {
        lock(&self.learned).iter().map(ResourceGrants::named_block).collect()
    }

    /// The blocks alone, for when there is one command.
    pub fn blocks(&self) -> String {
        lock(&self.learned).iter().map(ResourceGrants::block).collect()
    }
}

impl ResourceGrants {
    fn named_block(&self) -> String {
        let indented: String = self.block().lines().map(|line| format!("  {line}\n")).collect();
        format!("{}:\n{indented}", quoted(&inert_name(&self.resource)))
    }

    fn block(&self) -> String {
        let list = |key: &str| {
            let grants: Vec<&LearnedGrant> = self.grants.iter().filter(|grant| grant.key == key).collect();
            let items: String =
                grants.iter().map(|grant| format!("    - {}{}\n", quoted(&grant.value), comment(grant))).collect();
            if grants.iter().all(|grant| grant.is_default) { String::new() } else { format!("  {key}:\n{items}") }
        };
        let caveat = if self.has_failed { "# The command failed, so it may need more than this.\n" } else { "" };
        match KEYS.map(list).concat() {
            lists if lists.is_empty() => format!("{caveat}sandbox: {{}}  # the defaults are enough\n"),
            lists => format!("{caveat}sandbox:\n{lists}"),
        }
    }
}

fn quoted(text: &str) -> String {
    serde_json::Value::from(text).to_string()
}

fn comment(grant: &LearnedGrant) -> String {
    let value = grant.value.to_lowercase();
    // A host's name is no secret, whatever it spells.
    let is_sign = |sign: &&str| value.contains(*sign) && (grant.key != "network" || value.starts_with(*sign));
    let credential = SIGNS_OF_CREDENTIALS.iter().any(is_sign).then_some("looks like a credential");
    let remarks: Vec<&str> = credential.into_iter().chain(grant.remark.as_deref()).collect();
    // A remote helper wrote the remark, and a line break would end the comment.
    if remarks.is_empty() { String::new() } else { format!("  # {}", inert_name(&remarks.join("; "))) }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn grant(key: &str, value: &str) -> LearnedGrant {
        LearnedGrant { key: key.into(), value: value.into(), is_default: value == ".", remark: None }
    }

    #[test]
    fn a_default_is_repeated_only_once_another_command_replaces_it() {
        let learned_grants = LearnedGrants::default();
        learned_grants.add("site", vec![grant("write", ".")], false).unwrap();
        assert_eq!(learned_grants.blocks(), "sandbox: {}  # the defaults are enough\n");
        learned_grants.add("site", vec![grant("write", "/srv"), grant("env", "API_TOKEN")], false).unwrap();
        let expected =
            "sandbox:\n  write:\n    - \".\"\n    - \"/srv\"\n  env:\n    - \"API_TOKEN\"  # looks like a credential\n";
        assert_eq!(learned_grants.blocks(), expected);
    }
}
