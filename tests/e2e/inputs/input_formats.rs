//! Whatever the reference lets an input be, both front ends take. The cases come from the declarations, so a new
//! input is covered as it is added.

use serde_json::{Value, json};
use wasmcmd::config::policy::PolicyFile;
use wasmcmd::config::yaml::Document;
use wasmcmd::inputs::{defaults_object, provider_object};
use wasmcmd::model::schema::{Completeness, Declared, Field, Object, Role, Type, conform};
use wasmcmd::provider::Registry;
use wasmcmd_tests::{Project, Stack, bin_folder, repo};

use crate::with;

/// One way to write something at some depth of a value.
struct Spelling {
    /// The value, with nothing else in it.
    whole: Value,
    /// The type and the spelling of its one leaf.
    leaf: (Type, Value),
}

/// The spellings that the reference gives for `ty`, and for everything that can be inside it.
fn spellings(ty: &Type) -> Vec<Spelling> {
    let inside = |inner: &Type, wrap: &dyn Fn(Value) -> Value| -> Vec<Spelling> {
        spellings(inner).into_iter().map(|each| Spelling { whole: wrap(each.whole), ..each }).collect()
    };
    // Only its check knows the words of a `compare`, and its spellings have a test of their own.
    if matches!(ty, Type::Checked(inner, _) if matches!(**inner, Type::Any)) {
        return Vec::new();
    }
    let leaves = match ty.unchecked() {
        Type::Object(object) => {
            let given = object.fields.iter().filter(|field| !field.is.computed);
            return given.flat_map(|field| inside(&field.ty, &|value| json!({&field.name: value}))).collect();
        }
        Type::List(item) => return inside(item, &|value| json!([value])),
        Type::Map(item) => return inside(item, &|value| json!({"KEY": value})),
        Type::Variables => return inside(&Type::Word, &|value| json!({"KEY": value})),
        Type::Text | Type::Word => json!(["text"]),
        Type::Bool => json!([true, false]),
        Type::Integer(least, most) => json!([least, most]),
        Type::WholeNumber => json!([1, -7]),
        Type::Number => json!([1, 0.5]),
        Type::Seconds => json!([30, 0.5, "500ms", "90s", "5m", "2h"]),
        Type::Size => json!([67_108_864, "64MiB", "1GB"]),
        Type::Any | Type::Trigger => json!([1, "text", true, ["text"], {"key": "text"}]),
        Type::Choice(_, choices) => json!(choices),
        // Each front end has its own way to write these. The tests of copies use both.
        Type::Asset
        | Type::Archive
        | Type::AssetOrArchive
        | Type::Checked(..)
        | Type::Among(..)
        | Type::Matching(..) => json!([]),
    };
    // What a further check wants of text, such as a digest, is in the field's description and not in its type.
    let ty = if matches!(ty.unchecked(), Type::Text | Type::Word) { ty.unchecked() } else { ty };
    let leaves = leaves.as_array().unwrap().iter();
    leaves.map(|value| Spelling { whole: value.clone(), leaf: (ty.clone(), value.clone()) }).collect()
}

fn spellings_in(object: &Object) -> Vec<Spelling> {
    let found = spellings(&Type::Object(object.clone().into()));
    assert!(!found.is_empty(), "{}", object.token);
    found
}

/// Whether a type of the Pulumi schema `package` has room for `value`.
fn pulumi_admits(package: &Value, ty: &Value, value: &Value) -> bool {
    if let Some(reference) = ty["$ref"].as_str() {
        let named = reference.strip_prefix("#/types/").map(|token| &package["types"][token]);
        return named.map_or(reference == "pulumi.json#/Any", |named| pulumi_admits(package, named, value));
    }
    if let Some(members) = ty["oneOf"].as_array() {
        return members.iter().any(|member| pulumi_admits(package, member, value));
    }
    if let Some(cases) = ty["enum"].as_array() {
        return cases.iter().any(|case| case["value"] == *value);
    }
    match (ty["type"].as_str().unwrap_or_default(), value) {
        ("array", Value::Array(items)) => items.iter().all(|item| pulumi_admits(package, &ty["items"], item)),
        ("object", Value::Object(entries)) => entries.iter().all(|(key, inner)| {
            pulumi_admits(package, ty["properties"].get(key).unwrap_or(&ty["additionalProperties"]), inner)
        }),
        ("integer", Value::Number(number)) => number.is_i64(),
        ("number", Value::Number(_)) | ("string", Value::String(_)) | ("boolean", Value::Bool(_)) => true,
        _ => false,
    }
}

/// Those of `documents` that Ajv refuses, by what `wasmcmd schema NAME` prints.
pub fn refused_by_json_schema(name: &str, documents: Vec<Value>) -> Value {
    let project = Project::default();
    project.write("documents.json", Value::from(documents).to_string());
    let script = format!(
        "ln -s {0}/tests/tools/node_modules .; cp {0}/tests/programs/validate.mjs .
         wasmcmd schema {name} > schema.json; node validate.mjs schema.json documents.json",
        repo("").display()
    );
    project.sh(&script).ok().json()
}

