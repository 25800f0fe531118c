//! Parses the arguments, and hands over to the subcommand.

use std::process::ExitCode;

use clap::{CommandFactory, Parser};

use super::arguments::{Arguments, Command, SchemaName};
use super::commands::deploy;
use super::commands::goal::Goal;
use super::commands::{doctor, forget, output, package, plugin, run, state};
use super::render::reference;
use crate::config::policy::PolicyFile;
use crate::engine::file::ResourceOptions;
use crate::engine::file::packages::PackageUse;
use crate::engine::state::Location;
use crate::engine::withheld;
use crate::frontends::pulumi::schema::{OWN_PACKAGE, PulumiPackage};
use crate::inputs::{defaults_object, provider_object};
use crate::kinds;
use crate::kinds::package::{Settings, declarations, editor_schema};
use crate::model::Result;
use crate::model::schema::{Declared, Role, json_schema};
use crate::output::print::{self, Outlet};

/// Runs the subcommand that the process's arguments name.
pub async fn main() -> Result<ExitCode> {
    let arguments = match Arguments::try_parse() {
        Ok(arguments) => arguments,
        Err(usage) => {
            _ = usage.print();
            // Not clap's 2, which `--detailed-exitcode` gives for changes.
            return Ok(if usage.use_stderr() { ExitCode::FAILURE } else { ExitCode::SUCCESS });
        }
    };
    match (&arguments.withheld, arguments.command.deployment()) {
        (Some(pipe), _) => withheld::receive(pipe)?,
        (None, Some(options)) => {
            let location = options.state.place.as_deref().map(Location::of).transpose();
            withheld::restart_without(location.ok().flatten().and_then(|location| location.variable_prefix()))?;
        }
        (None, None) => {}
    }
    match arguments.command {
        Command::Plan { options, flags } => deploy::run(&options, Goal::Plan(&flags)).await,
        Command::Apply { options, flags } => deploy::run(&options, Goal::Apply(&flags)).await,
        Command::Refresh { options, detailed_exitcode } => {
            deploy::run(&options, Goal::Refresh { detailed_exitcode }).await
        }
        Command::Destroy { options, yes } => deploy::run(&options, Goal::Destroy { yes }).await,
        Command::Import { import_args, options } => deploy::run(&options, Goal::Import(&import_args)).await,
        Command::Forget { name, state } => forget::run(&name, &state).await,
        Command::Output(request) => output::run(&request).await,
        Command::Unlock { state } => state::unlock(&state),
        Command::State(command) => state::run(command).await,
        Command::Run(options) => run::run(options).await,
        Command::Doctor { json } => doctor::run(json).await,
        Command::Probe { name, target } => Ok(doctor::probe(&name, &target)),
        Command::Plugin(command) => plugin::run(command).await,
        Command::Package(command) => package::run(command).await,
        Command::Schema { of } => {
            print_schema(of);
            Ok(ExitCode::SUCCESS)
        }
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Arguments::command(), "wasmcmd", &mut script);
            print::print_own(Outlet::Stdout, &format!("{}\n", String::from_utf8_lossy(&script)));
            Ok(ExitCode::SUCCESS)
        }
    }
}

fn print_schema(name: SchemaName) {
    let registry: crate::provider::Registry = kinds::built_in().collect();
    let all = registry.schemas();
    let provider = provider_object();
    let policy = &**PolicyFile::object();
    let resources: Vec<_> = all.iter().copied().filter(|schema| schema.role == Role::Resource).collect();
    let options = &**ResourceOptions::object();
    let used = &**PackageUse::object();
    let [manifest, field] = declarations();
    let text = match name {
        SchemaName::File => {
            format!("{:#}", json_schema::resources_file(&resources, kinds::DEFAULT, defaults_object(), options, used))
        }
        SchemaName::Policy => format!("{:#}", json_schema::plain_file("wasmcmd policy", policy, &[])),
        SchemaName::Package => format!("{:#}", editor_schema()),
        SchemaName::Pulumi => format!("{:#}", PulumiPackage { name: OWN_PACKAGE, kinds: &all, provider }.to_json()),
        SchemaName::Reference => {
            reference::markdown(&all, &[provider, options, policy, used, Settings::object(), manifest, field])
        }
    };
    print::print_own(Outlet::Stdout, &format!("{}\n", text.trim_end()));
}
