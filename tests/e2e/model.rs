//! Seeded histories of edits, verdicts, failing commands, drift, refreshes and kills, against a
//! model in which a thing is a file that holds its value.

use std::collections::{BTreeMap, BTreeSet};

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::{Project, eventually, signal};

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

/// Edits the model, and sometimes the world behind wasmcmd's back.
fn edit(project: &Project, model: &mut Model, round: u32, random: &mut TestRng) {
    for id in 0..SLOTS {
        let made =
            |generation, verdict| Thing { generation, verdict, declared: round, recorded: round, on_disk: round };
        let Some(old) = model.get(&id).copied() else {
            model.insert(id, made(round, "update"));
            continue;
        };
        let path = format!("things/{}", file((&id, &old)));
        let new = match random.random_range(0..10) {
            0 => Thing { verdict: "keep", declared: round, ..old },
            1 => Thing { verdict: "save", declared: round, recorded: round, ..old },
            2 => made(old.generation, "update"),
            3 => made(round, "replace"),
            4 => made(round, "delete-then-create"),
            5 => {
                project.write(&path, "drifted");
                Thing { verdict: "update", recorded: old.declared, on_disk: old.declared, ..old }
            }
            6 => {
                std::fs::remove_file(project.dir.join(path)).unwrap();
                Thing { recorded: old.declared, on_disk: old.declared, ..old }
            }
            7 => {
                model.remove(&id);
                continue;
            }
            _ => old,
        };
        model.insert(id, new);
    }
}

/// An apply in which a command may fail, and which is killed at some moment or just after a command's effect.
fn troubled_apply(project: &Project, random: &mut TestRng) {
    project.write(&format!("fail-{}", random.random_range(0..2 * SLOTS)), "");
    project.write(&format!("hang-{}", random.random_range(0..SLOTS)), "");
    let mut apply = project.start("apply");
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

fn follow_history(seed: u8, padding: usize) {
    let (project, mut model) = (Project::default(), Model::new());
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    project.sh("mkdir things").ok();
    declare(&project, &model, padding);
    for round in 0..ROUNDS {
        let before: BTreeSet<String> = model.iter().map(file).collect();
        let survivor = model.first_key_value().map(|(id, thing)| (*id, *thing));
        edit(&project, &mut model, round, &mut random);
        project.wasmcmd("refresh").ok();
        if let Some((id, thing)) = survivor.filter(|(id, thing)| project.has(&format!("things/{}", file((id, thing)))))
            && random.random_ratio(1, 4)
        {
            let refused = (id, Thing { verdict: "refuse", ..thing });
            declare(&project, &model.clone().into_iter().chain([refused]).collect(), padding);
            project.wasmcmd("apply").fails("refuse");
            assert_eq!(project.ran(), NOTHING, "round {round}");
        }
        declare(&project, &model, padding);
        troubled_apply(&project, &mut random);
        project.wasmcmd("apply").ok();

        let deleted: BTreeSet<String> = project.ran().into_iter().filter(|line| line != "ran").collect();
        assert_eq!(deleted, &before - &model.iter().map(file).collect(), "round {round}");
        let on_disk: String =
            model.iter().map(|entry| format!("things/{}:{}\n", file(entry), entry.1.on_disk)).collect();
        assert_eq!(project.sh("grep -rH . things | sort").stdout, on_disk, "round {round}");
        let state: Value = serde_json::from_str(&project.read("wasmcmd.state.json")).unwrap();
        let recorded =
            state["resources"].as_array().unwrap().iter().map(|each| each["outputs"]["environment"]["V"].clone());
        assert!(recorded.eq(model.values().map(|thing| json!(thing.recorded.to_string()))), "round {round}");
        project.wasmcmd("apply").ok().says("No changes.");
        assert_eq!(project.ran(), NOTHING, "round {round}");
    }
}

#[test]
fn no_history_loses_a_resource_or_deletes_one_unasked() {
    follow_history(1, 1);
}

#[test]
fn nor_does_one_whose_state_is_large_enough_for_the_journal() {
    follow_history(2, 20_000);
}
