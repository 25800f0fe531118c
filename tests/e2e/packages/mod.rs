//! Packages, on the real Pulumi CLI and on the command line alike.

mod apis;
mod authoring;
mod authority;
pub mod examples;
mod lifecycle;
mod publishing;
mod sdks;
mod secrets;
mod versions;

use serde_json::{Value, json};
use wasmcmd_tests::rpc::Program;
use wasmcmd_tests::servers::free_port;
use wasmcmd_tests::{Run, Stack, repo};

use crate::{secret_env, with};

/// A package with a field of every sort.
fn shop() -> Value {
    let step = |step: &str| format!("sh \"$WASMCMD_PACKAGE/shop.sh\" {step}");
    json!({
        "name": "shop",
        "version": "1.0.0",
        "description": "Items in a folder.",
        "config": {
            "folder": {"type": "string", "default": "store", "onChange": "replace"},
            "token": {"type": "string", "secret": true},
            "retries": {"type": "integer", "default": 3},
        },
        "sandbox": {"write": ["${config.folder}"]},
        "resources": {"Item": {
            "description": "A thing for sale.",
            "inputs": {
                "name": {"type": "string", "required": true, "onChange": "replace", "description": "What it is called."},
                "size": {"type": "integer", "default": 1},
                "price": "number",
                "grade": {"type": "string", "enum": ["a-1", "a 1", "2nd"]},
                "tags": {"type": "list", "items": "string", "unordered": true},
                "labels": {"type": "map", "items": "string"},
                "box": {"type": "object", "fields": {"width": {"type": "integer", "default": 10}, "fragile": {"type": "boolean", "onChange": "replace"}}},
                "password": {"type": "string", "secret": true},
                // These are the package's own, and mean nothing to wasmcmd.
                "timeout": "string", "sandbox": "string", "dir": "string", "autoName": "boolean", "triggers": "string",
            },
            "outputs": {
                "serial": {"type": "integer", "stable": true, "required": true},
                "stamp": "string",
                "key": {"type": "string", "secret": true},
            },
            "id": "name",
            "create": step("create"), "read": step("read"), "update": step("update"), "delete": step("delete"),
        }},
        "functions": {"getDouble": {
            "inputs": {"value": {"type": "integer", "default": 21}},
            "outputs": {"value": {"type": "integer", "required": true}, "key": {"type": "string", "secret": true}},
            "run": "echo \"{\\\"value\\\": $((INPUT_VALUE * 2)), \\\"key\\\": \\\"hunter2-key\\\"}\"",
        }},
    })
}

fn item(properties: Value) -> Value {
    json!({"type": "shop:Item", "properties": with(&json!({"name": "a"}), properties)})
}

/// The shop, with this merged into its `Item`.
fn shop_with(edit: Value) -> Value {
    with(&shop(), json!({"resources": {"Item": edit}}))
}

/// A project that has the package in `./shop`, under one of the front ends.
struct Site {
    stack: Stack,
    is_pulumi: bool,
    config: Value,
    source: String,
}

impl std::ops::Deref for Site {
    type Target = Stack;

    fn deref(&self) -> &Stack {
        &self.stack
    }
}

/// Runs `test` on the command line, and then under Pulumi.
fn on_both(test: impl Fn(&mut Site)) {
    for is_pulumi in [false, true] {
        println!("under Pulumi: {is_pulumi}");
        test(&mut Site::new(is_pulumi));
    }
}

impl Site {
    fn new(is_pulumi: bool) -> Site {
        let mut stack = if is_pulumi { Stack::default() } else { Stack::uninitialised() };
        // Should Pulumi try to download a release, it gets no further than this machine.
        stack.0.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", free_port()));
        stack.0.set("NO_PROXY", "127.0.0.1,localhost");
        stack.0.set("WASMCMD_STATE_KEY", "0123456789abcdef0123456789abcdef");
        stack.write("shop/shop.sh", std::fs::read(repo("tests/programs/shop.sh")).unwrap());
        stack.sh("mkdir store").ok();
        Site { stack, is_pulumi, config: json!({}), source: "./shop".into() }
    }

    /// Writes the manifest, and adds the package to the stack.
    fn add(&self, manifest: &Value) -> Run {
        self.write("shop/wasmcmd.package.yaml", format!("{manifest:#}"));
        self.add_source()
    }

    fn add_source(&self) -> Run {
        match self.is_pulumi {
            true => self
                .sh(&format!(
                    "rm -rf sdks; pulumi package add {} {} --non-interactive",
                    Program::ours().path.display(),
                    self.source
                ))
                .ok(),
            false => self.wasmcmd(&format!("package inspect {}", self.source)).ok(),
        }
    }

    /// A secret, as this front end spells it.
    fn secret(&mut self, variable: &str, text: &str) -> Value {
        self.stack.0.set(variable, text);
        if self.is_pulumi { json!({"fn::secret": text}) } else { secret_env(variable) }
    }

    fn declare(&self, resources: Value) {
        if !self.is_pulumi {
            let file =
                json!({"packages": {"shop": {"source": self.source, "config": self.config}}, "resources": resources});
            return self.write("wasmcmd.yaml", format!("{file:#}"));
        }
        let config = self
            .config
            .as_object()
            .unwrap()
            .iter()
            .map(|(key, value)| (format!("shop:{key}"), json!({"value": value})));
        self.program(json!({"resources": resources, "config": config.collect::<Value>()}));
    }

    fn step(&self, on_its_own: &str, under_pulumi: &str) -> Run {
        if self.is_pulumi { self.stack.deploy(under_pulumi) } else { self.wasmcmd(on_its_own) }
    }

    fn deploy(&self, resources: Value) -> Run {
        self.declare(resources);
        self.step("apply --yes", "up")
    }

    /// Deploys the one item `it`.
    fn deploy_item(&self, properties: Value) -> Run {
        self.deploy(json!({"it": item(properties)}))
    }

    #[track_caller]
    fn assert_unchanged(&self) {
        self.step("plan --detailed-exitcode", "preview --expect-no-changes").ok();
    }

    fn refresh(&self) -> Run {
        self.step("refresh", "refresh --diff")
    }

    fn destroy(&self) -> Run {
        self.step("destroy", "destroy")
    }

    /// The steps that the package's script has run in `folder` since the last call.
    fn ran_in(&self, folder: &str) -> Vec<String> {
        self.sh(&format!("cat {folder}/log; rm -f {folder}/log")).stdout.lines().map(String::from).collect()
    }

    fn ran(&self) -> Vec<String> {
        self.ran_in("store")
    }

    /// The variables of its last step, on one line.
    fn variables(&self) -> String {
        self.read("store/step.env").lines().collect::<Vec<_>>().join(" ")
    }

    /// All that is stored, as it is stored.
    fn stored(&self) -> String {
        if self.is_pulumi { self.pulumi("stack export").ok().stdout } else { self.read("wasmcmd.state.json") }
    }
}
