//! Runs a command, here or over SSH, and collects its output.

pub mod broker;
mod capture;
mod executor;
mod job;
mod local;
mod package_files;
pub mod ssh;
mod supervised;

pub use self::capture::{Capture, Captured, Shown, last_lines};
pub use self::executor::{Executor, Place};
pub use self::job::{Job, Sink, Stdin};
pub use self::local::SUPERVISE_ARGUMENT;
pub use self::package_files::{PackageFile, PackageFiles};
