//! Plugins from a web server and from a registry.

use serde_json::json;
use wasmcmd_tests::servers::free_port;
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
    drop(servers);
    project.sh("rm ../outside/1/*.cwasm").ok();
    project.wasmcmd("apply").ok().says("No changes.");
}
