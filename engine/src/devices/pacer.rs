//! Holds the delay between two devices steady. It handles no audio, and counts everything in input frames.
//!
//! The level of the ring is a sawtooth that says little about drift. What is held steady is the *slack*: how long ago
//! the next frame to be played was captured, just after an output callback. A callback can be late but never early,
//! so each side's clock is read from its earliest callback in a window, which load on the machine hardly moves.

use super::arrivals::Arrival;

/// The span of one reading of the slack, in seconds: enough callbacks that some are on time.
const WINDOW_S: f64 = 0.5;
/// The output's start, which is not timed, in seconds. A sound server asks for its first buffers before it plays them.
const START_S: f64 = 0.15;
/// The silence after that in which the clocks are first read, in seconds.
const FIRST_SETTLING_S: f64 = 0.2;
/// The least margin for late callbacks, in seconds: twice what 500 ppm takes before the controller has caught it.
const MIN_MARGIN_S: f64 = 0.003;
/// The most that repeated underruns may add to the cushion, in seconds.
const MAX_EXTRA_S: f64 = 0.25;
/// Underruns closer together than this widen the cushion, and a calm of this length narrows it again, in seconds.
const CALM_S: f64 = 10.0;
/// The controller's time constant, in seconds. A reading that is 0.3 ms off then bends the pitch by 0.13 cent.
const RESPONSE_S: f64 = 4.0;
/// The largest change of speed, as a fraction: four times the worst crystal, and 3.5 cents.
pub(super) const MAX_CORRECTION: f64 = 0.002;

/// What is known beforehand about the two devices' clocks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Clocks {
    /// One server runs both callbacks once per cycle, in either order.
    Lockstep,
    /// The rates have the same name. The audio is resampled only once they are seen to drift.
    Alike,
    /// The rates differ.
    Different,
}

/// When the frames are asked for.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Schedule {
    /// When the device needs them. The cushion lies in the ring.
    OnDemand,
    /// As soon as they are there. The cushion lies with the device, and has so many more frames in reserve.
    Ahead(f64),
    /// For another input's frames of the same moment, which wait for them. There is no cushion.
    Behind,
}

/// One output callback.
#[derive(Clone, Copy, Debug)]
pub(super) struct Demand {
    /// The frames in the ring. Read it after the [`Arrival`].
    pub available: usize,
    /// How long the callback lasts, and the most that it would pull.
    pub span: f64,
    pub need: usize,
    /// How long before its time it is called. The [`Arrival`] is of that time.
    pub lead: f64,
    pub after_xrun: bool,
}

/// What one output callback is to do.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Plan {
    /// The frames to drop from the ring first.
    pub skip: usize,
    /// Whether to play. After a callback that did not, the audio does not follow on.
    pub play: bool,
    /// The frames that a listener misses.
    pub lost: usize,
}

/// The extremes of a run of callbacks.
#[derive(Clone, Copy)]
struct Window {
    frames: f64,
    callbacks: usize,
    input_origin: f64,
    output_origin: f64,
    least_spare: f64,
}

impl Window {
    const EMPTY: Self = Self {
        frames: 0.0,
        callbacks: 0,
        input_origin: f64::INFINITY,
        output_origin: f64::INFINITY,
        least_spare: f64::INFINITY,
    };

    /// Not finite if no input arrived.
    fn slack(&self) -> f64 {
        self.output_origin - self.input_origin
    }
}

pub(super) struct Pacer {
    clocks: Clocks,
    schedule: Schedule,
    rate: f64,
    /// How far the resampler reads ahead, which comes out of the margin when it starts.
    look_ahead: f64,
    playing: bool,
    has_played: bool,
    /// Where playback stood when it last began.
    began: f64,
    /// The frames that have left the ring, or never got into it.
    consumed: u64,
    /// Where playback stands. It runs on through a silence, so that the delay is afterwards what it was.
    due: f64,
    last: Option<Arrival>,
    output_period: f64,
    window: Window,
    /// The last window's slack, if playback has gone on since.
    slack: Option<f64>,
    /// The slack that was last known, and whether it is taken to hold through this break. A sound server's queue keeps
    /// its place in time, and its clock cannot be read while it catches up after a stall.
    known: (f64, bool),
    /// The windows in a row whose slack was far from the target.
    astray: usize,
    /// How far the slack has moved in small steps, and over how many frames. Jumps are lost audio, not drift.
    crept: (f64, f64),
    /// While resampling, the controller's integral: how much faster the input's clock is, as a fraction.
    drift: Option<f64>,
    correction: f64,
    /// The margins that underruns have added to the target.
    extra: f64,
    last_underrun: f64,
    /// Since when the ring has been watched for a calm, and the least that it has had to spare.
    calm: (f64, f64),
    cushion: f64,
}

