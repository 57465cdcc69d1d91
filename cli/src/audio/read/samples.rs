//! Samples that lie one after another, in a file or a pipe.

use std::{
    fs::File,
    io::{self, Read, Seek, SeekFrom},
};

use parking_lot::Mutex;

use super::Fault;
use crate::audio::{Spec, pcm::Pcm};

/// How a sample is stored.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Encoding {
    LittleEndian(Pcm),
    /// The same bytes, the other way round.
    BigEndian(Pcm),
    /// 24 bits at the low end of 4 bytes, as `arecord -f S24_LE` writes them.
    Low24,
    /// A telephone's 8 bits (ITU-T G.711).
    ALaw,
    MuLaw,
}

impl Encoding {
    pub fn bytes(self) -> usize {
        match self {
            Self::LittleEndian(pcm) | Self::BigEndian(pcm) => pcm.bytes(),
            Self::Low24 => 4,
            Self::ALaw | Self::MuLaw => 1,
        }
    }

    fn decode(self, bytes: &mut [u8], samples: &mut [f32]) {
        match self {
            Self::LittleEndian(pcm) => pcm.decode(bytes, samples),
            Self::BigEndian(pcm) => {
                bytes.chunks_exact_mut(pcm.bytes()).for_each(<[u8]>::reverse);
                pcm.decode(bytes, samples);
            }
            Self::ALaw | Self::MuLaw => {
                for (sample, &byte) in samples.iter_mut().zip(&*bytes) {
                    let code = i32::from(byte ^ if self == Self::ALaw { 0x55 } else { 0xff });
                    let (exponent, mantissa) = (code >> 4 & 7, 16 * (code & 15) + 8);
                    let magnitude = match (self, exponent) {
                        (Self::ALaw, 0) => mantissa,
                        (Self::ALaw, _) => (256 + mantissa) << (exponent - 1),
                        _ => ((128 + mantissa / 2) << exponent) - 132,
                    };
                    *sample = if byte >= 0x80 { magnitude } else { -magnitude } as f32 / 32_768.0;
                }
            }
            Self::Low24 => {
                bytes.as_chunks_mut().0.iter_mut().for_each(|[a, b, c, d]| [*a, *b, *c, *d] = [0, *a, *b, *c]);
                Pcm::S32le.decode(bytes, samples);
            }
        }
    }
}

/// Frames that lie together in a file.
#[derive(Clone, Copy, Debug)]
pub struct Run {
    /// Where they start, or `None` for silence that is not stored.
    pub byte: Option<u64>,
    pub frames: u64,
}

pub struct Samples {
    pub spec: Spec,
    /// The length. A file's is what it holds, and a pipe's what its header claims, if anything.
    pub frames: Option<u64>,
    pub fault: Option<Fault>,
    file: Mutex<File>,
    /// A regular file's runs, each with its first frame. A pipe has none.
    runs: Option<Vec<(u64, Run)>>,
    encoding: Encoding,
    frames_read: u64,
}

impl Samples {
    /// The samples from byte `start` of a file, or from now on of a pipe. They take `bytes`, or else all the rest.
    pub fn new(file: File, start: u64, bytes: Option<u64>, encoding: Encoding, spec: Spec) -> io::Result<Self> {
        let metadata = file.metadata()?;
        let frames_in = |bytes: u64| bytes / (spec.channels * encoding.bytes()) as u64;
        if metadata.is_file() {
            let frames = frames_in(bytes.unwrap_or(metadata.len().saturating_sub(start)));
            return Self::in_runs(file, [Run { byte: Some(start), frames }], encoding, spec);
        }
        let (frames, file) = (bytes.map(frames_in), Mutex::new(file));
        Ok(Self { spec, frames, fault: None, file, runs: None, encoding, frames_read: 0 })
    }

    /// The samples in these `runs` of a file, as far as it holds them.
    pub fn in_runs(
        file: File,
        runs: impl IntoIterator<Item = Run>,
        encoding: Encoding,
        spec: Spec,
    ) -> io::Result<Self> {
        let (length, frame_bytes) = (file.metadata()?.len(), (spec.channels * encoding.bytes()) as u64);
        let (mut held, mut frames, mut fault) = (Vec::new(), 0, None);
        for run in runs {
            let room = run.byte.map_or(run.frames, |byte| length.saturating_sub(byte) / frame_bytes);
            held.push((frames, Run { frames: run.frames.min(room), ..run }));
            frames += run.frames.min(room);
            if room < run.frames {
                fault = Some(Fault::cut_short());
                break;
            }
        }
        Ok(Self {
            spec,
            frames: Some(frames),
            fault,
            file: Mutex::new(file),
            runs: Some(held),
            encoding,
            frames_read: 0,
        })
    }

    /// Whether it can be read in any order.
    pub fn is_in_file(&self) -> bool {
        self.runs.is_some()
    }

    /// Fills the buffer with the next whole frames and returns their count, which falls short only at the end.
    pub fn read(&mut self, interleaved: &mut [f32]) -> usize {
        let left = self.frames.map_or(u64::MAX, |frames| frames - self.frames_read);
        let wanted = left.min((interleaved.len() / self.spec.channels) as u64) as usize;
        let read = self.read_at(self.frames_read, &mut interleaved[..wanted * self.spec.channels]);
        let frames = read.unwrap_or_else(|error| {
            self.fault = Some(Fault::Damaged(format!("cannot be read to its end ({error})")));
            0
        });
        if frames < wanted && self.frames.is_some() {
            self.fault.get_or_insert_with(Fault::cut_short);
        }
        self.frames_read += frames as u64;
        frames
    }

    /// As [`Self::read`], from any frame of a file.
    pub fn read_at(&self, start: u64, interleaved: &mut [f32]) -> io::Result<usize> {
        let Some(runs) = &self.runs else { return self.read_run(None, interleaved) };
        let (channels, mut done) = (self.spec.channels, 0);
        for (first, run) in &runs[runs.partition_point(|(first, run)| first + run.frames <= start)..] {
            let ahead = start + done as u64 - first;
            let wanted = (run.frames - ahead).min((interleaved.len() / channels - done) as u64) as usize;
            let piece = &mut interleaved[done * channels..][..wanted * channels];
            let frames = match run.byte {
                Some(byte) => self.read_run(Some(byte + ahead * (channels * self.encoding.bytes()) as u64), piece)?,
                None => {
                    piece.fill(0.0);
                    wanted
                }
            };
            done += frames;
            if frames < wanted || done * channels == interleaved.len() {
                break;
            }
        }
        Ok(done)
    }

    fn read_run(&self, byte: Option<u64>, interleaved: &mut [f32]) -> io::Result<usize> {
        let wanted = interleaved.len() * self.encoding.bytes();
        let mut bytes = Vec::with_capacity(wanted);
        let mut file = self.file.lock();
        byte.map(|byte| file.seek(SeekFrom::Start(byte))).transpose()?;
        (&*file).take(wanted as u64).read_to_end(&mut bytes)?;
        drop(file);
        self.encoding.decode(&mut bytes, interleaved);
        Ok(bytes.len() / (self.spec.channels * self.encoding.bytes()))
    }
}
