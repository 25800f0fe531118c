//! `WASMCMD_LEARN` under Pulumi, which is how a pulumi-command stack gets its grants.

use serde_json::json;
use wasmcmd_tests::Stack;

use super::takeover::{as_command, ours};

#[test]
fn a_pulumi_command_stack_learns_its_grants_unless_a_policy_applies() {
    let mut stack = as_command(Stack::default(), &ours());
    stack.write("../home/file", "content");
    let properties = json!({"create": "cat ~/file > ran"});
    stack.program(json!({"resources": {"site": {"type": "command:local:Command", "properties": properties}}}));
    stack.0.set("WASMCMD_LEARN", "grants.yaml");
    stack.write("../policy.yaml", "sandbox: {}");
    stack.0.set("WASMCMD_POLICY", "../policy.yaml");
    stack.up().fails("forbids learning");
    assert!(!stack.has("ran"));

    stack.0.env.remove("WASMCMD_POLICY");
    stack.up().ok().says("the command runs unconfined");
    let expected = "---\n\"site\":\n  sandbox:\n    read:\n      - \"~/file\"\n";
    assert_eq!((stack.read("grants.yaml"), stack.read("ran")), (expected.into(), "content".into()));
}
