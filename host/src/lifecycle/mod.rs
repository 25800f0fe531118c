//! What every kind of resource shares, written once for both front ends: defaults, the policy,
//! deciders, masking, the audit log, time limits and retries.
//!
//! A front end finds a kind in the [`Registry`] and calls a [`Resource`]. That does the shared part
//! of each step, and hands the rest to the [`Kind`], which works through a [`Scope`].

pub mod attempt;
mod audit;
mod check;
mod credentials;
mod deciders;
mod decision;
mod defaults;
mod diff;
mod frame;
pub mod grants;
mod guards;
mod kind;
mod naming;
pub mod observation;
mod outline;
mod reading;
mod record;
mod registry;
mod resource;
pub mod run;
mod saved_case;
mod scope;
mod script_runner;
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

pub use self::credentials::credentials_in;
pub use self::decision::Decision;
pub use self::frame::Framing;
pub use self::kind::{Footprint, Kind, LifeStage, Pass};
pub use self::naming::{GENERATED_ID, NameSource, generated_name};
pub use self::outline::Outline;
pub use self::record::Record;
pub use self::registry::{Registered, Registry};
pub use self::resource::Resource;
pub use self::scope::Scope;
pub use self::services::Services;
pub use self::settle::Deleted;
pub use self::setup::{Setup, Terms};
pub use self::unsettled::Unsettled;
pub use crate::decide::Subject;
