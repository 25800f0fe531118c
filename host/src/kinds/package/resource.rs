//! A package's resource: which script runs at each step, and what is recorded of it.

use super::context::PackageContext;
use super::manifest::ResourceManifest;
use super::manifest::fields::{self, TypedField, fill_defaults};
use super::manifest::template::spell;
use super::manifest::types::{ADOPTED, DEFAULTED, ID, VERSION};
use super::recorded::is_blank;
use super::variables::{ID_VARIABLE, variables};
use super::{printed, upgrade};
use crate::decide::{Action, ClassifiedChange, Verdict, Visibility};
use crate::inputs::{Login, RemoteAccess};
use crate::kinds::{Watching, hash_watched};
use crate::model::error::{Cause, Context, Mistake, Result, bail, error};
use crate::model::schema::{Completeness, Declared, Marked, Schema};
use crate::model::value::{self, Path, Value};
use crate::provider::script::missing::{self, MissingInput, MissingValue};
use crate::provider::script::{Invocation, Operation, WrittenId};
use crate::provider::{
    DeleteTarget, Framing, GENERATED_ID, Kind, LifeStage, Pass, Record, Scope, ScriptText, async_trait,
};

/// One type of resource in a configured package.
pub struct PackageResource {
    frame: PackageContext,
    declared: ResourceManifest,
}

impl PackageResource {
    /// The resource that `frame` surrounds.
    pub fn new(frame: PackageContext) -> PackageResource {
        PackageResource { declared: ResourceManifest::from_value(&frame.ty.declared), frame }
    }

    fn inputs(&self) -> &[TypedField] {
        &self.frame.ty.inputs
    }

