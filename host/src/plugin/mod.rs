//! Loads WebAssembly components and asks them about a change.
//!
//! [`Plugins::load`] turns a [`Source`](crate::fetch::Source) into a [`Plugin`], and [`Plugin::diff`] calls it.

mod bindings;
pub mod bounded;
mod call;
mod compiling;
pub mod describe;
mod guest;
mod loader;
mod question;
mod runtime;

pub use self::bindings::WIT;
pub use self::bindings::wasmcmd::plugin::types as wit;
pub use self::call::Plugin;
pub use self::describe::describe;
pub use self::loader::Plugins;
pub use self::question::{Allowed, CallLimits, Question};
