//! Arithmetic on sixteen neighbouring frequency bins at once.
//!
//! Everything here is inlined, so that inside [`vectorised`](super::spectrum::vectorised) it compiles to the widest
//! instructions that the processor has.

use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use fearless_simd::{f32x16, prelude::*};

use super::spectrum::{self, Complex, LANES, vectorised};

/// A real value for each bin of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub(crate) const ZERO: Self = Self([0.0; LANES]);
    pub(crate) const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub(crate) const fn splat(value: f32) -> Self {
        Self([value; LANES])
    }

    #[inline(always)]
    fn map(mut self, f: impl Fn(f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = f(self.0[lane]);
        }
        self
    }

    #[inline(always)]
    fn zip(mut self, other: Self, f: impl Fn(f32, f32) -> f32) -> Self {
        for lane in 0..LANES {
            self.0[lane] = f(self.0[lane], other.0[lane]);
        }
        keep_lanes_together();
        self
    }

    /// The greater of the two, and `other` where this is NaN.
    #[inline(always)]
    pub(crate) fn max(self, other: impl Into<Self>) -> Self {
        self.zip(other.into(), |a, b| if a > b { a } else { b })
    }

    /// The lesser of the two, and `other` where this is NaN.
    #[inline(always)]
    pub(crate) fn min(self, other: impl Into<Self>) -> Self {
        self.zip(other.into(), |a, b| if a < b { a } else { b })
    }

    /// One where this is less than `bound`, and zero elsewhere.
    #[inline(always)]
    pub(crate) fn is_below(self, bound: Self) -> Self {
        self.zip(bound, |a, b| if a < b { 1.0 } else { 0.0 })
    }

    #[inline(always)]
    pub(crate) fn is_nought(self) -> bool {
        self.0.iter().fold(0, |bits, value| bits | value.to_bits()) == 0
    }

    #[inline(always)]
    pub(crate) fn abs(self) -> Self {
        self.map(f32::abs)
    }

    #[inline(always)]
    pub(crate) fn recip(self) -> Self {
        self.map(f32::recip)
    }

    #[inline(always)]
    pub(crate) fn sqrt(self) -> Self {
        self.map(f32::sqrt)
    }

    #[inline(always)]
    pub(crate) fn sum(self) -> f32 {
        spectrum::total(self.0)
    }

    /// The binary logarithm of positive values, to within 0.002: the exponent, and a cubic in the mantissa.
    #[inline(always)]
    pub(crate) fn log2(self) -> Self {
        let exponent = self.map(|x| ((x.to_bits() >> 23) as i32 - 127) as f32);
        let m = self.map(|x| f32::from_bits(x.to_bits() & 0x007f_ffff | 0x3f80_0000)) - 1.0;
        exponent + m * ((m * 0.156_386 - 0.577_251) * m + 1.420_865)
    }

    /// Two to this power, to within 0.02%, between 2⁻¹⁰⁰ and 2¹⁰⁰.
    #[inline(always)]
    pub(crate) fn exp2(self) -> Self {
        /// Adding this leaves a whole number in the lowest bits.
        const ROUNDER: f32 = 12_582_912.0;
        let x = self.max(-100.0).min(100.0);
        let rounded = x + ROUNDER;
        let rest = x - (rounded - ROUNDER);
        let power = rounded.map(|whole| f32::from_bits(whole.to_bits().wrapping_add(127) << 23));
        power * (((rest * 0.055_18 + 0.242_61) * rest + 0.693_26) * rest + 0.999_93)
    }
}

/// Stops the compiler from vectorising the loop around an operation on [`Lanes`] across its rounds. It would gather each
/// lane from sixteen groups, which is several times slower than taking a group as the vector that it is.
#[inline(always)]
fn keep_lanes_together() {
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    // SAFETY: it holds no instruction.
    unsafe {
        std::arch::asm!("", options(nomem, nostack, preserves_flags))
    };
}

impl From<f32> for Lanes {
    #[inline(always)]
    fn from(value: f32) -> Self {
        Self::splat(value)
    }
}

macro_rules! operators {
    ($($name:ident $method:ident $sign:tt $($assigning:ident $assign:ident)?;)+) => {$(
        impl<T: Into<Lanes>> $name<T> for Lanes {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: T) -> Self {
                self.zip(other.into(), |a, b| a $sign b)
            }
        }

        $(impl<T: Into<Lanes>> $assigning<T> for Lanes {
            #[inline(always)]
            fn $assign(&mut self, other: T) {
                *self = self.$method(other);
            }
        })?
    )+};
}

operators! {
    Add add + AddAssign add_assign;
    Sub sub - SubAssign sub_assign;
    Mul mul * MulAssign mul_assign;
    Div div /;
}

impl Neg for Lanes {
    type Output = Self;

    #[inline(always)]
    fn neg(self) -> Self {
        self.map(|x| -x)
    }
}

/// The groups' values, bin by bin.
pub(crate) fn flat(groups: &[Lanes]) -> &[f32] {
    // SAFETY: `Lanes` is `repr(C)` and holds exactly its 64 bytes of `f32`, so there is no padding.
    unsafe { std::slice::from_raw_parts(groups.as_ptr().cast(), groups.len() * LANES) }
}

/// As [`flat`], to be written.
pub(crate) fn flat_mut(groups: &mut [Lanes]) -> &mut [f32] {
    // SAFETY: as in `flat`, and any bits make a valid `f32`.
    unsafe { std::slice::from_raw_parts_mut(groups.as_mut_ptr().cast(), groups.len() * LANES) }
}

/// Averages under a triangle that falls to zero `reach` bins away, which is rounded up to a power of two and at most 32.
#[inline(always)]
pub(crate) fn smooth(values: &mut [Lanes], reach: usize) {
    smooth_every(values, 1, reach);
}

