//! Tells whether the outputs of a blind unmixing are different sources, or parts of one.

use crate::{
    learn::statistics::{
        blocks::{Block, Framer},
        frames::Frame,
        layout::{FRAMES, Layout},
    },
    numerics::{
        Matrices,
        lanes::{self, Lanes},
        pairs,
        spectrum::{self, vectorised},
    },
};

/// Below this frequency, in Hz, lie rumble and hum, which small arrays cannot resolve.
const LOWEST_HZ: f32 = 100.0;
/// The top of the band whose loudness stands for a voice, in Hz.
const VOICE_HZ: f32 = 1000.0;
/// The share of a sound's power that its echo may have in the next frame: a reverberation time of 1 s.
const ECHO_DECAY: f32 = 0.4;
/// How much stronger than the others and their echoes an output is when it is alone: 6 dB.
const ALONE_RATIO: f32 = 4.0;

/// The share of the energy, in dB, that the weaker of two sources must have to itself. One talker, split in two,
/// is mostly below −24 dB, and a second talker 12 dB softer than the first is above −17 dB.
const SECOND_SOURCE_DB: f32 = -21.0;
/// The same for further sources, which have less to themselves.
const FURTHER_SOURCE_DB: f32 = -26.0;
/// The correlation of loudness from which two outputs are one voice. Its parts give 0.8 or more, and two talkers
/// mostly under 0.55.
const ONE_VOICE_LIKENESS: f32 = 0.7;
/// Talkers that a room makes hard to part come to 0.8 too, but with more to themselves than parts of one voice have.
const CLEAR_SHARE_DB: f32 = -18.0;
const CLEAR_LIKENESS: f32 = 0.85;

/// The power of each output of an unmixing in short frames.
pub struct Outputs {
    band: Layout,
    /// How far each bin stands out from the steady noise, which is no source.
    votes: Vec<f32>,
    /// By output, then block, frame and bin.
    powers: Vec<Vec<f32>>,
}

impl Outputs {
    pub fn new(band: Layout, unmixing: &Matrices, blocks: &[&Block], frames: &[Frame]) -> Self {
        let mut votes = vec![0.0; blocks.len() * FRAMES * band.frame_bins()];
        let numbers = blocks.iter().flat_map(|block| block.number * FRAMES..(block.number + 1) * FRAMES);
        for (number, votes) in numbers.zip(votes.chunks_exact_mut(band.frame_bins())) {
            if let Ok(index) = frames.binary_search_by_key(&number, |frame| frame.number) {
                spectrum::add_scaled(votes, 1.0, lanes::flat(&frames[index].votes));
            }
        }
        let of_row = |row| {
            let mut framer = Framer::new(band);
            let mut frames = framer.buffer();
            let mut powers = vec![0.0; blocks.len() * frames.len()];
            for (block, powers) in blocks.iter().zip(powers.chunks_exact_mut(frames.len())) {
                framer.filtered(unmixing, row, block, &mut frames);
                spectrum::power(powers, &frames);
                spectrum::smooth(powers, 2);
            }
            powers
        };
        Self { band, votes, powers: band.map((0..unmixing.rows).collect(), of_row) }
    }

    pub fn count(&self) -> usize {
        self.powers.len()
    }

    /// Whether the weakest has enough of the energy to itself, and none rises and falls with another.
    pub fn are_sources(&self) -> bool {
        let share_db = 10.0 * self.weakest_share().log10();
        let least_db = if self.powers.len() == 2 { SECOND_SOURCE_DB } else { FURTHER_SOURCE_DB };
        let most_likeness = if share_db > CLEAR_SHARE_DB { CLEAR_LIKENESS } else { ONE_VOICE_LIKENESS };
        share_db > least_db && self.greatest_likeness() < most_likeness
    }

    /// By short bin, the energy that `output` has while all others, and their echoes, are far weaker.
    fn alone(&self, output: usize) -> Vec<f32> {
        let (bins, mut others) = (self.band.frame_bins(), vec![0.0; self.powers[0].len()]);
        let rest = self.powers.iter().enumerate().filter(|&(row, _)| row != output);
        rest.for_each(|(_, row)| spectrum::add_scaled(&mut others, 1.0, row));
        let (mut echo, mut alone) = (vec![0.0f32; bins], vec![0.0; bins]);
        for (index, (own, others)) in self.powers[output].chunks_exact(bins).zip(others.chunks_exact(bins)).enumerate()
        {
            // The first frames may hold echoes of what came before the block.
            let counts = if index % FRAMES < 3 { 0.0 } else { 1.0 };
            let votes = &self.votes[index * bins..];
            vectorised! {
                for ((((alone, echo), &own), &others), &vote) in alone.iter_mut().zip(&mut echo).zip(own).zip(others).zip(votes) {
                    *echo = others.max(*echo * ECHO_DECAY);
                    *alone += if own > ALONE_RATIO * *echo { own * counts * vote * vote } else { 0.0 };
                }
            }
        }
        alone.split_off((LOWEST_HZ / self.band.bin_hz) as usize)
    }

    /// The share of all energy that the weakest source has to itself. Outputs are ranked in each bin, so that one
    /// talker, spread over two outputs by frequency or split from their own echo, does not count twice.
    fn weakest_share(&self) -> f32 {
        let alone: Vec<_> = (0..self.powers.len()).map(|output| self.alone(output)).collect();
        let weakest = (0..alone[0].len()).map(|bin| alone.iter().map(|row| row[bin]).fold(f32::MAX, f32::min).sqrt());
        let all = (0..alone[0].len()).map(|bin| alone.iter().map(|row| row[bin]).sum::<f32>().sqrt());
        (weakest.sum::<f32>() / (all.sum::<f32>() + 1e-20)).powi(2)
    }

    /// The greatest correlation between the loudness of two outputs. Parts of one voice rise and fall together.
    fn greatest_likeness(&self) -> f32 {
        let (bins, low) = (self.band.frame_bins(), self.band.below(VOICE_HZ).frame_bins());
        let loudness = |powers: &Vec<f32>| {
            // Roots of magnitudes keep one loud band from standing for a voice.
            let roots = |frame: &[f32]| frame[..low].iter().map(|power| power.sqrt().sqrt()).sum();
            spectrum::standardised(powers.chunks_exact(bins).map(roots).collect())
        };
        let voices: Vec<_> = self.powers.iter().map(loudness).collect();
        pairs(voices.len()).map(|(a, b)| spectrum::dot(&voices[a], &voices[b])).fold(-1.0, f32::max)
    }

    /// By group of bins, the part of the frame at `index` that belongs to `output`.
    pub fn mask(&self, output: usize, index: usize) -> Vec<Lanes> {
        let bins = self.band.frame_bins();
        let square = |row: &Vec<f32>, group: usize| {
            let powers = Lanes(row[index * bins..][..bins].as_chunks().0[group]);
            powers * powers
        };
        let share = |group| {
            square(&self.powers[output], group)
                / self.powers.iter().fold(Lanes::splat(1e-30), |sum, row| sum + square(row, group))
        };
        (0..bins / spectrum::LANES).map(share).collect()
    }
}
