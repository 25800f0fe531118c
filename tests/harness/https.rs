//! An HTTPS server that notes each request, and serves git repositories. See `tests/programs/https_server.py`.

use crate::servers::free_port;
use crate::{Project, Started, eventually, repo};

/// A running server. It ends when it is dropped.
pub struct Https {
    pub port: u16,
    /// Holds `cert.pem`, the `log`, and the repository `repo.git`.
    pub files: Project,
    _process: Started,
}

impl Https {
    /// The only token with which its repository can be used.
    pub const TOKEN: &str = "hunter2-real-token";

    /// Listens at `address`, with a certificate of its own for 127.0.0.1, localhost and each name under corp.test.
    pub fn start(address: &str) -> Https {
        let (files, port) = (Project::default(), free_port());
        files
            .sh("openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=test -keyout key.pem -out cert.pem \
                   -addext 'subjectAltName=IP:127.0.0.1,DNS:localhost,DNS:*.corp.test' -addext basicConstraints=critical,CA:FALSE
                 git init -q --bare -b main repo.git; git -C repo.git config http.receivepack true")
            .ok();
        let mut serve = files.command("python3");
        serve.arg(repo("tests/programs/https_server.py")).args([address, &port.to_string(), Https::TOKEN]);
        let process = Started(serve.spawn().unwrap());
        eventually("the server listens", || std::net::TcpStream::connect((address, port)).is_ok());
        Https { port, files, _process: process }
    }

    pub fn trust(&self, project: &mut Project) {
        project.set("SSL_CERT_FILE", self.files.dir.join("cert.pem"));
    }

    /// The whole requests since the last call: each one's method, path, credential and body.
    pub fn got(&self) -> Vec<String> {
        self.files.ran()
    }
}
