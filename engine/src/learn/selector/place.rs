//! How far apart two classes are.

use crate::{
    learn::{estimators::mixture::Class, statistics::layout::Layout},
    numerics::{
        Covariances, greatest,
        hermitian::{self, TINY},
        lanes::{self, Lanes, Phasors},
        spectrum::vectorised,
    },
};

/// The bins over which a covariance is smoothed. That keeps the direct sound and the early echoes, which a nod hardly
/// changes, and takes away the pattern of the late ones, which it changes altogether.
const REACH: usize = 8;
/// The frequency, in Hz, below which a small array hears all places alike.
const LOWEST_HZ: f32 = 700.0;
/// The loading that keeps a class of a few frames from seeming sharper than it is.
const LOADING: f32 = 0.03;
/// The frames of evidence at which a bin counts for half.
const HALF_MASS: f32 = 2.0;
const POWER_ITERATIONS: usize = 4;

/// Where a class is, in the band of a voice.
pub struct Place {
    covariance: Covariances,
    /// Its summed diagonal, or zero for a channel that is not used.
    levels: Vec<f32>,
    mass: Vec<Lanes>,
}

impl Place {
    pub fn new(layout: Layout, class: &Class, balance: &[f32]) -> Self {
        let (voiced, spacing) = (layout.voice_groups(), REACH / 2);
        let coarse = |fine: Covariances| fine.smoothed(REACH).resampled(spacing as f32, voiced.div_ceil(spacing));
        let covariance = coarse(class.covariance.low(voiced));
        let mut mass = coarse(Covariances { size: 1, values: class.sums.mass[..voiced].to_vec() }).values;
        lanes::flat_mut(&mut mass)
            .iter_mut()
            .take((LOWEST_HZ / layout.bin_hz) as usize / spacing)
            .for_each(|m| *m = 0.0);
        let level =
            |channel: usize| covariance.diagonal(channel).filter(|_| balance[channel] > 0.0).map(Lanes::sum).sum();
        Self { levels: (0..layout.channels).map(level).collect(), covariance, mass }
    }

    /// u uᴴ for the steering vector u, which is the principal eigenvector with the channels in `balance`.
    fn steering(&self, balance: &[f32]) -> Covariances {
        let (channels, mut steering) = (balance.len(), self.covariance.clone().normalised(balance));
        let loudest =
            greatest(&self.levels.iter().zip(balance).map(|(level, weight)| level * weight).collect::<Vec<_>>());
        let (mut vector, mut weighted) = (vec![Phasors::ZERO; channels], vec![Phasors::ZERO; channels]);
        vectorised! {
            for matrix in steering.values.chunks_exact_mut(channels * channels) {
                weighted.fill(Phasors::ZERO);
                weighted[loudest].re = Lanes::splat(balance[loudest].sqrt());
                for _ in 0..POWER_ITERATIONS {
                    for (row, value) in vector.iter_mut().enumerate() {
                        *value = hermitian::row_times(matrix, row, &weighted);
                    }
                    for ((to, from), &weight) in weighted.iter_mut().zip(&vector).zip(balance) {
                        *to = from.scaled(weight);
                    }
                }
                hermitian::outer(&vector, matrix);
            }
        }
        steering.normalised(balance)
    }

    /// How badly each explains the other's steering vector, against its own, in bits: the lesser of the two. It is
    /// near zero for a talker and their own echoes, since the echoes' covariance is broad.
    pub fn distance(&self, other: &Self) -> f32 {
        // Under this balance the two together are as loud at each microphone, whatever its gain.
        let weight = |(a, b): (&f32, &f32)| if *a > 0.0 { (a.sqrt() * b.sqrt() + TINY).recip() } else { 0.0 };
        let balance: Vec<f32> = self.levels.iter().zip(&other.levels).map(weight).collect();
        let misfit = |judge: &Self, own: &Covariances, foreign: &Covariances| {
            let forms = judge.covariance.clone().loaded(LOADING, &balance).precisions(self.mass.len(), &balance).forms;
            let (mut sum, mut total) = (Lanes::ZERO, Lanes::splat(TINY));
            vectorised! {
                for group in 0..self.mass.len() {
                    let bits = |of: &Covariances| hermitian::dot(forms.group(group), of.group(group)).max(TINY).log2();
                    let mass = self.mass[group].min(other.mass[group]);
                    let weight = mass / (mass + HALF_MASS);
                    (sum, total) = (sum + (bits(foreign) - bits(own)) * weight, total + weight);
                }
            }
            sum.sum() / total.sum()
        };
        let (mine, theirs) = (self.steering(&balance), other.steering(&balance));
        misfit(self, &mine, &theirs).min(misfit(other, &theirs, &mine))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, in_turns},
        measure::Room,
    };

    #[test]
    fn two_turns_of_one_talker_are_far_nearer_than_two_talkers_at_any_gain() {
        let distances = [1.0, 0.03].map(|gain| {
            let mut scene = in_turns(&Room::around_a_table(2, 2), &[0, 1, 0]);
            scene.mixture.iter_mut().step_by(2).for_each(|sample| *sample *= gain);
            let heard = Heard::new(&scene);
            let classes = heard.mixture(&[0, 1, 2]).classes;
            let places = [0, 1, 2].map(|class| Place::new(heard.layout, &classes[class], &heard.noise.balance));
            [places[0].distance(&places[1]), places[0].distance(&places[2])]
        });
        let [[other, same], [turned, _]] = distances;
        assert!(other > 5.0 * same && (turned / other - 1.0).abs() < 0.05, "{distances:?}");
    }
}
