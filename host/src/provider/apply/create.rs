//! The steps of a [`Resource`] that takes another's place.
//!
//! The command line has both records at hand. Pulumi shows the old one only to Diff, and hides it once it is replaced.
//! So a [`Predecessor`] carries it from Diff to Create, and a replacement's record keeps a summary of it.

use crate::decide::{Action, Verdict};
use crate::inputs::Naming;
use crate::model::digest::sha256;
use crate::model::error::{Error, Result};
use crate::model::schema::comparable;
use crate::model::value::{self, Secrecy, Value};
use crate::provider::identify::{self, Arrival};
use crate::provider::identity::Identity;
use crate::provider::kind::Pass;
use crate::provider::live::{LiveResource, Tense};
use crate::provider::plan::order::{self, Order, Precheck, Thing};
use crate::provider::record::Record;
use crate::provider::record::interrupted::Interrupted;
use crate::provider::recovery::{self, Deleted, Existence};
use crate::provider::resource::Resource;
use crate::provider::scope::naming::{generated_name, without_generated_name};
use crate::provider::scope::{grants, naming};

/// The keys of a summary: a digest of the inputs, the generated name, and the outputs.
const INPUTS: &str = "inputs";
const NAME: &str = "name";
const OUTPUTS: &str = "outputs";

/// What a replacement needs to know of the resource that it replaces.
pub struct Predecessor {
    identity: Identity,
    /// Its own summary, for the replacement's record.
    summary: Value,
    /// The summary of the thing that it replaced in its time.
    earlier: Value,
    /// Whether the guards have been asked about the replace.
    is_cleared: bool,
}

