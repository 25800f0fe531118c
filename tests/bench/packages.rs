//! A package's resource beside the same script as a plain command, and what a large package adds to a start.

use serde_json::{Value, json};
use wasmcmd::kinds::package::{Definition, Origin};
use wasmcmd_tests::rpc::Provider;

use crate::{Bench, LOCAL, OURS, median, start_table, timed};

/// The manifest of a package with this many types, each of which has ten inputs and runs `true`.
fn manifest(types: usize) -> Value {
    let field = |number| {
        (format!("field{number}"), json!({"type": "string", "description": "One of the ten inputs of this type."}))
    };
    let inputs: Value = (0..10).map(field).collect();
    let resource = json!({"inputs": inputs, "create": "true", "update": "true", "delete": "true"});
    let resources: Value = (0..types).map(|number| (format!("Type{number}"), resource.clone())).collect();
    json!({"name": "bench", "version": "1.0.0", "sandbox": {"write": ["."]}, "resources": resources})
}

/// `value` as YAML with indented maps, as people write a manifest.
fn as_yaml(value: &Value, indent: &str) -> String {
    let Some(map) = value.as_object() else { return format!(" {value}") };
    map.iter().map(|(key, inner)| format!("\n{indent}{key}:{}", as_yaml(inner, &format!("{indent}  ")))).collect()
}

impl Bench {
    /// The stored form of the package that has this manifest.
    fn package(&self, manifest: String) -> Vec<u8> {
        self.project.write("package/wasmcmd.package.yaml", manifest);
        let origin = Origin::new("package", None);
        serde_json::to_vec(&Definition::of(&origin.read(&self.project.dir, &[]).unwrap(), origin)).unwrap()
    }

    async fn packaged(&self, package: &[u8]) -> Provider {
        Provider::packaged(&self.programs[OURS], &self.project, &self.engine, ("bench", package)).await
    }

    pub async fn packages(&self) {
        start_table("A package", "A plain command");
        let providers = [self.packaged(&self.package(as_yaml(&manifest(1), ""))).await, self.provider(OURS).await];
        let inputs = |side: usize, value: &str| match side {
            0 => json!({"field0": value}),
            _ => json!({"create": "true", "update": "true", "delete": "true", "environment": {"FIELD0": value}}),
        };
        let life = async |side: usize, round| {
            let mut resource = providers[side].resource(["index:Type0", LOCAL][side], round);
            timed(async {
                let old = resource.check_and_create(&inputs(side, "a")).await.unwrap();
                let checked = resource.check(&inputs(side, "b")).await;
                assert!(resource.diff(&old, checked.clone()).await.unwrap());
                let new = resource.update(&old, checked).await.unwrap();
                resource.delete(&new).await.unwrap();
            })
            .await
        };
        self.compare("Package: create, update and delete", 1.1, 1001, life).await;

        println!("\n| A package of 50 types | Rounds | Adds, ms | To a start of, ms | Goal |\n|---|---|---|---|---|");
        self.start("Its manifest in YAML", as_yaml(&manifest(50), "")).await;
        self.start("Its manifest in JSON", format!("{:#}", manifest(50))).await;
    }

    async fn start(&self, row: &str, manifest: String) {
        const ROUNDS: usize = 101;
        const GOAL: f64 = 10.0;
        let (package, mut starts) = (self.package(manifest), [Vec::new(), Vec::new()]);
        for _ in 0..ROUNDS {
            starts[0].push(timed(self.packaged(&package)).await);
            starts[1].push(timed(self.provider(OURS)).await);
        }
        let [with, without] = starts.map(median);
        let verdict = if with - without < GOAL { "" } else { ", missed" };
        println!("| {row} | {ROUNDS} | {:.1} | {without:.1} | {GOAL}{verdict} |", with - without);
    }
}
