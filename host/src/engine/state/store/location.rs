//! Where a state is: in a file, or in a bucket.

use std::fmt;
use std::path::{Path, PathBuf};

use serde::de::IgnoredAny;
use wasmcmd_sandbox::grants::read_only::STATE_ENDING;
use wasmcmd_sandbox::paths;

use super::files::{BACKUP, paths_of};
use crate::engine::state::DEFAULT_STACK;
use crate::engine::state::format::Snapshot;
use crate::model::{Result, bail};
use crate::provider::DEFAULT_STATE;

#[derive(Clone, PartialEq)]
pub enum Location {
    /// An absolute path.
    File(PathBuf),
    Bucket(BucketUrl),
}

#[derive(Clone, Copy, PartialEq)]
pub enum Cloud {
    /// S3, or a store with its protocol.
    Amazon,
    Google,
    Azure,
}

/// Each cloud with its URLs' scheme, and with how its variables start.
const CLOUDS: [(Cloud, &str, &str); 3] =
    [(Cloud::Amazon, "s3", "AWS_"), (Cloud::Google, "gs", "GOOGLE_"), (Cloud::Azure, "az", "AZURE_")];

impl Cloud {
    pub fn variable_prefix(self) -> &'static str {
        CLOUDS[self as usize].2
    }
}

/// A URL such as `s3://bucket/key`.
#[derive(Clone, PartialEq)]
pub struct BucketUrl {
    /// What its scheme names.
    pub cloud: Cloud,
    /// The bucket, or Azure's container.
    pub bucket: String,
    pub key: String,
}

impl Location {
    pub fn of(given: &Path) -> Result<Location> {
        let Some((scheme, rest)) = given.to_str().and_then(|text| text.split_once("://")) else {
            return Ok(Location::File(std::path::absolute(given)?));
        };
        let Some((cloud, ..)) = CLOUDS.into_iter().find(|(_, own, _)| own.eq_ignore_ascii_case(scheme)) else {
            bail!("a state can't be at {scheme}://. Give a file, or an s3://, gs:// or az:// URL");
        };
        match rest.split_once('/') {
            Some((bucket, key))
                if !bucket.is_empty() && !key.split('/').any(|part| ["", ".", ".."].contains(&part)) =>
            {
                Ok(Location::Bucket(BucketUrl { cloud, bucket: bucket.into(), key: key.into() }))
            }
            _ => bail!("{} names no object. Write it as {scheme}://bucket/folder/state.json", given.display()),
        }
    }

    /// The state that is `given`, or else that of the `stack` in the folder `project`.
    pub fn of_stack(given: Option<&Path>, project: &Path, stack: Option<&str>) -> Result<Location> {
        match (given, stack) {
            (Some(given), _) => Location::of(given),
            (None, None | Some(DEFAULT_STACK)) => Ok(Location::File(project.join(DEFAULT_STATE))),
            (None, Some(stack)) => Ok(Location::File(project.join(format!("wasmcmd.{stack}{STATE_ENDING}")))),
        }
    }

    pub fn is_backup_of(&self, other: &Location) -> bool {
        match (self, other) {
            (Location::File(own), Location::File(other)) => {
                paths_of(other).iter().any(|file| file.to_string_lossy().ends_with(BACKUP) && *file == paths::real(own))
            }
            _ => self.to_string() == format!("{other}{BACKUP}"),
        }
    }

    /// Whether there may be a state, as far as can be told without asking a server.
    pub fn may_exist(&self) -> bool {
        if let Location::File(path) = self { path.exists() } else { true }
    }

    /// The real path of each file that it may have on this machine.
    pub fn local_files(&self) -> Vec<PathBuf> {
        if let Location::File(path) = self { paths_of(path).into() } else { Vec::new() }
    }

    /// How the variables start that hold the credentials of its store.
    pub fn variable_prefix(&self) -> Option<&'static str> {
        if let Location::Bucket(url) = self { Some(url.cloud.variable_prefix()) } else { None }
    }
}

pub fn holds_a_state(path: &Path) -> bool {
    let read = |file| serde_json::from_reader::<_, Snapshot<IgnoredAny>>(std::io::BufReader::new(file));
    path.is_file() && std::fs::File::open(path).is_ok_and(|file| read(file).is_ok())
}

impl fmt::Display for BucketUrl {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}://{}/{}", CLOUDS[self.cloud as usize].1, self.bucket, self.key)
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Location::File(path) => path.display().fmt(f),
            Location::Bucket(url) => url.fmt(f),
        }
    }
}
