//! Fills `${config.NAME}` and `${inputs.NAME}` into a package's grants, `dir` and `watch`.
//!
//! The package's author says what may be touched, and its user only which host, port or path that is. So a
//! value that would make a grant cover more than one such thing is refused.

use std::fmt;

use wasmcmd_sandbox::grants::network::Destination;

use crate::inputs::RequestRule;
use crate::model::{Secrecy, Value};

#[derive(Clone, Copy, PartialEq)]
pub enum Slot {
    /// A host and a port.
    Network,
    /// A file or a folder.
    Path,
    /// A pattern of files.
    Glob,
    /// A rule of `requests`.
    Request,
}

/// One `${...}`.
#[derive(Clone, Copy, PartialEq)]
pub struct Placeholder<'a> {
    /// Whether it names configuration, and not an input.
    pub is_config: bool,
    pub name: &'a str,
}

impl fmt::Display for Placeholder<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}.{}", if self.is_config { "config" } else { "inputs" }, self.name)
    }
}

pub struct Template<'a> {
    text: &'a str,
    parts: Vec<(&'a str, Placeholder<'a>)>,
    end: &'a str,
}

/// Why a value can't go where its placeholder is.
pub struct Misfit<'a> {
    pub placeholder: Placeholder<'a>,
    pub reason: String,
}

impl<'a> Template<'a> {
    pub fn parse(text: &'a str) -> Result<Template<'a>, String> {
        let mut parts = Vec::new();
        let mut rest = text;
        while let Some((before, opened)) = rest.split_once("${") {
            let named = opened.split_once('}').and_then(|(inside, after)| Some((inside.split_once('.')?, after)));
            let Some(((group @ ("config" | "inputs"), name), after)) = named else {
                return Err("write a value here as ${config.NAME} or ${inputs.NAME}".into());
            };
            parts.push((before, Placeholder { is_config: group == "config", name }));
            rest = after;
        }
        Ok(Template { text, parts, end: rest })
    }

    pub fn placeholders(&self) -> impl Iterator<Item = Placeholder<'a>> {
        self.parts.iter().map(|(_, placeholder)| *placeholder)
    }

    /// The text with what `spell` makes of each placeholder.
    pub fn with(&self, mut spell: impl FnMut(Placeholder<'a>) -> String) -> String {
        self.parts
            .iter()
            .map(|(before, placeholder)| format!("{before}{}", spell(*placeholder)))
            .chain([self.end.into()])
            .collect()
    }

    /// The text with its values. It is unknown if one of them is, and null if one is absent.
    pub fn fill(&self, slot: Slot, config: &Value, inputs: &Value) -> Result<Value, Misfit<'a>> {
        let value_of =
            |placeholder: Placeholder<'_>| &(if placeholder.is_config { config } else { inputs })[placeholder.name];
        let values = || self.placeholders().map(value_of);
        if values().any(|value| value.is_null() || value.forgotten_variable().is_some()) {
            return Ok(Value::Null);
        }
        let is_whole = self.parts.len() == 1 && self.parts[0].0.is_empty() && self.end.is_empty();
        let text_of = |placeholder| {
            let text = spell(value_of(placeholder));
            if slot == Slot::Network && is_whole { server_of_url(&text).unwrap_or(text) } else { text }
        };
        let refuse = |placeholder, why: &str| Misfit {
            placeholder,
            reason: format!("this goes into the package's `{}`, so {why}", self.text),
        };
        for placeholder in self.placeholders().filter(|placeholder| !value_of(*placeholder).is_unknown()) {
            if let Some(why) = objection(slot, &text_of(placeholder), is_whole) {
                return Err(refuse(placeholder, why));
            }
        }
        if values().any(Value::is_unknown) {
            return Ok(Value::Unknown);
        }
        let filled = self.with(|placeholder| match text_of(placeholder) {
            address if slot == Slot::Network && address.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{address}]"),
            text => text,
        });
        let climbs = |path: &str| path.split('/').filter(|part| *part == "..").count();
        let why = match slot {
            Slot::Network if filled.parse::<Destination>().is_err() => "that must come out as one host and port",
            Slot::Request if RequestRule::parse(&filled).is_err() => "that must come out as a method and a path",
            // Two harmless pieces can make a `..` between them.
            Slot::Path | Slot::Glob if climbs(&filled) > climbs(self.text) => "it can't make a `..` there",
            _ => return Ok(filled.into()),
        };
        self.placeholders().next().map_or(Ok(filled.into()), |first| Err(refuse(first, why)))
    }
}

