//! Subtracts echoes stretch by stretch, since a call's delay and a guest's loudspeaker both change.

use std::{io, ops::Range};

use super::{
    Echo,
    path::{Path, Source},
};
use crate::{
    align::{Channel, Track, echoes::DELAYS_SECONDS, pair::Pair},
    recording::{Sink, read_padded},
};

/// The length of a stretch, in seconds.
const STRETCH_SECONDS: usize = 15;
/// The steps towards the best paths, for a stretch.
const STEPS: usize = 6;
/// The share of what a path has learnt that it keeps from one stretch to the next.
const KEPT: f32 = 0.7;
/// Other paths than the stretch's own are taken where they leave under this share of the power.
const CLEARLY_LESS: f32 = 0.7;
/// That choice is made this many times a second.
const CHOICES_PER_SECOND: usize = 4;

/// Gives `sink` the recording without its `echoes`, in bounded memory. Channels that hold none are left as they are.
pub fn remove(track: Track, echoes: &[Echo], sink: &mut dyn Sink) -> io::Result<()> {
    let (frames, rate) = (track.recording.frames(), track.rate as usize);
    let count = (frames / (STRETCH_SECONDS * rate)).max(1);
    let stretch = |index: usize| index * frames / count..(index + 1) * frames / count;
    let of_channel = |to| Canceller {
        track,
        to,
        echoes: echoes.iter().copied().filter(|echo| echo.to == to).collect(),
        fits: Vec::new(),
        last: 0,
    };
    let mut cancellers: Vec<_> = (0..track.channels).map(of_channel).filter(|one| !one.echoes.is_empty()).collect();
    cancellers.iter_mut().try_for_each(|canceller| canceller.fit(stretch(0)))?;
    for index in 0..count {
        let mut cleaned = Vec::new();
        for canceller in &mut cancellers {
            let has_next = index + 1 < count;
            if has_next {
                canceller.fit(stretch(index + 1))?;
            }
            cleaned.push((canceller.to, canceller.clean(stretch(index), has_next)?));
        }
        for start in stretch(index).step_by(rate) {
            let length = rate.min(stretch(index).end - start);
            let mut block = read_padded(track.recording, track.channels, start as isize, length)?;
            for (channel, samples) in &cleaned {
                let samples = &samples[start - stretch(index).start..];
                block
                    .chunks_exact_mut(track.channels)
                    .zip(samples)
                    .for_each(|(frame, &sample)| frame[*channel] = sample);
            }
            sink.write(&block)?;
        }
        sink.progress((index + 1) as f64 / count as f64)?;
    }
    Ok(())
}

/// Clears one channel of its echoes.
struct Canceller<'a> {
    track: Track<'a>,
    to: usize,
    echoes: Vec<Echo>,
    /// A path for each echo, for each of the last three stretches.
    fits: Vec<Vec<Path>>,
    /// How many stretches before the newest the last sample's paths were fitted, plus one; 0 for none.
    last: usize,
}

