//! A package touches only what it declares, and no value widens that.

use serde_json::{Value, json};
use wasmcmd_tests::servers::Http;
use wasmcmd_tests::sshd::Sshd;

use super::{Site, item, on_both, shop, shop_with};
use crate::{NOTHING, with};

/// A package whose one script is its input `name`, so that each attempt is a new resource.
fn trying(sandbox: Value) -> Value {
    json!({"name": "shop", "version": "1.0.0", "sandbox": sandbox, "resources": {"Item": {"inputs": {"name": "string"}, "create": "bash -ec \"$INPUT_NAME\""}}})
}

#[test]
fn the_project_and_the_network_are_closed_until_the_package_or_its_user_opens_them() {
    on_both(|site| {
        let web = Http::on("127.0.0.1:0");
        site.write("private.txt", "private");
        let connect = format!("echo > /dev/tcp/127.0.0.1/{}", web.port);
        let attempts = [
            ("cat private.txt", json!({"read": ["private.txt"]})),
            ("ls .", json!({"read": ["."]})),
            ("touch store/new", json!({"write": ["store"]})),
            (&connect, json!({"network": [format!("127.0.0.1:{}", web.port)]})),
        ];
        site.add(&trying(json!({})));
        site.deploy_item(json!({"name": "cat $WASMCMD_PACKAGE/shop.sh > $TMPDIR/copy"})).ok();
        for script in
            ["echo >> $WASMCMD_PACKAGE/shop.sh", "chmod u+w $WASMCMD_PACKAGE/shop.sh", "touch $WASMCMD_PACKAGE/new"]
        {
            site.deploy_item(json!({"name": script})).fails("`create` exited");
        }
        for (script, grant) in &attempts {
            site.config = json!({});
            site.deploy_item(json!({"name": script})).fails("Permission denied");
            site.config = json!({"sandbox": grant});
            site.deploy_item(json!({"name": script})).ok();
        }
        site.config = json!({});
        site.add(&with(&trying(json!({"read": ["private.txt"]})), json!({"version": "2.0.0"})));
        site.deploy_item(json!({"name": attempts[0].0})).ok();
    });
}

#[test]
fn no_value_widens_a_grant_or_becomes_shell_syntax() {
    on_both(|site| {
        let sandbox = json!({"write": ["store/${inputs.dir}"], "network": ["${inputs.timeout}:443"]});
        site.add(&shop_with(json!({"sandbox": sandbox})));
        for (properties, cause) in [
            (json!({"dir": "../.."}), "dir: this goes into the package's `store/${inputs.dir}`, so it can't hold `..`"),
            (json!({"dir": "."}), "must name a file or a folder of its own"),
            (json!({"timeout": "*.test"}), "it can't hold a wildcard"),
            (json!({"timeout": "a.test:80, b.test"}), "it must be a host or a port"),
        ] {
            site.deploy_item(properties).fails(cause);
        }
        site.config = json!({"folder": "/"});
        site.deploy_item(json!({})).fails("config.folder: this goes into");
        assert_eq!(site.ran(), NOTHING);

        site.config = json!({});
        let name = "a'; touch pwned; \"$(touch pwned)`touch pwned`";
        site.deploy_item(json!({"name": name, "dir": "a b", "timeout": "db.test"})).ok();
        assert!(site.has(&format!("store/{name}.json")) && !site.has("pwned") && !site.has("store/pwned"));
    });
}

#[test]
fn a_policy_caps_what_a_package_and_its_user_ask_for_and_what_was_stored() {
    on_both(|site| {
        site.add(&shop_with(json!({"sandbox": {"network": ["db.test:5432"]}})));
        let policy = site.outside("policy.yaml");
        site.stack.0.set("WASMCMD_POLICY", &policy);
        let allow = |sandbox: Value| std::fs::write(&policy, json!({"sandbox": sandbox}).to_string()).unwrap();
        allow(json!({}));
        site.deploy_item(json!({})).fails("does not allow `db.test:5432`");
        allow(json!({"network": ["db.test:5432"]}));
        site.config = json!({"sandbox": {"enabled": false}});
        site.deploy_item(json!({})).fails("does not allow unconfined commands");
        site.config = json!({});
        site.deploy_item(json!({})).ok();
        allow(json!({"network": ["db.test:5432"], "write": []}));
        site.destroy().fails("is outside `sandbox.write` of the policy");
        assert_eq!(site.ran(), ["create a"]);
    });
}

#[test]
fn under_a_policy_a_source_must_be_within_its_reach() {
    let mut site = Site::new(false);
    site.add(&shop());
    site.sh("cp -r shop ../outside/; echo 'sandbox: {}' > ../policy.yaml").ok();
    site.source = "../outside/shop".into();
    site.declare(json!({"it": item(json!({}))}));
    site.wasmcmd("plan --policy ../policy.yaml").fails("is outside `sandbox.read` of the policy");
    site.wasmcmd("plan").ok();
}

#[test]
fn a_remote_packages_files_travel_and_it_is_confined_on_its_host() {
    on_both(|site| {
        let sshd = Sshd::start("");
        sshd.files.sh("mkdir -m 777 work/store work/closed").ok();
        site.write("shop/data/odd ' %s name", b"\xff\0-%\\n");
        let copy = "cp \"$WASMCMD_PACKAGE\"/data/odd* \"$CONFIG_FOLDER/copy\"; sh \"$WASMCMD_PACKAGE/shop.sh\" create; ! touch \"$CONFIG_FOLDER/../closed/x\"";
        site.add(&with(&shop_with(json!({"create": copy})), json!({"runsOn": "remote"}))).says("run commands over SSH");
        site.deploy_item(json!({})).fails("connection");
        site.config =
            json!({"folder": sshd.work("store"), "connection": with(&sshd.connection(), json!({"user": null}))});
        let user = json!({"connection": {"user": sshd.connection()["user"]}});
        site.deploy_item(user.clone()).ok();
        assert_eq!(std::fs::read(sshd.work("store/copy")).unwrap(), b"\xff\0-%\\n");
        sshd.files.write("work/store/a.json", r#"{"size": 2}"#);
        site.refresh().ok().says("size has drifted");
        site.deploy_item(user).ok();
        site.destroy().ok();
        assert_eq!(sshd.files.read("work/store/log"), "create a\nupdate a\ndelete a\n");
    });
}
