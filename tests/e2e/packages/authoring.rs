//! `package new`, `inspect` and `test`, and the mistakes that an author makes.

use serde_json::{Value, json};
use wasmcmd_tests::{Project, repo};

use super::{Site, shop, shop_with};
use crate::inputs::input_formats::refused_by_json_schema;
use crate::with;

#[test]
fn a_new_package_passes_its_own_test_and_a_broken_one_fails_at_the_step_and_is_cleaned_up() {
    let project = Project::default();
    project.wasmcmd("package new My_Notes").ok().says("the package my-notes");
    project.wasmcmd("package new My_Notes").fails("is not empty");
    let steps = ["create", "read back", "change 1", "no drift", "change 2", "import", "delete", "gone"];
    steps
        .iter()
        .fold(project.wasmcmd("package test My_Notes").ok(), |run, step| run.says(&format!("ok    Note: {step}\n")));

    let (script, folder) = (project.read("My_Notes/note.sh"), project.outside(""));
    for (from, to, failure) in [
        ("update) printf", "update) : printf", "FAIL  Note: no drift: `read` says that text is"),
        ("\"bytes\": %s", "\"size\": %s", "no script gave the output `bytes`"),
        ("$WASMCMD_ID.txt", "$INPUT_NAME.txt", "FAIL  Note: import"),
        ("|| exit \"$WASMCMD_GONE\"", "", "FAIL  Note: gone"),
    ] {
        assert!(script.contains(from), "{from}");
        project.write("My_Notes/note.sh", script.replace(from, to));
        project.wasmcmd(&format!("package test My_Notes --config folder={folder}")).fails(failure);
        assert_eq!(project.sh("ls ../outside").stdout, "");
    }
}

#[test]
fn a_mistake_in_a_manifest_gets_its_file_its_line_and_a_fix() {
    let site = Site::new(false);
    let input = |field: Value| shop_with(json!({"inputs": {"wrong": field}}));
    for (manifest, key, fix) in [
        (with(&shop(), json!({"version": "1.0"})), "version", "Write three numbers"),
        (with(&shop(), json!({"name": "My Shop"})), "My Shop", "lowercase letters"),
        (with(&shop(), json!({"resorces": {}})), "resorces", "Did you mean `resources`?"),
        (with(&shop(), json!({"resources": {"lower": {"create": "true"}}})), "lower", "start it as Role does"),
        (with(&shop(), json!({"config": {"policy": "string"}})), "policy", "Call it something else"),
        (with(&shop(), json!({"sandbox": {"network": ["${config.hots}:1"]}})), "hots", "there is no `config.hots`"),
        (with(&shop(), json!({"sandbox": {"network": ["no-port"]}})), "no-port", "port"),
        (with(&shop(), json!({"sandbox": {"env": ["${inputs.name}"]}})), "${inputs.name}", "Name them here"),
        (with(&shop(), json!({"sandbox": {"read": ["${config.token}"]}})), "config.token", "the secret"),
        (input(json!({"type": "int"})), "\"int\"", "Did you mean `integer`?"),
        (input(json!({"type": "list"})), "wrong", "as in `items: string`"),
        (input(json!({"type": "integer", "default": "ten"})), "ten", "expected a whole number"),
        (input(json!({"type": "integer", "enum": [1, 2], "default": 33})), "33", "expected one of: 1, 2"),
        (input(json!({"type": "string", "onchange": "replace"})), "onchange", "Did you mean `onChange`?"),
        (shop_with(json!({"inputs": {"auto_name": "string"}})), "auto_name", "would be one variable"),
        (shop_with(json!({"outputs": {"urn": "string"}})), "\"urn\"", "such as itemUrn"),
        (shop_with(json!({"id": "nmae"})), "nmae", "Did you mean `name`?"),
        (shop_with(json!({"id": "password"})), "\"id\"", "can't be a secret"),
        (shop_with(json!({"create": "echo ${inputs.name}"})), "echo ${inputs", "Use their variables"),
        (shop_with(json!({"diff": [{"rules": {"sise": "replace"}}]})), "{", "Did you mean `size`?"),
        (shop_with(json!({"diff": [{"plugin": "../judge.wasm"}]})), "{", "Build it inside the package"),
    ] {
        let text = format!("{manifest:#}");
        site.write("shop/wasmcmd.package.yaml", &text);
        let run = site.wasmcmd("package inspect shop").fails(fix);
        let line: usize =
            run.text.split("shop/wasmcmd.package.yaml:").nth(1).unwrap().split(':').next().unwrap().parse().unwrap();
        assert!(text.lines().nth(line - 1).unwrap().contains(key), "{}", run.text);
    }
}

