//! The main job: a compiled plugin chooses each action, under Pulumi and on its own.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, Stack, repo};

use crate::{logging, puppet, with};

/// The action that the plugin is to choose, the engine's steps, what runs, and the `V` then in force.
const CHAPTERS: [(&str, &[&str], &[&str], &str); 7] = [
    ("create", &["create it"], &["create 0"], "0"),
    ("keep", &[], &[], "0"),
    ("save", &["update it"], &[], "2"),
    ("update", &["update it"], &["update 3"], "3"),
    ("replace", &["create-replacement it", "replace it", "delete-replaced it"], &["create 4", "delete 3"], "4"),
    (
        "delete-then-create",
        &["delete-replaced it", "replace it", "create-replacement it"],
        &["delete 4", "create 5"],
        "5",
    ),
    ("refuse", &[], &[], "5"),
];

fn inputs(number: usize, action: &str) -> Value {
    with(&logging(), json!({"environment": {"V": number, "ACTION": action}, "diff": [puppet(json!({}))]}))
}

#[test]
fn under_pulumi() {
    let stack = Stack::default();
    for (number, (action, steps, ran, in_force)) in CHAPTERS.into_iter().enumerate() {
        stack.one(&inputs(number, action));
        let reason = if number == 0 { "create" } else { &format!("{action}: the puppet saw 2 changes") };
        let preview = stack.deploy("preview");
        _ = if action == "refuse" { preview.fails(reason) } else { preview.ok().says(reason) };
        assert_eq!(stack.steps(), steps, "a preview of {action}");
        assert_eq!(stack.ran(), crate::NOTHING, "a preview of {action}");
        _ = if action == "refuse" { stack.up().fails(reason) } else { stack.up().ok() };
        assert_eq!(stack.steps(), steps, "{action}");
        assert_eq!(stack.ran(), ran, "{action}");
        assert_eq!(stack.state("it")["outputs"]["environment"]["V"], in_force, "{action}");
    }
    stack.deploy("destroy").ok();
    assert_eq!((stack.steps(), stack.ran()), (vec!["delete it".into()], vec!["delete 5".into()]));
}

#[test]
fn on_its_own() {
    let project = Project::default();
    for (number, (action, steps, ran, in_force)) in CHAPTERS.into_iter().enumerate() {
        project.declare(&json!({"it": inputs(number, action)}));
        let plan = project.wasmcmd("plan --json --detailed-exitcode");
        assert_eq!(plan.json()["resources"][0]["action"], action);
        assert_eq!(
            plan.code,
            Some(if action == "refuse" {
                1
            } else if steps.is_empty() {
                0
            } else {
                2
            })
        );
        _ = if action == "refuse" {
            project.wasmcmd("apply").fails("refuse: the puppet saw")
        } else {
            project.wasmcmd("apply").ok()
        };
        assert_eq!(project.ran(), ran, "{action}");
        assert_eq!(project.record()["environment"]["V"], in_force, "{action}");
    }
    project.wasmcmd("destroy").ok();
    assert_eq!((project.ran(), project.record()), (vec!["delete 5".into()], Value::Null));
}

#[test]
fn the_demo_runs() {
    let run = Project::default().sh(&repo("guest-examples/demo.sh").display().to_string()).ok();
    run.says("text has drifted")
        .says("note: Water the plants")
        .says("members: member-1")
        .says("teams: infrastructure\n")
        .says("sandbox: { write:")
        .says("sandbox: { network: [\"127.0.0.2:9\"] }");
}
