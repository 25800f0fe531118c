//! Nothing leaves the process with a secret in it, or with text that steers whatever shows it.

use serde_json::{Value, json};
use wasmcmd_tests::servers::{Http, free_port};
use wasmcmd_tests::sshd::Sshd;
use wasmcmd_tests::{Project, Run, Stack};

use crate::{logging, puppet, secret_env, with};

/// What every secret here holds.
const MARK: &str = "hunter2";

/// For each input that can hold a secret, a resource with one there. `@TEXT` is the secret `TEXT`.
fn holders(sshd: &Sshd, forbidding: u16) -> Vec<(&'static str, Value)> {
    // Each step shows all that it was given, and fails when it is told to.
    let step = r#"{ env; cat; cat "$WASMCMD_STATE"; pwd; } | tee "$WASMCMD_OUTPUT" /dev/stderr; [ ! -e "$FAIL-$WASMCMD_OPERATION" ]"#;
    let base = json!({"create": step, "update": step, "read": step, "delete": step, "environment": {"FAIL": sshd.work("fail")}});
    let local = |edit: Value| ("local:Command", with(&base, edit));
    let remote = |edit: Value| ("remote:Command", with(&with(&base, json!({"connection": sshd.connection()})), edit));
    let copy =
        |kind, edit: Value| (kind, with(&json!({"connection": sshd.connection(), "remotePath": sshd.work("")}), edit));
    let script = format!("@hunter2-program --now; {step}");
    vec![
        local(json!({"create": script, "update": script, "read": script, "delete": script})),
        local(
            json!({"environment": {"V": "@hunter2-value"}, "stdin": "@hunter2-first\nhunter2-second-line", "triggers": ["@hunter2-trigger"]}),
        ),
        local(json!({"credentials": {"V": "@hunter2-\"quoted\""}, "name": "@hunter2-name", "dir": "@hunter2-folder"})),
        local(json!({"dir": "@hunter2-missing"})),
        local(json!({"interpreter": ["@hunter2-shell", "-c"]})),
        local(
            json!({"environment": {"V": "@hunter2-file"}, "watch": ["in/*"], "assetPaths": ["in/*"], "archivePaths": ["in/*"]}),
        ),
        local(json!({"sandbox": {"read": ["@/hunter2-missing"], "network": ["@hunter2.test:80"]}})),
        local(json!({"sandbox": {"network": ["@hunter2 is no host"]}, "watch": ["@hunter2-["]})),
        local(json!({"diff": [{"script": "@hunter2-decider"}]})),
        local(json!({"diff": [{"plugin": "@hunter2-missing.wasm"}]})),
        local(json!({"stdin": "@hunter2-input", "diff": [puppet(json!({"action": "@hunter2-action"}))]})),
        remote(json!({"environment": {"V": "@hunter2-value"}, "create": script})),
        remote(json!({"connection": {"user": "@hunter2-user", "password": "@hunter2-password"}})),
        remote(json!({"connection": {"privateKey": "@hunter2-is-no-key", "hostKey": "@hunter2-is-no-host-key"}})),
        remote(json!({"dir": "@hunter2-missing"})),
        copy("remote:CopyFile", json!({"localPath": "@hunter2-missing"})),
        copy("remote:CopyFile", json!({"localPath": "in/hunter2-file", "remotePath": "@/hunter2-missing/file"})),
        copy("remote:CopyToRemote", json!({"source": {"path": "@in/hunter2-file"}})),
        copy("remote:CopyToRemote", json!({"source": {"path": "@hunter2-folder"}, "deleteOnDestroy": true})),
        copy(
            "remote:CopyToRemote",
            json!({"source": {"uri": format!("@http://127.0.0.1:{forbidding}/file?token=hunter2")}}),
        ),
        copy("remote:CopyToRemote", json!({"source": {"uri": format!("@http://127.0.0.1:{}/hunter2", free_port())}})),
    ]
}

/// `value`, with what `spell` makes of each `@TEXT`.
fn with_secrets(value: &Value, spell: &mut impl FnMut(&str) -> Value) -> Value {
    match value {
        Value::String(text) if text.starts_with('@') => spell(&text[1..]),
        Value::Array(items) => items.iter().map(|item| with_secrets(item, spell)).collect(),
        Value::Object(map) => map.iter().map(|(key, item)| (key, with_secrets(item, spell))).collect(),
        other => other.clone(),
    }
}

fn prepare(project: &mut Project) {
    project.sh("mkdir in hunter2-folder; touch in/hunter2-file hunter2-folder/inner").ok();
    project.set("WASMCMD_AUDIT", project.outside("audit"));
    project.set("WASMCMD_SAVE_CASES", project.outside("cases"));
    project.set("WASMCMD_LOG", "trace");
}

