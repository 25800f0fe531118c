//! Sends paths to a supervisor whatever bytes they hold, for `#[serde(with = "any_path")]`. Serde by itself refuses
//! one that isn't UTF-8, and a project's folder may have any name.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::PathBuf;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

#[derive(Serialize, Deserialize)]
#[serde(untagged)]
pub enum SentPath {
    /// A path that is UTF-8.
    Text(String),
    Bytes(Vec<u8>),
}

/// A path, or an option or a list of them.
pub trait HoldsPaths {
    /// The same, with each path as a [`SentPath`].
    type Sent: Serialize + DeserializeOwned;

    fn to_sent(&self) -> Self::Sent;

    fn from_sent(sent: Self::Sent) -> Self;
}

impl HoldsPaths for PathBuf {
    type Sent = SentPath;

    fn to_sent(&self) -> SentPath {
        self.clone().into_os_string().into_string().map_or_else(|raw| SentPath::Bytes(raw.into_vec()), SentPath::Text)
    }

    fn from_sent(sent: SentPath) -> PathBuf {
        match sent {
            SentPath::Text(text) => text.into(),
            SentPath::Bytes(bytes) => OsString::from_vec(bytes).into(),
        }
    }
}

impl<T: HoldsPaths> HoldsPaths for Option<T> {
    type Sent = Option<T::Sent>;

    fn to_sent(&self) -> Self::Sent {
        self.as_ref().map(T::to_sent)
    }

    fn from_sent(sent: Self::Sent) -> Self {
        sent.map(T::from_sent)
    }
}

impl<T: HoldsPaths> HoldsPaths for Vec<T> {
    type Sent = Vec<T::Sent>;

    fn to_sent(&self) -> Self::Sent {
        self.iter().map(T::to_sent).collect()
    }

    fn from_sent(sent: Self::Sent) -> Self {
        sent.into_iter().map(T::from_sent).collect()
    }
}

pub fn serialize<T: HoldsPaths, S: Serializer>(paths: &T, serializer: S) -> Result<S::Ok, S::Error> {
    paths.to_sent().serialize(serializer)
}

pub fn deserialize<'de, T: HoldsPaths, D: Deserializer<'de>>(deserializer: D) -> Result<T, D::Error> {
    T::Sent::deserialize(deserializer).map(T::from_sent)
}
