//! Numbers as people and spreadsheets write them.

use anyhow::{Result, bail};

use crate::console::quoted;

/// What may stand between groups of three digits, beside the mark that is not the decimal one.
const GROUP_MARKS: [char; 5] = [' ', '\u{a0}', '\u{202f}', '\'', '’'];

#[derive(Clone, Copy, Debug, PartialEq, clap::ValueEnum)]
pub enum Decimal {
    Point,
    Comma,
}

impl Decimal {
    /// The mark that makes a number of the most cells. Where both do equally well, a point is assumed only if it
    /// `is_usual` and no cell has a comma.
    pub fn of<'a>(cells: impl Iterator<Item = (u64, &'a str)>, is_usual: bool) -> Result<Self> {
        let (mut lead_of_point, mut doubt) = (0i64, None);
        for (line, cell) in cells {
            match [Self::Point, Self::Comma].map(|mark| mark.parse(cell)) {
                [Some(a), Some(b)] if a != b && (!is_usual || cell.contains(',')) => {
                    doubt = doubt.or(Some((line, cell)))
                }
                [point, comma] => lead_of_point += i64::from(point.is_some()) - i64::from(comma.is_some()),
            }
        }
        if let (0, Some((line, cell))) = (lead_of_point, doubt) {
            bail!(
                "line {line}: {} could have decimals or be in thousands; give --decimal point or --decimal comma",
                quoted(cell)
            );
        }
        Ok(if lead_of_point < 0 { Self::Comma } else { Self::Point })
    }

    /// The finite number in a cell.
    pub fn parse(self, cell: &str) -> Option<f64> {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        // Most cells are plain, and need none of the copies below.
        if !cell.contains(other)
            && let Ok(value) = cell.parse::<f64>()
        {
            return value.is_finite().then_some(value);
        }
        let (sign, digits) = match cell.strip_prefix(['-', '−']) {
            Some(digits) => (-1.0, digits),
            None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
        };
        let (whole, fraction) = digits.split_once(mark).unwrap_or((digits, ""));
        let is_mark = |c: char| c == other || GROUP_MARKS.contains(&c);
        let is_group = |group: &str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        let is_well_grouped = whole.split_once(is_mark).is_none_or(|(first, rest)| {
            (1..=3).contains(&first.len()) && !first.starts_with('0') && rest.split(is_mark).all(is_group)
        });
        if !is_well_grouped || whole.starts_with(['-', '+']) {
            return None;
        }
        let point = if fraction.is_empty() { "" } else { "." };
        let value: f64 = format!("{}{point}{fraction}", whole.replace(is_mark, "")).parse().ok()?;
        value.is_finite().then_some(sign * value)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_must_have_three_digits() {
        let parsed = ["1,234.5", "−1 234", "+.5", "1E-3", "1,23", "0,123", "--1", "inf", "", "."]
            .map(|cell| Decimal::Point.parse(cell));
        assert_eq!(parsed[..4], [1234.5, -1234.0, 0.5, 0.001].map(Some));
        assert_eq!(parsed[4..], [None; 6]);
        assert_eq!(
            ["1.234,5", "-2,5e2", "1.5"].map(|cell| Decimal::Comma.parse(cell)),
            [Some(1234.5), Some(-250.0), None]
        );
    }

    #[test]
    fn the_mark_is_found_from_all_cells_or_asked_for() {
        let of = |cells: &[&str], is_usual| Decimal::of(cells.iter().map(|&cell| (7, cell)), is_usual);
        assert_eq!(of(&["1,234", "0,5"], true).unwrap(), Decimal::Comma);
        assert_eq!(of(&["1.234", "987"], true).unwrap(), Decimal::Point);
        assert!(of(&["1.234", "987"], false).is_err());
        assert!(of(&["1,234", "987"], true).unwrap_err().to_string().starts_with("line 7: '1,234' could"));
    }
}
