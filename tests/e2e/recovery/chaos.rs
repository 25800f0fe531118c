//! Seeded histories in which any step may be killed, lose its connection or fail, and the file is
//! then edited or reverted. One more apply must bring the world to the file, or say what it can't know.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::servers::Relay;
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, eventually, is_running, signal};

use crate::with;

/// One for each mix of having a `read`, and a generated name.
const SLOTS: u32 = 4;

/// What the file says of one thing. The thing is the file `things/ID-GENERATION`, which holds `value`.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Wanted {
    generation: u32,
    /// A new one deletes the thing, then creates it.
    rebuild: u32,
    value: u32,
}

type File = BTreeMap<u32, Wanted>;

fn has_read(id: u32) -> bool {
    id.is_multiple_of(2)
}

fn has_generated_name(id: u32) -> bool {
    id >= 2
}

struct World<'a> {
    project: Project,
    /// Where the things are, and the commands run.
    place: &'a Project,
    base: Value,
    relay: Option<&'a Relay>,
}

impl World<'_> {
    fn declare(&self, file: &File) {
        // Trouble comes to the step whose number is in the file `trouble`, before its effect or after it.
        let step = |effect: &str| {
            format!(
                "echo >> steps; n=$(wc -l < steps); hang() {{ touch hanging; until [ ! -e trouble ]; do sleep 0.02; done; exit 1; }}
                 if grep -qsx \"$n before\" trouble; then hang; fi
                 if grep -qsx \"$n fail\" trouble && [ -z \"$WASMCMD_NAME\" -o $WASMCMD_OPERATION != create ]; then exit 1; fi
                 {effect}
                 if grep -qsx \"$n fail\" trouble; then exit 1; fi
                 if grep -qsx \"$n after\" trouble; then hang; fi"
            )
        };
        let resource = |(&id, wanted): (&u32, &Wanted)| {
            let inputs = json!({
                "create": step("echo $V > things/$ID-$G.$WASMCMD_NAME"),
                "update": step("[ -e things/$ID-$G.$WASMCMD_NAME ] || exit 9; echo $V > things/$ID-$G.$WASMCMD_NAME"),
                "delete": step("rm -f things/$ID-$G.$WASMCMD_NAME"),
                "read": has_read(id).then_some("cat things/$ID-$G.$WASMCMD_NAME || exit $WASMCMD_GONE"),
                "autoName": has_generated_name(id),
                "environment": {"ID": id, "G": wanted.generation, "V": wanted.value},
                "triggers": [wanted.rebuild],
                "diff": [{"rules": {"environment.G": "replace", "triggers": "delete-then-create"}}],
            });
            (format!("r{id}"), with(&self.base, inputs))
        };
        self.project.declare(&file.iter().map(resource).collect());
    }

    /// An apply that is cut off at a random step or moment, or in which a step fails.
    fn troubled_apply(&self, random: &mut TestRng) {
        let trouble = ["before", "after", "after", "fail", "moment"][random.random_range(0..5)];
        self.place.sh("rm -f work/steps").ok();
        self.place.write("work/trouble", format!("{} {trouble}\n", random.random_range(1..4)));
        let mut apply = self.project.start("apply --yes");
        let id = apply.0.id().to_string();
        if trouble == "moment" && self.relay.is_none() {
            std::thread::sleep(Duration::from_millis(random.random_range(0..150)));
        } else {
            eventually("it hangs or ends", || self.place.has("work/hanging") || !is_running(&id));
        }
        match self.relay {
            Some(relay) => relay.cut(),
            None => signal(&id, Signal::KILL),
        }
        apply.0.wait().unwrap();
        eventually("its command ends", || self.project.sh("ls ../tmp").stdout.is_empty());
        self.place.sh("rm -f work/trouble work/hanging").ok();
    }

    /// Applies `file`, and compares the world with it. Returns how many things were said to be in doubt.
    fn settle(&self, file: &File, history: &str) -> usize {
        let apply = self.project.wasmcmd("apply --yes").ok();
        let in_doubt: BTreeSet<u32> =
            (0..SLOTS).filter(|id| apply.text.contains(&format!("wasmcmd forget r{id}"))).collect();
        let listing = self.place.sh("cd work/things; grep -rH . .").stdout;
        let mut found: Vec<(&str, String)> = Vec::new();
        for line in listing.lines() {
            let (name, value) = line.split_once(':').unwrap();
            found.push((name, format!("{} {value}", name[2..].split('.').next().unwrap())));
        }
        for (id, wanted) in file {
            let at =
                found.iter().position(|(_, thing)| *thing == format!("{id}-{} {}", wanted.generation, wanted.value));
            found
                .remove(at.unwrap_or_else(|| panic!("r{id} is not {wanted:?}:\n{listing}\n{}\n{history}", apply.text)));
        }
        // A `delete` that fails for what may never have been made is said once, by the run in which it failed.
        let said = self.project.sh("cat ../said && rm ../said").ok().stdout;
        let was_given_up = |id| has_generated_name(id) && !has_read(id) && said.contains("Look for it by hand");
        // As the warnings ask, what is in doubt is deleted by hand, and forgotten.
        for (name, _) in found {
            let id = name[2..3].parse().unwrap();
            assert!(
                in_doubt.contains(&id) || was_given_up(id),
                "{name} is an orphan:\n{said}\n{}\n{history}",
                apply.text
            );
            self.place.sh(&format!("rm work/things/{name}")).ok();
        }
        for &id in &in_doubt {
            assert!(
                !has_read(id) && !has_generated_name(id),
                "r{id} could have been settled:\n{}\n{history}",
                apply.text
            );
            while self.project.wasmcmd("plan").ok().text.contains(&format!("wasmcmd forget r{id}")) {
                self.project.wasmcmd(&format!("forget r{id}")).ok();
            }
        }
        self.project.wasmcmd("apply").ok().says("No changes.").never_says("interrupted");
        in_doubt.len()
    }
}

