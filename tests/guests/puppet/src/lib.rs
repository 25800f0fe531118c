//! A plugin that does what it is told, by its settings or by the new `environment.ACTION`. It is
//! built on the frozen copy of the first released interface, so every test shows that one still works.

#![allow(clippy::too_many_arguments, reason = "the calling convention flattens records")]

use std::hash::BuildHasher;
use std::time::{Duration, SystemTime};

use serde_json::{Value, json};
use wasmcmd::plugin::context;
use wasmcmd::plugin::types::Action;

wit_bindgen::generate!({ path: "../wit-0.1.0", world: "plugin" });

struct Puppet;

impl Guest for Puppet {
    fn diff(old: Snapshot, new: Snapshot) -> Result<Plan, String> {
        let parse = |text: &str| serde_json::from_str::<Value>(text).unwrap();
        let (settings, inputs) = (parse(&context::settings()), parse(&new.inputs));
        let texts = |key: &str| serde_json::from_value::<Vec<String>>(settings[key].clone()).unwrap_or_default();
        let mut reason = format!("the puppet saw {} changes", context::changes().len());
        match settings["mode"].as_str().unwrap_or_default() {
            "loop" => loop {
                std::hint::black_box(());
            },
            "sleep" => std::thread::sleep(Duration::from_secs(3600)),
            "trap" => give_up(),
            "recurse" => recurse(),
            "log" => (0..u32::MAX).for_each(|_| context::log("chatter")),
            "print" => (0..u32::MAX).for_each(|_| println!("chatter")),
            "eat" => (0..u32::MAX).for_each(|_| std::mem::forget(std::hint::black_box(vec![1u8; 1 << 20]))),
            "error" => return Err("told to fail".into()),
            "look" => {
                reason = json!({
                    "file": std::fs::read_to_string("data/note").ok(),
                    "wrote": std::fs::write("data/new", "").is_ok(),
                    "variable": std::env::var("PUPPET").ok(),
                    "hasClock": SystemTime::UNIX_EPOCH.elapsed().unwrap() > Duration::ZERO,
                    "random": std::hash::RandomState::new().hash_one(1).to_string(),
                    "tokenLength": inputs["environment"]["TOKEN"].as_str().map(str::len),
                    "stdout": parse(&old.outputs)["stdout"],
                })
                .to_string();
            }
            _ => {}
        }
        let asked = inputs["environment"]["ACTION"].as_str().filter(|_| !context::changes().is_empty());
        let action = match settings["action"].as_str().or(asked).unwrap_or_default() {
            "keep" => Action::Keep,
            "save" => Action::Save,
            "update" => Action::Update,
            "replace" => Action::Replace,
            "delete-then-create" => Action::DeleteThenCreate,
            "refuse" => Action::Refuse,
            _ => Action::Abstain,
        };
        let variables = serde_json::from_value(settings["variables"].clone()).unwrap_or_default();
        Ok(Plan { action, reason, paths: texts("paths"), commands: texts("commands"), variables })
    }
}

#[inline(never)]
fn give_up() {
    panic!("the puppet gave up");
}

#[inline(never)]
fn recurse() {
    if std::hint::black_box(true) {
        recurse();
        std::hint::black_box(());
    }
}

export!(Puppet);
