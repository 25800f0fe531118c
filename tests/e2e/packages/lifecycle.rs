//! Typed inputs, defaults, secrets, deciders, drift and import.

use serde_json::{Value, json};
use wasmcmd_tests::guest;

use super::{Site, item, on_both, shop, shop_with};
use crate::{NOTHING, command, logging, with};

#[test]
fn scripts_get_typed_values_in_variables_and_a_default_returns() {
    on_both(|site| {
        site.add(&shop()).says("write ${config.folder} (by default store)");
        let all = json!({"size": 5, "price": 1.5, "tags": ["b", "a"], "labels": {"k": "v"}, "box": {"fragile": true}, "grade": "2nd"});
        site.deploy_item(all.clone()).ok();
        assert_eq!(
            site.variables(),
            "CONFIG_FOLDER=store CONFIG_RETRIES=3 INPUT_BOX={\"fragile\":true,\"width\":10} INPUT_GRADE=2nd \
             INPUT_LABELS={\"k\":\"v\"} INPUT_NAME=a INPUT_PRICE=1.5 INPUT_SIZE=5 INPUT_TAGS=[\"b\",\"a\"]"
        );
        site.declare(json!({"it": item(with(&all, json!({"tags": ["a", "b"], "box": {"width": 10}})))}));
        site.assert_unchanged();

        let own = json!({"size": null, "price": null, "timeout": "0s", "sandbox": "x", "dir": "/missing", "autoName": true, "triggers": "x"});
        site.deploy_item(with(&all, own)).ok();
        let variables = site.variables();
        let expected = ["INPUT_SIZE=1 ", "OLD_SIZE=5 ", "OLD_PRICE=1.5 ", "OUTPUT_SERIAL=7 ", "INPUT_AUTO_NAME=true "];
        assert!(
            expected.iter().all(|each| variables.contains(each)) && !variables.contains("INPUT_PRICE"),
            "{variables}"
        );
        assert_eq!(site.ran(), ["create a", "update a"]);

        site.deploy_item(with(&all, json!({"box": {"fragile": false}}))).ok();
        assert_eq!(site.ran(), ["delete a", "create a"], "a replace that keeps its id deletes first");
        site.deploy_item(json!({"name": "b"})).ok();
        assert_eq!(site.ran(), ["create b", "delete a"]);
        assert!(!site.is_pulumi || site.state("it")["id"] == "b");
        site.destroy().ok();
        assert_eq!(site.ran(), ["delete b"]);
    });
}

#[test]
fn a_wrong_missing_or_unknown_input_fails_by_name_before_anything_runs() {
    on_both(|site| {
        site.add(&shop());
        for (properties, name, cause) in [
            (json!({"size": "many"}), "size", "expected a whole number, found text"),
            (json!({"size": 1.5}), "size", "expected a whole number"),
            (json!({"name": null}), "name", "this is required"),
            (json!({"sise": 1}), "sise", "Did you mean `size`?"),
            (json!({"grade": "b"}), "grade", "`b` is not a choice"),
            (json!({"box": {"width": [1]}}), "width", "expected a whole number, found a list"),
            (json!({"tags": vec!["x".repeat(1000); 200]}), "tags", "over 128 KiB"),
        ] {
            // Pulumi's YAML has the schema, and finds some of these by itself.
            let run = site.deploy_item(properties).fails(name);
            _ = if site.is_pulumi {
                run
            } else {
                run.says(cause).says("wasmcmd.yaml:").says("resources.it.properties")
            };
        }
        site.config = json!({"retries": "often"});
        site.deploy_item(json!({})).fails("retries");
        assert_eq!(site.ran(), NOTHING);
    });
}

