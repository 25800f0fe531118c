//! Check: completes a resource's inputs, and finds every mistake before anything runs.

use super::kind::Kind;
use super::plan::deciders;
use super::scope::Scope;
use super::scope::naming::{NameSource, fill_name};
use super::scope::{defaults, grants, secrets};
use crate::inputs::{DeciderInput, Deciding, Observations, Running, SecretOutputs, Stability};
use crate::model::error::{Mistake, suggest};
use crate::model::schema::{Completeness, Declared, Object, Role, conform_among};
use crate::model::value::{Path, Value};

/// The inputs as they will be used. `siblings` are the inputs of the other kinds of resource.
pub async fn check(
    scope: &Scope<'_>,
    kind: &dyn Kind,
    siblings: &[&Object],
    given: Value,
    name: &NameSource,
) -> Result<Value, Vec<Mistake>> {
    let object = &scope.schema.inputs;
    let mut inputs = defaults::as_given(object, given);
    defaults::merge(object, &mut inputs, scope.defaults());
    let mistakes = conform_among(object, siblings, &mut inputs, Completeness::Whole);
    secrets::hide(scope, &inputs);
    if !mistakes.is_empty() {
        return Err(mistakes);
    }
    check_meaning(scope, kind, &mut inputs, name).await.map_err(|mistake| vec![mistake])?;
    secrets::mark_computed(scope, &mut inputs);
    Ok(inputs)
}

/// The checks that need well-typed inputs. They stop at the first mistake.
async fn check_meaning(
    scope: &Scope<'_>,
    kind: &dyn Kind,
    inputs: &mut Value,
    name: &NameSource,
) -> Result<(), Mistake> {
    fill_name(scope.schema, inputs, &scope.subject.name, name)?;
    kind.check(scope, inputs).await?;
    grants::check(scope, &grants::in_force(scope, inputs)).await?;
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

/// Refuses a path of an output that starts at none.
fn check_output_paths(scope: &Scope<'_>, inputs: &Value) -> Result<(), Mistake> {
    let outputs = || scope.schema.outputs.iter().map(|field| field.name.as_str());
    for key in [Stability::STABLE_OUTPUTS, SecretOutputs::SECRET_OUTPUTS].into_iter().filter(|_| scope.frame.is_none())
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
    for pattern in own.flat_map(|item| DeciderInput::from_value(item).rules.unwrap_or_default().into_keys()) {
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
