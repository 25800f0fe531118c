//! The files of a host without SFTP, through `sh` and the few programs that even BusyBox has.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use async_trait::async_trait;
use bytes::BytesMut;
use tokio::sync::Mutex;

use super::interface::{Batch, Files, Listing, Pieces};
use super::scripts::{self, anchored, for_all, word};
use super::tar_stream::{self, TarMember};
use crate::exec::ssh::{FileInfo, FileKind, FileOwner, GO, Remote, RemoteShell, printf, quote};
use crate::kinds::copy::tree::{FileData, Item, join, split};
use crate::model::digest::random_hex;
use crate::model::{Context, Error, Result, bail};

/// What the shell is needed for, in the error for a host that has none.
const PURPOSE: &str = "a copy without SFTP";
const PROGRAMS: &str = "cat chmod ln ls mkdir mv readlink rm rmdir tar";
/// Ends a line whose failure ends the script.
const OR_FAIL: &str = "|| exit";

pub struct ShellFiles<'a> {
    remote: Remote<'a>,
    /// The shell that is ready for the next script. One that fails takes its shell with it.
    idle: Mutex<Option<RemoteShell>>,
    /// Separates what the scripts print. No name or file holds it.
    mark: String,
    /// Whether `stat -c` works there. Without it `ls` is run for each path.
    has_stat: bool,
}

impl<'a> ShellFiles<'a> {
    /// Starts a shell on `remote`, and checks that it has all that a copy may need.
    pub async fn open(remote: Remote<'a>) -> Result<Self> {
        let files = ShellFiles { remote, idle: Mutex::default(), mark: random_hex(12), has_stat: false };
        let script = format!(
            "for p in {PROGRAMS}; do command -v $p >/dev/null || echo $p; done; stat -c %u / >/dev/null || echo stat"
        );
        let printed = files.run(&script).await?;
        let (optional, needed): (Vec<&str>, Vec<&str>) = printed.lines().partition(|program| *program == "stat");
        if !needed.is_empty() {
            bail!(
                "{} has no SFTP, and lacks `{}` for a copy through its shell, so nothing was changed. Install either",
                remote.connection,
                needed.join("`, `")
            );
        }
        Ok(ShellFiles { has_stat: optional.is_empty(), ..files })
    }

    /// Runs a script, and returns what it prints. It fails by exiting, and what it has printed is then the error.
    async fn run(&self, script: &str) -> Result<String> {
        if script.is_empty() {
            return Ok(String::new());
        }
        let mut idle = self.idle.lock().await;
        let mut shell = match idle.take() {
            Some(shell) => shell,
            None => self.remote.require_shell(PURPOSE).await?,
        };
        let printed = shell.until_go(&format!("{{ {script}\n}} </dev/null; echo {GO}")).await?.map_err(Error::other)?;
        *idle = Some(shell);
        Ok(printed)
    }

    /// Lines that print what each path is, as `ls -ln` begins a line, and then the path between two marks.
    fn describing(&self, paths: &[String], follow: bool) -> String {
        let mark = &self.mark;
        let follow = if follow { "-L" } else { "" };
        let hidden = format!("[ -d \"${{p%/*}}\" ] && [ ! -x \"${{p%/*}}\" ] && printf '?{mark}%s{mark}' \"$p\"");
        let describe = match self.has_stat {
            true => format!("stat {follow} -c '%A %h %u %g %s{mark}%n{mark}' \"$@\" || for p; do {hidden}; done"),
            false => format!(
                "for p; do if l=$(ls -ldn {follow} \"$p\"); then printf '%s{mark}%s{mark}' \"$l\" \"$p\"; \
                 else {hidden}; fi; done"
            ),
        };
        format!("describe() {{ {describe}; }}\n{}", for_all("describe", paths, "2>/dev/null"))
    }

