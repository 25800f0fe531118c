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

/// The toolchains keep their caches and registry settings in the real home.
pub fn build(project: &Project, folder: &str) -> Run {
    let mut command = project.command("wasmcmd");
    command.envs(std::env::vars()).env("PATH", &project.env["PATH"]);
    Run::of(command.env("CARGO_TARGET_DIR", repo("guest-examples/rust/target")).args(["plugin", "build", folder]))
}

/// A project whose TypeScript plugins take the tests' own tools.
pub fn with_node_modules() -> Project {
    let project = Project::default();
    std::os::unix::fs::symlink(repo("tests/tools/node_modules"), project.dir.join("node_modules")).unwrap();
    project
}

/// Each plugin gives as its reason both texts of `a.txt`, and then, in a language that has files, the text of `db/a`.
#[test]
fn every_language_gets_both_texts_and_the_files_of_a_case() {
    let project = with_node_modules();
    let go = r#"package main
        import "os"
        func Diff(_, _ Snapshot) (Plan, error) {
            file, err := os.ReadFile("db/a")
            return Plan{Action: Update, Reason: Changes()[0].Before.Text + Changes()[0].After.Text + string(file)}, err
        }"#;
    let rust = r#"mod wasmcmd; use wasmcmd::*;
        fn diff(_: Snapshot, _: Snapshot) -> Result<Plan, String> {
            let Change { before: Some(Value::Text(old)), after: Some(Value::Text(new)), .. } = context::changes().remove(0)
                else { panic!() };
            Ok(Plan::new(Action::Update, old + &new + &std::fs::read_to_string("db/a").unwrap()))
        }"#;
    let python = "from wasmcmd import Plan, changes\ndef diff(old, new):\n \
        return Plan('update', changes()[0].before + changes()[0].after + open('db/a').read())";
    let typescript = "import { changes, plugin } from './wasmcmd';
        export const diff = plugin(() => ({ action: 'update', reason: String(changes()[0].before) + String(changes()[0].after) + 'file' }));";
    let c = r#"#include <stdio.h>
        #include "wasmcmd.h"
        Plan plugin_diff(Snapshot old, Snapshot next) {
          (void)old, (void)next;
          char file[9] = {0};
          fread(file, 1, 8, fopen("db/a", "r"));
          Text before = wasmcmd_changes().items[0].before.text, after = wasmcmd_changes().items[0].after.text;
          Text reason = text_format("%.*s%.*s%s", (int)before.length, before.bytes, (int)after.length, after.bytes, file);
          return (Plan){.action = UPDATE, .reason = reason};
        }"#;
    for (language, file, source) in [
        ("go", "plugin.go", go),
        ("rust", "src/lib.rs", rust),
        ("python", "plugin.py", python),
        ("typescript", "plugin.ts", typescript),
        ("c", "plugin.c", c),
    ] {
        project.wasmcmd(&format!("plugin new --lang {language} {language}")).ok();
        project.write(&format!("{language}/{file}"), source);
        build(&project, language).ok();
        let case = json!({
            "old": {"texts": {"a.txt": "old "}}, "new": {"texts": {"a.txt": "new "}},
            "allow": {"read": ["db"]}, "files": {"db/a": "file"}, "expect": {"reason": "old new file"},
        });
        project.write(&format!("{language}/cases.yaml"), json!({"cases": [case]}).to_string());
        project.wasmcmd(&format!("plugin test {language}")).ok().says("1 passed");
    }
}

#[test]
fn one_source_builds_to_one_digest_wherever_it_lies() {
    let project = with_node_modules();
    for language in ["c", "go", "typescript"] {
        let [here, there] = [language.to_string(), format!("deeper/{language}")].map(|folder| {
            project.wasmcmd(&format!("plugin new --lang {language} {folder}")).ok();
            build(&project, &folder).ok();
            project.sh(&format!("sha256sum < {folder}/plugin.wasm")).stdout
        });
        assert_eq!(here, there, "{language}");
    }
}

#[test]
fn two_rust_plugins_of_one_name_stay_apart_in_a_shared_target_folder() {
    let project = Project::default();
    for folder in ["edited", "new", "same"] {
        project.wasmcmd(&format!("plugin new --lang rust {folder}")).ok();
    }
    project.sh("sed -i 's/be renamed/be called that/' edited/src/lib.rs").ok();
    let [edited, new, same] = ["edited", "new", "same"].map(|folder| {
        build(&project, folder).ok();
        project.sh(&format!("sha256sum < {folder}/plugin.wasm")).stdout
    });
    assert_ne!(edited, new);
    assert_eq!(new, same);
}

#[test]
fn a_typescript_error_names_its_source_line_and_console_is_the_log() {
    let project = with_node_modules();
    project.wasmcmd("plugin new --lang typescript plugin").ok();
    project.write(
        "plugin/checks.ts",
        "import { parse } from 'yaml';\n\nexport function check(): never {\n  throw new Error(parse('no good'));\n}",
    );
    let plugin =
        "import { check } from './checks';\nimport { plugin } from './wasmcmd';\nexport const diff = plugin(() => {
        console.warn('look', { at: 1 });\n return check();\n});";
    project.write("plugin/plugin.ts", plugin);
    build(&project, "plugin").ok();
    project
        .wasmcmd("plugin test plugin")
        .fails("Error: no good")
        .says("check (checks.ts:4)")
        .says("(plugin.ts:5)")
        .says(r#"look {"at":1}"#);
}

#[test]
fn three_commands_give_a_tested_plugin_in_every_language() {
    let project = Project::default();
    for language in ["rust", "c", "go", "typescript", "python"] {
        project.wasmcmd(&format!("plugin new --lang {language} {language}")).ok();
        build(&project, language).ok();
        project.wasmcmd(&format!("plugin test {language}")).ok().says("5 passed");
    }
    project.wasmcmd("plugin new --lang c go").fails("is not empty");
    project.sh("sed -i 's/action: replace, paths/action: keep, paths/' c/cases.yaml").ok();
    project
        .wasmcmd("plugin test c")
        .fails("- action: keep\n      + action: replace")
        .says("replace: it can't be renamed");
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
            repo("guest-examples").join(name.replacen('-', "/", 1)).display(),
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

    let compose = example("typescript-compose");
    compose.sh("sed -i 's/1.27/1.28/' compose.yaml; wasmcmd apply").ok().says("--remove-orphans -- web\n");
    compose.sh("sed -i '$d' compose.yaml; wasmcmd apply").fails("the volume data would be lost");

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
    project.wasmcmd("plugin build plugin").fails("No module named 'verdicts'").never_says("pure Python");
    project.sh("cd plugin/.venv/lib/*/site-packages; mkdir fast-1.dist-info; echo fast/core.so,, > fast-1.dist-info/RECORD").ok();
    project.wasmcmd("plugin build plugin").fails("Only pure Python builds, and these have native code: fast");
    project.sh("rm -r plugin/.venv/lib/*/site-packages/fast-1.dist-info").ok();
    project
        .sh("pip wheel -q --no-index --no-build-isolation ./library
             pip --python plugin/.venv/bin/python install -q --no-index verdicts-*.whl
             wasmcmd plugin build plugin; wasmcmd plugin test plugin")
        .ok()
        .says("1 passed");
}