    fn outputs(&self) -> &[TypedField] {
        &self.frame.ty.outputs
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

    /// Fails if `delete` names a value that `record` lacks.
    fn check_values(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        Self::refuse(
            scope,
            ResourceManifest::DELETE,
            &self.declared.delete,
            record,
            self.frame.missing_values(record, None),
        )
    }

    /// Runs a script that changes the thing, and takes the outputs that it wrote.
    async fn change(&self, scope: &Scope<'_>, invocation: Invocation<'_>, record: &Record) -> Result<Value> {
        let (ran, mut outputs) = (
            self.frame.run(scope, invocation, self.frame.step_variables(record, invocation.old)).await?,
            record.outputs.clone(),
        );
        match ran.result {
            Some(written) if written.as_map().is_some() => self.take_outputs(scope, &written, &mut outputs),
            Some(written) => scope
                .log
                .warn(format!("WASMCMD_OUTPUT is ignored: it holds {}, and not a JSON object", written.kind_name())),
            None => {}
        }
        Ok(outputs)
    }

    fn take_outputs(&self, scope: &Scope<'_>, printed: &Value, outputs: &mut Value) {
        let mut printed = printed.clone();
        // No script can take the id away.
        if let Some(key) = self.frame.id_output().filter(|key| printed[key].is_null() || is_blank(&printed[key])) {
            printed.take(key);
        }
        for misfit in printed::take_outputs(self.outputs(), &printed, outputs) {
            scope.log.warn(format!("an output has the wrong type, and is left out: {misfit}"));
        }
        scope.log.hide(|secrets| secrets.learn(outputs));
        if let Some(id) = self.declared.id.as_ref().map(|key| &outputs[key]).filter(|id| !id.is_null()) {
            // The output may come to count as a secret, which the command line doesn't store.
            outputs.set(ID, id.plain().clone());
        }
    }

    /// Runs `read`, takes the outputs, and returns all that it printed.
    async fn look(&self, scope: &Scope<'_>, record: &mut Record, step_variables: Value) -> Result<Value> {
        Self::refuse(
            scope,
            ResourceManifest::READ,
            &self.declared.read,
            record,
            self.frame.missing_values(record, None),
        )?;
        let ran =
            self.frame.run(scope, Invocation::on(record, Operation::Read, &self.declared.read), step_variables).await?;
        let printed = printed::parse(ResourceManifest::READ, &ran.stdout)?;
        self.take_outputs(scope, &printed, &mut record.outputs);
        Ok(printed)
    }

    /// Completes the record of a step that has succeeded.
    async fn conclude(&self, scope: &Scope<'_>, record: &mut Record) {
        if self.declared.read.is_given() {
            match self.look(scope, record, self.frame.step_variables(record, None)).await {
                Err(error) if matches!(error.cause(), Cause::Gone) => {
                    scope.log.warn(format!("{error}, just after it was made"))
                }
                Err(error) => scope.log.warn(format!("the step is recorded, but {error}")),
                Ok(_) => scope.show_held_output(),
            }
        } else {
            scope.show_held_output();
        }
        let is_due = |each: &&TypedField| each.field.is.required && Some(&each.field.name) != self.declared.id.as_ref();
        for missing in self.outputs().iter().filter(is_due).filter(|each| record.outputs[&each.field.name].is_null()) {
            scope.log.warn(format!("the step is recorded, but no script gave the output `{}`", missing.field.name));
        }
        record.outputs.take(ADOPTED);
        self.stamp(record);
    }

    /// Notes the version, and the id in case a later version no longer takes it from the same input.
    fn stamp(&self, record: &mut Record) {
        record.outputs.set(VERSION, self.frame.shared.version.as_str());
        if let id @ (Value::Text(_) | Value::Number(_)) = self.frame.id_among(&record.inputs) {
            record.outputs.set(ID, id.clone());
        }
    }

    fn is_stable(&self, output: &TypedField) -> bool {
        output.is_stable || Some(&output.field.name) == self.declared.id.as_ref()
    }

    /// The scripts that a verdict runs, in order, each with its label.
    fn chosen_updates(
        &self,
        old: &Record,
        record: &Record,
        verdict: &Verdict,
    ) -> Result<Vec<(String, &Marked<String>)>> {
        let named = verdict
            .named_updates
            .iter()
            .filter_map(|name| Some((format!("updates.{name}"), self.declared.named.updates.expose().get(name)?)));
        let general =
            Some((ResourceManifest::UPDATE.to_string(), &self.declared.update)).filter(|_| verdict.general_update);
        let is_changed = |change: &value::Change| !change.path.top().starts_with("__") && !self.is_access(&change.path);
        let lacks_script = general.as_ref().is_some_and(|(_, script)| !script.is_given());
        if lacks_script
            && verdict.named_updates.is_empty()
            && value::changes(&old.inputs, &record.inputs).iter().any(is_changed)
        {
            bail!(
                "the verdict is `update`, and this type has no `update` script, so nothing was run\n{}",
                verdict.explain()
            );
        }
        Ok(named.chain(general.filter(|_| !lacks_script)).collect())
    }

    /// Whether `path` is about how to reach the host, and not one of the package's own inputs.
    fn is_access(&self, path: &Path) -> bool {
        self.frame.ty.is_remote && RemoteAccess::object().field(path.top()).is_some()
    }

    /// What a change means when no decider speaks for it.
    fn default_for(&self, scope: &Scope<'_>, old: &Record, change: &value::Change) -> Action {
        if self.is_access(&change.path) {
            let moves = |key| change.path == Path::of(RemoteAccess::CONNECTION).key(key);
            let is_known = change.after.as_ref().is_some_and(|after| !after.is_unknown());
            return if is_known && (moves(Login::HOST) || moves(Login::PORT)) { Action::Replace } else { Action::Save };
        }
        let usual = if self.declared.update.is_given() { Action::Update } else { Action::DeleteThenCreate };
        let action = fields::on_change_at(self.inputs(), &change.path).unwrap_or(usual);
        let was = &old.inputs[change.path.top()];
        let fits = |field: &TypedField| {
            was.forgotten_variable().is_some() || field.fit(was.clone(), Completeness::Partial).is_ok()
        };
        let is_same_shape = change
            .before
            .as_ref()
            .zip(change.after.as_ref())
            .is_none_or(|(before, after)| before.kind_name() == after.kind_name());
        match action {
            // A refusal waits for the real value: it would fail every preview.
            Action::Refuse if change.after.as_ref().is_some_and(Value::is_unknown) => Action::Update,
            // What `read` couldn't tell at an import is no evidence of a change.
            _ if action >= Action::Replace && was.is_null() && old.outputs[ADOPTED].is_true() => Action::Save,
            _ if action.replaces()
                && !is_same_shape
                && !fields::find(self.inputs(), change.path.top()).is_none_or(fits) =>
            {
                scope.log.warn(format!(
                    "`{}` has another type than when it was recorded, so the two can't be compared, and a replace could lose the thing. \
                     Decide it with a rule in the package's configuration, such as diff: [{{rules: {{{}: save}}}}]",
                    change.path,
                    change.path.top()
                ));
                Action::Refuse
            }
            _ => action,
        }
    }
}

#[async_trait]
impl Kind for PackageResource {
    fn schema(&self) -> Schema {
        self.frame.ty.schema.clone()
    }

