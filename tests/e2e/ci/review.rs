//! What a reviewer is shown, and that no more than that is applied.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, guest};

use crate::{NOTHING, logging, secret_env, with};

#[test]
fn a_plan_shows_commands_hosts_and_gained_grants_in_each_form() {
    let project = Project::default();
    let granted = with(&logging(), json!({"sandbox": {"network": ["old.test:443"], "deny": [".env"]}}));
    project.declare(&json!({"edited": granted, "gone": {"delete": "rm -r data"}}));
    project.wasmcmd("apply").ok();
    let wider =
        json!({"environment": {"V": "2"}, "sandbox": {"network": ["old.test:443", "new.test:443"], "deny": null}});
    let remote = json!({"type": "remote:Command", "connection": {"host": "web.test", "password": "hunter2"}, "sudo": true, "create": "one\ntwo"});
    project.declare(&json!({"edited": with(&granted, wider), "far": remote}));
    for form in ["", "--markdown"] {
        let shown = project.wasmcmd(&format!("plan {form}")).ok().never_says("hunter2").stdout;
        for line in [
            "gains: network new.test:443, .env, no longer denied\n    runs update: echo update $V >> log",
            "host: root@web.test:22\n    unconfined: it runs with all that its user may do\n    gains: no sandbox, sudo\n    runs create:\n      | one\n      | two",
            "runs delete: rm -r data",
        ] {
            assert!(shown.contains(line), "no `{line}` in:\n{shown}");
        }
    }
    let far = &project.wasmcmd("plan --json").ok().json()["resources"][1];
    let expected = json!([[{"label": "create", "script": "one\ntwo"}], "web.test", ["no sandbox", "sudo"]]);
    assert_eq!(json!([far["commands"], far["host"], far["gains"]]), expected);
}

#[test]
fn markdown_fits_a_comment_puts_deletes_first_and_keeps_text_as_text() {
    let project = Project::default();
    project.declare(&json!({"precious": logging()}));
    project.wasmcmd("apply").ok();
    let tricky = format!("```\n# heading @everyone <img src=x>\n~~~~\n{}", "é".repeat(2000));
    project.declare(&(0..300).map(|number| (format!("r{number}\n```"), json!({"create": tricky}))).collect());
    let text = project.wasmcmd("plan --markdown").ok().stdout;
    assert!(text.len() < 65_536 && text.starts_with("### Plan: 300 to create, 1 to delete"), "{text}");
    let (mut fence, mut outside) = (None, Vec::new());
    for line in text.lines() {
        match fence {
            None if line.ends_with("text") => fence = line.strip_suffix("text"),
            None => outside.push(line),
            Some(open) => fence = Some(open).filter(|open| !line.trim_start().starts_with(open)),
        }
    }
    assert!(
        outside.iter().all(|line| line.is_empty() || line.starts_with("**") || line.starts_with("### ")),
        "{outside:?}"
    );
    assert!(text.find("delete precious") < text.find("create r0") && text.contains("more steps don't fit here"));
    project.write("wasmcmd.yaml", "resources: [");
    assert!(project.wasmcmd("plan --markdown").fails("wasmcmd.yaml:").stdout.starts_with("### The plan failed"));
}

/// A resource whose `V` is a secret, and which a new one replaces.
fn with_secret() -> Value {
    let script = "echo '{\"action\": \"abstain\"}'";
    let diff = json!([{"rules": {"environment.V": "replace"}}, {"script": script}]);
    with(
        &logging(),
        json!({"environment": {"V": secret_env("V")}, "credentials": {"P": secret_env("P")}, "diff": diff}),
    )
}

