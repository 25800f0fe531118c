//! The log of one resource's step, which a front end shows as it comes.

use std::sync::{Arc, Mutex, MutexGuard};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use super::diagnostics;
use super::mask::Secrets;
use crate::model::Value;
use crate::support::background::lock;

/// How much output may wait to be shown before the command is made to wait instead.
const MAX_BACKLOG: u32 = 8 << 20;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Level {
    Stdout,
    Stderr,
    /// Progress, which the next message outdates.
    Status,
    Info,
    Warning,
}

/// One entry of a [`Log`], already masked.
#[derive(Debug)]
pub struct Message {
    pub level: Level,
    /// One or more lines, without the last newline.
    pub text: String,
    /// Its share of the backlog, given back when it has been shown.
    _room: Option<OwnedSemaphorePermit>,
}

#[derive(Clone)]
pub struct Log {
    messages: mpsc::UnboundedSender<Message>,
    room: Arc<Semaphore>,
    secrets: Arc<Mutex<Secrets>>,
}

impl Log {
    /// A log, and the end from which its messages are taken.
    pub fn open() -> (Log, mpsc::UnboundedReceiver<Message>) {
        let (messages, receiver) = mpsc::unbounded_channel();
        (Log { messages, room: Arc::new(Semaphore::new(MAX_BACKLOG as usize)), secrets: Arc::default() }, receiver)
    }

    /// A log with the same secrets, whose messages go nowhere.
    pub fn quiet(&self) -> Log {
        Log { secrets: self.secrets.clone(), ..Log::open().0 }
    }

    pub fn secrets(&self) -> MutexGuard<'_, Secrets> {
        lock(&self.secrets)
    }

    /// Masks more values from now on, here and in the diagnostics.
    pub fn hide(&self, learn: impl FnOnce(&mut Secrets)) {
        let mut secrets = self.secrets();
        learn(&mut secrets);
        diagnostics::hide(&secrets);
    }

    pub fn mask(&self, text: &str) -> String {
        self.secrets().mask(text)
    }

    /// Says something that the user should know.
    /// `value`, with each text in it masked. Half a secret can't be, so this comes before anything cuts it.
    pub fn mask_value(&self, value: &Value) -> Value {
        let mut masked = value.clone();
        masked.edit_all(&mut |each| {
            if let Value::Text(text) = each {
                *text = self.mask(text);
            }
        });
        masked
    }

    pub fn info(&self, text: impl AsRef<str>) {
        self.say(Level::Info, text.as_ref());
    }

    /// Says something that the user should act on.
    pub fn warn(&self, text: impl AsRef<str>) {
        self.say(Level::Warning, text.as_ref());
    }

    pub fn status(&self, text: impl AsRef<str>) {
        self.say(Level::Status, text.as_ref());
    }

    fn say(&self, level: Level, text: &str) {
        _ = self.messages.send(Message { level, text: self.mask(text), _room: None });
    }

    /// Passes on a command's output, which is already masked. Waits while too much is unshown.
    pub async fn output(&self, level: Level, text: String) {
        let len = u32::try_from(text.len() + size_of::<Message>()).map_or(MAX_BACKLOG, |len| len.min(MAX_BACKLOG));
        let room = self.room.clone().acquire_many_owned(len).await.ok();
        _ = self.messages.send(Message { level, text, _room: room });
    }
}
