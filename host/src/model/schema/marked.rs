//! Inputs that may be secret or unknown. Neither type here has `Display` or `Debug`, so a secret
//! can't reach a message unless the code asks for it by name.

use super::declaration::Type;
use super::read::{Given, Input};
use crate::model::value::Value;

/// An input with the marks that any value can have. Use it where code must know whether
/// the input was given, is secret or is unknown; a plain type reads an unknown as left out.
#[derive(Clone, Default)]
pub struct Marked<T> {
    /// The default while it is left out or unknown.
    value: T,
    is_given: bool,
    is_unknown: bool,
    has_unknown: bool,
    is_secret: bool,
    forgotten_variable: Option<String>,
}

impl<T> Marked<T> {
    /// The value, which may be secret. While it is left out or unknown, this is its default.
    pub fn expose(&self) -> &T {
        &self.value
    }

    /// The value, which may be secret, if it was given and is known.
    pub fn known(&self) -> Option<&T> {
        (self.is_given && !self.is_unknown).then_some(&self.value)
    }

    /// Whether it was given, known or not.
    pub fn is_given(&self) -> bool {
        self.is_given
    }

    pub fn is_unknown(&self) -> bool {
        self.is_unknown
    }

    /// Whether it, or anything in it, is unknown.
    pub fn has_unknown(&self) -> bool {
        self.has_unknown
    }

    pub fn is_secret(&self) -> bool {
        self.is_secret
    }

    /// The variable behind a secret in it whose recorded value can no longer be had.
    pub fn forgotten_variable(&self) -> Option<&str> {
        self.forgotten_variable.as_deref()
    }
}

impl<T: Default> From<T> for Marked<T> {
    /// A value that is given, known and not secret.
    fn from(value: T) -> Self {
        Marked { value, is_given: true, ..Marked::default() }
    }
}

impl<T: Input + Default> Input for Marked<T> {
    fn ty() -> Type {
        T::ty()
    }

    fn read(given: Given<'_>) -> Option<Self> {
        let is_given = !given.value.is_null() && !given.is_default;
        Some(Marked {
            value: T::read(given).unwrap_or_default(),
            is_given,
            is_unknown: given.value.is_unknown(),
            has_unknown: given.value.has_unknown(),
            is_secret: is_given && given.is_secret,
            forgotten_variable: given.value.forgotten_variable().map(String::from),
        })
    }
}

/// Text that is secret however it was given, such as a password or a private key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct SecretText(String);

impl SecretText {
    /// The text itself, for the one place that needs it.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl From<String> for SecretText {
    fn from(text: String) -> Self {
        SecretText(text)
    }
}

impl Input for SecretText {
    fn ty() -> Type {
        Type::Text
    }

    /// Empty text reads as left out, which is how programs pass a credential that they don't have.
    fn read(given: Given<'_>) -> Option<Self> {
        Value::to_text(given.value).filter(|text| !text.is_empty()).map(SecretText)
    }
}
