//! Takes a test through its stages.

use std::{cmp::Reverse, sync::Arc};

use ringbuf::{HeapCons, HeapProd, HeapRb, traits::*};

use super::{
    CLIPPING, Listener, LoopError, Path, Player, Repeat, Report, Settings,
    calibration::calibrate,
    decibels,
    ends::{Cue, Stamp},
    frames_within, median, power,
    probe::Probe,
    separation::Mixture,
    survey::{Found, Heard, Survey},
    timeline::Timeline,
    tone::Tone,
    tracker::Tracker,
};
use crate::{
    config::{CHANNELS, RATES},
    processor::sanitize,
};

/// The longest round trip that is found, in seconds.
pub const LONGEST_ROUND_TRIP_S: f64 = 1.5;
/// The input that is ignored while the devices start, and the silence that is then measured, in seconds.
const WARM_UP_S: f64 = 0.3;
const SILENCE_S: f64 = 0.45;
/// The watch begins this long after the probe is due, in seconds, so that the path has filled with it.
const SETTLING_S: f64 = 0.1;
/// The stretch from which the path is learnt, in seconds, and how many such stretches are tried.
const CALIBRATION_S: f64 = 1.0;
const CALIBRATIONS: usize = 4;
/// The longest block of the tracker, in seconds, and the fewest frames in one. Glitches in one block count as one.
const BLOCK_S: f64 = 0.012;
const LEAST_BLOCK: usize = 256;
/// The span of one repeat of the round trip, in seconds.
const REPEAT_S: f64 = 0.5;
/// The shortest and the longest that the engine hears the mixture, in seconds.
const MIXTURE_S: [f64; 2] = [4.0, 30.0];
/// The audio that may wait for the analyser, in seconds, and the fewest frames in a callback for which that holds.
const BACKLOG_S: usize = 10;
const LEAST_CALLBACK: usize = 16;

/// What a test is doing.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stage {
    /// It listens to the silence.
    Silence,
    /// It plays a burst on each output.
    Survey,
    /// It follows the probe through the strongest path.
    Watch,
    /// It plays a tone on each output.
    Tone,
    /// It plays the mixture.
    Mixture,
    /// It has all that it needs.
    Done,
}

/// Begins a test.
///
/// # Panics
/// If the channels or the rate are outside the limits in [`Settings`].
pub fn start(settings: Settings) -> (Player, Listener, Analyser) {
    let Settings { outputs, inputs, rate, .. } = settings;
    let fits = |channels| (1..=*CHANNELS.end()).contains(&channels);
    assert!(fits(outputs) && fits(inputs) && RATES.contains(&rate), "{settings:?} is outside the limits");
    let rms = 10f32.powf(settings.level_db as f32 / 20.0);
    let (probe, survey) = (Arc::new(Probe::noise(rate, rms)), Survey::new(outputs, rate));
    let tone = Tone::new(outputs, rate, rms);
    let seconds = settings.seconds.clamp(MIXTURE_S[0], MIXTURE_S[1]);
    let mixture = settings.separate.then(|| Arc::new(Mixture::new(rate, rms, seconds)));
    let backlog = BACKLOG_S * rate as usize;
    let (cue, cues) = HeapRb::new(5).split();
    let (audio, captured) = HeapRb::new(backlog * inputs).split();
    let (input_stamps, from_input) = HeapRb::new(backlog / LEAST_CALLBACK).split();
    let (stamps, from_output) = HeapRb::new(backlog / LEAST_CALLBACK).split();
    let playing = (Cue::Silence, 0);
    let player = Player {
        outputs,
        probe: probe.clone(),
        survey,
        tone,
        mixture: mixture.clone(),
        cues,
        stamps,
        playing,
        frame: 0,
    };
    let analyser = Analyser {
        settings,
        probe,
        survey,
        tone,
        mixture,
        cue,
        captured,
        from_input,
        from_output,
        timeline: Timeline::default(),
        playing,
        stage: Stage::Silence,
        waiting: Vec::new(),
        waiting_from: 0,
        offsets: vec![0.0; inputs],
        silences: Vec::new(),
        clipped: vec![false; inputs],
        paths: Vec::new(),
        watched: [0; 2],
        lag: 0.0,
        calibrations: 0,
        tracker: None,
        round_trips: (0.0, Vec::new()),
        repeats: Vec::new(),
        returned: None,
    };
    (player, Listener { inputs, audio, stamps: input_stamps, frame: 0 }, analyser)
}

