//! Measures wasmcmd beside pulumi-command, interleaved, and prints medians and ratios.
//!
//! Usage: `bench PEER [WORD]`, where a word picks the rows whose names hold it.

mod driver;

use std::sync::Arc;
use std::time::{Duration, Instant};

use driver::{Contender, Provider, start_engine};
use serde_json::{Value, json};
use wasmcmd_tests::servers::Relay;
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Stack, bin_folder, guest};

const LOCAL: &str = "local:Command";
const COPY: &str = "remote:CopyToRemote";

struct Bench {
    contenders: [Contender; 2],
    only: String,
    engine: String,
    project: Project,
}

async fn timed<T>(work: impl Future<Output = T>) -> f64 {
    let started = Instant::now();
    let _kept = work.await;
    started.elapsed().as_secs_f64() * 1000.0
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Ours has a Rust plugin and the default sandbox; the peer has neither.
fn command(side: usize, create: &str, version: &str) -> Value {
    let mut inputs = json!({"create": create, "environment": {"VERSION": version}});
    if side == 0 {
        inputs["diff"] = json!([{"plugin": guest("rust-semver")}]);
    }
    inputs
}

impl Bench {
    /// `sample` measures side 0, ours, or side 1, the peer, in a given round.
    async fn compare(&self, name: &str, goal: f64, rounds: usize, sample: impl AsyncFn(usize, usize) -> f64) {
        if !name.contains(&self.only) {
            return;
        }
        let mut samples = [Vec::new(), Vec::new()];
        for round in 0..rounds {
            for side in [round % 2, 1 - round % 2] {
                samples[side].push(sample(side, round).await);
            }
        }
        let [ours, peer] = samples.map(median);
        let verdict = if ours / peer <= goal { "" } else { ", missed" };
        println!("| {name} | {ours:.2} | {peer:.2} | {:.3} | {goal}{verdict} |", ours / peer);
    }

    async fn provider(&self, side: usize) -> Provider {
        Provider::configured(&self.contenders[side], &self.project, &self.engine).await
    }

    async fn created(
        provider: &Provider,
        kind: &str,
        number: usize,
        inputs: &Value,
    ) -> [Option<wasmcmd::pulumi::proto::Struct>; 2] {
        let checked = provider.check(kind, number, inputs).await;
        [checked.clone(), provider.create(kind, number, checked).await]
    }

    async fn local(&self) {
        let launch =
            async |side: usize, _| timed(Provider::launch(&self.contenders[side], &self.project, &self.engine)).await;
        self.compare("Launch to first answer", 0.2, 41, launch).await;

        let providers = [Arc::new(self.provider(0).await), Arc::new(self.provider(1).await)];
        let old = [
            Self::created(&providers[0], LOCAL, 0, &command(0, "true", "1.0.0")).await,
            Self::created(&providers[1], LOCAL, 0, &command(1, "true", "1.0.0")).await,
        ];
        let changed = [0, 1].map(|side| command(side, "true", "1.1.0"));
        let diff = async |side: usize, _| {
            timed(async {
                providers[side].diff(LOCAL, 0, &old[side], providers[side].check(LOCAL, 0, &changed[side]).await).await
            })
            .await
        };
        self.compare("Check and Diff", 0.7, 1001, diff).await;
        self.compare("Create with `true`", 1.0, 1001, async |side, round| {
            timed(providers[side].create(LOCAL, round, old[side][0].clone())).await
        })
        .await;
        let many = async |side: usize, _| {
            let one = |number| {
                let (provider, inputs) = (providers[side].clone(), old[side][0].clone());
                async move { provider.create(LOCAL, number, inputs).await }
            };
            timed((0..500).map(one).collect::<tokio::task::JoinSet<_>>().join_all()).await
        };
        self.compare("Create, 500 at once", 1.0, 7, many).await;
        self.compare("Peak memory over 1,000 resources, MiB", 0.5, 1, async |side, _| {
            self.many_resources(side, 1000).await.1
        })
        .await;
    }

    /// Milliseconds for each resource, and peak memory.
    async fn many_resources(&self, side: usize, count: usize) -> (f64, f64) {
        let (provider, inputs) = (self.provider(side).await, command(side, "true", "1.0.0"));
        let all = async {
            for number in 0..count {
                Self::created(&provider, LOCAL, number, &inputs).await;
            }
        };
        (timed(all).await / count as f64, provider.peak_memory())
    }

    async fn remote(&self) {
        let sshd = Sshd::start("");
        let commands = async |side: usize, _| {
            let (provider, inputs) =
                (self.provider(side).await, json!({"connection": sshd.connection(), "create": "true"}));
            let checked = provider.check("remote:Command", 0, &inputs).await;
            timed(async {
                for number in 0..100 {
                    provider.create("remote:Command", number, checked.clone()).await;
                }
            })
            .await
        };
        self.compare("100 remote commands in turn", 0.1, 3, commands).await;

        for (folder, count) in [("many", 1000), ("few", 200)] {
            (0..count).for_each(|number| self.project.write(&format!("{folder}/{number}"), format!("{number:2048}")));
        }
        self.project.sh("head -c 256000000 /dev/urandom > big").ok();
        let copy = |path: &str, hash: &str, port: u16| {
            let kind =
                if path == "big" { "c44067f5952c0a294b673a41bacd8c17" } else { "0def7320c3a5731c473e5ecbe6d01bc7" };
            let source = json!({wasmcmd::value::SIGNATURE_KEY: kind, "path": path, "hash": hash});
            let mut inputs = json!({"connection": sshd.connection(), "source": source, "remotePath": sshd.work(&wasmcmd::digest::random_hex(8))});
            inputs["connection"]["port"] = port.into();
            inputs
        };
        let fresh = async |side: usize, path: &str, port: u16| {
            let provider = self.provider(side).await;
            let checked = provider.check(COPY, 0, &copy(path, "1", port)).await;
            timed(provider.create(COPY, 0, checked)).await
        };
        self.compare("Copy 1,000 small files", 0.4, 5, async |side, _| fresh(side, "many", sshd.port).await).await;
        let again = async |side: usize, round: usize| {
            let mut inputs = copy("many", "1", sshd.port);
            let old = Self::created(&self.provider(side).await, COPY, 0, &inputs).await;
            self.project.write("many/0", format!("{:2048}", format!("{side}-{round}")));
            inputs["source"]["hash"] = "2".into();
            let provider = self.provider(side).await;
            let checked = provider.check(COPY, 0, &inputs).await;
            timed(provider.update(COPY, 0, &old, checked)).await
        };
        self.compare("Copy them again, one changed", 0.25, 5, again).await;
        let (far, _) = Relay::start(0, sshd.port, Duration::from_millis(10));
        self.compare("Copy 200 over a 20 ms round trip", 0.03, 1, async |side, _| fresh(side, "few", far).await).await;
        self.compare("Copy 256 MB", 1.0, 3, async |side, _| fresh(side, "big", sshd.port).await).await;
    }

    fn stack(&self, side: usize, count: usize, create: &str) -> Stack {
        let (stack, Contender { program, package }) = (Stack::default(), &self.contenders[side]);
        let resource = json!({"type": format!("{package}:{LOCAL}"), "properties": command(side, create, "1.0.0")});
        let resources: Value = (0..count).map(|number| (format!("r{number}"), resource.clone())).collect();
        stack.program(
            json!({"plugins": {"providers": [{"name": package, "path": program.parent()}]}, "resources": resources}),
        );
        stack
    }

    async fn through_pulumi(&self) {
        let run = async |stack: Stack, arguments: &str| timed(async { stack.pulumi(arguments).ok() }).await;
        let up = "up --yes --skip-preview";
        self.compare("`pulumi up`, 100,000 lines", 0.05, 1, async |side, _| {
            run(self.stack(side, 1, "seq 100000"), up).await
        })
        .await;
        self.compare("`pulumi up`, 200 resources", 1.0, 3, async |side, _| {
            run(self.stack(side, 200, "true"), up).await
        })
        .await;
        self.compare("`pulumi preview`, 200 resources", 1.0, 3, async |side, _| {
            run(self.stack(side, 200, "true"), "preview").await
        })
        .await;
    }

    async fn alone(&self) {
        let python =
            |version: &str| json!({"environment": {"VERSION": version}, "diff": [{"plugin": guest("python-semver")}]});
        let (mut loads, mut diffs) = (Vec::new(), Vec::new());
        for _ in 0..9 {
            let provider = self.provider(0).await;
            loads.push(timed(provider.check(LOCAL, 0, &python("1.0.0"))).await);
            let (old, new) = (
                Self::created(&provider, LOCAL, 0, &python("1.0.0")).await,
                provider.check(LOCAL, 0, &python("1.1.0")).await,
            );
            diffs.push(timed(provider.diff(LOCAL, 0, &old, new)).await);
        }
        println!(
            "\nA cached Python plugin loads in {:.1} ms, and its first Diff takes {:.1} ms.\n",
            median(loads),
            median(diffs)
        );
        println!(
            "| Resources | Provider, ms each | Its peak MiB | `wasmcmd apply`, ms each | Its peak KiB each | State, bytes each |\n|---|---|---|---|---|---|"
        );
        for count in [1000, 10_000] {
            let ((each, memory), project) = (self.many_resources(0, count).await, Project::default());
            project.declare(&(0..count).map(|number| (format!("r{number}"), command(0, "true", "1.0.0"))).collect());
            let measured = "import os, resource; assert os.system('wasmcmd apply > /dev/null') == 0; print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";
            let started = Instant::now();
            let peak: f64 = wasmcmd_tests::Run::of(project.command("python3").args(["-c", measured]))
                .ok()
                .stdout
                .trim()
                .parse()
                .unwrap();
            let [time, peak, state] =
                [started.elapsed().as_secs_f64() * 1000.0, peak, project.read("wasmcmd.state.json").len() as f64]
                    .map(|total| total / count as f64);
            println!("| {count} | {each:.2} | {memory:.1} | {time:.2} | {peak:.1} | {state:.0} |");
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut arguments = std::env::args().skip(1);
    let peer = Contender { program: arguments.next().expect("usage: bench PEER [WORD]").into(), package: "command" };
    let ours = Contender { program: bin_folder().join("pulumi-resource-wasmcmd"), package: "wasmcmd" };
    let bench = Bench {
        contenders: [ours, peer],
        only: arguments.next().unwrap_or_default(),
        engine: start_engine(),
        project: Project::default(),
    };
    println!("| Work | wasmcmd, ms | pulumi-command, ms | Ratio | Goal |\n|---|---|---|---|---|");
    bench.local().await;
    bench.remote().await;
    bench.through_pulumi().await;
    if "alone".contains(&bench.only) {
        bench.alone().await;
    }
}
