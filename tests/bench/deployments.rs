//! Whole runs of the Pulumi CLI, on a YAML program with a file backend.

use serde_json::{Value, json};
use wasmcmd_tests::Stack;
use wasmcmd_tests::rpc::Program;

use crate::{Bench, LOCAL, timed};

impl Bench {
    pub async fn deployments(&self) {
        let up = "up --yes --skip-preview";
        for (row, goal, rounds, count, create, arguments) in [
            ("`pulumi up`, 100,000 lines", 0.025, 3, 1, "seq 100000", up),
            ("`pulumi up`, 200 resources", 0.95, 7, 200, "true", up),
            ("`pulumi preview`, 200 resources", 0.95, 11, 200, "true", "preview"),
        ] {
            let deploy = async |side, _| {
                let stack = self.stack(side, count, create);
                timed(async { stack.pulumi(arguments).ok() }).await
            };
            self.compare(row, goal, rounds, deploy).await;
        }
    }

    fn stack(&self, side: usize, count: usize, create: &str) -> Stack {
        let (stack, Program { path, package }) = (Stack::with_passphrase(), &self.programs[side]);
        let resource = json!({"type": format!("{package}:{LOCAL}"), "properties": self.command(side, create, "1.0.0")});
        let resources: Value = (0..count).map(|number| (format!("r{number}"), resource.clone())).collect();
        stack.program(
            json!({"plugins": {"providers": [{"name": package, "path": path.parent()}]}, "resources": resources}),
        );
        stack
    }
}
