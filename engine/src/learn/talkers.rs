//! Follows who talks in a room: frames, noise, mixture, count and tracks, wired together.

use std::collections::VecDeque;

use super::{
    estimators::mixture::{Class, Mixture},
    selector::{
        aim::Aim,
        count::{self, Change},
        faults::{self, Faults, Verdict},
        rival::{self, Rival},
        speech::{LAG, Spectrum},
        tracks::{Seat, Tracks},
    },
    statistics::{
        archive::{Archive, Entry},
        arrival,
        blocks::Block,
        frames::{self, Analyser, Frame},
        layout::{FRAMES, Layout},
        noise::{Noise, TRUSTED_FRAMES},
    },
};
use crate::{
    config::Config,
    model::{
        Spatial,
        spatial::{Talker, Track},
    },
    numerics::{Covariances, solo::Solo},
};

/// The frames, a quarter of a second, between steps of learning.
const STEP_FRAMES: usize = 4;
/// The frames, 2 s, that can still go to another class, and those of its own sound that a class remembers.
const WINDOW_FRAMES: usize = 32;
const MEMORY_FRAMES: f32 = 100.0;
/// The frames, 16 s, that the noise is taken from, and the least that are kept.
pub const NOISE_FRAMES: usize = 250;
/// A class that was heard for fewer frames than the first, and not for as many as the second, was a cough or a door.
const BRIEF_FRAMES: f32 = 8.0;
const STALE_FRAMES: usize = 160;
/// A blind unmixing gets its chance whenever the age has grown by this factor, or by as many blocks as it is fitted to.
const REVIEW_GROWTH: f32 = 1.5;
const REVIEW_BLOCKS: usize = 16;
/// The age, in blocks, up to which a birth or a merger is part of the last change, and not a new one.
const YOUNG_AGE: usize = 4;

pub(crate) struct Talkers {
    layout: Layout,
    analyser: Analyser,
    /// The latest frames, up to `capacity`. Those from `first` on are the mixture's window.
    pub frames: Vec<Frame>,
    first: usize,
    capacity: usize,
    /// The frames that have not been learnt from yet, and those until the noise is due again.
    fresh: usize,
    noise_wait: usize,
    pub noise: Noise,
    pub mixture: Mixture,
    pub tracks: Tracks,
    next_id: usize,
    /// The blocks of sound since the classes last changed, and that age at the last review.
    age: usize,
    reviewed_at: usize,
    /// The number of the block in which they changed.
    changed_at: usize,
    faults: Faults,
    /// What was known at the last two usual blocks. The later may already have heard the start of a fault.
    checkpoints: VecDeque<(Vec<Class>, Tracks, Noise)>,
}

/// What a new block has led to.
pub(crate) enum Review {
    /// Nothing should be fitted to it.
    Doubt,
    Usual,
    /// The classes or the archive have changed, so a FIR must start over.
    Replaced,
    /// The microphones' gains have changed. The talkers and the archive are back where they were before that, until
    /// they are given this.
    Turned(Turn),
}

/// What came after a change of the microphones' gains.
pub(crate) struct Turn {
    /// The number of its first block.
    pub first: usize,
    gains: Vec<f32>,
    frames: Vec<Frame>,
    entries: Vec<Entry>,
}

impl Talkers {
    pub fn new(layout: Layout, capacity: usize) -> Self {
        Self {
            layout,
            analyser: Analyser::new(layout),
            frames: Vec::new(),
            first: 0,
            capacity,
            fresh: 0,
            noise_wait: 0,
            noise: Noise::none(layout),
            mixture: Mixture::new(layout, MEMORY_FRAMES),
            tracks: Tracks::new(layout),
            next_id: 0,
            age: 0,
            reviewed_at: 0,
            changed_at: 0,
            faults: Faults::default(),
            checkpoints: VecDeque::new(),
        }
    }

    /// With the geometry and the direction of `config`, if it has any.
    pub fn placed(mut self, config: &Config) -> Self {
        self.tracks.geometry = config.geometry.clone();
        self.tracks.aim = config.geometry.as_ref().zip(config.towards_deg).map(|(array, deg)| Aim::new(array, deg));
        self
    }

