//! The provider: the only way in to a resource's lifecycle, for every front end.
//!
//! | Call | Does |
//! |---|---|
//! | [`Provider::configure`] | Takes the resource types, the defaults and the policies |
//! | [`Provider::check`] | Completes inputs, and finds their mistakes |
//! | [`Provider::plan`] | Asks the deciders and the guards about a create, an update or a delete |
//! | [`Provider::apply`] | Carries out a [`Plan`] |
//! | [`Provider::read`] | Looks for drift |
//! | [`Provider::import`] | Adopts a thing that exists already |
//! | [`Provider::call`], [`Provider::run`] | Run a function, or a program in its sandbox |
//! | [`Provider::identify`] | Says which thing a record stands for |
//!
//! The policy, the guards, the identity check and masking happen inside these calls. Beneath them lies a [`Kind`],
//! whose steps take a [`Scope`]. Only this module can make one, so no front end can reach a step on its own.

mod apply;
mod call;
mod check;
mod comparison;
pub mod identify;
mod identity;
mod import;
mod kind;
mod live;
mod plan;
mod read;
pub mod record;
mod recovery;
mod resource_type;
pub mod scope;
pub mod script;

use std::sync::Arc;
use std::time::Duration;

pub use async_trait::async_trait;

pub use self::apply::{Applied, ApplyRequest, Deleted, Failure, Mode};
pub use self::call::RunRequest;
pub use self::check::CheckRequest;
pub use self::comparison::Comparison;
pub use self::identity::{DeleteTarget, Identity, IdentityIndex, Machine, Sameness};
pub use self::import::{ImportRequest, Imported};
pub use self::kind::{Abilities, Kind, Lookup, Pass};
pub use self::live::LiveResource;
pub use self::plan::decision::Decision;
pub use self::plan::order::{Order, Precheck};
pub use self::plan::outline::Outline;
pub use self::plan::predecessor::Predecessor;
pub use self::plan::{DeleteRequest, Plan, PlanRequest, Replaces, UpdateRequest};
pub use self::read::{ReadRequest, ReadResponse};
pub use self::record::interrupted::Interrupted;
pub use self::record::{Import, Record};
pub use self::resource_type::{Registry, ResourceType, Traits};
pub use self::scope::Scope;
pub use self::scope::control_files::MANIFEST;
pub use self::scope::credentials::credentials_in;
pub use self::scope::naming::{GENERATED_ID, NameSource, generated_name};
pub use self::scope::options::FrontendOptions;
pub use self::scope::services::{DEFAULT_STATE, Services};
pub use self::script::text::ScriptText;
use crate::config::policy::Policy;
pub use crate::decide::Subject;
use crate::model::Value;
use crate::output::Log;

/// A configured provider. Every error that its calls return is masked.
pub struct Provider {
    services: Arc<Services>,
    config: Config,
}

/// What a front end settles before it asks about any resource.
#[derive(Default)]
pub struct Config {
    pub types: Registry,
    /// Merged into each resource's inputs by [`Provider::check`].
    pub defaults: Value,
    /// Every one of them applies.
    pub policies: Vec<Policy>,
    pub options: FrontendOptions,
}

#[derive(Clone)]
pub struct Resource {
    pub ty: Arc<ResourceType>,
    pub subject: Subject,
    /// What tells it from every other resource of the deployment.
    pub address: String,
    /// The address less the type, so that it stays when the type changes.
    pub key: String,
    /// The [credentials](credentials_in) that the program gives it now. `read` and `delete` get these in place of the
    /// recorded ones, which may have been revoked.
    pub credentials: Value,
    /// Bounds the whole call, retries included.
    pub timeout: Option<Duration>,
    pub log: Log,
}

impl Resource {
    /// A resource whose name is its address.
    pub fn new(ty: &Arc<ResourceType>, name: &str, project: &str, stack: &str, log: Log) -> Resource {
        let kind = ty.schema.token().into();
        Resource {
            ty: ty.clone(),
            subject: Subject { kind, name: name.into(), project: project.into(), stack: stack.into() },
            address: name.into(),
            key: name.into(),
            credentials: Value::Null,
            timeout: None,
            log,
        }
    }
}

impl Provider {
    pub fn configure(services: Arc<Services>, config: Config) -> Provider {
        Provider { services, config }
    }

    pub fn config(&self) -> &Config {
        &self.config
    }

    pub fn services(&self) -> &Services {
        &self.services
    }
}
