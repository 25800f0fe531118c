//! A copy widens nothing.

use serde_json::json;
use wasmcmd_tests::Project;
use wasmcmd_tests::sshd::{Server, Sshd};

use super::{on, prepare};
use crate::with;

fn modes(sshd: &Sshd, paths: &str) -> String {
    sshd.files.sh(&format!("cd work; echo $(stat -c %a {paths})")).ok().stdout.trim().into()
}

#[test]
fn a_mode_that_the_host_has_set_stays_until_the_source_or_mode_says_otherwise() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        let copy = on(&sshd, "CopyToRemote", json!({"source": "site/", "remotePath": sshd.work("")}));
        let apply_after = |script: &str| {
            project.sh(&format!("umask 022; {script}")).ok();
            project.apply(&copy).ok();
        };
        apply_after("mkdir -p site/sub; echo 1 > site/sub/conf");
        prepare(&sshd, "chmod 600 sub/conf; chmod 700 sub");
        project.wasmcmd("refresh --detailed-exitcode").ok();
        for script in ["echo 1 > site/other", "echo 2 > site/sub/conf"] {
            apply_after(script);
            assert_eq!(modes(&sshd, "sub sub/conf"), "700 600", "{script}");
        }
        apply_after("chmod 750 site/sub/conf");
        assert_eq!(modes(&sshd, "sub/conf"), "750");

        let given = with(&copy, json!({"mode": "0664"}));
        project.apply(&given).ok();
        prepare(&sshd, "chmod 600 sub/conf");
        project.wasmcmd("refresh").ok().says("sub/conf was changed");
        project.apply(&given).ok();
        assert_eq!(modes(&sshd, "sub/conf"), "664");
    }
}

#[test]
fn a_file_that_is_there_already_gets_no_wider_and_a_private_source_stays_private() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    prepare(&sshd, "echo old | tee closed > open; chmod 600 closed");
    project.sh("umask 022; mkdir site; echo new | tee site/closed > site/open; chmod 600 site/open").ok();
    project.apply(&on(&sshd, "CopyToRemote", json!({"source": "site/", "remotePath": sshd.work("")}))).ok();
    assert_eq!(modes(&sshd, "closed open"), "600 600");
}

#[test]
fn a_checkout_that_all_can_write_gives_nobody_else_that_right() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project.sh("umask 0; mkdir -p site/sub; echo a > site/sub/a; echo b > site/run; chmod 777 site/run").ok();
    project.apply(&on(&sshd, "CopyToRemote", json!({"source": "site", "remotePath": sshd.work("")}))).ok();
    assert_eq!(modes(&sshd, "site site/sub site/sub/a site/run"), "755 755 644 755");
    project.wasmcmd("refresh --detailed-exitcode").ok();
}

#[test]
#[ignore = "needs root: it writes with sudo"]
fn new_content_keeps_the_owner_that_the_host_has_set() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        let login = json!({"password": wasmcmd_tests::sshd::USER.password});
        let copy = json!({"source": "conf", "remotePath": sshd.work("conf"), "sudo": true, "connection": login});
        project.write("conf", "first");
        project.apply(&on(&sshd, "CopyToRemote", copy.clone())).ok();
        sshd.files.sh("chown 12:34 work/conf").ok();
        project.write("conf", "second");
        project.apply(&on(&sshd, "CopyToRemote", copy)).ok();
        assert_eq!(sshd.files.sh("stat -c %u:%g work/conf; cat work/conf").stdout, "12:34\nsecond");
    }
}

#[test]
fn a_repair_of_drift_promises_no_replace_of_what_depends_on_the_copy() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project.write("conf", "ours");
    let conf = on(&sshd, "CopyToRemote", json!({"source": "conf", "remotePath": sshd.work("conf")}));
    project.declare(&json!({"conf": conf, "restart": {"create": "true", "triggers": [{"$output": "conf.copied"}]}}));
    project.wasmcmd("apply").ok();
    prepare(&sshd, "echo theirs > conf");
    project.wasmcmd("refresh").ok();
    project.wasmcmd("plan").ok().says("update conf").never_says("replace");
    project.wasmcmd("apply").ok();
    assert_eq!(sshd.files.read("work/conf"), "ours");
}

#[test]
fn a_fetch_brings_a_file_that_says_what_to_run_only_if_it_is_named() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    prepare(&sshd, "mkdir -p tree/workflows; echo x > tree/workflows/ci.yml");
    let fetch = |from, to: &str| on(&sshd, "CopyFromRemote", json!({"remotePath": sshd.work(from), "localPath": to}));
    project.apply(&fetch("tree", ".github")).fails("says what to run");
    project.apply(&fetch("tree/workflows", ".github/workflows")).ok();
}

#[test]
fn a_server_without_modes_takes_a_copy_unless_mode_is_given() {
    for way in ["refuse", "ignore"] {
        let (sshd, project) = (Sshd::of(Server::AsyncSsh), Project::default());
        sshd.files.write("modes", way);
        project.write("site/sub/a", "1");
        let copy = on(&sshd, "CopyToRemote", json!({"source": "site/", "remotePath": sshd.work("")}));
        project.apply(&with(&copy, json!({"mode": "0640"}))).fails("doesn't keep the modes");
        assert!(!sshd.files.has("work/sub/a"));
        project.apply(&copy).ok();
        project.sh("chmod 755 site/sub/a; wasmcmd apply; wasmcmd plan --refresh --detailed-exitcode").ok();
        assert_eq!(sshd.files.sh("cd work; find . -type f").stdout, "./sub/a\n");
    }
}
