//! The data that every other part shares: values, their declarations, and errors.

pub mod digest;
pub mod error;
pub mod schema;
pub mod value;

pub use self::error::{Cause, Context, Error, Loss, Mistake, Result, list_mistakes, suggest};
pub(crate) use self::error::{bail, error};
pub use self::schema::{Completeness, Declared, Field, Input, Marked, Object, Role, Schema, Type, comparable, conform};
pub use self::value::{Asset, Change, Content, Path, Secrecy, Secret, Value};
