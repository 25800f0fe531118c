//! Logging in, host identity and pooling, against real OpenSSH.

use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use serde_json::{Value, json};
use wasmcmd_tests::servers::{Relay, free_port};
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Run, Stack, Started, eventually};

use crate::with;

fn remote(sshd: &Sshd, connection: Value, inputs: Value) -> Value {
    with(
        &json!({"type": "remote:Command", "connection": with(&sshd.connection(), connection), "create": "id -un"}),
        inputs,
    )
}

fn log_in(sshd: &Sshd, connection: Value) -> Run {
    Project::default().apply(&remote(sshd, connection, json!({})))
}

#[test]
fn every_kind_of_key_logs_in() {
    let sshd = Sshd::start("");
    for (flags, passphrase) in [
        ("ed25519", "open sesame"),
        ("ecdsa", ""),
        ("ecdsa -m PEM", ""),
        ("rsa -b 2048", ""),
        ("rsa -b 2048 -m PEM", "open sesame"),
        ("ecdsa -m PKCS8", ""),
    ] {
        sshd.files
            .sh(&format!("rm -f key; ssh-keygen -q -a 1 -t {flags} -N '{passphrase}' -f key; cp key.pub authorized"))
            .ok();
        let pasted = sshd.files.read("key").trim().replace('\n', "\r\n");
        log_in(&sshd, json!({"privateKey": pasted, "privateKeyPassword": passphrase}))
            .ok()
            .says(&format!("| {}\n", USER.name));
    }
    log_in(&sshd, json!({})).fails("the login was refused. Tried a key");
    log_in(&sshd, json!({"privateKey": "~/.ssh/id"})).fails("takes a key's text");
}

#[test]
#[ignore = "needs root: it logs in with a password and uses sudo"]
fn passwords_and_sudo_work() {
    let password = USER.password.as_ref().expect("this test makes an account, so it must run as root");
    for settings in ["", "PasswordAuthentication no\nUsePAM yes"] {
        log_in(&Sshd::start(settings), json!({"privateKey": null, "password": password})).ok();
    }
    let sshd = Sshd::start("");
    for extra in [json!({}), json!({"pty": true}), json!({"sandbox": {}})] {
        let inputs = with(&extra, json!({"sudo": true, "create": "echo $(id -un) $V", "environment": {"V": "passed"}}));
        Project::default().apply(&remote(&sshd, json!({"password": password}), inputs)).ok().says("| root passed");
    }
    Project::default().apply(&remote(&sshd, json!({}), json!({"sudo": true}))).fails("wants a password");
    let copy = json!({
        "type": "remote:CopyToRemote",
        "create": null,
        "source": {"text": "x"},
        "remotePath": sshd.files.outside("owned"),
        "sudo": true,
        "owner": "daemon:bin",
    });
    Project::default().apply(&remote(&sshd, json!({"password": password}), copy)).ok();
    sshd.files.sh("stat -c %U:%G ../outside/owned").says("daemon:bin");
}

#[test]
fn certificates_and_agents_log_in() {
    let (sshd, mut project) = (Sshd::start("TrustedUserCAKeys @/ca.pub"), Project::default());
    project.set("SSH_AUTH_SOCK", project.outside("dead"));
    project.apply(&remote(&sshd, json!({}), json!({}))).ok();
    sshd.files.sh(&format!(": > authorized; ssh-keygen -q -s ca -I test -n {} user.pub", USER.name)).ok();
    log_in(&sshd, json!({})).fails("refused");
    log_in(&sshd, json!({"certificate": sshd.files.read("user-cert.pub")})).ok();
    let socket = project.outside("agent");
    let _agent = Started(
        project.command("ssh-agent").args(["-D", "-a", &socket]).stdout(std::process::Stdio::null()).spawn().unwrap(),
    );
    eventually("the agent takes the key", || {
        sshd.files.sh(&format!("SSH_AUTH_SOCK={socket} ssh-add user")).code == Some(0)
    });
    log_in(&sshd, json!({"privateKey": null, "agentSocketPath": socket})).ok();
}

