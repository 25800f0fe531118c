//! A copy's delete goes by each path, however that is spelt.

use serde_json::{Value, json};
use wasmcmd_tests::Project;
use wasmcmd_tests::sshd::{Sshd, USER};

use crate::with;

fn site(sshd: &Sshd, path: &str) -> Value {
    let connection = sshd.connection();
    json!({"type": "remote:CopyToRemote", "connection": connection, "source": "site/", "remotePath": path, "prune": true, "deleteOnDestroy": true})
}

fn project() -> Project {
    let project = Project::default();
    project.write("site/pages/index.html", "hello");
    project
}

#[test]
fn a_copy_that_is_renamed_and_respelled_keeps_its_files_and_one_that_moves_does_not() {
    let (sshd, project) = (Sshd::start(""), project());
    sshd.files.sh("ln -s work link").ok();
    let deploy = |resources: Value| {
        project.declare(&resources);
        project.wasmcmd("apply --yes").ok();
    };
    deploy(json!({"old": site(&sshd, &sshd.work("site")), "other": site(&sshd, &sshd.work("other"))}));
    deploy(json!({"new": site(&sshd, &sshd.work("../link/site")), "moved": site(&sshd, &sshd.work("moved"))}));
    let exists = ["site", "moved", "other"].map(|folder| sshd.files.has(&format!("work/{folder}/pages/index.html")));
    assert_eq!(exists, [true, true, false]);
}

#[test]
fn a_removed_copy_leaves_the_paths_of_one_that_is_kept() {
    let (sshd, project) = (Sshd::start(""), project());
    let copy = site(&sshd, &sshd.work("site"));
    project.declare(&json!({"first": copy, "second": copy}));
    project.wasmcmd("apply").ok();
    project.declare(&json!({"second": copy}));
    project.wasmcmd("apply --yes").ok();
    assert!(sshd.files.has("work/site/pages/index.html"));
}

#[test]
fn a_copy_under_another_user_takes_nothing_of_theirs_and_clears_its_old_home() {
    // A second name for the account, with a home of its own.
    let second = format!(
        "mkdir -p work/second/site/pages; printf hello > work/second/site/pages/index.html; chown -R {0} work/second
         for file in passwd shadow; do cp /etc/$file $file; grep ^{1}: /etc/$file | sed \"s,^{1},second,; s,$home,$PWD/work/second,\" >> $file; done
         mount --no-mtab --bind passwd /etc/passwd; mount --no-mtab --bind shadow /etc/shadow",
        USER.uid, USER.name
    );
    let (sshd, project) = (Sshd::after(&second), project());
    let look = json!({"type": "remote:Command", "connection": sshd.connection(), "create": "echo home: $(ls)", "sandbox": {"enabled": false}});
    let deploy = |user: &str| {
        let copy = with(&site(&sshd, "~/site"), json!({"connection": {"user": user}}));
        project.declare(&json!({"copy": copy, "look": with(&look, json!({"stdin": user}))}));
        project.wasmcmd("apply").ok()
    };
    deploy(&USER.name).says("look | home: site");
    deploy("second").never_says("look | home: site");
    project.wasmcmd("destroy").ok();
    assert!(sshd.files.has("work/second/site/pages/index.html"));
}
