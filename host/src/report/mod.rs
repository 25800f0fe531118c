//! What a step tells the user while it runs, and the operator afterwards. No secret gets through.

pub mod audit;
pub mod mask;

use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use self::mask::Secrets;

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

#[derive(Debug)]
pub struct Message {
    pub level: Level,
    /// One or more lines, without the last newline.
    pub text: String,
    _room: Option<OwnedSemaphorePermit>,
}

/// The log of one resource's step.
#[derive(Clone)]
pub struct Log {
    messages: mpsc::UnboundedSender<Message>,
    room: Arc<Semaphore>,
    secrets: Arc<Mutex<Secrets>>,
}

impl Log {
    pub fn open() -> (Log, mpsc::UnboundedReceiver<Message>) {
        let (messages, receiver) = mpsc::unbounded_channel();
        (Log { messages, room: Arc::new(Semaphore::new(MAX_BACKLOG as usize)), secrets: Arc::default() }, receiver)
    }

    /// The values that are masked in this log.
    pub fn secrets(&self) -> MutexGuard<'_, Secrets> {
        lock(&self.secrets)
    }

    pub fn mask(&self, text: &str) -> String {
        self.secrets().mask(text)
    }

    pub fn info(&self, text: impl AsRef<str>) {
        self.say(Level::Info, text.as_ref());
    }

    pub fn warn(&self, text: impl AsRef<str>) {
        self.say(Level::Warning, text.as_ref());
    }

    pub fn status(&self, text: impl AsRef<str>) {
        self.say(Level::Status, text.as_ref());
    }

    fn say(&self, level: Level, text: &str) {
        _ = self.messages.send(Message { level, text: self.mask(text), _room: None });
    }

    /// A command's output, already masked.
    pub async fn output(&self, level: Level, text: String) {
        let len = u32::try_from(text.len() + size_of::<Message>()).map_or(MAX_BACKLOG, |len| len.min(MAX_BACKLOG));
        let room = self.room.clone().acquire_many_owned(len).await.ok();
        _ = self.messages.send(Message { level, text, _room: room });
    }
}

/// Locks state that stays consistent even if a holder panicked.
pub fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
