//! Whether a request may go to its server, and with which credentials in it.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::Method;
use http::header::{self, HeaderName, HeaderValue};
use http::request::Parts;
use http::uri::Authority;
use wasmcmd_sandbox::grants::network::{Destination, Host};

use crate::inputs::Binding;
use crate::output::spelling;

/// Headers by which a server may take a request for another than the one that was judged.
const OVERRIDES: [&str; 8] = [
    "x-http-method-override",
    "x-http-method",
    "x-method-override",
    "x-original-url",
    "x-rewrite-url",
    "x-forwarded-host",
    "x-host",
    "forwarded",
];

/// A variable's real value, and where it may go.
#[derive(Clone)]
pub struct Credential {
    pub name: String,
    pub value: String,
    /// The command's own binding, then those of the policies. A request must pass all of them.
    pub layers: Vec<Layer>,
}

#[derive(Clone)]
pub struct Layer {
    pub binding: Binding,
    /// Where it is written, such as `sandbox.inject.TOKEN`.
    pub place: String,
}

/// What the command has in the variable `name`. It is the same in every run, so that an output which holds it is too.
pub fn placeholder(name: &str) -> String {
    format!("wasmcmd-{name}-placeholder")
}

/// A request that may be sent.
pub struct Admitted<'c> {
    /// The server as the request names it.
    pub host: Host,
    /// The credentials that have been put in.
    pub used: Vec<&'c str>,
    /// Each spelling of a secret that the answer may repeat.
    pub secrets: Vec<String>,
}

impl Credential {
    pub(super) fn servers(&self) -> impl Iterator<Item = &Destination> {
        self.layers.first().into_iter().flat_map(|own| &own.binding.to)
    }

    /// Fails, with what to add, unless it may go with this request.
    fn admit(&self, server: &Destination, request: &Parts) -> Result<(), String> {
        for Layer { binding, place } in &self.layers {
            if !binding.to.iter().any(|own| own.covers(server)) {
                return Err(format!("To allow it, add \"{server}\" to `to` of {place}"));
            }
            let Some(rules) = &binding.requests else { continue };
            let method = request.method.as_str();
            let path = plain_path(request)?;
            if !rules.iter().any(|rule| rule.allows(method, &path)) {
                return Err(format!("To allow it, add \"{method} {}\" to `requests` of {place}", path.escape_debug()));
            }
        }
        Ok(())
    }

    /// Fails unless it may stand in the header `name`.
    fn admit_header(&self, name: &HeaderName) -> Result<(), String> {
        let lists = |layer: &&Layer| layer.binding.headers.iter().any(|own| own.eq_ignore_ascii_case(name.as_str()));
        match self.layers.iter().find(|layer| name != header::AUTHORIZATION && !lists(layer)) {
            Some(Layer { place, .. }) => {
                Err(format!("To allow {} in {name}, add that to `headers` of {place}", self.name))
            }
            None => Ok(()),
        }
    }
}

/// The request's path, decoded, unless a server might read the request in another way than we do.
fn plain_path(request: &Parts) -> Result<String, String> {
    let written = request.uri.path();
    let path = percent_encoding::percent_decode_str(written).decode_utf8().unwrap_or("%".into());
    let is_dots = |segment: &str| {
        segment.split(';').next().is_some_and(|name| name.starts_with('.') && name.trim_matches(['.', ' ']).is_empty())
    };
    let is_odd = |each: char| each.is_control() || "\\%?#".contains(each);
    if path.contains(is_odd)
        || path.contains("//")
        || path.split('/').any(is_dots)
        || written.to_lowercase().contains("%2f")
    {
        return Err(
            "With `requests`, a path can't have dot segments, `//`, a backslash, or an encoded `/` or `%`".into()
        );
    }
    let mut query = url::form_urlencoded::parse(request.uri.query().unwrap_or_default().as_bytes());
    let overriding = OVERRIDES.into_iter().find(|name| request.headers.contains_key(*name));
    match overriding.or_else(|| query.any(|(key, _)| key == "_method").then_some("_method")) {
        Some(name) => Err(format!("With `requests`, `{name}` can't stand in for its own method, host or path")),
        None => Ok(path.into()),
    }
}

/// Whether two hosts are one. `localhost` is either of its addresses.
pub fn is_same_host(one: &Host, other: &Host) -> bool {
    !matches!(other, Host::Subdomains(_)) && (one.covers(other) || other.covers(one))
}

