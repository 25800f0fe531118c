//! Drives the real programs: wasmcmd, the Pulumi CLI and OpenSSH. `make test` builds what they need.

mod binaries;
#[path = "../fuzz/targets.rs"]
pub mod fuzz;
pub mod gitea;
pub mod https;
pub mod postgres;
pub mod private_network;
mod project;
pub mod registry;
pub mod rpc;
pub mod s3;
pub mod servers;
pub mod sshd;
mod stack;
pub mod stores;

use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

pub use binaries::bin_folder;
pub use project::{Project, Run};
pub use stack::Stack;

/// `WASMCMD_TEST_REPO` names a copy, for a user who can't read this one.
pub fn repo(relative: &str) -> PathBuf {
    let own = || Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("");
    std::env::var_os("WASMCMD_TEST_REPO").map_or_else(own, PathBuf::from).join(relative)
}

pub fn guest(name: &str) -> String {
    let path = repo(&format!("target/guests/{name}.wasm"));
    assert!(path.exists(), "{} is missing: run `make test`", path.display());
    path.display().to_string()
}

/// Waits for something that must happen. The limit only keeps a failure from hanging.
#[track_caller]
pub fn eventually(what: &str, mut happened: impl FnMut() -> bool) {
    let started = Instant::now();
    while !happened() {
        assert!(started.elapsed() < Duration::from_secs(60), "never happened: {what}");
        std::thread::sleep(Duration::from_millis(20));
    }
}

pub fn is_running(id: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{}/stat", id.trim())).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn signal(id: impl ToString, signal: rustix::process::Signal) {
    _ = rustix::process::kill_process(
        rustix::process::Pid::from_raw(id.to_string().trim().parse().unwrap()).unwrap(),
        signal,
    );
}

/// A process that a test started, which ends with it.
pub struct Started(pub std::process::Child);

impl Drop for Started {
    fn drop(&mut self) {
        _ = self.0.kill();
        _ = self.0.wait();
    }
}
