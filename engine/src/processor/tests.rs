//! The convolver against direct convolution, and its changes of filter.

use std::sync::Arc;

use nalgebra::DMatrix;
use rand::{Rng, SeedableRng};
use rand_pcg::Pcg32;

use super::*;
use crate::{
    config::Config,
    model::{Filter, Fir, SavedFilter, Spatial, TwoStage, max_fir_taps},
};

/// Callback sizes that keep missing the convolver's own blocks.
const ODD_BLOCKS: &[usize] = &[1, 7, 63, 341, 65, 2, 1021, 127];

fn noise(samples: usize, seed: u64) -> Vec<f32> {
    let mut rng = Pcg32::seed_from_u64(seed);
    (0..samples).map(|_| rng.random_range(-1.0..1.0)).collect()
}

/// Every tap counts alike, and the output is too quiet to wake the limiter.
fn random_fir(config: &Config, taps: usize, seed: u64) -> Filter {
    let mut fir = Fir::zeros(config.sources, config.channels, taps);
    let scale = 0.2 / ((taps * config.channels) as f32).sqrt();
    for entry in 0..config.sources * config.channels {
        let response = noise(taps, 1000 * seed + entry as u64).into_iter().map(|tap| tap * scale).collect::<Vec<_>>();
        fir.response_mut(entry / config.channels, entry % config.channels).copy_from_slice(&response);
    }
    Filter::Fir(fir)
}

/// A random FIR, and a Wiener stage that knows of a talker per track.
fn two_stages(config: &Config, taps: usize, seed: u64) -> Filter {
    let Filter::Fir(fir) = random_fir(config, taps, seed) else { unreachable!() };
    let spatial = Spatial::example(config.channels, config.sources, config.sources, config.rate);
    Filter::TwoStage(TwoStage { fir, fir_delay_frames: config.fir_delay_frames(), spatial })
}

/// Runs `input` through the first filter, and offers each of the others at its frame.
fn run(config: &Config, input: &[f32], blocks: &[usize], filters: &[(usize, &Filter)]) -> Vec<f32> {
    let layout = Layout::new(config);
    let mut unmixer = Unmixer::new(&layout, layout.prepare(filters[0].1).unwrap(), config.duck);
    let frames = input.len() / config.channels;
    let mut output = vec![f32::NAN; frames * config.sources];
    let (mut at, mut blocks, mut offers) = (0, blocks.iter().cycle(), filters[1..].iter().peekable());
    while at < frames {
        if let Some((_, filter)) = offers.next_if(|offer| offer.0 == at) {
            unmixer.offer(layout.prepare(filter).unwrap());
        }
        let end = (at + blocks.next().unwrap()).min(offers.peek().map_or(frames, |offer| offer.0));
        unmixer.process(&input[at * config.channels..end * config.channels], &mut output[at * config.sources..]);
        at = end;
    }
    output
}

/// Asserts that every 37th frame from `start` on is what the definition of the filter gives.
#[track_caller]
fn assert_is_direct_convolution(config: &Config, filter: &Filter, input: &[f32], output: &[f32], start: usize) {
    let fir = SavedFilter::new(config, filter.clone()).impulse_responses();
    for frame in (start..output.len() / config.sources).step_by(37) {
        for source in 0..config.sources {
            let share = |channel: usize| {
                let past = input[..(frame + 1) * config.channels].rchunks_exact(config.channels);
                fir.response(source, channel).iter().zip(past).map(|(tap, x)| f64::from(tap * x[channel])).sum::<f64>()
            };
            let (found, expected) =
                (output[frame * config.sources + source], (0..config.channels).map(share).sum::<f64>());
            assert!((f64::from(found) - expected).abs() < 1e-6, "frame {frame}: {found} is not {expected}");
        }
    }
}

#[test]
fn firs_of_any_length_match_direct_convolution_at_odd_block_sizes() {
    let shapes = [(2, 2, 8_000), (3, 2, 16_000), (2, 1, 44_100), (2, 2, 48_000), (2, 1, 192_000), (16, 16, 48_000)];
    for (channels, sources, rate) in shapes {
        let config = Config { sources, ..Config::new(channels, rate) };
        for taps in [1, 128, 129, 513, 2049, max_fir_taps(&config).min(50_000)] {
            let (filter, input) = (random_fir(&config, taps, 1), noise((taps + 3000) * channels, 2));
            let output = run(&config, &input, ODD_BLOCKS, &[(0, &filter)]);
            assert_is_direct_convolution(&config, &filter, &input, &output, taps.saturating_sub(5000));
        }
    }
}