#[test]
fn secret_fields_stay_secret_and_a_rotated_token_runs_nothing_and_serves_a_delete() {
    on_both(|site| {
        site.add(&shop());
        let mut rotate = |token: &str| match site.is_pulumi {
            true => _ = site.pulumi(&format!("config set --secret shop:token {token}")).ok(),
            false => site.config["token"] = site.secret("TOKEN", token),
        };
        rotate("hunter2-first");
        // Under Pulumi the field makes it a secret, though the program doesn't.
        let password = if site.is_pulumi { json!("hunter2-own") } else { site.secret("PW", "hunter2-own") };
        site.deploy_item(json!({"password": password}))
            .ok()
            .says("logging in with [secret], for [secret]")
            .never_says("hunter2");
        assert!(!site.stored().replace("hunter2-key\\", "").contains("hunter2"), "{}", site.stored());

        let emptied = site.secret("EMPTY", "");
        site.deploy_item(json!({"password": emptied})).fails("this secret has become empty");
        site.stack.0.set("TOKEN", "hunter2-second");
        if site.is_pulumi {
            site.pulumi("config set --secret shop:token hunter2-second").ok();
        }
        site.deploy_item(json!({"password": password})).ok();
        assert_eq!(site.ran(), ["create a"]);
        site.deploy(json!({})).ok().never_says("hunter2");
        assert!(site.variables().contains("CONFIG_TOKEN=hunter2-second "), "{}", site.variables());
    });
}

#[test]
fn a_new_secret_input_is_an_update_on_the_command_line() {
    let mut site = Site::new(false);
    site.add(&shop());
    for password in ["hunter2-first", "hunter2-second"] {
        let password = site.secret("PW", password);
        site.deploy_item(json!({"password": password})).ok();
    }
    assert!(site.ran() == ["create a", "update a"] && site.variables().contains("INPUT_PASSWORD=hunter2-second"));
}

#[test]
fn configuration_that_replaces_makes_everything_anew_and_deletes_it_in_the_old_place() {
    on_both(|site| {
        site.add(&shop());
        site.deploy_item(json!({})).ok();
        site.config = json!({"folder": "store", "retries": 5});
        site.deploy_item(json!({})).ok();
        assert_eq!(site.ran(), ["create a"]);
        site.sh("mkdir other").ok();
        site.config = json!({"folder": "other"});
        site.deploy_item(json!({})).ok();
        assert_eq!([site.ran_in("other"), site.ran()], [["create a"], ["delete a"]]);
        site.assert_unchanged();
    });
}

#[test]
fn another_spelling_of_the_same_place_deletes_nothing() {
    on_both(|site| {
        site.add(&shop());
        site.deploy_item(json!({})).ok();
        site.config = json!({"folder": "./store/"});
        site.declare(json!({"it": item(json!({}))}));
        let refused = site.step("apply", "preview").fails("finds it in its new place already");
        assert!(site.is_pulumi || refused.text.contains("1 to create, 1 to delete"), "{}", refused.text);
        site.config = json!({"folder": "store"});
        site.deploy_item(json!({})).ok();
        assert_eq!(site.ran(), ["create a"]);
        site.assert_unchanged();
    });
}

#[test]
fn nor_does_putting_it_back_once_pulumi_has_replaced_the_provider() {
    let mut site = Site::new(true);
    site.add(&shop());
    site.deploy_item(json!({})).ok();
    for folder in ["./store/", "store"] {
        site.config = json!({"folder": folder});
        site.deploy_item(json!({})).fails("import it again after: pulumi state delete");
    }
    assert_eq!(site.ran(), ["create a"]);
}

#[test]
fn an_import_says_what_the_file_still_needs() {
    let site = Site::new(false);
    site.add(&shop_with(json!({"inputs": {"owner": {"type": "string", "required": true}}, "read": "echo {}"})));
    site.declare(json!({}));
    site.wasmcmd("import it a --type shop:Item").ok().says("before the next apply").says("# Add `owner`");
}

#[test]
fn a_refused_script_says_where_its_grant_goes() {
    let site = Site::new(false);
    site.add(&shop_with(json!({"create": "touch elsewhere"})));
    site.deploy_item(json!({})).fails("goes in its manifest").says("wasmcmd run --learn").never_says("apply --learn");
}

