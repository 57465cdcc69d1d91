//! `unbraid ica`: independent component analysis of a table.

mod findings;
mod options;

use std::path::PathBuf;

use anyhow::{Result, anyhow, bail};
use unbraid::batch::{IcaError, Sphering};

use self::{findings::Findings, options::IcaOptions};
use crate::{
    audio::name_or,
    console::{Console, quoted},
    exit::wrong_call,
    report::ReportOption,
    table::{Column, Decimal, Destination, Table},
};

/// Find the independent components of data that need not be sound
///
/// The data has a row per sample and a column per channel: CSV, TSV, a NumPy .npy file, or a WAV at any rate. Columns of
/// times or labels are left out of the analysis, and copied to a CSV or TSV of the sources. The sources have unit
/// variance, and come in the order of the variance that they explain.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  unbraid ica ecg.csv -o sources.csv --report ica.html
  unbraid ica eeg.npy -o sources.npy --method infomax --components 20 --json
  unbraid ica leads.wav -o sources.tsv --method sobi --lags 1,2,5,10")]
pub struct Args {
    /// The data, or - for stdin
    data: PathBuf,
    /// Where the sources go: .csv, .tsv, .npy, .wav, or - for CSV on stdout
    #[arg(short, long, value_name = "SOURCES")]
    output: PathBuf,
    /// The columns to analyse, by name or counted from 1, as in 2,3,V5 [default: all but times and labels]
    #[arg(long, value_name = "LIST", value_delimiter = ',', visible_alias = "channels")]
    columns: Vec<String>,
    /// The data has a row per channel and a column per sample
    #[arg(long)]
    transpose: bool,
    /// The decimal mark of a text file [default: found from the numbers]
    #[arg(long, value_name = "MARK")]
    decimal: Option<Decimal>,
    /// The sample rate of a .wav output [default: that of a WAV input]
    #[arg(long, value_name = "HZ", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    rate: Option<u32>,
    #[command(flatten)]
    report: ReportOption,
    /// Replace files that exist (never an input)
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    analysis: IcaOptions,
}

pub fn run(args: Args, console: &Console) -> Result<()> {
    let inputs: Vec<_> = args.analysis.files().chain([args.data.clone()]).collect();
    let destination = Destination::open(&args.output, args.force, &inputs)?;
    let (report, ica) = (args.report.open(args.force, &inputs)?, args.analysis.ica(console)?);
    let table = Table::read(&args.data, args.decimal, console)?;
    let rate = args.rate.or(table.rate);
    if destination.is_audio() && rate.is_none() {
        return Err(wrong_call("a WAV needs a sample rate; give --rate, or write .csv or .npy"));
    }
    let table = if args.transpose { Table::of_matrix(&table.matrix().transpose(), "row") } else { table };
    let (channels, beside) = pick(table, &args.columns, console)?;
    let data = channels.matrix();
    let fit = ica.fit(&data).map_err(|error| explained(error, &channels))?;
    let sources = Table { rate, ..Table::of_matrix(&fit.transform(&data)?, "source") };
    let scale = destination.write(&sources, &beside)?;

    let findings = Findings::new(args.analysis.method(), &channels, &fit, &sources, scale);
    findings.doubts().iter().for_each(|doubt| console.warn(doubt));
    let place = name_or(&args.output, "stdout");
    console.summary(&findings, format!("{}\nWrote the sources to {place}", findings.text()))?;
    let Some(report) = report else { return Ok(()) };
    let sphered = Table::of_matrix(&Sphering::fit(&data, ica.components)?.transform(&data)?, "sphered");
    let title = args.data.file_name().unwrap_or_default().to_string_lossy();
    report.write(findings.page(&title, [&channels, &sphered, &sources]), console)
}

/// The columns to analyse, in the order `wanted`, and those of times and labels.
fn pick(table: Table, wanted: &[String], console: &Console) -> Result<(Table, Table)> {
    let is_channel = |column: &Column| column.numbers().is_some() && (table.rate.is_some() || !column.is_clock());
    let (mut rest, mut channels) = (table.columns, Vec::new());
    let names = Vec::from_iter(rest.iter().take(20).map(|column| quoted(&column.name))).join(", ");
    for wanted in wanted.iter().map(|wanted| wanted.trim()) {
        let by_name = rest.iter().position(|column| column.name == wanted);
        match by_name.or_else(|| rest.iter().position(|column| wanted.parse() == Ok(column.number))) {
            Some(at) if rest[at].numbers().is_some() => channels.push(rest.remove(at)),
            Some(_) => {
                return Err(wrong_call(format!(
                    "the column {} holds no numbers; leave it out of --columns",
                    quoted(wanted)
                )));
            }
            None => {
                return Err(wrong_call(format!(
                    "--columns names {} twice, or no such column; there are {names}",
                    quoted(wanted)
                )));
            }
        }
    }
    let (unpicked, beside): (Vec<_>, Vec<_>) = rest.into_iter().partition(is_channel);
    if wanted.is_empty() {
        channels = unpicked;
        for column in &beside {
            let kind =
                if column.numbers().is_some() { "a time or a count (--columns can take it in)" } else { "labels" };
            console.note(format!("the column {} holds {kind}, and is not analysed", quoted(&column.name)));
        }
    }
    if channels.len() < 2 {
        bail!("ICA needs at least 2 columns of numbers, one per channel, but there are {}", channels.len());
    }
    Ok((Table { columns: channels, rate: table.rate }, Table { columns: beside, rate: None }))
}

/// The error with its remedy in this command's terms.
fn explained(error: IcaError, channels: &Table) -> anyhow::Error {
    let is_constant = |column: &&Column| column.numbers().is_some_and(|values| values.iter().all(|x| *x == values[0]));
    match (&error, channels.columns.iter().find(is_constant)) {
        (IcaError::Channels(_) | IcaError::TooFewSamples { .. }, _) if channels.columns.len() >= channels.rows() => {
            anyhow!("{error}; if each row is a channel, give --transpose")
        }
        (IcaError::RankDeficient { .. }, Some(column)) => {
            anyhow!("the column {} is constant; leave it out with --columns", quoted(&column.name))
        }
        (IcaError::RankDeficient { rank, .. }, None) => {
            anyhow!(
                "some columns are combinations of the others; give --components {rank}, or leave them out with --columns"
            )
        }
        (IcaError::Setting(_) | IcaError::Components { .. } | IcaError::Shape { .. }, _) => wrong_call(error),
        _ => error.into(),
    }
}
