//! Reads what earlier formats stored in another way. All else they have in common with the newest.

use super::format::{Entry, Pending};
use super::sealing::StateKey;
use crate::provider::Interrupted;

/// Format 1 noted only the name and the operation of a step that was running. This works out its mark from those.
pub fn complete_pending<'a>(pending: &mut Pending, mut entries: impl Iterator<Item = &'a Entry>) {
    if pending.interrupted.is_some() {
        return;
    }
    if !["create", "save"].contains(&pending.operation.as_str()) {
        pending.interrupted = Some(Interrupted::parse(&pending.operation));
    }
    pending.replaced =
        pending.operation == "delete" && entries.any(|entry| entry.replaced && entry.name == pending.name);
}

/// Whether this is a create of format 1, which has no record of what it may have left.
pub fn is_unrecorded_create(pending: &Pending) -> bool {
    pending.interrupted.is_none() && pending.operation == "create"
}

/// Format 2 stored a secret text that starts with a NUL in clear, less that NUL, where an encrypted one belongs.
pub fn text_in_clear(sealed: &str) -> Option<String> {
    (!sealed.is_empty() && !StateKey::may_have_sealed(sealed)).then(|| format!("\0{sealed}"))
}
