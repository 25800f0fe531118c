//! A package's resource: which script runs at each step, and what is recorded of it.

use std::sync::Arc;

use super::context::PackageContext;
use super::manifest::fields::{self, TypedField, fill_defaults};
use super::manifest::types::DEFAULTED;
use super::manifest::variables::{ID_VARIABLE, variables};
use super::recorded::{is_blank, nulls_differ};
use super::{printed, upgrade};
use crate::decide::{Action, ClassifiedChange, Verdict, Visibility};
use crate::inputs::{Deciding, Login, RemoteAccess, Scripts};
use crate::kinds::watching;
use crate::model::digest::random_hex;
use crate::model::{
    Cause, Completeness, Context, Declared, Marked, Mistake, Path, Result, Secrecy, Value, bail, error, value,
};
use crate::output::difference::show;
use crate::provider::record::missing::MissingValue;
use crate::provider::record::observation;
use crate::provider::scope::attempt::Settling;
use crate::provider::script::missing::{self, MissingInput};
use crate::provider::script::{Invocation, Operation, Ran, WrittenId, chosen_updates};
use crate::provider::{
    Abilities, DeleteTarget, GENERATED_ID, Kind, Lookup, Pass, Record, Scope, ScriptText, async_trait,
};

pub struct PackageResource(pub Arc<PackageContext>);

#[async_trait]
impl Kind for PackageResource {
    type Inputs = Scripts;

    fn abilities(&self, record: &Record) -> Abilities {
        let id = self.0.id(record);
        Abilities {
            creates: true,
            updates: self.has(Scripts::UPDATE),
            tells_existence: self.has(Scripts::READ) && id.is_some(),
            deletes: self.has(Scripts::DELETE),
            reads_local_files: self.0.ty.watches(),
            has_public_outputs: false,
            id: id.filter(|id| !id.is_secret()).as_ref().map(Value::spelled),
            unread_outputs: self.unread_outputs(record),
        }
    }

    fn delete_target(&self, scope: &Scope<'_>, record: &Record) -> DeleteTarget {
        let delete = ScriptText::of(scope, &record.inputs, &Scripts::from_value(&self.0.ty.declared).delete);
        self.0.delete_target(&delete, record, self.has(Scripts::UPDATE))
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        self.0.check(scope, inputs)?;
        if let Some(id) = self.0.id_inputs().find(|each| is_blank(&inputs[&each.field.name])) {
            let reason =
                "this is the id, and it is empty, so `delete` could take all that holds the thing. Give it a value";
            return Err(Mistake::at(&id.field.name, reason));
        }
        if self.0.ty.watches() { watching::compute(scope, inputs).await } else { Ok(()) }
    }

    fn upgrade(&self, old: &Record, inputs: &Value) -> Option<(Record, Value)> {
        let mut old = self.0.with_id_in_place(old);
        let mut inputs = inputs.clone();
        upgrade::reconcile(self.inputs(), &mut old.inputs, &mut inputs);
        // Where an earlier version took the id from a field, the thing keeps it.
        if let (Some(id), []) = (self.0.id(&old), &self.0.ty.id_keys()[..]) {
            inputs.set(GENERATED_ID, Value::spelled(&id));
        }
        Some((old, inputs))
    }

    fn diff(&self, scope: &Scope<'_>, old: &Record, inputs: &Value, changes: &mut Vec<ClassifiedChange>) {
        changes.retain(|each| !each.change.path.top().starts_with("__"));
        for name in self.inputs().iter().filter(|each| each.is_json()).map(|each| &each.field.name) {
            let [before, after] = [&old.inputs, inputs].map(|side| &side[name]);
            if nulls_differ(before, after) && value::changes(before, after).is_empty() {
                let change =
                    value::Change { path: Path::of(name), before: Some(before.clone()), after: Some(after.clone()) };
                changes.push(ClassifiedChange::update(change));
            }
        }
        if self.0.ty.watches() {
            watching::save_moves(old, inputs, changes);
        }
        for each in changes.iter_mut().filter(|each| each.visibility == Visibility::Ordinary) {
            each.default = self.default_for(scope, old, &each.change);
        }
    }

