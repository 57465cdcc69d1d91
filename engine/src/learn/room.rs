//! The learner of rooms for a stream: it decides when to learn, and what to hand over.

use super::{
    Learner, State,
    demixing::Demixing,
    realiser::causal::Causal,
    selector::{
        company::Company,
        race::{Entrant, JUDGED_HZ, LATEST, LOADED, Race},
    },
    statistics::{
        archive::{Archive, Entry},
        blocks::{Block, Cutter},
        layout::{BLOCK_LENGTHS, Layout},
    },
    talkers::{NOISE_FRAMES, Review, Talkers},
};
use crate::{
    config::{Config, Direction},
    model::{Filter, Fir, Model, TwoStage},
};

/// The sound that the FIR is learnt from, in seconds, and the most memory that it may take.
const ARCHIVE_SECONDS: f32 = 25.0;
const ARCHIVE_BYTES: usize = 96 << 20;
/// The passes after a fresh fit, and after any other block, by their top frequency. Most of the error lies low.
const FRESH_PASSES_HZ: [f32; 3] = [4000.0, 2000.0, 1000.0];
const PASSES_HZ: [f32; 2] = [2000.0, 1000.0];
/// Once in so many blocks there is one wide pass instead.
const WIDE_PASS_HZ: f32 = 8000.0;
const WIDE_PASS_INTERVAL: usize = 8;
/// The age, in blocks, from which the filter counts as settled.
const SETTLED_AGE: usize = 12;
/// A block is let pass between steps for each so many blocks of age, up to so many.
const AGE_PER_PAUSE: usize = 8;
const LONGEST_PAUSE: usize = 5;
/// A fresh fit is made whenever the age has grown by this factor, or by so many blocks. Only that undoes a band that
/// has settled on the wrong output.
const REFIT_GROWTH: usize = 2;
const REFIT_INTERVAL: usize = 48;
/// What a block counts for against the next, in choosing whom the FIR is for.
const PRESENCE_DECAY: f32 = 0.8;
/// The age, at most, with which a filter for another company starts.
const AGE_OF_A_CHANGE: usize = 3;
/// The blocks after a fresh fit in which the natural-gradient step falls to a half: μ = 1 / (1 + t/τ).
const STEP_DECAY_BLOCKS: f32 = 24.0;
/// The blocks that a linear run waits before it clears its spare tracks, since someone may only have been missed.
const SPARES_AGE: usize = 5;

/// Where a track of a FIR comes from: the FIR that has its row, if any, and its microphone.
type Row = (Option<Fir>, usize);

pub struct Room {
    config: Config,
    layout: Layout,
    talkers: Talkers,
    cutter: Cutter,
    archive: Archive,
    demixing: Option<Demixing>,
    /// The blocks of sound since the company changed, and that age at the last fresh fit and at the last step.
    age: usize,
    fitted_at: usize,
    stepped_at: usize,
    causal: Causal,
    race: Race,
    /// The last FIR that was put together, and from what.
    assembled: Option<(Vec<Row>, Fir)>,
    /// The FIR that was last handed over.
    handed: Option<Fir>,
    /// Whether anything but the microphones is heard, whether that was loaded, and whether the room has changed.
    is_heard: bool,
    was_loaded: bool,
    was_changed: bool,
}

impl Room {
    pub fn new(config: &Config) -> Self {
        let layout = Layout::new(config, false);
        Self {
            config: config.clone(),
            layout,
            talkers: Talkers::new(layout, NOISE_FRAMES).placed(config),
            cutter: Cutter::new(layout),
            archive: Archive::new(layout, ARCHIVE_SECONDS, ARCHIVE_BYTES),
            demixing: None,
            age: 0,
            fitted_at: 0,
            stepped_at: 0,
            causal: Causal::new(layout, config),
            race: Race::new(layout, None),
            assembled: None,
            handed: None,
            is_heard: false,
            was_loaded: false,
            was_changed: false,
        }
    }

    pub fn talkers(&self) -> &Talkers {
        &self.talkers
    }

    fn is_linear(&self) -> bool {
        self.config.wiener_hop_frames() == 0
    }

    fn learn_block(&mut self, block: Block) {
        let number = block.number;
        match self.talkers.review(block, &mut self.archive) {
            Review::Doubt => return,
            Review::Usual => {}
            // A fresh fit is due at once.
            Review::Replaced => self.fitted_at = 0,
            Review::Turned(turn) => {
                self.talkers.turn(turn, &mut self.archive);
                (self.demixing, self.race, self.was_changed) = (None, Race::new(self.layout, None), true);
            }
        }
        if self.talkers.reconsider_if_due(&mut self.archive) {
            self.fitted_at = 0;
        }
        let (tracks, ids) = (&self.talkers.tracks, self.talkers.ids());
        self.archive.trim(&ids, number);
        let is_new = |entry: &&Entry| entry.block.number == number && entry.has(&ids);
        let Some(newest) = self.archive.entries.last().filter(is_new) else { return };
        self.race.judge(&newest.block, &tracks.references);
        let company = Company::of(tracks, &self.archive.entries, PRESENCE_DECAY);
        if company.takes_a_fir(self.layout, self.is_linear()) && self.refit(company) {
            self.enter();
        }
    }

