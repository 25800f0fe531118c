//! `wasmcmd state`, the backup, and waiting for the lock.

use rustix::process::Signal;
use serde_json::json;
use wasmcmd_tests::{Project, eventually, signal};

use crate::secret_env;

const OLD_KEY: &str = "0123456789abcdef0123456789abcdef";
const NEW_KEY: &str = "fedcba9876543210fedcba9876543210";

/// A project whose state has a secret of each sort.
fn with_secrets() -> Project {
    let mut project = Project::default();
    project.set("WASMCMD_STATE_KEY", OLD_KEY);
    project.set("TOKEN", "hunter2");
    project.declare(&json!({
        "db": {"create": "echo made-$N", "secretOutputs": ["stdout"], "environment": {"N": "up", "T": secret_env("TOKEN")}, "protect": true},
        "web": {"create": "echo plain", "environment": {"P": {"$output": "db.stdout"}}},
    }));
    project.wasmcmd("apply").ok();
    project
}

fn names(project: &Project) -> String {
    project.sh("wasmcmd state list --json | jq -j '.resources[].name'").ok().stdout
}

#[test]
fn list_and_show_print_all_but_the_secrets() {
    let project = with_secrets();
    assert_eq!(project.wasmcmd("state list").ok().stdout, "db (local:Command), protected\nweb (local:Command)\n");
    let shown = project.wasmcmd("state show db").ok().says("environment.N: \"up\"").says("stdout: [secret]");
    shown.never_says("hunter2").never_says("made-up");
    let shown = project.wasmcmd("state show web --json").ok().never_says("made-up").json();
    assert_eq!(shown["resources"][0]["outputs"]["stdout"], "plain");
    project.wasmcmd("state show wbe").fails("Did you mean `web`?");
    project.wasmcmd("state list --stack prod").fails("there is no state");
}

#[test]
fn push_refuses_a_newer_state_and_neither_it_nor_pull_changes_its_source() {
    let project = with_secrets();
    let stored = project.read("wasmcmd.state.json");
    project.sh("wasmcmd state pull > copy.json; wasmcmd state push copy.json --state other.json").ok();
    assert_eq!([project.read("wasmcmd.state.json"), project.read("copy.json")], [&*stored; 2]);
    project.wasmcmd("plan --state other.json --detailed-exitcode").ok();
    project.sh("wasmcmd forget web; wasmcmd forget db").ok();
    project.wasmcmd("state push copy.json").fails("or a later one");
    let backup = project.read("wasmcmd.state.json.backup");
    project.wasmcmd("state push ./wasmcmd.state.json.backup --force").ok();
    assert_eq!((names(&project), project.read("wasmcmd.state.json.backup")), ("db".into(), backup.clone()));
    project.write("wasmcmd.state.json", &stored[..100]);
    project.wasmcmd("state push copy.json --state wasmcmd.yaml --force").fails("is some other file");
    project.wasmcmd("state push copy.json").fails("is damaged");
    project.wasmcmd("state push wasmcmd.yaml --force").fails("is damaged");
    project.wasmcmd("state push copy.json --force").ok();
    assert_eq!((names(&project), project.read("wasmcmd.state.json.backup")), ("dbweb".into(), backup));
}

#[test]
fn only_a_run_that_changes_the_state_replaces_the_backup() {
    let project = Project::default();
    project.declare(&json!({"a": {}}));
    project.wasmcmd("apply").ok();
    let first = project.read("wasmcmd.state.json");
    project.declare(&json!({"a": {}, "b": {}, "c": {}}));
    project.sh("wasmcmd apply; wasmcmd apply; wasmcmd refresh; wasmcmd plan").ok();
    assert_eq!(project.read("wasmcmd.state.json.backup"), first);
}

#[test]
fn rekey_leaves_nothing_that_the_old_key_opens() {
    let mut project = with_secrets();
    project.set("WASMCMD_STATE_KEY", NEW_KEY);
    project.wasmcmd("plan").fails("is not the key");
    project.wasmcmd("state rekey").fails("WASMCMD_OLD_STATE_KEY is not set");
    project
        .sh(&format!("WASMCMD_OLD_STATE_KEY=x{OLD_KEY} wasmcmd state rekey"))
        .fails("doesn't open the secrets of db");
    project.set("WASMCMD_OLD_STATE_KEY", OLD_KEY);
    project.sh(&format!("WASMCMD_STATE_KEY={OLD_KEY} wasmcmd state rekey")).fails("are the same");
    project
        .sh(&format!("WASMCMD_STATE_KEY={OLD_KEY} WASMCMD_OLD_STATE_KEY={NEW_KEY} wasmcmd state rekey"))
        .fails("swapped");
    project.sh("wasmcmd state rekey; wasmcmd plan --detailed-exitcode").ok().says("2 secrets");
    for state in ["wasmcmd.state.json", "wasmcmd.state.json.backup"] {
        let show = format!("wasmcmd output db.stdout --show-secrets --state {state}");
        project.sh(&show).ok().says("made-up");
        project.sh(&format!("WASMCMD_STATE_KEY={OLD_KEY} {show}")).fails("is not the key");
    }
    project.declare(&json!({"it": {"create": "env", "sandbox": {"enabled": false}}}));
    project.wasmcmd("apply --state other.json").ok().never_says("STATE_KEY");
}

#[test]
fn a_kill_at_any_write_of_a_push_or_a_rekey_loses_nothing() {
    let mut project = with_secrets();
    project.sh("wasmcmd state pull > both.json; wasmcmd forget web; cp wasmcmd.state.json one.json").ok();
    project.set("WASMCMD_OLD_STATE_KEY", OLD_KEY);
    for (command, key) in [("push both.json --force", OLD_KEY), ("rekey", NEW_KEY)] {
        project.set("WASMCMD_STATE_KEY", key);
        for call in ["fsync:when=1", "fsync:when=2", "fsync:when=3", "fsync:when=4"] {
            let kill =
                format!("strace -f -o /dev/null -e trace=fsync -e inject={call}:signal=KILL wasmcmd state {command}");
            assert_ne!(project.sh(&format!("cp one.json wasmcmd.state.json; {kill}")).code, Some(0));
            assert!(["db", "dbweb"].contains(&&*names(&project)), "{command} at {call}");
            let again = format!("wasmcmd state list --state wasmcmd.state.json.backup; wasmcmd state {command} || :");
            project.sh(&format!("{again}; wasmcmd output db.stdout --show-secrets")).ok().says("made-up");
        }
    }
}

#[test]
fn lock_timeout_waits_for_the_other_run_and_names_it() {
    let project = Project::default();
    project.declare(&json!({"it": {"create": "echo ran >> log; until [ -e go ]; do sleep 0.1; done"}}));
    let first = project.start("apply");
    eventually("it runs", || project.has("log"));
    project.wasmcmd("plan --lock-timeout 1s").fails(&format!("process {}", first.0.id())).says("Waiting: ");
    let [mut cancelled, mut second] =
        ["apply --lock-timeout 1h", "apply --lock-timeout 1m"].map(|run| project.start(run));
    eventually("both wait", || project.read("../said").matches("Waiting: ").count() == 2);
    signal(cancelled.0.id(), Signal::INT);
    assert!(!cancelled.0.wait().unwrap().success());
    project.write("go", "");
    assert!(second.0.wait().unwrap().success());
    assert_eq!(project.ran(), ["ran"]);
}