    fn frame(&self) -> Option<&dyn Framing> {
        Some(&self.frame)
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        self.frame.check(scope, inputs)?;
        if let Some(id) = self.frame.id_input().filter(|_| is_blank(self.frame.id_among(inputs))) {
            let reason =
                "this is the id, and it is empty, so `delete` could take all that holds the thing. Give it a value";
            return Err(Mistake::at(&id.field.name, reason));
        }
        if self.declared.watch.is_given() {
            let Watching { watch, .. } = scope.read(inputs);
            inputs.set(
                Watching::FILES,
                hash_watched(scope, &watch, &scope.read(inputs)).await.map_err(|error| error.at(""))?,
            );
        }
        Ok(())
    }

    async fn create(&self, scope: &Scope<'_>, record: &mut Record, pass: Pass) -> Result<()> {
        if pass == Pass::Preview {
            self.outputs().iter().for_each(|each| record.outputs.set(&each.field.name, Value::Unknown));
            return Ok(());
        }
        let id = self.frame.id_output().map_or(WrittenId::None, WrittenId::At);
        let invocation = Invocation { id, ..Invocation::new(Operation::Create, &self.declared.create, &record.inputs) };
        record.outputs = self.change(scope, invocation, record).await?;
        self.conclude(scope, record).await;
        match self.frame.id_output().filter(|_| self.frame.id(record).is_none()) {
            None => Ok(()),
            Some(key) => Err(error!(
                "`create` has run, but gave no `{key}`, or an empty one. That is the id, without which the thing can't be \
                 found again. Have `create` write it to the file $WASMCMD_OUTPUT"
            )
            .partway()),
        }
    }

    async fn update(
        &self,
        scope: &Scope<'_>,
        old: &Record,
        record: &mut Record,
        verdict: &Verdict,
        pass: Pass,
    ) -> Result<()> {
        let updates = self.chosen_updates(old, record, verdict)?;
        if pass == Pass::Preview {
            self.outputs()
                .iter()
                .filter(|each| !self.is_stable(each))
                .for_each(|each| record.outputs.set(&each.field.name, Value::Unknown));
            return Ok(());
        }
        for (label, script) in &updates {
            Self::refuse(scope, label, script, record, self.frame.missing_values(record, Some(old)))?;
        }
        for (position, (label, script)) in updates.iter().enumerate() {
            let invocation = Invocation {
                label,
                old: Some(old),
                verdict: Some(verdict),
                ..Invocation::new(Operation::Update, script, &record.inputs)
            };
            let changed = self.change(scope, invocation, record).await;
            record.outputs = changed.map_err(|error| if position > 0 { error.partway() } else { error })?;
        }
        self.conclude(scope, record).await;
        let has_moved = |name: &&String| {
            !old.outputs[name].is_null() && !value::changes(&old.outputs[name], &record.outputs[name]).is_empty()
        };
        for name in self.outputs().iter().filter(|each| each.is_stable).map(|each| &each.field.name).filter(has_moved) {
            scope.log.warn(format!("the output `{name}` is `stable`, and this update changed it"));
        }
        Ok(())
    }

    async fn read(&self, scope: &Scope<'_>, record: &mut Record) -> Result<()> {
        if !self.declared.read.is_given() {
            return Ok(());
        }
        let mut seen = self.frame.completed(record);
        let step_variables = self.frame.step_variables(&seen, None);
        let (printed, expected) = (self.look(scope, &mut seen, step_variables).await?, seen.inputs.clone());
        printed::take_inputs(scope, self.inputs(), &printed, &mut seen.inputs, false);
        // What has drifted no longer has its default, which the next deployment must therefore bring back.
        let still_defaulted = expected[DEFAULTED].texts().filter(|key| seen.inputs[key] == expected[key]);
        let still_defaulted: Value = still_defaulted.map(Value::from).collect();
        seen.inputs.set(DEFAULTED, still_defaulted);
        *record = seen;
        Ok(())
    }

    fn can_tell_existence(&self, record: &Record) -> bool {
        self.declared.read.is_given() && self.frame.id(record).is_some()
    }

    fn id_of(&self, record: &Record) -> Option<String> {
        self.frame.id(record).filter(|id| !id.is_secret()).map(spell)
    }

    fn delete_target(&self, scope: &Scope<'_>, record: &Record) -> DeleteTarget {
        let delete = ScriptText::of(scope, &record.inputs, &self.declared.delete);
        self.frame.delete_target(&delete, record, self.declared.update.is_given())
    }

    fn take_written(&self, scope: &Scope<'_>, written: &Value, record: &mut Record) {
        self.take_outputs(scope, written, &mut record.outputs);
    }

    fn has_update(&self, _: &Value) -> bool {
        self.declared.update.is_given()
    }

