//! The provider's process: its arguments, its port, and its end.

use std::io::Write;
use std::process::ExitCode;
use std::sync::Arc;

use futures_util::StreamExt;
use tokio::signal::unix::{SignalKind, signal};
use tonic::transport::server::{Server, TcpIncoming};

use super::dialect::Dialect;
use super::peer;
use super::process::Process;
use super::proto::resource_provider_server::ResourceProviderServer;
use crate::model::Result;
use crate::output::learned_grants::LearnedGrants;
use crate::provider::Services;

/// The largest request, which is as large as the engine's own limit.
const MAX_MESSAGE_LEN: usize = 400 << 20;

/// Serves the engine on a loopback port, until a signal comes or the engine has gone.
pub async fn main() -> Result<ExitCode> {
    let arguments: Vec<String> = std::env::args_os().map(|argument| argument.to_string_lossy().into_owned()).collect();
    if arguments.iter().any(|argument| argument == "--version") {
        writeln!(std::io::stdout(), "{}", crate::VERSION)?;
        return Ok(ExitCode::SUCCESS);
    }
    let dialect = Dialect::of_program(arguments.first().map_or("", String::as_str));
    // Flags come first, and `--tracing` takes the next word.
    let engine = arguments
        .windows(2)
        .find(|pair| !pair[1].starts_with('-') && pair[0] != "--tracing")
        .map(|pair| pair[1].clone());
    let is_attached = engine.is_none();

    let mut services = Services::new(std::env::current_dir()?, None)?;
    if let Some(file) = wasmcmd_sandbox::paths::from_variable("WASMCMD_LEARN") {
        services.learning = Some(LearnedGrants::in_file(&file)?);
        services.own_files.push(wasmcmd_sandbox::paths::real(&services.project.join(file)));
    }
    let provider = Arc::new(Process::new(services, dialect, engine));
    let incoming = TcpIncoming::bind(([127, 0, 0, 1], 0).into())?.with_nodelay(Some(true));
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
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

/// Returns when the engine has exited. It holds our stdin, a pipe, and never writes to it.
async fn engine_gone() {
    use std::os::fd::AsFd;
    let stdin = std::io::stdin().as_fd().try_clone_to_owned().and_then(tokio::net::unix::pipe::Receiver::from_owned_fd);
    match stdin {
        Ok(mut pipe) => _ = tokio::io::copy(&mut pipe, &mut tokio::io::sink()).await,
        Err(_) => std::future::pending().await,
    }
}
