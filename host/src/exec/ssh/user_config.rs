//! Applies the user's ssh config. OpenSSH's own `ssh -G` reads it, so `Match` and `Include` mean
//! what they mean to `ssh`.

use std::path::Path;

use wasmcmd_sandbox::paths;

use super::hop::{Agent, Hop, Key};
use crate::inputs::Login;

/// More jump hosts than this can only be a loop.
const MAX_HOPS: usize = 16;

/// Completes the last of `hops` from its entry in the config, and puts its jump hosts before it.
/// `given` is what the user wrote for it. Returns the `ProxyCommand` that reaches the first hop, if any.
pub fn apply(hops: &mut Vec<Hop>, given: &Login) -> Result<Option<String>, String> {
    let Some(mut target) = hops.pop() else { return Ok(None) };
    let template = Hop { password: None, keys: Vec::new(), host_key: None, known_hosts: None, ..target.clone() };
    let mut overrides = Vec::new();
    overrides.extend(given.user.known().into_iter().flat_map(|user| ["-l".into(), user.clone()]));
    overrides.extend(given.port.known().into_iter().flat_map(|port| ["-p".into(), port.to_string()]));
    let mut entry = HostConfig::of(&target.host, &overrides)?;
    entry.fill(&mut target);
    hops.push(target);
    // A `proxy` in the program wins over the config's way there.
    if hops.len() > 1 {
        return Ok(None);
    }
    // As in ssh, only the first jump host's own jumps count.
    while let Some(jumps) = entry.get("proxyjump").map(String::from) {
        for jump in jumps.rsplit(',') {
            let mut hop = template.clone();
            entry = HostConfig::of(&format!("ssh://{}", jump.trim_start_matches("ssh://")), &[])?;
            entry.fill(&mut hop);
            hops.insert(0, hop);
        }
        if hops.len() > MAX_HOPS {
            return Err("`ProxyJump` goes round in a circle".into());
        }
    }
    Ok(entry.get("proxycommand").map(|command| expand(command, &hops[0], &entry)))
}

/// Fills in the `%` tokens of a setting.
fn expand(text: &str, hop: &Hop, entry: &HostConfig) -> String {
    let (port, home) = (hop.port.to_string(), paths::home().unwrap_or_default());
    let tokens = [
        ("%h", hop.host.as_str()),
        ("%p", &port),
        ("%r", &hop.user),
        ("%n", entry.get("host").unwrap_or(&hop.host)),
        ("%d", &home.to_string_lossy()),
    ];
    let pieces = text
        .split("%%")
        .map(|piece| tokens.iter().fold(piece.to_string(), |piece, (token, value)| piece.replace(token, value)));
    pieces.collect::<Vec<_>>().join("%")
}

/// The settings for one host, as `ssh -G` prints them: a lowercase key and a value on each line.
struct HostConfig(String);

impl HostConfig {
    fn of(destination: &str, flags: &[String]) -> Result<HostConfig, String> {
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
            Ok(done) if done.status.success() => Ok(HostConfig(String::from_utf8_lossy(&done.stdout).into_owned())),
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

    /// Applies these settings to `hop`. Keys and an agent are added; a host key that is checked already stays so.
    fn fill(&self, hop: &mut Hop) {
        hop.host = self.get("hostname").unwrap_or(&hop.host).into();
        hop.user = self.get("user").unwrap_or(&hop.user).into();
        hop.port = self.get("port").and_then(|port| port.parse().ok()).unwrap_or(hop.port);
        let named = hop.clone();
        let locate = |path: &str| paths::absolute(Path::new(""), expand(path, &named, self).as_ref());
        let read = |path: &str| std::fs::read_to_string(locate(path)).ok();
        for path in self.all("identityfile") {
            let certificate = self.get("certificatefile").map_or_else(|| read(&format!("{path}-cert.pub")), read);
            hop.keys.extend(read(path).map(|text| Key {
                text: text.into(),
                passphrase: None,
                certificate,
                was_named: false,
            }));
        }
        if let Some(socket) = self
            .get("identityagent")
            .filter(|socket| socket.contains('/') && !hop.agent.as_ref().is_some_and(|agent| agent.was_named))
        {
            hop.agent = Some(Agent { socket: locate(socket), was_named: false });
        }
        let files =
            self.all("userknownhostsfile").chain(self.all("globalknownhostsfile")).flat_map(str::split_whitespace);
        let known = files.filter_map(read).collect::<Vec<_>>().join("\n");
        let is_strict = self.get("stricthostkeychecking") == Some("true");
        if !hop.checks_host() && (is_strict || super::known_hosts::lists(&known, &hop.host, hop.port)) {
            hop.known_hosts = Some(known);
        }
    }
}
