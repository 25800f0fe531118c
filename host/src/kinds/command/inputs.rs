//! The inputs and outputs that only commands have, and the three schemas.

use std::collections::BTreeMap;

use super::watching::Watching;
use crate::inputs::{
    Comparing, Deciding, Globs, Naming, Observations, RemoteAccess, Running, Scripts, SecretOutputs, Shell, Stability,
    Streams, Terminal,
};
use crate::model::{Asset, Declared, Field, Marked, Schema, Type};

pub const LOCAL: &str = "local:Command";
pub const RUN: &str = "local:run";

/// The script of the function.
#[derive(Declared)]
pub struct FunctionScript {
    /// The command to run.
    #[field(required)]
    pub command: Marked<String>,
}

/// Which of the files that a command leaves are returned.
#[derive(Declared)]
pub struct ArtifactPaths {
    /// Globs of files under `dir` to return as `assets`. `!` excludes, and the last match wins.
    pub asset_paths: Marked<Globs>,
    /// Globs of files under `dir` to return as `archive`.
    pub archive_paths: Marked<Globs>,
}

/// Those files.
#[derive(Declared)]
pub struct Artifacts {
    /// The files that match `assetPaths`.
    #[field(ty = Type::Asset.map())]
    pub assets: BTreeMap<String, Asset>,
    /// The files that match `archivePaths`.
    #[field(ty = Type::Archive)]
    pub archive: Option<Asset>,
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
