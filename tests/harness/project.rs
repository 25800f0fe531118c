//! A project in a scratch folder, with a home, a TMPDIR and an `outside` folder beside it.

use std::collections::BTreeMap;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};

use crate::{Started, bin_folder, repo};

pub struct Project {
    pub root: tempfile::TempDir,
    pub dir: PathBuf,
    pub env: BTreeMap<String, String>,
}

pub struct Run {
    pub code: Option<i32>,
    pub stdout: String,
    /// Stdout, then stderr.
    pub text: String,
}

impl Run {
    pub fn of(command: &mut Command) -> Run {
        let done = command.output().unwrap_or_else(|cause| panic!("can't run {:?}: {cause}", command.get_program()));
        let stdout = String::from_utf8_lossy(&done.stdout).into_owned();
        Run { code: done.status.code(), text: format!("{stdout}{}", String::from_utf8_lossy(&done.stderr)), stdout }
    }

    #[track_caller]
    pub fn ok(self) -> Run {
        assert_eq!(self.code, Some(0), "{}", self.text);
        self
    }

    /// Checks for an orderly failure that names `cause`. A panic, or death by a signal, is not one.
    #[track_caller]
    pub fn fails(self, cause: &str) -> Run {
        let is_orderly = self.code.is_some_and(|code| code != 0) && !self.text.contains("panicked at host");
        assert!(is_orderly, "exit code {:?}:\n{}", self.code, self.text);
        self.says(cause)
    }

    #[track_caller]
    pub fn says(self, text: &str) -> Run {
        assert!(!text.is_empty(), "any output would pass this check");
        assert!(self.text.contains(text), "no `{text}` in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn never_says(self, text: &str) -> Run {
        assert!(!self.text.contains(text), "`{text}` in:\n{}", self.text);
        self
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|_| panic!("not JSON:\n{}", self.text))
    }
}

impl Default for Project {
    fn default() -> Project {
        let root = tempfile::tempdir().unwrap();
        std::fs::set_permissions(root.path(), std::fs::Permissions::from_mode(0o755)).unwrap();
        let [dir, home, tmp, _] = ["project", "home", "tmp", "outside"].map(|name| root.path().join(name));
        ["project", "home", "tmp", "outside"]
            .iter()
            .for_each(|name| std::fs::create_dir(root.path().join(name)).unwrap());
        let own_home = std::env::home_dir().unwrap();
        let mut env: BTreeMap<String, String> = [
            ("HOME", home),
            ("TMPDIR", tmp),
            ("WASMCMD_CACHE", repo("target/test-cache")),
            ("WASMCMD_HELPERS", repo("target/helpers")),
            ("RUSTUP_HOME", own_home.join(".rustup")),
        ]
        .map(|(name, path)| (name.into(), path.display().to_string()))
        .into();
        let tools =
            [bin_folder(), repo(".tools/bin"), repo(".tools/python/bin")].map(|folder| folder.display().to_string());
        env.insert("PATH".into(), format!("{}:{}", tools.join(":"), std::env::var("PATH").unwrap()));
        env.extend(
            std::env::vars().filter(|(name, _)| ["WASMCMD_MAX_LANDLOCK_ABI", "RUSTUP_HOME"].contains(&name.as_str())),
        );
        Project { root, dir, env }
    }
}

impl Project {
    pub fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.insert(name.into(), value.as_ref().display().to_string());
    }

    pub fn outside(&self, name: &str) -> String {
        self.root.path().join("outside").join(name).display().to_string()
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        let path = self.dir.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    /// Empty if the file is missing.
    pub fn read(&self, name: &str) -> String {
        std::fs::read_to_string(self.dir.join(name)).unwrap_or_default()
    }

    pub fn has(&self, name: &str) -> bool {
        self.dir.join(name).symlink_metadata().is_ok()
    }

    /// The lines that commands have appended to `log` since the last call.
    pub fn ran(&self) -> Vec<String> {
        let lines = self.read("log").lines().map(String::from).collect();
        _ = std::fs::remove_file(self.dir.join("log"));
        lines
    }

    /// A program with only this project's environment.
    pub fn command(&self, program: impl AsRef<std::ffi::OsStr>) -> Command {
        let mut command = Command::new(program);
        command.current_dir(&self.dir).env_clear().envs(&self.env).stdin(Stdio::null());
        command
    }

    pub fn sh(&self, script: &str) -> Run {
        Run::of(self.command("sh").args(["-ec", script]))
    }

    /// `arguments` are split at spaces.
    pub fn wasmcmd(&self, arguments: &str) -> Run {
        Run::of(self.command("wasmcmd").args(arguments.split_whitespace()))
    }

    /// What it prints is added to the file `../said`.
    pub fn start(&self, arguments: &str) -> Started {
        let said = std::fs::File::options().create(true).append(true).open(self.dir.join("../said")).unwrap();
        let mut command = self.command("wasmcmd");
        command.args(arguments.split_whitespace()).stdout(said.try_clone().unwrap()).stderr(said);
        Started(command.spawn().unwrap())
    }

    pub fn confined(&self, grants: &str, script: &str) -> Run {
        Run::of(self.command("wasmcmd").arg("run").args(grants.split_whitespace()).args(["--", "bash", "-ec", script]))
    }

    pub fn declare(&self, resources: &Value) {
        self.write("wasmcmd.yaml", format!("{:#}", json!({"resources": resources})));
    }

    /// Applies a file with the one resource `it`.
    pub fn apply(&self, inputs: &Value) -> Run {
        self.declare(&json!({"it": inputs}));
        self.wasmcmd("apply")
    }

    /// The record of the first resource.
    pub fn record(&self) -> Value {
        serde_json::from_str::<Value>(&self.read("wasmcmd.state.json")).unwrap()["resources"][0]["outputs"].clone()
    }
}
