//! The grant that a refusal suggests works when pasted, and opens no more than was missing.

use serde_json::{Value, json};
use wasmcmd_tests::Project;
use wasmcmd_tests::sshd::Sshd;

use crate::with;

#[track_caller]
fn suggested_writes(project: &Project, inputs: &Value) -> Value {
    let said = project.apply(inputs).fails("To allow it").text;
    serde_json::from_str(said.rsplit("sandbox: { write: ").next().unwrap().split(" }").next().unwrap()).unwrap()
}

#[test]
fn a_suggested_write_keeps_the_grants_in_force() {
    let sshd = Sshd::start("");
    let remote = json!({"type": "remote:Command", "connection": sshd.connection(), "sandbox": {}});
    for (inputs, kept) in [
        (json!({}), vec!["."]),
        (json!({"dir": "sub"}), vec!["sub"]),
        (json!({"sandbox": {"write": ["sub"]}}), vec!["sub"]),
        (remote, vec![]),
    ] {
        let project = Project::default();
        project.sh("mkdir sub; chmod 777 ../outside").ok();
        let inputs = with(&inputs, json!({"create": format!("touch {}", project.outside("made"))}));
        let writes = suggested_writes(&project, &inputs);
        assert_eq!(writes, json!([kept, vec![project.outside("").trim_end_matches('/')]].concat()));
        project.apply(&with(&inputs, json!({"sandbox": {"write": writes}}))).ok();
    }
}

#[test]
fn no_grant_is_suggested_that_would_not_help() {
    let project = Project::default();
    let note = format!("{}/note", project.env["HOME"]);
    assert_eq!(suggested_writes(&project, &json!({"create": "echo x > ~/note"})), json!([".", note]));
    project.confined("", "touch ../outside/x").fails("or here, --write '.' --write '/");
    project.apply(&json!({})).ok();
    project.write("decide.sh", "touch written");
    project.apply(&json!({"diff": [{"script": "./decide.sh"}]})).fails("Permission denied").never_says("The sandbox");
    project.apply(&json!({"diff": [{"script": "sh decide.sh"}]})).fails("may write only in $TMPDIR").never_says("add");
}

#[test]
fn a_refused_connection_suggests_that_connection_alone() {
    let project = Project::default();
    let port = wasmcmd_tests::servers::free_port();
    let refused = project.confined("", &format!("echo > /dev/tcp/127.0.0.2/{port}"));
    refused.fails(&format!("network: [\"127.0.0.2:{port}\"]")).never_says("write");
}
