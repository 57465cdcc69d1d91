//! Gives each part of the sound to the voice that it belongs to.
//!
//! Where one voice is alone in a band, as a low one is below the other's pitch, any measure of independence is best
//! served by splitting it between two outputs. The misplaced part gives itself away: it rises and falls with that voice,
//! and not with the voice of its own output.
//!
//! With more microphones than sources, the late echoes of each voice also end up in no output. They are shared out.

use super::natural_gradient::{BLOCKS_PER_TASK, Evidence};
use crate::{
    learn::{
        paths::{Separation, limit_lags},
        statistics::{
            blocks::{Block, Framer},
            layout::{Layout, gathered, stretched},
        },
    },
    numerics::{
        Matrices, greatest,
        spectrum::{self, vectorised},
    },
};

/// The top of the band in which echoes are shared out, in Hz, and how far their filter reaches, as a share of a block.
const ECHOES_HZ: f32 = 4000.0;
const ECHOES_SPAN: f32 = 0.45;
/// The top of the band in which misplaced parts are sought, in Hz. Higher up, hisses would be taken for them.
const MISPLACED_HZ: f32 = 2000.0;
/// The top of the band whose loudness stands for a voice, in Hz.
const VOICE_HZ: f32 = 1000.0;
/// The lead in correlation with another voice from which a bin begins to move to it, and at which all of it has.
const LEADS: (f32, f32) = (0.01, 0.06);
/// How far the same lead may lag in power. A soft talker's rare peaks, amid a loud one's leak, are not misplaced.
const POWER_LAG: f32 = 0.03;

/// The unmixing of `model`, with each part moved to its owner's output.
pub fn attributed(evidence: &Evidence, model: &Separation) -> Matrices {
    let mut rows = model.rows.clone();
    if model.sources() > 1 {
        rows.add(1.0, &misplaced(evidence, model));
        if model.sources() < evidence.layout.channels {
            rows.add(1.0, &echoes(evidence, model));
        }
    }
    rows
}

/// What each row needs to have its part of what no output explains at its microphone: its share of the power there.
fn echoes(evidence: &Evidence, model: &Separation) -> Matrices {
    let band = evidence.layout.below(ECHOES_HZ);
    let unmixing = model.rows.low(band.bins());
    let paths = evidence.paths(&unmixing);
    let mut rests = paths.rests(&unmixing, &model.references);
    for (source, &reference) in model.references.iter().enumerate() {
        let powers: Vec<Vec<f32>> = (0..model.sources()).map(|k| gathered(paths.powers(k, reference))).collect();
        let share = |bin: usize| powers[source][bin] / powers.iter().map(|powers| powers[bin]).sum::<f32>();
        rests.scale_row(source, &stretched(&(0..band.frame_bins()).map(share).collect::<Vec<f32>>()));
    }
    limit_lags(band, &mut rests, ECHOES_SPAN);
    rests
}

/// What each row needs to lose the parts of other voices, and to gain its own from the other rows.
fn misplaced(evidence: &Evidence, model: &Separation) -> Matrices {
    let (band, sources) = (evidence.layout.below(MISPLACED_HZ), model.sources());
    let unmixing = model.rows.low(band.bins());
    let paths = evidence.paths(&unmixing);
    let loudness = loudness(band, evidence.blocks, &unmixing);
    let voices: Vec<Vec<f32>> = loudness.iter().map(|frames| voice(band, frames)).collect();
    let mut moves = Matrices::zeros(sources, sources, band.bins());
    for (output, frames) in loudness.iter().enumerate() {
        let powers: Vec<f32> = frames.iter().map(|root| (root * root).powi(2)).collect();
        let [correlations, of_powers] = [frames, &powers].map(|frames| correlations(band, frames, &voices));
        let mut parts = vec![vec![0.0; band.frame_bins()]; sources];
        // The last bin stays, so that the filter has no step at the top of the band.
        for bin in 0..band.frame_bins() - 1 {
            let with_each: Vec<f32> = correlations.iter().map(|voice| voice[bin]).collect();
            let owner = greatest(&with_each);
            let lead =
                (with_each[owner] - with_each[output]).min(of_powers[owner][bin] - of_powers[output][bin] + POWER_LAG);
            parts[owner][bin] = ((lead - LEADS.0) / (LEADS.1 - LEADS.0)).clamp(0.0, 1.0);
        }
        for (owner, part) in parts.iter().enumerate() {
            let (shares, path) = (stretched(part), paths.adjoint.entry(output, model.references[owner]));
            spectrum::add_cross(moves.entry_mut(owner, output), &shares, path);
            spectrum::add_scaled(moves.entry_mut(output, output), -1.0, &shares);
        }
    }
    moves.times(&unmixing)
}

