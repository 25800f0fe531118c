//! What a copy may remove: only its own files, and only those that nothing needs.

use serde_json::json;
use wasmcmd_tests::Project;
use wasmcmd_tests::sshd::{Server, Sshd};

use super::{on, prepare, snapshot};

#[test]
fn another_name_for_the_same_destination_sends_and_removes_nothing() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        prepare(&sshd, "mkdir real; ln -s real link");
        project.sh("mkdir -p site/sub; echo a > site/a; echo b > site/sub/b").ok();
        let to =
            |path| on(&sshd, "CopyToRemote", json!({"source": "site/", "remotePath": sshd.work(path), "prune": true}));
        project.apply(&to("real")).ok();
        project.apply(&to("link")).ok().says("sent 0 of 2").never_says("sent 2");
        assert_eq!(snapshot(sshd.work("real")), snapshot(project.dir.join("site")));
        // They are still its own.
        project.sh("rm -r site/sub").ok();
        project.apply(&to("link")).ok();
        assert_eq!(snapshot(sshd.work("real")), snapshot(project.dir.join("site")));
    }
}

#[test]
fn what_is_pruned_under_an_old_name_is_put_back() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    prepare(&sshd, "mkdir real; ln -s real link");
    project.write("site/a", "a");
    for (source, path) in [("site", "real"), ("site/", "link/site")] {
        let inputs = json!({"source": source, "remotePath": sshd.work(path), "prune": true});
        project.apply(&on(&sshd, "CopyToRemote", inputs)).ok();
        assert_eq!(sshd.files.read("work/real/site/a"), "a");
    }
}

#[test]
fn a_file_that_moves_to_another_copy_is_not_pruned() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let of = |source| on(&sshd, "CopyToRemote", json!({"source": source, "remotePath": sshd.work(""), "prune": true}));
    project.declare(&json!({"first": of("a/"), "second": of("b/")}));
    for change in ["mkdir a b; echo x > b/moving", "mv b/moving a", "mv a/moving b"] {
        project.sh(&format!("{change}; wasmcmd apply")).ok();
        assert_eq!(sshd.files.read("work/moving"), "x\n", "{change}");
    }
}

#[test]
fn an_edited_file_does_not_give_way_to_a_folder() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let copy = on(&sshd, "CopyToRemote", json!({"source": "site/", "remotePath": sshd.work("")}));
    project.write("site/conf", "ours");
    project.apply(&copy).ok();
    project.sh("rm site/conf; mkdir site/conf; echo new > site/conf/a").ok();
    prepare(&sshd, "printf theirs > conf");
    project.apply(&copy).fails("conf is a file or a link on the host");
    assert_eq!(sshd.files.read("work/conf"), "theirs");
    prepare(&sshd, "printf ours > conf");
    project.apply(&copy).ok();
    assert_eq!(sshd.files.read("work/conf/a"), "new\n");
}

#[test]
fn a_question_mark_is_part_of_a_files_name() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project.write("faq?.html", "page");
    project.apply(&on(&sshd, "CopyToRemote", json!({"source": "faq?.html", "remotePath": sshd.work("")}))).ok();
    assert_eq!(Vec::from_iter(snapshot(sshd.work("")).into_keys()), ["faq?.html"]);
}
