//! A step that failed or was cut off is made good, and a run's lock lasts as long as its commands.

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::s3::S3;
use wasmcmd_tests::{Project, eventually, signal};

use super::{Yard, folder, on_both, package, packaged};
use crate::with;

/// Ends a script as the file `data/end` says, if there is one.
const ENDING: &str = "[ ! -e data/end ] || . data/end";
const HANG: &str = "touch data/hanging; sleep 600";

/// Starts an apply, and sends it `how` once a script hangs.
fn cut_off(project: &Project, how: Signal) {
    let mut apply = project.start("apply --yes");
    eventually("it hangs", || project.has("data/hanging"));
    signal(apply.0.id(), how);
    apply.0.wait().unwrap();
    project.sh("rm -f data/hanging data/end").ok();
}

/// The package, with `ENDING` after the script `step` of the type `name`.
fn ending_in(name: &str, step: &str) -> Value {
    let script = package("k")["resources"][name][step].clone();
    with(&package("k"), json!({"resources": {name: {step: format!("{}; {ENDING}", script.as_str().unwrap())}}}))
}

#[test]
fn an_update_that_failed_after_a_change_runs_again_when_it_is_reverted() {
    on_both(|yard| {
        let it = |value| json!({"it": {"create": "echo $V > value; [ $V != bad ]", "environment": {"V": value}}});
        yard.deploy(it("good")).ok();
        yard.deploy(it("bad")).fails("exited with status 1");
        yard.deploy(it("good")).ok();
        assert_eq!(yard.read("value"), "good\n");
        yard.assert_settled();
    });
}

#[test]
fn the_next_run_waits_for_the_commands_of_one_that_was_killed() {
    let yard = Yard::new(false);
    yard.write("data/end", format!("trap 'sleep 1; rm -rf data/a; touch data/tidied; exit 1' TERM; {HANG} & wait"));
    yard.declare(&json!({"it": with(&folder("a"), json!({"create": format!("mkdir -p data/a; {ENDING}")}))}));
    cut_off(&yard, Signal::KILL);
    yard.wasmcmd("apply").ok();
    eventually("the old script has ended", || yard.has("data/tidied"));
    assert_eq!(yard.things(), ["a"]);
    assert!(!yard.has("wasmcmd.state.json.lock"));
}

#[test]
fn a_delete_that_stopped_halfway_is_repaired_by_one_apply_of_the_old_file() {
    for end in [HANG, "exit 1"] {
        let mut yard = Yard::new(false);
        let halves = json!({
            "create": "mkdir -p data/$WASMCMD_ID/half",
            "update": "mkdir -p data/$WASMCMD_ID/half",
            "delete": format!("rmdir data/$WASMCMD_ID/half; {ENDING}; rm -r data/$WASMCMD_ID"),
        });
        yard.add(&with(&package("k"), json!({"resources": {"Db": halves}})));
        yard.begin_with(json!({"it": packaged("k:Db", "a")}));
        yard.write("data/end", end);
        yard.declare(&json!({}));
        if end == HANG {
            cut_off(&yard, Signal::KILL)
        } else {
            _ = yard.wasmcmd("apply --yes").fails("status 1")
        }
        yard.deploy(json!({"it": packaged("k:Db", "a")})).ok();
        assert!(yard.has("data/a/half") && yard.has("data/a/rows"));
        yard.assert_settled();
    }
}

#[test]
fn a_create_that_wrote_its_id_and_failed_is_recorded() {
    on_both(|yard| {
        yard.add(&ending_in("Put", "create"));
        let by_result = json!({
            "create": format!("mkdir data/b; echo '{{\"id\": \"b\"}}' > $WASMCMD_OUTPUT; {ENDING}"),
            "delete": "rm -r data/$(sed 's/.*\"result\":{\"id\":\"\\(.\\).*/\\1/' $WASMCMD_STATE)",
            "retry": {"attempts": 2},
        });
        for it in [packaged("k:Put", "a"), by_result] {
            yard.write("data/end", "exit 1");
            yard.deploy(json!({"it": it})).fails("exited with status 1").never_says("File exists");
            assert_eq!(yard.things().len(), 1);
            yard.deploy(json!({})).ok();
            assert_eq!(yard.things().len(), 0);
        }
    });
}

#[test]
fn a_create_that_wrote_its_id_and_was_cut_off_is_not_made_twice() {
    for how in [Signal::TERM, Signal::KILL] {
        let mut yard = Yard::new(false);
        yard.add(&ending_in("Put", "create"));
        yard.write("data/end", HANG);
        yard.declare(&json!({"it": packaged("k:Put", "a")}));
        cut_off(&yard, how);
        yard.wasmcmd("plan").ok();
        yard.wasmcmd("apply").ok();
        assert_eq!(yard.ran(), ["create a", "delete a", "create a"], "{how:?}");
    }
}

#[test]
fn a_term_at_any_moment_frees_a_buckets_lock() {
    let store = S3::start();
    let runner = store.runner("writer");
    runner.declare(&json!({"it": {"create": "sleep 600"}}));
    for requests in 1..6 {
        store.requests();
        let mut apply = runner.start("apply --state s3://states/state.json");
        while store.files.read("requests").lines().count() < requests {
            std::thread::yield_now();
        }
        signal(apply.0.id(), Signal::TERM);
        apply.0.wait().unwrap();
        runner.wasmcmd("unlock --state s3://states/state.json").ok().says("is not locked");
    }
}

#[test]
fn a_plan_names_each_resource_that_an_earlier_step_may_cause_to_be_updated() {
    let project = Project::default();
    project.write("config", "one");
    let file =
        |edit: &str| json!({"first": {"create": edit}, "watcher": {"watch": ["config"], "create": "echo ran >> log"}});
    project.declare(&file("true"));
    project.wasmcmd("apply").ok();
    project.wasmcmd("plan").ok().never_says("may be updated");
    project.declare(&file("echo two > config"));
    project.wasmcmd("plan --markdown").ok().says("keep watcher").says("it may be updated in its turn");
    assert_eq!(project.wasmcmd("plan --json --out plan.json").ok().json()["resources"][1]["provisional"], true);
    project.wasmcmd("apply --plan plan.json").ok();
    assert_eq!(project.ran(), ["ran", "ran"]);
}

#[test]
fn after_a_failed_delete_no_second_thing_takes_the_place_of_a_recorded_id() {
    let yard = Yard::new(false);
    let it = json!({"create": "mktemp -d data/XXXX", "update": "true", "delete": format!("{ENDING}; rm -r \"$PULUMI_COMMAND_STDOUT\"")});
    yard.begin_with(json!({"it": it}));
    yard.write("data/end", "exit 1");
    yard.wasmcmd("destroy").fails("status 1");
    yard.wasmcmd("apply").fails("`create` was not run");
    yard.deploy(json!({"it": with(&it, json!({"read": "[ -d \"$PULUMI_COMMAND_STDOUT\" ] || exit $WASMCMD_GONE"}))}))
        .ok();
    assert!(matches!(&yard.things()[..], [only] if only.ends_with('+')));
}
