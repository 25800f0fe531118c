//! A value reaches a script as it was given, or that script doesn't run.

use proptest::prelude::*;
use proptest::strategy::ValueTree;
use proptest::test_runner::TestRunner;
use serde_json::{Value, json};
use wasmcmd_tests::Project;

use super::{Yard, folder, on_both, package, packaged};
use crate::{NOTHING, secret_env, with};

const LONG_ID: &str = "1234567890123456789";
const KEY: &str = "0123456789abcdef0123456789abcdef";
/// Prints `result.id` from the file `WASMCMD_STATE`.
const RECORDED_ID: &str = "$(grep -o '\"id\":\"*[0-9]*' $WASMCMD_STATE | tr -dc 0-9)";

/// JSON values whose numbers have more digits than a double. A null in a map means that the key is absent.
fn json_values() -> impl Strategy<Value = Value> {
    let number = "-?[1-9][0-9]{0,24}(\\.[0-9]{0,24}[1-9])?".prop_map(|digits| serde_json::from_str(&digits).unwrap());
    let leaf = prop_oneof![3 => number, 1 => any::<bool>().prop_map(Value::from), 2 => "\\PC{0,8}|[0-9.$\"\\\\\n]{0,6}".prop_map(Value::from)];
    leaf.prop_recursive(3, 12, 4, |inner| {
        let map = prop::collection::btree_map("\\$?[a-z]{1,3}|\\$secretEnv|\\$output", inner.clone(), 1..4);
        prop_oneof![prop::collection::vec(inner, 1..4).prop_map(Value::from), map.prop_map(|map| json!(map))]
    })
}

#[test]
fn any_json_value_is_the_same_in_outputs_references_and_scripts() {
    let mut runner = TestRunner::deterministic();
    let values: Value = (0..200).map(|_| json_values().new_tree(&mut runner).unwrap().current()).collect();
    for is_sealed in [false, true] {
        let mut project = Project::default();
        project.set("WASMCMD_STATE_KEY", KEY);
        project.write("given.json", json!({"all": values}).to_string());
        let secret: Vec<&str> = is_sealed.then_some("result").into_iter().collect();
        let source = json!({"create": "cp given.json $WASMCMD_OUTPUT", "delete": "cp $WASMCMD_STATE source.json", "secretOutputs": secret});
        let user = json!({"triggers": {"$output": "source.result.all"}, "create": "true", "delete": "cp $WASMCMD_STATE user.json"});
        project.declare(&json!({"source": source, "user": user}));
        project.wasmcmd("apply").ok();
        project.wasmcmd("plan --detailed-exitcode").ok();
        assert_eq!(project.wasmcmd("output source.result.all --json --show-secrets").ok().json(), values);
        project.wasmcmd("destroy").ok();
        let seen = |file: &str| serde_json::from_str::<Value>(&project.read(file)).unwrap()["old"].clone();
        assert_eq!(seen("source.json")["outputs"]["result"]["all"], values);
        assert_eq!(seen("user.json")["inputs"]["triggers"], values);
    }
}

#[test]
fn a_number_keeps_its_digits_in_a_variable_and_in_a_change() {
    let project = Project::default();
    let file = |id: &str| {
        let source = json!({"create": format!("echo '{{\"id\": {id}, \"price\": 19.99}}' > $WASMCMD_OUTPUT")});
        let environment = json!({"ID": {"$output": "source.result.id"}, "PRICE": {"$output": "source.result.price"}});
        let triggers = json!([{"$output": "source.result.id"}]);
        project.declare(&json!({"source": source, "user": {"create": "echo $ID $PRICE >> log", "environment": environment, "triggers": triggers}}));
        project.wasmcmd("apply").ok()
    };
    file(LONG_ID);
    file("1234567890123456788").says(&format!("triggers[0]: {LONG_ID} -> 1234567890123456788"));
    assert_eq!(project.ran(), [format!("{LONG_ID} 19.99"), "1234567890123456788 19.99".into()]);
}

#[test]
fn a_long_id_reaches_delete_with_all_its_digits() {
    on_both(|yard| {
        let create = format!("echo '{{\"id\": {LONG_ID}, \"key\": {LONG_ID}}}' > $WASMCMD_OUTPUT");
        let row = json!({"outputs": {"key": "integer"}, "id": "key", "create": create, "delete": "echo $WASMCMD_ID$OUTPUT_KEY >> data/log"});
        yard.add(&with(&package("k"), json!({"resources": {"Row": row}})));
        yard.begin_with(json!({"command": {"create": create, "delete": format!("echo {RECORDED_ID}{RECORDED_ID} >> data/log")}, "row": {"type": "k:Row"}}));
        yard.assert_settled();
        yard.deploy(json!({})).ok();
        assert_eq!(yard.ran(), [LONG_ID.repeat(2), LONG_ID.repeat(2)]);
    });
}

