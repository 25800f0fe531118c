//! A script whose first line, such as `#!/bin/bash`, names its interpreter.

/// Runs `$1` under the words after `$2`, or under `sh` if the program `$2` is missing. It runs where
/// the command does, since only there can the program be looked for. The script goes into a file in
/// the command's private folder, which is the one form that every interpreter takes.
const LAUNCHER: &str = r#"wasmcmd_script=$1 wasmcmd_program=$2; shift 2
if wasmcmd_found=$(command -v "$wasmcmd_program") && (: <"$wasmcmd_found") 2>/dev/null; then
  printf '%s\n' "$wasmcmd_script" >"$WASMCMD_STATE.script" && exec "$@" "$WASMCMD_STATE.script"
  exit 126
fi
echo "warning: the script's first line names $wasmcmd_program, which is missing here, so sh runs it" >&2
exec /bin/sh -c "$wasmcmd_script""#;

/// The arguments that run `script` under the interpreter that it names, if it names one.
pub fn argv(script: &str) -> Option<Vec<String>> {
    let words: Vec<&str> = script.lines().next()?.strip_prefix("#!")?.split_whitespace().collect();
    let program = match &words[..] {
        // `env` is always there. What matters is the program that it looks for.
        [env, rest @ ..] if env.ends_with("/env") => {
            rest.iter().find(|word| !word.starts_with('-') && !word.contains('='))?
        }
        [program, ..] => program,
        [] => return None,
    };
    Some(["/bin/sh", "-c", LAUNCHER, "sh", script, program].iter().chain(&words).map(|word| word.to_string()).collect())
}
