//! What the sandbox costs a command: the same work, confined and not.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;
use wasmcmd_tests::servers::serve;

use crate::{Bench, LOCAL, OURS, start_table, timed};

const GIGABYTE: usize = 1_000_000_000;

/// A web server that answers each request with a gigabyte. Returns its port.
fn start_firehose() -> u16 {
    serve("127.0.0.1:0", |mut stream| {
        BufReader::new(&stream).lines().map_while(Result::ok).find(String::is_empty);
        _ = write!(stream, "HTTP/1.1 200 OK\r\nContent-Length: {GIGABYTE}\r\n\r\n");
        let chunk = vec![b'x'; GIGABYTE / 1000];
        _ = (0..1000).try_for_each(|_| stream.write_all(&chunk));
    })
}

impl Bench {
    pub async fn sandbox(&self) {
        start_table("Confined", "Unconfined");
        let (provider, address) = (self.provider(OURS).await, format!("localhost:{}", start_firehose()));
        let pack =
            "mkdir tree; for n in $(seq 5000); do printf %512s $n > tree/$n; done; tar -cf tree.tar tree; rm -r tree";
        self.project.sh(pack).ok();
        let download = format!("curl -fsS -o /dev/null http://{address}/");
        for (row, goal, create) in [
            ("Unpack 5,000 small files with their modes", 2.8, "tar -xpf tree.tar".to_string()),
            ("1 GB through a network grant, on a direct connection", 1.25, format!("{download} --noproxy '*'")),
            ("1 GB through a network grant, by the sandbox's proxy", 1.25, download),
            ("Start 1,000 processes", 1.05, "for n in $(seq 1000); do /bin/true; done".into()),
        ] {
            let run = async |side: usize, round| {
                let sandbox = [json!({"network": [address]}), json!({"enabled": false})];
                let mut resource = provider.resource(LOCAL, round);
                let checked = resource.check(&json!({"create": create, "sandbox": sandbox[side]})).await;
                // On ext4, making files just after removing as many is slow, so each tree is kept.
                self.project.sh(&format!("[ ! -e tree ] || mv tree tree-{side}-{round}; sync")).ok();
                timed(async { resource.create(checked).await.unwrap() }).await
            };
            self.compare(row, goal, 15, run).await;
        }
    }
}
