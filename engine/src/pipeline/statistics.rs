//! What a run has counted.

use std::{fmt, time::Duration};

use hdrhistogram::Histogram;
use serde::{Serialize, Serializer};

/// The longest time that a histogram tells apart, in nanoseconds: a day, as a frozen filter may be that old.
const LONGEST_NANOS: u64 = 86_400_000_000_000;
/// The time constant of a recent load, in seconds: long enough to span a learner's refits.
const LOAD_SECONDS: f64 = 3.0;

/// A distribution of times. It serialises as its [`Percentiles`].
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Timing {
    /// The times, in nanoseconds, to three significant figures.
    pub histogram: Histogram<u64>,
}

impl Default for Timing {
    fn default() -> Self {
        Self { histogram: Histogram::new_with_bounds(1, LONGEST_NANOS, 3).expect("the bounds are in order") }
    }
}

impl Timing {
    /// Adds a time. It never allocates.
    pub fn record(&mut self, time: Duration) {
        self.histogram.saturating_record(time.as_nanos() as u64);
    }

    /// The usual summary. All zero if nothing was recorded.
    pub fn percentiles(&self) -> Percentiles {
        let [p50_ms, p99_ms, p999_ms, max_ms] =
            [0.5, 0.99, 0.999, 1.0].map(|quantile| self.histogram.value_at_quantile(quantile) as f64 / 1e6);
        Percentiles { count: self.histogram.len(), p50_ms, p99_ms, p999_ms, max_ms }
    }
}

impl Serialize for Timing {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.percentiles().serialize(serializer)
    }
}

/// A summary of a [`Timing`], in milliseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Percentiles {
    /// The times that were recorded.
    pub count: u64,
    /// The median.
    pub p50_ms: f64,
    /// The 99th percentile.
    pub p99_ms: f64,
    /// The 99.9th percentile.
    pub p999_ms: f64,
    /// The longest.
    pub max_ms: f64,
}

/// Frames that were lost, by place.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Lost {
    /// Before they reached the engine, as reported to [`Input::gap`](crate::Input::gap).
    pub input: u64,
    /// On the way to the output. Recordings still have them.
    pub playback: u64,
    /// On the way to a [`Tap`](crate::Tap).
    pub recording: u64,
}

impl Lost {
    /// All of them.
    pub fn total(&self) -> u64 {
        self.input + self.playback + self.recording
    }
}

/// The totals of a threaded run. `Display` gives a few lines to print on exit.
#[derive(Clone, Debug, Default, Serialize)]
#[non_exhaustive]
pub struct Statistics {
    /// The frames that came in.
    pub frames: u64,
    /// The filters that the learner put into use.
    pub filters: u64,
    /// The time in each input callback, which filters.
    pub input_callback: Timing,
    /// The time in each output callback.
    pub output_callback: Timing,
    /// At each input callback, how much audio had come in since the last that the filter in use was learnt from.
    pub filter_age: Timing,
    /// The share of the time that the callbacks took, from 0 to 1.
    pub callback_load: f64,
    /// The learner's time over that of the audio that it saw. Above 1 it cannot keep up.
    pub worker_load: f64,
    /// The frames that the sound lost.
    pub lost: Lost,
    /// The frames that the learner skipped because it was behind. The sound kept them.
    pub skipped_frames: u64,
}

impl fmt::Display for Statistics {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let rows = [
            ("input callback", &self.input_callback, 1000.0, "µs"),
            ("output callback", &self.output_callback, 1000.0, "µs"),
            ("filter age", &self.filter_age, 1.0, "ms"),
        ];
        for (name, timing, scale, unit) in rows.into_iter().filter(|row| !row.1.histogram.is_empty()) {
            let times = timing.percentiles();
            let [p50, p99, p999, max] = [times.p50_ms, times.p99_ms, times.p999_ms, times.max_ms].map(|ms| ms * scale);
            writeln!(f, "{name:16} p50 {p50:.1}, p99 {p99:.1}, p99.9 {p999:.1}, max {max:.1} {unit}")?;
        }
        let (callbacks, learner) = (100.0 * self.callback_load, 100.0 * self.worker_load);
        writeln!(f, "{:16} callbacks {callbacks:.1}%, learner {learner:.1}%", "load")?;
        writeln!(f, "{:16} {} filters, {} frames skipped", "learner", self.filters, self.skipped_frames)?;
        let Lost { input, playback, recording } = self.lost;
        write!(f, "{:16} {input} in input, {playback} in playback, {recording} in recording", "lost frames")
    }
}

/// Time spent working, against the time of the audio worked on.
#[derive(Clone, Copy, Default)]
pub(super) struct Load {
    /// Seconds of work and of audio: in all, and fading with age.
    total: [f64; 2],
    recent: [f64; 2],
}

impl Load {
    pub fn record(&mut self, work: Duration, audio: Duration) {
        let kept = (-audio.as_secs_f64() / LOAD_SECONDS).exp();
        for (index, seconds) in [work.as_secs_f64(), audio.as_secs_f64()].into_iter().enumerate() {
            self.total[index] += seconds;
            self.recent[index] = kept * self.recent[index] + seconds;
        }
    }

    pub fn total(&self) -> f64 {
        Self::ratio(self.total)
    }

    pub fn recent(&self) -> f64 {
        Self::ratio(self.recent)
    }

    fn ratio([work, audio]: [f64; 2]) -> f64 {
        if audio > 0.0 { work / audio } else { 0.0 }
    }
}
