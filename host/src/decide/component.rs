//! The decider that is a WebAssembly component: values in the WIT's terms, and its plan in ours.

use std::sync::Arc;

use futures_util::FutureExt;

use super::input::DecisionInput;
use super::plan::Plan;
use crate::inputs::Action;
use crate::model::{Result, Secrecy, Value};
use crate::output::Log;
use crate::plugin::{Allowed, CallLimits, Plugin, Question, wit};
use crate::support::opaque::Opaque;

/// In the order of [`Action::ALL`].
const WIT_ACTIONS: [wit::Action; 7] = [
    wit::Action::Abstain,
    wit::Action::Keep,
    wit::Action::Save,
    wit::Action::Update,
    wit::Action::Replace,
    wit::Action::DeleteThenCreate,
    wit::Action::Refuse,
];

/// A loaded plugin, and the terms on which it is called.
pub struct PluginDecider {
    pub plugin: Opaque<Arc<Plugin>>,
    pub settings: Value,
    pub allowed: Allowed,
    pub secrecy: Secrecy,
    pub limits: CallLimits,
}

impl PluginDecider {
    /// Calls it once. `proposed` is the verdict of those asked before its owner.
    pub(super) async fn ask(&self, input: &DecisionInput<'_>, proposed: Option<Action>, log: &Log) -> Result<Plan> {
        let json = |value: &Value| if value.is_null() { "{}".into() } else { value.to_json(self.secrecy).to_string() };
        let old = wit::Snapshot { inputs: json(input.old_inputs), outputs: json(input.old_outputs) };
        let new = wit::Snapshot { inputs: json(input.new_inputs), outputs: json(&Value::Null) };
        let side = |value: &Option<Value>| value.as_ref().map(|value| self.typed(value));
        let changes = input.offered().map(|change| wit::Change {
            path: change.path.to_string(),
            before: side(&change.before),
            after: side(&change.after),
        });
        let subject = input.subject.clone();
        let question = Question {
            changes: changes.collect(),
            proposed: proposed.map(|action| WIT_ACTIONS[action as usize]),
            settings: json(&self.settings),
            subject: wit::Subject {
                kind: subject.kind,
                name: subject.name,
                project: subject.project,
                stack: subject.stack,
            },
        };
        let plan = self.plugin.diff([old, new], question, &self.allowed, self.limits, log).boxed().await?;
        Ok(Plan {
            paths: Plan::parse_paths(&plan.paths, input)?,
            commands: plan.commands,
            variables: plan.variables,
            ..Plan::new(Action::ALL[plan.action as usize], plan.reason)
        })
    }

    fn typed(&self, value: &Value) -> wit::Value {
        match value.plain() {
            Value::Unknown => wit::Value::Unknown,
            _ if value.is_secret() && self.secrecy == Secrecy::Hide => wit::Value::Secret,
            Value::Bool(flag) => wit::Value::Boolean(*flag),
            Value::Number(number) if number.fits_a_double() => wit::Value::Number(number.to_f64()),
            Value::Number(number) => wit::Value::Text(number.to_string()),
            Value::Text(text) => wit::Value::Text(text.clone()),
            Value::Asset(asset) => wit::Value::Asset(asset.hash.clone()),
            other => wit::Value::Json(other.to_json(self.secrecy).to_string()),
        }
    }
}
