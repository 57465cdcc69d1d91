//! Filters in files. `docs/saved-filters.md` describes the format, which every later release must go on reading.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use nalgebra::DMatrix;

use super::SavedFilter;
use crate::{
    config::Config,
    model::{
        Cleaned, Delay, EchoPath, Filter, Fir, Prediction, Spatial, TwoStage, budget::MAX_ECHO_DELAY_MS, fir::entries,
    },
};

const MAGIC: &[u8; 8] = b"UNBRAID\x1a";
/// The latest version. Each filter is written in the lowest that holds it: 2 adds the Wiener stage, and 3 a prediction.
const VERSION: u32 = 3;
/// The most coefficients in a file: what 16×16 filters need at the longest delay and the highest rate, rounded up.
const MAX_COEFFICIENTS: u64 = 1 << 24;
/// The most bytes of spatial model in a file.
const MAX_SPATIAL_BYTES: usize = 256 << 20;

impl SavedFilter {
    /// The contents of a filter file.
    pub fn to_bytes(&self) -> Vec<u8> {
        if let Filter::Cleaned(cleaned) = &self.filter {
            return self.bytes_with(cleaned);
        }
        let (sources, channels) = (self.filter.sources(), self.filter.channels());
        let mut words = vec![1, self.rate as usize, channels, sources, self.delay_frames, self.filter.taps()];
        let mut spatial = Vec::new();
        if let Filter::TwoStage(stages) = &self.filter {
            (words[0], spatial) = (2, stages.spatial.to_bytes());
            words.extend([stages.fir_delay_frames, spatial.len()]);
        }
        let mut bytes = header(&words);
        for entry in entries(sources, channels) {
            let coefficients = match &self.filter {
                Filter::Gains(gains) => std::slice::from_ref(&gains[entry]),
                Filter::Fir(fir) | Filter::TwoStage(TwoStage { fir, .. }) => fir.response(entry.0, entry.1),
                Filter::Cleaned(_) => unreachable!("it was written above"),
            };
            bytes.extend(coefficients.iter().flat_map(|value| value.to_le_bytes()));
        }
        bytes.extend(spatial);
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes
    }

    /// Version 3: the prediction, and then the whole file of the unmixing. The drift is left out, as it is one run's.
    fn bytes_with(&self, cleaned: &Cleaned) -> Vec<u8> {
        let Prediction { echo, reverberation } = &cleaned.prediction;
        let firs = [echo.as_ref().map(|path| &path.fir), reverberation.as_ref()];
        let [echo_taps, late_taps] = firs.map(|fir| fir.map_or(0, Fir::taps));
        let mut bytes = header(&[3, self.filter.channels(), cleaned.playback(), echo_taps, late_taps]);
        bytes.extend(echo.as_ref().map_or(0.0, |path| path.delay.frames).to_le_bytes());
        bytes.extend(firs.into_iter().flatten().flat_map(Fir::coefficients).flat_map(|value| value.to_le_bytes()));
        bytes.extend(crc32fast::hash(&bytes).to_le_bytes());
        bytes.extend(self.unmixing().to_bytes());
        bytes
    }

    /// Writes the file under another name and then renames it, so that `path` never holds half a filter.
    pub fn save(&self, path: &Path) -> io::Result<()> {
        let folder = path.parent().unwrap_or(Path::new(""));
        // `File::create_new` gives the permissions of any other new file, where a temporary one would be private.
        let mut file = tempfile::Builder::new().make_in(folder, |path| File::create_new(path))?;
        file.write_all(&self.to_bytes())?;
        file.as_file().sync_all()?;
        file.persist(path)?;
        Ok(())
    }

    /// Reads a filter file.
    pub fn load(path: &Path) -> Result<Self, LoadError> {
        Self::read(File::open(path)?)
    }

