//! The lag between two tracks at moments spread over them, and the line that those lags follow.

use std::{f32::consts::PI, io, ops::Range, sync::Arc};

use realfft::{RealFftPlanner, RealToComplex, num_complex::Complex32};

use super::{ACOUSTIC_SECONDS, MAX_DRIFT_PPM, Retimed};

/// The least length of a probe, in seconds: longer than most echoes, and short enough for drift not to smear it.
pub const PROBE_SECONDS: f64 = 0.5;
/// The most probes, whatever the length. It bounds the time and the memory.
const PROBES: usize = 96;
/// The band that is compared, in Hz: what speech has at any rate, and above mains hum.
const BAND_HZ: Range<f64> = 130.0..3700.0;
/// How far a rough timing may be out, in seconds, besides the drift.
const ROUGH_SECONDS: f64 = 0.1;
/// The most drift that a probe allows for, in seconds. A wider window would drown the probe in other sound.
pub const DRIFTED_SECONDS: f64 = 0.5;
/// A correlation's peak counts if it is this many times its RMS. Unrelated speech seldom passes 5.
const CLEAR_PEAK: f32 = 6.0;
/// One talker's lags lie this near a line, in seconds: a head that sways by a few centimetres...
const SWAY_SECONDS: f64 = 250e-6;
/// ...and crystals whose rates wander by this much as they warm up.
const WANDER_PPM: f64 = 0.3;

/// Frames are those of the timeline, and a lag is how much later the track has the sound than the reference.
pub struct Lags {
    /// The frames in each probe.
    pub probe_frames: usize,
    /// The middle and the lag of each probe that had a clear one, in order.
    pub found: Vec<(f64, f64)>,
    /// How near a line one talker's lags lie, in frames.
    pub tolerance: f64,
    probes: usize,
    rate: f64,
}

impl Lags {
    pub fn measure(reference: &Retimed, track: &Retimed) -> io::Result<Self> {
        let rate = f64::from(reference.rate);
        let shared = reference.span().start.max(track.span().start)..reference.span().end.min(track.span().end);
        let probe_frames = ((PROBE_SECONDS * rate) as usize).next_power_of_two();
        let probes = (shared.len() / probe_frames).min(PROBES);
        let drifted = MAX_DRIFT_PPM * 1e-6 * shared.len() as f64;
        let reach = (ROUGH_SECONDS * rate + drifted.min(DRIFTED_SECONDS * rate)) as usize;
        let size = (probe_frames + 2 * reach).next_power_of_two().max(2 * probe_frames);
        let (whitener, inverse) = (Whitener::new(size, rate), RealFftPlanner::new().plan_fft_inverse(size));
        let (probe_window, wide_window) = (window(probe_frames, probe_frames / 2), window(size, probe_frames / 4));

        let mut found = Vec::new();
        for probe in 0..probes {
            let middle = shared.start + ((2 * probe + 1) * shared.len() / (2 * probes)) as isize;
            let mut spectrum = whitener.cross_spectrum((reference, &probe_window), (track, &wide_window), middle)?;
            spectrum.resize(size / 2 + 1, Complex32::ZERO);
            let mut correlation = inverse.make_output_vec();
            inverse.process(&mut spectrum, &mut correlation).expect("the band leaves the first and last bins empty");
            correlation.rotate_right(reach + 1);
            let peak = clear_peak(&correlation[..2 * reach + 3]);
            found.extend(peak.map(|at| (middle as f64, at - (reach + 1) as f64)));
        }
        let tolerance = SWAY_SECONDS * rate + WANDER_PPM * 1e-6 * shared.len() as f64;
        Ok(Self { probe_frames, found, tolerance, probes, rate })
    }

    /// From the first clear probe to the last, in frames.
    pub fn extent(&self) -> f64 {
        self.found.last().zip(self.found.first()).map_or(0.0, |(last, first)| last.0 - first.0)
    }

    /// The slope on which most pairs of probes agree, if enough do for the tracks to share their sound.
    /// Each talker has a line of their own, and all those lines have the slope of the drift.
    pub fn slope(&self) -> Option<f64> {
        /// One line must hold this many probes, and this share of them all.
        const LEAST_ON_LINE: usize = 4;
        const LEAST_SHARE: f64 = 0.05;
        let enough = LEAST_ON_LINE.max((LEAST_SHARE * self.probes as f64).ceil() as usize);
        if self.found.len() < enough {
            return None;
        }
        let step = self.tolerance / self.extent() / 2.0;
        let steps = (MAX_DRIFT_PPM * 1e-6 / step).ceil() as i64;
        let agreement = |slope| self.support(slope).iter().map(|(_, support)| support).sum::<f64>();
        let votes = (-steps..=steps).map(|index| index as f64 * step).map(|slope| (slope, agreement(slope)));
        let (slope, _) = votes.max_by(|a, b| a.1.total_cmp(&b.1))?;
        self.support(slope).iter().any(|&(_, support)| support > enough as f64 - 1.0).then_some(slope)
    }

    /// Drops the probes that lie far from the talkers' lines: chance peaks, and all that lies beyond a pause.
    pub fn keep_near(&mut self, slope: f64) {
        let middle = self.middle(slope);
        self.found.retain(|(frame, lag)| (lag - slope * frame - middle).abs() < 2.0 * ACOUSTIC_SECONDS * self.rate);
    }

