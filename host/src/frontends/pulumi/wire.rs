//! Values to and from Pulumi's wire form.

use super::proto::value::Kind;
use super::proto::{self, Struct};
use crate::model::value::{Asset, Content, MAX_DEPTH, Value};
use crate::model::{Result, bail};

/// A map with this key is a secret, an asset or the like.
pub const SIGNATURE_KEY: &str = "4dabf18193072939515e22adb298388d";
/// These are unknowns. The first stands for one of any type.
pub const UNKNOWN_SENTINELS: [&str; 7] = [
    "04da6b54-80e4-46f7-96ec-b56ff0331ba9",
    "1c4a061d-8072-4f0a-a4cb-0ff528b18fe7",
    "3eeb2bf0-c639-47a8-9e75-3b44932eb421",
    "6a19a0b0-7e62-4c92-b797-7f8e31da9cc2",
    "dd056dcd-154b-4c76-9bd3-c8f88648b5ff",
    "030794c1-ac77-496b-92df-f27374a8bd58",
    "e48ece36-62e2-4504-bad9-02848725956a",
];
const SECRET: &str = "1b47061264138c4ac30d75fd1eb44270";
const ASSET: &str = "c44067f5952c0a294b673a41bacd8c17";
const ARCHIVE: &str = "0def7320c3a5731c473e5ecbe6d01bc7";

/// Whether the engine would take `value` for one of its own markers.
pub fn is_reserved(value: &Value) -> bool {
    !value[SIGNATURE_KEY].is_null() || value.as_str().is_some_and(|text| UNKNOWN_SENTINELS.contains(&text))
}

/// The properties of a request. An unset struct is an empty map.
pub fn decode(properties: Option<Struct>) -> Result<Value> {
    let properties = plain(Some(Kind::StructValue(properties.unwrap_or_default())), 0)?;
    if !properties[SIGNATURE_KEY].is_null() {
        bail!("{SIGNATURE_KEY}: Pulumi reserves this key. Pass a map of properties, not a secret or an asset");
    }
    read_signatures(properties)
}

fn plain(kind: Option<Kind>, depth: usize) -> Result<Value> {
    // Secret marks and an output's own key add levels to what Check let through.
    if depth > 2 * MAX_DEPTH {
        bail!("a value is nested more than {} deep. Flatten it, or pass it as text", 2 * MAX_DEPTH);
    }
    Ok(match kind {
        None | Some(Kind::NullValue(_)) => Value::Null,
        Some(Kind::BoolValue(flag)) => flag.into(),
        Some(Kind::NumberValue(number)) => number.into(),
        Some(Kind::StringValue(text)) => text.into(),
        Some(Kind::ListValue(list)) => {
            list.values.into_iter().map(|item| plain(item.kind, depth + 1)).collect::<Result<_>>()?
        }
        Some(Kind::StructValue(map)) => {
            map.fields.into_iter().map(|(key, item)| Ok((key, plain(item.kind, depth + 1)?))).collect::<Result<_>>()?
        }
    })
}

/// Turns signed maps and sentinel strings into what they stand for. Configuration that arrives as
/// JSON text holds them too.
pub fn read_signatures(mut value: Value) -> Result<Value> {
    Ok(match value[SIGNATURE_KEY].as_str() {
        Some(SECRET) => read_signatures(value.take("value"))?.into_secret(),
        Some(ASSET | ARCHIVE) if value.has_sentinel() => Value::Unknown,
        Some(ASSET | ARCHIVE) => asset(&value).into(),
        Some(_) => bail!(
            "a value is of a kind that wasmcmd doesn't take, such as a whole resource. Pass one of its properties"
        ),
        None => match value {
            Value::Text(text) if UNKNOWN_SENTINELS.contains(&text.as_str()) => Value::Unknown,
            Value::List(items) => items.into_iter().map(read_signatures).collect::<Result<_>>()?,
            Value::Map(map) => {
                map.into_iter().map(|(key, item)| Ok((key, read_signatures(item)?))).collect::<Result<_>>()?
            }
            other => other,
        },
    })
}

impl Value {
    fn has_sentinel(&self) -> bool {
        self.any(&|each| each.as_str().is_some_and(|text| UNKNOWN_SENTINELS.contains(&text)))
    }
}

fn asset(value: &Value) -> Asset {
    let text = |key: &str| value[key].to_text().filter(|text| !text.is_empty());
    let members = || {
        value["assets"]
            .as_map()
            .map(|members| members.iter().map(|(name, member)| (name.clone(), asset(member))).collect())
    };
    let content = (text("text").map(Content::Text))
        .or_else(|| text("path").map(Content::Path))
        .or_else(|| text("uri").map(Content::Uri))
        .or_else(|| members().map(Content::Members));
    Asset {
        is_archive: value[SIGNATURE_KEY].as_str() == Some(ARCHIVE),
        hash: text("hash").unwrap_or_default(),
        content: content.unwrap_or(Content::Omitted),
    }
}

/// Properties for a response. Without `with_secrets` the marks are dropped: an engine that doesn't accept them
/// would store them as plain maps.
pub fn encode(properties: Value, with_secrets: bool) -> Struct {
    match to_kind(properties, with_secrets) {
        Kind::StructValue(fields) => fields,
        _ => Struct::default(),
    }
}

fn to_kind(value: Value, with_secrets: bool) -> Kind {
    let inner = |value| proto::Value { kind: Some(to_kind(value, with_secrets)) };
    match value {
        Value::Null => Kind::NullValue(0),
        Value::Bool(flag) => Kind::BoolValue(flag),
        Value::Number(number) if number.fits_a_double() => Kind::NumberValue(number.to_f64()),
        // The wire has only doubles, which would round it.
        Value::Number(number) => Kind::StringValue(number.to_string()),
        Value::Text(text) => Kind::StringValue(text),
        Value::Unknown => Kind::StringValue(UNKNOWN_SENTINELS[0].into()),
        Value::List(items) => Kind::ListValue(proto::ListValue { values: items.into_iter().map(inner).collect() }),
        Value::Map(map) => {
            Kind::StructValue(Struct { fields: map.into_iter().map(|(key, item)| (key, inner(item))).collect() })
        }
        Value::Secret(secret) if !with_secrets => to_kind(secret.value, false),
        Value::Secret(secret) => {
            to_kind(Value::from_iter([(SIGNATURE_KEY, SECRET.into()), ("value", secret.value)]), true)
        }
        Value::Asset(asset) => {
            let mut signed = Value::from_iter([
                (SIGNATURE_KEY, if asset.is_archive { ARCHIVE } else { ASSET }.into()),
                ("hash", asset.hash.into()),
            ]);
            match asset.content {
                Content::Omitted => {}
                Content::Text(text) => signed.set("text", text),
                Content::Path(path) => signed.set("path", path),
                Content::Uri(uri) => signed.set("uri", uri),
                Content::Members(members) => signed
                    .set("assets", members.into_iter().map(|(name, member)| (name, member.into())).collect::<Value>()),
            }
            to_kind(signed, with_secrets)
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, value, values};

    #[test]
    fn a_value_that_the_engine_would_misread_is_reserved() {
        let values = [value!({"port": 5432}), value!(UNKNOWN_SENTINELS[1]), value!({SIGNATURE_KEY: "x"})];
        assert_eq!(values.each_ref().map(is_reserved), [false, true, true]);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn wire_values_survive_and_secrets_go_only_where_accepted(value in values()) {
            prop_assert_eq!(&decode(Some(encode(value.clone(), true))).unwrap(), &value);
            prop_assert!(!decode(Some(encode(value, false))).unwrap().has_secret());
        }
    }
}