/// The part of a test that is not real-time. It tells the [`Player`] what to play, and judges what the [`Listener`] hears.
pub struct Analyser {
    settings: Settings,
    probe: Arc<Probe>,
    survey: Survey,
    tone: Tone,
    mixture: Option<Arc<Mixture>>,
    cue: HeapProd<Cue>,
    captured: HeapCons<f32>,
    from_input: HeapCons<Stamp>,
    from_output: HeapCons<(Stamp, (Cue, u64))>,
    timeline: Timeline,
    /// What the player last said that it plays, and the output frame at which that began.
    playing: (Cue, u64),
    stage: Stage,
    /// The interleaved input that has not been dealt with, and the number of its first frame.
    waiting: Vec<f32>,
    waiting_from: u64,
    /// Each input's offset and silence.
    offsets: Vec<f32>,
    silences: Vec<Vec<f32>>,
    /// Whether each input has reached full scale since the silence.
    clipped: Vec<bool>,
    paths: Vec<Path>,
    /// The output and the input of the strongest path, from 0.
    watched: [usize; 2],
    /// The number of a frame in the input less its number in the output, as last seen.
    lag: f64,
    calibrations: usize,
    tracker: Option<Tracker>,
    /// When the current repeat began, and its round trips in frames.
    round_trips: (f64, Vec<f64>),
    repeats: Vec<Repeat>,
    returned: Option<Vec<f32>>,
}

impl Analyser {
    /// Deals with what has been heard, and says what the test is now doing. Call it several times a second.
    pub fn advance(&mut self) -> Result<Stage, LoopError> {
        if self.captured.is_full() {
            return Err(LoopError::FellBehind);
        }
        // The audio goes first, so that there is a stamp for all of it.
        let (known, count) = (self.waiting.len(), self.captured.occupied_len());
        self.waiting.extend(self.captured.pop_iter().take(count));
        sanitize(&mut self.waiting[known..]);
        if self.stage != Stage::Silence {
            for (index, sample) in self.waiting.iter().enumerate().skip(known) {
                self.clipped[index % self.settings.inputs] |= sample.abs() >= CLIPPING;
            }
        }
        self.timeline.inputs.extend(self.from_input.pop_iter());
        for (stamp, playing) in self.from_output.pop_iter() {
            self.timeline.outputs.push_back(stamp);
            self.playing = playing;
        }
        self.timeline.forget_old(self.settings.rate);
        match (self.stage, self.playing) {
            (Stage::Silence, _) => self.measure_silence(),
            (Stage::Survey, (Cue::Survey, began)) => self.find_paths(began)?,
            (Stage::Watch, (Cue::Watch(_), began)) => self.watch(began)?,
            (Stage::Tone, (Cue::Tone, began)) => self.measure_distortion(began),
            (Stage::Mixture, (Cue::Mixture(_), began)) => self.gather_mixture(began),
            // The player has not yet taken its cue, so what has come in is of no use.
            _ => self.drop_until(self.waiting_end().saturating_sub(self.frames(SETTLING_S) as u64)),
        }
        Ok(self.stage)
    }

    /// The seconds that have been watched, and the glitches in them.
    pub fn watched(&self) -> (f64, usize) {
        self.tracker.as_ref().map_or((0.0, 0), |tracker| (tracker.seconds(), tracker.glitch_count))
    }

