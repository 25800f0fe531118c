//! `watch` and `watchText`: local files whose edits count as changes.

use std::collections::{BTreeMap, HashSet};
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::files::{open_folder, read_matching};
use super::filter::FileFilter;
use crate::decide::{Action, ClassifiedChange, Visibility};
use crate::inputs::{Globs, Shell};
use crate::model::digest::{sha256, sha256_of};
use crate::model::value::{self, Value};
use crate::model::{Declared, Marked, Mistake, Result, Type};
use crate::provider::scope::grants;
use crate::provider::{Record, Scope};
use crate::support::background::blocking;
use crate::support::folder::MAX_FOLDER_DEPTH;

/// The most bytes in one file of `watchText`, and in all of one resource's. Pulumi stores them twice, and sends them
/// three times in one message.
const MAX_TEXT_LEN: usize = 8 << 20;
const MAX_TOTAL_LEN: usize = 16 << 20;

/// Local files whose edits count as changes.
#[derive(Declared)]
pub struct Watching {
    /// Globs of local files, each of which becomes a change at `files["path"]`. `!` excludes.
    pub watch: Marked<Globs>,
    /// The SHA-256 of each watched file.
    #[field(ty = Type::Text.map(), computed)]
    pub files: BTreeMap<String, String>,
    /// Like `watch`, but each file's text is stored, so that a change at `texts["path"]` has both texts.
    #[field(bookkeeping)]
    pub watch_text: Marked<Globs>,
    /// The text of each file of `watchText`.
    #[field(ty = Type::Text.map(), computed, printed)]
    pub texts: BTreeMap<String, String>,
}

/// Works out the inputs `files` and `texts`.
pub async fn compute(scope: &Scope<'_>, inputs: &mut Value) -> Result<(), Mistake> {
    let Watching { watch, watch_text, .. } = scope.read(inputs);
    let blame = |key| if scope.schema.declares(key) { key } else { "" };
    if watch.is_given() {
        let files = read_watched(scope, Watching::WATCH, &watch, inputs, |file| sha256_of(file)).await;
        inputs.set(Watching::FILES, files.map_err(|error| error.at(blame(Watching::WATCH)))?);
    }
    if watch_text.is_given() {
        let mut room = MAX_TOTAL_LEN;
        let texts =
            read_watched(scope, Watching::WATCH_TEXT, &watch_text, inputs, move |file| read_text(file, &mut room));
        let mut texts = texts.await.map_err(|error| error.at(blame(Watching::WATCH_TEXT)))?;
        scope.hide_passed_credentials(inputs);
        let secrets = scope.log.secrets();
        texts.edit_at(&[value::Segment::Any], &mut |text| {
            let holds_secret = secrets.are_in(text.as_str().unwrap_or_default());
            *text = std::mem::take(text).secret_if(holds_secret);
        });
        inputs.set(Watching::TEXTS, texts);
    }
    Ok(())
}

/// What `read` makes of each file that the `globs` of the input `key` match.
async fn read_watched(
    scope: &Scope<'_>,
    key: &'static str,
    globs: &Marked<Globs>,
    inputs: &Value,
    mut read: impl FnMut(&File) -> io::Result<String> + Send + 'static,
) -> Result<Value> {
    // A remote command's `dir` is on the other machine.
    let dir = if scope.is_remote() { Marked::default() } else { scope.read::<Shell>(inputs).dir };
    if globs.has_unknown() || dir.is_unknown() {
        return Ok(Value::Unknown);
    }
    let mut starts = BTreeMap::new();
    for (prefix, depth) in globs.expose().iter().filter(|pattern| !pattern.starts_with('!')).map(start_of) {
        let folder = grants::readable(scope, &Path::new(dir.expose()).join(&prefix))?;
        starts.insert((prefix, depth), folder);
    }
    let filter = FileFilter::new(globs.expose())?;
    let log = scope.log.clone();
    let skipped = grants::never_read(scope, &[]);
    let expects_files = !globs.expose().0.is_empty() && !scope.files_may_come;
    blocking(move || {
        let mut files = BTreeMap::new();
        for ((prefix, depth), folder) in starts.into_iter().filter(|(_, folder)| folder.exists()) {
            files.extend(read_matching(
                &open_folder(folder, skipped.clone())?,
                &prefix,
                depth,
                &filter,
                &log,
                &mut read,
            )?);
        }
        if files.is_empty() && expects_files {
            log.warn(format!(
                "`{key}` matches no file. Its globs start at `dir`; for a whole folder, write `folder/**`"
            ));
        }
        Ok(files.into_iter().map(|(path, content)| (path, content.into())).collect())
    })
    .await
}

/// The folder where a pattern's wildcards begin, and how many levels beneath it they can match.
fn start_of(pattern: &str) -> (PathBuf, usize) {
    let pattern = pattern.trim_start_matches("./");
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (prefix, rest) = pattern.split_at(literal.rfind('/').map_or(0, |at| at + 1));
    (prefix.into(), if rest.contains("**") { MAX_FOLDER_DEPTH } else { rest.matches('/').count() + 1 })
}

/// The text of `file`, whose length is taken from `room`.
fn read_text(file: &File, room: &mut usize) -> io::Result<String> {
    let refuse = |reason: String| io::Error::other(format!("{reason}. Put it under `watch`, which stores only a hash"));
    let mut bytes = Vec::new();
    if file.take(MAX_TEXT_LEN as u64 + 1).read_to_end(&mut bytes)? > MAX_TEXT_LEN {
        return Err(refuse(format!("it is over {} MiB", MAX_TEXT_LEN >> 20)));
    }
    let too_many = || refuse(format!("with it, these files are over {} MiB together", MAX_TOTAL_LEN >> 20));
    *room = room.checked_sub(bytes.len()).ok_or_else(too_many)?;
    match encoding_rs::UTF_8.decode(&bytes) {
        (text, _, false) if !text.contains('\0') => Ok(text.into()),
        _ => Err(refuse("it is not UTF-8 text".into())),
    }
}

/// Makes a `save` of each file that has only moved between `watch` and `watchText`. `inputs` are the new ones.
pub fn save_moves(old: &Record, inputs: &Value, changes: &mut [ClassifiedChange]) {
    let mut moved = HashSet::new();
    for (hashed, stored) in [(&old.inputs, inputs), (inputs, &old.inputs)] {
        for (name, hash) in
            hashed[Watching::FILES].entries().filter(|(name, _)| hashed[Watching::TEXTS][name].is_null())
        {
            // A text is stored without its byte order mark.
            let is_same = |text: &str| {
                ["", "\u{feff}"].iter().any(|mark| hash.as_str() == Some(&sha256(format!("{mark}{text}"))))
            };
            if stored[Watching::TEXTS][name].as_str().is_some_and(is_same) {
                moved.extend([Watching::FILES, Watching::TEXTS].map(|key| value::Path::of(key).key(name)));
            }
        }
    }
    if moved.is_empty() {
        return;
    }
    for each in changes {
        let file: value::Path = each.change.path.segments().iter().take(2).cloned().collect();
        if moved.contains(&file) || each.change.path.top() == Watching::WATCH {
            (each.default, each.visibility) = (Action::Save, Visibility::Hidden);
        }
    }
}
