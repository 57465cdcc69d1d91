//! Hides a cut in the sound, at which the processor starts again from silence.

use std::{f32::consts::FRAC_PI_2, mem};

use crate::callback::CHANNELS;

/// How long the new input takes to fade in, in seconds. A filter may have much gain below any voice, and a more sudden
/// start would set that ringing.
const RISE_SECONDS: f32 = 0.02;
/// How long the old output takes to fall to zero.
const FALL_SECONDS: f32 = 0.005;

/// Away from a cut it changes nothing.
#[derive(Default)]
pub struct Splice {
    /// The last frame of the output, now and at the cut.
    last: [f32; CHANNELS],
    held: [f32; CHANNELS],
    /// The shares of the rise and of the fall that are still to come.
    left: [f32; 2],
    has_sounded: bool,
}

impl Splice {
    /// Whether there has been any output.
    pub fn has_sounded(&self) -> bool {
        self.has_sounded
    }

    /// The next frame does not follow on from the last, if there was one.
    pub fn cut(&mut self) {
        if self.has_sounded {
            (self.held, self.left) = (self.last, [1.0; 2]);
        }
    }

    /// Fades the processor's interleaved input in.
    pub fn before(&mut self, input: &mut [f32], channels: usize, rate: u32) {
        for (frame, old) in input.chunks_exact_mut(channels).zip(fall(&mut self.left[0], RISE_SECONDS, rate)) {
            frame.iter_mut().for_each(|sample| *sample *= 1.0 - old);
        }
    }

    /// Adds what is left of the last frame before the cut to the interleaved output.
    pub fn after(&mut self, output: &mut [f32], channels: usize, rate: u32) {
        for (frame, old) in output.chunks_exact_mut(channels).zip(fall(&mut self.left[1], FALL_SECONDS, rate)) {
            frame.iter_mut().zip(self.held).for_each(|(sample, held)| *sample += old * held);
        }
        let last = output.rchunks_exact(channels).next().unwrap_or_default();
        self.last.iter_mut().zip(last).for_each(|(kept, sample)| *kept = *sample);
        self.has_sounded = true;
    }
}

/// The rest of a raised cosine that falls from one to zero, frame by frame.
fn fall(left: &mut f32, seconds: f32, rate: u32) -> impl Iterator<Item = f32> {
    let step = (seconds * rate as f32).recip();
    std::iter::from_fn(move || (*left > 0.0).then(|| (FRAC_PI_2 * mem::replace(left, *left - step)).sin().powi(2)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_step_at_a_cut_is_spread_out_and_nothing_else_changes() {
        let (mut splice, mut samples) = (Splice::default(), [[-1.0; 700], [1.0; 700]]);
        for piece in &mut samples {
            splice.cut();
            for block in piece.chunks_mut(7) {
                splice.before(block, 1, 8000);
                splice.after(block, 1, 8000);
            }
        }
        assert!(samples[0] == [-1.0; 700] && samples[1][161..] == [1.0; 539]);
        assert!(samples.as_flattened().windows(2).all(|pair| (pair[0] - pair[1]).abs() < 0.05));
    }
}
