//! Finds which output reaches which input, from a burst on each in turn.
//!
//! A burst is judged in short pieces, by their median, so that neither a glitch nor a drift spoils it.

use std::ops::Range;

use rayon::prelude::*;
use realfft::{RealFftPlanner, RealToComplex};

use super::{
    AUDIBLE_HZ, Band, Path, decibels, dot, frames_within, median,
    probe::{BAND, Probe, peak, windowed_spectrum},
};
use crate::numerics::convolve;

/// The longest piece, in seconds: enough to tell 50 Hz from 63 Hz.
const PIECE_S: f64 = 0.1;
/// With more outputs than this the pieces are half as long, so that a test stays under 15 s.
const MANY_OUTPUTS: usize = 6;
/// The pieces in a burst. A silence of one more follows it.
const PIECES: usize = 4;
/// A correlation counts if its square is this many times what chance gives: seven standard deviations.
const SIGNIFICANCE: f64 = 49.0;
/// The faintest path that is looked for, as a ratio of powers (−120 dB).
const FAINTEST: f64 = 1e-12;
/// The band in which the gain is taken, in Hz: one that every path passes.
const GAIN_BAND: Range<f64> = 500.0..2000.0;
/// A band is measured where it holds this many times the power of the noise alone.
const ABOVE_NOISE: f64 = 4.0;
/// A connection is within so many dB of its output's strongest path, and of the strongest of all.
const CONNECTED_DB: [f64; 2] = [12.0, 40.0];

/// The timetable of the bursts.
#[derive(Clone, Copy)]
pub(super) struct Survey {
    outputs: usize,
    rate: u32,
    piece: usize,
}

/// What one input heard: before anything was played, and from just before the survey began. Neither has an offset.
pub(super) struct Heard {
    pub silence: Vec<f32>,
    pub bursts: Vec<f32>,
}

/// A path, and the frames from the start of the survey to its place in [`Heard::bursts`].
pub(super) struct Found {
    pub path: Path,
    pub lag: usize,
}

/// A piece of a burst, and its return.
struct Piece<'a> {
    sent: &'a [f32],
    heard: &'a [f32],
    lag: usize,
    gain: f64,
}

impl Survey {
    pub fn new(outputs: usize, rate: u32) -> Self {
        let seconds = if outputs > MANY_OUTPUTS { PIECE_S / 2.0 } else { PIECE_S };
        Self { outputs, rate, piece: frames_within(seconds, rate) }
    }

    pub fn frames(&self) -> usize {
        self.outputs * (PIECES + 1) * self.piece
    }

    /// The output that sounds at this frame of the survey.
    pub fn output_at(&self, frame: usize) -> Option<usize> {
        let (output, piece) = (frame / self.piece / (PIECES + 1), frame / self.piece % (PIECES + 1));
        (output < self.outputs && piece < PIECES).then_some(output)
    }

    /// The paths, by output and then input, of a survey that began at output frame `began`.
    pub fn paths(&self, probe: &Probe, began: u64, inputs: &[Heard]) -> Vec<Found> {
        let sent: Vec<f32> = (0..self.frames() as u64).map(|frame| probe.sample(began + frame)).collect();
        let fft = RealFftPlanner::new().plan_fft_forward(self.piece);
        let search = |index: usize| {
            let (output, input) = (index / inputs.len(), index % inputs.len());
            let Heard { silence, bursts } = &inputs[input];
            let find = |piece: usize| self.find_piece(&sent, bursts, (output * (PIECES + 1) + piece) * self.piece);
            // Most pairs have no path, and are given up on halfway.
            let mut pieces: Vec<_> = (0..PIECES).step_by(2).filter_map(find).collect();
            pieces.first()?;
            pieces.extend((1..PIECES).step_by(2).filter_map(find));
            (2 * pieces.len() >= PIECES).then(|| Found {
                path: self.describe(output, input, &pieces, silence, &*fft),
                lag: median(pieces.iter().map(|piece| piece.lag as f64)) as usize,
            })
        };
        let mut found: Vec<_> = (0..self.outputs * inputs.len()).into_par_iter().filter_map(search).collect();
        let gains: Vec<_> = found.iter().map(|found| (found.path.output, found.path.gain_db)).collect();
        for Found { path, .. } in &mut found {
            let allowed = |output| CONNECTED_DB[usize::from(output != path.output)];
            path.connected = gains.iter().all(|&(output, gain_db)| gain_db - path.gain_db <= allowed(output));
        }
        found
    }

