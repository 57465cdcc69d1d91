//! NumPy's `.npy` files.

use std::io;

use anyhow::{Context, Result, bail};
use npyz::{DType, NpyFile, Order, TypeChar, WriteOptions, WriterBuilder};
use unbraid::nalgebra::DMatrix;

pub const MARK: &[u8] = b"\x93NUMPY";

/// Reads an array of one or two dimensions, of any real type and in either order.
pub fn read(bytes: &[u8]) -> Result<DMatrix<f64>> {
    const DAMAGED: &str = "it is damaged or cut short; save it again with numpy.save";
    let file = NpyFile::new(bytes).context(DAMAGED)?;
    let (rows, columns) = match *file.shape() {
        [rows] => (rows as usize, 1),
        [rows, columns] => (rows as usize, columns as usize),
        ref shape => bail!("the array has {} dimensions; reshape it to a row per sample", shape.len()),
    };
    if rows == 0 || columns == 0 {
        bail!("the array is empty");
    } else if rows.saturating_mul(columns) > bytes.len() {
        bail!(DAMAGED);
    }
    let (order, dtype) = (file.order(), file.dtype());
    let kind = if let DType::Plain(kind) = &dtype { Some((kind.type_char(), kind.size_field())) } else { None };
    let values = match kind {
        Some((TypeChar::Float, 8)) => file.into_vec(),
        Some((TypeChar::Float, 4)) => widened(file, <f64 as From<f32>>::from),
        Some((TypeChar::Int, 8)) => widened(file, |value: i64| value as f64),
        Some((TypeChar::Int, 4)) => widened(file, <f64 as From<i32>>::from),
        Some((TypeChar::Int, 2)) => widened(file, <f64 as From<i16>>::from),
        Some((TypeChar::Int, 1)) => widened(file, <f64 as From<i8>>::from),
        Some((TypeChar::Uint, 8)) => widened(file, |value: u64| value as f64),
        Some((TypeChar::Uint, 4)) => widened(file, <f64 as From<u32>>::from),
        Some((TypeChar::Uint, 2)) => widened(file, <f64 as From<u16>>::from),
        Some((TypeChar::Uint, 1)) => widened(file, <f64 as From<u8>>::from),
        _ => bail!("its type is {}; convert it with .astype(float)", dtype.descr()),
    };
    let matrix = match order {
        Order::C => DMatrix::from_row_slice(rows, columns, &values.context(DAMAGED)?),
        Order::Fortran => DMatrix::from_vec(rows, columns, values.context(DAMAGED)?),
    };
    if let Some(at) = matrix.iter().position(|value| !value.is_finite()) {
        bail!("it holds {} at [{}, {}]; remove or replace that value", matrix[at], at % rows, at / rows);
    }
    Ok(matrix)
}

fn widened<T: npyz::Deserialize>(file: NpyFile<&[u8]>, widen: fn(T) -> f64) -> io::Result<Vec<f64>> {
    Ok(file.into_vec()?.into_iter().map(widen).collect())
}

/// The file of a matrix, as `float64` by rows.
pub fn bytes(matrix: &DMatrix<f64>) -> io::Result<Vec<u8>> {
    let (mut bytes, shape) = (Vec::new(), [matrix.nrows() as u64, matrix.ncols() as u64]);
    let mut writer = WriteOptions::<f64>::new().default_dtype().shape(&shape).writer(&mut bytes).begin_nd()?;
    writer.extend(matrix.transpose().iter().copied())?;
    writer.finish()?;
    Ok(bytes)
}
