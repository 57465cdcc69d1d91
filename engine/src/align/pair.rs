//! The way from one microphone to another, as the sound in a stretch of time shows it.

use std::{f32::consts::PI, f64::consts::TAU, io, ops::Range};

use super::{
    Retimed, Timing, Track,
    probes::{PROBE_SECONDS, Whitener, vertex, window},
};
use crate::numerics::spectrum::{Complex, Fft};

/// The band fades in and out over these frequencies, in Hz, so that one path gives one peak without a tail.
const FADES_HZ: [Range<f32>; 2] = [100.0..500.0, 2000.0..3700.0];

/// Two tracks at one rate. A lag is how many frames later the second has a sound than the first.
pub(crate) struct Pair<'a> {
    tracks: [Retimed<'a>; 2],
    whitener: Whitener,
    hann: Vec<f32>,
    fade: Vec<f32>,
}

/// A sum of whitened cross-spectra. Over the lags it has a peak for each talker, and about each the room's reflections.
#[derive(Clone)]
pub(crate) struct Pattern {
    bins: Vec<Complex>,
    probe_frames: usize,
}

/// A pattern as a function of the lag.
pub(crate) struct Correlation {
    /// Lag 0 is in the middle.
    pub values: Vec<f32>,
    pub frames_per_value: f64,
}

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Peak {
    /// In frames.
    pub lag: f64,
    /// Its magnitude against the RMS of all lags.
    pub height: f32,
}

impl<'a> Pair<'a> {
    pub fn new(first: Track<'a>, second: Track<'a>) -> Self {
        Self::of([first, second].map(|track| Retimed::new(track, first.rate, Timing::default())))
    }

    pub fn of(tracks: [Retimed<'a>; 2]) -> Self {
        let rate = f64::from(tracks[0].rate);
        let frames = ((PROBE_SECONDS * rate) as usize).next_power_of_two();
        let whitener = Whitener::new(frames, rate);
        let rise = |hz: f32, over: &Range<f32>| {
            0.5 - 0.5 * (PI * ((hz - over.start) / (over.end - over.start)).clamp(0.0, 1.0)).cos()
        };
        let hz = (0..whitener.bins.end).map(|bin| bin as f32 * rate as f32 / frames as f32);
        let fade = hz.map(|hz| rise(hz, &FADES_HZ[0]) * (1.0 - rise(hz, &FADES_HZ[1]))).collect();
        Self { tracks, whitener, hann: window(frames, frames / 2), fade }
    }

    pub fn probe_frames(&self) -> usize {
        self.hann.len()
    }

    pub fn frames_of(&self, seconds: f64) -> f64 {
        seconds * f64::from(self.tracks[0].rate)
    }

    /// The frames that each track covers.
    pub fn spans(&self) -> [Range<isize>; 2] {
        self.tracks.each_ref().map(Retimed::span)
    }

    /// The powers of both tracks in the probe whose middle is this frame of the second.
    pub fn powers(&self, middle: isize, lag: isize) -> io::Result<[f32; 2]> {
        let power = |track: &Retimed, middle: isize| {
            let samples = track.mono(middle - self.hann.len() as isize / 2, self.hann.len())?;
            // Differences leave out rumble and any offset.
            let steps = samples.windows(2).zip(&self.hann).map(|(two, weight)| ((two[1] - two[0]) * weight).powi(2));
            io::Result::Ok(steps.sum())
        };
        Ok([power(&self.tracks[0], middle - lag)?, power(&self.tracks[1], middle)?])
    }

    /// The pattern of the probes with these middles, once `lag` is taken out.
    pub fn pattern(&self, middles: impl IntoIterator<Item = isize>, lag: isize) -> io::Result<Pattern> {
        let mut bins = vec![Complex::ZERO; self.fade.len()];
        for middle in middles {
            let [first, second] = self.phases(middle, lag)?;
            for ((sum, fade), (x, y)) in bins.iter_mut().zip(&self.fade).zip(first.iter().zip(second)) {
                *sum += y * x.conj() * fade;
            }
        }
        Ok(Pattern { bins, probe_frames: self.probe_frames() })
    }

    /// How well the tracks follow `pattern` at this `lag`, in each of so many equal cells of a probe.
    pub fn agreement(&self, middle: isize, lag: isize, pattern: &Pattern, cells: usize) -> io::Result<Vec<f32>> {
        let [mut expected, found] = self.phases(middle, lag)?;
        expected.iter_mut().zip(&pattern.bins).for_each(|(x, path)| *x *= path);
        let [expected, found] = [expected, found].map(|bins| Correlation::of(&bins, self.probe_frames()).values);
        let products: Vec<f32> = expected.iter().zip(found).map(|(x, y)| x * y).collect();
        Ok(products.chunks(products.len() / cells).map(|cell| cell.iter().sum()).collect())
    }

    fn phases(&self, middle: isize, lag: isize) -> io::Result<[Vec<Complex>; 2]> {
        let phases = |track, middle| self.whitener.phases((&self.tracks[track], &self.hann), middle);
        Ok([phases(0usize, middle - lag)?, phases(1, middle)?])
    }
}

impl Pattern {
    /// Adds `other`, once this has faded to the share that is `kept`.
    pub fn absorb(&mut self, other: &Self, kept: f32) {
        self.bins.iter_mut().zip(&other.bins).for_each(|(sum, bin)| *sum = *sum * kept + bin);
    }

