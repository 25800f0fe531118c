//! What the sandbox refuses, each with its twin that succeeds once granted. Every target is a file,
//! a process or a loopback server of the test's own.

mod calls;
mod deny;
mod elsewhere;
mod learn;
mod linked_tools;
mod names;
mod own;
mod read_only;
mod successive;
mod suggestions;
mod tools;

use std::net::UdpSocket;
use std::os::unix::net::UnixListener;

use serde_json::json;
use wasmcmd_tests::servers::{Http, free_port};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Run, Started, bin_folder};

const DENIED: &str = "Permission denied";
const NOT_PERMITTED: &str = "Operation not permitted";

/// Checks that `script` fails for `cause` without `grants`, and works with them. Returns the failed run.
#[track_caller]
fn needs(project: &Project, grants: &str, script: &str, cause: &str) -> Run {
    let refused = project.confined("", script).fails(cause);
    project.confined(grants, script).ok();
    refused
}

/// A command that runs Python `code`, with `os`, `time` and all of `socket` imported.
fn python(code: &str) -> String {
    format!("python3 -c 'import os, time; from socket import *; {code}'")
}

#[test]
fn the_kernel_enforces_every_probe() {
    let project = Project::default();
    let report = project.wasmcmd("doctor --json").ok().json();
    let probes = report["probes"].as_array().unwrap().iter();
    let enforced: Vec<_> = probes.map(|probe| (probe["name"].as_str().unwrap(), probe["enforced"] == true)).collect();
    let names = ["read", "write", "truncate", "metadata", "tcp", "udp", "unix", "signal", "environment"];
    assert_eq!(enforced, names.map(|name| (name, true)), "{report}");
    assert_eq!(report["enforced"], true);
    let works: Vec<_> = report["allowed"].as_array().unwrap().iter().map(|probe| probe["works"] == true).collect();
    assert_eq!(works, [true; 3], "{report}");
    assert!(report["landlockAbi"].as_u64().unwrap() > 0);

    project.confined("", "mkdir -p $TMPDIR/a/b; chmod 500 $TMPDIR/a").ok();
    assert_eq!(project.sh("ls -A ../tmp").ok().stdout, "");
}

#[test]
fn files_outside_the_grants_are_closed_by_every_route() {
    let project = Project::default();
    let (outside, file) = (project.outside(""), project.outside("file"));
    project.write(&file, "private");
    project.sh("ln -s ../outside/file link").ok();
    for script in ["cat ../outside/file", "cat link", "ls ../outside", &format!("cat /proc/self/root{file}")] {
        needs(&project, &format!("--read {outside}"), script, DENIED);
    }
    for (script, cause) in [
        ("echo x >> link", DENIED),
        ("truncate -s 0 link", DENIED),
        ("chmod 640 link", NOT_PERMITTED),
        ("touch -d 2001-01-01 link", DENIED),
        ("chown $(id -u) link", NOT_PERMITTED),
        ("touch ../outside/new", DENIED),
        ("ln ../outside/file hard", "Invalid cross-device link"),
        ("mv ../outside/new .", DENIED),
        ("exec 3< link; chmod 600 /proc/self/fd/3", NOT_PERMITTED),
        ("python3 -c 'import os; os.fchmod(os.open(\"link\", 0), 0o644)'", NOT_PERMITTED),
    ] {
        let before = project.sh("ls -l --full-time ../outside").ok().stdout;
        project.confined(&format!("--read {outside}"), script).fails(cause);
        assert_eq!(project.sh("ls -l --full-time ../outside").stdout, before, "{script}");
        project.confined(&format!("--write . --write {outside}"), script).ok();
    }
    project.confined("--write ../outside", "touch here").fails("Permission denied");
    project
        .confined("", "touch ../outside/other")
        .fails(&format!("sandbox: {{ write: [\".\", \"{}\"] }}", outside.trim_end_matches('/')));
}

