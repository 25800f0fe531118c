//! What must hold for any input to each of our parsers. `make fuzz` searches with coverage, and
//! the tests run seeded mutations.

use futures_util::FutureExt;
use prost::Message;
use serde_json::json;
use wasmcmd::config::policy::PolicyFile;
use wasmcmd::config::yaml::Document;
use wasmcmd::decide::{self, ClassifiedChange, Decider, DecisionInput, Method, Owner, ScriptRunner, Subject};
use wasmcmd::frontends::pulumi::wire::{SIGNATURE_KEY, UNKNOWN_SENTINELS};
use wasmcmd::frontends::pulumi::{proto, wire};
use wasmcmd::kinds;
use wasmcmd::model::schema::{Completeness, Declared, Type, conform, units};
use wasmcmd::model::value::{self, Path, Secrecy, Value};
use wasmcmd::output::Log;
use wasmcmd::provider::async_trait;
use wasmcmd_sandbox::grants::network::{Destination, Host};
use wasmcmd_sandbox::net::{dns, proxy};

pub struct Target {
    pub name: &'static str,
    pub run: fn(&[u8]),
    pub seeds: fn() -> Vec<Vec<u8>>,
}

fn texts(seeds: &[&str]) -> Vec<Vec<u8>> {
    seeds.iter().map(|seed| seed.as_bytes().into()).collect()
}

