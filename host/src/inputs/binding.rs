//! `inject`: where a credential may go that the command never holds.

use wasmcmd_sandbox::grants::network::Destination;

use crate::model::Value;
use crate::model::schema::{Declared, Given, Input, Type};

/// Where a variable's real value may go. The command gets a placeholder, which is swapped on the way out.
#[derive(Clone, Declared)]
#[declared(token = "index:Binding")]
pub struct Binding {
    /// The servers that get it, as `host:port`. `network` must grant them too.
    pub to: Vec<Destination>,
    /// The only requests that may go there, such as `GET /orgs/acme/**` or `* /hooks/*`. By default, any.
    #[field(keeps_empty)]
    pub requests: Option<Vec<RequestRule>>,
    /// The headers that it may stand in, besides `Authorization`.
    pub headers: Vec<String>,
}

/// A method, or `*`, and a path. In the path `*` stands for any text without a `/`, and a last `/**` for any rest.
#[derive(Clone, Debug, PartialEq)]
pub struct RequestRule {
    method: String,
    path: String,
}

impl RequestRule {
    pub fn parse(text: &str) -> Result<RequestRule, String> {
        let (method, path) = text.trim().split_once(' ').unwrap_or_default();
        let path = path.trim_start();
        let is_method = method == "*" || (!method.is_empty() && method.bytes().all(|byte| byte.is_ascii_alphabetic()));
        if !is_method || !path.starts_with('/') {
            return Err(format!("`{text}` is not a method and a path. Write one like `GET /orgs/acme/**`"));
        } else if path.contains('?') {
            return Err(format!("`{text}` has a query, and only the path is matched. Leave it out"));
        } else if path.trim_end_matches("/**").split('/').any(|segment| segment.matches('*').count() > 1) {
            return Err(format!("`{text}`: a part of the path may have one `*`, and `/**` may stand only at its end"));
        }
        Ok(RequestRule { method: method.to_uppercase(), path: path.into() })
    }

    /// `path` has been decoded.
    pub fn allows(&self, method: &str, path: &str) -> bool {
        let (pattern, takes_rest) = self.path.strip_suffix("/**").map_or((&*self.path, false), |start| (start, true));
        let mut segments = path.split('/');
        let matches = |pattern: &str, segment: &str| match pattern.split_once('*') {
            Some((start, end)) => {
                !segment.is_empty() && segment.strip_prefix(start).is_some_and(|rest| rest.ends_with(end))
            }
            None => pattern == segment,
        };
        (self.method == "*" || self.method == method)
            && pattern.split('/').all(|pattern| segments.next().is_some_and(|segment| matches(pattern, segment)))
            && (takes_rest || segments.next().is_none())
    }
}

impl std::fmt::Display for RequestRule {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{} {}", self.method, self.path)
    }
}

impl Input for RequestRule {
    fn ty() -> Type {
        Type::Word.checked(|value: &Value| RequestRule::parse(value.as_str().unwrap_or_default()).map(drop))
    }

    fn read(given: Given<'_>) -> Option<Self> {
        RequestRule::parse(given.value.as_str()?).ok()
    }
}

impl Binding {
    /// A binding, as it is written, in words for a reviewer. `show` spells each item.
    pub fn describe(name: &str, binding: &Value, show: impl Fn(&Value) -> String) -> String {
        let list = |key: &str| binding[key].items().iter().map(&show).collect::<Vec<_>>().join(" and ");
        let requests = match &binding[Binding::REQUESTS] {
            Value::Null => "any request".into(),
            requests if requests.items().is_empty() => "no request".into(),
            _ => list(Binding::REQUESTS),
        };
        let headers = Some(list(Binding::HEADERS)).filter(|headers| !headers.is_empty());
        let headers = headers.map(|headers| format!(", also in {headers}")).unwrap_or_default();
        format!("send {name} unseen to {}, on {requests}{headers}", list(Binding::TO))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_matches_whole_segments() {
        for (rule, request, expected) in [
            ("GET /orgs/acme/**", "GET /orgs/acme", true),
            ("GET /orgs/acme/**", "GET /orgs/acme/a/b", true),
            ("GET /orgs/acme/**", "GET /orgs/acme2", false),
            ("get /orgs/acme/**", "POST /orgs/acme", false),
            ("* /**", "DELETE /", true),
            ("* /a/*", "PUT /a/b", true),
            ("* /a/*", "PUT /a/", false),
            ("* /a/*", "PUT /a/b/c", false),
            ("* /a/*.git/info", "GET /a/b.git/info", true),
            ("* /a/ab*ba", "GET /a/aba", false),
        ] {
            let (method, path) = request.split_once(' ').unwrap();
            assert_eq!(RequestRule::parse(rule).unwrap().allows(method, path), expected, "{rule}: {request}");
        }
        for wrong in ["/a", "GET a", "GET /a?b=c", "GET /**/a", "GET,PUT /a"] {
            assert!(RequestRule::parse(wrong).is_err(), "{wrong}");
        }
    }
}
