//! The provider's configuration, and the `defaults` of `wasmcmd.yaml`.

use std::sync::{Arc, LazyLock};

use super::attempts::Attempts;
use super::connection::RemoteAccess;
use super::deciding::Deciding;
use super::running::{Running, Shell};
use crate::model::{Declared, Field, Object, Type, Value};

/// The inputs that can be given once for all resources.
const DEFAULTABLE: [&str; 9] = [
    Running::ENVIRONMENT,
    Running::CREDENTIALS,
    Shell::INTERPRETER,
    Shell::DIR,
    RemoteAccess::CONNECTION,
    Running::SANDBOX,
    Deciding::DIFF,
    Shell::LOGGING,
    Attempts::TIMEOUT,
];

/// What the provider's configuration has besides defaults.
#[derive(Declared)]
pub struct ProviderSettings {
    /// A policy file. It applies beside any that `WASMCMD_POLICY` names.
    pub policy: Option<String>,
    /// Values whose change replaces the provider, and with it all its resources.
    #[field(ty = Type::Trigger.list())]
    pub triggers: Value,
}

pub fn defaults_object() -> &'static Arc<Object> {
    static OBJECT: LazyLock<Arc<Object>> = LazyLock::new(|| {
        let groups = [Running::object(), Shell::object(), RemoteAccess::object(), Deciding::object()];
        let declared = |key: &str| groups.iter().find_map(|group| group.field(key)).cloned();
        let fields = DEFAULTABLE.into_iter().filter_map(declared).map(as_default).collect();
        Object::new("index:Defaults", "Merged into each resource, key by key. The resource wins.", fields).into()
    });
    &OBJECT
}

/// The declaration of the provider's configuration.
pub fn provider_object() -> &'static Object {
    static OBJECT: LazyLock<Object> = LazyLock::new(|| {
        let fields = [defaults_object().fields.clone(), ProviderSettings::fields()].concat();
        Object::new("index:Provider", "Defaults for every resource, merged key by key, and the policy.", fields)
    });
    &OBJECT
}

fn as_default(mut field: Field) -> Field {
    field.is.required = false;
    field
}
