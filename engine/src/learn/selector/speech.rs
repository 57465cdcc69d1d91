//! Tells speech from music and clatter, for when there are too few tracks for everything.

use crate::{
    learn::statistics::{frames::Frame, layout::Layout},
    numerics::lanes::{self, Lanes},
};

/// The band in which harmonics are resolved, in Hz. Below it, a small array cannot tell whose they are.
const LOWEST_HZ: f32 = 380.0;
const HARMONICS_HZ: f32 = 2000.0;
/// The bins over which the envelope is taken, about the spacing of a low voice's harmonics.
const ENVELOPE_REACH: usize = 8;
/// The frames, about a syllable's vowel, after which a harmonic is looked for again.
pub const LAG: usize = 2;
/// The part of its spectral peaks that a sound keeps over the lag: up to 0.35 for talkers, and from 0.5 for a guitar.
const MOST_HELD: f32 = 0.43;
/// The spread of its loudness against the mean: from 0.5 for talkers, and 0.33 for a kitchen.
const LEAST_SPREAD: f32 = 0.42;
/// The frames that a verdict needs, and those in which they are forgotten.
const LEAST_FRAMES: f32 = 24.0;
const MEMORY_FRAMES: f32 = 300.0;

/// A class's part of a frame's magnitudes in the band of the harmonics, and their envelope.
pub struct Spectrum {
    /// The lowest group that counts.
    first: usize,
    magnitudes: Vec<Lanes>,
    envelope: Vec<Lanes>,
}

impl Spectrum {
    pub fn new(layout: Layout, frame: &Frame, balance: &[f32], posterior: impl Fn(usize) -> Lanes) -> Self {
        let groups = layout.groups_below(HARMONICS_HZ).max(1);
        let magnitudes: Vec<Lanes> =
            (0..groups).map(|group| frame.power(group, balance).sqrt() * (posterior(group) + 0.01)).collect();
        let mut envelope = magnitudes.clone();
        lanes::smooth(&mut envelope, ENVELOPE_REACH);
        Self { first: layout.groups_below(LOWEST_HZ), magnitudes, envelope }
    }

    fn peaks(&self, group: usize) -> Lanes {
        self.magnitudes[group] / self.envelope[group] - 1.0
    }
}

/// Running sums over the sound of one class.
#[derive(Clone, Copy, Debug, Default)]
pub struct Timbre {
    /// Σ peaks × earlier peaks, and Σ peaks².
    held: [f32; 2],
    /// Σ 1, Σ loudness and Σ loudness².
    moments: [f32; 3],
    /// The frames in which the class was heard.
    frames: f32,
    /// The oddness that stands until there is a verdict.
    presumed: f32,
}

impl Timbre {
    /// For a class of which only this is known.
    pub fn presumed(is_speech: bool) -> Self {
        Self { presumed: if is_speech { 0.0 } else { 2.0 }, ..Self::default() }
    }

    /// Takes a frame and the one [`LAG`] before it, with the class's `activity`.
    pub fn observe(&mut self, [now, earlier]: [&Spectrum; 2], activity: f32) {
        let (mut held, mut all, mut loudness) = (Lanes::ZERO, Lanes::ZERO, Lanes::ZERO);
        for group in now.first..now.magnitudes.len() {
            let weighted = now.peaks(group) * now.envelope[group].sqrt() * activity;
            (held, all) = (held + weighted * earlier.peaks(group), all + weighted * now.peaks(group));
            loudness += now.magnitudes[group];
        }
        let (kept, loudness) = (1.0 - activity / MEMORY_FRAMES, loudness.sum());
        let news = [held.sum(), all.sum(), 1.0, loudness, loudness * loudness];
        self.held.iter_mut().chain(&mut self.moments).zip(news).for_each(|(sum, new)| *sum = *sum * kept + new);
        self.frames += activity.sqrt();
    }

    /// How unlike speech it is: 1 at the border. Notes are held for longer than vowels, and clatter has no pauses.
    pub fn oddness(&self) -> f32 {
        let [count, sum, squares] = self.moments;
        if self.frames < LEAST_FRAMES {
            return self.presumed;
        }
        let spread = (squares / sum * count / sum - 1.0).max(1e-4).sqrt();
        (self.held[0] / self.held[1] / MOST_HELD).max(LEAST_SPREAD / spread)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, RATE},
        measure::{Scene, speech_like},
    };

    fn oddness(sound: Vec<f32>) -> f32 {
        let heard = Heard::new(&Scene::from_images(vec![sound.iter().flat_map(|&x| [x; 2]).collect()], 2, RATE));
        let spectrum = |frame| Spectrum::new(heard.layout, frame, &[1.0; 2], |_| Lanes::ONE);
        let (spectra, mut timbre) = (heard.frames.iter().map(spectrum).collect::<Vec<_>>(), Timbre::presumed(true));
        spectra.windows(LAG + 1).for_each(|spectra| timbre.observe([&spectra[LAG], &spectra[0]], 1.0));
        timbre.oddness()
    }

    #[test]
    fn plucked_notes_and_a_rush_are_odd_and_speech_is_not() {
        let frames = 8 * RATE as usize;
        let note = |n: usize| {
            let (hz, seconds) = ([196.0, 247.0, 294.0][n / 4000 % 3], (n % 4000) as f32 / RATE as f32);
            (1..8).map(|k| (std::f32::consts::TAU * hz * k as f32 * seconds).sin()).sum::<f32>()
                * (-6.0 * seconds).exp()
        };
        let rush = Scene::from_images(vec![vec![1.0; frames]], 1, RATE).with_noise(0.0, 1).mixture;
        let found = [speech_like(1, RATE, frames), (0..frames).map(note).collect(), rush].map(oddness);
        assert!(found[0] < 1.0 && found[1] > 1.2 && found[2] > 1.2, "{found:?}");
    }
}
