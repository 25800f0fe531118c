//! Runs every example of the README and the docs as it is printed, with servers and folders of the
//! test's own in place of the ones that it names.

use serde_json::json;
use wasmcmd_tests::https::Https;
use wasmcmd_tests::s3::S3;
use wasmcmd_tests::servers::Http;
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Project, Stack, guest, repo};

use crate::logging;
use crate::plugins::languages::{build, with_node_modules};

fn page(name: &str) -> String {
    std::fs::read_to_string(repo(name)).unwrap()
}

fn blocks(name: &str) -> Vec<String> {
    page(name).split("```").skip(1).step_by(2).map(|block| block.split_once('\n').unwrap().1.into()).collect()
}

/// All of a page's examples, so that a new one fails here until it is run.
#[track_caller]
fn examples<const N: usize>(name: &str) -> [String; N] {
    blocks(name).try_into().unwrap_or_else(|_| panic!("{name} no longer has {N} examples"))
}

#[track_caller]
fn swapped(text: &str, swaps: &[(&str, &str)]) -> String {
    swaps.iter().fold(text.into(), |text, (from, to)| {
        assert!(text.contains(from), "no `{from}` in:\n{text}");
        text.replace(from, to)
    })
}

/// A file whose one resource has these lines among its inputs.
fn resource_with(lines: &str) -> String {
    format!("resources:\n  it:\n{}", lines.lines().map(|line| format!("    {line}\n")).collect::<String>())
}

