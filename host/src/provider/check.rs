//! Check: completes a resource's inputs, and finds every mistake before anything runs.

use std::sync::Arc;

use super::plan::deciders;
use super::scope::naming::{NameSource, fill_name};
use super::scope::{Scope, defaults, grants, injection, secrets};
use super::{Provider, Resource};
use crate::inputs::{Comparing, DeciderInput, Deciding, Observations, Running, SecretOutputs, Stability};
use crate::model::schema::{Completeness, Declared, Object, Role, conform_among};
use crate::model::{Mistake, Path, Value, suggest};

#[derive(Default)]
pub struct CheckRequest {
    /// As the program gives them.
    pub inputs: Value,
    /// Where a generated name comes from.
    pub name: NameSource,
    /// Whether a step that has yet to run may write this resource's local files.
    pub files_may_come: bool,
}

impl Provider {
    /// The inputs as they will be used, or the mistakes in them.
    pub async fn check(&self, resource: &Resource, request: CheckRequest) -> Result<Value, Vec<Mistake>> {
        tracing::debug!(resource = resource.subject.name, "check");
        let scope = &Scope { files_may_come: request.files_may_come, ..Scope::new(self, resource) };
        let mask = |Mistake { path, error }| Mistake { path, error: scope.mask(error) };
        let object = &scope.schema.inputs;
        let mut inputs = defaults::as_given(object, request.inputs);
        defaults::merge(object, &mut inputs, scope.defaults());
        let mistakes = conform_among(object, &self.siblings_of(resource), &mut inputs, Completeness::Whole);
        secrets::hide(scope, &inputs);
        if !mistakes.is_empty() {
            return Err(mistakes.into_iter().map(mask).collect());
        }
        check_meaning(scope, &mut inputs, &request.name).await.map_err(|mistake| vec![mask(mistake)])?;
        secrets::mark_computed(scope, &mut inputs);
        Ok(inputs)
    }

    /// The inputs of the types that were configured along with this one. A key of theirs suggests a wrong `type`.
    fn siblings_of(&self, resource: &Resource) -> Vec<&Object> {
        let all = || self.config.types.with_role(Role::Resource);
        let is_among_them = all().any(|ty| Arc::ptr_eq(ty, &resource.ty));
        if is_among_them { all().map(|ty| &*ty.schema.inputs).collect() } else { Vec::new() }
    }
}

/// The checks that need well-typed inputs. They stop at the first mistake.
async fn check_meaning(scope: &Scope<'_>, inputs: &mut Value, name: &NameSource) -> Result<(), Mistake> {
    fill_name(scope.schema, inputs, &scope.subject.name, name)?;
    scope.kind.check(scope, inputs).await?;
    grants::check(scope, &scope.ty.recorded_inputs(inputs)).await?;
    injection::check(scope, &scope.ty.recorded_inputs(inputs))?;
    check_output_paths(scope, inputs)?;
    if scope.schema.declares(Deciding::DIFF) {
        warn_of_idle_rules(scope, inputs);
    }
    if scope.schema.role == Role::Resource {
        // Loading the plugins now finds a broken one before it is needed.
        deciders::load(scope, inputs, None).await?;
    }
    Ok(())
}

fn check_output_paths(scope: &Scope<'_>, inputs: &Value) -> Result<(), Mistake> {
    let outputs = || scope.schema.outputs.iter().map(|field| field.name.as_str());
    for key in
        [Stability::STABLE_OUTPUTS, SecretOutputs::SECRET_OUTPUTS].into_iter().filter(|key| scope.schema.declares(key))
    {
        let mut paths = inputs[key].texts().filter_map(|path| path.parse::<Path>().ok());
        if let Some(path) = paths.find(|path| !outputs().any(|name| name == path.top())) {
            let fix = suggest(path.top(), outputs());
            return Err(Mistake::at(
                key,
                format!("`{path}` is not an output, or a path in one such as result.id. {fix}"),
            ));
        }
    }
    Ok(())
}

/// Warns of a rule that names no input, since a typo turns the replace that was meant into an
/// update. The provider's rules are left alone: they serve every kind of resource.
fn warn_of_idle_rules(scope: &Scope<'_>, inputs: &Value) {
    let keys = || scope.schema.inputs.keys().chain([Observations::OBSERVED]);
    let own = inputs[Deciding::DIFF].items().iter().filter(|item| !DeciderInput::is_inherited(item));
    let rules = own.flat_map(|item| DeciderInput::from_value(item).rules.unwrap_or_default().into_keys());
    for pattern in rules.chain(inputs[Comparing::COMPARE].entries().map(|(pattern, _)| pattern.clone())) {
        let path: Path = pattern.parse().unwrap_or_default();
        if path.top().is_empty() || keys().any(|key| key == path.top()) {
            continue;
        }
        let is_variable = !inputs[Running::ENVIRONMENT][&pattern].is_null();
        let fix =
            if is_variable { format!("Did you mean `environment.{pattern}`?") } else { suggest(path.top(), keys()) };
        scope.log.warn(format!("the rule `{pattern}` never matches: `{}` is not an input. {fix}", path.top()));
    }
}
