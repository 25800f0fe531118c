//! The operator's ceiling, and the audit log.

use serde_json::{Value, json};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Stack, guest};

use crate::{logging, puppet, with};

fn under(policy: &Value) -> Project {
    let mut project = Project::default();
    project.write("../policy.yaml", policy.to_string());
    project.set("WASMCMD_POLICY", project.root.path().join("policy.yaml"));
    project.set("TOKEN", "private-token");
    project
}

#[test]
fn asking_for_more_fails_until_the_policy_allows_it() {
    let sshd = Sshd::start("");
    let remote =
        |connection: Value| json!({"type": "remote:Command", "connection": with(&sshd.connection(), connection)});
    let plugin = |extra: Value| json!({"diff": [with(&puppet(json!({})), extra)]});
    let digest = wasmcmd::model::digest::sha256(std::fs::read(guest("test/puppet")).unwrap());
    let any_host = json!({"ssh": {"hosts": ["127.0.0.0/8:*"]}});
    for (inputs, strict, allowance, key) in [
        (json!({"sandbox": {"enabled": false}}), json!({}), json!({"sandbox": {"enabled": false}}), "sandbox.enabled"),
        (
            json!({"sandbox": {"write": ["../outside"]}}),
            json!({}),
            json!({"sandbox": {"write": ["outside"]}}),
            "sandbox.write",
        ),
        (json!({"dir": "../outside"}), json!({}), json!({"sandbox": {"write": ["outside"]}}), "sandbox.write"),
        (
            json!({"sandbox": {"read": ["../outside"]}}),
            json!({}),
            json!({"sandbox": {"read": ["outside"]}}),
            "sandbox.read",
        ),
        (json!({"watch": ["../outside/*"]}), json!({}), json!({"sandbox": {"read": ["outside"]}}), "sandbox.read"),
        (
            json!({"sandbox": {"sockets": ["socket"]}}),
            json!({}),
            json!({"sandbox": {"sockets": ["project/socket"]}}),
            "sandbox.sockets",
        ),
        (
            json!({"sandbox": {"network": ["a.example.test:443"]}}),
            json!({}),
            json!({"sandbox": {"network": ["*.example.test:443"]}}),
            "sandbox.network",
        ),
        (
            json!({"sandbox": {"env": ["T*"]}}),
            json!({"sandbox": {"env": ["T?"]}}),
            json!({"sandbox": {"env": ["T*"]}}),
            "sandbox.env",
        ),
        (json!({"stdin": {"$secretEnv": "TOKEN"}}), json!({}), json!({"secretEnv": ["TOKEN"]}), "secretEnv"),
        (
            plugin(json!({"allow": {"clock": true}})),
            json!({"plugins": {"sha256": [digest]}}),
            json!({"plugins": {"allow": {"clock": true}}}),
            "plugins.allow.clock",
        ),
        (
            plugin(json!({})),
            json!({"plugins": {"sha256": []}, "sandbox": {"read": [guest("test/puppet")]}}),
            json!({"plugins": {"sha256": [digest]}}),
            "plugins.sha256",
        ),
        (remote(json!({})), json!({}), any_host.clone(), "ssh.hosts"),
        (
            remote(json!({"hostKey": null})),
            with(&any_host, json!({"ssh": {"requireHostKey": true}})),
            json!({"ssh": {"requireHostKey": false}}),
            "ssh.requireHostKey",
        ),
        (
            remote(json!({"agentSocketPath": "/agent"})),
            any_host.clone(),
            json!({"ssh": {"agents": ["/agent"]}}),
            "ssh.agents",
        ),
        (remote(json!({"sshConfig": true})), any_host.clone(), json!({"ssh": {"sshConfig": true}}), "ssh.sshConfig"),
    ] {
        under(&strict).apply(&inputs).fails(&format!("`{key}`")).says("policy.yaml");
        under(&with(&strict, allowance)).apply(&inputs).ok();
    }
}

