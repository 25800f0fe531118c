//! Masks secrets in text, however they are split across lines or reads, and in each [spelling].

use std::collections::BTreeSet;
use std::ops::Range;
use std::sync::OnceLock;

use aho_corasick::{AhoCorasick, AhoCorasickKind};
use memchr::memmem;
use serde_json::Value as Json;

use super::spelling::{self, DecodedText, visible};
use crate::model::{Asset, Content, Value};

/// From this many secrets, one search for them all is quicker than a search for each.
const INDEXED_FROM: usize = 16;
const MASK: &[u8] = b"[secret]";
/// The shortest secret that is masked. Masking a shorter one would garble the log.
const MIN_MASKED_LEN: usize = 4;
/// A line of a longer secret is masked on its own from this length: `fi` and `}` give nothing away.
const MIN_MASKED_LINE_LEN: usize = 12;

/// A longer secret is looked for only as it is. Its lines are secrets too.
const MAX_SPELLED_LEN: usize = 16 << 10;

#[derive(Clone, Default)]
pub struct Secrets {
    /// Only their [`visible`] bytes, as is the text that they are looked for in.
    masked: BTreeSet<Vec<u8>>,
    /// Too short to mask, but output that holds one is still marked secret.
    short: BTreeSet<String>,
    /// Finds `masked`. It is built when it is first needed, and kept, since that costs more than searching a short
    /// text.
    index: OnceLock<SecretSearch>,
}

#[derive(Clone)]
enum SecretSearch {
    Together(AhoCorasick),
    OneByOne(Vec<memmem::Finder<'static>>),
}

impl Secrets {
    /// Learns whatever is marked secret in `value`, and each long line of it.
    pub fn learn(&mut self, value: &Value) {
        self.learn_leaves(value, false, true);
    }

    /// Learns all of `value`, marked or not.
    pub fn learn_credential(&mut self, value: &Value) {
        self.learn_leaves(value, true, true);
    }

    /// Learns a command's secret output only as a whole: one secret in it doesn't make its other lines so.
    pub fn learn_printed(&mut self, value: &Value) {
        self.learn_leaves(value, false, false);
    }

    /// Learns each word of a secret script, since a shell quotes single words of it in its errors.
    pub fn learn_words(&mut self, script: &str) {
        let words = script.split(|each: char| each.is_whitespace() || "\"'`;|&<>()=".contains(each));
        words.filter(|word| word.len() >= MIN_MASKED_LEN).for_each(|word| self.add(word));
    }

    /// Learns each line of `text` that is long enough to mask at all.
    pub fn learn_lines(&mut self, text: &str) {
        text.lines().filter(|line| line.trim().len() >= MIN_MASKED_LEN).for_each(|line| self.add_spelled(line));
    }

    /// Learns the texts that are marked secret in `value` and are long enough to mask.
    pub fn learn_maskable(&mut self, value: &Value) {
        let mut found = Secrets::default();
        found.learn(value);
        self.extend(&Secrets { short: BTreeSet::new(), ..found });
    }

    pub fn extend(&mut self, other: &Secrets) {
        self.masked.extend(other.masked.iter().cloned());
        self.short.extend(other.short.iter().cloned());
        self.index.take();
    }

    fn learn_leaves(&mut self, value: &Value, secret: bool, by_line: bool) {
        match value {
            Value::Secret(inner) => {
                self.learn_leaves(&inner.value, true, by_line);
                inner.parts.iter().for_each(|part| self.learn_leaves(part, false, by_line));
            }
            Value::List(items) => items.iter().for_each(|item| self.learn_leaves(item, secret, by_line)),
            Value::Map(map) => {
                let items = map.iter().filter(|(key, _)| *key != crate::model::schema::DEFAULTS_KEY);
                items.for_each(|(_, item)| self.learn_leaves(item, secret, by_line));
            }
            Value::Text(text) if secret => self.learn_text(text, by_line),
            Value::Number(number) if secret => self.add(&number.to_string()),
            Value::Asset(asset) if secret && by_line => self.learn_asset(asset),
            _ => {}
        }
    }

    /// Learns `text` in each form in which we would pass it on.
    fn learn_text(&mut self, text: &str, by_line: bool) {
        self.add_spelled(text);
        // As it stands in the state file, or in any JSON that a command prints.
        let quoted = Json::from(text).to_string();
        self.add(&quoted[1..quoted.len() - 1]);
        if !by_line {
            return;
        }
        text.lines().filter(|line| line.trim().len() >= MIN_MASKED_LINE_LEN).for_each(|line| self.add_spelled(line));
        if !text.contains(char::is_whitespace) && text.contains(['/', '.', ':']) {
            // As a path once it is absolute, and as a host's name once it is parsed.
            let path = text.trim_start_matches(['.', '/', '~']).trim_end_matches('/');
            [path, &text.to_lowercase()]
                .iter()
                .filter(|form| form.len() >= MIN_MASKED_LEN)
                .for_each(|form| self.add(form));
        }
    }

