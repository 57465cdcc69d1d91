//! Estimates what is left in a track from the track y and from what was taken out of it, r.
//!
//! Parted perfectly, the two are independent. Any error lies in both, with one sign or the other, so it shows as their
//! correlation, C = Σ |Re Y R*| over cells of time and frequency that are large enough for chance to cancel. Some chance
//! remains, the more so the more both sound at once, which O = Σ |y|²|r|² / (|y|² + |r|²) measures over short moments.
//! The error's power is taken to be C (C / O)^p.

use super::Levels;
use crate::numerics::spectrum::{Complex, Fft, hann};

/// The least length of a window, in seconds.
const WINDOW_SECONDS: f64 = 0.04;
/// A moment is this many windows, each half over the last.
const MOMENT_WINDOWS: usize = 8;
/// The size of a cell.
const CELL_SECONDS: f64 = 8.0;
const CELL_HZ: f64 = 1000.0;
/// Less than this is an offset or rumble, in Hz.
const LOWEST_HZ: f64 = 30.0;
/// The power p, fitted to the true errors in random scenes of every kind.
const OVERLAP_POWER: f64 = 0.2;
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
    /// As C, but with cells of one moment. It says where in time the error lies.
    correlation: f64,
    overlap: f64,
    moments: usize,
}

impl Sums {
    fn plus(self, other: &Self) -> Self {
        Self {
            track: self.track + other.track,
            removed: self.removed + other.removed,
            correlation: self.correlation + other.correlation,
            overlap: self.overlap + other.overlap,
            moments: self.moments + other.moments,
        }
    }
}

pub struct Meter {
    fft: Fft,
    window: Vec<f32>,
    /// Pairs of y and r, less than a window.
    pending: Vec<[f32; 2]>,
    /// Y of the window at hand.
    spectrum: Vec<Complex>,
    /// For each band, the sums of |Y|², |R|² and Re Y R* over this moment's windows so far.
    moment: Vec<[f32; 3]>,
    /// For each band, the sum of Re Y R* in its open cell; and C over the closed ones.
    cells: Vec<f64>,
    correlation: f64,
    moments_per_cell: usize,
    band_bins: usize,
    windows: usize,
    lowest_bin: usize,
    points: Vec<Sums>,
    moments_per_point: usize,
    moment_seconds: f64,
}

impl Meter {
    pub fn new(rate: u32) -> Self {
        let size = ((WINDOW_SECONDS * f64::from(rate)) as usize).next_power_of_two();
        let bins = |hz: f64| (hz * size as f64 / f64::from(rate)).ceil() as usize;
        let (bands, moment_seconds) =
            ((size / 2).div_ceil(bins(CELL_HZ)), (MOMENT_WINDOWS * size / 2) as f64 / f64::from(rate));
        Self {
            fft: Fft::new(size),
            window: hann(size),
            pending: Vec::new(),
            spectrum: Vec::new(),
            moment: vec![[0.0; 3]; bands],
            cells: vec![0.0; bands],
            correlation: 0.0,
            moments_per_cell: (CELL_SECONDS / moment_seconds).round() as usize,
            band_bins: bins(CELL_HZ),
            windows: 0,
            lowest_bin: bins(LOWEST_HZ),
            points: Vec::new(),
            moments_per_point: 4,
            moment_seconds,
        }
    }

    /// Takes the next samples of y, each with that of r.
    pub fn observe(&mut self, mut pairs: impl Iterator<Item = [f32; 2]>) {
        loop {
            self.pending.extend(pairs.by_ref().take(self.window.len() - self.pending.len()));
            if self.pending.len() < self.window.len() {
                return;
            }
            self.analyse();
            self.pending.drain(..self.window.len() / 2);
        }
    }

    /// Leaves the spectrum of one of the pending signals in the FFT.
    fn transform(&mut self, signal: usize) {
        let samples = self.pending.iter().zip(&self.window);
        self.fft.signal.iter_mut().zip(samples).for_each(|(slot, (pair, weight))| *slot = pair[signal] * weight);
        self.fft.forward();
    }

    fn analyse(&mut self) {
        self.transform(0);
        (*self.fft.spectrum).clone_into(&mut self.spectrum);
        self.transform(1);
        let [track, removed] =
            [&self.spectrum[..], &self.fft.spectrum[..]].map(|bins| bins[self.lowest_bin..].chunks(self.band_bins));
        for (sums, (track, removed)) in self.moment.iter_mut().zip(track.zip(removed)) {
            for (y, r) in track.iter().zip(removed) {
                *sums = [sums[0] + y.norm_sqr(), sums[1] + r.norm_sqr(), sums[2] + (y * r.conj()).re];
            }
        }
        self.windows += 1;
        if self.windows.is_multiple_of(MOMENT_WINDOWS) {
            let sums = self.close_moment();
            self.record(sums);
        }
        if self.windows.is_multiple_of(MOMENT_WINDOWS * self.moments_per_cell) {
            self.correlation = self.correlation();
            self.cells.fill(0.0);
        }
    }

    fn close_moment(&mut self) -> Sums {
        let mut sums = Sums { moments: 1, ..Sums::default() };
        for (band, cell) in self.moment.iter_mut().zip(&mut self.cells) {
            let [track, removed, shared] = std::mem::take(band).map(f64::from);
            *cell += shared;
            sums = sums.plus(&Sums { track, removed, correlation: shared.abs(), ..Sums::default() });
        }
        Sums { overlap: sums.track * sums.removed / (sums.track + sums.removed + f64::MIN_POSITIVE), ..sums }
    }

    /// C so far.
    fn correlation(&self) -> f64 {
        self.correlation + self.cells.iter().map(|sum| sum.abs()).sum::<f64>()
    }

    fn record(&mut self, sums: Sums) {
        match self.points.last_mut() {
            Some(last) if last.moments < self.moments_per_point => *last = last.plus(&sums),
            _ => self.points.push(sums),
        }
        if self.points.len() > POINTS {
            self.points = self.points.chunks(2).map(|two| two.iter().fold(Sums::default(), Sums::plus)).collect();
            self.moments_per_point *= 2;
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
        let correlation = self.correlation();
        let error = correlation * (correlation / (whole.overlap + f64::MIN_POSITIVE)).powf(OVERLAP_POWER);
        let error = |sums: &Sums| error * sums.correlation / (whole.correlation + f64::MIN_POSITIVE);
        let levels = |sums: &Sums| {
            let db = |power: f64| {
                10.0 * (power / sums.moments as f64 * whole.moments as f64 / whole.track + UNCHANGED).log10()
            };
            Levels {
                before_db: db(sums.removed),
                after_db: db(kept * kept * sums.removed + (1.0 - kept).powi(2) * error(sums)),
            }
        };
        let seconds = |index: usize, sums: &Sums| {
            ((index * self.moments_per_point) as f64 + sums.moments as f64 / 2.0) * self.moment_seconds
        };
        (
            Some(levels(&whole)),
            self.points.iter().enumerate().map(|(index, sums)| (seconds(index, sums), levels(sums))).collect(),
        )
    }
}
