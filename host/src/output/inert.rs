//! Keeps foreign text from moving a terminal's cursor, or giving a CI runner a command.

/// What GitHub's, Azure's and TeamCity's runners, and Pulumi's display, obey anywhere in a line, each
/// with a spelling that they don't.
const DIRECTIVES: [(&str, &str); 4] =
    [("##[", r"#\#["), ("##vso[", r"#\#vso["), ("##teamcity[", r"#\#teamcity["), ("<{%", r"<\{%")];

/// The length of the terminal control sequence that `bytes` start with, if they do. One that is cut
/// short runs to their end.
pub fn control_sequence_len(bytes: &[u8]) -> Option<usize> {
    let rest = match bytes {
        [0x1b] => return Some(1),
        _ => bytes.strip_prefix(b"\x1b[")?,
    };
    let parameters = rest.iter().take_while(|byte| (0x20..=0x3f).contains(*byte)).count();
    match rest.get(parameters) {
        None => Some(2 + parameters),
        Some(0x40..=0x7e) => Some(3 + parameters),
        Some(_) => None,
    }
}

/// Whether a character does something other than show itself: controls, line separators, and the
/// marks that reorder the text around them.
fn is_active(each: char) -> bool {
    (each.is_control() && each != '\t') || matches!(each, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// `text`, with colours as its only effect. A carriage return starts a new line, as it does for a runner.
pub fn inert(text: &str) -> String {
    let lines: Vec<String> = text.replace("\r\n", "\n").split(['\n', '\r']).map(inert_line).collect();
    lines.join("\n")
}

/// A name, such as a resource's, spelled so that it stays on its line and has no colours of its own.
pub fn inert_name(name: &str) -> String {
    name.chars().flat_map(|each| if is_active(each) { each.escape_default().collect() } else { vec![each] }).collect()
}

fn inert_line(line: &str) -> String {
    // A runner may see the line with or without its colours, so it is judged without.
    let mut coloured = String::new();
    let mut plain = String::new();
    let mut rest = line;
    while let Some(at) = rest.find(is_active) {
        let (before, active) = rest.split_at(at);
        let first_len = active.chars().next().map_or(1, char::len_utf8);
        let sequence_len = control_sequence_len(active.as_bytes());
        let (control, after) = active.split_at(sequence_len.unwrap_or(first_len));
        let spelled = if sequence_len.is_some() { String::new() } else { inert_name(control) };
        plain.extend([before, &spelled]);
        coloured.extend([before, if is_colour(control) { control } else { &spelled }]);
        rest = after;
    }
    plain += rest;
    let defused = defuse(&plain);
    if defused == plain { coloured + rest } else { defused }
}

fn is_colour(sequence: &str) -> bool {
    let parameters = sequence.strip_prefix("\x1b[").and_then(|rest| rest.strip_suffix('m'));
    parameters.is_some_and(|numbers| numbers.bytes().all(|byte| byte.is_ascii_digit() || byte == b';'))
}

/// Puts a backslash into whatever a runner would obey in this line.
fn defuse(line: &str) -> String {
    let mut line = line.to_string();
    for (directive, harmless) in DIRECTIVES {
        if line.contains(directive) {
            line = line.replace(directive, harmless);
        }
    }
    // GitHub's commands, such as `::add-mask::`, count at the start of a line, after any indentation.
    let indent = line.len() - line.trim_start_matches(|each: char| each.is_whitespace() || each == '\u{feff}').len();
    if line[indent..].strip_prefix("::").is_some_and(|command| command.contains("::")) {
        line.insert(indent, '\\');
    }
    line
}

/// The same JSON document, with escapes for whatever in its strings a runner or a terminal would obey.
pub fn inert_json(document: &str) -> String {
    let mut inert = String::with_capacity(document.len());
    for each in document.replace("##", r"#\u0023").chars() {
        if is_active(each) && each != '\n' {
            inert += &format!("\\u{:04x}", u32::from(each));
        } else {
            inert.push(each);
        }
    }
    inert
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn colours_and_ordinary_text_pass_and_nothing_else_does() {
        for (text, shown) in [
            ("\x1b[1;32mok\x1b[0m\ta::b\r\n::1 localhost", "\x1b[1;32mok\x1b[0m\ta::b\n::1 localhost"),
            ("a\r::add-mask::N", "a\n\\::add-mask::N"),
            ("  \x1b[0m::stop-commands::x", "  \\::stop-commands::x"),
            ("x #\x1b[0m#[error]y ##vso[task.complete]", "x #\\#[error]y #\\#vso[task.complete]"),
            ("up\x1b[2A\x1b[2Kover\x08\x1b]0;title\x07\u{9b}2J", "upover\\u{8}\\u{1b}]0;title\\u{7}\\u{9b}2J"),
            ("<{%reset%}>::error::x", "<\\{%reset%}>::error::x"),
        ] {
            assert_eq!(inert(text), shown);
        }
    }

    fn tricky_text() -> impl Strategy<Value = String> {
        let pieces = ["\x1b", "[", "0m", "2K", ":", "::", "#", "##", "a", " ", "\r", "\n", "\u{85}", "é", "\\"];
        prop::collection::vec(prop::sample::select(pieces.to_vec()), 0..12).prop_map(|pieces| pieces.concat())
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_line_is_a_command_once_its_colours_are_stripped(text in tricky_text()) {
            let plain = anstream::adapter::strip_str(&inert(&text)).to_string();
            for line in plain.split('\n') {
                let is_command = line.trim_start().strip_prefix("::").is_some_and(|rest| rest.contains("::"));
                prop_assert!(!is_command && !line.contains("##[") && !line.contains(is_active), "{line:?}");
            }
        }

        #[test]
        fn json_means_the_same_once_it_is_inert(text in tricky_text()) {
            let shown = inert_json(&serde_json::json!([text]).to_string());
            prop_assert!(!shown.contains("##[") && !shown.contains(is_active));
            prop_assert_eq!(serde_json::from_str::<[String; 1]>(&shown).unwrap(), [text]);
        }
    }
}