/// The host that `request` names, which must be the one that was `dialled`.
fn named_host(request: &Parts, (dialled, port): (&Host, u16), is_tls: bool) -> Result<Host, String> {
    let parse = |authority: Authority| {
        let is_here =
            authority.port_u16().unwrap_or(if is_tls { 443 } else { 80 }) == port && !authority.as_str().contains('@');
        authority.host().parse().ok().filter(|host| is_here && is_same_host(dialled, host))
    };
    let headers: Vec<_> = request.headers.get_all(header::HOST).iter().collect();
    let named = match headers[..] {
        [only] if request.uri.authority().is_none() => Authority::try_from(only.as_bytes()).ok().and_then(parse),
        _ => None,
    };
    named.ok_or_else(|| "Its `Host` must name the server that the connection is to".into())
}

/// Judges a request on a connection to `dialled`, and puts the real values in. The error says why not, and what to do.
pub fn judge<'c>(
    credentials: &'c [Credential],
    request: &mut Parts,
    dialled: (&Host, u16),
    is_tls: bool,
) -> Result<Admitted<'c>, String> {
    let host = named_host(request, dialled, is_tls)?;
    let server = &host.at(dialled.1);
    if !is_tls && !matches!(host, Host::Address(address) if address.is_loopback()) && host != Host::Localhost {
        return Err("Plain HTTP goes only to this machine. Use HTTPS".into());
    } else if [Method::TRACE, Method::CONNECT].contains(&request.method) || request.method == "TRACK" {
        return Err("That method never goes to a server that gets a credential".into());
    } else if request.headers.get(header::UPGRADE).is_some_and(|protocol| protocol != "h2c") {
        return Err("A connection to a server that gets a credential can't be upgraded".into());
    }
    // Even a request with no credential may have a cookie from one that had.
    let bound = || credentials.iter().filter(|each| each.servers().any(|own| own.covers(server)));
    // What a policy says of this server, no binding of the command's own can lift.
    let imposed = || bound().filter(|each| each.layers.len() > 1);
    let bound = || imposed().chain(bound().filter(|_| imposed().next().is_none()));
    if !bound().any(|each| each.admit(server, request).is_ok()) {
        bound().chain(credentials).next().map_or(Ok(()), |first| first.admit(server, request))?;
    }
    let mut admitted = Admitted { host, used: Vec::new(), secrets: Vec::new() };
    for credential in credentials {
        let stand_in = placeholder(&credential.name);
        if request.uri.to_string().contains(&stand_in) {
            return Err(format!("{} is put only into a header, since a server may store a URL", credential.name));
        }
        let verdict = credential.admit(server, request);
        for (name, value) in &mut request.headers {
            let Some((swapped, spelling)) = swap(value, &stand_in, &credential.value) else { continue };
            verdict.clone().and_then(|()| credential.admit_header(name))?;
            *value = HeaderValue::try_from(swapped)
                .map_err(|_| format!("{} has a line break, which no header can", credential.name))?;
            value.set_sensitive(true);
            admitted.used.push(&credential.name);
            admitted.secrets.extend(spelling);
        }
    }
    // An answer may repeat the login of an earlier request.
    let in_base64 = credentials.iter().flat_map(|each| spelling::of(&each.value)).flat_map(String::from_utf8);
    admitted.secrets.extend(credentials.iter().map(|each| each.value.clone()).chain(in_base64));
    Ok(admitted)
}

/// A header's `value` with the `real` one in, if it has the `placeholder`. For a Basic login, also its base64.
fn swap(value: &HeaderValue, placeholder: &str, real: &str) -> Option<(String, Option<String>)> {
    let text = std::str::from_utf8(value.as_bytes()).ok()?;
    if text.contains(placeholder) {
        return Some((text.replace(placeholder, real), None));
    }
    let (scheme, login) = text.split_once(' ').filter(|(scheme, _)| scheme.eq_ignore_ascii_case("basic"))?;
    let login = String::from_utf8(BASE64_STANDARD.decode(login.trim()).ok()?)
        .ok()
        .filter(|login| login.contains(placeholder))?;
    let login = BASE64_STANDARD.encode(login.replace(placeholder, real));
    Some((format!("{scheme} {login}"), Some(login.trim_end_matches('=').into())))
}
