//! The plugin host, the author's tools, and the examples.

use serde_json::{Value, json};
use wasmcmd_tests::servers::free_port;
use wasmcmd_tests::{Project, Run, Started, eventually, guest, repo};

use crate::{logging, puppet, with};

fn plan_with(project: &Project, decider: Value) -> Run {
    if !project.has("wasmcmd.state.json") {
        project.apply(&json!({"create": "echo made"})).ok();
    }
    project.declare(
        &json!({"it": {"create": "echo again", "environment": {"TOKEN": {"$secretEnv": "HOME"}}, "diff": [decider]}}),
    );
    project.wasmcmd("plan --json --save-cases saved")
}

#[test]
fn a_plugin_that_misbehaves_fails_its_own_diff_and_the_host_goes_on() {
    let project = Project::default();
    let cases = [
        ("loop", "ran past its time limit of 0.5 s"),
        ("sleep", "ran past its time limit"),
        ("trap", "the puppet gave up"),
        ("trap", "at puppet::give_up"),
        ("log", "flooded its log"),
        ("print", "flooded its log"),
        ("eat", "ran out of memory at 16 MiB"),
        ("error", "it returned an error: told to fail"),
    ];
    let case = |(mode, cause): (&str, &str)| json!({"settings": {"mode": mode}, "limits": {"timeout": if cause.contains("time") { 0.5 } else { 60.0 }, "memory": "16MiB"}, "expect": {"error": cause}});
    let cases: Vec<Value> = cases.into_iter().map(case).chain([json!({"expect": {"action": "keep"}})]).collect();
    project.write("cases.yaml", json!({"plugin": guest("test/puppet"), "cases": cases}).to_string());
    project.wasmcmd("plugin test").ok().says("9 passed");
}

#[test]
fn a_file_that_is_no_plugin_says_what_it_is_and_what_is_wanted() {
    let project = Project::default();
    project.write("core.wasm", b"\0asm\x01\0\0\0");
    project.write("text.wasm", "hello");
    project.write("cut.wasm", &std::fs::read(guest("rust-team")).unwrap()[..999]);
    for (source, cause) in [
        ("none.wasm".into(), "No such file"),
        ("core.wasm".into(), "found a core WebAssembly module, but a plugin is a component"),
        ("text.wasm".into(), "not WebAssembly"),
        ("cut.wasm".into(), "damaged"),
        (guest("test/stranger"), "it exports [greet], but"),
        (guest("test/foreign-import"), "other:thing/storage"),
    ] {
        project.apply(&with(&logging(), json!({"diff": [{"plugin": source}]}))).fails(cause);
        project.wasmcmd(&format!("plugin inspect {source}")).fails(cause);
    }
    project
        .apply(&json!({"diff": [{"plugin": guest("rust-team"), "sha256": "0".repeat(64)}]}))
        .fails("so it was not run");
    project
        .wasmcmd(&format!("plugin inspect {}", guest("rust-team")))
        .ok()
        .says("wasmcmd:plugin@0.1.0")
        .says("loads:     yes");
    assert!(!project.has("log"));
}

#[test]
fn a_plugin_sees_only_what_it_is_allowed() {
    let mut project = Project::default();
    project.set("PUPPET", "set");
    project.write("data/note", "noted");
    let look = |allow: Value| -> Value {
        let plan =
            plan_with(&project, with(&puppet(json!({"mode": "look", "action": "update"})), json!({"allow": allow})))
                .ok()
                .json();
        serde_json::from_str(plan["resources"][0]["plans"][0]["reason"].as_str().unwrap()).unwrap()
    };
    let closed = look(json!({}));
    assert_eq!(
        closed,
        json!({"file": null, "wrote": false, "variable": null, "hasClock": false, "tokenLength": null, "stdout": "made", "random": look(json!({}))["random"]})
    );
    let open = look(json!({"read": ["data"], "env": ["PUPPET"], "clock": true, "secrets": true}));
    assert_eq!(
        open,
        with(
            &closed,
            json!({"file": "noted", "variable": "set", "hasClock": true, "tokenLength": project.env["HOME"].len()})
        )
    );
}

#[test]
fn a_failed_diff_is_saved_without_secrets_and_replays() {
    let project = Project::default();
    plan_with(&project, puppet(json!({"mode": "error"}))).fails("Saved for `wasmcmd plugin test`");
    assert!(
        project.read("saved/it.cases.yaml").contains("secret-1")
            && !project.read("saved/it.cases.yaml").contains(&project.env["HOME"])
    );
    project
        .wasmcmd(&format!("plugin test saved --plugin {}", guest("test/puppet")))
        .fails("+ error: ")
        .says("told to fail");
}

