//! `--from` and `--to`, and times as people write them.

use anyhow::Result;
use unbraid::take;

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
        self.times().check().map_err(|error| wrong_call(format!("{error}; change --from or --to")))
    }

    pub fn times(self) -> take::Span {
        take::Span { from: self.from, to: self.to }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_read_as_people_write_them() {
        assert_eq!(["90", "0:07.5", "12:30", "1:02:30.5"].map(seconds), [90.0, 7.5, 750.0, 3750.5].map(Ok));
        assert!(["", "-1", "1:75", "nan", "1:2:3:4", "1,5"].iter().all(|text| seconds(text).is_err()));
    }
}
