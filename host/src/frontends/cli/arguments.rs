//! The commands and their flags.

use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand, ValueEnum};

use crate::engine::state::{Location, check_stack_name};
use crate::model::schema::units;

/// The file of resources, unless `--file` gives another.
pub const DEFAULT_FILE: &str = "wasmcmd.yaml";

/// Shell and SSH commands as infrastructure: a plugin decides what a change means, and the
/// matching command runs in a sandbox.
#[derive(Parser)]
#[command(name = "wasmcmd", version)]
pub struct Arguments {
    /// What to do
    #[command(subcommand)]
    pub command: Command,
    /// The pipe that holds the variables which this process was started without
    #[arg(long, hide = true)]
    pub withheld: Option<PathBuf>,
}

#[derive(Subcommand)]
pub enum Command {
    /// Show what `apply` would do, and why
    Plan {
        #[command(flatten)]
        options: DeployArgs,
        #[command(flatten)]
        flags: PlanFlags,
    },
    /// Create, update, replace and delete resources to match the file
    Apply {
        #[command(flatten)]
        options: DeployArgs,
        #[command(flatten)]
        flags: ApplyFlags,
    },
    /// Run each resource's `read`, and record drift
    Refresh {
        #[command(flatten)]
        options: DeployArgs,
        /// Exit with 0 for no drift, 2 for drift and 1 for an error
        #[arg(long)]
        detailed_exitcode: bool,
    },
    /// Delete every resource, last first
    Destroy {
        #[command(flatten)]
        options: DeployArgs,
        /// Don't ask first
        #[arg(short, long)]
        yes: bool,
    },
    /// Adopt a thing that exists already, without running `create`
    Import {
        #[command(flatten)]
        import_args: ImportArgs,
        #[command(flatten)]
        options: DeployArgs,
    },
    /// Take a resource out of the state, and run nothing
    ///
    /// If a replace has left an old one of that name whose `delete` fails, only that one is forgotten.
    Forget {
        /// The resource
        name: String,
        #[command(flatten)]
        state: StateArgs,
    },
    /// Print recorded outputs
    Output(OutputRequest),
    /// Free the lock that a dead run has left on a state in a bucket
    Unlock {
        /// The state, as a URL such as s3://bucket/key
        #[arg(long)]
        state: PathBuf,
    },
    /// Look at a state, copy it, or change its key
    #[command(subcommand)]
    State(StateCommand),
    /// Try a command in the sandbox
    Run(RunArgs),
    /// Report what this kernel enforces, from live probes
    Doctor {
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
    #[command(hide = true, name = "__probe")]
    Probe { name: String, target: String },
    /// Write, build, test and inspect diff plugins
    #[command(subcommand)]
    Plugin(PluginCommand),
    /// Write, test, inspect and publish packages
    #[command(subcommand)]
    Package(PackageCommand),
    /// Print a schema
    Schema { of: SchemaName },
    /// Print completions for a shell
    Completions { shell: clap_complete::Shell },
}

impl Command {
    /// Its options, if it works on a state and may run commands.
    pub fn deployment(&self) -> Option<&DeployArgs> {
        match self {
            Command::Plan { options, .. }
            | Command::Apply { options, .. }
            | Command::Refresh { options, .. }
            | Command::Destroy { options, .. }
            | Command::Import { options, .. } => Some(options),
            _ => None,
        }
    }
}

fn key_and_value(text: &str) -> Result<(String, String), String> {
    let (key, value) =
        text.split_once('=').filter(|(key, _)| !key.is_empty()).ok_or("expected a name, `=` and a value")?;
    Ok((key.into(), value.into()))
}

fn duration(text: &str) -> Result<Duration, &'static str> {
    units::duration(&text.into()).ok_or("expected a time, such as 30s or 10m")
}

#[derive(Clone, ValueEnum)]
pub enum SchemaName {
    /// JSON Schema of wasmcmd.yaml
    File,
    /// JSON Schema of a policy
    Policy,
    /// JSON Schema of wasmcmd.package.yaml
    Package,
    /// The Pulumi package
    Pulumi,
    /// Every input and output, in Markdown
    Reference,
}

#[derive(Args)]
pub struct PolicyArgs {
    /// A policy to apply, beside any in WASMCMD_POLICY
    #[arg(long, value_name = "FILE")]
    pub policy: Vec<PathBuf>,
    /// Append a JSON line for each verdict, command and denial [env: WASMCMD_AUDIT]
    #[arg(long, value_name = "FILE")]
    pub audit: Option<PathBuf>,
}

#[derive(Args)]
pub struct StateArgs {
    /// The state: a file, or an s3://, gs:// or az:// URL [default: wasmcmd.state.json, or wasmcmd.STACK.state.json]
    #[arg(long = "state", value_name = "STATE")]
    pub place: Option<PathBuf>,
    /// One of the file's `stacks`, which has its own values and its own state
    #[arg(long, value_name = "NAME", value_parser = check_stack_name)]
    pub stack: Option<String>,
    /// Wait this long for another run to free the state, as in 10m
    #[arg(long, value_name = "TIME", value_parser = duration)]
    pub lock_timeout: Option<Duration>,
}

