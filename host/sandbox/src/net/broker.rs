//! Hands a command's connection to the host's [`Broker`], and has the command trust that.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io::{self, IoSlice, Write};
use std::mem::MaybeUninit;
use std::net::TcpStream;
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;

use base64::Engine;
use rustix::net::{SendAncillaryBuffer, SendAncillaryMessage, SendFlags};

use crate::grants::Broker;
use crate::grants::certificates::CERTIFICATE_VARIABLES;
use crate::grants::network::Destination;

const JAVA_OPTIONS: &str = "JAVA_TOOL_OPTIONS";

/// Sends `client` to the broker at `socket`. With it go a line with the `server` that was asked for, and then what has
/// been read from the connection already.
pub fn hand_over(socket: &str, client: &TcpStream, server: &Destination, already_read: &[u8]) -> io::Result<()> {
    let mut broker = connect(socket)?;
    let mut space = [MaybeUninit::uninit(); rustix::cmsg_space!(ScmRights(1))];
    let mut control = SendAncillaryBuffer::new(&mut space);
    let descriptors = [client.as_fd()];
    control.push(SendAncillaryMessage::ScmRights(&descriptors));
    let message = [format!("{server}\n").as_bytes(), already_read].concat();
    let sent = rustix::net::sendmsg(&broker, &[IoSlice::new(&message)], &mut control, SendFlags::empty())?;
    broker.write_all(&message[sent..])
}

#[cfg(target_os = "linux")]
fn connect(name: &str) -> io::Result<UnixStream> {
    use std::os::linux::net::SocketAddrExt;
    UnixStream::connect_addr(&std::os::unix::net::SocketAddr::from_abstract_name(name)?)
}

#[cfg(not(target_os = "linux"))]
fn connect(_: &str) -> io::Result<UnixStream> {
    Err(io::ErrorKind::Unsupported.into())
}

/// Writes the broker's certificates into the private folder `scratch`, and names them in `environment`.
pub fn trust(broker: &Broker, scratch: &Path, environment: &mut BTreeMap<OsString, OsString>) -> io::Result<()> {
    let write = |name: &str, bytes: &[u8]| std::fs::write(scratch.join(name), bytes).map(|()| scratch.join(name));
    let pem = write(".wasmcmd-ca.pem", broker.pem.as_bytes())?;
    let store = base64::prelude::BASE64_STANDARD.decode(&broker.java_store).map_err(io::Error::other)?;
    let store = write(".wasmcmd-ca.jks", &store)?;
    let wget = write(".wasmcmd-wgetrc", format!("ca_certificate = {}\n", pem.display()).as_bytes())?;
    environment.extend(CERTIFICATE_VARIABLES.map(|name| (name.into(), pem.clone().into())));
    environment.insert("WGETRC".into(), wget.into());
    let mut options: OsString = environment.remove(OsStr::new(JAVA_OPTIONS)).unwrap_or_default();
    options.push(format!(" -Djavax.net.ssl.trustStore=\"{}\"", store.display()));
    environment.insert(JAVA_OPTIONS.into(), options);
    Ok(())
}
