//! Any method of [`crate::batch`], fitted to the samples of some segments.

use std::sync::Arc;

use crate::batch::{Fit, Ica};
use crate::learn::statistics::{
    samples::{components, covariance, joined, without_outliers},
    segments::Segment,
};
use crate::learn::unmixing::Unmixing;

/// A batch fit of at most `ica.components` sources, of which `known` have been heard.
pub fn fit(ica: &Ica, segments: &[Arc<Segment>], guide: &Unmixing, known: usize) -> Option<Fit<f32>> {
    let segments = without_outliers(segments, guide);
    let components = components(&covariance(&segments), known, ica.components?);
    let start = ica.start.clone().filter(|start| start.nrows() == components);
    Ica { components: Some(components), start, ..ica.clone() }.fit(&joined(&segments)).ok()
}