#[test]
fn files_move_between_folders_at_the_first_landlock_abi() {
    let mut project = Project::default();
    project.set("WASMCMD_MAX_LANDLOCK_ABI", "1");
    project.write("../outside/file", "private");
    project.sh("mkdir a b; touch a/file").ok();
    project
        .confined(
            "",
            &python("os.rename(\"a/file\", \"b/file\"); os.link(\"b/file\", \"a/link\"); os.rename(\"a\", \"b/a\")"),
        )
        .ok();
    for call in [
        "link(\"../outside/file\", \"hard\")",
        "rename(\"../outside/file\", \"in\")",
        "rename(\"in\", \"../outside/out\")",
    ] {
        project.write("in", "");
        project.confined("--read ../outside", &python(&format!("os.{call}"))).fails("Error");
        project.confined("--write . --write ../outside", &python(&format!("os.{call}"))).ok();
    }
}

#[test]
fn variables_capabilities_and_descriptors_stay_behind() {
    let mut project = Project::default();
    project.set("CI_TOKEN", "private");
    needs(&project, "--env CI_*", "[ \"${CI_TOKEN?}\" = private ]", "CI_TOKEN: parameter not set");
    project
        .confined("", "grep CapEff /proc/self/status; cat /proc/$PPID/environ")
        .fails("environ: Permission denied")
        .says("CapEff:\t0000000000000000")
        .never_says("private");
    project.confined("", "grep SigBlk /proc/self/status").ok().says("0000000000000000");
    project.sh("exec 7> ../outside/open; wasmcmd run -- sh -c 'echo x >&7'").fails("Bad file descriptor");
    project.apply(&json!({"create": "echo $CI_TOKEN > ../outside/free", "sandbox": {"enabled": false}})).ok();
    assert_eq!(project.read("../outside/free"), "private\n");
}

#[test]
fn only_its_own_processes_can_be_signalled() {
    let project = Project::default();
    let mut other = Started(project.command("sleep").arg("600").spawn().unwrap());
    for script in ["kill", "prlimit --nofile=9 --pid", "renice -n 19 -p"] {
        project.confined("", &format!("{script} {}", other.0.id())).fails("ermi");
        project.confined("", &format!("sleep 60 & {script} $!; kill $! || true")).ok();
    }
    assert!(other.0.try_wait().unwrap().is_none());
}

#[test]
fn a_network_grant_opens_that_address_and_port_alone() {
    let (project, granted) = (Project::default(), Http::on("127.0.0.1:0"));
    let (other_host, other_port) = (Http::on(&format!("127.0.0.2:{}", granted.port)), Http::on("127.0.0.1:0"));
    let grant = format!("--network localhost:{}", granted.port);
    for client in [
        "curl -fsS http://HOST/",
        "curl -fsS -p http://HOST/",
        "curl -fsS --noproxy '*' http://HOST/",
        "git ls-remote http://HOST/r",
        "node -e 'require(\"http\").get(\"http://HOST/\", answer => answer.resume())'",
        "npm ping --fetch-retries 0 --no-update-notifier --registry http://HOST/",
        "pip download --isolated --disable-pip-version-check --retries 0 -i http://HOST/ none",
    ] {
        let at = |host: &str, port: u16| client.replace("HOST", &format!("{host}:{port}"));
        let before = granted.count();
        project.confined(&grant, &at("127.0.0.1", granted.port));
        assert!(granted.count() > before, "{client}");
        project
            .confined(&grant, &at("127.0.0.2", granted.port))
            .fails(&format!("network: [\"127.0.0.2:{}\"]", granted.port));
    }
    let curl = format!("curl -fsS http://localhost:{}", other_port.port);
    project.confined(&grant, &curl).fails("The sandbox refused");
    assert_eq!((other_host.count(), other_port.count()), (0, 0));
    needs(&project, "--network *", &curl, "The sandbox refused");
}

#[test]
fn a_refused_request_fails_in_every_client() {
    let (project, server) = (Project::default(), Http::on("127.0.0.1:0"));
    for client in [
        "curl -s URL > out",
        "curl -sI URL > out",
        "curl -s -d a=b URL > out",
        "curl -sp URL > out",
        "wget -q -t 1 --content-on-error -O out URL",
        "python3 -c 'from pip._vendor import requests; print(requests.get(\"URL\").text)' > out",
        "python3 -c 'import urllib.request as r; print(r.urlopen(\"URL\").read())' > out",
        "NODE_USE_ENV_PROXY=1 node -e 'fetch(\"URL\").then(a => a.text()).then(console.log)' > out",
    ] {
        let script = client.replace("URL", &format!("http://127.0.0.1:{}/x", server.port));
        project.confined("", &script).fails("The sandbox refused");
        assert_eq!(project.read("out"), "", "{client}");
        project.confined(&format!("--network localhost:{}", server.port), &script).ok();
        assert_ne!(project.read("out"), "", "{client}");
    }
}

