//! The kinds of file that are written, and the writer for each.

use std::{fs::File, io, path::Path};

use anyhow::Result;

use super::{Header, PcmWriter, flac::FlacWriter};
use crate::{
    audio::{Origin, Spec, extension, pcm::Pcm},
    console::quoted,
    exit::wrong_call,
};

const FLAC_CHANNELS: usize = 8;

#[derive(Clone, Copy)]
pub enum Container {
    Wav,
    Caf,
    Flac,
    Raw,
}

/// The container that a name asks for, and the samples to put in it.
pub fn container(path: &Path, spec: Spec, format: Option<Pcm>) -> Result<(Container, Pcm)> {
    let extension = extension(path);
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

pub enum Writer {
    Pcm(PcmWriter),
    Flac(Box<FlacWriter>),
}

impl Writer {
    pub fn new(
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

    pub fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        match self {
            Self::Pcm(writer) => writer.write(interleaved),
            Self::Flac(writer) => writer.write(interleaved),
        }
    }

    /// Puts all that can be into the file, so that it opens. A FLAC encoder holds nothing back but part of a block.
    pub fn flush(&mut self) -> io::Result<()> {
        if let Self::Pcm(writer) = self { writer.flush() } else { Ok(()) }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        match self {
            Self::Pcm(writer) => writer.finish(),
            Self::Flac(writer) => writer.finish(),
        }
    }
}
