//! The kinds of one run: wasmcmd's own, those of the file's packages, and those of the packages in the state.
//!
//! An entry belongs to a package as it was stored, so it can be read and deleted when the folder, the type or
//! the server has changed since.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::path::Path;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::Value as Json;
use serde_json::value::RawValue;

use super::state::codec::RecordCodec;
use super::state::{Entry, State};
use crate::kinds::package::{Definition, Package, is_left_out};
use crate::model::digest::random_hex;
use crate::model::value::keep_unset;
use crate::model::value::{self, Change};
use crate::model::{Context, Result, Role, Value, error, suggest};
use crate::provider::{Registry, ResourceType};

pub const PACKAGES: &str = "packages";

#[derive(Clone)]
pub struct Configured {
    pub key: String,
    pub package: Arc<Package>,
    pub config: Value,
}

#[derive(Serialize, Deserialize)]
struct StoredPackage {
    key: String,
    config: Json,
    definition: Definition,
}

/// The packages in a state, each with its configuration still encoded.
#[derive(Default)]
pub struct StoredPackages(BTreeMap<String, (String, Arc<Package>, Json)>);

impl StoredPackages {
    pub fn load(stored: &BTreeMap<String, Box<RawValue>>) -> Result<StoredPackages> {
        let load = |label: &String, text: &RawValue| {
            let StoredPackage { key, config, definition } = serde_json::from_str(text.get())?;
            Ok((label.clone(), (key, Arc::new(Package::load(definition)?), config)))
        };
        stored
            .iter()
            .map(|(label, text)| load(label, text))
            .collect::<Result<_>>()
            .map(StoredPackages)
            .context(|| "a package in the state can't be read")
    }

    pub fn under(&self, wanted: &str) -> Option<Arc<Package>> {
        self.0.values().find(|(key, ..)| key == wanted).map(|(_, package, _)| package.clone())
    }
}

/// Why a resource can't carry on the thing that its key had.
#[derive(Clone, Copy, PartialEq)]
pub enum ReplaceReason {
    OtherType,
    /// A key of its package's configuration that replaces has a new value.
    OtherPlace,
    /// Such a key has left the file.
    LostPlace,
}

impl ReplaceReason {
    pub fn explain(self) -> &'static str {
        if self == ReplaceReason::OtherType {
            "its type changed"
        } else {
            "its package's configuration names another place"
        }
    }
}

/// Every kind that this run may meet.
pub struct Types {
    /// wasmcmd's own.
    built_in: Registry,
    packages: BTreeMap<String, (Configured, Registry)>,
    /// The label of each of the file's packages, by its key.
    labels: BTreeMap<String, String>,
    /// The pairs of a stored label and one of the file's whose things are in the same place.
    continuations: HashSet<(String, String)>,
    /// The pairs whose things are in two places, because the file no longer gives a key of the configuration.
    lost_places: HashSet<(String, String)>,
    /// What is new about the file's packages, and whether that calls for a warning.
    pub news: Vec<(String, bool)>,
    /// How their configuration differs from what is stored, by paths of the file.
    pub config_changes: Vec<Change>,
}

impl Types {
    /// Matches the `wanted` packages of the file with the `stored` ones.
    pub fn new(
        built_in: Registry,
        wanted: Vec<Configured>,
        stored: StoredPackages,
        codec: &RecordCodec<'_>,
        project: &Path,
    ) -> Result<Types> {
        let decode = |(label, (key, package, config)): (String, (String, Arc<Package>, Json))| {
            (label, Configured { key, config: codec.decode_config(&package.config, &config), package })
        };
        let recorded: BTreeMap<String, Configured> = stored.0.into_iter().map(decode).collect();
        let mut all = recorded.clone();
        let mut labels = BTreeMap::new();
        let mut continuations = HashSet::new();
        let mut news = Vec::new();
        let mut config_changes = Vec::new();
        let mut lost_places = HashSet::new();
        for new in wanted {
            news.extend(what_is_new(&new, recorded.values()));
            config_changes.extend(config_changes_of(&new, recorded.values()));
            let mut continued = Vec::new();
            let mut lost = Vec::new();
            for (label, old) in recorded.iter().filter(|(_, old)| old.package.name == new.package.name) {
                let mut config = new.config.clone();
                keep_unset(&mut config, &old.config);
                match new.package.replacing_keys(&old.config, &config) {
                    Err(error) if old.key == new.key => {
                        return Err(error).context(|| format!("{PACKAGES}.{}", new.key));
                    }
                    Ok(keys) if keys.is_empty() => continued.push((label, old)),
                    Ok(keys) if keys.iter().any(|key| is_left_out(&config, key)) => lost.push(label.clone()),
                    _ => {}
                }
            }
            let is_same = |old: &Configured| old.key == new.key && old.package.digest() == new.package.digest();
            let own = continued
                .iter()
                .find(|(_, old)| is_same(old))
                .map_or_else(|| random_hex(8), |(label, _)| (*label).clone());
            for (label, old) in continued {
                continuations.insert((label.clone(), own.clone()));
                if old.key == new.key {
                    all.insert(label.clone(), with_newest_config(old, &new));
                }
            }
            lost_places.extend(lost.into_iter().map(|label| (label, own.clone())));
            labels.insert(new.key.clone(), own.clone());
            all.insert(own, new);
        }
        let open = |(label, each): (String, Configured)| {
            let registry = each.package.registry(each.config.clone(), project, &label);
            (label, (each, registry))
        };
        Ok(Types {
            built_in,
            packages: all.into_iter().map(open).collect(),
            labels,
            continuations,
            lost_places,
            news,
            config_changes,
        })
    }

