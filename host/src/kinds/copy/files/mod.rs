//! The three ways to a machine's files: SFTP, a shell for a host without it, and this machine's own calls.

mod interface;
mod local;
mod nameless;
mod pace;
mod scripts;
mod sftp;
mod shell;
mod tar_stream;

pub use self::interface::{Batch, Files, Listing, MAX_ENTRIES};
pub use self::local::LocalFiles;
pub use self::scripts::look_up_owner;
use crate::exec::ssh::Remote;
use crate::model::Result;

pub async fn of_host<'a>(remote: Remote<'a>) -> Result<Box<dyn Files + 'a>> {
    Ok(match remote.sftp().await? {
        Some(sftp) => Box::new(sftp::SftpFiles::new(remote, sftp)),
        None => Box::new(shell::ShellFiles::open(remote).await?),
    })
}