    fn learn_asset(&mut self, asset: &Asset) {
        match &asset.content {
            Content::Omitted => {}
            Content::Text(text) => self.learn_text(text, true),
            Content::Path(place) | Content::Uri(place) => {
                self.learn_text(place.strip_prefix("file://").unwrap_or(place), true);
            }
            Content::Members(members) => members.values().for_each(|member| self.learn_asset(member)),
        }
    }

    fn add_spelled(&mut self, secret: &str) {
        self.add(secret);
        if (MIN_MASKED_LEN..=MAX_SPELLED_LEN).contains(&secret.trim().len()) {
            let count = self.masked.len();
            self.masked.extend(spelling::of(secret.trim()).into_iter().filter(|each| each.len() >= MIN_MASKED_LEN));
            if self.masked.len() > count {
                self.index.take();
            }
        }
    }

    fn add(&mut self, secret: &str) {
        let flat = visible(secret.trim().as_bytes()).bytes;
        match flat.len() {
            0 => {}
            1..MIN_MASKED_LEN => _ = self.short.insert(secret.trim().into()),
            _ if self.masked.insert(flat) => _ = self.index.take(),
            _ => {}
        }
    }

    /// Whether `text` holds any of them, even one that is too short to mask.
    pub fn are_in(&self, text: &str) -> bool {
        self.short.iter().any(|secret| text.contains(secret)) || self.would_mask(text)
    }

    pub fn would_mask(&self, text: &str) -> bool {
        !self.find(text.as_bytes(), false).0.is_empty()
    }

    pub fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&replace(text.as_bytes(), &self.find(text.as_bytes(), false).0)).into_owned()
    }

    /// Masks each text in `json`, and each key.
    pub fn mask_json(&self, json: &mut Json) {
        match json {
            Json::String(text) => *text = self.mask(text),
            Json::Array(items) => items.iter_mut().for_each(|item| self.mask_json(item)),
            Json::Object(map) => {
                map.values_mut().for_each(|item| self.mask_json(item));
                *map = std::mem::take(map).into_iter().map(|(key, item)| (self.mask(&key), item)).collect();
            }
            _ => {}
        }
    }

    /// The merged ranges of `text` that hold a secret. If `has_more` is to come, also where a secret
    /// may begin that runs past the end.
    fn find(&self, text: &[u8], has_more: bool) -> (Vec<Range<usize>>, usize) {
        if self.masked.is_empty() {
            return (Vec::new(), text.len());
        }
        let mut ranges = Vec::new();
        let mut undecided = text.len();
        let unquoted = spelling::has_quoting(text).then(|| spelling::unquoted(text));
        for DecodedText { bytes, spans, settled } in [visible(text)].into_iter().chain(unquoted) {
            let end_of = |(start, len): (usize, u8)| start + usize::from(len);
            let in_text = |found: Range<usize>| spans[found.start].0..end_of(spans[found.end - 1]);
            ranges.extend(self.occurrences(&bytes).into_iter().map(in_text));
            let sure = &bytes[..spans.partition_point(|(start, _)| *start < settled)];
            let begun =
                if has_more { self.masked.iter().filter_map(|secret| start_at_end(sure, secret)).min() } else { None };
            undecided = undecided.min(begun.map_or(settled, |at| spans[at].0));
        }
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        (ranges, undecided)
    }

    fn occurrences(&self, flat: &[u8]) -> Vec<Range<usize>> {
        match self.index.get_or_init(|| SecretSearch::of(&self.masked)) {
            SecretSearch::Together(index) => index.find_overlapping_iter(flat).map(|found| found.range()).collect(),
            SecretSearch::OneByOne(finders) => finders
                .iter()
                .flat_map(|finder| finder.find_iter(flat).map(|at| at..at + finder.needle().len()))
                .collect(),
        }
    }
}

impl SecretSearch {
    fn of(secrets: &BTreeSet<Vec<u8>>) -> SecretSearch {
        let together = || AhoCorasick::builder().kind(Some(AhoCorasickKind::NoncontiguousNFA)).build(secrets).ok();
        match (secrets.len() >= INDEXED_FROM).then(together).flatten() {
            Some(index) => SecretSearch::Together(index),
            None => SecretSearch::OneByOne(secrets.iter().map(|each| memmem::Finder::new(each).into_owned()).collect()),
        }
    }
}

