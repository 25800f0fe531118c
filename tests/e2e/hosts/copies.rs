//! `CopyToRemote` and `CopyFile`.

use std::sync::atomic::Ordering::SeqCst;

use serde_json::{Value, json};
use wasmcmd_tests::servers::{Http, Relay};
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Stack};

use crate::with;

fn copy(sshd: &Sshd, source: Value, to: &str) -> Value {
    json!({
        "type": "remote:CopyToRemote",
        "connection": sshd.connection(),
        "source": source,
        "remotePath": sshd.work(to),
    })
}

fn listing(sshd: &Sshd) -> String {
    sshd.files.sh("cd work; find . ! -type d -printf '%P %m %l\\n' | sort | xargs").stdout.trim().into()
}

#[test]
fn paths_follow_pulumi_commands_rules() {
    let (sshd, project, web) = (Sshd::start(""), Project::default(), Http::on("127.0.0.1:0"));
    project.sh("mkdir dir; touch dir/f; chmod 644 dir/f").ok();
    let uri = json!({"uri": format!("http://127.0.0.1:{}/page", web.port)});
    for (source, to, landed) in [
        (json!("dir/f"), "new/g", Ok("new/g")),
        (json!("dir/f"), "folder", Ok("folder/f")),
        (uri, "folder", Ok("folder/page")),
        (json!("dir"), "new", Ok("new/dir/f")),
        (json!("dir"), "folder", Ok("folder/dir/f")),
        (json!("dir/"), "new", Ok("new/f")),
        (json!({"text": "x"}), "folder", Err("is a folder")),
        (json!("dir"), "file", Err("is a file")),
    ] {
        sshd.files.sh(&format!("rm -rf work/*; mkdir work/folder; touch work/file; chown -R {} work", USER.uid)).ok();
        project.sh("rm -f wasmcmd.state.json").ok();
        let run = project.apply(&copy(&sshd, source, to));
        match landed {
            Ok(path) => assert!(
                run.ok().code.is_some() && sshd.files.has(&format!("work/{path}")),
                "{path}: {}",
                listing(&sshd)
            ),
            Err(cause) => _ = run.fails(cause),
        }
    }
}

#[test]
fn modes_links_edits_drift_pruning_and_a_new_host() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project
        .sh("mkdir -p site/sub; cd site; echo a > run; echo b > key; echo c > sub/old; chmod 755 run; \
        chmod 600 key; chmod 664 sub/old; ln -s /etc/hostname link")
        .ok();
    let inputs = with(&copy(&sshd, json!("site/"), "to"), json!({"prune": true, "deleteOnDestroy": true}));
    project.apply(&inputs).ok().says("sent 4 of 4");
    assert_eq!(listing(&sshd), "to/key 600 to/link 777 /etc/hostname to/run 755 to/sub/old 644");
    project.apply(&inputs).ok().says("No changes.");
    project.sh("echo A > site/run; rm -r site/sub").ok();
    sshd.files.sh("touch work/to/theirs; chmod 644 work/to/theirs").ok();
    project.apply(&inputs).ok().says("sent 1 of 3");
    sshd.files.sh("echo B > work/to/key; rm work/to/run; test ! -e work/to/sub").ok();
    project.wasmcmd("refresh").ok().says("key was changed").says("run is missing");
    project.apply(&inputs).ok().says("sent 2 of 3");
    let replaced = with(&inputs, json!({"triggers": [1], "mode": "0640"}));
    project.apply(&replaced).ok().says("1 to delete-then-create");
    assert_eq!(listing(&sshd), "to/key 640 to/link 777 /etc/hostname to/run 640 to/theirs 644");
    project.wasmcmd("destroy").ok();
    assert_eq!(listing(&sshd), "to/theirs 644");

    project.apply(&inputs).ok();
    sshd.files.sh("rm -r work/to").ok();
    let other = Sshd::start("");
    project.apply(&with(&inputs, json!({"connection": other.connection()}))).ok().says("sent 3 of 3");
    assert_eq!(other.logins(), 1);
}

#[test]
fn a_cut_connection_leaves_the_old_file_whole_and_the_new_one_private() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let (port, relay) = Relay::start(0, sshd.port, std::time::Duration::ZERO);
    let inputs = json!({
        "type": "remote:CopyFile",
        "connection": with(&sshd.connection(), json!({"port": port})),
        "localPath": "big",
        "remotePath": sshd.work("big"),
    });
    project.write("big", "old");
    project.apply(&inputs).ok();
    project.write("big", "0123456789abcdef".repeat(1 << 20));
    relay.cut_after.store(2 << 20, SeqCst);
    project.apply(&inputs).fails("can't write");
    assert_eq!(
        (sshd.files.read("work/big").as_str(), sshd.files.sh("stat -c %a work/.wasmcmd-* | sort -u").stdout.as_str()),
        ("old", "600\n")
    );
    relay.cut_after.store(0, SeqCst);
    project.apply(&inputs).ok().says("localHash");
    assert!(sshd.files.read("work/big") == project.read("big"));
}

