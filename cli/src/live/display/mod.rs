//! The full-screen display: the terminal, and what its keys do.

mod spectrogram;
mod view;

use std::{
    io::{self, IsTerminal, Stdout},
    mem::ManuallyDrop,
    panic,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    thread,
};

use crossbeam_channel::Receiver;
use ratatui::{
    Terminal,
    backend::CrosstermBackend,
    crossterm::{
        cursor,
        event::{self, Event, KeyCode, KeyEvent, KeyModifiers},
        execute,
        terminal::{self, EnterAlternateScreen, LeaveAlternateScreen},
    },
};
use unbraid::{Command, Controller, Status, Tap};

use self::view::View;
use super::summary::Snapshot;
use crate::console::tell;
use crate::names::Names;

/// What a key asks of the run.
#[derive(Debug, PartialEq)]
pub enum Action {
    Send(Command),
    Record,
    Quit,
}

/// The terminal while the display has it. Dropping it gives the terminal back.
pub struct Display {
    /// Never dropped: ratatui then prints to stderr if the terminal has gone, and that panics.
    terminal: ManuallyDrop<Terminal<CrosstermBackend<Stdout>>>,
    keys: Receiver<KeyEvent>,
    quit_signal: Arc<AtomicBool>,
    tap: Tap,
    view: View,
    /// Whether something else may have printed on the screen.
    soiled: bool,
}

impl Display {
    /// `None` without a terminal that is all ours. `microphones` are the device's channels in use, from 0.
    pub fn open(controller: &Controller, microphones: &[usize], names: &Names) -> Option<Self> {
        let is_terminal = io::stdin().is_terminal() && io::stdout().is_terminal() && io::stderr().is_terminal();
        if !is_terminal || !in_foreground() || std::env::var_os("TERM").is_some_and(|term| term == "dumb") {
            return None;
        }
        let terminal = ManuallyDrop::new(Terminal::new(CrosstermBackend::new(io::stdout())).ok()?);
        terminal::enable_raw_mode().ok()?;
        let _ = execute!(io::stdout(), EnterAlternateScreen);
        // The run survives a panic in any other thread, and so does the display.
        let (owner, report) = (thread::current().id(), panic::take_hook());
        panic::set_hook(Box::new(move |panic| {
            if thread::current().id() == owner {
                restore();
            }
            report(panic);
        }));
        let quit_signal = Arc::default();
        #[cfg(unix)]
        let _ = signal_hook::flag::register(libc::SIGQUIT, Arc::clone(&quit_signal));
        // Reading has a thread of its own, since it never returns once the terminal has been closed.
        let (sender, keys) = crossbeam_channel::unbounded();
        thread::spawn(move || {
            let presses =
                std::iter::from_fn(|| event::read().ok()).filter_map(|event: Event| event.as_key_press_event());
            let _ = presses.into_iter().try_for_each(|key| sender.send(key));
        });
        let colour = std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
        let view = View::new(controller.config(), microphones, names, colour);
        Some(Self { terminal, keys, quit_signal, tap: controller.tap(), view, soiled: true })
    }

    /// Shows a message. Warnings are printed again when the display closes.
    pub fn tell(&mut self, message: String, warning: bool) {
        self.view.messages.push((message, warning));
        self.soiled = true;
    }

    /// Draws the run, and returns what the keys pressed since the last call ask for.
    pub fn update(&mut self, snapshot: &Snapshot) -> Vec<Action> {
        self.view.spectrograms.advance(self.tap.receiver().try_iter());
        let mut status = snapshot.status.clone();
        let mut actions: Vec<_> =
            self.keys.try_iter().filter_map(|key| press(key, &mut self.view.selected, &mut status)).collect();
        if std::mem::take(&mut self.soiled) {
            // Resizing to the same size clears the screen without asking the terminal where its cursor is.
            let _ = self.terminal.size().and_then(|size| self.terminal.resize(size.into()));
        }
        let drawn = self.terminal.draw(|frame| self.view.draw(frame, snapshot));
        if drawn.is_err() || self.quit_signal.load(Relaxed) {
            actions.push(Action::Quit);
        }
        actions
    }
}

impl Drop for Display {
    fn drop(&mut self) {
        restore();
        self.view.messages.iter().filter(|(_, warning)| *warning).for_each(|(message, _)| tell("warning: ", message));
    }
}

fn restore() {
    if terminal::is_raw_mode_enabled().unwrap_or(true) {
        let _ = execute!(io::stdout(), LeaveAlternateScreen, cursor::Show);
        let _ = terminal::disable_raw_mode();
    }
}

/// Whether the process may take the terminal. One in the background, as under `timeout`, would be stopped for trying.
fn in_foreground() -> bool {
    // SAFETY: neither call takes a pointer.
    #[cfg(unix)]
    return unsafe { libc::tcgetpgrp(libc::STDIN_FILENO) == libc::getpgrp() };
    #[cfg(not(unix))]
    true
}

/// What a key asks for. `status` is kept up to date, for a key that follows before the run has answered.
fn press(key: KeyEvent, selected: &mut usize, status: &mut Status) -> Option<Action> {
    let (count, current) = (status.sources.len(), *selected);
    let flip = |switch: &mut bool| !std::mem::replace(switch, !*switch);
    let mut solo = |source| {
        status.solo = (status.solo != Some(source)).then_some(source);
        Command::Solo(status.solo)
    };
    let command = match key.code {
        KeyCode::Char('c' | '\\') if key.modifiers.contains(KeyModifiers::CONTROL) => return Some(Action::Quit),
        _ if key.modifiers.intersects(KeyModifiers::CONTROL | KeyModifiers::ALT) => return None,
        KeyCode::Up | KeyCode::Down | KeyCode::Tab => {
            *selected = (current + if key.code == KeyCode::Up { count - 1 } else { 1 }) % count;
            return None;
        }
        KeyCode::Char(letter) => match letter.to_ascii_lowercase() {
            digit @ '1'..='9' => {
                *selected = Some(digit as usize - '1' as usize).filter(|&source| source < count)?;
                solo(*selected)
            }
            's' => solo(current),
            'm' => Command::Mute(current, flip(&mut status.sources[current].muted)),
            'w' => Command::Swap(current, (current + 1) % count),
            'b' => Command::Bypass(flip(&mut status.bypass)),
            'f' => Command::Freeze(flip(&mut status.frozen)),
            'l' => Command::Relearn,
            'r' => return Some(Action::Record),
            'q' => return Some(Action::Quit),
            _ => return None,
        },
        _ => return None,
    };
    Some(Action::Send(command))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_toggle_and_act_on_the_selected_source() {
        let (mut selected, mut status) = (0, Status::default());
        status.sources = vec![Default::default(); 3];
        let keys = "3ss7mMwbbfl".chars().map(|letter| KeyEvent::from(KeyCode::Char(letter)));
        let actions: Vec<_> = keys.filter_map(|key| press(key, &mut selected, &mut status)).collect();
        use Command::*;
        let solos = [Solo(Some(2)), Solo(None), Solo(Some(2))];
        let rest = [Mute(2, true), Mute(2, false), Swap(2, 0), Bypass(true), Bypass(false), Freeze(true), Relearn];
        assert_eq!(actions, solos.into_iter().chain(rest).map(Action::Send).collect::<Vec<_>>());
    }
}