    /// Goes on from a model, of whose memory the part `trust` is kept. Nothing has been observed yet.
    pub fn resume(&mut self, spatial: &Spatial, trust: f32) {
        let layout = self.layout;
        let resampled = |of: &Covariances| of.resampled(layout.bin_hz / spatial.bin_hz, layout.groups());
        self.noise = Noise { covariance: resampled(&spatial.noise), balance: spatial.balance.clone(), trust: 1.0 };
        self.noise_wait = TRUSTED_FRAMES;
        self.tracks.references = spatial.tracks.iter().map(|track| track.reference).collect();
        for (id, talker) in spatial.talkers.iter().enumerate() {
            let class = Class::remembered(id, resampled(&talker.covariance), talker.frames * trust, &talker.powers);
            self.mixture.classes.push(class);
            self.tracks.resume(&self.mixture.classes, talker.track, &self.noise.used());
        }
        self.next_id = spatial.talkers.len();
        let talkers: Vec<usize> = self.tracks.seats.iter().map(|seat| seat.talker).collect();
        count::prove(layout, &mut self.mixture, &spatial.balance, &talkers);
    }

    /// The [`arrival::quadrature`] of the class that was heard last, or zero if there is none.
    pub fn quadrature(&self) -> f32 {
        let latest = self.tracks.seats.iter().zip(&self.mixture.classes).max_by_key(|(seat, _)| seat.last);
        latest.map_or(0.0, |(_, class)| arrival::quadrature(self.layout, &class.covariance))
    }

    pub fn age(&self) -> usize {
        self.age
    }

    pub fn ids(&self) -> Vec<usize> {
        self.tracks.seats.iter().map(|seat| seat.id).collect()
    }

    pub fn window(&self) -> &[Frame] {
        &self.frames[self.first..]
    }

    /// Takes interleaved frames of the input. Returns whether the model has moved on.
    pub fn observe(&mut self, input: &[f32]) -> bool {
        let mut has_moved = false;
        for frame in self.analyser.push(input) {
            self.frames.push(frame);
            self.fresh += 1;
            if self.fresh == STEP_FRAMES {
                self.learn();
                has_moved = true;
            }
        }
        has_moved
    }

    fn learn(&mut self) {
        let (layout, fresh) = (self.layout, std::mem::take(&mut self.fresh));
        if fresh == 0 {
            return;
        }
        self.noise_wait = self.noise_wait.saturating_sub(fresh);
        if self.noise_wait == 0 {
            self.update_noise();
        } else {
            let first = self.frames.len() - fresh;
            self.vote(first);
        }
        let (window, balance) = (&self.frames[self.first..], &self.noise.balance);
        self.mixture.extend(window);
        self.mixture.fit(window, balance, 1);
        self.listen_for_speech(fresh);
        let (window, balance) = (&self.frames[self.first..], &self.noise.balance);
        if let Some(change) = count::update(layout, &mut self.mixture, window, balance, self.next_id) {
            match change {
                Change::Merged { kept, dropped } => self.tracks.merge(kept, dropped),
                Change::Born => self.next_id += 1,
            }
            if self.age > YOUNG_AGE {
                // What follows is reviewed soon, and by itself.
                (self.age, self.reviewed_at, self.changed_at) = (0, 2, self.now() / FRAMES);
            }
        }
        self.seat(fresh);

        let used = self.tracks.used_channels();
        if self.noise.used() != used {
            self.noise.balance = used.into_iter().map(f32::from).collect();
            self.update_noise();
        }
    }

    /// The number of the next frame.
    fn now(&self) -> usize {
        self.frames.last().map_or(0, |frame| frame.number + 1)
    }

    fn vote(&mut self, first: usize) {
        let solo = Solo::new(
            self.mixture.classes.iter().map(|class| &class.covariance),
            &self.noise.covariance,
            &self.noise.balance,
        );
        frames::vote(self.layout, &mut self.frames, first, &self.noise, solo);
    }

