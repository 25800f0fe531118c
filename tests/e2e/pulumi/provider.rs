//! The provider under the real engine: previews, defaults, drift, secrets and the engine's options.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::{Value, json};
use wasmcmd_tests::sshd::{Sshd, USER};
use wasmcmd_tests::{Stack, Started, eventually, is_running, signal};

use crate::{NOTHING, command, logging, puppet, with};

fn changed_paths(stack: &Stack) -> Vec<String> {
    let events = stack.events();
    let diffs = events.iter().filter_map(|step| step["detailedDiff"].as_object()).flatten();
    diffs.map(|(path, diff)| format!("{} {path}", diff["diffKind"].as_str().unwrap())).collect()
}

fn is_secret(value: &Value) -> bool {
    value["plaintext"].is_string()
}

#[test]
fn a_preview_shows_each_key_and_knows_stdout_only_where_nothing_runs() {
    let stack = Stack::default();
    let preview = |properties: &Value| {
        stack.one(properties);
        stack.deploy("preview").ok();
        let log = stack.read("../events.json");
        let mut steps =
            log.lines().map(|line| serde_json::from_str::<Value>(line).unwrap()["resOutputsEvent"]["metadata"].clone());
        steps.find(|step| step["type"] == "wasmcmd:local:Command").unwrap()["new"]["outputs"]["stdout"].clone()
    };
    let unknown = json!(wasmcmd::frontends::pulumi::wire::UNKNOWN_SENTINELS[0]);
    let base = json!({"create": "echo '{}'", "environment": {"A": 8080, "B": true, "a.b": "x"}});
    assert_eq!(preview(&base), unknown);
    stack.up().ok();
    assert_eq!(preview(&with(&base, json!({"delete": "true"}))), "{}");
    assert_eq!(preview(&with(&base, json!({"environment": {"A": null, "C": "new", "a.b": "y"}}))), unknown);
    assert_eq!(changed_paths(&stack), ["delete environment.A", "add environment.C", "update environment[\"a.b\"]"]);
    stack.one(&with(&base, json!({"environment": {"A": 1.5}})));
    stack.up().fails("Quote it");
    stack.one(&with(&base, json!({"diff": [puppet(json!({"action": "replace"}))]})));
    stack.up().ok();
    stack.up().ok();
    assert_eq!(stack.steps()[1], "replace it", "a replace with no changed path");
}

#[test]
fn one_failure_among_a_hundred_leaves_the_others() {
    let stack = Stack::default();
    let each = |index| {
        (
            format!("r{index}"),
            command(
                json!({"create": format!("touch started{index}; until [ $(ls started* | wc -l) = 100 ]; do sleep 1; \
                    done; [ {index} != 0 ] && echo >> log")}),
                json!({}),
            ),
        )
    };
    stack.program(json!({"resources": (0..100).map(each).collect::<Value>()}));
    stack.deploy("up --continue-on-error --parallel 1000").fails("exited with status 1");
    assert_eq!(stack.ran().len(), 99);
}

#[test]
fn defaults_reach_only_what_does_not_override_them() {
    let stack = Stack::default();
    let deploy = |config: Value| {
        let uses = |properties| command(properties, json!({"provider": "${own}"}));
        let (plain, overriding) = (uses(logging()), uses(with(&logging(), json!({"environment": {"REGION": ""}}))));
        stack.program(json!({"resources": {
            "own": {"type": "pulumi:providers:wasmcmd", "properties": config},
            "plain": plain,
            "overriding": overriding,
        }}));
        stack.up().ok();
    };
    deploy(json!({"environment": {"REGION": "eu"}}));
    assert_eq!(
        stack.state("plain")["inputs"]["environment"],
        json!({"V": "1", "REGION": "eu", "__defaults": ["REGION"]})
    );
    stack.deploy("refresh --expect-no-changes").ok();
    deploy(json!({"environment": {"REGION": "us"}}));
    assert_eq!(
        (stack.steps(), changed_paths(&stack)),
        (vec!["update plain".into()], vec!["update environment.REGION".into()])
    );
    deploy(json!({}));
    assert_eq!(changed_paths(&stack), ["delete environment.REGION"]);
    assert_eq!(stack.state("overriding")["outputs"]["environment"], json!({"V": "1", "REGION": ""}));
    deploy(json!({"triggers": [1]}));
    assert_eq!(stack.steps().iter().filter(|step| step.starts_with("replace ")).count(), 2);
}

