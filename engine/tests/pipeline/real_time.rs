use assert_no_alloc::{assert_no_alloc, violation_count};
use unbraid::{Command, Event, Lost, max_fir_taps, start, start_with};

use super::*;

/// Plays a second at a time, and lets the worker start and the monitor catch up in between, as they would in real time.
fn play_and_record(pipeline: &mut Pipeline, told: &Told, input: &[f32]) -> (Vec<f32>, Vec<f32>) {
    let (mut tap, mut played, mut recorded) = (pipeline.controller.tap(), Vec::new(), Vec::new());
    for second in input.chunks(2 * RATE) {
        played.extend(play(pipeline, second));
        wait_until(|| told.blocks.load(SeqCst) > 0);
        while recorded.len() + 2 * pipeline.controller.config().delay_frames() < played.len() {
            recorded.extend(tap.next().unwrap().separated);
        }
    }
    (played, recorded)
}

#[test]
fn callbacks_neither_allocate_nor_free() {
    assert_no_alloc(|| drop(std::hint::black_box(Box::new(0))));
    let violations = violation_count();
    assert!(violations > 0, "the check is blind");

    let config = Config { duck: true, ..stereo() };
    let filters = [gains([9.0, -9.0, 0.0, 1.0]), echoing(160, max_fir_taps(&config)), echoing(160, 500)];
    let (setup, told) = scripted(move |block| Some(filters[block % 3].clone()));
    let Pipeline { mut input, mut output, controller } = start_with(&config, setup).unwrap();
    let commands = [Command::Solo(Some(1)), Command::Swap(0, 1), Command::Bypass(true), Command::Solo(None)];
    let (mut mixture, mut played) = (panned(4).mixture, [0.0; 2 * 1001]);
    mixture[5000] = f32::NAN;
    for (index, block) in mixture.chunks(2 * 1001).enumerate() {
        controller.send(commands[index % 4]);
        assert_no_alloc(|| {
            input.push(block);
            input.push(&block[..1]);
            output.skip(index % 2);
            output.process(&mut played[..1]);
            output.process(&mut played);
        });
        wait_until(|| told.blocks.load(SeqCst) >= index * 1001 / BLOCK);
    }
    // Every ring overflows, and then the other threads are gone.
    let flood = mixture.repeat(2);
    assert_no_alloc(|| (input.push(&flood), input.gap(1)));
    assert!(controller.statistics().filters > 100);
    drop(controller);
    assert_no_alloc(|| (input.push(&flood), output.process(&mut played)));
    assert_eq!(violation_count(), violations);
}

#[test]
fn a_stalled_worker_costs_no_frame_and_then_skips_to_the_present() {
    let (release, stall) = crossbeam_channel::bounded::<()>(0);
    let (setup, told) = scripted(move |_| stall.recv().ok().and(None));
    let (mut pipeline, mixture) = (start_with(&stereo(), setup).unwrap(), panned(10).mixture);
    let (played, recorded) = play_and_record(&mut pipeline, &told, &mixture);
    let heard = &mixture[..mixture.len() - 2 * 160];
    assert!(played[2 * 160..] == *heard && recorded == heard);
    assert_eq!(pipeline.controller.statistics().lost, Lost::default());

    drop(release);
    let event = pipeline.controller.events().recv().unwrap();
    let seen = (told.blocks.load(SeqCst) * BLOCK) as u64;
    assert_eq!((event, told.skips.load(SeqCst)), (Event::LearnerBehind { frames: 10 * RATE as u64 - seen }, 1));
    assert_eq!(pipeline.controller.statistics().skipped_frames, 10 * RATE as u64 - seen);
}

#[test]
fn a_refit_of_four_seconds_loses_nothing() {
    let (release, stall) = crossbeam_channel::bounded::<()>(0);
    let (setup, told) = scripted(move |_| stall.recv().ok().and(None));
    let mut pipeline = start_with(&stereo(), setup).unwrap();
    play(&mut pipeline, &panned(4).mixture);
    drop(release);
    wait_until(|| told.blocks.load(SeqCst) == 4 * RATE / BLOCK);
    assert_eq!((told.skips.load(SeqCst), pipeline.controller.statistics().skipped_frames), (0, 0));
}

#[test]
fn a_panic_in_the_worker_is_reported_and_the_sound_goes_on() {
    let script = |block| if block == 0 { Some(gains([0.5, 0.0, 0.0, 0.5])) } else { panic!("at block {block}") };
    let (setup, told) = scripted(script);
    let mut pipeline = start_with(&stereo(), setup).unwrap();
    play(&mut pipeline, &[0.5; 4 * BLOCK]);
    let failure = pipeline.controller.events().iter().find(Event::is_warning);
    assert_eq!(failure, Some(Event::LearnerFailed("at block 1".into())));
    let (played, recorded) = play_and_record(&mut pipeline, &told, &vec![0.5; 2 * RATE]);
    assert!(played[RATE..].iter().chain(&recorded[RATE..]).all(|&sample| sample == 0.25));
}

#[test]
fn the_default_learner_separates_a_mixture_through_the_threads() {
    let (mut pipeline, scene) = (start(&stereo()).unwrap(), panned(4));
    play(&mut pipeline, &scene.mixture);
    // The worker may still be busy, so the start is played again until what it has learnt is good.
    let controller = &pipeline.controller;
    wait_until(|| {
        let setup = Setup { filter: Some(controller.filter()), frozen: true, ..Setup::default() };
        let played = play(&mut start_with(&stereo(), setup).unwrap(), &scene.mixture);
        scene.grade(&played[2 * 160..], 2, ..3 * RATE).gain_db() > 25.0
    });
}