#[test]
fn the_cache_is_reused_rebuilt_and_bounded() {
    let mut project = Project::default();
    project.set("WASMCMD_CACHE", project.outside("cache"));
    let precompile =
        |project: &Project, name: &str| project.wasmcmd(&format!("plugin precompile {}", guest(name))).ok();
    let entries = |project: &Project| project.sh("ls -i ../outside/cache").stdout;
    precompile(&project, "rust-team");
    let first = entries(&project);
    precompile(&project, "rust-team");
    assert_eq!(entries(&project), first);
    let team = project.sh("ls ../outside/cache/*").stdout.trim().to_string();
    precompile(&project, "rust-semver");
    let cases = format!("plugin test {} --plugin {}", repo("guest-examples/rust/team").display(), guest("rust-team"));
    for damage in [
        format!("cp $(ls ../outside/cache/* | grep -v {team}) {team}"),
        format!("printf broken | dd of={team} bs=1 seek=5000 conv=notrunc"),
        format!(": > {team}"),
    ] {
        project.sh(&damage).ok();
        project.wasmcmd(&cases).ok();
    }
    project.set("WASMCMD_CACHE_SIZE", "1KiB");
    precompile(&project, "c-semver");
    assert_eq!(entries(&project).lines().count(), 1);
    project.set("WASMCMD_CACHE", "/proc/read-only");
    project.wasmcmd(&cases).ok();
}

#[test]
fn semver_passes_the_same_cases_in_every_language() {
    for language in ["rust", "c", "go", "typescript", "python"] {
        let (cases, plugin) = (repo("guest-examples/semver.cases.yaml"), guest(&format!("{language}-semver")));
        Project::default()
            .wasmcmd(&format!("plugin test {} --plugin {plugin}", cases.display()))
            .ok()
            .says("13 passed");
    }
}

#[test]
fn a_default_jco_build_loads_and_its_requests_are_refused() {
    let project = Project::default();
    project.wasmcmd(&format!("plugin inspect {}", guest("test/jco"))).ok().says("wasi:http");
    plan_with(&project, json!({"plugin": guest("test/jco"), "limits": {"timeout": 60}}))
        .ok()
        .says("2 change, request refused");
}

#[test]
fn three_commands_give_a_tested_plugin_in_every_language() {
    let project = Project::default();
    for language in ["rust", "c", "go", "typescript", "python"] {
        project.wasmcmd(&format!("plugin new --lang {language} {language}")).ok();
        // The toolchains keep their caches and registry settings in the real home.
        Run::of(
            project
                .command("wasmcmd")
                .envs(std::env::vars())
                .env("PATH", &project.env["PATH"])
                .args(["plugin", "build", language]),
        )
        .ok();
        project.wasmcmd(&format!("plugin test {language}")).ok().says("4 passed");
    }
    project.wasmcmd("plugin new --lang c go").fails("is not empty");
    project.sh("sed -i 's/action: replace, paths/action: keep, paths/' c/cases.yaml").ok();
    project.wasmcmd("plugin test c").fails("- action: keep\n      + action: replace");
    Run::of(
        project
            .command(wasmcmd_tests::bin_folder().join("wasmcmd"))
            .env("PATH", "/none")
            .args(["plugin", "build", "python"]),
    )
    .fails("pip install componentize-py");
}

fn example(name: &str) -> Project {
    let project = Project::default();
    project
        .sh(&format!(
            "cp -r {}/. .; cp {} plugin.wasm",
            repo("guest-examples").join(name.replace('-', "/")).display(),
            guest(name)
        ))
        .ok();
    project.wasmcmd("plugin test").ok();
    project.wasmcmd("apply").ok();
    project
}

#[test]
fn the_examples_do_what_they_say() {
    let migrations = example("python-migrations");
    migrations
        .sh("echo second > db/002.sql; wasmcmd apply; tail -n 1 out/applied.sql; wc -l < out/applied.sql")
        .ok()
        .says("second\n2\n");
    migrations.sh("echo edited > db/002.sql; wasmcmd apply").fails("db/002.sql has already run");

    let volume = example("go-volume");
    volume.sh("sed -i 's/SIZE_MB: 2, LABEL: scratch/SIZE_MB: 3, LABEL: kept/' wasmcmd.yaml; wasmcmd apply; cat out/*/label; wc -c < out/$(ls out)/disk").ok().says("kept\n3145728");
    volume
        .sh("sed -i 's/SIZE_MB: 3/SIZE_MB: 1/' wasmcmd.yaml; wasmcmd apply; ls out | wc -l")
        .ok()
        .says("can't shrink")
        .says("\n1\n");

    let certificate = example("typescript-certificate");
    let first = certificate.sh("ls out").stdout;
    certificate.wasmcmd("apply").ok().says("No changes.");
    certificate
        .sh("sed -i 's/renewDays: 30/renewDays: 99/' wasmcmd.yaml; wasmcmd apply")
        .ok()
        .says("replace: it expires in 89 days");
    let second = certificate.sh("ls out").stdout;
    assert!(second != first && second.lines().count() == 2);

    example("rust-guard")
        .sh("sed -i 's/ENGINE: 16/ENGINE: 17/' wasmcmd.yaml; wasmcmd apply")
        .fails("database is protected");
}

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