#[test]
fn a_pull_request_is_planned_without_secrets_and_a_new_one_never_turns_an_update_into_a_replace() {
    let (project, edited) = (Project::default(), with(&with_secret(), json!({"stdin": "edited", "delete": null})));
    project.declare(&json!({"it": with(&with_secret(), json!({"delete": null}))}));
    project.sh("V=hunter2 P=first wasmcmd apply").ok();
    project.wasmcmd("plan").fails("is not set");
    project.sh("V= wasmcmd plan --without-secrets --detailed-exitcode").ok().says("count as unchanged: P, V.");
    project.declare(&json!({"it": edited}));
    let plan = project.wasmcmd("plan --without-secrets --json --out plan.json").ok().json();
    assert_eq!(json!([plan["resources"][0]["action"], plan["unsetSecrets"]]), json!(["update", ["P", "V"]]));

    project.sh("V=rotated P=first wasmcmd apply --plan plan.json").fails("was `update`, and it is now `replace`");
    project.sh("V=hunter2 P=rotated wasmcmd apply --plan plan.json").ok();
    assert_eq!(project.ran(), ["create hunter2", "update hunter2"]);
    project.sh("V=other P=first wasmcmd plan --out plan.json; cat plan.json").ok().never_says("other");

    // A replace and a delete can be planned too, though their secrets are needed to run them.
    project.declare(&json!({"it": with_secret(), "new": with(&with_secret(), json!({"name": "new"}))}));
    project.sh("V=hunter2 P=first wasmcmd apply").ok();
    project.declare(&json!({"it": with(&with_secret(), json!({"triggers": [1]}))}));
    project.wasmcmd("plan --without-secrets").ok().says("1 to delete-then-create, 1 to delete");
}

#[test]
fn a_package_is_planned_without_the_secret_in_its_configuration() {
    let project = Project::default();
    project.wasmcmd("package new notes").ok();
    let manifest = project.read("notes/wasmcmd.package.yaml");
    project.write(
        "notes/wasmcmd.package.yaml",
        manifest.replacen("\nconfig:\n", "\nconfig:\n  token: { type: string, secret: true }\n", 1),
    );
    let resources = json!({
        "a": {"type": "notes:Note", "properties": {"name": "a"}},
        "b": {"type": "notes:Note", "properties": {"name": "b", "text": {"$output": "a.id"}}},
    });
    let packages = json!({"notes": {"source": "./notes", "config": {"token": secret_env("TOKEN")}}});
    project.write("wasmcmd.yaml", json!({"packages": packages, "resources": resources}).to_string());
    project.sh("TOKEN=hunter2 wasmcmd apply").ok().says("runs create");
    assert_eq!(project.read("b.txt").trim(), "a");
    project.wasmcmd("plan --without-secrets --detailed-exitcode --out plan.json").ok();
    project
        .sh("echo >> notes/note.sh; TOKEN=hunter2 wasmcmd apply --plan plan.json")
        .fails("the package notes has changed");
}

#[test]
fn a_saved_plan_is_applied_only_to_what_it_was_made_from() {
    let project = Project::default();
    let inputs = with(
        &logging(),
        json!({"watch": ["in"], "diff": [{"plugin": "plugin.wasm", "settings": {"action": "abstain"}}]}),
    );
    project.declare(&json!({"it": inputs}));
    let prepare = format!(
        "cp {} plugin.wasm; echo 1 > in; echo 'sandbox: {{}}' > ../outside/policy; rm -f *.state.json",
        guest("test/puppet")
    );
    let apply = "wasmcmd apply --plan plan.json --policy ../outside/policy";
    for (edit, cause) in [
        ("echo >> wasmcmd.yaml", "the file has changed"),
        ("echo 'secretEnv: [A]' >> ../outside/policy", "the policy has changed"),
        (&*format!("cp {} plugin.wasm", guest("rust-semver")), "a plugin has changed"),
        ("echo 2 > in", "the files of it have changed"),
        ("wasmcmd apply; rm log", "the state has changed"),
        ("echo {} > plan.json", "is not a plan"),
    ] {
        project.sh(&format!("{prepare}; wasmcmd plan --out plan.json --policy ../outside/policy; {edit}")).ok();
        project.sh(apply).fails(cause);
        assert_eq!(project.ran(), NOTHING);
    }
    project.sh(&format!("{prepare}; ln -sf ../outside/policy plan.json; wasmcmd plan --out plan.json --policy ../outside/policy; {apply}")).ok();
    assert_eq!(project.ran(), ["create 1"]);
    project.sh(apply).fails("the state has changed");
}

