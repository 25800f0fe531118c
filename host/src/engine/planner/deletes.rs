//! Plans deletes, and stops those that don't seem to be meant.

use super::step::{Consent, Step, Work};
use crate::config::yaml::Document;
use crate::decide::Verdict;
use crate::engine::file::{FileResource, ResourceOptions, resource_path};
use crate::engine::run::Session;
use crate::engine::state::Entry;
use crate::model::error::{Context, Result, bail};
use crate::provider::{Interrupted, Record, Registered};

impl<'a> Session<'a> {
    /// The steps that delete the `chosen` entries, last first. What can't be known to exist gets none.
    /// `consent` is what each needs, if it runs anything.
    pub fn deletions(&self, consent: Consent, chosen: impl Fn(usize, &Entry) -> bool) -> Result<Vec<Step<'a>>> {
        let mut steps = Vec::new();
        for (&id, Entry { name, protect, replaced, .. }) in
            self.state.entries.iter().rev().filter(|(id, entry)| chosen(**id, entry))
        {
            if *protect && !replaced {
                bail!(
                    "{name} is protected, so nothing was run. To delete it, first apply it without `protect`. To keep it under another key, use `aliases`"
                );
            }
            let (kind, record) = self.record_to_use(id)?;
            if !kind.is_beyond_reach(&record) {
                self.check_deletable(name, kind, &record)?;
                let outline = self.quiet(name, kind).outline_of_delete(&record);
                let consent = if kind.kind.has_delete(&record) { consent } else { Consent::NotNeeded };
                steps.push(Step { outline, consent, ..Step::new(name, kind, Work::Delete { id }) });
            }
        }
        Ok(steps)
    }

    /// Fails unless the entry `id` may be deleted, to make way for `wanted`.
    pub fn check_replaceable(&self, document: &Document, wanted: &FileResource<'_>, id: usize) -> Result<()> {
        let (kind, record) = self.record_to_use(id)?;
        let (entry, at) = (&self.state.entries[&id], resource_path(&wanted.name));
        // What a failed create left never was the thing that is protected.
        if (wanted.options.protect || entry.protect)
            && !record.unsettled.as_ref().is_some_and(Interrupted::is_surely_ours)
        {
            let reason = "this change would replace it, which deletes the old thing. Undo the change, \
                or first apply the file with only `protect` removed";
            return Err(document.error(&at.key(ResourceOptions::PROTECT), reason));
        }
        if entry.imported && !self.choices.replace.contains(&wanted.name) {
            let reason = format!(
                "this is not as {0} was imported, and would replace that thing, which deletes it. First apply it as \
                 `import` printed it. To leave the thing alone, run: wasmcmd forget {0}",
                wanted.name
            );
            return Err(document.error(&at, reason));
        }
        self.check_deletable(&wanted.name, kind, &record)
    }

    /// Fails if a delete would lack a recorded value. A plan without secrets can't tell.
    fn check_deletable(&self, name: &str, kind: &Registered, record: &Record) -> Result<()> {
        if self.choices.without_secrets {
            Ok(())
        } else {
            self.quiet(name, kind).check_deletable(record).context(|| name)
        }
    }

    /// Asks the guards about each of these deletes. That of a replaced thing was cleared with its replace.
    pub async fn ask_guards(&self, deletes: &mut [Step<'_>]) -> Result<()> {
        for step in deletes {
            if let Work::Delete { id } = step.work
                && !self.state.entries[&id].replaced
            {
                step.refusal = self.refusal_of_delete(id).await?;
            }
        }
        Ok(())
    }

    /// The verdict of the guards that refuse to delete the entry `id`, if any do.
    pub async fn refusal_of_delete(&self, id: usize) -> Result<Option<Verdict>> {
        let ((kind, record), entry) = (self.record_to_use(id)?, &self.state.entries[&id]);
        let (name, unapplied) = (&entry.name, self.safeguards.deciders(&entry.name, self.kinds.package_key(entry)));
        self.on(name, kind, async |resource| resource.refusal_of_delete(&record, &unapplied).await)
            .await
            .context(|| name)
    }
}
