//! Estimates what is left in a track from the track y and from what was taken out of it, r.
//!
//! Parted perfectly, the two are independent. Any error lies in both, with one sign or the other, so it shows as their
//! correlation. Over small patches of time and frequency, C = Σ |Re Y R*| is set against O = Σ |Y|²|R|² / (|Y|² + |R|²),
//! how much the two overlap at all. The error's power is taken to be in proportion to C² / O.

use super::Levels;
use crate::numerics::spectrum::{Fft, hann};

/// The least length of a window, in seconds.
const WINDOW_SECONDS: f64 = 0.04;
/// A patch is this many windows, each half over the last, by this many bins.
const PATCH_WINDOWS: usize = 8;
const PATCH_BINS: usize = 4;
/// Less than this is an offset or rumble, in Hz.
const LOWEST_HZ: f64 = 30.0;
/// The error over C² / O, fitted to the true errors in random scenes of every kind.
const CALIBRATION: f64 = 0.68;
/// The most points over time. Beyond that, neighbours are joined.
const POINTS: usize = 400;
/// A track is taken to be its microphone if less than this share was taken out, and to have no voice if more than this
/// many times itself was.
const UNCHANGED: f64 = 1e-7;
const VOICELESS: f64 = 300.0;

/// Sums of power over some stretch of time.
#[derive(Clone, Copy, Default)]
struct Sums {
    track: f64,
    removed: f64,
    correlation: f64,
    overlap: f64,
    patches: usize,
}

impl Sums {
    fn error(&self) -> f64 {
        CALIBRATION * self.correlation.powi(2) / (self.overlap + f64::MIN_POSITIVE)
    }

    fn plus(self, other: &Self) -> Self {
        Self {
            track: self.track + other.track,
            removed: self.removed + other.removed,
            correlation: self.correlation + other.correlation,
            overlap: self.overlap + other.overlap,
            patches: self.patches + other.patches,
        }
    }
}

pub struct Meter {
    fft: Fft,
    window: Vec<f32>,
    /// Of y and of r, less than a window.
    pending: [Vec<f32>; 2],
    /// For each bin, the sums of |Y|², |R|² and Re Y R* over this patch's windows so far.
    patch: Vec<(f32, f32, f32)>,
    windows: usize,
    lowest_bin: usize,
    points: Vec<Sums>,
    patches_per_point: usize,
    patch_seconds: f64,
}

impl Meter {
    pub fn new(rate: u32) -> Self {
        let size = ((WINDOW_SECONDS * f64::from(rate)) as usize).next_power_of_two();
        Self {
            fft: Fft::new(size),
            window: hann(size),
            pending: Default::default(),
            patch: vec![Default::default(); size / 2 + 1],
            windows: 0,
            lowest_bin: (LOWEST_HZ * size as f64 / f64::from(rate)).ceil() as usize,
            points: Vec::new(),
            patches_per_point: 4,
            patch_seconds: (PATCH_WINDOWS * size / 2) as f64 / f64::from(rate),
        }
    }

    pub fn push(&mut self, track: f32, removed: f32) {
        self.pending[0].push(track);
        self.pending[1].push(removed);
        if self.pending[0].len() == self.window.len() {
            self.analyse();
        }
    }

    fn analyse(&mut self) {
        let [track, removed] = self.pending.each_mut().map(|samples| {
            self.fft.signal.iter_mut().zip(samples.iter().zip(&self.window)).for_each(|(slot, (x, w))| *slot = x * w);
            samples.drain(..self.window.len() / 2);
            self.fft.forward().to_vec()
        });
        for (sums, (y, r)) in self.patch.iter_mut().zip(track.iter().zip(removed)) {
            *sums = (sums.0 + y.norm_sqr(), sums.1 + r.norm_sqr(), sums.2 + (y * r.conj()).re);
        }
        self.windows += 1;
        if self.windows.is_multiple_of(PATCH_WINDOWS) {
            let sums = self.close_patches();
            self.record(sums);
        }
    }

    fn close_patches(&mut self) -> Sums {
        let mut sums = Sums { patches: 1, ..Sums::default() };
        for bins in self.patch[self.lowest_bin..].chunks(PATCH_BINS) {
            let (track, removed, shared) = bins.iter().fold((0.0, 0.0, 0f32), |a, b| (a.0 + b.0, a.1 + b.1, a.2 + b.2));
            let (track, removed) = (f64::from(track), f64::from(removed));
            let overlap = track * removed / (track + removed + f64::MIN_POSITIVE);
            sums = sums.plus(&Sums { track, removed, correlation: shared.abs().into(), overlap, patches: 0 });
        }
        self.patch.fill(Default::default());
        sums
    }

    fn record(&mut self, sums: Sums) {
        match self.points.last_mut() {
            Some(last) if last.patches < self.patches_per_point => *last = last.plus(&sums),
            _ => self.points.push(sums),
        }
        if self.points.len() > POINTS {
            self.points = self.points.chunks(2).map(|two| two.iter().fold(Sums::default(), Sums::plus)).collect();
            self.patches_per_point *= 2;
        }
    }

    fn whole(&self) -> Sums {
        self.points.iter().fold(Sums::default(), Sums::plus)
    }

    pub fn has_voice(&self) -> bool {
        self.whole().removed <= VOICELESS * self.whole().track
    }

    /// The levels over all the time and at each point, if this share of r's amplitude is `kept` in the track.
    pub fn levels(&self, kept: f64) -> (Option<Levels>, Vec<(f64, Levels)>) {
        let whole = self.whole();
        if whole.removed <= UNCHANGED * whole.track || !self.has_voice() {
            return (None, Vec::new());
        }
        let levels = |sums: &Sums| {
            let db = |power: f64| {
                10.0 * (power / sums.patches as f64 * whole.patches as f64 / whole.track + UNCHANGED).log10()
            };
            Levels {
                before_db: db(sums.removed),
                after_db: db(kept * kept * sums.removed + (1.0 - kept).powi(2) * sums.error()),
            }
        };
        let seconds = |index: usize, sums: &Sums| {
            ((index * self.patches_per_point) as f64 + sums.patches as f64 / 2.0) * self.patch_seconds
        };
        (
            Some(levels(&whole)),
            self.points.iter().enumerate().map(|(index, sums)| (seconds(index, sums), levels(sums))).collect(),
        )
    }
}
