//! Seeded fuzzing of the parsers: the targets of `make fuzz`, on mutations of their seeds.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use wasmcmd_tests::fuzz;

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
    fn no_fuzz_target_fails_on_a_mutated_seed(seed: prop::sample::Index, edits in prop::collection::vec(any::<Edit>(), 0..4)) {
        for target in &fuzz::TARGETS {
            let seeds = (target.seeds)();
            (target.run)(&edits.iter().fold(seed.get(&seeds).clone(), mutate));
        }
    }
}