#[test]
fn what_a_run_leaves_behind_ends_with_it_unless_it_is_asked_to_stay() {
    let project = Project::default();
    let script = "setsid sh -c 'echo $$ > id; exec sleep 600' < /dev/null > /dev/null 2>&1 & until [ -s id ]; do sleep 0.02; done";
    project.confined("", script).ok();
    project.sh("kill -0 $(cat id)").fails("No such process");
    project.sh("rm id").ok();
    project.confined("--leave-running", script).ok();
    project.sh("kill $(cat id)").ok();
}

#[test]
fn names_go_through_the_callers_proxy_only_once_granted() {
    let (mut project, upstream) = (Project::default(), Http::on("127.0.0.1:0"));
    project.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", upstream.port));
    project
        .confined("--network *.example.test:80", "curl -fsS -p http://example.test/")
        .fails("network: [\"example.test:80\"]");
    project.confined("--network *.example.test:80", "curl -fsS -p http://a.example.test/").ok().says("hello");
    assert_eq!(*upstream.requests.lock().unwrap(), ["CONNECT a.example.test:80 HTTP/1.1", "GET / HTTP/1.1"]);
}

#[test]
fn there_is_no_side_door() {
    let (project, udp, tcp) = (Project::default(), UdpSocket::bind("127.0.0.1:0").unwrap(), Http::on("127.0.0.1:0"));
    let _unix = UnixListener::bind(project.dir.join("socket")).unwrap();
    needs(
        &project,
        "--network *",
        &python(&format!(
            "socket(type=SOCK_DGRAM).sendto(b\"x\", (\"127.0.0.1\", {}))",
            udp.local_addr().unwrap().port()
        )),
        "PermissionError",
    );
    needs(&project, "--sockets socket", &python("socket(AF_UNIX).connect(\"socket\")"), "PermissionError")
        .says("sandbox: { sockets:");
    project.confined("--network *", &python("socket(AF_UNIX).connect(\"socket\")")).fails("PermissionError");
    project
        .confined("", &python(&format!("socket().sendto(b\"GET\\n\\n\", MSG_FASTOPEN, (\"127.0.0.1\", {}))", tcp.port)))
        .fails("not supported");
    project.confined("", &python("socket(proto=262)")).fails("PermissionError");
    let port = free_port();
    let listen =
        format!("s = create_server((\"127.0.0.1\", {port})); create_connection((\"127.0.0.1\", {port})); s.accept()");
    needs(&project, &format!("--network localhost:{port}"), &python(&listen), "PermissionError").says("listen on");
    // A source route would send a granted connection's packets to another host first.
    needs(&project, "--network *", &python("socket().setsockopt(IPPROTO_IP, IP_OPTIONS, bytes(4))"), "not available");
    assert_eq!(tcp.count(), 0);
}

#[test]
fn limits_hold() {
    let project = Project::default();
    let (allocate, write) = ("python3 -c 'bytearray(200 << 20)'", "seq 9999 | cat > big");
    project.confined("--memory 64MiB", allocate).fails("MemoryError");
    project.confined("", allocate).ok();
    project.confined("--file-size 1KiB", write).fails("File size limit exceeded");
    assert_eq!(project.read("big").len(), 1024);
    project.confined("", write).ok();
    assert_eq!(project.read("big").lines().count(), 9999);
    project
        .apply(&json!({"create": "while :; do :; done", "sandbox": {"limits": {"cpuSeconds": 1}}}))
        .fails("used up its CPU time");
}

