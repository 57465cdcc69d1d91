//! Records the sources and, beside them, the raw microphones. Each stretch of recording is a take with its own files.

use std::{
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use anyhow::Result;
use parking_lot::Mutex;
use unbraid::Config;

use super::drain::Destination;
use crate::{
    audio::{Keep, Labels, Output, OutputOptions, Spec},
    names::Names,
};

/// The files that have been written and closed.
pub type Files = Arc<Mutex<Vec<PathBuf>>>;

pub struct Recorder {
    path: PathBuf,
    config: Config,
    names: Names,
    options: OutputOptions,
    /// The sources' and the microphones' files.
    take: Option<[Output; 2]>,
    written: bool,
    files: Files,
}

impl Recorder {
    /// Opens the first take at `path` itself.
    pub fn create(path: &Path, config: &Config, names: &Names, options: OutputOptions, files: Files) -> Result<Self> {
        let mut recorder = Self::later(path, config, names, options, files);
        recorder.take = Some(recorder.open(1, options)?);
        Ok(recorder)
    }

    /// Opens a take at the first sound, under the first number that is free.
    pub fn later(path: &Path, config: &Config, names: &Names, options: OutputOptions, files: Files) -> Self {
        Self {
            path: path.into(),
            config: config.clone(),
            names: names.clone(),
            options,
            take: None,
            written: false,
            files,
        }
    }

    fn open(&self, number: usize, options: OutputOptions) -> Result<[Output; 2]> {
        let [sources, microphones] = names(&self.path, number);
        let create = |(path, stem): (PathBuf, String), channels, names| {
            let (spec, labels) =
                (Spec { channels, rate: self.config.rate }, Labels { stem, names, ..Labels::default() });
            Output::create(&path, &labels, spec, options, Keep::AsWritten, &[])
        };
        let named = self.names.prefixed(sources.1.trim_end_matches("source"));
        Ok([create(sources, self.config.sources, named)?, create(microphones, self.config.channels, Names::default())?])
    }

    fn is_free(&self, number: usize) -> bool {
        names(&self.path, number).iter().all(|(path, stem)| match fs::read_dir(path) {
            Ok(entries) => !entries.flatten().any(|entry| entry.file_name().to_string_lossy().starts_with(stem)),
            Err(_) => !path.exists(),
        })
    }
}

/// The path, and the stem of a folder's files, for a take's sources and for its microphones.
fn names(path: &Path, number: usize) -> [(PathBuf, String); 2] {
    if Output::is_folder(path) {
        let take = if number == 1 { String::new() } else { format!("take-{number}-") };
        return ["source", "microphone"].map(|kind| (path.into(), format!("{take}{kind}")));
    }
    let take = if number == 1 { String::new() } else { format!("-{number}") };
    ["", "-microphones"].map(|kind| {
        let mut name = path.file_stem().unwrap_or_default().to_owned();
        name.push(format!("{take}{kind}"));
        (path.with_file_name(name).with_added_extension(path.extension().unwrap_or_default()), String::new())
    })
}

impl Destination for Recorder {
    fn write(&mut self, raw: &[f32], separated: &[f32]) -> Result<()> {
        // An input that went away leaves a moment of silence in the engine, which is no reason for another take.
        if self.take.is_none() && raw.iter().any(|&sample| sample != 0.0) {
            let number = (1..).find(|&number| self.is_free(number)).expect("a folder holds only so many files");
            self.take = Some(self.open(number, OutputOptions { force: false, ..self.options })?);
        }
        let Some([sources, microphones]) = &mut self.take else { return Ok(()) };
        self.written |= !raw.is_empty();
        // The microphones go first: the sources can be made again from them.
        microphones.write(raw)?;
        sources.write(separated)
    }

    fn interrupt(&mut self) -> Result<()> {
        if std::mem::take(&mut self.written) {
            for output in self.take.take().into_iter().flatten() {
                self.files.lock().extend(output.finish()?);
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Result<()> {
        self.interrupt()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn takes_are_named_after_the_first() {
        let paths = |path: &str, number| names(Path::new(path), number).map(|(path, _)| path.display().to_string());
        assert_eq!(paths("a/ep.1.WAV", 1), ["a/ep.1.WAV", "a/ep.1-microphones.WAV"]);
        assert_eq!(paths("show.flac", 3), ["show-3.flac", "show-3-microphones.flac"]);
        assert_eq!(names(Path::new("show/"), 2).map(|(_, stem)| stem), ["take-2-source", "take-2-microphone"]);
    }
}
