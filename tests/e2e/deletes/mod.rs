//! The promise about deletes: none removes a thing that a live resource stands for, and none runs on a value that was
//! lost or changed on its way. The real things are folders under `data`.

mod consent;
mod copies;
mod histories;
mod identity;
mod removals;
mod unfinished;
mod values;

use serde_json::{Value, json};
use wasmcmd_tests::rpc::Program;
use wasmcmd_tests::servers::free_port;
use wasmcmd_tests::{Run, Stack};

use crate::with;

/// A command whose thing is the folder `data/ID`.
fn folder(id: &str) -> Value {
    json!({
        "create": "mkdir -p data/$D; echo create $D >> data/log",
        "delete": "rm -rf data/$D; echo delete $D >> data/log",
        "environment": {"D": id},
        "diff": [{"rules": {"environment.D": "replace"}}],
    })
}

/// The same as a resource of the package type `token`.
fn packaged(token: &str, id: &str) -> Value {
    json!({"type": token, "properties": {"name": id}})
}

/// A package whose types make such folders. `Put` tells its id only as an output, and `Blind` has no `read`.
fn package(name: &str) -> Value {
    let read = "[ -d data/$WASMCMD_ID ] || exit $WASMCMD_GONE; echo {}";
    let by_input = json!({
        "inputs": {
            "name": {"type": "string", "required": true, "onChange": "replace"},
            "kind": {"type": "string", "default": "plain", "onChange": "replace"},
            "note": "string",
        },
        "id": "name",
        "create": "mkdir -p data/$INPUT_NAME; echo create $INPUT_NAME >> data/log",
        "read": read,
        "update": "mkdir -p data/$WASMCMD_ID; echo update $WASMCMD_ID >> data/log",
        "delete": "rm -rf data/$WASMCMD_ID; echo delete $WASMCMD_ID >> data/log",
    });
    let by_output = json!({
        "id": "key",
        "outputs": {"key": "string"},
        "create": format!("{}; echo \"{{\\\"key\\\": \\\"$INPUT_NAME\\\"}}\" > $WASMCMD_OUTPUT", by_input["create"].as_str().unwrap()),
    });
    json!({
        "name": name,
        "version": "1.0.0",
        "config": {"host": {"type": "string", "default": "here", "onChange": "replace"}},
        "sandbox": {"write": ["data"]},
        "resources": {
            "Db": by_input,
            "Database": by_input,
            "Put": with(&by_input, by_output),
            "Blind": with(&by_input, json!({"read": null})),
        },
    })
}

/// A project under one of the two front ends. Its resources are written as `wasmcmd.yaml` has them.
struct Yard {
    stack: Stack,
    is_pulumi: bool,
    /// The names of its packages, each of which is in a folder of that name.
    packages: Vec<String>,
    /// The configuration of each.
    config: Value,
}

impl std::ops::Deref for Yard {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

/// Runs `test` on the command line, and then under Pulumi.
fn on_both(test: impl Fn(&mut Yard)) {
    for is_pulumi in [false, true] {
        println!("under Pulumi: {is_pulumi}");
        test(&mut Yard::new(is_pulumi));
    }
}

impl Yard {
    fn new(is_pulumi: bool) -> Yard {
        let mut stack = if is_pulumi { Stack::default() } else { Stack::uninitialised() };
        // Should Pulumi try to download a release, it gets no further than this machine.
        stack.0.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port()));
        stack.0.set("NO_PROXY", "127.0.0.1,localhost");
        stack.sh("mkdir data").ok();
        Yard { stack, is_pulumi, packages: Vec::new(), config: json!({}) }
    }

    /// Adds a package, or a new version of one.
    fn add(&mut self, manifest: &Value) {
        let name = manifest["name"].as_str().unwrap();
        self.write(&format!("{name}/wasmcmd.package.yaml"), format!("{manifest:#}"));
        if self.is_pulumi {
            self.program(json!({}));
            let provider = Program::ours().path;
            self.sh(&format!(
                "rm -rf sdks/{name}; pulumi package add {} ./{name} --non-interactive",
                provider.display()
            ))
            .ok();
        }
        self.packages.retain(|other| other != name);
        self.packages.push(name.into());
    }

    fn declare(&self, resources: &Value) {
        if !self.is_pulumi {
            let used = |name: &String| (name.clone(), json!({"source": name, "config": self.config}));
            let packages: serde_json::Map<_, _> = self.packages.iter().map(used).collect();
            return self.write("wasmcmd.yaml", format!("{:#}", json!({"packages": packages, "resources": resources})));
        }
        let as_pulumis = |(name, resource): (&String, &Value)| match &resource["type"] {
            Value::Null => {
                let inputs = with(resource, json!({"options": null}));
                (name.clone(), crate::command(inputs, with(&resource["options"], json!({}))))
            }
            _ => (name.clone(), resource.clone()),
        };
        let resources: serde_json::Map<_, _> = resources.as_object().unwrap().iter().map(as_pulumis).collect();
        let keys = self.packages.iter().flat_map(|name| {
            self.config
                .as_object()
                .unwrap()
                .iter()
                .map(move |(key, value)| (format!("{name}:{key}"), json!({"value": value})))
        });
        self.program(json!({"resources": resources, "config": keys.collect::<serde_json::Map<_, _>>()}));
    }

    fn step(&self, on_its_own: &str, under_pulumi: &str) -> Run {
        if self.is_pulumi { self.stack.deploy(under_pulumi) } else { self.wasmcmd(on_its_own) }
    }

    fn deploy(&self, resources: Value) -> Run {
        self.declare(&resources);
        self.step("apply --yes", "up")
    }

    /// Deploys, and puts data into each folder.
    #[track_caller]
    fn begin_with(&self, resources: Value) {
        self.deploy(resources).ok();
        self.fill();
        self.ran();
    }

    fn fill(&self) {
        self.sh("for folder in data/*/; do [ ! -d $folder ] || touch $folder/rows; done").ok();
    }

    /// Deploys as it is, and has the resource `name`, of the type `token`, replaced.
    fn replace(&self, name: &str, token: &str) -> Run {
        self.step(&format!("apply --replace {name}"), &format!("up --replace urn:pulumi:dev::test::{token}::{name}"))
    }

    /// The folders that exist, with a `+` after each that still has its data.
    fn things(&self) -> Vec<String> {
        let list = "cd data; for each in */; do [ ! -d $each ] || echo ${each%/}$([ ! -e $each/rows ] || echo +); done";
        self.sh(list).ok().stdout.lines().map(String::from).collect()
    }

    /// The steps that have run since the last call.
    fn ran(&self) -> Vec<String> {
        self.sh("cat data/log; rm -f data/log").stdout.lines().map(String::from).collect()
    }

    #[track_caller]
    fn assert_settled(&self) {
        self.step("plan --detailed-exitcode", "preview --expect-no-changes").ok();
    }
}
