//! Reads and conditionally writes the objects of one state, whose keys are the state's own with a suffix.

use std::collections::BTreeMap;
use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{
    BackoffConfig, Error as StoreError, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion,
};

use super::location::{BucketUrl, Cloud};
use super::transport::Transport;
use crate::engine::withheld;
use crate::model::schema::units;
use crate::model::{Result, bail, error};

/// The variable that says how long one request may take, with its retries.
const TIMEOUT_VARIABLE: &str = "WASMCMD_STATE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
/// The longest wait before a request is tried again. Some stores take one write a second to an object.
const MAX_BACKOFF: Duration = Duration::from_secs(1);
/// The variables that say where credentials are, and don't start as the others of their cloud do.
const UNPREFIXED: [&str; 2] = ["SERVICE_ACCOUNT", "IDENTITY_ENDPOINT"];
/// Each gives credentials for S3, without a profile.
const AMAZON_LOGINS: [&str; 4] = [
    "AWS_ACCESS_KEY_ID",
    "AWS_WEB_IDENTITY_TOKEN_FILE",
    "AWS_CONTAINER_CREDENTIALS_RELATIVE_URI",
    "AWS_CONTAINER_CREDENTIALS_FULL_URI",
];

/// Which edition of an object was seen. `None` is its absence.
pub type Seen = Option<UpdateVersion>;

pub enum Put {
    /// It was written, as this edition.
    Written(Seen),
    /// The object is no longer as it was seen.
    Overtaken,
}

pub struct Objects {
    store: Box<dyn ObjectStore>,
    key: String,
    /// Whether the store knows an ETag only without its quotes, as some versions of Ceph do.
    has_bare_tags: bool,
    /// Whether it has refused to write an object that was as the condition said.
    pub refuses_conditions: bool,
}

impl Objects {
    /// Takes the store's address and credentials from its cloud's usual variables.
    pub fn at(url: &BucketUrl) -> Result<Objects> {
        let given = withheld::variable(TIMEOUT_VARIABLE)
            .map(|text| units::duration(&text.into()).filter(|time| !time.is_zero()));
        let timeout = given.unwrap_or(Some(DEFAULT_TIMEOUT));
        let timeout = timeout.ok_or_else(|| error!("{TIMEOUT_VARIABLE}: expected a time, such as 30s or 2m"))?;
        let backoff = BackoffConfig { max_backoff: MAX_BACKOFF, ..BackoffConfig::default() };
        let retry = RetryConfig { backoff, max_retries: usize::MAX, retry_timeout: timeout };
        let is_set = |name: &str| withheld::variable(name).is_some();
        if url.cloud == Cloud::Amazon && is_set("AWS_PROFILE") && !AMAZON_LOGINS.into_iter().any(is_set) {
            bail!(
                "AWS_PROFILE is set, and profiles aren't read. Put its credentials into the environment with: \
                 eval \"$(aws configure export-credentials --format env)\""
            );
        }
        let own = std::env::vars_os().filter_map(|(name, _)| name.into_string().ok());
        let names = own.chain(withheld::variables().map(|(name, _)| name.clone()));
        let names = names.filter(|name| name.starts_with(url.cloud.variable_prefix()) || UNPREFIXED.contains(&&**name));
        let variables: BTreeMap<String, String> =
            names.filter_map(|name| Some((name.to_ascii_lowercase(), withheld::variable(&name)?))).collect();
        // The three builders have the same methods, and no trait in common.
        macro_rules! build {
            ($builder:ty, $name_bucket:ident) => {{
                let mut builder = <$builder>::new().$name_bucket(&url.bucket);
                for (name, value) in &variables {
                    if let Ok(key) = name.parse() {
                        builder = builder.with_config(key, value);
                    }
                }
                Box::new(builder.with_retry(retry).with_http_connector(Transport(timeout)).build().map_err(described)?)
            }};
        }
        let store: Box<dyn ObjectStore> = match url.cloud {
            Cloud::Amazon => build!(AmazonS3Builder, with_bucket_name),
            Cloud::Google => build!(GoogleCloudStorageBuilder, with_bucket_name),
            Cloud::Azure => build!(MicrosoftAzureBuilder, with_container_name),
        };
        Ok(Objects { store, key: url.key.clone(), has_bare_tags: false, refuses_conditions: false })
    }

