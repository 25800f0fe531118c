//! The input that says which spellings of a text are one value.

use std::collections::BTreeMap;

use super::deciding::keys_are_paths;
use crate::model::schema::{Declared, Given, Input, Type};
use crate::model::{Value, suggest};

/// The input of a kind whose texts may be compared by their meaning.
#[derive(Declared)]
pub struct Comparing {
    /// Path patterns, each with how its text is compared: `json`, `yaml`, `caseless`, `trimmed`, `subset`, or a list of them.
    #[field(ty = CompareMode::ty().map().checked(keys_are_paths), bookkeeping)]
    pub compare: BTreeMap<String, CompareMode>,
}

/// How one text is compared.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct CompareMode {
    pub format: Option<Format>,
    pub is_caseless: bool,
    pub is_trimmed: bool,
    /// For drift: keys that only the real thing has don't count.
    pub is_subset: bool,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Format {
    Json,
    Yaml,
}

impl CompareMode {
    const WORDS: [&str; 5] = ["json", "yaml", "caseless", "trimmed", "subset"];

    /// Reads one word, or a list of them.
    pub fn parse(given: &Value) -> Result<CompareMode, String> {
        let mut mode = CompareMode::default();
        let words = if matches!(given.plain(), Value::List(_)) { given.items() } else { std::slice::from_ref(given) };
        for word in words.iter().filter(|word| !word.is_unknown()) {
            match word.as_str().unwrap_or(word.kind_name()) {
                "json" | "yaml" if mode.format.is_some() => return Err("give only one of `json` and `yaml`".into()),
                "json" => mode.format = Some(Format::Json),
                "yaml" => mode.format = Some(Format::Yaml),
                "caseless" => mode.is_caseless = true,
                "trimmed" => mode.is_trimmed = true,
                "subset" => mode.is_subset = true,
                other => return Err(format!("`{other}` is no way to compare. {}", suggest(other, Self::WORDS))),
            }
        }
        Ok(mode)
    }

    /// What holds when both apply. The format of `inner` wins.
    pub fn and(self, inner: CompareMode) -> CompareMode {
        CompareMode {
            format: inner.format.or(self.format),
            is_caseless: self.is_caseless || inner.is_caseless,
            is_trimmed: self.is_trimmed || inner.is_trimmed,
            is_subset: self.is_subset || inner.is_subset,
        }
    }
}

impl Input for CompareMode {
    fn ty() -> Type {
        Type::Any.checked(|given| CompareMode::parse(given).map(drop))
    }

    fn read(given: Given<'_>) -> Option<Self> {
        CompareMode::parse(given.known()?).ok()
    }
}