fn by_stdout(create: &str) -> Value {
    json!({"create": create, "update": "true", "delete": "rm -rf \"data/$PULUMI_COMMAND_STDOUT\"", "environment": {"PW": secret_env("PW")}})
}

#[test]
fn without_a_key_an_output_that_holds_a_secret_is_stored_around_it_and_restored() {
    let mut yard = Yard::new(false);
    yard.stack.0.set("PW", "postgres");
    yard.begin_with(json!({"it": by_stdout("mkdir data/$PW-7; echo $PW-7"), "other": folder("a")}));
    yard.deploy(json!({"it": with(&by_stdout("mkdir data/$PW-7; echo $PW-7"), json!({"stdin": "edited"})), "other": folder("a")})).ok();
    assert!(!yard.read("wasmcmd.state.json").contains("postgres"));

    yard.stack.0.set("PW", "rotated");
    yard.deploy(json!({"it": by_stdout("true"), "other": folder("a")})).ok();
    yard.deploy(json!({"other": folder("a"), "keeps": {"stdin": secret_env("PW")}}))
        .fails("it names PULUMI_COMMAND_STDOUT");
    assert_eq!(yard.things(), ["a+", "postgres-7+"]);
    yard.stack.0.set("FORMER", "postgres");
    yard.wasmcmd("apply --yes").ok();
    assert_eq!(yard.things(), ["a+"]);
}

#[test]
fn no_delete_runs_on_an_output_that_was_not_recorded_as_it_was() {
    for (edit, cause) in [
        (json!({"create": "echo $LITERAL", "credentials": {"LITERAL": "hunter2"}}), "WASMCMD_STATE_KEY was not set"),
        (json!({"create": "head -c 200000 /dev/zero | tr '\\0' x"}), "over 128 KiB"),
        (json!({"create": "printf 'a\\0b'"}), "NUL"),
        (json!({"create": "printf 'a\\377'"}), "not UTF-8"),
        (json!({"create": "seq 10000", "maxOutput": 1024}), "maxOutput"),
        (
            json!({"create": "echo '{\"id\": 7' > $WASMCMD_OUTPUT", "delete": format!("rm -rf data/{RECORDED_ID}")}),
            "`result` in WASMCMD_STATE",
        ),
    ] {
        let mut yard = Yard::new(false);
        yard.stack.0.set("PW", "postgres");
        let it = with(&by_stdout(""), edit);
        yard.begin_with(json!({"it": it, "other": folder("a")}));
        yard.wasmcmd("destroy").fails(cause).says("wasmcmd forget it");
        assert_eq!(yard.things(), ["a+"]);
        // A `delete` that doesn't name the value runs.
        yard.deploy(json!({"it": with(&it, json!({"delete": "true"}))})).ok();
        yard.wasmcmd("destroy").ok();
    }
}

#[test]
fn a_packages_secret_output_needs_a_key_and_a_long_one_stops_the_script_that_names_it() {
    let mut yard = Yard::new(false);
    let of = |output: Value, value: &str| {
        let create = format!("echo \"{{\\\"path\\\": \\\"{value}\\\"}}\" > $WASMCMD_OUTPUT");
        json!({"outputs": {"path": output}, "create": create, "delete": "rm -rf \"data/$OUTPUT_PATH\""})
    };
    let types = json!({"Hidden": of(json!({"type": "string", "secret": true}), "gone"), "Long": of(json!("string"), "$(seq -s x 40000)")});
    yard.add(&with(&package("k"), json!({"resources": types})));
    yard.deploy(json!({"hidden": {"type": "k:Hidden"}})).fails("WASMCMD_STATE_KEY is not set");
    yard.stack.0.set("WASMCMD_STATE_KEY", KEY);
    yard.sh("mkdir data/gone data/other").ok();
    yard.begin_with(json!({"hidden": {"type": "k:Hidden"}, "long": {"type": "k:Long"}}));
    yard.wasmcmd("destroy").fails("it names OUTPUT_PATH");
    yard.wasmcmd("destroy --target hidden").ok();
    assert_eq!(yard.things(), ["other+"]);
}

#[test]
fn an_empty_id_or_name_is_refused() {
    on_both(|yard| {
        yard.add(&package("k"));
        yard.begin_with(json!({"other": folder("a")}));
        for (it, cause) in [
            (with(&folder("b"), json!({"name": ""})), "this is empty"),
            (packaged("k:Db", " "), "this is the id, and it is empty"),
            (packaged("k:Put", " "), "gave no `key`, or an empty one"),
        ] {
            yard.deploy(json!({"other": folder("a"), "it": it})).fails(cause);
        }
        yard.deploy(json!({"other": folder("a")})).ok();
        assert_eq!(yard.things(), ["a+"]);
    });
}

