//! Call: runs a function, of which nothing is recorded.

use super::kind::Pass;
use super::record::Record;
use super::scope::{Scope, secrets};
use super::{Provider, Resource, script};
use crate::exec::{Sink, Stdin};
use crate::model::{Result, Value};

pub struct RunRequest<'a> {
    /// The function's checked arguments, which say what the program may touch.
    pub arguments: &'a Value,
    pub argv: Vec<String>,
    pub stdin: Stdin,
}

impl Provider {
    /// Calls a function with its checked `arguments`. The answer is the record's inputs and outputs.
    pub async fn call(&self, function: &Resource, arguments: &Value) -> Result<Record> {
        tracing::debug!(resource = function.subject.name, "call");
        let scope = &Scope::new(self, function);
        secrets::hide(scope, arguments);
        let mut answer = scope.ty.new_record(arguments);
        scope.kind.create(scope, &mut answer, Pass::Real).await.map_err(|error| scope.mask(error))?;
        scope.complete(&mut answer);
        Ok(Record { private: Default::default(), ..answer })
    }

    /// Runs a program, and passes its streams to `sink` untouched.
    pub async fn run(
        &self,
        function: &Resource,
        request: RunRequest<'_>,
        sink: &mut impl Sink,
    ) -> Result<script::Finished> {
        let scope = &Scope::new(self, function);
        let inputs = scope.ty.recorded_inputs(request.arguments);
        secrets::hide(scope, &inputs);
        script::run_program(scope, &inputs, request.argv, request.stdin, sink).await.map_err(|error| scope.mask(error))
    }
}