    async fn create(&self, scope: &Scope<'_>, scripts: Scripts, record: &mut Record, pass: Pass) -> Result<()> {
        if pass == Pass::Preview {
            self.set_outputs_unknown(record);
            return Ok(());
        }
        let id = self.0.written_id_key().map_or(WrittenId::None, WrittenId::At);
        let invocation = Invocation { id, ..Invocation::new(Operation::Create, &scripts.create, &record.inputs) };
        let ran = self.0.run(scope, invocation, self.0.step_variables(record, None)).await?;
        self.take_result(scope, ran, record);
        self.conclude(scope, &scripts, record).await;
        match (self.0.id_output(), self.0.id(record)) {
            (Some(key), None) => Err(error!(
                "`create` has run, but gave no `{key}`, or an empty one. That is the id, without which the thing can't be \
                 found again. Have `create` write it to the file $WASMCMD_OUTPUT"
            )
            .partway()),
            _ => Ok(()),
        }
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        scripts: Scripts,
        (old, verdict): (&Record, &Verdict),
        record: &mut Record,
        pass: Pass,
    ) -> Result<()> {
        let updates = chosen_updates(scope, &scripts, verdict)?;
        let is_own = |change: &value::Change| !change.path.top().starts_with("__") && !self.is_access(&change.path);
        if updates.is_empty() && value::changes(&old.inputs, &record.inputs).iter().any(is_own) {
            bail!(
                "the verdict is `update`, and this type has no `update` script, so nothing was run\n{}",
                verdict.explain()
            );
        }
        if pass == Pass::Preview {
            self.set_outputs_unknown(record);
            return Ok(());
        }
        for (label, script) in &updates {
            refuse(scope, label, script, record, self.0.missing_values(record, Some(old)))?;
        }
        for (position, (label, script)) in updates.iter().enumerate() {
            let invocation = Invocation::new(Operation::Update, script, &record.inputs);
            let invocation = Invocation { label, old: Some(old), verdict: Some(verdict), ..invocation };
            let ran = self.0.run(scope, invocation, self.0.step_variables(record, Some(old))).await;
            self.take_result(scope, ran.map_err(|error| if position > 0 { error.partway() } else { error })?, record);
        }
        self.conclude(scope, &scripts, record).await;
        Ok(())
    }

    async fn read(&self, scope: &Scope<'_>, scripts: Scripts, record: &mut Record) -> Result<()> {
        if !scripts.read.is_given() {
            return Ok(());
        }
        let mut seen = self.0.completed(record);
        let printed = self.look(scope, &scripts, &mut seen, None).await?;
        let expected = seen.inputs.clone();
        printed::take_inputs(scope, &Path::default(), self.inputs(), &printed, &mut seen.inputs, false);
        for (name, accepted) in &seen.private.respelled {
            if observation::is_same(
                &Value::from(accepted.as_str()).into_secret(),
                &pair(&expected[name], &seen.inputs[name]),
            ) {
                seen.inputs.set(name, expected[name].clone());
            }
        }
        for key in
            self.unread_outputs(record).iter().filter(|key| seen.outputs[key].is_null()).cloned().collect::<Vec<_>>()
        {
            seen.mark_missing(&key, Some(MissingValue::NeverGiven));
        }
        // What has drifted no longer has its default, which the next deployment must therefore bring back.
        let still_defaulted = expected[DEFAULTED].texts().filter(|key| seen.inputs[key] == expected[key]);
        let still_defaulted: Value = still_defaulted.map(Value::from).collect();
        seen.inputs.set(DEFAULTED, still_defaulted);
        *record = seen;
        Ok(())
    }