    fn find_piece<'a>(&self, sent: &'a [f32], bursts: &'a [f32], start: usize) -> Option<Piece<'a>> {
        let reach = bursts.len() - self.frames();
        let (sent, searched) = (&sent[start..][..self.piece], &bursts[start..][..reach + self.piece]);
        let reversed: Vec<f32> = sent.iter().rev().copied().collect();
        // Each lag is weighed against the energy there, or another output's loud burst would hide a faint path.
        let mut energy = dot(&searched[..self.piece], &searched[..self.piece]) + FAINTEST * dot(sent, sent);
        let weighed = |(lag, shared): (usize, &f32)| {
            let fit = shared / energy.sqrt() as f32;
            let [leaving, coming] = [lag, lag + self.piece].map(|at| f64::from(*searched.get(at).unwrap_or(&0.0)));
            energy += coming * coming - leaving * leaving;
            fit
        };
        let correlation = &convolve(searched, &reversed)[self.piece - 1..][..=reach];
        let lag = peak(&correlation.iter().enumerate().map(weighed).collect::<Vec<_>>());
        let heard = &searched[lag..][..self.piece];
        let shared = dot(sent, heard);
        let by_chance = dot(sent, sent) * dot(heard, heard) / (2.0 * BAND * self.piece as f64);
        (shared * shared > SIGNIFICANCE * by_chance).then(|| Piece { sent, heard, lag, gain: shared / dot(sent, sent) })
    }

    fn describe(
        &self,
        output: usize,
        input: usize,
        pieces: &[Piece],
        silence: &[f32],
        fft: &dyn RealToComplex<f32>,
    ) -> Path {
        let powers = |signal: &[f32]| -> Vec<f64> {
            windowed_spectrum(fft, signal).iter().map(|bin| f64::from(bin.norm_sqr())).collect()
        };
        let noises: Vec<_> = silence.chunks_exact(self.piece).map(powers).collect();
        let spectra: Vec<_> = pieces.iter().map(|piece| [powers(piece.sent), powers(piece.heard)]).collect();
        // Powers do not mind a drift, which would smear the phases.
        let gain_db = |band: Range<f64>| {
            let bin = |hz: f64| (hz * self.piece as f64 / f64::from(self.rate)).round() as usize;
            let within = |powers: &[f64]| powers[bin(band.start)..=bin(band.end)].iter().sum::<f64>();
            let noise = median(noises.iter().map(|noise| within(noise)));
            let audible = median(spectra.iter().map(|[_, heard]| within(heard))) > ABOVE_NOISE * noise;
            audible
                .then(|| decibels(median(spectra.iter().map(|[sent, heard]| (within(heard) - noise) / within(sent)))))
        };
        let half_band = 10f64.powf(0.05);
        let centres = (17..).map(|band| 10f64.powf(f64::from(band) / 10.0));
        let centres = centres.take_while(|hz| *hz < BAND * f64::from(self.rate));
        let audible_bands = centres.clone().filter(|hz| AUDIBLE_HZ.contains(hz)).count();
        let response: Vec<_> = centres
            .filter_map(|hz| {
                let top = (hz * half_band).min(BAND * f64::from(self.rate));
                Some(Band { hz: hz.round(), gain_db: gain_db(hz / half_band..top)? })
            })
            .collect();
        let gains = || response.iter().filter(|band| AUDIBLE_HZ.contains(&band.hz)).map(|band| band.gain_db);
        let span = gains().fold(f64::MIN, f64::max) - gains().fold(f64::MAX, f64::min);
        let correlated = median(pieces.iter().map(|piece| piece.gain));
        Path {
            output: output + 1,
            input: input + 1,
            gain_db: gain_db(GAIN_BAND).unwrap_or(decibels(correlated * correlated)),
            inverted: correlated < 0.0,
            connected: false,
            clipped: false,
            ripple_db: (gains().count() == audible_bands).then_some(span),
            thd_n_db: None,
            response,
        }
    }
}