#[test]
fn bastions_ipv6_and_the_users_config_lead_there() {
    let (ipv6, bastion) = (free_port(), Sshd::start(""));
    let sshd = Sshd::start(&format!("ListenAddress [::1]:{ipv6}"));
    log_in(&sshd, json!({"host": "::1", "port": ipv6})).ok();
    log_in(&sshd, json!({"proxy": bastion.connection()})).ok();
    assert_eq!(bastion.logins(), 1);
    let project = Project::default();
    let entry = |name: &str, to: &Sshd, way: &str| {
        format!(
            "Host {name}\n HostName 127.0.0.1\n Port {}\n User {}\n IdentityFile {}/user\n {way}\n",
            to.port,
            USER.name,
            to.files.dir.display()
        )
    };
    let pipe = "ProxyCommand bash -c 'exec 3<>/dev/tcp/%h/%p 4<&0; cat <&3 & (cat <&4 >&3; kill $!) & wait'";
    project.write(
        "../home/.ssh/config",
        [entry("far", &sshd, "ProxyJump one,two"), entry("one", &bastion, pipe), entry("two", &bastion, "")].concat(),
    );
    project
        .apply(&json!({
            "type": "remote:Command",
            "connection": {"host": "far", "sshConfig": true, "dialErrorLimit": 0},
            "create": "true",
        }))
        .ok();
    assert_eq!((bastion.logins(), sshd.logins()), (3, 3));
}

#[test]
fn a_wrong_host_gets_no_credential() {
    let sshd = Sshd::start("HostCertificate @/host-cert.pub");
    let line = |marker: &str, key: &str| format!("{marker} [127.0.0.1]:{} {}", sshd.port, sshd.files.read(key));
    sshd.files.write("known", line("", "host_ecdsa.pub").trim_start());
    sshd.files.sh("ssh-keygen -H -f known").ok();
    let known = |text: String| json!({"hostKey": null, "knownHosts": text, "dialErrorLimit": 5});
    for wrong in [
        json!({"hostKey": sshd.files.read("ca.pub"), "dialErrorLimit": 5}),
        known(line("", "ca.pub")),
        known(line("@cert-authority", "user.pub")),
        known(line("", "host.pub") + &line("@revoked", "host.pub")),
    ] {
        log_in(&sshd, wrong).fails("o credential was sent").never_says("attempts");
    }
    assert!(!sshd.files.read("sshd.log").contains(&USER.name));
    for right in [
        json!({"hostKey": sshd.files.read("host_ecdsa.pub")}),
        known(sshd.files.dir.join("known").display().to_string()),
        known(line("@cert-authority", "ca.pub")),
    ] {
        log_in(&sshd, right).ok().never_says("warning");
    }
    let project = Project::default();
    let unpinned = remote(&sshd, json!({"hostKey": null, "reuse": false}), json!({}));
    project.declare(&json!({"a": unpinned, "b": unpinned}));
    assert_eq!(
        project.wasmcmd("apply").ok().text.matches(&format!("hostKey: {}", &sshd.files.read("host.pub")[..80])).count(),
        1
    );
}

#[test]
fn logins_are_shared_unless_asked_and_a_new_key_runs_nothing() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let shared = remote(&sshd, json!({}), json!({}));
    project.declare(&json!({"a": shared, "b": shared, "c": remote(&sshd, json!({"reuse": false}), json!({}))}));
    project.wasmcmd("apply").ok();
    project.declare(&json!({"a": remote(&sshd, json!({"privateKey": sshd.files.read("ca")}), json!({}))}));
    project.wasmcmd("apply").ok().says("1 to save").never_says("PRIVATE");
    assert_eq!(sshd.logins(), 2);
}

#[test]
fn it_waits_for_a_host_that_boots_and_for_one_that_reboots() {
    let (sshd, project, port) = (Sshd::start(""), Project::default(), free_port());
    let step = remote(&sshd, json!({"port": port, "dialTimeout": 60}), json!({}));
    project.declare(
        &json!({"a": step, "b": {"create": "touch between; until [ -e rebooted ]; do sleep 0.05; done"}, "c": step}),
    );
    let mut apply = Started(project.command("sh").args(["-c", "exec wasmcmd apply > said 2>&1"]).spawn().unwrap());
    eventually("it shows progress", || project.read("said").contains("waiting for"));
    let (_, relay) = Relay::start(port, sshd.port, Duration::ZERO);
    eventually("the first step is done", || project.has("between"));
    relay.cut();
    project.write("rebooted", "");
    assert!(apply.0.wait().unwrap().success() && sshd.logins() == 2, "{}", project.read("said"));
}

