//! Finds the bulk delay from the playback to its echo, by the cross-correlation of their phases (Knapp and Carter 1976).

use super::Signals;
use crate::{
    align::{pair::Correlation, probes::window},
    model::budget::{MAX_ECHO_DELAY_MS, prediction_hop},
    numerics::spectrum::{Complex, Fft, dot, hann},
};

/// The hops of the microphone in a probe, and of the playback, which also covers the longest delay.
pub const HEARD_HOPS: usize = 16;
const PLAYED_HOPS: usize = 36;
/// The band that is compared, in Hz: what speech has at any rate, and above mains hum.
const BAND_HZ: [usize; 2] = [130, 3700];
/// The share of the sum that a block leaves: 3 s.
const KEPT: f32 = 0.92;
/// A peak counts if it is this many times the RMS. Unrelated speech seldom passes 6.
const CLEAR: f32 = 8.0;

pub struct Finder {
    rate: usize,
    tapers: [Vec<f32>; 2],
    cross: Vec<Complex>,
}

#[derive(Clone, Copy)]
pub struct Found {
    pub frames: f64,
    pub is_clear: bool,
}

impl Finder {
    pub fn new(rate: u32) -> Self {
        let (hop, rate) = (prediction_hop(rate), rate as usize);
        let tapers = [hann(HEARD_HOPS * hop), window(PLAYED_HOPS * hop, hop)];
        Self { rate, tapers, cross: vec![Complex::ZERO; BAND_HZ[1] * PLAYED_HOPS * hop / rate] }
    }

    pub fn forget(&mut self) {
        self.cross.fill(Complex::ZERO);
    }

    /// Adds the latest probe of the loudest microphone and of all the playback, and gives the likeliest delay.
    pub fn observe(&mut self, microphones: &Signals, playback: &Signals) -> Found {
        let size = self.tapers[1].len();
        let loudest = microphones.0.iter().max_by(|a, b| dot(a, a).total_cmp(&dot(b, b)));
        let mut fft = Fft::new(size);
        let mut transform = |signals: &mut dyn Iterator<Item = &Vec<f32>>, taper: &[f32]| {
            fft.signal.fill(0.0);
            for signal in signals {
                let samples = signal.iter().rev().zip(taper.iter().rev());
                fft.signal.iter_mut().rev().zip(samples).for_each(|(sum, (sample, weight))| *sum += sample * weight);
            }
            fft.forward().to_vec()
        };
        let heard = transform(&mut loudest.into_iter(), &self.tapers[0]);
        let played = transform(&mut playback.0.iter(), &self.tapers[1]);
        let phase = |value: Complex| value / (value.norm_sqr().sqrt() + f32::MIN_POSITIVE);
        for bin in BAND_HZ[0] * size / self.rate..self.cross.len() {
            self.cross[bin] = self.cross[bin] * KEPT + phase(heard[bin]) * phase(played[bin]).conj();
        }

        // A correlation has its lags about zero, so the middle of the range is moved there.
        let centred: Vec<_> = self.cross.iter().zip(0..).map(|(sum, bin)| sum * Complex::I.powi(bin % 4)).collect();
        let (middle, longest) = (size as f64 / 4.0, (MAX_ECHO_DELAY_MS * self.rate / 1000) as f64);
        let peak = Correlation::of(&centred, size).peak(-middle..longest - middle);
        Found { frames: (peak.lag + middle).clamp(0.0, longest), is_clear: peak.height > CLEAR }
    }
}
