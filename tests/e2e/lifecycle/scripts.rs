//! Scripts as people write them, and their failures as people's tools expect them.

use serde_json::{Value, json};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Stack};

use crate::pulumi::takeover::{as_command, ours};
use crate::with;

const WITH_ARRAY: &str = "#!/bin/bash\nwords=(one two)\necho got ${words[1]} $(cat)";

#[test]
fn a_scripts_first_line_picks_its_interpreter_here_and_on_a_host() {
    let sshd = Sshd::start("");
    let remote = json!({"type": "remote:Command", "connection": sshd.connection()});
    for place in [json!({}), remote.clone(), with(&remote, json!({"sandbox": {}}))] {
        let apply = |inputs: Value| Project::default().apply(&with(&place, inputs));
        apply(json!({"create": WITH_ARRAY, "stdin": "input"})).ok().says("| got two input");
        apply(json!({"create": "#!/usr/bin/env perl\nprint 'got ', 6 * 7;"})).ok().says("| got 42");
        apply(json!({"create": "#!/bin/sh -e\nfalse\necho went on"})).fails("exited with status 1");
        apply(json!({"create": WITH_ARRAY, "interpreter": ["dash", "-c"]})).fails("Syntax error");
        apply(json!({"create": "#!/no/such/shell\necho got it"}))
            .ok()
            .says("/no/such/shell, which is missing")
            .says("| got it");
    }
}

#[test]
fn under_the_name_command_sh_runs_every_script_and_a_failure_starts_as_pulumi_commands_does() {
    let (sshd, stack) = (Sshd::start(""), as_command(Stack::default(), &ours()));
    let up = |kind: &str, properties: Value| {
        stack.program(
            json!({"resources": {"it": {"type": format!("command:{kind}:Command"), "properties": properties}}}),
        );
        stack.up()
    };
    up("local", json!({"create": "echo \"no\"; exit 3"}))
        .fails(r#"error: exit status 3: running "echo \"no\"; exit 3":"#);
    up("local", json!({"create": "#!/bin/false\nexit 4"})).fails("exit status 4: running");
    up("local", json!({"create": {"fn::secret": "exit 5 # hunter2"}}))
        .fails("exit status 5: running")
        .never_says("hunter2");
    up("remote", json!({"create": "exit 6", "connection": sshd.connection()}))
        .fails("Process exited with status 6: running");
}

#[test]
fn under_the_name_command_timeout_ends_a_decider_that_hangs() {
    let stack = as_command(Stack::default(), &ours());
    stack.program(json!({"resources": {"it": {"type": "command:local:Command", "properties": {"create": "true"}}}}));
    stack.up().ok();
    stack.pulumi("config set command:timeout 1").ok();
    stack.sh("pulumi config set --path 'command:diff[0].script' 'sleep 600'").ok();
    stack.up().fails("timed out after 1");
}

#[test]
fn timeout_ends_a_copy_whose_download_stalls() {
    let (sshd, silent) = (Sshd::start(""), std::net::TcpListener::bind("127.0.0.1:0").unwrap());
    let copy = json!({
        "type": "remote:CopyToRemote",
        "connection": sshd.connection(),
        "source": {"uri": format!("http://{}/file", silent.local_addr().unwrap())},
        "remotePath": sshd.work("file"),
        "timeout": 1,
    });
    Project::default().apply(&copy).fails("the copy timed out after 1");
}
