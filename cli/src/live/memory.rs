//! `--remember`: a set-up's filter, kept from one day to the next.

use std::{
    fs,
    path::PathBuf,
    time::{Duration, Instant},
};

use anyhow::{Context, Result, ensure};
use unbraid::{Controller, Model, SavedFilter};

use crate::{audio, console::quoted};

/// The least time between two saves during a run, which is the most learning that a crash loses.
const SAVE_INTERVAL: Duration = Duration::from_secs(30);
/// The most bytes in a name.
const LONGEST_NAME: usize = 100;

/// Parses a set-up's name, which becomes that of a file.
pub fn set_up_name(text: &str) -> Result<String> {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "-_ ".contains(c));
    ensure!(
        is_plain && (1..=LONGEST_NAME).contains(&text.len()),
        "it must be a short name such as desk, of letters, digits, spaces, - and _; --filter takes a file"
    );
    Ok(text.into())
}

pub struct Memory {
    path: PathBuf,
    last_save: Option<Instant>,
}

impl Memory {
    /// Makes the folder now, so that a run cannot learn for hours with nowhere to keep it.
    pub fn of(name: &str) -> Result<Self> {
        let base = dirs::state_dir().or_else(dirs::data_local_dir);
        let folder = base.context("--remember needs a home folder; set HOME")?.join("unbraid");
        fs::create_dir_all(&folder).with_context(|| format!("--remember cannot make {}", quoted(&folder)))?;
        Ok(Self { path: folder.join(format!("{name}.unbraid")), last_save: None })
    }

    /// The filter's file, if an earlier run left one.
    pub fn file(&self) -> Option<PathBuf> {
        Some(self.path.clone()).filter(|path| path.exists())
    }

    /// Saves the first filter that is learnt, and then one at each interval.
    pub fn save_when_due(&mut self, controller: &Controller) -> Result<()> {
        if self.last_save.is_none_or(|last| last.elapsed() >= SAVE_INTERVAL) { self.save(controller) } else { Ok(()) }
    }

    /// A run that has no filter leaves the file as it is.
    pub fn save(&mut self, controller: &Controller) -> Result<()> {
        let filter = controller.filter();
        if filter.model() == Model::PassThrough {
            return Ok(());
        }
        self.last_save = Some(Instant::now());
        audio::write_file(&self.path, &SavedFilter::new(controller.config(), filter).to_bytes(), true)
    }
}
