//! The Pulumi provider: gRPC in, lifecycle calls out.

mod config;
mod detailed_diff;
mod engine;
mod package;
mod peer;
mod service;
pub mod wire;

#[allow(clippy::all, reason = "generated")]
pub mod proto {
    tonic::include_proto!("pulumirpc");
}

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::server::{Server, TcpIncoming};

pub use self::package::schema;
use self::proto::resource_provider_server::ResourceProviderServer;
use self::service::Provider;
use crate::error::Result;
use crate::lifecycle::{Dialect, Host};

/// As large as the engine's own limit.
pub const MAX_MESSAGE_LEN: usize = 400 << 20;

pub async fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    if arguments.iter().any(|argument| argument == "--version") {
        writeln!(std::io::stdout(), "{}", crate::VERSION)?;
        return Ok(ExitCode::SUCCESS);
    }
    let is_upstream = arguments.first().is_some_and(|program| program.ends_with("pulumi-resource-command"));
    // Flags come first, and `--tracing` takes the next word.
    let engine = arguments
        .windows(2)
        .find(|pair| !pair[1].starts_with('-') && pair[0] != "--tracing")
        .map(|pair| pair[1].clone());
    let is_attached = engine.is_none();

    let host = Host::new(std::env::current_dir()?, None)?;
    let provider = Arc::new(Provider::new(host, if is_upstream { Dialect::Upstream } else { Dialect::Native }, engine));
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?.with_nodelay(Some(true));
    let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
    writeln!(std::io::stdout(), "{}", incoming.local_addr()?.port())?;

    let trusted = incoming.filter(|stream| std::future::ready(stream.as_ref().is_ok_and(peer::is_trusted)));
    let service = ResourceProviderServer::from_arc(provider.clone()).max_decoding_message_size(MAX_MESSAGE_LEN);
    let server =
        Server::builder().max_concurrent_streams(None).http2_max_pending_accept_reset_streams(Some(usize::MAX));
    tokio::select! {
        served = server.serve_with_incoming(service, trusted) => served?,
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        () = engine_gone(), if !is_attached => {}
    }
    provider.shut_down().await;
    Ok(ExitCode::SUCCESS)
}

/// The engine holds our stdin, a pipe, and never writes to it.
async fn engine_gone() {
    use std::os::fd::AsFd;
    let stdin = std::io::stdin().as_fd().try_clone_to_owned().and_then(tokio::net::unix::pipe::Receiver::from_owned_fd);
    match stdin {
        Ok(mut pipe) => _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await,
        Err(_) => std::future::pending().await,
    }
}
