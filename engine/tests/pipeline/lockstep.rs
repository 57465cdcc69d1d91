use unbraid::{ChannelFault, Event, Method, Model, Stream};

use super::*;

fn aligned(mut stream: Stream, input: &[f32], blocks: &[usize]) -> Vec<f32> {
    let (mut output, mut rest) = (Vec::new(), input);
    for frames in blocks.iter().cycle() {
        let Some(block) = rest.split_off(..rest.len().min(2 * frames)).filter(|block| !block.is_empty()) else { break };
        stream.process_aligned(block, &mut output);
    }
    stream.finish(&mut output);
    output
}

#[test]
fn the_output_does_not_depend_on_how_the_input_is_cut() {
    let room = at_a_table(&voices(2, RATE, 6), RATE);
    let changing = || {
        scripted(|block| [Some(gains([1.0, -0.5, 0.0, 1.0])), None, Some(echoing(block, 9000))][block % 3].clone()).0
    };
    let cases: [(_, &dyn Fn() -> Setup); 3] =
        [(panned(4), &Setup::default), (room, &Setup::default), (panned(2), &changing)];
    for (scene, setup) in cases {
        let run = |blocks: &[usize]| aligned(Stream::with(&stereo(), setup()).unwrap(), &scene.mixture, blocks);
        let whole = run(&[scene.frames()]);
        assert!(run(&[1, 341, 64, 7, 5000]) == whole && run(&[480]) == whole);
    }
}

#[test]
fn an_impulse_comes_out_after_the_delay_that_is_claimed() {
    let settings =
        [(48_000, 10.0, Method::Auto, 480), (44_100, 2.0, Method::Iva, 88), (192_000, 128.0, Method::Auto, 24_576)];
    let undelayed = [(16_000, 0.0, Method::Auto, 0), (16_000, 10.0, Method::NaturalGradient, 0)];
    for (rate, latency_ms, method, delay) in settings.into_iter().chain(undelayed) {
        let config = Config { latency_ms, method, ..Config::new(2, rate) };
        let mut impulse = vec![0.0; 2 * (delay + 100)];
        impulse[2 * 10] = 0.5;
        let (mut stream, mut pipeline) = (Stream::new(&config).unwrap(), unbraid::start(&config).unwrap());
        let mut output = vec![0.0; impulse.len()];
        stream.process(&impulse, &mut output);
        let threaded = play(&mut pipeline, &impulse);
        impulse.rotate_right(2 * delay);
        assert!(output == impulse && threaded == impulse, "{config:?}");
        assert_eq!([stream.status().delay_frames, pipeline.controller.status().delay_frames], [delay; 2]);
    }
}

#[test]
fn aligned_output_has_the_length_and_place_of_the_input_however_short() {
    for frames in [0, 1, 159, 160, 161, 3000] {
        let input: Vec<f32> = (1..=2 * frames).map(|n| n as f32).collect();
        assert_eq!(aligned(Stream::with(&stereo(), scripted(|_| None).0).unwrap(), &input, &[100]), input);
    }
}

#[test]
fn a_frozen_stream_keeps_its_filter_from_the_first_frame() {
    let (setup, told) = scripted(|_| Some(gains([0.0; 4])));
    let setup = Setup { filter: Some(gains([0.0, 1.0, 0.5, 0.0])), frozen: true, ..setup };
    let output = aligned(Stream::with(&stereo(), setup).unwrap(), &[0.5, 0.125].repeat(RATE), &[1000]);
    assert!(output == [0.125, 0.25].repeat(RATE));
    assert_eq!(told.blocks.load(SeqCst), 0);
}

#[test]
fn a_filter_that_is_not_finite_is_reported_once_and_never_used() {
    let good = gains([0.5, 0.0, 0.0, 0.5]);
    let script = [good.clone(), gains([f32::NAN; 4]), Filter::pass_through(3, 3)];
    let mut stream = Stream::with(&stereo(), scripted(move |block| script.get(block).cloned()).0).unwrap();
    let mut output = Vec::new();
    stream.process_aligned(&[1.0, f32::NAN].repeat(RATE), &mut output);
    assert_eq!((stream.filter(), &output[output.len() - 2..]), (good, &[0.5, 0.0][..]));
    assert!(matches!(stream.take_events()[..], [Event::Model(Model::Gains), Event::LearnerFailed(_)]));
}

#[test]
fn the_status_has_levels_and_activity_and_a_dead_channel_is_named() {
    let tone: Vec<f32> = (0..3 * RATE).flat_map(|n| [0.5 * (n as f32 * 0.2).sin(), 0.0]).collect();
    let mut stream = Stream::with(&stereo(), scripted(|_| None).0).unwrap();
    stream.process_aligned(&tone, &mut Vec::new());
    let status = stream.status();
    for level in [status.microphones[0], status.sources[0].level] {
        assert!((level.peak_db + 6.0).abs() < 0.1 && (level.rms_db + 9.0).abs() < 0.1, "{level:?}");
    }
    assert_eq!((status.seconds, status.microphones[1].rms_db), (3.0, -120.0));
    assert!(status.sources[0].active && !status.sources[1].active);
    assert_eq!(stream.take_events(), [Event::Channel(ChannelFault::Dead { channel: 1 })]);
}
