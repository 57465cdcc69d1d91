//! What an analysis found, as JSON, as text and as a page.

use serde::Serialize;
use unbraid::{
    Contrast,
    batch::{Fit, kurtosis, negentropy_by_contrast},
    nalgebra::DMatrix,
};

use crate::{
    report::{Page, Signal},
    table::{Column, Table},
};

/// The most signals whose traces and matrices a page shows, and whose pairs it plots.
const SHOWN: usize = 16;
const PAIRED: usize = 3;

#[derive(Serialize)]
pub struct Findings {
    method: String,
    samples: usize,
    columns: Vec<String>,
    iterations: usize,
    converged: bool,
    indistinct: Vec<Group>,
    sources: Vec<Source>,
    mean: Vec<f64>,
    /// Both by rows: s = unmixing · (x − mean), and x = mixing · s + mean.
    unmixing: Vec<Vec<f64>>,
    mixing: Vec<Vec<f64>>,
    /// The factor on the sources as they were written.
    output_scale: f64,
}

#[derive(Serialize)]
struct Group {
    /// From 1.
    sources: Vec<usize>,
    cause: String,
}

#[derive(Serialize)]
struct Source {
    name: String,
    /// Of the variance of all the columns.
    variance_share: f64,
    kurtosis: f64,
    negentropy: f64,
}

impl Findings {
    pub fn new(method: String, channels: &Table, fit: &Fit<f64>, sources: &Table, output_scale: f64) -> Self {
        let rows = |matrix: &DMatrix<f64>| matrix.row_iter().map(|row| row.iter().copied().collect()).collect();
        let variance = channels.matrix().row_variance().sum();
        let source = |(k, signal): (usize, Signal)| Source {
            name: signal.name.into(),
            variance_share: fit.mixing.column(k).norm_squared() / variance,
            kurtosis: kurtosis(signal.values),
            negentropy: negentropy_by_contrast(signal.values, Contrast::LogCosh),
        };
        let groups = fit.indistinct.iter().map(|group| Group {
            sources: group.components.iter().map(|k| k + 1).collect(),
            cause: group.cause.to_string(),
        });
        Self {
            method,
            samples: channels.rows(),
            columns: channels.columns.iter().map(|column| column.name.clone()).collect(),
            iterations: fit.iterations,
            converged: fit.converged,
            indistinct: groups.collect(),
            sources: signals(sources).into_iter().enumerate().map(source).collect(),
            mean: fit.mean.as_slice().into(),
            unmixing: rows(&fit.unmixing),
            mixing: rows(&fit.mixing),
            output_scale,
        }
    }

    /// Why the sources may not be the true ones.
    pub fn doubts(&self) -> Vec<String> {
        let Self { method, iterations, .. } = self;
        let of_group = |Group { sources, cause }: &Group| {
            let sources = Vec::from_iter(sources.iter().map(usize::to_string)).join(", ");
            format!(
                "{method} cannot tell sources {sources} apart, since {cause}; try another --method, or more samples"
            )
        };
        let unfinished = format!(
            "{method} had not converged after {iterations} iterations; raise --max-iterations, or try another --method"
        );
        self.indistinct.iter().map(of_group).chain((!self.converged).then_some(unfinished)).collect()
    }

    pub fn text(&self) -> String {
        let Self { method, samples, iterations, .. } = self;
        let row = |cells: [String; 4]| format!("\n{:<10} {:>10} {:>10} {:>12}", cells[0], cells[1], cells[2], cells[3]);
        let rows: String =
            [HEADINGS.map(String::from)].into_iter().chain(self.sources.iter().map(Source::cells)).map(row).collect();
        let (columns, plural) = (self.columns.len(), if *iterations == 1 { "" } else { "s" });
        format!("{method} on {samples} samples of {columns} columns: {iterations} iteration{plural}\n{rows}\n")
    }

    /// `stages` are the data, the sphered data and the sources.
    pub fn page(&self, title: &str, stages: [&Table; 3]) -> Page {
        let (mut page, stages) = (Page::new(format!("unbraid ica: {title}")), stages.map(signals));
        page.facts([
            ("Method", self.method.clone()),
            ("Samples", self.samples.to_string()),
            ("Columns", self.columns.len().to_string()),
            ("Sources", self.sources.len().to_string()),
            ("Iterations", self.iterations.to_string()),
            ("Converged", if self.converged { "yes" } else { "no" }.into()),
        ]);
        self.doubts().iter().for_each(|doubt| _ = page.text(format!("Warning: {doubt}.")));
        if self.columns.len() > SHOWN {
            page.text(format!("Traces and matrices are shown for the first {SHOWN} columns and sources."));
        }
        let titles = ["Before sphering", "After sphering", "After ICA"];
        page.heading("Scatter plots").text(
            "Sphering leaves the signals uncorrelated, with unit variance. ICA then turns them until they are independent, \
             which lines the cloud's edges or arms up with the axes.",
        );
        for (y, x) in (1..PAIRED.min(self.columns.len())).flat_map(|y| (0..y).map(move |x| (y, x))) {
            page.scatters(
                titles.iter().zip(&stages).filter_map(|(&title, stage)| Some((title, *stage.get(x)?, *stage.get(y)?))),
            );
        }
        for (title, stage) in titles.iter().zip(&stages) {
            page.heading(format!("{title}: traces"));
            page.traces(&stage[..stage.len().min(SHOWN)]);
        }
        page.heading("Sources").table(&HEADINGS, self.sources.iter().map(|source| source.cells().into()));
        let (columns, sources) = (
            Vec::from_iter(self.columns.iter().map(String::as_str)),
            Vec::from_iter(self.sources.iter().map(|source| &*source.name)),
        );
        add_matrix(page.heading("Mixing: data = mixing · sources + mean"), &self.mixing, &columns, &sources);
        add_matrix(page.heading("Unmixing: sources = unmixing · (data − mean)"), &self.unmixing, &sources, &columns);
        page
    }
}

const HEADINGS: [&str; 4] = ["", "variance", "kurtosis", "negentropy"];

impl Source {
    fn cells(&self) -> [String; 4] {
        let Self { name, variance_share, kurtosis, negentropy } = self;
        [name.clone(), format!("{:.1}%", 100.0 * variance_share), format!("{kurtosis:.2}"), format!("{negentropy:.3}")]
    }
}

fn signals<'a>(table: &'a Table) -> Vec<Signal<'a>> {
    let signal = |column: &'a Column| Some(Signal { name: &column.name, values: column.numbers()? });
    table.columns.iter().filter_map(signal).collect()
}

fn add_matrix(page: &mut Page, matrix: &[Vec<f64>], rows: &[&str], columns: &[&str]) {
    let cell =
        |entry: &f64| if (0.01..1e5).contains(&entry.abs()) { format!("{entry:.4}") } else { format!("{entry:.2e}") };
    let row = |(name, entries): (&&str, &Vec<f64>)| {
        [name.to_string()].into_iter().chain(entries.iter().take(SHOWN).map(cell)).collect()
    };
    page.table(&[&[""], &columns[..columns.len().min(SHOWN)]].concat(), rows.iter().zip(matrix).take(SHOWN).map(row));
}
