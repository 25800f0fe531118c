//! Plays the engine to a provider, over gRPC.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::Stdio;

use serde_json::Value;
use tonic::transport::server::{Server, TcpIncoming};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Response, Status};
use wasmcmd::pulumi::proto::engine_server::{Engine, EngineServer};
use wasmcmd::pulumi::proto::resource_provider_client::ResourceProviderClient;
use wasmcmd::pulumi::proto::*;
use wasmcmd::pulumi::wire;
use wasmcmd_tests::{Project, Started};

struct QuietEngine;

#[tonic::async_trait]
impl Engine for QuietEngine {
    async fn log(&self, _: Request<LogRequest>) -> Result<Response<Empty>, Status> {
        Ok(Empty {}.into())
    }
}

/// Returns its address.
pub fn start_engine() -> String {
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into()).unwrap().with_nodelay(Some(true));
    let address = incoming.local_addr().unwrap().to_string();
    tokio::spawn(Server::builder().serve_with_incoming(EngineServer::new(QuietEngine), incoming));
    address
}

pub struct Contender {
    pub program: PathBuf,
    pub package: &'static str,
}

pub struct Provider {
    client: ResourceProviderClient<Channel>,
    package: &'static str,
    process: Started,
}

pub fn properties(json: &Value) -> Option<Struct> {
    Some(wire::encode(json.clone().into(), true))
}

impl Provider {
    /// Returns at the provider's first answer.
    pub async fn launch(contender: &Contender, project: &Project, engine: &str) -> Provider {
        let mut command = project.command(&contender.program);
        let mut process = Started(command.arg(engine).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap());
        let port = BufReader::new(process.0.stdout.as_mut().unwrap()).lines().next().unwrap().unwrap();
        let channel = Endpoint::from_shared(format!("http://127.0.0.1:{port}")).unwrap().connect().await.unwrap();
        let mut client = ResourceProviderClient::new(channel);
        client.get_plugin_info(Empty {}).await.unwrap();
        Provider { client, package: contender.package, process }
    }

    pub async fn configured(contender: &Contender, project: &Project, engine: &str) -> Provider {
        let mut provider = Provider::launch(contender, project, engine).await;
        provider
            .client
            .configure(ConfigureRequest { args: Some(Struct::default()), accept_secrets: true })
            .await
            .unwrap();
        provider
    }

    fn urn(&self, kind: &str, number: usize) -> String {
        format!("urn:pulumi:dev::bench::{}:{kind}::r{number}", self.package)
    }

    pub async fn check(&self, kind: &str, number: usize, inputs: &Value) -> Option<Struct> {
        let request = CheckRequest {
            urn: self.urn(kind, number),
            news: properties(inputs),
            olds: Some(Struct::default()),
            ..Default::default()
        };
        let checked = self.client.clone().check(request).await.unwrap().into_inner();
        assert!(checked.failures.is_empty(), "{:?}", checked.failures);
        checked.inputs
    }

    pub async fn create(&self, kind: &str, number: usize, properties: Option<Struct>) -> Option<Struct> {
        let request = CreateRequest { urn: self.urn(kind, number), properties, ..Default::default() };
        self.client.clone().create(request).await.unwrap().into_inner().properties
    }

    /// `old` is the resource's inputs and outputs.
    pub async fn diff(&self, kind: &str, number: usize, old: &[Option<Struct>; 2], news: Option<Struct>) {
        let [old_inputs, olds] = old.clone();
        let request =
            DiffRequest { urn: self.urn(kind, number), id: "id".into(), olds, old_inputs, news, ..Default::default() };
        assert_eq!(
            self.client.clone().diff(request).await.unwrap().get_ref().changes(),
            diff_response::DiffChanges::DiffSome
        );
    }

    pub async fn update(&self, kind: &str, number: usize, old: &[Option<Struct>; 2], news: Option<Struct>) {
        let [old_inputs, olds] = old.clone();
        let request = UpdateRequest {
            urn: self.urn(kind, number),
            id: "id".into(),
            olds,
            old_inputs,
            news,
            ..Default::default()
        };
        self.client.clone().update(request).await.unwrap();
    }

    /// Of the provider's own process, in MiB.
    pub fn peak_memory(&self) -> f64 {
        let status = std::fs::read_to_string(format!("/proc/{}/status", self.process.0.id())).unwrap();
        let kibibytes =
            status.lines().find_map(|line| line.strip_prefix("VmHWM:")?.split_whitespace().next()?.parse::<f64>().ok());
        kibibytes.unwrap() / 1024.0
    }
}