    /// Reads the contents of a filter file. Whatever its header claims, no more than 384 MiB are read.
    pub fn read(mut reader: impl Read) -> Result<Self, LoadError> {
        let (version, bytes) = read_version(&mut reader)?;
        if version < 3 {
            return Self::read_unmixing(reader, version, bytes);
        }
        let prediction = read_prediction(&mut reader, bytes)?;
        let (version, bytes) = match read_version(&mut reader) {
            Ok((version @ ..3, bytes)) => (version, bytes),
            Err(error @ LoadError::Io(_)) => return Err(error),
            _ => return Err(LoadError::Damaged("no unmixing follows its prediction")),
        };
        let Self { filter, rate, delay_frames } = Self::read_unmixing(reader, version, bytes)?;
        let (playback, delay) =
            prediction.echo.as_ref().map_or((0, 0.0), |path| (path.fir.channels(), path.delay.frames));
        let config = Config { playback, dereverb: true, ..Config::new(filter.channels(), rate) };
        let delays = 0.0..=(MAX_ECHO_DELAY_MS * rate as usize / 1000) as f64;
        if !(prediction.suits(&config) && prediction.is_finite() && delays.contains(&delay)) {
            return Err(LoadError::Damaged("its prediction is malformed"));
        }
        Ok(Self { filter: filter.after(prediction), rate, delay_frames })
    }

    /// Reads what follows the first `bytes` of version 1 or 2.
    fn read_unmixing(mut reader: impl Read, version: usize, mut bytes: Vec<u8>) -> Result<Self, LoadError> {
        let [rate, channels, sources, delay_frames, taps] = read_words(&mut reader, &mut bytes)?;
        let (rate, has_two_stages) = (rate as u32, version > 1);
        let [fir_delay_frames, spatial_bytes] =
            if has_two_stages { read_words(&mut reader, &mut bytes)? } else { [0; 2] };
        let count = (channels as u64 * sources as u64).saturating_mul(taps.max(1) as u64);
        let latency_ms = delay_frames as f64 * 1000.0 / f64::from(rate);
        let linear = !has_two_stages && taps > 0;
        if (Config { sources, latency_ms, linear, dereverb: true, ..Config::new(channels, rate) }).validate().is_err()
            || count > MAX_COEFFICIENTS
            || spatial_bytes > MAX_SPATIAL_BYTES
            || (has_two_stages && (taps == 0 || fir_delay_frames >= delay_frames))
        {
            return Err(LoadError::Damaged("its header gives impossible sizes"));
        }

        // One byte more than there should be shows a file that is too long.
        let (header_bytes, body_bytes) = (bytes.len(), 4 * count as usize + spatial_bytes);
        reader.take(body_bytes as u64 + 5).read_to_end(&mut bytes)?;
        let (values, spatial) =
            checked(&bytes, header_bytes + body_bytes)?[header_bytes..].split_at(4 * count as usize);
        let mut values = floats(values);
        let filter = if taps == 0 {
            Filter::Gains(DMatrix::from_row_iterator(sources, channels, values))
        } else {
            let fir = fir_from(&mut values, sources, channels, taps);
            if has_two_stages {
                let spatial = Spatial::from_bytes(spatial, channels, sources, rate);
                let spatial = spatial.ok_or(LoadError::Damaged("its model of the talkers is malformed"))?;
                Filter::TwoStage(TwoStage { fir, fir_delay_frames, spatial })
            } else {
                Filter::Fir(fir)
            }
        };
        if !filter.is_finite() {
            return Err(LoadError::Damaged("it holds a value that is not finite"));
        }
        Ok(Self { filter, rate, delay_frames })
    }
}

fn header(words: &[usize]) -> Vec<u8> {
    MAGIC.iter().copied().chain(words.iter().flat_map(|&word| (word as u32).to_le_bytes())).collect()
}

