//! Whether two things that `read` printed are the same.

use serde_json::Value as Json;

use crate::model::value::{Number, Value};

const FINGERPRINT_PREFIX: &str = "hmac-sha256:";
/// A text with a larger fraction is compared as it is. Stored fingerprints depend on this bound.
const MAX_EXACT: f64 = 9e15;

/// Whether `now` is what was `observed`, which may have been stored only as its [`fingerprint`].
pub fn is_same(observed: &Value, now: &str) -> bool {
    let text = observed.as_str().unwrap_or_default();
    match fingerprint_key(observed) {
        Some(key) => text == fingerprint(key, now),
        None => text == now || canonical(text) == canonical(now),
    }
}

/// A keyed hash of what `read` printed, to store in place of a text that holds a secret.
pub fn fingerprint(key: &str, printed: &str) -> String {
    let signer = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, key.as_bytes());
    format!("{FINGERPRINT_PREFIX}{key}:{}", hex::encode(ring::hmac::sign(&signer, canonical(printed).as_bytes())))
}

pub fn fingerprint_key(observed: &Value) -> Option<&str> {
    let text = if observed.is_secret() { observed.as_str()? } else { return None };
    Some(text.strip_prefix(FINGERPRINT_PREFIX)?.split_once(':')?.0)
}

/// One spelling for all texts that are the same JSON object or array. Any other text is itself, so
/// that a version `1.10` is not taken for `1.1`.
fn canonical(text: &str) -> String {
    let mut json = serde_json::from_str::<Json>(text).ok().filter(|json| json.is_object() || json.is_array());
    match json.as_mut().and_then(normalise) {
        Some(()) => json.unwrap_or_default().to_string(),
        None => text.into(),
    }
}

/// Sorts keys, and spells `1.0` as `1`. `None` if that could cost a number its digits, and so hide a change.
fn normalise(json: &mut Json) -> Option<()> {
    match json {
        Json::Array(items) => items.iter_mut().try_for_each(normalise)?,
        Json::Object(map) => {
            map.sort_keys();
            map.values_mut().try_for_each(normalise)?;
        }
        Json::Number(number) if !number.is_i64() && !number.is_u64() => {
            let number = Number::parse(number.as_str())?;
            if !number.fits_a_double() || number.to_f64().abs() >= MAX_EXACT {
                return None;
            }
            *json = Number::from(number.to_f64()).to_json();
        }
        _ => {}
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_compared_by_value_and_other_text_as_it_is_with_or_without_a_fingerprint() {
        for (observed, now, expected) in [
            (r#"{"a": 1, "b": [2.0]}"#, "{\n \"b\": [2], \"a\": 1}", true),
            (r#"{"a": [1, 2]}"#, r#"{"a": [2, 1]}"#, false),
            (r#"{"id": 9007199254740993}"#, r#"{"id": 9007199254740992}"#, false),
            (r#"[100000000000000000001]"#, r#"[100000000000000000002]"#, false),
            ("[0.10000000000000000001]", "[0.1]", false),
            ("[0.50]", "[5e-1]", true),
            ("1.10", "1.1", false),
            ("text", "text", true),
        ] {
            assert_eq!(is_same(&observed.into(), now), expected, "{observed}");
            assert_eq!(is_same(&Value::from(fingerprint("key", observed)).into_secret(), now), expected, "{observed}");
        }
    }
}
