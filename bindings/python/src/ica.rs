//! Independent component analysis of any data.

use std::sync::atomic::AtomicBool;

use numpy::{
    Element, PyArray2, PyReadonlyArray1, PyReadonlyArray2,
    ndarray::{Array2, ArrayView2, ShapeBuilder},
};
use pyo3::{prelude::*, types::PyDict};
use unbraid::{
    batch::{Algorithm, CumulantSet, Data, Fit, Ica, IcaError, Real, Sphering, Variants},
    nalgebra::{DMatrix, DVector},
};

use crate::{
    interrupt::{interruptible, without_panic},
    settings::Keywords,
    value_error,
};

/// The most values times iterations that are worked on the caller's thread, where Ctrl-C has to wait. They take a few
/// tenths of a second if all the iterations are used, and mostly less than other threads take to start.
const BRIEF: usize = 150_000_000;
/// The samples that cost as much, for each feature, as an iteration's algebra.
const ALGEBRA: usize = 50;

#[derive(FromPyObject)]
pub enum Array<'py> {
    Single(PyReadonlyArray2<'py, f32>),
    Double(PyReadonlyArray2<'py, f64>),
}

impl Array<'_> {
    fn samples(&self) -> usize {
        match self {
            Self::Single(array) => array.as_array().nrows(),
            Self::Double(array) => array.as_array().nrows(),
        }
    }
}

/// Gives the fields of a [`Fit`]. Unless `components` is given, there are as many as the data's rank.
#[pyfunction]
pub fn fit<'py>(data: Array<'py>, method: &str, keywords: Bound<'py, PyDict>) -> PyResult<Bound<'py, PyDict>> {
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
        Array::Single(array) => fitted(py, ica, sphered_start, array.as_array()),
        Array::Double(array) => fitted(py, ica, sphered_start, array.as_array()),
    }
}

fn fitted<'py, T: Real + Element>(
    py: Python<'py>,
    mut ica: Ica,
    sphered_start: Option<DMatrix<f64>>,
    data: ArrayView2<T>,
) -> PyResult<Bound<'py, PyDict>> {
    let (samples, features) = data.dim();
    let work = ((samples + ALGEBRA * features) * features).saturating_mul(ica.max_iterations.max(500));
    // `Sphering::fit` uses every core.
    let is_brief = work <= BRIEF && sphered_start.is_none();
    ica.parallel = !is_brief;
    let fit = |stop: &AtomicBool| {
        if let Some(start) = sphered_start {
            let sphering = Sphering::fit(&matrix(data), ica.components)?.matrix;
            let expected = (ica.directions.unwrap_or(sphering.nrows()), sphering.nrows());
            if start.shape() != expected {
                return Err(IcaError::Shape { name: "w_init", expected, actual: start.shape() });
            }
            ica.start = Some(start * sphering);
        }
        let mut copy = Vec::new();
        let data = borrowed(data, &mut copy);
        match ica.fit_until(data, stop) {
            Err(IcaError::RankDeficient { rank: rank @ 1.., .. }) if ica.components.is_none() => {
                Ica { components: Some(rank), ..ica }.fit_until(data, stop)
            }
            result => result,
        }
    };
    let fit = match is_brief {
        true => py.detach(|| without_panic(|| fit(&AtomicBool::new(false)))),
        false => interruptible(py, fit),
    };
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

/// (data − mean) · matrixᵀ, in the data's type.
#[pyfunction]
pub fn project<'py>(
    data: Array<'py>,
    mean: PyReadonlyArray1<'py, f64>,
    matrix: PyReadonlyArray2<'py, f64>,
) -> PyResult<Bound<'py, PyAny>> {
    let (py, mean, matrix) = (mean.py(), mean.as_array().to_vec().into(), self::matrix(matrix.as_array()));
    match data {
        Array::Single(array) => projected(py, array.as_array(), &mean, &matrix),
        Array::Double(array) => projected(py, array.as_array(), &mean, &matrix),
    }
}

fn projected<'py, T: Real + Element>(
    py: Python<'py>,
    data: ArrayView2<T>,
    mean: &DVector<f64>,
    matrix: &DMatrix<f64>,
) -> PyResult<Bound<'py, PyAny>> {
    let projected = py.detach(|| borrowed(data, &mut Vec::new()).project(mean, matrix)).map_err(value_error)?;
    let array = Array2::from_shape_vec(projected.shape().f(), projected.data.into()).map_err(value_error)?;
    Ok(PyArray2::from_owned_array(py, array).into_any())
}

/// An array in C's or Fortran's order is read where it lies, and any other from `copy`.
fn borrowed<'a, 'b: 'a, T: Real>(array: ArrayView2<'b, T>, copy: &'a mut Vec<T>) -> Data<'a, T> {
    let (samples, features) = array.dim();
    match (array.to_slice(), array.reversed_axes().to_slice()) {
        (Some(values), _) => Data::by_rows(values, samples, features),
        (_, Some(values)) => Data::by_columns(values, samples, features),
        _ => {
            *copy = array.iter().copied().collect();
            Data::by_rows(copy, samples, features)
        }
    }
}

fn matrix<T: Real>(array: ArrayView2<T>) -> DMatrix<T> {
    DMatrix::from_fn(array.nrows(), array.ncols(), |row, column| array[(row, column)])
}
