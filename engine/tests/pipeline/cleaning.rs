//! The playback's echo and late reverberation.

use assert_no_alloc::{assert_no_alloc, violation_count};
use unbraid::{
    ConfigError, MismatchError, SavedFilter, Stream, Trainer,
    measure::{Room, si_sdr, speech_like},
    offline::Summary,
};

use super::*;
use crate::support::{self, streamed, through};

fn voice(seed: u64, seconds: usize) -> Vec<f32> {
    speech_like(seed, RATE as u32, seconds * RATE)
}

fn interleaved(channels: &[&[f32]]) -> Vec<f32> {
    (0..channels[0].len()).flat_map(|frame| channels.iter().map(move |channel| channel[frame])).collect()
}

/// A microphone and a playback channel.
fn speakerphone() -> Config {
    Config { playback: 1, ..Config::new(1, RATE as u32) }
}

fn dereverberating(channels: usize) -> Config {
    Config { dereverb: true, ..Config::new(channels, RATE as u32) }
}

/// What one microphone hears of `sound` from one of four places in a room.
fn heard(sound: &[f32], place: usize) -> Vec<f32> {
    let room = Room::around_a_table(4, 1);
    let room = Room { seats: vec![room.seats[place]], ..room };
    Scene::convolved(&[sound], &room.responses(RATE as u32), RATE as u32).mixture
}

fn delayed(sound: &[f32], frames: usize) -> Vec<f32> {
    [&vec![0.0; frames], &sound[..sound.len() - frames]].concat()
}

/// A talker who never stops, and an echo as loud.
struct Call {
    near: Vec<f32>,
    input: Vec<f32>,
}

impl Call {
    fn new(seconds: usize, echo: impl Fn(&[f32]) -> Vec<f32>) -> Self {
        let (near, playback) = (heard(&voice(1, seconds), 0), voice(2, seconds));
        let microphone: Vec<_> = near.iter().zip(echo(&playback)).map(|(near, echo)| near + echo).collect();
        Self { input: interleaved(&[&microphone, &playback]), near }
    }

    #[track_caller]
    fn check(&self, output: &[f32], from_seconds: usize, least_db: f64) {
        let db = si_sdr(&self.near[from_seconds * RATE..], &output[from_seconds * RATE..]);
        assert!(db > least_db, "{db:.1} dB from {from_seconds} s");
    }
}

fn separated(config: &Config, samples: &[f32]) -> (Vec<f32>, Summary) {
    support::separated(config, samples, true)
}

/// A talker across a hall, and the direct sound with the first 50 ms.
fn hall(microphones: usize, seconds: usize) -> (Scene, Scene) {
    let room =
        Room { size: [9.0, 7.0, 3.5], rt60: 0.7, seats: vec![[5.5, 4.0, 1.5]], ..Room::around_a_table(1, microphones) };
    let (mut responses, voice) = (room.responses(RATE as u32), [voice(1, seconds)]);
    let whole = Scene::convolved(&voice, &responses, RATE as u32).with_noise(-50.0, 0);
    // The direct sound takes 11 ms.
    (0..microphones).for_each(|microphone| responses.response_mut(0, microphone)[61 * RATE / 1000..].fill(0.0));
    (whole, Scene::convolved(&voice, &responses, RATE as u32))
}

#[test]
fn an_echo_is_found_at_any_delay_and_taken_out_under_a_talker() {
    for delay_ms in [0, 130, 500] {
        let call = Call::new(10, |playback| heard(&delayed(playback, delay_ms * RATE / 1000), 1));
        let (output, stream) = streamed(&speakerphone(), &call.input);
        call.check(&output, 5, 20.0);
        let (output, summary) = separated(&speakerphone(), &call.input);
        call.check(&output, 0, 20.0);
        for echo in [stream.status().echo, summary.echo].map(Option::unwrap) {
            // The way across the room adds 2.5 ms.
            assert!((echo.delay_ms - delay_ms as f64 - 2.5).abs() < 1.5, "{echo:?} for {delay_ms} ms");
        }
    }
}

#[test]
fn a_loudspeaker_with_a_clock_of_its_own_is_followed() {
    for ppm in [-150.0, 80.0] {
        let call = Call::new(16, |playback| {
            let sample = |frame: usize| {
                let at = frame as f64 * (1.0 - ppm * 1e-6) - 800.25;
                let term = |index: isize| {
                    let x = std::f64::consts::PI * (index as f64 - at) + 1e-9;
                    playback.get(index as usize).unwrap_or(&0.0) * (x.sin() / x * (x / 50.0).cos().powi(2)) as f32
                };
                (-24..=24).map(|offset| term(at as isize + offset)).sum()
            };
            heard(&(0..playback.len()).map(sample).collect::<Vec<_>>(), 1)
        });
        let (output, stream) = streamed(&speakerphone(), &call.input);
        call.check(&output, 10, 18.0);
        let found = stream.status().echo.unwrap().drift_ppm;
        assert!((found - ppm).abs() < 10.0, "{found} for {ppm} ppm");
    }
}