#[test]
fn no_other_page_has_an_example_and_every_link_leads_somewhere() {
    let run_here = [
        "ci",
        "command-line",
        "state",
        "deciding",
        "getting-started",
        "migrating",
        "packages",
        "plugins",
        "sandbox",
        "secrets",
        "ssh",
    ];
    let files = repo("docs").read_dir().unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
    let names: Vec<String> = files.filter_map(|file| Some(file.strip_suffix(".md")?.into())).collect();
    for name in names.iter().filter(|name| !run_here.contains(&name.as_str())) {
        let [] = examples(&format!("docs/{name}.md"));
    }
    for name in names.iter().map(|name| format!("docs/{name}.md")).chain(["README.md".into()]) {
        let text = page(&name);
        let links = text.split("](").skip(1).map(|rest| rest.split(')').next().unwrap());
        for link in links.filter(|link| !link.contains("://")) {
            let (path, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if path.is_empty() { repo(&name) } else { repo(&name).with_file_name(path) };
            let has_heading = |text: String| {
                text.lines().any(|line| {
                    line.starts_with('#')
                        && line
                            .trim_start_matches(['#', ' '])
                            .to_lowercase()
                            .replace(' ', "-")
                            .replace([':', '`', '\''], "")
                            == anchor
                })
            };
            assert!(
                target.exists() && (anchor.is_empty() || has_heading(std::fs::read_to_string(&target).unwrap())),
                "{name}: {link}"
            );
        }
    }
}

#[test]
fn generated_pages_are_current() {
    for (schema, name) in [
        ("reference", "reference.md"),
        ("file", "schemas/wasmcmd.schema.json"),
        ("policy", "schemas/policy.schema.json"),
        ("package", "schemas/package.schema.json"),
    ] {
        let printed = Project::default().wasmcmd(&format!("schema {schema}")).stdout;
        assert!(printed == page(&format!("docs/{name}")), "{name} is stale: run `make generated`");
    }
}

#[test]
fn each_message_of_the_troubleshooting_page_is_in_the_source() {
    let source =
        Project::default().sh(&format!("find {} -name '*.rs' -exec cat {{}} +", repo("host").display())).stdout;
    // A long message goes on after a backslash.
    let source: String = source.split("\\\n").map(str::trim_start).collect();
    let text = page("docs/troubleshooting.md");
    let messages: Vec<&str> = text.lines().filter_map(|row| row.strip_prefix("| `")?.split('`').next()).collect();
    let missing: Vec<&str> =
        messages.iter().flat_map(|one| one.split('…')).filter(|words| !source.contains(words)).collect();
    assert!(!messages.is_empty() && missing.is_empty(), "{missing:#?}");
}

/// A stack for which the provider has been installed as the docs say. Any download would fail.
fn with_provider_installed() -> Stack {
    let (mut stack, install) = (Stack::default(), blocks("docs/getting-started.md").remove(0));
    stack.0.set("HTTPS_PROXY", format!("http://127.0.0.1:{}", wasmcmd_tests::servers::free_port()));
    stack.write("Pulumi.yaml", "name: test\nruntime: yaml\n");
    stack.sh(&install).ok();
    stack
}

#[test]
fn packages() {
    let (stack, [commands, resources, tag, cases, file]) = (with_provider_installed(), examples("docs/packages.md"));
    stack.sh(&commands).ok().says("0 failed").says("write ${config.folder} (by default .)");
    stack.write("notes/cases.yaml", cases);
    stack.wasmcmd("package test notes").ok().says("0 failed");
    stack.write("Pulumi.yaml", stack.read("Pulumi.yaml") + &resources);
    stack.up().ok();
    stack.write("todo.txt", "edited");
    stack.deploy("refresh").ok().says("text has drifted");
    stack.up().ok();
    assert_eq!(stack.read("todo.txt"), "Water the plants");

    stack.write("notes/wasmcmd.package.yaml", stack.read("notes/wasmcmd.package.yaml") + &tag);
    stack.wasmcmd("package inspect notes").ok().says("notes:Tag");
    stack.pulumi("install").ok();
    let commit = stack
        .sh("git init -q; git -c user.name=a -c user.email=a@b.test commit -q --allow-empty -m a; git rev-parse HEAD")
        .stdout;
    let release =
        format!("  release: {{ type: notes:Tag, properties: {{ name: v1, commit: '{}' }} }}\n", commit.trim());
    stack.write("Pulumi.yaml", stack.read("Pulumi.yaml") + &release);
    stack.up().ok().never_says("warning: `");
    assert_eq!(stack.sh("git rev-parse v1").stdout, commit);
    stack.deploy("destroy").ok();
    assert!(stack.sh("git tag").stdout.is_empty() && !stack.has("todo.txt"));

    stack.write("wasmcmd.yaml", file);
    stack.wasmcmd("apply").ok();
    assert_eq!(stack.read("todo.txt"), "Hello");
}

#[test]
fn the_readme() {
    let [plugin, file, plan, commands, manifest, resources] = examples("README.md");
    let project = with_node_modules();
    project.write("plugin.ts", plugin);
    build(&project, ".").ok();
    project.write("wasmcmd.yaml", &file);
    project.wasmcmd("apply").ok();
    project.write("wasmcmd.yaml", swapped(&file, &[("GB: 2", "GB: 1")]));
    project.wasmcmd("plan").fails(&plan);

    let stack = with_provider_installed();
    // The demo has a test of its own, and `with_provider_installed` has just run the guide's first example.
    let first_example = blocks("docs/getting-started.md").remove(0);
    let run_in_ci = [page(".ci/run"), page("tests/install/source.sh"), first_example, "make demo".into()].join("\n");
    assert!(!commands.trim().is_empty());
    for command in commands.lines().map(|line| line.split('#').next().unwrap().trim()) {
        // CI may add options. A longer name, such as `make test-install` for `make test`, is another command.
        let runs_it = |line: &str| line == command || line.starts_with(&format!("{command} --"));
        assert!(run_in_ci.lines().map(str::trim).any(runs_it), "CI doesn't run `{command}`");
    }
    stack.write("org/wasmcmd.package.yaml", manifest);
    stack.pulumi("package add wasmcmd ./org").ok();
    stack.write("Pulumi.yaml", stack.read("Pulumi.yaml") + &resources);
    stack.write("wasmcmd.yaml", format!("packages: {{ org: {{ source: ./org }} }}\n{resources}"));
    for [deploy, refresh, destroy] in [
        ["pulumi up -fy", "pulumi refresh -fy", "pulumi destroy -fy"],
        ["wasmcmd apply", "wasmcmd refresh", "wasmcmd destroy"],
    ] {
        stack.sh(deploy).ok();
        stack.write("platform.team", "9");
        stack.sh(refresh).ok().says("seats has drifted: 8 -> 9");
        stack.sh(destroy).ok();
        assert!(!stack.has("platform.team"));
    }
}

#[test]
fn getting_started() {
    let (stack, [_, program, deploy, file, commands, default]) =
        (Stack::uninitialised(), examples("docs/getting-started.md"));
    stack.write("Pulumi.yaml", program);
    stack.sh(&swapped(&deploy, &[("pulumi up", "pulumi up --yes")])).ok();
    assert_eq!(stack.read("platform/about"), "Runs the build farm\n");
    stack.sh(&default).ok();
    stack.deploy("preview --diff").ok().says("REGION");

    let project = Project::default();
    project.write("wasmcmd.yaml", file);
    project.sh(&commands).ok().says("1 to create").says("1 to delete");
    assert!(!project.has("platform"));
}

#[test]
fn deciding() {
    let (project, [mut file, deciders, script, texts, guard]) = (Project::default(), examples("docs/deciding.md"));
    project.write("wasmcmd.yaml", &file);
    project.wasmcmd("apply").ok();
    for (from, to, plan) in [
        ("SIZE: 10", "SIZE: 20", "1 to update"),
        ("NOTE: scratch", "NOTE: logs", "1 to save"),
        ("ZONE: east", "ZONE: west", "1 to replace"),
    ] {
        file = swapped(&file, &[(from, to)]);
        project.write("wasmcmd.yaml", &file);
        project.wasmcmd("apply").ok().says(plan);
    }
    project.write("wasmcmd.yaml", swapped(&file, &[("FORMAT: ext4", "FORMAT: xfs")]));
    project.wasmcmd("apply").fails("1 to refuse");
    project.wasmcmd("destroy").ok();

    project.write("plugins/volume.wasm", std::fs::read(guest("test/puppet")).unwrap());
    project.write("decide.sh", script);
    project.sh("chmod +x decide.sh").ok();
    for (environment, plan) in
        [("SLUG: a", "1 to create"), ("SLUG: b", "1 to replace"), ("SLUG: b, NOTE: c", "1 to save")]
    {
        project.write("wasmcmd.yaml", resource_with(&format!("environment: {{{environment}}}\n{deciders}")));
        project.wasmcmd("apply").ok().says(plan);
    }

    let project = Project::default();
    project.write("wasmcmd.yaml", resource_with(&texts));
    for (spec, plan) in [
        ("{replicas: 1, selector: a}", "1 to create"),
        ("{selector: a, replicas: 1} # A note", "No changes."),
        ("{replicas: 2, selector: a}", "1 to update"),
        ("{replicas: 2, selector: b}", "1 to replace"),
    ] {
        project.write("deploy.yaml", format!("spec: {spec}"));
        project.wasmcmd("apply").ok().says(plan);
    }

    project.write("../outside/policy.yaml", guard);
    let apply = "apply --state other.json --policy ../outside/policy.yaml";
    project.declare(&json!({"it": {"environment": {"DATA_DIR": "data"}}}));
    project.wasmcmd(apply).ok();
    project.declare(&json!({}));
    project.wasmcmd(apply).fails("asked about the delete");
}

#[test]
fn secrets() {
    let (mut project, [file, bound]) = (Project::default(), examples("docs/secrets.md"));
    project.write("wasmcmd.yaml", file);
    project.write("role.sh", "echo $1 $PGPASSWORD $ROLE_PASSWORD >> log");
    project.sh("chmod +x role.sh").ok();
    project
        .sh("export APP_PASSWORD=apps; ADMIN_PASSWORD=first wasmcmd apply; ADMIN_PASSWORD=second wasmcmd destroy")
        .ok();
    assert_eq!(project.ran(), ["create first apps", "delete second apps"]);

    let server = Https::start("127.0.0.1");
    let place = format!("localhost:{}", server.port);
    server.trust(&mut project);
    project.set("GH_TOKEN", Https::TOKEN);
    project.write(
        "wasmcmd.yaml",
        resource_with(&swapped(&bound, &[("api.github.com:443", &place), ("api.github.com", &place)])),
    );
    project.wasmcmd("apply").ok();
    assert_eq!(server.got(), ["GET /orgs/acme Bearer hunter2-real-token"]);
}

#[test]
fn plugins() {
    let (project, [commands, plugin, cases]) = (Project::default(), examples("docs/plugins.md"));
    let (new, rest) = commands.split_once('\n').unwrap();
    project.sh(new).ok();
    project.write("my-plugin/plugin.py", plugin);
    project.write("my-plugin/cases.yaml", cases);
    project.sh(rest).ok().says("2 passed, 0 failed");
}

#[test]
fn the_sandbox() {
    let (mut project, [grants, trial, opening, policy]) = (Project::default(), examples("docs/sandbox.md"));
    project.write("../home/.kube/config", "cluster\n");
    project.set("AWS_REGION", "eu");
    let site = project.outside("");
    let grants = swapped(&grants, &[("/srv/site", &site)]);
    let create = format!("create: (cat ~/.kube/config; echo $AWS_REGION) > {site}page");
    let first = resource_with(&format!("{create}\n{grants}"));
    project.write("wasmcmd.yaml", &first);
    project.wasmcmd("apply").ok();
    assert_eq!(project.read("../outside/page"), "cluster\neu\n");

    project.write("wasmcmd.yaml", resource_with(&format!("create: git config user.name me\n{opening}")));
    project.sh("git init -q; wasmcmd apply").ok();

    // The stand-in proxy answers for the host, so nothing leaves this machine.
    project.set("http_proxy", format!("http://127.0.0.1:{}", Http::on("127.0.0.1:0").port));
    project
        .sh(&swapped(&trial, &[("example.com", "example.test"), (":443", ":80"), ("https:", "http:")]))
        .ok()
        .says("hello")
        .says("refused");

    project.write("wasmcmd.yaml", first);
    project.write("../policy.yaml", policy);
    project.write("../guard.wasm", std::fs::read(guest("rust-guard")).unwrap());
    project.wasmcmd("plan --policy ../policy.yaml").fails("does not allow `localhost:5432`");
    project.declare(&json!({"it": {"sandbox": {"network": ["git.example.com:443"], "env": ["GIT_TOKEN"]}}}));
    project.wasmcmd("plan --policy ../policy.yaml").ok();
}

#[test]
#[ignore = "needs root: the example uses sudo"]
fn ssh() {
    let (mut project, sshd, [file, fetch]) = (Project::default(), Sshd::start(""), examples("docs/ssh.md"));
    project.set("DEPLOY_KEY", sshd.files.read("user"));
    project.write("known_hosts", format!("[127.0.0.1]:{} {}", sshd.port, sshd.files.read("host.pub")));
    project.write("dist/index.html", "page");
    let login =
        format!("127.0.0.1, port: {}, password: '{}', user: {}", sshd.port, USER.password.as_ref().unwrap(), USER.name);
    let swaps = [
        ("web.example.com, user: deploy", &*login),
        ("/srv/site", &sshd.work("site")),
        ("systemctl reload nginx", "id -un"),
        ("/etc/rancher/k3s/k3s.yaml", &sshd.work("site/index.html")),
    ];
    project.write("wasmcmd.yaml", swapped(&(file + &fetch), &swaps));
    project.wasmcmd("apply").ok().says("reload | root");
    assert_eq!([sshd.files.read("work/site/index.html"), project.read("out/kubeconfig")], ["page", "page"]);
}

#[test]
fn migrating() {
    let (mut stack, [link]) = (Stack::default(), examples("docs/migrating.md"));
    stack.0.set("PATH", format!("{}/.local/bin:{}", stack.env["HOME"], stack.env["PATH"]));
    stack.program(json!({"resources": {"it": {"type": "command:local:Command", "properties": logging()}}}));
    stack.sh(&link).ok().says("command:local:Command");
}

#[test]
fn the_command_line() {
    let (project, [file, commands]) = (Project::default(), examples("docs/command-line.md"));
    project.write("create-database.sh", r#"echo '{"host": "db.test", "password": "hunter2"}' > "$WASMCMD_OUTPUT""#);
    project.write("deploy.sh", "echo $REPLICAS $IMAGE $URL >> log");
    project.write("wasmcmd.yaml", file);
    project.sh(&format!("chmod +x *.sh; {commands}")).ok().says("\ndb.test\n").never_says("hunter2");
    assert_eq!(project.ran(), ["5 registry.example.com/app:1.4.2 postgres://app:hunter2@db.test"]);
}

#[test]
fn going_back_to_yesterdays_state() {
    let (project, [steps]) = (Project::default(), examples("docs/state.md"));
    project.apply(&logging()).ok();
    project.wasmcmd("forget it").ok();
    project.sh(&steps).ok().says("No changes.");
    project.wasmcmd("plan --state today.json").ok().says("1 to create");
}

#[test]
fn ci() {
    let (s3, [moving, building]) = (S3::start(), examples("docs/ci.md"));
    let project = s3.runner("writer");
    project.apply(&logging()).ok();
    project.sh(&swapped(&moving, &[("my-bucket", "states")])).ok().says("No changes.");
    project.write("../outside/input", "built");
    project.write("Makefile", "all:\n\tcat ../outside/input > out$(MODE)\n");
    project.sh(&building).ok();
    assert_eq!(project.read("outrelease"), "built");
}
