//! State in a bucket. Each run has a fresh folder and home, and its commands log to one shared folder.

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::s3::S3;
use wasmcmd_tests::{Project, Run, eventually, signal};

use crate::{NOTHING, secret_env, with};

const STATE: &str = "--state s3://states/team/state.json";

/// Resources that log their names. The one called `b` then runs `in_b`, in the store's folder.
fn three(s3: &S3, in_b: &str) -> Value {
    let one = |name: &str, more: &str| {
        let create = format!("echo {name} >> log; {more}");
        json!({"create": create, "delete": format!("echo no-{name} >> log"), "dir": s3.path("")})
    };
    json!({"a": one("a", ""), "b": one("b", in_b), "c": one("c", "")})
}

fn runner(s3: &S3, resources: &Value) -> Project {
    let mut runner = s3.runner("writer");
    runner.set("WASMCMD_STATE_TIMEOUT", "5s");
    runner.declare(resources);
    runner
}

fn run(s3: &S3, resources: &Value, command: &str) -> Run {
    runner(s3, resources).wasmcmd(&format!("{command} {STATE}"))
}

/// The command with which a failed run says to put the state back.
fn advice(run: &Run) -> &str {
    run.text.lines().find(|line| line.contains("wasmcmd state move")).unwrap()
}

#[test]
fn ten_applies_at_once_run_each_command_once() {
    let s3 = S3::start();
    let resources = three(&s3, "");
    run(&s3, &resources, "apply --require-state").fails("there is no state at s3://states/team/state.json");
    let runs: Vec<Run> = std::thread::scope(|scope| {
        let started: Vec<_> = (0..10).map(|_| scope.spawn(|| run(&s3, &resources, "apply"))).collect();
        started.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    for refused in runs.into_iter().filter(|run| run.code != Some(0)) {
        refused.fails("another wasmcmd is using");
    }
    assert_eq!(s3.files.ran(), ["a", "b", "c"]);
    run(&s3, &resources, "plan --require-state --detailed-exitcode").ok();
    s3.runner("writer").wasmcmd(&format!("forget b {STATE}")).ok();
    s3.runner("writer").wasmcmd(&format!("destroy {STATE}")).ok();
    assert_eq!(s3.files.ran(), ["no-c", "no-a"]);
}

#[test]
fn a_killed_runner_loses_no_finished_step_and_its_lock_can_be_freed() {
    let s3 = S3::start();
    let resources = three(&s3, "[ -e go ] || sleep 60");
    let doomed = runner(&s3, &resources);
    let started = doomed.start(&format!("apply {STATE}"));
    eventually("b runs", || s3.files.read("log").contains('b'));
    signal(started.0.id(), Signal::KILL);
    s3.files.write("go", "");
    run(&s3, &resources, "apply").fails(&format!("wasmcmd unlock {STATE}"));
    run(&s3, &resources, "plan").ok().says("is locked by process").says("in the create of b, unless it has died");
    run(&s3, &resources, "unlock").ok().says("Freed");
    run(&s3, &resources, "apply").ok();
    assert_eq!(s3.files.ran(), ["a", "b", "b", "c"]);
    run(&s3, &resources, "unlock").ok().says("is not locked");
}

#[test]
fn a_store_that_fails_or_stalls_stops_the_run_and_the_state_can_be_put_back() {
    for fault in ["fail", "stall"] {
        let s3 = S3::start();
        let resources = three(&s3, &format!("echo {fault} > fault"));
        let stopped = runner(&s3, &resources);
        let failed = stopped.wasmcmd(&format!("apply {STATE}")).fails("Every finished step is in wasmcmd.rescued-");
        assert_eq!(s3.files.ran(), ["a", "b"]);
        s3.files.write("fault", "");
        stopped.sh(advice(&failed)).ok().says("Moved 2 resources");
        run(&s3, &resources, "apply").ok().never_says("interrupted");
        assert_eq!(s3.files.ran(), ["c"]);
    }
}

#[test]
fn a_write_whose_answer_is_lost_counts() {
    let s3 = S3::start();
    run(&s3, &three(&s3, "echo mute > fault"), "apply").ok();
    assert!(!s3.files.has("fault"));
    assert_eq!(s3.files.ran(), ["a", "b", "c"]);
}

#[test]
fn a_run_whose_lock_was_taken_runs_and_overwrites_nothing_more() {
    let s3 = S3::start();
    let resources = three(&s3, "until [ -e go ]; do sleep 0.1; done");
    let (slow, others) =
        (runner(&s3, &resources), with(&resources, json!({"b": null, "c": {"create": "echo other >> log"}})));
    let failed = std::thread::scope(|scope| {
        let first = scope.spawn(|| slow.wasmcmd(&format!("apply {STATE}")));
        eventually("b runs", || s3.files.read("log").contains('b'));
        let overtaking = [run(&s3, &others, "unlock"), run(&s3, &others, "apply")];
        s3.files.write("go", "");
        overtaking.into_iter().for_each(|run| _ = run.ok());
        first.join().unwrap().fails("its lock has been taken")
    });
    assert_eq!(s3.files.ran(), ["a", "b", "other"]);
    slow.sh(advice(&failed)).fails("holds another state, or a later one");
    run(&s3, &others, "output c").ok();
    slow.sh(&format!("{} --force", advice(&failed))).ok();
    run(&s3, &others, "output c").fails("the state has no `c`");
}

#[test]
fn a_store_that_ignores_conditions_is_refused_and_so_is_a_key_that_only_reads() {
    let s3 = S3::start();
    let (resources, reader) = (three(&s3, ""), s3.runner("reader"));
    s3.files.write("fault", "careless");
    run(&s3, &resources, "apply").fails("ignores conditional writes");
    s3.files.write("fault", "");
    reader.declare(&resources);
    reader.wasmcmd(&format!("apply {STATE}")).fails("can't lock").says("their rights");
    reader.wasmcmd("apply --state s3://states").fails("names no object");
    reader.wasmcmd("apply --state ftp://states/key").fails("s3://, gs:// or az://");
    assert_eq!(s3.files.ran(), NOTHING);
    run(&s3, &resources, "apply").ok();
    reader.wasmcmd(&format!("plan --detailed-exitcode {STATE}")).ok().never_says(S3::SECRET);
}

#[test]
fn the_stores_credentials_and_the_states_key_reach_no_command() {
    let s3 = S3::start();
    let look = "{ env; cat /proc/$PPID/environ; } >> seen 2>&1 || true";
    let mut job = runner(
        &s3,
        &json!({
            "open": {"create": look, "sandbox": {"enabled": false}},
            "asking": {"create": look, "sandbox": {"env": ["AWS_*", "WASMCMD_*"]}},
        }),
    );
    job.set("WASMCMD_STATE_KEY", super::KEY);
    job.wasmcmd(&format!("apply {STATE}")).ok();
    let seen = job.read("seen");
    assert!(seen.contains("AWS_ALLOW_HTTP=true") && !seen.contains(S3::SECRET) && !seen.contains(super::KEY), "{seen}");

    let asking = |name| json!({"it": {"create": "echo $V > seen", "credentials": {"V": secret_env(name)}}});
    job.declare(&asking("AWS_SECRET_ACCESS_KEY"));
    job.wasmcmd(&format!("apply {STATE}")).fails("opens the state, so no command may have it");
    // With a local state, they are the commands' own.
    job.wasmcmd("apply").ok();
    assert_eq!(job.read("seen").trim(), S3::SECRET);
}

#[test]
fn a_state_moves_in_and_out_and_what_stays_behind_creates_nothing() {
    let s3 = S3::start();
    let (resources, url) = (three(&s3, ""), "s3://states/team/state.json");
    let laptop = runner(&s3, &resources);
    laptop.wasmcmd("apply").ok();
    let before = laptop.record();
    laptop.wasmcmd(&format!("state move wasmcmd.state.json {url}")).ok();
    laptop.wasmcmd("apply").fails(&format!("has been moved to {url}"));
    run(&s3, &resources, "plan --detailed-exitcode").ok();
    laptop.wasmcmd(&format!("state move {url} wasmcmd.state.json")).ok();
    run(&s3, &resources, "apply").fails("has been moved to /");
    laptop.wasmcmd("apply").ok().says("No changes.");
    assert_eq!((s3.files.ran().len(), laptop.record()), (3, before));
}

#[test]
fn a_step_among_ten_thousand_resources_takes_few_and_small_requests() {
    let (s3, steps) = (S3::start(), 40);
    let many =
        |count: usize| (0..count).map(|number| (format!("r{number}"), json!({"create": "true"}))).collect::<Value>();
    let job = runner(&s3, &many(1));
    job.wasmcmd("apply").ok();
    let mut state: Value = serde_json::from_str(&job.read("wasmcmd.state.json")).unwrap();
    let entries = (0..10_000).map(|number| with(&state["resources"][0], json!({"name": format!("r{number}")})));
    state["resources"] = entries.collect();
    job.write("wasmcmd.state.json", state.to_string());
    job.wasmcmd("state move wasmcmd.state.json s3://states/team/state.json").ok();
    s3.requests();

    let mut resources = many(10_000 + steps);
    // The last is killed, so that the next run must read the steps from the journal's parts.
    resources["z"] = json!({"create": "touch reached; sleep 60"});
    job.declare(&resources);
    let started = job.start(&format!("apply {STATE}"));
    eventually("the last step runs", || job.has("reached"));
    signal(started.0.id(), Signal::KILL);
    let requests = s3.requests();
    // The backup, and the first step's snapshot.
    let large = requests.iter().filter(|len| **len > 10_000).count();
    assert!(requests.len() < 13 + steps * 9 / 4 && large == 2, "{requests:?}");
    let known = job.wasmcmd(&format!("output {STATE}")).ok().json();
    assert_eq!(known.as_object().unwrap().len(), 10_000 + steps);
}
