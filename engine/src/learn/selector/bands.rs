//! Gives each band of the classes to the talker whose delays it has (after Sawada 2007).
//!
//! Who is speaking does not always tell. A voice's hisses come while its low band is quiet, so against a steady clatter
//! the likelihood is as well served if the two trade their high bands.

use crate::{
    learn::{estimators::mixture::Class, statistics::layout::Layout},
    numerics::{
        best_assignment,
        spectrum::{self, Fft, LANES},
    },
};

/// The band that is taken as it is, the top of the last that is looked at, and the width of each, in Hz.
const KEPT_HZ: f32 = 1500.0;
const TOP_HZ: f32 = 8000.0;
const BAND_HZ: f32 = 500.0;
/// The power that leaves little of a correlation but its peak.
const SHARPNESS: f32 = 8.0;
/// The mean gain in coherence at those peaks from which a band changes hands.
const LEAST_GAIN: f32 = 0.15;

/// Works upwards, so that each band is judged by the delays of all below it.
pub fn put_in_order(layout: Layout, classes: &mut [Class]) {
    let groups_in = |hz: f32| layout.groups_below(hz).max(1);
    let (top, width, count, channels) = (groups_in(TOP_HZ), groups_in(BAND_HZ), classes.len(), layout.channels);
    let pairs = if channels == 2 { 1 } else { channels };
    let mut fft = Fft::new((4 * top * LANES).next_power_of_two());
    // For each pair of neighbouring microphones, over every lag.
    let mut correlations = |class: &Class, groups: std::ops::Range<usize>| -> Vec<Vec<f32>> {
        let of_pair = |a: usize| {
            class.covariance.coherence([a, (a + 1) % channels], groups.clone(), &mut fft.spectrum);
            fft.inverse().to_vec()
        };
        (0..pairs).map(of_pair).collect()
    };
    let mut below: Vec<_> = classes.iter().map(|class| correlations(class, 0..groups_in(KEPT_HZ))).collect();
    for first in (groups_in(KEPT_HZ)..top).step_by(width) {
        let groups = first..top.min(first + width);
        let bands: Vec<_> = classes.iter().map(|class| correlations(class, groups.clone())).collect();
        let peaks: Vec<Vec<_>> = below.iter().map(|pairs| pairs.iter().map(|lags| peak(lags)).collect()).collect();
        let fit = |class: usize, band: usize| {
            let sum: f32 = peaks[class].iter().zip(&bands[band]).map(|(peak, lags)| spectrum::dot(peak, lags)).sum();
            sum / (2 * pairs * groups.len() * LANES) as f32
        };
        let order = best_assignment(count, count, |class, band| {
            f64::from(fit(class, band) + if class == band { LEAST_GAIN } else { 0.0 })
        });
        for (below, &band) in below.iter_mut().zip(&order) {
            below.iter_mut().zip(&bands[band]).for_each(|(sum, lags)| spectrum::add_scaled(sum, 1.0, lags));
        }
        if !order.is_sorted() {
            let before = classes.to_vec();
            classes.iter_mut().zip(order).for_each(|(class, from)| class.take_band(&before[from], groups.clone()));
        }
    }
}

/// Weights that add up to one.
fn peak(correlation: &[f32]) -> Vec<f32> {
    let top = correlation.iter().copied().fold(1e-9, f32::max);
    let mut weights: Vec<f32> = correlation.iter().map(|value| (value / top).max(0.0).powi(SHARPNESS as i32)).collect();
    let scale = (spectrum::sum(&weights) + 1e-9).recip();
    weights.iter_mut().for_each(|weight| *weight *= scale);
    weights
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{Heard, in_turns},
        measure::Room,
    };

    #[test]
    fn a_high_band_that_was_traded_goes_back_and_nothing_else_moves() {
        let heard = Heard::new(&in_turns(&Room::around_a_table(2, 2), &[0, 1]));
        let right = heard.mixture(&[0, 1]).classes;
        let mut classes = right.clone();
        (0..2).for_each(|class| classes[class].take_band(&right[1 - class], 20..28));
        assert!(classes[0].covariance != right[0].covariance);
        put_in_order(heard.layout, &mut classes);
        assert!(classes.iter().zip(&right).all(|(found, right)| found.covariance == right.covariance));
    }
}