    /// The script that takes a batch's files as an archive on its stdin, and the members of that archive.
    ///
    /// Each folder gets a private one inside it, from which its new files are renamed. The last member is only there
    /// to show that the archive came whole.
    fn unpacking(&self, batch: Batch<'_>) -> (String, Vec<TarMember>) {
        let base = common_folder(batch.items.iter().map(|(path, _)| split(path).0)).to_string();
        let mut members = Vec::new();
        let mut by_folder = BTreeMap::<String, Vec<String>>::new();
        let mut links = String::new();
        let mut set_ids = String::new();
        let mut kept_owners = BTreeMap::<String, Vec<String>>::new();
        for (path, item) in batch.items {
            let (folder, name) = split(path[base.len()..].trim_start_matches('/'));
            let staged = join(&stage(batch.tag, folder), name);
            by_folder.entry(folder.into()).or_default().push(staged.clone());
            match item {
                Item::File { data, len, mode } => {
                    if let Some(owner) = batch.kept_owners.get(&path) {
                        kept_owners.entry(chown(*owner)).or_default().push(staged.clone());
                    }
                    if mode & 0o7000 != 0 {
                        set_ids += &format!("chmod {mode:o} {} {OR_FAIL}\n", word(&staged));
                    }
                    members.push(TarMember { name: staged, data, len, mode: mode & 0o777 });
                }
                Item::Link(target) => links += &format!("ln -s -- {} {} {OR_FAIL}\n", quote(&target), word(&staged)),
                Item::Folder(_) => {}
            }
        }
        let owning = |owner| for_all(&chown(owner), members.iter().map(|member| &member.name), OR_FAIL);
        // Only root may give a file away, so these may fail.
        let keeping = || kept_owners.iter().map(|(chown, staged)| for_all(chown, staged, "2>/dev/null")).collect();
        let owning = batch.owner.map_or_else(keeping, owning);
        let stages: Vec<String> = by_folder.keys().map(|folder| stage(batch.tag, folder)).collect();
        let last = join(stages.first().map_or("", String::as_str), &self.mark);
        let renames = by_folder
            .iter()
            .map(|(folder, staged)| for_all("mv -f", staged, &format!("{} {OR_FAIL}", word(&format!("./{folder}")))));
        // BusyBox's tar applies the umask in spite of `-p`.
        let script = format!(
            "umask 077; CDPATH=; cd -P {base} {OR_FAIL}\n{make}echo {GO}\numask 0; tar -xpof - && [ -f {last} ] {OR_FAIL}\n\
             {links}{owning}{set_ids}{renames}{clear}echo {GO}; exit",
            base = word(&base),
            make = for_all("mkdir", &stages, OR_FAIL),
            last = word(&last),
            renames = renames.collect::<String>(),
            clear = for_all("rm -rf", &stages, OR_FAIL),
        );
        members.push(TarMember { name: last, data: FileData::Text([].into()), len: 0, mode: 0o600 });
        (script, members)
    }
}

fn stage(tag: &str, folder: &str) -> String {
    join(folder, &format!(".wasmcmd-{tag}"))
}

fn chown(FileOwner { user, group }: FileOwner) -> String {
    format!("chown {user}:{group}")
}

/// The deepest folder that holds, or is, each of `folders`.
fn common_folder<'p>(folders: impl Iterator<Item = &'p str>) -> &'p str {
    let narrow = |mut common: &'p str, folder: &'p str| {
        while !std::path::Path::new(folder).starts_with(common) && split(common).0 != common {
            common = split(common).0;
        }
        common
    };
    folders.reduce(narrow).unwrap_or_default()
}

/// Reads the start of a line of `ls -ln`: the kind and mode, the count of links, the user, the group and the length.
fn read_description(line: &str) -> FileInfo {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let [letters, _, user, group, len, ..] = fields[..] else { return FileInfo::HIDDEN };
    let kind = match letters.bytes().next() {
        Some(b'-') => FileKind::File,
        Some(b'd') => FileKind::Folder,
        Some(b'l') => FileKind::Link,
        _ => FileKind::Other,
    };
    let bits = |(place, letter): (usize, u8)| {
        let own = 0o400 >> place;
        let special = 0o4000 >> (place / 3);
        match letter {
            b'-' => 0,
            b'S' | b'T' => special,
            b's' | b't' => special | own,
            _ => own,
        }
    };
    let owner = user.parse().ok().zip(group.parse().ok()).map(|(user, group)| FileOwner { user, group });
    FileInfo { kind, mode: letters.bytes().skip(1).take(9).enumerate().map(bits).sum(), len: len.parse().ok(), owner }
}

