//! Working on part of a file, replacing on demand, and drift as a job.

use serde_json::{Value, json};
use wasmcmd_tests::Project;

use crate::{NOTHING, logging, with};

fn valued(value: &str) -> Value {
    with(&logging(), json!({"environment": {"V": value}}))
}

#[test]
fn a_target_is_all_that_is_touched_and_the_order_stays() {
    let project = Project::default();
    project.declare(&json!({"a": valued("a"), "b": valued("b"), "c": valued("c"), "d": valued("d")}));
    project.wasmcmd("apply").ok().says("a: create (1 of 4)").says("d: create (4 of 4)");
    project.ran();
    project.declare(&json!({"a": valued("a2"), "b": valued("b2"), "e": valued("e")}));
    project.wasmcmd("apply --target bb").fails("Did you mean `b`?");
    project.wasmcmd("apply --yes --target b --target d").ok().says("Only the targets");
    assert_eq!(project.ran(), ["update b2", "delete d"]);
    project.wasmcmd("destroy --target c").ok();
    project.wasmcmd("destroy").ok();
    assert_eq!(project.ran(), ["delete c", "delete b2", "delete a"]);
}

#[test]
fn a_replace_on_demand_leaves_the_thing_and_heeds_protect_and_guards() {
    let project = Project::default();
    project.apply(&logging()).ok();
    project.sh("rm log; wasmcmd plan --replace it --out plan.json; wasmcmd apply --plan plan.json").ok();
    assert_eq!(project.ran(), ["delete 1", "create 1"]);
    let guard = json!([{"on": ["delete"], "rules": {"create": "refuse"}}]);
    for (edit, cause) in
        [(json!({"protect": true}), "only `protect` removed"), (json!({"diff": guard}), "asked about the delete")]
    {
        project.apply(&with(&logging(), edit)).ok();
        project.wasmcmd("apply --replace it").fails(cause);
    }
    project.wasmcmd("apply --replace other").fails("the file has no `other`");
    assert_eq!(project.ran(), NOTHING);
}

#[test]
fn drift_is_an_exit_code_and_a_plan_that_looks_for_it_stores_nothing() {
    let project = Project::default();
    project.apply(&json!({"create": "echo right > thing", "read": "cat thing"})).ok();
    let codes =
        || ["plan --refresh", "plan"].map(|command| project.wasmcmd(&format!("{command} --detailed-exitcode")).code);
    assert_eq!(codes(), [Some(0); 2]);
    project.write("thing", "wrong");
    let stored = project.read("wasmcmd.state.json");
    assert_eq!((codes(), project.read("wasmcmd.state.json")), ([Some(2), Some(0)], stored));
    assert_eq!(project.wasmcmd("plan --refresh --json --out plan.json").json()["refreshed"][0]["status"], "drifted");
    project.wasmcmd("apply --plan plan.json").ok();
    assert_eq!(project.read("thing"), "right\n");
    project.wasmcmd("refresh --detailed-exitcode").ok();
    project.write("thing", "wrong");
    assert_eq!(
        ["refresh --detailed-exitcode", "refresh"].map(|command| project.wasmcmd(command).code),
        [Some(2), Some(0)]
    );
}
