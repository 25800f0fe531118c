//! A confined remote command: the same supervisor as here, shipped to the host as a static program.

use wasmcmd_sandbox::grants::Protected;
use wasmcmd_sandbox::protocol::Outcome;

use super::host_folders::{CACHE_FOLDERS, FIND_CACHE, TEMPORARY_FOLDERS};
use crate::exec::job::{Job, Sink};
use crate::exec::ssh::helper::{self, Helper, OPT_OUT};
use crate::exec::ssh::remote::{Remote, lost};
use crate::exec::ssh::shell::{GO, RemoteShell, quote};
use crate::exec::supervised;
use crate::model::{Context, Result, bail, error};

/// What the shell is needed for, in the error for a host that has none.
const PURPOSE: &str = "the sandbox";

impl Remote<'_> {
    /// Runs `job` under the helper, which is uploaded first if the host has no intact copy.
    pub(super) async fn run_confined(self, mut job: Job, sink: &mut impl Sink) -> Result<Outcome> {
        let mut shell = self.require_shell(PURPOSE).await.context(|| "it can't be confined")?;
        let shared = shell.session.shared.clone();
        let helper = shared.helpers[usize::from(self.sudo)].get_or_try_init(|| choose(&mut shell)).await?;
        let path = quote(&format!("{}/helper-{}", helper.folder, helper.digest));
        // Checked at every start, since any unconfined command of that user could have changed it.
        let is_intact = format!("[ -O {path} ] && [ \"$(sha256sum <{path})\" = '{}  -' ]", helper.digest);
        if shell.until_go(&format!("{is_intact} && echo intact; echo {GO}")).await?.is_ok_and(|said| said.is_empty()) {
            self.upload(helper, &path).await?;
        }
        let start =
            format!("test -x {path} && {{ echo {GO}; TMPDIR={} exec {path}; }}; exit", quote(&helper.temporary));
        shell.until_go(&start).await?.map_err(|_| {
            error!("the sandbox's helper can't be run from {} on {}. {OPT_OUT}", helper.folder, self.connection)
        })?;

        if job.request.argv.len() == 1 {
            job.request.argv.splice(..0, [helper.user_shell.clone(), "-c".into()]);
        }
        if let Some(confinement) = &mut job.request.confinement {
            // The one in the home is used again as soon as it can be.
            confinement.protected.extend([helper.folder.as_str(), "~/.cache/wasmcmd"].map(|folder| Protected {
                path: folder.into(),
                what: "the sandbox's helper and the packages' files".into(),
                fix: "run it unconfined".into(),
            }));
        }
        let mut requests = Box::pin(shell.session.writer.make_writer());
        let mut replies = Box::pin(shell.session.reader.make_reader());
        supervised::converse(&mut replies, &mut requests, job, sink, self.stop).await.map_err(|_| lost())
    }

    /// Puts the helper at `path`, a quoted shell word. It is renamed into place only once its digest is right.
    async fn upload(self, helper: &Helper, path: &str) -> Result<()> {
        let mut shell = self.require_shell(PURPOSE).await?;
        let script = format!(
            "umask 077; mkdir -p {} || exit; new={path}.$$; echo {GO}\n\
             cat >\"$new\" && [ \"$(sha256sum <\"$new\")\" = '{}  -' ] && \
             chmod 700 \"$new\" && mv -f \"$new\" {path} && echo {GO}\n\
             rm -f \"$new\"; exit",
            quote(&helper.folder),
            helper.digest
        );
        let failed = |said: String| {
            error!(
                "can't put the sandbox's helper in {} on {}, and check it with sha256sum: {said}. {OPT_OUT}",
                helper.folder, self.connection
            )
        };
        shell.until_go(&script).await?.map_err(failed)?;
        shell.session.writer.data_bytes(helper.program.clone()).await?;
        shell.session.writer.eof().await?;
        shell.next_go().await?.map(drop).map_err(failed)
    }
}

/// Asks the host what it is and where it has room, and reads the helper for that.
async fn choose(shell: &mut RemoteShell) -> Result<Helper> {
    let script = format!(
        "{FIND_CACHE}\nfor t in {TEMPORARY_FOLDERS}; do mkdir \"$t/.wasmcmd-$$\" && rmdir \"$t/.wasmcmd-$$\" && break; done\n\
         uname -s; uname -m; printf '%s\\n' \"${{SHELL:-/bin/sh}}\" \"$runnable\" \"$t\" {GO}"
    );
    let facts = shell.until_go(&script).await?.unwrap_or_default();
    let [system, machine, user_shell, folder, temporary] = facts.lines().collect::<Vec<_>>()[..] else {
        bail!("it can't be confined: the host has no `uname`. {OPT_OUT}")
    };
    let program = helper::program_for(system, machine)?;
    if folder.is_empty() {
        bail!(
            "it can't be confined, so it was not run: the sandbox's helper needs a folder on the host to run from, and \
             {CACHE_FOLDERS} are all read-only or `noexec`. {OPT_OUT}"
        );
    }
    let [user_shell, folder, temporary] = [user_shell, folder, temporary].map(String::from);
    Ok(Helper { digest: crate::model::digest::sha256(&program), program, user_shell, folder, temporary })
}