impl Pacer {
    pub fn new(clocks: Clocks, schedule: Schedule, rate: u32, look_ahead: usize) -> Self {
        Self {
            clocks,
            schedule,
            rate: rate.into(),
            look_ahead: look_ahead as f64,
            playing: false,
            has_played: false,
            began: 0.0,
            consumed: 0,
            due: 0.0,
            last: None,
            output_period: 0.0,
            window: Window::EMPTY,
            slack: None,
            known: (0.0, false),
            astray: 0,
            crept: (0.0, 0.0),
            drift: (clocks == Clocks::Different).then_some(0.0),
            correction: 0.0,
            extra: 0.0,
            last_underrun: f64::NEG_INFINITY,
            calm: (0.0, 0.0),
            cushion: 0.0,
        }
    }

    /// If the audio is to be resampled, how much faster the input's clock is than the output's, as a fraction.
    pub fn drift(&self) -> Option<f64> {
        self.drift
    }

    /// How much faster than its rate the input is to be played now, as a fraction.
    pub fn correction(&self) -> f64 {
        self.correction
    }

    /// The frames by which the ring delays the sound, beyond the input's own buffer.
    pub fn cushion(&self) -> f64 {
        self.cushion
    }

    /// Notes frames that were pulled from the ring.
    pub fn consume(&mut self, frames: usize) {
        self.consumed += frames as u64;
    }

    pub fn is_playing(&self) -> bool {
        self.playing
    }

    /// The frames of silence to keep with a device that is served ahead, so that playback does not resume on the brink.
    pub fn silent_lead(&self) -> f64 {
        let (Schedule::Ahead(reserve), Some(arrival)) = (self.schedule, &self.last) else { return 0.0 };
        reserve + self.extra * self.margin(arrival)
    }

    /// Plans a callback.
    pub fn plan(&mut self, arrival: Arrival, demand: Demand) -> Plan {
        let Demand { available, span, need, lead, after_xrun } = demand;
        self.consumed = self.consumed.max(arrival.pushed.saturating_sub(available as u64));
        let is_ahead = matches!(self.schedule, Schedule::Ahead(_));
        // A sound server's cycle changes with the needs of other programs, and WASAPI's first call is for its whole ring.
        self.output_period = if is_ahead || self.due <= self.output_period && !self.has_played {
            span
        } else {
            self.output_period.max(span)
        };
        let last = self.last.replace(arrival).unwrap_or(arrival);
        let was_playing = self.playing;
        if self.playing {
            self.due = self.consumed as f64;
        }
        // The news that a queue ran dry takes a while, and may be of the silence before playback began.
        let ran_dry = is_ahead && (lead < 0.0 || after_xrun && self.due - self.began > self.target(&arrival));
        if after_xrun && !is_ahead || arrival.gaps != last.gaps {
            self.stop();
        } else if self.playing && (available < need || ran_dry) {
            self.note_underrun(&arrival);
        } else if self.playing && self.window.frames >= WINDOW_S * self.rate {
            self.review(&arrival, span);
        }

        let spare = available as f64 + lead - need as f64;
        let window = &mut self.window;
        window.frames += span;
        window.callbacks += 1;
        window.output_origin = window.output_origin.min(arrival.now - self.due - span);
        if arrival.pushed != last.pushed {
            window.input_origin = window.input_origin.min(arrival.origin);
        }
        window.least_spare = window.least_spare.min(spare);

        let mut plan = match self.clocks {
            _ if self.playing => Plan { play: true, ..Plan::default() },
            _ if was_playing || is_ahead && lead < 0.0 => Plan::default(),
            Clocks::Lockstep => self.resume_in_lockstep(available, need),
            _ => self.resume(&arrival, available, need),
        };
        self.consumed += plan.skip as u64;
        self.due += span;
        if !plan.play && self.has_played {
            plan.lost = span.round() as usize;
        } else if plan.play && !self.playing {
            (self.playing, self.has_played, self.window) = (true, true, Window::EMPTY);
            (self.calm, self.began) = ((arrival.now, f64::INFINITY), self.consumed as f64);
        }
        plan
    }

    fn stop(&mut self) {
        (self.playing, self.window, self.slack, self.astray) = (false, Window::EMPTY, None, 0);
        self.known.1 = false;
    }

    /// The lateness that the cushion allows for: a device's own buffer forgives as much.
    fn margin(&self, arrival: &Arrival) -> f64 {
        (arrival.period as f64).max(self.output_period).max(MIN_MARGIN_S * self.rate + self.look_ahead)
    }

    fn target(&self, arrival: &Arrival) -> f64 {
        let cushion = arrival.period as f64 + (1.0 + self.extra) * self.margin(arrival);
        match self.schedule {
            Schedule::OnDemand => cushion,
            Schedule::Ahead(reserve) => cushion + reserve,
            // What the resampler has read ahead is not yet due.
            Schedule::Behind => self.drift.map_or(0.0, |_| -self.look_ahead),
        }
    }

