//! Asks OpenSSH's own `ssh -G` for a host's settings, so that `Match` and `Include` mean what they mean to `ssh`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::process::{Output, Stdio};
use std::sync::Mutex;
use std::time::Duration;

use futures_util::future::{BoxFuture, FutureExt, Shared};
use wasmcmd_sandbox::paths;

use crate::support::background::lock;

/// How long `ssh -G` may take. A `Match exec` may wait for a login in a browser.
const TIME_LIMIT: Duration = Duration::from_secs(300);
const SYSTEM_CONFIG: &str = "/etc/ssh/ssh_config";

/// A run of `ssh -G` that many may wait for.
type PendingQuery = Shared<BoxFuture<'static, Result<SshSettings, String>>>;
/// The runs in progress, by their arguments. One goes on when nobody waits for it, so a `Match exec` asks for a login
/// only once.
static IN_PROGRESS: Mutex<BTreeMap<Vec<String>, PendingQuery>> = Mutex::new(BTreeMap::new());

/// The settings for one host, as `ssh -G` prints them: a lowercase key and a value on each line.
#[derive(Clone)]
pub struct SshSettings(String);

impl SshSettings {
    /// The settings for `host`, as if the user and the port that are given stood on `ssh`'s command line.
    pub async fn of(host: &str, user: Option<&str>, port: Option<&str>) -> Result<SshSettings, String> {
        // These end up in `ProxyCommand`, which is shell.
        let is_plain = |word: &str| word.chars().all(|each| each.is_alphanumeric() || "@.-_:/[]".contains(each));
        if ![Some(host), user, port].into_iter().flatten().all(is_plain) {
            return Err("with it, the host and the user may hold only letters, digits and `@.-_:`".into());
        }
        let flags = [("-l", user), ("-p", port)].into_iter().filter_map(|(flag, value)| Some([flag, value?]));
        let words: Vec<String> = flags.flatten().chain(["--", host]).map(String::from).collect();
        let start = |words: &Vec<String>| {
            let words = words.clone();
            let run = async move {
                let settings = SshSettings::ask(&words).await;
                lock(&IN_PROGRESS).remove(&words);
                settings
            };
            let inquiry = run.boxed().shared();
            tokio::spawn(inquiry.clone());
            inquiry
        };
        let inquiry = lock(&IN_PROGRESS).entry(words).or_insert_with_key(start).clone();
        inquiry.await
    }

    async fn ask(words: &[String]) -> Result<SshSettings, String> {
        let words: Vec<&OsStr> = words.iter().map(OsStr::new).collect();
        let mut done = run_ssh(&words).await?;

        // `ssh` takes the home from the account, and a container's `HOME` is often another.
        let was_read =
            |path: &str| String::from_utf8_lossy(&done.stderr).contains(&format!("configuration data {path}"));
        let own = paths::home().map(|home| home.join(".ssh/config")).filter(|config| config.exists());
        if let Some(own) = own.map(|own| own.display().to_string()).filter(|own| !was_read(own)) {
            // `-F` alone would leave the system's out.
            let both = tempfile::NamedTempFile::new().and_then(|file| {
                std::fs::write(&file, format!("Include \"{own}\"\nInclude {SYSTEM_CONFIG}\n")).map(|()| file)
            });
            let both = both.map_err(|cause| format!("can't write in TMPDIR: {cause}"))?;
            done = run_ssh(&[&["-F".as_ref(), both.path().as_os_str()], &words[..]].concat()).await?;
        }
        if done.status.success() {
            return Ok(SshSettings(String::from_utf8_lossy(&done.stdout).into_owned()));
        }
        let said = String::from_utf8_lossy(&done.stderr);
        let complaints = said.lines().filter(|line| !line.starts_with("debug") && !line.starts_with("OpenSSH_"));
        Err(format!("ssh can't read its config: {}", complaints.collect::<Vec<_>>().join("\n")))
    }

    /// Each value of `key`, `none` too.
    pub fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
    }

    /// The value of `key`, unless that is `none`.
    pub fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).next().filter(|value| *value != "none")
    }

    /// Whether `key` has a value that doesn't mean no.
    pub fn is_on(&self, key: &str) -> bool {
        self.get(key).is_some_and(|value| !["no", "false"].contains(&value))
    }

    pub fn list(&self, key: &str) -> Vec<String> {
        self.get(key).into_iter().flat_map(|list| list.split(',')).map(String::from).collect()
    }

    /// The paths of a setting that takes several. They are printed with spaces between them and no quotes, so a word
    /// that doesn't start as a path does belongs to the one before, unless that is a file as it is.
    pub fn paths(&self, key: &str) -> Vec<String> {
        let words: Vec<&str> = self.get(key).into_iter().flat_map(|all| all.split(' ')).collect();
        let goes_on = |word: &&str, next: &&str| {
            !next.starts_with(['/', '~', '%', '$']) && !paths::absolute("".as_ref(), word.as_ref()).is_file()
        };
        words.chunk_by(goes_on).map(|path| path.join(" ")).collect()
    }
}

async fn run_ssh(words: &[&OsStr]) -> Result<Output, String> {
    let mut ssh = tokio::process::Command::new("ssh");
    let running = ssh.args(["-G", "-T", "-v"]).args(words).stdin(Stdio::null()).kill_on_drop(true).output();
    let late = |_| format!("`ssh -G` took over {} s. Look for a `Match exec` that waits", TIME_LIMIT.as_secs());
    let done = tokio::time::timeout(TIME_LIMIT, running).await.map_err(late)?;
    done.map_err(|cause| format!("this needs OpenSSH's `ssh` on PATH: {cause}"))
}
