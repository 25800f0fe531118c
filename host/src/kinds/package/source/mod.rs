//! A package's files: where they come from, and the part that is stored with a stack.

mod archive;
pub mod bundle;
pub mod definition;
pub mod origin;
