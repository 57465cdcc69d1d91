//! Cuts text into cells, and finds where in them the names and the data are.

use anyhow::{Result, bail};
use csv::{ReaderBuilder, StringRecord, Trim};

use super::numbers::Decimal;

/// In the order in which they are tried. Commas come late, since they may be decimal ones.
const DELIMITERS: [u8; 4] = *b"\t;|,";
/// What programs write where a value is missing.
const MISSING: [&str; 9] = ["", "-", "?", "na", "n/a", "nan", "null", "none", "#n/a"];
/// The fewest rows below it for a first row of 0, 1, 2 to be taken for names.
const FEWEST_ROWS: usize = 10;

/// A line that is not empty.
pub struct Row {
    /// From 1.
    pub line: u64,
    cells: StringRecord,
}

impl Row {
    /// Empty past the row's end.
    pub fn cell(&self, column: usize) -> &str {
        self.cells.get(column).unwrap_or("")
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        self.cells.iter()
    }

    pub fn is_comment(&self) -> bool {
        self.cell(0).starts_with('#') && !self.cell(0).ends_with(['!', '?', '#']) && !is_missing(self.cell(0))
    }
}

pub fn is_missing(cell: &str) -> bool {
    MISSING.iter().any(|missing| missing.eq_ignore_ascii_case(cell))
}

/// The rows, and the delimiter: the first that most lines have, or else runs of spaces.
pub fn split(text: &str) -> Result<(Vec<Row>, Option<u8>)> {
    let text = text.replace("\r\n", "\n").replace('\r', "\n");
    let lines = || text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    let is_common = |&delimiter: &u8| {
        2 * lines().filter(|(line, _)| line.as_bytes().contains(&delimiter)).count() > lines().count()
    };
    let Some(delimiter) = DELIMITERS.into_iter().find(is_common) else {
        return Ok((
            lines().map(|(cells, line)| Row { line, cells: cells.split_whitespace().collect() }).collect(),
            None,
        ));
    };
    let mut builder = ReaderBuilder::new();
    builder.has_headers(false).flexible(true).trim(Trim::All).delimiter(delimiter);
    let mut rows = Vec::new();
    for cells in builder.from_reader(text.as_bytes()).into_records() {
        let cells = cells?;
        // A record's position is that of the empty lines before it.
        let (start, line) = cells.position().map_or((0, 0), |at| (at.byte() as usize, at.line()));
        let line = line + text[start..].bytes().take_while(|&byte| byte == b'\n').count() as u64;
        rows.extend(cells.iter().any(|cell| !cell.is_empty()).then_some(Row { line, cells }));
    }
    Ok((rows, Some(delimiter)))
}

pub struct Layout {
    /// For each column, whether most of its cells are numbers.
    pub is_numeric: Vec<bool>,
    /// The row of names, and the first of the data.
    pub names: Option<usize>,
    pub first: usize,
}

impl Layout {
    pub fn of(rows: &[Row], decimal: Decimal) -> Result<Self> {
        let (mut counts, mut rows_with_numbers) = (Vec::new(), 0);
        for row in rows {
            counts.resize(counts.len().max(row.cells.len()), 0);
            let numbers = counts.iter_mut().zip(row.cells()).filter(|(_, cell)| decimal.parse(cell).is_some());
            rows_with_numbers += usize::from(numbers.map(|(count, _)| *count += 1).count() > 0);
        }
        let is_numeric: Vec<_> = counts.iter().map(|count| 2 * count > rows_with_numbers).collect();
        let cells = |row: usize| (0..is_numeric.len()).filter(|&at| is_numeric[at]).map(move |at| rows[row].cell(at));
        let has_number = |row: usize| cells(row).any(|cell| decimal.parse(cell).is_some());
        // A mistyped number begins like one. It makes a row of data, so that it is reported. So does any fault in a row
        // that comes after the names and is otherwise numbers.
        let begins_as_number =
            |cell: &str| cell.trim_start_matches(['-', '−', '+', '.', '(']).starts_with(char::is_numeric);
        let follows_names =
            |row: usize| row > 0 && cells(row - 1).all(|cell| !cell.is_empty() && !begins_as_number(cell));
        let is_data = |&row: &usize| {
            let is_whole = has_number(row) && cells(row).all(|cell| is_missing(cell) || begins_as_number(cell));
            let is_mostly = 2 * cells(row).filter(|cell| begins_as_number(cell)).count() >= cells(row).count().max(1);
            !rows[row].is_comment() && (is_whole || is_mostly && follows_names(row))
        };
        let Some(mut first) = (0..rows.len()).find(is_data) else {
            bail!(
                "it has no rows of numbers; give a row per sample and a column per channel, as CSV, TSV, .npy or WAV"
            );
        };
        // pandas names its columns 0, 1, 2.
        let counts_up = |from: usize| {
            let names: Vec<_> = rows[first].cells().filter(|cell| !cell.is_empty()).collect();
            names.len() > 1 && names.iter().zip(from..).all(|(name, count)| *name == count.to_string())
        };
        let has_fractions = |row: usize| cells(row).any(|cell| decimal.parse(cell).is_some_and(|x| x.fract() != 0.0));
        let has_gap = first == 0 && rows[0].cell(0).is_empty();
        if first == 0 && rows.len() > FEWEST_ROWS && (counts_up(0) || counts_up(1)) && (has_gap || has_fractions(1)) {
            first = 1;
        }
        // An index may have no name. Below the names there may be a row of units.
        let is_full =
            |row: usize| cells(row).skip(1).all(|cell| !cell.is_empty()) && cells(row).any(|cell| !cell.is_empty());
        let above = (0..first).rev().take_while(|&row| {
            is_full(row) && (row + 1 == first || !has_number(row) && rows[row].line + 1 == rows[row + 1].line)
        });
        Ok(Self { names: above.take(2).last(), first, is_numeric: is_numeric.clone() })
    }
}
