//! `inject`: a credential that reaches its server, and that the command never holds.

use serde_json::{Value, json};
use wasmcmd_tests::https::Https;
use wasmcmd_tests::private_network::{FAR, PrivateNetwork};
use wasmcmd_tests::servers::{Http, Scripted, free_port};
use wasmcmd_tests::{Project, Run, Stack, repo};

use crate::{NOTHING, secret_env, with};

const CURL: &str = r#"curl -sS -H "Authorization: Bearer $TOKEN""#;
const SENT: &str = "GET /a Bearer hunter2-real-token";
/// Commands that print the page at `$URL`.
const CLIENTS: [&str; 7] = [
    r#"curl -sS -H "Authorization: Bearer $TOKEN" $URL"#,
    r#"wget -qO- --tries 1 --header "Authorization: Bearer $TOKEN" $URL"#,
    r#"python3 -c "import urllib.request as u; print(u.urlopen(u.Request('$URL', headers={'Authorization': 'Bearer $TOKEN'})).read())""#,
    r#"python3 -c "import requests; print(requests.get('$URL', headers={'Authorization': 'Bearer $TOKEN'}).text)""#,
    r#"node -e "fetch('$URL', {headers: {authorization: 'Bearer $TOKEN'}}).then(got => got.text()).then(console.log)""#,
    "./get-go $URL",
    "java -cp . Login $URL",
];

fn project_for(server: &Https) -> Project {
    let mut project = Project::default();
    project.set("TOKEN", Https::TOKEN);
    server.trust(&mut project);
    project
}

/// A resource that runs `script`, and whose token may go to `place` with `requests`.
fn bound(place: &str, requests: Value, script: &str) -> Value {
    json!({
        "create": script,
        "environment": {"SERVER": format!("https://{place}")},
        "credentials": {"TOKEN": secret_env("TOKEN")},
        "sandbox": {"network": [place], "inject": {"TOKEN": {"to": [place], "requests": requests}}},
    })
}

fn afresh(project: &Project, inputs: &Value) -> Run {
    project.sh("rm -f wasmcmd.state.json").ok();
    project.apply(inputs)
}

fn build_clients(project: &Project) {
    let mut build = std::process::Command::new("sh");
    build.args(["-ec", "CGO_ENABLED=0 go build -o get-go $0/get.go; javac -d . $0/Login.java"]);
    Run::of(build.arg(repo("tests/programs/sandbox")).current_dir(&project.dir)).ok();
}

