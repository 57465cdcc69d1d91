//! Runs one segment of a FIR by overlap-save, a little of each block in every callback.

use super::history::History;
use crate::{
    config::Config,
    numerics::{lanes::Phasors, simd::complex_dot, spectrum::Fft},
    processor::layout::{Layout, Segment, Spectra},
};

/// The filters that can sound at once: a crossfade needs two.
pub(super) const VOICES: usize = 2;
/// A long filter does not stay in the cache. So while a group of its bins is there, it is also applied to the past for
/// the next blocks, up to so many in all. The groups take turns at that.
const BLOCKS_AT_ONCE: usize = 4;

/// A step of the work on one block.
#[derive(Clone, Copy)]
enum Job {
    Transform { channel: usize },
    Multiply { group: usize },
    TransformBack { source: usize },
}

/// While one block of output plays, works out the next: Y_k = Σ_p Σ_m H_kmp X_m,−p, with X_m,−p the spectrum of
/// microphone m from p blocks ago.
///
/// The input's spectra do not depend on the filter, so a new one has the whole history from its first block.
pub(super) struct Stage {
    segment: Segment,
    channels: usize,
    sources: usize,
    /// Each job, in order, with the frame of the block by which it is done.
    schedule: Vec<(Job, usize)>,
    next_job: usize,
    /// By group of bins, slot and microphone. The slots are a ring, from `newest` on into the past.
    inputs: Vec<Phasors>,
    slots: usize,
    newest: usize,
    /// The slots, from the newest on, that are not left over from before a rest.
    known: usize,
    /// By voice, source and group of bins.
    sums: Vec<Phasors>,
    /// By voice and group, the blocks since that group's last turn, if it has had one with this filter.
    ages: Vec<Option<usize>>,
    /// By voice, group and source, what was known at that turn of the sums of the blocks from there on.
    ahead: Vec<[Phasors; BLOCKS_AT_ONCE]>,
    /// The blocks since the start, modulo [`BLOCKS_AT_ONCE`].
    count: usize,
    /// By voice, source and frame.
    playing: Vec<f32>,
    upcoming: Vec<f32>,
    fft: Fft,
}

impl Stage {
    pub fn new(layout: &Layout, segment: &Segment) -> Self {
        let Config { channels, sources, .. } = layout.config;
        let (block, groups, slots) = (segment.block, segment.groups(), segment.partitions(layout.max_taps));

        // Costs count products of two `Phasors`. An FFT takes about as long as one for each frame of the block.
        let costs: Vec<_> = ((0..channels).map(|channel| (Job::Transform { channel }, block)))
            .chain((0..groups).map(|group| (Job::Multiply { group }, sources * channels * slots)))
            .chain((0..sources).map(|source| (Job::TransformBack { source }, block)))
            .collect();
        let total: usize = costs.iter().map(|(_, cost)| cost).sum();
        let schedule = costs.into_iter().scan(0, |spent, (job, cost)| {
            *spent += cost;
            Some((job, (*spent - cost / 2) * block / total))
        });

        Self {
            segment: segment.clone(),
            channels,
            sources,
            schedule: schedule.collect(),
            next_job: 0,
            inputs: vec![Phasors::ZERO; groups * slots * channels],
            slots,
            newest: 0,
            known: slots,
            sums: vec![Phasors::ZERO; VOICES * sources * groups],
            ages: vec![None; VOICES * groups],
            ahead: vec![[Phasors::ZERO; BLOCKS_AT_ONCE]; VOICES * groups * sources],
            count: 0,
            playing: vec![0.0; VOICES * sources * block],
            upcoming: vec![0.0; VOICES * sources * block],
            fft: Fft::new(2 * block),
        }
    }

    /// Returns to the start of a block, with silence before it.
    pub fn reset(&mut self) {
        (self.next_job, self.newest, self.known, self.count) = (0, 0, self.slots, 0);
        self.ages.fill(None);
        self.inputs.fill(Phasors::ZERO);
        self.playing.fill(0.0);
        self.upcoming.fill(0.0);
    }

    /// This segment's share of a source, from frame `now` to the end of the block.
    pub fn output(&self, voice: usize, source: usize, now: usize) -> &[f32] {
        let block = self.segment.block;
        &self.playing[(voice * self.sources + source) * block..][now & (block - 1)..block]
    }

