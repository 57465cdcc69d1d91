//! Independent vector analysis, started from the talkers' spatial covariances.
//!
//! A long window is needed to hold a room's echoes, but started there, whole bands settle on the wrong output. So each
//! window starts from the one before, with the spectrograms of its outputs as the sources' variances.

use super::projection::project;
use crate::{
    learn::{
        paths::{Separation, taper},
        statistics::{
            blocks::Block,
            layout::{BLOCK_LENGTHS, FRAMES, Layout},
            spectrogram::Spectrogram,
        },
    },
    numerics::{
        Covariances, Matrices,
        spectrum::{self, Complex, Fft},
    },
};

/// The windows, in short frames, each with the fewest blocks that support it and the top of its band in Hz: high echoes
/// die sooner. The shortest is only for want of the next.
const WINDOWS: [(usize, usize, f32); 3] = [(2, 0, 24_000.0), (4, 3, 24_000.0), (8, 16, 4000.0)];
/// The bandwidths, in Hz, that share a variance in the iterations under each window.
const POOLS_HZ: [f32; 4] = [16_000.0, 2000.0, 500.0, 100.0];
/// The loading of the talkers' summed covariance, and the iterations that find each one's beamformer.
const LOADING: f32 = 1e-3;
const POWER_ITERATIONS: usize = 8;
/// The channels times the blocks times the samples of a short frame above which windows overlap by a half and not by
/// three quarters, which halves their memory. An array needs more data for that than a pair, or it loses several dB.
const PAIR_BUDGET: usize = 1 << 16;
const ARRAY_BUDGET: usize = 3 << 17;

/// In each short bin, the row that passes most of each talker against the others: a generalised eigenvector.
fn beamformers(layout: Layout, talkers: &[&Covariances], references: &[usize]) -> Matrices {
    let bins = layout.frame_bins();
    let mut all = Covariances::zeros(layout.channels, layout.groups());
    talkers.iter().for_each(|talker| all.add(1.0, talker));
    let inverse = layout.filled_in(&all).regularised(LOADING).inverse();
    let row = |(talker, &reference): (&&Covariances, &usize)| {
        let (own, mut row) = (layout.filled_in(talker), Matrices::selection(&[reference], layout.channels, bins));
        for _ in 0..POWER_ITERATIONS {
            own.multiply(&mut row);
            inverse.multiply(&mut row);
            row.scale_row(0, &inverse_root(row.times_adjoint(&row).entry(0, 0)));
        }
        // The least-squares scale for the talker at the reference microphone.
        let cross = own.behind(&row);
        let powers = cross.times_adjoint(&row);
        let scales = cross.entry(0, reference).iter().zip(powers.entry(0, 0));
        row.scale_row(0, &scales.map(|(cross, power)| cross.conj() / power.re.max(1e-20)).collect::<Vec<_>>());
        row
    };
    let rows: Vec<Matrices> = talkers.iter().zip(references).map(row).collect();
    Matrices::stack(rows.iter().map(|row| (row, 0)))
}

/// The unmixing of `blocks`, in which the `talkers` are heard, each as at its microphone in `references`.
pub fn fit(layout: Layout, blocks: &[&Block], talkers: &[&Covariances], references: &[usize]) -> Separation {
    let (mut rows, mut known) = (beamformers(layout, talkers, references), 1);
    let supported = WINDOWS.into_iter().filter(|&(_, fewest, _)| blocks.len() >= fewest);
    for (stretch, _, top_hz) in supported.skip(usize::from(blocks.len() >= WINDOWS[1].1)) {
        let band = layout.below(top_hz);
        let view = view(band, blocks, stretch);
        (rows, known) = (interpolated(&rows, stretch / known), stretch);
        let mut low = rows.low(view.bins);
        sharpen(&view, &mut low, references, &POOLS_HZ);
        // The top of a band is bent by the cut.
        rows.set_low(&low.low(if band.frame < layout.frame { view.bins - 2 * stretch } else { view.bins }));
    }
    Separation { rows: interpolated(&rows, BLOCK_LENGTHS / known), references: references.to_vec() }
}

/// The bins in half of `hz`: each pool overlaps its neighbours.
pub fn pool(band: Layout, hz: f32, stretch: usize) -> usize {
    ((hz / 2.0 / band.bin_hz) as usize * stretch).max(1)
}

/// The `blocks` under a window of `stretch` short frames.
pub fn view(band: Layout, blocks: &[&Block], stretch: usize) -> Spectrogram {
    let budget = if band.channels == 2 { PAIR_BUDGET } else { ARRAY_BUDGET };
    let overlap = if band.channels * blocks.len() * band.frame > budget { 1 } else { 2 };
    Spectrogram::new(band, blocks, stretch, overlap * FRAMES / stretch)
}

/// Improves `unmixing` by an iteration for each of `pools_hz`, the bandwidth that shares a variance.
pub fn sharpen(view: &Spectrogram, unmixing: &mut Matrices, references: &[usize], pools_hz: &[f32]) {
    let stretch = (view.bins - 1) / (view.layout.frame / 2);
    for &hz in pools_hz {
        let variances = view.powers(unmixing, pool(view.layout, hz, stretch));
        project(view, unmixing, variances, 2, references);
    }
}

/// One over the root of each power.
pub fn inverse_root(powers: &[Complex]) -> Vec<Complex> {
    powers.iter().map(|power| power.re.max(1e-20).sqrt().recip().into()).collect()
}

/// The same filter over `factor` times as many bins.
pub fn interpolated(short: &Matrices, factor: usize) -> Matrices {
    let size = 2 * (short.bins - 1);
    let mut long = Matrices::zeros(short.rows, short.columns, size * factor / 2 + 1);
    let (mut frame, mut block) = (Fft::new(size), Fft::new(size * factor));
    let weights: Vec<f32> = (0..size / 2).map(|lag| taper(2.0 * lag as f32 / size as f32) / size as f32).collect();
    for (to, from) in long.entries_mut().zip(short.entries()) {
        let taps = frame.inverse_of(from);
        block.signal.fill(0.0);
        spectrum::add_product(&mut block.signal, taps, &weights);
        let future = block.signal.iter_mut().rev().zip(taps.iter().rev());
        future.zip(&weights[1..]).for_each(|((to, tap), weight)| *to = tap * weight);
        block.forward_into(to);
    }
    long
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, in_turns, isolation},
        measure::Room,
    };

    #[test]
    fn long_windows_part_talkers_better_than_the_beamformers_that_they_start_from() {
        let scene = in_turns(&Room::around_a_table(2, 2), &[0, 1, 0, 1]);
        let heard = Heard::new(&scene);
        let classes = heard.mixture(&[0, 1, 0, 1]).classes;
        let talkers = [&classes[0].covariance, &classes[1].covariance];
        let start = isolation(&scene, &interpolated(&beamformers(heard.layout, &talkers, &[0, 1]), BLOCK_LENGTHS));
        let end = isolation(&scene, &fit(heard.layout, &heard.blocks(), &talkers, &[0, 1]).rows);
        let gains = [0, 1].map(|row| end[row] - start[row]);
        assert!(
            start.iter().all(|&db| db > 6.0) && gains[0].min(gains[1]) > 0.0 && gains[0] + gains[1] > 6.0,
            "{start:?} {end:?}"
        );
    }
}