fn assert_clients_work(project: &Project, server: &Https, place: &str) {
    for client in CLIENTS {
        let run =
            |path: &str| afresh(project, &bound(place, json!(["GET /a"]), &format!("URL=$SERVER{path}; {client}")));
        run("/a").ok().says("hello");
        run("/b").fails(r#"add "GET /b" to `requests` of sandbox.inject.TOKEN"#);
        assert_eq!(server.got(), [SENT], "{client}");
    }
}

#[test]
fn every_client_is_served_and_fails_on_a_request_that_is_refused() {
    let server = Https::start("127.0.0.1");
    let project = project_for(&server);
    build_clients(&project);
    assert_clients_work(&project, &server, &format!("localhost:{}", server.port));
}

#[test]
#[ignore = "needs root: it makes a network"]
fn a_name_is_served_too_also_behind_the_users_proxy_and_never_in_plain_text() {
    let mut project = Project::default();
    build_clients(&project);
    PrivateNetwork::enter(|_| {
        let server = Https::start(FAR);
        let place = format!("api.corp.test:{}", server.port);
        project.set("TOKEN", Https::TOKEN);
        server.trust(&mut project);
        assert_clients_work(&project, &server, &place);

        let plain = Http::on(&format!("{FAR}:80"));
        afresh(&project, &bound("api.corp.test:80", Value::Null, &format!("{CURL} http://api.corp.test/a")))
            .fails("Use HTTPS");
        assert_eq!(plain.count(), 0);

        // Only the proxy knows this name.
        let port = free_port();
        let tunnel = format!(
            "import socket, threading\nserver = socket.create_server(('127.0.0.1', {port}))\n\
             def pour(one, other):\n    while data := one.recv(9999): other.sendall(data)\n\
             while client := server.accept()[0]:\n    if b'CONNECT missing.corp.test' not in client.recv(9999): continue\n    \
             far = socket.create_connection(('{FAR}', {}))\n    client.sendall(b'HTTP/1.1 200 OK\\r\\n\\r\\n')\n    \
             for pair in (client, far), (far, client): threading.Thread(target=pour, args=pair).start()",
            server.port
        );
        let _proxy = wasmcmd_tests::Started(project.command("python3").args(["-c", &tunnel]).spawn().unwrap());
        wasmcmd_tests::eventually("it listens", || std::net::TcpStream::connect(("127.0.0.1", port)).is_ok());
        project.set("HTTPS_PROXY", format!("http://127.0.0.1:{port}"));
        for client in [CLIENTS[0], CLIENTS[5]] {
            afresh(&project, &bound("missing.corp.test:443", Value::Null, &format!("URL=$SERVER/a; {client}"))).ok();
            assert_eq!(server.got(), [SENT]);
        }
    });
}

#[test]
fn git_clones_and_pushes_with_a_placeholder() {
    let server = Https::start("127.0.0.1");
    let project = project_for(&server);
    let place = format!("127.0.0.1:{}", server.port);
    let script = format!(
        "set -e; cd $TMPDIR; git clone -q https://me:$TOKEN@{place}/repo.git one; cd one; head -c 3000000 /dev/urandom > data
         git add .; git -c user.name=a -c user.email=a@b.test commit -qm a; git push -q origin HEAD:main
         git clone -q https://me:$TOKEN@{place}/repo.git ../two; cmp data ../two/data; grep url .git/config"
    );
    let reading = json!(["GET /repo.git/info/refs", "POST /repo.git/git-upload-pack"]);
    afresh(&project, &bound(&place, reading, &script)).fails(r#"add "POST /repo.git/git-receive-pack""#);
    afresh(&project, &bound(&place, json!(["* /repo.git/**"]), &script)).ok().says("me:wasmcmd-TOKEN-placeholder@");
}

#[test]
fn the_command_never_has_the_real_value() {
    let server = Https::start("127.0.0.1");
    let project = project_for(&server);
    let place = format!("127.0.0.1:{}", server.port);
    let dump = format!(
        r#"{{ env; cat "$WASMCMD_STATE" $TMPDIR/.wasmcmd-*; above=$(cut -d' ' -f4 /proc/$PPID/stat)
           for id in $$ $PPID $above; do cat /proc/$id/environ /proc/$id/cmdline; done
           {CURL} -i $SERVER/echo; curl -sS -i -u "me:$TOKEN" $SERVER/echo; }} > dump 2>&1"#
    );
    // The first deployment has no binding, and leaves the token in what is recorded.
    project.apply(&json!({"create": "echo $TOKEN", "environment": {"TOKEN": secret_env("TOKEN")}})).ok();
    project.declare(&json!({"it": bound(&place, Value::Null, &dump)}));
    project.wasmcmd("apply --audit ../audit").ok().says(&format!("send TOKEN unseen to {place}, on any request"));
    assert_eq!(server.got(), ["GET /echo Bearer hunter2-real-token", "GET /echo me:hunter2-real-token"]);
    let dump = project.sh("tr -d '\\0' < dump").stdout;
    assert!(dump.contains("TOKEN=wasmcmd-TOKEN-placeholder") && dump.contains("you sent Bearer ******************\n"));
    assert!(!dump.contains(Https::TOKEN) && !dump.contains("bWU6aHVudGVy"));
    let noted = project.sh("jq -c 'select(.event == \"request\") | [.method, .path, .credentials]' ../audit").stdout;
    assert_eq!(noted, "[\"GET\",\"/echo\",[\"TOKEN\"]]\n".repeat(2));

    let curl = format!("{CURL} https://{place}/a; echo $TOKEN");
    project.confined(&format!("--inject TOKEN={place}"), &curl).ok().says("hello\nwasmcmd-TOKEN-placeholder");
    let mut pulumi = Stack::default();
    server.trust(&mut pulumi.0);
    pulumi.one(&with(&bound(&place, Value::Null, &curl), json!({"credentials": {"TOKEN": Https::TOKEN}})));
    pulumi.up().ok().says("wasmcmd-TOKEN-placeholder");
    assert_eq!(server.got(), [SENT, SENT]);
}

