//! Tables for the planner and the applier, over a fake kind.

mod fake;

use self::fake::Fake;
use super::state::State;

const A: &str = "it: {is: a}";
const B: &str = "it: {is: b}";
const NOTED: &str = "it: {is: a, note: new}";
const PROTECTED: &str = "it: {is: a, protect: true}";
const GUARDED: &str = "it: {is: a, diff: [{on: [delete], rules: {is: refuse}}]}";

/// Whether `got` is what was `expected`, which is part of an error if it starts with `!`.
fn is_as_expected(got: &Result<String, String>, expected: &str) -> bool {
    match expected.strip_prefix('!') {
        Some(cause) => got.as_ref().is_err_and(|error| error.contains(cause)),
        None => got.as_deref() == Ok(expected),
    }
}

#[tokio::test]
async fn the_planner_finds_each_step() {
    for (before, command, after, expected) in [
        ("", "plan", A, "create it"),
        (A, "plan", A, ""),
        (A, "plan", NOTED, "update it"),
        (A, "plan", B, "replace it"),
        (A, "plan", "it: {is: a, triggers: [1]}", "delete-then-create it"),
        (A, "plan replace=it", A, "delete-then-create it"),
        (A, "plan", "it: {is: b, diff: [{rules: {is: save}}]}", "save it"),
        (A, "plan", "other: {is: b}", "create other, delete it"),
        (A, "plan", "other: {is: a, note: new}", "!aliases: [it]"),
        (A, "plan target=other", "other: {is: a}", "!aliases: [it]"),
        (A, "plan", "other: {is: a, aliases: [it]}", "save other"),
        (A, "plan target=user", "new: {is: b}, user: {note: {$output: new.made}}", "!Add --target new"),
        (A, "plan", "it: {is: b}, user: {note: {$output: it.made}}", "replace it, create user"),
        (A, "plan", PROTECTED, "save it"),
        (PROTECTED, "plan", B, "!only `protect` removed"),
        (PROTECTED, "plan", "", "!it is protected"),
        (GUARDED, "plan", "", "refuse it"),
        (GUARDED, "plan", B, "refuse it"),
        ("", "plan", "it: {is: a, diff: [{on: [create], rules: {is: refuse}}]}", "refuse it"),
    ] {
        let fake = Fake::default();
        let mut state = State::in_memory();
        fake.deploy(&mut state, "apply", before).await.unwrap();
        let got = fake.deploy(&mut state, command, after).await;
        let got = got.map(|steps| steps.join(", ")).map_err(|error| error.to_string());
        assert!(is_as_expected(&got, expected), "from `{before}` to `{after}`: {got:?}");
    }
}

/// Each history is a list of runs: the command, the file, and what runs or the error. With `cut=STEP`, that step does
/// its work and is then interrupted.
#[tokio::test]
async fn the_applier_runs_the_steps_in_a_safe_order() {
    let three = |middle| format!("z: {{is: z}}, {middle}: {{is: {middle}}}, a: {{is: a}}");
    let cut = "!outcome is unknown";
    let histories: [&[(&str, &str, &str)]; 13] = [
        &[("apply", &three("x"), "+z +x +a"), ("apply --yes", &three("m"), "+m -x"), ("destroy", "", "-m -a -z")],
        &[("apply", A, "+a"), ("apply", B, "+b -a"), ("apply", "it: {is: b, triggers: [1]}", "-b +b")],
        &[("apply", A, "+a"), ("apply", "other: {is: b}", "!--yes"), ("apply --yes", "other: {is: b}", "+b -a")],
        &[("apply", A, "+a"), ("apply", "other: {is: a, aliases: [it]}", ""), ("destroy", "", "-a")],
        &[("apply", PROTECTED, "+a"), ("apply", B, "!`protect` removed"), ("apply", A, ""), ("apply", B, "+b -a")],
        &[
            ("apply", GUARDED, "+a"),
            ("destroy", "", "!asked about the delete"),
            ("apply", A, ""),
            ("destroy", "", "-a"),
        ],
        // Two resources swap their things, so neither old thing is deleted.
        &[("apply", "x: {is: a}, y: {is: b}", "+a +b"), ("apply", "x: {is: b}, y: {is: a}", "+b +a")],
        &[("apply cut=+a", A, cut), ("apply", A, "~a"), ("apply", A, "")],
        &[("apply cut=+a", A, cut), ("destroy", "", "-a")],
        &[("apply", A, "+a"), ("apply cut=~a", NOTED, cut), ("apply", A, "~a"), ("apply", A, "")],
        &[("apply", A, "+a"), ("destroy cut=-a", "", cut), ("apply", A, "+a")],
        &[("apply", A, "+a"), ("apply cut=+b", B, cut), ("apply", B, "~b -a")],
        // The replace is undone while its old thing is still there.
        &[("apply", A, "+a"), ("apply cut=+c", "it: {is: b}, late: {is: c}", cut), ("apply --yes", A, "-c -b")],
    ];
    for history in histories {
        let fake = Fake::default();
        let mut state = State::in_memory();
        for (command, file, expected) in history {
            let outcome = fake.deploy(&mut state, command, file).await;
            let mut world = fake.0.lock().unwrap();
            let ran = std::mem::take(&mut world.ran).join(" ");
            assert!(
                outcome.is_ok() || command.contains("cut=") || ran.is_empty(),
                "{history:?}: a refused run ran {ran}"
            );
            let got = outcome.map(|_| ran).map_err(|error| error.to_string());
            assert!(is_as_expected(&got, expected), "{history:?}, at `{command}` of `{file}`: {got:?}");
            assert!(got.is_err() || world.things.len() == state.entries.len(), "{history:?}: {:?}", world.things);
        }
    }
}
