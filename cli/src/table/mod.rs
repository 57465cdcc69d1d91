//! Data that need not be sound: tables of numbers in text, NumPy and audio files.

mod layout;
mod npy;
mod numbers;
mod text;
mod write;

use std::{
    fs::File,
    io::{self, IsTerminal, Read},
    path::Path,
};

use anyhow::{Context, Result, bail};
use unbraid::nalgebra::DMatrix;

pub use numbers::Decimal;
pub use write::Destination;

use crate::{
    audio::{Clip, is_dash, name_or},
    console::Console,
    exit::wrong_call,
};

/// The largest text or NumPy file, in bytes. Its cells are all held in memory.
const MAX_BYTES: u64 = 256 << 20;
/// How the files that go to the audio reader begin.
const AUDIO_MARKS: [&[u8]; 7] = [b"RIFF", b"RIFX", b"RF64", b"BW64", b"fLaC", b"caff", b"FORM\0"];
/// The fewest rows in which a steady rise is taken for a clock.
const FEWEST_TICKS: usize = 10;

pub struct Table {
    /// At least one, and all of one length.
    pub columns: Vec<Column>,
    /// Of an audio file.
    pub rate: Option<u32>,
}

pub struct Column {
    pub name: String,
    /// Its place in the file, from 1.
    pub number: usize,
    pub values: Values,
}

pub enum Values {
    Numbers(Vec<f64>),
    /// Dates, times of day or names.
    Labels(Vec<String>),
}

impl Column {
    pub fn numbers(&self) -> Option<&[f64]> {
        if let Values::Numbers(numbers) = &self.values { Some(numbers) } else { None }
    }

    /// Whether it counts time or rows: it rises in steps that are even but for rounding, or rises and is named so.
    pub fn is_clock(&self) -> bool {
        let Some(ticks) = self.numbers().filter(|ticks| ticks.len() >= FEWEST_TICKS) else { return false };
        let step = (ticks[ticks.len() - 1] - ticks[0]) / (ticks.len() - 1) as f64;
        let is_even = ticks.iter().enumerate().all(|(t, tick)| (tick - ticks[0] - t as f64 * step).abs() <= step);
        let name = self.name.to_lowercase();
        let is_named = name == "t" || ["time", "date", "index", "sample"].iter().any(|word| name.contains(word));
        step > 0.0 && ticks.is_sorted() && (is_even || is_named)
    }
}

impl Table {
    /// Reads a file, or stdin for `-`. The contents decide the format, never the name.
    pub fn read(path: &Path, decimal: Option<Decimal>, console: &Console) -> Result<Self> {
        let name = name_or(path, "stdin");
        let failure = || format!("cannot read {name}");
        let bytes = bytes_of(path).with_context(failure)?;
        if is_audio(&bytes) && path.is_file() {
            let Clip { samples, spec } = Clip::read_at_any_rate(path, console)?;
            let frames = DMatrix::from_row_slice(samples.len() / spec.channels, spec.channels, &samples);
            return Ok(Self { rate: Some(spec.rate), ..Self::of_matrix(&frames.map(f64::from), "channel") });
        }
        let table = if is_audio(&bytes) {
            Err(wrong_call("audio is read only from a file; name the file"))
        } else if bytes.starts_with(npy::MARK) {
            npy::read(&bytes).map(|matrix| Self::of_matrix(&matrix, "column"))
        } else {
            text::read(&bytes, decimal, console).map(|columns| Self { columns, rate: None })
        };
        table.with_context(failure)
    }

    /// Names the columns `stem-1`, `stem-2` and so on.
    pub fn of_matrix(matrix: &DMatrix<f64>, stem: &str) -> Self {
        let column = |number: usize| Column {
            name: format!("{stem}-{number}"),
            number,
            values: Values::Numbers(matrix.column(number - 1).as_slice().into()),
        };
        Self { columns: (1..=matrix.ncols()).map(column).collect(), rate: None }
    }

    pub fn rows(&self) -> usize {
        match &self.columns[0].values {
            Values::Numbers(numbers) => numbers.len(),
            Values::Labels(labels) => labels.len(),
        }
    }

    /// The columns of numbers, side by side.
    pub fn matrix(&self) -> DMatrix<f64> {
        let columns: Vec<_> = self.columns.iter().filter_map(Column::numbers).collect();
        DMatrix::from_vec(self.rows(), columns.len(), columns.concat())
    }
}

fn is_audio(bytes: &[u8]) -> bool {
    AUDIO_MARKS.iter().any(|mark| bytes.starts_with(mark))
}

/// All of the file, or only the start of audio.
fn bytes_of(path: &Path) -> Result<Vec<u8>> {
    if path.is_dir() {
        bail!("it is a folder; name a file in it");
    } else if is_dash(path) && io::stdin().is_terminal() {
        return Err(wrong_call("it is the terminal; pipe a table in, or name a file"));
    }
    let mut file: Box<dyn Read> = if is_dash(path) { Box::new(io::stdin()) } else { Box::new(File::open(path)?) };
    let mut bytes = Vec::new();
    file.by_ref().take(8).read_to_end(&mut bytes)?;
    if !is_audio(&bytes) {
        file.take(MAX_BYTES).read_to_end(&mut bytes)?;
    }
    match bytes.len() as u64 {
        0 => bail!("it is empty"),
        length if length > MAX_BYTES => bail!("it is larger than {} MiB; use fewer rows", MAX_BYTES >> 20),
        _ => Ok(bytes),
    }
}
