//! `credentials`: masked, free to rotate, and newest for `read` and `delete`.

use serde_json::{Value, json};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Stack};

use crate::{NOTHING, command, secret_env, with};

/// A thing on a server that accepts only the password in the file `password`.
fn guarded() -> Value {
    let step = r#"echo "using $ADMIN" >&2; [ "$ADMIN" = "$(cat password)" ] && echo $WASMCMD_OPERATION >> log"#;
    json!({"create": step, "read": step, "delete": step})
}

#[test]
fn on_the_command_line_a_rotation_runs_nothing_and_the_newest_value_serves() {
    for in_defaults in [false, true] {
        let mut project = Project::default();
        let mut rotate = |variable: &str, password: &str, command: &str| {
            project.env.retain(|name, _| !name.starts_with("PW"));
            project.set(variable, password);
            project.write("password", password);
            let given = json!({"credentials": {"ADMIN": secret_env(variable)}});
            let file = match in_defaults {
                true => json!({"defaults": given, "resources": {"it": guarded()}}),
                false => json!({"resources": {"it": with(&guarded(), given)}}),
            };
            project.write("wasmcmd.yaml", file.to_string());
            project.wasmcmd(command).ok().never_says("hunter2");
            assert!(!project.read("wasmcmd.state.json").contains("hunter2"));
            project.ran()
        };
        assert_eq!(rotate("PW", "hunter2-1", "apply --json"), ["create", "read"]);
        assert_eq!(rotate("PW", "hunter2-2", "apply"), NOTHING);
        assert_eq!(rotate("PW", "hunter2-3", "refresh"), ["read"]);
        assert_eq!(rotate("PW_RENAMED", "hunter2-4", "destroy"), ["delete"]);
    }
}

#[test]
fn a_variable_that_moves_to_credentials_runs_nothing_and_is_masked_from_then_on() {
    let project = Project::default();
    project.write("password", "hunter2");
    project.apply(&with(&guarded(), json!({"environment": {"ADMIN": "hunter2"}}))).ok().says("using hunter2");
    project.ran();
    project
        .apply(&with(&guarded(), json!({"credentials": {"ADMIN": "hunter2"}})))
        .ok()
        .says("1 to save")
        .never_says("hunter2");
    assert_eq!(project.ran(), NOTHING);
    project.wasmcmd("destroy").ok().says("using [secret]");
}

#[test]
fn under_pulumi_the_providers_newest_credentials_serve_refresh_get_and_destroy() {
    let stack = Stack::default();
    let rotate = |password: &str, command: &str| {
        stack.write("password", password);
        stack.pulumi(&format!("config set --secret --path wasmcmd:credentials.ADMIN {password}")).ok();
        stack.deploy(command).ok().never_says("hunter2");
        assert!(!stack.pulumi("stack export").stdout.contains("hunter2"));
        stack.ran()
    };
    stack.one(&guarded());
    assert_eq!(rotate("hunter2-1", "up"), ["create", "read"]);
    assert_eq!(rotate("hunter2-2", "up"), NOTHING);
    assert_eq!(rotate("hunter2-3", "refresh --run-program"), ["read"]);
    let referred =
        json!({"type": "wasmcmd:local:Command", "get": {"id": "theirs", "state": {"read": guarded()["read"]}}});
    stack.program(json!({"resources": {"it": command(guarded(), json!({})), "theirs": referred}}));
    assert_eq!(rotate("hunter2-4", "up"), ["read"]);
    stack.one(&guarded());
    assert_eq!(rotate("hunter2-5", "destroy --run-program"), ["delete"]);
}

#[test]
fn a_resources_own_credential_wins_over_the_providers() {
    let stack = Stack::default();
    stack.write("password", "hunter2-own");
    stack.pulumi("config set --secret --path wasmcmd:credentials.ADMIN hunter2-default").ok();
    stack.one(&with(&guarded(), json!({"credentials": {"ADMIN": "hunter2-own"}})));
    stack.up().ok();
    stack.deploy("destroy").ok();
    assert_eq!(stack.ran(), ["create", "read", "delete"]);
}

#[test]
fn a_destroy_logs_in_with_the_providers_new_key() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    let program = || {
        let remote = json!({"type": "wasmcmd:remote:Command", "properties": {"delete": format!("touch {}", sshd.work("deleted"))}});
        stack.program(json!({"resources": {
            "own": {"type": "pulumi:providers:wasmcmd", "properties": {"connection": sshd.connection()}},
            "it": with(&remote, json!({"options": {"provider": "${own}"}})),
        }}));
    };
    program();
    stack.up().ok();
    sshd.files.sh("rm user user.pub; ssh-keygen -q -t ed25519 -N '' -f user; cp user.pub authorized").ok();
    program();
    stack.deploy("destroy").fails("127.0.0.1");
    stack.deploy("destroy --run-program").ok();
    assert!(sshd.files.has("work/deleted"));
}
