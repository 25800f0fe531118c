//! Servers that answer, and won't take what they are offered first.

use std::process::Stdio;

use serde_json::json;
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Started, eventually};

use super::on;
use crate::with;

/// Starts an agent for the project, with this many keys that no server takes, and then the files `more`.
pub fn start_agent(project: &mut Project, strangers: usize, more: &str) -> Started {
    let socket = project.outside("agent");
    project.set("SSH_AUTH_SOCK", &socket);
    let agent =
        Started(project.command("ssh-agent").args(["-D", "-a", &socket]).stdout(Stdio::null()).spawn().unwrap());
    eventually("the agent answers", || project.sh("ssh-add -l").code == Some(1));
    let keys = format!(
        "for n in $(seq {strangers}); do ssh-keygen -q -t ed25519 -N '' -f stranger$n; ssh-add stranger$n; done"
    );
    project.sh(&format!("{keys}; for key in {more}; do ssh-add $key; done")).ok();
    agent
}

#[test]
fn only_a_host_that_does_not_answer_is_unreachable() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project.apply(&on(&sshd, "Command", json!({"create": "true", "delete": "true", "deleteUnreachable": true}))).ok();
    let stock = sshd.files.read("config");
    for (settings, cause) in
        [("Ciphers 3des-cbc", "shares no Cipher"), ("DenyUsers *", "refused"), ("MaxSessions 0", "session")]
    {
        sshd.files.write("config", format!("{settings}\n{stock}"));
        sshd.reload();
        project.wasmcmd("destroy").fails(cause);
        assert!(!project.record().is_null(), "{settings}");
    }
    drop(sshd);
    project.wasmcmd("destroy").ok().says("nothing was deleted on the host");
}

#[test]
#[ignore = "needs root: it logs in with a password"]
fn a_password_is_reached_past_an_agent_with_too_many_keys() {
    let (sshd, mut project) = (Sshd::start("MaxAuthTries 3"), Project::default());
    let _agent = start_agent(&mut project, 20, "");
    let command = on(&sshd, "Command", json!({"connection": {"privateKey": null}, "create": "true"}));
    project.apply(&with(&command, json!({"connection": {"password": "wrong"}}))).fails("Tried the agent, the password");
    project.apply(&with(&command, json!({"connection": {"password": USER.password}}))).ok();
}

#[test]
fn the_right_key_is_reached_in_an_agent_with_too_many() {
    let (sshd, mut project) = (Sshd::start("MaxAuthTries 3"), Project::default());
    let _agent = start_agent(&mut project, 5, &sshd.files.dir.join("user").display().to_string());
    project.apply(&on(&sshd, "Command", json!({"connection": {"privateKey": null}, "create": "true"}))).ok();
}

#[test]
fn without_a_posix_shell_a_variable_is_delivered_or_nothing_is_sent() {
    for (settings, is_delivered) in [("", false), ("AcceptEnv WASMCMD_NAME", true)] {
        let (sshd, project) = (Sshd::start(settings), Project::default());
        let create = format!("touch {}$WASMCMD_NAME", sshd.work("made-"));
        let run = project.apply(&on(
            &sshd,
            "Command",
            json!({"connection": {"posixShell": false}, "name": "x", "create": create}),
        ));
        _ = if is_delivered { run.ok() } else { run.fails("refuses the variable WASMCMD_NAME, so nothing was sent") };
        assert_eq!(sshd.files.sh("ls work").stdout, if is_delivered { "made-x\n" } else { "" });
        let reading = json!({"connection": {"posixShell": false}, "create": "cat $WASMCMD_STATE"});
        Project::default()
            .apply(&on(&sshd, "Command", reading))
            .fails("WASMCMD_STATE, a file that takes a POSIX shell");
    }
}
