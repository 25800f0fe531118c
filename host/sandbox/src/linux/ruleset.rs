//! The Landlock rules for a command, which serve the next one too if its grants are the same.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use super::checked;
use super::sighting::Sighting;
use crate::defaults::{self, Defaults};

/// The newest ABI whose rights are used, so that a newer kernel or crate can't change the sandbox.
/// What later ones add, Unix sockets and UDP, the seccomp filter covers on every kernel.
const NEWEST_USED: u32 = 6;
/// A rule outlives the private folder that it was for, so after this many the ruleset is built afresh.
const MAX_SCRATCHES: usize = 32;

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
    checked(unsafe { libc::syscall(libc::SYS_landlock_restrict_self, ruleset.as_raw_fd(), 0) }).map(drop)
}

/// Everything that a ruleset is built from, but for the command's private folder.
#[derive(PartialEq)]
pub struct Wanted {
    pub abi: u32,
    pub open_network: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// Where a command could have left a link.
    pub untrusted: Vec<PathBuf>,
}

#[derive(Default)]
pub struct Rulesets {
    defaults: Option<(Sighting, Defaults)>,
    last: Option<Rules>,
}

impl Rulesets {
    /// Rules hold files, not names, so the last ruleset is used only while each name leads where it did.
    pub fn provide(&mut self, wanted: Wanted, scratch: &Path) -> io::Result<Arc<OwnedFd>> {
        let current = self.defaults.take().filter(|(sighting, _)| sighting.is_current());
        let last = self.last.take().filter(|last| current.is_some() && last.can_serve(&wanted, scratch));
        let (sighting, defaults) = current.unwrap_or_else(|| {
            let defaults = Defaults::look_up();
            (Sighting::of_listings(defaults.holders()), defaults)
        });
        let rules = self.last.insert(last.map_or_else(|| Rules::build(wanted, &defaults), Ok)?);
        self.defaults = Some((sighting, defaults));
        if rules.scratches.last().is_none_or(|last| last != scratch) {
            rules.allow(scratch, rules.writing())?;
            rules.scratches.push(scratch.into());
        }
        Ok(rules.handle.clone())
    }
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
    wanted: Wanted,
    granted: Sighting,
    /// The private folders that it has a rule for.
    scratches: Vec<PathBuf>,
    level: ABI,
    ruleset: RulesetCreated,
    handle: Arc<OwnedFd>,
}

impl Rules {
    fn build(wanted: Wanted, defaults: &Defaults) -> io::Result<Rules> {
        let level = ABI::from(wanted.abi.min(NEWEST_USED) as i32);
        let ruleset = create(wanted.abi, level, wanted.open_network).map_err(io::Error::other)?;
        let handle = Option::<OwnedFd>::from(ruleset.try_clone()?);
        let handle = Arc::new(handle.ok_or_else(|| io::Error::other("the kernel made no ruleset"))?);
        let with_devices = |paths: &[PathBuf], devices: &[&str]| {
            [paths.to_vec(), devices.iter().map(PathBuf::from).collect()].concat()
        };
        let read = [defaults.readable(&wanted.untrusted), with_devices(&wanted.read, defaults::READ_DEVICES)].concat();
        let write = with_devices(&wanted.write, defaults::WRITE_DEVICES);
        let granted = Sighting::of_files(wanted.read.iter().chain(&wanted.write).cloned());
        let mut rules = Rules { wanted, granted, scratches: Vec::new(), level, ruleset, handle };
        read.iter().try_for_each(|path| rules.allow(path, AccessFs::from_read(level)))?;
        write.iter().try_for_each(|path| rules.allow(path, rules.writing()))?;
        Ok(rules)
    }

    fn can_serve(&self, wanted: &Wanted, scratch: &Path) -> bool {
        self.wanted == *wanted
            && self.scratches.len() < MAX_SCRATCHES
            && self.granted.is_current()
            && self.scratches.last().is_none_or(|folder| folder == scratch || !folder.exists())
    }

    fn writing(&self) -> BitFlags<AccessFs> {
        AccessFs::from_all(self.level) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
    }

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
