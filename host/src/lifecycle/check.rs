//! Check: completes a resource's inputs, and finds every mistake before anything runs.

use super::{Resource, defaults};
use crate::digest::{random_hex, sha256};
use crate::error::{Failure, suggest};
use crate::schema::{DEFAULTS_KEY, Strictness, conform, note_default};
use crate::value::{Path, Value};

/// How the engine wants names generated.
#[derive(Default)]
pub struct Naming {
    pub seed: Vec<u8>,
    pub mode: NameMode,
}

#[derive(Default)]
pub enum NameMode {
    #[default]
    Random,
    Proposed(String),
    Disabled,
}

impl Resource<'_> {
    /// `olds` is the last checked inputs, and is empty for a create or a replace.
    pub async fn check(&self, olds: &Value, news: Value, naming: &Naming) -> Result<Value, Vec<Failure>> {
        let object = self.kind().inputs();
        let mut inputs = defaults::as_given(news);
        if self.is_native() {
            object.fields().filter(|field| field.computed).for_each(|field| _ = inputs.take(field.name));
            defaults::merge(object, &mut inputs, &self.setup.defaults);
        }
        let mut failures =
            conform(object, &mut inputs, if self.is_native() { Strictness::Complete } else { Strictness::Upstream });
        self.log.secrets().learn(&inputs);
        if failures.is_empty() {
            failures.extend(self.check_meaning(olds, &mut inputs, naming).await.err());
        }
        failures.iter_mut().for_each(|failure| failure.reason = self.log.mask(&failure.reason));
        if failures.is_empty() { Ok(inputs) } else { Err(failures) }
    }

    async fn check_meaning(&self, olds: &Value, inputs: &mut Value, naming: &Naming) -> Result<(), Failure> {
        self.fill_name(olds, inputs, naming)?;
        self.check_grants(inputs)?;
        self.warn_of_idle_rules(inputs);
        if self.kind().is_copy() {
            Box::pin(self.check_copy(inputs)).await?;
        } else if !inputs["watch"].is_null() {
            let files = self.hash_watched(inputs).await.map_err(|cause| Failure::at("watch", cause))?;
            inputs.set("files", files);
        }
        if self.kind() != crate::schema::resources::Kind::Run {
            self.seats(inputs).await?;
        }
        Ok(())
    }

    /// A mistyped rule turns the replace that was meant into an update. The provider's serve every kind of resource.
    fn warn_of_idle_rules(&self, inputs: &Value) {
        let keys = || self.kind().inputs().fields().map(|field| field.name).chain(["observed"]);
        let own = inputs["diff"].items().iter().filter(|decider| !defaults::is_providers(decider));
        for (pattern, _) in own.flat_map(|decider| decider["rules"].entries()) {
            let path: Path = pattern.parse().unwrap_or_default();
            if path.top().is_empty() || keys().any(|key| key == path.top()) {
                continue;
            }
            let fix = match inputs["environment"][pattern].is_null() {
                true => suggest(path.top(), keys()),
                false => format!("Did you mean `environment.{pattern}`?"),
            };
            self.log.warn(format!("the rule `{pattern}` never matches: `{}` is not an input. {fix}", path.top()));
        }
    }

    fn fill_name(&self, olds: &Value, inputs: &mut Value, naming: &Naming) -> Result<(), Failure> {
        if !inputs["name"].is_null() || !(inputs["autoName"].is_true() || inputs["autoName"].is_unknown()) {
            return Ok(());
        }
        let name = match &naming.mode {
            _ if is_generated(olds) => olds["name"].clone(),
            NameMode::Disabled => {
                return Err(Failure::at("name", "this stack turns automatic naming off. Give a `name`"));
            }
            NameMode::Proposed(name) => name.as_str().into(),
            NameMode::Random => {
                let suffix = if naming.seed.is_empty() { random_hex(4) } else { sha256(&naming.seed) };
                format!("{}-{}", self.subject.name, &suffix[..7]).into()
            }
        };
        inputs.set("name", name);
        note_default(inputs, "name");
        Ok(())
    }
}

pub fn is_generated(inputs: &Value) -> bool {
    inputs[DEFAULTS_KEY].texts().any(|key| key == "name") && inputs["name"].as_str().is_some()
}
