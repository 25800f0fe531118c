//! `WASMCMD_LOG`.

use serde_json::json;
use wasmcmd_tests::Project;

#[test]
fn diagnostics_are_off_until_asked_for_and_then_masked() {
    let mut project = Project::default();
    project.set("SCRIPT", "echo hunter2-in-a-script >/dev/null");
    let inputs = |round: u8| json!({"create": {"$secretEnv": "SCRIPT"}, "triggers": [round]});
    project.apply(&inputs(1)).ok().never_says("DEBUG");

    project.set("WASMCMD_LOG", "trace");
    let run = project.apply(&inputs(2)).ok().says("command starts").says("argv=\"/bin/sh -c [secret]\"");
    assert!(!run.never_says("hunter2").stdout.contains("DEBUG"), "they go to stderr");

    project.set("WASMCMD_LOG", "wasmcmd::provider::apply=debug");
    project.apply(&inputs(3)).ok().says("DEBUG wasmcmd::provider::apply::update: create").never_says("command starts");
    project.set("WASMCMD_LOG", "verbose");
    project.wasmcmd("plan").fails("WASMCMD_LOG: `verbose` is not a level");
}
