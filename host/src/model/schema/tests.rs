//! One declaration, from checking a value to reading and comparing it.

use std::collections::BTreeMap;
use std::time::Duration;

use proptest::prelude::*;

use super::*;
use crate::model::value::Value;
use crate::testing::{seeded, value, values};

/// A thing for these tests.
///
/// This paragraph is not for users.
#[derive(Declared)]
#[declared(token = "test:Server")]
struct Server {
    /// Its name.
    #[field(required)]
    host_name: String,
    /// Its port.
    #[field(filled = 22.0)]
    port: Marked<u16>,
    /// How long to wait.
    #[field(default = 1.5)]
    patience: Duration,
    /// Its password.
    #[field(secret)]
    password: Option<SecretText>,
    /// Its labels.
    labels: BTreeMap<String, Marked<String>>,
    /// Its disks.
    #[field(keeps_empty)]
    disks: Option<Vec<ByteSize>>,
}

fn mistakes(mut given: Value) -> Vec<String> {
    conform(Server::object(), &mut given, Completeness::Whole).iter().map(ToString::to_string).collect()
}

#[test]
fn keys_and_descriptions_come_from_the_struct() {
    let object = Server::object();
    assert_eq!((object.name(), object.doc.as_str()), ("Server", "A thing for these tests."));
    assert_eq!(object.keys().collect::<Vec<_>>(), ["hostName", "port", "patience", "password", "labels", "disks"]);
    assert_eq!(object.field(Server::PATIENCE).unwrap().doc, "How long to wait.");
}

#[test]
fn check_converts_fills_and_marks() {
    let mut given = value!({"hostName": 7, "patience": "2m", "password": "p", "disks": [1024], "labels": {"a": null}});
    assert!(conform(Server::object(), &mut given, Completeness::Whole).is_empty());
    let expected = value!({
        "hostName": "7", "port": 22, "patience": 120, "password": {"$secret": "p"}, "disks": ["1024"], "labels": {},
        "__defaults": ["port"],
    });
    assert_eq!(given, expected);
}

#[test]
fn each_mistake_names_its_field_and_the_fix_but_not_the_value() {
    assert_eq!(
        mistakes(value!({"hostname": "a", "port": 70000, "disks": [{"$secret": "hunter2"}], "labels": []})),
        [
            "disks[0]: expected bytes, or a size with its unit, such as 64MiB",
            "hostname: unknown key. Did you mean `hostName`?",
            "labels: expected a map of keys to values, found a list",
            "port: expected a whole number from 0 to 65535",
            "hostName: this is required. Its name.",
        ]
    );
    assert_eq!(mistakes(value!({"hostName": {"$unknown": true}, "disks": {"$unknown": true}})), [""; 0]);
}

#[test]
fn a_left_out_field_reads_as_its_one_declared_default() {
    let server = Server::default();
    assert_eq!((*server.port.expose(), server.port.known(), server.patience.as_millis()), (22, None, 1500));
    assert_eq!((server.host_name.as_str(), server.disks), ("", None));
}

#[test]
fn marks_are_read_from_the_value_and_from_what_is_around_it() {
    let given = value!({"port": {"$unknown": true}, "labels": {"$secret": {"a": "b"}}, "password": "p"});
    let server = Server::from_value(&given);
    assert!(server.port.is_given() && server.port.is_unknown() && server.port.known().is_none());
    assert!(server.labels["a"].is_secret() && server.labels["a"].expose() == "b");
    assert_eq!(server.password.as_ref().map(SecretText::expose), Some("p"));
}

#[test]
fn absent_empty_and_default_compare_equal_unless_empty_means_something() {
    let same = |old: Value, new: Value| comparable(Server::object(), &old) == comparable(Server::object(), &new);
    assert!(same(value!({}), value!({"patience": 1.5, "labels": {}})));
    assert!(!same(value!({}), value!({"disks": []})));
}

/// Each field whose default isn't of its own type, in `object` and beneath it.
fn bad_defaults(object: &Object) -> Vec<String> {
    let mut bad = Vec::new();
    for field in &object.fields {
        let mut given = Value::from_iter([(&field.name, field.default.clone().unwrap_or_default())]);
        bad.extend(conform(object, &mut given, Completeness::Partial).iter().map(ToString::to_string));
        bad.extend(field.ty.as_object().into_iter().flat_map(bad_defaults));
    }
    bad
}

#[test]
fn every_built_in_kind_has_distinct_keys_and_defaults_that_pass_its_own_check() {
    for schema in crate::kinds::built_in().map(|ty| ty.schema) {
        let mut keys: Vec<&str> = schema.inputs.keys().chain(schema.outputs.iter().map(|field| &*field.name)).collect();
        keys.sort_unstable();
        assert_eq!(keys.windows(2).find(|pair| pair[0] == pair[1]), None, "{}", schema.token());
        assert_eq!(bad_defaults(&schema.inputs), [""; 0], "{}", schema.token());
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn any_value_can_be_read_and_a_second_check_changes_nothing(
        inner in values(),
        key in prop::sample::select(Server::object().keys().collect::<Vec<_>>()),
    ) {
        let mut given = value!({"hostName": "a"});
        given.set(key, inner["a"].clone());
        Server::from_value(&given);
        if conform(Server::object(), &mut given, Completeness::Whole).is_empty() {
            let mut again = given.clone();
            prop_assert!(conform(Server::object(), &mut again, Completeness::Whole).is_empty());
            prop_assert_eq!(again, given);
        }
    }
}
