//! A stack under the real Pulumi CLI, with a file backend.

use serde_json::{Value, json};

use crate::servers::Scripted;
use crate::{Project, Run};

pub struct Stack(pub Project);

impl std::ops::Deref for Stack {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.0
    }
}

impl Default for Stack {
    /// Its key comes from a stand-in for Vault. Deriving it from a passphrase is two thirds of a small deployment's work.
    fn default() -> Stack {
        let mut stack = Stack::uninitialised();
        stack.0.set("VAULT_SERVER_URL", format!("http://{}", start_key_service().address()));
        stack.0.set("VAULT_SERVER_TOKEN", "dummy");
        stack.initialised("hashivault://test")
    }
}

/// Answers as Vault's transit engine does, but hands each key back as it came.
fn start_key_service() -> Scripted {
    Scripted::start(|request| {
        let asked: Value = serde_json::from_str(&request[request.find('{').unwrap()..]).unwrap();
        let answer = json!({"data": {"ciphertext": asked["plaintext"], "plaintext": asked["ciphertext"]}});
        Scripted::response("200 OK", answer.to_string())
    })
}

impl Stack {
    /// One whose key comes from the passphrase of the exported fixtures.
    pub fn with_passphrase() -> Stack {
        Stack::uninitialised().initialised("passphrase")
    }

    fn initialised(self, secrets_provider: &str) -> Stack {
        self.program(json!({}));
        self.pulumi(&format!("stack init dev --secrets-provider {secrets_provider}")).ok();
        self
    }

    /// The provider is found on `PATH`.
    pub fn uninitialised() -> Stack {
        let mut project = Project::default();
        let home = project.env["HOME"].clone();
        project.set("PULUMI_BACKEND_URL", format!("file://{home}"));
        project.set("PULUMI_HOME", format!("{home}/.pulumi"));
        project.set("PULUMI_CONFIG_PASSPHRASE", "test");
        for flag in ["SKIP_UPDATE_CHECK", "DISABLE_AUTOMATIC_PLUGIN_ACQUISITION", "DEBUG_COMMANDS", "EXPERIMENTAL"] {
            project.set(&format!("PULUMI_{flag}"), "true");
        }
        Stack(project)
    }

    /// `program` holds `resources`, and perhaps `variables` and `outputs`.
    pub fn program(&self, mut program: Value) {
        (program["name"], program["runtime"]) = ("test".into(), "yaml".into());
        self.write("Pulumi.yaml", format!("{program:#}"));
    }

    /// A program with the one local command `it`.
    pub fn one(&self, properties: &Value) {
        self.program(json!({"resources": {"it": {"type": "wasmcmd:local:Command", "properties": properties}}}));
    }

    pub fn pulumi(&self, arguments: &str) -> Run {
        Run::of(self.command("pulumi").args(arguments.split_whitespace()).arg("--non-interactive"))
    }

    /// Runs `preview`, `up`, `refresh` or `destroy`, keeping its events for [`Stack::steps`].
    pub fn deploy(&self, arguments: &str) -> Run {
        let yes = if arguments.starts_with("preview") { "" } else { "--yes --skip-preview" };
        self.pulumi(&format!("{arguments} {yes} --event-log ../events.json"))
    }

    pub fn up(&self) -> Run {
        self.deploy("up")
    }

    /// The engine's steps in the last deployment, for our resources.
    pub fn events(&self) -> Vec<Value> {
        let log = self.read("../events.json");
        let steps = log
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).unwrap()["resourcePreEvent"]["metadata"].clone());
        steps.filter(|step| step["type"].as_str().is_some_and(|kind| !kind.starts_with("pulumi:"))).collect()
    }

    /// Each step but `same`, as `op name`.
    pub fn steps(&self) -> Vec<String> {
        let name = |step: &Value| step["urn"].as_str().unwrap().rsplit("::").next().unwrap().to_string();
        self.events()
            .iter()
            .filter(|step| step["op"] != "same")
            .map(|step| format!("{} {}", step["op"].as_str().unwrap(), name(step)))
            .collect()
    }

    /// A resource as the state holds it, with its secrets marked and in clear.
    pub fn state(&self, name: &str) -> Value {
        let export = self.pulumi("stack export --show-secrets").ok().json();
        let mut resources = export["deployment"]["resources"].as_array().unwrap().iter();
        resources
            .find(|each| each["urn"].as_str().unwrap().ends_with(&format!("::{name}")))
            .cloned()
            .unwrap_or_default()
    }
}
