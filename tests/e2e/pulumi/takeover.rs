//! Taking over a stack that pulumi-command wrote, in both ways, and handing it back.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Stack, bin_folder, repo};

use crate::with;

const FIXTURE: &str = "tests/fixtures/pulumi-command-stack.json";

pub fn ours() -> PathBuf {
    bin_folder().join("pulumi-resource-wasmcmd")
}

/// Makes `provider` the stack's `pulumi-resource-command`.
pub fn as_command(mut stack: Stack, provider: &Path) -> Stack {
    stack.sh(&format!("ln -sf {} ../outside/pulumi-resource-command", provider.display())).ok();
    let path = format!("{}:{}", stack.outside(""), stack.env["PATH"]);
    stack.0.set("PATH", path);
    stack
}

fn program(stack: &Stack, package: &str, connection: &Value, folder: &str, value: &str) {
    stack.write("file.txt", "content");
    let local = json!({
        "create": "echo create $V >> log; echo made",
        "delete": "echo delete $V $CALLERS >> log",
        "environment": {"V": value},
        "triggers": ["one"],
    });
    let resource =
        |kind: &str, properties: Value| json!({"type": format!("{package}:{kind}"), "properties": properties});
    stack.program(json!({"resources": {
        "own": {"type": format!("pulumi:providers:{package}")},
        "local": resource("local:Command", local.clone()),
        "explicit": with(&resource("local:Command", local), json!({"options": {"provider": "${own}"}})),
        "remote": resource("remote:Command", json!({"connection": connection, "create": "echo far"})),
        "copy": resource("remote:CopyToRemote", json!({
            "connection": connection,
            "source": {"fn::fileAsset": "file.txt"},
            "remotePath": format!("{folder}/copy"),
        })),
        "file": resource("remote:CopyFile", json!({
            "connection": connection,
            "localPath": "file.txt",
            "remotePath": format!("{folder}/file"),
        })),
    }}));
}

/// The fixture's connection leads nowhere: taking over dials nothing.
fn recorded() -> (Stack, Value) {
    let mut stack = as_command(Stack::default(), &ours());
    stack.0.set("CALLERS", "unconfined");
    let mut export: Value = serde_json::from_slice(&std::fs::read(repo(FIXTURE)).unwrap()).unwrap();
    export["deployment"]["secrets_providers"] =
        stack.pulumi("stack export").json()["deployment"]["secrets_providers"].take();
    stack.write("../export.json", export.to_string());
    stack.pulumi("stack import --file ../export.json").ok();
    (stack, json!({"host": "127.0.0.2", "port": 9, "user": "deploy", "privateKey": "redacted", "dialErrorLimit": 0}))
}

#[test]
fn moving_to_the_wasmcmd_package_runs_nothing_and_deletes_as_recorded() {
    let (stack, connection) = recorded();
    program(&stack, "wasmcmd", &connection, "/srv", "1");
    stack.up().ok();
    assert_eq!((stack.steps(), stack.ran()), (vec![], vec![]));
    assert_eq!(stack.state("local")["type"], "wasmcmd:local:Command");
    stack.write("file.txt", "edited");
    stack.deploy("preview").ok();
    assert!(stack.steps().contains(&"update file".into()));
    stack.deploy("destroy").ok();
    assert_eq!(stack.ran(), ["delete 1 unconfined"; 2]);
}

#[test]
fn under_the_name_command_state_keeps_upstreams_keys_and_config_still_decides() {
    let (stack, connection) = recorded();
    let keys = || stack.state("local")["outputs"].as_object().unwrap().keys().cloned().collect::<Vec<_>>();
    let upstreams = keys();
    program(&stack, "command", &connection, "/srv", "1");
    stack.deploy("up --refresh --expect-no-changes").ok();
    stack.write(
        "Pulumi.dev.yaml",
        format!(
            "{}config:\n  command:diff: [{{rules: {{environment.V: replace}}}}]\n  command:sandbox: {{}}\n",
            stack.read("Pulumi.dev.yaml").replace("config: {}\n", "")
        ),
    );
    program(&stack, "command", &connection, "/srv", "2");
    stack.up().ok();
    assert_eq!((stack.ran(), keys()), (["create 2", "create 2", "delete 1"].map(String::from).into(), upstreams));
}

