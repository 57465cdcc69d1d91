//! Mixtures for the unit tests of the parts that learn gains.

use std::sync::Arc;

use nalgebra::DMatrix;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::statistics::segments::{Segment, Segmenter};
use super::unmixing::Unmixing;
use crate::batch::performance_index;
use crate::measure::{Room, Scene, speech_like};

pub const RATE: u32 = 8000;
/// A mixing matrix, by rows.
pub const PANNED: [f32; 4] = [1.0, 0.6, 0.5, 1.0];

pub fn voices(count: u64, seconds: usize) -> Vec<Vec<f32>> {
    (1..=count).map(|seed| speech_like(seed, RATE, seconds * RATE as usize)).collect()
}

/// Two steady white noises, each an odd `shape` of a uniform variable from −1 to 1.
pub fn noises(seconds: usize, shape: fn(f32) -> f32) -> Vec<Vec<f32>> {
    let mut random = Pcg32::seed_from_u64(0);
    let mut noise = || (0..seconds * RATE as usize).map(|_| 0.05 * shape(random.random_range(-1.0..1.0))).collect();
    vec![noise(), noise()]
}

pub fn mixed(sources: &[Vec<f32>], rows: &[f32]) -> Scene {
    let gains = DMatrix::from_row_slice(rows.len() / sources.len(), sources.len(), rows);
    Scene::mixed(sources, &gains, RATE).with_noise(-70.0, 0)
}

/// Two talkers at two microphones.
pub fn room(seconds: usize) -> Scene {
    Scene::convolved(&voices(2, seconds), &Room::around_a_table(2, 2).responses(RATE), RATE).with_noise(-40.0, 0)
}

pub fn segments(scene: &Scene) -> Vec<Arc<Segment>> {
    let segmenter = Segmenter::new(scene.channels, scene.rate);
    let blocks = scene.mixture.chunks_exact(segmenter.frames() * scene.channels).enumerate();
    blocks.map(|(index, block)| Arc::new(segmenter.analyse(index * segmenter.frames(), block))).collect()
}

pub fn inverse_of(mixing: &[f32; 4]) -> Unmixing {
    Unmixing::from_rows(DMatrix::from_row_slice(2, 2, mixing).map(f64::from).try_inverse().unwrap()).unwrap()
}

/// Zero if `unmixing` undoes `mixing`, in any order and at any scale.
pub fn index_of(unmixing: &Unmixing, mixing: &[f32; 4]) -> f64 {
    performance_index(&(&unmixing.rows * DMatrix::from_row_slice(2, 2, mixing).map(f64::from)))
}
