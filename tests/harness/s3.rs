//! An S3 server on loopback, with the one bucket `states`.

use std::process::Stdio;

use crate::servers::free_port;
use crate::{Project, Started, eventually, repo};

/// A running server. It ends when it is dropped.
pub struct S3 {
    pub port: u16,
    /// Its folder. See `tests/programs/s3.py` for the files in it.
    pub files: Project,
    _process: Started,
}

impl S3 {
    pub const SECRET: &str = "the-stores-own-secret";

    pub fn start() -> S3 {
        let (files, port) = (Project::default(), free_port());
        let mut serve = files.command(repo(".tools/python/bin/python"));
        serve.arg(repo("tests/programs/s3.py")).arg(port.to_string()).env("AWS_EC2_METADATA_DISABLED", "true");
        let process = Started(serve.stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("the store listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        files.sh(&format!("curl -fsS -X PUT http://127.0.0.1:{port}/states")).ok();
        S3 { port, files, _process: process }
    }

    /// A fresh folder and home, as a throwaway runner has, with this key to the store.
    pub fn runner(&self, key: &str) -> Project {
        let mut project = Project::default();
        project.set("AWS_ENDPOINT_URL", format!("http://127.0.0.1:{}", self.port));
        project.set("AWS_ALLOW_HTTP", "true");
        project.set("AWS_ACCESS_KEY_ID", key);
        project.set("AWS_SECRET_ACCESS_KEY", S3::SECRET);
        project
    }

    /// The path of one of its files.
    pub fn path(&self, name: &str) -> String {
        self.files.dir.join(name).display().to_string()
    }

    /// The size of each request's body since the last call.
    pub fn requests(&self) -> Vec<usize> {
        let log = self.files.sh("cat requests; rm requests").stdout;
        log.lines().map(|line| line.rsplit(' ').next().unwrap().parse().unwrap()).collect()
    }
}
