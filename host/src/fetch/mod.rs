//! Gets plugins, packages and other files from a path, a web server or an OCI registry, and caches them.

pub mod cache;
mod docker_login;
mod download;
mod http_client;
pub mod limits;
mod registry;
mod size_limit;
pub mod source;

pub use self::cache::{cache_folder, default_cache_folder};
pub use self::download::fetch_file;
pub use self::http_client::{agent_settings, send_request};
pub use self::limits::{DownloadLimits, SourceCeiling};
pub use self::registry::{Artifact, push};
pub use self::source::{Source, normal_digest};
