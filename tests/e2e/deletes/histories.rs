//! Seeded histories of random edits, failures, kills and reverts, on both front ends.
//!
//! After each deployment that exits 0, all that the state lists exists. And a thing keeps its data unless an edit
//! changed which thing it is, or a plan showed its replace or delete. `HISTORY_SEEDS=0..50` tries other histories.

use std::collections::BTreeSet;

use proptest::prelude::RngExt;
use proptest::test_runner::{RngAlgorithm, TestRng};
use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::{eventually, is_running, signal};

use super::{Yard, package};
use crate::with;

/// Runs a step's `EFFECT`, and goes wrong before or after it if a file in `data` says so.
const STEP: &str = "[ ! -e data/before-$WASMCMD_OPERATION ]; EFFECT; [ ! -e data/after-$WASMCMD_OPERATION ] || . data/after-$WASMCMD_OPERATION";
const IDS: [&str; 6] = ["a", "b", "c", "d", "e", "f"];
/// How a resource is written: as a command whose `delete` goes by one of these, or as a package's type.
const FORMS: [&str; 9] = ["variable", "script", "stdout", "name", "k:Db", "k:Database", "j:Db", "k:Put", "k:Blind"];

#[derive(Clone, Debug, PartialEq)]
struct Declared {
    key: String,
    form: &'static str,
    /// Its folder, unless it goes by a generated name.
    id: &'static str,
    /// A `name` that its scripts don't use.
    name: Option<u32>,
    trigger: u32,
    /// A value that `delete` doesn't use, and whether a change of it replaces.
    note: (u32, bool),
}

fn step(effect: &str) -> String {
    format!("set -e; {}", STEP.replace("EFFECT", effect))
}

impl Declared {
    fn resource(&self) -> Value {
        let (note, trigger) = (self.note.0.to_string(), self.trigger.to_string());
        if self.is_package() {
            // With no `read`, nothing could tell that a thing of this type is also one of another.
            let id = if self.form == "k:Blind" { self.id.repeat(2) } else { self.id.into() };
            return json!({"type": self.form, "properties": {"name": id, "kind": trigger, "note": note}});
        }
        let own = if self.form == "name" { "data/$WASMCMD_NAME" } else { "data/$D" };
        let delete = match self.form {
            "script" => "sh drop.sh".into(),
            "stdout" => step("rm -rf \"data/$PULUMI_COMMAND_STDOUT\""),
            _ => step(&format!("rm -rf {own}")),
        };
        let rules =
            json!({"environment.D": "replace", "environment.NOTE": if self.note.1 { "replace" } else { "update" }});
        let naming = match self.form {
            "name" => json!({"autoName": true}),
            _ => json!({"name": self.name.map(|name| name.to_string())}),
        };
        let resource = json!({
            "create": step(&format!("mkdir -p {own}; echo $D")),
            "read": format!("[ -d {own} ] || exit $WASMCMD_GONE"),
            "delete": delete,
            "environment": {"D": self.id, "NOTE": note},
            "triggers": [trigger],
            "diff": [{"rules": rules}],
        });
        with(&resource, naming)
    }

    fn is_package(&self) -> bool {
        self.form.contains(':')
    }

    fn is_same_thing(&self, other: &Declared) -> bool {
        (&self.key, self.form, self.id) == (&other.key, other.form, other.id)
    }
}

struct History {
    yard: Yard,
    random: TestRng,
    model: Vec<Declared>,
    /// The model at the last deployment that exited 0, less what has since been edited or shown as going.
    untouched: Vec<Declared>,
    /// That model, whole.
    last_good: Vec<Declared>,
    /// Every resource of that model, and of those that have been tried since.
    tried: Vec<Declared>,
    counter: u32,
    /// How many things were seen to have kept their data.
    kept: usize,
}

