//! Rules, scripts, named updates and their merge.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, guest};

use crate::{NOTHING, logging, puppet, with};

#[test]
fn a_kept_change_is_offered_again_with_what_came_since() {
    let project = Project::default();
    let at = |version: &str| {
        with(&logging(), json!({"environment": {"VERSION": version}, "diff": [{"plugin": guest("rust-semver")}]}))
    };
    project.apply(&at("1.2.3")).ok();
    project.apply(&with(&at("1.2.4"), json!({"timeout": 9}))).ok().says("\"1.2.4\" (kept back)").says("1 to save");
    project.apply(&at("1.3.0")).ok().says("minor bump: 1.2.3 → 1.3.0");
    assert_eq!(project.ran(), ["create 1", "update 1"]);
}

#[test]
fn the_most_specific_rule_wins_and_the_most_severe_action() {
    let project = Project::default();
    let at = |environment: Value| {
        with(
            &logging(),
            json!({
                "environment": environment,
                "diff": [{"rules": {"*": "keep", "environment.*": "save", "environment.V": "replace"}}],
            }),
        )
    };
    project.apply(&at(json!({}))).ok();
    project.apply(&with(&at(json!({})), json!({"stdin": "x"}))).ok().says("No changes.");
    project.apply(&at(json!({"A": "1"}))).ok().says("1 to save");
    project.apply(&at(json!({"A": "2", "V": "2"}))).ok().says("replace: environment.V changed (rules)");
    assert_eq!(project.ran(), ["create 1", "create 2", "delete 1"]);
}

#[test]
fn named_updates_run_in_order_with_variables_and_leave_kept_paths() {
    let plan = puppet(json!({
        "action": "update",
        "paths": ["environment.V"],
        "commands": ["b", "a"],
        "variables": [["size", "$(x) 1"]],
    }));
    let base = with(
        &logging(),
        json!({
            "environment": {"K": "old"},
            "updates": {"a": "test -e ok && echo a $K >> log", "b": "echo b \"$PLAN_SIZE\" >> log"},
        }),
    );
    let next = with(
        &base,
        json!({"environment": {"V": "2", "K": "new"}, "diff": [plan, {"rules": {"environment.K": "keep"}}]}),
    );
    let project = Project::default();
    project.apply(&base).ok();
    project.apply(&next).fails("`updates.a` exited").says("safe to repeat");
    assert_eq!(project.record()["environment"], json!({"V": "1", "K": "old"}));
    project.write("ok", "");
    project.apply(&next).ok();
    assert_eq!(project.record()["environment"], json!({"V": "2", "K": "old"}));
    project.apply(&with(&next, json!({"environment": {"OTHER": "1"}}))).ok();
    assert_eq!(project.record()["environment"]["K"], "new");
    assert_eq!(project.ran(), ["create 1", "b $(x) 1", "b $(x) 1", "a old", "b $(x) 1", "a new", "update 2"]);
}

#[test]
fn a_script_decides_and_cannot_write() {
    let script = r#"if grep -q '"after":"2","before":"1","path":"environment.V"' && ! touch written; then echo '{"action": "replace", "reason": "scripted"}'; fi"#;
    let project = Project::default();
    project.apply(&logging()).ok();
    project
        .apply(&with(&logging(), json!({"environment": {"V": "2"}, "diff": [{"script": script}]})))
        .ok()
        .says("replace: scripted (script)");
    assert!(!project.has("written"));
}

#[test]
fn a_decider_that_fails_never_falls_back_to_the_default() {
    let project = Project::default();
    project.apply(&logging()).ok();
    project.ran();
    let variable = |value: &str| puppet(json!({"action": "update", "variables": [["a", value]]}));
    for (deciders, cause) in [
        (json!([{"script": "exit 9"}]), "it: script failed: `script` exited with status 9"),
        (json!([{"script": "echo yes"}]), "must print one plan as JSON"),
        (json!([{"script": "echo '{\"action\": \"repalce\"}'"}]), "Did you mean `replace`?"),
        (json!([puppet(json!({"action": "update", "commands": ["missing"]}))]), "names the update `missing`"),
        (json!([puppet(json!({"action": "keep", "paths": ["a["]}))]), "not a property path"),
        (json!([puppet(json!({"action": "update", "variables": [["A=B", ""]]}))]), "only letters"),
        (json!([variable("1"), variable("2")]), "different values"),
    ] {
        project.apply(&with(&logging(), json!({"triggers": [1], "diff": deciders}))).fails(cause);
    }
    assert_eq!(project.ran(), NOTHING);
}

#[test]
fn a_rule_that_can_never_match_is_pointed_out() {
    let project = Project::default();
    let with_rule =
        |pattern: &str| project.apply(&with(&logging(), json!({"diff": [{"rules": {pattern: "replace"}}]}))).ok();
    with_rule("env.V").says("never matches").says("Did you mean `environment`?");
    with_rule("V").says("Did you mean `environment.V`?");
    for pattern in ["environment.LATER", "*", "observed", "files[*]"] {
        with_rule(pattern).never_says("warning");
    }
}
