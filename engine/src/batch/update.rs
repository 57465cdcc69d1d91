//! One step of an iterative method: a contrast, a rule and an orthogonalisation. Batch and online forms share it.

use nalgebra::{DMatrix, DVector};

use crate::config::{Contrast, Orthogonalisation};
use crate::numerics::kernels::{self, Real, TILE};
use crate::numerics::table::Table;

/// A source whose non-Gaussianity γ is below this is stepped as if it had this much, since 1/γ would throw it anywhere.
const LEAST_GAMMA: f64 = 0.02;
/// The length of Newton's step, in radians, past which it is not trusted.
const NEWTON_REACH: f64 = 0.2;

/// What a rule needs to know of the outputs y = W z.
pub(crate) struct Moments {
    /// E{g(y) zᵀ}.
    pub cross: DMatrix<f64>,
    /// E{g′(y)}.
    pub slope: DVector<f64>,
}

impl Moments {
    /// With the covariance Σ of Gaussian noise in z, its share E{g′} W Σ is taken out (Hyvärinen, 1999).
    pub fn of<T: Real>(z: &Table<T>, w: &DMatrix<f64>, contrast: Contrast, noise: Option<&DMatrix<f64>>) -> Self {
        let ((units, signals), weights) = (w.shape(), w.map(T::of));
        let means = z.mean((units, signals + 1), units, |index, y, sums| {
            let (cross, slopes) = sums.split_at_mut(units * signals);
            kernels::mix(&weights, z.tile(index), y);
            kernels::bend(contrast, y, slopes);
            kernels::add_products(y, z.tile(index), cross);
        });
        let padding = (z.tiles() * TILE - z.samples) as f64 / z.samples as f64;
        let slope = means.column(signals).add_scalar(-padding * contrast.slope(0.0));
        // So is the share of the weights' rounding, which a small γ would magnify.
        let rounding = weights.zip_map(w, |rounded, exact| rounded.wide() - exact);
        let bias = match noise {
            Some(noise) => rounding + w * noise,
            None => rounding,
        };
        Self { cross: means.remove_column(signals) - scale_rows(&slope, bias), slope }
    }

