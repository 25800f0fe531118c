//! Seeded histories of edits, verdicts, failing commands, drift, refreshes and kills, against a
//! model in which a thing is a file that holds its value.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::{Project, Run, eventually, signal};

use crate::{NOTHING, puppet};

const SLOTS: u32 = 6;
const ROUNDS: u32 = 20;

#[derive(Clone, Copy)]
struct Thing {
    /// In the file's name, so that a replacement is another file.
    generation: u32,
    verdict: &'static str,
    declared: u32,
    recorded: u32,
    on_disk: u32,
}

type Model = BTreeMap<u32, Thing>;

fn file((id, thing): (&u32, &Thing)) -> String {
    format!("{id}-{}", thing.generation)
}

fn declare(project: &Project, model: &Model, padding: usize) {
    let step = |effect: &str| {
        format!("[ ! -e fail-$ID ] && {effect} && if [ -e hang-$ID ]; then touch hanging; sleep 600; fi")
    };
    let resource = |(id, thing): (&u32, &Thing)| {
        let inputs = json!({
            "create": step("echo ran >> log && echo $V > things/$ID-$G"),
            "delete": step("echo $ID-$G >> log && rm -f things/$ID-$G"),
            "read": "cat things/$ID-$G || exit $WASMCMD_GONE",
            "environment": {"ID": id, "G": thing.generation, "V": thing.declared, "ACTION": thing.verdict},
            "stdin": "x".repeat(padding),
            "diff": [puppet(json!({}))],
        });
        (format!("r{id}"), inputs)
    };
    project.declare(&model.iter().map(resource).collect());
}

/// What wasmcmd must report after a round of edits, by each resource's name.
#[derive(Default)]
struct Expected {
    /// What a refresh finds: `unchanged`, `drifted` or `gone`.
    findings: BTreeMap<String, String>,
    /// What a plan would then do.
    actions: BTreeMap<String, String>,
}

/// Edits the model, and sometimes the world behind wasmcmd's back.
fn edit(project: &Project, model: &mut Model, round: u32, random: &mut TestRng) -> Expected {
    let mut expected = Expected::default();
    for id in 0..SLOTS {
        let made =
            |generation, verdict| Thing { generation, verdict, declared: round, recorded: round, on_disk: round };
        let Some(old) = model.remove(&id) else {
            model.insert(id, made(round, "update"));
            expected.actions.insert(format!("r{id}"), "create".into());
            continue;
        };
        let path = format!("things/{}", file((&id, &old)));
        let repaired = Thing { recorded: old.declared, on_disk: old.declared, ..old };
        let (finding, action, new) = match random.random_range(0..10) {
            0 => ("unchanged", "keep", Some(Thing { verdict: "keep", declared: round, ..old })),
            1 => ("unchanged", "save", Some(Thing { verdict: "save", declared: round, recorded: round, ..old })),
            2 => ("unchanged", "update", Some(made(old.generation, "update"))),
            3 => ("unchanged", "replace", Some(made(round, "replace"))),
            4 => ("unchanged", "delete-then-create", Some(made(round, "delete-then-create"))),
            5 => {
                project.write(&path, "drifted");
                ("drifted", "update", Some(Thing { verdict: "update", ..repaired }))
            }
            6 => {
                std::fs::remove_file(project.dir.join(path)).unwrap();
                ("gone", "create", Some(repaired))
            }
            7 => ("unchanged", "delete", None),
            _ => ("unchanged", "keep", Some(old)),
        };
        model.extend(new.map(|thing| (id, thing)));
        expected.findings.insert(format!("r{id}"), finding.into());
        expected.actions.insert(format!("r{id}"), action.into());
    }
    expected
}

/// One key of each resource in a JSON report, by the resource's name.
fn reported(run: &Run, key: &str) -> BTreeMap<String, String> {
    let text = |value: &Value| value.as_str().unwrap().to_string();
    run.json()["resources"].as_array().unwrap().iter().map(|each| (text(&each["name"]), text(&each[key]))).collect()
}

fn check_refresh(project: &Project, findings: &BTreeMap<String, String>, round: u32) {
    let changed = findings.values().filter(|finding| *finding != "unchanged").count();
    let summary = format!("Refreshed {}: {changed} drifted or gone.", findings.len());
    let refresh = project.wasmcmd("refresh --json").ok().says(&summary);
    assert_eq!(&reported(&refresh, "status"), findings, "round {round}");
}