impl StateArgs {
    /// Where the state is, for a command that reads no file.
    pub fn location(&self) -> crate::model::Result<Location> {
        Location::of_stack(self.place.as_deref(), &std::env::current_dir()?, self.stack.as_deref())
    }
}

#[derive(Args)]
pub struct DeployArgs {
    /// The resources
    #[arg(short, long, default_value = DEFAULT_FILE)]
    pub file: PathBuf,
    #[command(flatten)]
    pub state: StateArgs,
    /// A value for one of the file's `variables`. It can be given several times
    #[arg(long = "var", value_name = "NAME=VALUE", value_parser = key_and_value)]
    pub variables: Vec<(String, String)>,
    /// Fail if there is no state, in place of creating everything
    #[arg(long)]
    pub require_state: bool,
    /// Take over the state of a file that has been renamed or moved
    #[arg(long)]
    pub adopt_state: bool,
    /// Work only on this resource. It can be given several times
    #[arg(long, value_name = "NAME")]
    pub target: Vec<String>,
    /// Print one JSON document; progress goes to stderr
    #[arg(long)]
    pub json: bool,
    #[command(flatten)]
    pub policy_args: PolicyArgs,
    /// Save each diff that fails as a case for `plugin test` [env: WASMCMD_SAVE_CASES]
    #[arg(long, value_name = "DIR")]
    pub save_cases: Option<PathBuf>,
    /// Forget a resource whose host can't be reached, in place of failing [env: WASMCMD_DELETE_UNREACHABLE]
    #[arg(long)]
    pub delete_unreachable: bool,
}

#[derive(Args, PartialEq)]
pub struct PlanArgs {
    /// Run each resource's `read` first, and take drift into account
    #[arg(long)]
    pub refresh: bool,
    /// Replace this resource, whatever has changed. It can be given several times
    #[arg(long, value_name = "NAME")]
    pub replace: Vec<String>,
}

#[derive(Args, PartialEq)]
pub struct PlanFlags {
    #[command(flatten)]
    pub plan_args: PlanArgs,
    /// Exit with 0 for no changes, 2 for changes and 1 for an error
    #[arg(long)]
    pub detailed_exitcode: bool,
    /// Show what `destroy` would do
    #[arg(long, conflicts_with_all = ["replace", "out"])]
    pub destroy: bool,
    /// Count a secret that isn't set as unchanged, as for a pull request
    #[arg(long, conflicts_with = "refresh")]
    pub without_secrets: bool,
    /// Save the plan, for `apply --plan`
    #[arg(long, value_name = "FILE")]
    pub out: Option<PathBuf>,
    /// Print Markdown that fits a pull request's comment; the whole plan goes to stderr
    #[arg(long, conflicts_with = "json")]
    pub markdown: bool,
}

#[derive(Args, PartialEq)]
pub struct ApplyFlags {
    #[command(flatten)]
    pub plan_args: PlanArgs,
    /// Apply what `plan --out` saved, or nothing
    #[arg(long, value_name = "FILE", conflicts_with_all = ["refresh", "replace", "target", "learn"])]
    pub plan: Option<PathBuf>,
    /// Run each `delete` of the plan without asking
    #[arg(short, long)]
    pub yes: bool,
    /// After a failure, go on with what doesn't take that resource's outputs, and delete nothing
    #[arg(long)]
    pub keep_going: bool,
    /// Run each command unconfined, and print the grants that it needs
    #[arg(long)]
    pub learn: bool,
}

#[derive(Args)]
pub struct OutputRequest {
    /// A resource, or one of its outputs [default: those of all resources]
    #[arg(value_name = "NAME[.PATH]")]
    pub name: Option<String>,
    #[command(flatten)]
    pub state: StateArgs,
    /// Print text as JSON too
    #[arg(long)]
    pub json: bool,
    /// Print secrets in clear
    #[arg(long)]
    pub show_secrets: bool,
}

