//! The Landlock rules for a command, which serve the next one too if its grants are the same.

pub mod denied_paths;
pub mod preallocated;
mod stamps;

use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use landlock::{
    ABI, Access, AccessFs, AccessNet, BitFlags, CompatLevel, Compatible, PathBeneath, Ruleset, RulesetAttr,
    RulesetCreated, RulesetCreatedAttr, Scope,
};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;

use self::denied_paths::DeniedPaths;
use self::preallocated::PreallocatedInodes;
use self::stamps::PathStamps;
use super::errors::checked;
use super::own_terminals::SpareTerminals;
use crate::grants::defaults::{self, DefaultPaths};
use crate::grants::read_only::ReadOnlyPaths;
use crate::paths;

/// The newest ABI whose rights are used, so that a newer kernel or crate can't change the sandbox.
/// What later ones add, Unix sockets and UDP, the seccomp filter covers on every kernel.
const NEWEST_USED: u32 = 6;
/// How many private folders one ruleset serves before it is built afresh. A rule can't be removed, so each
/// folder leaves one behind.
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

/// A ruleset under which a socket's file can be made only beneath `folder`.
pub fn for_socket_in(folder: impl AsFd) -> io::Result<OwnedFd> {
    let build = || {
        let ruleset = Ruleset::default().set_compatibility(CompatLevel::HardRequirement);
        ruleset.handle_access(AccessFs::MakeSock)?.create()?.add_rule(PathBeneath::new(folder, AccessFs::MakeSock))
    };
    Option::<OwnedFd>::from(build().map_err(io::Error::other)?)
        .ok_or_else(|| io::Error::other("the kernel made no ruleset"))
}

/// Everything that a ruleset is built from, but for the command's private folder.
#[derive(PartialEq)]
pub struct RulesetSpec {
    /// The Landlock version to use.
    pub abi: u32,
    pub open_network: bool,
    pub read: Vec<PathBuf>,
    pub write: Vec<PathBuf>,
    /// The folders in which a command could have left a link.
    pub untrusted: Vec<PathBuf>,
    /// What is held back from every grant.
    pub denied_paths: DeniedPaths,
    /// What no write grant lets it change.
    pub read_only: ReadOnlyPaths,
}

/// The last command's ruleset and the default paths, kept because both are slow to make.
#[derive(Default)]
pub struct RulesetCache {
    defaults: Option<(PathStamps, DefaultPaths)>,
    last: Option<BuiltRuleset>,
}

impl RulesetCache {
    /// Returns a ruleset for `spec` that also lets the command write `scratch`, `preallocated` and `terminals`, and the
    /// grants that had to be split.
    ///
    /// A Landlock rule is tied to a file, not to its name, so the last ruleset is used again only while each
    /// path still leads to the same file.
    pub fn provide(
        &mut self,
        spec: RulesetSpec,
        scratch: &Path,
        preallocated: &PreallocatedInodes,
        terminals: &SpareTerminals,
    ) -> io::Result<(Arc<OwnedFd>, Vec<PathBuf>)> {
        let current = self.defaults.take().filter(|(stamps, _)| stamps.is_current());
        let last = self
            .last
            .take()
            .filter(|last| !terminals.were_used() && current.is_some() && last.can_serve(&spec, scratch));
        let (stamps, defaults) = current.unwrap_or_else(|| {
            let defaults = DefaultPaths::look_up();
            (PathStamps::of_listings(defaults.holders()), defaults)
        });
        let rules = self.last.insert(last.map_or_else(|| BuiltRuleset::build(spec, &defaults, terminals), Ok)?);
        self.defaults = Some((stamps, defaults));
        if rules.scratches.last().is_none_or(|last| last != scratch) {
            rules.allow(scratch, rules.writing())?;
            rules.scratches.push(scratch.into());
        }
        preallocated.all().try_for_each(|spare| rules.allow_file(spare, rules.writing()))?;
        Ok((rules.handle.clone(), rules.split.clone()))
    }
}

/// Makes a ruleset with no rule yet, which denies all that this Landlock version can.
fn create(abi: u32, level: ABI, open_network: bool) -> Result<RulesetCreated, landlock::RulesetError> {
    let mut ruleset =
        Ruleset::default().set_compatibility(CompatLevel::HardRequirement).handle_access(AccessFs::from_all(level))?;
    if abi >= 4 && !open_network {
        // Backs up the seccomp filter: granted connections are made by the supervisor, so the command
        // itself never needs to connect.
        ruleset = ruleset.handle_access(AccessNet::ConnectTcp)?;
    }
    if abi >= 6 {
        ruleset = ruleset.scope(Scope::Signal | Scope::AbstractUnixSocket)?;
    }
    ruleset.create()
}