/// The version of the file that begins here, and the bytes that were read for it.
fn read_version(reader: &mut impl Read) -> Result<(usize, Vec<u8>), LoadError> {
    let mut bytes = Vec::new();
    reader.take(MAGIC.len() as u64).read_to_end(&mut bytes)?;
    if bytes != MAGIC {
        return Err(LoadError::NotAFilter);
    }
    match read_words(reader, &mut bytes)? {
        [version] if (1..=VERSION as usize).contains(&version) => Ok((version, bytes)),
        [version] => Err(LoadError::Version(version as u32)),
    }
}

/// Reads what follows the first `bytes` of version 3, up to the unmixing.
fn read_prediction(reader: &mut impl Read, mut bytes: Vec<u8>) -> Result<Prediction, LoadError> {
    let [channels, playback, echo_taps, late_taps, low, high] = read_words(reader, &mut bytes)?;
    let config = Config { playback, dereverb: true, ..Config::new(channels, *crate::config::RATES.start()) };
    let count = config
        .validate()
        .map(|()| channels as u64 * (playback as u64 * echo_taps as u64 + channels as u64 * late_taps as u64));
    let Ok(count @ 1..=MAX_COEFFICIENTS) = count else {
        return Err(LoadError::Damaged("its header gives impossible sizes"));
    };
    let header_bytes = bytes.len();
    reader.take(4 * count + 4).read_to_end(&mut bytes)?;
    let mut values = floats(&checked(&bytes, header_bytes + 4 * count as usize)?[header_bytes..]);
    let mut fir = |inputs, taps| (inputs > 0 && taps > 0).then(|| fir_from(&mut values, channels, inputs, taps));
    let delay = Delay { frames: f64::from_bits((high as u64) << 32 | low as u64), drift: 0.0 };
    let echo = fir(playback, echo_taps).map(|fir| EchoPath { delay, fir });
    Ok(Prediction { echo, reverberation: fir(channels, late_taps) })
}

/// The first `length` of `bytes`, if their checksum and nothing else follows them.
fn checked(bytes: &[u8], length: usize) -> Result<&[u8], LoadError> {
    let (contents, checksum) = (bytes.split_at_checked(length))
        .filter(|(_, checksum)| checksum.len() == 4)
        .ok_or(LoadError::Damaged("its length is not what its header says"))?;
    if checksum != crc32fast::hash(contents).to_le_bytes() {
        return Err(LoadError::Damaged("its checksum is wrong"));
    }
    Ok(contents)
}

fn floats(bytes: &[u8]) -> impl Iterator<Item = f32> {
    bytes.as_chunks().0.iter().map(|&word| f32::from_le_bytes(word))
}

fn fir_from(values: &mut impl Iterator<Item = f32>, sources: usize, channels: usize, taps: usize) -> Fir {
    let mut fir = Fir::zeros(sources, channels, taps);
    for (source, channel) in fir.entries() {
        fir.response_mut(source, channel).iter_mut().zip(&mut *values).for_each(|(tap, value)| *tap = value);
    }
    fir
}

/// Reads the next words of a header, and adds their bytes to `bytes`.
fn read_words<const N: usize>(reader: &mut impl Read, bytes: &mut Vec<u8>) -> Result<[usize; N], LoadError> {
    let start = bytes.len();
    reader.take(4 * N as u64).read_to_end(bytes)?;
    let words: [_; N] =
        bytes[start..].as_chunks().0.try_into().or(Err(LoadError::Damaged("it ends inside its header")))?;
    Ok(words.map(|word| u32::from_le_bytes(word) as usize))
}

/// Why a filter file could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum LoadError {
    /// The file could not be opened or read.
    #[error(transparent)]
    Io(#[from] io::Error),
    /// It is some other kind of file.
    #[error("it is not a filter saved by unbraid")]
    NotAFilter,
    /// It has a format that this release does not know.
    #[error("it has format version {0}, and this release reads up to version {VERSION}; update unbraid")]
    Version(u32),
    /// It was changed or cut short after it was saved.
    #[error("it is damaged ({0}); restore it from a copy, or learn and save it again")]
    Damaged(&'static str),
}
