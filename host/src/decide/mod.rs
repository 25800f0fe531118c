//! Changes in, one verdict out.

mod component;
mod decider;
mod input;
pub mod merge;
mod plan;
mod rules;
pub mod script;
#[cfg(test)]
mod tests;

pub use self::component::PluginDecider;
pub use self::decider::{Decider, Method, Owner, ScriptRunner, decide, refusals};
pub use self::input::{ClassifiedChange, DecisionInput, InText, Subject, Visibility};
pub use self::merge::{DEFAULT_DECIDER, Verdict, merge};
pub use self::plan::Plan;
pub use self::rules::Rules;
pub use crate::inputs::Action;
