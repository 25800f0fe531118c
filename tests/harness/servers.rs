//! Small servers on loopback, which live until the test process ends.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex, mpsc};
use std::time::{Duration, Instant};

pub fn free_port() -> u16 {
    TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}

/// Calls `handle` on a thread of its own for each connection to `address`. Returns the port.
pub fn serve(address: &str, handle: impl Fn(TcpStream) + Send + Sync + 'static) -> u16 {
    let (listener, handle) = (TcpListener::bind(address).unwrap(), Arc::new(handle));
    let port = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        for (stream, handle) in listener.incoming().flatten().zip(std::iter::repeat(handle)) {
            std::thread::spawn(move || handle(stream));
        }
    });
    port
}

/// Answers every request with `hello`. As a proxy it accepts `CONNECT`, and is the far end too.
pub struct Http {
    pub port: u16,
    pub requests: Arc<Mutex<Vec<String>>>,
}

impl Http {
    pub fn on(address: &str) -> Http {
        Http::answering(address, "200 OK")
    }

    pub fn answering(address: &str, status: &'static str) -> Http {
        let requests = Arc::new(Mutex::new(Vec::new()));
        let seen = requests.clone();
        let port = serve(address, move |stream| {
            let mut lines = BufReader::new(&stream).lines().map_while(Result::ok);
            while let Some(first) = lines.next() {
                lines.find(String::is_empty);
                seen.lock().unwrap().push(first.clone());
                if !first.starts_with("CONNECT") {
                    let answer = format!("HTTP/1.1 {status}\r\nContent-Length: 5\r\nConnection: close\r\n\r\nhello");
                    _ = (&stream).write_all(answer.as_bytes());
                    return;
                }
                _ = (&stream).write_all(b"HTTP/1.1 200 OK\r\n\r\n");
            }
        });
        Http { port, requests }
    }

    pub fn count(&self) -> usize {
        self.requests.lock().unwrap().len()
    }
}

/// A web server whose answers the test writes. It hangs up on TLS.
pub struct Scripted {
    pub port: u16,
    /// The head of each request in lower case, and then its body. For a connection that began TLS it is empty.
    pub heads: Arc<Mutex<Vec<String>>>,
}

impl Scripted {
    /// `answer` gets a request's head. After sending what it returns, the server waits for the client to hang up.
    pub fn start(answer: impl Fn(&str) -> Vec<u8> + Send + Sync + 'static) -> Scripted {
        let heads = Arc::new(Mutex::new(Vec::new()));
        let seen = heads.clone();
        let port = serve("127.0.0.1:0", move |stream| {
            let mut reader = BufReader::new(&stream);
            if !reader.fill_buf().is_ok_and(|start| start.first().is_some_and(u8::is_ascii_uppercase)) {
                return seen.lock().unwrap().push(String::new());
            }
            let lines = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty());
            let mut head = lines.collect::<Vec<_>>().join("\n").to_lowercase();
            if let Some(len) = head.lines().find_map(|line| line.strip_prefix("content-length: ")?.parse().ok()) {
                _ = reader.by_ref().take(len).read_to_string(&mut head);
            }
            seen.lock().unwrap().push(head.clone());
            _ = (&stream).write_all(&answer(&head));
            _ = reader.read(&mut [0]);
        });
        Scripted { port, heads }
    }

    /// A whole response. `start` is its status, and any further lines of its head.
    pub fn response(start: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
        let head = format!("HTTP/1.1 {start}\r\nContent-Length: {}\r\nConnection: close\r\n\r\n", body.as_ref().len());
        [head.as_bytes(), body.as_ref()].concat()
    }

    /// One that starts a long body, and sends no more of it.
    pub fn stalling() -> Scripted {
        Scripted::start(|_| b"HTTP/1.1 200 OK\r\nContent-Length: 1000\r\n\r\nstart".into())
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn count(&self) -> usize {
        self.heads.lock().unwrap().len()
    }
}

/// Forwards to a port, with a delay each way, until it is told to go silent or to cut.
#[derive(Default)]
pub struct Relay {
    pub silent: AtomicBool,
    pub connections: AtomicUsize,
    /// Cuts the connection once this many bytes have gone to the server. 0 is never.
    pub cut_after: AtomicUsize,
    /// Slows each direction down to this. 0 is no limit.
    pub bytes_per_second: AtomicUsize,
    streams: Mutex<Vec<TcpStream>>,
}

impl Relay {
    pub fn start(own_port: u16, to: u16, delay: Duration) -> (u16, Arc<Relay>) {
        Relay::at(&format!("127.0.0.1:{own_port}"), to, delay)
    }

    pub fn at(address: &str, to: u16, delay: Duration) -> (u16, Arc<Relay>) {
        let relay = Arc::new(Relay::default());
        let shared = relay.clone();
        let port = serve(address, move |client| {
            let server = TcpStream::connect(("127.0.0.1", to)).unwrap();
            shared.connections.fetch_add(1, SeqCst);
            shared.streams.lock().unwrap().push(client.try_clone().unwrap());
            std::thread::scope(|threads| {
                threads.spawn(|| shared.pour(&server, &client, delay, 0));
                shared.pour(&client, &server, delay, shared.cut_after.load(SeqCst));
            });
        });
        (port, relay)
    }

    pub fn cut(&self) {
        self.streams.lock().unwrap().drain(..).for_each(|stream| _ = stream.shutdown(Shutdown::Both));
    }

    fn pour(&self, mut from: &TcpStream, mut to: &TcpStream, delay: Duration, limit: usize) {
        let (sender, chunks) = mpsc::channel::<(Instant, Vec<u8>)>();
        to.set_nodelay(true).unwrap();
        std::thread::scope(|threads| {
            threads.spawn(move || {
                for (due, chunk) in chunks {
                    std::thread::sleep(due.saturating_duration_since(Instant::now()));
                    if !self.silent.load(SeqCst) {
                        _ = to.write_all(&chunk);
                    }
                }
                _ = to.shutdown(Shutdown::Both);
            });
            let (mut buffer, mut total) = (vec![0; 1 << 16], 0);
            while let Ok(count @ 1..) = from.read(&mut buffer)
                && (limit == 0 || total < limit)
            {
                // As the far end of a real link would, since the client's own setting stops here.
                _ = rustix::net::sockopt::set_tcp_quickack(from, true);
                total += count;
                let microseconds = (count * 1_000_000).checked_div(self.bytes_per_second.load(SeqCst));
                std::thread::sleep(Duration::from_micros(microseconds.unwrap_or(0) as u64));
                _ = sender.send((Instant::now() + delay, buffer[..count].to_vec()));
            }
            drop(sender);
        });
    }
}
