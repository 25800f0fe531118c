//! Deciders that are asked about a create or a delete.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, Stack};

use crate::{NOTHING, command, logging, puppet, with};

fn refusing(on: &str) -> Value {
    json!({"on": [on], "rules": {"environment": "refuse"}})
}

/// Runs `test` on both front ends. It gets the project, and a way to deploy the resource `it`, or with null none.
fn on_both(policy: Value, test: impl Fn(&Project, &dyn Fn(Value) -> wasmcmd_tests::Run)) {
    for is_pulumi in [false, true] {
        let mut stack = if is_pulumi { Stack::default() } else { Stack::uninitialised() };
        if !policy.is_null() {
            stack.write("../outside/policy.yaml", policy.to_string());
            let path = stack.outside("policy.yaml");
            stack.0.set("WASMCMD_POLICY", path);
        }
        test(&stack, &|inputs| {
            if is_pulumi {
                let it = if inputs.is_null() { inputs } else { command(inputs, json!({})) };
                stack.program(json!({"resources": with(&json!({}), json!({"it": it}))}));
                return stack.up();
            }
            stack.declare(&with(&json!({}), json!({"it": inputs})));
            stack.wasmcmd("apply --yes")
        });
    }
}

#[test]
fn a_policy_refuses_a_create_and_a_delete() {
    let script = r#"if grep -q '"V":"1"'; then echo '{"action": "refuse", "reason": "not one"}'; else echo '{"action": "replace"}'; fi"#;
    let policy = json!({"sandbox": {}, "diff": [{"on": ["create"], "script": script}, {"on": ["delete"], "rules": {"stdin": "refuse"}}]});
    on_both(policy, |project, deploy| {
        deploy(logging()).fails("not one").says("asked about the create");
        assert_eq!(project.ran(), NOTHING);
        let allowed = with(&logging(), json!({"environment": {"V": "2"}}));
        deploy(with(&allowed, json!({"stdin": "precious"}))).ok();
        deploy(Value::Null).fails("asked about the delete");
        deploy(allowed).ok();
        deploy(Value::Null).ok();
        assert_eq!(project.ran(), ["create 2", "update 2", "delete 2"]);
    });
}

#[test]
fn a_replace_is_cleared_with_both_before_the_old_thing_goes() {
    for (on, refused) in [("create", json!({"stdin": "new"})), ("delete", json!({}))] {
        let rules = if on == "create" { json!({"stdin": "refuse"}) } else { json!({"environment": "refuse"}) };
        let guarded = with(&logging(), json!({"name": "same", "diff": [{"on": [on], "rules": rules}]}));
        on_both(Value::Null, |project, deploy| {
            deploy(guarded.clone()).ok();
            deploy(with(&with(&guarded, refused.clone()), json!({"triggers": [1]})))
                .fails(&format!("asked about the {on}"));
            assert_eq!(project.ran(), ["create 1"]);
        });
    }
}

#[test]
fn a_decider_without_on_is_asked_only_about_changes() {
    let always = json!({"script": "echo '{\"action\": \"refuse\"}'"});
    on_both(json!({"sandbox": {}, "diff": [always]}), |project, deploy| {
        deploy(logging()).ok();
        deploy(logging()).fails("refuse");
        deploy(Value::Null).ok();
        assert_eq!(project.ran(), ["create 1", "delete 1"]);
    });
}

#[test]
fn a_plugin_guards_a_destroy_and_a_new_default_guards_what_was_made_before_it() {
    let project = Project::default();
    project.apply(&logging()).ok();
    project.write("wasmcmd.yaml", json!({"defaults": {"diff": [refusing("delete")]}, "resources": {}}).to_string());
    let plan = project.wasmcmd("plan --json").fails("Nothing was run").json();
    assert_eq!([&plan["resources"][0]["action"], &plan["resources"][0]["plans"][0]["action"]], ["refuse"; 2]);

    let guard = with(&puppet(json!({"action": "refuse"})), json!({"on": ["delete"]}));
    project.apply(&with(&logging(), json!({"diff": [guard]}))).ok();
    project.sh("rm wasmcmd.yaml; wasmcmd destroy").fails("asked about the delete");
    assert_eq!(project.ran(), ["create 1"]);
    project.apply(&logging()).ok();
    project.wasmcmd("destroy").ok();
}
