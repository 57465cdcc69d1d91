//! Decodes one audio track from its start to its end.

use std::{
    fs::File,
    io::{self, IsTerminal},
    ops::Range,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, anyhow, bail};
use unbraid::{ConfigError, RATES};

use super::{
    Broadcast, Spec, is_dash, name_or,
    pcm::Raw,
    read::{Demuxed, Encoding, Fault, Movie, Samples, Source, Wav, caf},
    unbuffered,
};
use crate::{
    console::{Console, plain, quoted},
    exit::wrong_call,
};

/// Where an input came from, and what its header says.
#[derive(Clone, Debug)]
pub struct About {
    /// Of its first part.
    pub path: PathBuf,
    /// Which of the file's audio tracks it is, from 0.
    pub track: usize,
    pub spec: Spec,
    pub broadcast: Broadcast,
}

pub struct Input {
    /// For messages.
    pub name: String,
    pub about: About,
    pub spec: Spec,
    /// The length that the header gives, if it gives one. Only reading to the end shows whether it is true.
    pub claimed_frames: Option<u64>,
    /// Whether it is a regular file, and not a pipe or a device.
    pub is_file: bool,
    /// One after another, each with the file that it is in.
    parts: Vec<(PathBuf, Decoder)>,
    /// The part that is being read.
    current: usize,
    frames_read: u64,
    /// The frames that are given of all that it holds.
    wanted: Range<u64>,
}

enum Decoder {
    Samples(Samples),
    Demuxed(Box<Demuxed>),
}

impl Decoder {
    fn shape(&self) -> (Spec, Option<u64>) {
        match self {
            Self::Samples(samples) => (samples.spec, samples.frames),
            Self::Demuxed(track) => (track.spec, track.frames),
        }
    }

    fn read(&mut self, interleaved: &mut [f32]) -> usize {
        match self {
            Self::Samples(samples) => samples.read(interleaved),
            Self::Demuxed(track) => track.read(interleaved),
        }
    }

    fn fault(&self) -> Option<&Fault> {
        match self {
            Self::Samples(samples) => samples.fault.as_ref(),
            Self::Demuxed(track) => track.fault.as_ref(),
        }
    }
}

impl Input {
    /// Opens every audio track of a file, or of stdin for `-`. The contents decide the format, never the name.
    pub fn open(path: &Path, raw: Option<Raw>) -> Result<Vec<Self>> {
        let tracks = Self::open_at_any_rate(path, raw)?;
        if let Some(track) = tracks.iter().find(|track| !RATES.contains(&track.spec.rate)) {
            bail!("cannot use {}: {}", track.name, ConfigError::Rate(track.spec.rate));
        }
        Ok(tracks)
    }

    /// As [`Self::open`], for samples that need not be sound.
    pub(super) fn open_at_any_rate(path: &Path, raw: Option<Raw>) -> Result<Vec<Self>> {
        let name = name_or(path, "stdin");
        let mut tracks = Self::decode(path, raw).with_context(|| format!("cannot read {name}"))?;
        let is_alone = tracks.len() == 1;
        for (index, track) in tracks.iter_mut().enumerate() {
            track.about.track = index;
            track.name = if is_alone { name.clone() } else { format!("track {} of {name}", index + 1) };
        }
        Ok(tracks)
    }

    fn decode(path: &Path, raw: Option<Raw>) -> Result<Vec<Self>> {
        let mut source = open_source(path)?;
        let is_file = source.length.is_some();
        let new = |decoder: Decoder| Self {
            name: String::new(),
            about: About { path: path.into(), track: 0, spec: decoder.shape().0, broadcast: Broadcast::default() },
            spec: decoder.shape().0,
            claimed_frames: decoder.shape().1,
            is_file,
            parts: vec![(path.into(), decoder)],
            current: 0,
            frames_read: 0,
            wanted: 0..u64::MAX,
        };
        if let Some(Raw { pcm, spec }) = raw {
            let mut samples = Samples::new(source.file()?, 0, None, Encoding::LittleEndian(pcm), spec)?;
            if source.length.is_some_and(|length| length % (spec.channels * pcm.bytes()) as u64 != 0) {
                samples.fault = Some(Fault::Damaged("ends in the middle of a frame; check --raw".into()));
            }
            return Ok(vec![new(Decoder::Samples(samples))]);
        }
        if let Some(Wav { parts, broadcast }) = Wav::open(&mut source)? {
            let mut parts = parts.into_iter().map(Decoder::Samples).map(new);
            let mut whole = parts.next().expect("a WAV has a part");
            whole.about.broadcast = broadcast;
            parts.try_for_each(|part| whole.append(part))?;
            return Ok(vec![whole]);
        }
        if let Some(samples) = caf::samples(&mut source)? {
            return Ok(vec![new(Decoder::Samples(samples))]);
        }
        let movie = Movie::read(&mut source)?;
        let (mut tracks, mut count, mut first) = (Vec::new(), movie.sound.len().max(1), Some(source));
        while let index = tracks.len()
            && index < count
        {
            if count > 1 && (!is_file || is_dash(path)) {
                bail!("it has several audio tracks, which are read only from a file; name the file");
            }
            // Each track reads the file at its own pace.
            let source = first.take().map_or_else(|| open_source(path), Ok)?;
            if let Some(samples) = movie.sound.get(index).map(|track| track.samples(&source)).transpose()?.flatten() {
                tracks.push(new(Decoder::Samples(samples)));
                continue;
            }
            let remedy = conversion(path, is_file);
            let track = Demuxed::open(source, &movie, index)
                .map_err(|error| anyhow!("{error:#}; {remedy}"))?
                .with_context(|| {
                    format!(
                        "it is not audio in a known format; headerless PCM needs --raw, and for anything else, {remedy}"
                    )
                })?;
            count = track.tracks;
            tracks.push(new(Decoder::Demuxed(Box::new(track))));
        }
        Ok(tracks)
    }

