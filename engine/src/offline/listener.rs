//! Follows the talkers of a finished recording, as a stream would, and then fits both stages to about a minute at a
//! time: to the sound before and after the frames that they are applied to.

use std::{io, ops::Range};

use super::{Recording, Summary, read_padded, render::Piece, wiener::Timeline};
use crate::{
    config::Config,
    learn::{
        demixing::Demixing,
        estimators::mixture::Mixture,
        realiser::causal::Causal,
        selector::{aim::WITHIN_DEG, company::Company, moves::moves, race},
        statistics::{
            archive::Archive,
            blocks::Cutter,
            layout::{FRAMES, Layout},
        },
        talkers::{Review, Talkers},
    },
    model::{FULL_FIR_MS, Filter, Model, TwoStage},
    numerics::Matrices,
    pipeline::Event,
};

/// The sound that a filter is learnt from, in seconds, and the most memory that its blocks may take.
const ARCHIVE_SECONDS: f32 = 64.0;
const ARCHIVE_BYTES: usize = 96 << 20;
/// The passes that a filter gets before it is applied, by their top frequency. Most of the error lies low.
const PASSES_HZ: [f32; 5] = [16_000.0, 2000.0, 2000.0, 1000.0, 4000.0];

/// The classes are reviewed at the end of each chunk, and so many blocks after each change, in case another comes first.
const REVIEW_AGE: usize = 8;

pub struct Listener<'a> {
    config: &'a Config,
    layout: Layout,
    recording: &'a dyn Recording,
    cutter: Cutter,
    talkers: Talkers,
    archive: Archive,
    /// The blocks' hops that have been read, and those that there are pieces for.
    heard: usize,
    fitted: usize,
    /// The last FIR, and the tracks on which it beat the microphone.
    demixing: Option<Demixing>,
    unmixed: Vec<usize>,
    /// The number of the short frame of the last move.
    moved_at: usize,
    is_crowded: bool,
    summary: Summary,
}

impl<'a> Listener<'a> {
    pub fn new(config: &'a Config, layout: Layout, recording: &'a dyn Recording) -> Self {
        let archive = Archive::new(layout, ARCHIVE_SECONDS, ARCHIVE_BYTES);
        Self {
            config,
            layout,
            recording,
            cutter: Cutter::new(layout),
            talkers: Talkers::new(layout, (archive.capacity + 2) * FRAMES).placed(config),
            archive,
            heard: 0,
            fitted: 0,
            demixing: None,
            unmixed: Vec::new(),
            moved_at: 0,
            is_crowded: false,
            summary: Summary { model: Model::PassThrough, ..Summary::default() },
        }
    }

    /// The hops of the recording. One more is read, since the last block needs what follows it.
    fn hops(&self) -> usize {
        self.recording.frames().div_ceil(self.layout.input().hop())
    }

    pub fn has_ended(&self) -> bool {
        self.heard > self.hops()
    }

    /// Listens on until there is something to write. `proceed` hears the frames so far, and says whether to go on.
    pub fn next_chunk(&mut self, proceed: impl Fn(usize) -> bool) -> io::Result<Vec<Piece>> {
        let (hop, frames, channels) = (self.layout.input().hop(), self.recording.frames(), self.config.channels);
        let (spare, mut pieces) = (self.archive.capacity / 8, Vec::new());
        while pieces.is_empty() && !self.has_ended() && proceed(frames.min(self.heard * hop)) {
            let (number, start) = (self.heard, self.heard * hop);
            let input = read_padded(self.recording, channels, start as isize, hop)?;
            let inside = &input[..frames.saturating_sub(start).min(hop) * channels];
            self.heard += 1;
            for block in rayon::join(|| self.talkers.observe(inside), || self.cutter.push(&input)).1 {
                let age = self.talkers.age();
                if let Review::Turned(turn) = self.talkers.review(block, &mut self.archive) {
                    pieces.extend(self.pieces(turn.first.max(self.fitted)));
                    self.moved_at = turn.first * FRAMES;
                    self.summary.changes.push(frames.min(self.fitted * hop));
                    self.talkers.turn(turn, &mut self.archive);
                } else if (age, self.talkers.age()) == (REVIEW_AGE - 1, REVIEW_AGE) {
                    self.talkers.reconsider_if_due(&mut self.archive);
                }
            }
            if self.has_ended() {
                pieces.extend(self.pieces(self.hops()));
            } else if number + spare >= self.fitted + self.archive.capacity && start + hop < frames {
                // The newest blocks wait, in case a newcomer is about to show, and to be learnt from what follows them.
                pieces.extend(self.pieces(number - spare));
            }
        }
        Ok(pieces)
    }