#[test]
fn a_default_returns_and_a_generated_name_lasts_until_a_replace() {
    let stack = Stack::default();
    stack.pulumi("config set --path wasmcmd:environment.N 1").ok();
    let base = json!({"autoName": true, "create": "touch $WASMCMD_NAME; echo $N", "delete": "rm $WASMCMD_NAME"});
    let deploy = |extra: Value| {
        stack.one(&with(&base, extra));
        stack.deploy("up --refresh").ok();
        let outputs = stack.state("it")["outputs"].take();
        (outputs["name"].as_str().unwrap().to_string(), outputs["stdout"].clone())
    };
    let (name, _) = deploy(json!({"environment": {"N": "2"}}));
    assert_eq!(deploy(json!({})), (name.clone(), json!("1")));
    let (renamed, _) = deploy(json!({"triggers": [1]}));
    assert!(renamed != name && stack.has(&renamed) && !stack.has(&name));
}

#[test]
fn an_import_runs_nothing_and_a_refresh_shows_drift_without_asking_a_decider() {
    let stack = Stack::default();
    stack.write("thing", "as found");
    let decider = json!({"script": "[ ! -e no-asking ] && echo '{\"action\": \"abstain\"}'"});
    let inputs = with(&logging(), json!({"triggers": [1], "read": "cat thing || exit 44", "diff": [decider]}));
    stack.program(json!({"resources": {"it": command(inputs.clone(), json!({"import": "thing"}))}}));
    stack.up().ok();
    stack.one(&inputs);
    stack.deploy("up --expect-no-changes").ok();
    assert_eq!((stack.ran(), stack.state("it")["outputs"]["observed"].clone()), (vec![], json!("as found")));
    stack.sh("echo edited > thing; touch no-asking").ok();
    stack.deploy("refresh --expect-no-changes").fails("it has drifted: edited");
    stack.sh("rm no-asking").ok();
    stack.up().ok().says("observed changed");
    assert_eq!(stack.ran(), ["update 1"]);
    stack.sh("rm thing").ok();
    stack.deploy("refresh").ok();
    assert!(stack.state("it").is_null());
}

#[test]
fn secrets_stay_secret() {
    let (stack, sshd) = (Stack::default(), Sshd::start(""));
    let made = command(
        json!({"create": "printf 'pass%s' word-9", "logging": "none"}),
        json!({"additionalSecretOutputs": ["stdout"]}),
    );
    let deploy = |it: Value| {
        stack.program(json!({"resources": {"made": made, "it": it}}));
        stack.up().never_says("password-9")
    };
    deploy(command(
        json!({
            "create": "printf %s 'readable '; printf %.4s $T; sleep 0.2; echo $T | cut -c5-",
            "environment": {"T": "${made.stdout}"},
        }),
        json!({}),
    ))
    .ok()
    .says("readable [secret]");
    let state = stack.state("it");
    assert!(is_secret(&state["inputs"]["environment"]["T"]) && is_secret(&state["outputs"]["environment"]["T"]));
    assert_eq!(state["outputs"]["stdout"]["plaintext"], "\"readable password-9\"");
    deploy(command(json!({"create": "echo visible-$((1+1)) ${made.stdout}; exit 1", "logging": "none"}), json!({})))
        .fails("status 1")
        .never_says("visible");

    let remote = |connection: Value| {
        stack.write("connection.json", connection.to_string());
        stack.sh("pulumi config set --secret wasmcmd:connection < connection.json").ok();
        deploy(json!({"type": "wasmcmd:remote:Command", "properties": {"create": "echo 127.0.0.1"}}))
    };
    remote(with(&sshd.connection(), json!({"prot": 22})))
        .fails("connection.prot: unknown key")
        .never_says("PRIVATE KEY");
    remote(sshd.connection()).ok();
    let outputs = stack.state("it")["outputs"].take();
    assert!(outputs["stdout"] == "127.0.0.1" && is_secret(&outputs["connection"]));
}

