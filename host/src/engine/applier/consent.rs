//! Asks the user before a `delete` runs. A cut file, the wrong state and a forgotten paste all look like something
//! that has left the file.

use crate::engine::Engine;
use crate::engine::step::{Consent, Step};
use crate::model::{Result, bail};
use crate::output::inert_name;

/// How many resources a question or a refusal names.
const MAX_NAMED: usize = 10;

/// Fails unless the deletes of these `steps` may run. Returns at once if the user has said so beforehand.
pub async fn confirm(engine: &Engine<'_>, steps: &[Step]) -> Result<()> {
    let can_ask = engine.observer.can_ask();
    let least = if can_ask { Consent::Implied } else { Consent::Required };
    let names: Vec<String> =
        steps.iter().filter(|step| step.consent >= least).map(|step| inert_name(&step.name)).collect();
    if names.is_empty() || engine.options.is_confirmed {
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
    let answer = engine.observer.ask(format!("This runs the `delete` of {names}. Go on?"));
    match engine.provider.services().stop_token().run_until_cancelled(answer).await {
        Some(true) => Ok(()),
        _ => bail!("the delete was not confirmed"),
    }
}
