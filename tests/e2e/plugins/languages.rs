//! Plugins in each language: the author's tools, and the examples.

use serde_json::json;
use wasmcmd_tests::{Project, Run, guest, repo};

use super::runtime::plan_with;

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
                .env("CARGO_TARGET_DIR", repo("guest-examples/rust/target"))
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
    let volume = example("go-volume");
    volume
        .sh("sed -i 's/SIZE_MB: 2, LABEL: scratch/SIZE_MB: 3, LABEL: kept/' wasmcmd.yaml; wasmcmd apply; \
        cat out/*/label; wc -c < out/$(ls out)/disk")
        .ok()
        .says("kept\n3145728");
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
fn a_migration_runs_once_though_a_later_one_fails() {
    let project = example("python-migrations");
    let insert = |id: u32| format!("INSERT INTO users VALUES ({id});");
    let query = "import sqlite3; print(*sqlite3.connect('out/app.db').execute('SELECT id FROM users'))";
    let users = || project.sh(&format!("python3 -c \"{query}\"")).ok().stdout;
    project.write("db/002.sql", insert(2));
    project.write("db/003.sql", insert(3) + "mistake;");
    project.write("db/004 last.sql", insert(4));
    project.wasmcmd("apply").fails("db/003.sql: near \"mistake\"");
    assert_eq!(users(), "(2,)\n");

    project.write("db/003.sql", insert(3));
    project.write("db/002.sql", insert(5));
    project.wasmcmd("apply").fails("db/002.sql has already run");
    project.write("db/002.sql", insert(2));
    project.wasmcmd("apply").ok().never_says("applied db/002.sql");
    assert_eq!(users(), "(2,) (3,) (4,)\n");
    project.wasmcmd("apply").ok().says("No changes.");
    project.write("db/002.sql", insert(5));
    project.wasmcmd("plan").fails("db/002.sql has already run");
}

#[test]
fn a_python_plugin_imports_what_is_installed_in_its_venv() {
    let project = Project::default();
    project.write("library/pyproject.toml", "[project]\nname = 'verdicts'\nversion = '1'");
    project.write("library/verdicts.py", "REASON = 'from the library'");
    project.sh("wasmcmd plugin new --lang python plugin; python3 -m venv --without-pip plugin/.venv").ok();
    let plugin =
        "import verdicts\nfrom wasmcmd import Plan\ndef diff(old, new): return Plan('update', verdicts.REASON)";
    project.write("plugin/plugin.py", plugin);
    project.write("plugin/cases.yaml", "cases: [{new: {create: a}, expect: {reason: from the library}}]");
    project.wasmcmd("plugin build plugin").fails("No module named 'verdicts'");
    project
        .sh("pip wheel -q --no-index --no-build-isolation ./library
             pip --python plugin/.venv/bin/python install -q --no-index verdicts-*.whl
             wasmcmd plugin build plugin; wasmcmd plugin test plugin")
        .ok()
        .says("1 passed");
}
