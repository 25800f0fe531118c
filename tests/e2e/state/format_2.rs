//! What the second build of 0.1.0 recorded, which every later version must open, update and destroy.
//!
//! `tests/fixtures/wasmcmd-0.1.0-format-2` holds the package `notes`, and three deployments of it:
//!
//! | File | Was written by | Has |
//! |---|---|---|
//! | `state.json` | An apply of `wasmcmd.yaml`, and a second that was killed in the update of `app` to `two` | The package, an encrypted output, a fetch and an interrupted step |
//! | `bucket/state.json*` | An apply of `bucket/wasmcmd.yaml` that was killed in the create of `thing10` | A lock, and a journal with a part |
//! | `stack.json`, `sdks` | `pulumi package add`, `up` and `stack export --show-secrets` | The package, and a command that asks for 0.1.0 |
//!
//! The only edits were placeholders for the SSH host, and leaving out the engine's `sourcePosition` and `stackTrace`.
//! Never write these files again with a newer version.

use std::path::PathBuf;

use wasmcmd_tests::s3::S3;
use wasmcmd_tests::servers::free_port;
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Stack, repo};

use crate::NOTHING;

const TOKEN: &str = "token-of-the-notes";
const NOTE: &str = "Water the plants";

fn fixtures() -> PathBuf {
    repo("tests/fixtures/wasmcmd-0.1.0-format-2")
}

/// Gives `project` these files of the fixture, the package, and the note that it made.
fn copy_in(project: &mut Project, files: &str) {
    project.set("NOTES_TOKEN", TOKEN);
    project.sh(&format!("project=$PWD; cd {}; cp -r notes {files} $project", fixtures().display())).ok();
    project.write("todo.txt", NOTE);
}

#[track_caller]
fn edit(project: &Project, file: &str, from: &str, to: &str) {
    let text = project.read(file);
    assert!(text.contains(from), "no `{from}` in:\n{text}");
    project.write(file, text.replace(from, to));
}

/// The project of `state.json`, as its killed run left it, and the host of its fetch.
fn local_state() -> (Project, Sshd) {
    let (mut project, host) = (Project::default(), Sshd::start(""));
    copy_in(&mut project, "wasmcmd.yaml");
    project.set("DEPLOY_KEY", host.files.read("user"));
    project.set("WASMCMD_STATE_KEY", "0123456789abcdef0123456789abcdef");
    project.write("wasmcmd.state.json", std::fs::read(fixtures().join("state.json")).unwrap());
    let host_key = host.files.read("host.pub").split(' ').take(2).collect::<Vec<_>>().join(" ");
    for file in ["wasmcmd.yaml", "wasmcmd.state.json"] {
        edit(&project, file, "<SSH_PORT>", &host.port.to_string());
        edit(&project, file, "<SSH_USER>", &USER.name);
        edit(&project, file, "<SSH_HOST_KEY>", &host_key);
        edit(&project, file, "<HOST_FOLDER>", host.work("").trim_end_matches('/'));
    }
    host.files.sh("umask 022; echo figures > work/report.txt").ok();
    project.sh("umask 022; echo figures > report.txt; echo two > app").ok();
    (project, host)
}

#[test]
fn a_state_is_destroyed_with_its_recorded_values() {
    let (project, _host) = local_state();
    project.sh("rm -r notes").ok();
    project.wasmcmd("destroy").ok().says("interrupted during the update of app");
    let note = format!("delete todo {NOTE} 0.5 {TOKEN}");
    // The vault's `delete` also finds the start of its token in the text of two scripts.
    assert_eq!(project.ran(), ["delete app one made-by-vault", "delete vault made- made- made-by-vault", &note]);
    assert!(!project.has("report.txt") && !project.has("todo.txt") && project.record().is_null());
}

