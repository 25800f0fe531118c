//! The stated limits: what is within one works, and what is past it is refused by name.

use serde_json::{Value, json};
use wasmcmd::frontends::pulumi::proto::value::Kind;
use wasmcmd::frontends::pulumi::proto::{self, ListValue, Struct};
use wasmcmd_tests::Project;
use wasmcmd_tests::rpc::{Program, Provider, start_engine};

use crate::{NOTHING, logging, puppet, with};

fn nested(depth: usize) -> String {
    format!("{}1{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn files_have_a_size_a_depth_and_a_bound_on_aliases() {
    let project = Project::default();
    let doubling = |levels: usize| {
        let level = |level: usize| format!("x-{level}: &a{level} [*a{0}, *a{0}]\n", level - 1);
        format!("x-0: &a0 {}\n{}", "x".repeat(1 << 20), (1..levels).map(level).collect::<String>())
    };
    for (within, past, cause) in [
        (format!("x-deep: {}\n", nested(90)), format!("x-deep: {}\n", nested(100)), "nested more than 100 deep"),
        (doubling(4), doubling(40), "aliases expand to over 512 MiB"),
        (format!("# {}\n", "x".repeat(1 << 20)), format!("# {}\n", "x".repeat(64 << 20)), "is over 64 MiB"),
    ] {
        project.write("wasmcmd.yaml", within + "resources: {}");
        project.wasmcmd("plan").ok();
        project.write("wasmcmd.yaml", past + "resources: {}");
        project.wasmcmd("plan").fails(cause);
    }
}

#[test]
fn a_small_file_of_nested_aliases_is_refused_in_little_memory() {
    let project = Project::default();
    let nested = |levels: usize, wrap: fn(String) -> String| {
        let level =
            |level: usize| format!("x-{level}: &a{level} {}\n", wrap(vec![format!("*a{}", level - 1); 9].join(",")));
        format!("x-0: &a0 x\n{}", (1..levels).map(level).collect::<String>())
    };
    let in_little_memory = |arguments: &str| project.sh(&format!("ulimit -d 131072; wasmcmd {arguments}"));
    for wrap in [|aliases| format!("[{aliases}]"), |aliases| format!("{{<<: {{key: [{aliases}]}}}}")] {
        project.write("nested.yaml", nested(4, wrap) + "resources: {it: {triggers: [*a3]}}");
        in_little_memory("plan --file nested.yaml").ok();
        project.write("nested.yaml", nested(10, wrap));
        for arguments in ["plan --file nested.yaml", "run --policy nested.yaml -- true", "plugin test nested.yaml"] {
            in_little_memory(arguments).fails("aliases expand to over 16 MiB").says("nested.yaml:7");
        }
    }
}

#[test]
fn a_thousand_resources_can_share_a_long_script_and_many_variables() {
    let project = Project::default();
    let variables: String = (0..100).map(|number| format!("V{number}: value, ")).collect();
    let shared = format!("x-shared: &shared {{create: '# {}', environment: {{{variables}}}}}", "x".repeat(20 << 10));
    let resources: String =
        (0..1000).map(|number| format!("  r{number}: {{<<: *shared, stdin: {number}}}\n")).collect();
    project.write("wasmcmd.yaml", format!("{shared}\nresources:\n{resources}"));
    project.wasmcmd("plan").ok().says("1000 to create");
}

#[test]
fn a_plugin_and_its_plan_have_a_size() {
    let project = Project::default();
    project.sh("truncate -s 257M huge.wasm").ok();
    project.apply(&json!({"diff": [{"plugin": "huge.wasm"}]})).fails("over the limit of 256 MiB");
    project.apply(&logging()).ok();
    project.ran();
    let planning = |settings: Value| {
        let decider = puppet(with(&json!({"action": "update"}), settings));
        project.apply(&with(&logging(), json!({"updates": {"u": "true"}, "diff": [decider]})))
    };
    planning(json!({"variables": [["V", "x".repeat(128 << 10)]]})).fails("over 128 KiB");
    planning(json!({"commands": vec!["u"; 1001]})).fails("over 1000 updates");
    assert_eq!(project.ran(), NOTHING);
    planning(json!({"variables": [["V", "x".repeat(99 << 10)]]})).ok();
    planning(json!({"commands": vec!["u"; 1000]})).ok();
}

#[test]
fn a_command_and_its_result_have_a_size() {
    let project = Project::default();
    project.apply(&json!({"create": format!("# {}", "x".repeat(129 << 10))})).fails("through `stdin` or a file");
    project.apply(&json!({"create": format!("# {}", "x".repeat(127 << 10))})).ok();
    let writing = |script: String| project.apply(&json!({"create": format!("{script} > $WASMCMD_OUTPUT")})).ok();
    writing("head -c 17000000 /dev/zero".into()).says("over 16 MiB");
    writing(format!("echo '{}'", nested(100))).says("nested 100 deep");
    writing(format!("echo '{}'", nested(90))).never_says("warning");
    project.wasmcmd("apply").ok().says("No changes.");
}

/// Go's protobuf stops at 10,000 messages, which is 5,000 lists, so the engine sends nothing deeper.
#[test]
fn the_deepest_value_that_the_engine_can_send_is_refused() {
    let ask = async {
        let project = Project::default();
        let provider = Provider::configured(&Program::ours(), &project, &start_engine()).await;
        let in_list = |inner| Kind::ListValue(ListValue { values: vec![inner] });
        let in_map = |inner| Kind::StructValue(Struct { fields: [("k".into(), inner)].into() });
        for wrap in [in_list, in_map] {
            let create = async |depth: usize| {
                let nested =
                    (0..depth).fold(proto::Value::default(), |inner, _| proto::Value { kind: Some(wrap(inner)) });
                let inputs = Struct { fields: [("triggers".into(), nested)].into() };
                provider.resource("local:Command", 0).create(Some(inputs)).await.map(drop)
            };
            assert!(create(5000).await.unwrap_err().message().contains("nested more than 200 deep"));
            create(190).await.unwrap();
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    let sender = std::thread::Builder::new().stack_size(256 << 20).spawn(move || runtime.block_on(ask));
    sender.unwrap().join().unwrap();
}

#[test]
fn many_small_values_are_planned_or_refused_in_little_memory() {
    let project = Project::default();
    let list = |item: &str, count: usize| format!("[{}]", vec![item; count].join(","));
    let plan = |file: String| {
        project.write("wasmcmd.yaml", file);
        project.sh("ulimit -d 200000; wasmcmd plan >/dev/null")
    };
    let maps = |count: usize| {
        let padding = "x".repeat(400 << 10);
        format!("# {padding}\nx-a: &a {}\nresources: {{it: {{triggers: {}}}}}", list("{a: 1}", 1000), list("*a", count))
    };
    plan(maps(1000)).fails("aliases expand to over");
    plan(maps(100)).fails("resources.it: there are over 100000 values");
    plan(maps(20)).ok();
    plan(format!("resources: {{it: {{triggers: {}}}}}", list("1", 3 << 20))).fails("over 100000 values");
    plan(format!(r#"{{"x-dense": {}, "resources": {{}}}}"#, list(&list("1", 1000), 3000))).ok();
}
