//! The comparison itself. `tests/e2e/deletes` has what each kind makes of its inputs.

use proptest::prelude::*;

use super::Sameness::{Different, Same, Unknown, UntilOutputs};
use super::*;
use crate::exec::ssh::Pool;
use crate::testing::{seeded, value};

const KEY: &str = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIAEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEBAQEB";

fn identity(parts: &Value) -> Identity {
    let or = |key: &str, usual: Value| if parts[key].is_null() { usual } else { parts[key].clone() };
    let target = DeleteTarget {
        sort: or("sort", "rm".into()),
        place: parts["place"].clone(),
        names: or("names", value!({"D": "a"})).as_map().unwrap().clone(),
        outputs: parts["outputs"].clone(),
        details: parts["details"].clone(),
        ..DeleteTarget::default()
    };
    let machine = if parts["connection"].is_null() { Machine::default() } else { Machine::of(parts, &Pool::default()) };
    Identity::new(parts["key"].as_str().unwrap_or("it"), "test:Thing", machine, &target)
}

#[test]
fn two_records_are_the_same_different_or_unknown() {
    let pending = value!({"$unknown": true}).to_json(Secrecy::Hide);
    for (first, second, expected) in [
        (value!({}), value!({"key": "other"}), Same),
        (value!({}), value!({"names": {"D": {"$secret": "a"}}}), Same),
        (value!({"names": {"D": 7}}), value!({"names": {"D": "7"}}), Same),
        (value!({}), value!({"names": {"D": "b"}, "place": "elsewhere"}), Different),
        (value!({}), value!({"names": {"D": pending}}), Unknown),
        (value!({}), value!({"names": {"D": "a", "E": "x"}}), Unknown),
        (value!({}), value!({"details": "other"}), Unknown),
        (value!({}), value!({"place": "elsewhere"}), Unknown),
        (value!({"outputs": 1}), value!({"outputs": pending, "details": "other"}), UntilOutputs),
        (value!({"outputs": 1}), value!({"outputs": pending, "place": "elsewhere"}), Unknown),
        (value!({"outputs": 1}), value!({"outputs": 1}), Same),
        (value!({"outputs": 1}), value!({"outputs": 2}), Different),
        (value!({}), value!({"sort": "drop", "names": {"id": "b"}}), Unknown),
        (value!({}), value!({"sort": "drop", "names": {"id": "b"}, "key": "other"}), Different),
        (value!({}), value!({"sort": "drop", "names": {"id": "a"}, "key": "other"}), Unknown),
        (value!({}), value!({"connection": {"host": "a"}, "key": "other"}), Different),
        (value!({}), value!({"connection": {"host": "a"}}), Unknown),
    ] {
        let one = identity(&first);
        let other = identity(&second);
        assert_eq!([one.compare(&other), other.compare(&one)], [expected; 2], "{first:?} and {second:?}");
    }
}

#[test]
fn a_machine_is_every_hop_and_the_port() {
    let host = |connection: Value| identity(&Value::from_iter([("connection", connection)]));
    let first = host(value!({"host": "db", "hostKey": KEY, "proxy": {"host": "east"}}));
    for (second, expected) in [
        (value!({"host": "DB", "port": 22, "password": "new", "proxy": {"host": "east", "user": "jump"}}), Same),
        (value!({"host": "db", "user": "ada", "proxy": {"host": "east"}}), Unknown),
        (value!({"host": "db", "port": 2222, "proxy": {"host": "east"}}), Different),
        (value!({"host": "db", "proxy": {"host": "west"}}), Different),
        (value!({"host": "db", "proxy": {"host": "east", "port": 2222}}), Different),
        (value!({"host": "db.internal", "hostKey": format!("{KEY} root@db")}), Unknown),
        (value!({"host": {"$unknown": true}}), Unknown),
    ] {
        assert_eq!(first.compare(&host(second.clone())), expected, "{second:?}");
    }
}

fn identities() -> impl Strategy<Value = Identity> {
    (prop::array::uniform7("[ab]"), any::<[bool; 3]>()).prop_map(|(letters, [is_remote, is_pinned, has_outputs])| {
        let [key, sort, name, value, place, details, host] = letters;
        let connection = is_remote.then(|| serde_json::json!({"host": host, "hostKey": is_pinned.then_some(KEY)}));
        identity(&value!({
            "key": key, "sort": sort, "names": {name: value}, "place": place, "details": details,
            "outputs": has_outputs.then_some(&host), "connection": connection,
        }))
    })
}

proptest! {
    #![proptest_config(ProptestConfig { cases: seeded().cases / 5, ..seeded() })]

    #[test]
    fn the_index_finds_all_that_are_not_different(all in prop::collection::vec(identities(), 1..8), one in identities()) {
        let mut index = IdentityIndex::default();
        all.iter().enumerate().for_each(|(at, each)| _ = index.insert(each.clone(), at));
        let found: Vec<usize> = index.matches(&one).into_iter().map(|(.., at)| *at).collect();
        let expected: Vec<usize> = (0..all.len()).filter(|at| one.compare(&all[*at]) != Different).collect();
        prop_assert_eq!(found, expected);
        prop_assert_eq!(one.compare(&one), Same);
    }
}
