//! A seeded property: after any edits and any cuts, a deployment makes the host equal the source.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::json;
use wasmcmd_tests::servers::Relay;
use wasmcmd_tests::sshd::{Server, Sshd};
use wasmcmd_tests::{Project, Run, Stack};

use super::{on, prepare, program, snapshot};
use crate::with;

/// Few, so that edits meet at the same paths.
const NAMES: [&str; 5] = ["a", "-rf b", "it's \"$(c)\" *", "new\nline\\n", ".é%s"];

#[derive(Clone, Debug)]
enum Edit {
    /// A file of this many of this byte.
    File(usize, u8),
    Folder,
    /// A link to one of two files with the same content. Pulumi's engine refuses one that leads nowhere.
    Link(bool),
    Mode(u32),
    Remove,
}

/// Some edits, each at a path, and then a deployment. One that is cut off ends after this many bytes.
type Round = (Vec<(Vec<&'static str>, Edit)>, Option<usize>);

fn rounds(count: usize) -> impl Strategy<Value = Vec<Round>> {
    let edit = prop_oneof![
        5 => (select(vec![0, 7, 7, 30_000]), 0..3u8).prop_map(|(len, byte)| Edit::File(len, byte)),
        2 => Just(Edit::Folder),
        2 => any::<bool>().prop_map(Edit::Link),
        2 => select(vec![0o700, 0o750, 0o755, 0o711]).prop_map(Edit::Mode),
        2 => Just(Edit::Remove),
    ];
    let path = vec(select(NAMES.to_vec()), 1..4);
    vec((vec((path, edit), 1..9), proptest::option::weighted(0.4, 3000..12_000usize)), count)
}

fn remove(path: &Path) {
    _ = fs::remove_file(path).or_else(|_| fs::remove_dir_all(path));
}

/// Makes an edit, replacing whatever is in its way.
fn edit(project: &Project, names: &[&str], edit: &Edit) {
    let is_folder = |path: &Path| path.symlink_metadata().is_ok_and(|found| found.is_dir());
    let mut path = project.dir.join("site");
    for name in names {
        match edit {
            _ if is_folder(&path) => {}
            // These act on the nearest thing that exists.
            Edit::Mode(_) | Edit::Remove => break,
            _ => (remove(&path), fs::create_dir(&path).unwrap()).1,
        }
        path.push(name);
    }
    if !matches!(edit, Edit::Mode(_)) {
        remove(&path);
    }
    match edit {
        Edit::File(len, byte) => fs::write(&path, vec![*byte; *len]).unwrap(),
        Edit::Folder => fs::create_dir(&path).unwrap(),
        Edit::Link(which) => symlink(project.outside(&which.to_string()), &path).unwrap(),
        Edit::Mode(mode) if !path.is_symlink() => _ = fs::set_permissions(&path, fs::Permissions::from_mode(*mode)),
        Edit::Mode(_) | Edit::Remove => {}
    }
}

/// One of the two front ends, with its project.
enum FrontEnd {
    CommandLine(Project),
    Pulumi(Stack),
}

impl FrontEnd {
    fn project(&self) -> &Project {
        match self {
            FrontEnd::CommandLine(project) => project,
            FrontEnd::Pulumi(stack) => stack,
        }
    }

    fn declare(&self, copy: &serde_json::Value) {
        match self {
            FrontEnd::CommandLine(project) => project.declare(&json!({"it": with(copy, json!({"source": "site/"}))})),
            FrontEnd::Pulumi(stack) => {
                stack.program(program(&with(copy, json!({"source": {"fn::fileArchive": "site/"}}))))
            }
        }
    }

    fn deploy(&self) -> Run {
        match self {
            FrontEnd::CommandLine(project) => project.wasmcmd("apply"),
            FrontEnd::Pulumi(stack) => stack.up(),
        }
    }

    fn destroy(&self) -> Run {
        match self {
            FrontEnd::CommandLine(project) => project.wasmcmd("destroy"),
            FrontEnd::Pulumi(stack) => stack.deploy("destroy"),
        }
    }
}

/// Plays the rounds, and returns how many were cut off.
fn play(sshd: &Sshd, front: &FrontEnd, rounds: &[Round]) -> usize {
    let (project, (port, relay)) = (front.project(), Relay::start(0, sshd.port, Duration::ZERO));
    project.sh("mkdir site; echo > site/constant; echo same | tee ../outside/true > ../outside/false").ok();
    prepare(sshd, "rm -rf to; mkdir -p to/theirs/empty; echo 1 > to/theirs/file; echo 2 > to/own; echo 3 > beside");
    let (work, to) = (PathBuf::from(sshd.work("")), sshd.work("to"));
    let (before, theirs) = (snapshot(&work), snapshot(&to));
    let inputs = json!({"connection": {"port": port}, "remotePath": to, "prune": true, "deleteOnDestroy": true});
    front.declare(&on(sshd, "CopyToRemote", inputs));
    let (mut cuts, mut has_journal) = (0, false);
    for (edits, cut) in rounds.iter().chain([&(Vec::new(), None)]) {
        edits.iter().for_each(|(names, one)| edit(project, names, one));
        relay.cut_after.store(cut.unwrap_or(0), SeqCst);
        let run = front.deploy();
        if cut.is_some() && run.code != Some(0) {
            run.never_says("panicked");
            cuts += 1;
            continue;
        }
        let expected = snapshot(project.dir.join("site")).into_iter().chain(theirs.clone()).collect();
        let mut found = snapshot(&to);
        // A cut after the last file leaves only the journal, until the next update, and says so.
        has_journal = run.text.contains("journal is left") || (has_journal && !run.text.contains("sent "));
        found.retain(|name, _| !(has_journal && name.starts_with(".wasmcmd-")));
        assert_eq!(found, expected, "{}", run.ok().text);
    }
    front.destroy().ok();
    assert_eq!(snapshot(&work), before);
    cuts
}

fn converges(server: Server, front: fn() -> FrontEnd, cases: u32, length: usize) {
    let (sshd, cuts) = (Sshd::of(server), std::cell::Cell::new(0));
    let cases = std::env::var("PROPTEST_CASES").map_or(cases, |count| count.parse().unwrap());
    let seeded =
        Config { cases, rng_seed: RngSeed::Fixed(server as u64), failure_persistence: None, ..Config::default() };
    let result = TestRunner::new(Config { max_shrink_iters: 0, ..seeded }).run(&rounds(length), |rounds| {
        cuts.set(cuts.get() + play(&sshd, &front(), &rounds));
        Ok(())
    });
    result.unwrap();
    assert!(cuts.get() > 0, "no deployment was cut off");
}

#[test]
fn on_the_command_line() {
    converges(Server::Stock, || FrontEnd::CommandLine(Project::default()), 3, 12);
}

#[test]
fn on_the_command_line_without_sftp() {
    converges(Server::WithoutSftp, || FrontEnd::CommandLine(Project::default()), 3, 12);
}

#[test]
fn under_pulumi() {
    converges(Server::Stock, || FrontEnd::Pulumi(Stack::default()), 1, 12);
}

#[test]
fn pulumi_follows_what_its_own_hash_leaves_out() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    stack.sh("mkdir -p site/empty; cd site; echo x > a; echo x > b; ln -s a link").ok();
    let inputs = json!({"source": {"fn::fileArchive": "site/"}, "remotePath": sshd.work("to"), "prune": true});
    stack.program(program(&on(&sshd, "CopyToRemote", inputs)));
    for change in ["true", "chmod 700 a", "ln -sfn b link", "mkdir other", "echo y > b", "rmdir other"] {
        stack.sh(&format!("cd site; {change}")).ok();
        stack.up().ok();
        assert_eq!(snapshot(sshd.work("to")), snapshot(stack.dir.join("site")), "{change}");
    }
    stack.deploy("preview --expect-no-changes").ok();
}
