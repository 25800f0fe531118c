//! Plugins in each language: the author's tools, and the examples.

use serde_json::json;
use wasmcmd_tests::{Project, Run, guest, repo};

use crate::plugins::plan_with;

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
