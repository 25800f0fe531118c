//! What the file has to say against a `destroy`: its `protect` and its guards, applied or not.
//!
//! They are read without resolving any other value, so that no missing secret or package can hide them.

use std::collections::HashMap;

use super::packages::PackageUse;
use super::secret_env::SecretReader;
use super::{FileHead, MayBeUnset, RESOURCES, ResourceOptions, resource_path};
use crate::config::policy::Policy;
use crate::config::yaml::Node;
use crate::engine::options::RunOptions;
use crate::engine::types::PACKAGES;
use crate::inputs::{DeciderInput, Deciding};
use crate::model::{Completeness, Field, Input, Object, Path, Result, Value, conform};

#[derive(Default)]
pub struct Safeguards {
    /// Whether each resource is protected, and its deciders, under its key and under each of its aliases.
    resources: HashMap<String, (bool, Vec<Value>)>,
    /// The deciders in each package's configuration, by its key.
    packages: HashMap<String, Vec<Value>>,
    defaults: Vec<Value>,
}

impl Safeguards {
    pub fn read(path: &std::path::Path, policies: &[Policy], options: &RunOptions) -> Result<Safeguards> {
        let advice =
            "`destroy` reads the file for `protect` and guards. Mend it, or move it away to go by the state alone";
        FileHead::read(path, policies, options, MayBeUnset { secrets: true, variables: true })
            .and_then(|head| Safeguards::of(head, policies))
            .map_err(|error| error.advise(advice))
    }

    fn of(FileHead { document, defaults, mut secret_names, .. }: FileHead, policies: &[Policy]) -> Result<Safeguards> {
        let mut secrets = SecretReader { document: &document, policies, names: &mut secret_names, may_be_unset: true };
        let listed = Object::new("", "", vec![Field::new(Deciding::DIFF, DeciderInput::ty().list(), "")]);
        let mut deciders = |holder: Option<&Node>, at: Path| -> Result<Vec<Value>> {
            let typed =
                holder.and_then(|node| node.get(Deciding::DIFF)).map(|node| node.to_value(&listed.fields[0].ty));
            let mut given = Value::from_iter([(Deciding::DIFF, typed.unwrap_or_default())]);
            secrets.read(&mut given, &at)?;
            super::references::take(&mut given).map_err(|mistake| document.blame_all(&at, &[mistake]))?;
            document.report(&at, &conform(&listed, &mut given, Completeness::Whole))?;
            Ok(given[Deciding::DIFF].items().to_vec())
        };
        let entries = |key| document.root.get(key).and_then(Node::entries).into_iter().flatten();
        let mut all = Safeguards {
            defaults: DeciderInput::inherit(&defaults[Deciding::DIFF]).collect(),
            ..Safeguards::default()
        };
        for (name, node) in entries(RESOURCES) {
            let ResourceOptions { aliases, protect } = ResourceOptions::read(&document, name, node)?;
            let own = (protect, deciders(Some(node), resource_path(name))?);
            all.resources.extend(aliases.into_iter().chain([name.into()]).map(|name| (name, own.clone())));
        }
        for (key, node) in entries(PACKAGES) {
            let at = Path::of(PACKAGES).key(key).key(PackageUse::CONFIG);
            all.packages.insert(key.into(), deciders(node.get(PackageUse::CONFIG), at)?);
        }
        Ok(all)
    }

    pub fn protects(&self, name: &str) -> bool {
        self.resources.get(name).is_some_and(|(protect, _)| *protect)
    }

    /// The deciders that the file has for the resource `name`, which may belong to the `package` with this key.
    pub fn deciders(&self, name: &str, package: Option<&str>) -> Vec<Value> {
        let own = self.resources.get(name).map(|(_, deciders)| deciders);
        let of_package = package.and_then(|key| self.packages.get(key));
        own.into_iter().chain(of_package).chain([&self.defaults]).flatten().cloned().collect()
    }
}
