//! What all the resources of one process share.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, OnceLock};

use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::grants::read_only::{STATE_ENDING, STATE_SUFFIXES};

use super::control_files::ControlFiles;
use super::host_keys::KnownKeys;
use crate::exec::Executor;
use crate::fetch::cache_folder;
use crate::model::Result;
use crate::output::audit::Audit;
use crate::output::learned_grants::LearnedGrants;
use crate::plugin::Plugins;
use crate::provider::live::LiveSet;
use crate::support::background::lock;
use crate::support::opaque::Opaque;

/// The project, the caches and pools, and the settings that come from the environment.
#[derive(Default)]
pub struct Services {
    pub project: PathBuf,
    pub(in crate::provider) plugins: Opaque<Plugins>,
    pub(in crate::provider) executor: Executor,
    /// The audit log, if one was asked for.
    pub(in crate::provider) audit: Option<Audit>,
    /// What commands have been seen to need, if they are to run unconfined so that this can be learnt.
    pub learning: Option<LearnedGrants>,
    /// Where to save a diff that fails, as a case for `plugin test`.
    pub case_folder: Option<PathBuf>,
    pub delete_unreachable: bool,
    /// Whether the processes that `wasmcmd run` leaves behind go on.
    pub leaves_running: bool,
    /// The real paths of the files and folders that we write ourselves, such as the state. They change
    /// at every run, so they are never a resource's input. No confined command can change them.
    pub own_files: Vec<PathBuf>,
    /// Those of the states of all stacks. The sandbox knows them by their names.
    stack_states: OnceLock<Vec<PathBuf>>,
    /// The real paths of the files that hold the credentials of the state's store. No confined command can read them.
    pub store_keys: Vec<PathBuf>,
    pub control_files: ControlFiles,
    /// The resources that stay in the state after this deployment.
    pub(in crate::provider) live: LiveSet,
    pub(in crate::provider) host_keys: KnownKeys,
    /// The scripts that have been read to see what they name, by path, or by digest for a package's.
    pub(in crate::provider) scripts: Mutex<HashMap<PathBuf, Arc<ScriptFile>>>,
    stop: Mutex<CancellationToken>,
}

#[derive(Default)]
pub struct ScriptFile {
    pub words: HashSet<String>,
    /// The variables whose values it takes.
    pub expanded: HashSet<String>,
    /// Those of them that stand after a slash.
    pub in_paths: HashSet<String>,
    /// The paths that may be scripts, each with whether it is plainly run.
    pub scripts: BTreeMap<String, bool>,
    pub folders: Vec<String>,
}

/// The name of the command line's state, beside its file.
pub const DEFAULT_STATE: &str = "wasmcmd.state.json";

/// The states that are kept in `project` by default: one for each front end. Whichever runs a command, the other may be
/// used there next.
fn default_state_files(project: &Path) -> Vec<PathBuf> {
    let project = wasmcmd_sandbox::paths::real(project);
    let names = STATE_SUFFIXES.iter().map(|suffix| format!("{DEFAULT_STATE}{suffix}"));
    names.chain([".pulumi".into()]).map(|name| project.join(name)).collect()
}

/// The files of each stack that has a state in `project`.
fn stack_state_files(project: &Path) -> Vec<PathBuf> {
    let project = wasmcmd_sandbox::paths::real(project);
    let names =
        project.read_dir().into_iter().flatten().flatten().filter_map(|entry| entry.file_name().into_string().ok());
    let states = names.filter(|name| name.starts_with("wasmcmd.") && name.ends_with(STATE_ENDING));
    states.flat_map(|name| STATE_SUFFIXES.map(|suffix| project.join(format!("{name}{suffix}")))).collect()
}

impl Services {
    /// The services for a project. `audit` goes before `WASMCMD_AUDIT`.
    pub fn new(project: PathBuf, audit: Option<PathBuf>) -> Result<Services> {
        let path = |name: &str| std::env::var_os(name).filter(|path| !path.is_empty()).map(PathBuf::from);
        Ok(Services {
            own_files: default_state_files(&project),
            project,
            audit: audit.or_else(|| path("WASMCMD_AUDIT")).map(|path| Audit::open(&path)).transpose()?,
            case_folder: path("WASMCMD_SAVE_CASES"),
            delete_unreachable: std::env::var("WASMCMD_DELETE_UNREACHABLE")
                .is_ok_and(|value| value == "true" || value == "1"),
            ..Services::default()
        })
    }

    /// The paths that no search for a resource's files may return.
    pub fn never_inputs(&self) -> Vec<PathBuf> {
        let audit = self.audit.as_ref().map(|audit| audit.path.clone());
        let others = [audit, self.case_folder.clone(), cache_folder()].into_iter().flatten();
        let real = others.filter_map(|path| Some(wasmcmd_sandbox::paths::real(&std::path::absolute(path).ok()?)));
        let stacks = self.stack_states.get_or_init(|| stack_state_files(&self.project));
        real.chain(self.own_files.iter().chain(stacks).chain(&self.store_keys).cloned()).collect()
    }

    /// Ends every command, and starts no more until [`Services::resume`].
    pub fn cancel(&self) {
        lock(&self.stop).cancel();
    }

    pub fn is_cancelled(&self) -> bool {
        lock(&self.stop).is_cancelled()
    }

    /// Starts the list of live resources afresh. It is shared with the other processes that name the same `deployment`.
    pub fn begin_deployment(&self, deployment: Option<&str>) {
        self.live.restart(deployment);
    }

    /// Removes what was unpacked or shared for this deployment.
    pub fn end_deployment(&self) {
        self.executor.unpacked.clear();
        self.live.restart(None);
    }

    /// Has each command's supervisor hold the state's lock too, so that it lasts as long as the commands do.
    pub fn share_lock(&self, file: std::fs::File) {
        self.executor.share_lock(file);
    }

    pub fn loaded_plugins(&self) -> Vec<String> {
        self.plugins.loaded()
    }

    /// Lets commands start again after [`Services::cancel`].
    pub fn resume(&self) {
        self.executor.unpacked.clear();
        lock(&self.scripts).clear();
        if self.is_cancelled() {
            *lock(&self.stop) = CancellationToken::new();
        }
    }

    pub fn stop_token(&self) -> CancellationToken {
        lock(&self.stop).clone()
    }
}
