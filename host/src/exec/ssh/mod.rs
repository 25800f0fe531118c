//! Commands and files over SSH.
//!
//! [`Remote`] is the way in. A command goes through `confined` if it has a sandbox, `script` if it has none, or
//! `plain` if the host has no POSIX shell. All of them get their session from the [`Pool`].

mod algorithms;
mod authentication;
mod confined;
mod connection;
mod helper;
mod hop;
mod host_folders;
mod host_key;
mod known_hosts;
mod login;
mod plain;
mod pool;
mod proxy_command;
mod remote;
mod run;
mod script;
mod sftp;
mod shell;
mod ssh_settings;
mod transport;
mod user_config;

pub use self::connection::{Connection, address_of};
pub use self::hop::Hop;
pub use self::host_folders::{CACHE_FOLDERS, FIND_CACHE};
pub use self::host_key::pinned_fingerprint;
pub use self::pool::Pool;
pub use self::remote::Remote;
pub use self::sftp::{FileInfo, FileKind, FileOwner, MAX_PATH_LEN, Opening, Sftp};
pub use self::shell::{GO, RemoteShell, printf, quote};
