//! An unconfined remote command, wrapped in a script that needs nothing but `sh`.

use russh::ChannelMsg;
use tokio_util::sync::CancellationToken;
use wasmcmd_sandbox::protocol::{MAX_RESULT_LEN, Outcome, Request, Status};

use super::host_folders::TEMPORARY_FOLDERS;
use crate::exec::job::{Job, Sink, Stdin};
use crate::exec::ssh::remote::{Remote, lost};
use crate::exec::ssh::shell::{RemoteShell, printf, quote};
use crate::model::{Result, bail};
use crate::output::Level;

/// What the wrapper reports in place of an exit code when it can't make its private folder.
const NO_FOLDER: &str = "no-folder";
/// The same, when it can't enter `dir`.
const NO_DIR: &str = "no-dir";

impl Remote<'_> {
    /// Runs `job` with no sandbox: inside the wrapper script, or as it is if the host has no POSIX shell.
    pub(super) async fn run_unconfined(self, job: Job, sink: &mut impl Sink) -> Result<Outcome> {
        let id = format!("wasmcmd-{}", crate::model::digest::random_hex(16));
        if !self.connection.posix_shell {
            return self.run_plain(job, sink).await;
        }
        let script = wrapper(&job, &id)?;
        let Some(mut shell) = self.open_shell(job.request.pty.then_some(script.len())).await? else {
            return self.run_plain(job, sink).await;
        };
        if self.stop.is_cancelled() {
            bail!("it was not sent");
        }
        let writer = shell.session.writer.clone();
        let process_id = shell.process_id;
        let control = async {
            _ = writer.data_bytes(script).await;
            self.stop.cancelled().await;
            let ended =
                Remote { stop: &CancellationToken::new(), ..self }.ask("ending it", &terminator(process_id, &id)).await;
            ended.map(drop)
        };
        tokio::pin!(control);
        let outcome = tokio::select! {
            outcome = collect(&mut shell, &job.request, &id, sink) => outcome,
            ended = &mut control => return ended.map(|()| stopped()),
        };
        // The command's own shell may end at the TERM, while its children still need the KILL.
        if self.stop.is_cancelled() {
            control.await?;
            return Ok(stopped());
        }
        outcome
    }
}

fn stopped() -> Outcome {
    Outcome {
        status: Status::Signalled(15),
        result: None,
        denials: Vec::new(),
        findings: Default::default(),
        reusable: false,
    }
}

/// Writes the script that runs a job. It makes a private folder named `id`, runs the command, and then prints a
/// marker, the exit code, the output file and the marker again.
fn wrapper(Job { request, stdin, .. }: &Job, id: &str) -> Result<String> {
    let write = |text: &str, file: &str| format!("{} >\"$1/{file}\"", printf(text.as_bytes()));
    let mut prepare = vec![write(request.state.as_deref().unwrap_or("{}"), "state.json")];
    let input = match stdin {
        Stdin::Text(text) => {
            prepare.push(write(text, "stdin"));
            "<\"$1/stdin\""
        }
        _ if request.pty => "",
        _ => "</dev/null",
    };
    let mut exports = String::from("WASMCMD_STATE=\"$1/state.json\" WASMCMD_OUTPUT=\"$1/output.json\"");
    for (name, value) in &request.env {
        if name.starts_with(|first: char| first.is_ascii_digit())
            || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
        {
            bail!("environment: a shell can't pass on `{name}`. Use only letters, digits and `_` in the name");
        }
        exports += &format!(" {name}={}", quote(value));
    }
    let words: Vec<String> = request.argv.iter().map(|word| quote(word)).collect();
    let program = if let [script] = &words[..] { format!("\"$2\" -c {script}") } else { words.join(" ") };
    let dir = request.dir.as_deref().map_or(".".into(), |dir| match dir.strip_prefix("~") {
        Ok(rest) => format!("\"$HOME\"/{}", quote(&rest.to_string_lossy())),
        Err(_) => quote(&std::path::Path::new(".").join(dir).to_string_lossy()),
    });
    Ok(format!(
        "{{ for wasmcmd_t in {TEMPORARY_FOLDERS}; do mkdir -m 700 \"$wasmcmd_t/{id}\" && break; done 2>/dev/null\n\
         set -- \"$wasmcmd_t/{id}\" \"${{SHELL:-/bin/sh}}\"\n\
         if ! {{ {prepare}; }}; then set -- \"$1\" {NO_FOLDER}\n\
         elif ! cd {dir}; then set -- \"$1\" {NO_DIR}\n\
         else (export {exports}; exec {program}) {input}; set -- \"$1\" $?; fi\n\
         [ -t 2 ] || printf '\\036{id}' >&2\n\
         printf '\\036{id}%s\\n' \"$2\"\n\
         [ -f \"$1/output.json\" ] && cat \"$1/output.json\"\n\
         printf '\\036{id}'; exec rm -rf \"$1\"\n}}\n",
        prepare = prepare.join(" && ")
    ))
}

