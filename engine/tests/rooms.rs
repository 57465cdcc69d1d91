//! Talkers in a simulated room, as a stream and as a finished recording.

use std::ops::Range;

use unbraid::{
    Config, Event, Filter, Method, Model, Setup, Stream,
    internal::convolve,
    learn::State,
    max_fir_taps,
    measure::{Room, Scene, speech_like},
    offline::Summary,
};

use crate::support::{self, Run, at_a_table, on_a_desk, separate, separated, stream, streamed, through};

const RATE: usize = 8000;
const RUNS: [(&str, Run); 2] = [("stream", stream), ("separate", separate)];

fn voices(count: usize, seconds: usize) -> Vec<Vec<f32>> {
    support::voices(count, RATE, seconds)
}

fn played(voices: &[Vec<f32>], room: &Room) -> Scene {
    Scene::convolved(voices, &room.responses(RATE as u32), RATE as u32).with_noise(-40.0, 0)
}

/// Up to three talkers, with a microphone each.
fn at_desks(talkers: usize) -> Room {
    let seats = [[1.5, 1.5, 1.2], [3.4, 1.6, 1.2], [2.5, 3.0, 1.2]][..talkers].to_vec();
    let microphones = [[1.7, 1.6, 1.1], [3.2, 1.7, 1.1], [2.5, 2.8, 1.1]][..talkers].to_vec();
    Room { seats, microphones, ..Room::around_a_table(talkers, talkers) }
}

fn span(seconds: Range<usize>) -> Range<usize> {
    seconds.start * RATE..seconds.end * RATE
}

fn stereo() -> Config {
    Config::new(2, RATE as u32)
}

/// The gain over `after`, with each talker on the output that they had over `before`.
fn gain_without_a_swap(scene: &Scene, output: &[f32], before: Range<usize>, after: Range<usize>) -> f64 {
    let matching = scene.grade(output, 2, span(before)).matching();
    scene.grade_matched(output, 2, span(after), &matching).gain_db()
}

#[test]
fn a_stream_does_no_harm_at_first_and_then_separates_at_any_latency() {
    let scene = played(&voices(2, 16), &Room::around_a_table(2, 2));
    let raw_db = scene.grade(&scene.mixture, 2, span(0..5)).gain_db();
    let gains_db = [0.0, 10.0, 128.0].map(|latency_ms| {
        let output = stream(&Config { latency_ms, ..stereo() }, &scene.mixture);
        assert!(scene.grade(&output, 2, span(0..5)).gain_db() > raw_db - 0.1, "at {latency_ms} ms");
        let grade = scene.grade(&output, 2, span(10..16));
        assert!(grade.sources.iter().all(|source| source.level_error_db < 2.0), "{grade:?}");
        grade.gain_db()
    });
    assert!(gains_db[0] > 8.0 && gains_db[1] > 11.0 && gains_db[2] > gains_db[1], "{gains_db:?}");
}

#[test]
fn a_recording_is_separated_from_its_first_second_whatever_the_number_of_cores() {
    let scene = played(&voices(2, 20), &Room::around_a_table(2, 2));
    let output = separate(&stereo(), &scene.mixture);
    assert!(scene.grade(&output, 2, span(0..2)).gain_db() > 16.0);
    let pool = rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap();
    assert!(pool.install(|| separate(&stereo(), &scene.mixture)) == output);
}

