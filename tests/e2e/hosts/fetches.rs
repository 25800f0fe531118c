//! `CopyFromRemote`.

use serde_json::{Value, json};
use wasmcmd_tests::sshd::{Server, Sshd, USER};
use wasmcmd_tests::{Project, Stack};

use super::{on, prepare, program, snapshot};
use crate::with;

fn fetch(sshd: &Sshd, from: &str, to: &str) -> Value {
    on(sshd, "CopyFromRemote", json!({"remotePath": sshd.work(from), "localPath": to}))
}

fn modes(project: &Project, paths: &str) -> String {
    project.sh(&format!("stat -c %a {paths} | xargs")).ok().stdout.trim().into()
}

#[test]
fn a_file_follows_the_host_after_a_refresh() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    prepare(&sshd, "echo one > config; chmod 640 config");
    let inputs = fetch(&sshd, "config", "new/folder/config");
    project.declare(&json!({"it": inputs}));
    project.wasmcmd("plan").ok();
    assert!(sshd.logins() == 0 && !project.has("new"));
    project.wasmcmd("apply").ok();
    assert_eq!(
        (project.read("new/folder/config"), modes(&project, "new/folder/config")),
        ("one\n".into(), "640".into())
    );

    prepare(&sshd, "echo two > config");
    project.wasmcmd("apply").ok().says("No changes.");
    project.wasmcmd("refresh").ok().says("config was changed on the host");
    // A reader of the old file keeps it whole.
    project.sh("ln new/folder/config held").ok();
    project.wasmcmd("apply").ok();
    assert_eq!([project.read("new/folder/config"), project.read("held")], ["two\n", "one\n"]);

    project.sh("rm -r new").ok();
    project.wasmcmd("apply").ok();
    assert_eq!(project.sh("ls -A new/folder; cat new/folder/config").stdout, "config\ntwo\n");
    project.apply(&with(&inputs, json!({"mode": "0600"}))).ok();
    assert_eq!(modes(&project, "new/folder/config"), "600");
    drop(sshd);
    project.wasmcmd("destroy").ok();
    assert!(project.has("new/folder/config"));
}

#[test]
fn large_files_arrive_whole_among_small_ones_and_only_once_all_have_come() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        let fill = "for n in $(seq $count); do head -c 1100000 /dev/urandom > dump/deep/$n; echo $n > dump/$n; done";
        prepare(&sshd, &format!("mkdir -p dump/deep; count=66; {fill}; chmod 640 dump/deep/1"));
        let same = format!("diff -r dump {}", sshd.work("dump"));
        project.apply(&fetch(&sshd, "dump", "dump")).ok();
        project.sh(&same).ok();
        assert_eq!(project.sh("stat -c '%a %h' dump/deep/1").stdout, "640 1\n");

        prepare(&sshd, &format!("count=2; {fill}"));
        project.wasmcmd("refresh").ok();
        prepare(&sshd, "echo > dump/unreadable; chmod 0 dump/unreadable");
        let before = snapshot(project.dir.join("dump"));
        project.wasmcmd("apply").fails("unreadable");
        assert_eq!(snapshot(project.dir.join("dump")), before);
        prepare(&sshd, "rm -f dump/unreadable");
        project.wasmcmd("apply").ok();
        project.sh(&same).ok();
    }
}

#[test]
fn a_folder_is_pruned_and_deleted_without_touching_other_files() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        prepare(
            &sshd,
            "mkdir -p pki/old pki/turns; cd pki; echo k > key; echo o > old/o; echo t > turns/t; echo e > edited; mkfifo pipe",
        );
        sshd.files.sh("chmod 6755 work/pki/key").ok();
        project.write("pki/mine", "mine");
        let inputs = with(&fetch(&sshd, "pki", "pki"), json!({"prune": true, "deleteOnDestroy": true}));
        project.apply(&inputs).ok().says("pipe is not a file, a folder or a link");
        assert_eq!(modes(&project, "pki/key"), "755");
        project.wasmcmd("refresh").ok().never_says("on the host");

        prepare(&sshd, "cd pki; rm -r old turns; echo file > turns; echo n > new");
        project.wasmcmd("refresh").ok().says("pki/new is new on the host").says("pki/old/o is missing on the host");
        project.wasmcmd("apply").ok().says("fetched 2 of 4");
        assert_eq!(project.sh("ls -A pki | xargs; cat pki/turns").stdout, "edited key mine new turns\nfile\n");
        project.write("pki/edited", "by hand");
        drop(sshd);
        project.wasmcmd("destroy").ok().says("edited was changed since it was copied");
        assert_eq!(project.sh("ls -A pki | xargs").stdout, "edited mine\n");
    }
}

#[test]
fn under_pulumi_a_small_file_is_a_secret_output() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    let inputs = with(&fetch(&sshd, "token", ""), json!({"localPath": null}));
    stack.program(with(&program(&inputs), json!({"outputs": {"token": "${it.content}"}})));
    stack.deploy("preview").ok();
    stack.up().fails("token doesn't exist on");
    for token in ["first-private-token", "second-private-token"] {
        prepare(&sshd, &format!("printf {token} > token"));
        stack.deploy("up --refresh").ok().never_says("private-token");
        stack.pulumi("stack export").ok().never_says("private-token");
        assert_eq!(stack.pulumi("stack output token --show-secrets").ok().stdout.trim(), token);
    }
    stack.deploy("preview --refresh --expect-no-changes").ok();
}

