//! Loads WebAssembly components and asks them about a change.
//!
//! [`Plugins::load`] turns a [`Source`] into a [`Plugin`], and [`Plugin::diff`] calls it.

#[allow(missing_docs, reason = "generated from the WIT file, which documents the interface")]
mod bindings;
mod cache;
mod call;
mod compiling;
mod describe;
mod docker_login;
mod download;
mod download_terms;
mod guest;
mod http_client;
mod loader;
mod question;
mod registry;
mod runtime;
mod size_limit;
mod source;

pub use self::bindings::WIT;
pub use self::bindings::wasmcmd::plugin::types as wit;
pub use self::cache::{cache_folder, default_cache_folder};
pub use self::call::Plugin;
pub use self::describe::{Description, describe};
pub use self::download::fetch_file;
pub use self::download_terms::{DownloadTerms, SourceCeiling};
pub use self::http_client::agent_settings;
pub use self::loader::Plugins;
pub use self::question::{Allowed, CallLimits, Question};
pub use self::registry::{ArtifactType, push};
pub use self::source::{Source, normal_digest};
