//! Makes a Unix socket's file for a command, and finds that very file again.

use std::io;
use std::os::fd::{AsRawFd, OwnedFd};
use std::path::Path;

use netlink_packet_core::{Emitable, NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
use netlink_packet_sock_diag::SockDiagMessage;
use netlink_packet_sock_diag::unix::nlas::Nla;
use netlink_packet_sock_diag::unix::{ShowFlags, StateFlags, UnixRequest};
use rustix::fs::{Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketAddrUnix, SocketFlags, SocketType, netlink};

use crate::backend::linux::calls::files::make_socket_file;
use crate::backend::linux::context::TrapContext;
use crate::backend::linux::ruleset;
use crate::backend::linux::seccomp::file_call::PathArgument;
use crate::backend::linux::seccomp::listener::Call;
use crate::backend::linux::seccomp::pinned::Pinned;
use crate::backend::linux::seccomp::proc_fields::ProcFields;

/// Binds `socket` to `path`. In a split grant the supervisor judges the path. Elsewhere the kernel does, since it is
/// bound from a thread under the command's own Landlock rules.
pub fn create(call: &Call, socket: &OwnedFd, path: &Path, context: &TrapContext) -> io::Result<()> {
    let cwd = call.pin(libc::AT_FDCWD, "".as_ref(), true)?;
    let at = PathArgument { base: libc::AT_FDCWD, path: path.into() };
    // The socket keeps its path as it was given, and its owner reads that back. So it is bound by that path, under
    // rules that let it land only in the folder that was checked.
    let in_folder = |folder: &Pinned| bind_under(Some(&ruleset::for_socket_in(&folder.0)?), call, &cwd, socket, path);
    make_socket_file(call, context, &at, in_folder)
        .unwrap_or_else(|| bind_under(context.ruleset.as_deref(), call, &cwd, socket, path))
}

/// Binds `socket` from a thread under `ruleset`, from the caller's folder `cwd` and with its umask. Both belong to the
/// whole supervisor, whose other threads use no relative path and make no file meanwhile.
fn bind_under(ruleset: Option<&OwnedFd>, call: &Call, cwd: &Pinned, socket: &OwnedFd, path: &Path) -> io::Result<()> {
    let bind = || {
        ruleset.map_or(Ok(()), ruleset::enforce)?;
        Ok(rustix::net::bind(socket, &SocketAddrUnix::new(path)?)?)
    };
    let own_folder = rustix::fs::open("/proc/self/cwd", OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
    rustix::process::fchdir(&cwd.0)?;
    let umask = rustix::process::umask(call.umask());
    let bound = std::thread::scope(|threads| {
        std::thread::Builder::new().spawn_scoped(threads, bind)?.join().map_err(|_| Errno::ACCESS)?
    });
    rustix::process::umask(umask);
    _ = rustix::process::fchdir(own_folder);
    bound
}

/// The file at `path`, if it is the one that `socket` is bound to. The command could have moved another process's
/// socket there since.
pub fn find(call: &Call, socket: &OwnedFd, path: &Path) -> Option<Pinned> {
    let file = call.pin(libc::AT_FDCWD, path, false).ok()?;
    let found = rustix::fs::fstat(&file.0).ok()?;
    let (inode, device) = bound_to(socket)?;
    let is_same_device = || {
        (rustix::fs::major(found.st_dev), rustix::fs::minor(found.st_dev)) == device
            || device_of_mount(&file) == Some(device)
    };
    (found.st_ino as u32 == inode && is_same_device()).then_some(file)
}

/// Asks the kernel for the file that `socket` is bound to: the low half of its inode's number, and its device's major
/// and minor numbers.
fn bound_to(socket: &OwnedFd) -> Option<(u32, (u32, u32))> {
    let inode = rustix::fs::fstat(socket).ok()?.st_ino as u32;
    let any_cookie = [0xff; 8];
    let request = UnixRequest { state_flags: StateFlags::all(), inode, show_flags: ShowFlags::VFS, cookie: any_cookie };
    let mut message = NetlinkMessage::from(SockDiagMessage::UnixRequest(request));
    message.header.flags = NLM_F_REQUEST;
    message.finalize();
    let mut bytes = [0; 512];
    message.serialize(&mut bytes);

    let protocol = Some(netlink::SOCK_DIAG);
    let kernel =
        rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
    rustix::net::send(&kernel, &bytes[..message.buffer_len()], SendFlags::empty()).ok()?;
    let (len, _) = rustix::net::recv(&kernel, &mut bytes[..], RecvFlags::DONTWAIT).ok()?;
    let NetlinkPayload::InnerMessage(SockDiagMessage::UnixResponse(found)) =
        NetlinkMessage::deserialize(&bytes[..len]).ok()?.payload
    else {
        return None;
    };
    // The library shows this attribute's fields only as bytes: a header, the inode and the device.
    found.nlas.iter().find(|attribute| matches!(attribute, Nla::Vfs(_)))?.emit(&mut bytes);
    let [inode, device] = [1, 2].map(|index| u32::from_ne_bytes(bytes.as_chunks().0[index]));
    Some((inode, (device >> 20, device & 0xf_ffff)))
}

/// The device of the file system that holds `file`. On btrfs and overlayfs, `stat` gives another.
fn device_of_mount(file: &Pinned) -> Option<(u32, u32)> {
    let info = format!("/proc/self/fdinfo/{}", file.0.as_raw_fd());
    let mount = format!("{} ", ProcFields::read(info.as_ref()).number("mnt_id", 10)?);
    let mounts = String::from_utf8_lossy(&std::fs::read("/proc/self/mountinfo").ok()?).into_owned();
    let device = mounts.lines().find_map(|line| line.strip_prefix(&mount))?.split(' ').nth(1)?;
    let (major, minor) = device.split_once(':')?;
    Some((major.parse().ok()?, minor.parse().ok()?))
}
