//! The files that users type: the YAML reader, and the operator's policy.

pub mod policy;
pub mod yaml;