#[test]
fn under_pulumi_a_folder_follows_the_host_and_a_new_path() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    for (change, to) in [("mkdir pki; echo 1 > pki/key", "a"), ("echo 2 > pki/key", "a"), ("true", "b")] {
        prepare(&sshd, change);
        stack.program(program(&with(&fetch(&sshd, "pki", to), json!({"deleteOnDestroy": true}))));
        stack.deploy("up --refresh").ok();
        assert_eq!(snapshot(stack.dir.join(to)), snapshot(sshd.work("pki")));
    }
    assert!(!stack.has("a"));
    stack.deploy("destroy").ok();
    assert!(!stack.has("b"));
}

#[test]
fn content_is_small_text_and_stays_out_of_the_state() {
    let sshd = Sshd::start("");
    prepare(
        &sshd,
        r"echo private-token > text; printf '\377' > binary; head -c 1048577 /dev/zero > long; mkdir folder",
    );
    let content = |from| with(&fetch(&sshd, from, ""), json!({"localPath": null}));
    for (from, cause) in [("binary", "is not UTF-8"), ("long", "is over 1 MiB"), ("folder", "is not a file")] {
        Project::default().apply(&content(from)).fails(cause).says("Give a `localPath`");
    }
    let project = Project::default();
    project.apply(&content("text")).ok().never_says("private-token");
    assert!(!project.read("wasmcmd.state.json").contains("private-token"));
}

#[test]
#[ignore = "needs root: it uses sudo"]
fn sudo_fetches_what_only_root_can_read() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        sshd.files.sh("umask 077; mkdir work/k3s; echo admin > work/k3s/config").ok();
        let inputs = with(&fetch(&sshd, "k3s/config", "config"), json!({"connection": {"password": USER.password}}));
        project.apply(&inputs).fails("`sudo: true`");
        project.apply(&with(&inputs, json!({"sudo": true}))).ok();
        assert_eq!((project.read("config"), modes(&project, "config")), ("admin\n".into(), "600".into()));
    }
}

#[test]
fn no_name_that_a_server_sends_leads_out_of_the_local_path() {
    let (sshd, project) = (Sshd::of(Server::AsyncSsh), Project::default());
    prepare(&sshd, &format!("mkdir from; echo x > escaped; ln -s {} from/door", project.outside("")));
    for lie in ["../escaped", &project.outside("escaped"), "door/escaped", "door"] {
        sshd.files.write("work/from/lies", lie);
        project.apply(&fetch(&sshd, "from", "to")).fails("the server lists");
        assert!(!project.has("to") && !project.has("escaped") && snapshot(project.outside("")).is_empty(), "{lie}");
    }
    sshd.files.write("work/from/lies", "");
    project.apply(&fetch(&sshd, "from", "to")).ok();
    assert!(project.has("to/lies"));
}

#[test]
fn no_link_that_a_server_sends_is_written_through() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        project.write("../outside/file", "ours");
        let (before, outside) = (snapshot(project.outside("")), project.outside(""));
        for (round, change) in [
            format!("mkdir from; cd from; ln -s {outside} folder; ln -s {outside}/file file; ln -s ../../outside up"),
            "cd from; rm folder file up; mkdir folder up; echo theirs | tee file folder/file > up/new; chmod 711 folder file".into(),
            format!("cd from; rm -r folder; ln -s {outside} folder"),
        ]
        .iter()
        .enumerate()
        {
            prepare(&sshd, change);
            let inputs = json!({"prune": true, "deleteOnDestroy": true, "retry": {"attempts": 1}});
            project.declare(&json!({"it": with(&fetch(&sshd, "from", "to"), inputs)}));
            project.sh("wasmcmd refresh; wasmcmd apply").ok();
            assert_eq!(snapshot(project.dir.join("to")), snapshot(sshd.work("from")), "{round}");
            assert_eq!(snapshot(&outside), before, "{round}");
        }
        project.wasmcmd("destroy").ok();
        assert!(!project.has("to") && snapshot(&outside) == before);
    }
}

#[test]
fn a_host_can_plant_no_journal_and_no_link_for_another_fetch() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    prepare(&sshd, "mkdir from; echo x | tee file > from/.WASMCMD-0123; ln -s ../ours from/config");
    project.write("ours", "ours");
    project.apply(&fetch(&sshd, "from", "out")).ok();
    assert_eq!(project.sh("ls -A out").stdout, "config\n");
    project.apply(&fetch(&sshd, "file", "out/config")).fails("is a link, which a fetch doesn't follow");
    assert_eq!(project.read("ours"), "ours");
    project.apply(&fetch(&sshd, "file", "ours")).ok();
    assert_eq!(project.read("ours"), "x\n");
}

#[test]
fn a_policy_bounds_the_local_path_as_it_bounds_a_write_grant() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    prepare(&sshd, "echo x > file");
    project.sh("ln -s ../outside door").ok();
    let under = |sandbox: Value, to: &str| {
        let policy = json!({"sandbox": sandbox, "ssh": {"hosts": ["127.0.0.1:*"], "unconfined": true}});
        project.write("../policy.yaml", policy.to_string());
        project.declare(&json!({"it": fetch(&sshd, "file", to)}));
        project.wasmcmd("apply --policy ../policy.yaml")
    };
    for (to, cause) in [("../outside/file", "`sandbox.write`"), ("door/file", "is a link that leaves")] {
        under(json!({}), to).fails(cause).says("localPath");
    }
    under(json!({"write": ["."]}), "../policy.yaml").fails("policy");
    under(json!({}), "wasmcmd.state.json").fails("localPath");
    assert_eq!(sshd.logins(), 0);
    under(json!({}), "inside").ok();
    under(json!({"write": ["outside"]}), "../outside/file").ok();
    assert_eq!([project.read("inside"), project.read("../outside/file")], ["x\n", "x\n"]);
}
