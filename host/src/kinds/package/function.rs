//! A package's function.

use std::sync::Arc;

use super::context::PackageContext;
use super::manifest::FunctionManifest;
use super::printed;
use crate::inputs::Scripts;
use crate::model::{Context, Declared, Mistake, Result, Value, bail};
use crate::provider::script::{Invocation, Operation};
use crate::provider::{Kind, Pass, Record, Scope, async_trait};

/// A script whose printed object is the answer.
pub struct PackageFunction(pub Arc<PackageContext>);

#[async_trait]
impl Kind for PackageFunction {
    type Inputs = Scripts;

    async fn check(&self, scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
        self.0.check(scope, inputs)
    }

    async fn create(&self, scope: &Scope<'_>, _: Scripts, record: &mut Record, _: Pass) -> Result<()> {
        let FunctionManifest { run, .. } = FunctionManifest::from_value(&self.0.ty.declared);
        let outputs = &self.0.ty.outputs;
        let ran = self.0.run(scope, Invocation::new(Operation::Run, &run, &record.inputs), Value::Null).await?;
        // The answer is its outputs alone.
        record.inputs = Value::empty_map();
        if outputs.is_empty() {
            return Ok(());
        }
        let printed = printed::parse(scope, FunctionManifest::RUN, &ran.stdout)?;
        if let Some(misfit) = printed::take_outputs(outputs, &printed, record).pop() {
            return Err(misfit).context(|| "`run` printed an output of the wrong type");
        }
        match outputs.iter().find(|each| each.field.is.required && record.outputs[&each.field.name].is_null()) {
            Some(missing) => bail!("`run` didn't print the required output `{}`", missing.field.name),
            None => Ok(()),
        }
    }
}
