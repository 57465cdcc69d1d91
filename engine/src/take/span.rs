//! A part of a take, and times as people read them.

use std::ops::Range;

/// A part of a recording, in seconds. The default is all of it.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Span {
    /// What comes before this time is left out.
    pub from: Option<f64>,
    /// What comes after this time is left out.
    pub to: Option<f64>,
}

/// A span that holds no sound.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SpanError {
    /// A time is negative, or is no number.
    #[error("a time must be 0 seconds or more, not {0}")]
    Time(f64),
    /// It ends before it starts.
    #[error("the end at {} must come after the start at {}", clock(*.to), clock(*.from))]
    Order {
        /// In seconds.
        from: f64,
        /// In seconds.
        to: f64,
    },
    /// It starts after the recording.
    #[error("the start at {} is past the recording's end at {}; choose an earlier time", clock(*.from), clock(*.length))]
    PastEnd {
        /// In seconds.
        from: f64,
        /// The recording's, in seconds.
        length: f64,
    },
}

impl Span {
    /// Refuses what is wrong whatever the recording.
    pub fn check(self) -> Result<(), SpanError> {
        let (from, to) = (self.from.unwrap_or(0.0), self.to.unwrap_or(f64::INFINITY));
        match [from, to].into_iter().find(|time| time.is_nan() || *time < 0.0) {
            Some(time) => Err(SpanError::Time(time)),
            None if to <= from => Err(SpanError::Order { from, to }),
            None => Ok(()),
        }
    }

    pub(super) fn is_all(self) -> bool {
        self == Self::default()
    }

    /// The frames that are wanted, however many there are.
    pub fn frames(self, rate: u32) -> Range<usize> {
        let frame = |seconds: f64| ((seconds * f64::from(rate)).round() as usize).min(usize::MAX / 8);
        frame(self.from.unwrap_or(0.0))..frame(self.to.unwrap_or(f64::INFINITY))
    }

    /// The same, of a recording of so many `frames`.
    pub fn within(self, frames: usize, rate: u32) -> Result<Range<usize>, SpanError> {
        let wanted = self.frames(rate);
        if wanted.start >= frames && wanted.start > 0 {
            let [from, length] = [wanted.start, frames].map(|frame| frame as f64 / f64::from(rate));
            return Err(SpanError::PastEnd { from, length });
        }
        Ok(wanted.start..wanted.end.min(frames))
    }
}

/// A time for a message, as in `1:30.0` or `1:02:30.5`.
pub(super) fn clock(seconds: f64) -> String {
    let tenths = (10.0 * seconds).round() as u64;
    let (hours, minutes, rest) = (tenths / 36_000, tenths / 600 % 60, (tenths % 600) as f64 / 10.0);
    if hours > 0 { format!("{hours}:{minutes:02}:{rest:04.1}") } else { format!("{minutes}:{rest:04.1}") }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_are_shown_as_people_write_them() {
        assert_eq!([7.5, 750.0, 3750.5, 59.97].map(clock), ["0:07.5", "12:30.0", "1:02:30.5", "1:00.0"]);
    }

    #[test]
    fn a_span_without_sound_is_refused() {
        let span = |from, to| Span { from: Some(from), to: Some(to) };
        assert_eq!(span(1.0, 9.0).within(20, 10), Ok(10..20));
        assert_eq!(span(2.0, 9.0).within(20, 10), Err(SpanError::PastEnd { from: 2.0, length: 2.0 }));
        assert!([span(2.0, 2.0), span(-1.0, 2.0), span(0.0, f64::NAN)].iter().all(|span| span.check().is_err()));
    }
}
