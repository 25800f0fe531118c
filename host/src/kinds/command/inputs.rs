//! The inputs and outputs that only commands have, and the three schemas.

use super::files::{ArtifactPaths, Artifacts};
use super::watching::Watching;
use crate::inputs::{
    Comparing, Deciding, Naming, Observations, RemoteAccess, Running, Scripts, SecretOutputs, Shell, Stability,
    Streams, Terminal,
};
use crate::model::{Declared, Field, Marked, Schema};

pub const LOCAL: &str = "local:Command";
pub const RUN: &str = "local:run";

/// The script of the function.
#[derive(Declared)]
pub struct FunctionScript {
    /// The command to run.
    #[field(required)]
    pub command: Marked<String>,
}

fn resource_inputs() -> Vec<Field> {
    [
        Scripts::fields(),
        Deciding::fields(),
        Watching::fields(),
        Comparing::fields(),
        Naming::fields(),
        Stability::fields(),
        SecretOutputs::fields(),
        Running::fields(),
    ]
    .concat()
}

pub fn local_schema() -> Schema {
    Schema::resource(
        LOCAL,
        "Commands with a lifecycle, run on this machine in a sandbox.",
        [resource_inputs(), Shell::fields(), ArtifactPaths::fields()].concat(),
        [Streams::fields(), Artifacts::fields(), Observations::fields()].concat(),
    )
}

pub fn remote_schema() -> Schema {
    Schema::resource(
        "remote:Command",
        "Commands with a lifecycle, run on a host over SSH.",
        [resource_inputs(), RemoteAccess::fields(), Shell::remote_fields(), Terminal::fields()].concat(),
        [Streams::fields(), Observations::fields()].concat(),
    )
}

pub fn function_schema() -> Schema {
    Schema::function(
        RUN,
        "Runs a command on this machine in a sandbox, at every preview and update.",
        [FunctionScript::fields(), Running::fields(), Shell::fields(), ArtifactPaths::fields()].concat(),
        [Streams::fields(), Artifacts::fields()].concat(),
    )
}