/// Has `run` do each step, first failing and then not, and searches all that it leaves.
fn search_every_step(sshd: &Sshd, project: &Project, run: impl Fn(&str) -> Run, stored: impl Fn() -> String) {
    for operation in ["create", "read", "update", "delete"] {
        sshd.files.write(&format!("work/fail-{operation}"), "");
        for _ in 0..2 {
            let has_failed = run(operation).never_says(MARK).never_says("panicked").code != Some(0);
            let left = format!("{}{}", stored(), project.sh("cat ../outside/audit ../outside/cases/*").stdout);
            assert!(!left.contains(MARK), "after the {operation}:\n{left}");
            sshd.files.sh("rm -f work/fail-*").ok();
            if !has_failed {
                break;
            }
        }
    }
}

#[test]
fn no_secret_in_any_input_leaves_the_command_line() {
    let (sshd, web) = (Sshd::start(""), Http::answering("127.0.0.1:0", "403 Forbidden"));
    for (kind, inputs) in holders(&sshd, web.port) {
        let mut project = Project::default();
        prepare(&mut project);
        // A path that is written in clear is no secret.
        let inputs: Value =
            serde_json::from_str(&inputs.to_string().replace("\"in/hunter2-file", "\"wasmcmd.yaml")).unwrap();
        let inputs = with_secrets(&with(&inputs, json!({"type": kind})), &mut |text| {
            let name = format!("SECRET_{}", project.env.len());
            project.set(&name, text);
            secret_env(&name)
        });
        let edit =
            if kind.ends_with("Command") { json!({"environment": {"EDITED": "1"}}) } else { json!({"timeout": 60}) };
        let run = |operation: &str| {
            project.declare(
                &json!({"it": if operation == "update" { with(&inputs, edit.clone()) } else { inputs.clone() }}),
            );
            project.wasmcmd(match operation {
                "read" => "refresh --json",
                "delete" => "destroy --json",
                _ => "apply --json",
            })
        };
        search_every_step(&sshd, &project, run, || project.read("wasmcmd.state.json"));
    }
    assert!(web.count() > 0);
}

#[test]
fn nor_does_one_reach_pulumis_log_or_its_state_in_clear() {
    let (sshd, web, mut stack) = (Sshd::start(""), Http::answering("127.0.0.1:0", "403 Forbidden"), Stack::default());
    prepare(&mut stack.0);
    // The engine reads an asset by itself, and one mistake in Check would stop all the others.
    let is_for_pulumi = |(kind, inputs): &(&str, Value)| {
        let is_mistake = ["[", "hunter2-missing.wasm", "no-key", "\"read\":[\"@"]
            .iter()
            .any(|text| inputs.to_string().contains(&format!("{text}\"")));
        *kind != "remote:CopyToRemote"
            && !is_mistake
            && inputs["sandbox"].is_null()
            && inputs["localPath"] != "in/hunter2-file"
    };
    let holders: Vec<_> = holders(&sshd, web.port).into_iter().filter(is_for_pulumi).collect();
    let run = |operation: &str| {
        let resource = |(number, (kind, inputs)): (usize, &(&str, Value))| {
            let mut inputs = with_secrets(inputs, &mut |text| json!({"fn::secret": text}));
            if operation == "update" && inputs["diff"].is_null() && kind.ends_with("Command") {
                inputs["environment"]["EDITED"] = "1".into();
            }
            (format!("r{number}"), json!({"type": format!("wasmcmd:{kind}"), "properties": inputs}))
        };
        // A decider that fails ends the deployment, so it is asked only at the first.
        let is_due = |(_, (_, inputs)): &(usize, &(&str, Value))| operation == "create" || inputs["diff"].is_null();
        stack.program(json!({"resources": holders.iter().enumerate().filter(is_due).map(resource).collect::<Value>()}));
        stack.deploy(match operation {
            "read" => "refresh --diff",
            "delete" => "destroy --diff --continue-on-error",
            _ => "up --diff --continue-on-error",
        })
    };
    search_every_step(&sshd, &stack, run, || stack.pulumi("stack export").ok().stdout);
    let audit = stack.read("../outside/audit");
    assert!(
        ["create", "read", "update", "delete"].iter().all(|step| audit.contains(&format!("\"operation\":\"{step}\"")))
    );
}

#[test]
fn one_resource_cannot_show_anothers_secret() {
    let mut project = Project::default();
    project.set("PW", "hunter2");
    project.declare(
        &json!({"a": {"create": "cat > kept", "stdin": secret_env("PW")}, "b": {"create": "echo found $(cat kept)"}}),
    );
    project.wasmcmd("apply --json").ok().says("found [secret]").never_says(MARK);
}

