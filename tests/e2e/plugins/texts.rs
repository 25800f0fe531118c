//! `watchText` and `compare`, on both front ends and in packages.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, Stack};

use crate::{NOTHING, logging, secret_env, with};

const DEPLOY: &str = "kind: Deployment\nspec:\n  replicas: 1\n  selector: {app: web}\n  role: !Ref Admin\n";

fn deployment() -> Value {
    let rules = json!({r#"texts["deploy.yaml"].spec.selector"#: "delete-then-create"});
    with(&logging(), json!({"watchText": ["deploy.yaml"], "compare": {"texts[*]": "yaml"}, "diff": [{"rules": rules}]}))
}

#[test]
fn a_rule_names_a_path_inside_a_document_on_both_front_ends() {
    let (project, stack) = (Project::default(), Stack::default());
    project.declare(&json!({"it": deployment()}));
    stack.one(&deployment());
    let scaled = DEPLOY.replace(": 1", ": 2");
    for (text, ran, shown) in [
        (DEPLOY.to_string(), &["create 1"][..], "1 to create"),
        (format!("\u{feff}# A note\n{DEPLOY}").replace('\n', "\r\n"), &[], "No changes."),
        (scaled.clone(), &["update 1"], r#"texts["deploy.yaml"].spec.replicas: 1 -> 2"#),
        (format!("kind: Role\n---\n{scaled}"), &["update 1"], r#"+ texts["deploy.yaml"][0].kind"#),
        (
            format!("kind: Role\n---\n{scaled}").replace("web", "api"),
            &["delete 1", "create 1"],
            "[1].spec.selector.app",
        ),
        ("{ not yaml".into(), &["update 1"], "+ { not yaml"),
    ] {
        project.write("deploy.yaml", &text);
        project.wasmcmd("apply").ok().says(shown);
        stack.write("deploy.yaml", &text);
        stack.deploy("preview --diff").ok();
        stack.up().ok();
        assert_eq!([project.ran(), stack.ran()], [ran, ran], "{text}");
    }
}

#[test]
fn a_script_decides_on_both_texts_and_an_update_reads_the_old_one() {
    let project = Project::default();
    let script = r#"jq '{action: "update", variables: {BOTH: (.changes[0] | (.before // "") + (.after // ""))}}'"#;
    let update = r#"echo $PLAN_BOTH $(jq -r '.old.inputs.texts["a.txt"]' "$WASMCMD_STATE") >> log"#;
    let inputs = json!({"update": update, "watchText": ["*.txt"], "diff": [{"script": script}]});
    project.write("a.txt", "same\nold\n");
    project.apply(&inputs).ok();
    project.write("a.txt", "same\nnew\n");
    project.apply(&inputs).ok().says("  same\n        - old\n        + new");
    assert_eq!(project.ran(), ["same old same new same old"]);
}

#[test]
fn a_keep_inside_a_text_holds_all_of_it_back() {
    let project = Project::default();
    let rules = json!({"environment.V.kept": "keep", "environment.V.saved": "save", "environment.NOTE": "save"});
    let apply = |document: Value, note: &str| {
        let environment = json!({"V": document.to_string(), "NOTE": note});
        project
            .apply(
                &json!({"environment": environment, "compare": {"environment.V": "json"}, "diff": [{"rules": rules}]}),
            )
            .ok()
    };
    apply(json!({"kept": 1, "saved": 1}), "a");
    apply(json!({"kept": 2, "saved": 2}), "b").says("1 to save");
    apply(json!({"kept": 2, "saved": 2}), "b").says("environment.V.kept: 1 -> 2 (kept back)").says("No changes.");
}

#[test]
fn a_file_that_is_too_large_or_no_text_is_refused_by_name() {
    let project = Project::default();
    let inputs = with(&logging(), json!({"watchText": ["*.sql"]}));
    for (content, cause) in
        [(vec![b'a'; (8 << 20) + 1], "over 8 MiB"), (b"caf\xe9".into(), "not UTF-8"), (b"a\0".into(), "not UTF-8")]
    {
        project.write("bad.sql", content);
        project.apply(&inputs).fails(cause).says("bad.sql").says("watchText");
    }
    ["a.sql", "b.sql", "bad.sql"].iter().for_each(|name| project.write(name, vec![b'a'; 6 << 20]));
    project.apply(&inputs).fails("over 16 MiB together");
    assert_eq!(project.ran(), NOTHING);
    project.write("bad.sql", "");
    project.apply(&inputs).ok();
}

#[test]
fn moving_a_file_between_watch_and_watch_text_runs_nothing() {
    let (project, stack) = (Project::default(), Stack::default());
    let rules = json!([{"rules": {"files[*]": "replace", "texts[*]": "replace"}}]);
    for (key, ran) in [("watch", &["create 1"][..]), ("watchText", &[]), ("watch", &[])] {
        let inputs = with(&logging(), json!({key: ["a.sql"], "diff": rules}));
        [&project, &stack].iter().for_each(|each| each.write("a.sql", "\u{feff}SELECT 1"));
        project.apply(&inputs).ok();
        stack.one(&inputs);
        stack.up().ok();
        assert_eq!([project.ran(), stack.ran()], [ran, ran], "{key}");
    }
    // An edit that comes with the move is not lost.
    project.write("a.sql", "SELECT 2");
    project.apply(&with(&logging(), json!({"watchText": ["a.sql"]}))).ok();
    assert_eq!(project.ran(), ["update 1"]);
}

#[test]
fn a_text_that_holds_a_secret_is_neither_shown_nor_stored() {
    for key in [None, Some("k".repeat(32))] {
        let mut project = Project::default();
        project.set("TOKEN", "hunter2-token");
        key.iter().for_each(|key| project.set("WASMCMD_STATE_KEY", key));
        let inputs =
            with(&logging(), json!({"watchText": ["app.conf"], "credentials": {"TOKEN": secret_env("TOKEN")}}));
        project.write("app.conf", "token = hunter2-token\nport = 1\n");
        project.apply(&inputs).ok();
        project.apply(&inputs).ok().says("No changes.");
        project.write("app.conf", "token = hunter2-token\nport = 2\n");
        project.apply(&inputs).ok().says("[secret] -> [secret]").never_says("hunter2");
        assert!(!project.read("wasmcmd.state.json").contains("hunter2"));
        project.write("app.conf", "token = aHVudGVyMi10b2tlbg==\n");
        let run = project.apply(&inputs);
        _ = if key.is_some() { run.ok() } else { run.fails("app.conf holds a secret") };
        project.wasmcmd("destroy").ok();
    }
    let stack = Stack::default();
    stack.write("app.conf", "token = hunter2-token\n");
    stack.one(&json!({"watchText": ["app.conf"], "environment": {"TOKEN": {"fn::secret": "hunter2-token"}}}));
    stack.deploy("up --diff").ok().never_says("hunter2");
    stack.pulumi("stack export").ok().says("app.conf").never_says("hunter2");
}

#[test]
fn one_comparison_serves_drift_and_identity() {
    let project = Project::default();
    let inputs = |name: &str, trigger: u32| {
        json!({
            "create": "echo 'size: 1' > $(echo $NAME | tr A-Z a-z)", "read": "cat $(echo $NAME | tr A-Z a-z)",
            "delete": "rm $(echo $NAME | tr A-Z a-z)", "environment": {"NAME": name}, "triggers": [trigger],
            "compare": {"environment.NAME": "caseless", "observed": ["yaml", "subset"]},
        })
    };
    project.apply(&inputs("Disk", 1)).ok();
    project.apply(&inputs("DISK", 1)).ok().says("No changes.");
    project.apply(&inputs("DISK", 2)).ok().says("1 to delete-then-create");
    assert!(project.has("disk"));
    // The same holds in the deployment that drops `compare`.
    project.apply(&with(&inputs("diSK", 3), json!({"compare": {"environment.NAME": null}}))).ok();
    assert!(project.has("disk"));
    project.write("disk", "{added: true, size: 1.0}");
    project.wasmcmd("refresh").ok().says("0 drifted");
    project.write("disk", "{added: true, size: 2}");
    project.sh("wasmcmd refresh; wasmcmd plan").ok().says("observed.size: 1 -> 2").never_says("observed.added");
    project.apply(&json!({"compare": {"stdin": "jsno"}})).fails("Did you mean `json`?");
}

#[test]
fn a_package_watches_texts_and_its_user_is_told() {
    let stack = Stack::default();
    let resource = with(&deployment(), json!({"environment": null, "sandbox": {"write": ["."]}}));
    let manifest = json!({"name": "kube", "version": "1.0.0", "resources": {"Manifest": resource}});
    stack.write("kube/wasmcmd.package.yaml", manifest.to_string());
    stack.wasmcmd("package inspect kube").ok().says("store the text of deploy.yaml in the state");
    let resources = json!({"it": {"type": "kube:Manifest"}});
    stack
        .write("wasmcmd.yaml", json!({"packages": {"kube": {"source": "./kube"}}, "resources": resources}).to_string());
    stack.program(json!({"resources": resources}));
    stack.write("deploy.yaml", DEPLOY);
    stack.sh("pulumi plugin install resource wasmcmd 0.2.0 --file $(command -v pulumi-resource-wasmcmd); pulumi package add wasmcmd ./kube").ok();
    for (text, ran) in [
        (DEPLOY.into(), &["create", "create"][..]),
        (format!("{DEPLOY}# A note"), &[]),
        (DEPLOY.replace(": 1", ": 2"), &["update", "update"]),
        (DEPLOY.replace("web", "api"), &["delete", "create", "delete", "create"]),
    ] {
        stack.write("deploy.yaml", &text);
        stack.wasmcmd("apply").ok();
        stack.up().ok();
        assert_eq!(stack.ran(), ran);
    }
}