    fn note_underrun(&mut self, arrival: &Arrival) {
        let again = arrival.now - self.last_underrun < CALM_S * self.rate && self.schedule != Schedule::Behind;
        if again && (self.extra + 1.0) * self.margin(arrival) <= MAX_EXTRA_S * self.rate {
            self.extra += 1.0;
        }
        self.last_underrun = arrival.now;
        self.stop();
        self.known.1 = matches!(self.schedule, Schedule::Ahead(_));
    }

    /// One period in hand covers the cycles in which the output's callback runs before the input's.
    fn resume_in_lockstep(&mut self, available: usize, need: usize) -> Plan {
        let skip = available.saturating_sub(2 * need);
        self.cushion = need as f64;
        // The first callback after a long stop finds old audio in the ring, so it only drops that.
        Plan { skip, play: available >= 2 * need && self.window.callbacks > 2, lost: 0 }
    }

    /// Stays silent until both clocks have been read, then starts at the target.
    fn resume(&mut self, arrival: &Arrival, available: usize, need: usize) -> Plan {
        let (target, margin) = (self.target(arrival), self.margin(arrival));
        let is_behind = self.schedule == Schedule::Behind;
        let kept = 2.0 * margin + if is_behind { MAX_EXTRA_S * self.rate } else { target };
        let wait = Plan { skip: available.saturating_sub(kept as usize + need), ..Plan::default() };
        if !self.has_played && self.due < START_S * self.rate {
            self.window = Window::EMPTY;
        }
        // By the time that `target` has gone by, a gap in the input has passed the place at which playback starts.
        let settling = if self.has_played && !is_behind { target } else { target.max(FIRST_SETTLING_S * self.rate) };
        if self.window.frames <= settling || !self.window.slack().is_finite() {
            return wait;
        }
        let error = if self.known.1 { self.known.0 } else { self.window.slack() } - target;
        let shift = if self.has_played && error.abs() < margin / 2.0 { 0.0 } else { error };
        let skip = (self.due + shift - self.consumed as f64).round();
        if skip < 0.0 {
            return wait;
        } else if skip as usize + need > available {
            (self.window, self.known.1) = (Window::EMPTY, false);
            return wait;
        }
        self.known.0 = target + error - shift;
        self.cushion = target + error - shift + need as f64 - arrival.period as f64;
        Plan { skip: skip as usize, play: true, lost: if self.has_played { shift.max(0.0) as usize } else { 0 } }
    }

    /// Acts on a finished window.
    fn review(&mut self, arrival: &Arrival, span: f64) {
        let window = std::mem::replace(&mut self.window, Window::EMPTY);
        if self.clocks == Clocks::Lockstep {
            self.cushion = (window.slack() / span).round().clamp(1.0, 2.0) * span;
            if window.least_spare > span {
                self.stop();
            }
            return;
        }
        let (slack, margin) = (window.slack(), self.margin(arrival));
        if !slack.is_finite() {
            return;
        }
        (self.known.0, self.cushion) = (slack, slack + span - arrival.period as f64);
        let error = slack - self.target(arrival);
        if let Some(step) = self.slack.replace(slack).map(|last| slack - last).filter(|step| step.abs() < margin / 4.0)
        {
            self.crept = (self.crept.0 + step, self.crept.1 + window.frames);
        }
        if self.drift.is_none() && error.abs() > margin / 2.0 && self.crept.0 * error.signum() > margin / 4.0 {
            self.drift = Some(self.crept.0 / self.crept.1);
        }
        // A resampler that has just started is short of its look-ahead, which the controller makes up.
        let tolerance = 0.75 * margin + if self.drift.is_some() && error < 0.0 { self.look_ahead } else { 0.0 };
        self.astray = if error.abs() > tolerance { self.astray + 1 } else { 0 };
        if self.astray == 0 {
            self.steer(error, window.frames);
        }
        if self.astray >= 2 || self.narrow_after_calm(arrival.now, window.least_spare, margin) {
            self.stop();
        }
    }

    /// A critically damped PI controller: correction = e/τ + ∫e dt/(4τ²), for a slack that is e too long.
    fn steer(&mut self, error: f64, frames: f64) {
        let response = RESPONSE_S * self.rate;
        if let Some(drift) = &mut self.drift {
            *drift = (*drift + error * frames / (4.0 * response * response)).clamp(-MAX_CORRECTION, MAX_CORRECTION);
            self.correction = (*drift + error / response).clamp(-MAX_CORRECTION, MAX_CORRECTION);
        }
    }

    /// Gives back the extra margins that a whole calm did not need, and says whether there were any.
    fn narrow_after_calm(&mut self, now: f64, spare: f64, margin: f64) -> bool {
        self.calm.1 = self.calm.1.min(spare);
        if now - self.calm.0 < CALM_S * self.rate {
            return false;
        }
        let unused = (self.calm.1 / margin - 0.25).floor().clamp(0.0, self.extra);
        self.calm = (now, f64::INFINITY);
        self.extra -= unused;
        unused > 0.0
    }
}
