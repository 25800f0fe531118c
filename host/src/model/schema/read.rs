//! Reads a checked value as a Rust type.
//!
//! Reading never fails. Check has reported the mistakes, and a stored record must stay usable for
//! its delete, so whatever is unknown or doesn't fit reads as if it were left out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::declaration::{Field, Object, Type};
use super::units;
use crate::model::value::{Asset, Value};

/// A struct whose fields declare inputs or outputs. Derive it:
///
/// ```ignore
/// /// When a failed step is tried again.
/// #[derive(Declared)]
/// #[declared(token = "index:Retry")]
/// pub struct Retry {
///     /// Seconds between attempts.
///     #[field(default = 1.0, bookkeeping)]
///     pub delay: Duration,
/// }
/// ```
///
/// - A key is the field's name in camel case. The constant `Retry::DELAY` holds it.
/// - The first paragraph of each doc comment is what users read.
/// - `#[field(...)]` takes the methods of [`Field`], or `flatten` to include another struct's fields.
/// - `#[declared(...)]` takes the `token` of a struct that is the value of a field, and a `check` of
///   it as a whole.
pub trait Declared: Sized {
    /// The declaration.
    fn object() -> &'static Arc<Object>;

    /// Reads each field from a map.
    fn read_fields(given: Given<'_>) -> Self;

    /// Reads the struct's fields from `value`, and ignores its other keys.
    fn from_value(value: &Value) -> Self {
        Self::read_fields(Given { value, is_secret: value.is_secret(), is_default: false })
    }

    /// The fields, to build a [`Schema`](super::Schema) from.
    fn fields() -> Vec<Field> {
        Self::object().fields.clone()
    }
}

/// A Rust type that a declared field can have.
pub trait Input: Sized {
    /// What users may write for it, unless the field says otherwise.
    fn ty() -> Type;

    /// `None` when the value is left out, is unknown or doesn't fit.
    fn read(given: Given<'_>) -> Option<Self>;
}

/// A value on its way into a struct.
#[derive(Clone, Copy)]
pub struct Given<'a> {
    /// Null when it was left out and has no default.
    pub value: &'a Value,
    /// Whether it, or anything around it, is marked secret.
    pub is_secret: bool,
    /// Whether `value` is the declared default, standing in for one that was left out.
    pub is_default: bool,
}

impl<'a> Given<'a> {
    /// The value, unless it is null or unknown.
    pub fn known(self) -> Option<&'a Value> {
        Some(self.value).filter(|value| !value.is_null() && !value.is_unknown())
    }

    pub fn field<T: Input + Default>(self, key: &str, default: Option<Value>) -> T {
        let own = self.inner(&self.value[key]);
        let default = default.as_ref().map(|value| Given { value, is_secret: false, is_default: true });
        let first = if own.value.is_null() { default.unwrap_or(own) } else { own };
        T::read(first).or_else(|| T::read(default?)).unwrap_or_default()
    }

    fn inner(self, value: &'a Value) -> Given<'a> {
        Given { value, is_secret: self.is_secret || value.is_secret(), is_default: false }
    }
}

/// A number of bytes, which users may write with a unit.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct ByteSize(pub u64);

/// Implements [`Input`] for a type that is read from one value by one function.
macro_rules! plain_input {
    ($rust_type:ty, $declared:expr, $read:expr) => {
        impl Input for $rust_type {
            fn ty() -> Type {
                $declared
            }

            fn read(given: Given<'_>) -> Option<Self> {
                $read(given.value)
            }
        }
    };
}

plain_input!(String, Type::Word, Value::to_text);
plain_input!(bool, Type::Bool, Value::as_bool);
plain_input!(u16, Type::Integer(0, u16::MAX.into()), |value| whole_number(value)?.try_into().ok());
plain_input!(u32, Type::Integer(0, u32::MAX.into()), |value| whole_number(value)?.try_into().ok());
plain_input!(i64, Type::Integer(-1 << 31, 1 << 31), whole_number);
plain_input!(Duration, Type::Seconds, units::duration);
plain_input!(ByteSize, Type::Size, |value| units::size(value).map(ByteSize));
plain_input!(Asset, Type::AssetOrArchive, |value| Value::as_asset(value).cloned());
plain_input!(Value, Type::Any, |value| Some(Value::clone(value)));

fn whole_number(value: &Value) -> Option<i64> {
    value.as_number().map(|number| number as i64)
}

impl<T: Input> Input for Option<T> {
    fn ty() -> Type {
        T::ty()
    }

    fn read(given: Given<'_>) -> Option<Self> {
        Some(T::read(given))
    }
}

impl<T: Input> Input for Vec<T> {
    fn ty() -> Type {
        T::ty().list()
    }

    fn read(given: Given<'_>) -> Option<Self> {
        Some(given.known()?.items().iter().filter_map(|item| T::read(given.inner(item))).collect())
    }
}

impl<T: Input> Input for BTreeMap<String, T> {
    fn ty() -> Type {
        T::ty().map()
    }

    fn read(given: Given<'_>) -> Option<Self> {
        let entries = given.known()?.entries().filter(|(_, value)| !value.is_null());
        Some(entries.filter_map(|(key, value)| Some((key.clone(), T::read(given.inner(value))?))).collect())
    }
}
