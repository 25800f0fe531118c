//! A command for a server with no POSIX shell, such as a router or Windows: sent as it is.

use russh::{ChannelMsg, Sig};
use wasmcmd_sandbox::protocol::{Outcome, Status};

use crate::exec::job::{Job, Sink, Stdin};
use crate::exec::ssh::remote::{Remote, lost};
use crate::model::{Result, bail};
use crate::output::Level;

/// What OpenSSH prints in place of running a command, under `ForceCommand internal-sftp`.
const ONLY_SFTP: &[u8] = b"This service allows sftp connections only.";

impl Remote<'_> {
    /// Sends the job's script as the session's command, and its variables as SSH `env` requests.
    pub(super) async fn run_plain(
        self,
        Job { request, stdin, as_typed }: Job,
        sink: &mut impl Sink,
    ) -> Result<Outcome> {
        let ([script], None, false) =
            (as_typed.as_ref().map_or(&request.argv[..], std::slice::from_ref), &request.dir, self.sudo)
        else {
            bail!("`dir`, `interpreter` and `sudo` need a POSIX shell, and {} has none", self.connection);
        };
        if let Some(file) = ["WASMCMD_STATE", "WASMCMD_OUTPUT"].into_iter().find(|name| script.contains(name)) {
            bail!("the command uses {file}, a file that takes a POSIX shell, and {} has none", self.connection);
        }
        let mut session = self.pool.session(self.connection, self.stop, self.log).await?;
        let writer = session.writer.clone();
        // Few servers take any variable, so ours are sent only to a command that names them.
        let is_ours = |name: &str| name.starts_with("WASMCMD_") || name.starts_with("PULUMI_COMMAND_");
        for (name, value) in request.env.iter().filter(|(name, _)| !is_ours(name) || script.contains(name)) {
            writer.set_env(true, name, value).await?;
            loop {
                match session.reader.wait().await {
                    Some(ChannelMsg::Success) => break,
                    Some(ChannelMsg::WindowAdjusted { .. }) => {}
                    _ => bail!(
                        "{} has no POSIX shell, and refuses the variable {name}, so nothing was sent. \
                         Add it to the server's `AcceptEnv`, or put its value in the command",
                        self.connection
                    ),
                }
            }
        }
        if request.pty {
            writer.request_pty(false, "xterm", 200, 50, 0, 0, &[]).await?;
        }
        writer.exec(true, script.as_str()).await?;
        let control = async {
            if let Stdin::Text(text) = stdin {
                _ = writer.data_bytes(text).await;
            }
            _ = writer.eof().await;
            self.stop.cancelled().await;
            _ = writer.signal(Sig::KILL).await;
            std::future::pending().await
        };
        let collect = async {
            let mut status = None;
            loop {
                match session.reader.wait().await {
                    Some(ChannelMsg::Data { data }) if data.starts_with(ONLY_SFTP) => {
                        return Ok(Status::NotStarted(
                            "the server allows only SFTP, so it takes copies and no commands".into(),
                        ));
                    }
                    Some(ChannelMsg::Data { data }) => sink.write(Level::Stdout, &data).await,
                    Some(ChannelMsg::ExtendedData { data, .. }) => sink.write(Level::Stderr, &data).await,
                    Some(ChannelMsg::ExitStatus { exit_status }) => status = Some(Status::Exited(exit_status as i32)),
                    Some(ChannelMsg::ExitSignal { .. }) => status = Some(Status::Signalled(9)),
                    Some(ChannelMsg::Failure) => {
                        return Ok(Status::NotStarted("the server refuses to run commands".into()));
                    }
                    None | Some(ChannelMsg::Close) => return status.ok_or_else(lost),
                    Some(_) => {}
                }
            }
        };
        let status = tokio::select! {
            status = collect => status,
            never = control => never,
        };
        Ok(Outcome {
            status: status?,
            result: None,
            denials: Vec::new(),
            findings: Default::default(),
            reusable: false,
        })
    }
}