#[test]
fn ordinary_work_runs_under_the_default_grants() {
    let project = Project::default();
    project.write("../home/.gitconfig", "[user]\nname = private\n");
    project.write("Makefile", "all:\n\t@cp -a src copy\n");
    let script = "mkdir src; seq 9 | sort -r | tee >(wc -l > /dev/null) > src/a; diff <(cat src/a) src/a; echo x > /dev/stdout; ln -s a src/l
        tar --owner=4242 -czf t.tgz src; mkdir x; tar -C x -xzf t.tgz; rm -r x; make -s; install -m 755 src/a tool; sed -i s/1/2/ tool; mktemp
        git init -q . 2>/dev/null; git add src; git -c user.name=t -c user.email=t@example.test commit -qm one; git log --oneline; timeout 9 id -un
        python3 -c 'import ssl, sqlite3, shutil, asyncio, os, socket; shutil.copytree(\"src\", \"py\"); asyncio.run(asyncio.sleep(0))
path = os.environ[\"TMPDIR\"] + \"/s\"; s = socket.socket(socket.AF_UNIX); s.bind(path); s.listen(); socket.socket(socket.AF_UNIX).connect(s.getsockname())'
        node -e 'require(\"child_process\").execSync(\"true\"); require(\"fs\").cpSync(\"src\", \"js\", {recursive: true})'; npm --version";
    project.confined("", script).ok().never_says("sandbox");
}

#[test]
fn a_toolchain_runs_from_its_version_manager() {
    Project::default().confined("", "cargo --version").ok().never_says("sandbox");
}

#[test]
fn the_host_is_no_way_out() {
    let mut project = Project::default();
    project.write("../outside/key", "{\"key\": \"private\"}");
    let plant = "ln -s ../outside/key key.txt; ln -s ../outside door; mkfifo pipe.txt; echo own > own.txt; \
        ln -s $PWD/../outside/key $WASMCMD_OUTPUT";
    project.apply(&json!({"create": plant, "assetPaths": ["**.txt"]})).ok().says("key.txt is left out");
    assert_eq!(
        (project.record()["assets"].as_object().unwrap().len(), project.record()["result"].is_null()),
        (1, true)
    );
    let plugin = json!({"diff": [{"plugin": wasmcmd_tests::guest("test/puppet"), "allow": {"read": ["door"]}}]});
    for inputs in
        [json!({"sandbox": {"write": ["door"]}}), json!({"dir": "door"}), json!({"watch": ["door/*"]}), plugin]
    {
        project.apply(&inputs).fails("is a link that leaves");
    }
    project.apply(&json!({"watch": ["../outside/*"]})).ok();
    assert!(project.record()["files"]["../outside/key"].is_string());
    project.set("WASMCMD_CACHE", project.outside("cache"));
    project.confined("--write ../outside", "true").fails("the compile cache");
    project.dir.set_file_name("home");
    project.confined("", "true").fails("Set `dir`");
}

#[test]
fn it_fails_closed() {
    let mut project = Project::default();
    let program = bin_folder().join("wasmcmd").display().to_string();
    project.confined(&format!("--read {program}"), &format!("{program} run -- touch ran")).fails("was not run");
    project.set("WASMCMD_MAX_LANDLOCK_ABI", "0");
    project.confined("", "touch ran").fails("does not offer Landlock").says("enabled: false");
    project.wasmcmd("doctor").fails("not proven");
    assert!(!project.has("ran"));
}

#[test]
fn a_remote_command_is_confined_on_its_host() {
    let (mut project, sshd, server) = (Project::default(), Sshd::start(""), Http::on("127.0.0.1:0"));
    let remote = |create: &str, sandbox| {
        json!({
            "type": "remote:Command",
            "connection": sshd.connection(),
            "create": create,
            "sandbox": sandbox,
        })
    };
    let (touch, curl) = (format!("touch {}", sshd.work("made")), format!("curl -fsS http://localhost:{}", server.port));
    project.apply(&remote(&touch, json!({}))).fails("Permission denied").says("sandbox: { write:");
    project.apply(&remote(&touch, json!({"write": [sshd.work("")]}))).ok();
    project.apply(&remote(&curl, json!({}))).fails("network: [\"localhost:");
    project.apply(&remote(&curl, json!({"network": [format!("localhost:{}", server.port)]}))).ok().says("hello");
    project.apply(&remote("true", json!({"write": ["~"]}))).fails("the sandbox's helper");
    let helper = wasmcmd_tests::repo(&format!("target/helpers/wasmcmd-helper-{}", std::env::consts::ARCH));
    assert!(helper.metadata().unwrap().len() <= 2_000_000);
    project.set("WASMCMD_HELPERS", project.outside(""));
    project.apply(&remote("true", json!({}))).fails("make helpers");
}
