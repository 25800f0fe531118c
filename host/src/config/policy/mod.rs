//! The operator's ceiling on commands, plugins, SSH and secrets.

mod ceiling;
mod file;
#[cfg(test)]
mod tests;

pub use self::ceiling::Policy;
pub use self::file::PolicyFile;