    fn update_noise(&mut self) {
        let recent = &self.frames[self.frames.len().saturating_sub(NOISE_FRAMES)..];
        self.noise.update(self.layout, recent);
        self.noise_wait = recent.len() / 8;
        self.vote(self.first);
    }

    /// While tracks are short, follows how much like speech each class is.
    fn listen_for_speech(&mut self, fresh: usize) {
        let (window, balance, count) = (&self.frames[self.first..], &self.noise.balance, self.tracks.seats.len());
        if !self.tracks.seats.iter().any(|seat| seat.is_guest) || window.len() < fresh + LAG {
            return;
        }
        let newest = &window[window.len() - fresh - LAG..];
        let posteriors = self.mixture.posteriors(newest, balance);
        for (index, (seat, class)) in self.tracks.seats.iter_mut().zip(&self.mixture.classes).enumerate() {
            let spectrum =
                |(frame, all): (_, &Vec<_>)| Spectrum::new(self.layout, frame, balance, |g| all[g * count + index]);
            let spectra: Vec<Spectrum> = newest.iter().zip(&posteriors).map(spectrum).collect();
            for (at, activity) in class.activity(window).skip(window.len() - fresh).enumerate() {
                seat.timbre.observe([&spectra[at + LAG], &spectra[at]], activity);
            }
        }
    }

    /// Brings the tracks up to date, lets go of classes that are not needed, and moves the window on.
    fn seat(&mut self, fresh: usize) {
        let (window, now) = (&self.frames[self.first..], self.now());
        self.tracks.update(&self.mixture.classes, window, fresh, &self.noise);
        let (seats, most) = (&mut self.tracks.seats, Spatial::most_talkers(self.layout.channels, self.layout.tracks));
        let is_stale = |seat: &Seat| seat.heard < BRIEF_FRAMES && now > seat.last + STALE_FRAMES;
        while seats.len() > most || seats.len() > 1 && seats.iter().any(is_stale) {
            let oldest = (0..seats.len()).min_by_key(|&index| seats[index].last);
            let index = seats.iter().position(is_stale).or(oldest).unwrap_or(0);
            seats.remove(index);
            self.mixture.classes.remove(index);
        }

        let excess = window.len().saturating_sub(WINDOW_FRAMES);
        self.mixture.retire(&window[..excess], &self.noise.balance);
        let dropped = self.frames.len().saturating_sub(self.capacity).min(self.first + excess);
        self.frames.drain(..dropped);
        self.first = self.first + excess - dropped;
    }

    /// Puts a new block into `archive` with who is heard in it, and reviews the classes if that is due.
    pub fn review(&mut self, block: Block, archive: &mut Archive) -> Review {
        let is_recent = |frame: &&Frame| frame.number >= block.number * FRAMES;
        // A sound that only one microphone hears has no weight, but it is a fault.
        let has_sound = self.frames.iter().rev().take_while(is_recent).any(|frame| frame.weight > 0.5 || frame.is_solo);
        let known = self.checkpoints.iter().take(1).flat_map(|(classes, ..)| classes);
        let is_array = self.tracks.seats.iter().all(|seat| seat.arrivals.own().is_none())
            && faults::are_heard_alike(&known.map(|class| class.sums.powers()).collect::<Vec<_>>(), &self.noise.used());
        let has_newcomer = self
            .tracks
            .seats
            .iter()
            .any(|seat| !seat.is_guest && seat.born > Some(self.now().saturating_sub(4 * FRAMES)));
        let verdict = has_sound.then(|| self.faults.observe(&block, is_array && !has_newcomer));
        let mut is_replaced = archive.push(block, &self.noise.used());
        self.mixture.label(self.window(), archive);
        match verdict {
            None => return if is_replaced { Review::Replaced } else { Review::Usual },
            Some(Verdict::Doubt) => return Review::Doubt,
            Some(Verdict::Usual) => {}
            Some(Verdict::Passed(first)) => drop(self.rewind(first, archive)),
            Some(Verdict::Turned(first, gains)) => {
                let (frames, entries) = self.rewind(first, archive);
                return Review::Turned(Turn { first, gains, frames, entries });
            }
        }
        let settled = |class: &Class| Class { shares: Vec::new(), memory: class.sums.clone(), ..class.clone() };
        self.checkpoints.push_back((
            self.mixture.classes.iter().map(settled).collect(),
            self.tracks.clone(),
            self.noise.clone(),
        ));
        self.checkpoints.drain(..self.checkpoints.len().saturating_sub(2));

        self.age += 1;
        let due = (self.reviewed_at as f32 * REVIEW_GROWTH).min((self.reviewed_at + REVIEW_BLOCKS) as f32);
        if self.age as f32 >= due {
            self.reviewed_at = self.age;
            if self.reconsider(archive, REVIEW_BLOCKS) {
                self.mixture.label(self.window(), archive);
                is_replaced = true;
            }
        }
        if is_replaced { Review::Replaced } else { Review::Usual }
    }

