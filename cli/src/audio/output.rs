//! Where audio goes: a file, a folder of mono files, or a pipe.

use std::{
    fs::{self, File},
    io::{self, IsTerminal},
    path::{self, Path, PathBuf},
};

use anyhow::{Context, Result};
use same_file::Handle;

use super::{
    Origin, Spec, is_dash,
    pcm::Pcm,
    pending::{Keep, Pending, check_free, is_input},
    unbuffered,
    write::{FlacWriter, Header, PcmWriter},
};
use crate::{
    console::{self, quoted},
    exit::wrong_call,
    names::Names,
};

const FLAC_CHANNELS: usize = 8;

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
#[derive(Clone, Debug, Default)]
pub struct Labels {
    pub names: Names,
    pub origin: Origin,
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
    pub fn create(path: &Path, spec: Spec, options: OutputOptions, keep: Keep, inputs: &[PathBuf]) -> Result<Self> {
        Self::create_named(path, "source", spec, options, keep, inputs)
    }

    /// As [`Output::create`], with a folder's files named `STEM-1.wav`, `STEM-2.wav` and so on.
    pub fn create_named(
        path: &Path,
        stem: &str,
        spec: Spec,
        options: OutputOptions,
        keep: Keep,
        inputs: &[PathBuf],
    ) -> Result<Self> {
        Self::create_labelled(path, stem, &Labels::default(), spec, options, keep, inputs)
    }

    /// As [`Output::create_named`], with a time code and the tracks' names, which also name a folder's files.
    pub fn create_labelled(
        path: &Path,
        stem: &str,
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
            let mono = |(index, name): (usize, String)| {
                file(&path.join(name + ".wav"), Spec { channels: 1, ..spec }, names.get(index..=index).unwrap_or(&[]))
            };
            labels.names.file_stems(stem, spec.channels).into_iter().enumerate().map(mono).collect::<Result<_>>()?
        } else {
            vec![file(path, spec, names)?]
        };
        Ok(Self { tracks, _folders: folders, spec, keep, clipped_samples: 0 })
    }

    /// Fails early if a file is one that [`Self::create_labelled`] would refuse.
    pub fn check(path: &Path, stems: &[String], spec: Spec, options: OutputOptions, inputs: &[PathBuf]) -> Result<()> {
        if path.is_dir() {
            stems.iter().try_for_each(|stem| check_free(&path.join(format!("{stem}.wav")), options.force, inputs))?;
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
            let mono: Vec<f32> = interleaved[channel..].iter().step_by(self.spec.channels).copied().collect();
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
        let written = match &mut self.writer {
            Writer::Pcm(writer) if takes_name => writer.flush().and_then(|()| writer.write(interleaved)),
            Writer::Pcm(writer) => writer.write(interleaved),
            Writer::Flac(writer) => writer.write(interleaved),
        };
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

#[derive(Clone, Copy)]
enum Container {
    Wav,
    Caf,
    Flac,
    Raw,
}

/// The container that a name asks for, and the samples to put in it.
fn container(path: &Path, spec: Spec, format: Option<Pcm>) -> Result<(Container, Pcm)> {
    let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
    let refuse = |reason: &str| Err(wrong_call(format!("cannot write {}: {reason}", quoted(path))));
    let pcm = format.unwrap_or(if extension == "flac" { Pcm::S24le } else { Pcm::F32le });
    let is_stream = path.exists() && !path.is_file();
    match extension.as_str() {
        "wav" | "wave" | "rf64" => Ok((Container::Wav, pcm)),
        "raw" | "pcm" => Ok((Container::Raw, pcm)),
        "caf" if pcm != Pcm::U8 => Ok((Container::Caf, pcm)),
        "caf" => refuse("CAF has no unsigned samples; choose another --format"),
        "flac" if spec.channels > FLAC_CHANNELS => refuse("FLAC holds 8 channels at most; write .wav or a folder/"),
        "flac" if !matches!(pcm, Pcm::S16le | Pcm::S24le) => refuse("FLAC holds only s16le and s24le"),
        "flac" => Ok((Container::Flac, pcm)),
        _ if is_stream => Ok((if format.is_some() { Container::Raw } else { Container::Wav }, pcm)),
        _ => refuse("end the name with .wav, .flac, .caf or .raw, or with / for a folder of mono files"),
    }
}

enum Writer {
    Pcm(PcmWriter),
    Flac(Box<FlacWriter>),
}

impl Writer {
    fn new(
        file: File,
        container: Container,
        spec: Spec,
        pcm: Pcm,
        origin: &Origin,
        names: &[String],
    ) -> io::Result<Self> {
        let header = match container {
            Container::Wav => Header::wav(spec, pcm, origin, names),
            Container::Caf => Header::Caf,
            Container::Raw => Header::None,
            Container::Flac => return Ok(Self::Flac(Box::new(FlacWriter::new(file, spec, pcm, origin)?))),
        };
        let is_seekable = file.metadata()?.is_file();
        Ok(Self::Pcm(PcmWriter::new(file, spec, pcm, header, is_seekable)))
    }

    fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Pcm(writer) => writer.finish(),
            Self::Flac(writer) => writer.finish(),
        }
    }
}

/// Folders that were made for a run, deepest first. Those still empty at its end are removed.
#[derive(Default)]
pub struct NewFolders(Vec<PathBuf>);

impl NewFolders {
    pub fn create(path: &Path) -> Result<Self> {
        let new = Self(path.ancestors().take_while(|folder| !folder.exists()).map(Into::into).collect());
        fs::create_dir_all(path).map(|()| new).with_context(|| format!("cannot make the folder {}", quoted(path)))
    }
}

impl Drop for NewFolders {
    fn drop(&mut self) {
        for folder in &self.0 {
            let _ = fs::remove_dir(folder);
        }
    }
}