/// Writes the script that ends a command: TERM, a short wait, then KILL. `ps` finds the wrapper's descendants
/// and its group, and `/proc` those that left both but still carry the command's variables.
fn terminator(wrapper: u32, id: &str) -> String {
    format!(
        r#"tree() {{
  ps -A -o pid= -o ppid= -o pgid= | awk -v root={wrapper} '{{ parent[$1] = $2; group[$1] = $3 }}
    END {{ for (p in parent) {{ q = p; while (q in parent && q != root && q > 1) q = parent[q]
           if (p != root && (q == root || group[p] == root)) print p }} }}'
  grep -l {id} /proc/[0-9]*/environ | cut -d/ -f3
}}
found=$(tree | sort -u); kill -TERM $found
for second in 1 2; do
  alive=; for p in $found; do kill -0 $p && alive=yes; done
  [ -n "$alive" ] && sleep 1
done
for p in $found $(tree); do kill -KILL $p; done
for t in {TEMPORARY_FOLDERS}; do rm -rf "$t/{id}"; done"#
    )
}

/// Splits stdout or stderr at the wrapper's marker: before it is the command's output, and after it the
/// wrapper's report. The marker, not the stream's end, shows that the command is done, since a child in the
/// background may hold the stream for ever.
#[derive(Default)]
struct MarkedStream {
    /// Before the marker, bytes that may be the start of it. After it, all that has followed.
    held: Vec<u8>,
    is_past_marker: bool,
}

impl MarkedStream {
    /// Takes the next chunk, and returns the part that is now known to be the command's.
    fn push(&mut self, data: &[u8], marker: &[u8]) -> Vec<u8> {
        self.held.extend_from_slice(data);
        if self.is_past_marker {
            return Vec::new();
        }
        if let Some(at) = memchr::memmem::find(&self.held, marker) {
            self.is_past_marker = true;
            return self.held.drain(..at + marker.len()).take(at).collect();
        }
        let partial = memchr::memrchr(marker[0], &self.held).filter(|&at| marker.starts_with(&self.held[at..]));
        self.held.drain(..partial.unwrap_or(self.held.len())).collect()
    }
}

/// Passes the command's output to `sink`, and reads its outcome from the wrapper's report.
async fn collect(shell: &mut RemoteShell, request: &Request, id: &str, sink: &mut impl Sink) -> Result<Outcome> {
    let marker = format!("\x1e{id}").into_bytes();
    let mut stdout = MarkedStream::default();
    let mut stderr = MarkedStream { is_past_marker: request.pty, ..MarkedStream::default() };
    let trailer = loop {
        match shell.session.reader.wait().await {
            Some(ChannelMsg::Data { data }) => sink.write(Level::Stdout, &stdout.push(&data, &marker)).await,
            Some(ChannelMsg::ExtendedData { data, .. }) if !stderr.is_past_marker => {
                sink.write(Level::Stderr, &stderr.push(&data, &marker)).await
            }
            None | Some(ChannelMsg::Close) => return Err(lost()),
            Some(_) => {}
        }
        let end = memchr::memmem::find(&stdout.held, &marker)
            .or((stdout.held.len() > MAX_RESULT_LEN).then_some(stdout.held.len()));
        if let Some(end) = end
            && stdout.is_past_marker
            && stderr.is_past_marker
        {
            break String::from_utf8_lossy(&stdout.held[..end]).into_owned();
        }
    };
    let (code, result) = trailer.split_once('\n').unwrap_or((&trailer, ""));
    let dir = request.dir.clone().unwrap_or_default();
    let status = match code.trim() {
        NO_FOLDER => Status::NotStarted(
            "it needs a private folder, and none of the host's TMPDIR, /var/tmp, /dev/shm and home can be written"
                .into(),
        ),
        NO_DIR => {
            Status::NotStarted(format!("dir: can't enter {} on the host. Create it, or correct `dir`", dir.display()))
        }
        code => Status::Exited(code.parse().map_err(|_| lost())?),
    };
    Ok(Outcome {
        status,
        result: Some(Ok(result.into())),
        denials: Vec::new(),
        findings: Default::default(),
        reusable: false,
    })
}
