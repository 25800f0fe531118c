//! `{ $secretEnv: NAME }`, with which a file takes a secret from the environment.

use std::collections::BTreeSet;

use super::joins;
use crate::config::policy::Policy;
use crate::config::yaml::Document;
use crate::engine::withheld;
use crate::model::{Path, Result, Secret, Value, bail, error};
use crate::output::print;

/// Reads the secrets of one file, as far as the policies allow.
pub struct SecretReader<'a> {
    pub document: &'a Document,
    pub policies: &'a [Policy],
    /// Takes the name of each variable that is read.
    pub names: &'a mut BTreeSet<String>,
    /// Whether a variable that is unset or empty gives an unknown secret, and no error.
    pub may_be_unset: bool,
}

impl SecretReader<'_> {
    /// Replaces each `$secretEnv` in `value`, which is at `at`, by its secret, and joins what then has all its parts.
    pub fn read(&mut self, value: &mut Value, at: &Path) -> Result<()> {
        if value.as_map().is_some_and(|map| map.contains_key(Secret::ENV_KEY)) {
            *value = self.secret(value).map_err(|error| self.document.blame(at, error))?;
        }
        match value {
            Value::Map(map) => map.iter_mut().try_for_each(|(key, inner)| self.read(inner, &at.key(key)))?,
            Value::List(items) => {
                items.iter_mut().enumerate().try_for_each(|(index, inner)| self.read(inner, &at.index(index)))?;
            }
            _ => {}
        }
        let takes_output = value[Value::JOIN_KEY].items().iter().any(|part| !part[Secret::OUTPUT].is_null());
        if takes_output { Ok(()) } else { joins::join(self.document, value, at, |_| false) }
    }

    fn secret(&mut self, reference: &Value) -> Result<Value> {
        let name = reference[Secret::ENV_KEY]
            .as_str()
            .filter(|name| reference.entries().count() == 1 && !name.is_empty() && !name.contains(['=', '\0']));
        let name = name.ok_or_else(|| error!("write a secret as {{ $secretEnv: NAME }}"))?;
        self.policies.iter().try_for_each(|policy| policy.check_secret_env(name))?;
        if withheld::variables().any(|(own, _)| own == name) {
            bail!(
                "{name} opens the state, so no command may have it. Give the command a key of its own, in another variable"
            );
        }
        let value = match std::env::var(name) {
            Ok(text) if !(self.may_be_unset && text.is_empty()) => text.into(),
            _ if self.may_be_unset => Value::Unknown,
            _ => bail!("the variable {name} is not set. Export it before you run wasmcmd"),
        };
        self.names.insert(name.into());
        let secret = Value::from(Secret::from_source(value, name));
        print::hide(&secret);
        Ok(secret)
    }
}
