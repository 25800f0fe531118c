//! Runs the target that `FUZZ_TARGET` names under libFuzzer. `make fuzz` builds and starts it.

#![no_main]

use std::sync::LazyLock;

use wasmcmd_tests::fuzz::{TARGETS, Target};

/// Also puts its seeds in the corpus, which is the last argument.
static CHOSEN: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("FUZZ_TARGET").expect("set FUZZ_TARGET");
    let target = TARGETS.iter().find(|target| target.name == name).expect("no such target");
    if let Some(corpus) = std::env::args_os().next_back().map(std::path::PathBuf::from).filter(|path| path.is_dir()) {
        for (number, seed) in (target.seeds)().iter().enumerate() {
            std::fs::write(corpus.join(format!("seed-{number}")), seed).unwrap();
        }
    }
    target
});

libfuzzer_sys::fuzz_target!(init: { LazyLock::force(&CHOSEN); }, |input: &[u8]| (CHOSEN.run)(input));
