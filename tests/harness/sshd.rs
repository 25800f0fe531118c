//! SSH servers on loopback, and an unprivileged user to log in as.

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
        Account { name: "wasmcmd-test".into(), uid: UNUSED_UID, password: Some(wasmcmd::model::digest::random_hex(16)) }
    } else {
        let name = Run::of(Command::new("id").arg("-un")).ok().stdout.trim().into();
        Account { name, uid: caller.as_raw(), password: None }
    }
});

/// The kinds of server that hosts have.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Server {
    /// OpenSSH with its defaults.
    Stock,
    WithoutSftp,
    SftpAlone,
    /// OpenSSH with only the algorithms that FIPS 140 approves.
    Fips,
    /// Dropbear, on a system whose only programs are BusyBox's. It takes root.
    Dropbear,
    /// AsyncSSH, whose sessions run as the caller.
    AsyncSsh,
}

const FIPS: &str = "KexAlgorithms ecdh-sha2-nistp256,ecdh-sha2-nistp384\nCiphers aes256-ctr\nMACs hmac-sha2-256\n\
                    HostKeyAlgorithms ecdsa-sha2-nistp256\nPubkeyAcceptedAlgorithms ecdsa-sha2-nistp256";

/// Hides every program but BusyBox's, SFTP's server too, and becomes Dropbear on the port `$0`.
const DROPBEAR: &str = "dropbearconvert openssh dropbear host host.dropbear 2>/dev/null
    home=$(echo /run/home/*); mkdir $home/.ssh; cp authorized $home/.ssh/authorized_keys
    mkdir /run/bin /run/empty; cp /bin/busybox /usr/sbin/dropbear /run/bin
    for program in $(busybox --list); do [ -e /run/bin/$program ] || ln -s busybox /run/bin/$program; done
    for folder in /usr/lib/openssh /usr/local /usr/sbin; do mount --no-mtab --bind /run/empty $folder; done
    mount --no-mtab --bind /run/bin /usr/bin
    exec /usr/bin/dropbear -F -E -r host.dropbear -p 127.0.0.1:$0 -P /run/dropbear.pid 2>sshd.log";

/// A running SSH server. It ends when it is dropped, or with the thread that started it.
pub struct Sshd {
    pub port: u16,
    /// Holds the keys `host`, `host_ecdsa`, `user` and `ca`, and `work`, which the user can write.
    pub files: Project,
    process: Started,
}

impl Sshd {
    /// OpenSSH. `settings` are extra lines of sshd_config, in which `@/` is the folder of the keys.
    pub fn start(settings: &str) -> Sshd {
        Sshd::openssh(keys("ed25519"), settings, "")
    }

    /// OpenSSH, after root has run `script` in the server's own mount namespace. There `$home` is the user's.
    pub fn after(script: &str) -> Sshd {
        assert!(USER.password.is_some(), "this test mounts, so it must run as root");
        Sshd::openssh(keys("ed25519"), "", &format!("home=/run/home/{}\n{script}", USER.name))
    }

    pub fn of(server: Server) -> Sshd {
        let (files, port) = (keys(if server == Server::Fips { "ecdsa" } else { "ed25519" }), free_port());
        match server {
            Server::Stock => Sshd::openssh(files, "", ""),
            Server::WithoutSftp => Sshd::openssh(files, "Subsystem other /bin/false", ""),
            Server::SftpAlone => Sshd::openssh(files, "ForceCommand internal-sftp", ""),
            Server::Fips => Sshd::openssh(files, FIPS, ""),
            Server::Dropbear => {
                assert!(USER.password.is_some(), "Dropbear gets a system of its own, so this test must run as root");
                let mut command = with_account(&files);
                command.args(["sh", "-ec", DROPBEAR, &port.to_string()]);
                Sshd::launch(command, files, port)
            }
            Server::AsyncSsh => {
                let mut command = ending_with_us(&files);
                command.arg("python3").arg(repo("tests/programs/ssh_server.py")).arg(port.to_string());
                Sshd::launch(command, files, port)
            }
        }
    }

    fn openssh(files: Project, settings: &str, script: &str) -> Sshd {
        let (port, sftp) =
            (free_port(), if settings.contains("Subsystem") { "" } else { "Subsystem sftp internal-sftp" });
        let config = format!(
            "{settings}\nListenAddress 127.0.0.1:{port}\nHostKey @/host\nHostKey @/host_ecdsa\nAuthorizedKeysFile @/authorized\n\
             StrictModes no\nPidFile none\n{sftp}\n"
        );
        files.write("config", config.replace("@/", &format!("{}/", files.dir.display())));
        let mut command = with_account(&files);
        command.args(["sh", "-ec", &format!("{script}\nexec /usr/sbin/sshd \"$@\""), "sshd"]);
        if USER.password.is_none() {
            // Sessions get a scratch home, which keeps the sandbox's helper out of the caller's real one.
            command.args(["-o", &format!("SetEnv HOME={}", files.env["HOME"])]);
        }
        command.args(["-D", "-E"]).arg(files.dir.join("sshd.log")).arg("-f").arg(files.dir.join("config"));
        Sshd::launch(command, files, port)
    }

    fn launch(mut command: Command, files: Project, port: u16) -> Sshd {
        let mut process = Started(command.spawn().unwrap());
        // Connecting to find out would show in its log.
        let listening = format!("0100007F:{port:04X} 00000000:0000 0A");
        eventually("the server listens", || {
            if let Some(status) = process.0.try_wait().unwrap() {
                let log = files.read("sshd.log");
                panic!("the server did not start ({status}). As root it needs the right to mount. Its log:\n{log}");
            }
            files.read("/proc/thread-self/net/tcp").contains(&listening)
        });
        Sshd { port, files, process }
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

    /// Makes OpenSSH read its `config` again.
    pub fn reload(&self) {
        let starts = || self.files.read("sshd.log").matches("listening on 127.0.0.1").count();
        eventually("it has started", || starts() > 0);
        let before = starts();
        crate::signal(self.process.0.id(), rustix::process::Signal::HUP);
        eventually("it listens again", || starts() > before);
    }

    pub fn logins(&self) -> usize {
        self.files.read("sshd.log").matches("Accepted ").count()
    }
}

/// A server's folder, whose keys `host` and `user` are of this type.
fn keys(kind: &str) -> Project {
    let files = Project::default();
    let keys = format!(
        "for key in host user ca; do ssh-keygen -q -t {kind} -N '' -f $key; done; ssh-keygen -q -t ecdsa -N '' -f host_ecdsa
         ssh-keygen -q -s ca -h -I host -n 127.0.0.1 host.pub; cp user.pub authorized"
    );
    files.sh(&format!("{keys}; mkdir work; chown {} work", USER.uid)).ok();
    std::fs::set_permissions(&files.dir, std::fs::Permissions::from_mode(0o755)).unwrap();
    files
}

/// The start of a server's command. A test process that is killed drops nothing, so the kernel is asked to end the
/// server with it.
fn ending_with_us(files: &Project) -> Command {
    let mut command = files.command("setpriv");
    command.args(["--pdeathsig", "KILL"]);
    command
}

/// The same, for a server that [`USER`] can log in to.
fn with_account(files: &Project) -> Command {
    let mut command = ending_with_us(files);
    if let Some(password) = &USER.password {
        command.arg(repo("tests/tools/with-account.sh")).args([&USER.name, &USER.uid.to_string()]);
        command.env("ACCOUNT_PASSWORD", password);
    }
    command
}