#[test]
fn a_state_has_its_interrupted_step_made_good_and_is_updated() {
    let (project, host) = local_state();
    project.wasmcmd("output vault.result.token --show-secrets").ok().says("made-by-vault");
    project.wasmcmd("apply").ok().says("Plan: 1 to update, 3 unchanged.").never_says("made-by-vault");
    assert_eq!(project.ran(), ["update app one made-by-vault"]);
    project.wasmcmd("refresh --detailed-exitcode").ok();
    project.wasmcmd("plan --detailed-exitcode").ok();

    host.files.sh("echo more > work/report.txt").ok();
    edit(&project, "wasmcmd.yaml", NOTE, "Feed the cat");
    project.wasmcmd("apply --refresh").ok();
    assert_eq!(project.ran(), [format!("update todo Feed the cat 0.5 {TOKEN}")]);
    assert_eq!(project.read("report.txt"), "more\n");
    project.wasmcmd("destroy").ok();
    assert_eq!(project.ran().len(), 3);
}

#[test]
fn a_bucket_with_a_live_journal_is_unlocked_finished_updated_and_destroyed() {
    let store = S3::start();
    let mut runner = store.runner("writer");
    copy_in(&mut runner, "bucket/wasmcmd.yaml");
    let (objects, port) = (fixtures().join("bucket"), store.port);
    let upload = format!("curl -fsS -H Content-Type: -T $key http://127.0.0.1:{port}/states/$key");
    runner.sh(&format!("cd {}; for key in state.json*; do {upload}; done", objects.display())).ok();
    runner.sh("for n in $(seq 10); do echo one > thing-$n; done").ok();
    let run = |command: &str| runner.wasmcmd(&format!("{command} --state s3://states/state.json"));

    run("apply").fails("another wasmcmd is using").says("on runner");
    run("unlock").ok();
    run("apply").ok().says("interrupted during the create of thing10").says("10 unchanged");
    assert_eq!(runner.ran(), ["update 10 one"]);
    edit(&runner, "wasmcmd.yaml", "N: 3, V: one", "N: 3, V: two");
    run("apply").ok();
    assert_eq!(runner.ran(), ["update 3 two"]);
    run("destroy").ok();
    assert_eq!(runner.ran().len(), 11);
    assert_eq!(runner.sh("ls").ok().stdout, "notes\nwasmcmd.yaml\n");
}

/// The stack of `stack.json`, with the SDK that 0.1.0 generated.
fn stack() -> Stack {
    let mut stack = Stack::with_passphrase();
    // Should Pulumi try to download a release, it gets no further than this machine.
    stack.0.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port()));
    copy_in(&mut stack.0, "Pulumi.yaml sdks stack.json");
    stack.write("app", "one\n");
    stack.pulumi("stack import --file stack.json").ok();
    stack
}

#[test]
fn a_stack_is_destroyed_with_its_stored_package() {
    let stack = stack();
    stack.sh("rm -r notes").ok();
    stack.deploy("destroy").ok();
    let mut ran = stack.ran();
    ran.sort();
    assert_eq!(ran, ["delete app one", &format!("delete todo {NOTE} 0.5 {TOKEN}")]);
}

#[test]
fn a_stack_and_its_sdk_have_no_changes_and_are_updated() {
    let stack = stack();
    for command in ["preview", "up", "refresh"] {
        stack.deploy(&format!("{command} --expect-no-changes")).ok();
    }
    assert_eq!(stack.ran(), NOTHING);
    edit(&stack, "Pulumi.yaml", NOTE, "Feed the cat");
    stack.up().ok();
    assert_eq!(stack.ran(), [format!("update todo Feed the cat 0.5 {TOKEN}")]);
    stack.deploy("destroy").ok();
    assert!(!stack.has("todo.txt") && !stack.has("app"));
}

#[test]
fn a_stack_moves_to_this_version_and_a_new_sdk_with_no_change() {
    let (stack, version) = (stack(), wasmcmd::VERSION);
    stack
        .sh(&format!("pulumi plugin install resource wasmcmd {version} --file $(command -v pulumi-resource-wasmcmd)"))
        .ok();
    edit(&stack, "Pulumi.yaml", "version: 0.1.0", &format!("version: {version}"));
    stack.sh("rm -r sdks; pulumi package add wasmcmd ./notes --non-interactive").ok();
    assert!(stack.read("sdks/notes/notes-1.0.0.yaml").contains(version));
    for command in ["preview", "up"] {
        stack.deploy(command).ok();
        assert_eq!(stack.steps(), NOTHING);
    }
    stack.deploy("preview --expect-no-changes").ok();
    assert_eq!(stack.ran(), NOTHING);
}
