//! Rules, and the merge of plans into a verdict.

use proptest::prelude::*;

use super::*;
use crate::model::value::{Path, Segment, Value, changes, restore};
use crate::testing::{seeded, value, values};

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let paths = prop::collection::vec(r"[abc*](\.[ab*]|\[[01]\]){0,2}".prop_map(|text| text.parse().unwrap()), 0..3);
    let plan = (prop::sample::select(&Action::ALL[..]), paths, prop::collection::vec("[mn]", 0..2));
    prop::collection::vec(
        plan.prop_map(|(action, paths, commands)| Plan { paths, commands, ..Plan::new(action, "") }),
        0..4,
    )
}

fn classified(old: &Value, new: &Value) -> Vec<ClassifiedChange> {
    changes(old, new).into_iter().map(ClassifiedChange::update).collect()
}

fn by_rules(rules: &[(&str, Action)], old: &Value, new: &Value) -> Verdict {
    let rules = Rules::parse(&rules.iter().map(|(pattern, action)| (pattern.to_string(), *action)).collect()).unwrap();
    let changes = classified(old, new);
    merge(&changes, rules.plans(&changes)).unwrap()
}

#[test]
fn the_most_specific_rule_wins_and_an_unmatched_change_gets_its_default() {
    let rules = [("env", Action::Replace), ("env.*", Action::Keep), ("env.NOTE", Action::Save)];
    let verdict = by_rules(&rules, &value!({}), &value!({"dir": "a", "env": {"NOTE": "a", "OTHER": "a"}}));
    assert_eq!(verdict.actions, [Action::Update, Action::Save, Action::Keep]);
}

#[test]
fn an_unknown_map_gets_the_worst_rule_for_its_keys_short_of_a_refusal() {
    let old = value!({});
    let new = value!({"env": {"$unknown": true}});
    assert_eq!(by_rules(&[("env.NAME", Action::Replace)], &old, &new).action, Action::Replace);
    assert_eq!(by_rules(&[("env.NAME", Action::Refuse)], &old, &new).action, Action::DeleteThenCreate);
    assert_eq!(by_rules(&[("env.NAME", Action::Keep)], &old, &new).action, Action::Update);
}

#[test]
fn a_plan_for_everything_leaves_bookkeeping_to_its_default() {
    let mut changes = classified(&value!({"timeout": 1}), &value!({"timeout": 2}));
    (changes[0].visibility, changes[0].default) = (Visibility::Bookkeeping, Action::Save);
    let verdict = merge(&changes, vec![Plan::new(Action::Keep, "")]).unwrap();
    assert_eq!((verdict.action, verdict.held), (Action::Save, vec![]));
}

#[test]
fn two_values_for_one_variable_are_an_error_and_one_value_twice_is_not() {
    let setting =
        |value: &str| Plan { variables: vec![("SIZE".into(), value.into())], ..Plan::new(Action::Update, "") };
    assert_eq!(merge(&[], vec![setting("1"), setting("1")]).unwrap().variables["SIZE"], "1");
    assert!(merge(&[], vec![setting("1"), setting("2")]).unwrap_err().to_string().contains("`SIZE` different values"));
}

#[test]
fn a_wildcard_at_the_top_speaks_for_no_bookkeeping_known_or_unknown() {
    let actions = |pattern: &str, new: Value| {
        let mut changes = classified(&value!({}), &new);
        (changes[0].visibility, changes[0].default) = (Visibility::Bookkeeping, Action::Save);
        let rules = Rules::parse(&[(pattern.to_string(), Action::Replace)].into()).unwrap();
        merge(&changes, rules.plans(&changes)).unwrap().actions
    };
    for new in [value!({"updates": {"grow": "a"}}), value!({"updates": {"$unknown": true}})] {
        assert_eq!(actions("*.grow", new.clone()), [Action::Save]);
        assert_eq!(actions("updates.grow", new), [Action::Replace]);
    }
}

#[test]
fn each_of_many_changes_gets_its_own_of_many_rules_and_the_kept_ones_are_held() {
    const COUNT: usize = 20_000;
    let key = |number: usize| format!("K{number:05}");
    let side = |pick: fn(usize) -> &'static str| {
        Value::from_iter([("env", (0..COUNT).map(|number| (key(number), pick(number).into())).collect())])
    };
    let action = |number: usize| [Action::Keep, Action::Save][number % 2];
    let patterns: Vec<String> =
        (0..COUNT).map(|number| format!("{}.{}", ["env", "*", "*"][number % 3], key(number))).collect();
    let rules: Vec<(&str, Action)> =
        patterns.iter().enumerate().map(|(number, text)| (&**text, action(number))).collect();
    let old = side(|_| "old");
    let new = side(|_| "new");
    let verdict = by_rules(&rules, &old, &new);
    assert!(verdict.actions.iter().copied().eq((0..COUNT).map(action)));
    assert!(restore(&old, &new, &verdict.held) == side(|number| ["old", "new"][number % 2]));
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_change_gets_the_rule_that_trying_every_pattern_would_find(
        old in values(),
        new in values(),
        rules in prop::collection::btree_map(r"[abc*](\.[ab*]|\[[01*]\]){0,3}", prop::sample::select(&Action::ALL[1..]), 0..12),
    ) {
        let literals = |pattern: &Path| pattern.segments().iter().filter(|segment| **segment != Segment::Any).count();
        let expected = changes(&old, &new).into_iter().map(|change| {
            let parsed = rules.iter().map(|(pattern, action)| (pattern.parse::<Path>().unwrap(), *action));
            let covering = parsed.filter(|(pattern, _)| pattern.covers(&change.path));
            covering.max_by_key(|(pattern, action)| (pattern.segments().len(), literals(pattern), *action)).map_or(Action::Update, |(_, action)| action)
        });
        let listed: Vec<(&str, Action)> = rules.iter().map(|(pattern, action)| (&**pattern, *action)).collect();
        prop_assert_eq!(by_rules(&listed, &old, &new).actions, expected.collect::<Vec<_>>());
    }

    #[test]
    fn the_most_severe_plan_wins_in_any_order(old in values(), new in values(), plans in plans()) {
        let changes = classified(&old, &new);
        let verdict = merge(&changes, plans.clone()).unwrap();
        let reversed = merge(&changes, plans.iter().rev().cloned().collect()).unwrap();
        prop_assert_eq!((verdict.action, &verdict.held, verdict.general_update), (reversed.action, &reversed.held, reversed.general_update));
        prop_assert!(plans.iter().all(|plan| plan.action <= verdict.action.max(Action::Save)));
        if let [plan] = &plans[..] && plan.paths.is_empty() && plan.action != Action::Abstain && !changes.is_empty() {
            prop_assert_eq!(verdict.action, plan.action);
        }
    }

    #[test]
    fn no_change_is_recorded_that_was_neither_applied_nor_saved(old in values(), new in values(), plans in plans()) {
        let offered = classified(&old, &new);
        let verdict = merge(&offered, plans.clone()).unwrap();
        prop_assume!(verdict.action != Action::Refuse);
        let everything_ran = verdict.general_update || verdict.action.replaces();
        let recorded = if verdict.action == Action::Keep { old.clone() } else { restore(&old, &new, &verdict.held) };
        for change in changes(&old, &recorded) {
            let said = |action| plans.iter().any(|plan| plan.action == action && (plan.paths.is_empty() || plan.paths.iter().any(|path| path.covers(&change.path))));
            prop_assert!(everything_ran || said(Action::Update) || (said(Action::Save) && !said(Action::Keep)), "{}", change.path);
        }
    }
}