#[test]
fn a_new_filter_is_soon_in_full_use_with_the_whole_history() {
    for rate in [8_000, 16_000, 48_000] {
        let config = Config::new(2, rate);
        let (offered, input) = (rate as usize * 5 / 4 + 1, noise(3 * rate as usize, 3));
        let gains = Filter::Gains(DMatrix::from_row_slice(2, 2, &[0.5, -0.3, 0.2, 0.7]));
        let filters = [gains, random_fir(&config, 300, 1), random_fir(&config, max_fir_taps(&config), 2)];
        for (old, new) in [(0, 2), (1, 2), (2, 1), (2, 0)].map(|(old, new)| (&filters[old], &filters[new])) {
            // The voice that the new filter gets has held another before.
            let output = run(&config, &input, ODD_BLOCKS, &[(0, &filters[2]), (100, old), (offered, new)]);
            // After gains the history's spectra have to be worked out first.
            let ms = if old.taps() == 0 { 130 } else { 100 };
            assert_is_direct_convolution(&config, new, &input, &output, offered + ms * rate as usize / 1000);
        }
    }
}

#[test]
fn the_output_does_not_depend_on_the_block_size_to_the_last_bit() {
    let config = Config { duck: true, ..Config::new(3, 48_000) };
    let (long, short, input) = (random_fir(&config, 20_000, 1), random_fir(&config, 700, 2), noise(3 * 30_000, 4));
    let loud = Filter::Gains(DMatrix::repeat(3, 3, 5.0));
    let both = two_stages(&config, 3000, 3);
    let filters = [(0, &loud), (777, &long), (900, &short), (9_001, &loud), (12_345, &long), (18_001, &both)];
    let whole = run(&config, &input, &[30_000], &filters);
    for blocks in [ODD_BLOCKS, &[1], &[64], &[480]] {
        assert!(run(&config, &input, blocks, &filters) == whole, "blocks of {blocks:?}");
    }
}

#[test]
fn no_change_of_filter_clicks() {
    let (config, step) = (Config::new(2, 48_000), 0.01);
    let tone: Vec<f32> = (0..2 * 120_000).map(|i| (f64::from(i / 2) * step).sin() as f32).collect();
    let echo = |tap: usize, gain: f32| {
        let mut fir = Fir::zeros(2, 2, tap + 1);
        (fir.response_mut(0, 0)[tap], fir.response_mut(1, 0)[tap / 2]) = (gain, -gain);
        Filter::Fir(fir)
    };
    let filters = [
        Filter::pass_through(2, 2),
        echo(40_000, -1.0),
        Filter::Gains(-DMatrix::identity(2, 2)),
        echo(5, 1.0),
        echo(900, 1.0),
    ];
    // Some come in the middle of the last one's crossfade.
    let times = [0, 50_000, 55_000, 55_500, 60_000, 61_500, 62_900, 70_000, 80_001, 90_000];
    let offers: Vec<_> = times.into_iter().zip(filters.iter().cycle()).collect();
    let output = run(&config, &tone, ODD_BLOCKS, &offers);
    // A step shows in the second difference, which for the tone alone is step².
    let roughness = output[2 * 45_000..].windows(5).map(|x| (x[0] - 2.0 * x[2] + x[4]).abs()).fold(0.0, f32::max);
    assert!(f64::from(roughness) < 2.0 * step * step, "{roughness}");
    assert_is_direct_convolution(&config, &filters[4], &tone, &output, 100_000);
}

#[test]
fn input_that_is_not_finite_is_as_silence() {
    let config = Config::new(2, 16_000);
    let (filter, mut silenced) = (random_fir(&config, 4000, 1), noise(2 * 8000, 5));
    let mut broken = silenced.clone();
    for (at, value) in [(100, f32::NAN), (2001, f32::INFINITY), (2002, f32::MIN), (3000, 1e-42)] {
        (broken[at], silenced[at]) = (value, 0.0);
    }
    assert!(run(&config, &broken, &[256], &[(0, &filter)]) == run(&config, &silenced, &[256], &[(0, &filter)]));
    assert!(run(&config, &[0.0; 16_000], &[256], &[(0, &filter)]).iter().all(|&sample| sample == 0.0));
}

