//! Decides whether to trust the other end of a loopback connection. Pulumi's protocol has no login, and whoever
//! connects can run commands.

use tokio::net::TcpStream;

/// Whether another process of this user holds the other end of `stream`, as `lsof` reports it.
#[cfg(not(target_os = "linux"))]
pub fn is_trusted(stream: &TcpStream) -> bool {
    let Ok(peer) = stream.peer_addr() else { return false };
    let user = rustix::process::geteuid().as_raw().to_string();
    let own = format!("^{}", std::process::id());
    let mut lsof = std::process::Command::new("/usr/sbin/lsof");
    lsof.args(["-nPt", "-a", "-u", &user, "-p", &own, &format!("-iTCP@{peer}")])
        .output()
        .is_ok_and(|found| !found.stdout.is_empty())
}

/// Whether the other end of `stream` is this user's, and is held by a process that no sandbox of ours confines.
/// A command granted the whole network could otherwise ask for an unconfined one.
#[cfg(target_os = "linux")]
pub fn is_trusted(stream: &TcpStream) -> bool {
    let Some((user, inode)) = linux::far_socket(stream) else { return false };
    user == rustix::process::geteuid().as_raw() && linux::has_unconfined_holder(inode)
}

/// Finds a socket's owner and holders through the kernel.
#[cfg(target_os = "linux")]
mod linux {
    use std::net::{SocketAddr, SocketAddrV4};
    use std::path::PathBuf;

    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
    use netlink_packet_sock_diag::{AF_INET, IPPROTO_TCP, SockDiagMessage};
    use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

    /// The cookie with which a `sock_diag` request matches a socket by its addresses alone.
    const ANY_COOKIE: [u8; 8] = [0xff; 8];

    pub fn far_socket(stream: &super::TcpStream) -> Option<(u32, u64)> {
        let (SocketAddr::V4(far), SocketAddr::V4(near)) = (stream.peer_addr().ok()?, stream.local_addr().ok()?) else {
            return None;
        };
        ask_kernel(far, near).or_else(|| search_proc(far, near))
    }

    /// Looks the socket up with one `sock_diag` request. Not every kernel answers those.
    fn ask_kernel(far: SocketAddrV4, near: SocketAddrV4) -> Option<(u32, u64)> {
        let protocol = Some(netlink::SOCK_DIAG);
        let socket =
            rustix::net::socket_with(AddressFamily::NETLINK, SocketType::DGRAM, SocketFlags::CLOEXEC, protocol).ok()?;
        rustix::net::send(&socket, &request_for(far, near), SendFlags::empty()).ok()?;
        let mut reply = [0; 512];
        let (len, _) = rustix::net::recv(&socket, &mut reply[..], RecvFlags::DONTWAIT).ok()?;
        let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) =
            NetlinkMessage::deserialize(&reply[..len]).ok()?.payload
        else {
            return None;
        };
        let ports = (found.header.socket_id.source_port, found.header.socket_id.destination_port);
        // Asked about a connection that has gone, the kernel may answer with a listener on that port.
        (ports == (far.port(), near.port())).then_some((found.header.uid, found.header.inode.into()))
    }

    /// Encodes a request for the TCP socket that is connected from `far` to `near`.
    fn request_for(far: SocketAddrV4, near: SocketAddrV4) -> Vec<u8> {
        let socket_id = SocketId {
            source_address: (*far.ip()).into(),
            source_port: far.port(),
            destination_address: (*near.ip()).into(),
            destination_port: near.port(),
            interface_id: 0,
            cookie: ANY_COOKIE,
        };
        let extensions = ExtensionFlags::empty();
        let states = StateFlags::all();
        let request = InetRequest { family: AF_INET, protocol: IPPROTO_TCP, extensions, states, socket_id };
        let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
        message.header.flags = NLM_F_REQUEST;
        message.finalize();
        let mut bytes = vec![0; message.buffer_len()];
        message.serialize(&mut bytes);
        bytes
    }

    /// Looks the socket up in `/proc/net/tcp`, which is slower: reading it walks every socket of the machine.
    fn search_proc(far: SocketAddrV4, near: SocketAddrV4) -> Option<(u32, u64)> {
        let spell = |end: SocketAddrV4| format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port());
        let table = std::fs::read_to_string("/proc/net/tcp").ok()?;
        let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
        let row = rows.find(|row| row.len() > 9 && row[1] == spell(far) && row[2] == spell(near))?;
        let user = row[7];
        let inode = row[9];
        Some((user.parse().ok()?, inode.parse().ok()?))
    }

    /// Whether the socket `inode` is held by our parent, which is usually the engine, or by any
    /// process that no sandbox of ours confines.
    pub fn has_unconfined_holder(inode: u64) -> bool {
        let socket = PathBuf::from(format!("socket:[{inode}]"));
        let holds = |process: &str| {
            let mut descriptors = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
            descriptors.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target == socket))
        };
        holds(&std::os::unix::process::parent_id().to_string())
            || processes().any(|process| holds(&process) && is_unconfined(&process))
    }

    /// The names in `/proc`, among which are the ids of all processes.
    fn processes() -> impl Iterator<Item = String> {
        let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
        entries.filter_map(|entry| entry.file_name().into_string().ok())
    }

    /// Whether a process has no more seccomp filters than this one, and is not a supervisor, which
    /// makes connections for confined commands.
    fn is_unconfined(process: &str) -> bool {
        let filters = |process| status(process, "Seccomp_filters:").and_then(|count| count.parse::<u32>().ok());
        filters(process) <= filters("self")
            && status(process, "Name:").is_some_and(|name| name != wasmcmd_sandbox::SUPERVISOR_NAME)
    }

    fn status(process: &str, key: &str) -> Option<String> {
        let text = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
        text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_string()))
    }

    #[cfg(test)]
    mod tests {
        use std::net::{Ipv4Addr, TcpListener, TcpStream};

        use super::*;

        #[test]
        fn both_look_ups_find_the_other_end_of_a_connection() {
            let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
            let client = TcpStream::connect(listener.local_addr().unwrap()).unwrap();
            let [far, near] = [client.local_addr(), listener.local_addr()]
                .map(|end| SocketAddrV4::new(Ipv4Addr::LOCALHOST, end.unwrap().port()));
            let expected = Some((rustix::process::geteuid().as_raw(), rustix::fs::fstat(&client).unwrap().st_ino));
            assert_eq!(ask_kernel(far, near), expected);
            assert_eq!(search_proc(far, near), expected);
            // Nothing is connected from the listener's port to itself, though the listener is there.
            assert_eq!(ask_kernel(near, near), None);
            assert_eq!(search_proc(near, near), None);
        }
    }
}
