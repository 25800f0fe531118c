//! `wasmcmd.state.json`: crashes, locks, damage and secrets.

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::{Project, eventually, is_running, repo, signal};

use crate::{NOTHING, logging, with};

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
    assert_eq!(project.sh("stat -c '%a %n' wasmcmd.state*").stdout, "600 wasmcmd.state.json\n");
}

/// Random edits, failures and kills, against a model: a thing is a file that holds its value. The
/// padding makes the state large enough for the journal.
#[test]
fn no_history_loses_a_resource_or_deletes_one_unasked() {
    let mut seed = 0x2545_f491_4f6c_dd1d_u64;
    let mut random = |bound: u64| {
        seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (seed >> 33) % bound
    };
    let project = Project::default();
    let mut model: [Option<(u64, u64)>; 6] = [None; 6];
    for round in 0..25 {
        let before = model;
        for slot in &mut model {
            *slot = match (random(6), *slot) {
                (0, Some(_)) => None,
                (1, Some((generation, _))) => Some((generation, round)),
                (2, _) | (_, None) => Some((round, round)),
                (_, same) => same,
            };
        }
        let resource = |(index, slot): (usize, &Option<(u64, u64)>)| {
            let write = "[ ! -e fail-$ID ] && mkdir -p things && echo $V > things/$ID-$G";
            let inputs = json!({"create": write, "delete": "rm -f things/$ID-$G; echo $ID-$G >> log", "stdin": "x".repeat(20_000), "read": "cat things/$ID-$G",
                "environment": {"ID": index, "G": slot.as_ref()?.0, "V": slot.as_ref()?.1}, "diff": [{"rules": {"environment.G": "replace"}}]});
            Some((format!("r{index}"), inputs))
        };
        project.declare(&model.iter().enumerate().filter_map(resource).collect::<Value>());
        project.write(&format!("fail-{}", random(12)), "");
        let mut first = project.start("apply");
        std::thread::sleep(std::time::Duration::from_millis(random(150)));
        signal(first.0.id(), Signal::KILL);
        first.0.wait().unwrap();
        eventually("its command ends", || project.sh("ls ../tmp").stdout.is_empty());
        project.sh("rm fail-*").ok();
        project.wasmcmd("apply").ok();
        project.wasmcmd("refresh").ok().says(": 0 drifted");
        project.wasmcmd("plan --detailed-exitcode").ok();

        let things = |model: &[Option<(u64, u64)>]| {
            model
                .iter()
                .enumerate()
                .filter_map(|(id, slot)| slot.map(|(generation, _)| format!("{id}-{generation}")))
                .collect::<Vec<_>>()
        };
        let expected: String = things(&model)
            .iter()
            .zip(model.iter().flatten())
            .map(|(thing, (_, value))| format!("things/{thing}:{value}\n"))
            .collect();
        assert_eq!(project.sh("grep -rH . things | sort").stdout, expected, "round {round}");
        assert!(
            project.ran().iter().all(|deleted| things(&before).contains(deleted) && !things(&model).contains(deleted))
        );
    }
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

#[test]
fn a_write_that_fails_leaves_the_old_state_whole() {
    let project = Project::default();
    project.apply(&logging()).ok();
    project.declare(&json!({"it": with(&logging(), json!({"update": "seq 20000", "logging": "none"}))}));
    project.sh("trap '' XFSZ; ulimit -f 16; wasmcmd apply").fails("can't write");
    project.wasmcmd("apply").ok().says("interrupted during the update of it").says("1 to update");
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
    assert!(!project.read("wasmcmd.state.json").contains("hunter2") && project.record()["stdout"].is_null());
    project.apply(&inputs).ok().says("No changes.");
    project.set("API", "hunter2-new");
    project.wasmcmd("destroy").fails("belongs in `sandbox.env`");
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
    project.wasmcmd("apply -f other.yaml --state wasmcmd.state.json").ok().says("1 to delete");
}