impl History {
    fn new(is_pulumi: bool, seed: u8) -> History {
        let mut yard = Yard::new(is_pulumi);
        for name in ["k", "j"] {
            let mut manifest = package(name);
            for scripts in manifest["resources"].as_object_mut().unwrap().values_mut() {
                ["create", "update", "delete"]
                    .into_iter()
                    .for_each(|key| scripts[key] = step(scripts[key].as_str().unwrap()).into());
            }
            yard.add(&manifest);
        }
        yard.write("drop.sh", step("rm -rf data/$D"));
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &[seed; 32]);
        let [model, untouched, last_good, tried] = Default::default();
        History { yard, random, model, untouched, last_good, tried, counter: 0, kept: 0 }
    }

    fn pick<T: Copy>(&mut self, among: &[T]) -> T {
        among[self.random.random_range(0..among.len())]
    }

    /// Makes one edit. Returns the position of a resource that is to be replaced by force.
    fn edit(&mut self) -> Option<usize> {
        self.counter += 1;
        let free: Vec<&str> = IDS.into_iter().filter(|id| self.model.iter().all(|each| each.id != *id)).collect();
        let (id, form, fresh, count) = (self.pick(&free), self.pick(&FORMS), self.counter, self.model.len());
        let [at, other] = [(); 2].map(|()| self.random.random_range(0..count.max(1)));
        match if count < 2 { 0 } else { self.random.random_range(usize::from(count >= 4)..11) } {
            0 => self.model.push(Declared {
                key: format!("r{fresh}"),
                form,
                id,
                name: None,
                trigger: 0,
                note: (0, false),
            }),
            1 => _ = self.model.remove(at),
            2 => self.model[at].key = format!("r{fresh}"),
            3 => self.model[at].form = form,
            4 => self.model[at].id = id,
            5 => (self.model[at].id, self.model[other].id) = (self.model[other].id, self.model[at].id),
            6 => self.model[other].id = std::mem::replace(&mut self.model[at].id, id),
            7 => self.model[at].name = Some(fresh),
            8 => self.model[at].trigger = fresh,
            9 => self.model[at].note = (fresh, self.random.random()),
            _ => return Some(at),
        }
        None
    }

    /// Has some scripts of the next deployment go wrong.
    fn sabotage(&mut self) {
        let (operation, when) = (self.pick(&["create", "update", "delete"]), self.pick(&["before", "after", "after"]));
        let end = self.pick(&["exit 1", "kill -9 $$", "touch data/hanging; sleep 600"]);
        // Pulumi stores nothing of a Delete that fails, or of a run that is killed.
        let (when, end) = match (self.yard.is_pulumi, operation) {
            (true, "delete") => ("before", end),
            (true, _) if end.contains("sleep") => (when, "exit 1"),
            _ => (when, end),
        };
        self.yard.write(&format!("data/{when}-{operation}"), end);
    }

    /// Deploys the model, and checks the promise if that exits 0.
    fn deploy(&mut self, forced: Option<usize>, flags: &str) -> bool {
        let resources: Value = self.model.iter().map(|each| (each.key.clone(), each.resource())).collect();
        self.yard.declare(&if self.model.is_empty() { json!({}) } else { resources });
        let forced = forced.and_then(|at| self.model.get(at)).cloned();
        println!(
            "deploys {flags} {:#?}, forcing {forced:?}",
            self.model.iter().map(|each| format!("{each:?}")).collect::<Vec<_>>()
        );
        let (is_ok, going) = if self.yard.is_pulumi { self.up(forced, flags) } else { self.apply(forced) };
        self.yard.sh("rm -f data/before-* data/after-* data/hanging").ok();
        self.untouched.retain(|old| !going.contains(&old.key) && self.model.iter().any(|each| each.is_same_thing(old)));
        if is_ok {
            self.check();
        }
        is_ok
    }

    /// Returns whether it exited 0, and the keys whose replace or delete was shown.
    fn apply(&mut self, forced: Option<Declared>) -> (bool, BTreeSet<String>) {
        let flag = forced.map(|each| format!("--replace {}", each.key)).unwrap_or_default();
        let plan = self.yard.wasmcmd(&format!("plan --json --out ../plan.json {flag}"));
        if plan.code != Some(0) {
            println!("{}", plan.json()["error"]);
            return (false, BTreeSet::new());
        }
        let steps = plan.json()["resources"].as_array().unwrap().clone();
        let is_going =
            |step: &&Value| ["replace", "delete-then-create", "delete"].iter().any(|action| step["action"] == *action);
        let going = steps.iter().filter(is_going).map(|step| step["name"].as_str().unwrap().into()).collect();
        let mut apply = self.yard.start("apply --plan ../plan.json");
        eventually("it hangs or ends", || self.yard.has("data/hanging") || !is_running(&apply.0.id().to_string()));
        signal(apply.0.id(), Signal::KILL);
        let is_ok = apply.0.wait().unwrap().success();
        println!("{}", self.yard.sh("cat ../said; rm ../said").stdout);
        (is_ok, going)
    }

    fn up(&mut self, forced: Option<Declared>, flags: &str) -> (bool, BTreeSet<String>) {
        let flag = forced.map(|each| format!("--replace **::{}", each.key)).unwrap_or_default();
        let run = self.yard.stack.deploy(&format!("up {flag} {flags}"));
        println!("{}", run.text);
        let steps = self.yard.steps();
        let going = steps.iter().filter(|step| step.contains("replace") || step.starts_with("delete"));
        (run.code == Some(0), going.map(|step| step.rsplit(' ').next().unwrap().into()).collect())
    }

    /// The key and the folder of each resource that the state lists as existing.
    fn listed(&self) -> Vec<(String, String)> {
        let all = match self.yard.is_pulumi {
            true => self.yard.pulumi("stack export").ok().json()["deployment"]["resources"].clone(),
            false => {
                serde_json::from_str::<Value>(&self.yard.read("wasmcmd.state.json")).unwrap_or_default()["resources"]
                    .clone()
            }
        };
        let thing = |entry: &Value| {
            let (record, key) = (&entry["outputs"], entry["name"].as_str().or(entry["urn"].as_str())?);
            let by_variable = record["environment"]["D"].as_str().filter(|_| record["autoName"] != true);
            let folder = by_variable.or(record["name"].as_str())?;
            Some((key.rsplit("::").next()?.into(), folder.into()))
        };
        all.as_array().into_iter().flatten().filter_map(thing).collect()
    }

    fn check(&mut self) {
        let listed = self.listed();
        assert_eq!(listed.len(), self.model.len(), "{listed:?}");
        for (key, folder) in listed {
            assert!(self.yard.has(&format!("data/{folder}")), "the state lists {key}, and data/{folder} doesn't exist");
            if self.untouched.iter().any(|each| each.key == key) {
                assert!(self.yard.has(&format!("data/{folder}/rows")), "{key} has lost its data");
                self.kept += 1;
            }
        }
        self.yard.fill();
        self.tried = self.model.clone();
        (self.untouched, self.last_good) = (self.model.clone(), self.model.clone());
    }

    /// Edits and deploys. After a failure it goes on as a user might: edits more, tries again, or reverts.
    fn round(&mut self) {
        let before = self.model.clone();
        let forced = (0..self.random.random_range(1..=2)).filter_map(|_| self.edit()).last();
        // Under Pulumi a package and a command have a process each, and neither can read the other's things.
        let changes_hands = |new: &Declared| {
            self.tried.iter().any(|old| old.id == new.id && old.key != new.key && old.is_package() != new.is_package())
        };
        if self.yard.is_pulumi && self.model.iter().any(changes_hands) {
            self.model = before;
            return;
        }
        self.tried.extend(self.model.clone());
        if self.random.random_ratio(1, 3) {
            self.sabotage();
        }
        if self.deploy(forced, "") || self.random.random_ratio(1, 5) || (self.random.random() && self.deploy(None, ""))
        {
            return;
        }
        self.model = self.last_good.clone();
        let is_back = self.deploy(None, "") || (self.yard.is_pulumi && self.deploy(None, "--refresh"));
        if !is_back {
            self.model.clear();
            assert!(self.deploy(None, ""), "not even an empty program can be deployed");
        }
    }
}

fn follow(is_pulumi: bool, usual_seeds: std::ops::Range<u8>, rounds: usize) {
    let given = std::env::var("HISTORY_SEEDS").ok();
    let bounds = given.as_deref().and_then(|range| range.split_once(".."));
    for seed in bounds.map_or(usual_seeds, |(from, to)| from.parse().unwrap()..to.parse().unwrap()) {
        println!("seed {seed}");
        let mut history = History::new(is_pulumi, seed);
        (0..rounds).for_each(|_| history.round());
        assert!(history.kept > rounds / 4, "too little was checked");
    }
}

#[test]
fn no_history_on_the_command_line_loses_a_thing() {
    follow(false, 0..3, 40);
}

#[test]
fn no_history_under_pulumi_loses_a_thing() {
    follow(true, 0..1, 25);
}
