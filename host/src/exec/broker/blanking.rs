//! Finds some words in a body as it streams past, also across its chunks.

use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Bytes, BytesMut};
use hyper::body::{Body, Frame, Incoming, SizeHint};

pub type BodyError = Box<dyn std::error::Error + Send + Sync>;

/// The error of a request's body that holds a placeholder.
#[derive(Debug)]
pub struct PlaceholderInBody;

impl std::fmt::Display for PlaceholderInBody {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str("A credential is put only into a header, since a server may store a body")
    }
}

impl std::error::Error for PlaceholderInBody {}

/// Overwrites each of the `words` in `data` with asterisks, which keeps its length. Returns whether there was any.
pub fn blank(words: &[String], data: &mut [u8]) -> bool {
    let mut found = Vec::new();
    for word in words.iter().filter(|word| !word.is_empty()) {
        found.extend(memchr::memmem::find_iter(data, word).map(|start| start..start + word.len()));
    }
    found.iter().for_each(|range| data[range.clone()].fill(b'*'));
    !found.is_empty()
}

/// How many bytes at the end of `data` may be the start of one of the `words`.
fn open_end(words: &[String], data: &[u8]) -> usize {
    let of = |word: &String| (1..word.len().min(data.len() + 1)).rfind(|len| data.ends_with(&word.as_bytes()[..*len]));
    words.iter().filter_map(of).max().unwrap_or(0)
}

/// A body in which some words are blanked, or else are an error. Its trailers are dropped.
pub struct Scanned {
    body: Option<Incoming>,
    words: Vec<String>,
    fails_on_word: bool,
    /// What has been read, and may be the start of a word.
    held: BytesMut,
}

impl Scanned {
    pub fn blanking(body: Incoming, words: Vec<String>) -> Scanned {
        Scanned { body: Some(body), words, fails_on_word: false, held: BytesMut::new() }
    }

    pub fn refusing(body: Incoming, placeholders: Vec<String>) -> Scanned {
        Scanned { fails_on_word: true, ..Scanned::blanking(body, placeholders) }
    }
}

impl Body for Scanned {
    type Data = Bytes;
    type Error = BodyError;

    fn poll_frame(self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, BodyError>>> {
        let Scanned { body, words, fails_on_word, held } = self.get_mut();
        while let Some(open) = body {
            match ready!(Pin::new(&mut *open).poll_frame(context)).transpose()? {
                Some(frame) => held.extend_from_slice(frame.data_ref().map_or(&[], |data| &data[..])),
                None => *body = None,
            }
            if blank(words, held) && *fails_on_word {
                return Poll::Ready(Some(Err(PlaceholderInBody.into())));
            }
            body.take_if(|open| open.is_end_stream());
            let ready = held.len() - if body.is_some() { open_end(words, held) } else { 0 };
            if ready > 0 {
                return Poll::Ready(Some(Ok(Frame::data(held.split_to(ready).freeze()))));
            }
        }
        Poll::Ready(None)
    }

    fn is_end_stream(&self) -> bool {
        self.held.is_empty() && self.body.as_ref().is_none_or(Incoming::is_end_stream)
    }

    fn size_hint(&self) -> SizeHint {
        let rest = self.body.as_ref().map_or(Some(0), |body| body.size_hint().exact());
        rest.map(|rest| SizeHint::with_exact(rest + self.held.len() as u64)).unwrap_or_default()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_word_is_blanked_wherever_its_chunks_end() {
        let words = ["secret".to_string(), "cretin".into()];
        let text = b"a sec secret, se secretin!";
        for cut in 0..text.len() {
            let mut first = text[..cut].to_vec();
            blank(&words, &mut first);
            let mut rest = [&first.split_off(first.len() - open_end(&words, &first))[..], &text[cut..]].concat();
            blank(&words, &mut rest);
            assert!(String::from_utf8([first, rest].concat()).unwrap().starts_with("a sec ******, se ******"), "{cut}");
        }
    }
}