/// The host and the port of a field of the type `url`.
pub fn server_of_url(text: &str) -> Result<String, String> {
    let wrong = || "expected a URL such as https://example.com/api".to_string();
    let url = url::Url::parse(text).map_err(|_| wrong())?;
    if !url.username().is_empty() || url.password().is_some() {
        return Err("a URL is shown in clear, so it can't hold a login".into());
    }
    // A parser of URLs forgives what a script's tools would read in another way.
    let is_plain = text.contains("://") && !text.contains(|each: char| each.is_whitespace() || each == '\\');
    let server = url.host_str().zip(url.port_or_known_default()).filter(|_| is_plain).ok_or_else(wrong)?;
    Ok(format!("{}:{}", server.0, server.1))
}

/// A single value, as scripts and grants get it.
pub fn spell(value: &Value) -> String {
    value.to_text().unwrap_or_else(|| value.to_json(Secrecy::Reveal).to_string())
}

/// Why `value` could widen a grant. `is_whole` is whether it is all of the grant.
fn objection(slot: Slot, value: &str, is_whole: bool) -> Option<&'static str> {
    let names_nothing = value.split('/').all(|part| part.is_empty() || part == ".");
    let is_root_or_home = (value.starts_with('/') && names_nothing) || value.trim_end_matches(['/', '.']) == "~";
    match slot {
        _ if value.is_empty() => Some("it can't be empty"),
        _ if value.contains('*') => Some("it can't hold a wildcard"),
        Slot::Network if !value.chars().all(|each| each.is_ascii_alphanumeric() || "._-:[]".contains(each)) => {
            Some("it must be a host or a port")
        }
        Slot::Network => None,
        Slot::Request => value.contains('/').then_some("it can't hold a `/`"),
        _ if value.split('/').any(|part| part == "..") => Some("it can't hold `..`"),
        Slot::Glob if value.contains(['?', '[', ']', '{', '}', '\\']) || value.starts_with('!') => {
            Some("it can't hold a wildcard")
        }
        _ if is_root_or_home || (names_nothing && !is_whole && slot == Slot::Path) => {
            Some("it must name a file or a folder of its own")
        }
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use std::path::{Component, Path};

    use proptest::prelude::*;

    use super::*;
    use crate::testing::{seeded, value};

    fn filled(slot: Slot, template: &str, value: impl Into<Value>) -> Result<Value, String> {
        let inputs = Value::from_iter([("x", value.into())]);
        Template::parse(template)?.fill(slot, &value!({"port": 5432}), &inputs).map_err(|misfit| misfit.reason)
    }

    #[test]
    fn a_value_fills_one_host_port_or_path() {
        for (slot, template, value, expected) in [
            (Slot::Network, "${inputs.x}:${config.port}", "db.test", Ok("db.test:5432")),
            (Slot::Network, "${inputs.x}:${config.port}", "::1", Ok("[::1]:5432")),
            (Slot::Network, "${inputs.x}:${config.port}", "*.test", Err("wildcard")),
            (Slot::Network, "db.test:${inputs.x}", "*", Err("wildcard")),
            (Slot::Network, "${inputs.x}.example.test:443", "other.test:443/", Err("a host or a port")),
            (Slot::Network, "${inputs.x}:443", "other.test:1", Err("one host and port")),
            (Slot::Path, "/srv/${inputs.x}", "a b/[c]", Ok("/srv/a b/[c]")),
            (Slot::Path, "${inputs.x}", ".", Ok(".")),
            (Slot::Path, "${inputs.x}", "~/", Err("of its own")),
            (Slot::Path, "/srv/${inputs.x}", "./", Err("of its own")),
            (Slot::Path, "/srv/${inputs.x}", "a/../..", Err("`..`")),
            (Slot::Glob, "${inputs.x}/*.sql", ".", Ok("./*.sql")),
            (Slot::Glob, "${inputs.x}/*.sql", "{a,b}", Err("wildcard")),
            (Slot::Path, "${x}", "a", Err("${inputs.NAME}")),
        ] {
            match (filled(slot, template, value), expected) {
                (Ok(text), Ok(expected)) => assert_eq!(text.as_str(), Some(expected)),
                (Err(reason), Err(part)) => assert!(reason.contains(part), "{value}: {reason}"),
                (found, _) => panic!("{template} with {value}: {found:?}"),
            }
        }
        assert_eq!(filled(Slot::Path, "a/${inputs.x}", Value::Unknown), Ok(Value::Unknown));
        assert_eq!(filled(Slot::Path, "a/${inputs.x}", Value::Null), Ok(Value::Null));
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_path_stays_strictly_beneath_the_folder_that_the_package_names(
            template in r"/srv/(\.?\$\{inputs\.x\}){1,2}\.?",
            value in r"[./a~*]{0,5}",
        ) {
            if let Ok(path) = filled(Slot::Path, &template, value.as_str()) {
                let beneath = Path::new(path.as_str().unwrap()).strip_prefix("/srv").unwrap();
                prop_assert!(beneath.components().next().is_some(), "{path:?}");
                prop_assert!(beneath.components().all(|part| matches!(part, Component::Normal(_))), "{path:?}");
            }
        }
    }
}
