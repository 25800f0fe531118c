//! A host is trusted on first use. After that it gets no credential unless it shows the same key.

use serde_json::{Value, json};
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Stack};

use super::logins::start_agent;
use super::{on, program};
use crate::with;

const CHANGED: &str = "does not match the one that was recorded";

/// Gives the server new keys, and returns the one to pin.
fn rebuild(sshd: &Sshd) -> String {
    sshd.files
        .sh("rm host host_ecdsa; ssh-keygen -q -t ed25519 -N '' -f host; ssh-keygen -q -t ecdsa -N '' -f host_ecdsa")
        .ok();
    sshd.reload();
    sshd.files.read("host.pub")
}

/// A resource that pins no key, and whose steps each leave a line in `work/log`.
fn unpinned(sshd: &Sshd, edit: Value) -> Value {
    let step = format!("echo $WASMCMD_OPERATION >> {}", sshd.work("log"));
    let read = "true";
    let base = json!({"connection": {"hostKey": null}, "create": step, "update": step, "delete": step, "read": read});
    with(&on(sshd, "Command", base), edit)
}

/// How often the server has been offered a credential.
fn offers(sshd: &Sshd) -> usize {
    let log = sshd.files.read("sshd.log");
    ["Accepted ", "Failed ", "Postponed "].iter().map(|word| log.matches(word).count()).sum()
}

fn edited(resource: &Value) -> Value {
    with(resource, json!({"environment": {"EDITED": "1"}}))
}

#[track_caller]
fn assert_is_refused_once_changed(project: &Project, resource: &Value, changing: &Sshd) {
    project.apply(resource).ok().says("is not checked");
    project.wasmcmd("refresh").ok().never_says("is not checked");
    rebuild(changing);
    let before = offers(changing);
    project.wasmcmd("refresh").fails(CHANGED);
    project.wasmcmd("destroy --delete-unreachable").fails(CHANGED);
    project.apply(&edited(resource)).fails(CHANGED);
    assert_eq!(offers(changing), before);
}

#[test]
fn a_changed_key_gets_neither_a_key_nor_the_agent() {
    let (sshd, mut project) = (Sshd::start("LogLevel VERBOSE"), Project::default());
    assert_is_refused_once_changed(&Project::default(), &unpinned(&sshd, json!({})), &sshd);
    let _agent = start_agent(&mut project, 0, &sshd.files.dir.join("user").display().to_string());
    assert_is_refused_once_changed(&project, &unpinned(&sshd, json!({"connection": {"privateKey": null}})), &sshd);
}

#[test]
#[ignore = "needs root: it logs in with a password"]
fn nor_the_password_and_a_wrong_one_is_offered_once() {
    let sshd = Sshd::start("LogLevel VERBOSE");
    let by = |password: Value| {
        unpinned(&sshd, json!({"connection": {"privateKey": null, "password": password, "dialErrorLimit": null}}))
    };
    assert_is_refused_once_changed(&Project::default(), &by(json!(USER.password)), &sshd);
    Project::default().apply(&by(json!("wrong"))).fails("the login was refused").never_says("attempts");
    assert_eq!(sshd.files.read("sshd.log").matches("Failed password").count(), 1);
}

#[test]
fn both_a_bastion_and_the_host_behind_it_are_checked() {
    let (bastion, sshd) = (Sshd::start(""), Sshd::start(""));
    let resource =
        unpinned(&sshd, json!({"connection": {"proxy": with(&bastion.connection(), json!({"hostKey": null}))}}));
    for changing in [&bastion, &sshd] {
        assert_is_refused_once_changed(&Project::default(), &resource, changing);
    }
}

#[test]
fn a_new_resource_is_bound_by_the_key_that_the_others_have_recorded() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let other = unpinned(&sshd, json!({"delete": null}));
    project.apply(&other).ok();
    rebuild(&sshd);
    project.declare(&json!({"it": other, "new": edited(&other)}));
    project.wasmcmd("apply").fails(CHANGED);
    project.declare(&json!({"new": edited(&other)}));
    project.wasmcmd("apply --yes").ok();
}

#[test]
fn pinning_the_new_key_is_the_way_on() {
    let (sshd, project, stack) = (Sshd::start(""), Project::default(), Stack::default());
    let resource = unpinned(&sshd, json!({}));
    project.apply(&resource).ok();
    stack.program(program(&resource));
    stack.up().ok();
    let pinned = with(&resource, json!({"connection": {"hostKey": rebuild(&sshd)}}));

    project.declare(&json!({"it": pinned}));
    project.wasmcmd("refresh").ok();
    project.wasmcmd("destroy").ok();

    stack.deploy("refresh").fails(CHANGED);
    stack.program(program(&pinned));
    stack.up().ok();
    stack.deploy("destroy").ok();
    assert_eq!(sshd.files.read("work/log"), "create\ncreate\ndelete\ndelete\n");
}

#[test]
fn in_a_replace_a_new_key_means_a_new_machine() {
    let (sshd, project, stack) = (Sshd::start(""), Project::default(), Stack::default());
    let deploy = |machine: &str, key: Value| {
        let resource = unpinned(&sshd, json!({"triggers": [machine], "connection": {"hostKey": key}}));
        project.declare(&json!({"it": resource}));
        stack.program(program(&resource));
        [project.wasmcmd("apply --yes").ok(), stack.up().ok()]
    };
    deploy("first", Value::Null);
    rebuild(&sshd);
    _ = deploy("second", Value::Null).map(|run| run.says("taken for a new machine"));
    _ = deploy("third", rebuild(&sshd).into()).map(|run| run.says("taken for a new machine"));
    assert_eq!(sshd.files.read("work/log"), "create\n".repeat(6));
    // On the same machine the old thing is deleted.
    deploy("fourth", Value::Null);
    assert_eq!(sshd.files.read("work/log").matches("delete").count(), 2);
}

#[test]
fn a_replace_that_still_pins_the_old_key_drops_no_delete() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let resource = unpinned(&sshd, json!({"connection": sshd.connection()}));
    project.apply(&resource).ok();
    rebuild(&sshd);
    project.declare(&json!({"it": with(&resource, json!({"triggers": [1]}))}));
    project.wasmcmd("apply --yes").fails("does not match `hostKey`").never_says("new machine");
    assert!(!project.record().is_null());
}
