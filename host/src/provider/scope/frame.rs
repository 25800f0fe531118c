//! What a kind supplies when its inputs are a package's own, and so say nothing of how to run a command.

use crate::exec::PackageFiles;
use crate::fetch::Source;
use crate::model::value::Value;

/// All that surrounds the typed inputs of a package's resource.
pub trait Framing: Send + Sync {
    /// The inputs that a plain command would have in this resource's place: its `environment`, `sandbox`,
    /// `diff` and the like. [`Scope::read`](crate::provider::Scope::read) reads these.
    fn settings(&self, inputs: &Value) -> Value;

    /// The package's configuration. Its secrets are masked.
    fn config(&self) -> &Value;

    /// What is merged into the inputs, in place of the provider's defaults.
    fn defaults(&self) -> &Value;

    /// The files that its commands find at `WASMCMD_PACKAGE`.
    fn package_files(&self) -> &PackageFiles;

    /// Where to get the package's own plugin with this path, if it has one.
    fn plugin(&self, path: &str) -> Option<Source>;

    /// Whether any of its outputs is declared secret, or holds a field that is.
    fn has_secret_outputs(&self) -> bool;

    /// `printed`, an object that one of its scripts gave, with those marked.
    fn with_secrets_marked(&self, printed: Value) -> Value;

    /// What the front end calls this package, with this configuration.
    fn label(&self) -> &str;
}