#[test]
fn a_link_that_a_command_leaves_in_place_of_its_dir_is_not_followed() {
    let project = Project::default();
    project.sh("cd ../outside; mkdir -p build/out private; touch private/key").ok();
    let inputs = |create: &str| json!({"create": create, "dir": "../outside/build/out", "sandbox": {"write": ["../outside/build"]}, "assetPaths": ["*"]});
    project.apply(&inputs("cd ..; rm -r out; mkdir out; touch out/built")).ok();
    assert!(project.record()["assets"]["built"].is_object());
    project.apply(&inputs("cd ..; rm -r out; ln -s ../private out")).ok().says("put a link in its place");
    assert!(project.record()["assets"].is_null());
}

#[test]
fn under_a_policy_the_file_may_not_be_a_link_out() {
    let project = Project::default();
    project.write("../outside/policy.yaml", "sandbox: {}");
    project.write("../outside/wasmcmd.yaml", json!({"resources": {"it": logging()}}).to_string());
    project.sh("ln -s ../outside/wasmcmd.yaml .; ln -s ../outside folder").ok();
    for file in ["wasmcmd.yaml", "folder/wasmcmd.yaml"] {
        project
            .wasmcmd(&format!("plan -f {file} --policy ../outside/policy.yaml"))
            .fails("is a link that leaves the project");
        project.wasmcmd(&format!("plan -f {file}")).ok();
    }
    project.sh("rm wasmcmd.yaml; cp ../outside/wasmcmd.yaml real.yaml; ln -s real.yaml wasmcmd.yaml").ok();
    project.wasmcmd("plan --policy ../outside/policy.yaml").ok().says("1 to create");
}

#[track_caller]
fn assert_inert(run: Run) {
    let run = run.says("add-mask").never_says("\x1b").never_says("\r").never_says("##[");
    assert!(!run.text.lines().any(|line| line.trim_start().starts_with("::")), "{}", run.text);
}

#[test]
fn no_text_from_a_file_a_plugin_or_a_command_steers_a_runner_or_a_terminal() {
    const STEERING: &str = "x\n::add-mask::M\r::add-mask::N\x1b[2A ##[error]y";
    let (project, stack) = (Project::default(), Stack::default());
    let inputs = |version: &str, status: &str| {
        let script = format!("echo \"$TEXT\"; echo \"$TEXT\" >&2; exit {status}");
        json!({"create": script, "environment": {"TEXT": STEERING, STEERING: version}, "stdin": format!("{STEERING}\n{version}")})
    };
    for (version, status) in [("1", "0"), ("2", "1")] {
        project.declare(&json!({STEERING: inputs(version, status)}));
        ["plan", "plan --json", "apply", "destroy --json", "apply --json"]
            .iter()
            .for_each(|command| assert_inert(project.wasmcmd(command)));
        stack.one(&with(&inputs(version, status), json!({"stdin": null, "environment": {STEERING: null}})));
        assert_inert(stack.up());
    }
    assert_inert(project.apply(&json!({STEERING: "an unknown key"})));
    assert_inert(project.apply(&json!({"diff": [{"plugin": STEERING}]})));
    project.apply(&json!({})).ok();
    let reason = json!({"action": "refuse", "reason": STEERING}).to_string();
    assert_inert(project.apply(&json!({"diff": [{"script": "printf %s \"$PLAN\""}], "environment": {"PLAN": reason}})));
    assert_inert(project.wasmcmd("forget ::add-mask::x\x1b[2A"));
}

