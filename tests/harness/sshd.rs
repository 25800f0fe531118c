//! OpenSSH on loopback with its default settings, and an unprivileged user to log in as.

use std::os::unix::fs::PermissionsExt;
use std::process::Command;
use std::sync::LazyLock;

use serde_json::{Value, json};

use crate::servers::free_port;
use crate::{Project, Run, Started, eventually};

pub struct Account {
    pub name: String,
    /// Only root can make an account with a password and `sudo`.
    pub password: Option<String>,
}

const ACCOUNT: &str = "wasmcmd-test";

/// As root, an account of our own with a new password for this run; otherwise the caller's.
pub static USER: LazyLock<Account> = LazyLock::new(|| {
    if !rustix::process::geteuid().is_root() {
        return Account { name: Run::of(Command::new("id").arg("-un")).stdout.trim().into(), password: None };
    }
    let password = wasmcmd::digest::random_hex(16);
    let script = format!(
        "id {ACCOUNT} || useradd -m -s /bin/sh {ACCOUNT}; echo {ACCOUNT}:{password} | chpasswd; mkdir -p /run/sshd
         echo '{ACCOUNT} ALL=(ALL) ALL' >/etc/sudoers.d/{ACCOUNT}"
    );
    Run::of(Command::new("sh").args(["-ec", &script])).ok();
    Account { name: ACCOUNT.into(), password: Some(password) }
});

pub struct Sshd {
    pub port: u16,
    /// Holds the keys `host`, `host_ecdsa`, `user` and `ca`, and `work`, which the user can write.
    pub files: Project,
    _process: Started,
}

impl Sshd {
    /// `settings` are extra lines of sshd_config, in which `@` is the folder of the keys.
    pub fn start(settings: &str) -> Sshd {
        let (files, port, user) = (Project::default(), free_port(), &USER.name);
        let keys = "for key in host user ca; do ssh-keygen -q -t ed25519 -N '' -f $key; done; ssh-keygen -q -t ecdsa -N '' -f host_ecdsa
                    ssh-keygen -q -s ca -h -I host -n 127.0.0.1 host.pub; cp user.pub authorized";
        files.sh(&format!("{keys}; mkdir work; chown {user} work")).ok();
        std::fs::set_permissions(&files.dir, std::fs::Permissions::from_mode(0o755)).unwrap();
        let config = format!(
            "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey @/host\nHostKey @/host_ecdsa\nAuthorizedKeysFile @/authorized\n\
             StrictModes no\nPidFile none\nSubsystem sftp internal-sftp\n"
        );
        files.write("config", config.replace('@', &files.dir.display().to_string()));
        let mut sshd = files.command("/usr/sbin/sshd");
        let process = Started(
            sshd.args(["-D", "-E"])
                .arg(files.dir.join("sshd.log"))
                .arg("-f")
                .arg(files.dir.join("config"))
                .spawn()
                .unwrap(),
        );
        eventually("sshd listens", || files.read("sshd.log").contains("listening on 127.0.0.1"));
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