    /// The lag at frame 0 that lies halfway between the talkers' lines. Where each talker has a microphone, the sound
    /// takes about as long one way as the other, so that is the offset of the devices.
    pub fn middle(&self, slope: f64) -> f64 {
        /// A line counts as a talker's if it has this share of the best one's support. Fainter ones are echoes.
        const TALKER_SHARE: f64 = 0.15;
        let lines = self.support(slope);
        let strongest =
            |lines: &mut dyn Iterator<Item = &(f64, f64)>| lines.copied().max_by(|a, b| a.1.total_cmp(&b.1));
        let (best, most) = strongest(&mut lines.iter()).unwrap_or_default();
        let apart = self.tolerance * 2.0..2.0 * ACOUSTIC_SECONDS * self.rate;
        let mut others = lines.iter().filter(|line| apart.contains(&(line.0 - best).abs()));
        let other = strongest(&mut others).filter(|other| other.1 > (TALKER_SHARE * most).max(1.5));
        other.map_or(best, |other| (best + other.0) / 2.0)
    }

    /// For the line of this slope through each probe: its lag at frame 0, and a soft count of the probes on it.
    fn support(&self, slope: f64) -> Vec<(f64, f64)> {
        let lags: Vec<f64> = self.found.iter().map(|(frame, lag)| lag - slope * frame).collect();
        let nearness = |a: f64, b: f64| (1.0 - ((a - b) / self.tolerance).powi(2)).max(0.0);
        lags.iter().map(|&lag| (lag, lags.iter().map(|&other| nearness(lag, other)).sum())).collect()
    }
}

/// Where the largest magnitude lies, between samples, if it stands out. A microphone may be wired the other way round.
fn clear_peak(correlation: &[f32]) -> Option<f64> {
    let rms = (correlation.iter().map(|x| x * x).sum::<f32>() / correlation.len() as f32).sqrt();
    let at = (1..correlation.len() - 1).max_by(|&a, &b| correlation[a].abs().total_cmp(&correlation[b].abs()))?;
    let around = [at - 1, at, at + 1].map(|index| f64::from(correlation[index]));
    (correlation[at].abs() > CLEAR_PEAK * rms).then(|| at as f64 + vertex(around))
}

/// Where the parabola through three evenly spaced values turns, in steps from the middle one.
pub fn vertex([before, middle, after]: [f64; 3]) -> f64 {
    let offset = 0.5 * (before - after) / (before - 2.0 * middle + after);
    if offset.is_finite() { offset.clamp(-1.0, 1.0) } else { 0.0 }
}

/// A window that is flat but for a raised cosine of `ramp` frames at each end.
pub fn window(frames: usize, ramp: usize) -> Vec<f32> {
    let from_edge = |frame: usize| (frame.min(frames - 1 - frame) as f32 + 0.5).min(ramp as f32);
    (0..frames).map(|frame| 0.5 - 0.5 * (PI * from_edge(frame) / ramp as f32).cos()).collect()
}

/// Cross-spectra with the phase transform (Knapp and Carter, 1976): every frequency counts alike.
pub struct Whitener {
    fft: Arc<dyn RealToComplex<f32>>,
    pub bins: Range<usize>,
}

impl Whitener {
    pub fn new(size: usize, rate: f64) -> Self {
        let bin = |hz: f64| ((hz / rate * size as f64) as usize).clamp(1, size / 2);
        Self { fft: RealFftPlanner::new().plan_fft_forward(size), bins: bin(BAND_HZ.start)..bin(BAND_HZ.end) }
    }

    /// Y X* / |Y X*| from bin 0 to the top of the band, for stretches of the two that are centred on `middle`.
    pub fn cross_spectrum(
        &self,
        reference: (&Retimed, &[f32]),
        track: (&Retimed, &[f32]),
        middle: isize,
    ) -> io::Result<Vec<Complex32>> {
        let (reference, mut cross) = (self.phases(reference, middle)?, self.phases(track, middle)?);
        cross.iter_mut().zip(reference).for_each(|(y, x)| *y *= x.conj());
        Ok(cross)
    }

    /// X / |X| over the same bins, for a stretch that is centred on `middle`.
    pub fn phases(&self, (track, window): (&Retimed, &[f32]), middle: isize) -> io::Result<Vec<Complex32>> {
        /// Bins this far below the strongest hold only leakage and rounding, and fade out.
        const FLOOR: f32 = 1e-4;
        let mut samples = track.mono(middle - window.len() as isize / 2, window.len())?;
        samples.iter_mut().zip(window).for_each(|(x, weight)| *x *= weight);
        samples.resize(self.fft.len(), 0.0);
        samples.rotate_left(window.len() / 2);
        let mut spectrum = self.fft.make_output_vec();
        self.fft.process(&mut samples, &mut spectrum).expect("the buffers have the plan's sizes");
        spectrum.truncate(self.bins.end);
        spectrum[..self.bins.start].fill(Complex32::ZERO);
        let floor = FLOOR * FLOOR * spectrum.iter().map(Complex32::norm_sqr).fold(0.0, f32::max) + f32::MIN_POSITIVE;
        Ok(spectrum.iter().map(|bin| bin / (bin.norm_sqr() + floor).sqrt()).collect())
    }
}