#[test]
fn a_value_that_becomes_secret_is_saved_as_one() {
    let stack = Stack::default();
    for value in [json!("password-9"), json!({"fn::secret": "password-9"})] {
        stack.one(&json!({"create": "echo $T; echo ran >> log", "environment": {"T": value}}));
        stack.up().ok();
    }
    stack.pulumi("stack export").ok().says("ciphertext").never_says("password-9");
    let state = stack.state("it");
    for place in ["/inputs/environment/T", "/outputs/environment/T", "/outputs/stdout"] {
        assert_eq!(state.pointer(place).unwrap()["plaintext"], "\"password-9\"", "{place}");
    }
    assert_eq!(stack.ran(), ["ran"]);
}

#[test]
fn the_engines_options_hold() {
    let stack = Stack::default();
    let deploy = |name: &str, value: &str, options: Value| {
        stack.program(
            json!({"resources": {name: command(with(&logging(), json!({"environment": {"V": value}})), options)}}),
        );
        stack.deploy("preview --save-plan ../plan.json").ok();
        stack.deploy("up --plan ../plan.json").ok();
        stack.ran()
    };
    deploy("old", "1", json!({}));
    assert_eq!(deploy("new", "1", json!({"aliases": ["urn:pulumi:dev::test::wasmcmd:local:Command::old"]})), NOTHING);
    assert_eq!(deploy("new", "2", json!({"ignoreChanges": ["environment.V"]})), NOTHING);
    assert_eq!(deploy("new", "3", json!({"replaceOnChanges": ["environment"]})), ["create 3", "delete 1"]);
    stack.program(json!({"resources": {"new": command(json!({"create": "sleep 600"}), json!({"customTimeouts": {"update": "1s"}}))}}));
    stack.up().fails("timed out after 1 s (`customTimeouts`)");
}

#[test]
fn a_dependent_whose_values_turn_out_unchanged_survives_a_delete_first_replace() {
    let stack = Stack::default();
    for trigger in [1, 2] {
        let base =
            command(json!({"create": "echo 1.0.0", "triggers": [trigger]}), json!({"deleteBeforeReplace": true}));
        let inputs = json!({
            "environment": {"VERSION": "${base.stdout}"},
            "diff": [{"plugin": wasmcmd_tests::guest("rust-semver")}],
        });
        stack.program(json!({"resources": {"base": base, "dependent": command(with(&logging(), inputs), json!({}))}}));
        stack.up().ok();
    }
    assert_eq!((stack.steps()[0].as_str(), stack.ran()), ("delete-replaced base", vec!["create 1".into()]));
}

#[test]
fn a_flood_of_output_loses_no_line_and_keeps_its_order() {
    let stack = Stack::default();
    stack.one(&json!({"create": "seq -f 'line-%.0f' 100000"}));
    let run = stack.up().ok();
    let numbers: Vec<u32> = run
        .text
        .rsplit("Diagnostics:")
        .next()
        .unwrap()
        .lines()
        .filter_map(|line| line.trim().strip_prefix("line-")?.parse().ok())
        .collect();
    assert!(numbers == (1..=100_000).collect::<Vec<_>>(), "{} lines", numbers.len());
}

#[test]
fn assets_and_archives_have_the_hashes_that_the_engine_computes() {
    let stack = Stack::default();
    let names = [
        "a.js".into(),
        "sub/é.js".into(),
        format!("{}/{}.js", "d".repeat(90), "f".repeat(60)),
        format!("{}.js", "g".repeat(120)),
    ];
    names.iter().chain([&"sub/skip.js".into()]).for_each(|name: &String| stack.write(&format!("files/{name}"), name));
    let members: Value = names.iter().map(|name| (name, json!({"fn::fileAsset": format!("files/{name}")}))).collect();
    let (globs, function) = (
        json!(["**.js", "!**skip*"]),
        json!({
            "function": "wasmcmd:local:run",
            "arguments": {"command": "touch ../outside/x || echo confined"},
            "return": "stdout",
        }),
    );
    let it = json!({
        "create": "true",
        "dir": "files",
        "assetPaths": globs,
        "archivePaths": globs,
        "triggers": [{"fn::assetArchive": members}, {"fn::invoke": function}],
    });
    stack.one(&it);
    stack.up().ok();
    let (outputs, engines) = (stack.state("it")["outputs"].take(), stack.state("it")["inputs"]["triggers"].take());
    assert!(outputs["archive"]["hash"].is_string() && engines[1] == "confined");
    assert_eq!(outputs["assets"]["a.js"]["hash"], wasmcmd::model::digest::sha256("a.js"));
    assert_eq!(
        (&outputs["archive"]["hash"], &outputs["assets"]["a.js"]["hash"]),
        (&engines[0]["hash"], &engines[0]["assets"]["a.js"]["hash"])
    );
}

