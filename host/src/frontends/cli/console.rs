//! Shows a step's log as it comes, and how long the step has been running.

use std::io::IsTerminal;
use std::time::Duration;

use anstyle::{AnsiColor, Style};
use tokio::sync::mpsc::UnboundedReceiver;
use tokio::time::Instant;

use crate::output::print::{self, Outlet};
use crate::output::{Level, Log, Message, inert_name};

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

/// `println!`, through the [`print`](crate::output::print) module.
macro_rules! say {
    ($($text:tt)*) => {
        $crate::frontends::cli::console::Console($crate::output::print::Outlet::Stdout).line(format!($($text)*))
    };
}

pub(super) use say;

pub fn warn(text: impl std::fmt::Display) {
    Console(Outlet::Stderr).line(format!("{YELLOW}warning:{YELLOW:#} {text}"));
}

/// Where text for a person goes: stderr, when stdout is for JSON.
#[derive(Clone, Copy)]
pub struct Console(pub Outlet);

impl Console {
    pub fn line(self, text: impl AsRef<str>) {
        print::print(self.0, &format!("{}\n", text.as_ref()));
    }

    fn redraws(self) -> bool {
        let is_terminal =
            if self.0 == Outlet::Stderr { std::io::stderr().is_terminal() } else { std::io::stdout().is_terminal() };
        is_terminal && std::env::var_os("NO_COLOR").is_none() && std::env::var("TERM").is_ok_and(|term| term != "dumb")
    }

    pub async fn follow<T>(self, name: &str, work: impl AsyncFnOnce(Log) -> T) -> T {
        let (log, messages) = Log::open();
        tokio::join!(work(log), self.show(name, messages)).0
    }

    /// Shows a log under `name`, until it ends.
    pub async fn show(self, name: &str, mut messages: UnboundedReceiver<Message>) {
        let name = inert_name(name);
        let started = Instant::now();
        let redraws = self.redraws();
        let mut has_timer = false;
        loop {
            let next =
                tokio::time::timeout(if redraws { Duration::from_secs(1) } else { PLAIN_INTERVAL }, messages.recv())
                    .await;
            if std::mem::take(&mut has_timer) {
                print::print_own(self.0, "\r\x1b[2K");
            }
            match next {
                Ok(None) => return,
                Ok(Some(message)) if message.level == Level::Warning => warn(format!("{name}: {}", message.text)),
                Ok(Some(message)) => {
                    // A secret may span lines, so it is masked before each gets the name.
                    let named = |line| format!("  {DIM}{name} |{DIM:#} {line}\n");
                    print::print(self.0, &print::text(&message.text).split('\n').map(named).collect::<String>());
                }
                Err(_) => {
                    has_timer = redraws;
                    print::print(
                        self.0,
                        &format!(
                            "  {DIM}{name}: still running, {} s{DIM:#}{}",
                            started.elapsed().as_secs(),
                            if redraws { "" } else { "\n" }
                        ),
                    );
                }
            }
        }
    }
}
