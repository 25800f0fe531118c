//! Declarations of the resources and of the function `local:run`.

use super::Constant::{Bool, Number, Text};
use super::connection::CONNECTION;
use super::sandbox::{DECIDERS, GLOBS, SANDBOX, WORDS};
use super::{Field, Object, Type, field};
use crate::value::Value;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Kind {
    LocalCommand,
    RemoteCommand,
    CopyToRemote,
    CopyFile,
    /// A function, not a resource.
    Run,
}

impl Kind {
    pub const RESOURCES: [Kind; 4] = [Kind::LocalCommand, Kind::RemoteCommand, Kind::CopyToRemote, Kind::CopyFile];

    /// Takes `module:Name`, with or without a package before it.
    pub fn from_token(token: &str) -> Option<Kind> {
        let is_named =
            |kind: &Kind| token.strip_suffix(kind.token()).is_some_and(|rest| rest.is_empty() || rest.ends_with(':'));
        Kind::RESOURCES.into_iter().chain([Kind::Run]).find(is_named)
    }

    pub fn token(self) -> &'static str {
        self.inputs().token
    }

    pub fn is_local(self) -> bool {
        matches!(self, Kind::LocalCommand | Kind::Run)
    }

    pub fn is_copy(self) -> bool {
        matches!(self, Kind::CopyToRemote | Kind::CopyFile)
    }

    pub fn inputs(self) -> &'static Object {
        match self {
            Kind::LocalCommand => &LOCAL_COMMAND,
            Kind::RemoteCommand => &REMOTE_COMMAND,
            Kind::CopyToRemote => &COPY_TO_REMOTE,
            Kind::CopyFile => &COPY_FILE,
            Kind::Run => &RUN,
        }
    }

    /// What it has besides its inputs, which are outputs too.
    pub fn outputs(self) -> impl Iterator<Item = &'static Field> {
        let groups: &[&[Field]] = match self {
            Kind::LocalCommand => &[STREAMS, ARTIFACTS, OBSERVATIONS],
            Kind::RemoteCommand => &[STREAMS, OBSERVATIONS],
            Kind::CopyToRemote | Kind::CopyFile => &[COPY_OUTPUTS],
            Kind::Run => &[STREAMS, ARTIFACTS],
        };
        groups.iter().copied().flatten()
    }
}

const LOGGING_CHOICES: &[&str] = &["stdout", "stderr", "stdoutAndStderr", "none"];

const fn logging(token: &'static str) -> Field {
    let ty = Type::Choice(token, LOGGING_CHOICES);
    field("logging", ty, "Which streams are shown, in the log and in errors.")
        .or(Text("stdoutAndStderr"))
        .bookkeeping()
        .upstream()
}

pub const LOCAL_LOGGING: Field = logging("local:Logging");
pub const ENVIRONMENT: Field = field("environment", Type::Variables, "Environment variables.").upstream();
pub const INTERPRETER: Field = field(
    "interpreter",
    WORDS,
    "The program and arguments that run each command. By default `/bin/sh -c`, or a remote user's shell.",
);
pub const DIR: Field =
    field("dir", Type::Word, "The working directory. By default the project, or a remote user's home.");
pub const GRANTS: Field =
    field("sandbox", Type::Object(&SANDBOX), "What the commands may touch.").bookkeeping().keeps_empty();
pub const DIFF: Field = field("diff", DECIDERS, "The deciders that are asked what a change means.").bookkeeping();
pub const TIMEOUT: Field = field("timeout", Type::Seconds, "Seconds for each attempt. 0 is no limit.").bookkeeping();
pub const TRIGGERS: Field =
    field("triggers", Type::List(&Type::Trigger), "Values whose change replaces the resource.").upstream();
pub const SSH: Field = field("connection", Type::Object(&CONNECTION), "How to reach the host.").secret().upstream();
const RETRY: Field =
    field("retry", Type::Object(&RETRY_RULE), "Try again after a failure. Nothing is retried unless asked.")
        .bookkeeping();

static RETRY_RULE: Object = Object {
    token: "index:Retry",
    doc: "When a failed step is tried again. A command whose outcome is unknown never is.",
    groups: &[&[
        field("attempts", Type::Integer(1, 10_000), "Attempts in all, the first included.").required(),
        field("delay", Type::Seconds, "Seconds between attempts.").or(Number(1.0)),
        field(
            "exitCodes",
            Type::List(&Type::Integer(1, 255)),
            "Retry only these. By default any failure, a timeout included.",
        ),
    ]],
};

const STEPS: &[Field] = &[
    field("create", Type::Word, "The command that creates the thing.").upstream(),
    field("update", Type::Word, "The command that updates it. Without one, `create` runs again.").upstream(),
    field("delete", Type::Word, "The command that deletes it.").bookkeeping().upstream(),
    field(
        "updates",
        Type::Map(&Type::Word),
        "Named update commands that a plan picks from. Each must be safe to repeat.",
    )
    .bookkeeping(),
    field("read", Type::Word, "A command that prints what the thing looks like now, or exits with `$WASMCMD_GONE`.")
        .bookkeeping(),
    DIFF,
    TRIGGERS,
    field("watch", GLOBS, "Globs of local files, each of which becomes a change at `files[\"path\"]`. `!` excludes."),
    field("files", Type::Map(&Type::Text), "The SHA-256 of each watched file.").computed(),
    field("name", Type::Word, "The thing's own name, passed as `WASMCMD_NAME`. A new one replaces it."),
    field("autoName", Type::Bool, "Generate `name`: the same across updates, and new on a replace.")
        .or(Bool(false))
        .bookkeeping(),
];

