//! What every kind of resource shares, written once for both front ends: defaults, the policy,
//! deciders, masking, the audit log, time limits and retries.
//!
//! A front end finds a kind in the [`Registry`] and calls a [`Resource`]. That does the shared part
//! of each step, and hands the rest to the [`Kind`], which works through a [`Scope`].

pub mod attempt;
mod audit;
mod check;
mod control_files;
mod credentials;
mod deciders;
mod decision;
mod defaults;
mod deleting;
mod diff;
mod frame;
pub mod grants;
mod guards;
mod host_keys;
pub mod identify;
mod identity;
mod kind;
mod live;
pub mod missing;
mod naming;
pub mod observation;
mod order;
mod outline;
mod reading;
mod record;
mod registry;
mod replacing;
mod resource;
pub mod run;
mod saved_case;
mod scope;
mod script_runner;
mod script_text;
mod secret_outputs;
mod secrets;
mod services;
mod settle;
mod setup;
mod stable_outputs;
#[cfg(test)]
mod tests;
pub mod unconfined;
mod unsettled;

pub use async_trait::async_trait;

pub use self::control_files::MANIFEST;
pub use self::credentials::credentials_in;
pub use self::decision::Decision;
pub use self::frame::Framing;
pub use self::identity::{DeleteTarget, Identity, IdentityIndex, Machine, Sameness};
pub use self::kind::{Kind, LifeStage, Pass};
pub use self::live::LiveResource;
pub use self::naming::{GENERATED_ID, NameSource, generated_name};
pub use self::order::{Order, Precheck};
pub use self::outline::Outline;
pub use self::record::Record;
pub use self::registry::{Registered, Registry};
pub use self::replacing::Predecessor;
pub use self::resource::Resource;
pub use self::scope::Scope;
pub use self::script_text::ScriptText;
pub use self::services::{DEFAULT_STATE, STATE_SUFFIXES, Services};
pub use self::settle::Deleted;
pub use self::setup::{Setup, Terms};
pub use self::unsettled::Unsettled;
pub use crate::decide::Subject;
