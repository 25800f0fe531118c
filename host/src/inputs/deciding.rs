//! The inputs that say what a change means.

use std::collections::BTreeMap;
use std::time::Duration;

use super::action::Action;
use super::sandbox::memory_type;
use crate::model::schema::{ByteSize, Declared, Given, Input, Marked, Type, filled_keys, note_filled};
use crate::model::{Path, Value};

/// The inputs of a kind whose changes the user can judge.
#[derive(Declared)]
pub struct Deciding {
    /// The deciders that are asked what a change means.
    #[field(ty = DeciderInput::ty().list(), bookkeeping)]
    pub diff: Value,
    /// Values whose change replaces the resource.
    #[field(ty = Type::Trigger.list())]
    pub triggers: Value,
}

/// The input of a kind with several ways to update, among which a plan chooses.
#[derive(Clone, Declared)]
pub struct NamedUpdates {
    /// Named update commands that a plan picks from. Each must be safe to repeat.
    #[field(bookkeeping)]
    pub updates: Marked<BTreeMap<String, Marked<String>>>,
}

/// Decides what a change means. Give one of `plugin`, `rules` and `script`.
#[derive(Clone, Declared)]
#[declared(token = "index:Decider", check = one_method)]
pub struct DeciderInput {
    /// A WebAssembly component: a path from the project's root, an `https://` URL or an `oci://` reference.
    pub plugin: Option<String>,
    /// The component's digest. A URL or a reference needs it.
    pub sha256: Option<Digest>,
    /// Handed to the plugin as JSON.
    #[field(ty = Type::Any.map())]
    pub settings: Value,
    /// What the plugin may see. By default, nothing.
    pub allow: PluginGrants,
    /// Limits for each call of the plugin.
    pub limits: PluginLimits,
    /// Path patterns, such as `environment.SLUG` or `files[*]`, each with its action. The most specific wins.
    #[field(ty = Action::ty().map().checked(keys_are_paths))]
    pub rules: Option<BTreeMap<String, Action>>,
    /// A shell command that reads `{old, new, changes, proposed}` as JSON and prints a plan as JSON.
    pub script: Option<String>,
    /// When it is asked. By default, about a `change`. About a `create` or a `delete`, only `refuse` counts.
    pub on: Vec<Occasion>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Occasion {
    /// A thing that is about to be made. The old side is empty.
    Create,
    /// A thing that exists, and its new inputs.
    Change,
    /// A thing that is about to be removed. The new side is empty.
    Delete,
}

impl Occasion {
    const ALL: [Occasion; 3] = [Occasion::Create, Occasion::Change, Occasion::Delete];

    pub fn name(self) -> &'static str {
        ["create", "change", "delete"][self as usize]
    }
}

impl Input for Occasion {
    fn ty() -> Type {
        Type::choice("index:Occasion", Occasion::ALL.map(Occasion::name))
    }

    fn read(given: Given<'_>) -> Option<Self> {
        Occasion::ALL.into_iter().find(|each| given.value.as_str() == Some(each.name()))
    }
}

impl DeciderInput {
    /// The items of the provider's `diff`, each marked as inherited.
    pub fn inherit(defaults: &Value) -> impl Iterator<Item = Value> {
        defaults.items().iter().map(|default| {
            let mut item = default.clone();
            default.entries().for_each(|(key, _)| note_filled(&mut item, key));
            item.secret_if(defaults.is_secret())
        })
    }

    /// Whether Check added this item of `diff` from the provider's defaults.
    pub fn is_inherited(item: &Value) -> bool {
        filled_keys(item).next().is_some()
    }

    /// Whether too little of this item of `diff` is known to ask it. A plugin can be told that
    /// one of its settings is unknown.
    pub fn is_unknown(item: &Value) -> bool {
        let blocks = |(key, value): (&String, &Value)| match key.as_str() {
            DeciderInput::SETTINGS => value.is_unknown(),
            _ => value.has_unknown(),
        };
        item.is_unknown() || item.entries().any(blocks)
    }

