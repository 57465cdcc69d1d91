//! Applies a matrix of gains or FIRs with no delay of its own, and crossfades to each new one.

mod history;
mod stage;

use std::sync::Arc;

use history::History;
use stage::{Stage, VOICES};

use super::layout::{Form, HEAD, Layout, Prepared, TICK};
use crate::numerics::simd::{self, correlate};

/// The length of a crossfade, in milliseconds: longer than a period of the lowest voice, so that no step is heard.
const FADE_MS: usize = 25;

#[derive(Clone, Copy, PartialEq)]
enum Phase {
    /// One voice sounds. The other holds a retired filter, if any.
    Steady,
    /// The other voice is working out its first blocks, and is not yet heard.
    WarmingUp {
        frames_left: usize,
    },
    Fading {
        frames_done: usize,
    },
}

/// A non-uniformly partitioned convolver. Its output does not depend on how the input is cut, to the last bit.
pub(super) struct Convolver {
    channels: usize,
    /// The delay of gains, and the frames by which a plain FIR lags them.
    delay_frames: usize,
    late_frames: usize,
    period: usize,
    fade_frames: usize,
    /// The number of the next frame. It may wrap.
    now: usize,
    history: History,
    stages: Vec<Stage>,
    /// The stages rest while there are only gains, which they would make several times as costly.
    stages_are_awake: bool,
    voices: [Option<Arc<Prepared>>; VOICES],
    current: usize,
    phase: Phase,
    /// The next filter if `mailbox_is_new`, and otherwise one that waits to be handed back.
    mailbox: Option<Arc<Prepared>>,
    mailbox_is_new: bool,
}

impl Convolver {
    pub fn new(layout: &Layout, filter: Arc<Prepared>) -> Self {
        simd::detect();
        let config = &layout.config;
        let reach = (layout.max_taps + 3 * layout.period()).max(config.delay_frames()).max(HEAD);
        Self {
            channels: config.channels,
            delay_frames: config.fir_delay_frames(),
            late_frames: 2 * config.wiener_hop_frames(),
            period: layout.period(),
            fade_frames: (FADE_MS * config.rate as usize / 1000).next_multiple_of(TICK),
            now: 0,
            history: History::new(config.channels, reach + TICK),
            stages: layout.segments.iter().map(|segment| Stage::new(layout, segment)).collect(),
            stages_are_awake: true,
            voices: [Some(filter), None],
            current: 0,
            phase: Phase::Steady,
            mailbox: None,
            mailbox_is_new: false,
        }
    }

    /// Forgets the input, and puts the last filter that was offered into use at once.
    pub fn reset(&mut self) {
        if self.phase != Phase::Steady {
            self.current = 1 - self.current;
        }
        if self.mailbox_is_new {
            std::mem::swap(&mut self.mailbox, &mut self.voices[self.current]);
        }
        (self.now, self.phase, self.mailbox_is_new, self.stages_are_awake) = (0, Phase::Steady, false, true);
        self.history.clear();
        self.stages.iter_mut().for_each(Stage::reset);
    }

    /// Queues `filter`, and returns one that is no longer needed, so that nothing is freed here.
    pub fn offer(&mut self, filter: Arc<Prepared>) -> Option<Arc<Prepared>> {
        self.mailbox_is_new = true;
        self.mailbox.replace(filter)
    }

    /// The filter that is heard, or is being faded out.
    pub fn in_use(&self) -> Option<&Prepared> {
        self.voices[self.current].as_deref()
    }

    /// The most frames that the next call to [`Convolver::process`] may have.
    pub fn frames_to_tick(&self) -> usize {
        TICK - self.now % TICK
    }

    /// The filter that is heard, or is being faded in.
    pub fn latest(&self) -> Option<&Prepared> {
        self.voices[self.current ^ usize::from(matches!(self.phase, Phase::Fading { .. }))].as_deref()
    }

    /// Filters the first `frames` of finite input: at least one, and at most [`Convolver::frames_to_tick`].
    ///
    /// The output is in two parts: `early` has yet to be delayed by the Wiener stage, and `late`, from a plain FIR, has
    /// the whole delay.
    pub fn process(&mut self, input: &[[f32; TICK]], frames: usize, [early, late]: [&mut [[f32; TICK]]; 2]) {
        if self.now.is_multiple_of(TICK) {
            self.change_phase();
        }
        self.history.write(self.now, input, frames);
        let (is_late, changes_part) = (self.is_late(self.current), self.changes_part());
        let (heard, other) = if is_late { (late, early) } else { (early, late) };
        for (source, (heard, other)) in heard.iter_mut().zip(other).enumerate() {
            (*heard, *other) = (self.render(self.current, source), [0.0; TICK]);
            let Phase::Fading { frames_done } = self.phase else { continue };
            let next = self.render(1 - self.current, source);
            if changes_part {
                // The late part fades later, so that the two make one crossfade where they are added.
                let [old_lag, new_lag] = [is_late, !is_late].map(|late| usize::from(late) * self.late_frames);
                for frame in 0..frames {
                    heard[frame] *= 1.0 - self.faded((frames_done + frame).saturating_sub(old_lag));
                    other[frame] = next[frame] * self.faded((frames_done + frame).saturating_sub(new_lag));
                }
            } else {
                for (frame, (heard, next)) in heard.iter_mut().zip(next).enumerate() {
                    *heard += (next - *heard) * self.faded(frames_done + frame);
                }
            }
        }

        self.now = self.now.wrapping_add(frames);
        match &mut self.phase {
            Phase::Steady => {}
            Phase::WarmingUp { frames_left } => *frames_left -= frames,
            Phase::Fading { frames_done } => *frames_done += frames,
        }
        if !self.stages_are_awake {
            return;
        }
        for (index, stage) in self.stages.iter_mut().enumerate() {
            let spectra = |voice: usize| match self.voices[voice].as_deref().map(|filter| &*filter.form) {
                Some(Form::Fir { spectra, .. }) if voice == self.current || self.phase != Phase::Steady => {
                    Some(&spectra[index])
                }
                _ => None,
            };
            stage.advance(self.now, &self.history, std::array::from_fn(spectra));
        }
    }

