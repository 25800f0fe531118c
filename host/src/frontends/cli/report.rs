//! Shows what the engine does: as text for a person, and in the document that `--json` prints.

use std::cell::{Cell, RefCell};
use std::collections::{BTreeMap, HashMap, HashSet};
use std::io::IsTerminal;

use futures_util::future::LocalBoxFuture;
use serde_json::{Value as Json, json};
use tokio::sync::mpsc::UnboundedReceiver;

use super::console::{self, BOLD, Console, DIM};
use super::render;
use crate::decide::script::change_to_json;
use crate::engine::events::{Event, Observer};
use crate::engine::step::Step;
use crate::output::print::{self, Outlet};
use crate::output::{Message, inert_name};
use crate::provider::{Deleted, ReadResponse, ResourceType};

pub struct Report {
    pub console: Console,
    json: Option<RefCell<Json>>,
    /// The list of the document that a refresh's findings go into.
    refreshed_into: &'static str,
    /// How many resources have been read, and how many of them have drifted or gone.
    pub refreshed: Cell<(usize, usize)>,
    /// The things that need cleaning up by hand, and that have been warned of. Each is, once in a run.
    warned_of: RefCell<HashSet<String>>,
    /// Whether each step that has ended succeeded, by its position.
    ended: RefCell<BTreeMap<usize, bool>>,
    /// The positions of the provisional steps that have turned out to do something, or nothing.
    replanned: RefCell<HashMap<usize, bool>>,
}

impl Report {
    pub fn new(console: Console, has_json: bool, refreshed_into: &'static str) -> Report {
        let json = json!({"version": 1, "ok": true, "changes": false, "interrupted": [], "resources": []});
        let json = has_json.then(|| RefCell::new(json));
        Report {
            console,
            json,
            refreshed_into,
            refreshed: Cell::default(),
            warned_of: RefCell::default(),
            ended: RefCell::default(),
            replanned: RefCell::default(),
        }
    }

    pub fn edit(&self, edit: impl FnOnce(&mut Json)) {
        if let Some(json) = &self.json {
            edit(&mut json.borrow_mut());
        }
    }

    pub fn add(&self, list: &str, item: impl FnOnce() -> Json) {
        self.edit(|json| {
            json[list].as_array_mut().into_iter().zip([item()]).for_each(|(items, item)| items.push(item))
        });
    }

    /// Says which of the `steps` were done, which failed, and which weren't reached, unless none has begun.
    pub fn sum_up(&self, steps: &[Step]) {
        let ended = self.ended.borrow();
        if ended.is_empty() {
            return;
        }
        let does_something = |index: usize| match self.replanned.borrow().get(&index) {
            Some(does) => *does,
            None => steps[index].action() != "keep" || steps[index].provisional.is_some(),
        };
        let with = |outcome: Option<bool>| -> Vec<usize> {
            let counts = |index: usize| outcome == Some(false) || does_something(index);
            (0..steps.len()).filter(|index| ended.get(index).copied() == outcome && counts(*index)).collect()
        };
        let groups = [("Done", with(Some(true))), ("Failed", with(Some(false))), ("Not reached", with(None))];
        self.edit(|json| {
            groups[2].1.iter().for_each(|index| json["resources"][index]["status"] = "not reached".into())
        });
        let sentence = |(label, group): &(&str, Vec<usize>)| {
            format!("{label}: {}.", render::names(group.iter().map(|index| steps[*index].name.as_str())))
        };
        let sentences: Vec<String> = groups.iter().filter(|(_, group)| !group.is_empty()).map(sentence).collect();
        if !sentences.is_empty() {
            self.console.line(format!("{BOLD}{}{BOLD:#}", sentences.join(" ")));
        }
    }

