//! The outer products x xᴴ of a few frames at once, in one group of bins. Each entry of a matrix that they meet is then
//! read once for all of them, and their sums do not wait for each other.

use std::array::from_fn;

use super::lanes::{Lanes, Phasors};

/// The frames that are taken at once.
pub(crate) const TILE: usize = 4;

/// A value for each frame.
pub(crate) type Tile = [Lanes; TILE];

/// By entry, in the packing of [`hermitian`](super::hermitian).
pub(crate) struct Outers(Vec<Tile>);

impl Outers {
    pub fn new(size: usize) -> Self {
        Self(vec![[Lanes::ZERO; TILE]; size * size])
    }

    /// Takes each frame's vector.
    #[inline(always)]
    pub fn load(&mut self, vectors: [&[Phasors]; TILE]) {
        let size = vectors[0].len();
        let entries = &mut self.0[..size * size];
        for (frame, x) in vectors.into_iter().enumerate() {
            let x = &x[..size];
            for i in 0..size {
                let first = x[i];
                entries[i * size + i][frame] = first.power();
                for j in i + 1..size {
                    let cross = first.cross(x[j]);
                    (entries[i * size + j][frame], entries[j * size + i][frame]) = (cross.re, cross.im);
                }
            }
        }
    }

    /// The [`dot`](super::hermitian::dot) of each with `matrix`.
    #[inline(always)]
    pub fn dots(&self, matrix: &[Lanes]) -> Tile {
        let [mut a, mut b, mut c, mut d] = [Lanes::ZERO; TILE];
        for (&value, outers) in matrix.iter().zip(&self.0[..matrix.len()]) {
            (a, b, c, d) = (a + value * outers[0], b + value * outers[1], c + value * outers[2], d + value * outers[3]);
        }
        [a, b, c, d]
    }

    /// sum += Σ weight x xᴴ
    #[inline(always)]
    pub fn add_to(&self, sum: &mut [Lanes], weights: Tile) {
        for (index, sum) in sum.iter_mut().enumerate() {
            *sum += self.weighted(index, weights);
        }
    }

    /// One entry of Σ weight x xᴴ.
    #[inline(always)]
    pub fn weighted(&self, entry: usize, weights: Tile) -> Lanes {
        let outers = &self.0[entry];
        (outers[0] * weights[0] + outers[1] * weights[1]) + (outers[2] * weights[2] + outers[3] * weights[3])
    }
}

/// `items` in tiles, each with how many of them it holds. The last is filled up with its last item.
pub(crate) fn tiles<T: Copy>(items: &[T]) -> Vec<([T; TILE], usize)> {
    items.chunks(TILE).map(|tile| (from_fn(|index| tile[index.min(tile.len() - 1)]), tile.len())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::hermitian;

    #[test]
    fn a_tile_gives_what_its_frames_give_one_by_one() {
        let wave = |seed: usize| Lanes(from_fn(|lane| ((seed * 16 + lane).pow(2) as f32).sin()));
        let vector =
            |frame: usize| (0..3).map(|m| Phasors { re: wave(frame * 6 + m), im: wave(frame * 6 + m + 3) }).collect();
        let (vectors, weights): ([Vec<Phasors>; TILE], Tile) = (from_fn(vector), from_fn(|frame| wave(30 + frame)));
        let (matrix, mut outers): (Vec<Lanes>, _) = ((40..49).map(wave).collect(), Outers::new(3));
        outers.load(vectors.each_ref().map(Vec::as_slice));
        let (mut sum, mut outer) = (vec![Lanes::ZERO; 9], vec![Lanes::ZERO; 9]);
        outers.add_to(&mut sum, weights);
        let is_nought = |lanes: &Lanes| lanes.0.iter().all(|value| value.abs() < 1e-5);
        for (frame, vector) in vectors.iter().enumerate() {
            hermitian::outer(vector, &mut outer);
            assert!(is_nought(&(outers.dots(&matrix)[frame] - hermitian::dot(&matrix, &outer))));
            hermitian::add_scaled(&mut sum, -weights[frame], &outer);
        }
        assert!(sum.iter().all(is_nought));
        assert_eq!(tiles(&[1, 2, 3, 4, 5, 6]), [([1, 2, 3, 4], 4), ([5, 6, 6, 6], 2)]);
    }
}
