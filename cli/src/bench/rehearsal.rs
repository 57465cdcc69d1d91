//! The work that the learner is given, and how soon it got it right.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use crossbeam_channel::{Receiver, Sender};
use unbraid::{
    Config, Filter, Fir, Layout, Setup, Unmixer,
    learn::{self, Learner, State},
    max_fir_taps,
    measure::{Room, Scene, speech_like},
    nalgebra::DMatrix,
};

/// The shortest and the longest scene, in seconds. A longer run hears it again.
const SCENE_S: [f64; 2] = [EXCERPT_S, 30.0];
/// The start of the scene on which each filter is graded, in seconds.
const EXCERPT_S: f64 = 2.0;
/// The least time between two filters that are graded.
const GRADING_INTERVAL: Duration = Duration::from_millis(100);
/// The learner has converged once it is within this of the last filter's gain, in dB, and has gained as much.
const CLOSE_DB: f64 = 3.0;
/// A gain beyond this is not heard, and is not waited for, in dB.
const ENOUGH_DB: f64 = 30.0;

/// A filter, and how long after the first frame it was ready.
type Learnt = (Duration, Filter);

/// Two talkers: in a room for a method that can learn one, and otherwise in a mixer.
pub struct Rehearsal {
    config: Config,
    pub scene: Arc<Scene>,
    learnt: (Sender<Learnt>, Receiver<Learnt>),
}

impl Rehearsal {
    pub fn new(config: &Config, seconds: f64) -> Self {
        let &Config { channels, rate, .. } = config;
        let frames = (seconds.clamp(SCENE_S[0], SCENE_S[1]) * f64::from(rate)) as usize;
        let voices: Vec<_> = (1..=config.sources.min(2) as u64).map(|seed| speech_like(seed, rate, frames)).collect();
        let scene = if config.method.uses_firs() {
            Scene::convolved(&voices, &Room::around_a_table(voices.len(), channels).responses(rate), rate)
                .with_noise(-40.0, 0)
        } else {
            let pan = |microphone: usize, voice: usize| 1.0 / (1.0 + 0.7 * microphone.abs_diff(voice) as f32);
            Scene::mixed(&voices, &DMatrix::from_fn(channels, voices.len(), pan), rate).with_noise(-80.0, 0)
        };
        Self { config: config.clone(), scene: Arc::new(scene), learnt: crossbeam_channel::unbounded() }
    }

    /// A run whose learner hears the scene, whatever the input holds.
    pub fn setup(&self) -> Setup {
        let pupil = Pupil {
            learner: learn::learner(&self.config),
            scene: self.scene.clone(),
            samples_heard: 0,
            taps: max_fir_taps(&self.config),
            began: None,
            last_sent: None,
            learnt: self.learnt.0.clone(),
        };
        Setup { learner: Some(Box::new(pupil)), ..Setup::default() }
    }

    /// The gain of the run's `last` filter, and the seconds until one came close to it. `None` if it gained too little.
    pub fn convergence(&self, last: &Filter, seconds: f64) -> (f64, Option<f64>) {
        let gain_db = self.gain_db(last);
        let is_close = |(_, filter): &Learnt| self.gain_db(filter) >= (gain_db - CLOSE_DB).clamp(CLOSE_DB, ENOUGH_DB);
        let converged = || self.learnt.1.try_iter().find(is_close).map_or(seconds, |(after, _)| after.as_secs_f64());
        (gain_db, (gain_db >= CLOSE_DB).then(converged))
    }

    fn gain_db(&self, filter: &Filter) -> f64 {
        let Config { channels, sources, rate, .. } = self.config;
        let (layout, frames) = (Layout::new(&self.config), (EXCERPT_S * f64::from(rate)) as usize);
        let Ok(prepared) = layout.prepare(filter) else { return 0.0 };
        let (mut output, delay) = (vec![0.0; frames * sources], self.config.delay_frames());
        Unmixer::new(&layout, prepared, false).process(&self.scene.mixture[..frames * channels], &mut output);
        self.scene.grade(&output[delay * sources..], sources, ..frames - delay).gain_db()
    }
}

/// A learner that is given the scene in place of its input, and whose FIRs are padded to their full length.
struct Pupil {
    learner: Box<dyn Learner>,
    scene: Arc<Scene>,
    samples_heard: usize,
    taps: usize,
    began: Option<Instant>,
    last_sent: Option<Duration>,
    learnt: Sender<Learnt>,
}

impl Learner for Pupil {
    fn block_frames(&self) -> usize {
        self.learner.block_frames()
    }

    fn learn(&mut self, block: &[f32]) -> Option<Filter> {
        let Scene { mixture, rate, .. } = &*self.scene;
        let block_time = Duration::from_secs_f64(self.block_frames() as f64 / f64::from(*rate));
        let began = *self.began.get_or_insert_with(Instant::now);
        let rest = &mixture[self.samples_heard % mixture.len()..];
        let heard: Vec<f32> = rest.iter().chain(mixture).take(block.len()).copied().collect();
        self.samples_heard += block.len();
        let mut filter = self.learner.learn(&heard)?;
        let after = began.elapsed() + block_time;
        if self.samples_heard <= mixture.len() && self.last_sent.is_none_or(|last| after >= last + GRADING_INTERVAL) {
            self.last_sent = Some(after);
            let _ = self.learnt.send((after, filter.clone()));
        }
        if let Some(fir) = filter.fir_mut() {
            *fir = padded(fir, self.taps);
        }
        Some(filter)
    }

    fn skip(&mut self) {
        self.learner.skip();
    }

    fn start_from(&mut self, filter: &Filter) {
        self.learner.start_from(filter);
    }

    fn relearn(&mut self) {
        self.learner.relearn();
    }

    fn state(&self) -> State {
        self.learner.state()
    }
}

fn padded(fir: &Fir, taps: usize) -> Fir {
    let mut padded = Fir::zeros(fir.sources(), fir.channels(), taps.max(fir.taps()));
    for source in 0..fir.sources() {
        for channel in 0..fir.channels() {
            padded.response_mut(source, channel)[..fir.taps()].copy_from_slice(fir.response(source, channel));
        }
    }
    padded
}
