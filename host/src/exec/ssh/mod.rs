//! Commands and files over SSH.
//!
//! [`Remote`] is the way in. A command goes through `confined` if it has a sandbox, `script` if it has none, or
//! `plain` if the host has no POSIX shell. All of them get their session from the [`Pool`].

mod algorithms;
mod config;
mod connect;
mod helper;
mod remote;
mod run;
mod sftp;
mod shell;
mod trust;

pub use self::config::connection::{Connection, address_of};
pub use self::connect::pool::Pool;
pub use self::remote::Remote;
pub use self::run::host_folders::{CACHE_FOLDERS, FIND_CACHE};
pub use self::sftp::{FileInfo, FileKind, FileOwner, MAX_PATH_LEN, OpenMode, Sftp};
pub use self::shell::{GO, RemoteShell, printf, quote};
pub use self::trust::hop::Hop;
pub use self::trust::host_key::pinned_fingerprint;
