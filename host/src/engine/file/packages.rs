//! Reads the `packages` of `wasmcmd.yaml`.

use std::path::Path as FilePath;
use std::sync::Arc;

use super::FileHead;
use super::secret_env::SecretReader;
use crate::config::policy::Policy;
use crate::engine::types::{Configured, PACKAGES};
use crate::inputs::{Deciding, Digest, RemoteAccess};
use crate::kinds::package::{Definition, Origin, Package, Settings};
use crate::model::{Completeness, Declared, Input, Path, Result, Type, Value, conform};
use crate::provider::scope::grants::wholly_readable;
use crate::support::background::blocking;

/// One of the `packages` of `wasmcmd.yaml`. Its resources have the `type` `KEY:Type`, and their inputs under
/// `properties`.
#[derive(Declared)]
#[declared(token = "index:PackageUse")]
pub struct PackageUse {
    /// A folder, a `.tar.gz` archive, an `https://` URL of one, or an `oci://` reference.
    #[field(required)]
    pub source: String,
    /// The archive's digest. A download needs it, here or after `@sha256:` in the source.
    pub sha256: Option<Digest>,
    /// Its configuration.
    #[field(ty = Type::Any.map())]
    pub config: Value,
}

impl FileHead {
    /// Loads and configures its packages. One that `stored` has for its key is not read from its source.
    pub async fn packages(
        &mut self,
        project: &FilePath,
        policies: &[Policy],
        stored: impl Fn(&str) -> Option<Arc<Package>>,
    ) -> Result<Vec<Configured>> {
        let document = &self.document;
        let mut configured = Vec::new();
        let Some(listed) = document.root.get(PACKAGES) else { return Ok(configured) };
        let listed = listed
            .entries()
            .ok_or_else(|| document.error(&Path::of(PACKAGES), "expected a map from keys to packages"))?;
        for (key, node) in listed {
            let at = Path::of(PACKAGES).key(key);
            let mut given = node.to_value(&PackageUse::ty());
            if key.contains(':') || ["wasmcmd", "local", "remote"].contains(&key) {
                return Err(
                    document.error(&at, "this key would make its types look like wasmcmd's own. Choose another")
                );
            }
            document.report(&at, &conform(PackageUse::object(), &mut given, Completeness::Whole))?;
            let package = match stored(key) {
                Some(package) => package,
                None => load(PackageUse::from_value(&given), project, policies)
                    .await
                    .map_err(|error| document.blame(&at, error))?,
            };
            let at = at.key(PackageUse::CONFIG);
            let typed = node.get(PackageUse::CONFIG).filter(|node| !node.is_blank());
            let mut config =
                typed.map_or_else(Value::empty_map, |node| node.to_value(&Type::Object(package.config.clone())));
            SecretReader { document, policies, names: &mut self.secret_names, may_be_unset: self.secrets_may_be_unset }
                .read(&mut config, &at)?;
            if !config[Settings::POLICY].is_null() {
                return Err(document
                    .error(&at.key(Settings::POLICY), "the command line takes no policy here. Name it with --policy"));
            }
            let mut config = package.check_config(config).map_err(|mistakes| document.blame_all(&at, &mistakes))?;
            add_defaults(&package, &mut config, &self.defaults);
            configured.push(Configured { key: key.into(), package, config });
        }
        Ok(configured)
    }
}

async fn load(
    PackageUse { source, sha256, .. }: PackageUse,
    project: &FilePath,
    policies: &[Policy],
) -> Result<Arc<Package>> {
    let origin = Origin::new(&source, sha256.as_ref().map(|digest| digest.0.as_str()));
    if !origin.is_download() && !policies.is_empty() {
        wholly_readable(project, policies, origin.source.as_ref())?;
    }
    let project = project.to_path_buf();
    let ceilings: Vec<_> = policies.iter().map(Policy::source_ceiling).collect();
    blocking(move || Package::load(Definition::of(&origin.read(&project, &ceilings)?, origin)).map(Arc::new)).await
}

/// The file's default guards and connection serve a package too. Its other defaults, such as grants, don't.
fn add_defaults(package: &Package, config: &mut Value, defaults: &Value) {
    let guards = [config[Settings::DIFF].items(), defaults[Deciding::DIFF].items()].concat();
    config.set(Settings::DIFF, Value::List(guards));
    let takes_connection = package.config.field(Settings::CONNECTION).is_some_and(|field| !field.is.package_defined);
    if takes_connection && config[Settings::CONNECTION].is_null() {
        config.set(Settings::CONNECTION, defaults[RemoteAccess::CONNECTION].clone());
    }
}
