//! Filters in files. `docs/saved-filters.md` describes the format, which every later release must go on reading.

use std::{
    fs::File,
    io::{self, Read, Write},
    path::Path,
};

use nalgebra::DMatrix;

use super::{Cleaned, Delay, EchoPath, Filter, Fir, Prediction, Spatial, TwoStage, budget::MAX_ECHO_DELAY_MS};
use crate::config::{Config, Method};

const MAGIC: &[u8; 8] = b"UNBRAID\x1a";
/// The latest version. Each filter is written in the lowest that holds it: 2 adds the Wiener stage, and 3 a prediction.
const VERSION: u32 = 3;
/// The most coefficients in a file: what 16×16 filters need at the longest delay and the highest rate, rounded up.
const MAX_COEFFICIENTS: u64 = 1 << 24;
/// The most bytes of spatial model in a file.
const MAX_SPATIAL_BYTES: usize = 256 << 20;

/// A filter with what it takes to use it again.
#[derive(Clone, Debug, PartialEq)]
pub struct SavedFilter {
    /// The gains, the causal FIRs, or both stages.
    pub filter: Filter,
    /// The sample rate of the run that made it, in Hz.
    pub rate: u32,
    /// The frames by which that run's output lagged its input.
    pub delay_frames: usize,
}

impl SavedFilter {
    /// Pairs a filter with the settings of the run that made it.
    pub fn new(config: &Config, filter: Filter) -> Self {
        Self { filter, rate: config.rate, delay_frames: config.delay_frames() }
    }

    /// The delay, in milliseconds.
    pub fn latency_ms(&self) -> f64 {
        self.delay_frames as f64 * 1000.0 / f64::from(self.rate)
    }

    /// Returns `config` with this filter's delay and number of sources, if the filter suits its other settings.
    /// A plain FIR has the whole delay, so it makes them [`Config::linear`], and a filter that dereverberates sets
    /// [`Config::dereverb`].
    pub fn adopt(&self, config: &Config) -> Result<Config, MismatchError> {
        let cleaned = if let Filter::Cleaned(cleaned) = &self.filter { Some(&**cleaned) } else { None };
        let playback = cleaned.map_or(0, Cleaned::playback);
        if self.filter.channels() != config.channels {
            Err(MismatchError::Channels { saved: self.filter.channels(), input: config.channels })
        } else if playback > 0 && playback != config.playback {
            Err(MismatchError::Playback { saved: playback, input: config.playback })
        } else if self.rate != config.rate {
            Err(MismatchError::Rate { saved: self.rate, input: config.rate })
        } else if self.filter.taps() > 0 && !config.method.uses_firs() {
            Err(MismatchError::Method(config.method))
        } else if self.filter.sources() > config.channels && (config.linear || !config.method.uses_firs()) {
            Err(MismatchError::Linear { sources: self.filter.sources(), channels: config.channels })
        } else {
            let linear = config.linear || matches!(self.filter.unmixing(), Filter::Fir(_));
            let dereverb = config.dereverb || cleaned.is_some_and(Cleaned::dereverberates);
            Ok(Config {
                sources: self.filter.sources(),
                latency_ms: self.latency_ms(),
                linear,
                dereverb,
                ..config.clone()
            })
        }
    }

    /// The filter as impulse responses, with the delay in them. Gains become one delayed tap each, and a Wiener
    /// stage, which has no fixed response, only its delay. They take out reverberation, but no echo of the playback.
    pub fn impulse_responses(&self) -> Fir {
        match &self.filter {
            Filter::Cleaned(cleaned) => cleaned.prediction.folded_into(self.unmixing().impulse_responses()),
            Filter::Fir(fir) => fir.clone(),
            Filter::TwoStage(stages) => stages.linear(self.delay_frames),
            Filter::Gains(gains) => {
                let mut fir = Fir::zeros(gains.nrows(), gains.ncols(), self.delay_frames + 1);
                for (source, channel) in entries(gains.nrows(), gains.ncols()) {
                    fir.response_mut(source, channel)[self.delay_frames] = gains[(source, channel)];
                }
                fir
            }
        }
    }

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

