//! The command line: a file and flags in, lifecycle calls out.

mod arguments;
mod console;
mod deploy;
mod doctor;
mod file;
mod forget;
mod interrupt;
mod perform;
mod plan;
mod plugin;
mod private_file;
mod refresh;
mod render;
mod run;
mod session;
mod state;
mod vault;

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use self::arguments::{Arguments, Command, Schema};
use self::console::say;
use self::deploy::Goal;
use crate::error::Result;
use crate::lifecycle::Dialect;
use crate::schema::{json_schema, reference};

pub async fn main() -> Result<ExitCode> {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) => {
            _ = usage.print();
            // Not clap's 2, which `--detailed-exitcode` gives for changes.
            return Ok(if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
    };
    match arguments.command {
        Command::Plan { options, detailed_exitcode } => deploy::run(&options, Goal::Plan { detailed_exitcode }).await,
        Command::Apply(options) => deploy::run(&options, Goal::Apply).await,
        Command::Refresh(options) => deploy::run(&options, Goal::Refresh).await,
        Command::Destroy(options) => deploy::run(&options, Goal::Destroy).await,
        Command::Forget { name, state } => forget::run(&name, &state),
        Command::Run(options) => run::run(options).await,
        Command::Doctor { json } => doctor::run(json).await,
        Command::Probe { name, target } => Ok(doctor::probe(&name, &target)),
        Command::Plugin(command) => plugin::run(command).await,
        Command::Schema { of } => {
            match of {
                Schema::File => say!("{:#}", json_schema::resources_file()),
                Schema::Policy => say!("{:#}", json_schema::policy_file()),
                Schema::Pulumi => say!("{:#}", crate::pulumi::schema(Dialect::Native)),
                Schema::Reference => say!("{}", reference::markdown().trim_end()),
            }
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "wasmcmd", &mut script);
            say!("{}", String::from_utf8_lossy(&script));
            Ok(ExitCode::SUCCESS)
        }
    }
}