#[async_trait]
impl Files for ShellFiles<'_> {
    async fn look(&self, paths: &[String], follow: bool) -> Result<Listing> {
        if paths.is_empty() {
            return Ok(Listing::new());
        }
        let printed = self.run(&self.describing(paths, follow)).await?;
        let parts: Vec<&str> = printed.split(&self.mark).collect();
        let lines: HashMap<&str, &str> = parts.chunks_exact(2).map(|pair| (pair[1], pair[0])).collect();
        let found = |path: &String| Some((path.clone(), read_description(lines.get(anchored(path).as_str())?)));
        Ok(paths.iter().filter_map(found).collect())
    }

    async fn list(&self, folders: &[String]) -> Result<Vec<(String, String, FileInfo)>> {
        let mark = &self.mark;
        let listing = format!(
            "; do [ -r \"$d\" ] && [ -x \"$d\" ] || {{ echo \"can't list $d: Permission denied\" >&2; exit; }}\n\
             for p in \"$d\"/* \"$d\"/.[!.]* \"$d\"/..?*; do printf %s/ \"${{p##*/}}\"; done; printf {mark}; done"
        );
        let printed = self.run(&for_all("for d in", folders, &listing)).await?;
        let mut entries = BTreeMap::new();
        for (folder, names) in folders.iter().zip(printed.split(mark)) {
            entries.extend(names.split_terminator('/').map(|name| (join(folder, name), (folder, name))));
        }
        // A pattern that matches nothing is printed as it is, and then isn't found.
        let found = self.look(&entries.keys().cloned().collect::<Vec<_>>(), false).await?;
        let entry = |(path, (folder, name)): (String, (&String, &str))| {
            let unreadable = name.contains(char::REPLACEMENT_CHARACTER).then_some(FileInfo::HIDDEN);
            Some((folder.clone(), name.into(), found.get(&path).copied().or(unreadable)?))
        };
        Ok(entries.into_iter().filter_map(entry).collect())
    }

    async fn link_targets(&self, links: &[String]) -> Result<HashMap<String, String>> {
        let reading = format!("; do readlink \"$p\" {OR_FAIL}; printf {}; done", self.mark);
        let printed = self.run(&for_all("for p in", links, &reading)).await.context(|| "can't read a link")?;
        Ok(links.iter().cloned().zip(printed.split(&format!("\n{}", self.mark)).map(String::from)).collect())
    }

    async fn real_path(&self, path: &str) -> Result<Option<String>> {
        let printed = self.run(&format!("readlink -f {} 2>/dev/null", word(path))).await?;
        Ok(printed.strip_suffix('\n').map(String::from))
    }

    async fn quick_hashes(&self, files: &[String]) -> Result<HashMap<String, String>> {
        let printed = self.run(&format!("{{ {}\n}} 2>/dev/null", scripts::hashing(files))).await?;
        Ok(scripts::read_hashes(files, &printed))
    }

    async fn get(&self, files: &[(String, u64)], to: Pieces) -> Result<()> {
        let mut shell = self.remote.require_shell(PURPOSE).await?;
        let mark = self.mark.as_bytes();
        let reading = format!("; do cat \"$p\" {OR_FAIL}; printf {}; done", self.mark);
        let script = for_all("for p in", files.iter().map(|(path, _)| path), &reading);
        shell.send(format!("{{ {script}exit\n}}\n")).await?;
        let mut held = BytesMut::new();
        let mut place = 0;
        while let Some((path, _)) = files.get(place) {
            let end = memchr::memmem::find(&held, mark);
            to.send((place, held.split_to(end.unwrap_or(held.len().saturating_sub(mark.len()))).freeze())).await?;
            match end {
                Some(_) => (held, place) = (held.split_off(mark.len()), place + 1),
                None => held.extend_from_slice(&shell.output().await.context(|| format!("can't read {path}"))?),
            }
        }
        Ok(())
    }

    async fn make_folders(&self, folders: &[(String, Option<u32>)]) -> Result<()> {
        let making = |run: &[(String, Option<u32>)]| {
            let mode = run[0].1.map(|mode| format!("-m {:o}", mode & 0o777)).unwrap_or_default();
            for_all(&format!("mkdir -p {mode}"), run.iter().map(|(path, _)| path), OR_FAIL)
        };
        let script: String = folders.chunk_by(|one, next| one.1 == next.1).map(making).collect();
        self.run(&script).await.map(drop).context(|| "can't make a folder")
    }

    async fn set_access(&self, paths: &[(String, Option<u32>)], owner: Option<FileOwner>) -> Result<()> {
        let all = paths.iter().map(|(path, _)| path);
        let mut script = owner.map(|owner| for_all(&chown(owner), all, OR_FAIL)).unwrap_or_default();
        for mode in paths.iter().filter_map(|(_, mode)| *mode).collect::<BTreeSet<u32>>() {
            let having = paths.iter().filter(|(_, own)| *own == Some(mode)).map(|(path, _)| path);
            script += &for_all(&format!("chmod {mode:o}"), having, OR_FAIL);
        }
        self.run(&script).await.map(drop).context(|| "can't set a mode or an owner")
    }

    async fn put(&self, batch: Batch<'_>) -> Result<()> {
        let progress = batch.progress;
        let (script, members) = self.unpacking(batch);
        let (mut chunks, packed) = tar_stream::pack(members);
        let sending = async {
            // `tar` reads to the end of its input, so it needs a shell of its own.
            let mut shell = self.remote.require_shell(PURPOSE).await?;
            shell.until_go(&script).await?.map_err(Error::other)?;
            let input = shell.input();
            let feed = async {
                while let Some(chunk) = chunks.recv().await {
                    progress.advance(chunk.len())?;
                    _ = input.data_bytes(chunk).await;
                }
                packed.await?;
                _ = input.eof().await;
                std::future::pending().await
            };
            tokio::select! { failed = feed => failed, ended = shell.next_go() => ended?.map(drop).map_err(Error::other) }
        };
        sending.await.context(|| "can't write the files")
    }

    async fn sweep(&self, tag: &str, paths: &[String]) -> Result<()> {
        let stages: BTreeSet<String> = paths.iter().map(|path| stage(tag, split(path).0)).collect();
        self.run(&for_all("rm -rf", stages, "")).await.map(drop)
    }

    async fn remove(&self, files: &[String], folders: &[String]) -> Result<()> {
        let script = for_all("rm -f", files, OR_FAIL) + &for_all("rmdir", folders, "2>/dev/null");
        self.run(&script).await.map(drop).context(|| "can't remove a file")
    }

    async fn append(&self, path: &str, len: Option<u64>, text: &str) -> Result<()> {
        let redirection = if len.is_some() { ">>" } else { ">" };
        let script = format!("(umask 077; set -C; {} {redirection}{}) {OR_FAIL}", printf(text.as_bytes()), word(path));
        self.run(&script).await.map(drop)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_line_of_ls_gives_the_kind_the_mode_and_the_length() {
        for (line, kind, mode, len) in [
            ("\n-rwsr-S--T+ 1 0 5 12", FileKind::File, 0o7740, Some(12)),
            ("drwxr-xr-x    2 0  5   4096 Jan  1 00:00 ./a b", FileKind::Folder, 0o755, Some(4096)),
            ("crw-rw-rw- 1 0 5 1, 3 Jan 1", FileKind::Other, 0o666, None),
        ] {
            assert_eq!(
                read_description(line),
                FileInfo { kind, mode, len, owner: Some(FileOwner { user: 0, group: 5 }) }
            );
        }
        assert_eq!(read_description("\n?"), FileInfo::HIDDEN);
    }

    #[test]
    fn the_common_folder_ends_at_a_whole_name() {
        for (folders, common) in
            [(["/a/bc", "/a/b"], "/a"), (["/a", "/b"], "/"), (["a/b", "c"], ""), (["a", "a/b"], "a")]
        {
            assert_eq!(common_folder(folders.into_iter()), common);
        }
    }
}
