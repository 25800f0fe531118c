//! `wasmcmd run` as a step of a CI job.

use std::io::{BufRead, BufReader, Write};
use std::net::Shutdown;
use std::time::Duration;

use wasmcmd_tests::Project;
use wasmcmd_tests::https::Https;
use wasmcmd_tests::servers::{Scripted, serve};

#[test]
fn the_grants_that_were_learnt_serve_from_their_file_which_the_command_cannot_change() {
    let project = Project::default();
    project.write("../outside/data", "kept");
    project.confined("", "cat ../outside/data").fails("Permission denied");
    project.confined("--learn --grants grants.yaml", "cat ../outside/data").ok();
    project.confined("--learn --grants grants.yaml", "false").fails("The command failed");
    for text in ["resources: {}", "sandbox: {deny: [.env]}"] {
        project.write("other.yaml", text);
        project.confined("--learn --grants other.yaml", "true").fails("would be lost");
    }
    project.confined("--grants grants.yaml", "cat ../outside/data").ok().says("kept");
    project.confined("--grants grants.yaml", "echo >> grants.yaml").fails("Permission denied");
    project.write("../outside/more", "more");
    project.confined("--grants grants.yaml --read ../outside/more", "cat ../outside/data ../outside/more").ok();
    project.write("grants.yaml", "sandbox:\n  raed: [a]\n");
    project.confined("--grants grants.yaml", "true").fails("grants.yaml:2: sandbox.raed");
}

#[test]
fn a_variable_can_be_set_and_a_time_limit_ends_the_command() {
    let project = Project::default();
    project.confined("--env MODE=a=b", "echo $MODE").ok().says("a=b");
    assert_eq!(project.confined("--timeout 1s", "sleep 60").says("--timeout").code, Some(124));
    project.confined("--timeout 1m", "true").ok();
}

#[test]
fn what_is_no_secret_reaches_the_command() {
    let (mut project, server) = (Project::default(), Https::start("127.0.0.1"));
    project.set("CI", "true");
    project.set("CI_JOB_TOKEN", "hunter2");
    project.write("../home/.gitconfig", "[include]\npath = .mine\n");
    project
        .write("../home/.mine", "[user]\nname = \"A \\\"B\\\" C\"\nemail = a@b.test\n[http]\nextraHeader = hunter2\n");
    let commit = "cd $TMPDIR; git init -q; git commit -q --allow-empty -m a; git log; git config --list; env";
    project.confined("", commit).ok().says(r#"A "B" C <a@b.test>"#).says("CI=true").never_says("hunter2");

    let grant = format!("--network localhost:{}", server.port);
    let get = format!("python3 -c 'import urllib.request as r; r.urlopen(\"https://localhost:{}/\")'", server.port);
    project.confined(&grant, &get).fails("CERTIFICATE_VERIFY_FAILED");
    server.trust(&mut project);
    project.confined(&grant, &get).ok();
    server.files.sh("cat key.pem >> cert.pem").ok();
    project.confined("", &format!("cat {}", project.env["SSL_CERT_FILE"])).fails("Permission denied");
}

#[test]
fn a_granted_cache_is_used_and_no_other() {
    let mut project = Project::default();
    let ask = r#"readlink -m "$(go env GOCACHE)"; npm config get cache; mkdir -p $XDG_CACHE_HOME/pip"#;
    let home = project.env["HOME"].clone();
    project.confined("", ask).ok().never_says(&home);
    let granted = project
        .confined("--write ~/.cache/go-build --write ~/.npm", &format!("{ask}; touch $(go env GOCACHE)/a ~/.npm/a"));
    granted.ok().says(&format!("{home}/.cache/go-build\n{home}/.npm\n"));
    assert!(project.has("../home/.cache/go-build/a") && !project.has("../home/.cache/pip"));
    project.set("GOCACHE", project.outside(""));
    project.confined("", "go env GOCACHE").ok().never_says("outside");
    project.confined("--write ../outside", "go env GOCACHE").ok().says("outside");
}

#[test]
fn what_is_learnt_of_a_tools_home_and_of_git_is_the_least_that_passes_again() {
    let mut project = Project::default();
    project
        .sh("mkdir -p ~/.tool/bin ~/.tool/registry/index; git init -q ../outside; cd ../outside
                git -c user.name=a -c user.email=a@b.test commit -q --allow-empty -m a")
        .ok();
    project.set("PATH", format!("{}/.tool/bin:{}", project.env["HOME"], project.env["PATH"]));
    let job = |day: &str| {
        format!("touch ~/.tool/.lock; mkdir ~/.tool/registry/index/{day}; git --git-dir ../outside/.git branch {day}/x")
    };
    project
        .confined("--learn --grants grants.yaml", &job("today"))
        .ok()
        .says("\"~/.tool/registry\"")
        .says("outside/.git\"");
    project.confined("--grants grants.yaml", &job("tomorrow")).ok();
    project.confined("--grants grants.yaml", "touch ~/.tool/bin/planted").fails("Permission denied");
}

#[test]
fn a_plain_request_goes_to_the_callers_proxy_by_its_url_and_alone() {
    let mut project = Project::default();
    // As Squid does, it refuses a tunnel to port 80. It notes all that each connection has brought.
    let (sender, got) = std::sync::mpsc::channel();
    let port = serve("127.0.0.1:0", move |stream| {
        let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
        let head: Vec<String> = lines.by_ref().take_while(|line| !line.is_empty()).collect();
        let status = if head[0].starts_with("CONNECT") { "403 Forbidden" } else { "200 OK" };
        _ = (&stream).write_all(&Scripted::response(status, "proxied"));
        _ = stream.shutdown(Shutdown::Write);
        _ = sender.send(head.into_iter().chain(lines).collect::<Vec<_>>().join("|"));
    });
    project.set("http_proxy", format!("http://me:pw@127.0.0.1:{port}"));
    let grant = "--network a.test:80";
    project.confined(grant, "curl -fsS http://a.test/x").ok().says("proxied");
    project.confined(grant, "curl -fsS http://b.test/x").fails("b.test:80");
    // The shell's own printf writes line by line, and could be cut off by the answer to the first request.
    let two = r"exec 3<>/dev/tcp/127.77.77.77/3128
        env printf 'GET http://a.test/y HTTP/1.1\r\n\r\nGET http://b.test/ HTTP/1.1\r\n\r\n' >&3; cat <&3 || :";
    project.confined(grant, two).ok();
    let [first, second] = [(); 2].map(|()| got.recv_timeout(Duration::from_secs(60)).unwrap());
    assert!(first.starts_with("GET http://a.test:80/x HTTP/1.1") && first.contains("Basic bWU6cHc="), "{first}");
    assert!(second.contains("/y ") && !second.contains("b.test"), "{second}");
}
