//! What a package asks to touch, in words for the person who adds it.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::fields::{self, TypedField};
use super::template::Template;
use super::types::PackageType;
use super::variables::variable_name;
use super::{CommonManifest, ResourceManifest};
use crate::inputs::{Binding, DeciderInput, Sandbox};
use crate::model::{Declared, Value};

/// A line for each thing that the package's `sandbox`, or one of its `types`, asks for.
pub fn requested_permissions(sandbox: &Value, config: &[TypedField], types: &[Arc<PackageType>]) -> Vec<String> {
    let mut requested_permissions = BTreeSet::new();
    for ty in types {
        let place = if ty.is_remote { " on its host" } else { "" };
        let show = |text: &str| with_defaults(text, config, &ty.inputs);
        for sandbox in [sandbox, &ty.declared[CommonManifest::SANDBOX]] {
            if !Sandbox::from_value(sandbox).enabled {
                requested_permissions.insert(format!("run unconfined{place}, with all that its user may do"));
            }
            for (name, binding) in sandbox[Sandbox::INJECT].entries() {
                requested_permissions.insert(Binding::describe(name, binding, |item| show(&Value::spelled(item))));
            }
            for (key, items) in sandbox.entries() {
                let verb = match key.as_str() {
                    Sandbox::READ | Sandbox::WRITE => key,
                    Sandbox::NETWORK | Sandbox::SOCKETS => "connect to",
                    Sandbox::ENV => "be passed the variable",
                    _ => continue,
                };
                requested_permissions.extend(items.texts().map(|text| format!("{verb} {}{place}", show(text))));
            }
        }
        let grants = [sandbox, &ty.declared[CommonManifest::SANDBOX]];
        for each in config.iter().filter(|each| each.field.holds_secret()) {
            let name = variable_name("CONFIG", &each.field.name);
            if grants.iter().all(|sandbox| sandbox[Sandbox::INJECT][&name].is_null()) {
                requested_permissions.insert(format!("hold {name}, and so send it wherever it may connect or write"));
            }
        }
        requested_permissions.extend(ty.is_remote.then(|| "run commands over SSH".into()));
        requested_permissions
            .extend(ty.declared[CommonManifest::DIR].as_str().map(|dir| format!("read {}{place}", show(dir))));
        requested_permissions
            .extend(ty.declared[ResourceManifest::WATCH].texts().map(|glob| format!("watch {}", show(glob))));
        let stored = ty.declared[ResourceManifest::WATCH_TEXT].texts();
        requested_permissions.extend(stored.map(|glob| format!("store the text of {} in the state", show(glob))));
        for DeciderInput { plugin, allow, .. } in
            ty.declared[ResourceManifest::DIFF].items().iter().map(DeciderInput::from_value)
        {
            requested_permissions.extend(
                plugin.filter(|source| source.contains("://")).map(|source| format!("download the plugin {source}")),
            );
            requested_permissions.extend(allow.read.iter().map(|folder| format!("have a plugin read {folder}")));
            requested_permissions.extend(allow.env.iter().map(|name| format!("have a plugin see the variable {name}")));
            requested_permissions.extend(allow.secrets.then(|| "have a plugin see secrets".into()));
        }
    }
    requested_permissions.into_iter().collect()
}

/// A grant, and what it is for a user who sets nothing. A default is the author's choice, so it must be seen.
fn with_defaults(text: &str, config: &[TypedField], inputs: &[TypedField]) -> String {
    let Ok(template) = Template::parse(text) else { return text.into() };
    let filled = template.with(|placeholder| {
        let field = fields::find(if placeholder.is_config { config } else { inputs }, placeholder.name);
        field.and_then(|each| each.field.default.as_ref()).map_or_else(|| format!("${{{placeholder}}}"), Value::spelled)
    });
    if filled == text { filled } else { format!("{text} (by default {filled})") }
}
