//! `wasmcmd.state.json`: crashes, locks, damage and secrets.

mod format_1;
mod format_2;
mod upkeep;

use rustix::process::Signal;
use serde_json::json;
use wasmcmd_tests::{Project, eventually, is_running, repo, signal};

use crate::{NOTHING, logging, secret_env, with};

#[test]
fn a_second_run_is_refused_and_a_killed_one_reported() {
    let project = Project::default();
    project.declare(&json!({"a": logging(), "b": {"create": "[ -e pid ] || { echo $$ > pid; sleep 600; }"}}));
    let mut first = project.start("apply");
    eventually("b starts", || !project.read("pid").is_empty());
    project.wasmcmd("apply").fails("another wasmcmd is using");
    signal(first.0.id(), Signal::KILL);
    first.0.wait().unwrap();
    eventually("its command ends, and leaves nothing", || {
        !is_running(&project.read("pid")) && project.sh("ls ../tmp").stdout.is_empty()
    });
    project.wasmcmd("apply").ok().says("interrupted during the create of b").says("1 to create, 1 unchanged");
    project.wasmcmd("apply").ok().never_says("interrupted");
    assert_eq!(
        project.sh("stat -c '%a %n' wasmcmd.state*").stdout,
        "600 wasmcmd.state.json\n600 wasmcmd.state.json.backup\n"
    );
}

#[test]
fn no_tidying_by_a_command_frees_the_lock_or_loses_a_step() {
    // The larger state is written through the journal.
    for (padding, state, tidy) in [
        (1, "wasmcmd.state.json", "rm -f *.lock"),
        (100_000, "wasmcmd.state.json", "rm -f *.lock *.journal"),
        (100_000, "wasmcmd.state.json", "rm -f wasmcmd.state*"),
        (100_000, "kept/state", "rm -r kept"),
    ] {
        let (project, apply) = (Project::default(), format!("apply --state {state}"));
        let tidying =
            json!({"create": format!("{tidy}; echo tidy >> log; touch tidied; until [ -e go ]; do sleep 0.05; done")});
        project.declare(
            &json!({"a": with(&logging(), json!({"stdin": "x".repeat(padding)})), "b": tidying, "c": logging()}),
        );
        project.sh("mkdir kept").ok();
        let mut first = project.start(&apply);
        eventually("it has tidied", || project.has("tidied"));
        project.wasmcmd(&apply).fails(if project.has("kept") { "another wasmcmd is using" } else { "can't lock" });
        project.write("go", "");
        assert!(first.0.wait().unwrap().success());
        project.wasmcmd(&apply).ok().says("No changes.");
        assert_eq!(project.ran(), ["create 1", "tidy", "create 1"], "{tidy}");
    }
}

#[test]
fn a_link_in_place_of_the_states_folder_is_not_followed() {
    let project = Project::default();
    project.sh("mkdir kept").ok();
    project.declare(&json!({"it": {"create": "rm -r kept; ln -s ../outside kept", "sandbox": {"enabled": false}}}));
    project.wasmcmd("apply --state kept/state").fails("a command removed or changed").says("can't write");
    assert_eq!(project.sh("ls -A ../outside").stdout, "");
}

#[test]
fn a_thousand_rotated_secrets_are_each_seen_and_renamed_ones_are_found_again() {
    let mut project = Project::default();
    let mut deploy = |prefix: &str, value: &str, command: &str| {
        (0..1000).for_each(|number| project.set(&format!("{prefix}{number}"), format!("{value}-{number}")));
        let resource = |number| (format!("r{number}"), json!({"stdin": secret_env(&format!("{prefix}{number}"))}));
        project.declare(&(0..1000).map(resource).collect());
        let run = project.wasmcmd(command).ok();
        project.env.retain(|name, _| !name.starts_with(prefix));
        run
    };
    deploy("OLD_", "first", "apply");
    deploy("OLD_", "second", "plan").says("1000 to update").never_says("second");
    deploy("NEW_", "first", "plan").says("No changes.");
}

#[test]
fn damaged_or_newer_state_is_refused_and_left_alone() {
    let project = Project::default();
    for (content, cause) in [
        ("", "is damaged"),
        ("{\"version\": 1, \"resources\": [", "is damaged"),
        ("{\"version\": 99}", "Upgrade wasmcmd"),
    ] {
        project.write("wasmcmd.state.json", content);
        project.apply(&logging()).fails(cause);
        assert_eq!(project.read("wasmcmd.state.json"), content);
    }
    assert_eq!(project.ran(), NOTHING);
}

