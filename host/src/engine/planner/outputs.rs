//! Checks the file's references to outputs, and fills them in.

use std::collections::{BTreeMap, HashMap};

use crate::config::yaml::Document;
use crate::decide::Action;
use crate::engine::Engine;
use crate::engine::events::Event;
use crate::engine::file::references::{OutputName, Reference, output_names, outputs_of};
use crate::engine::file::{FileResource, ResourceFile, joins, places, read_assets};
use crate::engine::state::sealing::KEY_ADVICE;
use crate::engine::state::{Entry, State};
use crate::engine::step::{Step, Work};
use crate::engine::withheld::STATE_KEY;
use crate::inputs::{Running, SecretOutputs};
use crate::model::value::Segment;
use crate::model::{Path, Result, Value, suggest};
use crate::output::print;
use crate::provider::record::missing::MissingValue;
use crate::provider::{ApplyRequest, Mode};

/// What one resource hands on, as far as that is known.
pub struct ResolvedOutputs {
    outputs: Value,
    missing: BTreeMap<String, MissingValue>,
    /// Whether a step that has yet to run may add to them.
    pub is_open: bool,
}

pub type Handovers = HashMap<String, ResolvedOutputs>;

impl ResolvedOutputs {
    pub fn recorded(engine: &Engine<'_>, entry: &Entry) -> Result<ResolvedOutputs> {
        let (ty, record) = engine.record(entry)?;
        Ok(ResolvedOutputs { outputs: outputs_of(ty, &record), missing: record.private.missing, is_open: false })
    }

    /// What a resource will hand on after its `step`. An update leaves its stable outputs known.
    pub async fn after(engine: &Engine<'_>, state: &State, step: &Step) -> Result<ResolvedOutputs> {
        let stays = step.decision().is_some_and(|decision| decision.verdict.action <= Action::Update);
        let (Work::Change { id }, true) = (&step.work, stays) else {
            return Ok(ResolvedOutputs { outputs: Value::Unknown, missing: BTreeMap::new(), is_open: true });
        };
        let (ty, old) = engine.record(&state.entries[id])?;
        let request = ApplyRequest::new(&step.plan, Some(&old), Mode::Preview);
        let previewed = engine.provider.apply(&engine.quiet(&step.name, &step.ty), request).await;
        let foreseen = previewed.map_err(|failure| failure.error)?.into_record()?;
        let is_open = step.may_run() || step.provisional.is_some();
        Ok(ResolvedOutputs { outputs: outputs_of(ty, &foreseen), missing: foreseen.private.missing, is_open })
    }
}

pub fn inputs_now(engine: &Engine<'_>, state: &State, document: &Document, wanted: &FileResource) -> Result<Value> {
    let mut handed = Handovers::new();
    for Reference { output, .. } in &wanted.references {
        if let Some((_, entry)) = state.current().rev().find(|(_, entry)| entry.name == output.resource) {
            handed.insert(output.resource.clone(), ResolvedOutputs::recorded(engine, entry)?);
        }
    }
    wired_inputs(engine, document, wanted, &handed)
}

/// Whether a secret output couldn't be stored.
fn lacks_key(engine: &Engine<'_>) -> bool {
    engine.codec.key.is_none() && !engine.provider.config().options.plans_without_secrets
}

/// Refuses a reference that can't be met, and a secret output that couldn't be stored.
pub fn check_references(engine: &Engine<'_>, ResourceFile { document, resources, .. }: &ResourceFile) -> Result<()> {
    let positions: HashMap<&str, usize> = resources.iter().map(|each| each.name.as_str()).zip(0..).collect();
    let lacks_key = lacks_key(engine);
    let needs_key = format!("a secret output is stored encrypted, and {STATE_KEY} is not set. {KEY_ADVICE}");
    for (position, each) in resources.iter().enumerate() {
        warn_of_interpolation(engine, each, &positions);
        if lacks_key
            && each.ty.schema.declares(SecretOutputs::SECRET_OUTPUTS)
            && !each.inputs[SecretOutputs::SECRET_OUTPUTS].items().is_empty()
        {
            return Err(document.error(&each.inputs_at.key(SecretOutputs::SECRET_OUTPUTS), needs_key));
        }
        if lacks_key && let Some(field) = each.ty.schema.secret_outputs().next() {
            return Err(document.error(&each.at, format!("`{}`: {needs_key}", field.name)));
        }
        for Reference { at, output: OutputName { resource: name, path } } in &each.references {
            let reason = match positions.get(name.as_str()) {
                None => format!("the file has no `{name}`. {}", suggest(name, positions.keys().copied())),
                Some(&found) if found >= position => {
                    format!("resources run in the file's order, so {name} must stand above {}", each.name)
                }
                Some(&found) => match &resources[found].ty {
                    kind if !output_names(kind).any(|key| key == path.top()) => {
                        format!("{name} has no output `{}`. {}", path.top(), suggest(path.top(), output_names(kind)))
                    }
                    kind if lacks_key && kind.schema.field(path.top()).is_some_and(|field| field.is.secret) => {
                        needs_key.clone()
                    }
                    _ => continue,
                },
            };
            return Err(document.error(&each.inputs_at.join(at), reason));
        }
    }
    Ok(())
}

