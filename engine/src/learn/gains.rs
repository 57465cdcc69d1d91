//! The learner of a matrix of gains, for instantaneous mixtures. Only the estimators depend on the method.

use std::sync::Arc;

use super::estimators::{batch, block_variance::BlockVariance, online::Online};
use super::selector::change::{Change, ChangeDetector};
use super::selector::gains::GainSelector;
use super::statistics::segments::{HOPS, Segment, Segmenter};
use super::statistics::{cells::Cells, history::History, samples};
use super::{Learner, State, unmixing::Unmixing};
use crate::batch::{Algorithm, Ica};
use crate::{Config, Filter};

/// The sweeps over the history after each segment. The next segment takes up where they left off.
const SWEEPS: usize = 3;
/// The same while the history has no more segments than this.
const FIRST_SWEEPS: usize = 8;
/// The fewest segments from which a matrix is taken: about 0.4 s.
pub const FEWEST_SEGMENTS: usize = 3;
/// The segments of sound after a start, a change or a newcomer in which there is a new matrix each time: about 3 s.
const SETTLING_SEGMENTS: usize = 24;
/// After that there is one for this many segments. A batch fit costs more, and comes half as often throughout.
const SETTLED_INTERVAL: usize = 4;
/// The iterations of each batch fit. The next one goes on from there.
const REFIT_ITERATIONS: usize = 15;
/// Their tolerance, which leaves an error of about −80 dB.
const REFIT_TOLERANCE: f64 = 1e-8;

/// What a segment turned out to be.
pub enum Observation {
    Silence,
    /// More of the same.
    Sound,
    NewSource,
    /// Proof that the mixing changed. These segments were dropped from the history.
    Change(Vec<Arc<Segment>>),
}

/// Follows the mixing, segment by segment, for a stream and for a recording alike.
pub struct Tracker {
    pub history: History,
    /// The cells of the history, if there is any.
    pub cells: Option<Cells>,
    /// Whatever the method, it finds the changes, the outliers and the number of sources.
    pub guide: BlockVariance,
    /// The number of sources in the history.
    pub known: usize,
    changes: ChangeDetector,
}

impl Tracker {
    pub fn new(config: &Config) -> Self {
        let (guide, changes) = (BlockVariance::new(config.channels), ChangeDetector::new(config.sources));
        Self { history: History::default(), cells: None, guide, known: 0, changes }
    }

    pub fn observe(&mut self, segment: Arc<Segment>) -> Observation {
        if !self.history.push(segment) {
            return Observation::Silence;
        }
        let segments = &mut self.history.segments;
        let (observation, start) = match self.changes.test(segments, &self.guide.unmixing, self.known) {
            None => (Observation::Sound, self.guide.unmixing.clone()),
            Some(Change::NewSource(start)) => (Observation::NewSource, start),
            Some(Change::Mixing(first, start)) => (Observation::Change(segments.drain(..first).collect()), start),
        };
        let cells = self.cells.insert(Cells::new(segments));
        let sweeps = if segments.len() <= FIRST_SWEEPS { FIRST_SWEEPS } else { SWEEPS };
        self.guide =
            BlockVariance::fit(cells, &start, sweeps).unwrap_or_else(|| BlockVariance::new(start.rows.nrows()));
        let activity = cells.activity(&self.guide.unmixing, cells.level);
        self.known = activity.known().len();
        self.history.prune(&activity);
        observation
    }
}

enum Estimator {
    /// The tracker's own unmixing.
    BlockVariance,
    Online(Online),
    /// A batch method, refitted on the history from its last answer.
    Refit(Ica),
}

impl Estimator {
    fn new(config: &Config) -> Self {
        let Some(algorithm) = Algorithm::of(config) else { return Self::BlockVariance };
        match algorithm.update() {
            Some(update) if update.is_gradient() => Self::Online(Online::new(config, update)),
            _ => Self::Refit(Ica {
                components: Some(config.sources),
                max_iterations: REFIT_ITERATIONS,
                tolerance: REFIT_TOLERANCE,
                parallel: false,
                ..Ica::new(algorithm)
            }),
        }
    }
}