#[test]
fn a_file_may_change_after_the_review_only_by_an_earlier_step() {
    let project = Project::default();
    let declare = |first: &str| {
        project.declare(&json!({"a": {"create": first}, "b": {"create": "cat in >> seen", "watch": ["in"]}}));
    };
    declare("true");
    project.sh("echo 1 > in; wasmcmd apply").ok();
    declare("echo 2 > in");
    project.sh("wasmcmd plan --out plan.json; echo unreviewed > in").ok();
    project.wasmcmd("apply --plan plan.json").fails("the files of b have changed");
    project.sh("echo 1 > in; wasmcmd apply --plan plan.json").ok();
    assert_eq!(project.read("seen").split_whitespace().collect::<Vec<_>>(), ["1", "2"]);
}

#[test]
fn an_output_that_was_unknown_never_turns_a_reviewed_update_into_a_replace() {
    let project = Project::default();
    let script =
        r#"if grep -q '"after":"big"'; then echo '{"action": "replace"}'; else echo '{"action": "abstain"}'; fi"#;
    let user =
        with(&logging(), json!({"environment": {"V": {"$output": "size.stdout"}}, "diff": [{"script": script}]}));
    let deploy = |size: &str| {
        project.declare(&json!({"size": {"create": format!("echo {size}")}, "user": user}));
        project.sh("wasmcmd plan --out plan.json; wasmcmd apply --plan plan.json")
    };
    deploy("small").ok();
    deploy("medium").ok();
    deploy("big").fails("the plan for user was `update`, and it is now `replace`");
    assert_eq!(project.ran(), ["create small", "update medium"]);
    deploy("big").ok();
    assert_eq!(project.ran(), ["create big", "delete medium"]);
}

#[test]
fn a_plan_shows_the_inputs_the_place_and_the_lack_of_a_sandbox_in_every_form() {
    let (mut project, sshd) = (Project::default(), wasmcmd_tests::sshd::Sshd::start(""));
    project.set("SSH_KEY", sshd.files.read("user"));
    project.set("TOKEN", "hunter2");
    let connection = crate::with(&sshd.connection(), json!({"privateKey": crate::secret_env("SSH_KEY")}));
    let policy = format!("{}Principal: everyone", "x".repeat(300));
    let mut resources = json!({
        "a": {"create": "true", "delete": "echo gone", "stdin": "one\ntwo", "sandbox": {"enabled": false},
              "environment": {"POLICY": policy, "TOKEN": crate::secret_env("TOKEN")}},
        "b": {"type": "remote:CopyToRemote", "connection": connection, "remotePath": sshd.work("conf"), "source": {"text": "a\nb\n"}},
    });
    project.declare(&resources);
    let user = &wasmcmd_tests::sshd::USER.name;
    let place = format!("host: {user}@127.0.0.1:{}\n    to: {}", sshd.port, sshd.work("conf"));
    for flag in ["", "--markdown"] {
        let shown =
            project.wasmcmd(&format!("plan {flag}")).ok().never_says("hunter2").never_says("PRIVATE KEY").stdout;
        for part in [&*policy, &place, "unconfined", "| two", "+ delete: \"echo gone\"", "environment.TOKEN: [secret]"]
        {
            assert!(shown.contains(part), "{part} in {shown}");
        }
    }
    let steps = project.wasmcmd("plan --json").ok().never_says("hunter2").json()["resources"].take();
    assert_eq!(
        json!([steps[0]["inputs"]["environment"], steps[0]["unconfined"]]),
        json!([{"POLICY": policy, "TOKEN": {"$secret": true}}, true])
    );
    let copy = &steps[1];
    assert_eq!(
        json!([copy["host"], copy["port"], copy["user"], copy["destination"], copy["inputs"]["source"]["text"]]),
        json!(["127.0.0.1", sshd.port, user, sshd.work("conf"), "a\nb\n"])
    );

    project.wasmcmd("apply").ok();
    project.wasmcmd("plan --destroy").ok().says("unconfined").says("runs delete: echo gone");
    resources["b"] =
        crate::with(&resources["b"], json!({"source": {"text": "a\nc\n"}, "connection": {"user": "somebody"}}));
    project.declare(&resources);
    project.wasmcmd("plan").ok().says(&format!("connection.user: \"{user}\" -> \"somebody\"")).says("- b\n        + c");
}