    /// With `lag` frames taken out.
    pub fn advanced(mut self, lag: f64) -> Self {
        for (index, bin) in self.bins.iter_mut().enumerate() {
            *bin *= Complex::cis((TAU * (index as f64 * lag / self.probe_frames as f64).fract()) as f32);
        }
        self
    }

    pub fn correlation(&self) -> Correlation {
        Correlation::of(&self.bins, self.probe_frames)
    }

    /// How like `earlier` it is, for each lag by which it may have moved since.
    pub fn likeness(&self, earlier: &Self) -> Correlation {
        let product: Vec<_> = self.bins.iter().zip(&earlier.bins).map(|(now, then)| now * then.conj()).collect();
        Correlation::of(&product, self.probe_frames)
    }
}

impl Correlation {
    /// From the lowest bins of a transform of so many `frames`, with at least four values to the shortest period.
    pub fn of(bins: &[Complex], frames: usize) -> Self {
        let mut fft = Fft::new((4 * bins.len()).next_power_of_two());
        fft.spectrum[..bins.len()].copy_from_slice(bins);
        let mut values = fft.inverse().to_vec();
        let size = values.len();
        values.rotate_left(size / 2);
        Self { values, frames_per_value: frames as f64 / size as f64 }
    }

    /// The largest magnitude within these lags. A microphone may be wired the other way round.
    pub fn peak(&self, lags: Range<f64>) -> Peak {
        let (values, middle) = (&self.values, (self.values.len() / 2) as f64);
        let index = |lag: f64| ((middle + lag / self.frames_per_value).round() as usize).clamp(1, values.len() - 2);
        let at = (index(lags.start)..=index(lags.end)).max_by(|&a, &b| values[a].abs().total_cmp(&values[b].abs()));
        let rms = (values.iter().map(|&x| f64::from(x).powi(2)).sum::<f64>() / values.len() as f64).sqrt();
        let Some(at) = at.filter(|_| rms > 0.0) else { return Peak::default() };
        let between = vertex([at - 1, at, at + 1].map(|index| f64::from(values[index])));
        Peak { lag: (at as f64 + between - middle) * self.frames_per_value, height: values[at].abs() / rms as f32 }
    }

    /// The same, within `reach` of lag 0.
    pub fn peak_within(&self, reach: f64) -> Peak {
        self.peak(-reach..reach)
    }
}
