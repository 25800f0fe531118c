//! No change is missed: generated files, what `watch` takes in, drift, and how a plan shows them.

use serde_json::{Value, json};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Stack};

use crate::{NOTHING, command, logging, secret_env, with};

#[test]
fn one_apply_takes_a_generated_file_to_all_that_use_it() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let copy = |kind: &str, key: &str, source: &str, to: &str| json!({"type": kind, "connection": sshd.connection(), key: source, "remotePath": sshd.work(to)});
    for version in ["1", "2"] {
        project.declare(&json!({
            "a-build": {"create": "mkdir -p out; echo $V > out/file", "environment": {"V": version}},
            "b-file": copy("remote:CopyFile", "localPath", "out/file", "file"),
            "c-asset": copy("remote:CopyToRemote", "source", "out/file", "asset"),
            "d-folder": copy("remote:CopyToRemote", "source", "out/", "folder"),
            "e-watch": {"create": "cat out/file >> log", "watch": ["out/*"]},
        }));
        project.wasmcmd("plan").ok().says("4 will be decided again");
        let report = project.wasmcmd("apply --json").ok().json();
        assert_eq!(report["resources"][4]["action"], if version == "1" { "create" } else { "update" });
        assert_eq!(sshd.files.sh("cd work; cat file asset folder/file").stdout, format!("{version}\n").repeat(3));
        assert_eq!(project.ran(), [version]);
        project.wasmcmd("apply").ok().says("No changes.").never_says("decided again");
    }
}

#[test]
fn a_change_that_shows_only_in_turn_can_still_be_refused() {
    let project = Project::default();
    let declare = |version: &str, guard: Value| {
        let user = with(&with(&logging(), json!({"watch": ["out"]})), guard);
        project.declare(&json!({"a": {"create": "echo $V > out", "environment": {"V": version}}, "b": user}));
    };
    declare("1", json!({}));
    project.wasmcmd("apply").ok();
    project.ran();
    declare("2", json!({"diff": [{"rules": {"files": "refuse"}}]}));
    project.wasmcmd("apply").fails("b: refuse: files.out changed");
    declare("3", json!({"diff": [{"rules": {"files": "delete-then-create"}}], "protect": true}));
    project.wasmcmd("apply").fails("would replace it");
    assert_eq!(project.ran(), NOTHING);
}

#[test]
fn our_own_files_are_never_inputs() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project.declare(&json!({
        "copy": {"type": "remote:CopyToRemote", "connection": sshd.connection(), "source": "./", "remotePath": sshd.work("")},
        "watch": {"create": "true", "watch": ["*.json", "**"]},
    }));
    project.write("data.json", "1");
    project.wasmcmd("apply --audit audit.json").ok();
    project.wasmcmd("apply --audit audit.json").ok().says("No changes.");
    assert_eq!(sshd.files.sh("ls work").stdout, "data.json\nwasmcmd.yaml\n");
    project.write("data.json", "2");
    project.wasmcmd("plan --audit audit.json").ok().says("2 to update");
}

#[test]
fn two_names_that_read_the_same_are_refused_and_one_is_watched() {
    let (project, inputs) = (Project::default(), json!({"create": "true", "watch": ["in/*"]}));
    project.sh(r"mkdir in; echo 1 > in/$(printf 'a\376')").ok();
    project.apply(&inputs).ok();
    project.sh(r"echo 2 > in/$(printf 'a\376')").ok();
    project.apply(&inputs).ok().says("1 to update");
    project.sh(r"echo 1 > in/$(printf 'a\377')").ok();
    project.apply(&inputs).fails(r"its name, in/a\xff, is not UTF-8");
}

#[test]
fn what_is_excluded_is_not_opened_and_what_cannot_be_read_is_named() {
    let project = Project::default();
    project.sh("mkdir private; touch private/key public; chmod 000 private").ok();
    // Root reads anything while it has these capabilities.
    let limited =
        if rustix::process::geteuid().is_root() { "setpriv --bounding-set -dac_override,-dac_read_search" } else { "" };
    let apply = |inputs: Value| {
        project.declare(&json!({"it": with(&json!({"create": "true"}), inputs)}));
        project.sh(&format!("rm -f wasmcmd.state.json; {limited} wasmcmd apply"))
    };
    let without = json!(["**", "!private/**", "!*.yaml"]);
    apply(json!({"watch": without, "assetPaths": without})).ok().never_says("warning");
    let keys = |output: &str| project.record()[output].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    assert_eq!([keys("files"), keys("assets")], [["public"]; 2]);
    apply(json!({"watch": ["**"]})).fails("project/private: Permission denied");
    apply(json!({"assetPaths": ["**"]})).ok().says("project/private: Permission denied");
    apply(json!({"watch": []})).ok().never_says("warning");
    project.sh("chmod 700 private").ok();
}

