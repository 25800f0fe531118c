//! What every kind of resource shares, written once for both front ends: defaults, the policy,
//! deciders, masking, the audit log, time limits and retries.
//!
//! A front end finds a kind in the [`Registry`] and calls a [`Resource`]. That does the shared part
//! of each step, and hands the rest to the [`Kind`], which works through a [`Scope`].

mod apply;
mod check;
pub mod identify;
mod identity;
mod kind;
mod live;
mod plan;
mod read;
pub mod record;
mod recovery;
mod registry;
pub mod resource;
pub mod scope;
pub mod script;
#[cfg(test)]
mod tests;

pub use async_trait::async_trait;

pub use self::apply::create::Predecessor;
pub use self::identity::{DeleteTarget, Identity, IdentityIndex, Machine, Sameness};
pub use self::kind::{Kind, LifeStage, Pass};
pub use self::live::LiveResource;
pub use self::plan::decision::Decision;
pub use self::plan::order::{Order, Precheck};
pub use self::plan::outline::Outline;
pub use self::record::Record;
pub use self::record::interrupted::Interrupted;
pub use self::recovery::Deleted;
pub use self::registry::{Registered, Registry};
pub use self::resource::Resource;
pub use self::scope::Scope;
pub use self::scope::control_files::MANIFEST;
pub use self::scope::credentials::credentials_in;
pub use self::scope::frame::Framing;
pub use self::scope::naming::{GENERATED_ID, NameSource, generated_name};
pub use self::scope::options::{FrontendOptions, Setup};
pub use self::scope::services::{DEFAULT_STATE, STATE_SUFFIXES, Services};
pub use self::script::text::ScriptText;
pub use crate::decide::Subject;
