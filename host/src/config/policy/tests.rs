//! Each thing that a policy refuses, beside the policy that allows it.

use std::path::Path;

use wasmcmd_sandbox::grants::Grants;

use super::Policy;
use crate::config::yaml::Document;
use crate::exec::ssh::Connection;
use crate::inputs::{DeciderInput, RemoteAccess, Sandbox};
use crate::model::{Cause, Declared, Error, Result, Value};
use crate::testing::value;

const FILE: &str = "/operator/policy.yaml";

fn load(text: &str) -> Result<Policy> {
    Policy::from_document(&Document::parse(Path::new(FILE), text.as_bytes())?, Path::new(FILE))
}

/// `ask` must be denied for `key` by `strict`, and allowed by `lenient`.
#[track_caller]
fn assert_needs(key: &str, strict: &str, lenient: &str, ask: impl Fn(&Policy) -> Result<()>) {
    let error = ask(&load(strict).unwrap()).unwrap_err();
    assert!(matches!(error.cause(), Cause::Denied { key: named, .. } if named == key), "{error}");
    ask(&load(lenient).unwrap()).unwrap();
}

fn bound(policy: &Policy, sandbox: &Value) -> Result<Grants> {
    let sandbox = Sandbox::from_value(sandbox);
    let mut grants = sandbox.grants(|path| path.into());
    policy.bound_grants(&mut grants, &sandbox.env)?;
    Ok(grants)
}

#[test]
fn a_grant_must_lie_within_the_ceiling() {
    for (key, wanted, strict, lenient) in [
        ("sandbox.network", value!({"network": ["a.test:443"]}), "network: [a.test:80]", "network: ['*.test:443']"),
        ("sandbox.network", value!({"network": ["*"]}), "network: ['*.test:*']", "network: ['*']"),
        ("sandbox.env", value!({"env": ["AWS_*"]}), "env: [AWS_REGION]", "env: ['A*']"),
        ("sandbox.env", value!({"env": ["A*"]}), "env: ['A?']", "env: ['*']"),
        ("sandbox.limits.cpuSeconds", value!({"limits": {"cpuSeconds": 9}}), "limits: {cpuSeconds: 8}", ""),
    ] {
        let [strict, lenient] = [strict, lenient].map(|keys| format!("sandbox: {{{keys}}}"));
        assert_needs(key, &strict, &lenient, |policy| bound(policy, &wanted).map(drop));
    }
}

#[test]
fn a_limit_that_a_command_leaves_out_is_the_policys() {
    let policy = load("sandbox: {limits: {memory: 1MiB}}").unwrap();
    assert_eq!(bound(&policy, &value!({})).unwrap().limits.memory, Some(1 << 20));
}

#[test]
fn local_commands_are_always_confined_and_remote_ones_once_sandbox_is_given() {
    for (text, local, remote) in [
        ("secretEnv: [A]", true, false),
        ("sandbox: {}", true, true),
        ("{sandbox: {}, ssh: {unconfined: true}}", true, false),
        ("sandbox: {enabled: false}", false, false),
    ] {
        let policy = load(text).unwrap();
        assert_eq!((policy.confines(false), policy.confines(true)), (local, remote), "{text}");
        assert_eq!(policy.check_file_transfer().is_err(), remote, "{text}");
    }
}

#[test]
fn a_plugin_gets_no_more_than_the_policy_allows() {
    for (key, wanted, lenient) in [
        ("plugins.allow.clock", value!({"allow": {"clock": true}}), "allow: {clock: true}"),
        ("plugins.allow.secrets", value!({"allow": {"secrets": true}}), "allow: {secrets: true}"),
        ("plugins.allow.env", value!({"allow": {"env": ["CI_JOB"]}}), "allow: {env: ['CI_*']}"),
        ("plugins.limits", value!({"limits": {"timeout": 6}}), "limits: {timeout: 6}"),
    ] {
        let decider = DeciderInput::from_value(&wanted);
        let ask = |policy: &Policy| policy.check_plugin(&decider, &[], Path::new("/project"));
        assert_needs(key, "sandbox: {}", &format!("plugins: {{{lenient}}}"), ask);
    }
}

#[test]
fn a_download_must_be_listed_and_a_local_plugin_only_once_there_is_a_list() {
    let digest = "ab".repeat(32);
    let listed = format!("plugins: {{sha256: ['sha256:{}']}}", "AB".repeat(32));
    assert_needs("plugins.sha256", "sandbox: {}", &listed, |policy| policy.check_digest(&digest, true));
    assert_needs("plugins.sha256", "plugins: {sha256: []}", "sandbox: {}", |policy| {
        policy.check_digest(&digest, false)
    });
}

#[test]
fn a_plugins_server_must_be_a_source_or_on_the_network() {
    let ask = |policy: &Policy| policy.source_ceiling().check(&"a.test:443".parse().unwrap());
    assert_needs("plugins.sources", "plugins: {sources: [a.test:80]}", "plugins: {sources: ['*.test:443']}", ask);
    assert_needs("plugins.sources", "sandbox: {network: [b.test:443]}", "sandbox: {network: [a.test:443]}", ask);
    let error = ask(&load("plugins: {sources: ['*.b.test:443']}").unwrap()).unwrap_err().to_string();
    assert!(error.ends_with("\n  sources: [\"*.b.test:443\", \"a.test:443\"]"), "{error}");
}

#[test]
fn every_hop_must_be_allowed() {
    let given = value!({"connection": {"host": "10.1.2.3", "proxy": {"host": "jump.test", "port": 2222}}});
    let ask = |policy: &Policy| {
        let mut connection =
            Connection::resolve(&RemoteAccess::from_value(&given).connection, &|path| Ok(path.into()))?;
        policy.bound_connection(&mut connection).map_err(Error::from)
    };
    let both = "ssh: {hosts: [10.0.0.0/8:22, '*.test:2222']}";
    assert_needs("ssh.hosts", "ssh: {hosts: [10.0.0.0/8:22]}", both, ask);
    assert_needs("ssh.hosts", "ssh: {hosts: [10.0.0.0/16:22, '*.test:2222']}", both, ask);
    assert_needs("ssh.requireHostKey", "ssh: {hosts: ['*'], requireHostKey: true}", both, ask);
}

#[test]
fn a_secret_is_read_only_from_a_listed_variable() {
    assert_needs("secretEnv", "secretEnv: [DB]", "secretEnv: ['DB_*']", |policy| {
        policy.check_secret_env("DB_PASSWORD")
    });
}

#[test]
fn a_mistake_in_the_file_gets_its_line_and_an_empty_file_is_one() {
    let error = |text: &str| load(text).err().unwrap().to_string();
    assert_eq!(error("ssh:\n  host: []"), format!("{FILE}:2: ssh.host: unknown key. Did you mean `hosts`?"));
    assert!(error("# nothing").contains("is empty"));
}

#[test]
fn the_offered_sandbox_names_paths_from_the_policys_folder() {
    let offered = load("sandbox: {write: [out], env: [A]}").unwrap().offered_sandbox;
    assert_eq!(offered, value!({"read": [], "sockets": [], "write": ["/operator/out"], "env": ["A"]}));
}