const RUNNING: &[Field] = &[
    ENVIRONMENT,
    field("stdin", Type::Text, "The commands' standard input.").upstream(),
    field(
        "addPreviousOutputInEnv",
        Type::Bool,
        "Pass the last output as `PULUMI_COMMAND_STDOUT` and `PULUMI_COMMAND_STDERR`.",
    )
    .or(Bool(true))
    .bookkeeping()
    .upstream(),
    GRANTS,
    TIMEOUT,
    RETRY,
    field("maxOutput", Type::Size, "How much of each stream is recorded. The rest is still logged.")
        .or(Text("16MiB"))
        .bookkeeping(),
];

const LOCAL: &[Field] = &[
    DIR.upstream(),
    INTERPRETER.upstream(),
    LOCAL_LOGGING,
    field(
        "assetPaths",
        GLOBS,
        "Globs of files under `dir` to return as `assets`. `!` excludes, and the last match wins.",
    )
    .upstream(),
    field("archivePaths", GLOBS, "Globs of files under `dir` to return as `archive`.").upstream(),
];

const REMOTE: &[Field] = &[
    SSH.required(),
    field("sudo", Type::Bool, "Work as root, through `sudo`.").or(Bool(false)),
    field("deleteUnreachable", Type::Bool, "When the host can't be reached, a delete warns and goes on.")
        .or(Bool(false))
        .bookkeeping(),
];

const COPYING: &[Field] = &[
    field("remotePath", Type::Word, "Where the copy goes on the host.").required().upstream(),
    field(
        "mode",
        Type::Checked(&Type::Word, octal_mode),
        "The files' mode in octal, as text: `\"0640\"`. By default each keeps its own.",
    ),
    field("owner", Type::Word, "`user` or `user:group`, for the files and the folders that the copy makes."),
    field("prune", Type::Bool, "Remove files that this resource copied earlier and that have left the source.")
        .or(Bool(false)),
    field("deleteOnDestroy", Type::Bool, "Remove what this resource copied when it is deleted.")
        .or(Bool(false))
        .bookkeeping(),
    DIFF,
    TRIGGERS,
    TIMEOUT,
    RETRY,
];

const STREAMS: &[Field] = &[
    field("stdout", Type::Text, "What the last command printed, less one final newline.").required().upstream(),
    field("stderr", Type::Text, "The same for its standard error.").required().upstream(),
    field("result", Type::Any, "The JSON that a command last wrote to the file `WASMCMD_OUTPUT`."),
];

const ARTIFACTS: &[Field] = &[
    field("assets", Type::Map(&Type::Asset), "The files that match `assetPaths`.").upstream(),
    field("archive", Type::Archive, "The files that match `archivePaths`.").upstream(),
];

const OBSERVATIONS: &[Field] = &[
    field("observed", Type::Text, "What `read` printed after the last create or update."),
    field("drift", Type::Text, "What `read` printed at the last refresh, if that differs."),
];

const COPY_OUTPUTS: &[Field] = &[
    field("copied", Type::Map(&Type::Text), "Each path that this resource put on the host, and what it holds."),
    field("drift", Type::Text, "The copied files that the last refresh found changed or missing."),
];

static LOCAL_COMMAND: Object = Object {
    token: "local:Command",
    doc: "Commands with a lifecycle, run on this machine in a sandbox.",
    groups: &[STEPS, RUNNING, LOCAL],
};

static REMOTE_COMMAND: Object = Object {
    token: "remote:Command",
    doc: "Commands with a lifecycle, run on a host over SSH.",
    groups: &[
        STEPS,
        RUNNING,
        REMOTE,
        &[
            DIR,
            INTERPRETER,
            logging("remote:Logging"),
            field("pty", Type::Bool, "Run in a terminal, which joins stderr to stdout.").or(Bool(false)),
        ],
    ],
};

static COPY_TO_REMOTE: Object = Object {
    token: "remote:CopyToRemote",
    doc: "Copies an asset or an archive to a host over SSH.",
    groups: &[
        &[field(
            "source",
            Type::AssetOrArchive,
            "What to copy. In `wasmcmd.yaml`, a path, `{text: ...}` or `{uri: ...}`.",
        )
        .required()
        .upstream()],
        COPYING,
        REMOTE,
    ],
};

static COPY_FILE: Object = Object {
    token: "remote:CopyFile",
    doc: "Copies one file to a host over SSH, to exactly `remotePath`.",
    groups: &[
        &[
            field("localPath", Type::Word, "The file to copy.").required().upstream(),
            field("localHash", Type::Text, "The file's SHA-256.").computed(),
        ],
        COPYING,
        REMOTE,
    ],
};

static RUN: Object = Object {
    token: "local:run",
    doc: "Runs a command on this machine in a sandbox, at every preview and update.",
    groups: &[&[field("command", Type::Word, "The command to run.").required().upstream()], RUNNING, LOCAL],
};

pub fn parse_mode(value: &Value) -> Option<u32> {
    let text = value.as_str()?;
    u32::from_str_radix(text.strip_prefix("0o").unwrap_or(text), 8).ok().filter(|mode| *mode <= 0o7777)
}

/// YAML reads an unquoted 0644 as 420, which is a valid mode too, so the leading zero is the proof.
fn octal_mode(value: &Value) -> Result<(), String> {
    let is_spelled_out = value.as_str().is_some_and(|text| text.starts_with('0') || text.len() == 4);
    parse_mode(value)
        .filter(|_| is_spelled_out)
        .map(drop)
        .ok_or_else(|| "expected four octal digits in quotes, such as \"0644\"".into())
}
