//! Starts a command in its sandbox.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

use rustix::process::Pid;

use super::context::TrapContext;
use super::errors::OPT_OUT;
use super::filter::FilterSpec;
use super::guard::Guard;
use super::launcher::Launcher;
use super::ruleset::{RulesetCache, RulesetSpec, landlock_abi};
use super::socket_state::table::SocketTable;
use super::spawn::Restrictions;
use crate::access::Access;
use crate::denials::Denials;
use crate::grants::Confinement;
use crate::launch::Launch;
use crate::names::Names;
use crate::network_rules::NetworkRules;

/// Starts confined commands. It keeps the seccomp filter and the Landlock ruleset from one to the next, since
/// both are slow to make.
#[derive(Default)]
pub struct Confiner {
    launcher: Option<Launcher>,
    rulesets: RulesetCache,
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
        let abi = landlock_abi().min(confinement.max_abi.unwrap_or(u32::MAX));
        if abi == 0 {
            return Err(format!(
                "this kernel does not offer Landlock (Linux 5.14 or later, with `landlock` among its `lsm=`), \
                 so the command was not run. {OPT_OUT}"
            ));
        }
        let network = NetworkRules::of(confinement);
        let open_network = network.is_open();
        let untrusted: Vec<PathBuf> = access.write.iter().chain(&confinement.project).cloned().collect();
        // In a container, root often works in a checkout that belongs to another user.
        let is_foreign = |path: &PathBuf| path.metadata().is_ok_and(|file| file.uid() != 0);
        let overrides_modes = rustix::process::geteuid().is_root() && untrusted.iter().any(is_foreign);

        let spec = RulesetSpec { abi, open_network, read: access.read.clone(), write: access.write.clone(), untrusted };
        let ruleset = (self.rulesets.provide(spec, scratch))
            .map_err(|error| format!("can't build the sandbox ({error}), so the command was not run. {OPT_OUT}"))?;
        let filter = FilterSpec { abi, open_network };
        let launcher = self.launcher.take().filter(|launcher| launcher.filters_for(filter));
        let launcher = self.launcher.insert(launcher.map_or_else(|| Launcher::start(filter), Ok)?);

        let with_scratch = |paths: &[PathBuf]| paths.iter().cloned().chain([scratch.to_path_buf()]).collect();
        let guard = launcher.dispatcher.guard(TrapContext {
            names: Names::new(network.clone()),
            network,
            writable: with_scratch(&access.write),
            sockets: with_scratch(&access.sockets),
            made: SocketTable::default(),
            own: Mutex::default(),
            ruleset: ruleset.clone(),
            denials,
        });
        let limits = confinement.grants.limits;
        Ok((launcher.launch(launch, Restrictions { ruleset, limits, overrides_modes })?, guard))
    }
}
