//! Fills `${config.NAME}` and `${inputs.NAME}` into a package's grants, `dir` and `watch`.

use std::fmt;

use crate::inputs::{Piece, Slot};
use crate::model::Value;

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
            let text = value_of(placeholder).spelled();
            if slot == Slot::Network && is_whole { server_of_url(&text).unwrap_or(text) } else { text }
        };
        let piece = |placeholder| match value_of(placeholder).is_unknown() {
            true => Piece::Unknown,
            false => Piece::Value(text_of(placeholder)),
        };
        let pairs = self.parts.iter().flat_map(|(before, each)| [Piece::Written(before.to_string()), piece(*each)]);
        let pieces: Vec<Piece> = pairs.chain([Piece::Written(self.end.into())]).collect();
        let filled = slot.fill(&pieces).map_err(|(position, why)| Misfit {
            placeholder: self.parts[position / 2].1,
            reason: format!("this goes into the package's `{}`, so {why}", self.text),
        })?;
        Ok(filled.map_or(Value::Unknown, Value::from))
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