    /// Forgets what was learnt from about the block `first` on, and returns the frames and the blocks from there.
    fn rewind(&mut self, first: usize, archive: &mut Archive) -> (Vec<Frame>, Vec<Entry>) {
        if let Some(before) = std::mem::take(&mut self.checkpoints).pop_front() {
            (self.mixture.classes, self.tracks, self.noise) = before;
        }
        // The block before may hold its start.
        let first = first.saturating_sub(1);
        let frames = self.frames.split_off(self.frames.partition_point(|frame| frame.number < first * FRAMES));
        (self.first, self.fresh) = (self.frames.len(), 0);
        self.mixture.extend(&[]);
        (frames, archive.entries.split_off(archive.entries.partition_point(|entry| entry.block.number < first)))
    }

    /// Goes on after a change of gains, with the talkers scaled to them. Nothing from before is kept but those.
    pub fn turn(&mut self, Turn { first, gains, mut frames, mut entries }: Turn, archive: &mut Archive) {
        frames.retain(|frame| frame.number >= (first + 1) * FRAMES);
        entries.retain(|entry| entry.block.number > first);
        (self.frames, archive.entries, self.first, self.changed_at) = (frames, entries, 0, first + 1);
        self.noise.balance.iter_mut().zip(&gains).for_each(|(weight, gain)| *weight /= gain);
        self.mixture.classes.iter_mut().for_each(|class| class.amplify(&gains));
        if !self.frames.is_empty() {
            self.update_noise();
            self.mixture.extend(&self.frames);
            self.mixture.fit(&self.frames, &self.noise.balance, 2);
            self.mixture.label(&self.frames, archive);
            self.seat(0);
        }
    }

    /// Whether the first classes may be heard. Those of talkers at their own microphones may at once, a lone one after
    /// a review, and others after two. Until then, whole syllables can go astray where two talk at once.
    pub fn is_ready(&self) -> bool {
        let seats = &self.tracks.seats;
        seats.iter().any(|seat| seat.arrivals.own().is_some()) || self.reviewed_at > seats.len().min(2)
    }

    /// Lets a blind unmixing of the latest blocks, so many at `most`, compete with the classes. Returns whether it won.
    pub fn reconsider(&mut self, archive: &Archive, most: usize) -> bool {
        let oldest = self.frames.first().map_or(0, |frame| frame.number / FRAMES).max(self.changed_at);
        let first = archive.entries.partition_point(|entry| entry.block.number < oldest);
        let entries = &archive.entries[first.max(archive.entries.len().saturating_sub(most))..];
        let blocks: &Vec<&Block> = &entries.iter().map(|entry| &*entry.block).collect();
        // A guest, or one class that has everything, may be a sign that the classes have gone wrong.
        let is_heard = |seat: &&Seat| entries.iter().filter(|entry| entry.has(&[seat.id])).count() > entries.len() / 8;
        let seats = &self.tracks.seats;
        let is_plain = seats.iter().filter(is_heard).count() > 1
            && !seats.iter().any(|seat| seat.is_guest)
            && rival::take_turns(&self.mixture, self.window());
        if blocks.len() < 2 || self.mixture.classes.is_empty() || is_plain {
            return false;
        }
        self.learn();
        let first = self.frames.partition_point(|frame| frame.number < blocks[0].number * FRAMES).min(self.first);
        self.vote(first);
        let (window, balance) = (&self.frames[first..], &self.noise.balance);
        let Some(Rival { heirs, beaten }) =
            rival::challenge(self.layout, (&self.mixture, &self.tracks.seats), blocks, window, balance)
        else {
            return false;
        };

        let (classes, mut ids) = (&mut self.mixture.classes, Vec::new());
        classes.iter_mut().for_each(|class| class.shares = vec![0.0; window.len()]);
        for (class, ancestor) in heirs {
            let id = ancestor.map_or(self.next_id, |index| classes[index].id);
            self.next_id = self.next_id.max(id + 1);
            ids.push(id);
            match ancestor {
                Some(index) => classes[index] = Class { id, ..class },
                None => classes.push(Class { id, ..class }),
            }
        }
        for &index in beaten.iter().rev() {
            classes.remove(index);
            self.tracks.seats.remove(index);
        }
        count::prove(self.layout, &mut self.mixture, balance, &ids);
        self.first = first;
        self.seat(0);
        true
    }