#[test]
fn a_moved_loudspeaker_and_a_jump_in_the_delay_are_followed() {
    for (place, delay) in [(2, 800), (1, 864), (1, 4000)] {
        let call = Call::new(16, |playback| {
            let (before, after) = (heard(&delayed(playback, 800), 1), heard(&delayed(playback, delay), place));
            [&before[..8 * RATE], &after[8 * RATE..]].concat()
        });
        call.check(&streamed(&speakerphone(), &call.input).0, 12, 15.0);
        call.check(&separated(&speakerphone(), &call.input).0, 0, 15.0);
    }
}

#[test]
fn two_talkers_are_separated_under_stereo_playback() {
    let voices = voices(4, RATE, 14);
    let scene = at_a_table(&voices, RATE);
    let frames = scene.mixture.chunks(2).enumerate();
    let input: Vec<_> = frames.flat_map(|(t, frame)| [frame[0], frame[1], voices[1][t], voices[3][t]]).collect();
    let talkers = Scene::from_images(vec![scene.images[0].clone(), scene.images[2].clone()], 2, RATE as u32);
    let config = Config { playback: 2, ..stereo() };
    for output in [streamed(&config, &input).0, separated(&config, &input).0] {
        // The gain is over microphones that have no echo.
        let gain = talkers.grade(&output, 2, 10 * RATE..).gain_db();
        assert!(gain > 6.0, "{gain:.1} dB");
    }
}

#[test]
fn a_silent_playback_channel_changes_nothing() {
    let scene = at_a_table(&voices(2, RATE, 5), RATE);
    let input: Vec<_> = scene.mixture.chunks(2).flat_map(|frame| [frame[0], frame[1], 0.0]).collect();
    let config = Config { playback: 1, ..stereo() };
    assert!(streamed(&config, &input).0 == streamed(&stereo(), &scene.mixture).0);
    assert!(separated(&config, &input).0 == separated(&stereo(), &scene.mixture).0);
}

#[test]
fn playback_that_goes_to_headphones_changes_nothing() {
    let call = Call::new(12, |playback| vec![0.0; playback.len()]);
    let (output, summary) = separated(&speakerphone(), &call.input);
    assert!(output == call.near && summary.notes[0].starts_with("no echo"));
    assert!(streamed(&speakerphone(), &call.input).0 == call.near);
}

#[test]
fn a_muted_microphone_stays_silent_and_the_echo_is_known_afterwards() {
    let mut call = Call::new(14, |playback| heard(&delayed(playback, 800), 1));
    call.input[2 * 6 * RATE..2 * 9 * RATE].iter_mut().step_by(2).for_each(|sample| *sample = 0.0);
    let output = streamed(&speakerphone(), &call.input).0;
    assert!(output[6 * RATE + 64..9 * RATE].iter().all(|&sample| sample == 0.0));
    call.check(&output, 9, 18.0);
}

#[test]
fn samples_that_are_no_numbers_or_huge_do_no_lasting_harm() {
    let mut call = Call::new(14, |playback| heard(&delayed(playback, 800), 1));
    call.input[6 * RATE..][..4].copy_from_slice(&[f32::NAN, f32::INFINITY, 1e30, -1e30]);
    let config = Config { dereverb: true, ..speakerphone() };
    for output in [streamed(&config, &call.input).0, separated(&config, &call.input).0] {
        assert!(output.iter().all(|sample| sample.is_finite()));
        call.check(&output, 10, 10.0);
    }
}

#[test]
fn reverberation_is_taken_out_for_one_microphone_or_several() {
    for (microphones, least_db) in [(1, 0.5), (3, 3.0)] {
        let (whole, early) = hall(microphones, 16);
        let config = Config { sources: 1, linear: true, ..dereverberating(microphones) };
        let score = |output: &[f32], width| early.grade(output, width, 8 * RATE..).sources[0].si_sdr_db;
        let ((live, stream), (finished, summary)) =
            (streamed(&config, &whole.mixture), separated(&config, &whole.mixture));
        assert!(stream.status().dereverberating && summary.dereverberated);
        assert_eq!(stream.delay_frames(), if microphones == 1 { 0 } else { stereo().delay_frames() });
        for output in [live, finished] {
            let gain = score(&output, 1) - score(&whole.mixture, microphones);
            assert!(gain > least_db, "{gain:.1} dB with {microphones}");
        }
    }
}

#[test]
fn a_dry_voice_comes_out_as_it_went_in() {
    for seed in 0..4 {
        let dry = voice(seed, 2 + 4 * seed as usize);
        assert!(streamed(&dereverberating(1), &dry).0 == dry && separated(&dereverberating(1), &dry).0 == dry);
    }
}

#[test]
fn a_recording_of_any_length_keeps_it() {
    let (call, config) = (Call::new(1, <[f32]>::to_vec), Config { dereverb: true, ..speakerphone() });
    for frames in [0, 1, 511, 1792, 4096, 5121, RATE] {
        let input = &call.input[..2 * frames];
        assert_eq!([streamed(&config, input).0.len(), separated(&config, input).0.len()], [frames; 2]);
    }
}

