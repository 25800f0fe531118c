//! The same work on each kind of server. `docs/ssh.md` shows the result.

use serde_json::json;
use wasmcmd_tests::Project;
use wasmcmd_tests::sshd::{Server, Sshd};

use super::{on, prepare, snapshot};
use crate::with;

/// More files than AsyncSSH has handles that are text, and every sort of entry.
const SITE: &str = "umask 022; mkdir -p site/many site/empty site/sub; cd site; for n in $(seq 300); do echo $n > many/$n; done
    echo a > run; chmod 755 run; echo b > key; chmod 600 key; echo c > sub/old; : > nothing; ln -s run link; ln -s /no/such dangling
    head -c 3000000 /dev/urandom > big; echo d > \"-odd 'name' \\$(x)\"";

/// Variables, stdin, outputs and a failure.
fn runs_commands(sshd: &Sshd) {
    let project = Project::default();
    let inputs = json!({
        "dir": sshd.work(""),
        "environment": {"V": "it's $here"},
        "stdin": "fed",
        "create": r#"echo "$V" $(cat) > made; echo '{"n": 1}' > "$WASMCMD_OUTPUT"; echo done"#,
        "delete": r#"grep -q '"n":1' "$WASMCMD_STATE" && rm made"#,
    });
    project.apply(&on(sshd, "Command", inputs)).ok();
    assert_eq!(
        (sshd.files.read("work/made").as_str(), &project.record()["stdout"]),
        ("it's $here fed\n", &json!("done"))
    );
    project.wasmcmd("destroy").ok();
    assert!(!sshd.files.has("work/made"));
    project.apply(&on(sshd, "Command", json!({"create": "echo broken >&2; exit 7"}))).fails("7").says("broken");
    let slow =
        on(sshd, "Command", json!({"create": "echo $$ > id; exec sleep 600", "dir": sshd.work(""), "timeout": 3}));
    Project::default().apply(&slow).fails("timed out");
    wasmcmd_tests::eventually("the command has ended", || !wasmcmd_tests::is_running(&sshd.files.read("work/id")));
}

fn confines(sshd: &Sshd) {
    prepare(sshd, "mkdir -p open");
    let writing = |grant: &str| {
        let inputs = json!({"create": format!("echo x > {}", sshd.work("open/file")), "sandbox": {"write": [grant]}});
        Project::default().apply(&on(sshd, "Command", inputs))
    };
    writing("/dev/null").fails("Permission denied");
    assert!(!sshd.files.has("work/open/file"));
    writing(&sshd.work("open")).ok();
    assert_eq!(sshd.files.read("work/open/file"), "x\n");
}

/// A copy, its drift, a prune, a fetch of the result and a delete.
fn copies(sshd: &Sshd) {
    let (project, back) = (Project::default(), Project::default());
    let is_mirrored = || assert_eq!(snapshot(sshd.work("to")), snapshot(project.dir.join("site")));
    project.sh(SITE).ok();
    let inputs = json!({"source": "site/", "remotePath": sshd.work("to"), "prune": true, "deleteOnDestroy": true});
    let copy = on(sshd, "CopyToRemote", inputs);
    project.apply(&copy).ok().says("sent 308 of 308");
    is_mirrored();
    project.wasmcmd("refresh").ok().never_says("was changed").never_says("is missing");

    prepare(sshd, "echo B > to/key; rm to/run; ln -sfn key to/link");
    project.wasmcmd("refresh").ok().says("key was changed").says("run is missing").says("link was changed");
    project.sh("rm -r site/sub").ok();
    project.apply(&copy).ok().says("sent 3 of 307");
    is_mirrored();

    back.apply(&on(sshd, "CopyFromRemote", json!({"remotePath": sshd.work("to"), "localPath": "back"}))).ok();
    assert_eq!(snapshot(back.dir.join("back")), snapshot(project.dir.join("site")));
    project.wasmcmd("destroy").ok();
    assert_eq!(sshd.files.sh("ls -A work | grep -e '^to$' -e wasmcmd || true").stdout, "");
}

fn does_everything(sshd: &Sshd) {
    runs_commands(sshd);
    confines(sshd);
    copies(sshd);
}

#[test]
fn stock_openssh() {
    does_everything(&Sshd::of(Server::Stock));
}

#[test]
fn openssh_without_sftp() {
    does_everything(&Sshd::of(Server::WithoutSftp));
}

#[test]
fn openssh_with_fips_algorithms() {
    does_everything(&Sshd::of(Server::Fips));
}

#[test]
fn asyncssh() {
    does_everything(&Sshd::of(Server::AsyncSsh));
}

