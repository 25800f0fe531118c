//! The data that every other part shares: values, their declarations, and errors.

pub mod digest;
pub mod error;
pub mod schema;
pub mod value;
