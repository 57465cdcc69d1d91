//! `--from` and `--to`, and times as people write them.

use std::ops::Range;

use anyhow::{Result, bail};

use crate::exit::wrong_call;

#[derive(Clone, Copy, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct Span {
    /// Leave out what comes before this time, in seconds or as in 12:30 or 1:02:30.5
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = seconds)]
    pub from: Option<f64>,
    /// Leave out what comes after this time
    #[arg(long, value_name = "TIME", allow_negative_numbers = true, value_parser = seconds)]
    pub to: Option<f64>,
}

impl Span {
    /// Refuses what is wrong whatever the input.
    pub fn check(self) -> Result<()> {
        match (self.from.unwrap_or(0.0), self.to) {
            (from, Some(to)) if to <= from => {
                Err(wrong_call(format!("--to {} must come after --from {}", clock(to), clock(from))))
            }
            _ => Ok(()),
        }
    }

    pub fn is_all(self) -> bool {
        self.from.is_none() && self.to.is_none()
    }

    /// The frames that are wanted, however many there are.
    pub fn frames(self, rate: u32) -> Range<usize> {
        let frame = |seconds: f64| ((seconds * f64::from(rate)).round() as usize).min(usize::MAX / 8);
        frame(self.from.unwrap_or(0.0))..frame(self.to.unwrap_or(f64::INFINITY))
    }

    /// The same, of a recording of so many `frames`.
    pub fn within(self, frames: usize, rate: u32) -> Result<Range<usize>> {
        let wanted = self.frames(rate);
        if wanted.start >= frames && wanted.start > 0 {
            let [from, length] = [wanted.start, frames].map(|frame| clock(frame as f64 / f64::from(rate)));
            bail!("--from {from} is past the recording's end at {length}; choose an earlier time");
        }
        Ok(wanted.start..wanted.end.min(frames))
    }
}

fn seconds(text: &str) -> Result<f64, &'static str> {
    let fields = text
        .split(':')
        .map(|field| field.parse().ok().filter(|value: &f64| value.is_finite() && value.is_sign_positive()));
    let fields = fields
        .collect::<Option<Vec<_>>>()
        .filter(|fields| fields.len() <= 3 && fields[1..].iter().all(|&value| value < 60.0));
    Ok(fields
        .ok_or("write seconds as in 90, or a time as in 1:30 or 1:02:30.5")?
        .iter()
        .fold(0.0, |sum, value| 60.0 * sum + value))
}

/// A time for a message, as in `1:30.0` or `1:02:30.5`.
pub fn clock(seconds: f64) -> String {
    let tenths = (10.0 * seconds).round() as u64;
    let (hours, minutes, rest) = (tenths / 36_000, tenths / 600 % 60, (tenths % 600) as f64 / 10.0);
    if hours > 0 { format!("{hours}:{minutes:02}:{rest:04.1}") } else { format!("{minutes}:{rest:04.1}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_they_are_shown() {
        for (text, value) in [("0:07.5", 7.5), ("12:30.0", 750.0), ("1:02:30.5", 3750.5)] {
            assert_eq!((seconds(text), &clock(value)[..]), (Ok(value), text));
        }
        assert_eq!((seconds("90"), &clock(59.97)[..]), (Ok(90.0), "1:00.0"));
        assert!(["", "-1", "1:75", "nan", "1:2:3:4", "1,5"].iter().all(|text| seconds(text).is_err()));
    }
}
