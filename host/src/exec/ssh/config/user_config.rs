//! Applies the user's ssh config to the way to a host.

use std::path::{Path, PathBuf};

use russh::keys::PrivateKey;
use wasmcmd_sandbox::paths;

use super::ssh_settings::SshSettings;
use crate::exec::ssh::algorithms::AllowedAlgorithms;
use crate::exec::ssh::trust::hop::{Agent, ConfiguredTrust, Hop, Key, Strictness};
use crate::exec::ssh::trust::host_key::parse_pinned;
use crate::inputs::Login;

/// More jump hosts than this can only be a loop.
const MAX_HOPS: usize = 16;
/// The options by which `ssh` would trust a host in a way that we can't.
const OTHER_WAYS_TO_TRUST: [&str; 3] = ["KnownHostsCommand", "VerifyHostKeyDNS", "GSSAPIKeyExchange"];

/// Completes the last of `hops` from its entry in the config, and puts its jump hosts before it.
/// `given` is what the user wrote for it. Returns the `ProxyCommand` that reaches the first hop, if any.
pub async fn apply(hops: &mut Vec<Hop>, given: &Login) -> Result<Option<String>, String> {
    let Some(mut target) = hops.pop() else { return Ok(None) };
    let template = Hop { password: None, keys: Vec::new(), host_key: None, known_hosts: None, ..target.clone() };
    let port = given.port.known().map(u16::to_string);
    let mut settings = SshSettings::of(&target.host, given.user.known().map(String::as_str), port.as_deref()).await?;
    fill(&mut target, &settings)?;
    hops.push(target);
    // A `proxy` in the program wins over the config's way there. The config still says whether it is trusted.
    if let [bastion, _] = &mut hops[..] {
        let own = SshSettings::of(&bastion.host, None, Some(&bastion.port.to_string())).await?;
        bastion.trust = Some(trust(bastion, &own)?);
        return Ok(None);
    }
    // As in ssh, only the first jump host's own jumps count.
    while let Some(jumps) = settings.get("proxyjump").map(String::from) {
        for jump in jumps.rsplit(',') {
            let (user, host, port) = parts_of_jump(jump);
            let mut hop = template.clone();
            settings = SshSettings::of(host, user, port).await?;
            fill(&mut hop, &settings)?;
            hops.insert(0, hop);
        }
        if hops.len() > MAX_HOPS {
            return Err("`ProxyJump` goes round in a circle".into());
        }
    }
    let Some(command) = settings.get("proxycommand") else { return Ok(None) };
    if settings.is_on("proxyusefdpass") {
        return Err("`ProxyUseFdpass` isn't supported. Use a `ProxyCommand` that talks on stdin and stdout".into());
    }
    expand(command, &hops[0], &settings).map(Some)
}

/// The user, the host and the port in `user@host:port`. An IPv6 address has brackets.
fn parts_of_jump(jump: &str) -> (Option<&str>, &str, Option<&str>) {
    let jump = jump.trim_start_matches("ssh://");
    let (user, place) = jump.rsplit_once('@').map_or((None, jump), |(user, place)| (Some(user), place));
    let (host, port) = match place.strip_prefix('[') {
        Some(bracketed) => bracketed.split_once(']').unwrap_or((bracketed, "")),
        None => place.split_once(':').unwrap_or((place, "")),
    };
    (user, host, Some(port.trim_start_matches(':')).filter(|port| !port.is_empty()))
}

fn expand(text: &str, hop: &Hop, settings: &SshSettings) -> Result<String, String> {
    let mut expanded = String::new();
    let mut rest = text.chars();
    let typed = settings.get("host").unwrap_or(&hop.host);
    let system = rustix::system::uname();
    let machine = system.nodename().to_string_lossy();
    while let Some(next) = rest.next() {
        expanded += &match (next == '%').then(|| rest.next().unwrap_or('%')) {
            None | Some('%') => next.into(),
            Some('h') => hop.host.clone(),
            Some('p') => hop.port.to_string(),
            Some('r') => hop.user.clone(),
            Some('n') => typed.into(),
            Some('k') => settings.get("hostkeyalias").unwrap_or(typed).into(),
            Some('d') => paths::home().unwrap_or_default().display().to_string(),
            Some('i') => rustix::process::getuid().as_raw().to_string(),
            Some('u') => std::env::var("USER").or_else(|_| std::env::var("LOGNAME")).unwrap_or_default(),
            Some('l') => machine.to_string(),
            Some('L') => machine.split('.').next().unwrap_or_default().into(),
            Some(other) => return Err(format!("`%{other}` in `{text}` isn't supported. Spell it out")),
        };
    }
    Ok(expanded)
}

/// The path that a setting names, with its tokens, its `${VARIABLES}` and its `~` filled in.
fn locate(text: &str, hop: &Hop, settings: &SshSettings) -> Result<PathBuf, String> {
    let mut pieces = text.split("${");
    let mut path = expand(pieces.next().unwrap_or_default(), hop, settings)?;
    for (name, rest) in pieces.map(|piece| piece.split_once('}').unwrap_or((piece, ""))) {
        path += &std::env::var(name).map_err(|_| format!("`{text}` needs the variable {name}, which isn't set"))?;
        path += &expand(rest, hop, settings)?;
    }
    Ok(paths::absolute(Path::new(""), path.as_ref()))
}

fn read(path: &Path) -> Option<String> {
    std::fs::read(path).ok().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}

