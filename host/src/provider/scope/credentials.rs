//! Gives a recorded resource the newest credentials to be had, since those that it was recorded with
//! may have been revoked.

use super::{Scope, secrets};
use crate::inputs::{ConnectionInput, Login, RemoteAccess, Running};
use crate::model::Value;
use crate::model::schema::{DEFAULTS_KEY, Declared};
use crate::provider::record::Record;

/// The part of a resource's inputs that [`freshened`] reads, if it has any.
pub fn credentials_in(inputs: &Value) -> Option<Value> {
    let given = [Running::CREDENTIALS, RemoteAccess::CONNECTION].into_iter().filter(|key| !inputs[key].is_null());
    Some(given.map(|key| (key, inputs[key].clone())).collect::<Value>()).filter(|part| part.entries().next().is_some())
}

/// `record`, with the credentials of the provider's present defaults, and those that the program gives it now.
pub fn freshened(scope: &Scope<'_>, record: &Record) -> Record {
    freshened_from(scope, record, &scope.resource.credentials)
}

/// The same, with those among the `current` inputs.
pub fn freshened_from(scope: &Scope<'_>, record: &Record, current: &Value) -> Record {
    secrets::hide(scope, &record.inputs);
    let mut record = record.clone();
    let defaults = scope.defaults();
    if scope.schema.declares(Running::CREDENTIALS) {
        let mut credentials = record.inputs.take(Running::CREDENTIALS);
        for (name, value) in known_entries(&defaults[Running::CREDENTIALS]) {
            if credentials[name].is_null() || record.private.inherited_credentials.contains(name) {
                credentials.set(name, value.clone());
            }
        }
        known_entries(&current[Running::CREDENTIALS]).for_each(|(name, value)| credentials.set(name, value.clone()));
        if !credentials.is_null() {
            record.inputs.set(Running::CREDENTIALS, credentials.into_secret());
        }
    }
    if scope.is_remote() && record.inputs[RemoteAccess::CONNECTION].as_map().is_some() {
        let mut connection = record.inputs.take(RemoteAccess::CONNECTION);
        let was_default = |key: &str| record.private.inherited_login.iter().any(|filled| filled == key);
        freshen_login(&mut connection, &defaults[RemoteAccess::CONNECTION], was_default);
        freshen_login(&mut connection, &current[RemoteAccess::CONNECTION], |_| true);
        // In a replace, a new key means a new machine, on which the old `delete` has no business.
        if !scope.services.host_keys.is_replaced(scope.address) {
            freshen_pin(&mut connection, &current[RemoteAccess::CONNECTION]);
        }
        record.inputs.set(RemoteAccess::CONNECTION, connection);
    }
    record
}

/// Whether `newer` is the login of another host or user than `connection`.
fn is_other_login(connection: &Value, newer: &Value) -> bool {
    let differs = |key: &&str| !newer[key].is_null() && newer[key].plain() != connection[key].plain();
    [Login::HOST, Login::PORT, Login::USER].iter().any(differs)
}

/// Takes the keys that `newer` pins for the same host, and for the same bastion.
fn freshen_pin(connection: &mut Value, newer: &Value) {
    if connection.as_map().is_none() || newer.is_null() || is_other_login(connection, newer) {
        return;
    }
    if newer[Login::HOST_KEY].as_str().is_some_and(|key| !key.is_empty()) {
        connection.set(Login::HOST_KEY, newer[Login::HOST_KEY].clone());
    }
    let mut bastion = connection.take(ConnectionInput::PROXY);
    freshen_pin(&mut bastion, &newer[ConnectionInput::PROXY]);
    connection.set(ConnectionInput::PROXY, bastion);
}

/// Takes the `wanted` secrets of `newer`, unless that is the login of another host or user.
fn freshen_login(connection: &mut Value, newer: &Value, wanted: impl Fn(&str) -> bool) {
    if is_other_login(connection, newer) {
        return;
    }
    for field in Login::object().fields.iter().filter(|field| field.is.secret && wanted(&field.name)) {
        if newer[&field.name].as_str().is_some() {
            connection.set(&field.name, newer[&field.name].clone().into_secret());
        }
    }
}

fn known_entries(variables: &Value) -> impl Iterator<Item = (&String, &Value)> {
    variables.entries().filter(|(name, value)| *name != DEFAULTS_KEY && value.as_str().is_some())
}
