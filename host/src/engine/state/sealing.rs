//! Encrypts the secrets in a state that no variable holds, under `WASMCMD_STATE_KEY`.
//!
//! The cipher is AES-SIV (RFC 5297). It gives one secret the same text each time, so an unchanged resource
//! isn't stored again. All that this tells a reader is which secrets of one state are equal, and their lengths.

use aes_siv::KeyInit;
use aes_siv::siv::Aes256Siv;
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use ring::hmac;

use crate::engine::withheld::{self, STATE_KEY};
use crate::model::{Result, bail};

/// The key isn't stretched, so it must be too long to be a password that someone thought of.
const MIN_KEY_LEN: usize = 32;
pub const KEY_ADVICE: &str = "Make one with `openssl rand -hex 32`, and keep it as long as the state";

#[derive(Clone)]
pub struct StateKey(hmac::Tag);

impl StateKey {
    /// The key for a state with this `salt`, if the variable is set.
    pub fn from_variable(salt: &str) -> Result<Option<StateKey>> {
        withheld::variable(STATE_KEY).map(|text| StateKey::new(&text, salt)).transpose()
    }

    /// Derives the key as HKDF's first step does. Space around `text`, as a key file has, doesn't count.
    pub fn new(text: &str, salt: &str) -> Result<StateKey> {
        if text.trim().len() < MIN_KEY_LEN {
            bail!("{STATE_KEY} has fewer than {MIN_KEY_LEN} characters. {KEY_ADVICE}");
        }
        Ok(StateKey(hmac::sign(&hmac::Key::new(hmac::HMAC_SHA512, salt.as_bytes()), text.trim().as_bytes())))
    }

    fn cipher(&self) -> Option<Aes256Siv> {
        Aes256Siv::new_from_slice(self.0.as_ref()).ok()
    }

    /// `plain`, encrypted, as Base64.
    pub fn seal(&self, plain: &str) -> Option<String> {
        Some(BASE64_STANDARD.encode(self.cipher()?.encrypt([b""; 0], plain.as_bytes()).ok()?))
    }

    /// Whether `text` has the form of something sealed: Base64 of more than the cipher's 16 bytes of its own.
    pub fn may_have_sealed(text: &str) -> bool {
        BASE64_STANDARD.decode(text).is_ok_and(|bytes| bytes.len() > 16)
    }

    /// What was sealed. `None` under another key, or if it has been edited.
    pub fn open(&self, sealed: &str) -> Option<String> {
        String::from_utf8(self.cipher()?.decrypt([b""; 0], &BASE64_STANDARD.decode(sealed).ok()?).ok()?).ok()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_same_key_and_salt_open_what_was_sealed() {
        let key = |letter: &str, salt| StateKey::new(&letter.repeat(MIN_KEY_LEN), salt).unwrap();
        let sealed = key("a", "salt").seal("token").unwrap();
        let opened = [key("a", "salt"), key("b", "salt"), key("a", "other")].map(|key| key.open(&sealed));
        assert_eq!(opened, [Some("token".into()), None, None]);
        assert_eq!(key("a", "salt").open(&format!("AAAA{sealed}")), None);
        assert!(StateKey::new("hunter2", "salt").is_err());
    }
}