/// Applies `settings` to `hop`. What the program gave for it stays, and comes first.
fn fill(hop: &mut Hop, settings: &SshSettings) -> Result<(), String> {
    hop.host = settings.get("hostname").unwrap_or(&hop.host).into();
    hop.user = settings.get("user").unwrap_or(&hop.user).into();
    hop.port = settings.get("port").and_then(|port| port.parse().ok()).unwrap_or(hop.port);
    hop.only_ipv6 = settings.get("addressfamily").filter(|family| *family != "any").map(|family| family == "inet6");
    hop.algorithms = Some(AllowedAlgorithms {
        key_exchanges: settings.list("kexalgorithms"),
        ciphers: settings.list("ciphers"),
        macs: settings.list("macs"),
        host_keys: settings.list("hostkeyalgorithms"),
    });
    hop.trust = Some(trust(hop, settings)?);
    add_identities(hop, settings)
}

/// Adds the config's keys, and chooses the agent.
fn add_identities(hop: &mut Hop, settings: &SshSettings) -> Result<(), String> {
    let files = |key| {
        let named = settings.all(key).filter(|path| *path != "none");
        named.map(|path| locate(path, hop, settings)).collect::<Result<Vec<_>, _>>()
    };
    let identities = files("identityfile")?;
    let certificates = files("certificatefile")?;
    let socket = match settings.all("identityagent").next() {
        None | Some("SSH_AUTH_SOCK") => paths::from_variable("SSH_AUTH_SOCK"),
        Some("none") => None,
        Some(given) => match given.strip_prefix('$').filter(|name| !name.starts_with('{')) {
            Some(name) => paths::from_variable(name),
            None => Some(locate(given, hop, settings)?),
        },
    };
    hop.agent.take_if(|agent| !agent.was_named);
    if !settings.is_on("pubkeyauthentication") {
        return Ok(());
    }
    let mut named_keys = Vec::new();
    for path in identities {
        let beside = |ending: &str| read(format!("{}{ending}", path.display()).as_ref());
        let own = read(&path);
        let given = certificates.iter().filter_map(|path| read(path));
        // An encrypted key shows its public half, and the file may be only that half, of a key in the agent.
        let inside = own.as_ref().and_then(|text| PrivateKey::from_openssh(text).ok()?.public_key().to_openssh().ok());
        named_keys.extend(
            [inside, own.clone(), beside(".pub")].into_iter().flatten().filter(|text| parse_pinned(text).is_ok()),
        );
        let certificates = given.chain(beside("-cert.pub")).collect();
        hop.keys.extend(own.map(|text| Key { text: text.into(), passphrase: None, certificates, was_named: false }));
    }
    let offers_only_named = settings.is_on("identitiesonly");
    let configured = socket.map(|socket| Agent { socket, was_named: false, named_keys, offers_only_named });
    hop.agent = hop.agent.take().or(configured);
    Ok(())
}

/// What the config says about which host is trusted. Whatever of that can't be honoured is an error.
fn trust(hop: &Hop, settings: &SshSettings) -> Result<ConfiguredTrust, String> {
    let is_pinned = hop.host_key.is_some() || hop.known_hosts.is_some();
    if let Some(option) = OTHER_WAYS_TO_TRUST.iter().find(|option| !is_pinned && settings.is_on(&option.to_lowercase()))
    {
        return Err(format!(
            "`{option}` decides whether {} is trusted, and isn't supported. Give `hostKey` or `knownHosts`, \
             or turn it off for this host",
            hop.host
        ));
    }
    let files = |key| settings.paths(key).iter().map(|path| locate(path, hop, settings)).collect::<Result<Vec<_>, _>>();
    let users = files("userknownhostsfile")?;
    let globals = files("globalknownhostsfile")?;
    let revoked = settings.get("revokedhostkeys").map(|path| revoked_keys(&locate(path, hop, settings)?));
    Ok(ConfiguredTrust {
        alias: settings.get("hostkeyalias").map(String::from),
        known_hosts: users.iter().chain(&globals).filter_map(|path| read(path)).collect::<Vec<_>>().join("\n"),
        strictness: match settings.get("stricthostkeychecking") {
            Some("ask") => Strictness::Ask,
            Some("accept-new") => Strictness::AcceptNew,
            Some("false") => Strictness::No,
            _ => Strictness::Yes,
        },
        users_file: users.into_iter().next(),
        hashes_names: settings.is_on("hashknownhosts"),
        checks_address: settings.is_on("checkhostip"),
        exempts_loopback: settings.is_on("nohostauthenticationforlocalhost"),
        revoked: revoked.transpose()?.unwrap_or_default(),
        least_rsa_bits: settings.get("requiredrsasize").and_then(|bits| bits.parse().ok()).unwrap_or(0),
        authority_algorithms: settings.list("casignaturealgorithms"),
    })
}

/// The keys in the file of `RevokedHostKeys`. As in `ssh`, no host is trusted if that can't be read.
fn revoked_keys(path: &Path) -> Result<Vec<String>, String> {
    let text = read(path).ok_or_else(|| format!("`RevokedHostKeys` {} can't be read", path.display()))?;
    let keys = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
    if keys.clone().any(|key| parse_pinned(key).is_err()) {
        return Err(format!(
            "`RevokedHostKeys` {} must hold a public key on each line. A binary revocation list isn't supported",
            path.display()
        ));
    }
    Ok(keys.map(String::from).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_jump_host_may_have_a_user_a_port_and_brackets() {
        assert_eq!(parts_of_jump("web"), (None, "web", None));
        assert_eq!(parts_of_jump("ssh://a@corp@web:2222"), (Some("a@corp"), "web", Some("2222")));
        assert_eq!(parts_of_jump("me@[::1]:22"), (Some("me"), "::1", Some("22")));
        assert_eq!(parts_of_jump("[fd00::1]"), (None, "fd00::1", None));
    }
}
