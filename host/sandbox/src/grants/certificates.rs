//! The certificates that the caller trusts beside the system's, such as a company's own. They are no secret.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use crate::paths;

/// The variables by which tools are told of a file of certificates.
pub const CERTIFICATE_VARIABLES: [&str; 9] = [
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "GIT_SSL_CAINFO",
    "REQUESTS_CA_BUNDLE",
    "NODE_EXTRA_CA_CERTS",
    "AWS_CA_BUNDLE",
    "CARGO_HTTP_CAINFO",
    "PIP_CERT",
    "DENO_CERT",
];

/// Each such variable that is set, with its file. One whose file holds a key too, or no certificate, is left out.
pub fn of_caller() -> &'static [(&'static str, PathBuf)] {
    static ALL: LazyLock<Vec<(&str, PathBuf)>> = LazyLock::new(|| {
        let set = CERTIFICATE_VARIABLES
            .into_iter()
            .filter_map(|name| Some((name, std::path::absolute(paths::from_variable(name)?).ok()?)));
        set.filter(|(_, file)| is_public(file)).collect()
    });
    &ALL
}

fn is_public(file: &Path) -> bool {
    let is_plain = |text: String| text.contains("BEGIN CERTIFICATE") && !text.contains("PRIVATE KEY");
    file.is_file() && std::fs::read_to_string(file).is_ok_and(is_plain)
}
