//! The direction of a talker, from their spatial covariance, which holds no other talker's sound.
//!
//! In each band, the coherence γ between the microphones is fitted, by least squares, with a share a of a plane wave's,
//! s, and the rest a diffuse field's, g: γ − g ≈ a (s − g). The direction is the one whose wave explains most. Without
//! g, reverberation would draw every talker towards the side from which all microphones are reached at once.

use std::f32::consts::TAU;

use crate::{
    config::{Direction, Geometry, geometry::unit_vector},
    learn::statistics::layout::Layout,
    numerics::{
        Covariances, SPEED_OF_SOUND, pairs,
        spectrum::{Complex, LANES},
    },
};

/// The bands that are fitted. They reach up to where the array is so many wavelengths across, or to the top of a voice.
const BANDS: usize = 48;
const WAVELENGTHS: f32 = 3.0;
/// The spacing of the first search in degrees, which is half the width of the highest band's lobe, and its elevations.
const GRID_DEG: usize = 10;
const ELEVATIONS_DEG: [f32; 9] = [0.0, 15.0, 30.0, 45.0, 65.0, -15.0, -30.0, -45.0, -65.0];
/// How often the spacing is then halved around the best direction.
const HALVINGS: i32 = 6;
/// The least part of the departure from a diffuse field that the wave must explain.
const LEAST_EXPLAINED: f32 = 0.05;

/// None if the sound comes from no one direction, or fewer than two channels are `used`.
pub fn locate(layout: Layout, geometry: &Geometry, covariance: &Covariances, used: &[bool]) -> Option<Direction> {
    let field = Field::new(layout, geometry, covariance, used);
    let elevations = if geometry.tells_elevation() { &ELEVATIONS_DEG[..] } else { &[0.0] };
    let best = |candidates: Vec<[f32; 2]>| {
        candidates.into_iter().map(|angles| (angles, field.explained(angles))).max_by(|a, b| a.1.total_cmp(&b.1))
    };
    let azimuths = (0..360).step_by(GRID_DEG);
    let mut found = best(azimuths.flat_map(|a| elevations.iter().map(move |&e| [a as f32, e])).collect())?;
    for halving in 1..=HALVINGS {
        let ([azimuth, elevation], step) = (found.0, GRID_DEG as f32 / 2f32.powi(halving));
        let tilts = if geometry.tells_elevation() { &[-1.0, 0.0, 1.0][..] } else { &[0.0] };
        let around = |turn: f32| tilts.iter().map(move |tilt| [azimuth + turn * step, elevation + 1.5 * tilt * step]);
        found = best([-1.0, 0.0, 1.0].into_iter().flat_map(around).collect())?;
    }
    let whole: f32 = field.bands.iter().map(|(_, departure)| departure.norm_sqr()).sum();
    (found.1 > LEAST_EXPLAINED * whole).then(|| geometry.direction(found.0))
}

struct Field<'a> {
    geometry: &'a Geometry,
    pairs: Vec<(usize, usize)>,
    /// By band and pair, g and γ − g.
    bands: Vec<(f32, Complex)>,
    /// The wave numbers of the middle of the first band, and from one band to the next, in radians per metre.
    first: f32,
    step: f32,
}

impl<'a> Field<'a> {
    fn new(layout: Layout, geometry: &'a Geometry, covariance: &Covariances, used: &[bool]) -> Self {
        let (positions, size) = (geometry.positions(), covariance.size);
        let pairs: Vec<_> = pairs(size).filter(|&(a, b)| used[a] && used[b]).collect();
        let top_hz = WAVELENGTHS * SPEED_OF_SOUND as f32 / geometry.aperture();
        let bins = ((top_hz / layout.bin_hz) as usize).min(layout.voice_groups() * LANES);
        let (width, per_bin) = ((bins / BANDS).max(1), TAU * layout.bin_hz / SPEED_OF_SOUND as f32);
        let (first, step) = (per_bin * (width - 1) as f32 / 2.0, per_bin * width as f32);

        let coherences = |&(a, b): &(usize, usize)| {
            let mut values = vec![Complex::ZERO; bins.next_multiple_of(LANES)];
            covariance.coherence([a, b], 0..bins.div_ceil(LANES), &mut values);
            values
        };
        let (coherences, mut bands): (Vec<_>, _) = (pairs.iter().map(coherences).collect(), Vec::new());
        for band in 0..bins / width {
            bands.extend(pairs.iter().zip(&coherences).map(|(&(a, b), coherences)| {
                let angle = (first + step * band as f32) * (positions[a] - positions[b]).norm() + 1e-6;
                let (diffuse, sum) = (angle.sin() / angle, coherences[band * width..][..width].iter().sum::<Complex>());
                // The lowest band holds rumble, and no direction.
                (diffuse, if band == 0 { Complex::ZERO } else { sum / width as f32 - diffuse })
            }));
        }
        Self { geometry, pairs, bands, first, step }
    }

    /// By how much a wave from this azimuth and elevation lowers the squared error.
    fn explained(&self, angles: [f32; 2]) -> f32 {
        let towards = unit_vector(angles);
        let leads = self.geometry.positions().iter().map(|position| position.dot(&towards));
        let mut waves: Vec<_> = leads.map(|lead| [self.first, self.step].map(|k| Complex::cis(k * lead))).collect();
        let mut explained = 0.0;
        for band in self.bands.chunks_exact(self.pairs.len().max(1)) {
            let (mut product, mut energy) = (0.0, 1e-12);
            for (&(a, b), (diffuse, departure)) in self.pairs.iter().zip(band) {
                let model = waves[a][0] * waves[b][0].conj() - diffuse;
                product += (model * departure.conj()).re;
                energy += model.norm_sqr();
            }
            let share = (product / energy).clamp(0.0, 1.0);
            explained += share * (2.0 * product - share * energy);
            waves.iter_mut().for_each(|[wave, turn]| *wave *= *turn);
        }
        explained
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, geometry_of, in_turns},
        measure::Room,
    };

    #[test]
    fn talkers_round_a_table_are_found_also_without_one_microphone_and_not_with_one_alone() {
        let room = Room::around_a_table(3, 4);
        let (heard, geometry) = (Heard::new(&in_turns(&room, &[0, 1, 2])), geometry_of(&room));
        for (class, azimuth_deg) in heard.mixture(&[0, 1, 2]).classes.iter().zip([28.6, 148.6, 268.6]) {
            let found = |used: [bool; 4]| locate(heard.layout, &geometry, &class.covariance, &used);
            for direction in [[true; 4], [true, false, true, true]].map(|used| found(used).unwrap()) {
                assert!((direction.azimuth_deg - azimuth_deg).abs() < 4.0, "{direction:?}");
                assert!((direction.elevation_deg.unwrap() - 20.6).abs() < 12.0, "{direction:?}");
            }
            assert_eq!(found([true, false, false, false]), None);
        }
    }
}
