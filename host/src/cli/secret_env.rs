//! `{ $secretEnv: NAME }`, with which a file takes a secret from the environment.

use std::collections::BTreeSet;

use crate::error::{Result, error};
use crate::policy::Policy;
use crate::report::door;
use crate::value::{Path, Secret, Value};
use crate::yaml::Document;

/// The key of a map that stands for the secret in a variable.
pub const SECRET_KEY: &str = "$secretEnv";

/// Reads the secrets of one file, as far as the policies allow.
pub struct SecretReader<'a> {
    /// The file.
    pub document: &'a Document,
    /// These bound which variables are read.
    pub policies: &'a [Policy],
    /// Takes the name of each variable that is read.
    pub names: &'a mut BTreeSet<String>,
}

impl SecretReader<'_> {
    /// Replaces each `$secretEnv` in `value`, which is at `at`, by its secret.
    pub fn read(&mut self, value: &mut Value, at: &Path) -> Result<()> {
        if value.as_map().is_some_and(|map| map.contains_key(SECRET_KEY)) {
            *value = self.secret(value).map_err(|error| self.document.blame(at, error))?;
        }
        match value {
            Value::Map(map) => map.iter_mut().try_for_each(|(key, inner)| self.read(inner, &at.key(key))),
            Value::List(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, inner)| self.read(inner, &at.index(index)))
            }
            _ => Ok(()),
        }
    }

    fn secret(&mut self, reference: &Value) -> Result<Value> {
        let name = reference[SECRET_KEY]
            .as_str()
            .filter(|name| reference.entries().count() == 1 && !name.is_empty() && !name.contains(['=', '\0']));
        let name = name.ok_or_else(|| error!("write a secret as {{ $secretEnv: NAME }}"))?;
        self.policies.iter().try_for_each(|policy| policy.check_secret_env(name))?;
        let text = std::env::var(name)
            .map_err(|_| error!("the variable {name} is not set. Export it before you run wasmcmd"))?;
        self.names.insert(name.into());
        let secret = Value::Secret(Box::new(Secret { value: text.into(), variable: Some(name.into()) }));
        door::hide(&secret);
        Ok(secret)
    }
}
