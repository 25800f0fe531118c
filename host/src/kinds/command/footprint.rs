//! Tells, from their inputs alone, when two resources' `delete` would remove the same thing.

use serde_json::json;

use super::inputs::Scripts;
use crate::digest::sha256;
use crate::lifecycle::Footprint;
use crate::lifecycle::run::CommandInputs;
use crate::schema::Declared;
use crate::value::Value;

/// A `delete` that names one of these goes by what its own `create` printed, which tells two things apart.
const OUTPUT_VARIABLES: [&str; 2] = ["PULUMI_COMMAND_STD", "WASMCMD_STATE"];

/// The footprint of a command with these inputs.
pub fn footprint(inputs: &Value) -> Option<Footprint> {
    let (scripts, given) = (Scripts::from_value(inputs), CommandInputs::from_value(inputs));
    let delete = scripts.delete.known()?;
    if inputs.has_unknown() || OUTPUT_VARIABLES.iter().any(|name| delete.contains(name)) {
        return None;
    }
    let (login, name) = (&given.remote.connection.expose().login, given.naming.name.known());
    let host = json!([login.host, login.port.expose(), login.user.expose(), given.remote.sudo.expose()]);
    let dir: Vec<&str> = given.shell.dir.expose().split('/').filter(|part| *part != ".").collect();
    let place = json!([host, dir.join("/").trim_end_matches('/'), given.shell.interpreter.expose()]);
    let removal = json!([place, delete, given.running.stdin.expose(), name]);

    let environment = given.running.environment.expose();
    let words: Vec<&str> = delete.split(|each: char| !each.is_alphanumeric() && each != '_').collect();
    let mut named: Vec<_> = environment.iter().filter(|(variable, _)| words.contains(&variable.as_str())).collect();
    // A script that names no variable may hand them all to another.
    if named.is_empty() {
        named = environment.iter().collect();
    }
    // A name says which thing it is, however that was made.
    let create = scripts.create.known().filter(|_| name.is_none());
    let digest = |parts: serde_json::Value| sha256(parts.to_string());
    Some(Footprint { exact: digest(json!([removal, environment, create])), likely: digest(json!([removal, named])) })
}
