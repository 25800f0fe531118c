//! Why a recorded value isn't the one that its command gave.

use crate::model::schema::units::fits_in_variable;

#[derive(Clone, Debug, PartialEq)]
pub enum MissingValue {
    /// No script has given it in a form that could be recorded. A later `read` or `update` may.
    NeverGiven,
    Truncated,
    /// It was not UTF-8.
    NotText,
    /// It holds a secret, and there was no key to encrypt it with.
    NotStored,
    /// It was stored as the hash of this variable's value, which has changed since.
    Rotated(String),
    Unpassable,
}

impl MissingValue {
    pub(super) fn word(&self) -> Option<&'static str> {
        match self {
            MissingValue::NeverGiven => Some("never given"),
            MissingValue::Truncated => Some("truncated"),
            MissingValue::NotText => Some("not text"),
            MissingValue::NotStored => Some("not stored"),
            MissingValue::Rotated(_) | MissingValue::Unpassable => None,
        }
    }

    pub(super) fn parse(word: &str) -> Option<MissingValue> {
        let all = [MissingValue::NeverGiven, MissingValue::Truncated, MissingValue::NotText, MissingValue::NotStored];
        all.into_iter().find(|reason| reason.word() == Some(word))
    }

    /// Why the variable `name` can't hold `text`, if it can't.
    pub fn in_variable(name: &str, text: &str) -> Option<MissingValue> {
        (!fits_in_variable(name, text)).then_some(MissingValue::Unpassable)
    }

    pub fn explain(&self) -> String {
        match self {
            MissingValue::NeverGiven => "no script has given that, or not in a form that could be recorded".into(),
            MissingValue::Truncated => "only the start of that was recorded, because of `maxOutput`".into(),
            MissingValue::NotText => "that was not UTF-8, and so was not recorded as it was".into(),
            MissingValue::NotStored => {
                "that holds a secret, and was not stored since WASMCMD_STATE_KEY was not set".into()
            }
            MissingValue::Rotated(variable) => format!(
                "the state has only a hash of the value that {variable} had then. For this run, also export that \
                 value under any other name"
            ),
            MissingValue::Unpassable => "that is over 128 KiB or holds a NUL byte, so no variable can hold it. \
                 Have the script read it from the file $WASMCMD_STATE"
                .into(),
        }
    }
}
