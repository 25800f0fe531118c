//! `refresh`: runs each resource's `read`, and records what it finds.

use serde_json::json;

use super::console::BOLD;
use super::render;
use super::session::Session;
use super::state::Entry;
use crate::error::{Context, Result};
use crate::inputs::Observations;
use crate::lifecycle::Record;

impl Session<'_> {
    /// Reads every resource. Returns whether anything has drifted or gone.
    pub async fn refresh(&mut self) -> Result<bool> {
        let current: Vec<usize> =
            self.state.entries.iter().filter(|(_, entry)| !entry.replaced).map(|(id, _)| *id).collect();
        let mut changed = 0;
        for &id in &current {
            let ((kind, record), Entry { name, generated_name, .. }) =
                (self.record(id)?, self.state.entries[&id].clone());
            let fresh = self.on(&name, kind, async |resource| resource.read(&record).await).await.context(|| &name)?;
            let finding = match &fresh {
                None => "gone",
                Some(fresh) if fresh.has_drifted() => "drifted",
                Some(_) => "unchanged",
            };
            let is_unstorable = |fresh: &Record| {
                let Observations { observed, drift } = fresh.observations();
                (observed.is_secret() || drift.is_secret()) && !kind.kind.outputs_are_public(fresh)
            };
            if fresh.as_ref().is_some_and(is_unstorable) {
                self.console.warn(format!(
                    "{name}: `read` printed a secret, which the state leaves out, \
                    so its drift isn't tracked. Print a digest"
                ));
            }
            if finding != "unchanged" {
                changed += 1;
                self.console.line(format!("{BOLD}{name}{BOLD:#}: {finding}"));
            }
            self.note("resources", || {
                json!({
                    "name": name,
                    "type": kind.schema.token(),
                    "status": finding,
                    "outputs": fresh.as_ref().map(|fresh| render::outputs_json(&kind.schema, fresh)),
                })
            });
            if fresh.as_ref() != Some(&record) {
                let entry = fresh.map(|fresh| self.entry(&name, kind, &fresh, generated_name)).transpose()?;
                self.state.finish(&name, vec![(id, entry)])?;
            }
        }
        self.console.line(format!("Refreshed {}: {changed} drifted or gone.", current.len()));
        self.report.iter_mut().for_each(|report| report["changes"] = (changed > 0).into());
        self.state.close(|_| 0).map(|()| changed > 0)
    }
}
