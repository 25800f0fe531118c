//! A delete needs evidence that it is meant: cut files, renamed keys, `protect` and empty secrets.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, Stack};

use crate::{NOTHING, command, logging, secret_env, with};

fn folder() -> Value {
    json!({"create": "mkdir -p data; echo create >> log", "delete": "rm -r data; echo delete >> log"})
}

#[test]
fn a_file_that_was_cut_short_deletes_nothing_and_an_empty_map_does() {
    let project = Project::default();
    project.apply(&folder()).ok();
    for cut in
        ["resources:", "resources:\n  # it:\n", "resources: ~", "resources:\n  it:", "defaults: {}\n", "", "resour"]
    {
        project.write("wasmcmd.yaml", cut);
        project.wasmcmd("apply").fails("wasmcmd.yaml:");
        assert!(project.has("data"), "{cut:?}");
    }
    project.write("wasmcmd.yaml", "resources: {}");
    project.wasmcmd("apply --yes").ok();
    assert!(!project.has("data"));
}

#[test]
fn a_renamed_key_is_refused_until_it_has_an_alias_and_then_runs_nothing() {
    let project = Project::default();
    project.apply(&folder()).ok();
    project.ran();
    project.declare(&json!({"new": with(&folder(), json!({"timeout": 60}))}));
    project.wasmcmd("plan").fails("add `aliases: [it]`");
    project.wasmcmd("apply").fails("add `aliases: [it]`");
    project.declare(&json!({"new": with(&folder(), json!({"aliases": ["older", "it"]}))}));
    assert_eq!(project.wasmcmd("plan --detailed-exitcode").says("key: \"it\" -> \"new\"").code, Some(2));
    project.wasmcmd("apply").ok().says("1 to save");
    project.wasmcmd("apply").ok().says("No changes.");
    project.declare(&json!({"new": folder()}));
    project.wasmcmd("apply").ok().says("No changes.");
    assert!(project.ran().is_empty() && project.has("data"));
}

#[test]
fn an_alias_keeps_a_generated_name_and_can_have_only_one_owner() {
    let project = Project::default();
    let named = json!({"autoName": true, "create": "echo create >> log", "update": "echo $WASMCMD_NAME >> log"});
    project.declare(&json!({"a": named, "b": logging()}));
    project.wasmcmd("apply").ok();
    let name = project.record()["name"].clone();
    project.ran();
    for (resources, cause) in [
        (json!({"a": named, "c": {"aliases": ["a"]}}), "`a` is also the name or an alias of a"),
        (json!({"c": {"aliases": ["a"]}, "d": {"aliases": ["a"]}}), "an alias of c"),
        (json!({"b": {"aliases": ["a"]}}), "the state has both a and b"),
        (json!({"c": {"aliases": "a"}}), "resources.c.aliases: expected a list"),
    ] {
        project.declare(&resources);
        project.wasmcmd("apply").fails(cause);
    }
    project.declare(&json!({"b": logging(), "c": with(&named, json!({"aliases": ["a"], "stdin": "edited"}))}));
    project.wasmcmd("apply").ok();
    assert_eq!(json!(project.ran()), json!([name]));
}

#[test]
fn under_pulumi_a_renamed_resource_keeps_its_thing_and_a_removed_one_does_not() {
    let stack = Stack::default();
    stack.one(&folder());
    stack.up().ok();
    stack.program(json!({"resources": {"new": command(folder(), json!({}))}}));
    stack.up().ok().says("use the option `aliases`");
    assert!(stack.has("data") && stack.state("it").is_null());
    stack.program(json!({}));
    stack.up().ok();
    assert_eq!(stack.ran(), ["create", "create", "delete"]);
}

