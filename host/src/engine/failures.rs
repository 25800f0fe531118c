//! The failures that a run has gone on after.

use crate::model::{Error, Result};

/// Each with the name of its resource, which its words have too.
#[derive(Clone, Default)]
pub struct Failures(Vec<(String, Error)>);

impl Failures {
    pub fn add(&mut self, name: &str, error: Error) {
        self.0.push((name.into(), error));
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| name.as_str())
    }

    /// Fails with all of them, if there are any.
    pub fn into_result(self) -> Result<()> {
        self.0.into_iter().map(|(_, error)| error).reduce(Error::advise).map_or(Ok(()), Err)
    }
}