    pub fn is_asked(&self, occasion: Occasion) -> bool {
        self.on.contains(&occasion) || (self.on.is_empty() && occasion == Occasion::Change)
    }

    pub fn label(&self) -> String {
        match self {
            DeciderInput { plugin: Some(source), .. } => format!("plugin {source}"),
            DeciderInput { rules: Some(_), .. } => Self::RULES.into(),
            DeciderInput { script: Some(_), .. } => Self::SCRIPT.into(),
            _ => "decider".into(),
        }
    }
}

/// What a plugin may see.
#[derive(Clone, Declared)]
#[declared(token = "index:PluginGrants")]
pub struct PluginGrants {
    /// Folders to read. The plugin finds each under the name given here.
    pub read: Vec<String>,
    /// Variables passed from the caller's environment.
    pub env: Vec<String>,
    /// The real time, in place of a frozen clock.
    pub clock: bool,
    /// Secret values, in clear.
    pub secrets: bool,
}

/// Limits for one call of a plugin.
#[derive(Clone, Declared)]
#[declared(token = "index:PluginLimits")]
pub struct PluginLimits {
    /// Seconds.
    #[field(default = 5.0)]
    pub timeout: Duration,
    /// Memory, such as `64MiB`.
    #[field(ty = memory_type(), default = "256MiB")]
    pub memory: ByteSize,
}

/// A SHA-256 in lowercase hex. Users may write it in either case, and after `sha256:`.
#[derive(Clone, Debug, PartialEq)]
pub struct Digest(pub String);

impl Input for Digest {
    fn ty() -> Type {
        Type::Word.checked(|value| {
            let text = value.as_str().unwrap_or_default();
            let hex = text.strip_prefix("sha256:").unwrap_or(text);
            if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
                return Ok(());
            }
            Err("expected 64 hex digits, as `wasmcmd plugin inspect` prints them".into())
        })
    }

    fn read(given: Given<'_>) -> Option<Self> {
        Some(Digest(given.value.as_str()?.trim_start_matches("sha256:").to_lowercase()))
    }
}

pub(super) fn keys_are_paths(rules: &Value) -> Result<(), String> {
    rules.entries().try_for_each(|(pattern, _)| pattern.parse::<Path>().map(drop))
}

/// A decider is a plugin, rules or a script, and only a plugin takes further keys.
fn one_method(decider: &Value) -> Result<(), String> {
    let given = |keys: &[&'static str]| keys.iter().copied().filter(|key| !decider[key].is_null()).collect::<Vec<_>>();
    let methods = given(&[DeciderInput::PLUGIN, DeciderInput::RULES, DeciderInput::SCRIPT]);
    let plugin_keys = given(&[DeciderInput::SHA256, DeciderInput::SETTINGS, DeciderInput::ALLOW, DeciderInput::LIMITS]);
    match (&methods[..], plugin_keys.first()) {
        ([DeciderInput::PLUGIN], _) | ([_], None) => Ok(()),
        ([method], Some(key)) => Err(format!("`{key}` goes with `plugin`, not with `{method}`")),
        ([], _) => Err("a decider needs one of `plugin`, `rules` and `script`".into()),
        _ => Err(format!("`{}` are separate deciders. Make each an item of the list", methods.join("` and `"))),
    }
}

/// The two compilers. Both enforce the same limits, and their code gives the same answers.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Compiler {
    /// Cranelift, which takes seconds for a plugin that holds an interpreter.
    #[default]
    Optimising,
    /// Winch, which is several times quicker and makes slower code.
    Baseline,
}

impl Input for Compiler {
    fn ty() -> Type {
        Type::choice("index:Compiler", ["cranelift", "winch"])
    }

    fn read(given: Given<'_>) -> Option<Self> {
        Some(if given.value.as_str()? == "winch" { Compiler::Baseline } else { Compiler::Optimising })
    }
}
