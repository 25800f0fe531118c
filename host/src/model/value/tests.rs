//! Paths, changes, and holding changes back.

use proptest::prelude::*;

use super::*;
use crate::testing::{seeded, value, values};

fn changed_paths(old: &Value, new: &Value) -> Vec<String> {
    changes(old, new).iter().map(|change| change.path.to_string()).collect()
}

#[test]
fn a_null_is_the_same_as_no_key_and_a_secret_mark_is_no_change() {
    let old = value!({"a": null, "b": "x", "c": 1});
    let new = value!({"b": {"$secret": "x"}, "c": 2});
    assert_eq!(changed_paths(&old, &new), ["c"]);
    assert_eq!(newly_secret(&old, &new), [Path::of("b")]);
}

#[test]
fn an_unknown_map_changes_itself_and_each_of_its_old_keys() {
    let old = value!({"env": {"A": "1"}});
    let new = value!({"env": {"$unknown": true}});
    assert_eq!(changed_paths(&old, &new), ["env", "env.A"]);
}

#[test]
fn a_change_beneath_a_secret_map_is_secret_on_both_sides() {
    let found = changes(&value!({"env": {"$secret": {"A": "1"}}}), &value!({"env": {"$secret": {"A": "2"}}}));
    assert_eq!(format!("{:?} {:?}", found[0].before, found[0].after), "Some(Secret([secret])) Some(Secret([secret]))");
}

#[test]
fn holding_a_later_item_back_leaves_no_hole_in_a_list() {
    let old = value!({"list": [1, 2, 3]});
    let new = value!({"list": [9]});
    assert_eq!(restore(&old, &new, &["list[2]".parse().unwrap()]), value!({"list": [9, 2, 3]}));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_path_survives_its_spelling(segments in prop::collection::vec(prop_oneof![r#"[a."\\\[\]*é]{0,4}"#.prop_map(Segment::Key), (0..99usize).prop_map(Segment::Index)], 0..4)) {
        let path = Path::of("top").join(&segments.into_iter().collect()).spellable();
        prop_assert_eq!(path.to_string().parse(), Ok(path));
    }

    #[test]
    fn changes_are_sorted_and_real_and_restoring_them_all_undoes_them(old in values(), new in values()) {
        let found = changes(&old, &new);
        prop_assert!(found.is_sorted_by_key(|change| &change.path));
        prop_assert!(found.iter().all(|change| old.at(&change.path).plain() != new.at(&change.path).plain()));
        let all: Vec<Path> = found.into_iter().map(|change| change.path).collect();
        prop_assert_eq!(changes(&old, &restore(&old, &new, &all)), []);
        prop_assert_eq!(changes(&old, &old.clone().into_secret()), []);
    }
}
