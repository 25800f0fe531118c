//! What runs, and what is recorded, as inputs change.

use serde_json::{Value, json};
use wasmcmd_tests::Project;

use crate::{NOTHING, logging, puppet, with};

fn created(inputs: &Value) -> Project {
    let project = Project::default();
    project.apply(inputs).ok();
    project.ran();
    project
}

#[test]
fn a_changed_variable_runs_create_again_and_each_key_shows() {
    let base = json!({"create": "echo $V >> log", "environment": {"V": "1", "OLD": "x"}});
    let project = created(&base);
    let run = project.apply(&with(&base, json!({"environment": {"V": "2", "OLD": null, "NEW": ""}}))).ok();
    run.says("+ environment.NEW: \"\"").says("- environment.OLD: \"x\"").says("~ environment.V: \"1\" -> \"2\"");
    assert_eq!(project.ran(), ["2"]);
}

#[test]
fn a_new_delete_runs_only_at_the_destroy() {
    let project = created(&logging());
    project.apply(&with(&logging(), json!({"delete": "echo new >> log"}))).ok().says("1 to save");
    assert_eq!(project.ran(), NOTHING);
    project.wasmcmd("destroy").ok();
    assert_eq!(project.ran(), ["new"]);
}

#[test]
fn a_decider_can_turn_a_trigger_into_an_update() {
    let project = created(&with(&logging(), json!({"triggers": [1]})));
    project.apply(&with(&logging(), json!({"triggers": [2], "diff": [puppet(json!({"action": "update"}))]}))).ok();
    assert_eq!(project.ran(), ["update 1"]);
    project.apply(&with(&logging(), json!({"triggers": [3]}))).ok();
    assert_eq!(project.ran(), ["delete 1", "create 1"]);
}

#[test]
fn delete_then_create_leaves_the_file_as_does_a_replace_under_one_name() {
    for extra in [json!({"diff": [{"rules": {"triggers": "delete-then-create"}}]}), json!({"name": "fixed"})] {
        let base = with(&json!({"create": "touch fixed", "delete": "rm fixed", "triggers": [1]}), extra);
        let project = created(&base);
        project.apply(&with(&base, json!({"triggers": [2]}))).ok().says("1 to delete-then-create");
        assert!(project.has("fixed"));
    }
}

#[test]
fn a_delete_alone_and_a_spelled_out_default_are_no_change() {
    let base = json!({"delete": "true"});
    let project =
        created(&with(&base, json!({"addPreviousOutputInEnv": true, "triggers": [], "sandbox": {"enabled": true}})));
    project.apply(&base).ok().says("No changes.");
    created(&base).apply(&with(&base, json!({"addPreviousOutputInEnv": true}))).ok().says("No changes.");
}

#[test]
fn a_failed_update_stays_pending() {
    let project = created(&logging());
    project
        .apply(&with(&logging(), json!({"update": "echo why >&2; exit 1"})))
        .fails("`update` exited with status 1")
        .says("why");
    assert_eq!(project.wasmcmd("plan --detailed-exitcode").says("may be partly done").code, Some(2));
}

#[test]
fn delete_gets_a_rotated_token() {
    let mut project = Project::default();
    project.set("TOKEN", "old");
    project.apply(&json!({"delete": "echo $TOKEN >> log", "sandbox": {"env": ["TOK*"]}})).ok();
    project.set("TOKEN", "new");
    project.wasmcmd("destroy").ok();
    assert_eq!(project.ran(), ["new"]);
}

#[test]
fn refresh_finds_drift_and_a_decider_picks_the_repair() {
    let plain = created(&json!({"create": "echo out; echo err >&2"}));
    plain.wasmcmd("refresh").ok();
    assert_eq!((&plain.record()["stdout"], &plain.record()["stderr"]), (&json!("out"), &json!("err")));

    let repair = puppet(json!({"action": "update", "paths": ["observed"], "commands": ["repair"]}));
    let base = json!({
        "create": "echo fine > thing",
        "read": "cat thing || exit $WASMCMD_GONE",
        "updates": {"repair": "echo mended > thing"},
    });
    let project = created(&base);
    project.write("thing", "No such thing.\n");
    project.wasmcmd("refresh").ok().says("it: drifted");
    project.apply(&with(&base, json!({"diff": [repair]}))).ok().says("~ observed: \"fine\" -> \"No such thing.\"");
    assert_eq!((&project.record()["observed"], &project.record()["drift"]), (&json!("mended"), &Value::Null));
    project.apply(&with(&base, json!({"read": "exit 3"}))).ok();
    project.wasmcmd("refresh").fails("`read` exited with status 3");
    project.apply(&base).ok();
    project.sh("rm thing").ok();
    project.wasmcmd("refresh").ok().says("it: gone");
    project.wasmcmd("plan").ok().says("1 to create");
}

