//! Reads the columns of a CSV, TSV or space-separated table. A cell that cannot be read is an error, never a gap.

use anyhow::{Result, anyhow, bail};

use super::{
    Column, Values,
    layout::{self, Layout, Row, is_missing},
    numbers::Decimal,
};
use crate::console::{Console, quoted};

/// What a spreadsheet's last row may be called if it is no sample.
const SUMMARIES: [&str; 5] = ["total", "totals", "sum", "mean", "average"];
/// The characters of a cell that a message shows.
const SHOWN: usize = 40;

pub fn read(bytes: &[u8], decimal: Option<Decimal>, console: &Console) -> Result<Vec<Column>> {
    let (text, _, is_garbled) = encoding_rs::UTF_8.decode(bytes);
    if bytes.starts_with(b"PK\x03\x04") || bytes.starts_with(b"\xd0\xcf\x11\xe0") {
        bail!("it is a workbook or an archive; save the sheet as CSV, or the array with numpy.save");
    } else if text.contains('\0') {
        bail!("it is not text, .npy or WAV; save it as CSV in UTF-8");
    }
    let (rows, delimiter) = layout::split(&text)?;
    let cells = rows.iter().flat_map(|row| row.cells().map(|cell| (row.line, cell)));
    let decimal = decimal.map_or_else(|| Decimal::of(cells, delimiter != Some(b';')), Ok)?;
    let Layout { is_numeric, names, first } = Layout::of(&rows, decimal)?;
    if first > usize::from(names.is_some()) {
        console.note(format!("the data begins on line {}", rows[first].line));
    }
    if is_garbled {
        console.note("the file is not in UTF-8, so some letters of its names are lost");
    }
    let data: Vec<_> = rows[first..].iter().filter(|row| !row.is_comment()).collect();
    let last = data[data.len() - 1];
    if let Some(word) = last.cells().find(|cell| SUMMARIES.contains(&&*cell.to_lowercase())) {
        bail!("line {}: the row {} is no sample; delete it", last.line, quoted(word));
    }
    let mut columns = Vec::new();
    for (at, is_numeric) in is_numeric.into_iter().enumerate() {
        let name = names.map_or("", |names| rows[names].cell(at));
        let name = if at == 0 { name.strip_prefix("# ").unwrap_or(name) } else { name };
        let name = if name.is_empty() { format!("column-{}", at + 1) } else { name.into() };
        let fault =
            |row: &Row| fault(row.cell(at), decimal).context(format!("line {}, column {}", row.line, quoted(&name)));
        let values = if is_numeric {
            let numbers = data.iter().map(|row| decimal.parse(row.cell(at)).ok_or_else(|| fault(row)));
            Values::Numbers(numbers.collect::<Result<_>>()?)
        } else if data.iter().all(|row| row.cell(at).is_empty()) {
            if names.is_some_and(|names| !rows[names].cell(at).is_empty()) {
                console.note(format!("the column {} is empty", quoted(&name)));
            }
            continue;
        } else if let Some(odd) = data.iter().find(|row| !is_label(row.cell(at))) {
            // Numbers among labels are a channel with many faults, or the spill of a row with too many cells.
            let is_spill =
                names.is_none_or(|names| rows[names].cell(at).is_empty()) && decimal.parse(odd.cell(at)).is_some();
            if is_spill {
                bail!("line {} has more cells than the others; check its delimiters and decimal marks", odd.line);
            }
            return Err(fault(data.iter().find(|row| decimal.parse(row.cell(at)).is_none()).unwrap_or(odd)));
        } else {
            Values::Labels(data.iter().map(|row| row.cell(at).into()).collect())
        };
        columns.push(Column { name, number: at + 1, values });
    }
    Ok(columns)
}

/// Whether a cell is a word, a date or a time of day, and not a number with something wrong about it.
fn is_label(cell: &str) -> bool {
    let is_date = ['-', '/', '.', ' '].iter().any(|&mark| cell.split(mark).filter(|part| !part.is_empty()).count() > 2);
    cell.is_empty()
        || cell.starts_with(|c: char| c.is_alphabetic() || "=@".contains(c))
        || cell.contains(':')
        || is_date
}

fn fault(cell: &str, decimal: Decimal) -> anyhow::Error {
    let (shown, example) =
        (quoted(cell.chars().take(SHOWN).collect::<String>()), if decimal == Decimal::Point { "-1.5" } else { "-1,5" });
    match is_missing(cell) {
        true => anyhow!("the value is missing; fill it in, or delete the row"),
        false => anyhow!("{shown} is not a number; write it like {example}, without a unit, or delete the row"),
    }
}
