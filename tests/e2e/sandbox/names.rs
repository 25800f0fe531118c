//! A granted name works for every client, and no other name is looked up outside.

use serde_json::json;
use wasmcmd_tests::private_network::{FAR, LISTED, PrivateNetwork};
use wasmcmd_tests::servers::Http;
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Run, repo};

use super::python;
use crate::NOTHING;

/// Commands that print the page at `HOST` and `PORT`, each by another resolver or with another kind of socket. None
/// uses the proxy variables.
const CLIENTS: &[&str] = &[
    "exec 3<> /dev/tcp/HOST/PORT; printf 'GET / HTTP/1.0\\r\\n\\r\\n' >&3; cat <&3",
    "python3 -c 'import http.client as h; c = h.HTTPConnection(\"HOST\", PORT); c.request(\"GET\", \"/\"); print(c.getresponse().read())'",
    "node -e 'fetch(\"http://HOST:PORT\").then(answer => answer.text()).then(console.log)'",
    "node -e 'dns.promises.resolve4(\"HOST\").then(([at]) => http.get(`http://${at}:PORT`, got => got.pipe(process.stdout)))'",
    "java -cp . Get http://HOST:PORT",
    "./get-go http://HOST:PORT",
    "./get-musl HOST:PORT",
];
const BASH: &str = CLIENTS[0];

/// A project that holds the programs which [`CLIENTS`] run.
fn with_clients() -> Project {
    let project = Project::default();
    let mut build = std::process::Command::new("sh");
    let script = "CGO_ENABLED=0 go build -o get-go $0/get.go; javac -d . $0/Get.java
        rustc --edition 2024 --target $(uname -m)-unknown-linux-musl -C linker=rust-lld -o get-musl $0/get.rs";
    Run::of(build.args(["-ec", script]).arg(repo("tests/programs/sandbox")).current_dir(&project.dir)).ok();
    project
}

fn aimed(client: &str, host: &str, port: u16) -> String {
    client.replace("HOST", host).replace("PORT", &port.to_string())
}

#[test]
#[ignore = "needs root: it makes a network"]
fn every_client_reaches_a_granted_name_and_nothing_beside_it() {
    let mut project = with_clients();
    PrivateNetwork::enter(|network| {
        let (granted, other) = (Http::on(&format!("{FAR}:80")), Http::on(&format!("{FAR}:81")));
        for client in CLIENTS {
            for grant in ["--network db.corp.test:80", "--network *.corp.test:80"] {
                project.confined(grant, &aimed(client, "db.corp.test", 80)).ok().says("hello").never_says("sandbox");
                assert_eq!(network.asked(), ["db.corp.test"], "{client}");
            }
            let (grant, before) = ("--network db.corp.test:80", granted.count());
            project.confined(grant, &aimed(client, "web.corp.test", 80)).fails("network: [\"web.corp.test:80\"]");
            assert_eq!(network.asked(), NOTHING, "{client}");
            project.confined(grant, &aimed(client, "db.corp.test", 81)).fails("network: [\"db.corp.test:81\"]");
            assert_eq!((granted.count(), other.count()), (before, 0), "{client}");
        }
        // Before ABI 4 the filter alone keeps a command from connecting.
        project.set("WASMCMD_MAX_LANDLOCK_ABI", "3");
        project.confined("--network db.corp.test:80", "./get-musl db.corp.test:80").ok().says("hello");
        project.confined("--network db.corp.test:80", &format!("./get-musl {FAR}:80")).fails("Permission denied");
    });
}

#[test]
#[ignore = "needs root: it makes a network"]
fn behind_the_callers_proxy_every_client_is_tunnelled_and_nothing_is_looked_up() {
    let mut project = with_clients();
    PrivateNetwork::enter(|network| {
        let upstream = Http::on("127.0.0.1:0");
        project.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", upstream.port));
        for client in CLIENTS {
            project.confined("--network *.far.test:80", &aimed(client, "db.far.test", 80)).ok().says("hello");
            project.confined("--network *.far.test:80", &aimed(client, "db.far.test", 81)).fails("db.far.test:81");
        }
        let mut tunnels = upstream.requests.lock().unwrap().clone();
        tunnels.retain(|request| request.starts_with("CONNECT"));
        assert_eq!(tunnels, vec!["CONNECT db.far.test:80 HTTP/1.1"; CLIENTS.len()]);
        assert_eq!(network.asked(), NOTHING);
    });
}

#[test]
#[ignore = "needs root: it makes a network"]
fn the_callers_proxy_is_never_asked_for_its_own_loopback() {
    PrivateNetwork::enter(|_| {
        let (mut project, upstream) = (Project::default(), Http::on("127.0.0.1:0"));
        project.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", upstream.port));
        let fetch = |domain: &str| {
            project.confined(&format!("--network *.{domain}:80"), &format!("curl -fsSp --noproxy '' http://a.{domain}"))
        };
        fetch("localhost").fails("curl: (");
        assert_eq!(upstream.count(), 0);
        fetch("far.test").ok().says("hello");
    });
}

