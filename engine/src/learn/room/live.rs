//! The learner of rooms for a stream: it decides when to learn, and what to hand over.

use std::sync::Arc;

use super::{
    assess::assess,
    block::Block,
    causal::Causal,
    cutter::Cutter,
    layout::Layout,
    tracker::{Finding, Tracker},
};
use crate::{
    Config, Filter, Fir, Model,
    learn::{Learner, State},
    numerics::Matrices,
};

/// The highest frequency that is learnt, in Hz. Little above it is heard, and it would take half as much again.
const TOP_HZ: f32 = 16_000.0;
/// The sound that is learnt from, in seconds, and the most memory that it may take.
const HISTORY_SECONDS: f32 = 25.0;
const HISTORY_BYTES: usize = 96 << 20;
/// The ages, in blocks, at which learning starts afresh, and the blocks between fresh starts after those.
const RESTARTS: [usize; 7] = [2, 3, 4, 6, 9, 14, 22];
const RESTART_INTERVAL: usize = 48;
/// The age from which the filter counts as settled, and is refitted only on every other block.
const SETTLED_AGE: usize = 12;
/// The passes after a fresh start, and after any other block, by their top frequency. Most of the error lies low.
const RESTART_PASSES_HZ: [f32; 4] = [4000.0, 2000.0, 2000.0, 1000.0];
const PASSES_HZ: [f32; 2] = [2000.0, 1000.0];
/// Once in so many blocks there is one wide pass instead.
const WIDE_PASS_HZ: f32 = 8000.0;
const WIDE_PASS_INTERVAL: usize = 8;
/// The contrast, in dB, by which a model with a source on every output must beat the filter in use on unseen sound.
const FULL_LEAD_DB: f32 = 1.0;
/// The same, and the age, for a model with spare outputs: it may only have missed someone so far.
const PARTIAL_LEAD_DB: f32 = 6.0;
const PARTIAL_AGE: usize = 5;
/// The weight of each block in that lead.
const LEAD_STEP: f32 = 0.5;

/// A filter that is in use but was not learnt here: pass-through, or one that was loaded.
struct Incumbent {
    response: Matrices,
    is_loaded: bool,
    /// By how much the learnt FIR has lately been better, in dB of contrast.
    lead_db: f32,
}

pub struct Room {
    layout: Layout,
    cutter: Cutter,
    tracker: Tracker,
    causal: Causal,
    /// The latest fit. It is in use unless there is an incumbent.
    fir: Option<Fir>,
    incumbent: Option<Incumbent>,
    was_changed: bool,
}

impl Room {
    pub fn new(config: &Config) -> Self {
        let layout = Layout::new(config, TOP_HZ, false);
        let response = layout.pass_through();
        Self {
            layout,
            cutter: Cutter::new(layout),
            tracker: Tracker::new(layout, response.clone(), HISTORY_SECONDS, HISTORY_BYTES),
            causal: Causal::new(layout, config),
            fir: None,
            incumbent: Some(Incumbent { response, is_loaded: false, lead_db: 0.0 }),
            was_changed: false,
        }
    }

    /// Forgets all but the order of the outputs of `response`.
    fn forget(&mut self, response: Matrices) {
        self.tracker = Tracker::new(self.layout, response, HISTORY_SECONDS, HISTORY_BYTES);
        self.fir = None;
    }

    fn learn_block(&mut self, block: Block) -> Option<Filter> {
        let block = Arc::new(block);
        if let (Some(incumbent), Some(fir)) = (&mut self.incumbent, &self.fir) {
            let contrast = |response| assess(self.layout, response, &[&block])[0].contrast();
            let learnt = self.causal.response(&Filter::Fir(fir.clone()), &self.tracker.knowledge.filter);
            incumbent.lead_db += LEAD_STEP * (contrast(&learnt) - contrast(&incumbent.response) - incumbent.lead_db);
        }
        let finding = self.tracker.observe(block);
        let known = &mut self.tracker.knowledge;
        match finding {
            Finding::Doubt => return None,
            Finding::Newcomer => self.was_changed = false,
            Finding::Change { .. } => self.was_changed = true,
            Finding::Lesson => known.restart(&RESTART_PASSES_HZ),
            Finding::Usual if RESTARTS.contains(&known.age) || known.age.is_multiple_of(RESTART_INTERVAL) => {
                known.restart(&RESTART_PASSES_HZ);
            }
            Finding::Usual if known.age > SETTLED_AGE && known.age % 2 == 1 => return None,
            Finding::Usual if known.age.is_multiple_of(WIDE_PASS_INTERVAL) => known.refine(&[WIDE_PASS_HZ]),
            Finding::Usual => known.refine(&PASSES_HZ),
        }
        known.model.as_ref()?;
        let fir = self.fir.insert(self.causal.fit(known));
        self.incumbent.take_if(|incumbent| match known.sources() < known.filter.rows {
            true => known.history.len() >= PARTIAL_AGE && incumbent.lead_db > PARTIAL_LEAD_DB,
            // Each further source takes about two more blocks to tell from the others.
            false => known.history.len() + 1 >= 2 * known.sources() && incumbent.lead_db > FULL_LEAD_DB,
        });
        self.incumbent.is_none().then(|| self.causal.filter(fir))
    }
}

impl Learner for Room {
    fn block_frames(&self) -> usize {
        self.layout.input().frame / 4
    }

    fn learn(&mut self, frames: &[f32]) -> Option<Filter> {
        self.cutter.push(frames).into_iter().fold(None, |filter, block| self.learn_block(block).or(filter))
    }

    fn skip(&mut self) {
        self.cutter.restart();
    }

    fn start_from(&mut self, filter: &Filter) {
        let response = self.causal.response(filter, &self.layout.pass_through());
        self.forget(response.clone());
        self.incumbent = Some(Incumbent { response, is_loaded: filter.model() != Model::PassThrough, lead_db: 0.0 });
    }

    fn relearn(&mut self) {
        self.forget(self.tracker.knowledge.filter.clone());
        self.incumbent.take_if(|incumbent| incumbent.is_loaded);
        self.was_changed = true;
    }

    fn state(&self) -> State {
        match (&self.incumbent, self.tracker.knowledge.age) {
            (Some(Incumbent { is_loaded: false, .. }), _) => State::Listening,
            (Some(_), _) | (_, SETTLED_AGE..) => State::Settled,
            _ if self.was_changed => State::Relearning,
            _ => State::Learning,
        }
    }
}
