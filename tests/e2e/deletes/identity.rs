//! Replaces, renames and reverts in which the old thing and the new may be one.

use serde_json::{Value, json};
use wasmcmd_tests::sshd::Sshd;

use super::{Yard, folder, on_both, package, packaged};
use crate::{NOTHING, with};

const FAILING: &str = "[ ! -e fail ]";

#[test]
fn a_replace_of_the_same_thing_deletes_first_and_one_of_another_creates_first() {
    on_both(|yard| {
        let mut it = with(&folder("a"), json!({"diff": [{"rules": {"environment": "replace"}}]}));
        yard.begin_with(json!({"it": it}));
        let edits = [json!({"triggers": [2]}), json!({"environment": {"UNUSED": "1"}}), json!({"name": "n"})];
        for edit in edits.into_iter().chain([json!({"name": null, "autoName": true})]) {
            it = with(&it, edit);
            let run = yard.deploy(json!({"it": it})).ok().says("the old `delete` runs first").says("To create first");
            assert_eq!(run.text.contains("what depends on it"), yard.is_pulumi);
            assert_eq!((yard.ran(), yard.things()), (vec!["delete a".into(), "create a".into()], vec!["a".into()]));
        }
        yard.deploy(json!({"it": with(&it, json!({"environment": {"D": "b"}}))})).ok().never_says("runs first");
        assert_eq!(yard.ran(), ["create b", "delete a"]);
    });
}

