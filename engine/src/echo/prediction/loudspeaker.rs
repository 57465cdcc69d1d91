//! Learns the way from the playback to the microphones, and learns it anew when it changes.
//!
//! An old fit is precise and a young one is up to date. So a challenger starts from nothing every few seconds, and at
//! once if the echo is not what the fit in use predicts, or is found at another delay. It takes over if it predicts
//! better.

use super::{
    BLOCK_HOPS, Predictor, Shape, Signals,
    clock::{Clock, JUMP_SECONDS},
    finder::{Finder, Found, HEARD_HOPS},
};
use crate::{
    config::Config,
    model::{Delay, EchoPath, budget::MAX_ECHO_DELAY_MS},
    processor::fractional::REACH,
};

/// The FIR starts this many hops before the echo's peak, which may be a reflection, and ring ahead of itself.
const LEAD_HOPS: f64 = 0.5;
/// A fit can hold a peak that comes up to this many hops into its FIR.
const LATEST_HOPS: f64 = 2.0;
/// The blocks of playback after which a challenger that is not ahead is replaced: 4 s.
const CHALLENGE_BLOCKS: f32 = 16.0;
/// The share of a challenger's lead that a block leaves, and the lead, in nats a bin, with which it takes over.
const LEAD_KEPT: f32 = 0.7;
const WINNING_LEAD: f32 = 0.1;
/// The blocks that it takes a new fit to bring an echo well below a voice.
const LEARNING_BLOCKS: usize = 6;
/// A block is tried again before it is learnt from, if the delay was out by more than this many seconds.
const STALE_SECONDS: f64 = 3e-6;
/// What a jump in the delay must gain, in nats a bin. A block with next to no echo matches any delay as well.
const JUMP_GAIN: f32 = 0.1;
/// An echo is due where its prediction has this share of the block's power. Less may be the fit's own error.
const DUE_SHARE: f32 = 0.1;

struct Fit {
    predictor: Predictor,
    clock: Clock,
    /// The blocks of playback that it has seen.
    age: f32,
    has_helped: bool,
}

/// What a fit made of a block, before it learnt from it.
struct Outcome {
    gain: f32,
    /// Whether the echo that it predicted was there.
    is_confirmed: bool,
    residual: Signals,
}

impl Fit {
    fn step(&mut self, playback: &Signals, microphones: &Signals, rate: u32) -> Option<Outcome> {
        let shape = self.predictor.shape.clone();
        let delayed = |clock: &Clock| playback.delayed(clock.delay, shape.past_frames() + microphones.frames());
        let mut trial = self.predictor.try_on(&delayed(&self.clock), microphones)?;
        // That would look like a changed path.
        if self.predictor.helpful().is_some() && are_muted(microphones, &trial.residual, shape.hop) {
            return None;
        }
        // Drift that the FIR took up would be lost to the clock, and would blur the FIR.
        let mut clock = self.clock.clone();
        let correction = clock.observe(&shape, &trial);
        let seconds = correction.unwrap_or(0.0).abs() / f64::from(rate);
        if seconds <= STALE_SECONDS {
            self.clock = clock;
        } else if let Some(retrial) = self.predictor.try_on(&delayed(&clock), microphones)
            && retrial.gain > trial.gain + if seconds > JUMP_SECONDS { JUMP_GAIN } else { 0.0 }
        {
            (self.clock, trial) = (clock, retrial);
        }
        let residual = trial.residual.last(BLOCK_HOPS * shape.hop);
        let outcome = Outcome { gain: trial.gain, is_confirmed: correction.is_some(), residual };
        self.age += trial.activity;
        self.predictor.judge(&trial);
        self.predictor.learn(trial);
        self.has_helped |= self.predictor.helpful().is_some();
        Some(outcome)
    }

    /// Whether an echo that peaks after so many `frames` lies well within its FIR.
    fn covers(&self, frames: f64) -> bool {
        let lead = frames - self.clock.delay.frames;
        let start = start_for(frames, &self.predictor.shape);
        // A delay that is far shorter than it could be would leave little room to drift.
        ((frames - start) / 2.0..LATEST_HOPS * self.predictor.shape.hop as f64).contains(&lead)
            && self.clock.delay.frames >= start / 2.0
    }
}

/// Whether the `microphones` give only zeros for a whole `hop` in which an echo is due.
fn are_muted(microphones: &Signals, residual: &Signals, hop: usize) -> bool {
    let due = DUE_SHARE * microphones.power(0..microphones.frames());
    let mut hops = (0..microphones.frames() / hop).map(|index| index * hop..(index + 1) * hop);
    hops.any(|frames| microphones.power(frames.clone()) == 0.0 && residual.power(frames) > due)
}

/// The delay at which to start a FIR for an echo that peaks after so many `frames`.
fn start_for(frames: f64, shape: &Shape) -> f64 {
    let start = (frames - LEAD_HOPS * shape.hop as f64).max(frames / 2.0).round();
    if start > REACH as f64 { start } else { 0.0 }
}