    /// The share of the new filter, `frames` into a crossfade.
    fn faded(&self, frames: usize) -> f32 {
        let done = (frames as i32 as f32 / self.fade_frames as f32).min(1.0);
        done * done * (3.0 - 2.0 * done)
    }

    fn is_late(&self, voice: usize) -> bool {
        self.late_frames > 0 && self.voices[voice].as_deref().is_some_and(Prepared::is_plain_fir)
    }

    /// Whether a crossfade would lead from one part of the output to the other.
    fn changes_part(&self) -> bool {
        self.is_late(0) != self.is_late(1)
    }

    fn change_phase(&mut self) {
        let fade_end = self.fade_frames + usize::from(self.changes_part()) * self.late_frames;
        if matches!(self.phase, Phase::Fading { frames_done } if frames_done >= fade_end) {
            (self.current, self.phase) = (1 - self.current, Phase::Steady);
        }
        let form = |filter: &Option<Arc<Prepared>>| filter.as_ref().map(|filter| Arc::as_ptr(&filter.form));
        if self.phase == Phase::Steady && self.mailbox_is_new && form(&self.mailbox) == form(&self.voices[self.current])
        {
            std::mem::swap(&mut self.mailbox, &mut self.voices[self.current]);
            self.mailbox_is_new = false;
        }
        let fir_waits = self.mailbox_is_new && is_fir(&self.mailbox);
        let fir_comes_in = self.phase != Phase::Steady && is_fir(&self.voices[1 - self.current]);
        let stages_are_ready = self.use_stages(fir_waits || fir_comes_in || is_fir(&self.voices[self.current]));
        // A FIR must be there for the whole of a block in every stage before it has any output.
        let may_start = !fir_waits || (stages_are_ready && self.now.is_multiple_of(self.period));
        if self.phase == Phase::Steady && self.mailbox_is_new && may_start {
            std::mem::swap(&mut self.mailbox, &mut self.voices[1 - self.current]);
            self.mailbox_is_new = false;
            self.stages.iter_mut().for_each(|stage| stage.renew(1 - self.current));
            self.phase = Phase::WarmingUp { frames_left: if fir_waits { self.period } else { 0 } };
        }
        if self.phase == (Phase::WarmingUp { frames_left: 0 }) {
            self.phase = Phase::Fading { frames_done: 0 };
        }
    }

    /// Wakes the stages or lets them rest, and says whether they know the whole history. That takes a period at most.
    fn use_stages(&mut self, needed: bool) -> bool {
        let (were_awake, mut are_ready) = (std::mem::replace(&mut self.stages_are_awake, needed), needed);
        if needed {
            for stage in &mut self.stages {
                if !were_awake {
                    stage.wake();
                }
                are_ready &= stage.catch_up(self.now, &self.history, self.period / TICK);
            }
        }
        are_ready
    }

    /// A voice's output for one source from `now` on. Only the frames that the history has are meaningful.
    fn render(&self, voice: usize, source: usize) -> [f32; TICK] {
        let mut sum = [0.0; TICK];
        match self.voices[voice].as_deref().map(|filter| &*filter.form) {
            Some(Form::Gains(gains)) => {
                for (channel, gain) in gains.row(source).iter().enumerate() {
                    let delayed = self.history.window(channel, self.now, self.delay_frames, TICK);
                    sum.iter_mut().zip(delayed).for_each(|(sum, sample)| *sum += gain * sample);
                }
            }
            Some(Form::Fir { head, spectra }) => {
                for (channel, taps) in head[source * self.channels..][..self.channels].iter().enumerate() {
                    let Some(taps) = taps else { continue };
                    correlate(taps, self.history.window(channel, self.now, HEAD - 1, HEAD - 1 + TICK), &mut sum);
                }
                for (stage, _) in
                    self.stages.iter().zip(spectra).filter(|(_, spectra)| spectra.sources.contains(&source))
                {
                    sum.iter_mut().zip(stage.output(voice, source, self.now)).for_each(|(sum, share)| *sum += share);
                }
            }
            None => {}
        }
        sum
    }
}

fn is_fir(filter: &Option<Arc<Prepared>>) -> bool {
    filter.as_ref().is_some_and(|filter| matches!(*filter.form, Form::Fir { .. }))
}
