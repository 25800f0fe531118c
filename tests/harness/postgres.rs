//! Debian's PostgreSQL server on loopback, with a cluster of its own.

use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::servers::free_port;
use crate::{Project, Run, Started, eventually};

/// Who runs the server when the tests run as root, which it refuses to be.
const NOBODY: &str = "65534";

/// A running server. It ends when it is dropped, or with the thread that started it.
pub struct Postgres {
    pub port: u16,
    _process: Started,
    files: Project,
}

impl Postgres {
    /// The first password of the role `postgres`.
    pub const PASSWORD: &str = "hunter2-admin";

    pub fn start() -> Postgres {
        let (files, port) = (Project::default(), free_port());
        files.write("password", Postgres::PASSWORD);
        files.sh("chmod 777 .").ok();
        Run::of(
            server_tool(&files, "initdb").args(
                "-D data -U postgres -A scram-sha-256 --pwfile password -E UTF8 --no-locale --no-sync".split(' '),
            ),
        )
        .ok();
        let settings =
            format!("-D data -p {port} -h 127.0.0.1 -F -c unix_socket_directories= -c dynamic_shared_memory_type=mmap");
        let process =
            Started(server_tool(&files, "postgres").args(settings.split(' ')).stderr(Stdio::null()).spawn().unwrap());
        let server = Postgres { port, _process: process, files };
        eventually("PostgreSQL answers", || server.sql("postgres", "SELECT 1").code == Some(0));
        server
    }

    /// Runs one statement as `postgres`.
    pub fn sql(&self, database: &str, statement: &str) -> Run {
        self.sql_as(("postgres", Postgres::PASSWORD), database, statement)
    }

    pub fn sql_as(&self, (user, password): (&str, &str), database: &str, statement: &str) -> Run {
        let mut psql = self.files.command("psql");
        psql.envs([("PGUSER", user), ("PGPASSWORD", password), ("PGDATABASE", database)]);
        Run::of(psql.args(["-XAtw", "-h", "127.0.0.1", "-p", &self.port.to_string(), "-c", statement]))
    }
}

impl Drop for Postgres {
    /// Stopped in this way, it frees its shared memory.
    fn drop(&mut self) {
        _ = server_tool(&self.files, "pg_ctl").args(["stop", "-D", "data", "-m", "immediate"]).output();
    }
}

/// One of the server's own programs, which Debian keeps off `PATH`.
fn server_tool(files: &Project, name: &str) -> Command {
    let versions = std::fs::read_dir("/usr/lib/postgresql").expect("PostgreSQL is missing: run `make test`");
    let folder: PathBuf = versions.map(|version| version.unwrap().path()).max().unwrap();
    let mut command = files.command("setpriv");
    if rustix::process::geteuid().is_root() {
        command.args(["--reuid", NOBODY, "--regid", NOBODY, "--clear-groups"]);
    }
    command.args(["--pdeathsig", "QUIT"]).arg(folder.join("bin").join(name));
    command
}
