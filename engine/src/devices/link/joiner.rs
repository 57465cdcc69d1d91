//! Joins a second input, which carries what the loudspeakers play, to the microphones' frames of the same moment.
//!
//! An echo can be taken out only if its cause is there first. So the second input has no cushion, which would make it
//! late: the microphones wait for it, and it is resampled to their clock if it drifts.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use ringbuf::{HeapCons, HeapProd, HeapRb, traits::*};

use crate::devices::{
    Format, MAX_CALLBACK_FRAMES, Moment, Picker,
    arrivals::Arrivals,
    pacer::Schedule,
    playback::{Feed, Path, Playback},
};

/// The longest that the microphones wait, in seconds: a few of a sound server's longest cycles.
const PATIENCE_S: f64 = 0.1;
/// What they wait in a break beyond the second input's last callback, in seconds, since a callback can be late.
const ALLOWANCE_S: f64 = 0.001;
/// The second input's audio that may wait, in seconds.
const RING_S: usize = 2;
/// The frames that are joined at a time: few, since the clocks are read no finer than that.
const PIECE_FRAMES: usize = 128;

/// The two ends, for microphones' frames of this `width` at this `rate`, and a second input in this `format`.
pub(super) fn joiner(width: usize, rate: u32, format: &Format) -> (Tributary, Joiner) {
    let (joined, arrivals) = (format.used_channels, Arc::new(Arrivals::new(Instant::now(), format.rate)));
    let (producer, ring) = HeapRb::new(RING_S * format.rate as usize * joined).split();
    let path = Path {
        rates: [format.rate, rate],
        widths: [joined; 2],
        delay_frames: 0,
        lockstep: false,
        schedule: Schedule::Behind,
    };
    let patience = (PATIENCE_S * f64::from(rate)) as usize;
    let joiner = Joiner {
        playback: Playback::new(path, arrivals.clone()),
        feed: Played { ring, width: joined },
        arrivals: arrivals.clone(),
        waiting: Vec::with_capacity((patience + MAX_CALLBACK_FRAMES) * width),
        width,
        rates: path.rates.map(f64::from),
        patience,
        clock: Clock::new(),
        after_gap: false,
        played: vec![0.0; PIECE_FRAMES * joined],
        frames: vec![0.0; PIECE_FRAMES * (width + joined)],
    };
    (Tributary { picker: Picker::new((0..joined).collect()), ring: producer, arrivals }, joiner)
}

/// The end for the second input's callback.
pub(super) struct Tributary {
    picker: Picker,
    /// It only ever holds whole frames.
    ring: HeapProd<f32>,
    pub arrivals: Arc<Arrivals>,
}

impl Tributary {
    /// Takes a callback's frames, which are `width` wide.
    pub fn take(&mut self, samples: &[f32], width: usize, moment: Moment) {
        if moment.after_xrun {
            self.arrivals.note_gap();
        }
        self.ring.push_slice(self.picker.pick(samples, width));
        self.arrivals.note(samples.len() / width, moment.at);
    }
}

/// The end for the microphones' callback.
pub(super) struct Joiner {
    playback: Playback,
    feed: Played,
    arrivals: Arc<Arrivals>,
    /// The microphones' frames, which never outgrow its capacity, and their width.
    waiting: Vec<f32>,
    width: usize,
    /// The second input's rate, and the microphones'.
    rates: [f64; 2],
    patience: usize,
    clock: Clock,
    after_gap: bool,
    /// A piece of the second input, and of the two joined.
    played: Vec<f32>,
    frames: Vec<f32>,
}

impl Joiner {
    /// Takes the microphones' frames. Call [`Joiner::release`] after each callback's.
    pub fn hold(&mut self, frames: &[f32]) {
        self.waiting.extend_from_slice(frames);
        self.clock.heard_s += (frames.len() / self.width) as f64 / self.rates[1];
    }

    /// Gives `push` the frames that need wait no longer, or `all` before a gap, and when they were captured. The
    /// latest came `at` this time.
    pub fn release(&mut self, at: Instant, all: bool, mut push: impl FnMut(&[f32], Instant)) {
        let (joined, mut left) = (self.feed.width, self.waiting.len() / self.width);
        let lateness = self.clock.lateness(at);
        loop {
            let overdue = if all { left } else { left.saturating_sub(self.patience) };
            let ready = self.playback.frames_ready(self.feed.available());
            let count = ready.unwrap_or_else(|| left.saturating_sub(self.head_start(at))).max(overdue);
            let count = count.min(left).min(PIECE_FRAMES);
            if count == 0 {
                break;
            }
            let microphones = self.waiting[self.waiting.len() - left * self.width..].chunks_exact(self.width);
            left -= count;
            let (played, waited) = (&mut self.played[..count * joined], lateness + left as f64 / self.rates[1]);
            let moment = Moment { at, after_xrun: std::mem::take(&mut self.after_gap) };
            self.playback.fill(&mut self.feed, played, moment, -waited);
            let frames = &mut self.frames[..count * (self.width + joined)];
            for (frame, parts) in
                frames.chunks_exact_mut(self.width + joined).zip(microphones.zip(played.chunks(joined)))
            {
                frame.iter_mut().zip(parts.0.iter().chain(parts.1)).for_each(|(to, &from)| *to = from);
            }
            push(frames, at.checked_sub(Duration::from_secs_f64(waited)).unwrap_or(at));
        }
        self.waiting.drain(..self.waiting.len() - left * self.width);
        if all {
            (self.after_gap, self.clock) = (true, Clock::new());
        }
    }

