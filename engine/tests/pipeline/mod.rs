//! The lockstep stream and the threaded pipeline, mostly with learners that follow a script.

mod cleaning;
mod commands;
mod hosted;
mod lockstep;
mod real_time;
mod saved;

use std::{
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    thread,
    time::{Duration, Instant},
};

use unbraid::{
    Config, Filter, Fir, Pipeline, Setup,
    learn::{Learner, State},
    measure::Scene,
    nalgebra::DMatrix,
};

use crate::support::{at_a_table, on_a_desk, voices};

#[global_allocator]
static ALLOCATOR: assert_no_alloc::AllocDisabler = assert_no_alloc::AllocDisabler;

const RATE: usize = 16_000;
/// The frames in a scripted learner's block.
const BLOCK: usize = 400;

fn stereo() -> Config {
    Config::new(2, RATE as u32)
}

/// What a scripted learner has been told.
#[derive(Default)]
struct Told {
    blocks: AtomicUsize,
    skips: AtomicUsize,
    relearns: AtomicUsize,
}

struct Scripted<F>(F, Arc<Told>);

impl<F: FnMut(usize) -> Option<Filter> + Send> Learner for Scripted<F> {
    fn block_frames(&self) -> usize {
        BLOCK
    }
    fn learn(&mut self, block: &[f32]) -> Option<Filter> {
        assert!(block.iter().all(|sample| sample.is_finite()));
        (self.0)(self.1.blocks.fetch_add(1, SeqCst))
    }
    fn skip(&mut self) {
        self.1.skips.fetch_add(1, SeqCst);
    }
    fn start_from(&mut self, _: &Filter) {}
    fn relearn(&mut self) {
        self.1.relearns.fetch_add(1, SeqCst);
    }
    fn state(&self) -> State {
        State::default()
    }
}

/// A setup whose learner answers each block, by its number, as `script` says.
fn scripted(script: impl FnMut(usize) -> Option<Filter> + Send + 'static) -> (Setup, Arc<Told>) {
    let told = Arc::new(Told::default());
    (Setup { learner: Some(Box::new(Scripted(script, told.clone()))), ..Setup::default() }, told)
}

fn gains(entries: [f32; 4]) -> Filter {
    Filter::Gains(DMatrix::from_row_slice(2, 2, &entries))
}

/// Passes each microphone to its own output after `delay` frames, with a faint echo in the last of `taps`.
fn echoing(delay: usize, taps: usize) -> Filter {
    let mut fir = Fir::zeros(2, 2, taps);
    for source in 0..2 {
        fir.response_mut(source, 1 - source)[taps - 1] = 0.1;
        fir.response_mut(source, source)[delay] = 1.0;
    }
    Filter::Fir(fir)
}

fn panned(seconds: usize) -> Scene {
    on_a_desk(&voices(2, RATE, seconds), RATE).with_noise(-80.0, 0)
}

/// Plays stereo frames through both ends, as one duplex callback of 100 frames would.
fn play(pipeline: &mut Pipeline, input: &[f32]) -> Vec<f32> {
    let mut output = vec![f32::NAN; input.len()];
    for (input, output) in input.chunks(200).zip(output.chunks_mut(200)) {
        pipeline.input.push(input);
        pipeline.output.process(output);
    }
    output
}

/// Waits for another thread. The deadline only keeps a failure from hanging.
#[track_caller]
fn wait_until(mut done: impl FnMut() -> bool) {
    let began = Instant::now();
    while !done() {
        assert!(began.elapsed() < Duration::from_secs(60), "it never happened");
        thread::sleep(Duration::from_millis(1));
    }
}
