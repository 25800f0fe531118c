//! Sends a resource's log to the engine.

use std::time::Duration;

use tokio::sync::mpsc::UnboundedReceiver;
use tonic::transport::{Channel, Endpoint};

use super::proto::engine_client::EngineClient;
use super::proto::{LogRequest, LogSeverity};
use crate::output::{Level, Message, print};

const MAX_BATCH_LEN: usize = 1 << 20;
const LOG_TIMEOUT: Duration = Duration::from_secs(120);

/// A client of the engine's own service, which takes log lines.
#[derive(Clone)]
pub struct Engine(EngineClient<Channel>);

impl Engine {
    /// The engine at `host:port`. Nothing is dialled until there is something to send.
    pub fn at(address: &str) -> Option<Engine> {
        let endpoint = Endpoint::from_shared(format!("http://{address}")).ok()?;
        Some(Engine(EngineClient::new(endpoint.timeout(LOG_TIMEOUT).connect_lazy())))
    }
}

/// Forwards messages in order until the log is dropped. Whatever arrives during one call goes into the next, so a flood
/// costs few calls. Only progress is ephemeral: a CI log shows just one line of an ephemeral batch.
pub async fn forward(mut engine: Option<Engine>, urn: &str, mut messages: UnboundedReceiver<Message>) {
    let kind = |message: &Message| (message.level == Level::Warning, message.level == Level::Status);
    let mut next = None;
    while let Some(mut batch) = if next.is_some() { next.take() } else { messages.recv().await } {
        while let Ok(message) = messages.try_recv() {
            if kind(&message) != kind(&batch) || batch.text.len() > MAX_BATCH_LEN {
                next = Some(message);
                break;
            }
            batch.text.extend(["\n", &message.text]);
        }
        let (is_warning, ephemeral) = kind(&batch);
        let severity = if is_warning { LogSeverity::Warning } else { LogSeverity::Info }.into();
        if let Some(Engine(client)) = &mut engine {
            // A log that can't be delivered must not fail a step that has done its work.
            _ = client
                .log(LogRequest { severity, message: print::text(&batch.text), urn: urn.into(), ephemeral })
                .await;
        }
    }
}
