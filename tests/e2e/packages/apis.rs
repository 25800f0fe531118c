//! What real APIs do: they spell values their own way, add defaults, lag, and fail halfway.

use serde_json::{Value, json};
use wasmcmd_tests::gitea::Gitea;
use wasmcmd_tests::{Project, repo};

use super::{Site, on_both};
use crate::{secret_env, with};

/// A package whose server is the folder `store`. Its `read` prints the file `store/answer`.
fn api(edit: Value) -> Value {
    let step = |step: &str| format!("echo {step} $WASMCMD_ID >> store/log; env > store/step.env");
    let thing = json!({
        "inputs": {"name": {"type": "string", "required": true, "onChange": "replace"}},
        "id": "name",
        "create": step("create"), "update": step("update"), "delete": step("delete"),
        "read": "cat store/answer 2>/dev/null || exit $WASMCMD_GONE",
        "retry": {"attempts": 3, "delay": 0.01},
    });
    json!({"name": "shop", "version": "1.0.0", "sandbox": {"write": ["store"]}, "resources": {"Item": with(&thing, edit)}})
}

fn answer(site: &Site, answer: Value) {
    site.write("store/answer", answer.to_string());
}

#[test]
fn a_servers_own_spelling_never_replaces_and_with_compare_is_no_drift() {
    on_both(|site| {
        site.add(&api(json!({})));
        answer(site, json!({"name": "platform"}));
        site.deploy_item(json!({"name": "Platform"})).ok().says("should give it a `compare`");
        site.refresh().ok().never_says("has drifted").never_says("compare");
        site.assert_unchanged();
        answer(site, json!({"name": "another"}));
        site.refresh().ok().says("name has drifted");
    });
    on_both(|site| {
        site.add(&api(json!({"inputs": {
            "name": {"compare": "caseless"},
            "policy": {"type": "string", "compare": ["json", "subset"]},
            "extra": {"type": "json", "compare": "subset"},
            "rules": {"type": "list", "unordered": true, "items": {"type": "object", "fields": {"port": "integer", "kind": "string"}}},
        }})));
        let real = json!({
            "name": "platform", "policy": "{\"added\":1,\"allow\":[{\"a\":1,\"b\":2}]}", "extra": {"a": [1], "added": true},
            "rules": [{"port": 2, "kind": "udp"}, {"port": 1, "kind": "tcp"}],
        });
        answer(site, real.clone());
        let given = json!({
            "name": "Platform", "policy": "{ \"allow\": [{\"a\": 1.0}] }", "extra": {"a": [1]},
            "rules": [{"port": 1}, {"port": 2, "kind": "udp"}],
        });
        site.deploy_item(given.clone()).ok().never_says("compare");
        site.refresh().ok().never_says("has drifted");
        site.deploy_item(with(&given, json!({"name": "PLATFORM"}))).ok();
        assert_eq!(site.ran(), ["create Platform"]);
        answer(site, with(&real, json!({"rules": [{"port": 2, "kind": "tcp"}, {"port": 1}]})));
        site.refresh().ok().says("has drifted").never_says("policy has");
    });
}