fn check_plan(project: &Project, actions: &BTreeMap<String, String>, round: u32) {
    let plan = project.wasmcmd("plan --json --detailed-exitcode");
    assert_eq!(&reported(&plan, "action"), actions, "round {round}");
    let has_changes = actions.values().any(|action| action != "keep");
    assert_eq!(plan.code, Some(if has_changes { 2 } else { 0 }), "round {round}");
}

/// An apply in which a command may fail, and which is killed at some moment or just after a command's effect.
fn troubled_apply(project: &Project, random: &mut TestRng) {
    project.write(&format!("fail-{}", random.random_range(0..2 * SLOTS)), "");
    project.write(&format!("hang-{}", random.random_range(0..SLOTS)), "");
    let mut apply = project.start("apply --yes");
    if random.random() {
        std::thread::sleep(std::time::Duration::from_millis(random.random_range(0..200)));
    } else {
        eventually("it hangs or ends", || {
            project.has("hanging") || !wasmcmd_tests::is_running(&apply.0.id().to_string())
        });
    }
    signal(apply.0.id(), Signal::KILL);
    apply.0.wait().unwrap();
    eventually("its command ends", || project.sh("ls ../tmp").stdout.is_empty());
    project.sh("rm -f fail-* hang*").ok();
}

/// Returns how many of the killed runs left a journal for the next one to read.
fn follow_history(seed: u8, padding: usize) -> usize {
    let (project, mut model) = (Project::default(), Model::new());
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    project.sh("mkdir things").ok();
    declare(&project, &model, padding);
    let mut journals_left = 0;
    for round in 0..ROUNDS {
        let before: BTreeSet<String> = model.iter().map(file).collect();
        let survivor = model.first_key_value().map(|(id, thing)| (*id, *thing));
        let expected = edit(&project, &mut model, round, &mut random);
        check_refresh(&project, &expected.findings, round);
        if let Some((id, thing)) = survivor.filter(|(id, thing)| project.has(&format!("things/{}", file((id, thing)))))
            && random.random_ratio(1, 4)
        {
            let refused = (id, Thing { verdict: "refuse", ..thing });
            declare(&project, &model.clone().into_iter().chain([refused]).collect(), padding);
            assert_eq!(project.wasmcmd("plan --detailed-exitcode").code, Some(1), "round {round}");
            project.wasmcmd("apply").fails(&format!("r{id}: refuse: the puppet saw"));
            assert_eq!(project.ran(), NOTHING, "round {round}");
        }
        declare(&project, &model, padding);
        check_plan(&project, &expected.actions, round);
        troubled_apply(&project, &mut random);
        journals_left += usize::from(project.has("wasmcmd.state.json.journal"));
        project.wasmcmd("apply --yes").ok();

        let deleted: BTreeSet<String> = project.ran().into_iter().filter(|line| line != "ran").collect();
        assert_eq!(deleted, &before - &model.iter().map(file).collect(), "round {round}");
        let on_disk: String =
            model.iter().map(|entry| format!("things/{}:{}\n", file(entry), entry.1.on_disk)).collect();
        assert_eq!(project.sh("grep -rH . things | sort").stdout, on_disk, "round {round}");
        let state: Value = serde_json::from_str(&project.read("wasmcmd.state.json")).unwrap();
        let recorded =
            state["resources"].as_array().unwrap().iter().map(|each| each["outputs"]["environment"]["V"].clone());
        assert!(recorded.eq(model.values().map(|thing| json!(thing.recorded.to_string()))), "round {round}");
        let all = |word: &str| model.keys().map(|id| (format!("r{id}"), word.to_string())).collect();
        check_refresh(&project, &all("unchanged"), round);
        check_plan(&project, &all("keep"), round);
        project.wasmcmd("apply").ok().says("No changes.");
        assert_eq!(project.ran(), NOTHING, "round {round}");
    }
    journals_left
}

#[test]
fn no_history_loses_a_resource_or_deletes_one_unasked() {
    assert_eq!(follow_history(1, 1), 0, "a small state needs no journal");
}

#[test]
fn nor_does_one_whose_state_is_large_enough_for_the_journal() {
    assert!(follow_history(2, 20_000) > 0, "no run was killed while it had a journal");
}
