//! What newer compilers emit, and the bounds on compiling and on addresses.

use serde_json::json;
use wasmcmd_tests::{Project, guest};

use super::runtime::{large_puppet, plan_with};
use crate::puppet;

/// A plugin that runs `body`, and answers `update`.
fn component(declarations: &str, body: &str) -> Vec<u8> {
    wat::parse_str(format!(
        r#"(component
            (core module $code
                {declarations}
                (memory (export "memory") 4)
                (global $free (mut i32) (i32.const 1024))
                (func (export "realloc") (param i32 i32 i32 i32) (result i32)
                    (global.get $free)
                    (global.set $free (i32.and (i32.add (global.get $free) (i32.add (local.get 3) (i32.const 8))) (i32.const -8))))
                (func (export "diff") (param i32 i32 i32 i32 i32 i32 i32 i32) (result i32)
                    {body}
                    (i32.store8 (i32.const 4) (i32.const 3))
                    (i32.const 0)))
            (core instance $running (instantiate $code))
            (type $snapshot' (record (field "inputs" string) (field "outputs" string)))
            (export $snapshot "snapshot" (type $snapshot'))
            (type $action' (enum "abstain" "keep" "save" "update" "replace" "delete-then-create" "refuse"))
            (export $action "action" (type $action'))
            (type $plan' (record (field "action" $action) (field "reason" string) (field "paths" (list string))
                (field "commands" (list string)) (field "variables" (list (tuple string string)))))
            (export $plan "plan" (type $plan'))
            (func (export "diff") (param "old" $snapshot) (param "new" $snapshot) (result (result $plan (error string)))
                (canon lift (core func $running "diff") (memory (core memory $running "memory")) (realloc (core func $running "realloc")))))"#
    ))
    .unwrap()
}

#[test]
fn exceptions_and_gc_types_run_within_the_same_limits() {
    let tag = "(tag $failure)";
    let caught = "(block $caught (try_table (catch $failure $caught) (throw $failure)) (unreachable))";
    let node = "(type $bytes (array (mut i8))) (type $node (struct (field (ref null $node)) (field (ref $bytes))))
        (global $list (mut (ref null $node)) (ref.null $node))";
    let block = "(array.new_default $bytes (i32.const 65536))";
    let kept = format!("(global.set $list (struct.new $node (global.get $list) {block}))");
    for (declarations, body, error) in [
        (tag, caught.into(), None),
        (tag, format!("(loop $again {caught} (br $again))"), Some("time limit")),
        (tag, "(throw $failure)".into(), Some("exception")),
        (node, kept.clone(), None),
        (node, format!("(loop $again (drop {block}) (br $again))"), Some("time limit")),
        (node, format!("(loop $again {kept} (br $again))"), Some("ran out of memory at 16 MiB")),
    ] {
        let project = Project::default();
        project.write("plugin.wasm", component(declarations, &body));
        let timeout = if error == Some("time limit") { 0.5 } else { 60.0 };
        let run =
            plan_with(&project, json!({"plugin": "plugin.wasm", "limits": {"timeout": timeout, "memory": "16MiB"}}));
        _ = match error {
            Some(cause) => run.fails(cause),
            None => run.ok().says(r#""action": "update""#),
        };
    }
}

#[test]
fn under_a_policy_the_operator_chooses_the_compiler_and_its_time() {
    let mut project = Project::default();
    project.set("WASMCMD_CACHE", project.outside("cache"));
    project.write("gc.wasm", component("(type $empty (struct))", "(drop (struct.new $empty))"));
    let plan = |plugin: &str, policy: &str| {
        project.declare(&json!({"it": {"diff": [{"plugin": plugin}]}}));
        project.write("../outside/policy.yaml", format!("plugins: {{{policy}}}"));
        project.wasmcmd("plan --policy ../outside/policy.yaml")
    };
    plan(large_puppet(&project), "compileTimeout: 0.001").fails("plugins.compileTimeout");
    plan(large_puppet(&project), "").ok();
    // That was optimised code, whatever its size: `precompile` finds nothing to add.
    project.wasmcmd("plugin precompile large.wasm").ok();
    assert_eq!(project.sh("ls ../outside/cache | grep -c cwasm").stdout, "1\n");
    plan("gc.wasm", "compiler: winch").fails("unsupported component");
    plan("gc.wasm", "compiler: cranelift").ok();
}

#[test]
fn a_plugin_runs_with_few_addresses() {
    let project = Project::default();
    for decider in [puppet(json!({})), json!({"plugin": guest("typescript-semver")})] {
        project.apply(&json!({"diff": [decider]})).ok();
        project.sh("ulimit -v 2500000; wasmcmd plan").ok().says("No changes.");
    }
}
