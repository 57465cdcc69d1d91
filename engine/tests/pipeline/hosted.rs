//! A trainer and a processor in a host that has its own threads.

use assert_no_alloc::{assert_no_alloc, violation_count};
use unbraid::{Model, Stream, Trainer};

use super::*;

fn planar(interleaved: &[f32]) -> [Vec<f32>; 2] {
    [0, 1].map(|channel| interleaved.iter().skip(channel).step_by(2).copied().collect())
}

#[test]
fn planar_buffers_and_a_feed_give_what_a_stream_gives_without_allocating() {
    let (config, mixture) =
        (Config { duck: true, ..stereo() }, at_a_table(&voices(2, RATE, 8), RATE).with_noise(-40.0, 0).mixture);
    let mut wanted = mixture.clone();
    Stream::new(&config).unwrap().process(&mixture, &mut wanted);

    let mut trainer = Trainer::new(&config, Setup::default()).unwrap();
    let (mut feed, mut processor) = (trainer.feed(), trainer.processor());
    let (microphones, mut tracks, violations) = (planar(&mixture), planar(&mixture), violation_count());
    let (mut done, mut sizes) = (0, [1, 700, 63, 256].into_iter().cycle());
    while done < microphones[0].len() {
        let span = done..microphones[0].len().min(done + sizes.next().unwrap().min(trainer.frames_to_update()));
        let input = microphones.each_ref().map(|buffer| &buffer[span.clone()]);
        assert_no_alloc(|| {
            feed.push(&input);
            processor.process(&input, &mut tracks.each_mut().map(|buffer| &mut buffer[span.clone()]));
        });
        while trainer.poll() > 0 {}
        done = span.end;
    }
    assert_no_alloc(|| (feed.gap(), processor.reset()));
    assert_eq!((violation_count(), trainer.filter().model()), (violations, Model::Fir));
    assert!(tracks == planar(&wanted));
}

#[test]
fn buffers_that_do_not_match_the_settings_are_taken_as_far_as_they_go() {
    let config = Config { latency_ms: 0.0, ..stereo() };
    let mut trainer = Trainer::new(&config, Setup::default()).unwrap();
    let (mut feed, mut processor, mut tracks) = (trainer.feed(), trainer.processor(), [[9.0; 3]; 3]);
    processor.process(&[[0.5, 0.25]], &mut tracks);
    assert_eq!(tracks, [[0.5, 0.25, 9.0], [0.0, 0.0, 9.0], [0.0, 0.0, 9.0]]);
    feed.push(&[&[0.5; 5][..], &[0.5; 4], &[]]);
    assert_eq!((trainer.poll(), processor.is_active(7)), (4, false));
}

#[test]
fn every_gap_reaches_a_learner_that_is_behind() {
    let (setup, told) = scripted(|_| None);
    let mut trainer = Trainer::new(&stereo(), setup).unwrap();
    let mut feed = trainer.feed();
    for _ in 0..5 {
        feed.push_interleaved(&[0.5; 3 * BLOCK]);
        feed.gap();
    }
    while trainer.poll() > 0 {}
    assert_eq!([&told.blocks, &told.skips].map(|count| count.load(SeqCst)), [5, 5]);
}

#[test]
fn a_frozen_trainer_learns_nothing_and_a_thaw_is_a_gap() {
    let (setup, told) = scripted(|_| Some(gains([0.5; 4])));
    let mut trainer = Trainer::new(&stereo(), Setup { frozen: true, ..setup }).unwrap();
    trainer.learn(&[0.5; 4 * BLOCK]);
    assert_eq!(trainer.filter().model(), Model::PassThrough);
    trainer.freeze(false);
    trainer.learn(&[0.5; 4 * BLOCK + 1]);
    assert_eq!(
        ([&told.blocks, &told.skips].map(|count| count.load(SeqCst)), trainer.filter()),
        ([2, 1], gains([0.5; 4]))
    );
}

#[test]
fn a_stream_and_the_threads_find_the_same_turns_ducked_or_not() {
    let mut mixture = planar(&panned(4).mixture)[0].iter().flat_map(|&x| [x, 0.05 * x]).collect::<Vec<_>>();
    mixture[2 * RATE..4 * RATE].fill(0.0);
    let found = [false, true].map(|duck| {
        let config = Config { duck, ..stereo() };
        let mut stream = Stream::with(&config, scripted(|_| None).0).unwrap();
        stream.process_aligned(&mixture, &mut Vec::new());
        stream.finish(&mut Vec::new());
        let mut pipeline = unbraid::start_with(&config, scripted(|_| None).0).unwrap();
        play(&mut pipeline, &mixture);
        pipeline.controller.stop();
        [stream.take_turns(), pipeline.controller.take_turns()]
    });
    let turns = &found[0][0];
    assert!(found.as_flattened().iter().all(|other| other == turns), "{found:?}");
    let is_in_the_pause = |frame: u64| (RATE + 1600..2 * RATE - 80).contains(&(frame as usize));
    assert!(turns.len() >= 2 && turns.iter().all(|turn| turn.track == 0 && turn.end <= 4 * RATE as u64), "{turns:?}");
    assert!(!turns.iter().any(|turn| (turn.start..turn.end).any(is_in_the_pause)), "{turns:?}");
}