/// A ruleset in the kernel, and what it was built from.
struct BuiltRuleset {
    spec: RulesetSpec,
    granted: PathStamps,
    /// The private folders that it has a rule for.
    scratches: Vec<PathBuf>,
    /// The grants that it has rules for only in part.
    split: Vec<PathBuf>,
    level: ABI,
    ruleset: RulesetCreated,
    handle: Arc<OwnedFd>,
}

impl BuiltRuleset {
    fn build(spec: RulesetSpec, defaults: &DefaultPaths, terminals: &SpareTerminals) -> io::Result<BuiltRuleset> {
        let level = ABI::from(spec.abi.min(NEWEST_USED) as i32);
        let ruleset = create(spec.abi, level, spec.open_network).map_err(io::Error::other)?;
        let handle = Option::<OwnedFd>::from(ruleset.try_clone()?);
        let handle = Arc::new(handle.ok_or_else(|| io::Error::other("the kernel made no ruleset"))?);
        let with_devices = |paths: &[PathBuf], devices: &[&str]| {
            [paths.to_vec(), devices.iter().map(PathBuf::from).collect()].concat()
        };
        let read = [defaults.readable(&spec.untrusted), with_devices(&spec.read, defaults::READ_DEVICES)].concat();
        let write = with_devices(&spec.write, defaults::WRITE_DEVICES);
        let granted = PathStamps::of_files(spec.read.iter().chain(&spec.write).cloned());
        let split = read.iter().chain(&write).filter(|root| spec.denied_paths.splits(root));
        let split = split.chain(spec.write.iter().filter(|root| spec.read_only.splits(root))).cloned().collect();
        let [mut read, mut write] =
            [read, write].map(|roots| roots.iter().flat_map(|root| spec.denied_paths.around(root)).collect::<Vec<_>>());
        read.extend(write.extract_if(.., |root| paths::is_within(root, &spec.write) && spec.read_only.splits(root)));
        let mut rules = BuiltRuleset { spec, granted, scratches: Vec::new(), split, level, ruleset, handle };
        read.iter().try_for_each(|path| rules.allow(path, AccessFs::from_read(level)))?;
        write.iter().try_for_each(|path| rules.allow(path, rules.writing()))?;
        terminals.prepare(|terminal| rules.allow_file(terminal, rules.writing()))?;
        Ok(rules)
    }

    /// Whether it is right for another command. An earlier command's private folder must be gone or be this
    /// one's, since the rule for it stays. What lies beside a denied path may have changed.
    fn can_serve(&self, spec: &RulesetSpec, scratch: &Path) -> bool {
        self.spec == *spec
            && spec.denied_paths.is_empty()
            && self.scratches.len() < MAX_SCRATCHES
            && self.granted.is_current()
            && self.scratches.last().is_none_or(|folder| folder == scratch || !folder.exists())
    }

    /// The rights of a write grant: all but making devices.
    fn writing(&self) -> BitFlags<AccessFs> {
        AccessFs::from_all(self.level) & !(AccessFs::MakeChar | AccessFs::MakeBlock)
    }

    /// Adds a rule that grants `rights` beneath `path`. The path is already resolved, so a link in it was
    /// swapped in since, and is an error.
    fn allow(&mut self, path: &Path, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        let handle = match rustix::fs::openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Ok(handle) => handle,
            // Leaving out a rule only grants less.
            Err(Errno::NOENT | Errno::NOTDIR | Errno::ACCESS) => return Ok(()),
            Err(error) => return Err(io::Error::other(format!("{}: {error}", path.display()))),
        };
        self.allow_file(handle.as_fd(), rights)
    }

    /// Adds a rule that grants `rights` beneath the open file `handle`.
    fn allow_file(&mut self, handle: BorrowedFd<'_>, rights: BitFlags<AccessFs>) -> io::Result<()> {
        let is_folder = rustix::fs::FileType::from_raw_mode(rustix::fs::fstat(handle)?.st_mode).is_dir();
        let rights = if is_folder { rights } else { rights & AccessFs::from_file(self.level) };
        (&mut self.ruleset).add_rule(PathBeneath::new(handle, rights)).map(drop).map_err(io::Error::other)
    }
}
