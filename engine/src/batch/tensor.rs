//! The matrices that independent sources make diagonal: fourth-order cumulants (chapter 9) and lagged covariances.

use std::f64::consts::{FRAC_1_SQRT_2, SQRT_2};

use nalgebra::{DMatrix, DVector};

use super::CumulantSet;
use super::update::gram_schmidt;
use super::update::{descending, eigen};
use crate::numerics::kernels::{self, Real, Row, TILE};
use crate::numerics::table::{Table, mirrored, upper_pairs};

/// The parallel set (9.12) or the eigenset (9.15) of z, whose covariance is `covariance`.
pub(super) fn cumulant_set<T: Real>(z: &Table<T>, covariance: &DMatrix<f64>, set: CumulantSet) -> Vec<DMatrix<f64>> {
    let pairs: Vec<_> = upper_pairs(z.signals).collect();
    let moments = mirrored(z.mean((pairs.len(), pairs.len()), pairs.len(), |index, products, sums| {
        let z = z.tile(index);
        for (product, &(i, j)) in products.iter_mut().zip(&pairs) {
            multiply(&z[i], &z[j], product);
        }
        kernels::add_upper_products(products, sums);
    }));
    // The tensor as a map between symmetric matrices, in a basis that is orthonormal: an entry off the diagonal stands
    // for two.
    let weight = |(i, j): (usize, usize)| if i == j { 1.0 } else { SQRT_2 };
    let tensor = moments.map_with_location(|a, b, moment| {
        let ((i, j), (k, l), c) = (pairs[a], pairs[b], covariance);
        let cumulant = moment - c[(i, j)] * c[(k, l)] - c[(i, k)] * c[(j, l)] - c[(i, l)] * c[(j, k)];
        cumulant * weight(pairs[a]) * weight(pairs[b])
    });
    let unpack = |packed: DVector<f64>| {
        let mut matrix = DMatrix::zeros(z.signals, z.signals);
        pairs.iter().zip(&packed).for_each(|(&(i, j), x)| matrix[(i, j)] = if i == j { *x } else { x * FRAC_1_SQRT_2 });
        mirrored(matrix)
    };
    match set {
        CumulantSet::Parallel => tensor.column_iter().map(|slice| unpack(slice.into_owned())).collect(),
        CumulantSet::Eigen => {
            let (values, vectors) = eigen(tensor);
            let leading = descending(values.len(), |i| values[i].abs()).into_iter().take(z.signals);
            leading.map(|i| unpack(vectors.column(i) * values[i])).collect()
        }
    }
}

/// An unmixing from the eigenvectors of the eigenmatrices (9.4). Sources of equal kurtosis share their eigenmatrices
/// (9.28), so each row is the best-isolated eigenvector that is left once the rows before it are projected out.
pub(super) fn unmix_eigenmatrices(eigenmatrices: &[DMatrix<f64>]) -> DMatrix<f64> {
    let size = eigenmatrices.len();
    let mut w = DMatrix::zeros(size, size);
    for p in 0..size - 1 {
        let rest = DMatrix::identity(size, size) - w.transpose() * &w;
        let leading = eigenmatrices.iter().map(|matrix| {
            let (values, vectors) = eigen(&rest * matrix * &rest);
            let (gap, at) = match values[0] > -values[size - 1] {
                true => (values[0] - values[1], 0),
                false => (values[size - 2] - values[size - 1], size - 1),
            };
            (gap, vectors.column(at).transpose())
        });
        if let Some((_, row)) = leading.max_by(|a, b| a.0.total_cmp(&b.0)) {
            w.set_row(p, &row);
        }
    }
    gram_schmidt(w, 0)
}

/// zᵀ M z for each sample.
pub(super) fn quadratic_form<T: Real>(z: &Table<T>, m: &DMatrix<f64>) -> Vec<f64> {
    let (m, mut mapped) = (m.map(T::of), Row::zeros(z.signals));
    let mut forms = vec![0.0; z.tiles() * TILE];
    for (index, forms) in forms.chunks_mut(TILE).enumerate() {
        kernels::mix(&m, z.tile(index), &mut mapped);
        for (a, b) in z.tile(index).iter().zip(&mapped) {
            forms.iter_mut().zip(a.0.iter().zip(&b.0)).for_each(|(form, (&a, &b))| *form += (a * b).wide());
        }
    }
    forms
}

/// E{f z zᵀ} (9.24), for a weight f for each sample.
pub(super) fn weighted_covariance<T: Real>(z: &Table<T>, weights: &[f64]) -> DMatrix<f64> {
    mirrored(z.mean((z.signals, z.signals), z.signals, |index, weighted, sums| {
        let weights = Row(std::array::from_fn(|t| T::of(weights[index * TILE + t])));
        z.tile(index).iter().zip(&mut *weighted).for_each(|(row, weighted)| multiply(row, &weights, weighted));
        kernels::add_products(weighted, z.tile(index), sums);
    }))
}

/// The symmetric part of E{z(t) z(t + lag)ᵀ} (Belouchrani and others, 1997).
pub(super) fn lagged_covariance<T: Real>(z: &Table<T>, lag: usize) -> DMatrix<f64> {
    let covariance = z.mean((z.signals, z.signals), z.signals, |index, later, sums| {
        z.read(index * TILE + lag, later);
        kernels::add_products(z.tile(index), later, sums);
    });
    (covariance.transpose() + covariance) / 2.0
}

pub(super) fn multiply<T: Real>(a: &Row<T>, b: &Row<T>, product: &mut Row<T>) {
    product.0.iter_mut().zip(a.0.iter().zip(&b.0)).for_each(|(product, (&a, &b))| *product = a * b);
}