    fn scripts(&self, inputs: &Value, stage: LifeStage<'_>) -> Vec<(String, Marked<String>)> {
        let mut chosen = match stage {
            LifeStage::Create => vec![(ResourceManifest::CREATE.into(), &self.declared.create)],
            LifeStage::Update { old, verdict } => {
                self.chosen_updates(old, &Record::new(inputs.clone()), verdict).unwrap_or_default()
            }
            LifeStage::Delete => return vec![(ResourceManifest::DELETE.into(), self.declared.delete.clone())],
        };
        chosen.push((ResourceManifest::READ.into(), &self.declared.read));
        chosen.into_iter().map(|(label, script)| (label, script.clone())).collect()
    }

    fn reads_local_files(&self, _: &Value) -> bool {
        self.declared.watch.is_given()
    }

    fn has_delete(&self, _: &Record) -> bool {
        self.declared.delete.is_given()
    }

    fn check_delete(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        if self.frame.id(record).is_none() {
            bail!(
                "its id was never given, so `delete` was not run. Delete the thing by hand, and run: {}",
                scope.forget_command()
            );
        }
        let record = self.frame.completed(record);
        let mut missing = self.frame.missing_values(&record, None);
        // `read` is asked for those first.
        let is_readable = |each: &MissingInput| {
            each.reason == MissingValue::NeverGiven && fields::find(self.outputs(), &each.key).is_some()
        };
        missing.retain(|each| !(self.declared.read.is_given() && is_readable(each)));
        Self::refuse(scope, ResourceManifest::DELETE, &self.declared.delete, &record, missing)
    }

    async fn delete(&self, scope: &Scope<'_>, record: &Record) -> Result<()> {
        self.check_delete(scope, record)?;
        let mut record = self.frame.completed(record);
        if self.check_values(scope, &record).is_err() {
            let step_variables = self.frame.step_variables(&record, None);
            match self.look(scope, &mut record, step_variables).await {
                Err(error) if matches!(error.cause(), Cause::Gone) => return Ok(()),
                looked => looked.and_then(|_| self.check_values(scope, &record))?,
            }
        }
        let invocation = Invocation::on(&record, Operation::Delete, &self.declared.delete);
        self.frame.run(scope, invocation, self.frame.step_variables(&record, None)).await.map(drop)
    }

    fn reconcile(&self, old: &Record, inputs: &Value) -> Option<(Record, Value)> {
        let (mut old, mut inputs) = (self.frame.with_id_in_place(old), inputs.clone());
        upgrade::reconcile(self.inputs(), &mut old.inputs, &mut inputs);
        // Where an earlier version took the id from a field, the thing keeps it.
        if let Some(id) = self.frame.id(&old).filter(|_| self.declared.id.is_none()) {
            inputs.set(GENERATED_ID, spell(id));
        }
        Some((old, inputs))
    }

    fn weigh(&self, scope: &Scope<'_>, old: &Record, changes: &mut Vec<ClassifiedChange>) {
        changes.retain(|each| !each.change.path.top().starts_with("__"));
        for each in changes.iter_mut().filter(|each| each.visibility == Visibility::Ordinary) {
            each.default = self.default_for(scope, old, &each.change);
        }
    }

    fn import(&self) -> Record {
        Record::new(Value::empty_map())
    }

    async fn find(&self, scope: &Scope<'_>, id: &str, record: &mut Record) -> Result<()> {
        if !self.declared.read.is_given() {
            bail!("{} has no `read`, so nothing can be imported", self.frame.ty.schema.token());
        }
        match self.declared.id.as_deref().map(|key| fields::find(self.inputs(), key)) {
            Some(Some(input)) => record
                .inputs
                .set(&input.field.name, input.fit(id.into(), Completeness::Partial).context(|| "this is no id")?),
            Some(None) => record.outputs.set(ID, id),
            None => record.inputs.set(GENERATED_ID, id),
        }
        // The grants can use the id and the defaults, but the script has only the id.
        let mut sought = record.clone();
        fill_defaults(self.inputs(), &mut sought.inputs);
        let withheld = variables("INPUT", self.frame.own_inputs(&sought.inputs)).map(|(name, _)| (name, Value::Null));
        let only_id = withheld.chain([(ID_VARIABLE.into(), id.into())]).collect();
        let printed = self.look(scope, &mut sought, only_id).await?;
        printed::take_inputs(scope, self.inputs(), &printed, &mut record.inputs, true);
        record.outputs = sought.outputs;
        record.outputs.set(ADOPTED, true);
        self.stamp(record);
        Ok(())
    }
}
