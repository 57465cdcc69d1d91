//! Kernels on the Hermitian matrices of one group of bins. None allocates.
//!
//! A matrix of size M is packed into M² real values: for i ≤ j, place `i M + j` holds the real part of entry (i, j),
//! and for i < j, place `j M + i` holds its imaginary part.

use super::lanes::{Lanes, Phasors};

/// The share of a diagonal entry below which a pivot is only rounding error.
const LEAST_PIVOT: f32 = 1e-6;
/// The least power that is told from zero. Its reciprocal, times any power of a signal, is finite.
pub(crate) const TINY: f32 = 1e-24;
/// The least power of a bin in a matrix that is to be inverted.
pub(crate) const LEAST_POWER: f32 = 1e-18;

/// Runs its body with the size as a constant for two and four, whose loops are so short that counting would cost the most.
macro_rules! sized {
    ($size:expr, |$name:ident| $body:expr) => {
        match $size {
            2 => {
                let $name = 2;
                $body
            }
            4 => {
                let $name = 4;
                $body
            }
            $name => $body,
        }
    };
}
pub(crate) use sized;

#[inline(always)]
pub(crate) fn entry(matrix: &[Lanes], size: usize, i: usize, j: usize) -> Phasors {
    match i.cmp(&j) {
        std::cmp::Ordering::Less => upper(matrix, size, i, j),
        std::cmp::Ordering::Equal => Phasors { re: matrix[i * size + i], im: Lanes::ZERO },
        std::cmp::Ordering::Greater => upper(matrix, size, j, i).conj(),
    }
}

/// Entry (i, j) over the root of the two powers.
#[inline(always)]
pub(crate) fn coherence(matrix: &[Lanes], size: usize, i: usize, j: usize) -> Phasors {
    entry(matrix, size, i, j).scaled((matrix[i * size + i].sqrt() * matrix[j * size + j].sqrt() + TINY).recip())
}

#[inline(always)]
fn upper(matrix: &[Lanes], size: usize, i: usize, j: usize) -> Phasors {
    Phasors { re: matrix[i * size + j], im: matrix[j * size + i] }
}

#[inline(always)]
pub(crate) fn set_upper(matrix: &mut [Lanes], size: usize, i: usize, j: usize, value: Phasors) {
    (matrix[i * size + j], matrix[j * size + i]) = (value.re, value.im);
}

/// matrix = x xᴴ
#[inline(always)]
pub(crate) fn outer(x: &[Phasors], matrix: &mut [Lanes]) {
    let size = x.len();
    for i in 0..size {
        matrix[i * size + i] = x[i].power();
        for j in i + 1..size {
            set_upper(matrix, size, i, j, x[i].cross(x[j]));
        }
    }
}

/// Σ a b over the packed values. It is tr(A B) if one of the two has its off-diagonal values doubled.
#[inline(always)]
pub(crate) fn dot(a: &[Lanes], b: &[Lanes]) -> Lanes {
    let mut sum = Lanes::ZERO;
    for (&a, &b) in a.iter().zip(b) {
        sum += a * b;
    }
    sum
}

/// sum += factor × matrix
#[inline(always)]
pub(crate) fn add_scaled(sum: &mut [Lanes], factor: Lanes, matrix: &[Lanes]) {
    for (sum, &value) in sum.iter_mut().zip(matrix) {
        *sum += value * factor;
    }
}

/// Entry `row` of A x.
#[inline(always)]
pub(crate) fn row_times(matrix: &[Lanes], row: usize, x: &[Phasors]) -> Phasors {
    let size = x.len();
    let mut sum = x[row].scaled(matrix[row * size + row]);
    for (j, &x) in x.iter().enumerate().take(row) {
        sum = sum + x.cross(upper(matrix, size, j, row));
    }
    for (j, &x) in x.iter().enumerate().skip(row + 1) {
        sum = sum + x * upper(matrix, size, row, j);
    }
    sum
}

/// Σ weights[i] A[i, i], and never zero.
#[inline(always)]
pub(crate) fn trace(matrix: &[Lanes], weights: &[f32]) -> Lanes {
    let mut trace = Lanes::splat(TINY);
    for (i, &weight) in weights.iter().enumerate() {
        trace += matrix[i * (weights.len() + 1)] * weight;
    }
    trace
}

/// Raises each diagonal entry by the share `amount` of itself, or of a small part of the weighted [`trace`].
#[inline(always)]
pub(crate) fn load(matrix: &mut [Lanes], amount: f32, weights: &[f32]) {
    const QUIETEST: f32 = 1e-2;
    let trace = trace(matrix, weights);
    for (i, &weight) in weights.iter().enumerate() {
        let entry = &mut matrix[i * (weights.len() + 1)];
        *entry += entry.max(trace * if weight > 0.0 { QUIETEST / weight } else { 0.0 }) * amount + TINY;
    }
}

/// Raises each diagonal entry by the share `amount` of itself, or of what the others and the channels' `levels` suggest
/// that it would be. So a covariance has a tame inverse even where a channel is dead, duplicated or lacks a band.
#[inline(always)]
pub(crate) fn regularise(matrix: &mut [Lanes], levels: &[f32], amount: f32) {
    let (size, mut shape) = (levels.len(), Lanes::ZERO);
    for (i, level) in levels.iter().enumerate() {
        shape += matrix[i * (size + 1)] * (level * size as f32).recip();
    }
    for (i, &level) in levels.iter().enumerate() {
        // Rounding can leave a power just under zero.
        let entry = matrix[i * (size + 1)].abs();
        matrix[i * (size + 1)] = entry + entry.max(shape * level) * amount + LEAST_POWER;
    }
}

