//! What a loop must meet for the command to succeed.

use anyhow::{Context, Result, bail};
use unbraid::loopback::Path;

use super::outcome::Outcome;

#[derive(clap::Args)]
#[command(about = None, long_about = None, next_help_heading = "Limits (exit with 1 past them)")]
pub struct Limits {
    /// The paths that must be there, upright, and the only ones: OUTPUT:INPUT, as in 1:1,2:2
    #[arg(long, value_name = "LIST", value_delimiter = ',', value_parser = pair)]
    pub expect: Vec<[usize; 2]>,
    /// The longest round trip
    #[arg(long, value_name = "MS", value_parser = size)]
    max_latency: Option<f64>,
    /// The most glitches
    #[arg(long, value_name = "N")]
    max_glitches: Option<u32>,
    /// The largest drift, either way
    #[arg(long, value_name = "PPM", value_parser = size)]
    max_drift: Option<f64>,
    /// The highest noise floor of a connected input
    #[arg(long, value_name = "DBFS", value_parser = number)]
    max_noise: Option<f64>,
    /// The strongest crosstalk, as in -60
    #[arg(long, value_name = "DB", value_parser = number)]
    max_crosstalk: Option<f64>,
    /// The lowest gain of a path
    #[arg(long, value_name = "DB", value_parser = number)]
    min_gain: Option<f64>,
    /// The highest gain of a path
    #[arg(long, value_name = "DB", value_parser = number)]
    max_gain: Option<f64>,
    /// The widest span of a path's response, from 50 Hz to 20 kHz
    #[arg(long, value_name = "DB", value_parser = size)]
    max_ripple: Option<f64>,
    /// The highest THD+N of a path, as in -80; it implies --thd
    #[arg(long, value_name = "DB", value_parser = number)]
    pub max_thd: Option<f64>,
}

pub fn number(text: &str) -> Result<f64> {
    let number: f64 = text.parse()?;
    if number.is_finite() { Ok(number) } else { bail!("it must be a number") }
}

fn size(text: &str) -> Result<f64> {
    number(text).and_then(|size| if size >= 0.0 { Ok(size) } else { bail!("it cannot be below 0") })
}

fn pair(text: &str) -> Result<[usize; 2]> {
    let channel = |text: &str| text.trim().parse::<u16>().ok().filter(|&number| number > 0).map(usize::from);
    let pair = text.split_once(':').and_then(|(output, input)| Some([channel(output)?, channel(input)?]));
    pair.context("it must be an output and an input, counted from 1, as in 1:2")
}

impl Limits {
    /// Each way in which the loop fails. Clipping is one whatever the limits.
    pub fn failures(&self, outcome: &Outcome) -> Vec<String> {
        let report = &outcome.report;
        let floors = outcome.input.channels.iter().zip(&report.noise_floor_db);
        let connected = floors.filter(|&(&input, _)| outcome.connections().any(|path| path.input == input));
        let whole = [
            ("max-latency", self.max_latency, Some(report.round_trip_ms)),
            ("max-glitches", self.max_glitches.map(f64::from), Some(report.glitch_count as f64)),
            ("max-drift", self.max_drift, Some(report.drift_ppm.abs())),
            ("max-noise", self.max_noise, connected.map(|(_, &db)| db).reduce(f64::max)),
            ("max-crosstalk", self.max_crosstalk, report.crosstalk_db),
        ];
        let mut failures: Vec<_> = whole.into_iter().filter_map(|check| excess("the loop", check)).collect();
        failures.extend(outcome.connections().flat_map(|path| self.failures_of(path)));
        for &[output, input] in &self.expect {
            if !outcome.connections().any(|path| [path.output, path.input] == [output, input]) {
                failures
                    .push(format!("--expect has {output}:{input}, but output {output} does not reach input {input}"));
            }
        }
        let is_clipped = |input: &&usize| report.paths.iter().any(|path| path.clipped && path.input == **input);
        let clipped = outcome.input.channels.iter().filter(is_clipped);
        failures.extend(clipped.map(|input| format!("input {input} clipped, so lower its gain or --level")));
        failures
    }

    fn failures_of(&self, path: &Path) -> Vec<String> {
        let name = format!("output {} to input {}", path.output, path.input);
        let checks = [
            ("min-gain", self.min_gain, Some(path.gain_db)),
            ("max-gain", self.max_gain, Some(path.gain_db)),
            ("max-ripple", self.max_ripple, path.ripple_db),
            ("max-thd", self.max_thd, path.thd_n_db),
        ];
        let mut failures: Vec<_> = checks.into_iter().filter_map(|check| excess(&name, check)).collect();
        if self.max_ripple.is_some() && path.ripple_db.is_none() {
            failures.push(format!("--max-ripple is set, but part of the response of {name} is lost in the noise"));
        }
        let is_expected = self.expect.contains(&[path.output, path.input]);
        if is_expected && path.inverted {
            failures.push(format!("{name} is inverted"));
        } else if !is_expected && !self.expect.is_empty() {
            failures.push(format!("{name} is connected, but is not in --expect"));
        }
        failures
    }
}

/// Says so if what was found of `subject` is past an option's limit.
fn excess(subject: &str, (option, limit, found): (&str, Option<f64>, Option<f64>)) -> Option<String> {
    let (limit, found) = limit.zip(found)?;
    let is_within = if option.starts_with("min") { found >= limit } else { found <= limit };
    (!is_within).then(|| format!("--{option} is {limit}, but {subject} has {}", (found * 1000.0).round() / 1000.0))
}
