//! The inputs and outputs of a kind that runs commands.

use std::collections::BTreeMap;

use super::attempts::Attempts;
use super::sandbox::Sandbox;
use crate::model::schema::{ByteSize, Declared, Field, Given, Input, Marked, Type};
use crate::model::{Path, Value};

/// What a command is given, and what bounds it.
#[derive(Clone, Declared)]
pub struct Running {
    /// Environment variables.
    #[field(ty = Type::Variables)]
    pub environment: Marked<BTreeMap<String, String>>,
    /// Variables that let a command log in, and say nothing of the thing. They are always masked. A change runs
    /// nothing, and `read` and `delete` get the newest values.
    #[field(ty = Type::Variables, secret, bookkeeping)]
    pub credentials: Marked<BTreeMap<String, String>>,
    /// The commands' standard input.
    #[field(ty = Type::Text)]
    pub stdin: Marked<String>,
    /// Pass the last output as `PULUMI_COMMAND_STDOUT` and `PULUMI_COMMAND_STDERR`.
    #[field(default = true, bookkeeping)]
    pub add_previous_output_in_env: bool,
    /// What the commands may touch.
    #[field(bookkeeping, keeps_empty)]
    pub sandbox: Marked<Sandbox>,
    /// Its time limit and its retries.
    #[field(flatten)]
    pub attempts: Attempts,
    /// How much of each stream is recorded. The rest is still logged.
    #[field(default = "16MiB", bookkeeping)]
    pub max_output: ByteSize,
}

/// Where and by what a command is run, and what is shown of it.
#[derive(Clone, Declared)]
pub struct Shell {
    /// The working directory. By default the project, or a remote user's home.
    pub dir: Marked<String>,
    /// The program and arguments that run each command. By default `/bin/sh -c`, or a remote user's shell.
    pub interpreter: Marked<Vec<String>>,
    /// Which streams are shown, in the log and in errors.
    #[field(default = Logging::default().name(), bookkeeping)]
    pub logging: Logging,
}

impl Shell {
    /// The fields as a remote kind has them: the SDKs know its `logging` under another token.
    pub fn remote_fields() -> Vec<Field> {
        let adapt = |field: Field| {
            if field.name == Shell::LOGGING { field.ty(Logging::choices("remote:Logging")) } else { field }
        };
        Shell::fields().into_iter().map(adapt).collect()
    }

    /// The working directory, if one is given and known.
    pub fn working_dir(&self) -> Option<&str> {
        self.dir.known().map(String::as_str).filter(|dir| !dir.is_empty())
    }
}

/// The input of a kind whose commands can have a terminal.
#[derive(Clone, Declared)]
pub struct Terminal {
    /// Run in a terminal, which joins stderr to stdout.
    #[field(default = false)]
    pub pty: bool,
}

/// What the last command left.
#[derive(Declared)]
pub struct Streams {
    /// What the last command printed, less one final newline.
    #[field(ty = Type::Text, required, printed)]
    pub stdout: String,
    /// The same for its standard error.
    #[field(ty = Type::Text, required, printed)]
    pub stderr: String,
    /// The JSON that a command last wrote to the file `WASMCMD_OUTPUT`.
    pub result: Value,
}

/// The input of a kind whose updates leave some outputs as they are.
#[derive(Declared)]
pub struct Stability {
    /// Paths of outputs that an update doesn't change, such as `result.id`. They stay known in a preview.
    #[field(ty = Type::Word.checked(is_path).list(), bookkeeping)]
    pub stable_outputs: Vec<String>,
}

/// The input of a kind whose commands may hand back a secret.
#[derive(Declared)]
pub struct SecretOutputs {
    /// Paths of outputs that are secret, such as `stdout` or `result.token`. They are masked, and stored only
    /// encrypted.
    #[field(ty = Type::Word.checked(is_path).list(), bookkeeping)]
    pub secret_outputs: Vec<String>,
}

fn is_path(value: &Value) -> Result<(), String> {
    value.as_str().unwrap_or_default().parse::<Path>().map(drop)
}

/// What is known of the thing itself, as against its inputs.
#[derive(Declared)]
pub struct Observations {
    /// What `read` printed after the last create or update.
    #[field(ty = Type::Text, printed)]
    pub observed: Marked<String>,
    /// What `read` printed at the last refresh, if that differs.
    #[field(ty = Type::Text, printed)]
    pub drift: Marked<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Logging {
    Stdout,
    Stderr,
    #[default]
    StdoutAndStderr,
    None,
}

impl Logging {
    const ALL: [Logging; 4] = [Logging::Stdout, Logging::Stderr, Logging::StdoutAndStderr, Logging::None];

    fn name(self) -> &'static str {
        ["stdout", "stderr", "stdoutAndStderr", "none"][self as usize]
    }

    fn choices(token: &str) -> Type {
        Type::choice(token, Logging::ALL.map(Logging::name))
    }

    pub fn shows_stdout(self) -> bool {
        matches!(self, Logging::Stdout | Logging::StdoutAndStderr)
    }

    pub fn shows_stderr(self) -> bool {
        matches!(self, Logging::Stderr | Logging::StdoutAndStderr)
    }
}

impl Input for Logging {
    fn ty() -> Type {
        Logging::choices("local:Logging")
    }

    fn read(given: Given<'_>) -> Option<Self> {
        Logging::ALL.into_iter().find(|logging| given.value.as_str() == Some(logging.name()))
    }
}
