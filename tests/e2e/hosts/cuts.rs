//! Copies that are cut off, slow, or sent to a folder that isn't there.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::json;
use wasmcmd_tests::Project;
use wasmcmd_tests::servers::Relay;
use wasmcmd_tests::sshd::{Server, Sshd};

use super::{on, prepare, snapshot};

#[test]
fn what_a_cut_leaves_is_private_and_is_cleared_by_the_next_apply_or_destroy() {
    for server in [Server::Stock, Server::WithoutSftp] {
        for (has_old, next) in [(true, "apply"), (true, "destroy"), (false, "apply"), (false, "destroy")] {
            let (sshd, project) = (Sshd::of(server), Project::default());
            let (port, relay) = Relay::start(0, sshd.port, Duration::ZERO);
            let inputs = json!({"connection": {"port": port}, "source": "big", "remotePath": sshd.work("big")});
            project.declare(&json!({"it": on(&sshd, "CopyToRemote", inputs)}));
            if has_old {
                project.write("big", "old");
                project.wasmcmd("apply").ok();
            }
            project.write("big", vec![b'x'; 8 << 20]);
            relay.cut_after.store(1 << 20, SeqCst);
            project.wasmcmd("apply").fails("can't write");
            assert_eq!(sshd.files.read("work/big"), if has_old { "old" } else { "" });
            let modes = sshd.files.sh("stat -c %a work/.wasmcmd-* | cut -c 2- | sort -u").ok();
            assert_eq!(modes.stdout, "00\n");

            relay.cut_after.store(0, SeqCst);
            project.wasmcmd(next).ok();
            let left = Vec::from_iter(snapshot(sshd.work("")).into_keys());
            assert_eq!(left, Vec::from_iter((has_old || next == "apply").then_some("big")), "{server:?}, {next}");
        }
    }
}

#[test]
fn without_posix_rename_a_cut_at_any_request_loses_nothing() {
    let (sshd, project) = (Sshd::start("Subsystem sftp internal-sftp -P posix-rename"), Project::default());
    let (port, relay) = Relay::start(0, sshd.port, Duration::ZERO);
    let inputs = json!({"connection": {"port": port}, "source": "file", "remotePath": sshd.work("file")});
    project.declare(&json!({"it": on(&sshd, "CopyToRemote", inputs)}));
    let (mut was_set_aside, mut whole_at) = (false, None);
    // The login takes more than the first limit, and a rename more than the step.
    for limit in (2500..).step_by(100) {
        relay.cut_after.store(0, SeqCst);
        project.write("file", "old");
        project.wasmcmd("apply").ok();
        assert_eq!(sshd.files.sh("ls -A work; cat work/file").stdout, "file\nold");
        if whole_at.is_some() {
            break;
        }
        project.write("file", "newer");
        relay.cut_after.store(limit, SeqCst);
        whole_at = project.wasmcmd("apply").code.filter(|code| *code == 0);
        was_set_aside |= !sshd.files.has("work/file");
        let held = sshd.files.sh("cat work/file 2>/dev/null || cat work/.wasmcmd-*.old").ok().stdout;
        assert!(["old", "newer"].contains(&held.as_str()), "at {limit}: {held}");
    }
    assert!(was_set_aside, "no cut fell between the two renames");
}

#[test]
fn a_long_copy_shows_its_progress_in_both_directions() {
    for server in [Server::Stock, Server::WithoutSftp] {
        let (sshd, project) = (Sshd::of(server), Project::default());
        let (port, relay) = Relay::start(0, sshd.port, Duration::ZERO);
        relay.bytes_per_second.store(6 << 20, SeqCst);
        project.write("big", vec![b'x'; 24 << 20]);
        let place = json!({"connection": {"port": port}, "remotePath": sshd.work("big")});
        project.declare(&json!({
            "a": on(&sshd, "CopyToRemote", crate::with(&place, json!({"source": "big"}))),
            "b": on(&sshd, "CopyFromRemote", crate::with(&place, json!({"localPath": "back"}))),
        }));
        let run = project.wasmcmd("apply").ok();
        for verb in ["sent", "fetched"] {
            assert!(run.text.lines().any(|line| line.contains(verb) && line.contains("iB of 24 MiB")), "{}", run.text);
        }
    }
}

#[test]
fn a_missing_folder_is_named() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let copy = on(&sshd, "CopyFile", json!({"localPath": "file", "remotePath": sshd.work("no/such/file")}));
    project.write("file", "x");
    project.apply(&copy).fails(&format!("the folder {} doesn't exist on the host", sshd.work("no/such")));
    let mut secretive = Project::default();
    secretive.write("file", "x");
    secretive.set("PLACE", sshd.work("private-folder/file"));
    let secret = crate::with(&copy, json!({"remotePath": {"$secretEnv": "PLACE"}}));
    secretive.apply(&secret).fails("doesn't exist on the host").never_says("private-folder");
    prepare(&sshd, "mkdir -p no/such");
    project.apply(&copy).ok();
    assert_eq!(sshd.files.read("work/no/such/file"), "x");
}