    async fn delete(&self, scope: &Scope<'_>, scripts: Scripts, record: &Record, pass: Pass) -> Result<()> {
        if self.0.id(record).is_none() {
            bail!(
                "its id was never given, so `delete` was not run. Delete the thing by hand, and run: {}",
                scope.forget_command()
            );
        }
        let mut record = self.0.completed(record);
        let check = |record: &Record, missing| refuse(scope, Scripts::DELETE, &scripts.delete, record, missing);
        // An output that no script has given yet is asked of `read` first.
        let is_readable = |each: &MissingInput| {
            each.reason == MissingValue::NeverGiven && fields::find(self.outputs(), &each.key).is_some()
        };
        let mut missing = self.0.missing_values(&record, None);
        missing.retain(|each| !(scripts.read.is_given() && is_readable(each)));
        check(&record, missing)?;
        if pass == Pass::Preview {
            return Ok(());
        }
        if check(&record, self.0.missing_values(&record, None)).is_err() {
            match self.look(scope, &scripts, &mut record, None).await {
                Err(error) if matches!(error.cause(), Cause::Gone) => return Ok(()),
                looked => looked.and_then(|_| check(&record, self.0.missing_values(&record, None)))?,
            }
        }
        let invocation = Invocation::on(&record, Operation::Delete, &scripts.delete);
        self.0.run(scope, invocation, self.0.step_variables(&record, None)).await.map(drop)
    }

    async fn import(&self, scope: &Scope<'_>, lookup: Lookup<'_>, record: &mut Record) -> Result<()> {
        let scripts = Scripts::from_value(&self.0.ty.declared);
        let id = match lookup {
            Lookup::Id(id) if scripts.read.is_given() => id,
            Lookup::Id(_) => bail!("{} has no `read`, so nothing can be imported", scope.schema.token()),
            Lookup::Written(written) => {
                self.take_outputs(scope, written, record);
                return Ok(());
            }
        };
        let keys = self.0.ty.id_keys();
        let parts =
            self.0.split_id(&id.into()).ok_or_else(|| error!("this is no id. Write it as {}", keys.join("/")))?;
        for (key, part) in parts {
            match fields::find(self.inputs(), key) {
                Some(input) => {
                    record.inputs.set(key, input.fit(part, Completeness::Partial).context(|| "this is no id")?)
                }
                None => record.private.id = id.into(),
            }
        }
        if keys.is_empty() {
            record.inputs.set(GENERATED_ID, id);
        }
        // The grants can use the id and the defaults, but the script has only the id, and its parts if it has several.
        let mut sought = if keys.len() > 1 { self.0.with_id_in_place(record) } else { record.clone() };
        fill_defaults(self.inputs(), &mut sought.inputs);
        let withheld = self.inputs().iter().filter(|each| keys.len() == 1 || !self.0.ty.is_in_id(&each.field.name));
        let withheld = variables("INPUT", withheld, &sought.inputs).map(|(name, _)| (name, Value::Null));
        let told = variables("OUTPUT", self.outputs(), &sought.outputs).chain([(ID_VARIABLE.into(), id.into())]);
        let only_id = withheld.chain(told).collect();
        let printed = self.look(scope, &scripts, &mut sought, Some(only_id)).await?;
        printed::take_inputs(scope, &Path::default(), self.inputs(), &printed, &mut record.inputs, true);
        record.outputs = sought.outputs;
        record.private = sought.private;
        self.stamp(record);
        Ok(())
    }
}

/// An input as it was given, with what `read` says of it.
fn pair(given: &Value, real: &Value) -> String {
    Value::List(vec![given.clone(), real.clone()]).to_json(Secrecy::Reveal).to_string()
}

/// Fails if the `script` called `label` names one of the `missing` values.
fn refuse(
    scope: &Scope<'_>,
    label: &str,
    script: &Marked<String>,
    record: &Record,
    missing: Vec<MissingInput>,
) -> Result<()> {
    missing::refuse(scope, label, missing, || ScriptText::of(scope, &record.inputs, script))
}

impl PackageResource {
    fn inputs(&self) -> &[TypedField] {
        &self.0.ty.inputs
    }

    fn outputs(&self) -> &[TypedField] {
        &self.0.ty.outputs
    }

    fn has(&self, key: &str) -> bool {
        !self.0.ty.declared[key].is_null()
    }

    fn set_outputs_unknown(&self, record: &mut Record) {
        self.outputs().iter().for_each(|each| record.outputs.set(&each.field.name, Value::Unknown));
    }