    /// Fits the filter afresh or takes a step, as is due. Returns whether it did.
    fn refit(&mut self, company: Company) -> bool {
        self.age += 1;
        if self.demixing.as_ref().is_none_or(|known| !known.company.is_like(&company)) {
            (self.age, self.demixing) = (company.entries.len().min(AGE_OF_A_CHANGE), None);
        }
        let due = (self.fitted_at * REFIT_GROWTH).min(self.fitted_at + REFIT_INTERVAL);
        let pause = (self.age / AGE_PER_PAUSE).min(LONGEST_PAUSE);
        match &mut self.demixing {
            Some(_) if self.age < due && self.age <= self.stepped_at + pause => return false,
            Some(known) if self.age < due => {
                let is_wide = self.age / WIDE_PASS_INTERVAL > self.stepped_at / WIDE_PASS_INTERVAL;
                let tops_hz = if is_wide { &[WIDE_PASS_HZ][..] } else { &PASSES_HZ };
                known.follow(company, tops_hz[0]);
                known.refine(tops_hz, (1.0 + (self.age - self.fitted_at) as f32 / STEP_DECAY_BLOCKS).recip());
            }
            _ => {
                self.fitted_at = self.age;
                let fresh = Demixing::new(self.layout, company, &self.talkers.mixture);
                self.demixing.insert(fresh).refine(&FRESH_PASSES_HZ, 1.0);
            }
        }
        self.stepped_at = self.age;
        true
    }

    /// Makes the filter causal, and enters it in the race.
    fn enter(&mut self) {
        let (Some(demixing), tracks) = (&self.demixing, &self.talkers.tracks) else { return };
        let is_sure = demixing.company.entries.len() >= SPARES_AGE && self.race.entrants[LOADED].is_none();
        let (whole, rows) = demixing.tracks(tracks, self.is_linear() && is_sure);
        let fir = self.causal.fit(&whole, &rows, demixing.fair_covariance(self.causal.bins()));
        self.race.entrants[LATEST] = Some(self.entrant(fir, rows, Some(tracks.references.clone())));
    }

    fn entrant(&self, fir: Fir, rows: Vec<usize>, references: Option<Vec<usize>>) -> Entrant {
        let response = self.causal.response(&Filter::Fir(fir.clone()), self.layout.below(JUDGED_HZ).bins());
        Entrant { fir, response, rows, references }
    }

    /// What the processor should run now, if that has changed.
    fn filter(&mut self) -> Option<Filter> {
        let references = &self.talkers.tracks.references;
        let winners: Vec<_> = references.iter().enumerate().map(|(track, &m)| self.race.winner(track, m)).collect();
        let rows = winners.iter().map(|winner| winner.cloned()).zip(references.iter().copied()).collect();
        self.assembled.take_if(|(before, _)| *before != rows);
        let fir = self.assembled.get_or_insert_with(|| (rows, self.causal.assemble(&winners, references))).1.clone();
        if self.is_linear() {
            let is_new = self.handed.as_ref().map_or(winners.iter().any(Option::is_some), |handed| *handed != fir);
            self.is_heard |= is_new;
            return is_new.then(|| Filter::Fir(self.handed.insert(fir).clone()));
        }
        self.is_heard |= self.talkers.is_ready();
        let spatial = self.talkers.spatial(|track| winners[track].is_some());
        let fir_delay_frames = self.config.fir_delay_frames();
        (self.is_heard && !spatial.talkers.is_empty()).then_some(Filter::TwoStage(TwoStage {
            fir,
            fir_delay_frames,
            spatial,
        }))
    }
}

impl Learner for Room {
    fn block_frames(&self) -> usize {
        self.layout.input().frame / 4
    }

    fn learn(&mut self, frames: &[f32]) -> Option<Filter> {
        let has_moved = self.talkers.observe(frames);
        self.cutter.push(frames).into_iter().for_each(|block| self.learn_block(block));
        has_moved.then(|| self.filter()).flatten()
    }

    fn start_from(&mut self, filter: &Filter) {
        *self = Self::new(&self.config);
        self.is_heard = filter.model() != Model::PassThrough;
        let tracks = 0..self.layout.tracks;
        let loaded = match filter {
            Filter::TwoStage(TwoStage { fir, spatial, .. }) => {
                self.talkers.resume(spatial, 1.0);
                let rows = tracks.filter(|&track| spatial.tracks[track].is_unmixed).collect();
                Some(self.entrant(fir.clone(), rows, Some(self.talkers.tracks.references.clone())))
            }
            Filter::Fir(fir) => {
                self.handed = Some(fir.clone());
                Some(self.entrant(fir.clone(), tracks.collect(), None))
            }
            _ => None,
        };
        if self.is_heard && !matches!(filter, Filter::TwoStage(_)) {
            let response = self.causal.response(filter, self.layout.below(JUDGED_HZ).bins());
            self.talkers.tracks.order = Some(response.decimated(BLOCK_LENGTHS));
        }
        self.was_loaded = self.is_heard;
        self.race = Race::new(self.layout, loaded);
    }

    fn relearn(&mut self) {
        /// The part of what was known of each talker that is kept: enough to know their track.
        const TRUST: f32 = 0.05;
        let (spatial, order) = (self.talkers.spatial(|_| false), self.talkers.tracks.order.take());
        let fresh = Self::new(&self.config);
        let Self { race, handed, is_heard, .. } = std::mem::replace(self, fresh);
        (self.race, self.handed, self.is_heard, self.was_changed) = (race, handed, is_heard, true);
        self.talkers.resume(&spatial, TRUST);
        self.talkers.tracks.order = order;
    }

    fn directions(&self) -> Vec<Option<Direction>> {
        self.talkers.tracks.directions(|seat| seat.last)
    }

    fn state(&self) -> State {
        let newest = self.talkers.tracks.seats.last().filter(|seat| seat.born.is_some());
        match self.talkers.age() {
            _ if !self.is_heard => State::Listening,
            SETTLED_AGE.. => State::Settled,
            _ if self.was_loaded && newest.is_none() || self.race.keeps_loaded() => State::Settled,
            _ if self.was_changed || newest.is_some_and(|seat| seat.is_guest) => State::Relearning,
            _ => State::Learning,
        }
    }
}