/// The state lies on a file system of 512 KiB, mounted where only this test sees it.
#[test]
#[ignore = "needs root: it mounts a file system"]
fn a_full_disk_leaves_the_old_state_whole() {
    // The larger state is written through the journal.
    for padding in [1, 100_000] {
        let project = Project::default();
        let filling = json!({"create": "[ -e filled ] || { touch filled; cat /dev/zero > disk/filler; }; seq 3000"});
        let first = with(&logging(), json!({"stdin": "x".repeat(padding)}));
        project.declare(&json!({"a": first, "b": filling, "c": logging()}));
        let script = "mkdir disk; mount -t tmpfs -o size=512k tmpfs disk; apply='wasmcmd apply --state disk/state'
            ! $apply > during 2>&1; ! $apply > before 2>&1; ls disk > left; cp log ran-while-full
            rm disk/filler; $apply > after 2>&1; ls disk >> left";
        project.write("script", script);
        project.sh("unshare --mount sh -e script").ok();
        let said = |name: &str| project.sh(&format!("cat {name}")).ok();
        said("during").says("No space left on device").says("make room");
        said("before").says("No space left on device").never_says("b: create");
        said("after").says("interrupted during the create of b").says("2 to create, 1 unchanged");
        said("left").says("filler\nstate\n").never_says(".new").never_says(".lock");
        assert_eq!((project.read("ran-while-full").as_str(), project.ran().len()), ("create 1\n", 2));
    }
}

#[test]
fn state_of_format_1_opens() {
    let mut project = Project::default();
    project.set("TOKEN", "token-of-format-1");
    project.write("wasmcmd.state.json", std::fs::read(repo("tests/fixtures/state-1.json")).unwrap());
    project.wasmcmd("destroy").ok();
    assert_eq!(project.ran(), ["token-of-format-1 1.10"]);
}

#[test]
fn a_secret_is_never_stored_and_a_rotated_one_deletes_nothing() {
    let mut project = Project::default();
    let inputs =
        with(&logging(), json!({"create": "echo \"got $TOKEN\"", "environment": {"TOKEN": {"$secretEnv": "API"}}}));
    project.apply(&inputs).fails("the variable API is not set");
    project.set("API", "hunter2-old");
    project.apply(&inputs).ok().says("got [secret]").never_says("hunter2");
    assert!(!project.read("wasmcmd.state.json").contains("hunter2"));
    project.apply(&inputs).ok().says("No changes.");
    project.set("API", "hunter2-new");
    project.wasmcmd("destroy").fails("belongs in `credentials`");
    project.apply(&with(&inputs, json!({"triggers": [1]}))).fails("API no longer has the value");
    assert_eq!(project.ran(), NOTHING);
    project.apply(&inputs).ok().says("[secret] -> [secret]");
    project.wasmcmd("destroy").ok();
    assert_eq!(project.ran(), ["update 1", "delete 1"]);
}

#[test]
fn a_value_that_only_becomes_secret_is_saved_whatever_the_rules_say() {
    for action in ["replace", "keep"] {
        let mut project = Project::default();
        project.set("SLUG", "platform");
        let base =
            with(&logging(), json!({"environment": {"V": "platform"}, "diff": [{"rules": {"environment.V": action}}]}));
        project.apply(&with(&base, json!({"delete": "rm platform"}))).ok();
        project
            .apply(&with(&base, json!({"environment": {"V": {"$secretEnv": "SLUG"}}})))
            .ok()
            .says("1 to save")
            .never_says("platform");
        assert!(project.ran() == ["create platform"] && !project.read("wasmcmd.state.json").contains("platform"));
        project.apply(&json!({"timeout": {"$secretEnv": "SLUG"}})).fails("`$secretEnv` gives text");
    }
}

#[test]
fn another_file_does_not_take_this_ones_state() {
    let project = Project::default();
    project.apply(&logging()).ok();
    project.write("other.yaml", "resources: {}");
    project.wasmcmd("apply -f other.yaml").fails("holds the resources of wasmcmd.yaml");
    project.wasmcmd("destroy -f typo.yaml").fails("holds the resources of wasmcmd.yaml");
    assert_eq!(project.ran(), ["create 1"]);
    project.wasmcmd("apply -f other.yaml --adopt-state --yes").ok().says("1 to delete");
}