/// As [`smooth`], for every `stride`th of the `values`.
#[inline(always)]
pub(crate) fn smooth_every(values: &mut [Lanes], stride: usize, reach: usize) {
    macro_rules! steps {
        ($($step:literal)+) => { $(if $step < reach { average::<$step>(values, stride) })+ };
    }
    steps!(1 2 4 8 16);
}

/// Gives each bin half of its own value and a quarter of those `STEP` away. The end groups are their own neighbours.
#[inline(always)]
fn average<const STEP: usize>(values: &mut [Lanes], stride: usize) {
    let (mut before, mut own, mut index) = (values[0], values[0], 0);
    while index < values.len() {
        let next = *values.get(index + stride).unwrap_or(&values[index]);
        let (mut below, mut above) = (own, own);
        for lane in 0..LANES {
            below.0[lane] = if lane < STEP { before.0[LANES + lane - STEP] } else { own.0[lane - STEP] };
            above.0[lane] = if lane + STEP < LANES { own.0[lane + STEP] } else { next.0[lane + STEP - LANES] };
        }
        values[index] = own * 0.5 + (below + above) * 0.25;
        (before, own, index) = (own, next, index + stride);
    }
}

/// A complex value for each bin of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Phasors {
    /// The real parts.
    pub re: Lanes,
    /// The imaginary parts.
    pub im: Lanes,
}

impl Phasors {
    pub(crate) const ZERO: Self = Self { re: Lanes::ZERO, im: Lanes::ZERO };

    /// From up to a group's worth of bins. The rest are zero.
    #[inline(always)]
    pub(crate) fn load<S: Simd>(simd: S, bins: &[Complex]) -> Self {
        let padded;
        let bins = match bins.first_chunk() {
            Some(bins) => bins,
            None => {
                padded = pad(bins);
                &padded
            }
        };
        let (low, high) = spectrum::parts(bins).split_at(LANES);
        let (re, im) = simd.deinterleave_f32x16(f32x16::from_slice(simd, low), f32x16::from_slice(simd, high));
        Self { re: Lanes(re.into()), im: Lanes(im.into()) }
    }

    /// Into up to a group's worth of bins.
    #[inline(always)]
    pub(crate) fn store<S: Simd>(self, simd: S, bins: &mut [Complex]) {
        let (low, high) = simd.interleave_f32x16(self.re.0.simd_into(simd), self.im.0.simd_into(simd));
        let parts = spectrum::parts_mut(bins);
        match parts.as_chunks_mut().0 {
            [first, second, ..] => (*first, *second) = (low.into(), high.into()),
            _ => parts.copy_from_slice(&[<[f32; LANES]>::from(low), high.into()].as_flattened()[..parts.len()]),
        }
    }

    #[inline(always)]
    pub(crate) fn power(self) -> Lanes {
        self.re * self.re + self.im * self.im
    }

    #[inline(always)]
    pub(crate) fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    /// a b*
    #[inline(always)]
    pub(crate) fn cross(self, other: Self) -> Self {
        Self { re: self.re * other.re + self.im * other.im, im: self.im * other.re - self.re * other.im }
    }

    #[inline(always)]
    pub(crate) fn scaled(self, factor: impl Into<Lanes>) -> Self {
        let factor = factor.into();
        Self { re: self.re * factor, im: self.im * factor }
    }
}

/// Deals `bins` out to every `stride`th of `groups`.
pub(crate) fn deal(bins: &[Complex], groups: &mut [Phasors], stride: usize) {
    vectorised! { simd =>
        for (groups, bins) in groups.chunks_mut(stride).zip(bins.chunks(LANES)) {
            groups[0] = Phasors::load(simd, bins);
        }
    }
}

/// The opposite of [`deal`]. Bins beyond the groups are zero.
pub(crate) fn collect(groups: &[Phasors], stride: usize, bins: &mut [Complex]) {
    vectorised! { simd =>
        for (group, bins) in bins.chunks_mut(LANES).enumerate() {
            groups.get(group * stride).unwrap_or(&Phasors::ZERO).store(simd, bins);
        }
    }
}

#[cold]
fn pad(bins: &[Complex]) -> [Complex; LANES] {
    std::array::from_fn(|lane| bins.get(lane).copied().unwrap_or_default())
}

impl Add for Phasors {
    type Output = Self;

    #[inline(always)]
    fn add(self, other: Self) -> Self {
        Self { re: self.re + other.re, im: self.im + other.im }
    }
}

impl Sub for Phasors {
    type Output = Self;

    #[inline(always)]
    fn sub(self, other: Self) -> Self {
        Self { re: self.re - other.re, im: self.im - other.im }
    }
}

impl Mul for Phasors {
    type Output = Self;

    #[inline(always)]
    fn mul(self, other: Self) -> Self {
        Self { re: self.re * other.re - self.im * other.im, im: self.im * other.re + self.re * other.im }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fast_logarithm_and_power_match_the_exact_ones() {
        for step in -900..900 {
            let x = step as f32 * 0.1003;
            assert!((Lanes::splat(x).exp2().0[3] / x.exp2() - 1.0).abs() < 2e-4, "2^{x}");
            assert!((Lanes::splat(x.exp2()).log2().0[3] - x).abs() < 2e-3, "log2 of 2^{x}");
        }
    }

    #[test]
    fn smoothing_crosses_the_border_between_groups() {
        let mut values = [Lanes::ZERO; 3];
        flat_mut(&mut values)[16] = 16.0;
        smooth(&mut values, 4);
        assert_eq!(flat(&values)[12..21], [0.0, 1.0, 2.0, 3.0, 4.0, 3.0, 2.0, 1.0, 0.0]);
    }
}
