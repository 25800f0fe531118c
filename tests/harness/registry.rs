//! Docker's registry on loopback, with TLS and a login.

use std::process::Stdio;

use serde_json::json;

use crate::servers::free_port;
use crate::{Project, Started, eventually};

/// A running registry. It ends when it is dropped.
pub struct Registry {
    pub port: u16,
    /// Holds `cert.pem` and `key.pem`, which are for 127.0.0.1.
    pub files: Project,
    _process: Started,
}

impl Registry {
    pub fn start() -> Registry {
        let (files, port) = (Project::default(), free_port());
        let prepare = "openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost \
            -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem
            htpasswd -Bbc logins ci password";
        files.sh(prepare).ok();
        let settings = json!({
            "version": 0.1,
            "storage": {"filesystem": {"rootdirectory": "store"}},
            "auth": {"htpasswd": {"realm": "test", "path": "logins"}},
            "http": {"addr": format!("127.0.0.1:{port}"), "tls": {"certificate": "cert.pem", "key": "key.pem"}},
        });
        files.write("registry.yaml", settings.to_string());
        let mut serve = files.command("docker-registry");
        let process = Started(
            serve.args(["serve", "registry.yaml"]).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap(),
        );
        eventually("the registry listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Registry { port, files, _process: process }
    }

    /// Has `project` trust its certificate.
    pub fn trust(&self, project: &mut Project) {
        project.set("SSL_CERT_FILE", self.files.dir.join("cert.pem"));
    }

    /// Does for `project` what `docker login` would.
    pub fn log_in(&self, project: &Project) {
        let logins = json!({"auths": {format!("127.0.0.1:{}", self.port): {"auth": "Y2k6cGFzc3dvcmQ="}}});
        project.write("../home/.docker/config.json", logins.to_string());
    }

    /// What Docker's tools would call an image's digest.
    pub fn manifest_digest(&self, repository: &str, tag: &str) -> String {
        self.files
            .read(&format!("store/docker/registry/v2/repositories/{repository}/_manifests/tags/{tag}/current/link"))
    }
}
