//! Writes uncompressed samples, under a header that is kept up to date.

use std::{
    fs::File,
    io::{self, Seek, Write},
};

use super::Header;
use crate::audio::{Spec, pcm::Pcm};

/// How often a file is brought up to date, per second of audio. A killed process loses only what came since.
const FLUSHES_PER_SECOND: usize = 5;

pub struct PcmWriter {
    file: File,
    spec: Spec,
    pcm: Pcm,
    /// The header, if it is rewritten as the file grows.
    growing: Option<Header>,
    /// Bytes that are not in the file yet.
    waiting: Vec<u8>,
}

impl PcmWriter {
    /// Unless the file `is_seekable`, its header says that the length is unknown.
    pub fn new(file: File, spec: Spec, pcm: Pcm, header: Header, is_seekable: bool) -> Self {
        let waiting = header.bytes(spec, pcm, is_seekable.then_some(0));
        let growing = (is_seekable && !waiting.is_empty()).then_some(header);
        Self { file, spec, pcm, growing, waiting }
    }

    pub fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        self.pcm.encode(interleaved, &mut self.waiting);
        let due = self.waiting.len() >= self.frame_bytes() * self.spec.rate as usize / FLUSHES_PER_SECOND;
        if due || self.growing.is_none() { self.flush() } else { Ok(()) }
    }

    /// Writes what waits. Even if that fails, a file is left valid, with all the whole frames that fitted.
    pub fn flush(&mut self) -> io::Result<()> {
        let written = self.file.write_all(&self.waiting);
        self.waiting.clear();
        written.and(self.update_header())
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.flush()?;
        // A RIFF chunk of odd size is followed by a byte of padding.
        if matches!(self.growing, Some(Header::Wav(_))) && self.file.stream_position()? % 2 == 1 {
            self.file.write_all(&[0])?;
        }
        Ok(())
    }

    fn frame_bytes(&self) -> usize {
        self.spec.channels * self.pcm.bytes()
    }

    fn update_header(&mut self) -> io::Result<()> {
        let Some(header) = &self.growing else { return Ok(()) };
        let start = header.bytes(self.spec, self.pcm, Some(0)).len() as u64;
        let frames = self.file.stream_position()?.saturating_sub(start) / self.frame_bytes() as u64;
        self.file.rewind()?;
        self.file.write_all(&header.bytes(self.spec, self.pcm, Some(frames)))?;
        self.file.seek(io::SeekFrom::Start(start + frames * self.frame_bytes() as u64)).map(drop)
    }
}

impl Drop for PcmWriter {
    fn drop(&mut self) {
        if !self.waiting.is_empty() && self.growing.is_some() {
            let _ = self.flush();
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::audio::read::{Source, Wav};

    #[test]
    fn a_file_that_grows_past_4_gib_becomes_rf64() {
        let (mut file, spec) = (tempfile::tempfile().unwrap(), Spec { channels: 2, rate: 48_000 });
        let mut writer = PcmWriter::new(file.try_clone().unwrap(), spec, Pcm::F32le, Header::Wav(Vec::new()), true);
        writer.flush().unwrap();
        // A hole stands for the hours of audio.
        file.seek_relative(5 << 30).unwrap();
        writer.write(&[0.25, -0.5]).and_then(|()| writer.finish()).unwrap();
        let (mut source, mut last) = (Source::new(file).unwrap(), [0.0; 2]);
        assert_eq!(source.bytes_at(0, 4).unwrap(), b"RF64");
        let samples = Wav::open(&mut source).unwrap().unwrap().parts.remove(0);
        assert_eq!((samples.frames, &samples.fault), (Some((5 << 30) / 8 + 1), &None));
        assert_eq!((samples.read_at((5 << 30) / 8, &mut last).unwrap(), last), (1, [0.25, -0.5]));
    }
}
