//! A confined remote command: the same supervisor as here, shipped to the host as a static program.

use std::path::PathBuf;

use wasmcmd_sandbox::grants::Protected;
use wasmcmd_sandbox::protocol::Outcome;

use super::shell::{GO, Shell};
use super::{Remote, lost};
use crate::error::{Context, Result, bail, error};
use crate::exec::{Command, Sink, supervised};

const FOLDER: &str = ".cache/wasmcmd";
const OPT_OUT: &str = "To run it unconfined, set `sandbox: {enabled: false}`";

pub struct Helper {
    program: Vec<u8>,
    digest: String,
    user_shell: String,
}

impl Remote<'_> {
    pub(super) async fn run_confined(self, mut command: Command, sink: &mut impl Sink) -> Result<Outcome> {
        let mut shell = self.require_shell().await.context(|| "it can't be confined")?;
        let link = shell.session.link.clone();
        let helper = link.helper.get_or_try_init(|| choose(&mut shell)).await?;
        let path = format!("\"$HOME/{FOLDER}/helper-{}\"", helper.digest);
        // Checked at every start, since any unconfined command of that user could have changed it.
        let is_intact = format!("[ -O {path} ] && [ \"$(sha256sum <{path})\" = '{}  -' ]", helper.digest);
        if shell.until_go(&format!("{is_intact} && echo intact; echo {GO}")).await?.is_ok_and(|said| said.is_empty()) {
            self.upload(helper, &path).await?;
        }
        let started = shell.until_go(&format!("test -x {path} && {{ echo {GO}; exec {path}; }}; exit")).await?;
        started.map_err(|_| {
            error!("the sandbox's helper can't be run from ~/{FOLDER} on {}. {OPT_OUT}", self.connection)
        })?;

        if command.request.argv.len() == 1 {
            command.request.argv.splice(..0, [helper.user_shell.clone(), "-c".into()]);
        }
        if let Some(confinement) = &mut command.request.confinement {
            confinement.protected.push(Protected {
                path: format!("~/{FOLDER}").into(),
                what: "the sandbox's helper".into(),
                fix: "run it unconfined".into(),
            });
        }
        let mut requests = Box::pin(shell.session.writer.make_writer());
        let mut replies = Box::pin(shell.session.reader.make_reader());
        supervised::converse(&mut replies, &mut requests, command, sink, self.stop).await.map_err(|_| lost())
    }

    async fn upload(self, helper: &Helper, path: &str) -> Result<()> {
        let mut shell = self.require_shell().await?;
        let script = format!(
            "umask 077; mkdir -p \"$HOME/{FOLDER}\" || exit; new={path}.$$; echo {GO}\n\
             cat >\"$new\" && [ \"$(sha256sum <\"$new\")\" = '{}  -' ] && \
             chmod 700 \"$new\" && mv -f \"$new\" {path} && echo {GO}\n\
             rm -f \"$new\"; exit",
            helper.digest
        );
        let failed = |said: String| {
            error!(
                "can't put the sandbox's helper in ~/{FOLDER} on {}, and check it with sha256sum: {said}. {OPT_OUT}",
                self.connection
            )
        };
        shell.until_go(&script).await?.map_err(failed)?;
        shell.session.writer.data_bytes(helper.program.clone()).await?;
        shell.session.writer.eof().await?;
        shell.next_go().await?.map(drop).map_err(failed)
    }
}

async fn choose(shell: &mut Shell) -> Result<Helper> {
    let facts = shell
        .until_go(&format!("uname -s; uname -m; echo \"${{SHELL:-/bin/sh}}\"; echo {GO}"))
        .await?
        .unwrap_or_default();
    let [system, machine, user_shell] = facts.lines().collect::<Vec<_>>()[..] else {
        bail!("it can't be confined: the host has no `uname`. {OPT_OUT}")
    };
    if system != "Linux" || !["x86_64", "aarch64"].contains(&machine) {
        bail!(
            "the sandbox needs Linux on x86_64 or aarch64, and the host is {system} on {machine}, \
             so the command was not run. {OPT_OUT}"
        );
    }
    let beside_program = || std::env::current_exe().map(|program| program.with_file_name(""));
    let file = std::env::var_os("WASMCMD_HELPERS")
        .map_or_else(beside_program, |folder| Ok(PathBuf::from(folder)))?
        .join(format!("wasmcmd-helper-{machine}"));
    let program = std::fs::read(&file).map_err(|cause| {
        error!(
            "the sandbox needs a helper for the host, so the command was not run: {}: {cause}. \
             Take it from the release tarball or build it with `make helpers`, \
             and put it there or name its folder in WASMCMD_HELPERS. {OPT_OUT}",
            file.display()
        )
    })?;
    Ok(Helper { digest: crate::digest::sha256(&program), program, user_shell: user_shell.into() })
}
