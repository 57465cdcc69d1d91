//! Independent component analysis of any data.

use numpy::{
    Element, PyArray2, PyReadonlyArray2,
    ndarray::{Array2, ArrayView2, Axis},
};
use pyo3::{prelude::*, types::PyDict};
use unbraid::{
    batch::{Algorithm, CumulantSet, Fit, Ica, IcaError, Real, Sphering, Variants},
    nalgebra::DMatrix,
};

use crate::{interrupt::interruptible, settings::Keywords, value_error};

#[derive(FromPyObject)]
pub enum Data<'py> {
    Single(PyReadonlyArray2<'py, f32>),
    Double(PyReadonlyArray2<'py, f64>),
}

impl Data<'_> {
    fn samples(&self) -> usize {
        match self {
            Self::Single(array) => array.as_array().nrows(),
            Self::Double(array) => array.as_array().nrows(),
        }
    }
}

/// Gives the fields of a [`Fit`]. Unless `components` is given, there are as many as the data's rank.
#[pyfunction]
pub fn fit<'py>(data: Data<'py>, method: &str, keywords: Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
    let (py, keywords, mut variants) = (keywords.py(), Keywords(keywords), Variants::default());
    let table =
        |name| PyResult::Ok(keywords.take::<PyReadonlyArray2<f64>>(name)?.map(|array| matrix(array.as_array())));
    variants.contrast = keywords.choice("contrast")?;
    variants.orthogonalisation = keywords.choice("orthogonalisation")?;
    (variants.directions, variants.step) = (keywords.take("directions")?, keywords.take("step")?);
    (variants.lags, variants.cumulant_argument) = (keywords.take("lags")?, table("cumulant_argument")?);
    variants.cumulants = match keywords.take::<String>("cumulants")?.as_deref() {
        None => None,
        Some("eigen") => Some(CumulantSet::Eigen),
        Some("parallel") => Some(CumulantSet::Parallel),
        Some(other) => return Err(value_error(format!("cumulants is 'eigen' or 'parallel', not {other:?}"))),
    };
    let has_own_lags = variants.lags.is_some();
    let defaults = Ica::named(method, variants).map_err(value_error)?;
    let mut ica = Ica {
        components: keywords.take("n_components")?,
        seed: keywords.take("seed")?.unwrap_or(defaults.seed),
        max_iterations: keywords.take("max_iter")?.unwrap_or(defaults.max_iterations),
        tolerance: keywords.take("tol")?.unwrap_or(defaults.tolerance),
        noise_covariance: table("noise_covariance")?,
        ..defaults
    };
    let sphered_start = table("w_init")?;
    keywords.finish()?;
    if let (Algorithm::Sobi(lags), false) = (&mut ica.algorithm, has_own_lags) {
        lags.retain(|&lag| lag < data.samples());
    }
    match data {
        Data::Single(array) => fitted(py, ica, sphered_start, array.as_array()),
        Data::Double(array) => fitted(py, ica, sphered_start, array.as_array()),
    }
}

fn fitted<'py, T: Real + Element>(
    py: Python<'py>,
    mut ica: Ica,
    sphered_start: Option<DMatrix<f64>>,
    data: ArrayView2<T>,
) -> PyResult<Bound<'py, PyDict>> {
    let fit = interruptible(py, |stop| {
        let data = matrix(data);
        if let Some(start) = sphered_start {
            let sphering = Sphering::fit(&data, ica.components)?.matrix;
            let expected = (ica.directions.unwrap_or(sphering.nrows()), sphering.nrows());
            if start.shape() != expected {
                return Err(IcaError::Shape { name: "w_init", expected, actual: start.shape() });
            }
            ica.start = Some(start * sphering);
        }
        match ica.fit_until(&data, stop) {
            Err(IcaError::RankDeficient { rank: rank @ 1.., .. }) if ica.components.is_none() => {
                Ica { components: Some(rank), ..ica }.fit_until(&data, stop)
            }
            result => result,
        }
    });
    let Fit { unmixing, mixing, sphering, mean, iterations, converged, indistinct, .. } = fit?.map_err(value_error)?;
    let fields = PyDict::new(py);
    for (name, matrix) in [("unmixing", unmixing), ("mixing", mixing), ("sphering", sphering)] {
        fields
            .set_item(name, PyArray2::from_owned_array(py, Array2::from_shape_fn(matrix.shape(), |at| matrix[at])))?;
    }
    fields.set_item("mean", numpy::PyArray1::from_slice(py, mean.as_slice()))?;
    fields.set_item("iterations", iterations)?;
    fields.set_item("converged", converged)?;
    fields.set_item("indistinct", indistinct.into_iter().map(|group| group.components).collect::<Vec<_>>())?;
    Ok(fields)
}

/// Copies a few rows at a time, which stay in the cache while each column takes its part.
fn matrix<T: Real>(array: ArrayView2<T>) -> DMatrix<T> {
    const ROWS: usize = 128;
    let mut matrix = DMatrix::zeros(array.nrows(), array.ncols());
    for (index, rows) in array.axis_chunks_iter(Axis(0), ROWS).enumerate() {
        for (column, values) in rows.columns().into_iter().enumerate() {
            let start = column * array.nrows() + index * ROWS;
            values.assign_to(&mut matrix.as_mut_slice()[start..][..values.len()]);
        }
    }
    matrix
}
