//! A package's function.

use super::context::PackageContext;
use super::manifest::FunctionManifest;
use super::printed;
use crate::model::error::{Context, Mistake, Result, bail};
use crate::model::schema::{Declared, Schema};
use crate::model::value::Value;
use crate::provider::script::{Invocation, Operation};
use crate::provider::{Framing, Kind, Pass, Record, Scope, async_trait};

/// A script whose printed object is the answer.
pub struct PackageFunction(pub PackageContext);

#[async_trait]
impl Kind for PackageFunction {
    fn schema(&self) -> Schema {
        self.0.ty.schema.clone()
    }

    fn frame(&self) -> Option<&dyn Framing> {
        Some(&self.0)
    }

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        self.0.check(scope, inputs)
    }

    async fn create(&self, scope: &Scope<'_>, record: &mut Record, _: Pass) -> Result<()> {
        let (FunctionManifest { run, .. }, outputs) =
            (FunctionManifest::from_value(&self.0.ty.declared), &self.0.ty.outputs);
        let ran = self.0.run(scope, Invocation::new(Operation::Run, &run, &record.inputs), Value::Null).await?;
        // The answer is its outputs alone.
        record.inputs = Value::empty_map();
        if outputs.is_empty() {
            return Ok(());
        }
        let printed = printed::parse(FunctionManifest::RUN, &ran.stdout)?;
        if let Some(misfit) = printed::take_outputs(outputs, &printed, &mut record.outputs).pop() {
            return Err(misfit).context(|| "`run` printed an output of the wrong type");
        }
        match outputs.iter().find(|each| each.field.is.required && record.outputs[&each.field.name].is_null()) {
            Some(missing) => bail!("`run` didn't print the required output `{}`", missing.field.name),
            None => Ok(()),
        }
    }
}