#[test]
fn json_urls_and_patterns_are_checked_and_passed() {
    on_both(|site| {
        let inputs = json!({"name": {"pattern": "[a-z]+"}, "extra": "json", "url": "url"});
        site.add(&api(json!({"inputs": inputs, "sandbox": {"network": ["${inputs.url}"]}})));
        answer(site, json!({}));
        site.deploy_item(json!({"name": "a/b"})).fails("expected text that matches [a-z]+");
        for url in ["example.test", "https://me:pw@example.test", "https://*.test"] {
            site.deploy_item(json!({"url": url})).fails("url: ");
        }
        for (extra, spelled) in [
            (json!("text"), "\"text\""),
            (json!({}), "{}"),
            (json!({"a": [1, {"b": true}]}), r#"{"a":[1,{"b":true}]}"#),
        ] {
            site.deploy_item(json!({"extra": extra, "url": "https://example.test/api"})).ok();
            assert!(site.variables().contains(&format!("INPUT_EXTRA={spelled}")), "{}", site.variables());
        }
        site.assert_unchanged();
    });
    let site = Site::new(false);
    site.add(&api(
        json!({"read": null, "inputs": {"extra": "json", "url": "url"}, "sandbox": {"network": ["${inputs.url}"]}}),
    ));
    let deploy = |extra: Value| {
        site.deploy(json!({"it": {"type": "shop:Item", "properties": {"name": "a", "url": "https://example.test/api", "extra": extra}}}))
    };
    deploy(json!({"a": 1})).ok().says("network example.test:443");
    deploy(json!({"a": 1, "b": null})).ok().says("1 to update");
    deploy(json!({"b": null, "a": 1.0})).ok().says("No changes.");
}

#[test]
fn a_read_that_lags_is_asked_again_and_a_thing_that_never_shows_fails_its_step() {
    on_both(|site| {
        let read = "echo >> store/reads; [ $(wc -l < store/reads) -gt 2 ] && cat store/answer || exit $WASMCMD_GONE";
        site.add(&api(json!({"read": read, "outputs": {"serial": {"type": "integer", "required": true}}})));
        site.deploy_item(json!({})).fails("says that the thing doesn't exist");
        answer(site, json!({}));
        site.deploy_item(json!({})).fails("no script gave the output `serial`");
        answer(site, json!({"serial": 7}));
        site.deploy_item(json!({})).ok();
        assert_eq!(site.ran().iter().filter(|step| !step.starts_with("update")).collect::<Vec<_>>(), ["create a"]);

        site.sh("rm store/reads").ok();
        site.deploy_item(json!({"name": "b"})).ok().never_says("warning: `");
        site.assert_unchanged();
    });
    let project = Project::default();
    project
        .apply(
            &json!({"create": "(sleep 0.3; touch late) >/dev/null 2>&1 &", "read": "cat late || exit $WASMCMD_GONE"}),
        )
        .ok();
}

#[test]
fn a_create_that_writes_its_id_and_fails_is_cleared_away_next_time() {
    on_both(|site| {
        let create =
            r#"echo create $WASMCMD_ID >> store/log; echo '{"name": "a"}' > "$WASMCMD_OUTPUT"; test -e store/answer"#;
        site.add(&api(json!({"create": create, "retry": null})));
        site.deploy_item(json!({})).fails("exited with status 1");
        answer(site, json!({}));
        site.deploy_item(json!({})).ok();
        assert_eq!(site.ran(), ["create a", "delete a", "create a"]);
    });
}

#[test]
fn an_id_of_several_fields_is_joined_and_split() {
    let site = Site::new(false);
    let read = r#"[ "$INPUT_TEAM" = x/y ] || grep -qx "create $WASMCMD_ID" store/log || exit $WASMCMD_GONE
        printf '{"seen": "%s|%s"}' "$INPUT_TEAM" "$INPUT_NAME""#;
    let team = json!({"type": "string", "required": true, "onChange": "replace"});
    site.add(&api(
        json!({"id": ["team", "name"], "inputs": {"team": team}, "outputs": {"seen": "string"}, "read": read}),
    ));
    site.deploy_item(json!({"team": "a/b", "name": "c"})).ok();
    site.deploy_item(json!({"team": "a", "name": "b/c"})).ok();
    assert_eq!(site.ran(), ["create a%2Fb/c", "create a/b/c", "delete a%2Fb/c"]);
    site.wasmcmd("import other x%2Fy/z/z --type shop:Item").ok().says("team: \"x/y\"");
    site.wasmcmd("output other.seen").ok().says("x/y|z/z");
    site.wasmcmd("import third x --type shop:Item").fails("Write it as team/name");
}

#[test]
fn an_output_that_a_new_version_adds_is_read() {
    on_both(|site| {
        site.add(&api(json!({})));
        answer(site, json!({"serial": 4711}));
        site.deploy_item(json!({})).ok();
        site.add(&with(
            &api(json!({"outputs": {"serial": "integer", "absent": "string"}})),
            json!({"version": "1.1.0"}),
        ));
        site.deploy_item(json!({})).ok();
        assert!(site.stored().contains("4711"));
        assert_eq!(site.ran(), ["create a"]);
        site.assert_unchanged();
    });
}

#[test]
fn a_function_waits_for_the_thing_whose_id_it_takes() {
    let site = Site::new(true);
    let function = json!({"inputs": {"of": "string"}, "outputs": {"ok": "boolean"}, "run": r#"test -e store/log && echo '{"ok": true}'"#});
    site.add(&with(&api(json!({})), json!({"functions": {"getIt": function}})));
    answer(&site, json!({}));
    site.program(json!({
        "resources": {"it": super::item(json!({}))},
        "variables": {"found": {"fn::invoke": {"function": "shop:getIt", "arguments": {"of": "${it.id}"}}}},
        "outputs": {"found": "${found.ok}"},
    }));
    site.stack.deploy("preview").ok();
    site.up().ok().says("found: true");
}

#[test]
fn what_an_sdk_cannot_have_is_worked_around_or_refused() {
    let site = Site::new(true);
    let config = json!({"mode": {"type": "string", "enum": ["a", "b"], "default": "a"}});
    let inputs = json!({"item": "string", "bytes": {"type": "integer", "default": 5_000_000_000u64}});
    site.add(&with(&api(json!({"inputs": inputs})), json!({"config": config})));
    let schema = site.sh("pulumi package get-schema $(command -v pulumi-resource-wasmcmd) ./shop").ok().json();
    assert_eq!(schema["config"]["variables"]["mode"]["type"], "string");
    assert_eq!(schema["resources"]["shop:index:Item"]["properties"]["item"]["language"]["csharp"]["name"], "ItemValue");
    answer(&site, json!({}));
    site.deploy_item(json!({})).ok();
    assert!(site.variables().contains("INPUT_BYTES=5000000000"));

    let nested = json!({"inputs": {"box": {"type": "object", "fields": {"pulumi": "string"}}}});
    for (manifest, cause) in
        [(with(&api(json!({})), json!({"name": "input"})), "called `input`"), (api(nested), "reserves the name")]
    {
        site.write("other/wasmcmd.package.yaml", manifest.to_string());
        site.wasmcmd("package inspect other").fails(cause);
    }
}

#[test]
fn a_failed_import_stops_no_later_case() {
    let project = Project::default();
    let read = r#"printf '{"note": "%s"}' "${INPUT_NOTE-unknown}""#;
    let item = json!({"inputs": {"note": "string"}, "create": "true", "update": null, "delete": null, "read": read});
    project.write("shop/wasmcmd.package.yaml", with(&api(item), json!({"sandbox": null})).to_string());
    project.write(
        "shop/cases.yaml",
        "cases: [{type: Item, properties: {name: a, note: x}}, {name: later, type: Item, properties: {name: b}}]",
    );
    project.wasmcmd("package test shop").fails("FAIL  Item: import").says("leave it out").says("ok    later: import");
}

#[test]
fn the_gitea_package_passes_its_cases_and_shows_only_real_drift() {
    let (server, mut project) = (Gitea::start(), Project::default());
    project.set("GITEA_TOKEN", &server.token);
    project.sh(&format!("cp -r {} gitea", repo("guest-examples/packages/gitea").display())).ok();
    project
        .wasmcmd("package inspect gitea")
        .ok()
        .says("send CONFIG_TOKEN unseen to ${config.url}, on * /api/v1/orgs/**")
        .never_says("hold ");
    let run = project.wasmcmd(&format!("package test gitea --config url={}", server.url)).ok().never_says("warning");
    ["Organization", "Team", "Membership", "Webhook"]
        .iter()
        .fold(run, |run, kind| run.says(&format!("ok    {kind}: import")).says(&format!("ok    {kind}: gone")));

    let declare = |settings: Value| {
        let config = with(&json!({"url": server.url, "token": secret_env("GITEA_TOKEN")}), settings);
        let resources = json!({"acme": {"type": "gitea:Organization", "properties": {"name": "Acme"}}});
        project.write(
            "wasmcmd.yaml",
            json!({"packages": {"gitea": {"source": "./gitea", "config": config}}, "resources": resources}).to_string(),
        );
    };
    declare(json!({}));
    project.sh("wasmcmd apply; wasmcmd refresh --detailed-exitcode").ok();
    server.api("PATCH", "orgs/acme", r#"{"visibility": "public"}"#).ok();
    project.wasmcmd("refresh").ok().says("visibility has drifted");
    // Its user narrows the binding.
    declare(json!({"sandbox": {"inject": {"CONFIG_TOKEN": {"requests": ["GET /**"]}}}}));
    project.wasmcmd("apply").fails("add \"PATCH /api/v1/orgs/Acme\"");
    declare(json!({}));
    project.sh("wasmcmd apply; wasmcmd refresh --detailed-exitcode; wasmcmd destroy").ok();
    assert_eq!(server.api("GET", "orgs", "").ok().json(), json!([]));
}
