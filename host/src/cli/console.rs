//! Shows a step's log as it comes, and how long the step has been running.

use std::io::{IsTerminal, Write};
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use tokio::time::Instant;

use crate::report::{Level, Log};

/// For what is of less interest.
pub const DIM: Style = Style::new().dimmed();
/// For names and summaries.
pub const BOLD: Style = Style::new().bold();
/// For what is added, or has passed.
pub const GREEN: Style = AnsiColor::Green.on_default();
/// For what is changed, and for warnings.
pub const YELLOW: Style = AnsiColor::Yellow.on_default();
/// For what is removed, or has failed.
pub const RED: Style = AnsiColor::Red.on_default();
/// For what is replaced.
pub const MAGENTA: Style = AnsiColor::Magenta.on_default();

/// How often a CI log, which can't be redrawn, is told that a quiet step is still running.
const PLAIN_INTERVAL: Duration = Duration::from_secs(10);

/// `println!`, without colour off a terminal, and without a panic when the reader has gone.
macro_rules! say {
    ($($text:tt)*) => {{
        use std::io::Write as _;
        _ = writeln!(anstream::stdout(), $($text)*);
    }};
}

pub(super) use say;

/// Where text for a person goes: stderr, when stdout is for JSON.
#[derive(Clone, Copy)]
pub struct Console {
    /// Whether it goes to stderr.
    pub to_stderr: bool,
}

impl Console {
    /// Prints a line.
    pub fn line(self, text: impl AsRef<str>) {
        self.write(&format!("{}\n", text.as_ref()));
    }

    /// Prints a warning, always on stderr.
    pub fn warn(self, text: impl std::fmt::Display) {
        Console { to_stderr: true }.line(format!("{YELLOW}warning:{YELLOW:#} {text}"));
    }

    fn write(self, text: &str) {
        let send = |out: &mut dyn Write| out.write_all(text.as_bytes()).and_then(|()| out.flush());
        _ = if self.to_stderr { send(&mut anstream::stderr()) } else { send(&mut anstream::stdout()) };
    }

    fn redraws(self) -> bool {
        let is_terminal =
            if self.to_stderr { std::io::stderr().is_terminal() } else { std::io::stdout().is_terminal() };
        is_terminal && std::env::var_os("NO_COLOR").is_none() && std::env::var("TERM").is_ok_and(|term| term != "dumb")
    }

    /// Runs `work`, showing its log under `name`.
    pub async fn follow<T>(self, name: &str, work: impl AsyncFnOnce(Log) -> T) -> T {
        let (log, mut messages) = Log::open();
        let show = async {
            let (started, redraws) = (Instant::now(), self.redraws());
            let mut has_timer = false;
            loop {
                let next = tokio::time::timeout(
                    if redraws { Duration::from_secs(1) } else { PLAIN_INTERVAL },
                    messages.recv(),
                )
                .await;
                if std::mem::take(&mut has_timer) {
                    self.write("\r\x1b[2K");
                }
                match next {
                    Ok(None) => return,
                    Ok(Some(message)) if message.level == Level::Warning => {
                        self.warn(format!("{name}: {}", message.text))
                    }
                    Ok(Some(message)) => self.write(
                        &message
                            .text
                            .split('\n')
                            .map(|line| format!("  {DIM}{name} |{DIM:#} {line}\n"))
                            .collect::<String>(),
                    ),
                    Err(_) => {
                        has_timer = redraws;
                        self.write(&format!(
                            "  {DIM}{name}: still running, {} s{DIM:#}{}",
                            started.elapsed().as_secs(),
                            if redraws { "" } else { "\n" }
                        ));
                    }
                }
            }
        };
        tokio::join!(work(log), show).0
    }
}