#[test]
fn commands_end_with_a_cancelled_or_killed_engine_or_provider() {
    for (victim, how) in [("engine", Signal::INT), ("engine", Signal::KILL), ("provider", Signal::KILL)] {
        let stack = Stack::default();
        stack.one(
            &json!({"create": "cut -d' ' -f4 /proc/$PPID/stat > provider; setsid sleep 600 & echo $! > child; wait"}),
        );
        let mut pulumi = stack.command("pulumi");
        let engine = Started(
            pulumi
                .args(["up", "--yes", "--skip-preview", "--non-interactive"])
                .stdout(Stdio::null())
                .stderr(Stdio::null())
                .spawn()
                .unwrap(),
        );
        eventually("it starts", || !stack.read("child").is_empty());
        let hosts = stack.sh(&format!("pgrep -P {}", engine.0.id())).stdout;
        signal(if victim == "engine" { engine.0.id().to_string() } else { stack.read("provider") }, how);
        eventually("all has ended", || !is_running(&stack.read("child")) && !is_running(&stack.read("provider")));
        hosts.lines().filter(|host| is_running(host)).for_each(|host| signal(host, Signal::KILL));
    }
}

/// A stack whose provider is already running. Its script `knock` says whether the provider answers a connection.
fn attached() -> (Stack, Started) {
    let mut stack = Stack::default();
    let mut provider = Started(stack.command("pulumi-resource-wasmcmd").stdout(Stdio::piped()).spawn().unwrap());
    let port = BufReader::new(provider.0.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    stack.0.set("PULUMI_DEBUG_PROVIDERS", format!("wasmcmd:{port}"));
    stack.write(
        "knock",
        format!("exec 3<>/dev/tcp/127.0.0.1/{port}; [ $(head -c 1 <&3 | wc -c) = 1 ] && echo served || echo dropped"),
    );
    (stack, provider)
}

#[test]
fn an_attached_provider_serves_many_runs_and_no_confined_command() {
    let (stack, _provider) = attached();
    for value in ["1", "2"] {
        stack.one(&with(&logging(), json!({"environment": {"V": value}})));
        stack.up().ok();
    }
    assert_eq!(stack.ran(), ["create 1", "update 2"]);
    stack.sh("bash knock").says("served");
    stack.confined("--network *", ". ./knock").says("dropped");
}

#[test]
#[ignore = "needs root: it connects as another user"]
fn an_attached_provider_serves_no_other_user() {
    let (stack, _provider) = attached();
    stack.sh("bash knock").says("served");
    stack.sh(&format!("setpriv --reuid {} bash -e knock", USER.uid)).ok().says("dropped").never_says("connect");
}

#[tokio::test]
async fn a_diffs_reason_reaches_a_slow_engine_before_that_resources_next_answer() {
    use wasmcmd_tests::rpc::{Program, Provider, QuietEngine, serve_engine};
    let engine = QuietEngine { delay: std::time::Duration::from_millis(200), ..QuietEngine::default() };
    let project = wasmcmd_tests::Project::default();
    let provider = Provider::configured(&Program::ours(), &project, &serve_engine(engine.clone())).await;
    let mut resource = provider.resource("local:Command", 0);
    let inputs =
        |version: &str| json!({"environment": {"V": version}, "diff": [{"rules": {"environment.V": "replace"}}]});
    let old = resource.check_and_create(&inputs("1")).await.unwrap();
    let checked = resource.check(&inputs("2")).await;
    assert!(resource.diff(&old, checked).await.unwrap());
    resource.check(&inputs("2")).await;
    assert!(engine.lines.lock().unwrap().concat().contains("replace: environment.V"));
}
