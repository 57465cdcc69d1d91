//! Keeps each track's microphone in the race against its FIR, on sound that the FIR was not fitted to.
//!
//! A FIR gives its talker at the microphone's level, so all that it can change is the rest. If it takes that away, the
//! sum of the magnitudes in short frames falls, and if it adds noise or echoes, the sum rises.

use crate::{
    learn::statistics::{
        blocks::{Block, Framer},
        layout::Layout,
    },
    model::Fir,
    numerics::{Matrices, spectrum},
};

/// Judging looks at the frequencies that carry a voice's energy.
pub const JUDGED_HZ: f32 = 4000.0;

/// The weight of each block in a lead, and the head start of whatever is in use, in dB.
const STEP: f32 = 0.3;
const INCUMBENT_DB: f32 = 0.3;

/// By row of `filter`, by how much it is better on `block` than its microphone in `references`, in dB. Only these `rows`
/// are judged, and the others get zero.
pub fn leads(layout: Layout, filter: &Matrices, rows: &[usize], references: &[usize], block: &Block) -> Vec<f32> {
    let mut framer = Framer::new(layout.below(JUDGED_HZ));
    let mut frames = framer.buffer();
    let (mut leads, magnitudes) = (vec![0.0; filter.rows], |frames: &[_]| spectrum::sum_of_magnitudes(frames) + 1e-20);
    for &row in rows {
        framer.cut(block.spectra.entry(references[row], 0), &mut frames);
        let plain = magnitudes(&frames);
        framer.filtered(filter, row, block, &mut frames);
        leads[row] = (20.0 * (plain / magnitudes(&frames)).log10()).clamp(-6.0, 20.0);
    }
    leads
}

/// A FIR that may be used for some tracks.
pub struct Entrant {
    pub fir: Fir,
    /// Its response up to [`JUDGED_HZ`], without the delay.
    pub response: Matrices,
    /// The tracks for which it has a row.
    pub rows: Vec<usize>,
    /// By track, the microphone that it gives the talker at, if that is known.
    pub references: Option<Vec<usize>>,
}

/// The entrants: one that was loaded, and the latest fit.
pub const LOADED: usize = 0;
pub const LATEST: usize = 1;

pub struct Race {
    layout: Layout,
    pub entrants: [Option<Entrant>; 2],
    /// By track and entrant, by how much it has lately been better than the microphone, in dB.
    leads: Vec<[f32; 2]>,
    /// By track, the entrant in use, or None for the microphone.
    winners: Vec<Option<usize>>,
}

impl Race {
    pub fn new(layout: Layout, loaded: Option<Entrant>) -> Self {
        let winner = |track| loaded.as_ref().filter(|loaded| loaded.rows.contains(&track)).map(|_| LOADED);
        let winners: Vec<_> = (0..layout.tracks).map(winner).collect();
        let leads = winners.iter().map(|winner| [winner.map_or(0.0, |_| 1.0), 0.0]).collect();
        Self { layout, entrants: [loaded, None], leads, winners }
    }

    /// Scores the entrants on a `block` that none of them has seen.
    pub fn judge(&mut self, block: &Block, references: &[usize]) {
        for (index, entrant) in self.entrants.iter().enumerate() {
            let Some(entrant) = entrant else { continue };
            for (track, seen) in
                leads(self.layout, &entrant.response, &entrant.rows, references, block).into_iter().enumerate()
            {
                let lead = &mut self.leads[track][index];
                // A block in which a talker is alone says little of the FIR.
                *lead += STEP * seen.abs().min(1.0) * (seen - *lead);
            }
        }
        for (track, (leads, winner)) in self.leads.iter().zip(&mut self.winners).enumerate() {
            let lead = |entrant: &Option<usize>| {
                entrant.map_or(0.0, |index| leads[index]) + if entrant == winner { INCUMBENT_DB } else { 0.0 }
            };
            let loaded = self.entrants[LOADED].as_ref().filter(|loaded| loaded.rows.contains(&track)).map(|_| LOADED);
            *winner = [loaded, Some(LATEST), None].into_iter().max_by(|a, b| lead(a).total_cmp(&lead(b))).flatten();
        }
        if self.winners.iter().all(|&winner| winner == Some(LATEST)) {
            self.entrants[LOADED] = None;
        }
    }

    /// Whether the FIR that was loaded still has a track.
    pub fn keeps_loaded(&self) -> bool {
        self.winners.contains(&Some(LOADED))
    }

    /// The FIR that has the row for `track`, whose talker is given at the microphone `reference`.
    pub fn winner(&self, track: usize, reference: usize) -> Option<&Fir> {
        let entrant = self.entrants[self.winners[track]?].as_ref()?;
        (entrant.rows.contains(&track) && entrant.references.as_ref().is_none_or(|all| all[track] == reference))
            .then_some(&entrant.fir)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, RATE},
        measure::{Scene, speech_like},
        nalgebra::DMatrix,
    };

    #[test]
    fn each_row_is_used_only_while_it_beats_its_microphone() {
        let voices = [1, 2].map(|seed| speech_like(seed, RATE, 8 * RATE as usize));
        let heard = Heard::new(&Scene::mixed(&voices, &DMatrix::from_row_slice(2, 2, &[1.0, 0.5, 0.5, 1.0]), RATE));
        let entrant = |gains: [f32; 4]| {
            let mut response = Matrices::zeros(2, 2, heard.layout.bins());
            response.entries_mut().zip(gains).for_each(|(entry, gain)| entry.fill((gain / 0.75).into()));
            Some(Entrant { fir: Fir::zeros(2, 2, 1), response, rows: vec![0, 1], references: Some(vec![0, 1]) })
        };
        let mut race = Race::new(heard.layout, None);
        for (gains, expected) in [([1.0, -0.5, 0.5, 1.0], [true, false]), ([1.0, 0.5, -0.5, 1.0], [false, true])] {
            race.entrants[LATEST] = entrant(gains);
            heard.blocks().into_iter().for_each(|block| race.judge(block, &[0, 1]));
            assert_eq!([0, 1].map(|track| race.winner(track, track).is_some()), expected);
        }
        assert!(race.winner(1, 0).is_none(), "it gives the talker at another microphone");
    }
}