    /// Takes the outputs that a script has written to `WASMCMD_OUTPUT`.
    fn take_result(&self, scope: &Scope<'_>, ran: Ran, record: &mut Record) {
        match ran.result {
            Some(written) if written.as_map().is_some() => self.take_outputs(scope, &written, record),
            Some(written) => scope
                .log
                .warn(format!("WASMCMD_OUTPUT is ignored: it holds {}, and not a JSON object", written.kind_name())),
            None => {}
        }
    }

    fn take_outputs(&self, scope: &Scope<'_>, printed: &Value, record: &mut Record) {
        let mut printed = printed.clone();
        // No script can take the id away.
        if let Some(key) = self.0.id_output().filter(|key| printed[key].is_null() || is_blank(&printed[key])) {
            printed.take(key);
        }
        for misfit in printed::take_outputs(self.outputs(), &printed, record) {
            scope.log.warn(format!("an output has the wrong type, and is left out: {misfit}"));
        }
        scope.log.hide(|secrets| secrets.learn(&record.outputs));
        if let (Some(_), Some(id)) = (self.0.id_output(), self.0.id_in_fields(record)) {
            record.private.id = id.plain().clone();
        }
    }

    /// Runs `read`, with its usual variables or with `own` ones. Takes the outputs, and returns all that it printed.
    async fn look(
        &self,
        scope: &Scope<'_>,
        scripts: &Scripts,
        record: &mut Record,
        own: Option<Value>,
    ) -> Result<Value> {
        refuse(scope, Scripts::READ, &scripts.read, record, self.0.missing_values(record, None))?;
        let variables = own.unwrap_or_else(|| self.0.step_variables(record, None));
        let ran = self.0.run(scope, Invocation::on(record, Operation::Read, &scripts.read), variables).await?;
        let printed = printed::parse(scope, Scripts::READ, &ran.stdout)?;
        self.take_outputs(scope, &printed, record);
        Ok(printed)
    }

    /// Runs `read` after a step, until the thing shows as it was asked for. Many servers take a moment.
    async fn conclude(&self, scope: &Scope<'_>, scripts: &Scripts, record: &mut Record) {
        let mut settling = Settling::new(scope, &record.inputs);
        let mut differing = Vec::new();
        let looked = loop {
            if !scripts.read.is_given() {
                break Ok(());
            }
            let looked = self.look(scope, scripts, record, None).await.map(|printed| {
                let mut real = record.inputs.clone();
                printed::take_inputs(
                    &scope.with_quiet_log(),
                    &Path::default(),
                    self.inputs(),
                    &printed,
                    &mut real,
                    false,
                );
                let names =
                    self.inputs().iter().map(|each| &each.field.name).filter(|name| real[name] != record.inputs[name]);
                differing = names.map(|name| (name.clone(), real[name].clone())).collect();
            });
            let lags = match &looked {
                Ok(()) => !differing.is_empty() || self.absent_output(record).is_some(),
                Err(error) => matches!(error.cause(), Cause::Gone),
            };
            if !lags || self.0.id(record).is_none() || !settling.wait().await {
                break looked;
            }
        };
        match looked {
            Err(error) if matches!(error.cause(), Cause::Gone) => {
                record.private.doubt = Some(Settling::STILL_GONE.into())
            }
            Err(error) => scope.log.warn(format!("the step is recorded, but {error}")),
            Ok(()) => scope.show_held_output(),
        }
        if let (Some(name), None) = (self.absent_output(record), &record.private.doubt) {
            record.private.doubt = Some(format!("no script gave the output `{name}`, which is required"));
        }
        record.private.respelled.clear();
        differing.iter().for_each(|(name, real)| self.note_respelled(scope, record, name, real));
        self.stamp(record);
    }

    fn absent_output(&self, record: &Record) -> Option<&String> {
        let due = self.outputs().iter().filter(|each| each.field.is.required).map(|each| &each.field.name);
        due.filter(|name| !self.0.ty.is_in_id(name)).find(|name| record.outputs[name].is_null())
    }

