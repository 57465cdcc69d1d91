//! Arithmetic on sixteen neighbouring frequency bins at once.
//!
//! Everything here is inlined, so that inside [`vectorised`](super::spectrum::vectorised) it compiles to the widest
//! instructions that the processor has.

use std::ops::{Add, AddAssign, Div, Mul, MulAssign, Neg, Sub, SubAssign};

use super::spectrum::{self, Complex, LANES};

/// A real value for each bin of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[repr(C, align(64))]
pub(crate) struct Lanes(pub [f32; LANES]);

impl Lanes {
    pub const ZERO: Self = Self([0.0; LANES]);
    pub const ONE: Self = Self([1.0; LANES]);

    #[inline(always)]
    pub const fn splat(value: f32) -> Self {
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
    pub fn max(self, other: impl Into<Self>) -> Self {
        self.zip(other.into(), |a, b| if a > b { a } else { b })
    }

    /// The lesser of the two, and `other` where this is NaN.
    #[inline(always)]
    pub fn min(self, other: impl Into<Self>) -> Self {
        self.zip(other.into(), |a, b| if a < b { a } else { b })
    }

    /// One where this is less than `bound`, and zero elsewhere.
    #[inline(always)]
    pub fn is_below(self, bound: Self) -> Self {
        self.zip(bound, |a, b| if a < b { 1.0 } else { 0.0 })
    }

    #[inline(always)]
    pub fn recip(self) -> Self {
        self.map(f32::recip)
    }

    #[inline(always)]
    pub fn sqrt(self) -> Self {
        self.map(f32::sqrt)
    }

    #[inline(always)]
    pub fn sum(self) -> f32 {
        spectrum::total(self.0)
    }

    /// The binary logarithm of positive values, to within 0.002: the exponent, and a cubic in the mantissa.
    #[inline(always)]
    pub fn log2(self) -> Self {
        let exponent = self.map(|x| ((x.to_bits() >> 23) as i32 - 127) as f32);
        let m = self.map(|x| f32::from_bits(x.to_bits() & 0x007f_ffff | 0x3f80_0000)) - 1.0;
        exponent + m * ((m * 0.156_386 - 0.577_251) * m + 1.420_865)
    }

    /// Two to this power, to within 0.02%, between 2⁻¹⁰⁰ and 2¹⁰⁰.
    #[inline(always)]
    pub fn exp2(self) -> Self {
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

/// Averages under a triangle that falls to zero `reach` bins away, a power of two. It does not allocate: `scratch`
/// has two groups more than `values`, and `reach` is at most 32.
#[inline(always)]
pub(crate) fn smooth(values: &mut [Lanes], reach: usize, scratch: &mut [Lanes]) {
    let (groups, mut step) = (values.len(), 1);
    while step < reach {
        (scratch[0], scratch[groups + 1]) = (values[0], values[groups - 1]);
        scratch[1..=groups].copy_from_slice(values);
        let padded = flat(scratch);
        let (below, above) = (padded[LANES - step..].as_chunks().0, padded[LANES + step..].as_chunks().0);
        for ((value, &below), &above) in values.iter_mut().zip(below).zip(above) {
            *value = *value * 0.5 + (Lanes(below) + Lanes(above)) * 0.25;
        }
        step *= 2;
    }
}

/// A complex value for each bin of a group.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Phasors {
    pub re: Lanes,
    pub im: Lanes,
}

impl Phasors {
    pub const ZERO: Self = Self { re: Lanes::ZERO, im: Lanes::ZERO };

    /// From up to a group's worth of bins. The rest are zero.
    #[inline(always)]
    pub fn load(bins: &[Complex]) -> Self {
        let mut group = Self::ZERO;
        match bins.first_chunk::<LANES>() {
            Some(bins) => (0..LANES).for_each(|i| (group.re.0[i], group.im.0[i]) = (bins[i].re, bins[i].im)),
            None => (0..bins.len()).for_each(|i| (group.re.0[i], group.im.0[i]) = (bins[i].re, bins[i].im)),
        }
        group
    }

    /// Into up to a group's worth of bins.
    #[inline(always)]
    pub fn store(self, bins: &mut [Complex]) {
        match bins.first_chunk_mut::<LANES>() {
            Some(bins) => (0..LANES).for_each(|i| bins[i] = Complex::new(self.re.0[i], self.im.0[i])),
            None => (0..bins.len()).for_each(|i| bins[i] = Complex::new(self.re.0[i], self.im.0[i])),
        }
    }

    #[inline(always)]
    pub fn power(self) -> Lanes {
        self.re * self.re + self.im * self.im
    }

    #[inline(always)]
    pub fn conj(self) -> Self {
        Self { re: self.re, im: -self.im }
    }

    /// a b*
    #[inline(always)]
    pub fn cross(self, other: Self) -> Self {
        Self { re: self.re * other.re + self.im * other.im, im: self.im * other.re - self.re * other.im }
    }

    #[inline(always)]
    pub fn scaled(self, factor: impl Into<Lanes>) -> Self {
        let factor = factor.into();
        Self { re: self.re * factor, im: self.im * factor }
    }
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
        smooth(&mut values, 4, &mut [Lanes::ZERO; 5]);
        assert_eq!(flat(&values)[12..21], [0.0, 1.0, 2.0, 3.0, 4.0, 3.0, 2.0, 1.0, 0.0]);
    }
}
