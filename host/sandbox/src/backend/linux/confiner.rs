//! Starts a command in its sandbox.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::process::Pid;

use super::calls::Guard;
use super::calls::files::note_program;
use super::context::TrapContext;
use super::errors::OPT_OUT;
use super::filter::FilterSpec;
use super::launcher::Launcher;
use super::own_terminals::{OwnTerminals, SpareTerminals};
use super::ruleset::denied_paths::DeniedPaths;
use super::ruleset::preallocated::PreallocatedInodes;
use super::ruleset::{RulesetCache, RulesetSpec, landlock_abi};
use super::socket_state::table::SocketTable;
use super::spawn::Restrictions;
use crate::backend::launch::Launch;
use crate::backend::unavailable;
use crate::grants::Confinement;
use crate::grants::access::Access;
use crate::grants::denials::Denials;
use crate::grants::read_only::ReadOnlyPaths;
use crate::net::names::Names;
use crate::net::rules::NetworkRules;
use crate::paths;

/// Starts confined commands. It keeps the seccomp filter and the Landlock ruleset from one to the next, since
/// both are slow to make.
#[derive(Default)]
pub struct Confiner {
    launcher: Option<Launcher>,
    rulesets: RulesetCache,
    terminals: SpareTerminals,
}

impl Confiner {
    /// Starts `launch`, confined to `access`, the private folder `scratch`, and the network and limits in
    /// `confinement`. Returns its process id, and the guard that answers its trapped calls.
    pub fn spawn(
        &mut self,
        launch: Launch,
        confinement: &Confinement,
        access: &Access,
        scratch: &Path,
        denials: Denials,
    ) -> Result<(Pid, Guard), String> {
        let is_learning = confinement.is_learning;
        let abi = landlock_abi().min(confinement.max_abi.unwrap_or(u32::MAX));
        if abi == 0 && !is_learning {
            return Err(format!(
                "this kernel does not offer Landlock (Linux 5.14 or later, with `landlock` among its `lsm=`), \
                 so the command was not run. {OPT_OUT}. {}",
                unavailable::ADVICE
            ));
        }
        let network = NetworkRules::of(confinement);
        let open_network = network.is_open();
        let untrusted: Vec<PathBuf> = access.write.iter().chain(&confinement.project).cloned().collect();
        // In a container, root often works in a checkout that belongs to another user.
        let is_foreign = |path: &PathBuf| path.metadata().is_ok_and(|file| file.uid() != 0);
        let overrides_modes = rustix::process::geteuid().is_root() && untrusted.iter().any(is_foreign);

        let denied_paths = DeniedPaths(access.denied.clone());
        let preallocated = access
            .write
            .iter()
            .find(|root| denied_paths.splits(root))
            .map(|root| PreallocatedInodes::make(root))
            .unwrap_or_default();
        let read_only = ReadOnlyPaths::of(confinement, access, &launch.cwd).map_err(|refusal| refusal.to_string())?;
        let read = access.read.clone();
        let write = access.write.clone();
        let spec = RulesetSpec {
            abi,
            open_network,
            read,
            write,
            untrusted,
            denied_paths: denied_paths.clone(),
            read_only: read_only.clone(),
        };
        let rules =
            (!is_learning).then(|| self.rulesets.provide(spec, scratch, &preallocated, &self.terminals)).transpose();
        let (ruleset, split) = rules
            .map_err(|error| format!("can't build the sandbox ({error}), so the command was not run. {OPT_OUT}"))?
            .unzip();

        let filter = FilterSpec {
            abi,
            open_network,
            has_holes: !denied_paths.is_empty(),
            has_read_only: !read_only.is_empty(),
            is_learning,
        };
        let launcher = self.launcher.take().filter(|launcher| launcher.filters_for(filter));
        let launcher = self.launcher.insert(launcher.map_or_else(|| Launcher::start(filter), Ok)?);
        if is_learning {
            self.terminals.prepare(|_| Ok(())).map_err(|error| error.to_string())?;
            // The supervisor can't read the first `execve`, which is made from its own memory.
            note_program(&paths::real(&launch.program), &denials);
        }
        let guard = launcher.dispatcher.guard(TrapContext {
            names: Names::new(if is_learning { NetworkRules::everything() } else { network.clone() }),
            network,
            access: access.clone(),
            writable: access.write.iter().cloned().chain([scratch.to_path_buf()]).collect(),
            // Not the private folder: the command could link or move another process's socket there.
            sockets: access.sockets.clone(),
            denied_paths,
            read_only,
            max_file_len: confinement.grants.limits.file_size,
            split: split.unwrap_or_default(),
            preallocated: Mutex::new(preallocated),
            kernel_moves: abi >= 2,
            overrides_modes,
            made: SocketTable::default(),
            own: Mutex::default(),
            shared_memory: Mutex::default(),
            terminals: Mutex::new(OwnTerminals::new(self.terminals.clone())),
            ruleset: ruleset.clone(),
            denials,
        });
        let limits = confinement.grants.limits;
        Ok((launcher.launch(launch, Restrictions { ruleset, limits, overrides_modes })?, guard))
    }
}
