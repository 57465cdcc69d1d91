//! Sends two voices round the loop, and measures how well the engine parts what returns.
//!
//! A real loop filters and drifts, so its return cannot be compared with the voices sample by sample. Instead the engine
//! learns from the mixture, and each voice then goes round alone to show how much of it each output lets through.

use std::ops::Range;

use super::{Separation, decibels, power};
use crate::{
    config::Config,
    measure::speech_like,
    pipeline::{Setup, SetupError, Stream},
};

/// How each voice is mixed onto the two outputs.
const PANS: [[f32; 2]; 2] = [[1.0, 0.5], [0.6, 1.0]];
/// How long each voice sounds alone, and the silence before and after, in seconds.
const ALONE_S: f64 = 0.5;
const PAUSE_S: f64 = 0.15;

pub(super) struct Mixture {
    pub frames: Vec<[f32; 2]>,
    rate: u32,
    /// The frames in which both voices sound, and the span that each has to itself.
    together: usize,
    alone: [Range<usize>; 2],
}

impl Mixture {
    /// Two voices of this RMS that sound together for `seconds`.
    pub fn new(rate: u32, rms: f32, seconds: f64) -> Self {
        let [together, alone, pause] = [seconds, ALONE_S, PAUSE_S].map(|seconds| (seconds * f64::from(rate)) as usize);
        let voices = [1, 2].map(|seed| {
            let voice = speech_like(seed, rate, together);
            let peak = voice.iter().fold(0.0, |peak: f32, sample| peak.max(sample.abs()));
            // Together they stay below full scale at any level.
            let gain = (rms / power(&voice).sqrt() as f32).min(0.5 / peak);
            voice.iter().map(|sample| gain * sample).collect::<Vec<_>>()
        });
        let mixed = |at: usize| [0, 1].map(|output| PANS[0][output] * voices[0][at] + PANS[1][output] * voices[1][at]);
        let mut frames: Vec<_> = (0..together).map(mixed).chain(vec![[0.0; 2]; pause]).collect();
        let alone = [0, 1].map(|voice| {
            let start = frames.len();
            let loudest = voices[voice].chunks(alone).max_by(|a, b| power(a).total_cmp(&power(b))).unwrap_or_default();
            frames.extend(loudest.iter().map(|sample| PANS[voice].map(|gain| gain * sample)));
            frames.resize(start + alone + pause, [0.0; 2]);
            start - pause / 2..frames.len() - pause / 2
        });
        Self { frames, rate, together, alone }
    }

    /// Runs the engine with its defaults on `returned`, two interleaved inputs that are aligned with the mixture.
    pub fn grade(&self, returned: &[f32]) -> Result<Separation, SetupError> {
        let config = Config::new(2, self.rate);
        let mut learning = Stream::new(&config)?;
        learning.process_aligned(&returned[..2 * self.together], &mut Vec::new());
        let (mut raw, mut separated) = ([[0.0; 2]; 2], [[0.0; 2]; 2]);
        for (voice, span) in self.alone.iter().enumerate() {
            let mut frozen =
                Stream::with(&config, Setup { filter: Some(learning.filter()), frozen: true, learner: None })?;
            let (input, mut output) = (&returned[2 * span.start..2 * span.end], Vec::new());
            frozen.process_aligned(input, &mut output);
            frozen.finish(&mut output);
            [raw[voice], separated[voice]] = [input, &output].map(|audio| {
                [0, 1]
                    .map(|channel| decibels(power(&audio.iter().skip(channel).step_by(2).copied().collect::<Vec<_>>())))
            });
        }
        // One voice's lead on one channel is the other's lag, so the mean lead is half the difference between channels.
        let isolation = |[a, b]: [[f64; 2]; 2]| ((a[0] - b[0]) - (a[1] - b[1])).abs() / 2.0;
        let (before_db, after_db) = (isolation(raw), isolation(separated));
        Ok(Separation { before_db, after_db, gain_db: after_db - before_db })
    }
}
