//! Reads and conditionally writes the objects of one state, whose keys are the state's own with a suffix.

use std::time::Duration;

use object_store::aws::AmazonS3Builder;
use object_store::azure::MicrosoftAzureBuilder;
use object_store::gcp::GoogleCloudStorageBuilder;
use object_store::path::Path;
use object_store::{Error as StoreError, ObjectStore, ObjectStoreExt, PutMode, RetryConfig, UpdateVersion};

use super::location::{BucketUrl, Cloud};
use super::transport::Transport;
use crate::engine::withheld;
use crate::model::schema::units;
use crate::model::{Result, error};

/// The variable that says how long one request may take.
const TIMEOUT_VARIABLE: &str = "WASMCMD_STATE_TIMEOUT";
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(30);
const MAX_RETRIES: usize = 4;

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
}

impl Objects {
    /// Takes the store's address and credentials from its cloud's usual variables.
    pub fn at(url: &BucketUrl) -> Result<Objects> {
        let given = withheld::variable(TIMEOUT_VARIABLE)
            .map(|text| units::duration(&text.into()).filter(|time| !time.is_zero()));
        let timeout = given.unwrap_or(Some(DEFAULT_TIMEOUT));
        let timeout = timeout.ok_or_else(|| error!("{TIMEOUT_VARIABLE}: expected a time, such as 30s or 2m"))?;
        let retry = RetryConfig { max_retries: MAX_RETRIES, retry_timeout: timeout, ..RetryConfig::default() };
        // The three builders have the same methods, and no trait in common.
        macro_rules! build {
            ($builder:ty, $name_bucket:ident) => {{
                let mut builder = <$builder>::from_env().$name_bucket(&url.bucket);
                for (name, value) in withheld::variables().filter(|(_, value)| !value.is_empty()) {
                    if let Ok(key) = name.to_ascii_lowercase().parse() {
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
        Ok(Objects { store, key: url.key.clone() })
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
    pub fn put(&self, suffix: &str, bytes: &[u8], seen: &Seen) -> Result<Put> {
        let outcome = self.put_once(suffix, bytes, seen);
        if matches!(outcome, Ok(Put::Written(_))) {
            return outcome;
        }
        // The write may have arrived, and only its answer been lost.
        match self.get(suffix) {
            Ok(Some((stored, seen))) if stored == bytes => Ok(Put::Written(seen)),
            _ => outcome,
        }
    }

    /// The same, taking the store's word for what happened.
    pub fn put_once(&self, suffix: &str, bytes: &[u8], seen: &Seen) -> Result<Put> {
        let path = self.path(suffix)?;
        let mode = seen.clone().map_or(PutMode::Create, PutMode::Update);
        match wait_for(self.store.put_opts(&path, bytes.to_vec().into(), mode.into()))? {
            Ok(written) => Ok(Put::Written(Some(written.into()))),
            Err(StoreError::Precondition { .. } | StoreError::AlreadyExists { .. }) => Ok(Put::Overtaken),
            Err(cause) => Err(described(cause)),
        }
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
        _ => "",
    };
    error!("{text}{advice}")
}
