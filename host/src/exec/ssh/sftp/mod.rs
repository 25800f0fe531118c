//! An SFTP client.
//!
//! It is ours because neither library fits. `russh-sftp` 3 holds handles as text, which loses those of AsyncSSH and
//! of a busy OpenSSH. `openssh-sftp-client` 0.15 waits for each write, and adds 17 crates.

mod client;
mod exchange;
mod file_info;
mod packet;

pub use self::client::{OpenMode, Sftp};
pub use self::file_info::{FileInfo, FileKind, FileOwner};
pub use self::packet::MAX_PATH_LEN;