#[test]
fn talkers_with_little_bleed_or_none_stay_whole_on_their_own_tracks() {
    let scene = Scene::convolved(&voices(2, 12), &at_desks(2).responses(RATE as u32), RATE as u32);
    for (bleed, method) in [0.0, 0.03].into_iter().flat_map(|bleed| [(bleed, Method::Auto), (bleed, Method::Iva)]) {
        let faint = |(talker, image): (usize, &Vec<f32>)| {
            image.iter().enumerate().map(|(at, x)| if at % 2 == talker { *x } else { x * bleed }).collect()
        };
        let images = scene.images.iter().enumerate().map(faint).collect();
        let scene = Scene::from_images(images, 2, RATE as u32).with_noise(-50.0, 0);
        for (name, run) in RUNS {
            let grade =
                scene.grade_matched(&run(&Config { method, ..stereo() }, &scene.mixture), 2, span(2..12), &[0, 1]);
            let least_db = grade.sources.iter().map(|source| source.si_sdr_db).fold(f64::MAX, f64::min);
            assert!(least_db > 22.0, "{least_db} dB in {name} by {method}, with {bleed} of the bleed");
        }
    }
}

#[test]
fn every_rate_gets_a_fir_of_full_length() {
    for rate in [11_025, 44_100, 96_000] {
        // The synthetic breath is white at any rate. A real voice has next to nothing above the band that is learnt.
        let mean = vec![1.0 / (rate / 8000) as f32; rate as usize / 8000];
        let voices = [3, 4].map(|seed| convolve(&convolve(&speech_like(seed, rate, 10 * rate as usize), &mean), &mean));
        let scene = at_a_table(&voices, rate as usize).with_noise(-40.0, 0);
        let config = Config { latency_ms: 64.0, ..Config::new(2, rate) };
        let (output, live) = streamed(&config, &scene.mixture);
        let gain_db = scene.grade(&output, 2, 6 * rate as usize..).gain_db();
        assert!(gain_db > 7.0, "{gain_db} dB at {rate} Hz");
        assert_eq!(live.filter().taps(), max_fir_taps(&config));
    }
}

#[test]
fn a_lone_talker_is_whole_and_the_other_output_is_quiet() {
    let scene = played(&voices(1, 20), &Room::around_a_table(1, 2));
    for ((name, run), linear) in RUNS.into_iter().flat_map(|run| [(run, false), (run, true)]) {
        let output = run(&Config { linear, ..stereo() }, &scene.mixture);
        let talker = scene.grade(&output, 2, ..).sources[0];
        let frames = output.chunks(2).zip(scene.mixture.chunks(2));
        let is_untouched = frames.clone().all(|(y, x)| (y[talker.output] - x[talker.microphone]).abs() < 1e-4);
        assert!(if linear { is_untouched } else { talker.si_sdr_db > 30.0 }, "{name}: {talker:?}");
        let energy = |output: usize| frames.clone().skip(10 * RATE).map(|(y, _)| y[output].powi(2)).sum::<f32>();
        assert!(energy(1 - talker.output) < 0.03 * energy(talker.output), "{name}");
    }
}

#[test]
fn a_late_joiner_gets_the_free_output() {
    let mut voices = voices(2, 30);
    voices[1][span(0..15)].fill(0.0);
    let scene = played(&voices, &Room::around_a_table(2, 2));
    for (name, run) in RUNS {
        let output = run(&stereo(), &scene.mixture);
        let first = Scene::from_images(vec![scene.images[0].clone()], 2, RATE as u32).grade(&output, 2, span(0..15));
        let both = scene.grade(&output, 2, span(24..30));
        assert!(first.sources[0].si_sdr_db > 18.0 && both.gain_db() > 8.0, "{name}: {first:?} {both:?}");
        assert_eq!(first.sources[0].output, both.sources[0].output, "{name}");
    }
}

#[test]
fn a_talker_who_returns_after_two_minutes_is_separated_at_once() {
    let mut voices = voices(2, 139);
    voices[1][span(16..136)].fill(0.0);
    let scene = played(&voices, &Room::around_a_table(2, 2));
    for (name, run) in RUNS {
        let gain_db = gain_without_a_swap(&scene, &run(&stereo(), &scene.mixture), 8..16, 136..139);
        assert!(gain_db > 10.0, "{name}: {gain_db}");
    }
}

