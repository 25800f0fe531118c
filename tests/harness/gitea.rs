//! Gitea on loopback, with a database of its own and the users `admin1` and `alice`.

use std::process::Stdio;

use crate::servers::free_port;
use crate::{Project, Run, Started, eventually, repo};

/// A running server. It ends when it is dropped.
pub struct Gitea {
    pub url: String,
    /// An access token of `admin1`.
    pub token: String,
    _process: Started,
    files: Project,
}

impl Gitea {
    pub fn start() -> Gitea {
        let (mut files, port) = (Project::default(), free_port());
        let url = format!("http://127.0.0.1:{port}");
        files.write(
            "custom/conf/app.ini",
            format!(
                "I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true\n[server]\nHTTP_ADDR = 127.0.0.1\nHTTP_PORT = {port}\n\
                 DISABLE_SSH = true\nOFFLINE_MODE = true\n[database]\nDB_TYPE = sqlite3\n[security]\nINSTALL_LOCK = true\n\
                 [cron.update_checker]\nENABLED = false\n[log]\nLEVEL = Error\n"
            ),
        );
        files.set("GITEA_WORK_DIR", files.dir.clone());
        files.set("PATH", format!("{}:{}", files.env["PATH"], repo(".tools/gitea/bin").display()));
        let prepare = "exec 3>&1 >&2; gitea migrate
            for user in admin1 alice; do
              gitea admin user create --username $user --password hunter2-$user --email $user@example.test --must-change-password=false
            done
            gitea admin user generate-access-token --username admin1 --scopes write:organization --raw >&3";
        let token = files.sh(prepare).ok().stdout.trim().lines().last().unwrap().into();
        let process =
            Started(files.command("gitea").arg("web").stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap());
        eventually("Gitea listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        Gitea { url, token, _process: process, files }
    }

    /// Sends a request as `admin1`, behind wasmcmd's back.
    pub fn api(&self, method: &str, path: &str, body: &str) -> Run {
        let mut curl = self.files.command("curl");
        curl.args(["-fsS", "-X", method, "--json", body, "-H", &format!("Authorization: token {}", self.token)]);
        Run::of(curl.arg(format!("{}/api/v1/{path}", self.url)))
    }
}
