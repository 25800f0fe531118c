//! Commands and copies, to OpenSSH on loopback.

use std::time::Duration;

use serde_json::{Value, json};
use wasmcmd::frontends::pulumi::wire::SIGNATURE_KEY;
use wasmcmd::model::digest::{random_hex, sha256, sha256_of};
use wasmcmd_tests::servers::Relay;
use wasmcmd_tests::sshd::{Server, Sshd, USER};

use crate::{Bench, OURS, start_table, timed};

const COMMAND: &str = "remote:Command";
const COPY: &str = "remote:CopyToRemote";

fn archive(folder: &str, version: &str) -> Value {
    json!({SIGNATURE_KEY: "0def7320c3a5731c473e5ecbe6d01bc7", "path": folder, "hash": sha256(version)})
}

/// To a folder that doesn't exist yet.
fn copy(sshd: &Sshd, source: &Value, port: u16) -> Value {
    let mut inputs =
        json!({"connection": sshd.connection(), "source": source, "remotePath": sshd.work(&random_hex(8))});
    inputs["connection"]["port"] = port.into();
    inputs
}

impl Bench {
    pub async fn remote(&self) {
        let sshd = Sshd::start("");
        let commands = async |side: usize, _| {
            let provider = self.provider(side).await;
            let inputs = json!({"connection": sshd.connection(), "create": "true"});
            let checked = provider.resource(COMMAND, 0).check(&inputs).await;
            timed(async {
                for number in 0..100 {
                    provider.resource(COMMAND, number).create(checked.clone()).await.unwrap();
                }
            })
            .await
        };
        self.compare("100 remote commands in turn", 0.08, 3, commands).await;
        self.small_files(&sshd).await;
        self.large_file(&sshd).await;
    }

    /// With the login, since the provider is new.
    async fn first(&self, side: usize, kind: &str, inputs: Value) -> f64 {
        let provider = self.provider(side).await;
        let mut resource = provider.resource(kind, 0);
        let checked = resource.check(&inputs).await;
        timed(async { resource.create(checked).await.unwrap() }).await
    }

    async fn small_files(&self, sshd: &Sshd) {
        for (folder, count) in [("many", 1000), ("few", 200)] {
            (0..count).for_each(|number| self.project.write(&format!("{folder}/{number}"), format!("{number:2048}")));
        }
        let many = || copy(sshd, &archive("many", "old"), sshd.port);
        self.compare("Copy 1,000 small files", 0.25, 9, async |side, _| self.first(side, COPY, many()).await).await;
        let again = async |side: usize, round: usize| {
            let mut inputs = many();
            let old = self.provider(side).await.resource(COPY, 0).check_and_create(&inputs).await.unwrap();
            self.project.write("many/0", format!("{:2048}", format!("{side}-{round}")));
            inputs["source"] = archive("many", "new");
            let provider = self.provider(side).await;
            let mut resource = provider.resource(COPY, 0);
            let checked = resource.check(&inputs).await;
            timed(async { resource.update(&old, checked).await.unwrap() }).await
        };
        self.compare("Copy them again, one changed", 0.12, 9, again).await;
        let (far, _) = Relay::start(0, sshd.port, Duration::from_millis(10));
        let few = async |side, _| self.first(side, COPY, copy(sshd, &archive("few", "old"), far)).await;
        self.compare("Copy 200 over a 20 ms round trip", 0.026, 3, few).await;
    }

    /// What pulumi-command can't do, beside `tar` over `ssh`. Both sides log in.
    pub async fn beside_tar(&self) {
        start_table("wasmcmd", "`tar` over `ssh`");
        let (stock, bare) = (Sshd::start(""), Sshd::of(Server::WithoutSftp));
        let fill = "mkdir -p small large; for n in $(seq 1000); do printf %2048s $n > small/$n; done
                    head -c 256000000 /dev/urandom > large/big";
        self.project.sh(fill).ok();
        let ssh = |sshd: &Sshd| {
            let (keys, port) = (sshd.files.dir.display(), sshd.port);
            sshd.files.write("known", format!("[127.0.0.1]:{port} {}", sshd.files.read("host.pub")));
            format!("ssh -F none -i {keys}/user -o UserKnownHostsFile={keys}/known -p {port} {}@127.0.0.1", USER.name)
        };
        for (folder, what, rounds) in [("small", "1,000 small files", 15), ("large", "256 MB", 7)] {
            let fetch = async |side, _| {
                let from = self.project.dir.join(folder).display().to_string();
                self.project.sh("rm -rf fetched").ok();
                if side != OURS {
                    let script = format!("mkdir fetched; {} tar -C {from} -cf - . | tar -C fetched -xf -", ssh(&stock));
                    return timed(async { self.project.sh(&script).ok() }).await;
                }
                let inputs = json!({"connection": stock.connection(), "remotePath": from, "localPath": "fetched"});
                self.first(OURS, "remote:CopyFromRemote", inputs).await
            };
            self.compare(&format!("Fetch {what}"), 1.3, rounds, fetch).await;
            let send = async |side, _| {
                bare.files.sh("rm -rf work/*").ok();
                if side == OURS {
                    return self.first(OURS, COPY, copy(&bare, &archive(folder, "old"), bare.port)).await;
                }
                let script = format!("tar -cf - {folder} | {} tar -C {} -xf -", ssh(&bare), bare.work(""));
                timed(async { self.project.sh(&script).ok() }).await
            };
            self.compare(&format!("Without SFTP, copy {what}"), 1.3, rounds, send).await;
        }
    }

    async fn large_file(&self, sshd: &Sshd) {
        const ROW: &str = "Copy 256 MB";
        if !self.wants(ROW) {
            return;
        }
        self.project.sh("head -c 256000000 /dev/urandom > big").ok();
        // As the engine does, before it calls either provider.
        let hash = sha256_of(std::fs::File::open(self.project.dir.join("big")).unwrap()).unwrap();
        let asset = json!({SIGNATURE_KEY: "c44067f5952c0a294b673a41bacd8c17", "path": "big", "hash": hash});
        let large = async |side, _| {
            sshd.files.sh("rm -rf work/*").ok();
            self.first(side, COPY, copy(sshd, &asset, sshd.port)).await
        };
        self.compare(ROW, 0.85, 7, large).await;
    }
}
