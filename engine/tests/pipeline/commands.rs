use unbraid::{Command, Model, start_with};

use super::*;

/// A run on steady microphones. Its filter makes the sources 0.2 and −0.1.
struct Steady {
    pipeline: Pipeline,
    last: Vec<f32>,
}

impl Steady {
    const MICROPHONES: [f32; 2] = [0.4, 0.1];

    fn new(setup: Setup) -> Self {
        let setup = Setup { filter: Some(gains([0.5, 0.0, 0.0, -1.0])), ..setup };
        let mut pipeline = start_with(&stereo(), setup).unwrap();
        let last = play(&mut pipeline, &Self::MICROPHONES.repeat(BLOCK)).split_off(2 * BLOCK - 2);
        Self { pipeline, last }
    }

    /// What is heard 0.1 s after the command. The way there must be smooth.
    #[track_caller]
    fn after(&mut self, command: Command) -> &[f32] {
        self.pipeline.controller.send(command);
        self.last.extend(play(&mut self.pipeline, &Self::MICROPHONES.repeat(RATE / 10)));
        let step = self.last.windows(3).map(|x| (x[2] - x[0]).abs()).fold(0.0, f32::max);
        assert!(step < 0.003, "{command:?} makes a step of {step}");
        self.last.drain(..self.last.len() - 2);
        &self.last
    }
}

#[test]
fn solo_mute_and_bypass_glide_to_what_they_promise() {
    let mut run = Steady::new(scripted(|_| None).0);
    assert_eq!(run.after(Command::Solo(Some(1))), [-0.1, -0.1]);
    assert_eq!(run.after(Command::Bypass(true)), [0.1, 0.1]);
    assert_eq!(run.after(Command::Solo(None)), [0.4, 0.1]);
    assert_eq!(run.after(Command::Mute(0, true)), [0.0, 0.1]);
    let status = run.pipeline.controller.status();
    assert!(status.bypass && status.solo.is_none() && status.sources[0].muted && !status.sources[1].muted);
    assert_eq!(run.after(Command::Bypass(false)), [0.0, -0.1]);
    assert_eq!(run.after(Command::Mute(0, false)), [0.2, -0.1]);
    for nonsense in [Command::Solo(Some(2)), Command::Mute(99, true), Command::Swap(0, 2)] {
        assert_eq!(run.after(nonsense), [0.2, -0.1]);
    }
}

#[test]
fn a_swap_does_not_wait_for_the_learner_and_outlasts_its_next_filter() {
    let (answer, answers) = crossbeam_channel::unbounded();
    let mut run = Steady::new(scripted(move |_| answers.recv().ok()).0);
    assert_eq!(run.after(Command::Swap(0, 1)), [-0.1, 0.2]);
    answer.send(echoing(160, 300)).unwrap();
    wait_until(|| run.pipeline.controller.status().model == Model::Fir);
    let Filter::Fir(fir) = run.pipeline.controller.filter() else { panic!("it is not a FIR") };
    assert_eq!([fir.response(0, 1)[160], fir.response(1, 0)[160]], [1.0, 1.0]);
}

#[test]
fn a_freeze_holds_back_even_a_filter_under_way_until_relearning_ends_it() {
    let (answer, answers) = crossbeam_channel::bounded(0);
    let (setup, told) = scripted(move |_| answers.recv().ok());
    let mut run = Steady::new(setup);
    wait_until(|| told.blocks.load(SeqCst) == 1);
    run.pipeline.controller.send(Command::Freeze(true));
    answer.send(gains([1.0, 0.0, 0.0, 0.5])).unwrap();
    drop(answer);
    wait_until(|| run.pipeline.controller.status().worker_load > 0.0);
    assert_eq!(run.after(Command::Freeze(true)), [0.2, -0.1]);
    assert_eq!((run.pipeline.controller.status().frozen, told.blocks.load(SeqCst)), (true, 1));

    assert_eq!(run.after(Command::Relearn), [0.4, 0.05]);
    wait_until(|| told.relearns.load(SeqCst) == 1);
}

#[test]
fn stopping_waits_for_a_busy_learner_and_drops_it() {
    let (setup, told) = scripted(|_| {
        thread::sleep(Duration::from_millis(200));
        None
    });
    let mut pipeline = unbraid::start_with(&stereo(), setup).unwrap();
    pipeline.input.push(&[0.25; 2 * BLOCK]);
    thread::sleep(Duration::from_millis(50));
    pipeline.controller.stop();
    assert_eq!(Arc::strong_count(&told), 1);
}