#[test]
fn an_update_is_told_what_changed_and_does_not_run_on_an_old_value_that_is_lost() {
    for (update, outcome) in
        [("echo $WASMCMD_CHANGED", Ok("password")), ("echo $OLD_PASSWORD", Err("it names OLD_PASSWORD"))]
    {
        let mut yard = Yard::new(false);
        let role = json!({"inputs": {"password": {"type": "string", "secret": true}}, "update": format!("{update} >> data/log")});
        yard.add(&with(&package("k"), json!({"resources": {"Db": role}})));
        yard.stack.0.set("PW", "hunter2");
        yard.begin_with(
            json!({"it": with(&packaged("k:Db", "a"), json!({"properties": {"password": secret_env("PW")}}))}),
        );
        yard.stack.0.env.remove("PW");
        let run = yard.deploy(json!({"it": packaged("k:Db", "a")}));
        _ = if let Err(cause) = outcome { run.fails(cause) } else { run.ok() };
        assert_eq!(yard.ran(), Vec::from_iter(outcome.ok()));
    }
}

#[test]
fn a_secret_output_that_starts_with_a_nul_is_encrypted_and_one_that_was_stored_in_clear_opens() {
    let mut project = Project::default();
    project.set("WASMCMD_STATE_KEY", KEY);
    project.apply(&json!({"create": "printf '\\0hunter%s' 2", "secretOutputs": ["stdout"]})).ok();
    let (state, sealed) = (project.read("wasmcmd.state.json"), project.record()["stdout"]["$sealed"].clone());
    assert!(!state.contains("hunter2"));
    for stored in [state.clone(), state.replace(sealed.as_str().unwrap(), "hunter2")] {
        project.write("wasmcmd.state.json", stored);
        assert_eq!(project.wasmcmd("output it.stdout --json --show-secrets").ok().json(), "\0hunter2");
        project.wasmcmd("apply").ok();
        assert!(!project.read("wasmcmd.state.json").contains("hunter2"));
    }
}

#[test]
fn output_that_cannot_be_written_is_an_error() {
    let project = Project::default();
    project.apply(&json!({"create": "echo made"})).ok();
    for command in ["output", "output it.stdout", "plan --json", "schema file", "run -- echo a"] {
        project.sh(&format!("wasmcmd {command} > /dev/full")).fails("No space left");
        project.sh(&format!("wasmcmd {command} > /dev/null")).ok();
    }
    assert_eq!(project.ran(), NOTHING);
}

#[test]
fn a_path_that_has_gone_with_tmpdir_is_pointed_out() {
    Project::default().apply(&json!({"create": "mktemp"})).ok().says("a path in its TMPDIR");
    Project::default().apply(&json!({"create": "mktemp -p ."})).ok().never_says("a path in its TMPDIR");
}

#[test]
fn a_script_of_the_project_is_read_however_it_is_started() {
    for delete in
        ["cd s && ./drop", "timeout 9 s/drop.sh", "bash -euo pipefail s/drop.sh", "x=$(./s/drop)", "\"$PWD/s/drop\""]
    {
        let yard = Yard::new(false);
        yard.write("s/drop.sh", format!("#!/bin/sh\nrm -rf {}/data/${{PULUMI_COMMAND_STDOUT:-}}", yard.dir.display()));
        yard.sh("chmod +x s/drop.sh; cp s/drop.sh s/drop").ok();
        yard.begin_with(json!({"a": {"create": "mkdir data/a; echo a", "delete": delete}, "b": {"create": "mkdir data/b", "delete": delete}}));
        yard.wasmcmd("destroy --target b").fails("it names PULUMI_COMMAND_STDOUT");
        yard.wasmcmd("destroy --target a").ok();
        assert_eq!(yard.things(), ["b+"], "{delete}");
    }
}

#[test]
fn neither_a_complaint_nor_a_later_update_takes_the_place_of_an_id() {
    let yard = Yard::new(false);
    let write = |json: &str| format!("echo '{json}' > $WASMCMD_OUTPUT");
    let it =
        json!({"create": write(r#"{"error": "quota"}"#) + "; exit 22", "delete": format!("rm -rf data/{RECORDED_ID}")});
    yard.begin_with(json!({"other": folder("a")}));
    yard.deploy(json!({"it": it, "other": folder("a")})).fails("status 22");
    let it = with(&it, json!({"create": write(r#"{"id": 7}"#) + "; mkdir data/7", "update": write(r#"{"size": 2}"#)}));
    for stdin in ["one", "two"] {
        yard.deploy(json!({"it": with(&it, json!({"stdin": stdin})), "other": folder("a")})).ok();
    }
    yard.deploy(json!({"other": folder("a")})).ok();
    assert_eq!(yard.things(), ["a+"]);
}

#[test]
fn an_output_that_was_cut_is_not_passed_on() {
    for (limit, is_passed) in [(1024, false), (8192, true)] {
        let project = Project::default();
        let user = json!({"create": "true", "stdin": {"$output": "source.stdout"}});
        project.declare(&json!({"source": {"create": "seq 1000", "maxOutput": limit}, "user": user}));
        let run = project.wasmcmd("apply");
        _ = if is_passed { run.ok() } else { run.fails("can't be passed on") };
    }
}