#[test]
fn a_name_tells_two_things_apart_if_delete_or_its_script_names_it() {
    let yard = Yard::new(false);
    yard.write("drop.sh", "echo delete $WASMCMD_NAME >> data/log");
    yard.write("other.sh", "echo delete x >> data/log");
    for (script, expected) in [("drop.sh", ["create", "delete"]), ("other.sh", ["delete", "create"])] {
        let it = json!({"autoName": true, "create": "echo create x >> data/log", "delete": format!("sh {script}")});
        yard.begin_with(json!({"it": it}));
        yard.replace("it", "").ok();
        assert_eq!(yard.ran().iter().map(|line| &line[..6]).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn a_forced_replace_leaves_the_thing_in_existence() {
    on_both(|yard| {
        yard.add(&package("k"));
        let all = json!({"a": folder("a"), "b": packaged("k:Db", "b"), "c": packaged("k:Blind", "c"), "d": packaged("k:Put", "d")});
        yard.begin_with(all);
        for (name, token) in
            [("a", "wasmcmd:local:Command"), ("b", "k:index:Db"), ("c", "k:index:Blind"), ("d", "k:index:Put")]
        {
            yard.replace(name, token).ok();
            assert!(yard.ran().contains(&format!("create {name}")) && yard.has(&format!("data/{name}")), "{name}");
        }
        yard.assert_settled();
    });
}

#[test]
fn replace_on_changes_deletes_first() {
    let mut yard = Yard::new(true);
    yard.add(&package("k"));
    let noted = |note| {
        with(&packaged("k:Db", "a"), json!({"properties": {"note": note}, "options": {"replaceOnChanges": ["note"]}}))
    };
    yard.begin_with(json!({"it": noted("one")}));
    yard.deploy(json!({"it": noted("two")})).ok();
    assert_eq!(yard.ran(), ["delete a", "create a"]);
}

#[test]
fn a_destroy_that_runs_the_program_deletes_everything() {
    let yard = Yard::new(true);
    yard.begin_with(json!({"it": folder("a")}));
    yard.stack.deploy("destroy --run-program").ok();
    assert_eq!(yard.things(), NOTHING);
}

#[test]
fn a_replacement_that_is_given_the_old_id_is_not_deleted_and_one_with_another_id_frees_the_old() {
    on_both(|yard| {
        yard.add(&package("k"));
        yard.begin_with(json!({"it": packaged("k:Put", "a")}));
        yard.deploy(json!({"it": with(&packaged("k:Put", "a"), json!({"properties": {"kind": "fast"}}))}))
            .ok()
            .says("`delete` was not run");
        assert_eq!(yard.things(), ["a+"]);
        yard.deploy(json!({"it": packaged("k:Put", "b")})).ok();
        assert_eq!(yard.things(), ["b"]);
    });
}

#[test]
fn a_new_type_or_package_name_is_no_reason_to_destroy() {
    on_both(|yard| {
        ["k", "j"].into_iter().for_each(|name| yard.add(&package(name)));
        yard.begin_with(json!({"a": packaged("k:Db", "a"), "b": packaged("k:Db", "b"), "c": folder("c")}));
        let run = yard
            .deploy(json!({"a": packaged("k:Database", "a"), "b": packaged("j:Db", "b"), "c": packaged("k:Db", "c")}));
        _ = if yard.is_pulumi { run.ok().says("`delete` was not run") } else { run.fails("wasmcmd forget a") };
        assert_eq!(yard.things(), ["a+", "b+", "c+"]);

        // With other ids they are other things.
        yard.deploy(
            json!({"a": packaged("j:Database", "x"), "b": packaged("j:Database", "y"), "c": packaged("j:Db", "z")}),
        )
        .ok();
        assert_eq!(yard.things(), ["x", "y", "z"]);
    });
}

#[test]
fn a_version_that_renames_the_id_field_keeps_the_thing_and_can_delete_it() {
    on_both(|yard| {
        yard.add(&package("k"));
        yard.begin_with(json!({"a": packaged("k:Db", "a"), "b": packaged("k:Db", "b"), "other": folder("c")}));
        let field = json!({"type": "string", "required": true, "onChange": "replace"});
        let renamed =
            json!({"inputs": {"name": null, "label": field}, "id": "label", "delete": "rm -rf data/$INPUT_LABEL"});
        yard.add(&with(&package("k"), json!({"version": "2.0.0", "resources": {"Db": renamed}})));
        yard.deploy(json!({"a": {"type": "k:Db", "properties": {"label": "a"}}, "other": folder("c")})).ok();
        assert_eq!(yard.things(), ["a+", "c+"]);
    });
}

#[test]
fn ids_that_move_between_resources_are_never_deleted() {
    on_both(|yard| {
        yard.add(&package("k"));
        let db = |id| packaged("k:Db", id);
        yard.begin_with(json!({"one": db("a"), "two": db("b"), "three": folder("c"), "four": folder("d")}));
        yard.deploy(json!({"one": db("b"), "two": db("a"), "three": folder("c"), "four": folder("d")}))
            .fails("in its new place already");
        assert_eq!(yard.ran(), NOTHING);
        yard.deploy(json!({"one": db("e"), "new": db("a"), "two": db("b"), "three": folder("d"), "four": folder("c")}))
            .ok();
        assert_eq!(yard.things(), ["a+", "b+", "c+", "d+", "e"]);
    });
}

#[test]
fn a_reverted_replace_brings_the_original_back_with_its_data() {
    on_both(|yard| {
        yard.add(&package("k"));
        let named = json!({
            "autoName": true,
            "create": "mkdir data/$WASMCMD_NAME",
            "read": "[ -d data/$WASMCMD_NAME ] || exit $WASMCMD_GONE",
            "delete": "rm -r data/$WASMCMD_NAME",
        });
        let file = |[a, b, c]: [&str; 3], trigger: u32| {
            let after =
                if yard.is_pulumi { json!({"dependsOn": ["${a}", "${b}", "${c}", "${d}"]}) } else { Value::Null };
            let later = with(&json!({"create": FAILING, "stdin": a}), json!({"options": after}));
            json!({"a": folder(a), "b": packaged("k:Db", b), "c": packaged("k:Put", c), "d": with(&named, json!({"triggers": [trigger]})), "later": later})
        };
        yard.begin_with(file(["a", "b", "c"], 1));
        let originals = yard.things();
        yard.write("fail", "");
        yard.deploy(file(["x", "y", "z"], 2)).fails("exited with status 1");
        assert_eq!(yard.things().len(), 8);
        yard.sh("rm fail").ok();
        yard.deploy(file(["a", "b", "c"], 1)).ok();
        assert_eq!(yard.things(), originals);
        yard.assert_settled();
    });
}

#[test]
fn a_key_that_is_renamed_along_with_an_edit_keeps_its_data() {
    on_both(|yard| {
        yard.begin_with(json!({"old": folder("a")}));
        let edited = with(&folder("a"), json!({"create": "mkdir -p data/$D # edited", "environment": {"UNUSED": "1"}}));
        let source = if yard.is_pulumi { json!("${source.stdout}") } else { json!({"$output": "source.stdout"}) };
        let late =
            json!({"source": {"create": "printf a"}, "z": with(&folder("a"), json!({"environment": {"D": source}}))});
        for resources in [json!({"new": edited}), late] {
            let run = yard.deploy(resources);
            _ = if yard.is_pulumi { run.ok().says("`aliases`") } else { run.fails("aliases: [old]") };
            assert_eq!(yard.things(), ["a+"]);
        }
    });
}

#[test]
fn a_removal_that_may_be_the_new_thing_runs_first_and_any_other_runs_last() {
    let yard = Yard::new(false);
    yard.write("drop.sh", "rm -rf data/$D; echo delete $D $MODE >> data/log");
    let by_script = |mode| with(&folder("a"), json!({"delete": "sh drop.sh", "environment": {"MODE": mode}}));
    yard.begin_with(json!({"old": by_script("1")}));
    yard.declare(&json!({"new": by_script("2")}));
    yard.wasmcmd("apply --yes --target new").fails("Add --target old");
    yard.wasmcmd("apply --yes").ok().says("old is deleted first");
    assert_eq!(yard.ran(), ["delete a 1", "create a"]);
    yard.deploy(json!({"other": folder("b")})).ok();
    assert_eq!(yard.ran(), ["create b", "delete a 2"]);
}

#[test]
fn a_delete_that_takes_its_replacement_along_is_an_error_that_a_deployment_repairs() {
    on_both(|yard| {
        // The two ids differ only in case, which this thing's host ignores.
        let lower = "data/$(echo $D | tr A-Z a-z)";
        let it = |id| {
            let scripts = json!({"create": format!("mkdir -p {lower}"), "delete": format!("rm -rf {lower}")});
            with(&with(&folder(id), scripts), json!({"read": format!("[ -d {lower} ] || exit $WASMCMD_GONE")}))
        };
        yard.begin_with(json!({"it": it("a")}));
        yard.deploy(json!({"it": it("A")})).fails("the thing of it is gone too");
        if yard.is_pulumi {
            yard.stack.up().fails("is gone too");
        }
        yard.step("apply", "up --refresh").ok();
        assert_eq!(yard.things(), ["a"]);
    });
}

#[test]
fn another_name_for_a_packages_place_loses_nothing() {
    on_both(|yard| {
        yard.add(&package("k"));
        yard.begin_with(json!({"it": packaged("k:Db", "a")}));
        yard.config = json!({"host": "this-machine"});
        yard.deploy(json!({"it": packaged("k:Db", "a")})).fails("in its new place already");
        assert_eq!(yard.things(), ["a+"]);
    });
}

#[test]
fn another_name_for_a_host_loses_nothing_and_another_bastion_is_another_machine() {
    let (sshd, mut yard) = (Sshd::start(""), Yard::new(false));
    let remote = package("k").to_string().replace("data", &sshd.work(""));
    yard.add(&with(&serde_json::from_str(&remote).unwrap(), json!({"runsOn": "remote"})));
    let on = |host| {
        with(
            &packaged("k:Db", "a"),
            json!({"properties": {"connection": with(&sshd.connection(), json!({"host": host}))}}),
        )
    };
    yard.deploy(json!({"it": on("127.0.0.1")})).ok();
    yard.deploy(json!({"it": on("localhost")})).fails("in its new place already");
    assert!(sshd.files.has("work/a"));

    let (east, west, project) = (Sshd::start(""), Sshd::start(""), Yard::new(false));
    let behind = |bastion: &Sshd| {
        let connection = with(&sshd.connection(), json!({"proxy": bastion.connection()}));
        json!({"type": "remote:Command", "connection": connection, "create": "true", "delete": "echo it has run"})
    };
    project.deploy(json!({"east": behind(&east)})).ok();
    project.deploy(json!({"west": behind(&west)})).ok().says("east | it has run");
}

#[test]
fn a_value_that_only_a_script_names_moves_between_resources_and_nothing_is_lost() {
    let yard = Yard::new(false);
    yard.write("drop.sh", "rm -rf data/$D; : $SIZE");
    let sized = |id, size| with(&folder(id), json!({"delete": "sh drop.sh", "environment": {"SIZE": size}}));
    yard.begin_with(json!({"a": sized("x", 1), "b": sized("y", 2)}));
    yard.deploy(json!({"a": sized("y", 1), "b": sized("x", 2)})).ok().says("b is deleted first");
    assert_eq!(yard.things(), ["x", "y"]);
    yard.deploy(json!({"a": with(&sized("x", 1), json!({"diff": null}))})).ok();
    assert!(yard.has("data/x"));
}

#[test]
fn a_comment_tells_nothing_apart_and_an_input_that_delete_uses_does() {
    let mut yard = Yard::new(false);
    let commented =
        |id| with(&folder(id), json!({"create": "mkdir -p data/app", "delete": "# For any $D\nrm -r data/app"}));
    yard.begin_with(json!({"it": commented("a")}));
    yard.deploy(json!({"it": commented("b")})).ok();
    assert_eq!(yard.things(), ["app"]);

    let nested =
        json!({"create": "mkdir data/$INPUT_NOTE-$WASMCMD_ID", "delete": "rm -r data/$INPUT_NOTE-$WASMCMD_ID"});
    yard.add(&with(&package("k"), json!({"resources": {"Blind": nested}})));
    let noted = |note| with(&packaged("k:Blind", "n"), json!({"properties": {"note": note}}));
    yard.deploy(json!({"dev": noted("dev"), "prod": noted("prod")})).ok();
    yard.deploy(json!({"prod": noted("prod")})).ok();
    assert_eq!(yard.things(), ["prod-n"]);
}

#[test]
fn under_pulumi_a_renamed_key_whose_delete_names_nothing_keeps_its_thing() {
    let yard = Yard::new(true);
    let noted = |note| json!({"create": "mkdir -p data/x", "delete": "rm -r data/x", "environment": {"NOTE": note}});
    yard.begin_with(json!({"a": noted("one")}));
    yard.deploy(json!({"b": noted("two")})).ok().says("`delete` was not run");
    assert_eq!(yard.things(), ["x+"]);
}
