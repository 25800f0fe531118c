//! `sshConfig`, beside the real `ssh` on the same configuration.

use serde_json::{Value, json};
use wasmcmd_tests::servers::free_port;
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Run, Stack};

use super::logins::start_agent;

fn by_config(host: &str, create: &str) -> Value {
    json!({"connection": {"host": host, "sshConfig": true, "dialErrorLimit": 0}, "create": create})
}

/// Writes an ssh config in which `lines` come first, and then the entry `box`. In them `@/` is the server's folder.
fn configure(project: &Project, sshd: &Sshd, lines: &str) {
    let entry = format!(
        "{lines}\nHost box\n HostName 127.0.0.1\n Port {}\nHost *\n User {}\n IdentityFile @/user\n StrictHostKeyChecking yes\n\
         UserKnownHostsFile {}/known\n GlobalKnownHostsFile none\n BatchMode yes\n UpdateHostKeys no\n",
        sshd.port,
        USER.name,
        project.dir.display()
    );
    project.write("../home/.ssh/config", entry.replace("@/", &format!("{}/", sshd.files.dir.display())));
}

fn log_in(project: &Project) -> Run {
    project.sh("rm -f wasmcmd.state.json").ok();
    project.apply(&crate::with(&by_config("box", "true"), json!({"type": "remote:Command"})))
}

/// Checks that `ssh` and wasmcmd each log in exactly if that is `expected`, and leave `known` listing the same keys.
#[track_caller]
fn both(project: &Project, known: &str, expected: bool) {
    let attempt = |run: &dyn Fn() -> Run| {
        project.write("known", known);
        let run = run();
        assert_eq!(run.code == Some(0), expected, "{}\n{known}\n{}", project.read("../home/.ssh/config"), run.text);
        project.sh("ssh-keygen -l -f known | cut -d ' ' -f 2").stdout
    };
    assert_eq!(attempt(&|| project.sh("ssh -F ../home/.ssh/config box true")), attempt(&|| log_in(project)));
}

#[test]
fn the_same_hosts_are_trusted_as_by_ssh() {
    let (sshd, project) = (Sshd::start("HostCertificate @/host-cert.pub"), Project::default());
    let entry = |name: &str, key: &str| format!("{name} {}", sshd.files.read(&format!("{key}.pub")));
    let address = format!("[127.0.0.1]:{}", sshd.port);
    let (right, wrong, signed) = (entry(&address, "host"), entry(&address, "user"), entry("@cert-authority *", "ca"));
    sshd.files.write("global", &right);
    for (lines, known, expected) in [
        ("", &right[..], true),
        ("", &wrong, false),
        ("", "", false),
        ("", &entry("127.0.0.1", "host"), true),
        ("", &entry("box", "host"), false),
        ("", &entry(&address, "host_ecdsa"), true),
        ("", &signed, true),
        ("CASignatureAlgorithms rsa-sha2-512", &signed, false),
        ("HostKeyAlias alias", &entry("alias", "host"), true),
        ("HostKeyAlias alias", &(entry("alias", "user") + &right), false),
        ("HostKeyAlias alias", &right, false),
        ("HostKeyAlias alias", &signed, false),
        ("HostKeyAlgorithms ecdsa-sha2-nistp256", &right, false),
        ("", &(entry("127.0.0.1", "host") + &entry("@revoked 127.0.0.1", "host")), false),
        ("UserKnownHostsFile known other\nStrictHostKeyChecking accept-new", &wrong, false),
        ("UserKnownHostsFile known other", &right, true),
        ("GlobalKnownHostsFile @/global", "", true),
        ("RevokedHostKeys @/host.pub", &right, false),
        ("RevokedHostKeys @/user.pub", &right, true),
        ("RevokedHostKeys @/missing", &right, false),
        ("NoHostAuthenticationForLocalhost yes", &wrong, true),
        ("StrictHostKeyChecking accept-new", "", true),
        ("StrictHostKeyChecking accept-new\nHashKnownHosts no", &wrong, false),
        ("StrictHostKeyChecking no", &wrong, true),
        ("Ciphers aes128-ctr\nKexAlgorithms ecdh-sha2-nistp384", &right, true),
        ("Ciphers aes128-cbc", &right, false),
        ("AddressFamily inet6", &right, false),
        ("Match exec false\n Port 1", &right, true),
        ("Match originalhost box\n User nobody-at-all", &right, false),
    ] {
        configure(&project, &sshd, lines);
        both(&project, known, expected);
    }
}

#[test]
fn the_same_keys_are_offered_as_by_ssh() {
    let (sshd, mut project) = (Sshd::start(""), Project::default());
    let _agent = start_agent(&mut project, 1, &sshd.files.dir.join("ca").display().to_string());
    // Only the agent has the key that the server takes.
    sshd.files.sh("cp ca.pub authorized; rm ca").ok();
    for (lines, expected) in [
        ("", true),
        ("IdentitiesOnly yes", false),
        ("IdentitiesOnly yes\nIdentityFile @/ca.pub", true),
        ("IdentityAgent none", false),
        ("IdentityAgent $SSH_AUTH_SOCK", true),
        ("PubkeyAuthentication no", false),
    ] {
        configure(&project, &sshd, lines);
        both(&project, &format!("127.0.0.1 {}", sshd.files.read("host.pub")), expected);
    }
}