    /// Reports that the thing has `real` for the input `name`, just after a step. A replace would only lead to the same,
    /// so where that could be the verdict, this is no drift from now on.
    fn note_respelled(&self, scope: &Scope<'_>, record: &mut Record, name: &str, real: &Value) {
        let [given, found] = [&record.inputs[name], real].map(|side| show(&scope.log.mask_value(side)));
        scope.log.warn(format!(
            "`{name}` was given as {given}, and `read` says {found}. If the server only spells it in its own way, \
             the package should give it a `compare`"
        ));
        let is_updated = |each: &TypedField| !each.any(&|field| field.on_change > Some(Action::Update));
        let only_updates = self.has(Scripts::UPDATE)
            && scope.settings(&record.inputs)[Deciding::DIFF].items().is_empty()
            && fields::find(self.inputs(), name).is_some_and(is_updated);
        if !only_updates {
            let accepted = observation::fingerprint(&random_hex(8), &pair(&record.inputs[name], real));
            record.private.respelled.insert(name.into(), accepted);
        }
    }

    /// The outputs that this version may have added since `read` last ran.
    fn unread_outputs(&self, record: &Record) -> Vec<String> {
        let is_new_version = record.private.version.as_str().is_some_and(|version| version != self.0.shared.version);
        if !self.has(Scripts::READ) || record.private.interrupted.is_some() || record.private.version.is_null() {
            return Vec::new();
        }
        let due = self.outputs().iter().map(|each| &each.field).filter(|field| is_new_version || field.is.required);
        let is_unread = |name: &String| {
            record.outputs[name].is_null() && record.why_missing(name).is_none() && !self.0.ty.is_in_id(name)
        };
        due.map(|field| field.name.clone()).filter(is_unread).collect()
    }

    /// Notes the version, and the id in case a later version no longer takes it from the same input.
    fn stamp(&self, record: &mut Record) {
        record.private.version = self.0.shared.version.as_str().into();
        if let Some(id @ (Value::Text(_) | Value::Number(_))) = self.0.id_in_fields(record) {
            record.private.id = id;
        }
    }

    /// Whether `path` is about how to reach the host, and not one of the package's own inputs.
    fn is_access(&self, path: &Path) -> bool {
        self.0.ty.is_remote && RemoteAccess::object().field(path.top()).is_some()
    }

    /// What a change means when no decider speaks for it.
    fn default_for(&self, scope: &Scope<'_>, old: &Record, change: &value::Change) -> Action {
        if self.is_access(&change.path) {
            let moves = |key| change.path == Path::of(RemoteAccess::CONNECTION).key(key);
            let is_known = change.after.as_ref().is_some_and(|after| !after.is_unknown());
            return if is_known && (moves(Login::HOST) || moves(Login::PORT)) { Action::Replace } else { Action::Save };
        }
        let usual = if self.has(Scripts::UPDATE) { Action::Update } else { Action::DeleteThenCreate };
        let action = fields::on_change_at(self.inputs(), &change.path).unwrap_or(usual);
        let was = &old.inputs[change.path.top()];
        let fits = |field: &TypedField| {
            was.forgotten_variable().is_some() || field.fit(was.clone(), Completeness::Partial).is_ok()
        };
        let sides = change.before.as_ref().zip(change.after.as_ref());
        let is_same_shape = sides.is_none_or(|(before, after)| before.kind_name() == after.kind_name());
        if action == Action::Refuse && change.after.as_ref().is_some_and(Value::is_unknown) {
            // A refusal waits for the real value: it would fail every preview.
            return Action::Update;
        }
        if action.replaces() && !is_same_shape && !fields::find(self.inputs(), change.path.top()).is_none_or(fits) {
            scope.log.warn(format!(
                "`{}` has another type than when it was recorded, so the two can't be compared, and a replace could lose the thing. \
                 Decide it with a rule in the package's configuration, such as diff: [{{rules: {{{}: save}}}}]",
                change.path,
                change.path.top()
            ));
            return Action::Refuse;
        }
        action
    }
}