    pub fn finish(self, fit_causal_filter: bool) -> Summary {
        let (config, tracks, hop) = (self.config, &self.talkers.tracks, self.layout.input().hop());
        let mut summary = Summary { filter: fit_causal_filter.then(|| self.causal_filter()), ..self.summary };
        if config.geometry.is_some() {
            summary.directions = tracks.directions(|seat| seat.heard as usize);
        }
        if let Some(deg) = config.towards_deg.filter(|_| tracks.seats.iter().all(|seat| !seat.is_chosen)) {
            summary.notes.push(format!("nobody was heard within {WITHIN_DEG}° of {deg}°"));
        }
        if self.is_crowded {
            summary.notes.push(Event::MoreTalkers { tracks: config.sources }.to_string());
        }
        if summary.model == Model::PassThrough {
            let why = if self.recording.frames() < 2 * hop { "is too short" } else { "holds too little sound" };
            summary.notes.push(format!("the recording {why} to learn from, so it was passed through"));
        }
        let window_ms = (hop * 1000).div_ceil(config.rate as usize);
        if summary.model == Model::Fir && window_ms < FULL_FIR_MS {
            summary.notes.push(format!(
                "the filters were learnt in windows of {window_ms} ms, not {FULL_FIR_MS}, to bound the memory; fewer channels or a lower rate would lengthen them"
            ));
        }
        summary
    }

    /// The pieces for the frames that the blocks up to `end` stand for: one for each seating.
    fn pieces(&mut self, end: usize) -> Vec<Piece> {
        let blocks = std::mem::replace(&mut self.fitted, end)..end;
        self.talkers.reconsider(&self.archive, usize::MAX);
        let (mut mixture, hop) = (self.talkers.polished(), self.layout.input().frame / 2);
        mixture.label(&self.talkers.frames, &mut self.archive);
        self.archive.trim(&self.talkers.ids(), blocks.end);
        let timeline = (!self.config.linear).then(|| Timeline::new(&self.talkers, &mut mixture, hop)).flatten();

        let moves = moves(&mixture, &self.talkers.tracks, &self.talkers.frames);
        let (inside, mut pieces) = ((blocks.start + 1) * FRAMES..blocks.end * FRAMES, Vec::new());
        for end in moves.iter().copied().filter(|frame| inside.contains(frame)).chain([inside.end]) {
            let next = moves.iter().find(|&&frame| frame >= end).map_or(usize::MAX, |frame| frame / FRAMES);
            let filter = self.fit(&mixture, self.moved_at.div_ceil(FRAMES)..next, blocks.start);
            if timeline.is_some() || !self.unmixed.is_empty() {
                self.summary.model = Model::Fir;
            }
            let timeline = timeline.as_ref().map(|timeline| timeline.with_unmixed(&self.unmixed));
            pieces.push(Piece { filter, references: self.talkers.tracks.references.clone(), timeline, end: end * hop });
            if end < inside.end {
                self.moved_at = end;
                self.summary.changes.push(end * hop);
            }
        }
        self.is_crowded |= self.talkers.tracks.is_crowded();
        pieces
    }

    /// The two-sided filter for the blocks of a `seating` from `first` on. Earlier ones are learnt from too.
    fn fit(&mut self, mixture: &Mixture, seating: Range<usize>, first: usize) -> Matrices {
        let (layout, tracks, ids) = (self.layout, &self.talkers.tracks, self.talkers.ids());
        let entries = &self.archive.entries;
        let [start, end] =
            [seating.start, seating.end].map(|at| entries.partition_point(|entry| entry.block.number < at));
        let entries = &entries[start..end.max(start)];
        let company = Company::of(tracks, entries, 1.0);
        // With too many talkers for the microphones, the company may cover too little.
        let due = entries.iter().filter(|entry| entry.has(&ids) && entry.block.number >= first).count();
        let is_fit = 2 * company.entries.len() >= due && company.takes_a_fir(layout, self.config.linear);
        self.demixing = is_fit.then(|| Demixing::new(layout, company, mixture));
        self.unmixed.clear();
        let mut filter = Matrices::selection(&tracks.references, layout.channels, layout.input().bins());
        if let Some(demixing) = &mut self.demixing {
            demixing.refine(&PASSES_HZ, 1.0);
            let (whole, rows) = demixing.tracks(tracks, self.config.linear);
            let leads = layout
                .map(demixing.company.blocks(), |block| race::leads(layout, &whole, &rows, &tracks.references, block));
            self.unmixed
                .extend(rows.into_iter().filter(|&row| leads.iter().map(|leads| leads[row]).sum::<f32>() > 0.0));
            self.unmixed.iter().for_each(|&row| filter.row_mut(row).copy_from_slice(whole.row(row)));
        }
        filter
    }

    /// The filter for a stream that goes on from the end of the recording.
    fn causal_filter(&self) -> Filter {
        let (mut causal, references) = (Causal::new(self.layout, self.config), &self.talkers.tracks.references);
        let is_linear = self.config.wiener_hop_frames() == 0;
        let fit = self.demixing.as_ref().map(|demixing| {
            let whole = demixing.tracks(&self.talkers.tracks, self.config.linear).0;
            causal.fit(&whole, &self.unmixed, demixing.fair_covariance(causal.bins()))
        });
        let rows: Vec<_> =
            (0..references.len()).map(|row| fit.as_ref().filter(|_| self.unmixed.contains(&row))).collect();
        let (fir, spatial) = (causal.assemble(&rows, references), self.talkers.spatial(|track| rows[track].is_some()));
        match self.summary.model {
            Model::PassThrough => Filter::pass_through(self.config.sources, self.config.channels),
            _ if is_linear => Filter::Fir(fir),
            _ => Filter::TwoStage(TwoStage { fir, fir_delay_frames: self.config.fir_delay_frames(), spatial }),
        }
    }
}