#[test]
fn what_is_protected_is_neither_deleted_nor_replaced_until_that_is_lifted() {
    let project = Project::default();
    let protected = with(&logging(), json!({"protect": true}));
    project.apply(&logging()).ok();
    project.declare(&json!({"it": protected}));
    project.wasmcmd("destroy").fails("it is protected");
    project.wasmcmd("apply").ok().says("protect: false -> true");
    assert_eq!(project.ran().len(), 1);

    project
        .apply(&with(&protected, json!({"triggers": [1]})))
        .fails("resources.it.protect: this change would replace it");
    let elsewhere = json!({"type": "remote:Command", "connection": {"host": "127.0.0.1", "port": 1}});
    project.apply(&with(&protected, elsewhere)).fails("would replace it");
    project.declare(&json!({"other": {"create": "echo other >> log"}}));
    project.wasmcmd("apply").fails("it is protected, so nothing was run");
    project.sh("rm wasmcmd.yaml").ok();
    project.wasmcmd("destroy").fails("it is protected");
    assert_eq!(project.ran(), NOTHING);

    project.apply(&with(&protected, json!({"environment": {"V": "2"}}))).ok();
    project.apply(&with(&logging(), json!({"environment": {"V": "2"}}))).ok().says("1 to save");
    project.wasmcmd("destroy").ok();
    assert_eq!(project.ran(), ["update 2", "delete 2"]);
}

#[test]
fn a_replace_with_no_create_is_refused_on_both_front_ends_unless_it_is_decided_to_delete_first() {
    let file = json!({"create": "touch f", "delete": "rm f", "triggers": [1]});
    let (project, stack) = (Project::default(), Stack::default());
    project.apply(&file).ok();
    stack.one(&file);
    stack.up().ok();
    for is_meant in [false, true] {
        let diff = is_meant.then(|| json!([{"rules": {"triggers": "delete-then-create"}}]));
        let edited = with(&file, json!({"triggers": [2], "create": null, "diff": diff}));
        stack.one(&edited);
        for run in [project.apply(&edited), stack.up()] {
            _ = if is_meant { run.ok() } else { run.fails("there is no `create`") };
        }
        assert_eq!([project.has("f"), stack.has("f")], [!is_meant; 2]);
    }
}

#[test]
fn a_secret_that_became_empty_is_refused_and_a_plain_empty_value_is_not() {
    let (mut project, stack) = (Project::default(), Stack::default());
    let password = |value: Value| with(&logging(), json!({"environment": {"V": value}}));
    project.set("PW", "hunter2");
    project.apply(&password(secret_env("PW"))).ok();
    project.set("PW", "");
    project.wasmcmd("apply").fails("environment.V: this secret has become empty");
    project.apply(&password(json!(""))).ok();

    stack.one(&password(json!({"fn::secret": "hunter2"})));
    stack.up().ok();
    stack.one(&password(json!({"fn::secret": ""})));
    stack.up().fails("this secret has become empty");
    stack.one(&password(json!("")));
    stack.up().ok();
    assert_eq!([project.ran(), stack.ran()], [["create hunter2", "update"]; 2]);
}

#[test]
fn what_no_command_could_be_started_with_is_refused_before_it_is_recorded() {
    let (project, long) = (Project::default(), format!(": {}", "x".repeat(128 << 10)));
    for (edit, path) in [
        (json!({"delete": long}), "it.delete"),
        (json!({"read": long}), "it.read"),
        (json!({"updates": {"grow": long}}), "it.updates.grow"),
        (json!({"environment": {"V": long}}), "it.environment.V"),
        (json!({"diff": [{"script": long}]}), "it.diff[0].script"),
    ] {
        let run = project.apply(&with(&logging(), edit)).fails(&format!("{path}: this is over 128 KiB"));
        assert!(run.text.len() < 1000 && project.ran().is_empty(), "{path}");
    }
    project.apply(&with(&logging(), json!({"delete": long[..127 << 10]}))).ok();
    project.wasmcmd("destroy").ok();
}

#[test]
fn a_delete_whose_script_has_gone_says_so_and_how_to_go_on() {
    for delete in ["./gone.sh", "sh gone.sh"] {
        let project = Project::default();
        project.apply(&json!({"delete": delete})).ok();
        project.declare(&json!({}));
        project.wasmcmd("apply --yes").fails("gone.sh, which is not there").says("wasmcmd forget it");
        project.sh("echo 'echo deleted >> log' > gone.sh; chmod +x gone.sh").ok();
        project.wasmcmd("apply --yes").ok();
        assert_eq!(project.ran(), ["deleted"]);
    }
}
