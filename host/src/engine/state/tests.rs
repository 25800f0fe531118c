//! The state survives being dropped at any moment, with or without its journal.

use std::path::Path;

use proptest::prelude::*;

use super::*;
use crate::testing::seeded;

fn entry(name: usize, padding: usize) -> Entry {
    let outputs = serde_json::value::to_raw_value(&"x".repeat(padding)).unwrap();
    let name = name.to_string();
    let kind = "local:Command".into();
    Entry {
        name,
        kind,
        package: None,
        replaced: false,
        generated_name: false,
        protect: false,
        interrupted: None,
        written: None,
        imported: false,
        sealed: false,
        outputs,
    }
}

fn names(state: &State) -> Vec<String> {
    state.entries.values().map(|entry| entry.name.clone()).collect()
}

/// A state that is large enough for its later steps to go to the journal.
fn large_state(path: &Path) -> State {
    let mut state = State::open(Location::File(path.into()), true, drop).unwrap();
    state.finish(vec![(0, Some(entry(0, JOURNAL_FROM_LEN)))]).unwrap();
    state
}

#[test]
fn a_second_run_is_refused_until_the_first_has_ended() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    let first = State::open(Location::File(path.clone()), true, drop).unwrap();
    assert!(
        State::open(Location::File(path.clone()), false, drop)
            .err()
            .unwrap()
            .to_string()
            .contains("another wasmcmd is using")
    );
    drop(first);
    State::open(Location::File(path), true, drop).unwrap();
}

#[test]
fn a_journal_line_that_was_cut_short_leaves_its_step_pending() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("state");
    let journal = folder.path().join("state.journal");
    let mut state = large_state(&path);
    let operation = "create".to_string();
    let attempt = Some(entry(1, 1));
    state
        .begin(Pending {
            name: "1".into(),
            interrupted: Some(Interrupted::Create),
            operation,
            replaced: false,
            attempt,
        })
        .unwrap();
    state.finish(vec![(1, Some(entry(1, 1)))]).unwrap();
    drop(state);
    assert_eq!(names(&State::open(Location::File(path.clone()), true, drop).unwrap()), ["0", "1"]);

    let whole = std::fs::read(&journal).unwrap();
    std::fs::write(&journal, &whole[..whole.len() - 5]).unwrap();
    let state = State::open(Location::File(path), true, drop).unwrap();
    assert_eq!((names(&state).len(), state.entries[&1].interrupted.clone()), (2, Some(Interrupted::Create)));
}

proptest! {
    // Each step waits for the disk.
    #![proptest_config(ProptestConfig { cases: seeded().cases / 50, ..seeded() })]

    /// Each step removes an entry or adds one. After some, the state is dropped and opened again.
    #[test]
    fn what_is_read_back_is_what_was_stored(steps in prop::collection::vec(any::<(Option<prop::sample::Index>, bool)>(), 1..12)) {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("state");
        let mut state = large_state(&path);
        let mut expected = vec!["0".to_string()];
        for (number, (removed, reopens)) in (1..).zip(steps) {
            let edit = match removed.filter(|_| !expected.is_empty()).map(|at| at.index(expected.len())) {
                Some(at) => {
                    expected.remove(at);
                    (*state.entries.keys().nth(at).unwrap(), None)
                }
                None => {
                    expected.push(number.to_string());
                    (state.next_id(), Some(entry(number, JOURNAL_FROM_LEN / 4)))
                }
            };
            state.finish(vec![edit]).unwrap();
            if reopens {
                drop(state);
                state = State::open(Location::File(path.clone()), true, drop).unwrap();
            }
            prop_assert_eq!(&names(&state), &expected);
        }
    }
}
