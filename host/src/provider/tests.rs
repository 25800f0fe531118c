//! A kind that is made at run time, through every step.

use super::*;
use crate::inputs::{Deciding, Running};
use crate::model::error::Result;
use crate::model::schema::{Declared, Field, Role, Schema, Type};
use crate::output::Log;
use crate::testing::value;

/// Copies its one input, whose key is not known at compile time, to the output `echo`.
struct Echo(String);

#[async_trait]
impl Kind for Echo {
    fn schema(&self) -> Schema {
        let inputs = [vec![Field::new(&self.0, Type::Text, "Some text.").required()], Deciding::fields()].concat();
        Schema::resource("test:Echo", "Echoes.", inputs, vec![Field::new("echo", Type::Text, "That text.")])
    }

    async fn create(&self, _: &Scope<'_>, record: &mut Record, _: Pass) -> Result<()> {
        record.outputs.set("echo", record.inputs[&self.0].clone());
        Ok(())
    }
}

fn registry() -> Registry {
    let mut registry = Registry::default();
    registry.add(Box::new(Echo("word".into())));
    registry
}

fn subject() -> Subject {
    Subject { kind: "test:Echo".into(), name: "it".into(), project: "p".into(), stack: "s".into() }
}

#[tokio::test]
async fn a_kind_with_only_a_schema_and_create_is_checked_decided_and_updated() {
    let (services, setup, registry) = (Services::default(), Setup::default(), registry());
    let entry = registry.find(Role::Resource, "package:test:Echo").unwrap();
    let resource = Resource::new(&services, &setup, entry, subject(), Log::open().0);
    let check = async |given| resource.check(&registry, given, &NameSource::default()).await;
    assert_eq!(check(value!({})).await.unwrap_err()[0].to_string(), "word: this is required. Some text.");

    let record = resource.create(&check(value!({"word": 1})).await.unwrap(), Pass::Real).await.unwrap();
    assert_eq!(record.clone().into_stored(), value!({"word": "1", "echo": "1"}));
    for (rule, echo) in [("save", "1"), ("update", "2")] {
        let inputs = check(value!({"word": 2, "diff": [{"rules": {"word": rule}}]})).await.unwrap();
        let decision = resource.diff(&record, &inputs, &[]).await.unwrap();
        let updated = resource.update(&record, &inputs, &decision, Pass::Real).await.unwrap();
        assert_eq!((updated.inputs["word"].as_str(), updated.outputs["echo"].as_str()), (Some("2"), Some(echo)));
    }
}

#[test]
fn a_local_kind_with_no_sandbox_input_runs_scripts_confined() {
    let (services, setup, schema) = (Services::default(), Setup::default(), Echo("word".into()).schema());
    let (log, stop) = (Log::open().0, services.stop_token());
    let scope = Scope {
        services: &services,
        setup: &setup,
        schema: &schema,
        frame: None,
        subject: subject(),
        address: "it".into(),
        key: "it".into(),
        log,
        stop,
        deadline: None,
        host_keys: Default::default(),
        held_output: Default::default(),
        files_may_come: false,
        must_replace: false,
    };
    assert!(grants::confinement(&scope, &Running::default().sandbox).unwrap().is_some());
}