fn start_at_end(flat: &[u8], secret: &[u8]) -> Option<usize> {
    let tail = flat.len().saturating_sub(secret.len() - 1);
    memchr::memchr_iter(secret[0], &flat[tail..]).map(|at| tail + at).find(|&at| secret.starts_with(&flat[at..]))
}

fn replace(text: &[u8], ranges: &[Range<usize>]) -> Vec<u8> {
    let mut masked = Vec::with_capacity(text.len());
    let mut from = 0;
    for range in ranges {
        masked.extend([&text[from..range.start], MASK].concat());
        from = range.end;
    }
    masked.extend(&text[from..]);
    masked
}

/// Masks a stream, holding back what may turn out to be the start of a secret.
pub struct StreamMask {
    secrets: Secrets,
    held: Vec<u8>,
    /// Whether anything has been masked.
    pub saw_secret: bool,
}

impl StreamMask {
    /// Bounds what a flood of blank lines after half a secret can make it hold.
    const MAX_HELD_LEN: usize = 4 << 20;

    pub fn new(secrets: Secrets) -> Self {
        StreamMask { secrets, held: Vec::new(), saw_secret: false }
    }

    /// Takes the next bytes, and returns those that are now safe to show.
    pub fn push(&mut self, data: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(data);
        let (mut ranges, undecided) = self.secrets.find(&self.held, true);
        self.saw_secret |= !ranges.is_empty();
        let mut cut = if is_last || self.held.len() > Self::MAX_HELD_LEN { self.held.len() } else { undecided };
        cut = ranges.iter().find(|range| range.contains(&cut)).map_or(cut, |range| range.start);
        ranges.retain(|range| range.end <= cut);
        let masked = replace(&self.held[..cut], &ranges);
        self.held.drain(..cut);
        masked
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_secret_is_masked_in_each_spelling_however_that_is_split(rest in r#"[a-c4né😀'"\\% +/&\t]{0,8}"#, before in "[x-z]{0,3}", chunk in 1..9usize) {
            use base64::Engine;
            let secret = format!("Q{rest}WWWWWWW");
            let mut secrets = Secrets::default();
            secrets.learn(&Value::from(secret.as_str()).into_secret());
            let in_base64 = format!("{before}{secret}{before}");
            for spelled in [
                url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
                secret.bytes().map(|byte| format!("%{byte:02x}")).collect(),
                secret.encode_utf16().map(|unit| format!("\\u{unit:04x}")).collect(),
                Json::from(secret.as_str()).to_string().replace('/', "\\/"),
                secret.replace('\'', r"'\''"),
                secret.as_bytes().escape_ascii().to_string(),
                base64::prelude::BASE64_STANDARD.encode(&in_base64),
                base64::prelude::BASE64_URL_SAFE_NO_PAD.encode(&in_base64),
            ] {
                let mut mask = StreamMask::new(secrets.clone());
                let mut shown: Vec<u8> = format!("<{spelled}>").as_bytes().chunks(chunk).flat_map(|data| mask.push(data, false)).collect();
                shown.extend(mask.push(&[], true));
                let shown = String::from_utf8(shown).unwrap();
                prop_assert!(shown.contains("[secret]") && shown.len() <= 24, "{spelled} is shown as {shown}");
            }
        }

        #[test]
        fn a_secret_is_masked_however_it_is_split(secret in "[a-c]{4,8}", around in "[a-c \n]{0,9}", newline in 0..8usize, split in "\n|\x1b\\[1;31m", others in 0..2 * INDEXED_FROM, chunk in 1..9usize) {
            let mut secrets = Secrets::default();
            secrets.learn(&Value::from(secret.as_str()).into_secret());
            (0..others).for_each(|other| secrets.add(&format!("other-{other}")));
            let (head, tail) = secret.split_at(newline.min(secret.len()));
            let mut mask = StreamMask::new(secrets);
            let mut shown: Vec<u8> = format!("{around}{head}{split}{tail}{around}!").as_bytes().chunks(chunk).flat_map(|data| mask.push(data, false)).collect();
            shown.extend(mask.push(&[], true));
            let shown = String::from_utf8(shown).unwrap();
            prop_assert!(shown.ends_with('!') && !shown.replace("[secret]", "#").replace(&split, "").replace('\n', "").contains(&secret), "{shown}");
        }
    }
}