    /// γ = E{y g(y)} − E{g′(y)} E{y²} (7.12), which is zero for a Gaussian. For the cubic it is the kurtosis, and for
    /// tanh it is negative if y is super-Gaussian.
    pub fn gamma(&self, w: &DMatrix<f64>) -> DVector<f64> {
        row_dots(&self.cross, w) - self.slope.component_mul(&row_dots(w, w))
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Rule {
    /// w ← E{z g(y)} − E{g′(y)} w (6.25; Hyvärinen, 1999).
    FixedPoint,
    /// W ← W + diag(1/γ) (E{g(y) yᵀ} − diag E{y g(y)}) W (7.31).
    LikelihoodFixedPoint,
    /// w ← w + μ sign(γ) E{z g(y)} (6.11, 6.24).
    ContrastGradient,
    /// W ← W + μ (W⁻ᵀ − E{φ(y) zᵀ}) (7.21; Bell and Sejnowski, 1995).
    BellSejnowski,
    /// W ← W + μ (I − E{φ(y) yᵀ}) W (7.28; Amari, 1997).
    NaturalGradient,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Update {
    pub rule: Rule,
    pub contrast: Contrast,
    /// `None` leaves the outputs free to be correlated.
    pub orthogonalisation: Option<Orthogonalisation>,
}

impl Update {
    pub fn is_gradient(&self) -> bool {
        !matches!(self.rule, Rule::FixedPoint | Rule::LikelihoodFixedPoint)
    }

    /// The change of W at a step of 1. Gradients are divided by their greatest curvature, so that a step means the same
    /// for any sources. `covariance` is E{z zᵀ} over the samples that gave the moments.
    pub fn direction(
        &self,
        w: &DMatrix<f64>,
        moments: &Moments,
        gamma: &DVector<f64>,
        covariance: &DMatrix<f64>,
    ) -> DMatrix<f64> {
        let Moments { cross, slope } = moments;
        // The part of E{z g(y)} that turns w. The rest would only change its length.
        let turn = || cross - scale_rows(&row_dots(cross, w), w.clone());
        let newton = || scale_rows(&gamma.map(|g| g.signum() / g.abs().max(LEAST_GAMMA)), turn());
        // The score φ is 2 tanh y for a super-Gaussian source, and y − tanh y for a sub-Gaussian one (7.19).
        let score = || {
            let (of_tanh, of_y) = (gamma.map(|g| if g < 0.0 { 2.0 } else { -1.0 }), gamma.map(|g| f64::from(g >= 0.0)));
            let steepest = (of_tanh.component_mul(slope) + &of_y).max();
            (scale_rows(&of_tanh, cross.clone()) + scale_rows(&of_y, w * covariance), steepest)
        };
        match self.rule {
            Rule::FixedPoint => cross - scale_rows(slope, w.clone()) - w,
            Rule::LikelihoodFixedPoint => {
                // Far from independence the rows are weighed by |γ|, as in the fixed point of a contrast. Unweighed,
                // a row whose γ is near zero would hold the others at a mixture.
                let step = newton();
                let distance = (row_dots(&step, &step).max().sqrt() / NEWTON_REACH).min(1.0);
                let weight =
                    |g: f64| 1.0 - distance + distance * g.abs().max(LEAST_GAMMA) / gamma.amax().max(LEAST_GAMMA);
                scale_rows(&gamma.map(weight), w + step) - w
            }
            Rule::ContrastGradient if self.orthogonalisation == Some(Orthogonalisation::Deflation) => newton(),
            Rule::ContrastGradient => {
                let gradient = scale_rows(&gamma.map(f64::signum), turn()) / gamma.amax().max(LEAST_GAMMA);
                let stretch = &gradient * w.transpose();
                gradient - (&stretch + stretch.transpose()) * w / 2.0
            }
            Rule::BellSejnowski => {
                let (score, steepest) = score();
                (w.transpose().try_inverse().unwrap_or_else(|| w.clone()) - score) / (1.0 + steepest)
            }
            Rule::NaturalGradient => {
                let (score, steepest) = score();
                (w - score * w.transpose() * w) / (1.0 + steepest * row_dots(w, w).max())
            }
        }
    }

    /// Puts W back on the method's constraint.
    pub fn constrain(&self, w: DMatrix<f64>) -> DMatrix<f64> {
        match self.orthogonalisation {
            Some(Orthogonalisation::Symmetric) => symmetric(&w),
            Some(Orthogonalisation::Deflation) => gram_schmidt(w, 0),
            None => w,
        }
    }
}

/// (W Wᵀ)^(−1/2) W (6.36): the nearest matrix with orthonormal rows.
pub(crate) fn symmetric(w: &DMatrix<f64>) -> DMatrix<f64> {
    /// Below this ratio of eigenvalues the formula loses half its digits, and Gram-Schmidt has to finish the work.
    const SOUND: f64 = 1e-8;
    /// The rows from which a few products cost less than the eigenvectors.
    const MANY: usize = 6;
    if let Some(rotation) = (w.nrows() >= MANY).then(|| newton_schulz(w)).flatten() {
        return rotation;
    }
    let (values, vectors) = eigen(w * w.transpose());
    let least = (values[0] * f64::EPSILON).max(f64::MIN_POSITIVE);
    let rotation = &vectors * scale_rows(&values.map(|value| value.max(least).sqrt().recip()), vectors.transpose() * w);
    if values.min() > SOUND * values[0] { rotation } else { gram_schmidt(rotation, 0) }
}

/// [`symmetric`] by repeating W ← (3 I − W Wᵀ) W / 2 (Björck and Bowie, 1971), with W scaled before each step so that
/// its least singular value rises fastest (Chen and Chow, 2014). It gives up on a W that is nearly singular.
fn newton_schulz(w: &DMatrix<f64>) -> Option<DMatrix<f64>> {
    /// Enough for singular values that differ by a factor of 10,000.
    const MOST_STEPS: usize = 24;
    /// The least singular value, over the greatest, that is assumed where nothing better is known.
    const LEAST: f64 = 0.05;
    /// An error in W Wᵀ that one more step squares away.
    const NEAR: f64 = 1e-8;
    let (mut w, mut next, mut transposed) = (w.clone(), w.clone(), w.transpose());
    let (mut gram, mut sizes, mut least) = (&w * &transposed, vec![0.0; w.nrows()], LEAST);
    for step in 0..MOST_STEPS {
        // Gershgorin's bounds on the eigenvalues. After a step, none is above 1.
        sizes.fill(0.0);
        for column in gram.as_slice().chunks(sizes.len()) {
            sizes.iter_mut().zip(column).for_each(|(size, entry)| *size += entry.abs());
        }
        let low = sizes.iter().enumerate().map(|(k, size)| 2.0 * gram[(k, k)] - size).fold(f64::INFINITY, f64::min);
        let high = if step == 0 { sizes.iter().copied().fold(0.0, f64::max) } else { 1.0 };
        let proven = (low / high).max(0.0).sqrt();
        least = least.max(proven).min(1.0);
        let stretch = (3.0 / (1.0 + least + least * least)).sqrt();
        let scale = stretch / high.sqrt();
        next.copy_from(&w);
        next.gemm(-0.5 * scale.powi(3), &gram, &w, 1.5 * scale);
        if 1.0 - proven < NEAR {
            return next.iter().all(|entry| entry.is_finite()).then_some(next);
        }
        least = stretch * least * (3.0 - (stretch * least).powi(2)) / 2.0;
        std::mem::swap(&mut w, &mut next);
        w.transpose_to(&mut transposed);
        w.mul_to(&transposed, &mut gram);
    }
    None
}

/// Makes each row from `first` on a unit vector, orthogonal to those above it (6.32). A row that has nothing left
/// becomes the axis that those above it cover least.
pub(crate) fn gram_schmidt(mut w: DMatrix<f64>, first: usize) -> DMatrix<f64> {
    for p in first..w.nrows() {
        let found = w.rows(0, p).into_owned();
        let project_out = |row: DVector<f64>| &row - found.tr_mul(&(&found * &row));
        // Once is not enough where little is left, since that little is mostly rounding.
        let remainder = |row| project_out(project_out(row));
        let row = remainder(w.row(p).transpose()).try_normalize(1e-9 * w.row(p).norm()).unwrap_or_else(|| {
            let axis = found.component_mul(&found).row_sum_tr().imin();
            remainder(DVector::from_fn(w.ncols(), |i, _| f64::from(i == axis))).normalize()
        });
        w.set_row(p, &row.transpose());
    }
    w
}

/// The eigenvalues of a symmetric matrix, from the greatest down, and its eigenvectors as columns.
pub(crate) fn eigen(matrix: DMatrix<f64>) -> (DVector<f64>, DMatrix<f64>) {
    let size = matrix.nrows();
    // Only a matrix that is not finite runs out of iterations.
    let Some(found) = matrix.try_symmetric_eigen(f64::EPSILON, 100 * size) else {
        return (DVector::zeros(size), DMatrix::identity(size, size));
    };
    let order = descending(size, |i| found.eigenvalues[i]);
    (found.eigenvalues.select_rows(&order), found.eigenvectors.select_columns(&order))
}

/// The indices below `count`, from the greatest `key` down.
pub(crate) fn descending(count: usize, key: impl Fn(usize) -> f64) -> Vec<usize> {
    let mut order: Vec<usize> = (0..count).collect();
    order.sort_by(|&a, &b| key(b).total_cmp(&key(a)));
    order
}

/// diag(factors) · matrix.
pub(crate) fn scale_rows(factors: &DVector<f64>, mut matrix: DMatrix<f64>) -> DMatrix<f64> {
    matrix.column_iter_mut().for_each(|mut column| column.component_mul_assign(factors));
    matrix
}

/// The diagonal of a bᵀ.
pub(crate) fn row_dots(a: &DMatrix<f64>, b: &DMatrix<f64>) -> DVector<f64> {
    a.component_mul(b).column_sum()
}

/// The matrix with each row scaled to unit length. A row of zeros stays.
pub(crate) fn unit_rows(w: DMatrix<f64>) -> DMatrix<f64> {
    scale_rows(&row_dots(&w, &w).map(|square| square.max(f64::MIN_POSITIVE).sqrt().recip()), w)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn both_orthogonalisations_give_a_rotation_even_from_a_singular_matrix() {
        let regular = DMatrix::from_fn(3, 3, |i, j| ((i * i + 2 * j * j + i * j) as f64).sin());
        for w in [regular, DMatrix::from_element(3, 3, 1.0), DMatrix::zeros(3, 3)] {
            for rotation in [symmetric(&w), gram_schmidt(w, 0)] {
                assert!((&rotation * rotation.transpose()).is_identity(1e-9), "{rotation}");
            }
        }
    }

    #[test]
    fn many_rows_get_the_polar_factor_however_nearly_singular_they_are() {
        let orthonormal = |turn: f64| DMatrix::from_fn(12, 12, |i, j| (turn * (i * j + j * j) as f64).cos()).qr().q();
        let (left, right) = (orthonormal(0.7), orthonormal(1.9));
        for least in [1.0f64, 0.9, 0.1, 1e-3, 1e-7, 0.0] {
            let w = &left * scale_rows(&DVector::from_fn(12, |k, _| 40.0 * least.powf(k as f64 / 11.0)), right.clone());
            assert_eq!(newton_schulz(&w).is_some(), least >= 1e-3, "{least}");
            assert!(least < 1e-3 || (symmetric(&w) - &left * &right).amax() < 1e-12, "{least}");
            for rotation in [symmetric(&w), symmetric(&w.rows(0, 7).into_owned())] {
                assert!((&rotation * rotation.transpose()).is_identity(1e-7), "{least}: {rotation}");
            }
        }
    }
}
