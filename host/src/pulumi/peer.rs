//! Who is at the other end of a loopback connection. The protocol has no login, and whoever
//! connects can run commands.

use tokio::net::TcpStream;

#[cfg(not(target_os = "linux"))]
pub fn is_trusted(stream: &TcpStream) -> bool {
    let Ok(peer) = stream.peer_addr() else { return false };
    let (user, own) = (rustix::process::geteuid().as_raw().to_string(), format!("^{}", std::process::id()));
    let mut lsof = std::process::Command::new("/usr/sbin/lsof");
    lsof.args(["-nPt", "-a", "-u", &user, "-p", &own, &format!("-iTCP@{peer}")])
        .output()
        .is_ok_and(|found| !found.stdout.is_empty())
}

/// The socket must be this user's, and held by a process that no sandbox of ours confines: a
/// command granted the whole network could otherwise ask for an unconfined one.
#[cfg(target_os = "linux")]
pub fn is_trusted(stream: &TcpStream) -> bool {
    let Some((user, inode)) = linux::far_socket(stream) else { return false };
    user == rustix::process::geteuid().as_raw() && linux::has_unconfined_holder(inode)
}

#[cfg(target_os = "linux")]
mod linux {
    use std::net::SocketAddr;

    use rustix::net::{AddressFamily, RecvFlags, SendFlags, SocketFlags, SocketType, netlink};

    /// The owner and inode of the connection's other socket.
    pub fn far_socket(stream: &super::TcpStream) -> Option<(u32, u64)> {
        let (SocketAddr::V4(far), SocketAddr::V4(near)) = (stream.peer_addr().ok()?, stream.local_addr().ok()?) else {
            return None;
        };
        ask_kernel(far, near).or_else(|| {
            let spell = |end: std::net::SocketAddrV4| {
                format!("{:08X}:{:04X}", u32::from_ne_bytes(end.ip().octets()), end.port())
            };
            let table = std::fs::read_to_string("/proc/net/tcp").ok()?;
            let mut rows = table.lines().map(|row| row.split_whitespace().collect::<Vec<_>>());
            let row = rows.find(|row| row.len() > 9 && row[1] == spell(far) && row[2] == spell(near))?;
            Some((row[7].parse().ok()?, row[9].parse().ok()?))
        })
    }

    /// One `sock_diag` look-up, where reading `/proc/net/tcp` walks every socket of the machine.
    fn ask_kernel(far: std::net::SocketAddrV4, near: std::net::SocketAddrV4) -> Option<(u32, u64)> {
        let (request_len, by_family, is_request, ipv4, tcp) = (72u32, 20u16, 1u16, 2, 6);
        let address = |end: std::net::SocketAddrV4| [&end.ip().octets()[..], &[0; 12]].concat();
        let header =
            [&request_len.to_ne_bytes()[..], &by_family.to_ne_bytes(), &is_request.to_ne_bytes(), &[0; 8]].concat();
        let (any_state, any_interface, any_cookie) = ([0xff; 4], [0; 4], [0xff; 8]);
        let ends = [&far.port().to_be_bytes()[..], &near.port().to_be_bytes(), &address(far), &address(near)].concat();
        let request = [&header[..], &[ipv4, tcp, 0, 0], &any_state, &ends, &any_interface, &any_cookie].concat();

        let socket = rustix::net::socket_with(
            AddressFamily::NETLINK,
            SocketType::DGRAM,
            SocketFlags::CLOEXEC,
            Some(netlink::SOCK_DIAG),
        )
        .ok()?;
        rustix::net::send(&socket, &request, SendFlags::empty()).ok()?;
        let mut reply = [0; 512];
        let (len, _) = rustix::net::recv(&socket, &mut reply[..], RecvFlags::DONTWAIT).ok()?;
        let word = |at: usize| u32::from_ne_bytes(std::array::from_fn(|index| reply[at + index]));
        // Asked about a connection that has gone, the kernel may answer with a listener on that port.
        (len >= 88 && reply[4..6] == by_family.to_ne_bytes() && reply[20..24] == ends[..4])
            .then(|| (word(80), word(84).into()))
    }

    pub fn has_unconfined_holder(inode: u64) -> bool {
        let socket = std::path::PathBuf::from(format!("socket:[{inode}]"));
        let holds = |process: &str| {
            let mut descriptors = std::fs::read_dir(format!("/proc/{process}/fd")).into_iter().flatten().flatten();
            descriptors.any(|descriptor| descriptor.path().read_link().is_ok_and(|target| target == socket))
        };
        let status = |process: &str, key: &str| {
            let text = std::fs::read_to_string(format!("/proc/{process}/status")).ok()?;
            text.lines().find_map(|line| Some(line.strip_prefix(key)?.trim().to_string()))
        };
        let filters = |process: &str| status(process, "Seccomp_filters:").and_then(|count| count.parse::<u32>().ok());
        let is_unconfined = |process: &str| {
            filters(process) <= filters("self")
                && status(process, "Name:").is_some_and(|name| name != wasmcmd_sandbox::SUPERVISOR_NAME)
        };
        let mut others = std::iter::once("/proc")
            .flat_map(std::fs::read_dir)
            .flatten()
            .flatten()
            .filter_map(|entry| entry.file_name().into_string().ok());
        holds(&std::os::unix::process::parent_id().to_string())
            || others.any(|process| holds(&process) && is_unconfined(&process))
    }
}