    fn path(&self, suffix: &str) -> Result<Path> {
        Ok(Path::parse(format!("{}{suffix}", self.key))?)
    }

    /// An object's bytes and its edition, or `None` if there is no such object.
    pub fn get(&self, suffix: &str) -> Result<Option<(Vec<u8>, Seen)>> {
        let path = self.path(suffix)?;
        let getting = async {
            let found = self.store.get(&path).await?;
            let seen = UpdateVersion { e_tag: found.meta.e_tag.clone(), version: found.meta.version.clone() };
            Ok((found.bytes().await?.to_vec(), Some(seen)))
        };
        match wait_for(getting)? {
            Err(StoreError::NotFound { .. }) => Ok(None),
            got => got.map(Some).map_err(described),
        }
    }

    /// Writes an object if it still is as it was `seen`.
    pub fn put(&mut self, suffix: &str, bytes: &[u8], seen: &Seen) -> Result<Put> {
        let outcome = self.put_once(suffix, bytes, seen);
        if matches!(outcome, Ok(Put::Written(_))) {
            return outcome;
        }
        // The write may have arrived, and only its answer been lost.
        match self.get(suffix) {
            Ok(Some((stored, now))) if stored == bytes => Ok(Put::Written(now)),
            Ok(Some((_, now))) if now == *seen && matches!(outcome, Ok(Put::Overtaken)) => {
                if !std::mem::replace(&mut self.has_bare_tags, true) {
                    return self.put(suffix, bytes, seen);
                }
                self.refuses_conditions = true;
                bail!("this store refuses a conditional write even if the condition holds. Use one that honours them")
            }
            _ => outcome,
        }
    }

    /// The same, taking the store's word for what happened.
    pub fn put_once(&self, suffix: &str, bytes: &[u8], seen: &Seen) -> Result<Put> {
        let path = self.path(suffix)?;
        let spell = |tag: String| if self.has_bare_tags { tag.replace('"', "") } else { tag };
        let update = |seen: UpdateVersion| PutMode::Update(UpdateVersion { e_tag: seen.e_tag.map(spell), ..seen });
        let mode = seen.clone().map_or(PutMode::Create, update);
        match wait_for(self.store.put_opts(&path, bytes.to_vec().into(), mode.into()))? {
            Ok(written) => Ok(Put::Written(Some(written.into()))),
            Err(StoreError::Precondition { .. } | StoreError::AlreadyExists { .. }) => Ok(Put::Overtaken),
            Err(cause) => Err(described(cause)),
        }
    }

    /// Writes an object, whatever it holds.
    pub fn overwrite(&self, suffix: &str, bytes: &[u8]) -> Result<()> {
        let path = self.path(suffix)?;
        wait_for(self.store.put(&path, bytes.to_vec().into()))?.map(drop).map_err(described)
    }

    pub fn delete(&self, suffix: &str) -> Result<()> {
        let path = self.path(suffix)?;
        wait_for(self.store.delete(&path))?.map_err(described)
    }
}

/// Runs a request to its end. Nothing else may happen while the state is being stored, so the caller blocks.
fn wait_for<T: Send>(request: impl Future<Output = T> + Send) -> Result<T> {
    let run = || Ok(tokio::runtime::Builder::new_current_thread().enable_time().build()?.block_on(request));
    std::thread::scope(|scope| scope.spawn(run).join()).unwrap_or_else(|_| Err(error!("the store's client failed")))
}

fn described(cause: StoreError) -> crate::model::error::Error {
    let text = cause.to_string();
    let advice = match cause {
        StoreError::PermissionDenied { .. } | StoreError::Unauthenticated { .. } => {
            "\nCheck the store's credentials, and their rights"
        }
        StoreError::NotFound { .. } => "\nCheck the bucket's name",
        _ if text.contains("https only") => "\nFor an http:// endpoint, set AWS_ALLOW_HTTP=true",
        _ if text.contains("169.254.169.254") => {
            "\nNo credentials are set, and this machine has no role. Set the store's"
        }
        _ => "",
    };
    error!("{text}{advice}")
}