#[test]
fn a_secret_is_masked_as_tools_really_print_it() {
    let server = Http::on("127.0.0.1:0");
    let url = format!("http://127.0.0.1:{}/", server.port);
    let python = |code: &str| {
        format!("python3 -c 'import base64, json, os, shlex, urllib.parse as u; s = os.environ[\"PW\"]; print({code})'")
    };
    let printing = [
        format!("curl -sv -u \"me:$PW\" {url} 2>&1 | grep -i authorization"),
        format!("curl -sv -u \"you:$PW\" {url} 2>&1 | grep -i authorization"),
        format!("curl -sv -u \"them:$PW\" {url} 2>&1 | grep -i authorization"),
        format!("curl -sv -G --data-urlencode \"key=$PW\" {url} 2>&1 | grep GET"),
        "printf '%s\\n' \"$PW\" | base64".into(),
        "sh -xc ': \"$PW\"' 2>&1".into(),
        "bash -xc ': \"$PW\"' 2>&1".into(),
        "LC_ALL=C bash -c 'printf %q \"$PW\"'".into(),
        "jq -rn 'env.PW | @uri, @sh, @json, @base64'".into(),
        "node -e 'console.log(encodeURIComponent(process.env.PW), [process.env.PW])'".into(),
        python("json.dumps(s)"),
        python("u.quote(s), u.quote_plus(s), shlex.quote(s), repr(s), s.encode()"),
        python("base64.urlsafe_b64encode(s.encode()).decode()"),
    ];
    // Its start shows in each quoting, and the others are its base64 at each offset.
    let traces = [MARK, "aHVudGVy", "h1bnRlcj", "odW50ZXI"];
    for (inputs, ending) in [
        (json!({"environment": {"PW": secret_env("A_TOKEN")}}), "true"),
        (json!({"credentials": {"PW": secret_env("A_TOKEN")}}), "false"),
        (json!({"sandbox": {"env": ["A_TOKEN"]}}), "true"),
    ] {
        let mut project = Project::default();
        project.set("A_TOKEN", r#"hunter2 it's "a/b+c&d" \n 100%41 é?>~"#);
        let create = format!("export PW=\"${{PW:-$A_TOKEN}}\"\n{}\n{ending}", printing.join("\necho\n"));
        let run = project.apply(&with(&inputs, json!({"create": create, "sandbox": {"network": ["localhost:*"]}})));
        let left = format!("{}{}", run.text, project.read("wasmcmd.state.json"));
        assert!(left.matches("[secret]").count() >= printing.len(), "{left}");
        assert!(!traces.iter().any(|trace| left.contains(trace)), "{left}");
    }
}

#[test]
fn an_output_that_holds_a_passed_credential_comes_back_from_the_state() {
    let mut project = Project::default();
    project.set("GIT_TOKEN", MARK);
    let steps = json!({"create": "echo id-$GIT_TOKEN", "delete": "echo $PULUMI_COMMAND_STDOUT > got"});
    project.apply(&with(&steps, json!({"sandbox": {"env": ["GIT_TOKEN"]}}))).ok().never_says(MARK);
    assert!(!project.read("wasmcmd.state.json").contains(MARK));
    project.wasmcmd("destroy").ok();
    assert_eq!(project.read("got"), "id-hunter2\n");
}

#[test]
fn a_secret_output_is_masked_whether_its_command_succeeds_or_fails() {
    let make = "pw=hunter$((1 + 1)); echo made $pw >&2";
    let hand_back = r#"echo "{\"pw\": \"$pw\"}" > "$WASMCMD_OUTPUT""#;
    for (paths, script, shown) in [
        ("result.pw", format!("{make}; {hand_back}"), "made [secret]"),
        ("result.pw", format!("{make}; {hand_back}; false"), "made [secret]"),
        ("result.pw", format!("{make}; false"), "Its output is not shown"),
        ("stdout", format!("{make}; false"), "Its output is not shown"),
        ("stdout", format!("{make}; echo first; echo $pw"), "made [secret]"),
        ("stdout", format!("{make}; echo first; echo $pw; false"), "made [secret]"),
    ] {
        let mut project = Project::default();
        project.set("WASMCMD_STATE_KEY", "0123456789abcdef0123456789abcdef");
        let resource = json!({"create": script, "secretOutputs": [paths]});
        project.apply(&resource).says(shown).never_says(MARK);
        assert!(!project.read("wasmcmd.state.json").contains(MARK), "{script}");
        if shown.starts_with("Its") {
            project.set("WASMCMD_SHOW_HELD_OUTPUT", "1");
            project.apply(&resource).fails(MARK);
        }
    }
}

#[test]
fn with_a_key_a_written_credential_and_the_hash_of_a_fetched_file_are_encrypted() {
    let (sshd, mut project) = (Sshd::start(""), Project::default());
    project.set("WASMCMD_STATE_KEY", "0123456789abcdef0123456789abcdef");
    sshd.files.write("work/token", "short");
    let fetch = json!({"type": "remote:CopyFromRemote", "connection": sshd.connection(), "remotePath": sshd.work("token"), "localPath": "token"});
    let local = json!({"credentials": {"PW": MARK}, "create": "true", "delete": "printenv PW > got"});
    project.declare(&json!({"local": local, "fetch": fetch}));
    project.wasmcmd("apply").ok();
    let state = project.read("wasmcmd.state.json");
    assert!(
        [MARK, "PRIVATE KEY", &wasmcmd::model::digest::sha256("short")].iter().all(|text| !state.contains(text)),
        "{state}"
    );
    project.wasmcmd("plan --detailed-exitcode").ok();
    project.sh("WASMCMD_STATE_KEY= wasmcmd plan").fails("WASMCMD_STATE_KEY is not set");
    project.sh("WASMCMD_STATE_KEY= wasmcmd plan --without-secrets").ok().never_says("replace").never_says("update");
    project.sh("rm wasmcmd.yaml; wasmcmd destroy --yes").ok();
    assert_eq!(project.read("got"), "hunter2\n");
}