    /// Goes on with `next` once this has ended.
    pub fn append(&mut self, next: Self) -> Result<()> {
        if next.spec != self.spec {
            bail!("its parts differ in their rate or their channels; give them one by one");
        }
        self.claimed_frames = self.claimed_frames.zip(next.claimed_frames).map(|(a, b)| a.saturating_add(b));
        self.parts.extend(next.parts);
        Ok(())
    }

    /// Has [`Self::read`] give only these frames.
    pub fn limit(&mut self, wanted: Range<u64>) {
        self.claimed_frames = self.claimed_frames.map(|frames| frames.min(wanted.end).saturating_sub(wanted.start));
        self.wanted = wanted;
    }

    /// Fills the buffer with whole frames and returns their count, which falls short only at the end.
    pub fn read(&mut self, interleaved: &mut [f32]) -> usize {
        let mut until = |input: &mut Self, end: u64| {
            let frames = end.saturating_sub(input.frames_read).min((interleaved.len() / input.spec.channels) as u64);
            input.read_parts(&mut interleaved[..frames as usize * input.spec.channels])
        };
        while until(self, self.wanted.start) > 0 {}
        until(self, self.wanted.end)
    }

    fn read_parts(&mut self, interleaved: &mut [f32]) -> usize {
        let (wanted, mut frames) = (interleaved.len() / self.spec.channels, 0);
        while frames < wanted
            && let Some((_, decoder)) = self.parts.get_mut(self.current)
        {
            frames += decoder.read(&mut interleaved[frames * self.spec.channels..]);
            self.current += usize::from(frames < wanted);
        }
        self.frames_read += frames as u64;
        frames
    }

    /// Whether it can be read in any order at little cost, with exact results, and is as long as it claims.
    pub(super) fn is_seekable(&self) -> bool {
        self.parts.iter().all(|(_, decoder)| matches!(decoder, Decoder::Samples(samples) if samples.is_in_file()))
    }

    /// The parts that are uncompressed.
    pub(super) fn into_samples(self) -> Vec<Samples> {
        let samples = |(_, decoder)| if let Decoder::Samples(samples) = decoder { Some(samples) } else { None };
        self.parts.into_iter().filter_map(samples).collect()
    }

    /// The files that it is read from, in their order.
    pub fn paths(&self) -> Vec<&Path> {
        let mut paths: Vec<_> = self.parts.iter().map(|(path, _)| path.as_path()).collect();
        paths.dedup();
        paths
    }

    /// The count of frames that [`Self::read`] has given.
    pub fn frames_read(&self) -> u64 {
        self.frames_read.saturating_sub(self.wanted.start)
    }

    /// The same, with those that were passed over ahead of the [limit](Self::limit).
    pub fn frames_decoded(&self) -> u64 {
        self.frames_read
    }

    /// Fails if the input came to no `frames` at all or some of its audio was not read, and warns if it is damaged.
    pub fn verdict(&self, frames: u64, console: &Console) -> Result<()> {
        let frames = frames.max(self.frames_read);
        let seconds = frames as f64 / f64::from(self.spec.rate);
        for (path, decoder) in &self.parts {
            let name = if *path == self.about.path { self.name.clone() } else { quoted(path) };
            match decoder.fault() {
                Some(Fault::Undecodable(fault)) => bail!("{name} {fault}; {}", conversion(path, self.is_file)),
                Some(Fault::Damaged(fault)) if frames == 0 => bail!("{name} {fault}, and holds no audio"),
                Some(Fault::Damaged(fault)) => {
                    console.warn(format!("{name} {fault}; using the {seconds:.2} s that it holds"))
                }
                None => {}
            }
        }
        if frames == 0 {
            bail!("{} is empty: it holds no audio", self.name);
        }
        Ok(())
    }
}

fn open_source(path: &Path) -> Result<Source> {
    if path.is_dir() {
        bail!("it is a folder; name the files in it, or give it to `unbraid separate`");
    }
    let file = if is_dash(path) { unbuffered(io::stdin()) } else { File::open(path) }?;
    if file.is_terminal() {
        return Err(wrong_call("it is the terminal; pipe audio in, or name a file"));
    }
    let source = Source::new(file)?;
    if source.length == Some(0) {
        bail!("the file is empty");
    }
    Ok(source)
}

/// The remedy for what cannot be decoded: a command that keeps every track and channel, and that a shell takes as it is.
fn conversion(path: &Path, is_file: bool) -> String {
    if !is_file || is_dash(path) {
        return "pipe it through: ffmpeg -i - -c:a pcm_f32le -f wav -".into();
    }
    // With a folder in front, ffmpeg takes no name for an option or a protocol.
    let word = |path: &Path| {
        let text = plain(&Path::new(".").join(path).to_string_lossy());
        shlex::try_quote(&text).expect("plain text has no NUL").into_owned()
    };
    let converted = path.with_added_extension("mka");
    format!("convert it with: ffmpeg -i {} -map 0:a -c:a pcm_f32le {}", word(path), word(&converted))
}
