//! Tells the user how far a long transfer has got, and ends one that was stopped.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use crate::exec::ssh::Remote;
use crate::model::schema::units::show_size;
use crate::model::{Result, bail};
use crate::support::background::lock;

const INTERVAL: Duration = Duration::from_secs(2);

pub struct Progress<'a> {
    remote: Remote<'a>,
    /// `sent` or `fetched`.
    verb: &'static str,
    total: u64,
    /// How many have gone, and when that was last said.
    done: Mutex<(u64, Instant)>,
}

impl<'a> Progress<'a> {
    pub fn new(remote: Remote<'a>, verb: &'static str, total: u64) -> Self {
        Progress { remote, verb, total, done: Mutex::new((0, Instant::now())) }
    }

    /// Counts `len` more bytes. Fails if the transfer must end.
    pub fn advance(&self, len: usize) -> Result<()> {
        if self.remote.stop.is_cancelled() {
            bail!("it was stopped");
        }
        let (done, shown) = &mut *lock(&self.done);
        *done += len as u64;
        if shown.elapsed() > INTERVAL {
            *shown = Instant::now();
            let so_far = show_size(self.total.min(*done));
            let total = show_size(self.total);
            self.remote.log.status(format!("{} {so_far} of {total}", self.verb));
        }
        Ok(())
    }
}
