//! What the unit and property tests share.

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::model::Value;

/// The same cases on every run. `PROPTEST_CASES` asks for more.
pub fn seeded() -> ProptestConfig {
    let cases = std::env::var("PROPTEST_CASES").map_or(1500, |cases| cases.parse().unwrap());
    ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases, ..ProptestConfig::default() }
}

/// Small maps with few keys and leaves, so that two of them often overlap.
pub fn values() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![(0..3u32).prop_map(Value::from), "[xy]".prop_map(Value::Text)];
    let inner = leaf.prop_recursive(3, 16, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 1..3).prop_map(Value::List),
            prop::collection::btree_map("[ab]", inner.clone(), 1..3).prop_map(Value::Map),
            inner.prop_map(Value::into_secret),
        ]
    });
    prop::collection::btree_map("[abc]", inner, 1..4).prop_map(Value::Map)
}

/// A value written as JSON, in which `{"$secret": X}` and `{"$unknown": true}` are what they say.
macro_rules! value {
    ($($json:tt)+) => { $crate::model::value::Value::from(serde_json::json!($($json)+)).read_markers() };
}

pub(crate) use value;