    fn unmixing(&self) -> Self {
        Self { filter: self.filter.unmixing().clone(), ..*self }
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
    for (source, channel) in entries(sources, channels) {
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

/// Each (source, microphone), in the order of the file.
fn entries(sources: usize, channels: usize) -> impl Iterator<Item = (usize, usize)> {
    (0..sources).flat_map(move |source| (0..channels).map(move |channel| (source, channel)))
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

/// Why a saved filter does not suit a run.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum MismatchError {
    /// It was learnt with another number of microphones.
    #[error("it is for {saved} microphones, but the input has {input}; use the channels that it was learnt with")]
    Channels {
        /// The filter's microphones.
        saved: usize,
        /// The run's microphones.
        input: usize,
    },
    /// It takes out the echo of another number of playback channels.
    #[error("it takes out the echo of {saved} playback channels, but the run has {input}; name them with --playback")]
    Playback {
        /// The filter's playback channels.
        saved: usize,
        /// The run's playback channels.
        input: usize,
    },
    /// It was learnt at another sample rate.
    #[error("it is for {saved} Hz, but the input is at {input} Hz; use that rate, or learn a filter at this one")]
    Rate {
        /// The filter's rate, in Hz.
        saved: u32,
        /// The run's rate, in Hz.
        input: u32,
    },
    /// It holds FIRs, and the run's method takes only gains.
    #[error("it holds FIR filters, and the method {0} takes only gains; use auto or iva")]
    Method(Method),
    /// It has more sources than microphones, and the run has no Wiener stage.
    #[error(
        "it gives {sources} sources from {channels} microphones, which a linear filter cannot; use the method auto, with linear off"
    )]
    Linear {
        /// The filter's sources.
        sources: usize,
        /// The filter's microphones.
        channels: usize,
    },
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        pipeline::{Event, Setup, SetupError, Stream},
        processor::FilterError,
    };

    /// Two microphones, and a FIR that passes the first to every track.
    fn saved(sources: usize, talkers: usize) -> SavedFilter {
        let (config, mut fir) = (Config { sources, ..Config::new(2, 8000) }, Fir::zeros(sources, 2, 40));
        let fir_delay_frames = config.fir_delay_frames();
        (0..sources).for_each(|source| fir.response_mut(source, 0)[fir_delay_frames] = 1.0);
        let spatial = Spatial::example(2, sources, talkers, config.rate);
        SavedFilter::new(&config, Filter::TwoStage(TwoStage { fir, fir_delay_frames, spatial }))
    }

    fn frozen(config: &Config, saved: SavedFilter) -> Result<Stream, SetupError> {
        Stream::with(config, Setup { filter: Some(saved.filter), frozen: true, ..Setup::default() })
    }

    #[test]
    fn both_stages_come_back_from_a_version_2_file_and_damage_is_refused() {
        let (saved, bytes) = (saved(3, 3), saved(3, 3).to_bytes());
        assert_eq!((bytes[8], SavedFilter::read(&bytes[..]).unwrap()), (2, saved));
        for at in (0..48).chain((48..bytes.len()).step_by(bytes.len() / 50)) {
            let mut flipped = bytes.clone();
            flipped[at] ^= 1;
            assert!(SavedFilter::read(&bytes[..at]).is_err() && SavedFilter::read(&flipped[..]).is_err(), "byte {at}");
        }
    }

    #[test]
    fn a_linear_run_takes_the_fir_alone_at_the_whole_delay() {
        let linear = Config { linear: true, ..Config::new(2, 8000) };
        let (mut stream, mut output) = (frozen(&saved(2, 2).adopt(&linear).unwrap(), saved(2, 2)).unwrap(), Vec::new());
        stream.process_aligned(&[0.5, 0.25, -0.5, 0.0], &mut output);
        stream.finish(&mut output);
        assert_eq!(
            (output, stream.filter()),
            (vec![0.5, 0.5, -0.5, -0.5], Filter::Fir(saved(2, 2).impulse_responses()))
        );
        assert_eq!(saved(3, 3).adopt(&linear), Err(MismatchError::Linear { sources: 3, channels: 2 }));
    }

    #[test]
    fn another_latency_is_refused() {
        for (latency_ms, linear) in [(20.0, false), (2.0, false), (1.0, true)] {
            let refusal = frozen(&Config { latency_ms, linear, ..Config::new(2, 8000) }, saved(2, 2)).err();
            assert!(matches!(refusal, Some(SetupError::Filter(FilterError::Latency))), "{latency_ms} ms");
        }
    }

    #[test]
    fn a_talker_without_a_track_is_named_with_the_remedy() {
        let notes = |talkers| {
            let events = frozen(&Config::new(2, 8000), saved(2, talkers)).unwrap().take_events();
            events
                .iter()
                .filter(|event| matches!(event, Event::MoreTalkers { .. }))
                .map(Event::to_string)
                .collect::<Vec<_>>()
        };
        assert!(notes(2).is_empty());
        assert_eq!(notes(3), ["a third talker was heard, and shares a track; --sources 3 gives another track"]);
    }
}
