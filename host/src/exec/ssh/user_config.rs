//! Applies the user's ssh config. OpenSSH's own `ssh -G` reads it, so `Match` and `Include` mean
//! what they mean to `ssh`.

use std::path::Path;

use wasmcmd_sandbox::paths;

use super::connection::{Connection, Hop, Key};
use crate::value::Value;

const MAX_HOPS: usize = 16;

pub fn apply(connection: &mut Connection, given: &Value) -> Result<(), String> {
    let Some(mut login) = connection.hops.pop() else { return Ok(()) };
    let template = Hop { password: None, keys: Vec::new(), host_key: None, known_hosts: None, ..login.clone() };
    let port = given["port"].as_number().map(|port| port.to_string());
    let overrides = [("-l", given["user"].to_text()), ("-p", port)]
        .into_iter()
        .filter_map(|(flag, value)| Some([flag.into(), value?]));
    let mut entry = Entry::of(&login.host, &overrides.flatten().collect::<Vec<_>>())?;
    entry.fill(&mut login);
    let mut hops = vec![login];
    // A `proxy` in the program wins over the config's way there. As in ssh, only the first jump
    // host's own jumps count.
    while connection.hops.is_empty()
        && let Some(jumps) = entry.get("proxyjump").map(String::from)
    {
        for jump in jumps.rsplit(',') {
            let mut login = template.clone();
            entry = Entry::of(&format!("ssh://{}", jump.trim_start_matches("ssh://")), &[])?;
            entry.fill(&mut login);
            hops.insert(0, login);
        }
        if hops.len() > MAX_HOPS {
            return Err("`ProxyJump` goes round in a circle".into());
        }
    }
    if connection.hops.is_empty() {
        connection.proxy_command = entry.get("proxycommand").map(|command| expand(command, &hops[0], &entry));
    }
    connection.hops.extend(hops);
    Ok(())
}

fn expand(text: &str, login: &Hop, entry: &Entry) -> String {
    let (port, home) = (login.port.to_string(), paths::home().unwrap_or_default());
    let tokens = [
        ("%h", login.host.as_str()),
        ("%p", &port),
        ("%r", &login.user),
        ("%n", entry.get("host").unwrap_or(&login.host)),
        ("%d", &home.to_string_lossy()),
    ];
    let pieces = text
        .split("%%")
        .map(|piece| tokens.iter().fold(piece.to_string(), |piece, (token, value)| piece.replace(token, value)));
    pieces.collect::<Vec<_>>().join("%")
}

struct Entry(String);

impl Entry {
    fn of(destination: &str, flags: &[String]) -> Result<Entry, String> {
        // These end up in `ProxyCommand`, which is shell.
        if flags
            .iter()
            .map(String::as_str)
            .chain([destination])
            .any(|word| word.contains(|each: char| !each.is_alphanumeric() && !"@.-_:/[]".contains(each)))
        {
            return Err("with it, the host and the user may hold only letters, digits and `@.-_:`".into());
        }
        let mut ssh = std::process::Command::new("ssh");
        if let Some(config) = paths::home().map(|home| home.join(".ssh/config")).filter(|config| config.exists()) {
            ssh.arg("-F").arg(config);
        }
        match ssh.arg("-G").args(flags).args(["--", destination]).output() {
            Ok(done) if done.status.success() => Ok(Entry(String::from_utf8_lossy(&done.stdout).into_owned())),
            Ok(done) => Err(format!("ssh can't read its config: {}", String::from_utf8_lossy(&done.stderr).trim())),
            Err(cause) => Err(format!("this needs OpenSSH's `ssh` on PATH: {cause}")),
        }
    }

    fn all<'a>(&'a self, key: &'a str) -> impl Iterator<Item = &'a str> {
        self.0
            .lines()
            .filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
            .filter(|value| *value != "none")
    }

    fn get<'a>(&'a self, key: &'a str) -> Option<&'a str> {
        self.all(key).next()
    }

    fn fill(&self, login: &mut Hop) {
        login.host = self.get("hostname").unwrap_or(&login.host).into();
        login.user = self.get("user").unwrap_or(&login.user).into();
        login.port = self.get("port").and_then(|port| port.parse().ok()).unwrap_or(login.port);
        let named = login.clone();
        let locate = |path: &str| paths::absolute(Path::new(""), expand(path, &named, self).as_ref());
        let read = |path: &str| std::fs::read_to_string(locate(path)).ok();
        for path in self.all("identityfile") {
            let certificate = self.get("certificatefile").map_or_else(|| read(&format!("{path}-cert.pub")), read);
            login.keys.extend(read(path).map(|text| Key { text, passphrase: None, certificate, was_named: false }));
        }
        if let Some(socket) = self
            .get("identityagent")
            .filter(|socket| socket.contains('/') && !login.agent.as_ref().is_some_and(|agent| agent.was_named))
        {
            login.agent = Some(super::connection::Agent { socket: locate(socket), was_named: false });
        }
        let files =
            self.all("userknownhostsfile").chain(self.all("globalknownhostsfile")).flat_map(str::split_whitespace);
        let known = files.filter_map(read).collect::<Vec<_>>().join("\n");
        let is_strict = self.get("stricthostkeychecking") == Some("true");
        if !login.checks_host() && (is_strict || super::known_hosts::lists(&known, &login.host, login.port)) {
            login.known_hosts = Some(known);
        }
    }
}
