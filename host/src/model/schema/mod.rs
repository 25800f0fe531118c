//! How inputs are declared, and all that follows from a declaration: checking a value, reading it
//! as a struct, comparing two, and the JSON Schemas.

mod compare;
pub mod conform;
pub mod declaration;
mod filled;
pub mod json_schema;
mod marked;
mod read;
mod review;
#[cfg(test)]
mod tests;
pub mod units;

pub use wasmcmd_derive::Declared;

pub use self::compare::{comparable, inputs_of};
pub use self::conform::{Completeness, conform, conform_among};
pub use self::declaration::{Field, Flags, Object, Role, Schema, Type, Validator};
pub use self::filled::{DEFAULTS_KEY, filled_keys, note_filled, without_filled_lists};
pub use self::marked::{Marked, SecretText};
pub use self::read::{ByteSize, Declared, Given, Input};
