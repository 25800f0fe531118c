//! Remote hosts as they really are: other servers, hardened systems, cut connections and the user's ssh config.

mod config;
mod convergence;
mod copies;
mod cuts;
mod fetches;
mod first_use;
mod logins;
mod matrix;
mod modes;
mod ownership;
mod ssh;

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use serde_json::{Value, json};
use wasmcmd_tests::sshd::{Sshd, USER};

use crate::with;

/// A resource of the type `remote:KIND` on this server.
fn on(sshd: &Sshd, kind: &str, inputs: Value) -> Value {
    with(&json!({"type": format!("remote:{kind}"), "connection": sshd.connection()}), inputs)
}

/// The same resource, as a Pulumi YAML program.
fn program(resource: &Value) -> Value {
    let token = format!("wasmcmd:{}", resource["type"].as_str().unwrap());
    json!({"resources": {"it": {"type": token, "properties": with(resource, json!({"type": null}))}}})
}

/// Runs a script in the server's `work`, and gives all that is there to its user.
fn prepare(sshd: &Sshd, script: &str) {
    sshd.files
        .sh(&format!("cd work; umask 022; {script}; find . ! -user {0} -exec chown -h {0} {{}} +", USER.uid))
        .ok();
}

/// All beneath a folder: each path with its kind, its mode and its content.
fn snapshot(top: impl AsRef<Path>) -> BTreeMap<String, String> {
    let (top, mut found) = (top.as_ref(), BTreeMap::new());
    let mut folders = vec![top.to_path_buf()];
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let metadata = path.symlink_metadata().unwrap();
            let mode = metadata.permissions().mode() & 0o7777;
            let held = if metadata.is_symlink() {
                format!("link to {}", path.read_link().unwrap().display())
            } else if metadata.is_dir() {
                folders.push(path.clone());
                format!("folder {mode:o}")
            } else {
                format!("file {mode:o} {}", &wasmcmd::model::digest::sha256(std::fs::read(&path).unwrap())[..12])
            };
            found.insert(path.strip_prefix(top).unwrap().to_str().unwrap().into(), held);
        }
    }
    found
}
