//! Packages and plugins through a real registry, and packages as archives.

use serde_json::json;
use wasmcmd_tests::registry::Registry;
use wasmcmd_tests::{Project, guest};

use super::{Site, item, on_both, shop, shop_with};

fn digest_in(text: &str) -> String {
    text.split(|each: char| !each.is_ascii_hexdigit()).find(|word| word.len() == 64).unwrap().into()
}

#[test]
fn a_pushed_package_serves_by_digest_on_a_machine_with_an_empty_cache() {
    let (registry, mut author) = (Registry::start(), Site::new(false));
    author.write("shop/judge.wasm", std::fs::read(guest("test/puppet")).unwrap());
    let digest = digest_in(
        &author.add(&shop_with(json!({"diff": [{"plugin": "judge.wasm", "settings": {"action": "abstain"}}]}))).text,
    );
    let reference = format!("oci://127.0.0.1:{}/team/shop:1", registry.port);
    registry.trust(&mut author.stack.0);
    author.wasmcmd(&format!("package push shop {reference}")).fails("docker login");
    registry.log_in(&author);
    author.wasmcmd(&format!("package push shop {reference}")).ok().says(&format!("{reference}@sha256:{digest}"));

    on_both(|site| {
        registry.trust(&mut site.stack.0);
        registry.log_in(site);
        site.sh("rm -r shop").ok();
        let cache = site.outside("cache");
        site.stack.0.set("WASMCMD_CACHE", cache);
        for pin in [registry.manifest_digest("team/shop", "1"), format!("sha256:{digest}")] {
            site.source = format!("{reference}@{pin}");
            site.add_source();
            site.sh("rm -rf ../outside/cache").ok();
            site.deploy_item(json!({})).ok();
        }
        site.deploy_item(json!({"size": 2})).ok();
        assert_eq!(site.ran(), ["create a", "update a"]);
    });

    author.stack.0.set("WASMCMD_CACHE", author.outside("cache"));
    let mut plan = |source: String, options: &str| {
        author.source = source;
        author.declare(json!({"it": item(json!({}))}));
        author.wasmcmd(&format!("plan {options}"))
    };
    plan(reference.clone(), "")
        .fails(&format!("needs its digest. If you trust what it holds now, name it as\n  {reference}@sha256:{digest}"));
    plan(format!("{reference}#sha256={}", "0".repeat(64)), "").fails("so it was not run");
    let policy = registry.files.outside("policy.yaml");
    std::fs::write(&policy, "sandbox: {}").unwrap();
    plan(format!("{reference}@sha256:{digest}"), &format!("--policy {policy}")).fails("plugins.sources");
    let plugin = wasmcmd::model::digest::sha256(std::fs::read(guest("test/puppet")).unwrap());
    std::fs::write(
        &policy,
        json!({"plugins": {"sources": [format!("127.0.0.1:{}", registry.port)], "sha256": [plugin]}}).to_string(),
    )
    .unwrap();
    plan(format!("{reference}@sha256:{digest}"), &format!("--policy {policy}")).ok().says("1 to create");
}

#[test]
fn a_pushed_plugin_serves_by_digest_and_what_is_no_plugin_is_not_pushed() {
    let (registry, mut project) = (Registry::start(), Project::default());
    registry.trust(&mut project);
    registry.log_in(&project);
    project.set("WASMCMD_CACHE", project.outside("cache"));
    let reference = format!("oci://127.0.0.1:{}/plugins/team:1", registry.port);
    project.wasmcmd(&format!("plugin push {} {reference}", guest("test/stranger"))).fails("so it was not pushed");
    let digest = digest_in(&project.wasmcmd(&format!("plugin push {} {reference}", guest("rust-team"))).ok().text);
    project.apply(&json!({"diff": [{"plugin": reference, "sha256": digest}]})).ok();
}

#[test]
fn an_archive_that_tar_made_serves_and_one_that_reaches_outside_or_is_too_large_does_not() {
    let mut site = Site::new(false);
    site.add(&shop());
    site.source = "shop.tar.gz".into();
    for (pack, cause) in [
        (
            "tar -czPf shop.tar.gz --transform 's,^shop/shop.sh,shop/../../outside/x,' shop",
            Some("is not a plain path inside"),
        ),
        ("ln -s ../outside shop/link; tar -czf shop.tar.gz shop; rm shop/link", Some("is a link or a device")),
        (
            "truncate -s 100G shop/big; tar -cf - shop/big | head -c 10240 | gzip > shop.tar.gz; rm shop/big",
            Some("over 128 MiB"),
        ),
        ("tar -czf - shop | head -c 300 > shop.tar.gz", Some("not a whole .tar.gz")),
        ("tar -czf shop.tar.gz shop", None),
        ("tar -C shop -czf shop.tar.gz .", None),
    ] {
        site.sh(pack).ok();
        let run = site.deploy_item(json!({}));
        _ = if let Some(cause) = cause { run.fails(cause) } else { run.ok() };
    }
    assert_eq!((site.ran(), site.sh("ls -A ../outside").stdout), (vec!["create a".into()], String::new()));
}
