//! Chooses between the learner of rooms and that of gains.
//!
//! The room's is heard until the mixing is shown to be instantaneous: the phases say so, and a matrix of gains has
//! beaten the microphones, or these have talkers of their own and need nothing. A dead or hissing channel shows no phase
//! either, but is neither.

use super::selector::mixing::{MEMORY_SECONDS, Mixing};
use super::{Learner, State, gains::Gains, room::Room, statistics::phase::Phase};
use crate::{
    config::Config,
    model::{Filter, Model},
};

/// The sound, in seconds, that gains must do for, and with no sign of a room, before they are heard, and before the
/// learner of rooms rests. A room's first syllable can pass for a mixer, and so can loud noise until someone speaks in it.
const PROBATION_SECONDS: f32 = 0.75;
const WATCH_SECONDS: f32 = 15.0;

/// What is asked of the learner of rooms.
pub(super) trait RoomLearner: Learner {
    /// Whether it has lately heard someone whose sound is out of phase between the channels. Noise from all round is in
    /// phase on average, so under much of it the phases of the whole pass for a mixer's.
    fn hears_delays(&self) -> bool;

    /// Whether several microphones have talkers of their own.
    fn has_close_microphones(&self) -> bool;
}

impl RoomLearner for Room {
    fn hears_delays(&self) -> bool {
        self.talkers().have_delays()
    }

    fn has_close_microphones(&self) -> bool {
        self.talkers().tracks.closeness.count() > 1
    }
}

/// A learner, and the last filter that it gave.
struct Candidate<L> {
    learner: L,
    filter: Option<Filter>,
    is_resting: bool,
}

impl<L: Learner> Candidate<L> {
    /// Has it learn from the block unless it `rests`, and says whether that gave a filter.
    fn learn(&mut self, block: &[f32], rests: bool) -> bool {
        if std::mem::replace(&mut self.is_resting, rests) && !rests {
            self.learner.skip();
        }
        let filter = if rests { None } else { self.learner.learn(block) };
        filter.map(|filter| self.filter = Some(filter)).is_some()
    }
}

pub(super) struct Auto<R> {
    phase: Phase,
    choice: Mixing,
    /// The length of a block, and of the sound that gains have done for since the last sign of a room, in seconds.
    block_seconds: f32,
    probation: f32,
    room: Candidate<R>,
    gains: Candidate<Gains>,
    /// What is heard while the room's learner has given nothing.
    first_filter: Filter,
}

impl<R: RoomLearner> Auto<R> {
    pub(super) fn new(config: &Config, room: R) -> Self {
        let phase = Phase::new(config.channels, config.rate, MEMORY_SECONDS);
        Self {
            block_seconds: phase.frames() as f32 / config.rate as f32,
            phase,
            choice: Mixing::Room,
            probation: 0.0,
            room: Candidate { learner: room, filter: None, is_resting: false },
            gains: Candidate { learner: Gains::new(config), filter: None, is_resting: false },
            first_filter: Filter::pass_through(config.sources, config.channels),
        }
    }

    fn chosen(&self) -> (&dyn Learner, &Option<Filter>) {
        match self.choice {
            Mixing::Room => (&self.room.learner, &self.room.filter),
            Mixing::Instantaneous => (&self.gains.learner, &self.gains.filter),
        }
    }

    fn learners(&mut self) -> impl Iterator<Item = &mut dyn Learner> {
        [&mut self.room.learner as &mut dyn Learner, &mut self.gains.learner].into_iter()
    }
}

impl<R: RoomLearner> Learner for Auto<R> {
    fn block_frames(&self) -> usize {
        self.phase.frames()
    }

    fn learn(&mut self, block: &[f32]) -> Option<Filter> {
        let has_sound = self.phase.observe(block);
        let (before, phases) = (self.choice, Mixing::of(&self.phase));
        let are_close = self.room.learner.has_close_microphones();
        let is_room =
            phases == Some(Mixing::Room) || !self.room.is_resting && !are_close && self.room.learner.hears_delays();
        let gains_are_new = self.gains.learn(block, is_room);
        let gains_will_do = has_sound && (are_close || self.gains.learner.state() != State::Listening);
        let was_mixer = self.probation > 0.0 && self.choice == Mixing::Instantaneous;
        self.probation = if is_room { 0.0 } else { self.probation + f32::from(gains_will_do) * self.block_seconds };
        let is_mixer = phases == Some(Mixing::Instantaneous) && self.probation >= PROBATION_SECONDS;
        if is_room || is_mixer {
            self.choice = if is_room { Mixing::Room } else { Mixing::Instantaneous };
        }
        let room_rests = is_mixer && self.probation >= WATCH_SECONDS;
        if (self.room.is_resting && !room_rests || was_mixer && phases == Some(Mixing::Room))
            && !are_close
            && let Some(gains) = &self.gains.filter
        {
            // What it made of a mixer says nothing of a room, and the gains have the order of the sources. Close
            // microphones keep their own.
            self.room.learner.start_from(gains);
            self.room.filter = None;
        }
        let room_is_new = self.room.learn(block, room_rests);
        let is_new = self.choice != before || if self.choice == Mixing::Room { room_is_new } else { gains_are_new };
        is_new.then(|| self.chosen().1.as_ref().unwrap_or(&self.first_filter).clone())
    }