#[test]
fn a_change_of_seat_is_followed_and_found_to_a_fraction_of_a_second() {
    let (voices, room) = (voices(2, 32), Room::around_a_table(2, 2));
    let mut later = room.clone();
    later.seats[1] = [2.2, 2.8, 1.2];
    let scene = played(&voices, &room).changing_to(&played(&voices, &later), 18 * RATE);
    let gain_db = gain_without_a_swap(&scene, &stream(&stereo(), &scene.mixture), 9..18, 26..32);
    assert!(gain_db > 8.0, "{gain_db}");

    let (output, Summary { changes, .. }) = separated(&stereo(), &scene.mixture, false);
    assert!(matches!(changes[..], [frame] if frame.abs_diff(18 * RATE) < RATE / 2), "{changes:?}");
    assert!(gain_without_a_swap(&scene, &output, 0..17, 19..32) > 13.0);
}

#[test]
fn a_gain_knob_that_stays_turned_swaps_nothing() {
    let scene = played(&voices(2, 30), &Room::around_a_table(2, 2));
    let mut turned = scene.clone();
    for signal in turned.images.iter_mut().chain([&mut turned.mixture]) {
        signal[2 * 15 * RATE..].iter_mut().step_by(2).for_each(|sample| *sample *= 0.25);
    }
    for (name, run) in RUNS {
        let [clean_db, turned_db] =
            [&scene, &turned].map(|scene| gain_without_a_swap(scene, &run(&stereo(), &scene.mixture), 8..15, 24..30));
        assert!(turned_db > clean_db - 3.0, "{name}: {turned_db} dB, not {clean_db}");
    }
}

#[test]
fn with_a_microphone_each_every_voice_stays_on_its_own_channel() {
    let mut voices = voices(3, 36);
    for turn in 0..9 {
        // The last talker begins, and each speaks for 4 s.
        (0..3)
            .filter(|talker| (2 + turn) % 3 != *talker)
            .for_each(|talker| voices[talker][span(4 * turn..4 * turn + 4)].fill(0.0));
    }
    let scene = played(&voices, &at_desks(3));
    for (name, run) in RUNS {
        let grade = scene.grade(&run(&Config::new(3, RATE as u32), &scene.mixture), 3, span(20..36));
        assert!(grade.matching() == [0, 1, 2] && grade.gain_db() > 12.0, "{name}: {grade:?}");
    }
}

#[test]
fn an_array_gives_whole_talkers_and_quiet_spare_outputs() {
    let scene = played(&voices(2, 20), &Room::around_a_table(2, 4));
    for ((name, run), sources) in RUNS.into_iter().flat_map(|run| [(run, 2), (run, 4)]) {
        let output = run(&Config { sources, ..Config::new(4, RATE as u32) }, &scene.mixture);
        let grade = scene.grade(&output, sources, span(12..20));
        assert!(grade.gain_db() > 14.0, "{name} of {sources}: {grade:?}");
        let energy =
            |slot| output.chunks(sources).skip(12 * RATE).map(|frame| frame[slot]).map(|y: f32| y * y).sum::<f32>();
        for spare in (0..sources).filter(|slot| !grade.matching().contains(slot)) {
            assert!(energy(spare) < 0.05 * energy(grade.matching()[0]), "{name}");
        }
    }
}

#[test]
fn sixteen_microphones_are_taken() {
    let scene = played(&voices(2, 10), &Room::around_a_table(2, 16));
    for (name, run) in RUNS {
        let output = run(&Config { sources: 2, ..Config::new(16, RATE as u32) }, &scene.mixture);
        let grade = scene.grade(&output, 2, span(6..10));
        assert!(grade.sources.iter().all(|source| source.si_sdr_db > 7.0), "{name}: {grade:?}");
    }
}

/// Each of so many talkers speaks for 3 s in turn.
fn turns(talkers: usize, seconds: usize) -> Vec<Vec<f32>> {
    let mut voices = voices(talkers, seconds);
    for (talker, voice) in voices.iter_mut().enumerate() {
        let others = voice.chunks_mut(3 * RATE).enumerate().filter(|(turn, _)| turn % talkers != talker);
        others.for_each(|(_, turn)| turn.fill(0.0));
    }
    voices
}