#[test]
fn a_jump_host_may_have_an_ipv6_address_and_is_checked_too() {
    let (port, project) = (free_port(), Project::default());
    let sshd = Sshd::start(&format!("ListenAddress [::1]:{port}"));
    configure(&project, &sshd, &format!("Host box\n ProxyJump {}@[::1]:{port}", USER.name));
    let known =
        |jump_key: &str| format!("127.0.0.1 {}[::1]:{port} {}", sshd.files.read("host.pub"), sshd.files.read(jump_key));
    both(&project, &known("user.pub"), false);
    assert_eq!(sshd.logins(), 0);
    both(&project, &known("host.pub"), true);
    assert_eq!(sshd.logins(), 4);
}

#[test]
fn a_bastion_that_the_program_names_is_checked_by_the_config() {
    let (sshd, bastion, project) = (Sshd::start(""), Sshd::start(""), Project::default());
    configure(&project, &sshd, "");
    let proxy = crate::with(&bastion.connection(), json!({"hostKey": null}));
    let inputs =
        crate::with(&by_config("box", "true"), json!({"type": "remote:Command", "connection": {"proxy": proxy}}));
    let entry = |server: &Sshd, key| format!("[127.0.0.1]:{} {}", server.port, server.files.read(key));
    project.write("known", entry(&sshd, "host.pub") + &entry(&bastion, "user.pub"));
    project.apply(&inputs).fails("does not match");
    assert_eq!(bastion.logins(), 0);
    project.write("known", entry(&sshd, "host.pub") + &entry(&bastion, "host.pub"));
    project.apply(&inputs).ok();
}

#[test]
#[ignore = "needs root: it uses sudo"]
fn sudo_on_a_host_whose_key_has_changed_gets_no_password() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    configure(&project, &sshd, "StrictHostKeyChecking no");
    let more = json!({"type": "remote:Command", "sudo": true, "connection": {"password": USER.password}});
    let apply_knowing = |key| {
        project.write("known", format!("[127.0.0.1]:{} {}", sshd.port, sshd.files.read(key)));
        project.apply(&crate::with(&by_config("box", "id -un"), more.clone()))
    };
    apply_knowing("user.pub").fails("wants a password, and gets none");
    apply_knowing("host.pub").ok().says("| root");
}

#[test]
#[ignore = "needs root: it mounts a config over the system's"]
fn the_systems_config_counts() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    configure(&project, &sshd, "");
    project.write("known", format!("alias {}", sshd.files.read("host.pub")));
    log_in(&project).fails("does not match");
    project.write("system", "HostKeyAlias alias");
    project.sh("unshare --mount sh -ec 'mount --no-mtab --bind system /etc/ssh/ssh_config; wasmcmd apply'").ok();
}

#[test]
fn a_way_to_trust_that_we_lack_is_an_error_until_the_key_is_pinned() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    project.write("known", format!("127.0.0.1 {}", sshd.files.read("host.pub")));
    for option in ["KnownHostsCommand /bin/true", "VerifyHostKeyDNS yes"] {
        configure(&project, &sshd, option);
        log_in(&project).fails(&format!("`{}` decides whether", option.split(' ').next().unwrap()));
        let pinned = json!({"type": "remote:Command", "connection": {"hostKey": sshd.files.read("host.pub")}});
        project.apply(&crate::with(&by_config("box", "true"), pinned)).ok();
    }
    sshd.files.sh("ssh-keygen -q -k -f list user.pub").ok();
    configure(&project, &sshd, "RevokedHostKeys @/list");
    log_in(&project).fails("A binary revocation list isn't supported");
    assert_eq!(sshd.logins(), 2);
}

#[test]
fn a_slow_config_holds_up_no_other_resource() {
    let (sshd, stack) = (Sshd::start(""), Stack::default());
    // It ends only once the other resource is made, which in turn waits for it to begin.
    let waiting = "touch begun; timeout 60 sh -c 'until test -e made; do sleep 0.1; done' || touch gave-up";
    let waiting = format!("cd {}; {waiting}", stack.dir.display());
    configure(&stack, &sshd, &format!("Match !exec \"{waiting}\"\n Port 1"));
    stack.write("known", format!("127.0.0.1 {}", sshd.files.read("host.pub")));
    let gate = crate::command(json!({"create": "until test -e begun; do sleep 0.1; done"}), json!({}));
    stack.program(json!({"resources": {
        "slow": {"type": "wasmcmd:remote:Command", "properties": by_config("box", "true")},
        "gate": gate,
        "other": crate::command(json!({"create": "touch made"}), json!({"dependsOn": ["${gate}"]})),
    }}));
    stack.up().ok();
    assert!(sshd.logins() == 1 && !stack.has("gave-up"));
}