#[test]
fn a_preview_takes_unknown_inputs_and_knows_stable_outputs_and_a_function_answers() {
    let site = Site::new(true);
    site.add(&shop());
    let program = |size: u32| {
        site.program(json!({
            "variables": {"double": {"fn::invoke": {"function": "shop:getDouble", "arguments": {"value": size}}}},
            "resources": {
                "it": item(json!({"size": "${double.value}"})),
                "byStable": item(json!({"name": "${it.id}-${it.serial}"})),
                "byOther": item(json!({"name": "c", "labels": {"stamp": "${it.stamp}"}})),
                "plain": command(with(&logging(), json!({"triggers": ["${it.serial}"]})), json!({})),
            },
            "outputs": {"fromFunction": "${double.key}", "fromResource": "${it.key}"},
        }));
    };
    program(1);
    site.stack.deploy("preview").ok();
    site.up().ok().never_says("hunter2");
    // Pulumi YAML makes all of an answer secret when any of it is.
    assert_eq!([&site.state("it")["outputs"]["size"]["plaintext"], &site.state("byStable")["id"]], ["2", "a-7"]);
    assert_eq!(
        site.pulumi("stack output --json").json(),
        json!({"fromFunction": "[secret]", "fromResource": "[secret]"})
    );
    program(2);
    site.stack.deploy("preview").ok();
    assert_eq!(site.steps(), ["update it", "update byOther"]);
}

#[test]
fn a_plugin_decides_over_the_typed_inputs_and_guards_are_asked_after_it() {
    on_both(|site| {
        site.write("shop/judge.wasm", std::fs::read(guest("test/puppet")).unwrap());
        let plan = json!({"action": "update", "paths": ["size"], "commands": ["grow"], "variables": [["by", "2"]]});
        let grow = "echo grow $PLAN_BY $OLD_SIZE $INPUT_SIZE >> store/log";
        let script = "grep -q '\"path\":\"price\"' && test -e \"$WASMCMD_PACKAGE/shop.sh\" && echo '{\"action\": \"delete-then-create\"}' || echo '{\"action\": \"abstain\"}'";
        site.add(&shop());
        site.deploy_item(json!({})).ok();
        let deciding = shop_with(
            json!({"diff": [{"plugin": "judge.wasm", "settings": plan}, {"script": script}], "updates": {"grow": grow}}),
        );
        site.add(&with(&deciding, json!({"version": "1.1.0"})));
        site.deploy_item(json!({"size": 3})).ok().says("plugin judge.wasm").says("size");
        assert_eq!(site.ran(), ["create a", "grow 2 1 3"]);

        site.config = json!({"diff": [{"rules": {"price": "refuse"}}]});
        site.deploy_item(json!({"size": 3, "price": 2})).fails("refuse: price changed (default rules)");
        site.config = json!({});
        site.write("../outside/policy.yaml", json!({"diff": [{"rules": {"price": "refuse"}}]}).to_string());
        let policy = site.outside("policy.yaml");
        site.stack.0.set("WASMCMD_POLICY", policy);
        site.deploy_item(json!({"size": 3, "price": 2})).fails("(the policy's rules)");
        site.stack.0.env.remove("WASMCMD_POLICY");
        site.deploy_item(json!({"size": 3, "price": 2})).ok();
        assert_eq!(site.ran(), ["delete a", "create a"]);
    });
}

#[test]
fn on_change_is_any_action_and_without_an_update_a_change_rebuilds() {
    let site = Site::new(false);
    let inputs = json!({"size": {"onChange": "keep"}, "grade": {"onChange": "refuse"}, "labels": {"onChange": "save"}});
    site.add(&shop_with(json!({"update": null, "inputs": inputs})));
    site.deploy_item(json!({})).ok();
    site.deploy_item(json!({"size": 2, "labels": {"a": "b"}})).ok().says("size: 1 -> 2 (kept back)").says("1 to save");
    site.deploy_item(json!({"grade": "2nd"})).fails("refuse: grade changed");
    site.deploy_item(json!({"price": 2})).ok().says("1 to delete-then-create");
    assert_eq!(site.ran(), ["create a", "delete a", "create a"]);
}

