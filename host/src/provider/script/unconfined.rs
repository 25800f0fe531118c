//! The two ways in which a command runs with no sandbox though its inputs ask for one: while its grants are being
//! learnt, and on a machine that can't have one. Neither touches the inputs, so neither shows in the state.

use wasmcmd_sandbox::backend::unavailable;
use wasmcmd_sandbox::grants::Confinement;

use crate::config::policy::Policy;
use crate::model::Result;
use crate::provider::scope::Scope;

/// What is said before each command whose grants are being learnt.
const LEARNING_WARNING: &str = "learning grants: the command runs unconfined, with all of your files and variables";

/// The sandbox in which a command of this resource really runs, given the one that its inputs ask for.
pub fn adapt(scope: &Scope<'_>, asked: Option<Confinement>) -> Result<Option<Confinement>> {
    // A remote command with no sandbox has no supervisor either, which is what would watch it. A package's command
    // may be a stranger's, and its grants are its author's to find.
    if scope.services.learning.is_some() && !scope.ty.traits.has_own_grants && (asked.is_some() || !scope.is_remote()) {
        scope.policies().iter().try_for_each(Policy::check_learning)?;
        scope.log.warn(LEARNING_WARNING);
        let project = (!scope.is_remote()).then(|| scope.services.project.clone());
        return Ok(Some(Confinement { project, is_learning: true, ..Confinement::default() }));
    }
    if asked.is_some()
        && !scope.is_remote()
        && let Some(warning) = fallback_warning(scope.policies())
    {
        scope.log.warn(warning);
        return Ok(None);
    }
    Ok(asked)
}

/// What to say of a local command that runs unconfined because this machine has no sandbox. `None` if it has one, or
/// its user hasn't allowed that, or a policy doesn't.
pub fn fallback_warning(policies: &[Policy]) -> Option<String> {
    let is_allowed = std::env::var(unavailable::VARIABLE).is_ok_and(|value| value == "true" || value == "1");
    let is_impossible = || !wasmcmd_sandbox::backend::enforcement().can_confine;
    (is_allowed && is_impossible() && !policies.iter().any(|policy| policy.confines(false))).then(|| {
        format!("this machine has no sandbox, and {} is set: the command runs unconfined", unavailable::VARIABLE)
    })
}