fn edited(file: &File, stamp: u32, random: &mut TestRng) -> File {
    let edit = |id: u32| {
        let wanted = match (file.get(&id).copied(), random.random_range(0..7)) {
            (None, _) => Wanted { generation: stamp, rebuild: 0, value: stamp },
            (Some(old), 0) => Wanted { value: stamp, ..old },
            (Some(old), 1) => Wanted { generation: stamp, ..old },
            (Some(old), 2) => Wanted { rebuild: stamp, ..old },
            (Some(_), 3) => return None,
            (Some(old), _) => old,
        };
        Some((id, wanted))
    };
    (0..SLOTS).filter_map(edit).collect()
}

/// Returns how many rounds left an interrupted step for the next run, and how many things stayed in doubt.
fn follow_history(world: &World<'_>, seed: u8, rounds: u32) -> (usize, usize) {
    let mut random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
    world
        .place
        .sh(&format!(
            "mkdir -p work/things; chown -R {} work",
            if world.relay.is_some() { USER.uid } else { rustix::process::geteuid().as_raw() }
        ))
        .ok();
    let (mut file, mut interrupted, mut in_doubt) = (File::new(), 0, 0);
    for round in 0..rounds {
        let (settled, mut history) = (file.clone(), format!("round {round}, from {file:?}"));
        let troubles = random.random_range(1..3);
        for turn in 0..=troubles {
            file = match random.random_range(0..3) {
                0 if turn > 0 => settled.clone(),
                1 if turn > 0 => file,
                _ => edited(&file, 3 * round + turn + 1, &mut random),
            };
            world.declare(&file);
            history += &format!("\nto {file:?}, with the state\n{}", world.project.wasmcmd("plan").text);
            if turn < troubles {
                world.troubled_apply(&mut random);
            }
        }
        interrupted += usize::from(history.contains("was interrupted"));
        in_doubt += world.settle(&file, &history);
    }
    (interrupted, in_doubt)
}

#[test]
fn after_any_kill_one_more_apply_brings_the_world_to_the_file_or_says_what_it_cannot_know() {
    let place = Project::default();
    let world =
        World { project: Project::default(), base: json!({"dir": place.dir.join("work")}), place: &place, relay: None };
    let (interrupted, in_doubt) = follow_history(&world, 1, 110);
    assert!(interrupted > 40 && in_doubt > 0, "{interrupted} rounds were interrupted, and {in_doubt} things in doubt");
}

#[test]
fn and_after_any_lost_connection() {
    let sshd = Sshd::start("");
    let (port, relay) = Relay::start(0, sshd.port, Duration::ZERO);
    let base = json!({"type": "remote:Command", "connection": with(&sshd.connection(), json!({"port": port})), "dir": sshd.work("")});
    let (interrupted, _) =
        follow_history(&World { project: Project::default(), base, place: &sshd.files, relay: Some(&relay) }, 2, 20);
    assert!(interrupted > 5, "{interrupted} rounds were interrupted");
}
