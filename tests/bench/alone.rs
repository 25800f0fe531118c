//! What the peer has nothing to set beside: a Python plugin, and the cost of a resource as they grow in number.

use serde_json::json;
use wasmcmd_tests::{Project, Run, guest};

use crate::{Bench, LOCAL, OURS, median, start_table, timed};

const PEAK_OF_APPLY: &str = "import os, resource
assert os.system('wasmcmd apply > /dev/null') == 0
print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)";

impl Bench {
    /// As on a throwaway runner, whose cache is empty.
    pub async fn first_plan(&self) {
        start_table("`plan`", "`plugin precompile`");
        let plugin = guest("python-semver");
        let inputs = |version: &str| json!({"environment": {"VERSION": version}, "diff": [{"plugin": plugin}]});
        let run = async |side: usize, _| {
            let mut project = Project::default();
            project.apply(&inputs("1.0.0")).ok();
            project.declare(&json!({"it": inputs("1.1.0")}));
            project.set("WASMCMD_CACHE", project.outside("empty"));
            timed(async { project.wasmcmd(["plan", &format!("plugin precompile {plugin}")][side]).ok() }).await
        };
        self.compare("A first plan with a Python plugin", 0.3, 3, run).await;
    }

    /// What it costs to look for secrets, in each spelling, in a log that has none.
    pub async fn masking(&self) {
        start_table("1,000 secrets", "One");
        let run = async |side: usize, _| {
            let project = Project::default();
            let secret = |number| (format!("S{number}"), json!(wasmcmd::model::digest::sha256(format!("{number}"))));
            let credentials: serde_json::Value = (0..[1000, 1][side]).map(secret).collect();
            project
                .declare(&json!({"it": {"create": "seq -f 'line %.0f of a log' 500000", "credentials": credentials}}));
            timed(async { project.sh("wasmcmd apply > /dev/null").ok() }).await
        };
        // A secret is sought as it is, and in three alignments of base64.
        self.compare("A log of 500,000 lines", 4.0, 3, run).await;
    }

    pub async fn python(&self) {
        self.project.wasmcmd(&format!("plugin precompile {}", guest("python-semver"))).ok();
        let inputs =
            |version: &str| json!({"environment": {"VERSION": version}, "diff": [{"plugin": guest("python-semver")}]});
        let (mut loads, mut first, mut later) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..21 {
            let provider = self.provider(OURS).await;
            let mut resource = provider.resource(LOCAL, 0);
            loads.push(timed(resource.check(&inputs("1.0.0"))).await);
            let old = resource.check_and_create(&inputs("1.0.0")).await.unwrap();
            for diffs in [&mut first, &mut later] {
                let checked = resource.check(&inputs("1.1.0")).await;
                diffs.push(timed(async { assert!(resource.diff(&old, checked).await.unwrap()) }).await);
            }
        }
        let [load, first, later] = [loads, first, later].map(median);
        println!(
            "\nA cached Python plugin loads in {load:.1} ms. Its first Diff takes {first:.1} ms, \
             and the next {later:.1} ms."
        );
    }

    pub async fn scale(&self) {
        println!(
            "\n| Resources | Provider, ms each | Its peak, MiB | `wasmcmd apply`, ms each | Its peak, MiB | State, \
             bytes each |"
        );
        println!("|---|---|---|---|---|---|");
        for count in [1000, 10_000] {
            let ((each, memory), project) = (self.many_resources(OURS, count).await, Project::default());
            project.declare(
                &(0..count).map(|number| (format!("r{number}"), self.command(OURS, "true", "1.0.0"))).collect(),
            );
            let mut printed = String::new();
            let apply = async { printed = Run::of(project.command("python3").args(["-c", PEAK_OF_APPLY])).ok().stdout };
            let time = timed(apply).await / count as f64;
            let peak = printed.trim().parse::<f64>().unwrap() / 1024.0;
            let state = project.read("wasmcmd.state.json").len() / count;
            println!("| {count} | {each:.2} | {memory:.1} | {time:.2} | {peak:.1} | {state} |");
        }
    }
}
