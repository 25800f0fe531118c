//! A package that is edited, upgraded or gone.

use serde_json::{Value, json};

use super::{Site, item, on_both, shop, shop_with};
use crate::{NOTHING, with};

fn version(number: &str, manifest: &Value) -> Value {
    with(manifest, json!({"version": number}))
}

#[test]
fn a_new_version_runs_nothing_by_itself_and_says_what_more_it_asks_for() {
    on_both(|site| {
        site.add(&shop());
        site.deploy_item(json!({"timeout": "5"})).ok();
        site.ran();
        let inputs = json!({
            "colour": {"type": "string", "default": "red", "onChange": "replace"},
            "timeout": {"type": "integer", "onChange": "replace"},
        });
        let next = shop_with(
            json!({"inputs": inputs, "update": "echo new update $INPUT_COLOUR >> store/log", "sandbox": {"network": ["db.test:5432"]}}),
        );
        site.add(&version(
            "2.0.0",
            &with(&next, json!({"config": {"zone": {"type": "string", "default": "eu", "onChange": "replace"}}})),
        ));
        site.declare(json!({"it": item(json!({"timeout": 5}))}));
        site.step("plan", "preview")
            .ok()
            .says("asks for more than the one before")
            .says("connect to db.test:5432")
            .never_says("write ${");
        site.step("apply", "up").ok();
        assert_eq!(site.ran(), NOTHING);
        site.deploy_item(json!({"timeout": 5, "size": 2})).ok().never_says("asks for more");
        assert_eq!(site.ran(), ["new update red"]);
    });
}

#[test]
fn a_changed_default_changes_no_thing_and_moves_no_package() {
    on_both(|site| {
        site.add(&shop());
        site.deploy_item(json!({})).ok();
        site.add(&version("1.1.0", &shop_with(json!({"inputs": {"size": {"default": 9, "onChange": "replace"}}}))));
        site.deploy_item(json!({})).ok();
        assert_eq!(site.ran(), ["create a"]);
        site.add(&version("1.2.0", &with(&shop(), json!({"config": {"folder": {"default": "elsewhere"}}}))));
        site.deploy_item(json!({})).fails("has another default for `folder`");
        site.config = json!({"folder": "store"});
        site.deploy_item(json!({})).ok();
        assert_eq!(site.ran(), NOTHING);
    });
}

#[test]
fn a_refresh_and_a_destroy_work_with_the_folder_gone() {
    on_both(|site| {
        site.write("shop/judge.wasm", std::fs::read(wasmcmd_tests::guest("test/puppet")).unwrap());
        site.add(&shop_with(json!({"diff": [{"plugin": "judge.wasm", "settings": {"action": "abstain"}}]})));
        site.deploy_item(json!({})).ok();
        assert!(site.stored().len() < 20_000, "a plugin is stored by its digest");
        site.sh("rm -r shop").ok();
        let empty_cache = site.outside("cache");
        site.stack.0.set("WASMCMD_CACHE", empty_cache);
        site.refresh().ok();
        site.destroy().ok();
        assert_eq!(site.ran(), ["create a", "delete a"]);
        assert!(site.is_pulumi || !site.stored().contains("shop.sh"));
    });
}

#[test]
fn a_version_that_drops_a_type_still_deletes_what_the_old_one_made() {
    on_both(|site| {
        site.add(&shop());
        site.deploy_item(json!({})).ok();
        site.sh("rm shop/shop.sh").ok();
        site.add(&version(
            "2.0.0",
            &with(&shop(), json!({"resources": {"Item": null, "Other": {"create": "echo other >> store/log"}}})),
        ));
        site.deploy_item(json!({})).fails("Item");
        assert!(site.has("store/a.json") && site.stored().contains("Item"));
        site.deploy(json!({"other": {"type": "shop:Other"}})).ok();
        assert_eq!(site.ran(), ["create a", "other", "delete a"]);
    });
}

#[test]
fn a_field_that_cannot_be_compared_with_its_old_type_replaces_nothing_on_a_guess() {
    on_both(|site| {
        site.add(&shop());
        site.deploy_item(json!({"timeout": "soon", "dir": "x"})).ok();
        let inputs = json!({"timeout": {"type": "integer", "onChange": "replace"}, "dir": {"type": "list", "items": "string", "onChange": "replace"}});
        site.add(&version("2.0.0", &shop_with(json!({"inputs": inputs}))));
        site.deploy_item(json!({"timeout": 5, "dir": ["x"]}))
            .fails("`timeout` has another type than when it was recorded")
            .never_says("`dir`");
        site.config = json!({"diff": [{"rules": {"timeout": "save"}}]});
        site.deploy_item(json!({"timeout": 5, "dir": ["x"]})).ok();
        assert_eq!(site.ran(), ["create a"]);
    });
}

#[test]
fn under_pulumi_an_edit_warns_until_it_is_added_and_is_then_used_under_the_same_version() {
    let site = Site::new(true);
    site.add(&shop());
    site.deploy_item(json!({})).ok().never_says("has been edited");
    let edited = shop_with(json!({"delete": "echo edited delete >> store/log"}));
    site.write("shop/wasmcmd.package.yaml", edited.to_string());
    site.deploy_item(json!({})).ok().says("./shop has been edited since it was added").says("pulumi install");
    site.add(&edited);
    site.deploy_item(json!({})).ok().never_says("has been edited");
    site.destroy().ok();
    assert_eq!(site.ran(), ["create a", "edited delete"]);
}
