//! A confined remote command: the same supervisor as here, shipped to the host as a static program.

use wasmcmd_sandbox::grants::Protected;
use wasmcmd_sandbox::protocol::Outcome;

use super::helper::{Helper, OPT_OUT};
use super::remote::{Remote, lost};
use super::shell::{GO, RemoteShell};
use crate::error::{Context, Result, bail, error};
use crate::exec::job::{Job, Sink};
use crate::exec::supervised;

/// Where helpers and packages are kept on a host, under the user's home.
pub const HOST_CACHE: &str = ".cache/wasmcmd";

impl Remote<'_> {
    /// Runs `job` under the helper, which is uploaded first if the host has no intact copy.
    pub(super) async fn run_confined(self, mut job: Job, sink: &mut impl Sink) -> Result<Outcome> {
        let mut shell = self.require_shell().await.context(|| "it can't be confined")?;
        let shared = shell.session.shared.clone();
        let helper = shared.helper.get_or_try_init(|| choose(&mut shell)).await?;
        let path = format!("\"$HOME/{HOST_CACHE}/helper-{}\"", helper.digest);
        // Checked at every start, since any unconfined command of that user could have changed it.
        let is_intact = format!("[ -O {path} ] && [ \"$(sha256sum <{path})\" = '{}  -' ]", helper.digest);
        if shell.until_go(&format!("{is_intact} && echo intact; echo {GO}")).await?.is_ok_and(|said| said.is_empty()) {
            self.upload(helper, &path).await?;
        }
        let started = shell.until_go(&format!("test -x {path} && {{ echo {GO}; exec {path}; }}; exit")).await?;
        started.map_err(|_| {
            error!("the sandbox's helper can't be run from ~/{HOST_CACHE} on {}. {OPT_OUT}", self.connection)
        })?;

        if job.request.argv.len() == 1 {
            job.request.argv.splice(..0, [helper.user_shell.clone(), "-c".into()]);
        }
        if let Some(confinement) = &mut job.request.confinement {
            confinement.protected.push(Protected {
                path: format!("~/{HOST_CACHE}").into(),
                what: "the sandbox's helper and the packages' files".into(),
                fix: "run it unconfined".into(),
            });
        }
        let mut requests = Box::pin(shell.session.writer.make_writer());
        let mut replies = Box::pin(shell.session.reader.make_reader());
        supervised::converse(&mut replies, &mut requests, job, sink, self.stop).await.map_err(|_| lost())
    }

    /// Puts the helper at `path`, a quoted shell word. It is renamed into place only once its digest is right.
    async fn upload(self, helper: &Helper, path: &str) -> Result<()> {
        let mut shell = self.require_shell().await?;
        let script = format!(
            "umask 077; mkdir -p \"$HOME/{HOST_CACHE}\" || exit; new={path}.$$; echo {GO}\n\
             cat >\"$new\" && [ \"$(sha256sum <\"$new\")\" = '{}  -' ] && \
             chmod 700 \"$new\" && mv -f \"$new\" {path} && echo {GO}\n\
             rm -f \"$new\"; exit",
            helper.digest
        );
        let failed = |said: String| {
            error!(
                "can't put the sandbox's helper in ~/{HOST_CACHE} on {}, and check it with sha256sum: {said}. {OPT_OUT}",
                self.connection
            )
        };
        shell.until_go(&script).await?.map_err(failed)?;
        shell.session.writer.data_bytes(helper.program.clone()).await?;
        shell.session.writer.eof().await?;
        shell.next_go().await?.map(drop).map_err(failed)
    }
}

/// Asks the host what it is, and reads the helper for that.
async fn choose(shell: &mut RemoteShell) -> Result<Helper> {
    let facts = shell
        .until_go(&format!("uname -s; uname -m; echo \"${{SHELL:-/bin/sh}}\"; echo {GO}"))
        .await?
        .unwrap_or_default();
    let [system, machine, user_shell] = facts.lines().collect::<Vec<_>>()[..] else {
        bail!("it can't be confined: the host has no `uname`. {OPT_OUT}")
    };
    Helper::for_host(system, machine, user_shell)
}
