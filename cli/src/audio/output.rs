//! Where audio goes: a file, a folder of mono files, or a pipe.

use std::{
    io::{self, IsTerminal},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use same_file::Handle;

use super::{
    Origin, Spec, is_dash,
    pcm::Pcm,
    pending::{Keep, NewFolders, Pending, check_free, is_input},
    unbuffered,
    write::{Header, PcmWriter, Writer, container},
};
use crate::{
    console::{self, quoted},
    exit::wrong_call,
    names::Names,
};

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct OutputOptions {
    /// The sample format to write; on stdout it also means no header [default: f32le; s24le in FLAC]
    #[arg(long, value_name = "PCM", ignore_case = true)]
    pub format: Option<Pcm>,
    /// Replace files that exist (never an input)
    #[arg(long)]
    pub force: bool,
}

/// What an output says of its audio.
#[derive(Clone, Debug)]
pub struct Labels {
    /// Without `names`, a folder's files are `STEM-1.wav`, `STEM-2.wav` and so on.
    pub stem: String,
    pub names: Names,
    pub origin: Origin,
}

impl Default for Labels {
    fn default() -> Self {
        Self { stem: "source".into(), names: Names::default(), origin: Origin::default() }
    }
}

impl Labels {
    /// The file in `folder` for each of so many `tracks`.
    fn files_in(&self, folder: &Path, tracks: usize) -> Vec<PathBuf> {
        self.names.file_stems(&self.stem, tracks).into_iter().map(|stem| folder.join(stem + ".wav")).collect()
    }
}

/// Interleaved audio on its way out.
pub struct Output {
    /// One with all the channels, or one for each.
    tracks: Vec<Track>,
    /// After `tracks`, so that their files are gone by the time that it is dropped.
    _folders: NewFolders,
    spec: Spec,
    keep: Keep,
    clipped_samples: usize,
}

impl Output {
    /// Opens `-` as stdout, a folder or `name/` as a mono file per channel, and any other path as one file whose
    /// extension gives its format. No file of `inputs` is ever replaced.
    pub fn create(
        path: &Path,
        labels: &Labels,
        spec: Spec,
        options: OutputOptions,
        keep: Keep,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let (mut folders, names) = (NewFolders::default(), labels.names.given());
        let file = |path: &Path, spec, names| Track::file(path, spec, options, &labels.origin, names, inputs);
        let tracks = if is_dash(path) {
            vec![Track::stdout(spec, options, labels, inputs)?]
        } else if Self::is_folder(path) {
            folders = NewFolders::create(path)?;
            let mono = |(index, path): (usize, PathBuf)| {
                file(&path, Spec { channels: 1, ..spec }, names.get(index..=index).unwrap_or(&[]))
            };
            labels.files_in(path, spec.channels).into_iter().enumerate().map(mono).collect::<Result<_>>()?
        } else {
            vec![file(path, spec, names)?]
        };
        Ok(Self { tracks, _folders: folders, spec, keep, clipped_samples: 0 })
    }

    /// Fails early if a file is one that [`Self::create`] would refuse.
    pub fn check(path: &Path, labels: &Labels, spec: Spec, options: OutputOptions, inputs: &[PathBuf]) -> Result<()> {
        if path.is_dir() {
            labels.files_in(path, spec.channels).iter().try_for_each(|file| check_free(file, options.force, inputs))?;
        } else if !is_dash(path) && !Self::is_folder(path) {
            container(path, spec, options.format)?;
        }
        Ok(())
    }

    /// Whether the path asks for a mono file per channel.
    pub fn is_folder(path: &Path) -> bool {
        path.is_dir() || path.to_string_lossy().ends_with(path::is_separator)
    }

    /// Writes whole frames. The error names the file. After one, what [`Keep::AsWritten`] wrote is valid and stays.
    pub fn write(&mut self, interleaved: &[f32]) -> Result<()> {
        if interleaved.is_empty() {
            return Ok(());
        }
        if !self.tracks[0].pcm.is_float() {
            self.clipped_samples += interleaved.iter().filter(|x| x.abs() > 1.0).count();
        }
        if let [track] = &mut self.tracks[..] {
            return track.write(interleaved, self.keep);
        }
        self.tracks.iter_mut().enumerate().try_for_each(|(channel, track)| {
            let mono: Vec<f32> = interleaved.chunks_exact(self.spec.channels).map(|frame| frame[channel]).collect();
            track.write(&mono, self.keep)
        })
    }

    /// Closes the files, gives them their names, and returns those. Warns if samples clipped.
    pub fn finish(mut self) -> Result<Vec<PathBuf>> {
        for track in &mut self.tracks {
            track.writer.finish().with_context(|| track.failure())?;
        }
        for track in &mut self.tracks {
            track.commit()?;
        }
        if self.clipped_samples > 0 {
            let count = self.clipped_samples;
            console::tell("warning: ", format!("{count} samples clipped at full scale; a float WAV would keep them"));
        }
        Ok(self.tracks.iter().map(|track| track.path.clone()).collect())
    }
}

struct Track {
    writer: Writer,
    pending: Option<Pending>,
    path: PathBuf,
    pcm: Pcm,
}

impl Track {
    fn stdout(spec: Spec, options: OutputOptions, labels: &Labels, inputs: &[PathBuf]) -> Result<Self> {
        let file = unbuffered(io::stdout())?;
        if file.is_terminal() {
            return Err(wrong_call("-o - would write audio to the terminal; pipe it to a program, or name a file"));
        } else if file.metadata()?.is_file() && is_input(&Handle::stdout()?, inputs) {
            return Err(wrong_call("stdout is an input, and is never written to; choose another file"));
        }
        console::reserve_stdout_for_audio();
        let pcm = options.format.unwrap_or(Pcm::F32le);
        let header = match options.format {
            Some(_) => Header::None,
            None => Header::wav(spec, pcm, &labels.origin, labels.names.given()),
        };
        let writer = Writer::Pcm(PcmWriter::new(file, spec, pcm, header, false));
        Ok(Self { writer, pending: None, path: "-".into(), pcm })
    }

    fn file(
        path: &Path,
        spec: Spec,
        options: OutputOptions,
        origin: &Origin,
        names: &[String],
        inputs: &[PathBuf],
    ) -> Result<Self> {
        let (container, pcm) = container(path, spec, options.format)?;
        check_free(path, options.force, inputs)?;
        let open = || -> io::Result<_> {
            let (file, pending) = Pending::create(path, options.force)?;
            Ok((Writer::new(file, container, spec, pcm, origin, names)?, pending))
        };
        let (writer, pending) = open().with_context(|| format!("cannot write {}", quoted(path)))?;
        Ok(Self { writer, pending: Some(pending), path: path.into(), pcm })
    }

    fn write(&mut self, interleaved: &[f32], keep: Keep) -> Result<()> {
        let takes_name = keep == Keep::AsWritten && self.pending.is_some();
        let header = if takes_name { self.writer.flush() } else { Ok(()) };
        let written = header.and_then(|()| self.writer.write(interleaved));
        if takes_name {
            self.commit()?;
        }
        written.with_context(|| self.failure())
    }

    fn commit(&mut self) -> Result<()> {
        self.pending.take().map_or(Ok(()), |mut pending| pending.commit()).with_context(|| self.failure())
    }

    fn failure(&self) -> String {
        if is_dash(&self.path) {
            "cannot write to stdout".into()
        } else {
            format!("cannot write {}", quoted(&self.path))
        }
    }
}