#[test]
fn a_command_whose_outcome_is_unknown_is_not_sent_again() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let (port, relay) = Relay::start(0, sshd.port, Duration::ZERO);
    let inputs =
        json!({"create": "echo ran >> log; sleep 9", "dir": sshd.work(""), "retry": {"attempts": 3, "delay": 0}});
    std::thread::scope(|threads| {
        threads.spawn(|| {
            eventually("it starts", || sshd.files.has("work/log"));
            relay.silent.store(true, SeqCst);
        });
        project.apply(&remote(&sshd, json!({"port": port, "keepAlive": 1}), inputs)).fails("its outcome is unknown");
    });
    assert_eq!((sshd.files.read("work/log").as_str(), relay.connections.load(SeqCst)), ("ran\n", 1));
}

#[test]
fn fifty_at_once_and_unknowns_in_a_preview() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    let connection = with(&sshd.connection(), json!({"host": "${host.stdout}"}));
    let command =
        json!({"type": "wasmcmd:remote:Command", "properties": {"connection": connection, "create": "sleep 1"}});
    let mut resources: Value = (0..50).map(|index| (format!("r{index}"), command.clone())).collect();
    resources["host"] = json!({"type": "wasmcmd:local:Command", "properties": {"create": "echo 127.0.0.1"}});
    let source =
        json!({"fn::assetArchive": {"a/b": {"fn::stringAsset": "127.0.0.1"}, "empty": {"fn::stringAsset": ""}}});
    resources["copy"] = json!({
        "type": "wasmcmd:remote:CopyToRemote",
        "properties": {"connection": connection, "source": source, "remotePath": sshd.work("to")},
    });
    resources["late"] = resources["copy"].clone();
    resources["late"]["properties"]["source"] = json!({"fn::stringAsset": "${host.stdout}"});
    resources["late"]["properties"]["remotePath"] = sshd.work("late").into();
    stack.program(json!({"resources": resources}));
    stack.deploy("preview").ok();
    assert_eq!(sshd.logins(), 0);
    stack.deploy("up --parallel 100").ok();
    assert_eq!(
        (stack.steps().len(), sshd.files.read("work/to/a/b").as_str(), sshd.files.has("work/to/empty")),
        (53, "127.0.0.1", true)
    );
    eventually("no connection is left", || {
        !stack.read("/proc/net/tcp").lines().any(|row| row.contains(&format!(":{:04X} 01 ", sshd.port)))
    });
}

#[test]
fn a_host_that_is_gone_fails_a_destroy_unless_told() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project.apply(&remote(&sshd, json!({}), json!({"delete": "true"}))).ok();
    drop(sshd);
    project.wasmcmd("destroy").fails("can't log in");
    project.wasmcmd("destroy --delete-unreachable").ok().says("nothing was deleted on the host");
    assert!(project.record().is_null());
}

/// The `stdout` that a remote command with these inputs records.
#[track_caller]
fn stdout(sshd: &Sshd, inputs: Value) -> Value {
    let project = Project::default();
    project.apply(&remote(sshd, json!({}), inputs)).ok();
    project.record()["stdout"].take()
}

#[test]
fn dir_interpreter_and_a_server_without_sh() {
    let sshd = Sshd::start("");
    assert_eq!(
        stdout(&sshd, json!({"dir": "/usr", "interpreter": ["bash", "-c"], "create": "echo $0 $PWD"})),
        "bash /usr"
    );
    Project::default().apply(&remote(&sshd, json!({}), json!({"dir": "/no/such"}))).fails("can't enter /no/such");
    let router = Sshd::start("ForceCommand [ \"$SSH_ORIGINAL_COMMAND\" = 'show version' ] && echo router 1.0");
    assert_eq!(stdout(&router, json!({"create": "show version"})), "router 1.0");
}

#[test]
#[ignore = "needs root: sshd may have to change the terminal's group"]
fn a_pty_joins_stderr_to_stdout() {
    let sshd = Sshd::start("");
    for sandbox in [Value::Null, json!({})] {
        assert_eq!(
            stdout(&sshd, json!({"pty": true, "sandbox": sandbox, "create": "test -t 1 && echo a && echo b >&2"})),
            "a\nb"
        );
    }
}

#[test]
fn a_thing_that_keeps_its_name_and_changes_its_type_is_deleted_first() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let thing = sshd.work("thing");
    let inputs = json!({"name": thing, "create": "touch $WASMCMD_NAME", "delete": "rm $WASMCMD_NAME"});
    project.apply(&remote(&sshd, json!({}), inputs.clone())).ok();
    project.apply(&with(&inputs, json!({"sandbox": {"enabled": false}}))).fails("add --yes");
    project.wasmcmd("apply --yes").ok();
    assert!(project.has(&thing));
}