#[test]
fn nothing_is_told_of_a_file_outside_the_policys_reach() {
    let project = under(&json!({"plugins": {"sha256": []}}));
    project.write("../outside/key", "private");
    let run = project.apply(&json!({"diff": [{"plugin": "../outside/key", "sha256": "0".repeat(64)}]}));
    run.fails("`sandbox.read`").never_says(&wasmcmd::model::digest::sha256("private"));
}

#[test]
fn edited_state_and_a_bad_policy_stop_the_run() {
    let project = under(&json!({}));
    project.apply(&json!({"delete": "touch ../outside/escaped"})).ok();
    let state = project.read("wasmcmd.state.json");
    project.write("wasmcmd.state.json", state.replace("\"enabled\":true", "\"enabled\":false"));
    project.wasmcmd("destroy").fails("does not allow unconfined commands");
    project.write("wasmcmd.state.json", state.replace("\"sandbox\":{\"enabled\":true},", ""));
    project.wasmcmd("destroy").fails("Permission denied");
    project.wasmcmd("plan --policy missing.yaml").fails("can't read missing.yaml");
    project.write("inside.yaml", "sandbox: {}");
    project.wasmcmd("plan --policy inside.yaml").fails("would reach the policy file");
    project.write("inside.yaml", "sandbx: {}");
    project.wasmcmd("plan --policy inside.yaml").fails("inside.yaml:1: sandbx: unknown key");
    assert!(!project.has("../outside/escaped"));
}

#[test]
fn a_policys_guards_always_run_out_of_the_resources_reach() {
    let script = r#"if grep -q '"proposed":"replace"'; then echo '{"action": "refuse", "reason": "guarded"}'; else echo '{"action": "abstain"}'; fi"#;
    for guard in [json!({"plugin": guest("rust-guard")}), json!({"script": script})] {
        let project = under(&json!({}));
        project.write("../outside/guard.yaml", json!({"diff": [guard]}).to_string());
        let base = with(&logging(), json!({"environment": {"PROTECTED": true}}));
        project.apply(&base).ok();
        project.declare(&json!({"it": with(&base, json!({
            "triggers": [1],
            "interpreter": ["true"],
            "environment": {"PATH": "/none"},
        }))}));
        project.wasmcmd("apply --policy ../outside/guard.yaml").fails("refuse: ").says("(the policy's ");
        assert_eq!(project.ran(), ["create 1"]);
    }
}

#[test]
fn the_providers_policy_binds_the_function_too() {
    let stack = Stack::default();
    stack.write("../policy.yaml", "sandbox: {}");
    let arguments = json!({"command": "true", "sandbox": {"enabled": false}});
    stack.program(
        json!({"variables": {"ran": {"fn::invoke": {"function": "wasmcmd:local:run", "arguments": arguments}}}}),
    );
    stack.up().ok();
    stack.pulumi("config set wasmcmd:policy ../policy.yaml").ok();
    stack.up().fails("does not allow unconfined commands");
}

#[test]
fn the_audit_log_has_verdicts_commands_and_denials_and_no_secret() {
    let mut project = Project::default();
    project.set("TOKEN", "private-token");
    project.set("WASMCMD_AUDIT", project.outside("audit"));
    let base = json!({
        "create": {"$secretEnv": "SCRIPT"},
        "environment": {"T": {"$secretEnv": "TOKEN"}},
        "diff": [puppet(json!({}))],
    });
    project.set("SCRIPT", "chmod 700 ../outside; echo private-script");
    project.apply(&base).ok();
    project.apply(&base).ok();
    let log = project.read("../outside/audit");
    let lines: Vec<Value> = log.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    assert_eq!(
        lines.iter().map(|line| line["event"].as_str().unwrap()).collect::<Vec<_>>(),
        ["command", "denial", "exit", "verdict"]
    );
    assert_eq!(
        (&lines[0]["grants"]["network"], lines[3]["plugins"][0]["sha256"].as_str().unwrap().len()),
        (&json!([]), 64)
    );
    assert!(!log.contains("private-"), "{log}");
}
