//! A delete that wasn't meant: a cut file, another file's state, an import, and safeguards that weren't applied.

use serde_json::json;
use wasmcmd_tests::{Project, Run};

use super::{Yard, folder, package, packaged};
use crate::{NOTHING, secret_env, with};

const FILE: &str = "\
resources:
  a:
    create: mkdir -p data/a
    delete: rm -r data/a
    triggers:
      - 1
      - 2
  b:
    type: k:Db
    properties:
      name: b
      kind: fast
  c:
    create: mkdir -p data/c
    delete: rm -r data/c
    name: c
  d:
    diff: [{ rules: { create: replace, files: replace } }]
    delete: rm -r data/d
    create: |
      mkdir -p data/d
      true
    watch:
      - whole.yaml
      - k/*
packages:
  k:
    source: k
    config:
      host: there
";

/// Runs wasmcmd at a terminal, and types `answer`.
fn at_a_terminal(project: &Project, arguments: &str, answer: &str) -> Run {
    project.sh(&format!("echo {answer} | script -qec 'wasmcmd {arguments}' /dev/null"))
}

#[test]
fn a_file_that_is_cut_at_any_line_deletes_nothing_unconfirmed() {
    let mut yard = Yard::new(false);
    yard.add(&package("k"));
    yard.write("whole.yaml", FILE);
    let (resources, packages) = FILE.split_at(FILE.find("packages:").unwrap());
    for file in [FILE.to_string(), format!("{packages}{resources}")] {
        yard.write("wasmcmd.yaml", &file);
        yard.wasmcmd("apply").ok();
        yard.fill();
        yard.sh("cp wasmcmd.state.json whole.json").ok();
        for (end, _) in file.match_indices('\n') {
            yard.write("wasmcmd.yaml", &file[..end]);
            yard.sh("cp whole.json wasmcmd.state.json").ok();
            let run = yard.wasmcmd("apply");
            assert_eq!(yard.things(), ["a+", "b+", "c+", "d+"], "{}\n{}", &file[..end], run.text);
        }
    }
}

#[test]
fn without_a_terminal_only_what_has_left_the_file_needs_yes() {
    let mut yard = Yard::new(false);
    yard.add(&package("k"));
    let fast = with(&packaged("k:Blind", "b"), json!({"properties": {"kind": "fast"}}));
    let triggered = with(&folder("a"), json!({"triggers": [1]}));
    for (before, after) in [
        (triggered.clone(), json!({})),
        (triggered.clone(), json!({"it": folder("a")})),
        (fast.clone(), json!({"it": packaged("k:Blind", "b")})),
        (fast, json!({"it": folder("b")})),
    ] {
        for confirmed in ["apply --yes", "apply --plan plan.json"] {
            yard.begin_with(json!({"it": before}));
            yard.declare(&with(&after, json!({"first": {"create": "echo first >> data/log"}})));
            yard.wasmcmd("apply").fails("add --yes").says("Nothing was run");
            assert_eq!(yard.ran(), NOTHING);
            yard.wasmcmd("plan --out plan.json").ok();
            yard.wasmcmd(confirmed).ok();
            assert!(yard.ran().iter().any(|step| step.starts_with("delete")));
            yard.wasmcmd("destroy").ok();
        }
    }
    yard.begin_with(json!({"it": triggered, "harmless": {"create": "true"}}));
    yard.declare(&json!({"it": with(&triggered, json!({"triggers": [2]}))}));
    yard.wasmcmd("apply").ok();
    assert_eq!(yard.ran(), ["delete a", "create a"]);
}

#[test]
fn at_a_terminal_every_delete_is_asked_about() {
    let yard = Yard::new(false);
    for (arguments, resources) in [("apply", json!({})), ("apply", json!({"it": folder("b")})), ("destroy", json!({}))]
    {
        yard.begin_with(json!({"it": folder("a")}));
        yard.declare(&resources);
        for no in ["n", ""] {
            at_a_terminal(&yard, arguments, no).fails("not confirmed").says("Go on? [y/N]");
        }
        assert_eq!(yard.things(), ["a+"]);
        at_a_terminal(&yard, arguments, "y").ok();
        assert!(!yard.has("data/a"));
    }
    yard.declare(&json!({"it": folder("a")}));
    at_a_terminal(&yard, "apply", "n").ok().never_says("Go on?");
    at_a_terminal(&yard, "destroy --yes", "n").ok().never_says("Go on?");
    assert_eq!(yard.things(), NOTHING);
}

#[test]
fn the_state_of_another_file_is_refused_until_it_is_adopted() {
    let yard = Yard::new(false);
    yard.sh("mkdir .git").ok();
    yard.write("prod.yaml", json!({"resources": {"it": folder("a")}}).to_string());
    yard.wasmcmd("apply -f prod.yaml --state prod.json").ok();
    for other in ["dev.yaml", "other/prod.yaml"] {
        yard.write(other, "resources: {}");
        for command in ["plan", "apply --yes", "destroy --yes", "refresh"] {
            let run = yard.wasmcmd(&format!("{command} -f {other} --state prod.json"));
            run.fails(&format!("holds the resources of prod.yaml, not of {other}")).says("--adopt-state");
        }
    }
    yard.sh("mv prod.yaml live.yaml").ok();
    yard.wasmcmd("apply -f live.yaml --state prod.json --adopt-state").ok().says("No changes.");
    yard.wasmcmd("plan -f live.yaml --state prod.json").ok();

    yard.sh("sed 's/\"default\"/\"staging\"/' prod.json > staging.json").ok();
    yard.wasmcmd("destroy -f live.yaml --state staging.json").fails("is of the stack staging");
    assert_eq!(yard.things(), ["a"]);
}

#[test]
fn an_imported_thing_stays_until_the_file_has_it() {
    let mut yard = Yard::new(false);
    yard.add(&package("k"));
    yard.sh("mkdir data/a").ok();
    yard.fill();
    yard.declare(&json!({}));
    yard.wasmcmd("import it a --type k:Db").ok();
    yard.wasmcmd("refresh").ok();
    yard.deploy(json!({})).fails("it was imported, and is not in the file");
    yard.deploy(json!({"it": packaged("k:Db", "b")})).fails("this is not as it was imported");
    assert_eq!(yard.things(), ["a+"]);
    yard.deploy(json!({"it": packaged("k:Db", "a")})).ok();
    yard.deploy(json!({})).ok();
    assert_eq!(yard.things(), NOTHING);

    yard.declare(&json!({"it": with(&folder("a"), json!({"name": "one"}))}));
    yard.wasmcmd("import it two").fails("the id is not the `name`");
    yard.wasmcmd("import it one").ok();
}

#[test]
fn a_file_that_does_not_load_never_weakens_a_safeguard() {
    let mut yard = Yard::new(false);
    yard.add(&package("k"));
    yard.begin_with(json!({"it": folder("a"), "db": packaged("k:Db", "b")}));
    let (unset, guard) =
        (json!({"environment": {"V": secret_env("UNSET")}}), json!([{"on": ["delete"], "rules": {"*": "refuse"}}]));
    for (file, cause) in [
        (json!({"resources": {"it": {"protect": true}, "other": unset}}), "it is protected"),
        (json!({"resources": {"new": {"aliases": ["it"], "protect": true, "type": "no:Such"}}}), "it is protected"),
        (json!({"resources": {"it": {"diff": guard}, "other": unset}}), "it: refuse"),
        (json!({"defaults": with(&unset, json!({"diff": guard})), "resources": {}}), "refuse"),
        (
            json!({"packages": {"k": {"config": {"diff": guard, "host": secret_env("UNSET")}}}, "resources": {}}),
            "db: refuse",
        ),
        (json!({"resources": {"it": {"protect": "maybe"}}}), "move it away"),
        (json!("not a map"), "move it away"),
    ] {
        yard.write("wasmcmd.yaml", file.to_string());
        yard.wasmcmd("destroy --yes").fails(cause);
        assert_eq!(yard.ran(), NOTHING);
    }
    yard.write("wasmcmd.yaml", json!({"resources": {"other": unset}}).to_string());
    yard.wasmcmd("destroy").ok();
    assert_eq!(yard.things(), NOTHING);
}

#[test]
fn no_flag_overwrites_a_state_and_a_restored_backup_stays_whole() {
    let yard = Yard::new(false);
    yard.begin_with(json!({"it": folder("a")}));
    yard.sh("cp wasmcmd.state.json backup.json; ln -s wasmcmd.state.json link").ok();
    let state = yard.read("backup.json");
    for flag in ["--out", "--audit"] {
        for file in ["wasmcmd.state.json", "./wasmcmd.state.json.journal", "link", "backup.json", "wasmcmd.yaml"] {
            yard.wasmcmd(&format!("plan {flag} {file}")).fails("would be destroyed");
        }
        (0..2).for_each(|_| _ = yard.wasmcmd(&format!("plan {flag} written{flag}")).ok());
    }
    assert_eq!(yard.read("wasmcmd.state.json"), state);
    yard.deploy(json!({"it": folder("a"), "more": folder("b")})).ok();
    yard.wasmcmd("state move --force backup.json wasmcmd.state.json").ok();
    assert_eq!(yard.read("backup.json"), state);
    yard.wasmcmd("plan").ok().says("1 to create");
}

#[test]
fn package_test_asks_the_guards() {
    let mut yard = Yard::new(false);
    let thing = json!({"inputs": {"name": "string"}, "create": "echo it was made", "delete": "echo it was removed"});
    yard.add(&json!({"name": "k", "version": "1.0.0", "resources": {"Thing": thing}}));
    yard.write("k/cases.yaml", json!({"cases": [{"type": "Thing", "properties": {"name": "a"}}]}).to_string());
    yard.wasmcmd("package test k").ok().says("it was removed");
    for (occasion, unrun) in [("create", "it was made"), ("delete", "it was removed")] {
        let policy = yard.outside("policy.yaml");
        std::fs::write(&policy, json!({"diff": [{"on": [occasion], "rules": {"*": "refuse"}}]}).to_string()).unwrap();
        yard.stack.0.set("WASMCMD_POLICY", policy);
        yard.wasmcmd("package test k").fails("refuse").never_says(unrun);
    }
}