    /// The mixture fitted to all the frames that are kept, with no regard to their age.
    pub fn polished(&mut self) -> Mixture {
        /// What the classes' memory counts for, which stands for talkers who are silent in these frames.
        const TRUST: f32 = 0.1;
        const ITERATIONS: usize = 3;
        self.learn();
        if !self.frames.is_empty() {
            self.noise.update(self.layout, &self.frames);
            self.vote(0);
        }
        let mut mixture = self.mixture.moved_to(&self.frames, TRUST);
        mixture.fit(&self.frames, &self.noise.balance, ITERATIONS);
        mixture
    }

    /// The model for the Wiener stage. `is_unmixed` says which tracks have a FIR of their own.
    pub fn spatial(&self, is_unmixed: impl Fn(usize) -> bool) -> Spatial {
        let talker = |(class, seat): (&Class, &Seat)| Talker {
            covariance: class.covariance.clone(),
            track: self.tracks.track_of(seat),
            powers: class.sums.powers(),
            frames: class.sums.frames,
        };
        let track = |(track, &reference)| Track { reference, is_unmixed: is_unmixed(track) };
        Spatial {
            bin_hz: self.layout.bin_hz,
            balance: self.noise.balance.clone(),
            noise: self.noise.trusted(self.layout),
            talkers: self.mixture.classes.iter().zip(&self.tracks.seats).map(talker).collect(),
            tracks: self.tracks.references.iter().enumerate().map(track).collect(),
            is_crowded: self.tracks.is_crowded(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{
        learn::fixtures::rooms::{RATE, in_turns},
        measure::Room,
    };

    fn after(speakers: &[usize], spatial: Option<&Spatial>) -> Spatial {
        let mut talkers = Talkers::new(Layout::new(&Config::new(2, RATE), false), NOISE_FRAMES);
        spatial.iter().for_each(|spatial| talkers.resume(spatial, 1.0));
        talkers.observe(&in_turns(&Room::around_a_table(3, 2), speakers).mixture);
        assert!(talkers.frames.len() <= NOISE_FRAMES + STEP_FRAMES);
        talkers.spatial(|_| false)
    }

    #[test]
    fn a_third_talker_crowds_two_tracks_and_a_change_of_seat_does_not() {
        let [crowd, moved] =
            [[0, 1, 0, 1, 2, 2, 0, 1], [0, 1, 0, 1, 2, 2, 0, 2]].map(|speakers| after(&speakers, None));
        assert_eq!(crowd.talkers.len(), 3);
        assert_eq!([crowd.is_crowded, moved.is_crowded], [true, false]);
    }

    #[test]
    fn a_model_that_is_resumed_keeps_a_talker_who_stays_silent() {
        let known = after(&[0, 1, 0, 1], None);
        let later = after(&[1; 6], Some(&known));
        let seats = |model: &Spatial| model.talkers.iter().map(|talker| talker.track).collect::<Vec<_>>();
        assert_eq!((seats(&later), known.talkers.len()), (seats(&known), 2));
        assert!(later.talkers[0].frames > 0.8 * known.talkers[0].frames);
    }
}
