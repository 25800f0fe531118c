//! Plugins from a web server and from a registry.

use serde_json::{Value, json};
use wasmcmd_tests::servers::{Scripted, free_port};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Started, eventually, guest};

#[test]
fn plugins_come_from_https_and_from_a_registry_by_digest() {
    let (mut project, port) = (Project::default(), free_port());
    let digest = wasmcmd::digest::sha256(std::fs::read(guest("rust-team")).unwrap());
    project.sh("openssl req -x509 -nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256 -subj /CN=localhost -addext subjectAltName=IP:127.0.0.1 \
                -addext basicConstraints=critical,CA:FALSE -keyout key.pem -out cert.pem; htpasswd -Bbc logins ci password").ok();
    let registry = json!({"version": 0.1, "storage": {"filesystem": {"rootdirectory": "store"}}, "auth": {"htpasswd": {"realm": "test", "path": "logins"}},
        "http": {"addr": format!("127.0.0.1:{port}"), "tls": {"certificate": "cert.pem", "key": "key.pem"}}});
    project.write("registry.yaml", registry.to_string());
    let web = free_port();
    let serve = |script: String| {
        Started(project.command("sh").args(["-c", &format!("exec {script} >/dev/null 2>&1")]).spawn().unwrap())
    };
    let servers = [
        serve("docker-registry serve registry.yaml".into()),
        serve(format!("openssl s_server -WWW -accept 127.0.0.1:{web} -cert cert.pem -key key.pem")),
    ];
    eventually("both listen", || {
        [port, web].iter().all(|port| std::net::TcpStream::connect(("127.0.0.1", *port)).is_ok())
    });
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
    project.write(
        "../home/.docker/config.json",
        json!({"auths": {format!("127.0.0.1:{port}"): {"auth": "Y2k6cGFzc3dvcmQ="}}}).to_string(),
    );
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
    project.set("WASMCMD_CACHE", project.outside("1"));
    drop(servers);
    project.sh("rm ../outside/1/*.cwasm").ok();
    project.wasmcmd("apply").ok().says("No changes.");
}

#[test]
fn under_a_policy_a_download_contacts_only_listed_servers_and_a_cached_plugin_none() {
    let plugin = std::fs::read(guest("rust-team")).unwrap();
    let digest = wasmcmd::digest::sha256(&plugin);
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
