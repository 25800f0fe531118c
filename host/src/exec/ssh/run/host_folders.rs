//! Where our own files go on a host, whose home or `/tmp` may be read-only or `noexec`.

/// Shell words for the folders in which a command's private one may be made, the best first.
pub const TEMPORARY_FOLDERS: &str = r#""${TMPDIR:-/tmp}" /var/tmp /dev/shm "$HOME""#;

pub const CACHE_FOLDERS: &str = "~/.cache, /var/tmp, /dev/shm and TMPDIR";

/// A script that finds the folder for helpers and packages. It sets `runnable` to the first from which programs can be
/// run, and `writable` to the first of all. Outside the home, one counts only if it is this user's own and no link.
pub const FIND_CACHE: &str = r#"runnable=; writable=
for d in "$HOME/.cache" /var/tmp /dev/shm "${TMPDIR:-/tmp}"; do
  if [ "$d" = "$HOME/.cache" ]; then d=$d/wasmcmd; else d=$d/wasmcmd-$(id -u); [ -h "$d" ] && continue; fi
  { [ -d "$d" ] || (umask 077; mkdir -p "$d"); } && [ -O "$d" ] && echo '#!/bin/sh' >"$d/.$$" || continue
  writable=${writable:-$d}
  chmod 700 "$d" "$d/.$$" && "$d/.$$" && runnable=$d
  rm -f "$d/.$$"; [ -n "$runnable" ] && break
done 2>/dev/null"#;
