//! The provider as one package: how the engine adds it, stores it and configures it.

use std::collections::BTreeSet;
use std::path::Path;

use crate::config::policy::Policy;
use crate::decide::Action;
use crate::frontends::pulumi::dialect::Dialect;
use crate::frontends::pulumi::proto::DiffResponse;
use crate::frontends::pulumi::proto::parameterize_request::Parameters;
use crate::frontends::pulumi::{config, detailed_diff};
use crate::kinds::package::{Definition, Origin, Package, Settings};
use crate::model::{Context, Mistake, Result, Value, bail, comparable, list_mistakes, value};
use crate::provider::Config;

/// The key, in the provider's stored inputs, of what [`PackageStamp`] holds.
const STAMP_KEY: &str = "__package";

/// What is stored with the provider so that the next DiffConfig, which may be another version's, can compare.
#[derive(Default, serde::Serialize, serde::Deserialize)]
#[serde(default)]
struct PackageStamp {
    /// Without it, the engine would not notice an edit under the same version.
    digest: String,
    asks: Vec<String>,
    /// What Check added to the configuration: its defaults, and the list of them.
    added: serde_json::Value,
}

impl PackageStamp {
    fn of(stored: &Value) -> Option<PackageStamp> {
        serde_json::from_str(stored[STAMP_KEY].as_str()?).ok()
    }
}

/// Reads the package that is being added, or the one that the engine has stored.
pub fn load(parameters: Option<Parameters>, project: &Path) -> Result<Package> {
    let origin = match parameters {
        Some(Parameters::Value(stored)) => {
            return Package::load(
                serde_json::from_slice(&stored.value)
                    .context(|| format!("the stored package {} is damaged", stored.name))?,
            );
        }
        Some(Parameters::Args(given)) if (1..=2).contains(&given.args.len()) => {
            Origin::new(&given.args[0], given.args.get(1).map(String::as_str))
        }
        _ => bail!("name one package, as in: pulumi package add wasmcmd ./folder"),
    };
    let ceilings: Vec<_> = Policy::load_all(&[])?.iter().map(Policy::source_ceiling).collect();
    Package::load(Definition::of(&origin.read(project, &ceilings)?, origin))
}

/// A warning if the package's folder no longer holds what was added. The engine never looks at it again.
pub fn edit_warning(package: &Package, project: &Path) -> Option<String> {
    let origin = Some(&package.definition.origin)
        .filter(|origin| !origin.is_download() && project.join(&origin.source).exists())?;
    let now = origin.read(project, &[]).map(|bundle| Definition::of(&bundle, origin.clone()).digest());
    (!now.is_ok_and(|digest| digest == package.digest())).then(|| {
        format!(
            "{} has been edited since it was added, and the edits are not used. Run `pulumi install`",
            origin.source
        )
    })
}

fn checked(package: &Package, given: &Value) -> Result<Value, Vec<Mistake>> {
    package.check_config(config::decode(given, &package.config, |_| true))
}

/// Answers CheckConfig: the inputs to store, which are those given with a [`PackageStamp`], and the mistakes in them.
pub fn check(package: &Package, mut given: Value) -> (Value, Vec<Mistake>) {
    let config = match checked(package, &given) {
        Ok(config) => config,
        Err(mistakes) => return (given, mistakes),
    };
    let added: Value =
        config.entries().filter(|(key, _)| given[key].is_null()).map(|(key, value)| (key, value.clone())).collect();
    let stamp = PackageStamp {
        digest: package.digest().into(),
        asks: package.requested_permissions(),
        added: added.to_json(value::Secrecy::Reveal),
    };
    for (key, _) in config.entries().filter(|(_, value)| value.has_secret()) {
        let value = given.take(key);
        given.set(key, value.clone().secret_if(!value.is_null()));
    }
    given.set(STAMP_KEY, serde_json::json!(stamp).to_string());
    (given, Vec::new())
}

/// Answers DiffConfig, and says what the package now asks for that it didn't before.
pub fn diff(
    package: &Package,
    old: &Value,
    new: &Value,
    ignored: &[value::Path],
) -> Result<(DiffResponse, Option<String>)> {
    let stamp = PackageStamp::of(old).unwrap_or_default();
    let after = checked(package, new).unwrap_or_default();
    // The old side may be another version's, and so is only read, not checked.
    let mut before = config::decode(old, &package.config, |_| true);
    Value::from(stamp.added).entries().for_each(|(key, value)| before.set(key, value.clone()));
    let after = value::restore(&before, &after, ignored);
    // What isn't known yet may stay as it is, and replacing on a guess would replace every resource.
    let is_known = |key: &String| !after[key].has_unknown();
    let replacing: BTreeSet<String> = package.replacing_keys(&before, &after)?.into_iter().filter(is_known).collect();

    let before = checked(package, old).unwrap_or(before);
    let [before, after] = [before, after].map(|side| comparable(&package.config, &side));
    let mut changes = value::changes(&before, &after);
    changes.retain(|change| package.config.field(change.path.top()).is_some());
    let action =
        |change: &value::Change| if replacing.contains(change.path.top()) { Action::Replace } else { Action::Update };
    let overall = match () {
        () if !replacing.is_empty() => Action::Replace,
        () if !changes.is_empty() || stamp.digest != package.digest() => Action::Update,
        () => Action::Keep,
    };
    let mut response =
        detailed_diff::response(overall, changes.iter().map(|change| (change, action(change))), &before, &after);
    // The new place may be the old one under another name.
    response.delete_before_replace = overall == Action::Replace && package.deletes_without_read();
    Ok((response, package.describe_permissions(Some(&stamp.asks))))
}

/// What the configuration asks of the provider, with its policies loaded.
pub fn apply(package: &Package, given: &Value, project: &Path) -> Result<Config> {
    let config = checked(package, given)
        .map_err(|mistakes| list_mistakes(&mistakes, |mistake| format!("{} configuration: {mistake}", package.name)))?;
    let own_policy = config[Settings::POLICY].as_str().map(|file| project.join(file));
    Ok(Config {
        policies: Policy::load_all(own_policy.as_slice())?,
        types: package.registry(config, project, &package.name),
        defaults: Value::Null,
        options: Dialect::Native.options(),
    })
}
