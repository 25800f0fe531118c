//! The shell scripts that a copy uses with SFTP or without. They need no more than BusyBox has.

use std::collections::HashMap;

use crate::exec::ssh::{FileOwner, Remote, quote};
use crate::model::{Result, bail};

/// How many paths one program is given. Even the longest stay within any system's limit for arguments.
pub const PATHS_AT_ONCE: usize = 200;

/// `path` as it is given to a program, which could take a leading `-` for an option.
pub fn anchored(path: &str) -> String {
    if path.starts_with('/') { path.into() } else { format!("./{path}") }
}

pub fn word(path: &str) -> String {
    quote(&anchored(path))
}

/// Lines that run `command` on all of `paths`, with `ending` after each line's last.
pub fn for_all(command: &str, paths: impl IntoIterator<Item = impl AsRef<str>>, ending: &str) -> String {
    let words: Vec<String> = paths.into_iter().map(|path| word(path.as_ref())).collect();
    words.chunks(PATHS_AT_ONCE).map(|words| format!("{command} {} {ending}\n", words.join(" "))).collect()
}

/// Whether `sha256sum` prints this name as it is. Each system escapes the others in its own way.
fn is_printed_plainly(path: &str) -> bool {
    !path.contains(['\\', '\n', '\r'])
}

/// A script that prints a line for each of the files that it can hash.
pub fn hashing(files: &[String]) -> String {
    let odd = files.iter().enumerate().filter(|(_, path)| !is_printed_plainly(path));
    let odd = odd.map(|(place, path)| format!("h=$(sha256sum <{}) && echo \"${{h%% *}}  {place}\"\n", word(path)));
    for_all("sha256sum", files.iter().filter(|path| is_printed_plainly(path)), "") + &odd.collect::<String>() + ":"
}

pub fn read_hashes(files: &[String], printed: &str) -> HashMap<String, String> {
    let lines = printed.lines().filter_map(|line| line.split_once("  "));
    let by_label: HashMap<&str, &str> =
        lines.filter(|(hash, _)| hash.len() == 64).map(|(hash, label)| (label, hash)).collect();
    let hash_of = |(place, path): (usize, &String)| {
        let label = if is_printed_plainly(path) { anchored(path) } else { place.to_string() };
        Some((path.clone(), by_label.get(label.as_str())?.to_string()))
    };
    files.iter().enumerate().filter_map(hash_of).collect()
}

/// The numeric user and group that `owner` names on the host.
pub async fn look_up_owner(remote: Remote<'_>, owner: Option<&str>) -> Result<Option<FileOwner>> {
    let Some(owner) = owner else { return Ok(None) };
    let (user, group) = owner.split_once(':').map_or((owner, None), |(user, group)| (user, Some(group)));
    if let (Ok(user), Some(Ok(group))) = (user.parse(), group.map(str::parse)) {
        return Ok(Some(FileOwner { user, group }));
    }
    let or_number =
        |name: &str, query: String| if name.parse::<u32>().is_ok() { format!("echo {name}") } else { query };
    let group_query = group.map_or(format!("id -g -- {}", quote(user)), |group| {
        let entries = format!("g={}; {{ getent group \"$g\" || cat /etc/group; }}", quote(group));
        or_number(group, entries + " | while IFS=: read -r n p i m; do [ \"$n\" = \"$g\" ] && echo $i; done")
    });
    let script = format!("{}; {group_query}", or_number(user, format!("id -u -- {}", quote(user))));
    let printed = remote.ask("an `owner` that isn't two numbers, as in 1000:1000,", &script).await?;
    match printed.lines().filter_map(|id| id.parse().ok()).collect::<Vec<u32>>()[..] {
        [user, group] => Ok(Some(FileOwner { user, group })),
        _ => bail!("owner: the host has no `{owner}`. Create it first, or give numbers as in 1000:1000"),
    }
}