#[test]
fn nothing_lands_outside_the_destination() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    let member = |name: &str| {
        let properties = with(
            &copy(&sshd, json!({"fn::assetArchive": {name: {"fn::stringAsset": "x"}}}), "to"),
            json!({"type": null}),
        );
        stack.program(json!({"resources": {"it": {"type": "wasmcmd:remote:CopyToRemote", "properties": properties}}}));
        stack.up()
    };
    member("../escaped").fails("would land outside the destination");
    member("inside").ok();
    sshd.files.sh("ln -s .. work/to/door").ok();
    member("door/escaped").fails("is a file or a link on the host");
    assert!(!sshd.files.has("work/escaped"));
}

#[test]
fn a_secret_source_lands_privately_and_is_deleted() {
    let (sshd, mut project) = (Sshd::start(""), Project::default());
    project.set("KEY", "private-key");
    let inputs = with(&copy(&sshd, json!({"text": {"$secretEnv": "KEY"}}), "key"), json!({"deleteOnDestroy": true}));
    project.apply(&inputs).ok();
    assert!(listing(&sshd) == "key 600" && !project.read("wasmcmd.state.json").contains("private-key"));
    project.wasmcmd("destroy").ok();
    assert_eq!(listing(&sshd), "");
}

#[test]
fn more_files_than_can_be_open_at_once_all_arrive() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    (0..400).for_each(|number| project.write(&format!("many/{}/{number}", number % 7), number.to_string()));
    project.apply(&copy(&sshd, json!("many/"), "to")).ok().says("sent 400 of 400");
    project.sh(&format!("diff -r many {}", sshd.work("to"))).ok();
}

#[test]
fn a_file_that_the_engine_hashed_is_refreshed_and_deleted_with_the_folders_made_for_it() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    stack.write("file", "content");
    let inputs = copy(&sshd, json!({"fn::fileAsset": "file"}), "a/b/c");
    let properties = with(&inputs, json!({"type": null, "deleteOnDestroy": true}));
    stack.program(json!({"resources": {"it": {"type": "wasmcmd:remote:CopyToRemote", "properties": properties}}}));
    stack.up().ok();
    assert_eq!(sshd.files.read("work/a/b/c"), "content");
    stack.deploy("refresh --expect-no-changes").ok();
    stack.deploy("destroy").ok();
    assert!(!sshd.files.has("work/a"));
}

#[test]
fn what_is_excluded_is_not_sent_fetched_watched_or_pruned() {
    let (sshd, stack) = (Sshd::start(""), wasmcmd_tests::Stack::default());
    let listed = |folder: &str| stack.sh(&format!("cd {folder}; find . -type f | sort | xargs")).ok().stdout;
    for file in ["a", "old.log", "sub/b", "sub/node_modules/c"] {
        stack.write(&format!("site/{file}"), file);
    }
    let copy = super::on(
        &sshd,
        "CopyToRemote",
        json!({"source": "site/", "remotePath": sshd.work("cli"), "prune": true, "exclude": ["node_modules"]}),
    );
    stack.apply(&copy).ok();
    stack.sh("mv site/a site/z").ok();
    let copy = with(&copy, json!({"exclude": ["node_modules", "*.log"]}));
    stack.apply(&copy).ok();
    assert_eq!(listed(&sshd.work("cli")), "./old.log ./sub/b ./z\n");
    stack.program(super::program(&with(
        &copy,
        json!({"source": {"fn::fileArchive": "site/"}, "remotePath": sshd.work("pulumi")}),
    )));
    stack.up().ok();
    assert_eq!(listed(&sshd.work("pulumi")), "./sub/b ./z\n");
    stack.write("site/new.log", "");
    stack.wasmcmd("plan --refresh --detailed-exitcode").ok();
    stack.deploy("up --expect-no-changes").ok();

    stack.declare(&json!({"it": super::on(&sshd, "CopyFromRemote", json!({"remotePath": sshd.work("cli"), "localPath": "got", "exclude": ["/sub"]}))}));
    stack.sh("wasmcmd apply --stack fetch; wasmcmd refresh --stack fetch --detailed-exitcode").ok();
    assert_eq!(listed("got"), "./old.log ./z\n");
}