    /// Does the work that is due once the frames before `now` have been played. A silent voice has no spectra.
    pub fn advance(&mut self, now: usize, history: &History, voices: [Option<&Spectra>; VOICES]) {
        let block = self.segment.block;
        let played = (now.wrapping_sub(1) & (block - 1)) + 1;
        let sounding = || voices.into_iter().enumerate().filter_map(|(voice, spectra)| Some((voice, spectra?)));
        while let Some(&(job, _)) = self.schedule.get(self.next_job).filter(|&&(_, due)| due <= played) {
            match job {
                Job::Transform { channel } => self.transform(channel, 0, history, now, played),
                Job::Multiply { group } => sounding().for_each(|(voice, spectra)| self.multiply(group, voice, spectra)),
                Job::TransformBack { source } => {
                    let voices = sounding().filter(|(_, spectra)| spectra.sources.contains(&source));
                    voices.for_each(|(voice, _)| self.transform_back(voice, source));
                }
            }
            self.next_job += 1;
        }
        if played == block {
            std::mem::swap(&mut self.playing, &mut self.upcoming);
            self.newest = (self.newest + self.slots - 1) % self.slots;
            (self.next_job, self.known) = (0, self.slots.min(self.known + 1));
            self.count = (self.count + 1) % BLOCKS_AT_ONCE;
        }
    }

    /// Notes that a `voice` has a new filter.
    pub fn renew(&mut self, voice: usize) {
        let groups = self.segment.groups();
        self.ages[voice * groups..][..groups].fill(None);
    }

    /// Notes that [`Stage::advance`] has not been called for a while, so that the past must be caught up with.
    pub fn wake(&mut self) {
        (self.next_job, self.known) = (0, 1);
    }

    /// Works out one in `parts` of the spectra that a rest missed, and says whether it has them all.
    pub fn catch_up(&mut self, now: usize, history: &History, parts: usize) -> bool {
        let ages = self.known..self.slots.min(self.known + self.slots.div_ceil(parts));
        for age in ages.clone() {
            for channel in 0..self.channels {
                self.transform(channel, age, history, now, now & (self.segment.block - 1));
            }
        }
        self.known = ages.end;
        self.known == self.slots
    }

    /// Fills the slot from `age` blocks ago, when `played` frames of this block lie before `now`.
    fn transform(&mut self, channel: usize, age: usize, history: &History, now: usize, played: usize) {
        let block = self.segment.block;
        self.fft.signal.copy_from_slice(history.window(channel, now, played + (age + 2) * block, 2 * block));
        let slot = (self.newest + age) % self.slots;
        self.fft.forward_to_groups(&mut self.inputs[slot * self.channels + channel..], self.slots * self.channels);
    }

    fn multiply(&mut self, group: usize, voice: usize, spectra: &Spectra) {
        let (groups, ring) = (self.segment.groups(), self.slots * self.channels);
        let (older, newer) = self.inputs[group * ring..][..ring].split_at(self.newest * self.channels);
        let rows = spectra.sources.len();
        let per_source = spectra.bins.len() / (groups * rows).max(1);
        let (phase, age) = ((self.count + group) % BLOCKS_AT_ONCE, &mut self.ages[voice * groups + group]);
        let next = age.filter(|_| phase > 0).map_or(0, |age| age + 1);
        let age = *age.insert(next);
        let add = |filter: &[Phasors], sum: &mut Phasors| {
            complex_dot(filter, newer, sum);
            if let Some(rest) = filter.get(newer.len()..) {
                complex_dot(rest, older, sum);
            }
        };
        for (row, source) in spectra.sources.iter().enumerate() {
            let filter = &spectra.bins[(group * rows + row) * per_source..][..per_source];
            let parted = |partitions: usize| filter.split_at(filter.len().min(partitions * self.channels));
            let ahead = &mut self.ahead[(voice * groups + group) * self.sources + source];
            if age == 0 {
                for (blocks, sum) in ahead[..BLOCKS_AT_ONCE - phase].iter_mut().enumerate() {
                    *sum = Phasors::ZERO;
                    add(parted(blocks).1, sum);
                }
            } else {
                add(parted(age).0, &mut ahead[age]);
            }
            self.sums[(voice * self.sources + source) * groups + group] = ahead[age];
        }
    }

    fn transform_back(&mut self, voice: usize, source: usize) {
        let (row, block) = (voice * self.sources + source, self.segment.block);
        let samples = self.fft.inverse_of_groups(&self.sums[row * self.segment.groups()..], 1);
        self.upcoming[row * block..][..block].copy_from_slice(&samples[block..]);
    }
}