#[test]
fn with_fewer_tracks_than_talkers_nobody_is_lost() {
    for (talkers, sources) in [(2, 1), (3, 2)] {
        let scene = played(&turns(talkers, 27), &Room::around_a_table(talkers, 2));
        for (name, run) in RUNS {
            let output = run(&Config { sources, ..stereo() }, &scene.mixture);
            for turn in 6..9 {
                let alone = Scene::from_images(vec![scene.images[turn % talkers].clone()], 2, RATE as u32);
                let talker =
                    alone.grade(&output, sources, 3 * turn * RATE + RATE / 2..3 * (turn + 1) * RATE).sources[0];
                assert!(talker.si_sdr_db > 10.0 && talker.level_error_db < 2.0, "{name} of {sources}: {talker:?}");
            }
        }
    }
}

#[test]
fn three_talkers_on_two_microphones_get_a_track_each() {
    let scene = played(&turns(3, 27), &Room::around_a_table(3, 2));
    for (name, run) in RUNS {
        let grade = scene.grade(&run(&Config { sources: 3, ..stereo() }, &scene.mixture), 3, span(9..27));
        assert!(grade.gain_db() > 15.0, "{name}: {grade:?}");
    }
}

#[test]
fn with_a_microphone_each_the_bleed_falls_within_a_second_even_if_input_is_lost_every_second() {
    let whole = played(&turns(2, 6), &at_desks(2));
    let mut learner = unbraid::learn::learner(&stereo());
    let blocks = whole.mixture.chunks_exact(2 * learner.block_frames());
    let per_second = RATE / learner.block_frames();
    let learn = |(index, block): (usize, &[f32])| match index % per_second {
        0 => {
            learner.skip();
            None
        }
        _ => learner.learn(block),
    };
    assert!(matches!(blocks.enumerate().filter_map(learn).last(), Some(Filter::TwoStage(_))));

    let output = stream(&stereo(), &whole.mixture);
    for (silent, seconds) in [(1, 1..3), (0, 4..6)] {
        let energy = |signal: &[f32]| {
            signal.chunks(2).skip(seconds.start * RATE).take(2 * RATE).map(|frame| frame[silent].powi(2)).sum::<f32>()
        };
        assert!(energy(&output) < 0.1 * energy(&whole.mixture), "track {silent}");
    }
}

#[test]
fn a_band_that_one_microphone_lacks_does_not_spoil_the_rest() {
    let mut scene = at_a_table(&voices(2, 20), RATE);
    // (½ + ½ cos ω)⁴ has a null at the top that is deeper than single precision.
    let low_pass = [1.0, 8.0, 28.0, 56.0, 70.0, 56.0, 28.0, 8.0, 1.0].map(|tap| tap / 256.0);
    for signal in scene.images.iter_mut().chain([&mut scene.mixture]) {
        let second: Vec<f32> = signal.iter().skip(1).step_by(2).copied().collect();
        signal.iter_mut().skip(1).step_by(2).zip(&convolve(&second, &low_pass)[4..]).for_each(|(to, from)| *to = *from);
    }
    let gain_db = scene.grade(&separate(&stereo(), &scene.mixture), 2, ..).gain_db();
    assert!(gain_db > 9.0, "{gain_db}");
}

#[test]
fn a_loaded_filter_stays_while_it_is_good_and_is_replaced_in_its_own_order_when_it_is_not() {
    [false, true].into_iter().for_each(|linear| load_and_move(&Config { linear, ..stereo() }));
}