#[test]
fn an_unplugged_microphone_cannot_make_a_correct_filter_loud() {
    // The microphones hear nearly the same, so the filter that cancels them has large gains.
    let filter = Filter::Gains(DMatrix::from_row_slice(2, 2, &[10.0, -9.0, -9.0, 10.0]));
    let frame = |(n, x): (usize, f32)| [x, if (8000..16_000).contains(&n) { 0.0 } else { x }];
    let (config, input) =
        (Config::new(2, 8000), noise(32_000, 6).into_iter().enumerate().flat_map(frame).collect::<Vec<_>>());
    let output = run(&config, &input, ODD_BLOCKS, &[(0, &filter)]);
    assert!(output.iter().all(|sample| sample.abs() < 2.0));
    assert_is_direct_convolution(&config, &filter, &input, &output, 24_000);
}

#[test]
fn every_filter_but_three_is_handed_back() {
    let config = Config::new(2, 16_000);
    let layout = Layout::new(&config);
    let filters: Vec<_> = (0..20).map(|seed| layout.prepare(&random_fir(&config, 2000, seed)).unwrap()).collect();
    let mut unmixer = Unmixer::new(&layout, filters[0].clone(), false);
    let mut handed_back = Vec::new();
    for filter in &filters[1..] {
        handed_back.extend(unmixer.offer(filter.clone()));
        unmixer.process(&[0.0; 2 * 700], &mut [0.0; 2 * 700]);
    }
    assert!(filters.iter().all(|filter| Arc::strong_count(filter) == 2), "the unmixer dropped one itself");
    assert_eq!(handed_back.len(), filters.len() - 3);
}

#[test]
fn filters_that_do_not_fit_are_refused() {
    let config = Config::new(2, 8000);
    let refusal = |filter| Layout::new(&config).prepare(&filter).err();
    assert_eq!(refusal(Filter::pass_through(2, 3)), Some(FilterError::Shape { found: [2, 3], expected: [2, 2] }));
    assert_eq!(refusal(Filter::Fir(Fir::zeros(2, 2, 8193))), Some(FilterError::TooLong { taps: 8193, max_taps: 8192 }));
    assert_eq!(refusal(two_stages(&Config { latency_ms: 20.0, ..config.clone() }, 99, 1)), Some(FilterError::Latency));
    assert_eq!(refusal(Filter::Gains(DMatrix::repeat(2, 2, f32::NAN))), Some(FilterError::NotFinite));
}

#[test]
fn after_a_reset_the_last_filter_sounds_as_it_would_from_the_start() {
    let config = Config { duck: true, ..Config::new(2, 16_000) };
    let (layout, input) = (Layout::new(&config), noise(2 * 9000, 7));
    let filters = [Filter::pass_through(2, 2), random_fir(&config, 5000, 1), two_stages(&config, 5000, 2)];
    // The reset finds the new filter waiting, warming up, fading in and in use.
    for frames in [0, 1, 300, 700, 1100, 1500, 9000] {
        for (old, new) in [(0, 2), (2, 1), (1, 0), (2, 2)].map(|(old, new)| (&filters[old], &filters[new])) {
            let (mut unmixer, mut output) = (Unmixer::new(&layout, layout.prepare(old).unwrap(), true), input.clone());
            unmixer.process(&input[2..], &mut output);
            unmixer.offer(layout.prepare(new).unwrap());
            unmixer.process(&input[..2 * frames], &mut output);
            unmixer.reset();
            unmixer.process(&input, &mut output);
            assert!(output == run(&config, &input, &[9000], &[(0, new)]), "after {frames} frames");
        }
    }
}

#[test]
fn a_crossfade_between_gains_and_a_plain_fir_keeps_the_level() {
    for latency_ms in [10.0, 128.0] {
        let config = Config { latency_ms, ..Config::new(2, 16_000) };
        let (gains, input) = (Filter::pass_through(2, 2), noise(2 * 24_000, 8));
        let fir = Filter::Fir(SavedFilter::new(&config, gains.clone()).impulse_responses());
        let output = run(&config, &input, ODD_BLOCKS, &[(0, &gains), (4000, &fir), (14_000, &gains)]);
        assert_is_direct_convolution(&config, &gains, &input, &output, 0);
    }
}

#[test]
fn tracks_beyond_the_microphones_are_silent_until_something_is_learnt() {
    let (config, input) = (Config { sources: 3, ..Config::new(2, 16_000) }, noise(2 * 1000, 9));
    let output = run(&config, &input, ODD_BLOCKS, &[(0, &Filter::pass_through(3, 2))]);
    assert!(output[3 * 160..].chunks(3).zip(input.chunks(2)).all(|(y, x)| y == [x[0], x[1], 0.0]));
}
