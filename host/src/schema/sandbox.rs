//! Declarations of grants and deciders, which resources, the provider and the policy share.

use wasmcmd_sandbox::network::Destination;

use super::Constant::{Bool, Number, Text};
use super::{Object, Type, field, units};
use crate::value::{Path, Value};

pub const WORDS: Type = Type::List(&Type::Word);
pub const GLOBS: Type = Type::List(&Type::Checked(&Type::Word, glob));
pub const DIGEST: Type = Type::Checked(&Type::Word, digest);
pub const ACTIONS: &[&str] = &["keep", "save", "update", "replace", "delete-then-create", "refuse"];
pub const DECIDERS: Type = Type::List(&Type::Checked(&Type::Object(&DECIDER), one_kind_of_decider));
const MEMORY: Type = Type::Checked(&Type::Size, usable_memory);

pub static SANDBOX: Object = Object {
    token: "index:Sandbox",
    doc: "What a command may touch.",
    groups: &[&[
        field("enabled", Type::Bool, "`false` runs the command unconfined.").filled_with(Bool(true)),
        field("read", WORDS, "Paths to read and execute, beyond the system, the tools on `PATH` and the project."),
        field(
            "write",
            WORDS,
            "Paths to write. Giving it replaces the default, which is `dir`. A private `TMPDIR` is always writable.",
        )
        .keeps_empty(),
        field(
            "network",
            Type::List(&Type::Checked(&Type::Word, destination)),
            "Where it may connect: `host:port`, `*.domain:port`, `address:port`, `localhost:port`, \
             or `*` for anywhere.",
        ),
        field("sockets", WORDS, "Unix sockets that it may connect to."),
        field(
            "env",
            GLOBS,
            "Names or globs of variables passed from the caller's environment, read afresh at each run.",
        ),
        field("limits", Type::Object(&COMMAND_LIMITS), "Limits for each of its processes."),
    ]],
};

static COMMAND_LIMITS: Object = Object {
    token: "index:CommandLimits",
    doc: "Limits for each process of a command.",
    groups: &[&[
        field("memory", MEMORY, "Private memory, such as `512MiB`."),
        field("cpuSeconds", Type::Integer(1, i32::MAX as i64), "CPU time."),
        field("fileSize", Type::Size, "The largest file that it may write, such as `1GiB`."),
    ]],
};

pub static DECIDER: Object = Object {
    token: "index:Decider",
    doc: "Decides what a change means. Give one of `plugin`, `rules` and `script`.",
    groups: &[&[
        field(
            "plugin",
            Type::Word,
            "A WebAssembly component: a path from the project's root, an `https://` URL or an `oci://` reference.",
        ),
        field("sha256", DIGEST, "The component's digest. A URL or a reference needs it."),
        field("settings", Type::Map(&Type::Any), "Handed to the plugin as JSON."),
        field("allow", Type::Object(&ALLOW), "What the plugin may see. By default, nothing."),
        field("limits", Type::Object(&PLUGIN_LIMITS), "Limits for each call of the plugin."),
        field(
            "rules",
            Type::Checked(&Type::Map(&Type::Choice("index:Action", ACTIONS)), path_keys),
            "Path patterns, such as `environment.SLUG` or `files[*]`, each with its action. The most specific wins.",
        ),
        field(
            "script",
            Type::Word,
            "A shell command that reads `{old, new, changes, proposed}` as JSON and prints a plan as JSON.",
        ),
    ]],
};

pub static ALLOW: Object = Object {
    token: "index:PluginGrants",
    doc: "What a plugin may see.",
    groups: &[&[
        field("read", WORDS, "Folders to read. The plugin finds each under the name given here."),
        field("env", WORDS, "Variables passed from the caller's environment."),
        field("clock", Type::Bool, "The real time, in place of a frozen clock."),
        field("secrets", Type::Bool, "Secret values, in clear."),
    ]],
};

pub static PLUGIN_LIMITS: Object = Object {
    token: "index:PluginLimits",
    doc: "Limits for one call of a plugin.",
    groups: &[&[
        field("timeout", Type::Seconds, "Seconds.").or(Number(5.0)),
        field("memory", MEMORY, "Memory, such as `64MiB`.").or(Text("256MiB")),
    ]],
};

fn destination(value: &Value) -> Result<(), String> {
    value.as_str().unwrap_or_default().parse::<Destination>().map(drop)
}

fn glob(value: &Value) -> Result<(), String> {
    globset::Glob::new(value.as_str().unwrap_or_default()).map(drop).map_err(|error| error.to_string())
}

fn digest(value: &Value) -> Result<(), String> {
    let text = value.as_str().unwrap_or_default();
    let hex = text.strip_prefix("sha256:").unwrap_or(text);
    if hex.len() == 64 && hex.bytes().all(|byte| byte.is_ascii_hexdigit()) {
        return Ok(());
    }
    Err("expected 64 hex digits, as `wasmcmd plugin inspect` prints them".into())
}

fn usable_memory(value: &Value) -> Result<(), String> {
    match units::size(value) {
        Some(bytes @ ..65_536) => {
            Err(format!("{bytes} bytes is too little to run anything. Give a unit, as in {bytes}MiB"))
        }
        _ => Ok(()),
    }
}

fn path_keys(rules: &Value) -> Result<(), String> {
    rules.entries().try_for_each(|(pattern, _)| pattern.parse::<Path>().map(drop))
}

fn one_kind_of_decider(decider: &Value) -> Result<(), String> {
    let given = |keys: &[&'static str]| keys.iter().copied().filter(|key| !decider[key].is_null()).collect::<Vec<_>>();
    match (&given(&["plugin", "rules", "script"])[..], given(&["sha256", "settings", "allow", "limits"]).first()) {
        (["plugin"], _) | ([_], None) => Ok(()),
        ([kind], Some(key)) => Err(format!("`{key}` goes with `plugin`, not with `{kind}`")),
        ([], _) => Err("a decider needs one of `plugin`, `rules` and `script`".into()),
        (kinds, _) => Err(format!("`{}` are separate deciders. Make each an item of the list", kinds.join("` and `"))),
    }
}
