//! Writes FLAC.

use std::{
    fs::File,
    io::{self, BufWriter, Seek, SeekFrom, Write},
    sync::Arc,
};

use flac_codec::encode::{FlacSampleWriter, Options};
use parking_lot::Mutex;

use super::channel_mask;
use crate::audio::{Origin, Spec, pcm::Pcm};

pub struct FlacWriter {
    /// None once finished.
    encoder: Option<FlacSampleWriter<Shared>>,
    file: Shared,
    pcm: Pcm,
}

impl FlacWriter {
    pub fn new(mut file: File, spec: Spec, pcm: Pcm, origin: &Origin) -> io::Result<Self> {
        if file.stream_position().is_err() {
            return Err(io::Error::other("FLAC cannot go into a pipe; write .wav or .raw"));
        }
        // Separated tracks have nothing in common, and finer partitions save only a few thousandths of the size.
        let options = Options::default().mid_side(false).fast_channel_correlation(true);
        let mut options = options.max_partition_order(3).expect("FLAC allows up to 15");
        if let Some(mask) = channel_mask(spec.channels) {
            options = options.tag("WAVEFORMATEXTENSIBLE_CHANNEL_MASK", format!("0x{mask:04X}"));
        }
        if let Some(frames) = origin.time_reference(spec.rate) {
            options = options.tag("TIME_REFERENCE", frames);
        }
        let (file, bits) = (Shared(Arc::new(Mutex::new(BufWriter::new(file)))), 8 * pcm.bytes() as u32);
        let encoder = FlacSampleWriter::new(file.clone(), options, spec.rate, bits, spec.channels as u8, None)?;
        Ok(Self { encoder: Some(encoder), file, pcm })
    }

    pub fn write(&mut self, interleaved: &[f32]) -> io::Result<()> {
        let integers: Vec<i32> = interleaved.iter().map(|&sample| self.pcm.integer(sample)).collect();
        self.encoder.as_mut().map_or(Ok(()), |encoder| encoder.write(&integers))?;
        self.file.flush()
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.encoder.take().map_or(Ok(()), FlacSampleWriter::finalize)?;
        self.file.flush()
    }
}

/// The encoder writes byte by byte and never gives its writer back, whose last flush must still be checked.
#[derive(Clone)]
struct Shared(Arc<Mutex<BufWriter<File>>>);

impl Write for Shared {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.lock().write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.lock().flush()
    }
}

impl Seek for Shared {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.lock().seek(position)
    }
}
