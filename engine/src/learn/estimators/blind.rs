//! Independent vector analysis from nothing, in the low band. It finds talkers who are never heard alone.

use super::{
    align,
    iva::{self, interpolated, inverse_root, pool},
    projection::project,
};
use crate::{
    learn::{
        paths::Paths,
        statistics::{
            blocks::Block,
            layout::{BLOCK_LENGTHS, FRAMES, Layout},
            spectrogram::{ALL_BINS, Spectrogram},
        },
    },
    numerics::{Matrices, greatest},
};

/// The band in which a start is made. Voices are loudest there, and a wider one costs more and orders its bins no better.
pub const BLIND_HZ: f32 = 2000.0;
/// The iterations in short frames with one variance for all bins.
const JOINT_ITERATIONS: usize = 10;
/// Then two rounds of iterations, by the bandwidth in Hz that shares a variance, with the bins put in order after each.
/// A bin on its own is sharper, but may settle in any order.
const ROUNDS_HZ: [&[f32]; 2] = [&[0.0, 0.0, 0.0], &[250.0, 0.0]];
/// Above this frequency, in Hz, an array's fit starts over. In short frames, a bin that one voice rules may have
/// given a second output to that voice's echo in place of the other voice.
const ECHO_PRONE_HZ: f32 = 600.0;

/// Some blocks in short frames, and under a window of `stretch` of those.
pub struct Views {
    short: Spectrogram,
    long: Spectrogram,
    stretch: usize,
}

impl Views {
    pub fn new(band: Layout, blocks: &[&Block]) -> Self {
        let stretch = if blocks.len() >= 5 { 4 } else { 2 };
        Self { short: Spectrogram::new(band, blocks, 1, FRAMES), long: iva::view(band, blocks, stretch), stretch }
    }
}

/// The unmixing of so many `sources`, over a block's bins in the band of the `views`.
pub fn fit(views: &Views, sources: usize) -> Matrices {
    let (view, band, stretch) = (&views.long, views.long.layout, views.stretch);
    let (short, references) = in_short_frames(&views.short, sources);
    let guide = interpolated(&short, stretch);
    let mut unmixing = spread(&view.covariance.unpacked(view.bins), sources);
    let kept = if sources < band.channels { (ECHO_PRONE_HZ / band.bin_hz) as usize * stretch } else { guide.bins };
    unmixing.set_low(&guide.low(kept.min(guide.bins)));
    project(view, &mut unmixing, view.powers(&guide, ALL_BINS), 4, &references);
    iva::sharpen(view, &mut unmixing, &references, &[2000.0, 500.0, 100.0]);
    interpolated(&unmixing, BLOCK_LENGTHS / stretch)
}

fn in_short_frames(view: &Spectrogram, sources: usize) -> (Matrices, Vec<usize>) {
    let (band, mut unmixing) = (view.layout, spread(&view.covariance.unpacked(view.bins), sources));
    for _ in 0..JOINT_ITERATIONS {
        let variances = view.powers(&unmixing, ALL_BINS);
        project(view, &mut unmixing, variances, 1, &[]);
    }
    let images = |unmixing: &Matrices, pool| {
        view.powers(&Paths::new(unmixing, &view.covariance, 1).at_all_microphones(unmixing), pool)
    };
    for round in ROUNDS_HZ {
        for &hz in round {
            let variances = images(&unmixing, pool(band, hz, 1));
            project(view, &mut unmixing, variances, 2, &[]);
        }
        let powers = images(&unmixing, 1);
        align::reorder(&mut unmixing, &powers, band.bin_hz);
    }
    let paths = Paths::new(&unmixing, &view.covariance, 1);
    let references: Vec<usize> = (0..sources).map(|source| greatest(&paths.loudness(source))).collect();
    paths.rescale(&mut unmixing, &references);
    (unmixing, references)
}

/// Starts each output on a microphone of its own, at unit power. Each pick is the one with the most that the picks
/// before it lack, which passes over dead and duplicated channels and spreads the rest over an array.
fn spread(covariance: &Matrices, sources: usize) -> Matrices {
    let channels = covariance.rows;
    let unshared = |channel: usize, pick: Option<usize>| -> f32 {
        let own = covariance.entry(channel, channel).iter();
        let Some(pick) = pick else { return own.map(|own| own.re.sqrt()).sum() };
        let shared = covariance.entry(channel, pick).iter().zip(covariance.entry(pick, pick));
        own.zip(shared).map(|(own, (cross, theirs))| (own.re - cross.norm_sqr() / theirs.re).max(0.0).sqrt()).sum()
    };
    let mut news: Vec<f32> = (0..channels).map(|channel| unshared(channel, None)).collect();
    let mut picks = Vec::new();
    for _ in 0..sources {
        let pick = greatest(&news);
        news.iter_mut().enumerate().for_each(|(channel, new)| *new = new.min(unshared(channel, Some(pick))));
        news[pick] = -1.0;
        picks.push(pick);
    }
    picks.sort_unstable();
    let mut unmixing = Matrices::selection(&picks, channels, covariance.bins);
    for (source, &pick) in picks.iter().enumerate() {
        unmixing.scale_row(source, &inverse_root(covariance.entry(pick, pick)));
    }
    unmixing
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, at_once, isolation},
        measure::Room,
    };

    #[test]
    fn two_talkers_at_once_are_parted_by_a_pair_and_by_an_array() {
        for microphones in [2, 4] {
            let scene = at_once(&Room::around_a_table(2, microphones), 12);
            let heard = Heard::new(&scene);
            let found = isolation(&scene, &fit(&Views::new(heard.layout.below(BLIND_HZ), &heard.blocks()), 2));
            assert!(found.iter().all(|&db| db > 12.0), "{found:?} at {microphones}");
        }
    }
}