#[test]
#[ignore = "needs root: it hides every program but BusyBox's"]
fn dropbear_with_only_busybox() {
    let sshd = Sshd::of(Server::Dropbear);
    let look = json!({"create": "readlink /bin/tar; ls /usr/lib/openssh | wc -l"});
    Project::default().apply(&on(&sshd, "Command", look)).ok().says("| busybox\n").says("| 0\n");
    does_everything(&sshd);
}

#[test]
fn openssh_with_sftp_alone_copies_and_says_what_it_cannot_do() {
    let sshd = Sshd::of(Server::SftpAlone);
    copies(&sshd);
    let copy = |inputs| {
        on(&sshd, "CopyToRemote", with(&json!({"source": {"text": "x"}, "remotePath": sshd.work("f")}), inputs))
    };
    for (resource, cause) in [
        (on(&sshd, "Command", json!({"create": "true"})), "allows only SFTP"),
        (on(&sshd, "Command", json!({"create": "true", "sandbox": {}})), "needs a POSIX shell"),
        (copy(json!({"owner": "daemon"})), "needs a POSIX shell"),
        (copy(json!({"sudo": true})), "sudo"),
    ] {
        let project = Project::default();
        project.apply(&resource).fails(cause);
        assert!(project.read("wasmcmd.state.json").is_empty() || project.record().is_null(), "{cause}");
    }
    assert!(snapshot(sshd.work("")).is_empty());
}

#[test]
fn a_server_that_makes_no_links_says_so_before_a_file_is_changed() {
    let (sshd, project) = (Sshd::start("Subsystem sftp internal-sftp -P symlink"), Project::default());
    let copy = on(&sshd, "CopyToRemote", json!({"source": "site/", "remotePath": sshd.work("")}));
    project.write("site/file", "old");
    project.apply(&copy).ok();
    project.sh("echo new > site/file; ln -s file site/link").ok();
    project.apply(&copy).fails("the source has links, and the host makes none");
    assert_eq!(sshd.files.read("work/file"), "old");
}

#[test]
#[ignore = "needs root: it hides a program"]
fn a_host_with_no_way_to_copy_says_what_it_lacks() {
    let (sshd, project) =
        (Sshd::after("sed -i /^Subsystem/d config; mount --no-mtab --bind /dev/null /usr/bin/tar"), Project::default());
    let copy = on(&sshd, "CopyToRemote", json!({"source": {"text": "x"}, "remotePath": sshd.work("f")}));
    project.apply(&copy).fails("has no SFTP, and lacks `tar`");
    assert!(snapshot(sshd.work("")).is_empty());
}

/// A script that gives each of these folders a mount option. The server's `work` stays as it is.
fn remounting(option: &str, folders: &str) -> String {
    format!(
        "mount --no-mtab -t tmpfs -o mode=1777 tmpfs /var/tmp; mount --no-mtab -t tmpfs -o mode=1777 tmpfs /dev/shm
         mount --no-mtab --bind $PWD $PWD
         for folder in {folders}; do mount --no-mtab --rbind $folder $folder; mount --no-mtab -o remount,bind,{option} $folder; done"
    )
}

#[test]
#[ignore = "needs root: it mounts"]
fn a_home_and_a_tmp_that_are_read_only_or_noexec() {
    for option in ["ro", "noexec"] {
        let sshd = Sshd::after(&remounting(option, "$home /tmp"));
        let try_both = "for f in ~/x /tmp/x.$$; do cp /bin/true $f && $f && echo usable; rm -f $f; done; true";
        Project::default().apply(&on(&sshd, "Command", json!({"create": try_both}))).ok().never_says("| usable");
        does_everything(&sshd);
    }
}

#[test]
#[ignore = "needs root: it mounts"]
fn with_no_folder_for_our_files_nothing_is_run() {
    let touch = |sshd: &Sshd, sandbox| {
        let inputs = json!({"create": "touch ran", "dir": sshd.work(""), "sandbox": sandbox});
        Project::default().apply(&on(sshd, "Command", inputs))
    };
    let [noexec, read_only] =
        ["noexec", "ro"].map(|option| Sshd::after(&remounting(option, "$home /tmp /var/tmp /dev/shm")));
    touch(&noexec, json!({})).fails("noexec");
    touch(&read_only, json!(null)).fails("needs a private folder");
    assert!(!noexec.files.has("work/ran") && !read_only.files.has("work/ran"));
    touch(&noexec, json!(null)).ok();
    assert!(noexec.files.has("work/ran"));
}
