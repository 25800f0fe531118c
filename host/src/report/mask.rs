//! Masks secrets in text, however they are split across lines or reads.

use std::collections::BTreeSet;
use std::ops::Range;

use memchr::memmem;

use crate::value::Value;

const MASK: &[u8] = b"[secret]";
/// The shortest secret that is masked. Masking a shorter one would garble the log.
const MIN_MASKED_LEN: usize = 4;
/// A line of a longer secret is masked on its own from this length: `fi` and `}` give nothing away.
const MIN_MASKED_LINE_LEN: usize = 12;

/// The texts that must not be shown.
#[derive(Clone, Default)]
pub struct Secrets {
    /// Without line breaks, as is the text that they are looked for in.
    masked: BTreeSet<Vec<u8>>,
    /// Too short to mask, but output that holds one is still marked secret.
    short: BTreeSet<String>,
}

fn is_line_break(byte: u8) -> bool {
    byte == b'\n' || byte == b'\r'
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

    /// Learns all that `other` knows.
    pub fn extend(&mut self, other: &Secrets) {
        self.masked.extend(other.masked.iter().cloned());
        self.short.extend(other.short.iter().cloned());
    }

    fn learn_leaves(&mut self, value: &Value, secret: bool, by_line: bool) {
        match value {
            Value::Secret(inner) => self.learn_leaves(&inner.value, true, by_line),
            Value::List(items) => items.iter().for_each(|item| self.learn_leaves(item, secret, by_line)),
            Value::Map(map) => {
                let items = map.iter().filter(|(key, _)| *key != crate::schema::DEFAULTS_KEY);
                items.for_each(|(_, item)| self.learn_leaves(item, secret, by_line));
            }
            Value::Text(text) if secret => {
                self.add(text);
                // As it stands in the state file, or in any JSON that a command prints.
                let quoted = serde_json::Value::from(text.as_str()).to_string();
                self.add(&quoted[1..quoted.len() - 1]);
                text.lines()
                    .filter(|line| by_line && line.trim().len() >= MIN_MASKED_LINE_LEN)
                    .for_each(|line| self.add(line));
            }
            Value::Number(number) if secret => self.add(&number.to_string()),
            _ => {}
        }
    }

    fn add(&mut self, secret: &str) {
        let flat: Vec<u8> = secret.trim().bytes().filter(|byte| !is_line_break(*byte)).collect();
        match flat.len() {
            0 => {}
            1..MIN_MASKED_LEN => _ = self.short.insert(secret.trim().into()),
            _ => _ = self.masked.insert(flat),
        }
    }

    /// Whether `text` holds any of them.
    pub fn are_in(&self, text: &str) -> bool {
        self.short.iter().any(|secret| text.contains(secret)) || !self.find(text.as_bytes()).0.is_empty()
    }

    /// `text`, with `[secret]` in place of each.
    pub fn mask(&self, text: &str) -> String {
        String::from_utf8_lossy(&replace(text.as_bytes(), &self.find(text.as_bytes()).0)).into_owned()
    }

    /// The merged ranges of `text` that hold a secret, and where one may begin that runs past the end.
    fn find(&self, text: &[u8]) -> (Vec<Range<usize>>, usize) {
        if self.masked.is_empty() {
            return (Vec::new(), text.len());
        }
        let (positions, flat): (Vec<usize>, Vec<u8>) =
            text.iter().copied().enumerate().filter(|(_, byte)| !is_line_break(*byte)).unzip();
        let (mut ranges, mut undecided) = (Vec::new(), text.len());
        for secret in &self.masked {
            ranges
                .extend(memmem::find_iter(&flat, secret).map(|at| positions[at]..positions[at + secret.len() - 1] + 1));
            let tail = flat.len().saturating_sub(secret.len() - 1);
            let mut starts = memchr::memchr_iter(secret[0], &flat[tail..]).map(|at| tail + at);
            undecided =
                starts.find(|&at| secret.starts_with(&flat[at..])).map_or(undecided, |at| undecided.min(positions[at]));
        }
        ranges.sort_by_key(|range| range.start);
        ranges.dedup_by(|next, kept| {
            let overlaps = next.start < kept.end;
            kept.end = if overlaps { kept.end.max(next.end) } else { kept.end };
            overlaps
        });
        (ranges, undecided)
    }
}

fn replace(text: &[u8], ranges: &[Range<usize>]) -> Vec<u8> {
    let (mut masked, mut from) = (Vec::with_capacity(text.len()), 0);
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

    /// A mask for a stream that has not begun.
    pub fn new(secrets: Secrets) -> Self {
        StreamMask { secrets, held: Vec::new(), saw_secret: false }
    }

    /// Takes the next bytes, and returns those that are now safe to show.
    pub fn push(&mut self, data: &[u8], is_last: bool) -> Vec<u8> {
        self.held.extend_from_slice(data);
        let (mut ranges, undecided) = self.secrets.find(&self.held);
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
        fn a_secret_is_masked_however_it_is_split(secret in "[a-c]{4,8}", around in "[a-c \n]{0,9}", newline in 0..8usize, chunk in 1..9usize) {
            let mut secrets = Secrets::default();
            secrets.learn(&Value::from(secret.as_str()).into_secret());
            let (head, tail) = secret.split_at(newline.min(secret.len()));
            let mut mask = StreamMask::new(secrets);
            let mut shown: Vec<u8> = format!("{around}{head}\n{tail}{around}!").as_bytes().chunks(chunk).flat_map(|data| mask.push(data, false)).collect();
            shown.extend(mask.push(&[], true));
            let shown = String::from_utf8(shown).unwrap();
            prop_assert!(shown.ends_with('!') && !shown.replace("[secret]", "#").replace('\n', "").contains(&secret), "{shown}");
        }
    }
}
