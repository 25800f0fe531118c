//! Asks the user before a `delete` runs. A cut file, the wrong state and a forgotten paste all look like something
//! that has left the file.

use std::io::IsTerminal;

use crate::engine::planner::step::{Consent, Step};
use crate::engine::run::Session;
use crate::kinds::Watching;
use crate::model::error::{Result, bail};
use crate::model::value::{Change, Value};
use crate::output::inert_name;
use crate::output::print::{self, Outlet};
use crate::provider::{Decision, Registered};

/// How many resources a question or a refusal names.
const MAX_NAMED: usize = 10;

impl Session<'_> {
    /// Fails unless the deletes of these `steps` may run. Returns at once if the user has said so beforehand.
    pub async fn confirm<'s>(&self, steps: impl Iterator<Item = &'s Step<'s>>) -> Result<()> {
        let can_ask = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        let least = if can_ask { Consent::Implied } else { Consent::Required };
        let names: Vec<String> =
            steps.filter(|step| step.consent >= least).map(|step| inert_name(&step.name)).collect();
        if names.is_empty() || self.choices.is_confirmed {
            return Ok(());
        }
        let more = names.len().checked_sub(MAX_NAMED).filter(|more| *more > 0).map(|more| format!(" and {more} more"));
        let names = names[..names.len().min(MAX_NAMED)].join(", ") + &more.unwrap_or_default();
        if !can_ask {
            bail!(
                "this would run the `delete` of {names}, because a resource, its type or one of its inputs has left the \
                 file. Check that the file is whole and the state is the right one, and then add --yes"
            );
        }
        print::print(Outlet::Stderr, &format!("This runs the `delete` of {names}. Go on? [y/N] "));
        // A thread of its own, since the runtime would wait for a blocked read at exit.
        let (sender, answer) = tokio::sync::oneshot::channel();
        std::thread::spawn(move || sender.send(std::io::stdin().lines().next()));
        match self.services.stop_token().run_until_cancelled(answer).await {
            Some(Ok(Some(Ok(line)))) if ["y", "yes"].contains(&line.trim().to_lowercase().as_str()) => Ok(()),
            _ => bail!("the delete was not confirmed"),
        }
    }

    /// Whether a replace is for an input that the file no longer has, or no longer has whole. `given` is the inputs that it does have.
    pub fn has_lost_input(&self, kind: &Registered, given: &Value, decision: &Decision) -> bool {
        let replacing = || decision.applied().filter(|(_, action)| action.replaces()).map(|(change, _)| change);
        let is_lost = |change: &Change| {
            let is_typed = kind.schema.inputs.field(change.path.top()).is_some_and(|field| !field.is.computed);
            let is_to_come = change.after.as_ref().is_some_and(Value::is_unknown);
            let is_absent = [given, &self.setup.defaults].iter().all(|values| values.at(&change.path).is_null());
            let [before, after] = [&change.before, &change.after].map(|side| side.as_ref().and_then(Value::as_str));
            let has_lost_lines = before.zip(after).is_some_and(|(before, after)| {
                before
                    .strip_prefix(after.trim_end())
                    .is_some_and(|rest| rest.starts_with('\n') && !rest.trim().is_empty())
            });
            is_typed
                && change.before.is_some()
                && !is_to_come
                && (change.after.is_none() || is_absent || has_lost_lines)
        };
        let has_lost_glob =
            decision.applied().any(|(change, _)| change.path.top() == Watching::WATCH && is_lost(change));
        replacing().any(|change| is_lost(change) || (has_lost_glob && change.path.top() == Watching::FILES))
    }
}