fn load_and_move(config: &Config) {
    let room = Room::around_a_table(2, 2);
    let scene = played(&voices(2, 30), &room);
    let saved = separated(config, &scene.mixture, true).1.filter.unwrap().reordered(&[1, 0]);
    let run = |scene: &Scene, seconds: usize| -> (Filter, State, Vec<f32>) {
        let live = Stream::with(config, Setup { filter: Some(saved.clone()), ..Setup::default() }).unwrap();
        let (output, live) = through(live, &scene.mixture[..2 * seconds * RATE]);
        (live.filter(), live.status().state, output)
    };
    let (filter, state, output) = run(&scene, 5);
    assert!((filter == saved || !config.linear) && state == State::Settled);
    let first = scene.grade(&output, 2, span(0..5));
    assert!(first.gain_db() > 11.0, "{first:?}");

    let mut later = room.clone();
    later.seats[1] = [2.2, 2.8, 1.2];
    let moved = played(&voices(2, 16), &later);
    let (filter, _, output) = run(&moved, 16);
    assert!(filter != saved && filter.model() == Model::Fir);
    assert!(moved.grade_matched(&output, 2, span(10..16), &first.matching()).gain_db() > 8.0);
}

#[test]
fn a_run_says_when_its_fir_is_shortened() {
    let (rate, channels) = (192_000, 3);
    let voices = [3, 4].map(|seed| speech_like(seed, rate, 7 * rate as usize));
    let scene =
        Scene::convolved(&voices, &Room::around_a_table(2, channels).responses(rate), rate).with_noise(-40.0, 0);
    let mut live = Stream::new(&Config { sources: 2, ..Config::new(channels, rate) }).unwrap();
    live.process_aligned(&scene.mixture, &mut Vec::new());
    assert!(live.take_events().contains(&Event::FirShortened { ms: 512 }));
    assert_eq!(live.filter().taps(), 512 * 192);
}

#[test]
fn a_lone_talker_near_either_microphone_is_the_one_source_asked_for() {
    for x in [2.0, 2.8] {
        let scene = played(&voices(1, 12), &Room { seats: vec![[x, 1.9, 1.0]], ..Room::around_a_table(1, 2) });
        for (name, run) in RUNS {
            let output = run(&Config { sources: 1, ..stereo() }, &scene.mixture);
            let talker = scene.grade(&output, 1, span(8..12)).sources[0];
            assert!(talker.si_sdr_db > 30.0 && talker.level_error_db < 1.0, "{name} at {x} m: {talker:?}");
        }
    }
}

#[test]
fn ducking_lowers_a_track_only_while_its_talker_is_silent() {
    let mut voices = voices(2, 20);
    voices[1][span(14..20)].fill(0.0);
    let scene = played(&voices, &at_desks(2));
    for (name, run) in RUNS {
        let [plain, ducked] = [false, true].map(|duck| run(&Config { duck, ..stereo() }, &scene.mixture));
        let matching = scene.grade(&plain, 2, span(8..14)).matching();
        let [speaking, silent] = [0, 1].map(|talker| {
            let energy = |output: &[f32]| {
                output[2 * 16 * RATE + matching[talker]..].iter().step_by(2).map(|y| y * y).sum::<f32>()
            };
            energy(&ducked) / energy(&plain)
        });
        assert!(speaking > 0.9 && silent < 0.25, "{name}: {speaking} and {silent}");
    }
}

#[test]
fn auto_follows_a_mixer_into_a_room_and_back() {
    let voices = voices(2, 55);
    let mixer = on_a_desk(&voices, RATE).with_noise(-60.0, 0);
    let scene = mixer
        .clone()
        .changing_to(&played(&voices, &Room::around_a_table(2, 2)), 8 * RATE)
        .changing_to(&mixer, 24 * RATE);
    let output = stream(&stereo(), &scene.mixture);
    let gains_db =
        [scene.grade(&output, 2, span(19..24)).gain_db(), gain_without_a_swap(&scene, &output, 4..8, 52..55)];
    assert!(gains_db[0] > 8.0 && gains_db[1] > 30.0, "{gains_db:?}");
}