#[test]
fn json_drifts_by_value_and_both_front_ends_show_the_field() {
    let (project, stack, inputs) =
        (Project::default(), Stack::default(), json!({"create": "true", "read": "cat thing"}));
    let write = |text: &str| [&project, &stack].iter().for_each(|each| each.write("thing", text));
    write(r#"{"size": 1, "zone": "eu"}"#);
    project.apply(&inputs).ok();
    stack.one(&inputs);
    stack.up().ok();
    write("{\n  \"zone\": \"eu\",\n  \"size\": 1\n}");
    project.wasmcmd("refresh").ok().says("0 drifted");
    stack.deploy("refresh --expect-no-changes").ok();
    write(r#"{"zone": "eu", "size": 2}"#);
    project.wasmcmd("refresh").ok().says("1 drifted");
    let plan = project.wasmcmd("plan --json").ok().says("~ size: 1 -> 2");
    assert_eq!(plan.json()["resources"][0]["changes"][0]["path"], "observed");
    stack.deploy("refresh").ok().says("~ size: 1 -> 2");
}

#[test]
fn a_plan_shows_the_part_that_differs() {
    let project = Project::default();
    let inputs = |end: &str| json!({"environment": {"V": format!("{}{end}", "x".repeat(300))}, "stdin": format!("{}{end}\nlast\n", "same\n".repeat(50))});
    project.apply(&inputs("old")).ok();
    project
        .apply(&inputs("new"))
        .ok()
        .says("xold\" -> …x")
        .says("xnew\"")
        .says("  same\n        - old\n        + new\n");
}

#[test]
fn drift_is_found_where_read_prints_a_secret_and_neither_value_is_kept() {
    let mut project = Project::default();
    project.set("PW", "hunter2-ours");
    project
        .apply(&json!({"create": "echo $PW > thing", "read": "cat thing", "environment": {"PW": secret_env("PW")}}))
        .ok();
    project.wasmcmd("refresh").ok().says("0 drifted");
    project.write("thing", "hunter2-theirs");
    project.wasmcmd("refresh --json").ok().says("1 drifted").never_says("hunter2");
    assert!(!project.read("wasmcmd.state.json").contains("hunter2"));
    project.wasmcmd("apply").ok().says("1 to update").never_says("hunter2");
    project.wasmcmd("refresh").ok().says("0 drifted");
    assert_eq!(project.read("thing"), "hunter2-ours\n");
}

#[test]
fn an_import_says_that_nothing_was_compared() {
    let stack = Stack::default();
    stack.program(json!({"resources": {"it": command(logging(), json!({"import": "thing"}))}}));
    stack.deploy("preview").ok().says("They were not compared with it");
}

#[test]
fn nothing_stored_ties_a_stack_to_its_checkout() {
    let stack = Stack::default();
    stack.one(&json!({"create": "echo 1 > built", "dir": "../outside", "assetPaths": ["*"], "archivePaths": ["*"]}));
    stack.up().ok();
    let outputs = &stack.state("it")["outputs"];
    assert_eq!(outputs["assets"]["built"]["path"], "../outside/built");
    assert!(!outputs.to_string().contains(stack.root.path().to_str().unwrap()), "{outputs}");
}

#[test]
fn a_stable_output_stays_known_so_that_what_uses_it_is_not_replaced() {
    let stack = Stack::default();
    let program = |password: &str, stable: Value| {
        let create = r#"echo "{\"id\": \"${ID:-7}\", \"length\": \"${#PW}\"}" > $WASMCMD_OUTPUT"#.replace("${", "$${");
        let role = with(&json!({"create": create, "environment": {"PW": password}}), stable);
        let report = with(&logging(), json!({"stdin": "${role.result.length}"}));
        let database = with(&logging(), json!({"triggers": ["${role.result.id}"]}));
        stack.program(
            json!({"resources": {"role": command(role, json!({})), "database": command(database, json!({})), "report": command(report, json!({}))}}),
        );
    };
    let stable = json!({"stableOutputs": ["result.id"]});
    program("one", json!({}));
    stack.up().ok();
    program("another", json!({}));
    stack.deploy("preview").ok();
    assert!(stack.steps().contains(&"replace database".into()));
    program("another", stable.clone());
    stack.deploy("preview").ok();
    assert_eq!(stack.steps(), ["update role", "update report"], "what uses another key still shows a change");
    stack.up().ok().never_says("stableOutputs`");
    program("another", with(&stable, json!({"environment": {"ID": "8"}})));
    stack.up().ok().says("`result.id` is declared stable, and this update changed it");
    program("another", json!({"stableOutputs": ["reslt.id"]}));
    stack.deploy("preview").fails("Did you mean `result`?");
}
