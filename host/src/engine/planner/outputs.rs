//! Checks the file's references to outputs, and fills them in.

use std::collections::HashMap;

use super::step::{Step, Work};
use crate::config::yaml::Document;
use crate::decide::Action;
use crate::engine::file::references::{OutputName, Reference, output_names, outputs_of};
use crate::engine::file::{FileResource, ResourceFile, resource_path};
use crate::engine::run::Session;
use crate::engine::state::codec::sealing::KEY_ADVICE;
use crate::engine::withheld::STATE_KEY;
use crate::frontends::cli::console;
use crate::inputs::SecretOutputs;
use crate::model::error::{Result, suggest};
use crate::model::schema::{Field, Type};
use crate::model::value::{Path, Value};
use crate::output::print;
use crate::provider::script::missing::{MISSING_KEY, MissingValue};
use crate::provider::{Pass, Record};

/// What one resource hands on, as far as that is known.
pub struct ResolvedOutputs {
    /// Its outputs.
    pub outputs: Value,
    /// The notes of which of them are missing.
    missing: Value,
    /// Whether a step that has yet to run may add to them.
    pub is_open: bool,
}

/// What each resource hands on, by its name.
pub type Handovers = HashMap<String, ResolvedOutputs>;

impl Session<'_> {
    /// Refuses a reference that can't be met, and a secret output that couldn't be stored.
    pub fn check_references(&self, ResourceFile { document, resources, .. }: &ResourceFile<'_>) -> Result<()> {
        let positions: HashMap<&str, usize> = resources.iter().map(|each| each.name.as_str()).zip(0..).collect();
        let lacks_key = self.codec.key.is_none() && !self.choices.without_secrets;
        let needs_key = format!("a secret output is stored encrypted, and {STATE_KEY} is not set. {KEY_ADVICE}");
        for (position, each) in resources.iter().enumerate() {
            warn_of_pulumis_spelling(each, &positions);
            if lacks_key
                && each.kind.kind.frame().is_none()
                && !each.inputs[SecretOutputs::SECRET_OUTPUTS].items().is_empty()
            {
                return Err(document.error(&each.inputs_path().key(SecretOutputs::SECRET_OUTPUTS), needs_key));
            }
            let mut secret_outputs =
                each.kind.schema.outputs.iter().filter(|field| field.is.package_defined && holds_secret(field));
            if let Some(field) = secret_outputs.next().filter(|_| lacks_key) {
                return Err(document.error(&resource_path(&each.name), format!("`{}`: {needs_key}", field.name)));
            }
            for Reference { at, output: OutputName { resource: name, path } } in &each.references {
                let reason = match positions.get(name.as_str()) {
                    None => format!("the file has no `{name}`. {}", suggest(name, positions.keys().copied())),
                    Some(&found) if found >= position => {
                        format!("resources run in the file's order, so {name} must stand above {}", each.name)
                    }
                    Some(&found) => match resources[found].kind {
                        kind if !output_names(kind).any(|key| key == path.top()) => {
                            format!(
                                "{name} has no output `{}`. {}",
                                path.top(),
                                suggest(path.top(), output_names(kind))
                            )
                        }
                        kind if lacks_key && kind.schema.field(path.top()).is_some_and(|field| field.is.secret) => {
                            needs_key.clone()
                        }
                        _ => continue,
                    },
                };
                return Err(document.error(&each.inputs_path().join(at), reason));
            }
        }
        Ok(())
    }

    /// What the state's entry `id` hands on.
    pub fn handed_now(&self, id: usize) -> Result<ResolvedOutputs> {
        let (kind, record) = self.record(id)?;
        Ok(ResolvedOutputs { outputs: outputs_of(kind, &record), missing: missing_in(&record), is_open: false })
    }

    /// What a resource will hand on after its `step`. An update leaves its stable outputs known.
    pub async fn handed_after(&self, step: &Step<'_>) -> Result<ResolvedOutputs> {
        let unknown = ResolvedOutputs { outputs: Value::Unknown, missing: Value::Null, is_open: true };
        let Work::Change { id, inputs, decision } = &step.work else { return Ok(unknown) };
        if decision.verdict.action > Action::Update {
            return Ok(unknown);
        }
        let (kind, old): (_, Record) = self.record(*id)?;
        let foreseen = self.quiet(&step.name, kind).update(&old, inputs, decision, Pass::Preview).await?;
        Ok(ResolvedOutputs {
            outputs: outputs_of(kind, &foreseen),
            missing: missing_in(&foreseen),
            is_open: step.may_run() || step.provisional.is_some(),
        })
    }

    /// The inputs of `wanted`, with the outputs that it takes.
    pub fn wired_inputs(&self, document: &Document, wanted: &FileResource<'_>, handed: &Handovers) -> Result<Value> {
        let mut inputs = wanted.inputs.clone();
        for Reference { at, output } in &wanted.references {
            let refuse = |reason: String| Err(document.error(&wanted.inputs_path().join(at), reason));
            let Some(ResolvedOutputs { outputs, missing, is_open }) = handed.get(&output.resource) else {
                return refuse(format!("{0} has not been created. Add --target {0}", output.resource));
            };
            let damage = MissingValue::at(missing, output.path.top()).filter(|_| !is_open);
            if let Some(reason @ (MissingValue::Truncated | MissingValue::NotText)) = damage {
                return refuse(format!(
                    "`{output}` can't be passed on: {}. Mend the command that gave it",
                    reason.explain()
                ));
            }
            let value = match output.find_in(outputs) {
                Value::Null if *is_open => Value::Unknown,
                Value::Null => {
                    return refuse(format!(
                        "`{output}` has no value. See what there is with: wasmcmd output {}. \
                         An output that holds a secret is kept only if {STATE_KEY} is set when its command runs",
                        output.resource
                    ));
                }
                value if value.has_secret() && self.codec.key.is_none() && !self.choices.without_secrets => {
                    return refuse(format!("`{output}` is secret, and {STATE_KEY} is not set. {KEY_ADVICE}"));
                }
                value => value,
            };
            print::hide(&value);
            inputs.edit_at(at.segments(), &mut |place| *place = value.clone());
        }
        Ok(inputs)
    }
}

fn missing_in(record: &Record) -> Value {
    Value::from_iter([(MISSING_KEY, record.outputs[MISSING_KEY].clone())])
}

/// Whether a field, or one at any depth inside it, is secret.
fn holds_secret(field: &Field) -> bool {
    let mut ty = field.ty.unchecked();
    while let Type::List(item) | Type::Map(item) = ty {
        ty = item.unchecked();
    }
    field.is.secret || ty.as_object().is_some_and(|object| object.fields.iter().any(holds_secret))
}

/// Warns of `${name.result}`, which is text here, where `name` is one of the file's `resources`.
fn warn_of_pulumis_spelling(resource: &FileResource<'_>, resources: &HashMap<&str, usize>) {
    let warn = |value: &Value| {
        let Value::Text(text) = value else { return false };
        let mut inside = text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0));
        let is_output = |path: Path| path.segments().len() > 1 && resources.contains_key(path.top());
        let Some(meant) = inside.find(|each| each.contains('.') && each.parse().is_ok_and(is_output)) else {
            return false;
        };
        console::warn(format!(
            "{}: `${{{meant}}}` is only text here. For that output, write {{ $output: {meant} }} as an input's whole value, \
             such as a variable under `environment`",
            resource.name
        ));
        true
    };
    resource.inputs.any(&warn);
}