pub struct Loudspeaker {
    shape: Shape,
    rate: u32,
    /// The recent past.
    microphones: Signals,
    playback: Signals,
    finder: Finder,
    fit: Option<Fit>,
    challenger: Option<Fit>,
    lead: f32,
    /// Whether the fit helped on the last block that it tried, with an echo that was there.
    was_right: bool,
    /// The blocks for which an echo has been known of that no mature fit takes out.
    finding_blocks: Option<usize>,
}

impl Loudspeaker {
    pub fn new(config: &Config, first: Option<EchoPath>) -> Self {
        let (shape, rate) = (Shape::of_loudspeaker(config), config.rate);
        let longest = MAX_ECHO_DELAY_MS * rate as usize / 1000 + 2 * REACH;
        let given = |EchoPath { delay, fir }| Fit {
            predictor: Predictor::new(&shape, Some(fir)),
            clock: Clock::new(delay, rate),
            age: CHALLENGE_BLOCKS,
            has_helped: true,
        };
        Self {
            microphones: Signals::zeros(shape.outputs, HEARD_HOPS * shape.hop),
            playback: Signals::zeros(shape.inputs, longest + shape.past_frames() + shape.trial_frames()),
            finder: Finder::new(rate),
            fit: first.map(given),
            challenger: None,
            lead: 0.0,
            was_right: false,
            finding_blocks: None,
            shape,
            rate,
        }
    }

    /// The path, if it helps, with its delay at the end of the last block.
    pub fn path(&self) -> Option<EchoPath> {
        let fit = self.fit.as_ref()?;
        Some(EchoPath { delay: fit.clock.delay, fir: fit.predictor.helpful()?.clone() })
    }

    /// Whether an echo has just been found or has just changed. It never lasts long, even if no fit comes to help.
    pub fn is_finding_echo(&self) -> bool {
        self.finding_blocks.is_some_and(|blocks| blocks < LEARNING_BLOCKS)
    }

    pub fn skip(&mut self) {
        self.fit.iter_mut().chain(&mut self.challenger).for_each(|fit| fit.predictor.skip());
    }

    /// Takes a block, and returns its microphones less the echo.
    pub fn learn(&mut self, microphones: Signals, playback: &Signals) -> Signals {
        self.microphones.slide(&microphones);
        self.playback.slide(playback);
        self.fit.iter_mut().chain(&mut self.challenger).for_each(|fit| fit.clock.advance(microphones.frames()));
        self.finding_blocks = self.finding_blocks.map(|blocks| blocks.saturating_add(1));
        if self.playback.is_silent() {
            return microphones;
        }
        let (heard, helped) = (self.microphones.last(self.shape.trial_frames()), self.helps());
        let outcome = self.fit.as_mut().and_then(|fit| fit.step(&self.playback, &heard, self.rate));
        if let Some(outcome) = &outcome {
            let is_right = self.helps() && outcome.is_confirmed;
            if std::mem::replace(&mut self.was_right, is_right) && !is_right {
                self.finder.forget();
                self.challenger.take_if(|_| self.lead <= 0.0);
            }
        }
        if helped && !self.helps() {
            self.finding_blocks = None;
        }
        if outcome.is_some() || self.fit.is_none() {
            let found = self.finder.observe(&self.microphones, &self.playback);
            if found.is_clear && !(helped && self.helps()) {
                self.finding_blocks.get_or_insert(0);
            }
            self.challenge(found, &heard, outcome.as_ref().map(|outcome| outcome.gain));
        }
        outcome.filter(|_| self.helps()).map_or(microphones, |outcome| outcome.residual)
    }

    fn helps(&self) -> bool {
        self.fit.as_ref().is_some_and(|fit| fit.predictor.helpful().is_some())
    }

    /// Lets the challenger try the block on which the fit has had this `gain`.
    fn challenge(&mut self, found: Found, heard: &Signals, gain: Option<f32>) {
        let is_spent = |challenger: &mut Fit| {
            challenger.age > CHALLENGE_BLOCKS && self.lead <= 0.0 || found.is_clear && !challenger.covers(found.frames)
        };
        self.challenger.take_if(is_spent);
        let mut challenger = self.challenger.take().unwrap_or_else(|| {
            self.lead = 0.0;
            let start = start_for(found.frames, &self.shape);
            // The same delay spares the processor a jump, with which the FIR's past would not fit.
            let clock = match &self.fit {
                Some(fit) if fit.covers(found.frames) || !found.is_clear && fit.has_helped => {
                    fit.clock.at(fit.clock.delay.frames)
                }
                Some(fit) => fit.clock.at(start),
                None => Clock::new(Delay { frames: start, drift: 0.0 }, self.rate),
            };
            Fit { predictor: Predictor::new(&self.shape, None), clock, age: 0.0, has_helped: false }
        });
        if let Some((outcome, gain)) = challenger.step(&self.playback, heard, self.rate).zip(gain) {
            self.lead = (LEAD_KEPT * self.lead + outcome.gain - gain).max(-WINNING_LEAD);
        }
        match self.fit.is_none() || self.lead > WINNING_LEAD && challenger.age > 1.0 {
            true => self.fit = Some(challenger),
            false => self.challenger = Some(challenger),
        }
    }
}
