//! Separates a finished recording of a room.
//!
//! The learner of talkers runs ahead, as it would live. The output follows a chunk behind, through models that are
//! polished on the sound before and after the frames that they are applied to.

use std::{io, ops::Range};

use super::{Recording, Sink, Summary, read_padded, render::Renderer, wiener::Timeline};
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

pub(super) fn separate(
    config: &Config,
    recording: &dyn Recording,
    sink: &mut dyn Sink,
    fit_causal_filter: bool,
) -> io::Result<Summary> {
    let layout = Layout::new(config, true);
    let archive = Archive::new(layout, ARCHIVE_SECONDS, ARCHIVE_BYTES);
    let mut run = Run {
        config,
        layout,
        talkers: Talkers::new(layout, (archive.capacity + 2) * FRAMES).placed(config),
        archive,
        demixing: None,
        unmixed: Vec::new(),
        moved_at: 0,
        is_crowded: false,
        renderer: Renderer::new(config, layout.input(), recording)?,
        summary: Summary { model: Model::PassThrough, ..Summary::default() },
    };
    let (mut cutter, hop) = (Cutter::new(layout), layout.input().hop());
    let (capacity, mut written) = (run.archive.capacity, 0);
    // The last block needs what follows it.
    for (number, start) in (0..recording.frames() + hop).step_by(hop).enumerate() {
        let input = read_padded(recording, config.channels, start as isize, hop)?;
        let heard = &input[..recording.frames().saturating_sub(start).min(hop) * config.channels];
        for block in rayon::join(|| run.talkers.observe(heard), || cutter.push(&input)).1 {
            if let Review::Turned(turn) = run.talkers.review(block, &mut run.archive) {
                run.write(written..turn.first.max(written), sink)?;
                (written, run.moved_at) = (turn.first.max(written), turn.first * FRAMES);
                run.summary.changes.push(run.renderer.done);
                run.talkers.turn(turn, &mut run.archive);
            }
        }
        if number >= written + capacity - capacity / 8 && start + hop < recording.frames() {
            // The newest blocks wait, in case a newcomer is about to show, and to be learnt from what follows them.
            let end = number - capacity / 8;
            run.write(written..end, sink)?;
            written = end;
        }
        sink.progress(
            (start.min(recording.frames()) + run.renderer.done) as f64 / (2 * recording.frames().max(1)) as f64,
        )?;
    }
    run.write(written..recording.frames().div_ceil(hop), sink)?;
    sink.progress(1.0)?;
    let mut summary = Summary { filter: fit_causal_filter.then(|| run.causal_filter()), ..run.summary };
    if config.geometry.is_some() {
        summary.directions = run.talkers.tracks.directions(|seat| seat.heard as usize);
    }
    if let Some(deg) = config.towards_deg.filter(|_| run.talkers.tracks.seats.iter().all(|seat| !seat.is_chosen)) {
        summary.notes.push(format!("nobody was heard within {WITHIN_DEG}° of {deg}°"));
    }
    if run.is_crowded {
        summary.notes.push(Event::MoreTalkers { tracks: config.sources }.to_string());
    }
    if summary.model == Model::PassThrough {
        let why = if recording.frames() < 2 * hop { "is too short" } else { "holds too little sound" };
        summary.notes.push(format!("the recording {why} to learn from, so it was passed through"));
    }
    let window_ms = (hop * 1000).div_ceil(config.rate as usize);
    if summary.model == Model::Fir && window_ms < FULL_FIR_MS {
        summary.notes.push(format!(
            "the filters were learnt in windows of {window_ms} ms, not {FULL_FIR_MS}, to bound the memory; fewer channels or a lower rate would lengthen them"
        ));
    }
    Ok(summary)
}

struct Run<'a> {
    config: &'a Config,
    layout: Layout,
    talkers: Talkers,
    archive: Archive,
    renderer: Renderer<'a>,
    /// The last FIR, and the tracks on which it beat the microphone.
    demixing: Option<Demixing>,
    unmixed: Vec<usize>,
    /// The number of the short frame of the last move.
    moved_at: usize,
    is_crowded: bool,
    summary: Summary,
}

impl Run<'_> {
    /// Writes the frames that these `blocks` stand for.
    fn write(&mut self, blocks: Range<usize>, sink: &mut dyn Sink) -> io::Result<()> {
        self.talkers.reconsider(&self.archive, usize::MAX);
        let (mut mixture, hop) = (self.talkers.polished(), self.layout.input().frame / 2);
        mixture.label(&self.talkers.frames, &mut self.archive);
        self.archive.trim(&self.talkers.ids(), blocks.end);
        let mut timeline = (!self.config.linear).then(|| Timeline::new(&self.talkers, &mut mixture, hop)).flatten();

        let moves = moves(&mixture, &self.talkers.tracks, &self.talkers.frames);
        let inside = (blocks.start + 1) * FRAMES..blocks.end * FRAMES;
        for end in moves.iter().copied().filter(|frame| inside.contains(frame)).chain([inside.end]) {
            let next = moves.iter().find(|&&frame| frame >= end).map_or(usize::MAX, |frame| frame / FRAMES);
            let filter = self.fit(&mixture, self.moved_at.div_ceil(FRAMES)..next, blocks.start);
            timeline.iter_mut().for_each(|timeline| timeline.set_unmixed(&self.unmixed));
            if timeline.is_some() || !self.unmixed.is_empty() {
                self.summary.model = Model::Fir;
            }
            self.renderer.render(&filter, &self.talkers.tracks.references, timeline.as_ref(), end * hop, sink)?;
            if end < inside.end {
                self.moved_at = end;
                self.summary.changes.push(end * hop);
            }
        }
        self.is_crowded |= self.talkers.tracks.is_crowded();
        Ok(())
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