pub static TARGETS: [Target; 7] = [
    Target { name: "paths", run: paths, seeds: || texts(&["environment.PORT", r#"files["a\".sql"][0]"#, "*.a[*]"]) },
    Target { name: "wire", run: wire_values, seeds: wire_seeds },
    Target {
        name: "plans",
        run: plans,
        seeds: || {
            texts(&[
                r#"{"action": "update", "reason": "a\u001b", "commands": ["resize"], "variables": {"size": 2, "b": "\n"}}"#,
                r#"{"action": "keep", "paths": ["environment.A", "triggers[*]", "environment[\"b\\\"]"]}"#,
            ])
        },
    },
    Target {
        name: "grants",
        run: grants,
        seeds: || texts(&["*.example.com:443 a.example.com.:443", "localhost:* [::ffff:127.0.0.1]:80", "1.5 GiB", "*"]),
    },
    Target {
        name: "proxy",
        run: proxy_requests,
        seeds: || {
            texts(&[
                "CONNECT [::1]:443 HTTP/1.1\r\n\r\n",
                "GET http://a.test:80/b?c HTTP/1.1\r\nHost: a\r\nProxy-Authorization: x\r\n\r\n",
            ])
        },
    },
    Target {
        name: "dns",
        run: dns_queries,
        seeds: || {
            texts(&[
                "\x12\x34\x01\0\0\x01\0\0\0\0\0\0\x02db\x04corp\x04test\0\0\x01\0\x01",
                "\0\x01\x01\x20\0\x01\0\0\0\0\0\x01\x01a\0\0\x1c\0\x01\0\0\x29\x04\0\0\0\0\0\0\x04\0\x0a\0\0",
            ])
        },
    },
    Target {
        name: "yaml",
        run: yaml,
        seeds: || {
            texts(&[
                "create: |\n  true\nenvironment: &e {A: 1.10}\nupdates: {<<: *e}\ndiff:\n- rules: {'a[*]': \
                 keep}\ntimeout: 5m",
                r#"{"sandbox": {"network": ["a:1"], "env": ["A*"], "limits": {"memory": "1GiB"}}, "stdin": "\ud83e\udd80"}"#,
                "ssh: {hosts: [10.0.0.0/8:22]}\nconnection: {host: a, port: 22, proxy: {host: b}}\nmode: 0644",
            ])
        },
    },
];

fn paths(input: &[u8]) {
    if let Ok(path) = String::from_utf8_lossy(input).parse::<Path>()
        && path.spellable() == path
    {
        assert_eq!(path.to_string().parse().as_ref(), Ok(&path), "{path}");
        assert!(path.covers(&path));
    }
}

fn wire_seeds() -> Vec<Vec<u8>> {
    let secret = json!({SIGNATURE_KEY: "1b47061264138c4ac30d75fd1eb44270", "value": {"A": 1, "B": [true, null]}});
    let asset = json!({SIGNATURE_KEY: "c44067f5952c0a294b673a41bacd8c17", "hash": "1", "text": "x"});
    let archive = json!({SIGNATURE_KEY: "0def7320c3a5731c473e5ecbe6d01bc7", "assets": {"a": asset}});
    let seeds = [
        json!({"environment": secret, "dir": UNKNOWN_SENTINELS[0]}),
        json!({"source": archive, "timeout": 1.5}),
        secret,
    ];
    seeds.map(|seed| wire::encode(seed.into(), true).encode_to_vec()).into()
}

fn wire_values(input: &[u8]) {
    let Some(value) = proto::Struct::decode(input).ok().and_then(|fields| wire::decode(Some(fields)).ok()) else {
        return;
    };
    assert!(value.as_map().is_some() && !value.is_secret());
    let again = wire::decode(Some(wire::encode(value.clone(), true))).unwrap();
    for secrecy in [Secrecy::Hide, Secrecy::Reveal] {
        assert_eq!(again.to_json(secrecy), value.to_json(secrecy));
    }
    assert!(value.has_unknown() || value::changes(&value, &again).is_empty());
    for schema in wasmcmd::provider::Registry::from_iter(kinds::built_in()).schemas() {
        conform(&schema.inputs, &mut value.clone(), Completeness::Whole);
    }
}

struct Printing(String);

#[async_trait]
impl ScriptRunner for Printing {
    async fn run(
        &self,
        _: &str,
        _: Option<&std::path::Path>,
        _: String,
    ) -> wasmcmd::model::error::Result<Option<String>> {
        Ok(Some(self.0.clone()))
    }
}

fn plans(input: &[u8]) {
    let inputs =
        |n: u8| Value::from(json!({"environment": {"A": n, "b\\": n}, "triggers": [n], "updates": {"resize": "true"}}));
    let (old, new) = (inputs(1), inputs(2));
    let consider = ClassifiedChange::update;
    let changes: Vec<ClassifiedChange> = value::changes(&old, &new).into_iter().map(consider).collect();
    let subject = Subject { kind: kinds::DEFAULT.into(), name: "it".into(), project: "p".into(), stack: "s".into() };
    let question = DecisionInput {
        subject: &subject,
        old_inputs: &old,
        old_outputs: &Value::Null,
        new_inputs: &new,
        updates: &wasmcmd::model::schema::Declared::from_value(&new),
        changes: &changes,
    };
    let method = Method::Script { text: String::new(), policy_folder: None };
    let decider = Decider { owner: Owner::Resource, label: "script".into(), method };
    let (script, log) = (Printing(String::from_utf8_lossy(input).into()), Log::open().0);
    let Ok(verdict) = decide::decide(&[decider], &question, &script, &log).now_or_never().unwrap() else { return };

    assert!(verdict.named_updates.iter().all(|name| name == "resize"));
    assert!(!verdict.explain().contains(|each: char| each.is_control() && each != '\n'), "{:?}", verdict.explain());
    for (name, value) in &verdict.variables {
        assert!(name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') && !value.contains('\0'));
    }
    let recorded = value::restore(&old, &new, &verdict.held);
    assert_eq!(value::changes(&recorded, &new).into_iter().map(|change| change.path).collect::<Vec<_>>(), verdict.held);
}

fn grants(input: &[u8]) {
    let text = String::from_utf8_lossy(input);
    _ = (units::size(&Value::from(&*text)), units::duration(&Value::from(&*text)));
    let grants: Vec<Destination> = text.split(' ').take(4).filter_map(|word| word.parse().ok()).collect();
    for grant in &grants {
        assert_eq!(grant.to_string().parse().as_ref(), Ok(grant));
        assert!(grant.covers(grant));
        for wanted in &grants {
            // A policy's ceiling relies on this.
            assert!(!grant.covers(wanted) || grants.iter().all(|third| !wanted.covers(third) || grant.covers(third)));
            let is_wildcard = matches!(grant, Destination::Endpoint { host: Host::Subdomains(_), .. });
            assert!(!(is_wildcard && grant.opens(wanted, [127, 0, 0, 2].into())));
        }
    }
}

fn proxy_requests(input: &[u8]) {
    let Ok(request) = proxy::parse_request(input) else { return };
    let host = request.host.to_string();
    assert!(request.port > 0 && host.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.:[]".contains(&byte)));
    if let Some(forward) = request.forward.map(|head| String::from_utf8_lossy(&head).to_lowercase()) {
        assert_eq!(forward.find("\r\n\r\n"), Some(forward.len() - 4), "one request, and no more");
        assert!(!forward.contains("\nproxy-authorization:"));
    }
}

fn dns_queries(input: &[u8]) {
    let many = |_: &str| dns::Lookup::Found([[192, 0, 2, 1].into(), [0x2001_u16; 8].into()].repeat(40));
    let Some(reply) = dns::reply(input, many) else { return };
    assert!(reply.len() <= 512 && reply[..2] == input[..2]);
    assert_eq!(dns::reply(&reply, many), None, "a reply is never answered");
}

fn yaml(input: &[u8]) {
    match Document::parse("f".as_ref(), input) {
        Err(error) => assert!(error.to_string().starts_with("f:")),
        Ok(document) => {
            for object in wasmcmd::provider::Registry::from_iter(kinds::built_in())
                .schemas()
                .iter()
                .map(|schema| &schema.inputs)
                .chain([PolicyFile::object()])
            {
                let failures =
                    conform(object, &mut document.root.to_value(&Type::Object(object.clone())), Completeness::Whole);
                assert_eq!(document.report(&Path::default(), &failures).is_ok(), failures.is_empty());
            }
        }
    }
}
