//! A package's secrets stay out of the log and the state, as a command's do.

use serde_json::json;

use super::{on_both, shop_with};

#[test]
fn a_secret_output_is_masked_in_what_the_script_that_makes_it_prints() {
    let make = "pw=hunter$((1 + 1)); echo made $pw; echo made $pw | base64 >&2";
    let hand_back = r#"echo "{\"serial\": 1, \"key\": \"$pw\"}" > "$WASMCMD_OUTPUT""#;
    for (create, shown) in [
        (format!("{make}; {hand_back}"), "made [secret]"),
        (format!("{make}; {hand_back}; false"), "made [secret]"),
        (format!("{make}; false"), "Its output is not shown"),
    ] {
        on_both(|site| {
            site.add(&shop_with(json!({"create": create, "read": null})));
            site.deploy_item(json!({})).says(shown).never_says("hunter2").never_says("BodW50ZXIy");
            let stored =
                if site.is_pulumi { site.pulumi("stack export").ok().stdout } else { site.read("wasmcmd.state.json") };
            assert!(!stored.replace("hunter2-key\\", "").contains("hunter2"), "{stored}");
        });
    }
}

#[test]
fn so_is_one_that_only_read_hands_back() {
    on_both(|site| {
        site.add(&shop_with(json!({"create": "echo made hunter$((1 + 1))", "read": r#"echo "{\"serial\": 1, \"key\": \"hunter$((1 + 1))\"}""#})));
        site.deploy_item(json!({})).ok().says("made [secret]").never_says("hunter2");
    });
}

#[test]
fn a_secret_that_is_written_in_the_file_is_stored_encrypted() {
    let mut site = super::Site::new(false);
    site.config = json!({"token": "hunter2-token"});
    site.add(&super::shop());
    site.deploy_item(json!({"password": "hunter2-password"})).ok().never_says("hunter2");
    assert!(!site.read("wasmcmd.state.json").replace("hunter2-key\\", "").contains("hunter2"));
    site.assert_unchanged();
    site.destroy().ok();
}
