//! Plays the engine to a provider, over gRPC.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use serde_json::Value;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};
use wasmcmd::frontends::pulumi::proto::engine_server::{Engine, EngineServer};
use wasmcmd::frontends::pulumi::proto::resource_provider_client::ResourceProviderClient;
use wasmcmd::frontends::pulumi::proto::*;
use wasmcmd::frontends::pulumi::wire;

use crate::{Project, Started, bin_folder};

/// Takes this long over each line of the log, and then keeps it.
#[derive(Clone, Default)]
pub struct QuietEngine {
    pub delay: Duration,
    pub lines: Arc<Mutex<Vec<String>>>,
}

#[tonic::async_trait]
impl Engine for QuietEngine {
    async fn log(&self, request: Request<LogRequest>) -> Result<Response<Empty>, Status> {
        if !self.delay.is_zero() {
            tokio::time::sleep(self.delay).await;
            self.lines.lock().unwrap().push(request.into_inner().message);
        }
        Ok(Empty {}.into())
    }
}

/// Returns the address of one that takes no time, and keeps nothing.
pub fn start_engine() -> String {
    serve_engine(QuietEngine::default())
}

pub fn serve_engine(engine: QuietEngine) -> String {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
    let address = incoming.local_addr().unwrap().to_string();
    tokio::spawn(Server::builder().serve_with_incoming(EngineServer::new(engine), incoming));
    address
}

pub struct Program {
    pub path: PathBuf,
    pub package: &'static str,
}

impl Program {
    pub fn ours() -> Program {
        Program { path: bin_folder().join("pulumi-resource-wasmcmd"), package: "wasmcmd" }
    }
}

pub struct Provider {
    client: ResourceProviderClient<Channel>,
    package: &'static str,
    pub process: Started,
}

pub type Properties = Option<Struct>;

/// A resource as the engine's state holds it.
#[derive(Clone)]
pub struct Stored {
    pub inputs: Properties,
    pub outputs: Properties,
}

/// One resource of a provider.
pub struct Handle {
    client: ResourceProviderClient<Channel>,
    urn: String,
}

impl Provider {
    /// Returns at the provider's first answer.
    pub async fn launch(program: &Program, project: &Project, engine: &str) -> Provider {
        let mut command = project.command(&program.path);
        let mut process = Started(command.arg(engine).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let port = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let channel = Endpoint::from_shared(format!("http://127.0.0.1:{port}")).unwrap().connect().await.unwrap();
        let mut client = ResourceProviderClient::new(channel);
        client.get_plugin_info(Empty {}).await.unwrap();
        Provider { client, package: program.package, process }
    }

    pub async fn configured(program: &Program, project: &Project, engine: &str) -> Provider {
        Provider::launch(program, project, engine).await.configure().await
    }

    /// The provider of the package `name`, from its stored form.
    pub async fn packaged(
        program: &Program,
        project: &Project,
        engine: &str,
        (name, stored): (&'static str, &[u8]),
    ) -> Provider {
        let mut provider = Provider::launch(program, project, engine).await;
        let value =
            parameterize_request::ParametersValue { name: name.into(), value: stored.into(), ..Default::default() };
        let request = ParameterizeRequest { parameters: Some(parameterize_request::Parameters::Value(value)) };
        provider.client.parameterize(request).await.unwrap();
        Provider { package: name, ..provider }.configure().await
    }

    async fn configure(mut self) -> Provider {
        let request = ConfigureRequest { args: Some(Struct::default()), accept_secrets: true };
        self.client.configure(request).await.unwrap();
        self
    }

    pub fn resource(&self, kind: &str, number: usize) -> Handle {
        let urn = format!("urn:pulumi:dev::test::{}:{kind}::r{number}", self.package);
        Handle { client: self.client.clone(), urn }
    }

    /// The ids of the provider's process and of its children, which are its supervisors.
    pub fn family(&self) -> Vec<String> {
        let own = self.process.0.id().to_string();
        let children = crate::Run::of(std::process::Command::new("pgrep").args(["-P", &own])).stdout;
        [own].into_iter().chain(children.lines().map(String::from)).collect()
    }
}

impl Handle {
    pub async fn check(&mut self, inputs: &Value) -> Properties {
        let (news, olds) = (Some(wire::encode(inputs.clone().into(), true)), Some(Struct::default()));
        let request = CheckRequest { urn: self.urn.clone(), news, olds, ..Default::default() };
        let checked = self.client.check(request).await.unwrap().into_inner();
        assert!(checked.failures.is_empty(), "{:?}", checked.failures);
        checked.inputs
    }

    pub async fn create(&mut self, inputs: Properties) -> Result<Stored, Status> {
        let request = CreateRequest { urn: self.urn.clone(), properties: inputs.clone(), ..Default::default() };
        Ok(Stored { inputs, outputs: self.client.create(request).await?.into_inner().properties })
    }

    pub async fn check_and_create(&mut self, inputs: &Value) -> Result<Stored, Status> {
        let checked = self.check(inputs).await;
        self.create(checked).await
    }

    /// Returns whether there are changes.
    pub async fn diff(&mut self, old: &Stored, news: Properties) -> Result<bool, Status> {
        let Stored { inputs: old_inputs, outputs: olds } = old.clone();
        let request =
            DiffRequest { urn: self.urn.clone(), id: "id".into(), olds, old_inputs, news, ..Default::default() };
        Ok(self.client.diff(request).await?.get_ref().changes() == diff_response::DiffChanges::DiffSome)
    }

    pub async fn update(&mut self, old: &Stored, inputs: Properties) -> Result<Stored, Status> {
        let (Stored { inputs: old_inputs, outputs: olds }, news) = (old.clone(), inputs.clone());
        let request =
            UpdateRequest { urn: self.urn.clone(), id: "id".into(), olds, old_inputs, news, ..Default::default() };
        Ok(Stored { inputs, outputs: self.client.update(request).await?.into_inner().properties })
    }

    pub async fn read(&mut self, stored: &Stored) -> Result<(), Status> {
        let Stored { inputs, outputs: properties } = stored.clone();
        let request = ReadRequest { urn: self.urn.clone(), id: "id".into(), properties, inputs, ..Default::default() };
        self.client.read(request).await.map(drop)
    }

    pub async fn delete(&mut self, stored: &Stored) -> Result<(), Status> {
        let request = DeleteRequest { urn: self.urn.clone(), properties: stored.outputs.clone(), ..Default::default() };
        self.client.delete(request).await.map(drop)
    }
}
