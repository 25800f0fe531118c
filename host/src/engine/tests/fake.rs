//! A kind whose things are names in a set, and an engine around it.

use std::collections::{BTreeSet, HashMap};
use std::sync::{Arc, Mutex};

use futures_util::future::LocalBoxFuture;
use tokio::sync::mpsc::UnboundedReceiver;

use crate::config::yaml::Document;
use crate::decide::{Action, ClassifiedChange, Verdict};
use crate::engine::applier::Deployment;
use crate::engine::events::{Event, Observer};
use crate::engine::file::FileHead;
use crate::engine::options::RunOptions;
use crate::engine::planner::{Planner, aliases};
use crate::engine::state::State;
use crate::engine::state::codec::RecordCodec;
use crate::engine::types::{StoredPackages, Types};
use crate::engine::{Engine, frontend_options, recovery};
use crate::inputs::Deciding;
use crate::model::{Cause, Declared, Field, Loss, Result, Schema, Type, Value};
use crate::output::Message;
use crate::provider::{
    Abilities, Config, DeleteTarget, Kind, Pass, Provider, Record, Registry, ResourceType, Scope, Traits, async_trait,
};

#[derive(Declared)]
pub struct Inputs {
    /// Names the thing. A new one replaces it.
    is: String,
    /// A change to it is an update.
    note: String,
    #[field(flatten)]
    deciding: Deciding,
}

#[derive(Default)]
pub struct World {
    pub things: BTreeSet<String>,
    /// Each step that ran, such as `+a`, `~a` or `-a`.
    pub ran: Vec<String>,
    /// The step that does its work, and whose end is then not seen.
    cut: String,
}

#[derive(Clone, Default)]
pub struct Fake(pub Arc<Mutex<World>>);

impl Fake {
    fn run(&self, sign: char, thing: String, pass: Pass) -> Result<()> {
        if pass == Pass::Preview {
            return Ok(());
        }
        let mut world = self.0.lock().unwrap();
        let step = format!("{sign}{thing}");
        _ = if sign == '-' { world.things.remove(&thing) } else { world.things.insert(thing) };
        world.ran.push(step.clone());
        if world.cut == step { Err(Cause::OutcomeUnknown(Loss::Connection).into()) } else { Ok(()) }
    }

    /// Runs a `command` such as `apply --yes target=a` on `resources`. Returns the plan's steps that aren't `keep`.
    pub async fn deploy(&self, state: &mut State, command: &str, resources: &str) -> Result<Vec<String>> {
        let values =
            |flag: &'static str| command.split(' ').filter_map(move |word| Some(word.strip_prefix(flag)?.into()));
        self.0.lock().unwrap().cut = values("cut=").next().unwrap_or_default();
        let schema =
            Schema::resource(crate::kinds::DEFAULT, "", Inputs::fields(), vec![Field::new("made", Type::Text, "")]);
        let registry = Registry::from_iter([ResourceType::new(schema, Traits::default(), self.clone())]);
        let codec = RecordCodec::new(String::new(), None, &BTreeSet::new(), &[]);
        let types = &Types::new(registry, Vec::new(), StoredPackages::default(), &codec, "".as_ref())?;
        let document = Document::parse("wasmcmd.yaml".as_ref(), format!("resources: {{{resources}}}").as_bytes())?;
        let head =
            FileHead { document, defaults: Value::Null, secret_names: BTreeSet::new(), secrets_may_be_unset: false };
        let mut file = head.with_resources(types, &[])?;
        let engine = &Engine {
            provider: &Provider::configure(Arc::default(), Config { options: frontend_options(), ..Config::default() }),
            types,
            codec,
            options: RunOptions {
                targets: values("target=").collect(),
                replace: values("replace=").collect(),
                keeps_going: command.contains("--keep-going"),
                is_confirmed: command.contains("--yes"),
                ..RunOptions::default()
            },
            project: "",
            stack: "",
            credentials: HashMap::new(),
            safeguards: Default::default(),
            observer: self,
        };
        let old_names = aliases::follow(state, &file)?;
        recovery::recover(engine, state).await?;
        let planner = Planner { engine, state };
        let steps = match command.starts_with("destroy") {
            true => planner.plan_destroy().await?,
            false => planner.plan(&mut file, &old_names).await?,
        };
        if !command.starts_with("plan") {
            Deployment::new(&steps, Some(&file.document)).apply(engine, state, |_| 0).await?;
        }
        let shown = steps.iter().filter(|step| step.action() != "keep");
        Ok(shown.map(|step| format!("{} {}", step.action(), step.name)).collect())
    }
}

#[async_trait]
impl Kind for Fake {
    type Inputs = Inputs;

    fn abilities(&self, _: &Record) -> Abilities {
        Abilities { creates: true, updates: true, tells_existence: true, deletes: true, ..Abilities::default() }
    }

    fn delete_target(&self, _: &Scope<'_>, record: &Record) -> DeleteTarget {
        let names = [("is".into(), record.inputs[Inputs::IS].clone())].into();
        DeleteTarget { sort: "fake".into(), names, ..DeleteTarget::default() }
    }

    fn diff(&self, _: &Scope<'_>, _: &Record, _inputs: &Value, changes: &mut Vec<ClassifiedChange>) {
        let moved = changes.iter_mut().filter(|each| each.change.path.top() == Inputs::IS);
        moved.for_each(|each| each.default = Action::Replace);
    }

    async fn create(&self, _: &Scope<'_>, inputs: Inputs, record: &mut Record, pass: Pass) -> Result<()> {
        record.outputs.set("made", inputs.is.as_str());
        self.run('+', inputs.is, pass)
    }

    async fn update(
        &self,
        _: &Scope<'_>,
        inputs: Inputs,
        _: (&Record, &Verdict),
        _: &mut Record,
        pass: Pass,
    ) -> Result<()> {
        self.run('~', inputs.is, pass)
    }

    async fn read(&self, _: &Scope<'_>, inputs: Inputs, _: &mut Record) -> Result<()> {
        if self.0.lock().unwrap().things.contains(&inputs.is) { Ok(()) } else { Err(Cause::Gone.into()) }
    }

    async fn delete(&self, _: &Scope<'_>, inputs: Inputs, _: &Record, pass: Pass) -> Result<()> {
        self.run('-', inputs.is, pass)
    }
}

impl Observer for Fake {
    fn notify(&self, _: Event<'_>) {}

    fn follow<'a>(&'a self, _: &'a str, _: UnboundedReceiver<Message>) -> LocalBoxFuture<'a, ()> {
        Box::pin(async {})
    }
}