#[test]
#[ignore = "needs root: it makes a network"]
fn a_wildcard_opens_no_loopback_or_link_local_address() {
    PrivateNetwork::enter(|_| {
        let project = Project::default();
        project.sh("ip address add 169.254.7.7/32 dev lo").ok();
        let server = Http::on("0.0.0.0:80");
        for name in ["loopback.corp.test", "link-local.corp.test"] {
            let before = server.count();
            project.confined("--network *.corp.test:80", &aimed(BASH, name, 80)).fails(&format!("[\"{name}:80\"]"));
            assert_eq!(server.count(), before);
            project.confined(&format!("--network {name}:80"), &aimed(BASH, name, 80)).ok().says("hello");
        }
    });
}

#[test]
#[ignore = "needs root: it makes a network"]
fn the_hosts_file_search_domains_and_dns_over_tcp_all_work() {
    PrivateNetwork::enter(|network| {
        let (project, _server) = (Project::default(), Http::on("0.0.0.0:80"));
        project.confined("--network listed.test:80", &aimed(BASH, "listed.test", 80)).ok().says("hello");
        project.confined("--network listed.test:81", &aimed(BASH, LISTED, 80)).fails("[\"listed.test:80\"]");
        project.confined("--network *.corp.test:80", "getent hosts missing.corp.test || echo none").ok().says("none");
        for (settings, typed, grant) in [
            ("search other.test corp.test", "db", "db.corp.test:80"),
            ("search other.test corp.test", "db", "db:80"),
            ("search other.test corp.test\noptions ndots:5", "db.corp.test", "db.corp.test:80"),
            ("options use-vc", "db.corp.test", "db.corp.test:80"),
        ] {
            // Only the command uses TCP, since the test's server has none.
            let over_tcp = if settings.contains("use-vc") { "export RES_OPTIONS=use-vc;" } else { "" };
            network.configure_resolver(if over_tcp.is_empty() { settings } else { "" });
            let client = format!("{over_tcp} {}", aimed(CLIENTS[1], typed, 80));
            project.confined(&format!("--network {grant}"), &client).ok().says("hello");
        }
    });
}

#[test]
#[ignore = "needs root: it makes a network"]
fn dns_carries_nothing_out() {
    PrivateNetwork::enter(|network| {
        let (project, grant) = (Project::default(), "--network db.corp.test:80");
        let to_server = "s = socket(type=SOCK_DGRAM); server = (open(\"/etc/resolv.conf\").read().split()[1], 53)";
        let leaks = [
            "getent hosts secret.db.corp.test".into(),
            "node -e 'dns.resolveTxt(\"db.corp.test\", () => {})'".into(),
            python(&format!("{to_server}; s.sendto(b\"secret\", server)")),
            python(&format!("{to_server}; s.connect(server); s.sendmsg([b\"secret\"], [], 0, server)")),
            python(&format!("{to_server}; s.sendmsg([b\"secret\"], [], 0, server)")),
        ];
        for leak in leaks {
            project.confined(grant, &leak);
            // The server takes its messages in order, so this one shows that it has seen any before.
            project.sh("getent hosts last.corp.test").ok();
            assert_eq!(network.asked(), ["last.corp.test"], "{leak}");
            project.confined("--network *", &leak);
            project.sh("getent hosts last.corp.test").ok();
            assert_eq!(network.asked().len(), 2, "{leak}");
        }
    });
}

#[test]
#[ignore = "needs root: it makes a network"]
fn names_work_for_ssh_and_git_and_in_the_remote_helper() {
    PrivateNetwork::enter(|network| {
        let (project, sshd) = (Project::default(), Sshd::start(&format!("ListenAddress {FAR}:22")));
        let _server = Http::on(&format!("{FAR}:80"));
        project.write("key", sshd.files.read("user"));
        project.write("known", format!("git.corp.test {}", sshd.files.read("host.pub")));
        let (login, repository) = (format!("{}@git.corp.test", USER.name), sshd.work("repository"));
        let script = format!(
            "chmod 600 key; export GIT_SSH_COMMAND='ssh -i key -o UserKnownHostsFile=known'
            $GIT_SSH_COMMAND {login} git init -q --bare {repository}; git clone {login}:{repository}"
        );
        project.confined("", &script).fails("network: [\"git.corp.test:22\"]");
        project.confined("--network git.corp.test:22", &script).ok().never_says("sandbox");
        assert!(project.has("repository/.git"));

        let remote = |network: &str| {
            let create = aimed(&format!("bash -c \"{BASH}\""), "db.corp.test", 80);
            json!({"type": "remote:Command", "connection": sshd.connection(), "create": create, "sandbox": {"network": [network]}})
        };
        network.asked();
        project.apply(&remote("web.corp.test:80")).fails("network: [\"db.corp.test:80\"]");
        assert_eq!(network.asked(), NOTHING);
        project.apply(&remote("*.corp.test:80")).ok().says("hello");
    });
}

#[test]
#[ignore = "needs root: it makes a network"]
fn a_name_under_a_wildcard_is_not_tried_with_a_search_domain() {
    PrivateNetwork::enter(|network| {
        let project = Project::default();
        network.configure_resolver("search other.test");
        for client in ["getent hosts missing.corp.test", "curl -s http://missing.corp.test"] {
            project.confined("--network *.corp.test:80", client);
            assert_eq!(network.asked(), ["missing.corp.test"], "{client}");
        }
    });
}
