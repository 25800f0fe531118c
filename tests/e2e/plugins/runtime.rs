//! The plugin host: what a plugin may do, how it fails, and its cache.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, Run, guest, repo};

use crate::{logging, puppet, with};

pub fn plan_with(project: &Project, decider: Value) -> Run {
    if !project.has("wasmcmd.state.json") {
        project.apply(&json!({"create": "echo made"})).ok();
    }
    project.declare(
        &json!({"it": {"create": "echo again", "environment": {"TOKEN": {"$secretEnv": "HOME"}}, "diff": [decider]}}),
    );
    project.wasmcmd("plan --json --save-cases saved")
}

/// Writes the puppet with enough padding to get the baseline compiler, and returns its path.
pub fn large_puppet(project: &Project) -> &'static str {
    // A custom section of 1 MiB, with no name.
    let padding = [&[0, 0x80, 0x80, 0x40][..], &vec![0; 1 << 20]].concat();
    project.write("large.wasm", [std::fs::read(guest("test/puppet")).unwrap(), padding].concat());
    "large.wasm"
}

#[test]
fn a_plugin_that_misbehaves_fails_its_own_diff_and_the_host_goes_on() {
    let project = Project::default();
    // Those that exhaust baseline code come last, since optimised code then takes its place.
    let cases = [
        ("trap", "the puppet gave up"),
        ("trap", "at puppet::give_up"),
        ("log", "flooded its log"),
        ("print", "flooded its log"),
        ("eat", "ran out of memory at 16 MiB"),
        ("error", "it returned an error: told to fail"),
        ("loop", "ran past its time limit of 0.5 s"),
        ("sleep", "ran past its time limit"),
        ("recurse", "call stack exhausted"),
    ];
    let case = |(mode, cause): (&str, &str)| {
        json!({
            "settings": {"mode": mode},
            "limits": {"timeout": if cause.contains("time") { 0.5 } else { 60.0 }, "memory": "16MiB"},
            "expect": {"error": cause},
        })
    };
    let cases: Vec<Value> = cases.into_iter().map(case).chain([json!({"expect": {"action": "keep"}})]).collect();
    for plugin in [&guest("test/puppet"), large_puppet(&project)] {
        project.write("cases.yaml", json!({"plugin": plugin, "cases": cases}).to_string());
        project.wasmcmd("plugin test").ok().says("10 passed");
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_large_plugin_is_optimised_only_on_request_or_when_it_runs_out() {
    let mut project = Project::default();
    let plugin = large_puppet(&project);
    project.set("WASMCMD_CACHE", project.outside("cache"));
    let entries_after = |script: &str| {
        project.sh(script);
        project.sh("ls ../outside/cache/*.cwasm").ok().stdout.lines().count()
    };
    let (start_afresh, precompile) = ("rm -r ../outside/cache", format!("wasmcmd plugin precompile {plugin}"));
    let plan =
        |mode: &str| plan_with(&project, json!({"plugin": plugin, "settings": {"mode": mode, "action": "save"}}));
    plan("").ok().says("the puppet saw");
    assert_eq!([entries_after("true"), entries_after(&precompile)], [1, 2]);

    assert_eq!(entries_after(&format!("{start_afresh}; {precompile}")), 1);
    plan("").ok();
    assert_eq!(entries_after("true"), 1);

    project.sh(start_afresh).ok();
    plan("recurse").fails("call stack exhausted");
    assert_eq!(entries_after("true"), 2);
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
        json!({
            "file": null,
            "wrote": false,
            "variable": null,
            "hasClock": false,
            "tokenLength": null,
            "stdout": "made",
            "random": look(json!({}))["random"],
        })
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
fn a_saved_case_holds_the_files_that_its_plugin_may_read() {
    let project = Project::default();
    project.write("data/note", "kept in the case");
    project.write("data/.env", "hidden");
    let looking = puppet(json!({"mode": "look", "action": "update", "commands": ["missing"]}));
    plan_with(&project, with(&looking, json!({"allow": {"read": ["data"]}}))).fails("without 1 files that are hidden");
    project.sh("rm -r data").ok();
    let mut saved: Value = serde_json::from_str(&project.read("saved/it.cases.yaml")).unwrap();
    assert_eq!(saved["cases"][0]["files"], json!({"data/note": "kept in the case"}));
    saved["cases"][0] =
        with(&saved["cases"][0], json!({"settings": {"commands": null}, "expect": {"reason": "kept in the case"}}));
    project.write("saved/it.cases.yaml", saved.to_string());
    project.wasmcmd(&format!("plugin test saved --plugin {}", guest("test/puppet"))).ok().says("1 passed");
    project.write("saved/it.cases.yaml", "cases: [{files: {../out: a}}]");
    project.wasmcmd("plugin test saved").fails("leaves the case's folder");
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
    assert_eq!(first.lines().count(), 1);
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