#[derive(Subcommand)]
pub enum StateCommand {
    /// List the recorded resources
    List {
        #[command(flatten)]
        state: StateArgs,
        /// Print them as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print what is recorded of a resource, with its secrets masked
    Show {
        /// The resource
        name: String,
        #[command(flatten)]
        state: StateArgs,
        /// Print it as JSON
        #[arg(long)]
        json: bool,
    },
    /// Print the whole state, as its file holds it
    Pull(StateArgs),
    /// Put a copy of a state in its place, such as one that `pull` printed, or its backup
    Push {
        /// A file, or a URL such as s3://bucket/key.backup
        file: PathBuf,
        #[command(flatten)]
        state: StateArgs,
        /// Overwrite a newer state, another one, or a damaged one
        #[arg(long)]
        force: bool,
    },
    /// Encrypt its secrets under WASMCMD_STATE_KEY, reading them with WASMCMD_OLD_STATE_KEY
    Rekey(StateArgs),
    /// Move a state into a bucket, out of one, or to another file
    Move {
        /// A file, or a URL such as s3://bucket/key
        from: PathBuf,
        /// The same
        to: PathBuf,
        /// Overwrite another state that is there, and leave the source as it is
        #[arg(long)]
        force: bool,
    },
}

#[derive(Args, PartialEq)]
pub struct ImportArgs {
    /// The resource's key in the file
    pub name: String,
    /// The thing's id
    pub id: Option<String>,
    /// A package's type, for a resource that isn't in the file yet
    #[arg(long = "type", value_name = "PACKAGE:TYPE")]
    pub kind: Option<String>,
}

#[derive(Args)]
pub struct RunArgs {
    /// A path to read
    #[arg(long, value_name = "PATH")]
    pub read: Vec<String>,
    /// A path to write, in place of the working directory
    #[arg(long, value_name = "PATH")]
    pub write: Vec<String>,
    /// Where it may connect, or `*`
    #[arg(long, value_name = "HOST:PORT")]
    pub network: Vec<String>,
    /// A Unix socket to connect to
    #[arg(long, value_name = "PATH")]
    pub sockets: Vec<String>,
    /// A path to hold back from every grant
    #[arg(long, value_name = "PATH")]
    pub deny: Vec<String>,
    /// A path to keep from being changed
    #[arg(long, value_name = "PATH")]
    pub read_only: Vec<String>,
    /// Let the processes that it leaves behind go on
    #[arg(long)]
    pub leave_running: bool,
    /// A variable to pass, a glob, or a variable to set
    #[arg(long, value_name = "NAME[=VALUE]")]
    pub env: Vec<String>,
    /// A variable that the command gets only a placeholder of, and a server that gets the real value
    #[arg(long, value_name = "NAME=HOST:PORT", value_parser = key_and_value)]
    pub inject: Vec<(String, String)>,
    /// Memory for each process
    #[arg(long, value_name = "SIZE")]
    pub memory: Option<String>,
    /// CPU time for each process
    #[arg(long, value_name = "SECONDS")]
    pub cpu_seconds: Option<String>,
    /// The largest file to write
    #[arg(long, value_name = "SIZE")]
    pub file_size: Option<String>,
    /// A file of grants, as --learn prints them. With --learn, it is written
    #[arg(long, value_name = "FILE")]
    pub grants: Option<PathBuf>,
    /// End it after this long, as in 10m, and exit with 124
    #[arg(long, value_name = "TIME")]
    pub timeout: Option<String>,
    /// Run it unconfined, and print the grants that it needs
    #[arg(long, conflicts_with_all = ["read", "write", "network", "inject", "sockets", "deny", "read_only", "memory", "cpu_seconds", "file_size"])]
    pub learn: bool,
    /// The working directory
    #[arg(long)]
    pub dir: Option<String>,
    #[command(flatten)]
    pub policy_args: PolicyArgs,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "CMD")]
    pub command: Vec<String>,
}

#[derive(Subcommand)]
pub enum PluginCommand {
    /// Write a small plugin project, with sample cases
    New {
        #[arg(long)]
        lang: Language,
        dir: PathBuf,
    },
    /// Build a project into a component
    Build {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// Where to put it [default: plugin.wasm in the project]
        #[arg(short, long, value_name = "FILE")]
        output: Option<PathBuf>,
    },
    /// Run cases through the real decider
    Test {
        /// Files of cases, or projects, whose *cases.yaml files are run
        #[arg(default_value = ".")]
        cases: Vec<PathBuf>,
        /// The component [default: the file's `plugin`, or plugin.wasm beside it]
        #[arg(long, value_name = "FILE")]
        plugin: Option<PathBuf>,
    },
    /// Print a plugin's digest, size, interface and imports, and whether it loads
    Inspect {
        /// A path, an https:// URL or an oci:// reference
        source: String,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
    /// Publish a component to a registry, and print its digest
    Push {
        /// The component, or its project
        file: PathBuf,
        /// Where to put it, as oci://registry/repository:tag
        reference: String,
    },
    /// Fill the compile cache, as for a CI image
    Precompile {
        /// Paths, https:// URLs or oci:// references
        #[arg(required = true)]
        sources: Vec<String>,
        /// The digest of each source, in order. A download needs it
        #[arg(long)]
        sha256: Vec<String>,
    },
}

#[derive(Subcommand)]
pub enum PackageCommand {
    /// Write a small package that works as it is. It is named after its folder
    New { dir: PathBuf },
    /// Check a package, and print its types, its grants and its digest
    Inspect {
        /// A folder, an archive, an https:// URL or an oci:// reference
        #[arg(default_value = ".")]
        source: String,
        /// Print the report as JSON
        #[arg(long)]
        json: bool,
    },
    /// Create, read back, change, import and delete the examples in its cases.yaml
    Test {
        #[arg(default_value = ".")]
        dir: PathBuf,
        /// A key of its configuration, in place of the one in cases.yaml. A list or a map is JSON
        #[arg(long, value_name = "KEY=VALUE")]
        config: Vec<String>,
    },
    /// Publish a package with its plugins to a registry, and print its digest
    Push {
        dir: PathBuf,
        /// Where to put it, as oci://registry/repository:tag
        reference: String,
    },
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Language {
    Rust,
    Typescript,
    Python,
    Go,
    C,
}