impl Canceller<'_> {
    fn channel(&self, index: usize) -> Channel<'_> {
        Channel { track: self.track, index }
    }

    fn read(&self, channel: usize, frames: &Range<usize>, past: usize) -> io::Result<Vec<f32>> {
        read_padded(&self.channel(channel), 1, frames.start as isize - past as isize, past + frames.len())
    }

    fn sources(&self, frames: &Range<usize>) -> io::Result<Vec<Source>> {
        let past = (2.0 * DELAYS_SECONDS.end * f64::from(self.track.rate)) as usize + Path::reach(self.track.rate);
        let past = past + self.echoes.iter().map(|echo| echo.delay_frames).max().unwrap_or(0);
        self.echoes.iter().map(|echo| Ok(Source { samples: self.read(echo.from, frames, past)?, past })).collect()
    }

    /// The echo's delay within these frames, or its usual one if they do not show it.
    fn delay(&self, echo: &Echo, frames: &Range<usize>) -> io::Result<usize> {
        const REACH_SECONDS: f64 = 0.2;
        const CLEAR: f32 = 8.0;
        let [from, to] = [echo.from, echo.to].map(|index| self.channel(index));
        let pair = Pair::new(from.as_track(), to.as_track());
        let middles = frames.clone().step_by(pair.probe_frames() / 2).map(|frame| frame as isize);
        let pattern = pair.pattern(middles, echo.delay_frames as isize)?;
        let peak = pattern.correlation().peak_within(pair.frames_of(REACH_SECONDS));
        Ok((echo.delay_frames as f64 + if peak.height > CLEAR { peak.lag } else { 0.0 }) as usize)
    }

    /// Fits paths to the next stretch: the last ones go on learning, unless new ones do clearly better.
    fn fit(&mut self, frames: Range<usize>) -> io::Result<()> {
        let (sources, target) = (self.sources(&frames)?, self.read(self.to, &frames, 0)?);
        let fitted = |start: Vec<Path>| {
            let (mut paths, mut residual) = (start.clone(), residual(&start, &sources, &target));
            for step in 1..=STEPS {
                for ((path, start), source) in paths.iter_mut().zip(&start).zip(&sources) {
                    path.refine(source, &mut residual, start, step == STEPS);
                }
            }
            let powers = residual.chunks(self.track.rate as usize / CHOICES_PER_SECOND).map(|block| power(block).ln());
            let (count, sum) = (powers.len(), powers.sum::<f32>());
            (paths, (sum / count as f32).exp())
        };
        let new = self.echoes.iter().map(|echo| Ok(Path::new(self.delay(echo, &frames)?, self.track.rate)));
        let (new, mut old) = (new.collect::<io::Result<_>>()?, self.fits.last().cloned());
        old.iter_mut().flatten().for_each(|path| path.forget(KEPT));
        let (new, old) = rayon::join(|| fitted(new), || old.map(fitted));
        self.fits.push(old.filter(|old| new.1 > CLEARLY_LESS * old.1).unwrap_or(new).0);
        self.fits.drain(..self.fits.len().saturating_sub(3));
        Ok(())
    }

    /// The channel without its echoes. Where they changed within the stretch, a neighbour's paths or none may do better.
    fn clean(&mut self, frames: Range<usize>, has_next: bool) -> io::Result<Vec<f32>> {
        /// The length of a crossfade from one choice to the next, in blocks.
        const FADE: f32 = 0.1;
        let (sources, target) = (self.sources(&frames)?, self.read(self.to, &frames, 0)?);
        let mut choices = vec![target.clone()];
        choices.extend(self.fits.iter().rev().map(|paths| residual(paths, &sources, &target)));
        let own = 1 + usize::from(has_next);
        let mut last = if frames.start == 0 {
            own
        } else {
            (self.last + usize::from(has_next && self.last > 0)).min(choices.len() - 1)
        };
        let (mut cleaned, length) = (target, self.track.rate as usize / CHOICES_PER_SECOND);
        for (index, block) in cleaned.chunks_mut(length).enumerate() {
            let frames = index * length..index * length + block.len();
            let cost = |choice: usize| {
                power(&choices[choice][frames.clone()]) * if choice == own { CLEARLY_LESS } else { 1.0 }
            };
            let best = (0..choices.len()).min_by(|&a, &b| cost(a).total_cmp(&cost(b))).unwrap_or(own);
            for (at, (sample, frame)) in block.iter_mut().zip(frames).enumerate() {
                let share = (at as f32 / (FADE * length as f32)).min(1.0);
                *sample = share * choices[best][frame] + (1.0 - share) * choices[last][frame];
            }
            last = best;
        }
        self.last = last;
        Ok(cleaned)
    }
}

fn residual(paths: &[Path], sources: &[Source], target: &[f32]) -> Vec<f32> {
    let mut residual = target.to_vec();
    paths.iter().zip(sources).for_each(|(path, source)| path.subtract(source, &mut residual));
    residual
}

fn power(samples: &[f32]) -> f32 {
    samples.iter().map(|x| x * x).sum::<f32>() + f32::MIN_POSITIVE
}