    /// The result. A test that is ended during its watch gives what it has so far.
    pub fn finish(mut self) -> Result<Report, LoopError> {
        self.end_repeat();
        self.paths.iter_mut().for_each(|path| path.clipped = self.clipped[path.input - 1]);
        let mut tracker = self.tracker.ok_or(LoopError::Unfinished)?;
        if self.repeats.is_empty() {
            return Err(LoopError::Unsteady);
        }
        tracker.finish();
        let (times, count) = (|| self.repeats.iter().map(|repeat| repeat.round_trip_ms), self.repeats.len() as f64);
        let (round_trip_ms, mean) = (median(times()), times().sum::<f64>() / count);
        let graded = self.mixture.zip(self.returned).map(|(mixture, returned)| mixture.grade(&returned));
        Ok(Report {
            rate: self.settings.rate,
            round_trip_ms,
            round_trip_frames: round_trip_ms * f64::from(self.settings.rate) / 1000.0,
            spread_ms: (times().map(|ms| (ms - mean).powi(2)).sum::<f64>() / count).sqrt(),
            repeats: self.repeats,
            drift_ppm: tracker.drift() * 1e6,
            noise_floor_db: self.silences.iter().map(|silence| decibels(power(silence))).collect(),
            crosstalk_db: crosstalk_db(&self.paths),
            paths: self.paths,
            watched: self.watched.map(|channel| channel + 1),
            seconds: tracker.seconds(),
            glitch_count: tracker.glitch_count,
            glitches: tracker.glitches,
            separation: graded.transpose()?,
        })
    }

    fn measure_silence(&mut self) {
        let length = self.frames(SILENCE_S);
        let Some(start) = self.waiting_frames().checked_sub(length) else { return };
        // The output must be running too, or its own noise would be missed.
        if start < self.frames(WARM_UP_S) || self.timeline.outputs.is_empty() {
            return;
        }
        self.drop_until(self.waiting_from + start as u64);
        let inputs = 0..self.settings.inputs;
        self.offsets = inputs.clone().map(|input| self.heard(input).iter().sum::<f32>() / length as f32).collect();
        self.silences = inputs.map(|input| self.heard(input)).collect();
        self.drop_until(self.waiting_end());
        self.enter(Stage::Survey, Cue::Survey);
    }

    fn find_paths(&mut self, began: u64) -> Result<(), LoopError> {
        if self.waiting_frames() < self.survey.frames() + self.frames(LONGEST_ROUND_TRIP_S + 2.0 * SETTLING_S) {
            return Ok(());
        }
        let heard =
            |(input, silence): (usize, &Vec<f32>)| Heard { silence: silence.clone(), bursts: self.heard(input) };
        let found =
            self.survey.paths(&self.probe, began, &self.silences.iter().enumerate().map(heard).collect::<Vec<_>>());
        // Among paths that are alike to a dB, the first is taken, so that a rerun watches the same one.
        let Found { path, lag } = found
            .iter()
            .min_by_key(|found| Reverse(found.path.gain_db.round() as i64))
            .ok_or(LoopError::NothingCameBack)?;
        self.watched = [path.output - 1, path.input - 1];
        self.lag = (self.waiting_from + *lag as u64) as f64 - began as f64;
        self.paths = found.into_iter().map(|found| found.path).collect();
        if self.settings.separate {
            self.pair().ok_or(LoopError::OneChannel)?;
        }
        self.enter(Stage::Watch, Cue::Watch(self.watched[0]));
        Ok(())
    }

    fn watch(&mut self, began: u64) -> Result<(), LoopError> {
        if self.tracker.is_none() {
            self.calibrate(began)?;
        }
        let heard = self.heard(self.watched[1]);
        let Some(tracker) = &mut self.tracker else { return Ok(()) };
        let sightings = tracker.follow(&heard);
        let is_over = tracker.seconds() >= self.settings.seconds;
        self.drop_until(self.waiting_end());
        for sighting in sightings {
            if sighting.seconds >= self.round_trips.0 + REPEAT_S {
                self.end_repeat();
                self.round_trips.0 = sighting.seconds;
            }
            let Settings { rate, lockstep, .. } = self.settings;
            self.round_trips.1.extend(self.timeline.round_trip(sighting.sent, sighting.heard, rate, lockstep));
            self.lag = sighting.heard as f64 - sighting.sent;
        }
        if is_over && self.settings.distortion {
            self.enter(Stage::Tone, Cue::Tone);
        } else if is_over {
            self.mix_or_end();
        }
        Ok(())
    }

    fn measure_distortion(&mut self, began: u64) {
        self.drop_until((began as f64 + self.lag) as u64);
        if self.waiting_frames() < self.tone.frames() {
            return;
        }
        let heard: Vec<_> = (0..self.settings.inputs).map(|input| self.heard(input)).collect();
        for path in self.paths.iter_mut().filter(|path| path.connected) {
            path.thd_n_db = Some(self.tone.thd_n_db(path.output - 1, &heard[path.input - 1]));
        }
        self.mix_or_end();
    }