    /// The microphones' frames that are newer than those that the second input can give, or none if that has stopped.
    fn head_start(&self, at: Instant) -> usize {
        let arrival = self.arrivals.read(at);
        let frames = arrival.now - arrival.origin - arrival.pushed as f64 + self.playback.read_ahead() as f64;
        let seconds = frames / self.rates[0] + ALLOWANCE_S;
        if arrival.pushed > 0 && seconds < PATIENCE_S { (seconds * self.rates[1]) as usize } else { 0 }
    }
}

/// The microphones' clock, by their earliest callback of late. All but the last piece of a burst come late.
struct Clock {
    epoch: Option<Instant>,
    heard_s: f64,
    /// The number of the present span of [`PATIENCE_S`], and the least time less `heard_s` in the last and in it.
    span: u64,
    origins: [f64; 2],
}

impl Clock {
    fn new() -> Self {
        Self { epoch: None, heard_s: 0.0, span: 0, origins: [f64::INFINITY; 2] }
    }

    /// How long before `at` the latest frame was captured, in seconds.
    fn lateness(&mut self, at: Instant) -> f64 {
        let now = (at - *self.epoch.get_or_insert(at)).as_secs_f64();
        let (span, origin) = ((now / PATIENCE_S) as u64, now - self.heard_s);
        if std::mem::replace(&mut self.span, span) != span {
            self.origins = [self.origins[1], f64::INFINITY];
        }
        self.origins[1] = self.origins[1].min(origin);
        origin - self.origins[0].min(self.origins[1])
    }
}

struct Played {
    ring: HeapCons<f32>,
    width: usize,
}

impl Feed for Played {
    fn available(&self) -> usize {
        self.ring.occupied_len() / self.width
    }
    fn pull(&mut self, interleaved: &mut [f32]) {
        self.ring.pop_slice(interleaved);
    }
    fn skip(&mut self, frames: usize) {
        self.ring.skip(frames * self.width);
    }
    /// Nobody listens to it.
    fn count_lost(&mut self, _: usize) {}
}

#[cfg(test)]
mod tests {
    use rand::{Rng, SeedableRng};
    use rand_pcg::Pcg64;

    use super::*;

    const RATE: u32 = 16_000;

    /// Both inputs capture the time in seconds, in callbacks of 32 frames that come in bursts. The second is away from
    /// 20 to 21 s. Gives the joined frames, and the longest that any waited in the last seconds.
    fn join(ppm: f64, burst: usize) -> (Vec<f32>, f64) {
        let sample_format = cpal::SampleFormat::F32;
        let format = Format { channels: 1, used_channels: 1, rate: RATE, buffer_frames: None, sample_format };
        let ((mut tributary, mut joiner), epoch) = (joiner(1, RATE, &format), Instant::now());
        let (rates, mut random) =
            ([1.0, 1.0 + ppm * 1e-6].map(|speed| speed * f64::from(RATE)), Pcg64::seed_from_u64(1));
        let (mut done, mut next, mut joined, mut longest) = ([0; 2], [0.1; 2], Vec::new(), 0.0_f64);
        while next[0] < 60.0 {
            let side = usize::from(next[1] < next[0]);
            let at = epoch + Duration::from_secs_f64(next[side]);
            let times: Vec<_> = (0..burst).map(|n| (0.1 + (done[side] + n) as f64 / rates[side]) as f32).collect();
            for piece in times.chunks(32) {
                if side == 0 {
                    joiner.hold(piece);
                    joiner.release(at, false, |frames, captured| {
                        joined.extend(frames);
                        longest = if next[0] > 50.0 { longest.max((at - captured).as_secs_f64()) } else { 0.0 };
                    });
                } else if !(20.0..21.0).contains(&next[1]) {
                    tributary.take(piece, 1, Moment { at, after_xrun: false });
                }
            }
            done[side] += burst;
            next[side] = 0.1 + done[side] as f64 / rates[side] + 0.001 * random.random::<f64>();
        }
        (joined, longest)
    }

    #[test]
    fn no_microphone_frame_is_lost_and_each_gets_the_playback_of_its_own_moment() {
        for (ppm, burst) in
            [(0.0, 32), (0.0, 352), (200.0, 64), (200.0, 352), (-200.0, 352), (-500.0, 128), (500.0, 32)]
        {
            let (joined, longest_wait) = join(ppm, burst);
            let frames = || joined.chunks(2).enumerate();
            assert!(frames().all(|(n, frame)| frame[0] == (0.1 + n as f64 / f64::from(RATE)) as f32));
            for seconds in [2..19, 23..59] {
                let span = frames().skip(seconds.start * RATE as usize).take(seconds.len() * RATE as usize);
                let worst = span.map(|(_, frame)| (frame[0] - frame[1]).abs()).fold(0.0, f32::max);
                assert!(worst < 0.005, "{ppm} ppm, bursts of {burst}: {worst} s apart in {seconds:?}");
            }
            assert!(longest_wait < (2 * burst + 80) as f64 / f64::from(RATE), "{ppm} ppm, {burst}: {longest_wait} s");
        }
    }
}
