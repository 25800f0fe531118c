use proptest::prelude::*;
use serde_json::{Value as Json, json};

use super::*;
use crate::testing::seeded;

fn comparison(mode: Json) -> Comparison {
    Comparison::new(&json!({"text": mode}).into())
}

/// The paths, inside the text, of what differs. The diff, drift and identity must agree on whether anything does.
fn differences(mode: Json, old: &str, new: &str) -> Vec<String> {
    let comparison = comparison(mode);
    let path = Path::of("text");
    let change = Change { path: path.clone(), before: Some(old.into()), after: Some(new.into()) };
    let found = if old == new { Vec::new() } else { comparison.refine(ClassifiedChange::update(change)) };
    let [old, new] = [old, new].map(Value::from);
    assert_eq!(comparison.has_no_drift(&path, &old, &new), found.is_empty());
    assert_eq!(comparison.canonical(&path, &old) == comparison.canonical(&path, &new), found.is_empty());
    found.iter().map(|each| each.change.path.to_string()["text".len()..].to_string()).collect()
}

#[test]
fn a_change_is_found_at_its_path_and_a_spelling_is_none() {
    let web = "kind: Deployment\nmetadata: {name: web}\nspec: {replicas: 1}\n";
    let after_another = format!("kind: Role\n---\n{}", web.replace('1', "2"));
    for (mode, old, new, expected) in [
        ("json", r#"{"a": 1.50, "b": []}"#, "\u{feff}{\"b\":[],\r\n\"a\":15e-1}", &[][..]),
        ("json", r#"{"a": {"b": 1}}"#, r#"{"a": {"b": 2}, "c": null}"#, &[".a.b", ".c"]),
        ("json", "[9007199254740993]", "[9007199254740992]", &["[0]"]),
        ("json", "[1]", r#"["1"]"#, &["[0]"]),
        ("json", "{", "{ ", &[""]),
        ("yaml", "a: 500m # note\nb: [0x10, ~]", "---\nb:\n- 16\n- null\n\"a\": '500m'\n---\n", &[]),
        ("yaml", "a: &x {k: 1}\nb: {<<: *x, j: 2}", "a: {k: 1}\nb: {k: 1, j: 2}", &[]),
        ("yaml", "a: !Ref x\nb: !Sub [1]", "b: !Sub\n- 1\na: !Ref 'x'", &[]),
        ("yaml", "a: !Ref x\nb: !Ref x\nc: !If [1]", "a: x\nb: !Sub x\nc: !If [2]", &[".a", ".b", ".c[0]"]),
        ("yaml", "a: !Ref x", "a: {'!Ref': x}", &[".a"]),
        ("yaml", "a: no\nb: 010\nc: 2001-01-01", "a: 'no'\nb: 10\nc: '2001-01-01'", &[".a", ".b", ".c"]),
        ("yaml", "1: a", "'1': a", &[".1", ".1"]),
        ("yaml", "a: |\n  x\n", "a: |-\n  x\n", &[".a"]),
        ("yaml", "a:", "a: {b: 1}", &[".a.b"]),
        ("yaml", web, &after_another, &["[0].kind", "[1].spec.replicas"]),
        ("yaml", "a: 1\n---\nb: 1", "b: 1\n---\na: 1", &[""]),
        ("yaml", "- 1\n- 2", "1\n---\n2", &["[0]", "[1]"]),
        ("caseless", "DB.Example.com", "db.example.COM", &[]),
        ("caseless", "a", "a ", &[""]),
        ("trimmed", " a\n", "a", &[]),
        ("trimmed", "a", "A", &[""]),
    ] {
        assert_eq!(differences(json!(mode), old, new), expected, "{old} -> {new}");
    }
    assert_eq!(differences(json!(["json", "caseless"]), r#"{"a": "X"}"#, r#"{"a": "x"}"#), [""; 0]);
}

#[test]
fn subset_excuses_only_the_keys_that_the_real_thing_adds() {
    let own = json!({"a": 1, "items": [{"b": 2}]});
    for (real, expected) in [
        (json!({"a": 1, "items": [{"b": 2, "added": 3}], "more": {"c": 4}}), true),
        (json!({"a": 2, "items": [{"b": 2}]}), false),
        (json!({"items": [{"b": 2}]}), false),
        (json!({"a": 1, "items": [{"b": 2}, {"b": 3}]}), false),
    ] {
        let path = Path::of("text");
        let [own_text, real_text] = [&own, &real].map(|side| Value::from(side.to_string()));
        assert_eq!(
            comparison(json!(["json", "subset"])).has_no_drift(&path, &own_text, &real_text),
            expected,
            "{real}"
        );
        assert_eq!(comparison(json!("subset")).has_no_drift(&path, &own.clone().into(), &real.into()), expected);
        assert!(!comparison(json!("json")).has_no_drift(&path, &own_text, &real_text));
    }
    // A key that the user takes away is a change all the same.
    let change = Change { path: Path::of("text"), before: Some("{}".into()), after: Some(r#"{"a":1}"#.into()) };
    assert_eq!(comparison(json!(["json", "subset"])).refine(ClassifiedChange::update(change)).len(), 1);
}

/// Small values, so that two are often nearly the same.
fn any_json() -> impl Strategy<Value = Json> {
    let texts = prop::sample::select(vec!["", "a", "1", "true", "null", "no", "é\n", "!x"]);
    let leaf = prop_oneof![
        Just(Json::Null),
        any::<bool>().prop_map(Json::from),
        (-1..3).prop_map(Json::from),
        texts.clone().prop_map(Json::from)
    ];
    leaf.prop_recursive(3, 8, 2, move |inner| {
        let entries = prop::collection::vec((texts.clone(), inner.clone()), 0..3);
        prop_oneof![prop::collection::vec(inner, 0..3).prop_map(Json::from), entries.prop_map(Json::from_iter)]
    })
}

/// Another spelling: in YAML's block style with comments, or in JSON with its keys reversed. Numbers get an exponent.
fn respell(value: &Json, yaml_indent: Option<usize>) -> String {
    let deeper = yaml_indent.map(|indent| indent + 2);
    let (open, close, parts): (_, _, Vec<String>) = match value {
        Json::Number(number) => return format!("{number}.00e0"),
        Json::Array(items) if !items.is_empty() => {
            let dash = if yaml_indent.is_some() { "- " } else { "" };
            ("[", "]", items.iter().map(|item| format!("{dash}{}", respell(item, deeper))).collect())
        }
        Json::Object(map) if !map.is_empty() => (
            "{",
            "}",
            map.iter().rev().map(|(key, item)| format!("{}: {}", json!(key), respell(item, deeper))).collect(),
        ),
        single => return single.to_string(),
    };
    match yaml_indent {
        Some(indent) => {
            parts.iter().flat_map(|part| [" # note\n".to_string(), " ".repeat(indent), part.clone()]).collect()
        }
        None => format!("{open}\n{} {close}", parts.join(" ,\t")),
    }
}

proptest! {
    #![proptest_config(seeded())]

    #[test]
    fn two_texts_are_equal_exactly_if_their_values_are(one in any_json(), other in any_json()) {
        for (mode, indent) in [("json", None), ("yaml", Some(0))] {
            prop_assert_eq!(differences(json!(mode), &one.to_string(), &respell(&one, indent)), [""; 0]);
            prop_assert_eq!(differences(json!(mode), &one.to_string(), &respell(&other, indent)).is_empty(), one == other);
        }
    }
}
