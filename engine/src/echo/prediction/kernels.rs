//! The inner loop of the normal equations, with sixteen bins in the lanes.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use fearless_simd_macros::simd;

use crate::numerics::lanes::Phasors;

/// sums\[j\] = Σ_t factors\[t\] · rows\[t · stride + j\]
pub fn combine_rows(factors: &[Phasors], rows: &[Phasors], stride: usize, sums: &mut [Phasors]) {
    dispatch!(Level::new(), simd => combine_rows_with(simd, factors, rows, stride, sums));
}

#[simd]
fn combine_rows_with<S: Simd>(simd: S, factors: &[Phasors], rows: &[Phasors], stride: usize, sums: &mut [Phasors]) {
    let mut first = 0;
    while first < sums.len() {
        let (rows, sums) = (&rows[first..], &mut sums[first..]);
        first += match sums.len() {
            1 => columns::<S, 1>(simd, factors, rows, stride, sums),
            2 => columns::<S, 2>(simd, factors, rows, stride, sums),
            3 | 5 | 6 => columns::<S, 3>(simd, factors, rows, stride, sums),
            _ => columns::<S, 4>(simd, factors, rows, stride, sums),
        };
    }
}

/// The first `N` of the sums, which stay in registers meanwhile.
#[inline(always)]
fn columns<S: Simd, const N: usize>(
    simd: S,
    factors: &[Phasors],
    rows: &[Phasors],
    stride: usize,
    sums: &mut [Phasors],
) -> usize {
    let (mut re, mut im) = ([f32x16::splat(simd, 0.0); N], [f32x16::splat(simd, 0.0); N]);
    for (index, factor) in factors.iter().enumerate() {
        let (a_re, a_im) = (f32x16::from_slice(simd, &factor.re.0), f32x16::from_slice(simd, &factor.im.0));
        let (row, negated) = (&rows[index * stride..][..N], -a_im);
        for j in 0..N {
            let (b_re, b_im) = (f32x16::from_slice(simd, &row[j].re.0), f32x16::from_slice(simd, &row[j].im.0));
            re[j] = negated.mul_add(b_im, a_re.mul_add(b_re, re[j]));
            im[j] = a_im.mul_add(b_re, a_re.mul_add(b_im, im[j]));
        }
    }
    for j in 0..N {
        re[j].store_slice(&mut sums[j].re.0);
        im[j].store_slice(&mut sums[j].im.0);
    }
    N
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::numerics::lanes::Lanes;

    #[test]
    fn rows_combine_as_the_equation_reads() {
        let lanes = |seed: usize| Lanes(std::array::from_fn(|lane| ((seed * 16 + lane).pow(2) as f32).sin()));
        let values: Vec<_> = (0..40).map(|i| Phasors { re: lanes(2 * i), im: lanes(2 * i + 1) }).collect();
        let (factors, rows) = values.split_at(7);
        for (level, count) in [Level::new(), Level::baseline()].into_iter().flat_map(|l| (0..12).map(move |n| (l, n))) {
            let mut sums = vec![values[0]; count];
            dispatch!(level, simd => combine_rows_with(simd, factors, rows, 3, &mut sums));
            for (j, &sum) in sums.iter().enumerate() {
                let plain = (0..7).fold(Phasors::ZERO, |sum, t| sum + factors[t] * rows[3 * t + j]);
                assert!((sum - plain).power().sum() < 1e-9, "column {j} of {count}");
            }
        }
    }
}