#[test]
fn the_pulumi_schema_has_room_for_every_spelling() {
    let (package, registry) =
        (Project::default().wasmcmd("schema pulumi").ok().json(), Registry::from_iter(wasmcmd::kinds::built_in()));
    let kinds = registry.schemas().into_iter().map(|kind| {
        let token = format!("wasmcmd:{}", kind.token());
        match kind.role {
            Role::Resource => (&*kind.inputs, &package["resources"][&token]["inputProperties"]),
            Role::Function => (&*kind.inputs, &package["functions"][&token]["inputs"]["properties"]),
        }
    });
    for (object, properties) in kinds.chain([(provider_object(), &package["provider"]["inputProperties"])]) {
        let ty = json!({"type": "object", "properties": properties});
        for Spelling { whole, .. } in spellings_in(object) {
            assert!(pulumi_admits(&package, &ty, &whole), "{}: {whole}", object.token);
        }
        assert!(!pulumi_admits(&package, &ty, &json!({"timeout": true})));
    }
}

#[test]
fn the_json_schemas_take_every_spelling() {
    let defaults = spellings_in(defaults_object()).into_iter();
    let mut files: Vec<Value> = defaults.map(|each| json!({"defaults": each.whole, "resources": {}})).collect();
    for kind in Registry::from_iter(wasmcmd::kinds::built_in()).with_role(Role::Resource) {
        let resource = |each: Spelling| with(&each.whole, json!({"type": kind.schema.token()}));
        files.extend(
            spellings_in(&kind.schema.inputs).into_iter().map(|each| json!({"resources": {"it": resource(each)}})),
        );
    }
    let policies = spellings_in(PolicyFile::object()).into_iter().map(|each| each.whole).collect();
    for (name, mut documents, wrong) in [
        ("file", files, json!({"resources": {"it": {"timeout": true}}})),
        ("policy", policies, json!({"plugins": {"limits": {"timeout": true}}})),
    ] {
        documents.push(wrong.clone());
        assert_eq!(refused_by_json_schema(name, documents), json!([wrong]));
    }
}

#[test]
fn check_takes_every_spelling_from_the_engine_and_from_a_file() {
    let registry = Registry::from_iter(wasmcmd::kinds::built_in());
    let kinds = registry.schemas().into_iter().map(|kind| &*kind.inputs);
    for object in kinds.chain([provider_object(), PolicyFile::object()]) {
        for Spelling { whole, leaf: (ty, value) } in spellings_in(object) {
            let (holder, given) = (Object::new("", "", vec![Field::new("it", ty, "")]), json!({"it": value}));
            let unquoted = Document::parse("file".as_ref(), format!("{given:#}").replace('"', "").as_bytes()).unwrap();
            for mut given in [given.into(), unquoted.root.to_value(&Type::Object(holder.clone().into()))] {
                let mistakes = conform(&holder, &mut given, Completeness::Whole);
                assert!(mistakes.is_empty(), "{}: {whole}: {mistakes:?}", object.token);
            }
        }
    }
}

#[test]
fn units_and_bare_numbers_deploy_alike_on_both_front_ends() {
    let inputs = |time: Value, size: Value| {
        json!({
            "create": "echo made >> log",
            "timeout": time,
            "retry": {"attempts": 2, "delay": time},
            "maxOutput": size,
            "sandbox": {"limits": {"fileSize": size}},
        })
    };
    let (stack, project) = (Stack::default(), Project::default());
    stack.pulumi("config set wasmcmd:timeout 2h").ok();
    for (time, size) in [(json!("5m"), json!("1MiB")), (json!(300), json!(1 << 20))] {
        let function = json!({"function": "wasmcmd:local:run", "arguments": {"command": "true", "timeout": time}});
        let provider = json!({"timeout": time, "connection": {"host": "unused.test", "keepAlive": time}});
        stack.program(json!({
            "variables": {"ran": {"fn::invoke": function}},
            "resources": {
                "own": {"type": "pulumi:providers:wasmcmd", "properties": provider},
                "it": {"type": "wasmcmd:local:Command", "properties": inputs(time.clone(), size.clone())},
            },
        }));
        stack.up().ok();
        project.apply(&inputs(time, size.clone())).ok();
        for record in [&stack.state("it")["outputs"], &project.record()] {
            assert_eq!((&record["timeout"], &record["retry"]["delay"]), (&json!(300), &json!(300)));
            assert_eq!(record["maxOutput"], size.as_str().unwrap_or("1048576"));
        }
    }
    stack.one(&inputs(json!("5 weeks"), json!(1 << 20)));
    stack.up().fails("or a time with its unit");
}

#[test]
fn only_our_own_package_has_unions() {
    let stack = Stack::uninitialised();
    let schema = |name: &str| {
        let program = format!("pulumi-resource-{name}");
        std::os::unix::fs::symlink(bin_folder().join("pulumi-resource-wasmcmd"), stack.dir.join(&program)).unwrap();
        stack.pulumi(&format!("package get-schema ./{program}")).ok().says(&format!("{name}:local:Command"))
    };
    schema("wasmcmd").says("oneOf").says("disableUnionOutputTypes");
    schema("command").never_says("oneOf").never_says("disableUnionOutputTypes");
}
