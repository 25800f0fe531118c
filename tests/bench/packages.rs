//! A package's resource beside the same script as a plain command, and what a large package adds to a start.

use serde_json::{Value, json};
use wasmcmd::package::{Definition, Origin};
use wasmcmd_tests::rpc::Provider;

use crate::{Bench, LOCAL, OURS, median, start_table, timed};

impl Bench {
    /// The stored form of a package with this many types, each of which has ten inputs and runs `true`.
    fn package(&self, types: usize) -> Vec<u8> {
        let field = |number| {
            (format!("field{number}"), json!({"type": "string", "description": "One of the ten inputs of this type."}))
        };
        let resource = json!({"inputs": (0..10).map(field).collect::<Value>(), "create": "true", "update": "true", "delete": "true"});
        let resources: Value = (0..types).map(|number| (format!("Type{number}"), resource.clone())).collect();
        let manifest =
            json!({"name": "bench", "version": "1.0.0", "sandbox": {"write": ["."]}, "resources": resources});
        self.project.write("package/wasmcmd.package.yaml", format!("{manifest:#}"));
        let origin = Origin::new("package", None);
        serde_json::to_vec(&Definition::of(&origin.read(&self.project.dir, &[]).unwrap(), origin)).unwrap()
    }

    async fn packaged(&self, package: &[u8]) -> Provider {
        Provider::packaged(&self.programs[OURS], &self.project, &self.engine, ("bench", package)).await
    }

    pub async fn packages(&self) {
        start_table("A package", "A plain command");
        let providers = [self.packaged(&self.package(1)).await, self.provider(OURS).await];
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

        let (large, mut starts) = (self.package(50), [Vec::new(), Vec::new()]);
        for _ in 0..41 {
            starts[0].push(timed(self.packaged(&large)).await);
            starts[1].push(timed(self.provider(OURS)).await);
        }
        let [with, without] = starts.map(median);
        println!(
            "\nA package of 50 types adds {:.1} ms to a start of {without:.1} ms. The goal is 10.",
            with - without
        );
    }
}