#[test]
fn paths_follow_the_project_and_a_bad_dir_is_named() {
    let mut project = Project::default();
    let inputs = json!({"create": "touch made", "delete": "rm made", "dir": "sub"});
    project.apply(&inputs).fails(&format!("can't enter {}/sub", project.dir.display()));
    project.write("sub", "");
    project.apply(&inputs).fails("/sub is a file");
    project.sh("rm sub; mkdir sub").ok();
    project.apply(&inputs).ok();
    project.sh("mv ../project ../moved").ok();
    project.dir.set_file_name("moved");
    project.wasmcmd("destroy").ok();
    assert!(!project.has("sub/made"));
}

#[test]
fn a_command_gets_its_state_and_gives_a_result() {
    let base = json!({"create": "echo first; echo '{\"id\": 7}' > $WASMCMD_OUTPUT", "stdin": "in", "environment": {"V": "1"},
        "update": "cp $WASMCMD_STATE state; echo $(cat) $WASMCMD_OPERATION $WASMCMD_PROJECT $PULUMI_COMMAND_STDOUT; \
            echo { > $WASMCMD_OUTPUT"});
    let project = created(&base);
    project.apply(&with(&base, json!({"environment": {"V": "2"}}))).ok().says("WASMCMD_OUTPUT of `update` is ignored");
    let state: Value = serde_json::from_str(&project.read("state")).unwrap();
    assert_eq!(
        json!([state["old"]["inputs"]["environment"], state["old"]["outputs"]["result"], state["plan"]["action"]]),
        json!([{"V": "1"}, {"id": 7}, "update"])
    );
    assert_eq!(
        json!([project.record()["stdout"], project.record()["result"]]),
        json!(["in update project first", {"id": 7}])
    );
}

#[test]
fn only_listed_failures_are_retried() {
    let flaky = |code: i32| {
        json!({
            "create": format!("echo try >> log; [ $(wc -l < log) = 3 ] || exit {code}"),
            "retry": {"attempts": 5, "delay": 0, "exitCodes": [75]},
        })
    };
    let project = Project::default();
    project.apply(&flaky(1)).fails("status 1");
    assert_eq!(project.ran().len(), 1);
    project.apply(&flaky(75)).ok().says("attempt 2 of 5");
    assert_eq!(project.ran().len(), 3);
}

#[test]
fn a_replaced_things_delete_gets_the_grant_that_it_was_told_to_add() {
    for order in ["replace", "delete-then-create"] {
        let scripts =
            json!({"autoName": true, "create": "true", "delete": "touch ../outside/deleted own $WASMCMD_NAME"});
        let base = with(&scripts, json!({"diff": [{"rules": {"triggers": order}}]}));
        let (project, replaced) = (created(&base), with(&base, json!({"triggers": [1]})));
        project.apply(&replaced).fails("sandbox: { write:");
        project.apply(&with(&replaced, json!({"sandbox": {"write": ["../outside"]}}))).ok();
        assert!(project.has("../outside/deleted") && project.has("own"));
    }
}

#[test]
fn a_delete_that_cannot_succeed_can_be_forgotten() {
    let project = created(&with(&logging(), json!({"delete": "exit $V"})));
    for _ in 0..2 {
        project
            .apply(&with(&logging(), json!({"delete": "exit $V", "environment": {"V": "2"}, "triggers": [1]})))
            .fails("wasmcmd forget it");
    }
    project.wasmcmd("forget its").fails("Did you mean `it`?");
    project.wasmcmd("forget it").ok().says("the replaced it");
    project.wasmcmd("apply").ok().says("No changes.");
    project.wasmcmd("forget it").ok();
    project.wasmcmd("plan").ok().says("1 to create");
    assert_eq!(project.ran(), ["create 2"]);
}
