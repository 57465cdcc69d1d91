//! Carries a saved filter to another sample rate.

use std::f64::consts::PI;

use crate::{
    config::Config,
    model::{Filter, Fir, Prediction, SavedFilter, TwoStage, budget::reverberation_taps, max_fir_taps},
    numerics::lanes::Lanes,
};

/// The reach of the sinc to either side, in frames at the lower rate. Its ringing must fit in a FIR's delay of 2 ms.
const REACH_FRAMES: f64 = 16.0;

impl SavedFilter {
    /// The same filter for a run at the rate and the latency of `config`. Above the band that it was learnt in, a track's
    /// FIR passes its microphone through. The path of the playback's echo is left out, to be found again.
    pub fn resampled(&self, config: &Config) -> Self {
        Self::new(config, self.carried(&self.filter, config))
    }

    fn carried(&self, filter: &Filter, config: &Config) -> Filter {
        let ratio = f64::from(config.rate) / f64::from(self.rate);
        let most_taps = max_fir_taps(config).max(config.delay_frames() + 1);
        match filter {
            _ if (self.rate, self.delay_frames) == (config.rate, config.delay_frames()) => filter.clone(),
            Filter::Gains(_) => filter.clone(),
            Filter::Cleaned(cleaned) => {
                let late = |fir| resampled(fir, ratio, [0, 0], reverberation_taps(config), |_| None);
                let reverberation = cleaned.prediction.reverberation.as_ref().map(late);
                self.carried(&cleaned.unmixing, config).after(Prediction { echo: None, reverberation })
            }
            Filter::Fir(fir) => {
                let delays = [self.delay_frames, config.delay_frames()];
                Filter::Fir(resampled(fir, ratio, delays, most_taps, |track| Some(track % fir.channels())))
            }
            Filter::TwoStage(TwoStage { fir, fir_delay_frames, spatial }) => {
                let (delays, mut spatial) = ([*fir_delay_frames, config.fir_delay_frames()], spatial.clone());
                // The bins are in Hz, and stay. Noise of one density has a variance that grows with the rate.
                spatial.noise.scale(|_| Lanes::splat(ratio as f32));
                let fir = resampled(fir, ratio, delays, most_taps, |track| Some(spatial.tracks[track].reference));
                Filter::TwoStage(TwoStage { fir, fir_delay_frames: delays[1], spatial })
            }
        }
    }
}

/// Interpolates what each track's FIR adds to any `reference` microphone, and moves it from the first delay to the second.
fn resampled(
    fir: &Fir,
    ratio: f64,
    [from, to]: [usize; 2],
    most_taps: usize,
    reference: impl Fn(usize) -> Option<usize>,
) -> Fir {
    let taps = (to + 1 + (fir.taps().saturating_sub(from + 1) as f64 * ratio).ceil() as usize).min(most_taps);
    let (band, mut result) = (ratio.min(1.0), Fir::zeros(fir.sources(), fir.channels(), taps));
    let (reach, mut kernel) = (REACH_FRAMES / band, Vec::new());
    for tap in 0..taps {
        let place = from as f64 + (tap as f64 - to as f64) / ratio;
        let near = ((place - reach).ceil() as usize).min(fir.taps())..((place + reach).ceil() as usize).min(fir.taps());
        let weight = |old: usize| {
            let distance = old as f64 - place;
            let sinc = if distance == 0.0 { band } else { (PI * band * distance).sin() / (PI * distance) };
            (sinc / ratio * (PI / 2.0 * distance / reach).cos().powi(2)) as f32
        };
        kernel.clear();
        kernel.extend(near.clone().map(weight));
        let passed = f32::from(tap == to) - if near.contains(&from) { weight(from) } else { 0.0 };
        for (track, channel) in fir.entries() {
            let sum: f32 = fir.response(track, channel)[near.clone()].iter().zip(&kernel).map(|(h, w)| h * w).sum();
            result.response_mut(track, channel)[tap] =
                sum + if reference(track) == Some(channel) { passed } else { 0.0 };
        }
    }
    result
}

#[cfg(test)]
mod tests {
    use nalgebra::Complex;

    use super::*;

    /// The response at a frequency, without the run's delay.
    fn gain(saved: &SavedFilter, channel: usize, hz: f64) -> Complex<f64> {
        let turn = |tap: usize| -2.0 * PI * hz * (tap as f64 - saved.delay_frames as f64) / f64::from(saved.rate);
        let fir = saved.impulse_responses();
        fir.response(0, channel).iter().enumerate().map(|(tap, &h)| Complex::from_polar(h.into(), turn(tap))).sum()
    }

    #[test]
    fn the_response_stays_within_the_band_and_above_it_the_microphone_passes() {
        let (config, mut fir) = (Config::new(2, 16_000), Fir::zeros(2, 2, 900));
        for (channel, tap, value) in [(0, 160, 1.2), (0, 411, 0.3), (1, 171, -0.5), (1, 800, 0.2)] {
            fir.response_mut(0, channel)[tap] = value;
        }
        let saved = SavedFilter::new(&config, Filter::Fir(fir));
        let [lower, higher] = [11_025, 44_100].map(|rate| saved.resampled(&Config::new(2, rate)));
        for (channel, hz) in [(0, 100.0), (1, 700.0), (0, 2900.0), (1, 4000.0)] {
            for other in [&lower, &higher] {
                assert!((gain(other, channel, hz) - gain(&saved, channel, hz)).norm() < 2e-3, "{hz} Hz");
            }
        }
        assert!((gain(&higher, 0, 12_000.0) - 1.0).norm() < 2e-3 && gain(&higher, 1, 12_000.0).norm() < 2e-3);
    }
}
