//! What the sandbox costs a command: the same work, confined and not.

use std::io::{BufRead, BufReader, Write};

use serde_json::json;
use wasmcmd_tests::Project;
use wasmcmd_tests::https::Https;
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
            ("Unpack 5,000 small files with their modes", 2.0, "tar -xpf tree.tar".to_string()),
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

    /// `wasmcmd run` as a CI step, on small projects whose caches are warm.
    pub async fn ci_steps(&self) {
        let npm = r#"mkdir dep; echo '{"name": "dep", "version": "1.0.0"}' > dep/package.json; echo 'exports.n = 1' > dep/index.js
            npm pack --silent ./dep; echo '{"scripts": {"test": "node --test"}}' > package.json; npm install --offline ./dep-1.0.0.tgz
            echo 'require("node:test")("n", () => require("node:assert").equal(require("dep").n, 1))' > a.test.js"#;
        let python = r"printf 'def double(n: int) -> int:\n    return 2 * n\n' > app.py
            printf 'import unittest, app\nclass T(unittest.TestCase):\n    def test(self): assert app.double(1) == 2\n' > test_app.py";
        let go = r#"go mod init example.test/app; printf 'package app\nimport "testing"\nfunc TestA(t *testing.T) {}\n' > a_test.go"#;
        for (row, setup, cache, step) in [
            ("`npm ci` and `npm test`", npm, "~/.npm", "npm ci --offline --no-audit && npm test"),
            ("`mypy` and `unittest`", python, "~/.cache/pip", "mypy app.py && python -m unittest"),
            ("`go vet` and `go test`", go, "~/.cache/go-build", "go vet && go test -count=1"),
        ] {
            if !self.wants(row) {
                continue;
            }
            let project = Project::default();
            project.sh(&format!("git init -q; {setup}; {step}")).ok();
            let scripts = [format!("wasmcmd run --write . --write {cache} -- sh -c '{step}'"), step.into()];
            self.compare(row, 1.3, 11, async |side, _| timed(async { project.sh(&scripts[side]).ok() }).await).await;
        }
    }

    /// The same confined requests, with a placeholder and with the real token.
    pub async fn inject(&self) {
        start_table("Through `inject`", "Without");
        let (mut project, server) = (Project::default(), Https::start("127.0.0.1"));
        server.trust(&mut project);
        project.set("TOKEN", Https::TOKEN);
        let place = format!("127.0.0.1:{}", server.port);
        let grants = [format!("--inject TOKEN={place}"), format!("--env TOKEN --network {place}")];
        for (row, option) in [
            ("1,000 HTTPS requests on one connection", ""),
            ("1,000 HTTPS requests, each on a new connection", "-H 'Connection: close'"),
        ] {
            let script = format!(r#"curl -fsS {option} -H "Authorization: Bearer $TOKEN" "https://{place}/[1-1000]""#);
            self.compare(row, 1.5, 5, async |side, _| {
                timed(async { project.confined(&grants[side], &script).ok() }).await
            })
            .await;
        }
    }
}
