//! A network of a test's own, with its own name server. Nothing that is tried in it can leave the machine.

use std::net::UdpSocket;
use std::sync::{Arc, Mutex};

use rustix::thread::UnshareFlags;
use wasmcmd_sandbox::net::dns::{self, Lookup};

use crate::Project;

/// An address in the network that isn't loopback. Every name under `corp.test` has it, but for those in [`look_up`].
pub const FAR: &str = "192.0.2.10";
/// The address of `listed.test`, which only the hosts file knows.
pub const LISTED: &str = "192.0.2.11";
const NAME_SERVER: &str = "192.0.2.53";

/// The network, as seen from the thread that is in it.
pub struct PrivateNetwork {
    files: Project,
    asked: Arc<Mutex<Vec<String>>>,
}

impl PrivateNetwork {
    /// Runs `test` on a thread in a new network. The servers and programs that it starts are in there too. It needs
    /// root.
    pub fn enter(test: impl FnOnce(&PrivateNetwork) + Send) {
        // This builds the programs, which may need the real network.
        let files = Project::default();
        let inside = || test(&PrivateNetwork::set_up(files));
        if let Err(panic) = std::thread::scope(|threads| threads.spawn(inside).join()) {
            std::panic::resume_unwind(panic);
        }
    }

    fn set_up(files: Project) -> PrivateNetwork {
        #[expect(deprecated, reason = "it is unsound only for the table of descriptors, which stays shared")]
        rustix::thread::unshare(UnshareFlags::NEWNET | UnshareFlags::NEWNS).unwrap();
        files.write("resolv.conf", format!("nameserver {NAME_SERVER}\n"));
        files.write("hosts", format!("127.0.0.1 localhost\n::1 localhost\n{LISTED} listed.test\n"));
        files.write("nsswitch.conf", "passwd: files\ngroup: files\nshadow: files\nhosts: files dns\n");
        let script = format!(
            "mount --make-rprivate /; ip link set lo up
            for file in resolv.conf hosts nsswitch.conf; do mount --no-mtab --bind $file /etc/$file; done
            for address in {FAR} {LISTED} {NAME_SERVER}; do ip address add $address/32 dev lo; done"
        );
        files.sh(&script).ok();
        let (socket, asked) = (UdpSocket::bind((NAME_SERVER, 53)).unwrap(), Arc::<Mutex<Vec<String>>>::default());
        let noted = asked.clone();
        std::thread::spawn(move || {
            let mut query = [0; 512];
            while let Ok((len, client)) = socket.recv_from(&mut query) {
                let mut name = format!("something else: {:?}", &query[..len]);
                let reply = dns::reply(&query[..len], |asked| {
                    name = asked.into();
                    look_up(asked)
                });
                noted.lock().unwrap().push(name);
                _ = reply.map(|reply| socket.send_to(&reply, client));
            }
        });
        PrivateNetwork { files, asked }
    }

    /// Adds lines to the network's `resolv.conf`, in place of those added before.
    pub fn configure_resolver(&self, lines: &str) {
        self.files.write("resolv.conf", format!("nameserver {NAME_SERVER}\n{lines}\n"));
    }

    /// The names that the server has been asked for since the last call, sorted and without repeats.
    pub fn asked(&self) -> Vec<String> {
        let mut names = std::mem::take(&mut *self.asked.lock().unwrap());
        names.sort();
        names.dedup();
        names
    }
}

fn look_up(name: &str) -> Lookup {
    let address = match name.strip_suffix(".corp.test") {
        Some("loopback") => "127.0.0.1",
        Some("link-local") => "169.254.7.7",
        Some(label) if label != "missing" && !label.contains('.') => FAR,
        _ => return Lookup::NoSuchName,
    };
    Lookup::Found(vec![address.parse().unwrap()])
}
