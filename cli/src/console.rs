//! Everything that the commands print. Data goes to stdout and messages to stderr.

use std::{
    cell::RefCell,
    ffi::OsStr,
    fmt::Display,
    io::{self, Write},
    sync::atomic::{AtomicBool, Ordering::Relaxed},
};

use anyhow::Result;
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};
use serde::Serialize;

static STDOUT_CARRIES_AUDIO: AtomicBool = AtomicBool::new(false);

thread_local! {
    /// What this thread's messages are about, where several jobs run side by side.
    static SUBJECT: RefCell<Option<String>> = const { RefCell::new(None) };
}

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Messages", next_display_order = 900)]
pub struct Console {
    /// Print the figures as JSON (to stderr when stdout carries audio)
    #[arg(long, global = true)]
    pub json: bool,
    /// Print no progress, notes or summaries; warnings and errors remain
    #[arg(short, long, global = true)]
    pub quiet: bool,
}

impl Console {
    /// Says what is happening, unless `--quiet` or `--json` is given.
    pub fn status(&self, message: impl Display) {
        if !self.quiet && !self.json {
            tell("", message);
        }
    }

    /// Says something that the user may not expect, unless `--quiet` is given.
    pub fn note(&self, message: impl Display) {
        if !self.quiet {
            tell("note: ", message);
        }
    }

    /// Says that something is wrong with the input or the result.
    pub fn warn(&self, message: impl Display) {
        tell("warning: ", message);
    }

    /// Prints what a command was asked for: `figures` under `--json`, and otherwise `text`.
    pub fn result(&self, figures: &impl Serialize, text: impl Display) -> Result<()> {
        let text = if self.json { json(figures)? } else { lines(&text.to_string()) };
        let line = format!("{}\n", text.trim_end());
        if STDOUT_CARRIES_AUDIO.load(Relaxed) {
            io::stderr().write_all(line.as_bytes())?;
        } else {
            io::stdout().write_all(line.as_bytes())?;
        }
        Ok(())
    }

    /// Ends a command whose product is audio: prints `figures` under `--json`, and otherwise `text` as a status.
    pub fn summary(&self, figures: &impl Serialize, text: impl Display) -> Result<()> {
        self.status(text);
        if self.json { self.result(figures, "") } else { Ok(()) }
    }

    /// A bar with the time left, or a spinner if the `total` is unknown. It shows only on a terminal, and clears itself.
    pub fn progress(&self, label: &str, total: Option<u64>) -> ProgressBar {
        let (bar, template) = match total {
            _ if self.quiet || SUBJECT.with_borrow(Option::is_some) => return ProgressBar::hidden(),
            Some(total) => (ProgressBar::new(total), "{prefix} {wide_bar} {percent:>3}%, {eta} left {msg}"),
            None => (ProgressBar::no_length(), "{prefix} {spinner} {elapsed_precise} {msg}"),
        };
        let style = ProgressStyle::with_template(template).expect("the templates are well formed");
        bar.with_style(style).with_prefix(plain(label)).with_finish(ProgressFinish::AndClear)
    }
}

/// Sends results to stderr from now on.
pub fn reserve_stdout_for_audio() {
    STDOUT_CARRIES_AUDIO.store(true, Relaxed);
}

/// Starts each of this thread's messages with `name`. It shows no progress from now on, since other threads write too.
pub fn set_subject(name: &str) {
    SUBJECT.set(Some(format!("{}: ", plain(name))));
}

/// Writes a message to stderr. Nothing can be done if that fails.
pub fn tell(prefix: &str, message: impl Display) {
    let subject = SUBJECT.with_borrow(Clone::clone).unwrap_or_default();
    let _ = io::stderr().write_all(format!("{prefix}{subject}{}\n", lines(message.to_string().trim_end())).as_bytes());
}

/// Whether a terminal would act on the character: controls, and the marks that reorder text.
fn acts(c: char) -> bool {
    c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// A user's text, such as a device's name, as one line that a terminal only shows.
pub fn plain(text: &str) -> String {
    text.chars().map(|c| if acts(c) { c.escape_default().to_string() } else { c.to_string() }).collect()
}

/// A file's or a device's name, for a message.
pub fn quoted(name: impl AsRef<OsStr>) -> String {
    format!("'{}'", plain(&name.as_ref().to_string_lossy()))
}

fn lines(text: &str) -> String {
    text.split('\n').map(plain).collect::<Vec<_>>().join("\n")
}

/// One line of JSON. Only its strings can hold what [`acts`], and there an escape means the same.
fn json(figures: &impl Serialize) -> Result<String> {
    let escape = |c: char| if acts(c) { format!("\\u{:04x}", u32::from(c)) } else { c.to_string() };
    Ok(serde_json::to_string(figures)?.chars().map(escape).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_cannot_act_on_a_terminal() {
        let name = "a\x1b[2J\n\u{9b}\u{202e}録音 é.wav";
        assert_eq!(quoted(name), r"'a\u{1b}[2J\n\u{9b}\u{202e}録音 é.wav'");
        let encoded = json(&name).unwrap();
        assert!(!encoded.contains(acts));
        assert_eq!(serde_json::from_str::<String>(&encoded).unwrap(), name);
    }
}