    fn mix_or_end(&mut self) {
        match self.pair().filter(|_| self.settings.separate) {
            Some([outputs, _]) => self.enter(Stage::Mixture, Cue::Mixture(outputs)),
            None => self.enter(Stage::Done, Cue::Silence),
        }
    }

    /// Starts the tracker, once there is a stretch to learn the path from.
    fn calibrate(&mut self, began: u64) -> Result<(), LoopError> {
        self.drop_until((began as f64 + self.lag) as u64 + self.frames(SETTLING_S) as u64);
        let length = self.frames(CALIBRATION_S);
        if self.waiting_frames() < (self.calibrations + 1) * length {
            return Ok(());
        }
        let (rate, heard) = (self.settings.rate, self.heard(self.watched[1]));
        let block = frames_within(BLOCK_S, rate).max(LEAST_BLOCK);
        let calibration = calibrate(&self.probe, &heard[self.calibrations * length..][..length], 2 * block);
        let sent = self.waiting_from as f64 - self.lag;
        self.tracker = calibration.map(|calibration| Tracker::new(calibration, rate, block, self.waiting_from, sent));
        self.calibrations += 1;
        if self.tracker.is_none() && self.calibrations == CALIBRATIONS { Err(LoopError::Unsteady) } else { Ok(()) }
    }

    fn gather_mixture(&mut self, began: u64) {
        let (Some(mixture), Some([_, inputs])) = (self.mixture.clone(), self.pair()) else { return };
        self.drop_until((began as f64 + self.lag) as u64);
        if self.waiting_frames() >= mixture.frames.len() {
            let [left, right] = inputs.map(|input| self.heard(input));
            self.returned = Some(left.into_iter().zip(right).flat_map(<[f32; 2]>::from).collect());
            self.enter(Stage::Done, Cue::Silence);
        }
    }

    /// Two outputs and two inputs that they reach, from 0: the watched path, and the strongest apart from it.
    fn pair(&self) -> Option<[[usize; 2]; 2]> {
        let [output, input] = self.watched;
        let apart =
            self.paths.iter().filter(|path| path.connected && path.output != output + 1 && path.input != input + 1);
        let other = apart.max_by(|a, b| a.gain_db.total_cmp(&b.gain_db))?;
        Some([[output, other.output - 1], [input, other.input - 1]])
    }

    fn end_repeat(&mut self) {
        if !self.round_trips.1.is_empty() {
            let round_trip_ms = 1000.0 * median(self.round_trips.1.drain(..)) / f64::from(self.settings.rate);
            self.repeats.push(Repeat { seconds: self.round_trips.0, round_trip_ms });
        }
    }

    fn enter(&mut self, stage: Stage, cue: Cue) {
        self.stage = stage;
        // There is room for a cue for every stage.
        let _ = self.cue.try_push(cue);
    }

    /// What waits of one input, without its offset.
    fn heard(&self, input: usize) -> Vec<f32> {
        self.waiting.chunks_exact(self.settings.inputs).map(|frame| frame[input] - self.offsets[input]).collect()
    }

    fn drop_until(&mut self, frame: u64) {
        let frames = (frame.saturating_sub(self.waiting_from) as usize).min(self.waiting_frames());
        self.waiting.drain(..frames * self.settings.inputs);
        self.waiting_from += frames as u64;
    }

    fn waiting_frames(&self) -> usize {
        self.waiting.len() / self.settings.inputs
    }

    fn waiting_end(&self) -> u64 {
        self.waiting_from + self.waiting_frames() as u64
    }

    fn frames(&self, seconds: f64) -> usize {
        (seconds * f64::from(self.settings.rate)) as usize
    }
}

fn crosstalk_db(paths: &[Path]) -> Option<f64> {
    let strongest = |output| {
        let connections = paths.iter().filter(|path| path.connected && path.output == output);
        connections.map(|path| path.gain_db).reduce(f64::max)
    };
    let leaks = paths.iter().filter(|path| !path.connected);
    leaks.filter_map(|leak| Some(leak.gain_db - strongest(leak.output)?)).reduce(f64::max)
}