    fn skip(&mut self) {
        self.learners().for_each(|learner| learner.skip());
    }

    fn start_from(&mut self, filter: &Filter) {
        (self.first_filter, self.room.filter, self.gains.filter) = (filter.clone(), None, None);
        self.learners().for_each(|learner| learner.start_from(filter));
        // A filter speaks for its own kind of mixing until the sound says otherwise.
        self.choice = if filter.model() == Model::Gains { Mixing::Instantaneous } else { Mixing::Room };
    }

    fn relearn(&mut self) {
        self.phase.forget();
        self.learners().for_each(|learner| learner.relearn());
    }

    fn state(&self) -> State {
        self.chosen().0.state()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::learn::fixtures::mixers::{PANNED, RATE, mixed, room, voices};
    use crate::measure::Scene;
    use crate::model::Fir;

    const SECOND: usize = RATE as usize;

    /// A learner of rooms that has a filter at every block, and hears delays once it has had so many blocks.
    struct Eager(usize);

    impl RoomLearner for Eager {
        fn hears_delays(&self) -> bool {
            self.0 == 0
        }

        fn has_close_microphones(&self) -> bool {
            false
        }
    }

    impl Learner for Eager {
        fn block_frames(&self) -> usize {
            1
        }

        fn learn(&mut self, _: &[f32]) -> Option<Filter> {
            self.0 = self.0.saturating_sub(1);
            Some(Filter::Fir(Fir::zeros(2, 2, 8)))
        }

        fn start_from(&mut self, _: &Filter) {}

        fn relearn(&mut self) {}

        fn state(&self) -> State {
            State::Learning
        }
    }

    /// The model in use after each second. Where `has_gaps`, the last block of each is lost.
    fn models(scene: &Scene, has_gaps: bool) -> Vec<Model> {
        models_with(Eager(usize::MAX), scene, has_gaps)
    }

    fn models_with(room: Eager, scene: &Scene, has_gaps: bool) -> Vec<Model> {
        let mut auto = Auto::new(&Config::new(scene.channels, RATE), room);
        let (mut model, length) = (Model::PassThrough, auto.block_frames() * scene.channels);
        let mut models = Vec::new();
        for (index, block) in scene.mixture.chunks_exact(length).enumerate() {
            let is_last = (index + 1) * auto.block_frames() / SECOND > models.len();
            if is_last && has_gaps {
                auto.skip();
            } else if let Some(filter) = auto.learn(block) {
                model = filter.model();
            }
            models.extend(is_last.then_some(model));
        }
        models
    }

    /// The scene as it is, with knobs 40 dB apart, and beside dead, constant and loudly hissing channels.
    fn mishaps(scene: &Scene) -> [Scene; 5] {
        let changed = |frame: &dyn Fn(usize, &[f32]) -> Vec<f32>| {
            let samples: Vec<_> = scene.mixture.chunks(2).enumerate().flat_map(|(t, x)| frame(t, x)).collect();
            Scene::from_images(vec![samples], frame(0, &[0.0; 2]).len(), RATE)
        };
        let hiss = &crate::learn::fixtures::mixers::noises(scene.frames() / SECOND, |x| 10.0 * x)[0];
        [
            scene.clone(),
            changed(&|_, x| vec![x[0], 0.01 * x[1]]),
            changed(&|_, x| vec![0.0, x[0], x[1]]),
            changed(&|_, x| vec![x[0], x[1], 0.3, -0.007]),
            changed(&|t, x| vec![x[0], hiss[t], x[1]]),
        ]
    }

    #[test]
    fn a_room_is_heard_throughout_and_a_mixer_gets_gains_whatever_the_channels_and_gaps() {
        for has_gaps in [false, true] {
            for (index, scene) in mishaps(&room(7)).iter().enumerate() {
                assert_eq!(models(scene, has_gaps), [Model::Fir; 6], "mishap {index}, gaps: {has_gaps}");
            }
            for (index, scene) in mishaps(&mixed(&voices(2, 7), &PANNED)).iter().enumerate() {
                assert_eq!(models(scene, has_gaps)[1..], [Model::Gains; 5], "mishap {index}, gaps: {has_gaps}");
            }
        }
    }

    #[test]
    fn a_lone_microphone_beside_a_dead_one_is_no_mixer() {
        let mut scene = room(5);
        scene.mixture.iter_mut().step_by(2).for_each(|x| *x = 0.0);
        assert_eq!(models(&scene, false), [Model::Fir; 4]);
    }

    #[test]
    fn what_passed_for_a_mixer_is_a_room_once_a_talker_in_it_has_delays() {
        let blocks = 4 * SECOND / Phase::new(2, RATE, 1.0).frames();
        let models = models_with(Eager(blocks), &mixed(&voices(2, 9), &PANNED), false);
        assert_eq!([models[2], models[5], models[7]], [Model::Gains, Model::Fir, Model::Fir]);
    }

    #[test]
    fn the_choice_follows_the_input_both_ways() {
        let mixer = mixed(&voices(2, 45), &PANNED);
        let models = models(&mixer.clone().changing_to(&room(45), 5 * SECOND).changing_to(&mixer, 12 * SECOND), false);
        assert_eq!([models[3], models[10], models[43]], [Model::Gains, Model::Fir, Model::Gains]);
    }
}
