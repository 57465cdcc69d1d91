//! Follows who talks in a room: frames, noise, mixture, count and tracks, wired together.

use super::{
    estimators::mixture::{Class, Mixture},
    selector::{
        count::{self, Change},
        rival::{self, Rival},
        speech::{LAG, Spectrum},
        tracks::{Seat, Tracks},
    },
    statistics::{
        archive::Archive,
        blocks::Block,
        frames::{self, Analyser, Frame},
        layout::{FRAMES, Layout},
        noise::{Noise, TRUSTED_FRAMES},
    },
};
use crate::{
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
    /// Whether classes from before a change are kept beside their heirs, because that time is yet to be separated.
    pub keeps_former: bool,
}

/// What was known at some moment.
#[derive(Clone)]
pub(crate) struct Checkpoint(Vec<Class>, Tracks);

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
            keeps_former: false,
        }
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
            self.tracks.resume(&self.mixture.classes, talker.track);
        }
        self.next_id = spatial.talkers.len();
        let talkers: Vec<usize> = self.tracks.seats.iter().map(|seat| seat.talker).collect();
        count::prove(layout, &mut self.mixture, &spatial.balance, &talkers);
    }

    pub fn checkpoint(&self) -> Checkpoint {
        let settled = |class: &Class| Class { shares: Vec::new(), memory: class.sums.clone(), ..class.clone() };
        Checkpoint(self.mixture.classes.iter().map(settled).collect(), self.tracks.clone())
    }

    /// Forgets what has been learnt since, and the frames that it was learnt from.
    pub fn restore(&mut self, Checkpoint(classes, tracks): Checkpoint) {
        (self.mixture.classes, self.tracks) = (classes, tracks);
        (self.first, self.fresh, self.changed_at) = (self.frames.len(), 0, self.analyser.count() / FRAMES);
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
                self.note_change(self.analyser.count() / FRAMES);
            }
        }
        self.seat(fresh);

        let used = self.tracks.used_channels();
        if self.noise.used() != used {
            self.noise.balance = used.into_iter().map(f32::from).collect();
            self.update_noise();
        }
    }

    /// Notes that the room changed in the block `number`, so that what follows is reviewed soon, and by itself.
    pub fn note_change(&mut self, number: usize) {
        (self.age, self.reviewed_at, self.changed_at) =
            ((self.analyser.count() / FRAMES).saturating_sub(number), 2, number);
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
        let (window, now) = (&self.frames[self.first..], self.analyser.count());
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

    /// Puts a new block into `archive` with who is heard in it, and reviews the classes if that is due. Returns whether a FIR must start over.
    pub fn review(&mut self, block: Block, archive: &mut Archive) -> bool {
        let is_recent = |frame: &&Frame| frame.number >= block.number * FRAMES;
        let has_sound = self.frames.iter().rev().take_while(is_recent).map(|frame| frame.weight).sum::<f32>() >= 2.0;
        let mut starts_over = archive.push(block, &self.noise.used());
        self.mixture.label(self.window(), archive);
        self.age += usize::from(has_sound);
        let due = (self.reviewed_at as f32 * REVIEW_GROWTH).min((self.reviewed_at + REVIEW_BLOCKS) as f32);
        if has_sound && self.age as f32 >= due {
            self.reviewed_at = self.age;
            if self.reconsider(archive, REVIEW_BLOCKS) {
                self.mixture.label(self.window(), archive);
                starts_over = true;
            }
        }
        starts_over
    }

    /// Whether the count is likely to hold: two were found, one has a microphone of their own, or a review found no more.
    pub fn is_counted(&self) -> bool {
        let seats = &self.tracks.seats;
        seats.len() > 1 || seats.iter().any(|seat| seat.arrivals.own().is_some() || self.reviewed_at >= 2)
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
        let Some(Rival { heirs, beaten, is_change }) =
            rival::challenge(self.layout, (&self.mixture, &self.tracks.seats), blocks, window, balance)
        else {
            return false;
        };

        let (classes, mut ids) = (&mut self.mixture.classes, Vec::new());
        classes.iter_mut().for_each(|class| class.shares = vec![0.0; window.len()]);
        let (seats, changed) = (&self.tracks.seats, Some(self.changed_at * FRAMES));
        let has_heir = |seat: &Seat| {
            seats
                .iter()
                .zip(&*classes)
                .any(|(heir, class)| heir.track == seat.track && heir.born >= changed && class.proven.is_some())
        };
        let is_former = |seat: &Seat| self.keeps_former && seat.born < changed && (is_change || has_heir(seat));
        let (kept, beaten): (Vec<bool>, _) = (seats.iter().map(is_former).collect(), beaten.into_iter().rev());
        let mut newcomers = Vec::new();
        for (class, ancestor) in heirs {
            match ancestor.filter(|&index| !kept[index]) {
                Some(index) => {
                    ids.push(classes[index].id);
                    classes[index] = Class { id: classes[index].id, ..class };
                }
                None => newcomers.push((class, ancestor.map(|index| self.tracks.seats[index].track))),
            }
        }
        for index in beaten.filter(|&index| !kept[index]) {
            classes.remove(index);
            self.tracks.seats.remove(index);
        }
        newcomers.sort_by_key(|(_, track)| track.is_none());
        for (class, track) in newcomers {
            ids.push(self.next_id);
            classes.push(Class { id: self.next_id, ..class });
            track
                .into_iter()
                .for_each(|track| self.tracks.succeed(classes, track, window[0].number.max(self.changed_at * FRAMES)));
            self.next_id += 1;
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
            noise: self.noise.trusted(),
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
        Config,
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