pub fn wired_inputs(
    engine: &Engine<'_>,
    document: &Document,
    wanted: &FileResource,
    handed: &Handovers,
) -> Result<Value> {
    let mut inputs = wanted.inputs.clone();
    for Reference { at, output } in &wanted.references {
        let refuse = |reason: String| Err(document.error(&wanted.inputs_at.join(at), reason));
        let Some(ResolvedOutputs { outputs, missing, is_open }) = handed.get(&output.resource) else {
            return refuse(format!("{0} has not been created. Add --target {0}", output.resource));
        };
        if !is_open
            && let Some(reason @ (MissingValue::Truncated | MissingValue::NotText)) = missing.get(output.path.top())
        {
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
            value if value.has_secret() && lacks_key(engine) => {
                return refuse(format!("`{output}` is secret, and {STATE_KEY} is not set. {KEY_ADVICE}"));
            }
            value => value,
        };
        let is_part = at.segments().iter().any(|each| *each == Segment::Key(Value::JOIN_KEY.into()));
        if !is_part && let Err(reason) = places::check_output(&value, &wanted.inputs_at.join(at)) {
            return refuse(reason);
        }
        print::hide(&value);
        inputs.edit_at(at.segments(), &mut |place| *place = value.clone());
    }
    for Reference { at, .. } in &wanted.references {
        let [place @ .., Segment::Key(key), Segment::Index(_)] = at.segments() else { continue };
        let place: Path = place.iter().cloned().collect();
        let is_output = |index| wanted.references.iter().any(|each| each.at == place.key(key).index(index));
        let mut joined = Ok(());
        let whole = wanted.inputs_at.join(&place);
        inputs.edit_at(place.segments(), &mut |value| joined = joins::join(document, value, &whole, is_output));
        joined?;
    }
    read_assets(&wanted.ty, &mut inputs);
    Ok(inputs)
}

/// Warns of `${name.result}`, which is text here, where `name` is one of the file's `resources`. In `environment`,
/// so is `${NAME}`.
fn warn_of_interpolation(engine: &Engine<'_>, resource: &FileResource, resources: &HashMap<&str, usize>) {
    let warn = |value: &Value| {
        let Value::Text(text) = value else { return false };
        let is_output = |path: Path| path.segments().len() > 1 && resources.contains_key(path.top());
        let Some(meant) = interpolations(text).find(|each| each.contains('.') && each.parse().is_ok_and(is_output))
        else {
            return false;
        };
        engine.observer.notify(Event::Warning(format!(
            "{}: `${{{meant}}}` is only text here. For that output, write {{ $output: {meant} }} as a value under `environment`, \
             or as a part of a `$join`",
            resource.name
        )));
        true
    };
    if resource.inputs.any(&warn) {
        return;
    }
    let is_name =
        |text: &&str| !text.is_empty() && text.chars().all(|each| each.is_ascii_alphanumeric() || each == '_');
    for (key, value) in resource.inputs[Running::ENVIRONMENT].entries() {
        let Value::Text(text) = value else { continue };
        // Text of several lines is a script or a template, in which that is meant.
        if let Some(name) = interpolations(text).find(is_name)
            && !text.trim_end().contains('\n')
        {
            engine.observer.notify(Event::Warning(format!(
                "{}: environment.{key}: `${{{name}}}` is only text here. To pass a value in, declare it under `variables`, \
                 write {{ $var: {name} }}, and add --var {name}=VALUE",
                resource.name
            )));
        }
    }
}

/// What stands inside each `${...}` of `text`.
fn interpolations(text: &str) -> impl Iterator<Item = &str> {
    text.split("${").skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}
