//! `--learn` refuses nothing, and prints grants that are enough and no wider than the need.

use std::net::UdpSocket;
use std::os::unix::net::UnixListener;

use serde_json::json;
use wasmcmd_tests::servers::Http;
use wasmcmd_tests::{Project, Run};

use super::python;

/// The block that `wasmcmd run --learn` ends with.
pub fn learnt_block(run: &Run) -> String {
    run.text[run.text.rfind("sandbox:").unwrap()..].into()
}

/// Applies a resource that runs `create`, with `block` pasted into it.
pub fn apply_with(project: &Project, create: &str, block: &str) -> Run {
    let block: String = block.lines().map(|line| format!("    {line}\n")).collect();
    project.write("wasmcmd.yaml", format!("resources:\n  it:\n    create: {}\n{block}", json!(create)));
    project.wasmcmd("apply")
}

#[test]
fn what_is_printed_is_what_was_used_and_is_enough() {
    let (mut project, server) = (Project::default(), Http::on("127.0.0.1:0"));
    project.write("../home/.aws/credentials", "private");
    project.write("../home/.aws/unread", "private");
    project.write("../outside/site/old", "");
    project.set("API_TOKEN", "private");
    project.set("UNUSED_TOKEN", "private");
    let _socket = UnixListener::bind(project.outside("socket")).unwrap();
    let script = format!(
        "set -e; : ${{API_TOKEN?}}; cat ~/.aws/credentials > here; cat /missing || true; mktemp
        mkdir ../outside/site/$$; echo x > ../outside/site/$$/page; curl -fsS http://localhost:{}; {}",
        server.port,
        python(
            "socket(AF_UNIX).connect(\"../outside/socket\"); create_connection((s := create_server((\"127.0.0.1\", 0))).getsockname())"
        )
    );
    project.write("job.sh", &script);
    apply_with(&project, "sh job.sh", "").fails("API_TOKEN");
    let learning = project.wasmcmd("run --learn -- sh job.sh").ok();
    let expected = format!(
        "sandbox:\n  read:\n    - \"~/.aws/credentials\"  # looks like a credential\n  write:\n    - \"{}\"\n    - \".\"\n  \
         network:\n    - \"localhost:{}\"\n  sockets:\n    - \"{}\"\n  env:\n    - \"API_TOKEN\"  # looks like a credential\n",
        project.outside("site"),
        server.port,
        project.outside("socket"),
    );
    // Which optional files in `/etc` the libraries read differs between systems.
    let sorted = |block: &str| {
        block
            .lines()
            .filter(|line| !line.contains("/etc/"))
            .map(String::from)
            .collect::<std::collections::BTreeSet<_>>()
    };
    assert_eq!(sorted(&learnt_block(&learning)), sorted(&expected));
    apply_with(&project, "sh job.sh", &learnt_block(&learning)).ok().never_says("sandbox");
}

#[test]
fn it_warns_first_and_refuses_nothing() {
    let (project, udp) = (Project::default(), UdpSocket::bind("127.0.0.1:0").unwrap());
    let said = project.sh("wasmcmd run --learn -- echo ran 2>&1").ok().stdout;
    assert!(said.starts_with("warning: --learn runs commands unconfined"), "{said}");
    assert!(said.ends_with("ran\nsandbox: {}  # the defaults are enough\n"), "{said}");
    let send =
        format!("socket(type=SOCK_DGRAM).sendto(b\"sent\", (\"127.0.0.1\", {}))", udp.local_addr().unwrap().port());
    project.confined("--learn", &python(&send)).ok().says("network:\n    - \"*\"");
    assert_eq!(udp.recv(&mut [0; 9]).unwrap(), 4);
    project.confined("--learn", "ls ~; exit 3").fails("may need more").says("this opens your whole home");
}

#[test]
fn a_failure_that_may_be_a_denial_points_to_it() {
    let project = Project::default();
    project.write("../outside/file", "");
    project.confined("", "cat ../outside/file").fails("wasmcmd run --learn");
    project.apply(&json!({"create": "echo EACCES >&2; false"})).fails("wasmcmd apply --learn");
    project.apply(&json!({"create": "false"})).fails("exited").never_says("--learn");
    project.apply(&json!({"create": "echo EACCES >&2; false", "sandbox": {"enabled": false}})).never_says("--learn");
}

#[test]
fn apply_learns_for_each_resource_and_records_nothing_of_it() {
    let project = Project::default();
    project.write("../outside/file", "");
    project.declare(&json!({"reads": {"create": "cat ../outside/file"}, "plain": {"create": "touch here"}}));
    project.wasmcmd("apply").fails("Permission denied");
    project.sh("rm wasmcmd.state.json*").ok();
    let reads = format!("\"reads\":\n  sandbox:\n    read:\n      - \"{}\"", project.outside("file"));
    project.wasmcmd("apply --learn").ok().says("unconfined").says(&reads).says("\"plain\":\n  sandbox: {}");
    project.wasmcmd("plan --detailed-exitcode").ok();
    project.wasmcmd("apply --learn").ok().says("nothing was learnt");
}

#[test]
fn a_policy_forbids_it() {
    let project = Project::default();
    project.write("../policy.yaml", "sandbox: {}");
    project.confined("--learn --policy ../policy.yaml", "touch ran").fails("forbids learning");
    project.declare(&json!({"it": {"create": "touch ran"}}));
    project.wasmcmd("apply --learn --policy ../policy.yaml").fails("forbids learning");
    assert!(!project.has("ran"));
    project.confined("--policy ../policy.yaml", "touch ../outside/x").fails("Permission denied").never_says("--learn");
}