/// By output, frame and short bin, the root of the magnitude. That keeps one loud band from standing for a voice.
fn loudness(band: Layout, blocks: &[&Block], unmixing: &Matrices) -> Vec<Vec<f32>> {
    let of_row = |row| {
        let parts = band.map(blocks.chunks(BLOCKS_PER_TASK).collect(), |blocks: &[&Block]| {
            let mut framer = Framer::new(band);
            let mut frames = framer.buffer();
            let mut loudness = vec![0.0; blocks.len() * frames.len()];
            for (block, loudness) in blocks.iter().zip(loudness.chunks_exact_mut(frames.len())) {
                framer.filtered(unmixing, row, block, &mut frames);
                vectorised! { loudness.iter_mut().zip(&frames).for_each(|(to, from)| *to = from.norm_sqr().sqrt().sqrt()) }
            }
            loudness
        });
        parts.concat()
    };
    (0..unmixing.rows).map(of_row).collect()
}

/// An output's loudness in each of its `frames`, with zero mean and unit length.
fn voice(band: Layout, frames: &[f32]) -> Vec<f32> {
    let low = band.below(VOICE_HZ).frame_bins();
    spectrum::standardised(frames.chunks_exact(band.frame_bins()).map(|frame| spectrum::sum(&frame[..low])).collect())
}

/// By voice and short bin, the correlation over time of that bin of an output's `frames` with the voice.
fn correlations(band: Layout, frames: &[f32], voices: &[Vec<f32>]) -> Vec<Vec<f32>> {
    let frames = frames.chunks_exact(band.frame_bins());
    let (mut sums, mut squares) = (vec![0.0; band.frame_bins()], vec![0.0; band.frame_bins()]);
    for frame in frames.clone() {
        spectrum::add_scaled(&mut sums, 1.0, frame);
        spectrum::add_product(&mut squares, frame, frame);
    }
    let scale = |(sum, square): (&f32, f32)| (square - sum * sum / frames.len() as f32).max(1e-20).sqrt().recip();
    let scales: Vec<f32> = sums.iter().zip(squares).map(scale).collect();
    let with = |voice: &Vec<f32>| {
        let mut correlations = vec![0.0; band.frame_bins()];
        frames.clone().zip(voice).for_each(|(frame, &level)| spectrum::add_scaled(&mut correlations, level, frame));
        spectrum::multiply(&mut correlations, &scales);
        spectrum::smooth(&mut correlations, 2);
        correlations
    };
    voices.iter().map(with).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::{
        estimators::iva,
        fixtures::rooms::{Heard, at_desks, in_turns, isolation},
        statistics::blocks,
    };

    #[test]
    fn a_band_on_the_wrong_output_goes_back_to_its_voice() {
        let scene = in_turns(&at_desks(2), &[0, 1, 0, 1]);
        let heard = Heard::new(&scene);
        let (layout, blocks, classes) = (heard.layout, &heard.blocks(), heard.mixture(&[0, 1, 0, 1]).classes);
        let mut model = iva::fit(layout, blocks, &[&classes[0].covariance, &classes[1].covariance], &[0, 1]);
        let right = model.rows.clone();
        for (row, channel) in [(0, 0), (0, 1), (1, 0), (1, 1)] {
            model.rows.entry_mut(row, channel)[1200..1600].copy_from_slice(&right.entry(1 - row, channel)[1200..1600]);
        }
        let covariance = &blocks::covariance(layout.bins(), blocks.iter().map(|&block| (block, 1.0)));
        let rows = attributed(&Evidence { layout, blocks, covariance }, &model);
        let [before, after] = [&model.rows, &rows].map(|rows| isolation(&scene, rows).iter().sum::<f32>() / 2.0);
        assert!(after > before + 5.0, "from {before} dB to {after}");
    }
}
