//! A step whose outcome is unknown stays unknown until something has settled it.

use std::time::Duration;

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::servers::Relay;
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Stack, eventually, signal};

use crate::{NOTHING, with};

/// A thing that is the file `thing-$G`. A step hangs after its effect while there is a file `hang-OPERATION`.
fn thing() -> Value {
    let step = |effect: &str| {
        format!(
            "{effect}; echo $WASMCMD_OPERATION $G $V >> log; if [ -e hang-$WASMCMD_OPERATION ]; then touch hanging; sleep 600; fi"
        )
    };
    json!({
        "create": step("echo $V > thing-$G"),
        "update": step("echo $V > thing-$G"),
        "delete": step("rm -f thing-$G"),
        "environment": {"G": "1", "V": "a"},
        "diff": [{"rules": {"environment.G": "replace", "triggers": "delete-then-create"}}],
    })
}

fn readable() -> Value {
    with(&thing(), json!({"read": "cat thing-$G || exit $WASMCMD_GONE"}))
}

fn kill_during(project: &Project, operation: &str, resources: Value) {
    project.declare(&resources);
    project.write(&format!("hang-{operation}"), "");
    let mut apply = project.start("apply --yes");
    eventually("it hangs", || project.has("hanging"));
    signal(apply.0.id(), Signal::KILL);
    apply.0.wait().unwrap();
    project.sh("rm hang* log").ok();
}

#[test]
fn a_reverted_file_still_repairs_what_a_killed_step_did() {
    for base in [thing(), readable()] {
        for (operation, edit, repair) in [
            ("delete", json!({"triggers": [1]}), "create 1 a"),
            ("create", json!({"triggers": [1]}), "update 1 a"),
            ("update", json!({"environment": {"V": "b"}}), "update 1 a"),
        ] {
            let project = Project::default();
            project.apply(&base).ok();
            kill_during(&project, operation, json!({"it": with(&base, edit)}));
            project.declare(&json!({"it": base}));
            for _ in 0..2 {
                let plan = project.wasmcmd("plan --json --detailed-exitcode");
                assert_eq!(
                    (plan.code, &plan.json()["interrupted"]),
                    (Some(2), &json!([{"name": "it", "operation": operation}]))
                );
            }
            project.wasmcmd("apply --yes").ok();
            let ran = project.ran();
            assert!(
                project.read("thing-1") == "a\n" && (operation == "create" || ran == [repair]),
                "{operation}: {ran:?}"
            );
            project.wasmcmd("apply").ok().says("No changes.").never_says("interrupted");
        }
    }
}

#[test]
fn a_read_settles_an_interrupted_delete_and_a_refresh_without_one_does_not() {
    for (base, finding) in [(readable(), "gone"), (thing(), "unsettled")] {
        let project = Project::default();
        project.apply(&base).ok();
        kill_during(&project, "delete", json!({}));
        project.wasmcmd("refresh").ok().says(&format!("it: {finding}"));
        project.apply(&base).ok().says("1 to create");
        assert_eq!(project.ran(), ["create 1 a"]);
    }
}

#[test]
fn what_a_killed_create_may_have_left_is_deleted_if_read_finds_it_and_reported_if_not() {
    let (next, first) = (json!({"environment": {"G": "2"}}), json!({}));
    // As a new resource that then leaves the file, and as a replacement that is then reverted.
    for is_replacement in [false, true] {
        for base in [readable(), thing()] {
            let project = Project::default();
            let before = if is_replacement { json!({"it": base}) } else { first.clone() };
            project.declare(&before);
            project.wasmcmd("apply").ok();
            kill_during(&project, "create", json!({"it": with(&base, next.clone())}));
            project.declare(&before);
            if base["read"].is_null() {
                for _ in 0..2 {
                    project.wasmcmd("apply").ok().says("no `read` can tell").never_says("No changes.");
                }
                assert_eq!(project.ran().len(), 0);
                project.wasmcmd("forget it").ok();
            } else {
                project.wasmcmd("apply --yes").ok();
                assert_eq!(project.ran(), ["delete 2 a"]);
            }
            project.wasmcmd("apply").ok().says("No changes.");
            assert_eq!(project.has("thing-1"), is_replacement);
        }
    }
}

#[test]
fn a_replace_says_at_once_that_it_cannot_delete_what_a_killed_create_may_have_left() {
    for edit in [json!({}), json!({"triggers": [1]})] {
        let next = with(&edit, json!({"environment": {"G": "2"}}));
        let (unreadable, findable) = (Project::default(), Project::default());
        kill_during(&unreadable, "create", json!({"it": thing()}));
        unreadable.declare(&json!({"it": with(&thing(), next.clone())}));
        for command in ["plan", "apply", "plan"] {
            let run = unreadable.wasmcmd(command).ok().never_says("runs delete");
            assert_eq!(run.text.matches("wasmcmd forget it").count(), 1, "{}", run.text);
        }
        assert_eq!(unreadable.ran(), ["create 2 a"]);

        kill_during(&findable, "create", json!({"it": readable()}));
        findable.apply(&with(&readable(), next)).ok().says("runs delete").never_says("wasmcmd forget");
        assert!(!findable.has("thing-1") && findable.has("thing-2"));
    }
}

