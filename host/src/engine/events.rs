//! What the engine tells its front end, and asks of it.

use std::time::Duration;

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc::UnboundedReceiver;

use super::step::Step;
use crate::model::Error;
use crate::output::Message;
use crate::provider::{Deleted, ReadResponse, Record, ResourceType};

pub enum Event<'a> {
    Warning(String),
    /// An earlier run didn't see this operation to its end.
    Interrupted {
        name: &'a str,
        operation: &'a str,
    },
    /// The run that holds the state's lock is in this operation.
    Running {
        name: &'a str,
        operation: &'a str,
    },
    /// A create may have made a thing that no command of ours may delete.
    NeedsManualCleanup {
        name: &'a str,
    },
    Refreshed {
        name: &'a str,
        ty: &'a ResourceType,
        found: &'a ReadResponse,
    },
    /// A refresh couldn't read this resource.
    NotRefreshed {
        name: &'a str,
        ty: &'a ResourceType,
        error: &'a Error,
    },
    /// The provisional step at `index` has been planned again, now that the earlier ones have run.
    Replanned {
        index: usize,
        before: &'a Step,
        now: &'a Step,
    },
    /// One operation of a step begins. `progress` is the step's number, and how many there are.
    Started {
        name: &'a str,
        operation: &'a str,
        progress: Option<(usize, usize)>,
    },
    /// That operation has succeeded. `deleted` is its outcome, if it was a delete.
    Finished {
        elapsed: Duration,
        deleted: Option<&'a Deleted>,
    },
    /// The step at `index` has ended, with the record that it left, if any.
    StepEnded {
        index: usize,
        step: &'a Step,
        outcome: Result<Option<&'a Record>, &'a Error>,
    },
}

pub trait Observer {
    fn notify(&self, event: Event<'_>);

    /// Takes the log of the resource `name` as it comes, until it ends.
    fn follow<'a>(&'a self, name: &'a str, messages: UnboundedReceiver<Message>) -> LocalBoxFuture<'a, ()>;

    fn can_ask(&self) -> bool {
        false
    }

    fn ask(&self, _question: String) -> LocalBoxFuture<'_, bool> {
        Box::pin(async { false })
    }
}