    fn show_finding(&self, name: &str, ty: &ResourceType, found: &ReadResponse) {
        let finding = match &found.record {
            None => "gone",
            Some(fresh) if fresh.has_drifted() || !found.drifted.is_empty() => "drifted",
            Some(fresh) if fresh.private.interrupted.is_some() => "unsettled",
            Some(_) => "unchanged",
        };
        let (read, changed) = self.refreshed.get();
        self.refreshed.set((read + 1, changed + usize::from(["gone", "drifted"].contains(&finding))));
        if finding != "unchanged" {
            self.console.line(format!("{BOLD}{}{BOLD:#}: {finding}", inert_name(name)));
        }
        self.add(self.refreshed_into, || {
            json!({
                "name": name,
                "type": ty.schema.token(),
                "status": finding,
                "changes": found.drifted.iter().map(|change| print::fields(change_to_json(change))).collect::<Json>(),
                "outputs": found.record.as_ref().map(|fresh| render::outputs_json(ty, fresh)),
            })
        });
    }
}

impl Observer for Report {
    fn notify(&self, event: Event<'_>) {
        match event {
            Event::Warning(text) => console::warn(text),
            Event::Interrupted { name, operation } => {
                console::warn(format!(
                    "an earlier run was interrupted during the {operation} of {}, or failed in it, so it may be partly done",
                    inert_name(name)
                ));
                self.add("interrupted", || json!({"name": name, "operation": operation}));
            }
            Event::Running { name, operation } => console::warn(format!(
                "the run that holds the lock is in the {operation} of {}, unless it has died. Plan again when it has ended",
                inert_name(name)
            )),
            Event::NotRefreshed { name, ty, error } => self.add(self.refreshed_into, || {
                let error = print::data(error.to_string().into());
                json!({"name": name, "type": ty.schema.token(), "status": "failed", "error": error})
            }),
            Event::NeedsManualCleanup { name } => {
                if self.warned_of.borrow_mut().insert(name.into()) {
                    let name = inert_name(name);
                    console::warn(format!("{name}: {}. Then run: wasmcmd forget {name}", Deleted::UNKNOWN_ADVICE));
                }
            }
            Event::Refreshed { name, ty, found } => self.show_finding(name, ty, found),
            Event::Replanned { index, before, now } => {
                self.replanned.borrow_mut().insert(index, now.action() != "keep");
                let text = render::decided_step(now);
                if text != render::decided_step(before) {
                    text.into_iter().for_each(|text| self.console.line(text));
                }
                self.edit(|json| json["resources"][index] = render::step_json(now));
            }
            Event::Started { name, operation, progress } => {
                let progress = progress.map(|(number, total)| format!(" {DIM}({} of {total}){DIM:#}", number.max(1)));
                let name = inert_name(name);
                self.console.line(format!("{BOLD}{name}{BOLD:#}: {operation}{}", progress.unwrap_or_default()));
            }
            Event::Finished { elapsed, .. } => {
                self.console.line(format!("  {DIM}done in {:.1} s{DIM:#}", elapsed.as_secs_f64()));
            }
            Event::StepEnded { index, step, outcome } => {
                self.ended.borrow_mut().insert(index, outcome.is_ok());
                self.edit(|json| {
                    json["resources"][index]["status"] = if outcome.is_ok() { "done" } else { "failed" }.into();
                    if let Ok(Some(record)) = outcome {
                        json["resources"][index]["outputs"] = render::outputs_json(&step.ty, record);
                    }
                });
            }
        }
    }

    fn follow<'a>(&'a self, name: &'a str, messages: UnboundedReceiver<Message>) -> LocalBoxFuture<'a, ()> {
        Box::pin(self.console.show(name, messages))
    }

    fn can_ask(&self) -> bool {
        std::io::stdin().is_terminal() && std::io::stderr().is_terminal()
    }

    fn ask(&self, question: String) -> LocalBoxFuture<'_, bool> {
        print::print(Outlet::Stderr, &format!("{question} [y/N] "));
        // A thread of its own, since the runtime would wait for a blocked read at exit.
        let (sender, answer) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
        Box::pin(async {
            matches!(answer.await, Ok(Some(Ok(line))) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()))
        })
    }
}
