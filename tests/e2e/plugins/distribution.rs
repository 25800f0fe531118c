//! Plugins from a web server and from a registry.

use serde_json::{Value, json};
use wasmcmd_tests::registry::Registry;
use wasmcmd_tests::servers::{Scripted, free_port};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Started, eventually, guest};

#[test]
fn plugins_come_from_https_and_from_a_registry_by_digest() {
    let (mut project, registry, web) = (Project::default(), Registry::start(), free_port());
    let (port, digest) = (registry.port, wasmcmd::model::digest::sha256(std::fs::read(guest("rust-team")).unwrap()));
    project.sh(&format!("cp {}/*.pem .", registry.files.dir.display())).ok();
    let serve =
        format!("exec openssl s_server -WWW -accept 127.0.0.1:{web} -cert cert.pem -key key.pem >/dev/null 2>&1");
    let web_server = Started(project.command("sh").args(["-c", &serve]).spawn().unwrap());
    eventually("it listens", || std::net::TcpStream::connect(("127.0.0.1", web)).is_ok());
    let blob = |file: &str, kind: &str| {
        format!(r#"{{"mediaType": "{kind}", "digest": "sha256:'$(sum {file})'", "size": '$(wc -c < {file})'}}"#)
    };
    let push = format!(
        r#"cp {} team.wasm; echo {{}} > config; sum() {{ sha256sum $1 | cut -c-64; }}; send() {{ curl -fsS --cacert cert.pem -u ci:password "$@"; }}
        for file in team.wasm config; do
          to=$(send -X POST -o /dev/null -w '%header{{location}}' https://127.0.0.1:{port}/v2/plugins/team/blobs/uploads/)
          send -T $file "$to&digest=sha256:$(sum $file)"
        done
        send -X PUT -H 'Content-Type: application/vnd.oci.image.manifest.v1+json' https://127.0.0.1:{port}/v2/plugins/team/manifests/1 \
          -d '{{"schemaVersion": 2, "config": {}, "layers": [{}]}}'"#,
        guest("rust-team"),
        blob("config", "application/vnd.wasm.config.v0+json"),
        blob("team.wasm", "application/wasm")
    );
    project.sh(&push).ok();
    project.set("SSL_CERT_FILE", project.dir.join("cert.pem"));
    let sources = [format!("oci://127.0.0.1:{port}/plugins/team:1"), format!("https://127.0.0.1:{web}/team.wasm")];
    project.apply(&json!({"diff": [{"plugin": sources[0]}]})).fails("docker login");
    registry.log_in(&project);
    for (index, source) in sources.iter().enumerate() {
        project.set("WASMCMD_CACHE", project.outside(&index.to_string()));
        project.apply(&json!({"diff": [{"plugin": source}]})).fails(&format!("sha256: {digest}"));
        project.apply(&json!({"diff": [{"plugin": source, "sha256": "1".repeat(64)}]})).fails("so it was not run");
        project.apply(&json!({"diff": [{"plugin": source, "sha256": digest}]})).ok();
    }
    for (source, port) in sources.iter().zip([port, web]) {
        let mut plan = |policy: &str| {
            project.set("WASMCMD_CACHE", project.outside(&format!("under-policy-{port}")));
            project.write("../policy.yaml", policy);
            project.declare(&json!({"it": {"diff": [{"plugin": source, "sha256": digest}]}}));
            project.wasmcmd("plan --policy ../policy.yaml")
        };
        let by_digest = format!("plugins:\n  sha256: ['{digest}']\n");
        let refusal = plan(&by_digest).fails(&format!("does not allow a download from 127.0.0.1:{port}"));
        plan(&format!("{by_digest}{}", refusal.text.lines().last().unwrap())).ok();
    }
    project.sh("wasmcmd package new notes; tar -czf notes.tar.gz notes").ok();
    let packed = wasmcmd::model::digest::sha256(std::fs::read(project.dir.join("notes.tar.gz")).unwrap());
    let notes = json!({"source": format!("https://127.0.0.1:{web}/notes.tar.gz"), "sha256": packed});
    let resources = json!({"it": {"type": "notes:Note", "properties": {"name": "a"}}});
    project.write("notes.yaml", json!({"packages": {"notes": notes}, "resources": resources}).to_string());
    project.wasmcmd("apply -f notes.yaml --state notes.json").ok().says("1 to create");

    project.set("WASMCMD_CACHE", project.outside("1"));
    drop((registry, web_server));
    project.sh("rm ../outside/1/*.cwasm").ok();
    project.wasmcmd("apply").ok().says("No changes.");
}

#[test]
fn under_a_policy_a_download_contacts_only_listed_servers_and_a_cached_plugin_none() {
    let plugin = std::fs::read(guest("rust-team")).unwrap();
    let digest = wasmcmd::model::digest::sha256(&plugin);
    let storage = Scripted::start(move |_| Scripted::response("200 OK", &plugin));
    let tokens = Scripted::start(|_| Scripted::response("200 OK", r#"{"token": "granted"}"#));
    let challenge = format!("401 No\r\nWWW-Authenticate: Bearer realm=\"http://{}/\",scope=\"pull\"", tokens.address());
    let redirect = format!("307 Moved\r\nLocation: //{}/blob", storage.address());
    let registry = Scripted::start(move |head| match head {
        _ if !head.contains("bearer granted") => Scripted::response(&challenge, ""),
        _ if head.contains("/manifests/") => Scripted::response("200 OK", r#"{"layers": [{"digest": "layer"}]}"#),
        _ => Scripted::response(&redirect, ""),
    });
    let mut project = Project::default();
    project.set("WASMCMD_CACHE", project.outside("cache"));
    let source = format!("oci://{}/team:1", registry.address());
    project.declare(&json!({"it": {"diff": [{"plugin": source, "sha256": digest}]}}));
    let plan = |sources: &[String]| {
        project.write("../policy.yaml", json!({"plugins": {"sha256": [digest], "sources": sources}}).to_string());
        project.wasmcmd("plan --policy ../policy.yaml")
    };

    let mut sources = Vec::new();
    for next in [&registry, &tokens, &storage] {
        plan(&sources).fails(&format!("a download from {}", next.address())).says("`plugins.sources`");
        assert_eq!(next.count(), 0);
        sources.push(next.address());
    }
    plan(&sources).ok();
    assert!(tokens.heads.lock().unwrap()[0].starts_with("get /?scope=pull "));
    assert!(!storage.heads.lock().unwrap()[0].contains("authorization"));

    let contacts = registry.count();
    plan(&[]).ok();
    project.sh("rm ../outside/cache/*.cwasm").ok();
    plan(&[]).ok();
    assert_eq!(registry.count(), contacts);
}

#[test]
fn each_kind_of_token_in_dockers_configuration_logs_in() {
    let plugin = std::fs::read(guest("rust-team")).unwrap();
    let digest = wasmcmd::model::digest::sha256(&plugin);
    let tokens = Scripted::start(|request| {
        match request.starts_with("post") && request.contains("grant_type=refresh_token") && request.ends_with("=right")
        {
            true => Scripted::response("200 OK", r#"{"access_token": "granted"}"#),
            false => Scripted::response("401 No", ""),
        }
    });
    let challenge = format!("401 No\r\nWWW-Authenticate: Bearer realm=\"http://{}/\",scope=\"pull\"", tokens.address());
    let registry = Scripted::start(move |head| match head {
        _ if !head.contains("bearer granted") => Scripted::response(&challenge, ""),
        _ if head.contains("/manifests/") => Scripted::response("200 OK", r#"{"layers": [{"digest": "layer"}]}"#),
        _ => Scripted::response("200 OK", &plugin),
    });
    let entry = |login: Value| json!({"auths": {registry.address(): login}});
    for (config, is_right) in [
        (entry(json!({"auth": "MDAwMDo=", "identitytoken": "right"})), true),
        (entry(json!({"identitytoken": "wrong"})), false),
        (entry(json!({"registrytoken": "granted"})), true),
        (json!({"credsStore": "test"}), true),
        (crate::with(&entry(json!({"auth": "MDAwMDo=", "identitytoken": "right"})), json!({"credsStore": ""})), true),
    ] {
        let mut project = Project::default();
        project.set("WASMCMD_CACHE", project.outside("cache"));
        project.set("PATH", format!("{}:{}", project.outside(""), project.env["PATH"]));
        project.write("../home/.docker/config.json", config.to_string());
        let helper = "#!/bin/sh\ncat >/dev/null; echo '{\"Username\": \"<token>\", \"Secret\": \"right\"}'";
        project.write("../outside/docker-credential-test", helper);
        project.sh("chmod +x ../outside/docker-*").ok();
        let source = format!("oci://{}/team:1", registry.address());
        let run = project.apply(&json!({"diff": [{"plugin": source, "sha256": digest}]}));
        _ = if is_right { run.ok() } else { run.fails("docker login") };
    }
}

#[test]
fn what_is_pushed_has_the_cncf_layout_and_an_index_of_it_is_pulled() {
    let (mut project, registry) = (Project::default(), Registry::start());
    registry.trust(&mut project);
    registry.log_in(&project);
    let place = format!("127.0.0.1:{}", registry.port);
    project.wasmcmd(&format!("plugin push {} oci://{place}/team:1", guest("rust-team"))).ok();
    let curl = |path: &str, more: &str| {
        let accept = "-H 'Accept: application/vnd.oci.image.manifest.v1+json'";
        project
            .sh(&format!(
                "curl -fsS -u ci:password --cacert $SSL_CERT_FILE {accept} https://{place}/v2/team/{path} {more}"
            ))
            .ok()
    };
    let fetched = curl("manifests/1", "");
    let manifest = fetched.json();
    let config = curl(&format!("blobs/{}", manifest["config"]["digest"].as_str().unwrap()), "").json();
    assert_eq!(manifest["config"]["mediaType"], "application/vnd.wasm.config.v0+json");
    assert_eq!(manifest["layers"][0]["mediaType"], "application/wasm");
    assert_eq!(manifest["layers"][0]["annotations"]["org.opencontainers.image.title"], "plugin.wasm");
    assert_eq!(
        [&config["architecture"], &config["os"], &config["component"]["exports"][0]],
        ["wasm", "wasip2", "diff"]
    );
    assert_eq!(config["layerDigests"], json!([manifest["layers"][0]["digest"]]));

    let kind = "application/vnd.oci.image.index.v1+json";
    let entry = json!({
        "mediaType": manifest["mediaType"], "digest": registry.manifest_digest("team", "1"), "size": fetched.stdout.len(),
        "platform": {"architecture": "wasm", "os": "wasip2"},
    });
    curl(
        "manifests/all",
        &format!(
            "-X PUT -H 'Content-Type: {kind}' -d '{}'",
            json!({"schemaVersion": 2, "mediaType": kind, "manifests": [entry]})
        ),
    );
    project.wasmcmd(&format!("plugin inspect oci://{place}/team:all")).ok().says("loads:     yes");
}

#[test]
fn a_registry_that_refuses_the_media_type_gets_an_image_and_its_own_error_is_shown() {
    let registry = Scripted::start(|head| match head {
        _ if head.starts_with("post") => Scripted::response("202 Accepted\r\nLocation: /upload", ""),
        _ if head.contains("manifests/taken") => {
            Scripted::response("400 Bad Request", r#"{"errors": [{"message": "this tag is immutable"}]}"#)
        }
        _ if head.contains("/manifests/") && head.contains("vnd.wasm") => Scripted::response("400 Bad Request", ""),
        _ => Scripted::response("201 Created", ""),
    });
    let push = |tag: &str| {
        Project::default().wasmcmd(&format!(
            "plugin push {} oci://{}/team:{tag}",
            guest("rust-team"),
            registry.address()
        ))
    };
    push("1").ok();
    push("taken").fails("400 Bad Request: this tag is immutable");
}

#[test]
fn a_server_that_a_registry_redirects_to_is_not_given_its_login() {
    let tokens = Scripted::start(|_| Scripted::response("200 OK", r#"{"token": "granted"}"#));
    let challenge = format!("401 No\r\nWWW-Authenticate: Bearer realm=\"http://{}/\"", tokens.address());
    let other = Scripted::start(move |_| Scripted::response(&challenge, ""));
    let redirect = format!("302 Moved\r\nLocation: http://{}/", other.address());
    let (registry, mut project) = (Scripted::start(move |_| Scripted::response(&redirect, "")), Project::default());
    project.set("WASMCMD_CACHE", project.outside("cache"));
    project
        .write("../home/.docker/config.json", json!({"auths": {registry.address(): {"auth": "bWU6cHc="}}}).to_string());
    let source = format!("oci://{}/team:1", registry.address());
    project.apply(&json!({"diff": [{"plugin": source, "sha256": "0".repeat(64)}]})).fails("401");
    assert_eq!((other.count(), tokens.count()), (1, 0));
}

fn copy_of(sshd: &Sshd, server: &Scripted, path: &str) -> Value {
    json!({
        "type": "remote:CopyToRemote",
        "connection": sshd.connection(),
        "source": {"uri": format!("http://{}/{path}", server.address())},
        "remotePath": sshd.work("page"),
    })
}

#[test]
fn a_copy_downloads_only_where_a_policy_opens_the_network_and_is_not_told_of_docker() {
    let (sshd, project) = (Sshd::start(""), Project::default());
    let page = "long".repeat(100_000);
    let served = page.clone();
    let server = Scripted::start(move |head| match head.split(' ').nth(1).unwrap() {
        "/old/page" => Scripted::response("302 Moved\r\nLocation: ../page", ""),
        "/circle" => Scripted::response("302 Moved\r\nLocation: /circle", ""),
        "/page" => Scripted::response("200 OK", &served),
        _ => Scripted::response("403 Forbidden", ""),
    });
    let apply = |network: Value| {
        let policy = json!({"sandbox": {"network": network}, "ssh": {"hosts": ["127.0.0.1:*"], "unconfined": true}});
        project.write("../policy.yaml", policy.to_string());
        project.declare(&json!({"it": copy_of(&sshd, &server, "old/page")}));
        project.wasmcmd("apply --policy ../policy.yaml")
    };
    apply(json!([])).fails("`sandbox.network`");
    assert_eq!(server.count(), 0);
    apply(json!(["*"])).ok();
    assert!(sshd.files.read("work/page") == page);
    project.apply(&copy_of(&sshd, &server, "private")).fails("403").never_says("docker");
    project.apply(&copy_of(&sshd, &server, "circle")).fails("redirected over 10 times");
}

#[test]
fn timeout_ends_a_download_that_stalls() {
    let (sshd, project, server) = (Sshd::start(""), Project::default(), Scripted::stalling());
    let plugin = json!({"plugin": format!("oci://{}/team:1", server.address()), "sha256": "2".repeat(64)});
    for inputs in [json!({"diff": [plugin]}), copy_of(&sshd, &server, "page")] {
        project.apply(&crate::with(&inputs, json!({"timeout": 2}))).fails("timed out after 2 s (`timeout`)");
    }
    assert_eq!(project.sh("ls -A ../tmp").stdout, "");
}
