//! Odd variables and odd folder names: a command runs, or the error says why not.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;

use serde_json::json;
use wasmcmd_tests::{Project, guest};

use crate::{logging, with};

#[test]
fn a_folders_variable_may_be_empty_relative_or_unset() {
    let script = r#"touch "$TMPDIR/file"; echo made >> log"#;
    for name in ["TMPDIR", "HOME", "XDG_CACHE_HOME", "XDG_CONFIG_HOME", "XDG_RUNTIME_DIR", "RUSTUP_HOME"] {
        for value in [Some(""), Some("../tmp"), None] {
            let mut project = Project::default();
            project.env.remove(name);
            project.env.extend(value.map(|value| (name.into(), value.into())));
            project.declare(&json!({
                "confined": {"create": script},
                "unconfined": {"create": "echo made >> log", "sandbox": {"enabled": false}},
            }));
            project.wasmcmd("apply").ok();
            assert_eq!(project.ran(), ["made", "made"], "{name}={value:?}");
        }
    }
}

#[test]
fn the_doctor_works_with_an_empty_tmpdir() {
    let mut project = Project::default();
    project.set("TMPDIR", "");
    project.wasmcmd("doctor").ok().never_says("not proven");
}

#[test]
fn a_tmpdir_that_does_not_exist_is_named() {
    let mut project = Project::default();
    project.set("TMPDIR", project.outside("missing"));
    project.apply(&logging()).fails("outside/missing").says("Set TMPDIR");
    project.wasmcmd("doctor").fails("outside/missing").says("Set TMPDIR");
    project.sh("mkdir ../outside/missing").ok();
    project.apply(&logging()).ok();
    assert_eq!(project.ran(), ["create 1"]);
}

#[test]
fn a_project_its_policy_and_its_logs_may_lie_in_a_folder_whose_name_is_not_utf8() {
    let mut project = Project::default();
    let latin1 = project.root.path().join(OsStr::from_bytes(b"caf\xe9"));
    project.dir = latin1.join("project");
    let guard = json!({"script": r#"echo '{"action": "abstain"}'"#});
    let policy = json!({"sandbox": {"write": ["project"], "read": ["shared"]}, "diff": [guard]});
    project.write("../policy.yaml", policy.to_string());
    project.write("../shared/note", "shared\n");
    project.write("../private", "private\n");
    project.write("plugin.wasm", std::fs::read(guest("test/puppet")).unwrap());
    project.set("WASMCMD_POLICY", "../policy.yaml");
    project.set("WASMCMD_AUDIT", "../audit");
    project.set("WASMCMD_SAVE_CASES", "saved");

    let base = with(&logging(), json!({"watch": ["*.wasm"], "sandbox": {"read": ["../shared"]}}));
    project.apply(&base).ok();
    project.apply(&with(&base, json!({"update": "cat ../private"}))).fails("Permission denied");
    project.apply(&with(&base, json!({"update": "cat ../shared/note >> log"}))).ok();
    let failing = json!({"plugin": "plugin.wasm", "settings": {"mode": "error"}});
    project.apply(&with(&base, json!({"diff": [failing]}))).fails("Saved for");
    project.wasmcmd("plugin test saved --plugin plugin.wasm").fails("told to fail");
    project.wasmcmd("run -- cat log").ok().says("shared");
    project.wasmcmd("destroy --json").ok();
    assert_eq!(project.ran(), ["create 1", "shared", "delete 1"]);
    assert!(project.read("../audit").contains("\"denial\""));
}
