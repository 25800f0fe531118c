//! OpenSSH on loopback with its default settings, and an unprivileged user to log in as.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::servers::free_port;
use crate::{Project, Run, Started, eventually, repo};

/// The user that the tests log in as.
pub struct Account {
    pub name: String,
    /// For `chown` and the like, which may not know the name.
    pub uid: u32,
    /// Only root can make an account with a password and `sudo`.
    pub password: Option<String>,
}

/// A user id outside the ranges that Debian and systemd give to accounts.
const UNUSED_UID: u32 = 61000;

/// As root, an account that exists only for each [`Sshd`] and its sessions, so that none is ever left behind.
/// Otherwise the caller's own.
pub static USER: LazyLock<Account> = LazyLock::new(|| {
    let caller = rustix::process::geteuid();
    if caller.is_root() {
        Account { name: "wasmcmd-test".into(), uid: UNUSED_UID, password: Some(wasmcmd::digest::random_hex(16)) }
    } else {
        let name = Run::of(Command::new("id").arg("-un")).ok().stdout.trim().into();
        Account { name, uid: caller.as_raw(), password: None }
    }
});

/// A running OpenSSH server. It ends when it is dropped, or with the thread that started it.
pub struct Sshd {
    pub port: u16,
    /// Holds the keys `host`, `host_ecdsa`, `user` and `ca`, and `work`, which the user can write.
    pub files: Project,
    _process: Started,
}

impl Sshd {
    /// `settings` are extra lines of sshd_config, in which `@` is the folder of the keys.
    pub fn start(settings: &str) -> Sshd {
        let (files, port) = (Project::default(), free_port());
        let keys = "for key in host user ca; do ssh-keygen -q -t ed25519 -N '' -f $key; done; ssh-keygen -q -t ecdsa -N '' -f host_ecdsa
                    ssh-keygen -q -s ca -h -I host -n 127.0.0.1 host.pub; cp user.pub authorized";
        files.sh(&format!("{keys}; mkdir work; chown {} work", USER.uid)).ok();
        std::fs::set_permissions(&files.dir, std::fs::Permissions::from_mode(0o755)).unwrap();
        let config = format!(
            "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey @/host\nHostKey @/host_ecdsa\nAuthorizedKeysFile @/authorized\n\
             StrictModes no\nPidFile none\nSubsystem sftp internal-sftp\n"
        );
        files.write("config", config.replace('@', &files.dir.display().to_string()));
        let mut process = Started(server_command(&files).spawn().unwrap());
        eventually("sshd listens", || {
            let log = files.read("sshd.log");
            if let Some(status) = process.0.try_wait().unwrap() {
                panic!("sshd did not start ({status}). As root it needs the right to mount. Its log:\n{log}");
            }
            log.contains("listening on 127.0.0.1")
        });
        Sshd { port, files, _process: process }
    }

    pub fn connection(&self) -> Value {
        let (key, host_key) = (self.files.read("user"), self.files.read("host.pub"));
        json!({
            "host": "127.0.0.1",
            "port": self.port,
            "user": USER.name,
            "privateKey": key,
            "hostKey": host_key,
            "dialErrorLimit": 0,
        })
    }

    /// A path that the user can write.
    pub fn work(&self, name: &str) -> String {
        self.files.dir.join("work").join(name).display().to_string()
    }

    pub fn logins(&self) -> usize {
        self.files.read("sshd.log").matches("Accepted ").count()
    }
}

/// The command that runs sshd on the `config` in `files`, for [`USER`] to log in to.
fn server_command(files: &Project) -> Command {
    // A test process that is killed drops nothing, so the kernel is asked to end the server with it.
    let mut command = files.command("setpriv");
    command.args(["--pdeathsig", "KILL"]);
    match &USER.password {
        Some(password) => {
            command.arg(repo("tests/tools/with-account.sh")).args([&USER.name, &USER.uid.to_string()]);
            command.env("ACCOUNT_PASSWORD", password).arg("/usr/sbin/sshd")
        }
        // Sessions get a scratch home, which keeps the sandbox's helper out of the caller's real one.
        None => command.args(["/usr/sbin/sshd", "-o", &format!("SetEnv HOME={}", files.env["HOME"])]),
    };
    command.args(["-D", "-E"]).arg(files.dir.join("sshd.log")).arg("-f").arg(files.dir.join("config"));
    command
}
