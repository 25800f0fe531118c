//! `$output`, `wasmcmd output` and `secretOutputs`.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, Stack};

use super::KEY;
use crate::{NOTHING, command, logging, with};

/// `db` hands on a port and a token, and `user` takes the `output` as `V`.
fn pair(output: &str, db: Value) -> Value {
    let create =
        r#"echo "{\"port\": $PORT, \"id\": 7, \"token\": \"hunter$N\"}" | tee "$WASMCMD_OUTPUT"; echo made >&2"#;
    json!({
        "db": with(&json!({"create": create, "environment": {"PORT": "5432", "N": "2"}}), db),
        "user": with(&logging(), json!({"environment": {"V": {"$output": output}}})),
    })
}

fn with_key() -> Project {
    let mut project = Project::default();
    project.set("WASMCMD_STATE_KEY", KEY);
    project
}

fn actions(project: &Project, command: &str) -> Vec<String> {
    let report = project.wasmcmd(&format!("{command} --json")).ok().json();
    report["resources"].as_array().unwrap().iter().map(|each| each["action"].as_str().unwrap().into()).collect()
}

#[test]
fn an_output_is_unknown_while_its_command_must_run_and_is_then_decided_again() {
    let project = Project::default();
    project.declare(&pair("db.result.port", json!({})));
    project.wasmcmd("apply").ok();
    assert_eq!((project.ran(), actions(&project, "plan")), (vec!["create 5432".into()], vec!["keep".to_string(); 2]));

    project.declare(&pair("db.result.port", json!({"stdin": "edited"})));
    project.wasmcmd("plan").ok().says("(not known yet)").says("1 will be decided again");
    assert_eq!((actions(&project, "apply"), project.ran()), (vec!["update".into(), "keep".into()], vec![]));
    project.declare(&pair("db.result.port", json!({"environment": {"PORT": "6000"}, "stableOutputs": ["result.id"]})));
    project.wasmcmd("apply").ok();
    assert_eq!(project.ran(), ["update 6000"]);

    project.declare(&pair("db.result.id", json!({"stableOutputs": ["result.id"]})));
    project.wasmcmd("plan").ok().says("\"6000\" -> \"7\"");
    assert_eq!(project.wasmcmd("output db.result.port").ok().stdout, "6000\n");
    assert_eq!(project.wasmcmd("output db.stderr").ok().stdout, "made\n");
    assert_eq!(project.wasmcmd("output db.stderr --json").ok().json(), "made");
    assert_eq!(project.wasmcmd("output").ok().json()["db"]["result"]["id"], 7);
    project.wasmcmd("output db.result.prot").fails("has no value");
    project.wasmcmd("output dd").fails("Did you mean `db`?");
}

#[test]
fn a_reference_that_cannot_be_met_fails_before_anything_runs() {
    let project = Project::default();
    for (output, cause) in [
        ("bd.stdout", "resources.user.environment.V: the file has no `bd`"),
        ("user.stdout", "must stand above"),
        ("zlater.stdout", "zlater must stand above user"),
        ("db.reslut.port", "Did you mean `result`?"),
        ("db", "write an output as"),
        ("db.result[*]", "write an output as"),
    ] {
        project.declare(&with(&pair(output, logging()), json!({"zlater": logging()})));
        project.wasmcmd("apply").fails(cause).says("wasmcmd.yaml:");
    }
    project.declare(&pair("db.stdout", with(&logging(), json!({"secretOutputs": ["stdout"]}))));
    project.wasmcmd("apply").fails("WASMCMD_STATE_KEY is not set");
    assert_eq!(project.ran(), NOTHING);

    project.declare(&json!({"db": {}, "user": {"stdin": "${db.result.port} ${HOME} ${other.x}"}}));
    project.wasmcmd("plan").ok().says("write { $output: db.result.port }");
    project.declare(&json!({"db": {}, "user": {"stdin": "${db} ${db:-a.b} ${other.x}"}}));
    project.wasmcmd("plan").ok().never_says("warning");
}

#[test]
fn a_secret_output_is_masked_stored_encrypted_and_stays_secret_where_it_goes() {
    for (secret, output) in
        [("result.token", "db.result.token"), ("result", "db.result.token"), ("result.*", "db.result.token")]
    {
        let mut project = with_key();
        project.set("WASMCMD_AUDIT", project.outside("audit"));
        let mut resources = pair(output, json!({"secretOutputs": [secret]}));
        resources["user"]["create"] = "echo create $V | tee -a log".into();
        project.declare(&resources);
        project.wasmcmd("apply --json").ok().says("db | made").says("create [secret]").never_says("hunter2");
        project.sh("cat wasmcmd.state.json ../outside/audit").ok().says("$sealed").never_says("hunter2");
        let stored = project.read("wasmcmd.state.json");
        project.wasmcmd("apply").ok().says("No changes.");
        assert_eq!(project.read("wasmcmd.state.json"), stored);

        project.wasmcmd("output").ok().never_says("hunter2");
        project.wasmcmd("output db.result.token").fails("--show-secrets");
        assert_eq!(project.wasmcmd("output db.result.token --show-secrets").ok().stdout, "hunter2\n");
        resources["db"]["environment"]["N"] = "3".into();
        project.declare(&resources);
        project.wasmcmd("apply").ok().never_says("hunter2").never_says("hunter3");
        project.sh("rm wasmcmd.yaml; wasmcmd destroy").ok();
        assert_eq!(project.ran(), ["create hunter2", "update hunter3", "delete hunter3"]);
    }
}

#[test]
fn the_wrong_key_or_none_is_an_error_and_loses_nothing() {
    let mut project = with_key();
    project.declare(&pair("db.stdout", json!({"secretOutputs": ["stdout", "result"]})));
    project.wasmcmd("apply").ok().never_says("hunter2");
    let stored = project.read("wasmcmd.state.json");
    for (key, cause) in [(&*KEY.replace('a', "b"), "is not the key"), ("short", "fewer than 32"), ("", "is not set")] {
        project.set("WASMCMD_STATE_KEY", key);
        for command in ["plan", "apply", "refresh", "destroy", "output --show-secrets"] {
            project.wasmcmd(command).fails(cause);
        }
    }
    project.wasmcmd("plan --without-secrets --detailed-exitcode").ok().says("count as unchanged: WASMCMD_STATE_KEY");
    project.declare(&pair("db.result.token", json!({"secretOutputs": ["stdout", "result"]})));
    assert_eq!(actions(&project, "plan --without-secrets"), ["keep", "update"]);
    assert_eq!((project.read("wasmcmd.state.json"), project.ran().len()), (stored, 1));
}

#[test]
fn a_failing_command_shows_no_secret_stream_and_pulumi_stores_one_encrypted() {
    let failing = json!({"create": "echo hunter$((1 + 1)); echo why >&2; exit $CODE", "secretOutputs": ["stdout"]});
    with_key().apply(&with(&failing, json!({"environment": {"CODE": 1}}))).fails("it | why").never_says("hunter2");
    let stack = Stack::default();
    stack.program(
        json!({"resources": {"it": command(with(&failing, json!({"environment": {"CODE": "0"}})), json!({}))}}),
    );
    stack.up().ok().never_says("hunter2");
    stack.pulumi("stack export").ok().never_says("hunter2");
    stack.pulumi("stack export --show-secrets").ok().says("hunter2");
}
