//! One file for several environments.

use serde_json::{Value, json};
use wasmcmd_tests::Project;
use wasmcmd_tests::s3::S3;

use super::KEY;
use crate::{NOTHING, secret_env, with};

const FILE: &str = r#"
variables: { version: null, replicas: 1, guarded: false }
stacks:
  dev:
  staging: { replicas: 2 }
  prod: { replicas: 5, guarded: true }
resources:
  app:
    create: echo "$WASMCMD_STACK $REPLICAS $IMAGE" >> log
    delete: echo "no $WASMCMD_STACK $IMAGE" >> log
    read: echo "$IMAGE"
    protect: { $var: guarded }
    environment:
      REPLICAS: { $var: replicas }
      IMAGE: { $join: ["app:", { $var: version }] }
"#;

fn var(name: &str) -> Value {
    json!({"$var": name})
}

/// Writes a file with the one variable `x`.
fn declare(project: &Project, resources: Value) {
    project.write("wasmcmd.yaml", json!({"variables": {"x": null}, "resources": resources}).to_string());
}

#[test]
fn one_file_serves_three_stacks_here_and_in_a_bucket() {
    let s3 = S3::start();
    for is_local in [true, false] {
        let project = s3.runner("writer");
        project.write("wasmcmd.yaml", FILE);
        let run = |stack: &str, command: &str| {
            let state = if is_local { String::new() } else { format!("--state s3://states/{stack}.json") };
            project.wasmcmd(&format!("{command} --stack {stack} {state}"))
        };
        run("dev", "apply --var version=1.10").ok();
        run("staging", "apply --var version=007 --var replicas=3").ok();
        run("prod", "apply --var version=1e3").ok().says("Stack: prod.");
        assert_eq!(project.ran(), ["dev 1 app:1.10", "staging 3 app:007", "prod 5 app:1e3"]);
        assert_eq!(project.has("wasmcmd.prod.state.json"), is_local);
        run("dev", "plan --var version=1.10 --detailed-exitcode").ok();
        run("staging", "output app.observed").ok().says("app:007");
        run("staging", "refresh --detailed-exitcode").ok();
        run("dev", "plan --destroy").ok().says("1 to delete");
        run("dev", "destroy").ok();
        run("prod", "destroy").fails("is protected");
        assert_eq!(project.ran(), ["no dev app:1.10"]);
        let others = if is_local { "wasmcmd.prod.state.json" } else { "s3://states/prod.json" };
        project.wasmcmd(&format!("apply --stack dev --var version=1 --state {others}")).fails("is of the stack prod");
    }
}

