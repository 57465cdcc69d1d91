//! Writes a table in the format that its name asks for.

use std::{
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Result;

use super::{Table, Values, npy};
use crate::{
    audio::{self, Keep, Labels, Output, Spec, is_dash},
    console::{self, plain, quoted},
    exit::wrong_call,
};

#[derive(Clone, Copy, PartialEq)]
enum Format {
    /// With this delimiter.
    Text(u8),
    Npy,
    Wav,
}

/// Where a table will go.
pub struct Destination {
    path: PathBuf,
    format: Format,
    force: bool,
}

impl Destination {
    /// Refuses, before the work, a table that could not be written. No file of `inputs` is ever replaced.
    pub fn open(path: &Path, force: bool, inputs: &[PathBuf]) -> Result<Self> {
        let format = match audio::extension(path).as_str() {
            "csv" => Format::Text(b','),
            "tsv" | "txt" => Format::Text(b'\t'),
            "npy" => Format::Npy,
            "wav" => Format::Wav,
            _ if is_dash(path) || path.exists() && !path.is_file() => Format::Text(b','),
            _ => {
                return Err(wrong_call(format!(
                    "cannot write {}: end the name with .csv, .tsv, .npy or .wav",
                    quoted(path)
                )));
            }
        };
        if is_dash(path) {
            console::reserve_stdout_for_audio();
        } else {
            audio::check_free(path, force, inputs)?;
        }
        Ok(Self { path: path.into(), format, force })
    }

    pub fn is_audio(&self) -> bool {
        self.format == Format::Wav
    }

    /// Writes `table`, after the columns of `beside` if the format has names. Returns the factor by which audio was
    /// scaled to peak at full scale, or 1.
    pub fn write(&self, table: &Table, beside: &Table) -> Result<f64> {
        let bytes = match self.format {
            Format::Text(delimiter) => text(table, beside, delimiter)?,
            Format::Npy => npy::bytes(&table.matrix())?,
            Format::Wav => {
                let (frames, rate) =
                    (table.matrix().transpose(), table.rate.expect("audio is written only with a rate"));
                let (spec, scale) = (Spec { channels: frames.nrows(), rate }, frames.amax().recip());
                let samples: Vec<_> = frames.iter().map(|sample| (sample * scale) as f32).collect();
                let options = audio::OutputOptions { force: self.force, ..Default::default() };
                let mut output =
                    Output::create(&self.path, &Labels::default(), spec, options, Keep::WhenFinished, &[])?;
                output.write(&samples)?;
                return output.finish().map(|_| scale);
            }
        };
        if is_dash(&self.path) {
            io::stdout().write_all(&bytes)?;
        } else {
            audio::write_file(&self.path, &bytes, self.force)?;
        }
        Ok(1.0)
    }
}

fn text(table: &Table, beside: &Table, delimiter: u8) -> Result<Vec<u8>> {
    let columns = || beside.columns.iter().chain(&table.columns);
    let mut writer = csv::WriterBuilder::new().delimiter(delimiter).from_writer(Vec::new());
    writer.write_record(columns().map(|column| inert(&column.name)))?;
    for row in 0..table.rows() {
        writer.write_record(columns().map(|column| match &column.values {
            Values::Numbers(numbers) => numbers[row].to_string(),
            Values::Labels(labels) => inert(&labels[row]),
        }))?;
    }
    Ok(writer.into_inner()?)
}

/// Text that a spreadsheet does not take for a formula, and that a terminal only shows.
fn inert(text: &str) -> String {
    format!("{}{}", if text.starts_with(['=', '+', '-', '@']) { "'" } else { "" }, plain(text))
}
