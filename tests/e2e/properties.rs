//! Seeded property tests of paths, the merge, recording and masking, and seeded fuzzing of the parsers.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmcmd::decide::{Action, Considered, Plan, Weight, merge};
use wasmcmd::pulumi::wire;
use wasmcmd::report::mask::{Secrets, StreamMask};
use wasmcmd::value::{Path, Step, Value, changes, restore};
use wasmcmd_tests::fuzz;

fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![(0..3u8).prop_map(|number| Value::Number(number.into())), "[xy]".prop_map(Value::Text)];
    let inner = leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 1..3).prop_map(Value::List),
            prop::collection::btree_map("[ab]", inner.clone(), 1..3).prop_map(Value::Map),
            inner.prop_map(Value::into_secret),
        ]
    });
    prop::collection::btree_map("[abc]", inner, 1..4).prop_map(Value::Map)
}

fn plans() -> impl Strategy<Value = Vec<Plan>> {
    let paths = prop::collection::vec(r"[abc*](\.[ab*]|\[[01]\]){0,2}".prop_map(|text| text.parse().unwrap()), 0..3);
    let plan = (prop::sample::select(&Action::ALL[..]), paths, prop::collection::vec("[mn]", 0..2));
    prop::collection::vec(
        plan.prop_map(|(action, paths, commands)| Plan { paths, commands, ..Plan::new(action, "") }),
        0..4,
    )
}

fn considered(old: &Value, new: &Value) -> Vec<Considered> {
    changes(old, new)
        .into_iter()
        .map(|change| Considered { change, default: Action::Update, weight: Weight::Ordinary })
        .collect()
}

/// Where to cut, how much, and what goes in: a byte, or else another part of the input.
type Edit = (prop::sample::Index, prop::sample::Index, u8, Option<u8>);

fn mutate(mut input: Vec<u8>, (at, from, len, byte): &Edit) -> Vec<u8> {
    let part = |start: &prop::sample::Index, len: u8| {
        let start = start.index(input.len() + 1);
        start..input.len().min(start + usize::from(len))
    };
    let (cut, inserted) =
        (part(at, len % 4), byte.map_or_else(|| input[part(from, len / 16)].to_vec(), |byte| vec![byte]));
    input.splice(cut, inserted);
    input
}

fn seeded() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap());
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases, ..ProptestConfig::default() }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn a_path_survives_its_spelling(steps in prop::collection::vec(prop_oneof![r#"[a."\\\[\]*é]{0,4}"#.prop_map(Step::Key), (0..99usize).prop_map(Step::Index)], 0..4)) {
        let path = Path::of("top").join(&steps.into_iter().collect()).spellable();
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

    #[test]
    fn the_most_severe_plan_wins_in_any_order(old in values(), new in values(), plans in plans()) {
        let changes = considered(&old, &new);
        let (verdict, reversed) = (merge(&changes, plans.clone()).unwrap(), merge(&changes, plans.iter().rev().cloned().collect()).unwrap());
        prop_assert_eq!((verdict.action, &verdict.held, verdict.general_update), (reversed.action, &reversed.held, reversed.general_update));
        prop_assert!(plans.iter().all(|plan| plan.action <= verdict.action.max(Action::Save)));
        if let [plan] = &plans[..] && plan.paths.is_empty() && plan.action != Action::Abstain && !changes.is_empty() {
            prop_assert_eq!(verdict.action, plan.action);
        }
    }

    #[test]
    fn no_change_is_recorded_that_was_neither_applied_nor_saved(old in values(), new in values(), plans in plans()) {
        let offered = considered(&old, &new);
        let verdict = merge(&offered, plans.clone()).unwrap();
        prop_assume!(verdict.action != Action::Refuse);
        let everything_ran = verdict.general_update || verdict.action.replaces();
        let recorded = if verdict.action == Action::Keep { old.clone() } else { restore(&old, &new, &verdict.held) };
        for change in changes(&old, &recorded) {
            let said = |action| plans.iter().any(|plan| plan.action == action && (plan.paths.is_empty() || plan.paths.iter().any(|path| path.covers(&change.path))));
            prop_assert!(everything_ran || said(Action::Update) || (said(Action::Save) && !said(Action::Keep)), "{}", change.path);
        }
    }

    #[test]
    fn a_secret_is_masked_however_it_is_split(secret in "[a-c]{4,8}", around in "[a-c \n]{0,9}", newline in 0..8usize, chunk in 1..9usize) {
        let mut secrets = Secrets::default();
        secrets.learn(&Value::from_iter([("stdin", Value::from(secret.as_str()).into_secret())]));
        let (head, tail) = secret.split_at(newline.min(secret.len()));
        let mut mask = StreamMask::new(secrets);
        let mut shown: Vec<u8> = format!("{around}{head}\n{tail}{around}!").as_bytes().chunks(chunk).flat_map(|data| mask.push(data, false)).collect();
        shown.extend(mask.push(&[], true));
        let shown = String::from_utf8(shown).unwrap();
        prop_assert!(shown.ends_with('!') && !shown.replace("[secret]", "#").replace('\n', "").contains(&secret), "{shown}");
    }

    #[test]
    fn wire_values_survive_and_secrets_go_only_where_accepted(value in values()) {
        prop_assert_eq!(&wire::decode(Some(wire::encode(value.clone(), true))).unwrap(), &value);
        prop_assert!(!wire::decode(Some(wire::encode(value, false))).unwrap().has_secret());
    }

    #[test]
    fn no_fuzz_target_fails_on_a_mutated_seed(seed: prop::sample::Index, edits in prop::collection::vec(any::<Edit>(), 0..4)) {
        for target in &fuzz::TARGETS {
            let seeds = (target.seeds)();
            (target.run)(&edits.iter().fold(seed.get(&seeds).clone(), mutate));
        }
    }
}