#[test]
fn a_missing_or_misspelt_name_fails_before_anything_runs() {
    let project = Project::default();
    for (edit, flags, error) in [
        (("", ""), "--stack dev", "wasmcmd.yaml:2: variables.version: this has no value. Add --var version=VALUE"),
        (("", ""), "--stack dev --var version=", "this has no value"),
        (("", ""), "--stack dev --var version=1 --var replica=2", "has no `replica`. Did you mean `replicas`?"),
        (("", ""), "--var version=1", "choose one with --stack: dev, staging, prod"),
        (("", ""), "--stack prd --var version=1", "Did you mean `prod`?"),
        (("", ""), "--stack ../x --var version=1", "a stack's name is"),
        (("{ replicas: 2 }", "{ replics: 2 }"), "--stack dev --var version=1", "stacks.staging.replics"),
        (("$var: version", "$var: verison"), "--stack dev --var version=1", ":15: resources.app.environment.IMAGE"),
        (("replicas: 1", "replicas: { $var: version }"), "--stack dev --var version=1", "takes another"),
        ((r#"["app:","#, "[[a],"), "--stack dev --var version=1", "write a join as"),
    ] {
        project.write("wasmcmd.yaml", FILE.replacen(edit.0, edit.1, 1));
        project.wasmcmd(&format!("apply {flags}")).fails(error);
    }
    assert_eq!(project.ran(), NOTHING);
}

#[test]
fn a_saved_plan_holds_its_stack_and_its_values() {
    let project = Project::default();
    project.write("wasmcmd.yaml", FILE);
    project.wasmcmd("plan --stack prod --var version=2 --out plan.json").ok().says(r#"version = "2""#);
    project.wasmcmd("apply --plan plan.json --var version=3").fails("another value for `version`");
    project.wasmcmd("apply --plan plan.json --stack dev").fails("made for the stack prod");
    project.wasmcmd("apply --plan plan.json").ok();
    assert_eq!((project.ran(), project.has("wasmcmd.prod.state.json")), (vec!["prod 5 app:2".into()], true));
}

#[test]
fn no_value_becomes_shell_syntax_or_structure() {
    let project = Project::default();
    let joined = json!({"$join": ["echo ", var("x")]});
    for inputs in [
        json!({"create": var("x")}),
        json!({"delete": joined}),
        json!({"updates": {"a": var("x")}}),
        json!({"interpreter": ["sh", var("x")]}),
        json!({"diff": [{"script": joined}]}),
        json!({"create": {"$join": ["echo ", secret_env("HOME")]}}),
    ] {
        declare(&project, json!({"it": inputs}));
        project.wasmcmd("apply --var x=1").fails("never becomes part of a script");
    }
    declare(&project, json!({"it": {"create": r#"printf %s "$V" > got"#, "environment": {"V": var("x")}}}));
    for text in ["$(touch made); `touch made`", "{ $secretEnv: HOME }", "null", "a: [b]\n#c"] {
        wasmcmd_tests::Run::of(project.command("wasmcmd").args(["apply", "--var", &format!("x={text}")])).ok();
        assert_eq!((project.read("got").as_str(), project.has("made")), (text, false));
    }
}

#[test]
fn a_value_fills_one_host_port_or_path_of_a_grant() {
    let project = Project::default();
    let beneath = json!({"$join": [project.outside(""), var("x")]});
    for (inputs, good, bad) in [
        (json!({"sandbox": {"write": [beneath]}}), "site", &["..", "a/../..", ".", "*"][..]),
        (json!({"dir": var("x")}), ".", &["/", "~", "../outside"]),
        (json!({"sandbox": {"network": [var("x")]}}), "db.test:5432", &["*", "*.test:1", "db.test:*", "10.0.0.0/8:1"]),
        (json!({"sandbox": {"network": [{"$join": [var("x"), ".test:443"]}]}}), "db", &["*", "a.b:1/"]),
    ] {
        declare(&project, json!({"it": inputs}));
        project.wasmcmd(&format!("plan --var x={good}")).ok();
        bad.iter().for_each(|value| _ = project.wasmcmd(&format!("plan --var x={value}")).fails("the variable `x`"));
    }
    for sandbox in [json!({"enabled": var("x")}), json!({"env": [var("x")]})] {
        declare(&project, json!({"it": {"sandbox": sandbox}}));
        project.wasmcmd("plan --var x=false").fails("could widen");
    }
    let giver = json!({"create": "echo $V", "environment": {"V": var("x")}});
    let taker = json!({"create": "true", "sandbox": {"network": [{"$join": [{"$output": "a.stdout"}, ".test:1"]}]}});
    declare(&project, json!({"a": giver, "b": taker}));
    project.wasmcmd("apply --var x=*").fails("part 1 of the `$join`");
    project.wasmcmd("apply --var x=db").ok().says("network db.test:1");
    let output = json!({"$output": "a.stdout"});
    declare(&project, json!({"a": giver, "b": {"sandbox": {"read": [output]}}}));
    project.wasmcmd("apply --var x=/").fails("the output names one host, port or path");
    project.wasmcmd("apply --var x=/srv").ok();
    declare(&project, json!({"a": giver, "b": {"sandbox": {"enabled": output}}}));
    project.wasmcmd("plan --var x=false").fails("could widen");
}

#[test]
fn a_join_with_a_secret_is_secret_and_serves_a_later_delete() {
    let mut project = Project::default();
    let url = json!({"$join": ["db://", secret_env("PASSWORD"), "@", {"$output": "db.result.host"}, "/", var("x")]});
    let app = json!({"create": "echo $URL >> log; echo ${URL%@*} | cut -c6-", "delete": "echo $URL >> log", "environment": {"URL": url}});
    let db =
        json!({"create": r#"printf '{"host": "hidden-%s"}' host > $WASMCMD_OUTPUT"#, "secretOutputs": ["result.host"]});
    let resources = json!({"db": db, "z": app});
    declare(&project, resources.clone());
    project.set("WASMCMD_STATE_KEY", KEY);
    project.set("PASSWORD", "hunter2");
    project.wasmcmd("plan --var x=a").ok().says("environment.URL: (not known yet)");
    project.wasmcmd("apply --var x=a").ok().says("environment.URL: [secret]").never_says("hunter2");
    project.sh("cat wasmcmd.state.json; wasmcmd state show z").ok().never_says("hunter2").never_says("hidden-host");
    project.wasmcmd("plan --var x=a --detailed-exitcode").ok();
    let unset = "unset PASSWORD WASMCMD_STATE_KEY; wasmcmd plan --without-secrets";
    project.sh(&format!("{unset} --var x=a")).ok().says("No changes.");
    project.sh(&format!("{unset} --var x=b")).ok().says("1 to update");
    project.sh("PASSWORD=other wasmcmd destroy").fails("PASSWORD no longer has the value");
    declare(&project, with(&resources, json!({"z": null})));
    project.wasmcmd("apply --var x=a --yes").ok();
    assert_eq!(project.ran(), ["db://hunter2@hidden-host/a"; 2]);
}

#[test]
fn a_shell_variable_in_environment_is_warned_of() {
    let project = Project::default();
    project.apply(&json!({"environment": {"V": "${GIT_SHA}"}})).ok().says("{ $var: GIT_SHA }");
    project.apply(&json!({"create": "echo ${V}", "environment": {"V": "$1"}})).ok().never_says("warning");
}

#[test]
fn no_command_changes_another_stacks_state_and_none_is_watched() {
    let project = Project::default();
    project.declare(&json!({"it": {"watch": ["**"]}}));
    project.sh("wasmcmd apply --stack a; wasmcmd apply --stack b; wasmcmd forget it --stack b").ok();
    project.wasmcmd("plan --stack a --detailed-exitcode").ok();
    for file in ["wasmcmd.b.state.json", "wasmcmd.b.state.json.backup", "wasmcmd.new.state.json"] {
        project.confined("", &format!("echo > {file}")).fails("Permission denied");
    }
}

#[test]
fn a_destroy_goes_by_the_values_that_were_applied_and_a_plan_shows_a_new_configuration() {
    let project = Project::default();
    let manifest = json!({"name": "p", "version": "1.0.0", "config": {"region": "string"}, "sandbox": {"write": ["."]},
        "resources": {"T": {"create": "true", "delete": "echo $CONFIG_REGION >> log"}}});
    project.write("p/wasmcmd.package.yaml", manifest.to_string());
    let file = json!({
        "variables": {"region": "default"},
        "stacks": {"dev": {}, "prod": {"region": "prod"}},
        "packages": {"p": {"source": "./p", "config": {"region": var("region")}}},
        "defaults": {"credentials": {"ACCOUNT": var("region")}},
        "resources": {"a": {"type": "p:T"}, "b": {"delete": "echo $ACCOUNT >> log"}},
    });
    project.write("wasmcmd.yaml", file.to_string());
    project.wasmcmd("apply --stack prod").ok().says(r#"+ packages.p.config.region: "prod""#);
    project.wasmcmd("apply --stack dev --var region=given").ok();
    project.wasmcmd("plan --stack dev --var region=given").ok().never_says("config.region");
    project.wasmcmd("plan --stack dev").ok().says(r#"packages.p.config.region: "given" -> "default""#);
    project.write("wasmcmd.yaml", with(&file, json!({"stacks": {"prod": null}})).to_string());
    project.sh("wasmcmd destroy --stack dev; wasmcmd destroy --stack prod").ok();
    assert_eq!(project.ran(), ["given", "given", "prod", "prod"]);
}