#[test]
fn each_way_out_is_closed_beside_its_twin() {
    let (server, other) = (Https::start("127.0.0.1"), Https::start("127.0.0.1"));
    let mut project = project_for(&server);
    project.write("../both.pem", server.files.read("cert.pem") + &other.files.read("cert.pem"));
    project.set("SSL_CERT_FILE", project.dir.join("../both.pem"));
    let [place, elsewhere] = [&server, &other].map(|each| format!("127.0.0.1:{}", each.port));
    let run = |arguments: &str| {
        let inputs =
            bound(&place, json!(["GET /a/**", "POST /a", "GET /redirect", "TRACE /a"]), &format!("{CURL} {arguments}"));
        afresh(&project, &with(&inputs, json!({"sandbox": {"network": [place, elsewhere]}})))
    };
    for (arguments, got, refusal) in [
        ("$SERVER/a", &[SENT][..], None),
        ("-X DELETE $SERVER/a", &[], Some("add \"DELETE /a\"")),
        ("$SERVER/a --next -sS -H 'Host: other.test' $SERVER/a", &[SENT], Some("`Host` must name")),
        (&format!("-H 'Host: {elsewhere}' $SERVER/a"), &[], Some("`Host` must name")),
        ("--request-target https://other.test/a $SERVER/a", &[], Some("`Host` must name")),
        (&format!("-k --connect-to ::{place} https://other.test:{}/a", server.port), &[], Some("handshake must name")),
        ("-L $SERVER/redirect?/a", &["GET /redirect?/a Bearer hunter2-real-token", SENT], None),
        ("-L $SERVER/redirect?/b", &["GET /redirect?/b Bearer hunter2-real-token"], Some("add \"GET /b\"")),
        ("$SERVER/a/b%20c", &["GET /a/b%20c Bearer hunter2-real-token"], None),
        ("--path-as-is $SERVER/a/../b", &[], Some("dot segments")),
        ("$SERVER/a/%2e%2E/b", &[], Some("dot segments")),
        ("$SERVER'/a/..;/b'", &[], Some("dot segments")),
        ("$SERVER/a/..%2fb", &[], Some("dot segments")),
        ("$SERVER/a/%252e%252e/b", &[], Some("dot segments")),
        ("$SERVER/a/..%5cb", &[], Some("dot segments")),
        ("-d text $SERVER/a", &["POST /a Bearer hunter2-real-token text"], None),
        ("-d $TOKEN $SERVER/a", &[], Some("a server may store a body")),
        ("$SERVER/a?key=$TOKEN", &[], Some("a server may store a URL")),
        ("-A $TOKEN $SERVER/a", &[], Some("add that to `headers`")),
        ("-H 'X-HTTP-Method-Override: DELETE' $SERVER/a", &[], Some("can't stand in")),
        ("-X TRACE $SERVER/a", &[], Some("That method never")),
        ("-H 'Upgrade: websocket' $SERVER/a", &[], Some("can't be upgraded")),
    ] {
        let ended = run(arguments);
        _ = match refusal {
            Some(cause) => ended.fails(cause),
            None => ended.ok(),
        };
        assert_eq!(server.got(), got, "{arguments}");
    }
    // Another port is granted, and not bound, so it gets the placeholder, also after a redirect.
    run(&format!("--location-trusted $SERVER/redirect?https://{elsewhere}/a")).ok();
    assert_eq!(other.got(), ["GET /a Bearer wasmcmd-TOKEN-placeholder"]);

    let in_header = bound(&place, Value::Null, r#"curl -sS -H "X-Api-Key: $TOKEN" $SERVER/a"#);
    afresh(&project, &with(&in_header, json!({"sandbox": {"inject": {"TOKEN": {"headers": ["X-API-Key"]}}}}))).ok();
    assert_eq!(server.got().last().unwrap(), "GET /a hunter2-real-token");

    // `-k` is the command's wish, and not the broker's.
    other.trust(&mut project);
    afresh(&project, &bound(&place, Value::Null, &format!("{CURL} -k $SERVER/a"))).fails("invalid peer certificate");
    assert_eq!(server.got(), NOTHING);
}

#[test]
fn plain_http_serves_this_machine_and_the_command_cannot_take_the_servers_place() {
    let server = Scripted::start(|_| Scripted::response("200 OK", "hello"));
    let mut project = Project::default();
    project.set("TOKEN", Https::TOKEN);
    let place = server.address();
    project
        .confined(
            &format!("--inject TOKEN={place}"),
            &format!("{CURL} http://{place}; {CURL} --noproxy '*' http://{place}"),
        )
        .ok();
    assert_eq!(server.heads.lock().unwrap().iter().filter(|head| head.contains(Https::TOKEN)).count(), 2);

    let port = free_port();
    let listen = format!("python3 -c 'import socket; socket.create_server((\"127.0.0.1\", {port}))'");
    project.confined(&format!("--network 127.0.0.1:{port}"), &listen).ok();
    project.confined(&format!("--inject TOKEN=127.0.0.1:{port}"), &listen).fails("Address already in use");
    let anywhere = format!("--inject TOKEN={place} --network localhost:*");
    project.confined(&anywhere, &format!("{CURL} http://{place}")).fails("could be that server");
}

#[test]
fn where_it_cannot_be_done_nothing_runs() {
    let mut project = Project::default();
    project.set("TOKEN", Https::TOKEN);
    let inputs = bound("api.example.test:443", Value::Null, "echo ran >> log");
    for (edit, cause) in [
        (json!({"sandbox": {"network": ["*"]}}), "go unseen"),
        (json!({"sandbox": {"enabled": false}}), "unconfined command could read"),
        (
            json!({"type": "remote:Command", "connection": {"host": "127.0.0.1", "port": free_port()}}),
            "only for a command on this machine",
        ),
        (json!({"sandbox": {"inject": {"TOKEN": {"to": null}}}}), "list the servers"),
        (json!({"sandbox": {"inject": {"TOKEN": null, "TOKN": {"to": ["a.test:1"]}}}}), "Did you mean `TOKEN`?"),
        (json!({"stdin": secret_env("TOKEN")}), "also in `stdin`"),
        (json!({"environment": {"COPY": secret_env("TOKEN")}}), "also in `COPY`"),
    ] {
        project.apply(&with(&inputs, edit)).fails(cause);
    }
    project.declare(&json!({"it": inputs}));
    project.wasmcmd("apply --learn").fails("learning runs it unconfined");
    assert_eq!(project.ran(), NOTHING);
    project.wasmcmd("apply").ok();
}

#[test]
fn a_policy_imposes_its_binding_under_any_name() {
    let server = Https::start("127.0.0.1");
    let project = project_for(&server);
    let place = format!("127.0.0.1:{}", server.port);
    let binding = json!({"TOKEN": {"to": [place], "requests": ["GET /a"]}});
    let policy = json!({"secretEnv": ["TOKEN"], "sandbox": {"network": [place], "env": ["TOKEN"], "inject": binding}});
    project.write("../policy.yaml", policy.to_string());
    let apply = |inputs: Value| {
        project.declare(&json!({"it": inputs}));
        project.sh("rm -f wasmcmd.state.json; wasmcmd apply --policy ../policy.yaml")
    };
    let inputs = bound(&place, Value::Null, &format!("{CURL} $SERVER/a"));
    apply(inputs.clone()).ok();
    apply(bound(&place, Value::Null, &format!("{CURL} $SERVER/b"))).fails("of sandbox.inject.TOKEN in the policy");
    apply(with(&inputs, json!({"sandbox": {"inject": null}}))).fails("lets no command hold TOKEN");
    apply(json!({"create": "true", "environment": {"OTHER": secret_env("TOKEN")}})).fails("lets no command hold OTHER");
    apply(json!({"create": "true", "sandbox": {"env": ["TOKEN"]}})).fails("lets no command hold TOKEN");
    apply(json!({"create": "cat", "stdin": secret_env("TOKEN")})).fails("also in `stdin`");
    project.confined("--policy ../policy.yaml --env TOKEN", "true").fails("lets no command hold TOKEN");
    assert_eq!(server.got(), [SENT]);
}

#[test]
fn under_a_policy_neither_a_record_nor_a_second_binding_is_a_way_round() {
    let server = Https::start("127.0.0.1");
    let project = project_for(&server);
    let place = format!("127.0.0.1:{}", server.port);
    let policy = json!({"secretEnv": ["TOKEN"], "sandbox": {"network": [place], "inject": {"TOKEN": {"to": [place], "requests": ["GET /a"]}}}});
    project.write("../policy.yaml", policy.to_string());
    let after_holding_it = |inputs: Value| {
        afresh(&project, &json!({"create": "echo $TOKEN", "environment": {"TOKEN": secret_env("TOKEN")}})).ok();
        project.declare(&json!({"it": inputs}));
        project.wasmcmd("apply --policy ../policy.yaml")
    };
    let dump = "{ cat $WASMCMD_STATE; env; } > dump";
    for inputs in [json!({"create": dump}), bound(&place, Value::Null, dump)] {
        after_holding_it(inputs).ok();
        assert!(project.read("dump").contains("placeholder") && !project.read("dump").contains(Https::TOKEN));
    }
    let second = json!({"credentials": {"OTHER": "something-else"}, "sandbox": {"inject": {"OTHER": {"to": [place]}}}});
    let asking = |path: &str| with(&bound(&place, Value::Null, &format!("curl -sS $SERVER{path}")), second.clone());
    after_holding_it(asking("/b")).fails("in the policy");
    after_holding_it(asking("/a")).ok();
    assert_eq!(server.got(), ["GET /a none"]);
}

#[test]
fn the_login_of_an_earlier_request_is_blanked_and_another_tools_certificates_still_count() {
    let mut project = Project::default();
    project.set("TOKEN", Https::TOKEN);
    let repeating = Scripted::start(|_| Scripted::response("200 OK", "last: Basic bWU6aHVudGVyMi1yZWFsLXRva2Vu"));
    let grant = format!("--inject TOKEN={}", repeating.address());
    project.confined(&grant, &format!("curl -sS http://{}", repeating.address())).ok().says("last: Basic bWU6****");

    let server = Https::start("127.0.0.1");
    project.set("CURL_CA_BUNDLE", server.files.dir.join("cert.pem"));
    let place = format!("127.0.0.1:{}", server.port);
    for grants in [format!("{grant} --network {place}"), format!("--inject TOKEN={place}")] {
        project.confined(&grants, &format!("{CURL} https://{place}/a")).ok();
    }
}