/// The learner of `config.method`; for `auto`, of its gains. It takes blocks of any length.
pub struct Gains {
    config: Config,
    segmenter: Segmenter,
    /// The start of the next segment.
    pending: Vec<f32>,
    frames: usize,
    tracker: Tracker,
    estimator: Estimator,
    selector: GainSelector,
    /// The segments of sound since the start, a change or a newcomer.
    age: usize,
    was_changed: bool,
}

impl Gains {
    pub fn new(config: &Config) -> Self {
        Self {
            config: config.clone(),
            segmenter: Segmenter::new(config.channels, config.rate),
            pending: Vec::new(),
            frames: 0,
            tracker: Tracker::new(config),
            estimator: Estimator::new(config),
            selector: GainSelector::new(config),
            age: 0,
            was_changed: false,
        }
    }

    fn learn_segment(&mut self, segment: Segment) -> Option<Filter> {
        match self.tracker.observe(Arc::new(segment)) {
            Observation::Silence => return None,
            Observation::Sound => self.age += 1,
            Observation::NewSource => (self.age, self.was_changed) = (0, false),
            Observation::Change(_) => (self.age, self.was_changed) = (0, true),
        }
        let Tracker { history, guide: block_variance, cells, known, .. } = &self.tracker;
        let (history, guide) = (&history.segments, &block_variance.unmixing);
        let cells = cells.as_ref().filter(|_| history.len() >= FEWEST_SEGMENTS)?;
        let interval = if self.age < SETTLING_SEGMENTS { 1 } else { SETTLED_INTERVAL };
        let is_due = |cost: usize| self.age.is_multiple_of(cost * interval);
        let candidate = match &mut self.estimator {
            Estimator::BlockVariance if is_due(1) => block_variance.resolve_alike(history, cells),
            Estimator::Online(gradient) => {
                let seconds = (self.age * self.segmenter.frames()) as f64 / f64::from(self.config.rate);
                let found = gradient.learn(&samples::without_outliers(history, guide), *known, seconds);
                Some(found.filter(|_| is_due(1))?.completed())
            }
            Estimator::Refit(ica) if is_due(2) => {
                let found = Unmixing::from_fit(&batch::fit(ica, history, guide, *known)?);
                ica.start = found.is_finite().then(|| found.rows.clone());
                Some(found.completed())
            }
            _ => return None,
        };
        self.selector.consider(candidate.as_ref().unwrap_or(guide), candidate.is_some(), history, cells)
    }
}

impl Learner for Gains {
    fn block_frames(&self) -> usize {
        self.segmenter.frames() / HOPS
    }

    fn learn(&mut self, mut block: &[f32]) -> Option<Filter> {
        let (length, mut filter) = (self.segmenter.frames() * self.config.channels, None);
        while !block.is_empty() {
            let taken;
            (taken, block) = block.split_at(block.len().min(length - self.pending.len()));
            self.pending.extend_from_slice(taken);
            if self.pending.len() == length {
                let segment = self.segmenter.analyse(self.frames, &self.pending);
                self.frames = self.frames.wrapping_add(self.segmenter.frames());
                self.pending.clear();
                filter = self.learn_segment(segment).or(filter);
            }
        }
        filter
    }

    // A skip needs no care: a join in the input is the same in every channel, so the mixing holds across it.

    fn start_from(&mut self, filter: &Filter) {
        if let Filter::Gains(gains) = filter {
            self.selector.start_from(gains);
        }
    }

    fn relearn(&mut self) {
        self.tracker = Tracker::new(&self.config);
        (self.estimator, self.age, self.was_changed) = (Estimator::new(&self.config), 0, true);
    }

    fn state(&self) -> State {
        match self.age {
            _ if self.selector.passes_through() => State::Listening,
            SETTLING_SEGMENTS.. => State::Settled,
            _ if self.was_changed => State::Relearning,
            _ => State::Learning,
        }
    }
}
