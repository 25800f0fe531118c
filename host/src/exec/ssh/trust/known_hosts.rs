//! Finds a host's lines in the text of a `known_hosts` file, and adds one.
//!
//! `ssh-key` parses each line. It doesn't match a name against a line's patterns, so that is done here.

use std::io::{self, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use ring::hmac;
use russh::keys::ssh_key::known_hosts::{Entry, HostPatterns, Marker};
use russh::keys::ssh_key::public::KeyData;

pub fn name_of(host: &str, port: u16) -> String {
    let host = host.to_lowercase();
    if port == 22 { host } else { format!("[{host}]:{port}") }
}

/// The keys that `text` lists under `name`, each with its marker: `@cert-authority`, `@revoked`, or
/// none for the host's own key. As in OpenSSH, a line that can't be read is skipped.
pub fn keys_for(text: &str, name: &str) -> Vec<(Option<Marker>, KeyData)> {
    let lines = text.trim_start_matches('\u{feff}').lines();
    let entries = lines.filter_map(|line| line.parse::<Entry>().ok());
    entries
        .filter(|entry| !is_commented_out(entry) && matches(entry.host_patterns(), name))
        .map(|entry| (entry.marker().copied(), entry.public_key().key_data().clone()))
        .collect()
}

/// Adds a line for a host to `file`, with its name hashed if `hashes_name`. `key` is as in a `.pub` file.
pub fn add(file: &Path, name: &str, key: &str, hashes_name: bool) -> io::Result<()> {
    let salt: [u8; 20] = rand::random();
    let hash = hmac::sign(&hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, &salt), name.as_bytes());
    let hashed = format!("|1|{}|{}", BASE64_STANDARD.encode(salt), BASE64_STANDARD.encode(hash));
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(file.parent().unwrap_or(file))?;
    let ends_in_a_line = std::fs::read(file).is_ok_and(|text| text.last().is_some_and(|last| *last != b'\n'));
    let line =
        format!("{}{} {key}\n", if ends_in_a_line { "\n" } else { "" }, if hashes_name { &hashed } else { name });
    std::fs::File::options().append(true).create(true).open(file)?.write_all(line.as_bytes())
}

/// Whether the line has a `#` before its hosts, which the parser takes for part of the first name.
fn is_commented_out(entry: &Entry) -> bool {
    let HostPatterns::Patterns(patterns) = entry.host_patterns() else { return false };
    patterns.first().is_some_and(|first| first.starts_with('#'))
}

/// Whether the lower-case `name` is the one that was hashed, or fits one of the patterns and none that starts with `!`.
pub fn matches(patterns: &HostPatterns, name: &str) -> bool {
    match patterns {
        HostPatterns::HashedName { salt, hash } => {
            let key = hmac::Key::new(hmac::HMAC_SHA1_FOR_LEGACY_USE_ONLY, salt);
            hmac::verify(&key, name.as_bytes(), hash).is_ok()
        }
        HostPatterns::Patterns(patterns) => {
            let mut negated = patterns.iter().filter_map(|pattern| pattern.strip_prefix('!'));
            patterns.iter().any(|pattern| fits(pattern, name)) && !negated.any(|pattern| fits(pattern, name))
        }
    }
}

/// Whether `name` fits one pattern, in which `*` and `?` are wildcards and brackets are plain text.
fn fits(pattern: &str, name: &str) -> bool {
    let glob = || globset::Glob::new(&pattern.to_lowercase().replace('[', "\\[").replace(']', "\\]"));
    pattern.eq_ignore_ascii_case(name)
        || (pattern.contains(['*', '?']) && glob().is_ok_and(|glob| glob.compile_matcher().is_match(name)))
}

#[cfg(test)]
mod tests {
    use russh::keys::PublicKey;
    use russh::keys::ssh_key::public::Ed25519PublicKey;

    use super::*;

    /// What `ssh-keygen -H` made of `[web.example.com]:2222`.
    const HASHED: &str = "|1|dCgko8o4Y2/fI36fKmZsdT/kg0A=|dpVjM916lIU6vJWeL0B01H+RarI=";

    fn key() -> KeyData {
        KeyData::Ed25519(Ed25519PublicKey([1; 32]))
    }

    /// The markers of the lines about `web.example.com`, in a text where `TYPE` and `DATA` stand for a key.
    fn markers(text: &str, port: u16) -> Vec<Option<Marker>> {
        let spelled = PublicKey::from(key()).to_openssh().unwrap();
        let (algorithm, data) = spelled.split_once(' ').unwrap();
        let found = keys_for(&text.replace("TYPE", algorithm).replace("DATA", data), &name_of("Web.Example.com", port));
        assert!(found.iter().all(|(_, found)| *found == key()));
        found.into_iter().map(|(marker, _)| marker).collect()
    }

    #[test]
    fn a_line_may_be_spaced_and_commented_freely() {
        for text in [
            "web.example.com TYPE DATA",
            "\u{feff}web.example.com TYPE DATA\r\n",
            "  \tweb.example.com\tTYPE   DATA  \n",
            "web.example.com TYPE DATA added by Zoë # in May",
            "# a comment\n\nweb.example.com TYPE DATA",
        ] {
            assert_eq!(markers(text, 22), [None], "{text:?}");
        }
    }

    #[test]
    fn a_line_that_is_damaged_or_commented_out_is_skipped() {
        for line in [
            "web.example.com",
            "web.example.com TYPE",
            "web.example.com TYPE AAAA",
            "web.example.com 1024 35 12345",
            "@unknown web.example.com TYPE DATA",
            "|1|!|! TYPE DATA",
            "# web.example.com TYPE DATA",
            "#old,web.example.com TYPE DATA",
        ] {
            assert_eq!(markers(&format!("{line}\n@revoked * TYPE DATA"), 22), [Some(Marker::Revoked)], "{line}");
        }
    }

    #[test]
    fn markers_are_kept() {
        let text = "@cert-authority\t*.example.com TYPE DATA\n @revoked web.example.com TYPE DATA";
        assert_eq!(markers(text, 22), [Some(Marker::CertAuthority), Some(Marker::Revoked)]);
    }

    #[test]
    fn a_host_is_matched_by_name_port_wildcard_or_hash() {
        for (patterns, port, is_listed) in [
            ("WEB.example.COM", 22, true),
            ("db.example.com,web.example.com,", 22, true),
            ("example.com", 22, false),
            ("web.example.com", 2222, false),
            ("[web.example.com]:2222", 2222, true),
            ("[web.example.com]:2222", 22, false),
            ("[*.example.com]:22??", 2222, true),
            ("w?b.*", 22, true),
            ("*.example.com,!db.*", 22, true),
            ("*.example.com,!web.*", 22, false),
            ("!db.example.com", 22, false),
            (HASHED, 2222, true),
            (HASHED, 22, false),
        ] {
            assert_eq!(
                markers(&format!("{patterns} TYPE DATA"), port).len(),
                usize::from(is_listed),
                "{patterns} {port}"
            );
        }
    }
}