#[test]
#[ignore = "needs pulumi-command's binary: make test-peer PEER=..."]
fn live_peer_hands_over_and_takes_back() {
    let (peer, sshd) = (PathBuf::from(std::env::var("PEER").unwrap()), Sshd::start(""));
    let mut stack = Stack::default();
    for (provider, package, value, runs) in [
        (&peer, "command", "1", 2),
        (&ours(), "command", "1", 0),
        (&ours(), "command", "2", 2),
        (&peer, "command", "2", 0),
        (&peer, "command", "3", 2),
        (&peer, "wasmcmd", "3", 0),
    ] {
        stack = as_command(stack, provider);
        program(&stack, package, &with(&sshd.connection(), json!({"hostKey": null})), &sshd.work(""), value);
        stack.deploy(if runs == 0 { "up --refresh" } else { "up" }).ok();
        let changes = stack.steps().into_iter().filter(|step| !step.starts_with("refresh")).count();
        assert_eq!((stack.ran().len(), changes == 0), (runs, runs == 0), "{package} by {}", provider.display());
        if let (Ok(file), "1", 2) = (std::env::var("SAVE_EXPORT"), value, runs) {
            std::fs::write(file, stack.pulumi("stack export --show-secrets").stdout).unwrap();
        }
    }
    stack.deploy("destroy").ok();
}

/// What is on a host after `provider` has copied over files that are links, have other names or modes, or lie in a
/// read-only folder.
fn left_by_copies(provider: &Path) -> String {
    let (sshd, stack) = (Sshd::start(""), as_command(Stack::default(), provider));
    let own = wasmcmd_tests::sshd::USER.uid;
    sshd.files
        .sh(&format!(
            "cd work; umask 022; mkdir closed; for file in target first private closed/file; do echo older > $file; done
             ln -s target link; ln -s made dangling; ln first second; chmod 600 private; chown -Rh {own} .; chmod 555 closed"
        ))
        .ok();
    stack.sh("echo new > file; chmod 750 file").ok();
    let copy = |path: &str| {
        let connection = with(&sshd.connection(), json!({"hostKey": null}));
        let properties =
            json!({"connection": connection, "source": {"fn::fileAsset": "file"}, "remotePath": sshd.work(path)});
        (path.replace('/', "-"), json!({"type": "command:remote:CopyToRemote", "properties": properties}))
    };
    let paths = ["link", "dangling", "second", "private", "closed/file", "fresh"];
    stack.program(json!({"resources": paths.into_iter().map(copy).collect::<Value>()}));
    stack.up().ok();
    let listing =
        "cd work; for file in $(find * ! -type d | sort); do echo $file $(stat -c '%a %h' $file) $(cat $file); done";
    sshd.files.sh(&format!("{listing}; chmod 755 closed")).ok().stdout
}

#[test]
fn under_the_name_command_a_copy_writes_in_place() {
    let expected = "closed/file 644 1 new\ndangling 777 1 new\nfirst 644 2 new\nfresh 644 1 new\nlink 777 1 new\n\
                    made 644 1 new\nprivate 600 1 new\nsecond 644 2 new\ntarget 644 1 new\n";
    // The server's umask may let the user's own group write what is new.
    assert_eq!(left_by_copies(&ours()).replace(" 664 ", " 644 "), expected);
}

#[test]
#[ignore = "needs pulumi-command's binary: make test-peer PEER=..."]
fn live_peer_copies_as_we_do() {
    assert_eq!(left_by_copies(&ours()), left_by_copies(std::env::var("PEER").unwrap().as_ref()));
}