#[test]
fn a_tap_gets_the_whole_input_aligned_whatever_happens_to_playback() {
    let setup = Setup { filter: Some(gains([0.0, 1.0, 1.0, 0.0])), frozen: true, ..Setup::default() };
    let Pipeline { mut input, mut output, controller } = start_with(&stereo(), setup).unwrap();
    let (tap, mixture) = (controller.tap(), panned(3).mixture);
    controller.send(Command::Mute(0, true));
    controller.send(Command::Bypass(true));
    output.process(&mut [0.0; 2 * 50]);
    mixture.chunks(2 * 333).for_each(|block| input.push(block));
    controller.stop();

    let (mut raw, mut separated) = (Vec::new(), Vec::new());
    for block in tap {
        assert_eq!((2 * block.start as usize, block.lost), (raw.len(), 0));
        raw.extend(block.raw);
        separated.extend(block.separated);
    }
    separated.chunks_mut(2).for_each(<[f32]>::reverse);
    assert!(raw == mixture && separated == mixture);
    // Playback ran dry for 50 frames, and then overflowed by a second.
    let mut lost = Lost::default();
    lost.playback = 50 + RATE as u64;
    assert_eq!(controller.statistics().lost, lost);
}

#[test]
fn a_call_gets_each_source_and_then_the_solo_or_the_sum_whatever_happens_to_playback() {
    let setup = Setup { filter: Some(gains([0.0, 1.0, 1.0, 0.0])), frozen: true, ..Setup::default() };
    let Pipeline { mut input, output: _never_pulled, controller } = start_with(&stereo(), setup).unwrap();
    let mut call = input.add_call_output();
    let mut hear = |command| {
        controller.send(command);
        let mut heard = vec![0.0; 3 * RATE];
        input.push(&[0.25, 0.5].repeat(RATE));
        call.process(&mut heard);
        assert!(heard[3 * 160..].windows(4).all(|pair| (pair[3] - pair[0]).abs() < 0.01), "{command:?} clicks");
        heard.split_off(3 * RATE - 3)
    };
    assert_eq!(hear(Command::Bypass(true)), [0.5, 0.25, 0.75]);
    assert_eq!(hear(Command::Solo(Some(1))), [0.5, 0.25, 0.25]);
    assert_eq!(hear(Command::Mute(1, true)), [0.5, 0.0, 0.0]);
    assert_eq!(hear(Command::Solo(None)), [0.5, 0.0, 0.5]);
}

#[test]
fn a_run_without_an_output_loses_nothing_and_a_gap_reaches_the_learner() {
    let (setup, told) = scripted(|_| None);
    let Pipeline { mut input, output, controller } = start_with(&stereo(), setup).unwrap();
    drop(output);
    input.push(&panned(3).mixture);
    // The halves on the two sides of the gap must not make a block.
    input.push(&[0.0; BLOCK]);
    input.gap(7);
    input.push(&[0.0; BLOCK]);
    wait_until(|| told.skips.load(SeqCst) == 1);
    assert_eq!(told.blocks.load(SeqCst), 3 * RATE / BLOCK);
    let mut lost = Lost::default();
    lost.input = 7;
    assert_eq!(controller.statistics().lost, lost);
}

#[test]
fn callbacks_are_counted_and_the_age_of_the_filter_is_that_of_its_audio() {
    let mut pipeline = start_with(&stereo(), scripted(|block| (block == 0).then(|| gains([0.5; 4]))).0).unwrap();
    play(&mut pipeline, &[0.1; 2 * BLOCK]);
    wait_until(|| pipeline.controller.statistics().filters == 1);
    play(&mut pipeline, &vec![0.1; 2 * RATE]);
    pipeline.controller.stop();
    let statistics = pipeline.controller.statistics();
    let [input, output] = [&statistics.input_callback, &statistics.output_callback].map(|times| times.percentiles());
    assert_eq!((statistics.frames, input.count, output.count), (16_400, 164, 164));
    assert!(output.p50_ms > 0.0 && (statistics.filter_age.percentiles().max_ms - 1000.0).abs() < 1.0);
}

#[test]
#[cfg(target_os = "linux")]
fn memory_stays_flat_over_thousands_of_filters() {
    // Other tests share this process, so the work is done in one of its own.
    if std::env::var_os("UNBRAID_TEST_ALONE").is_none() {
        let mut alone = std::process::Command::new(std::env::current_exe().unwrap());
        let done =
            alone.arg("memory_stays_flat_over_thousands_of_filters").env("UNBRAID_TEST_ALONE", "1").output().unwrap();
        let report = String::from_utf8_lossy(&done.stdout);
        return assert!(report.contains(" 1 passed"), "{report}");
    }
    let resident_kb = || {
        let status = std::fs::read_to_string("/proc/self/status").unwrap();
        status.split_whitespace().skip_while(|&word| word != "VmRSS:").nth(1).unwrap().parse::<usize>().unwrap()
    };
    let (setup, told) = scripted(|block| (block % 4 == 0).then(|| echoing(160, 4000 + block % 5000)));
    let (mut pipeline, mixture) = (start_with(&stereo(), setup).unwrap(), panned(2).mixture);
    let (mut tap, mut blocks) = (pipeline.controller.tap(), 0);
    let mut run = |seconds: usize| {
        for _ in 0..seconds / 2 {
            play(&mut pipeline, &mixture);
            blocks += 2 * RATE / BLOCK;
            wait_until(|| told.blocks.load(SeqCst) == blocks);
            tap.find(|block| block.start as usize + RATE > blocks * BLOCK);
        }
        resident_kb()
    };
    // One filter in a hundred that was never freed would show.
    let (early, late) = (run(60), run(240));
    assert!(late < early + 3000, "{early} kB grew to {late} kB");
}
