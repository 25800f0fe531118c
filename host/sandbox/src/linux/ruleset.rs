//! The Landlock rules for one command.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use crate::defaults;

/// The newest ABI whose rights are used, so that a newer kernel or crate can't change the sandbox.
/// What later ones add, Unix sockets and UDP, the seccomp filter covers on every kernel.
const NEWEST_USED: u32 = 6;

/// The kernel's Landlock version, or 0 without Landlock.
pub fn landlock_abi() -> u32 {
    const QUERY_VERSION: u32 = 1;
    // SAFETY: with this flag the call reads no memory and creates nothing.
    let version = unsafe { libc::syscall(libc::SYS_landlock_create_ruleset, 0usize, 0usize, QUERY_VERSION) };
    u32::try_from(version).unwrap_or(0)
}

/// Confines the calling thread. It allocates nothing, so it may run between `clone` and `execve`.
pub fn enforce(ruleset: &OwnedFd) -> io::Result<()> {
    rustix::thread::set_no_new_privs(true)?;
    // SAFETY: the call takes no pointers.
    match unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

pub fn build(
    abi: u32,
    read: &[PathBuf],
    write: &[PathBuf],
    untrusted: &[PathBuf],
    open_network: bool,
) -> io::Result<OwnedFd> {
    let level = ABI::from(abi.min(NEWEST_USED) as i32);
    let mut rules = Rules { ruleset: create(abi, level, open_network).map_err(io::Error::other)?, level };
    let reading = AccessFs::from_read(level);
    let writing = AccessFs::from_all(level) & !(AccessFs::MakeChar | AccessFs::MakeBlock);
    for path in defaults::readable(untrusted).iter().chain(read) {
        rules.allow(path, reading)?;
    }
    for device in defaults::READ_DEVICES {
        rules.allow(Path::new(device), reading)?;
    }
    for path in write.iter().map(PathBuf::as_path).chain(defaults::WRITE_DEVICES.iter().map(Path::new)) {
        rules.allow(path, writing)?;
    }
    Option::<OwnedFd>::from(rules.ruleset).ok_or_else(|| io::Error::other("the kernel made no ruleset"))
}

fn create(abi: u32, level: ABI, open_network: bool) -> Result<RulesetCreated, landlock::RulesetError> {
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(level))?;
    if abi >= 4 && !open_network {
        // A second lock: granted connections are made by the supervisor, never by the command.
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if abi >= 6 {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    ruleset.create()
}

struct Rules {
    ruleset: RulesetCreated,
    level: ABI,
}

impl Rules {
    /// `path` is already resolved, so a link in it now was swapped in since.
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let handle = match rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(handle) => handle,
            // Leaving out a rule only grants less.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => return Ok(()),
            Err(error) => return Err(io::Error::other(format!("{}: {error}", path.display()))),
        };
        let is_folder = rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(&handle)?.st_mode).is_dir();
        let rights = if is_folder { rights } else { rights & AccessFs::from_file(self.level) };
        (&mut self.ruleset).add_rule(PathBeneath::new(handle, rights)).map(drop).map_err(io::Error::other)
    }
}