#[test]
fn a_folder_gives_only_its_own_small_files_as_a_shell_can_run_them() {
    let site = Site::new(false);
    site.sh("cd shop; mkdir .git node_modules; touch .env .git/config node_modules/x; head -c 300000 /dev/zero > big")
        .ok();
    site.write("shop/wasmcmd.package.yaml", shop().to_string());
    site.wasmcmd("package inspect shop").fails("over 256 KiB together, counting as far as big");
    site.write("shop/wasmcmd.package.yaml", with(&shop(), json!({"files": ["**", "!big"]})).to_string());
    let report = site.wasmcmd("package inspect shop --json").ok().json();
    assert_eq!(
        (&report["files"], &report["resources"]["Item"]["inputs"]["size"]["default"]),
        (&json!(["shop.sh", "wasmcmd.package.yaml"]), &json!(1))
    );
    site.sh("echo private > ../outside/key; ln -s ../../outside/key shop/link").ok();
    site.wasmcmd("package inspect shop").fails("can't read link in shop, which must be a file inside it");
    site.sh("rm shop/link; sed -i 's/$/\\r/' shop/shop.sh").ok();
    site.wasmcmd("package inspect shop").fails("shop.sh in shop: this script has Windows line ends");
}

#[test]
fn inspect_says_which_input_replaces_a_thing_and_which_names_it() {
    let site = Site::new(false);
    site.write("shop/wasmcmd.package.yaml", shop().to_string());
    site.wasmcmd("package inspect shop")
        .ok()
        .says("  folder: string, by default \"store\", on a change: replace  ")
        .says("  name: string, required, the id, on a change: replace  What it is called.")
        .says("  size: integer, by default 1  ")
        .says("  output serial: integer, required, stable  ");
    let item = &site.wasmcmd("package inspect shop --json").ok().json()["resources"]["Item"];
    let told = json!([item["id"], item["inputs"]["name"]["onChange"], item["inputs"]["size"]["onChange"]]);
    assert_eq!((told, &item["outputs"]["serial"]["stable"]), (json!(["name", "replace", null]), &json!(true)));
}

#[test]
fn the_json_schemas_take_every_manifest_and_file_here_and_no_misspelt_one() {
    let project = Project::default();
    project.wasmcmd("package new notes").ok();
    let as_json = |path: std::path::PathBuf| {
        wasmcmd::config::yaml::Document::read(&path)
            .unwrap()
            .root
            .to_value(&wasmcmd::model::schema::Type::Any)
            .to_json(wasmcmd::model::value::Secrecy::Reveal)
    };
    let folders =
        [project.dir.join("notes"), repo("guest-examples/packages/postgres"), repo("guest-examples/packages/linux")];
    let right = folders.map(|folder| as_json(folder.join("wasmcmd.package.yaml"))).into_iter().chain([shop()]);
    let wrong = [
        json!({"inputs": {"box": {"fields": {"width": {"typ": "integer"}}}}}),
        json!({"inputs": {"tags": {"items": "text"}}}),
        json!({"create": null}),
    ];
    let file = json!({"packages": {"shop": {"source": "./shop", "config": {"a": 1}}}, "resources": {"it": super::item(json!({}))}});
    let (wrong, wrong_file) = (wrong.map(shop_with), with(&file, json!({"resources": {"it": {"name": "a"}}})));
    assert_eq!(refused_by_json_schema("package", right.chain(wrong.clone()).collect()), json!(wrong));
    assert_eq!(refused_by_json_schema("file", vec![file, wrong_file.clone()]), json!([wrong_file]));
}