    pub fn named(&self, token: &str) -> Result<&Arc<ResourceType>> {
        let in_package = || {
            let (key, name) = token.split_once(':')?;
            self.in_package(key, Role::Resource, name.trim_start_matches("index:"))
        };
        in_package().or_else(|| self.built_in.find(Role::Resource, token)).ok_or_else(|| {
            let packaged = self.labels.iter().flat_map(|(key, label)| {
                self.packages[label]
                    .1
                    .with_role(Role::Resource)
                    .map(move |kind| format!("{key}:{}", kind.schema.inputs.name()))
            });
            let known: Vec<String> = self
                .built_in
                .with_role(Role::Resource)
                .map(|kind| kind.schema.token().into())
                .chain(packaged)
                .collect();
            error!("unknown type `{token}`. {}", suggest(token, known.iter().map(String::as_str)))
        })
    }

    pub fn in_package(&self, key: &str, role: Role, name: &str) -> Option<&Arc<ResourceType>> {
        let (Configured { package, .. }, registry) = &self.packages[self.labels.get(key)?];
        registry.find(role, &format!("{}:{name}", package.name))
    }

    pub fn of(&self, entry: &Entry) -> Result<&Arc<ResourceType>> {
        let registry = entry.package.as_ref().map_or(Some(&self.built_in), |label| Some(&self.packages.get(label)?.1));
        let kind = registry.and_then(|registry| registry.find(Role::Resource, &entry.kind));
        kind.ok_or_else(|| error!("the state gives {} the unknown type `{}`. Upgrade wasmcmd", entry.name, entry.kind))
    }

    /// The key in the file of the package that an entry belongs to.
    pub fn package_key(&self, entry: &Entry) -> Option<&str> {
        Some(&self.packages.get(entry.package.as_ref()?)?.0.key)
    }

    /// Why a resource of `kind` can't carry on the thing of `entry`, if it can't.
    pub fn why_displaced(&self, entry: &Entry, kind: &ResourceType) -> Option<ReplaceReason> {
        match entry.package.clone().zip(kind.traits.package.clone()) {
            _ if entry.kind != kind.schema.token() => Some(ReplaceReason::OtherType),
            Some(labels) if self.lost_places.contains(&labels) => Some(ReplaceReason::LostPlace),
            Some(labels) if labels.0 != labels.1 && !self.continuations.contains(&labels) => {
                Some(ReplaceReason::OtherPlace)
            }
            _ => None,
        }
    }

    /// The digest of each of the file's packages, by its key.
    pub fn digests(&self) -> impl Iterator<Item = (&String, String)> {
        self.labels.iter().map(|(key, label)| (key, self.packages[label].0.package.digest().to_string()))
    }

    /// Has `state` keep the packages of these types, before any entry that belongs to one.
    pub fn store<'t>(
        &self,
        types: impl Iterator<Item = &'t Arc<ResourceType>>,
        state: &mut State,
        codec: &RecordCodec<'_>,
    ) -> Result<()> {
        for label in types.filter_map(|ty| ty.traits.package.as_ref()).collect::<BTreeSet<_>>() {
            let (Configured { key, package, config }, _) = &self.packages[label];
            let definition = package.definition.clone();
            let stored = StoredPackage { key: key.clone(), config: codec.encode_config(config), definition };
            state.keep_package(label, serde_json::value::to_raw_value(&stored)?);
        }
        Ok(())
    }
}

/// An earlier version, with each key that the file still gives. A rotated password then serves its deletes.
fn with_newest_config(old: &Configured, new: &Configured) -> Configured {
    let mut config = old.config.clone();
    for key in old.package.config.keys().filter(|key| new.package.config.field(key).is_some()) {
        config.set(key, new.config[key].clone());
    }
    Configured { config, ..old.clone() }
}

/// How the configuration of `new` differs from the closest that is `recorded` under its key.
fn config_changes_of<'a>(new: &Configured, recorded: impl Iterator<Item = &'a Configured>) -> Vec<Change> {
    let from = |old: &Value| {
        let mut config = new.config.clone();
        keep_unset(&mut config, old);
        let [old, new] = [old, &config].map(|side| new.package.config.for_review(side));
        value::changes(&old, &new)
    };
    let closest = recorded.filter(|old| old.key == new.key).map(|old| from(&old.config)).min_by_key(Vec::len);
    let at = value::Path::of(PACKAGES).key(&new.key).key("config");
    let changes =
        closest.unwrap_or_else(|| from(&Value::empty_map())).into_iter().filter(|change| !change.path.is_root());
    changes.map(|change| Change { path: at.join(&change.path), ..change }).collect()
}

/// What a plan says of a package that is new or has changed.
fn what_is_new<'a>(new: &Configured, recorded: impl Iterator<Item = &'a Configured>) -> Vec<(String, bool)> {
    let package = &new.package;
    let earlier: Vec<&Package> = recorded.filter(|old| old.key == new.key).map(|old| &*old.package).collect();
    let Some(old) = earlier.first() else {
        return Vec::from_iter(package.describe_permissions(None).map(|text| (text, false)));
    };
    if earlier.iter().any(|old| old.digest() == package.digest()) {
        return Vec::new();
    }
    let change = if old.version == package.version { "has been edited".into() } else { format!("was {}", old.version) };
    let granted: Vec<String> = earlier.iter().flat_map(|old| old.requested_permissions()).collect();
    let note = format!("the package {} {} {change}. Nothing runs for that", package.name, package.version);
    [(note, false)].into_iter().chain(package.describe_permissions(Some(&granted)).map(|text| (text, true))).collect()
}
