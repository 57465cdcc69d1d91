//! `--turns`: who spoke when, as RTTM or as Audacity labels.

use std::path::{Path, PathBuf};

use anyhow::Result;
use unbraid::Turn;

use crate::{
    audio,
    console::{Console, plain, quoted},
    exit::wrong_call,
    names::{Names, distinct},
};

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct TurnsOption {
    /// Also write who spoke when: FILE.rttm, or FILE.txt for Audacity labels
    #[arg(long, value_name = "FILE")]
    pub turns: Option<PathBuf>,
}

impl TurnsOption {
    /// Refuses, before the work, a file that could not be written. No file of `inputs` is ever replaced.
    pub fn open(&self, force: bool, inputs: &[PathBuf]) -> Result<Option<TurnsFile>> {
        let Some(path) = &self.turns else { return Ok(None) };
        let format = match audio::extension(path).as_str() {
            // A live run or a pipe has no file to be named after.
            "rttm" => Format::Rttm(file_id(inputs.first().filter(|input| !audio::is_dash(input)).unwrap_or(path))),
            "txt" => Format::Labels,
            _ => {
                return Err(wrong_call(format!(
                    "--turns takes a name that ends with .rttm, or with .txt for Audacity labels, not {}",
                    quoted(path)
                )));
            }
        };
        audio::check_free(path, force, inputs)?;
        Ok(Some(TurnsFile { path: path.clone(), format, force }))
    }
}

/// A file's name without its extension, as one field of RTTM.
fn file_id(path: &Path) -> String {
    field(&path.file_stem().unwrap_or_default().to_string_lossy())
}

fn field(text: &str) -> String {
    text.chars().map(|c| if c.is_alphanumeric() || "-.".contains(c) { c } else { '_' }).collect()
}

enum Format {
    /// NIST's Rich Transcription Time Marked, with the recording's name.
    Rttm(String),
    Labels,
}

impl Format {
    /// A line for each turn, in the order of their starts. A talker has the name of their track, or else its number.
    fn text(&self, turns: &[Turn], names: &Names, rate: u32) -> String {
        let mut turns = turns.to_vec();
        turns.sort_by_key(|turn| (turn.start, turn.track));
        let names =
            distinct(names.given().iter().map(|name| if let Self::Labels = self { plain(name) } else { field(name) }));
        let line = |turn: &Turn| {
            let [start, end] = [turn.start, turn.end].map(|frame| frame as f64 / f64::from(rate));
            let name = names.get(turn.track).cloned().unwrap_or(format!("source-{}", turn.track + 1));
            match self {
                Self::Rttm(id) => format!("SPEAKER {id} 1 {start:.3} {:.3} <NA> <NA> {name} <NA> <NA>\n", end - start),
                Self::Labels => format!("{start:.3}\t{end:.3}\t{name}\n"),
            }
        };
        turns.iter().map(line).collect()
    }
}

/// Where the turns will go.
pub struct TurnsFile {
    path: PathBuf,
    format: Format,
    force: bool,
}

impl TurnsFile {
    pub fn write(&self, turns: &[Turn], names: &Names, rate: u32, console: &Console) -> Result<()> {
        audio::write_file(&self.path, self.format.text(turns, names, rate).as_bytes(), self.force)?;
        console.status(format!("Wrote who spoke when to {}", quoted(&self.path)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_formats_are_in_order_and_a_name_stays_one_field() {
        let turns = [Turn { track: 0, start: 12_000, end: 16_000 }, Turn { track: 1, start: 4000, end: 14_000 }];
        assert_eq!(
            Format::Labels.text(&turns, &Names::default(), 8000),
            "0.500\t1.750\tsource-2\n1.500\t2.000\tsource-1\n"
        );
        assert_eq!(
            Format::Rttm(file_id(Path::new("shows/été 1\n\x1b.wav"))).text(&turns[1..], &Names::default(), 8000),
            "SPEAKER été_1__ 1 0.500 1.250 <NA> <NA> source-2 <NA> <NA>\n"
        );
        let names = crate::names::NamesOption { names: vec!["a b".into(), "a\tb".into()] }.of(2).unwrap();
        assert_eq!(Format::Labels.text(&turns, &names, 8000), "0.500\t1.750\ta\\tb\n1.500\t2.000\ta b\n");
        assert!(Format::Rttm("id".into()).text(&turns[1..], &names, 8000).contains("<NA> a_b-2 <NA>"));
    }
}