#[test]
fn a_replacement_whose_create_was_killed_is_finished_and_not_made_twice() {
    let (project, next) = (Project::default(), with(&readable(), json!({"environment": {"G": "2"}})));
    project.apply(&readable()).ok();
    kill_during(&project, "create", json!({"it": next}));
    project.wasmcmd("apply").ok();
    assert_eq!(project.ran(), ["update 2 a", "delete 1 a"]);
    project.wasmcmd("apply").ok().says("No changes.").never_says("interrupted");
}

#[test]
fn a_step_that_0_1_0_left_pending_is_settled_too() {
    let project = Project::default();
    project.apply(&thing()).ok();
    let mut state: Value = serde_json::from_str(&project.read("wasmcmd.state.json")).unwrap();
    state["pending"] = json!([{"name": "it", "operation": "delete"}, {"name": "left", "operation": "create"}]);
    project.write("wasmcmd.state.json", state.to_string());
    project.sh("rm thing-1").ok();
    project.wasmcmd("apply").ok().says("during the delete of it").says("during the create of left");
    project.wasmcmd("apply").ok().never_says("interrupted");
    assert!(project.has("thing-1"));
}

#[test]
fn an_update_whose_connection_was_lost_runs_again_after_a_revert_on_both_front_ends() {
    let (sshd, project, stack) = (Sshd::start(""), Project::default(), Stack::default());
    let (port, relay) = Relay::start(0, sshd.port, Duration::ZERO);
    let remote = |value: &str| {
        let connection = with(&sshd.connection(), json!({"port": port}));
        with(&thing(), json!({"connection": connection, "dir": sshd.work(""), "environment": {"V": value}}))
    };
    let on_its_own = |value: &str| project.apply(&with(&remote(value), json!({"type": "remote:Command"})));
    let under_pulumi = |value: &str| {
        // A record of any ordinary size fits into the error.
        let properties = with(&remote(value), json!({"stdin": "x".repeat(300_000)}));
        stack.program(json!({"resources": {"it": {"type": "wasmcmd:remote:Command", "properties": properties}}}));
        stack.up()
    };
    for deploy in [&on_its_own as &dyn Fn(&str) -> wasmcmd_tests::Run, &under_pulumi] {
        deploy("a").ok();
        sshd.files.write("work/hang-update", "");
        std::thread::scope(|threads| {
            threads.spawn(|| {
                eventually("it hangs", || sshd.files.has("work/hanging"));
                relay.cut();
            });
            deploy("b").fails("its outcome is unknown");
        });
        sshd.files.sh("rm work/hang*").ok();
        deploy("a").ok().says("may have been left half done");
        assert_eq!(sshd.files.read("work/thing-1"), "a\n");
        deploy("a").ok().never_says("half done");
    }
}

/// A create that makes its thing, and then fails while there is a file `fail`.
fn failing(naming: Value) -> Value {
    let inputs = json!({"create": "touch things/$WASMCMD_NAME; [ ! -e fail ]", "delete": "rm things/$WASMCMD_NAME"});
    with(&inputs, naming)
}

fn things(project: &Project) -> Vec<String> {
    project.sh("ls things").stdout.lines().map(String::from).collect()
}

#[test]
fn what_a_failed_create_left_is_deleted_under_a_generated_name_and_never_under_a_given_one() {
    let (project, stack) = (Project::default(), Stack::default());
    let on_its_own =
        |inputs: Option<&Value>| inputs.map_or_else(|| project.wasmcmd("destroy"), |inputs| project.apply(inputs));
    let under_pulumi = |inputs: Option<&Value>| {
        inputs.inspect(|inputs| stack.one(inputs));
        stack.deploy(if inputs.is_some() { "up" } else { "destroy" })
    };
    for (project, deploy) in
        [(&project, &on_its_own as &dyn Fn(Option<&Value>) -> wasmcmd_tests::Run), (&stack, &under_pulumi)]
    {
        let generated = failing(json!({"autoName": true}));
        project.sh("mkdir things; touch fail").ok();
        for _ in 0..2 {
            deploy(Some(&generated)).fails("exited with status 1");
            assert_eq!(things(project).len(), 1);
        }
        deploy(None).ok();
        assert_eq!(things(project), NOTHING);

        deploy(Some(&generated)).fails("exited with status 1");
        project.sh("rm fail").ok();
        deploy(Some(&generated)).ok();
        let made = things(project);
        // A replacement that fails, and is then given up, costs the old thing nothing.
        project.write("fail", "");
        deploy(Some(&with(&generated, json!({"triggers": [1]})))).fails("exited with status 1");
        deploy(Some(&generated)).ok();
        assert_eq!((made.len(), &things(project)), (1, &made));
        deploy(None).ok();

        deploy(Some(&failing(json!({"name": "given"})))).fails("exited with status 1");
        deploy(None).ok();
        assert_eq!(things(project), ["given"]);
    }
}