#[test]
fn a_refresh_shows_the_field_that_drifted_and_the_next_deployment_repairs_it() {
    on_both(|site| {
        site.add(&shop());
        site.deploy_item(json!({"tags": ["x", "y"], "box": {"fragile": true}})).ok();
        // The order of the tags, an input that the user left out, and a key that `read` leaves out are no drift.
        site.write(
            "store/a.json",
            r#"{"size": 1, "tags": ["y", "x"], "price": 9, "box": {"width": 10}, "serial": 7, "stamp": "create"}"#,
        );
        site.refresh().ok().never_says("drifted:");
        site.assert_unchanged();

        site.write("store/a.json", r#"{"size": 42, "serial": 7}"#);
        let refresh = site.refresh().ok().says("size has drifted: 1 -> 42");
        _ = if site.is_pulumi { refresh.says("size: 1 => 42") } else { refresh.says("1 drifted") };
        site.step("apply", "up").ok();
        assert!(site.ran() == ["create a", "update a"] && site.variables().contains("OLD_SIZE=42"));
        site.refresh().ok().never_says("drifted:");

        site.write("store/a.json", "no JSON, but hunter2");
        site.refresh().fails("`read` must print one JSON object").never_says("hunter2");
        site.sh("rm store/a.json").ok();
        site.refresh().ok();
        site.step("apply", "up").ok();
        assert_eq!(site.ran(), ["create a"]);
    });
}

#[test]
fn a_secret_that_drifted_is_repaired_and_never_shown_or_stored() {
    on_both(|site| {
        site.add(&shop());
        let password = site.secret("PW", "hunter2-ours");
        site.deploy_item(json!({"password": password})).ok();
        site.write("store/a.json", r#"{"password": "hunter2-theirs"}"#);
        site.refresh().ok().says("password has drifted").never_says("hunter2");
        assert!(!site.stored().contains("hunter2-theirs"));
        site.step("apply", "up").ok();
        assert_eq!(site.ran(), ["create a", "update a"]);
    });
}

#[test]
fn an_import_reads_by_id_alone_and_writes_code_that_changes_nothing() {
    on_both(|site| {
        site.add(&shop());
        site.write("store/it's old.json", r#"{"size": 4, "tags": ["x"], "labels": {}, "serial": 7}"#);
        site.deploy(json!({})).ok();
        if site.is_pulumi {
            site.declare(json!({"it": item(json!({}))}));
            site.pulumi("preview --import-file found.json").ok();
        }
        let import = |id: &str| {
            match site.is_pulumi {
            true => site.sh(&format!("sed -e \"s/<PLACEHOLDER>/{id}/\" -e '/.version.:/s/0.2.0/1.0.0/' found.json > import.json; pulumi import --file import.json --yes --skip-preview --protect=false --out code.yaml")),
            false => site.sh(&format!("wasmcmd import it \"{id}\" --type shop:Item > said; (echo resources:; sed '1,/^Imported/d' said) > code.yaml")),
        }
        };
        import("missing").fails("missing");
        import("it's old").ok();
        assert_eq!(site.read("store/read.env"), "CONFIG_FOLDER=store\nCONFIG_RETRIES=3\n");

        let code = wasmcmd::config::yaml::Document::read(&site.dir.join("code.yaml"))
            .unwrap()
            .root
            .to_value(&wasmcmd::model::schema::Type::Any);
        let resources = code["resources"].to_json(wasmcmd::model::value::Secrecy::Reveal);
        assert_eq!(
            (&resources["it"]["properties"]["name"], &resources["it"]["properties"]["size"]),
            (&json!("it's old"), &json!(4))
        );
        site.declare(resources.clone());
        site.assert_unchanged();
        // What `read` can't tell is no reason to replace the thing.
        site.deploy(with(&resources, json!({"it": {"properties": {"box": {"fragile": true}}}}))).ok();
        assert!(!site.ran().iter().any(|step| step.starts_with("delete")));
    });
}

#[test]
fn pulumis_import_option_and_get_find_a_thing_and_the_command_line_adopts_each_only_once() {
    let site = Site::new(true);
    site.add(&shop());
    site.write("store/a.json", r#"{"size": 4, "serial": 7}"#);
    let referred = json!({"type": "shop:Item", "get": {"id": "a"}, "options": {"provider": "${own}"}});
    site.deploy(
        json!({"it": with(&item(json!({"size": 4})), json!({"options": {"import": "a"}})), "own": {"type": "pulumi:providers:shop"}, "theirs": referred}),
    )
    .ok();
    assert_eq!((site.ran(), &site.state("theirs")["outputs"]["serial"]), (vec![], &json!(7)));

    let site = Site::new(false);
    site.add(&shop());
    site.write("store/a.json", r#"{"size": 4, "serial": 7}"#);
    site.declare(json!({"it": item(json!({"size": 4})), "plain": logging()}));
    site.wasmcmd("import it").ok();
    site.wasmcmd("import plain").ok().says("not compared");
    site.wasmcmd("import it").fails("the state has it already");
    site.wasmcmd("import twin a --type shop:Item").fails("has this thing already, as it");
    site.assert_unchanged();
    assert_eq!([site.ran(), site.stack.ran()], [NOTHING; 2]);
}

fn sole_item(site: &Site) -> String {
    site.sh("cd store; ls *.json").stdout.trim().trim_end_matches(".json").into()
}

#[test]
fn an_id_is_generated_where_no_field_is_one_and_a_failed_create_then_leaves_nothing() {
    on_both(|site| {
        site.add(&shop_with(json!({"id": null, "create": "sh $WASMCMD_PACKAGE/shop.sh create; [ ! -e store/fail ]"})));
        site.write("store/fail", "");
        site.deploy_item(json!({})).fails("exited with status 1");
        site.sh("rm store/fail").ok();
        site.deploy_item(json!({})).ok();
        let id = sole_item(site);
        site.deploy_item(json!({"size": 2})).ok();
        assert!(
            id.starts_with("it-") && sole_item(site) == id && (!site.is_pulumi || site.state("it")["id"] == id),
            "{id}"
        );
        site.deploy_item(json!({"name": "b"})).ok();
        assert!(sole_item(site).len() == id.len() && sole_item(site) != id);
    });
}

#[test]
fn an_id_can_come_from_the_thing_and_an_output_of_the_wrong_type_loses_nothing() {
    on_both(|site| {
        let create =
            r#"WASMCMD_ID=7 sh $WASMCMD_PACKAGE/shop.sh create; echo '{"serial": 7, "key": [1]}' > $WASMCMD_OUTPUT"#;
        site.add(&shop_with(json!({"id": "serial", "create": create})));
        site.deploy_item(json!({}))
            .ok()
            .says("an output has the wrong type, and is left out: key: expected text, found a list");
        site.destroy().ok();
        assert_eq!(site.ran(), ["create 7", "delete 7"]);
    });
}

#[test]
fn a_renamed_key_of_a_package_resource_loses_nothing() {
    let site = Site::new(false);
    site.add(&shop());
    site.deploy_item(json!({})).ok();
    site.deploy(json!({"new": item(json!({"size": 2}))})).fails("add `aliases: [it]`");
    site.deploy(json!({"new": with(&item(json!({})), json!({"aliases": ["it"]}))})).ok();
    let mut file: Value =
        serde_json::from_str(&site.read("wasmcmd.yaml").replace("\"shop:Item", "\"market:Item")).unwrap();
    file["packages"] = json!({"market": file["packages"]["shop"]});
    site.write("wasmcmd.yaml", file.to_string());
    site.wasmcmd("apply").ok().says("No changes.");
    assert_eq!(site.ran(), ["create a"]);
}
