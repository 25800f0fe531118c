//! What every store must do, held against each of them, and the faults that real ones have.

use rustix::process::Signal;
use serde_json::json;
use wasmcmd_tests::s3::S3;
use wasmcmd_tests::stores::Emulator;
use wasmcmd_tests::{Project, Run, eventually, signal};

use crate::NOTHING;

/// A project whose commands log their names. `b` waits for the file `go`.
fn declare(project: &Project, names: &[&str]) {
    let one = |name: &&str| {
        let wait = if *name == "b" { "until [ -e go ]; do sleep 0.1; done" } else { "" };
        (
            name.to_string(),
            json!({"create": format!("echo {name} >> log; {wait}"), "delete": format!("echo no-{name} >> log")}),
        )
    };
    project.declare(&names.iter().map(one).collect());
}

fn holds_the_contract(project: &Project, scheme: &str) {
    let url = format!("{scheme}://states/team/state.json");
    let run = |command: &str| project.wasmcmd(&format!("{command} --state {url}"));
    declare(project, &["a"]);
    run("apply --require-state").fails("there is no state");
    let runs: Vec<Run> = std::thread::scope(|scope| {
        let started: Vec<_> = (0..4).map(|_| scope.spawn(|| run("apply --lock-timeout 50s"))).collect();
        started.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    runs.into_iter().for_each(|run| _ = run.ok());
    assert_eq!(project.ran(), ["a"]);

    // A live run keeps others out, and one whose lock is taken overwrites nothing.
    declare(project, &["a", "b", "c"]);
    std::thread::scope(|scope| {
        let first = scope.spawn(|| run("apply"));
        eventually("b runs", || project.read("log").contains('b'));
        let others = [run("apply"), run("plan"), run("unlock")];
        project.write("go", "");
        let [refused, plan, freed] = others;
        refused.fails("another wasmcmd is using").says("process ");
        plan.ok().says("the run that holds the lock is in the create of b").never_says("interrupted");
        freed.ok();
        first.join().unwrap().fails("its lock has been taken");
    });
    assert_eq!(project.ran(), ["b"]);

    project.sh("rm go").ok();
    let killed = project.start(&format!("apply --state {url}"));
    eventually("b runs", || project.read("log").contains('b'));
    signal(killed.0.id(), Signal::KILL);
    project.write("go", "");
    run("unlock").ok().says("Freed");
    run("apply").ok().says("interrupted during the create of b");
    assert_eq!(project.ran(), ["b", "b", "c"]);

    run("forget c").ok();
    run(&format!("state push {url}.backup --force")).ok().says("3 resources");
    run("destroy").ok();
    assert_eq!(project.ran(), ["no-c", "no-b", "no-a"]);
}

fn with_variables(emulator: &Emulator) -> Project {
    let mut project = Project::default();
    emulator.variables.iter().for_each(|(name, value)| project.set(name, value));
    project
}

#[test]
fn s3_holds_the_contract_with_or_without_quotes_around_etags() {
    for fault in ["", "unquoted"] {
        let s3 = S3::start();
        s3.files.write("fault", fault);
        holds_the_contract(&s3.runner("writer"), "s3");
    }
}

#[test]
fn azure_holds_the_contract() {
    let azurite = Emulator::azure();
    holds_the_contract(&with_variables(&azurite), "az");
}

#[test]
fn google_holds_the_contract() {
    let server = Emulator::google();
    holds_the_contract(&with_variables(&server), "gs");
}

#[test]
fn a_run_outlasts_seconds_of_errors_and_a_store_that_takes_one_write_a_second() {
    for fault in ["blip", "throttled"] {
        let s3 = S3::start();
        let project = s3.runner("writer");
        project.declare(
            &json!({"a": {"create": format!("echo {fault} > fault; echo a >> log"), "dir": s3.path("")}, "b": {}}),
        );
        project.wasmcmd("apply --state s3://states/state.json").ok().never_says("warning");
        project.wasmcmd("plan --detailed-exitcode --state s3://states/state.json").ok().never_says("locked");
        assert_eq!(s3.files.ran(), ["a"]);
    }
}

#[test]
fn a_store_that_refuses_every_etag_is_refused_and_is_left_without_a_lock() {
    let s3 = S3::start();
    let project = s3.runner("writer");
    declare(&project, &["a"]);
    s3.files.write("fault", "stubborn");
    for _ in 0..2 {
        project.wasmcmd("apply --state s3://states/state.json").fails("refuses a conditional write");
    }
    s3.files.sh(&format!("curl -fsS http://127.0.0.1:{}/states", s3.port)).ok().never_says("state.json");
    assert_eq!(project.ran(), NOTHING);
    s3.files.write("fault", "");
    project.wasmcmd("apply --state s3://states/state.json").ok();
}

#[test]
fn an_empty_variable_is_unset_and_a_profile_is_refused_at_once() {
    let s3 = S3::start();
    let mut project = s3.runner("writer");
    declare(&project, &["a"]);
    project.set("AWS_REGION", "");
    project.set("AWS_SESSION_TOKEN", "");
    project.set("AWS_PROFILE", "work");
    project.wasmcmd("apply --state s3://states/state.json").ok();
    project.env.retain(|name, _| !name.contains("KEY"));
    project.set("AWS_METADATA_ENDPOINT", format!("http://127.0.0.1:{}", s3.port));
    project.wasmcmd("plan --state s3://states/state.json").fails("aws configure export-credentials");
}

#[test]
fn a_file_of_the_stores_credentials_in_the_checkout_is_closed_to_commands() {
    let server = Emulator::google();
    let mut project = with_variables(&server);
    let account = project.env.remove("GOOGLE_SERVICE_ACCOUNT_KEY").unwrap();
    project.write("gha-creds.json", account);
    project.set("GOOGLE_SERVICE_ACCOUNT", project.dir.join("gha-creds.json"));
    project.declare(&json!({"it": {"create": "cat gha-creds.json"}}));
    project.wasmcmd("apply --state gs://states/state.json").fails("Permission denied").never_says("gcs_base_url");
    project.wasmcmd("apply").ok().says("gcs_base_url");
}