impl Resource<'_> {
    /// The identity of a recorded thing.
    pub fn identity(&self, record: &Record) -> Identity {
        identify::identity(&self.scope, self.kind, record)
    }

    /// The identity of the thing that the checked `inputs` would make.
    pub fn identity_of_new(&self, inputs: &Value) -> Identity {
        self.identity(&self.new_record(inputs))
    }

    /// How the thing of `old`, which may be of another kind, makes way for one with these checked `inputs`.
    pub async fn order_after(&self, old: &Resource<'_>, record: &Record, inputs: &Value) -> Order {
        let new = self.new_record(inputs);
        Box::pin(order::of_replace(old.thing(record), self.thing(&new))).await
    }

    /// Carries out the `precheck` of an [`Order`]. `old_name` is the resource that makes way.
    pub async fn check_vacant(&self, inputs: &Value, precheck: Precheck, old_name: &str, pass: Pass) -> Result<()> {
        let wanted = Record { unsettled: None, ..self.doubt_of_create(inputs) };
        self.step("read", &[inputs], Box::pin(order::check_vacant(self.thing(&wanted), precheck, old_name, pass))).await
    }

    /// Says that the resource stays in the state as `record`, though this deployment may not diff it.
    pub fn keep(&self, record: &Record) -> Result<()> {
        identify::note_live(&self.scope, self.kind, record, Tense::Recorded, Arrival::KeptReplacement)
    }

    /// What to remember of `old`, in case it is replaced. `inputs` are the checked ones of its diff.
    pub fn predecessor(&self, old: &Record, inputs: &Value, verdict: &Verdict) -> Predecessor {
        let name = generated_name(inputs).filter(|name| naming::name_in(&old.inputs).plain() == name.plain());
        let outputs = self.kind.can_tell_existence(old).then(|| old.declared_outputs(self.schema()));
        let summary = Value::from_iter([
            (INPUTS, self.inputs_digest(&old.inputs, name.is_some())),
            (NAME, name.cloned().unwrap_or_default()),
            (OUTPUTS, outputs.unwrap_or_default()),
        ]);
        let is_cleared = verdict.action >= Action::Replace;
        Predecessor { identity: self.identity(old), summary, earlier: old.replaced.clone(), is_cleared }
    }

    /// The last moment before Pulumi may delete the old thing, which is `None` if no Diff has shown it. Fails if the
    /// replacement couldn't be made. If the replace undoes an earlier one, gives `inputs` the name of that time.
    pub async fn prepare_replacement(&self, old: Option<&Predecessor>, inputs: &mut Value) -> Result<()> {
        if old.is_some_and(|old| !old.is_cleared) && !inputs.has_unknown() {
            self.refusal_of_create(inputs).await?.iter().try_for_each(Verdict::unless_refused)?;
        }
        match self.reverted_to(old, inputs) {
            Some(earlier) if earlier[NAME].is_null() => {}
            Some(earlier) => naming::rename(inputs, earlier[NAME].clone()),
            None => self.check_vacant_for(old, inputs, Pass::Preview).await?,
        }
        Ok(())
    }

    /// Makes a replacement. If that undoes a replace whose old thing is still there, that is the resource again.
    /// `is_standing` is whether the thing of `old` has yet to be deleted.
    pub async fn create_replacement(
        &self,
        old: Option<&Predecessor>,
        is_standing: bool,
        inputs: &Value,
        pass: Pass,
    ) -> Result<Record> {
        let restored = match self.reverted_to(old, inputs) {
            _ if pass == Pass::Preview => None,
            Some(earlier) => self.step("read", &[inputs, &earlier[OUTPUTS]], self.restore(earlier, inputs)).await?,
            None if is_standing => self.check_vacant_for(old, inputs, pass).await.map(|()| None)?,
            None => None,
        };
        let mut record = match restored {
            Some(record) => record,
            None => self.create(inputs, pass).await?,
        };
        if let Some(old) = old.filter(|_| is_standing) {
            record.replaced = old.summary.clone();
        }
        Ok(record)
    }

    /// Deletes what the create of a replacement `left` when it ended in `error`, since Pulumi can't record that beside
    /// the `old` thing. Returns the error, with what the user must still do.
    pub async fn clear_away(&self, old: Option<&Predecessor>, left: &Record, error: Error) -> Error {
        let is_ours = left.unsettled == Some(Interrupted::FailedCreate);
        let is_safe = match old {
            Some(old) => self.keep_predecessor(old).is_ok(),
            None => !self.identity(left).has_output_id(),
        };
        if is_ours && is_safe && self.delete(left, None, &|_, _| None).await.is_ok_and(|end| end != Deleted::Unknown) {
            return error;
        }
        let name = self.id_of(left).or_else(|| left.inputs[Naming::NAME].to_text()).unwrap_or("the new thing".into());
        self.mask(error.advise(format!(
            "It can't be known whether {name} was made. The old thing is kept; look for the new one by hand"
        )))
    }

    fn keep_predecessor(&self, old: &Predecessor) -> Result<()> {
        let (name, identity) = (self.scope.subject.name.clone(), old.identity.clone());
        let resource = LiveResource {
            name,
            identity,
            is_new: false,
            existed: None,
            record: None,
            package: None,
            paths: Vec::new(),
        };
        self.scope.services.live.set(&self.scope.address, Tense::Recorded, Some(resource))
    }

    async fn check_vacant_for(&self, old: Option<&Predecessor>, inputs: &Value, pass: Pass) -> Result<()> {
        let precheck = order::precheck(old.map(|old| &old.identity), self.thing(&self.new_record(inputs)));
        self.check_vacant(inputs, precheck, &self.scope.subject.name, pass).await
    }

    /// The summary of the thing that `old` replaced, if that had these `inputs`.
    fn reverted_to<'p>(&self, old: Option<&'p Predecessor>, inputs: &Value) -> Option<&'p Value> {
        let earlier = &old?.earlier;
        let is_generated = generated_name(inputs).is_some();
        let is_revert = !earlier.is_null()
            && is_generated != earlier[NAME].is_null()
            && earlier[INPUTS].plain() == self.inputs_digest(inputs, is_generated).plain();
        is_revert.then_some(earlier)
    }

    /// The record of the `earlier` thing, if `read` finds it.
    async fn restore(&self, earlier: &Value, inputs: &Value) -> Result<Option<Record>> {
        if earlier[OUTPUTS].is_null() {
            return Ok(None);
        }
        let sought = Record { outputs: earlier[OUTPUTS].clone(), ..self.new_record(inputs) };
        let Existence::Present(found) = recovery::look(&self.scope.with_quiet_log(), self.kind, &sought).await? else {
            return Ok(None);
        };
        self.log().info("the thing that an earlier deployment replaced is still there, so it is the resource again");
        let mut found = Record { existed: true, ..*found };
        crate::provider::scope::secrets::mark_derived(&self.scope, &mut found);
        identify::note_live(&self.scope, self.kind, &found, Tense::Recorded, Arrival::Created(Some(true)))?;
        Ok(Some(found))
    }

    /// A digest of the inputs that say what the thing is. It is secret if one of them is, which could be guessed.
    fn inputs_digest(&self, inputs: &Value, has_generated_name: bool) -> Value {
        let (object, mut inputs) = (&self.schema().inputs, grants::in_force(&self.scope, inputs));
        if has_generated_name {
            inputs = without_generated_name(inputs, self.schema());
        }
        let leaves = value::changes(&Value::empty_map(), &comparable(object, &inputs).without_hidden());
        let leaves = leaves.into_iter().filter(|leaf| !object.is_bookkeeping(&leaf.path));
        let all: Value = leaves.map(|leaf| (leaf.path.to_string(), leaf.after.unwrap_or_default())).collect();
        Value::from(sha256(all.to_json(Secrecy::Reveal).to_string())).secret_if(all.has_secret())
    }

    fn thing<'t>(&'t self, record: &'t Record) -> Thing<'t> {
        Thing { scope: &self.scope, kind: self.kind, record }
    }
}
