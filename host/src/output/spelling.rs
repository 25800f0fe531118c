//! The spellings in which tools print a secret: in base64, and quoted for a URL, for JSON or for a shell.
//!
//! Each tool quotes in its own way, so the quotings aren't listed. A text is searched a second time, [`unquoted`].

use base64::Engine;
use base64::prelude::{BASE64_STANDARD, BASE64_STANDARD_NO_PAD};

use super::inert::control_sequence_len;

/// A shorter piece of base64 would turn up by chance.
const MIN_BASE64_LEN: usize = 6;
/// The longest escape: a pair of `\u` surrogates.
const MAX_ESCAPE_LEN: usize = 12;

/// Some of the bytes that a text stands for, and where each is spelled in it.
pub struct DecodedText {
    pub bytes: Vec<u8>,
    /// Where each one's spelling starts, and how long that is.
    pub spans: Vec<(usize, u8)>,
    /// Where an escape starts that the text may end in the middle of, or else its length.
    pub settled: usize,
}

/// The bytes of `text` that a reader sees. Neither a line break nor a colour in the middle of a secret hides it.
pub fn visible(text: &[u8]) -> DecodedText {
    let mut bytes = Vec::with_capacity(text.len());
    let mut spans = Vec::with_capacity(text.len());
    let mut at = 0;
    while let Some(&byte) = text.get(at) {
        let skipped = if byte == 0x1b { control_sequence_len(&text[at..]) } else { None };
        if skipped.is_none() && byte != b'\n' && byte != b'\r' {
            bytes.push(byte);
            spans.push((at, 1));
        }
        at += skipped.unwrap_or(1);
    }
    DecodedText { bytes, spans, settled: text.len() }
}

/// Whether reading `text` [`unquoted`] could find more in it.
pub fn has_quoting(text: &[u8]) -> bool {
    memchr::memchr3(b'\\', b'\'', b'"', text).or_else(|| memchr::memchr(b'%', text)).is_some()
}

/// A byte as it is compared once quoting is undone. Quotes and backslashes count for nothing, since a shell adds them
/// freely, and a form spells a space as `+`.
fn bare(byte: u8) -> Option<u8> {
    match byte {
        b'\\' | b'\'' | b'"' | b'\n' | b'\r' => None,
        b' ' => Some(b'+'),
        other => Some(other),
    }
}

/// `text` with its escapes undone, and without quotes, backslashes and what isn't [`visible`].
pub fn unquoted(text: &[u8]) -> DecodedText {
    let mut bytes = Vec::with_capacity(text.len());
    let mut spans = Vec::with_capacity(text.len());
    let mut at = 0;
    let mut settled = text.len();
    while let Some(&byte) = text.get(at) {
        let rest = &text[at..];
        let mut buffer = [byte, 0, 0, 0];
        let (count, len) = match byte {
            0x1b => control_sequence_len(rest).map_or((1, 1), |len| (0, len)),
            b'%' | b'\\' => {
                if rest.len() < MAX_ESCAPE_LEN && !rest.contains(&b'\n') {
                    settled = settled.min(at);
                }
                escape(rest, &mut buffer).unwrap_or((1, 1))
            }
            _ => (1, 1),
        };
        for byte in buffer[..count].iter().copied().filter_map(bare) {
            bytes.push(byte);
            spans.push((at, len as u8));
        }
        at += len;
    }
    DecodedText { bytes, spans, settled }
}

/// Writes to `meant` what the escape at the start of `text` stands for. Returns how many bytes those are, and the
/// escape's length.
fn escape(text: &[u8], meant: &mut [u8; 4]) -> Option<(usize, usize)> {
    let number = |from: usize, len: usize, radix| {
        text.get(from..from + len)?
            .iter()
            .try_fold(0, |sum, &digit| Some(sum * radix + char::from(digit).to_digit(radix)?))
    };
    let (byte, len) = match text {
        [b'%', ..] => (number(1, 2, 16)?, 3),
        [_, b'u', ..] => {
            let units = [number(2, 4, 16), number(8, 4, 16)].into_iter().flatten().map(|unit| unit as u16);
            let letter = char::decode_utf16(units).next()?.ok()?;
            return Some((letter.encode_utf8(meant).len(), letter.len_utf16() * 6));
        }
        [_, b'x', ..] => (number(2, 2, 16)?, 4),
        [_, b'0'..=b'3', ..] => (number(1, 3, 8)?, 4),
        [_, b't', ..] => (b'\t'.into(), 2),
        [_, b'n' | b'r' | b'\\', ..] => return Some((0, 2)),
        _ => return None,
    };
    meant[0] = byte as u8;
    Some((1, len))
}

/// What to look for, beside `secret` itself: how it reads once it has been quoted and [`unquoted`], and its base64.
pub fn of(secret: &str) -> Vec<Vec<u8>> {
    // What looks like an escape in the secret itself is escaped again by some quotings, and left by others.
    let mut found = vec![
        secret.bytes().filter_map(bare).collect(),
        unquoted(secret.as_bytes()).bytes,
        unquoted(secret.replace('\\', "\\\\").as_bytes()).bytes,
    ];
    let mut encoded = vec![BASE64_STANDARD.encode(secret), BASE64_STANDARD.encode(format!("{secret}\n"))];
    // Within a longer text it starts at one of three offsets. The letters at its ends depend on its neighbours.
    for offset in 0..3usize {
        let all = BASE64_STANDARD_NO_PAD.encode([&[0; 2][..offset], secret.as_bytes()].concat());
        encoded.extend(all.get((offset * 8).div_ceil(6)..(offset + secret.len()) * 8 / 6).map(String::from));
    }
    for text in encoded.into_iter().filter(|text| text.len() >= MIN_BASE64_LEN) {
        found.extend([text.replace('+', "-").replace('/', "_").into_bytes(), text.into_bytes()]);
    }
    found
}
