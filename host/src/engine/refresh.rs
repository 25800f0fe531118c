//! `refresh`: runs each resource's `read`, and records what it finds.

use serde_json::json;

use super::run::{Labels, Session};
use crate::decide::script::change_to_json;
use crate::frontends::cli::console::BOLD;
use crate::frontends::cli::render;
use crate::model::error::{Context, Result};
use crate::output::{inert_name, print};
use crate::provider::Resource;

impl Session<'_> {
    /// Reads every resource. Returns whether anything has drifted or gone. Each finding goes into the report's `list`.
    pub async fn refresh(&mut self, list: &str) -> Result<bool> {
        let current: Vec<usize> = self
            .state
            .entries
            .iter()
            .filter(|(_, entry)| !entry.replaced && self.choices.covers(&entry.name))
            .map(|(id, _)| *id)
            .collect();
        let mut changed = 0;
        for &id in &current {
            let ((kind, record), stored) = (self.record_to_use(id)?, self.state.entries[&id].clone());
            let name = &stored.name;
            let read = async |resource: Resource<'_>| {
                let fresh = resource.read(&record).await.context(|| name)?;
                Result::<_>::Ok((
                    fresh.iter().flat_map(|fresh| resource.drifted_inputs(&record, fresh)).collect::<Vec<_>>(),
                    fresh,
                ))
            };
            let (drifted, fresh) = self.on(name, kind, read).await?;
            let finding = match &fresh {
                None => "gone",
                Some(fresh) if fresh.has_drifted() || !drifted.is_empty() => "drifted",
                Some(fresh) if fresh.unsettled.is_some() => "unsettled",
                Some(_) => "unchanged",
            };
            if finding != "unchanged" {
                changed += usize::from(finding != "unsettled");
                self.console.line(format!("{BOLD}{}{BOLD:#}: {finding}", inert_name(name)));
            }
            self.note(list, || {
                json!({
                    "name": name,
                    "type": kind.schema.token(),
                    "status": finding,
                    "changes": drifted.iter().map(|change| print::fields(change_to_json(change))).collect::<Vec<_>>(),
                    "outputs": fresh.as_ref().map(|fresh| render::outputs_json(kind, fresh)),
                })
            });
            if fresh.as_ref() != Some(&record) {
                let entry = fresh.map(|fresh| self.entry(Labels::of(&stored), kind, &fresh)).transpose()?;
                self.state.finish(vec![(id, entry)])?;
            }
        }
        self.console.line(format!("Refreshed {}: {changed} drifted or gone.", current.len()));
        self.report.iter_mut().for_each(|report| report["changes"] = (changed > 0).into());
        Ok(changed > 0)
    }
}
