//! Measures wasmcmd beside pulumi-command, interleaved, and prints medians and ratios.
//!
//! Usage: `bench PEER [WORD]`, where a word picks the rows whose names hold it. The peer may also be another build of
//! `pulumi-resource-wasmcmd`, to see whether a change has made anything slower.

mod alone;
mod deployments;
mod local;
mod packages;
mod remote;
mod sandbox;

use std::time::Instant;

use serde_json::{Value, json};
use wasmcmd_tests::rpc::{Program, Provider, start_engine};
use wasmcmd_tests::{Project, guest};

const LOCAL: &str = "local:Command";
const OURS: usize = 0;
const PEER: usize = 1;
/// The goal of each row beside another build: no slower, but for the noise between two runs.
const NO_SLOWER: f64 = 1.1;

struct Bench {
    /// By side: [`OURS`], then [`PEER`].
    programs: [Program; 2],
    only: String,
    engine: String,
    project: Project,
}

/// In milliseconds. Dropping the result is not counted.
async fn timed<T>(work: impl Future<Output = T>) -> f64 {
    let started = Instant::now();
    let _kept = work.await;
    started.elapsed().as_secs_f64() * 1000.0
}

fn median(mut samples: Vec<f64>) -> f64 {
    samples.sort_by(f64::total_cmp);
    samples[samples.len() / 2]
}

/// Prints the head of a table that compares these two sides.
fn start_table(first: &str, second: &str) {
    println!("\n| Work | Rounds | {first}, ms | {second}, ms | Ratio | Goal |\n|---|---|---|---|---|---|");
}

impl Bench {
    fn is_wasmcmd(&self, side: usize) -> bool {
        self.programs[side].package == self.programs[OURS].package
    }

    /// wasmcmd has a Rust plugin and the default sandbox; pulumi-command has neither.
    fn command(&self, side: usize, create: &str, version: &str) -> Value {
        let mut inputs = json!({"create": create, "environment": {"VERSION": version}});
        if self.is_wasmcmd(side) {
            inputs["diff"] = json!([{"plugin": guest("rust-semver")}]);
        }
        inputs
    }

    fn wants(&self, row: &str) -> bool {
        row.contains(&self.only)
    }

    /// `sample` measures a side in a round. The sides take turns to go first.
    async fn compare(&self, row: &str, goal: f64, rounds: usize, sample: impl AsyncFn(usize, usize) -> f64) {
        if !self.wants(row) {
            return;
        }
        let mut samples = [Vec::new(), Vec::new()];
        for round in 0..rounds {
            for side in [round % 2, 1 - round % 2] {
                samples[side].push(sample(side, round).await);
            }
        }
        let [ours, peer] = samples.map(median);
        let goal = if self.is_wasmcmd(PEER) { NO_SLOWER } else { goal };
        let verdict = if ours / peer <= goal { "" } else { ", missed" };
        println!("| {row} | {rounds} | {ours:.2} | {peer:.2} | {:.3} | {goal}{verdict} |", ours / peer);
    }

    async fn provider(&self, side: usize) -> Provider {
        Provider::configured(&self.programs[side], &self.project, &self.engine).await
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() {
    let mut arguments = std::env::args().skip(1);
    let path = arguments.next().expect("usage: bench PEER [WORD]");
    let peer = Program { package: if path.ends_with("wasmcmd") { "wasmcmd" } else { "command" }, path: path.into() };
    let bench = Bench {
        programs: [Program::ours(), peer],
        only: arguments.next().unwrap_or_default(),
        engine: start_engine(),
        project: Project::default(),
    };
    // A repository has more paths to keep read-only, and most projects are one.
    bench.project.sh("git init -q").ok();
    start_table("wasmcmd", if bench.is_wasmcmd(PEER) { "The other build" } else { "pulumi-command" });
    bench.local().await;
    bench.remote().await;
    bench.deployments().await;
    if bench.is_wasmcmd(PEER) {
        return;
    }
    bench.beside_tar().await;
    bench.sandbox().await;
    bench.ci_steps().await;
    bench.inject().await;
    bench.masking().await;
    bench.first_plan().await;
    if bench.wants("Package: create, update and delete") {
        bench.packages().await;
    }
    if bench.wants("Python") {
        bench.python().await;
    }
    if bench.wants("Resources") {
        bench.scale().await;
    }
}
