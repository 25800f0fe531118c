//! The inputs that mean the same for every kind of resource, each declared once as a struct.
//!
//! A kind builds its schema from the groups that it wants, and the provider acts on a group
//! wherever it finds one: a kind with [`Deciding`] has deciders, and one with [`RemoteAccess`] is remote.

mod action;
mod attempts;
mod binding;
mod comparing;
mod connection;
mod deciding;
mod globs;
mod naming;
mod running;
mod sandbox;
mod scripts;
mod settings;
mod slot;

pub use self::action::Action;
pub use self::attempts::{Attempts, Retry};
pub use self::binding::{Binding, RequestRule};
pub use self::comparing::{CompareMode, Comparing, Format};
pub use self::connection::{ConnectionInput, Login, ProxyInput, RemoteAccess};
pub use self::deciding::{
    Compiler, DeciderInput, Deciding, Digest, NamedUpdates, Occasion, PluginGrants, PluginLimits,
};
pub use self::globs::Globs;
pub use self::naming::Naming;
pub use self::running::{Logging, Observations, Running, SecretOutputs, Shell, Stability, Streams, Terminal};
pub use self::sandbox::{CommandLimits, Sandbox};
pub use self::scripts::Scripts;
pub use self::settings::{ProviderSettings, defaults_object, provider_object};
pub use self::slot::{Piece, Slot};