/// Factors a positive definite A into Uᴴ D U in place: U above the diagonal, and the reciprocals of D on it.
#[inline(always)]
pub(crate) fn factor(matrix: &mut [Lanes], size: usize) {
    for i in 0..size {
        let (mut pivot, least) = (matrix[i * size + i], matrix[i * size + i] * LEAST_PIVOT + TINY);
        // Column i holds D U so far. It becomes U, once the rest of row i has been worked out from it.
        for k in 0..i {
            let scaled = upper(matrix, size, k, i);
            let unit = scaled.scaled(matrix[k * size + k]);
            pivot -= unit.cross(scaled).re;
            set_upper(matrix, size, k, i, unit);
            for j in i + 1..size {
                let rest = upper(matrix, size, i, j) - upper(matrix, size, k, j).cross(unit);
                set_upper(matrix, size, i, j, rest);
            }
        }
        matrix[i * size + i] = pivot.max(least).recip();
    }
}

/// x ← A⁻¹ x for a [`factor`]ed A.
#[inline(always)]
pub(crate) fn solve(factors: &[Lanes], x: &mut [Phasors]) {
    let size = x.len();
    for i in 1..size {
        let mut rest = x[i];
        for (k, &known) in x.iter().enumerate().take(i) {
            rest = rest - known.cross(upper(factors, size, k, i));
        }
        x[i] = rest;
    }
    for i in (0..size).rev() {
        let mut rest = x[i].scaled(factors[i * size + i]);
        for (j, &known) in x.iter().enumerate().skip(i + 1) {
            rest = rest - known * upper(factors, size, i, j);
        }
        x[i] = rest;
    }
}

/// log₂ det A for a [`factor`]ed A.
#[inline(always)]
pub(crate) fn log_determinant(factors: &[Lanes], size: usize) -> Lanes {
    let mut sum = Lanes::ZERO;
    for i in 0..size {
        sum -= factors[i * size + i].log2();
    }
    sum
}

/// Turns a [`factor`]ed A into A⁻¹ = V D⁻¹ Vᴴ in place, where V = U⁻¹.
#[inline(always)]
pub(crate) fn invert(matrix: &mut [Lanes], size: usize) {
    for i in 0..size {
        for j in i + 1..size {
            let mut sum = Phasors::ZERO - upper(matrix, size, i, j);
            for k in i + 1..j {
                sum = sum - upper(matrix, size, i, k) * upper(matrix, size, k, j);
            }
            set_upper(matrix, size, i, j, sum);
        }
    }
    // An entry needs only those to its right and the rows below, which are still V's.
    for i in 0..size {
        let mut diagonal = matrix[i * size + i];
        for j in i + 1..size {
            let value = upper(matrix, size, i, j);
            let mut sum = value.scaled(matrix[j * size + j]);
            diagonal += sum.cross(value).re;
            for k in j + 1..size {
                sum = sum + upper(matrix, size, i, k).cross(upper(matrix, size, j, k)).scaled(matrix[k * size + k]);
            }
            set_upper(matrix, size, i, j, sum);
        }
        matrix[i * size + i] = diagonal;
    }
}

/// Turns A into the matrix whose [`dot`] with x xᴴ is `factor` × xᴴ A x.
#[inline(always)]
pub(crate) fn to_form(matrix: &mut [Lanes], size: usize, factor: f32) {
    for i in 0..size {
        for j in 0..size {
            matrix[i * size + j] *= if i == j { factor } else { 2.0 * factor };
        }
    }
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};

    use super::*;

    const SIZE: usize = 5;

    fn random_vector(random: &mut rand_pcg::Pcg32) -> [Phasors; SIZE] {
        let mut lanes = || Lanes(std::array::from_fn(|_| random.random_range(-1.0..1.0)));
        std::array::from_fn(|_| Phasors { re: lanes(), im: lanes() })
    }

    #[test]
    fn solving_and_the_precision_both_invert_the_matrix() {
        let random = &mut rand_pcg::Pcg32::seed_from_u64(1);
        let (mut matrix, mut product) = ([Lanes::ZERO; SIZE * SIZE], [Lanes::ZERO; SIZE * SIZE]);
        for _ in 0..12 {
            outer(&random_vector(random), &mut product);
            add_scaled(&mut matrix, Lanes::ONE, &product);
        }
        let (x, mut factors, mut inverse) = (random_vector(random), matrix, matrix);
        factor(&mut factors, SIZE);
        let mut solved = x;
        solve(&factors, &mut solved);
        assert!((0..SIZE).all(|i| (row_times(&matrix, i, &solved) - x[i]).power().sum() < 1e-9));

        inverse.copy_from_slice(&factors);
        invert(&mut inverse, SIZE);
        to_form(&mut inverse, SIZE, (SIZE as f32).recip());
        outer(&x, &mut product);
        let exact: f32 = (0..SIZE).map(|i| solved[i].cross(x[i]).re.sum()).sum();
        let found = dot(&inverse, &product).sum() * SIZE as f32;
        assert!((found / exact - 1.0).abs() < 1e-4, "{found} is not {exact}");
    }

    #[test]
    fn the_determinant_of_a_known_matrix_is_found_and_a_singular_one_stays_finite() {
        // [[2, 1 + i], [1 − i, 5]]
        let mut matrix = [2.0, 1.0, 1.0, 5.0].map(Lanes::splat);
        factor(&mut matrix, 2);
        assert!((log_determinant(&matrix, 2).0[0] - 3.0).abs() < 1e-2);
        for mut singular in [[1.0, 1.0, 0.0, 1.0].map(Lanes::splat), [Lanes::ZERO; 4]] {
            factor(&mut singular, 2);
            assert!(singular.iter().all(|value| value.0[0].is_finite()));
        }
    }
}
