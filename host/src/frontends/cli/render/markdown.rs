//! A plan as Markdown, for a pull request's comment or a job's summary.
//!
//! All foreign text stands in fenced blocks, where nothing is markup, a mention or a link.

use crate::engine::step::Step;
use crate::frontends::cli::render;
use crate::output::print;

/// The most bytes that the steps take. With the rest, and an error, that fits GitHub's 65,536 for a comment.
const STEPS_LEN: usize = 44_000;
const BLOCK_LEN: usize = 3_000;
/// What a reviewer must not miss comes first.
const BY_DANGER: [&str; 8] = ["refuse", "delete", "delete-then-create", "replace", "create", "update", "save", "keep"];

/// The plan, after the `notes` on it. `unaccounted` is how many things may exist that it does nothing about.
pub fn plan(steps: &[Step], unaccounted: usize, notes: &[String]) -> String {
    let mut text = format!("### {}\n\n", render::summary(steps, unaccounted));
    if !notes.is_empty() {
        text += &block(&notes.join("\n"));
    }
    let mut by_danger: Vec<&Step> = steps.iter().collect();
    by_danger.sort_by_key(|step| BY_DANGER.iter().position(|action| *action == step.action()));
    let mut room = STEPS_LEN;
    let mut left_out = 0;
    for shown in by_danger.into_iter().filter_map(render::step).map(|step| block(&step)) {
        match room.checked_sub(shown.len()) {
            Some(rest) if left_out == 0 => (room, text) = (rest, text + &shown),
            _ => left_out += 1,
        }
    }
    if left_out > 0 {
        text += &format!("**{left_out} more steps don't fit here. Read them in the job's log.**\n");
    }
    text
}

pub fn failure(error: &str) -> String {
    format!("### The plan failed\n\n{}", block(error))
}

/// `text`, masked and without colours, inside a fence that nothing in it can close.
fn block(text: &str) -> String {
    let text = anstream::adapter::strip_str(&print::text(text)).to_string();
    let kept = &text[..text.floor_char_boundary(BLOCK_LEN)];
    let longest = |mark: char| kept.split(|each| each != mark).map(str::len).max().unwrap_or(0);
    let mark = if longest('`') > longest('~') { '~' } else { '`' };
    let fence = mark.to_string().repeat((longest(mark) + 1).max(3));
    let cut = if kept.len() < text.len() { "**This is cut short. Read the rest in the job's log.**\n\n" } else { "" };
    format!("{fence}text\n{kept}\n{fence}\n\n{cut}")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn no_text_closes_its_block(text in "[`~\n\r a]{0,40}") {
            let block = block(&text);
            let fence = block.split("text").next().unwrap();
            prop_assert_eq!(block.lines().filter(|line| line.contains(fence)).count(), 2);
        }
    }
}