#[test]
fn dereverberation_switches_off_and_on() {
    let (mixture, mut stream) = (hall(1, 24).0.mixture, Stream::new(&dereverberating(1)).unwrap());
    for (input, on) in mixture.chunks(8 * RATE).zip([true, false, true]) {
        let mut output = vec![0.0; input.len()];
        stream.dereverberate(on);
        stream.process(input, &mut output);
        assert_eq!((stream.status().dereverberating, output[RATE / 2..] != input[RATE / 2..]), (on, on));
    }
}

#[test]
fn the_output_does_not_depend_on_how_the_input_is_cut() {
    let (call, config) = (Call::new(4, |playback| heard(&delayed(playback, 800), 1)), speakerphone());
    let (mut stream, mut output) = (Stream::new(&config).unwrap(), Vec::new());
    call.input.chunks(2 * 77).for_each(|piece| stream.process_aligned(piece, &mut output));
    assert!(stream.status().echo.is_some() && output == streamed(&config, &call.input).0);
}

#[test]
fn a_hosted_callback_cleans_without_allocating() {
    let (whole, playback) = (hall(1, 10).0.mixture, voice(2, 10));
    let microphone: Vec<_> = whole.iter().zip(delayed(&playback, 900)).map(|(near, echo)| near + echo).collect();
    let mut trainer = Trainer::new(&Config { dereverb: true, ..speakerphone() }, Setup::default()).unwrap();
    let (mut processor, mut feed, violations) = (trainer.processor(), trainer.feed(), violation_count());
    let mut output = vec![0.0; microphone.len()];
    for ((microphone, playback), track) in microphone.chunks(333).zip(playback.chunks(333)).zip(output.chunks_mut(333))
    {
        assert_no_alloc(|| {
            feed.push(&[microphone, playback]);
            processor.process(&[microphone, playback], &mut [track]);
        });
        while trainer.poll() > 0 {}
    }
    assert_no_alloc(|| processor.reset());
    assert_eq!(violation_count(), violations);
    assert!(
        matches!(trainer.filter(), Filter::Cleaned(cleaned) if cleaned.playback() == 1 && cleaned.dereverberates())
    );
    assert!(si_sdr(&playback[6 * RATE..9 * RATE], &output[6 * RATE + 900..9 * RATE + 900]) < -25.0);
}

#[test]
fn a_saved_filter_cancels_from_the_first_frame() {
    for delay in [0, 3000] {
        let (call, config) = (Call::new(8, |playback| heard(&delayed(playback, delay), 1)), speakerphone());
        for filter in [streamed(&config, &call.input).1.filter(), separated(&config, &call.input).1.filter.unwrap()] {
            let bytes = SavedFilter::new(&config, filter).to_bytes();
            let saved = SavedFilter::read(&bytes[..]).unwrap();
            assert_eq!(saved.to_bytes(), bytes);
            assert_eq!(saved.adopt(&dereverberating(1)), Err(MismatchError::Playback { saved: 1, input: 0 }));
            for frozen in [true, false] {
                let setup = Setup { filter: Some(saved.filter.clone()), frozen, ..Setup::default() };
                call.check(
                    &through(Stream::with(&saved.adopt(&config).unwrap(), setup).unwrap(), &call.input).0,
                    0,
                    18.0,
                );
            }
            for at in (0..48).chain((48..bytes.len()).step_by(997)).chain(bytes.len() - 48..bytes.len()) {
                let flipped = [&bytes[..at], &[bytes[at] ^ 16], &bytes[at + 1..]].concat();
                assert!(
                    SavedFilter::read(&bytes[..at]).is_err() && SavedFilter::read(&flipped[..]).is_err(),
                    "at {at}"
                );
            }
        }
    }
}

#[test]
fn the_impulse_responses_of_a_saved_filter_dereverberate() {
    let (mixture, config) = (hall(1, 8).0.mixture, dereverberating(1));
    let saved = SavedFilter::new(&config, separated(&config, &mixture).1.filter.unwrap());
    let setup = Setup { filter: Some(saved.filter.clone()), frozen: true, ..Setup::default() };
    let frozen = through(Stream::with(&config, setup).unwrap(), &mixture).0;
    let convolved = Scene::convolved(&[&mixture], &saved.impulse_responses(), RATE as u32).mixture;
    assert!(si_sdr(&convolved, &frozen) > 60.0 && si_sdr(&mixture, &frozen) < 20.0);
}

#[test]
fn impossible_settings_are_refused() {
    assert_eq!(Config::new(1, 16_000).validate(), Err(ConfigError::Channels(1)));
    assert_eq!(Config { playback: 5, ..stereo() }.validate(), Err(ConfigError::Playback(5)));
    assert_eq!(Config { sources: 2, ..speakerphone() }.validate(), Err(ConfigError::OneMicrophone(2)));
}
