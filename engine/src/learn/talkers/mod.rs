//! Follows who talks in a room: frames, noise, mixture, count and tracks, wired together.

mod review;

use std::collections::VecDeque;

pub(crate) use self::review::Review;
use super::{
    estimators::mixture::{Class, Mixture},
    selector::{
        aim::Aim,
        count::{self, Change},
        faults::Faults,
        speech::{LAG, Spectrum},
        tracks::{Seat, Tracks},
    },
    statistics::{
        arrival,
        frames::{self, Analyser, Frame},
        isolation::Isolation,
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
/// The frames, about 2 s, that can still go to another class: at least and at most. The least covers the latest block.
const WINDOW_FRAMES: [usize; 2] = [24, 40];
/// The frames of its own sound that a class remembers.
const MEMORY_FRAMES: f32 = 100.0;
/// The whole window is looked at again once in so many steps, and at every step while a class of fewer frames is heard.
const FIT_STEPS: usize = 4;
const YOUNG_FRAMES: f32 = 16.0;
/// The frames, 16 s, that the noise is taken from, and the least that are kept.
pub const NOISE_FRAMES: usize = 250;
/// The frames, 8 s, in which everyone is taken to have paused.
const ISOLATION_FRAMES: usize = 128;
/// The age, in blocks, up to which a birth or a merger is part of the last change, and not a new one.
const YOUNG_AGE: usize = 4;

pub(crate) struct Talkers {
    pub layout: Layout,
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
        let resampled = |of: &Covariances| layout.kept_of(of, spatial.bin_hz);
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

    /// Whether anyone who was heard lately [has delays](arrival::has_delays_in_noise).
    pub fn have_delays(&self) -> bool {
        /// The frames, 6 s, by which they may have fallen silent before the last to speak.
        const LATELY: usize = 96;
        let latest = self.tracks.seats.iter().map(|seat| seat.last).max();
        let mut classes = self.tracks.seats.iter().zip(&self.mixture.classes);
        classes.any(|(seat, class)| {
            Some(seat.last + LATELY) > latest && arrival::has_delays_in_noise(self.layout, &class.covariance)
        })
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
        let is_young = |class: &Class| class.sums.frames < YOUNG_FRAMES && class.activity(window).sum::<f32>() > 1.0;
        if (window.len() / STEP_FRAMES) % FIT_STEPS == 1 || self.mixture.classes.iter().any(is_young) {
            self.mixture.fit(window, balance, 1);
        } else {
            self.mixture.follow(window, fresh, balance);
        }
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
        self.tracks.closeness.observe(&self.frames[self.frames.len().saturating_sub(NOISE_FRAMES)..], fresh);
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
        self.noise_wait = recent.len() / 3;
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
        let mut unneeded = self.tracks.shadow().or_else(|| self.tracks.unneeded(now));
        while let Some(index) = unneeded {
            self.tracks.seats.remove(index);
            self.mixture.classes.remove(index);
            unneeded = self.tracks.unneeded(now);
        }

        let excess = if window.len() < WINDOW_FRAMES[1] { 0 } else { window.len() - WINDOW_FRAMES[0] };
        self.mixture.retire(&window[..excess], &self.noise.balance);
        let dropped = self.frames.len().saturating_sub(self.capacity).min(self.first + excess);
        self.frames.drain(..dropped);
        self.first = self.first + excess - dropped;
    }

    /// The mixture fitted to all the frames that are kept, with no regard to their age.
    pub fn polished(&mut self) -> Mixture {
        /// What the classes' memory counts for, which stands for talkers who are silent in these frames.
        const TRUST: f32 = 0.1;
        self.learn();
        if !self.frames.is_empty() {
            self.noise.update(self.layout, &self.frames);
            self.vote(0);
        }
        let mut mixture = self.mixture.moved_to(&self.frames, TRUST);
        mixture.fit(&self.frames, &self.noise.balance, 1);
        mixture
    }

    /// The classes' `covariances` in all bins, with no more bleed than the frames before the number `end` allow.
    pub fn for_wiener(&self, covariances: Vec<Covariances>, end: usize) -> Vec<Covariances> {
        let end = self.frames.partition_point(|frame| frame.number < end);
        let isolation = Isolation::new(self.layout, &self.frames[end.saturating_sub(ISOLATION_FRAMES)..end]);
        let bounded = |(mut covariance, seat): (Covariances, &Seat)| {
            if let Some(track) = self.tracks.track_of(seat) {
                let is_missed = |m: usize| seat.arrivals.0[m].is_none() && self.tracks.closeness.is_close(m);
                isolation.bound(&mut covariance, self.tracks.references[track], is_missed);
            }
            self.layout.filled_in(&covariance.normalised(&self.noise.balance))
        };
        covariances.into_iter().zip(&self.tracks.seats).map(bounded).collect()
    }

    /// The model for the Wiener stage. `is_unmixed` says which tracks have a FIR of their own.
    pub fn spatial(&self, is_unmixed: impl Fn(usize) -> bool) -> Spatial {
        let talker = |((class, seat), covariance): ((&Class, &Seat), _)| Talker {
            covariance,
            track: self.tracks.track_of(seat),
            powers: class.sums.powers(),
            frames: class.sums.frames,
        };
        let covariances =
            self.for_wiener(self.mixture.classes.iter().map(|class| class.covariance.clone()).collect(), self.now());
        let track = |(track, &reference)| Track { reference, is_unmixed: is_unmixed(track) };
        Spatial {
            bin_hz: self.layout.bin_hz,
            balance: self.noise.balance.clone(),
            noise: self.layout.filled_in(&self.noise.trusted(self.layout)),
            talkers: self.mixture.classes.iter().zip(&self.tracks.seats).zip(covariances).map(talker).collect(),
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
