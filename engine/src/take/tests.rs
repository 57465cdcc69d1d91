use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::*;
use crate::{
    config::Method,
    measure::{si_sdr, speech_like},
    offline::{Interleaved, Sink},
};

const RATE: u32 = 8000;

/// Two voices through a mixer, and the first of them.
fn panned() -> (Vec<f32>, Vec<f32>) {
    let [a, b] = [1, 2].map(|seed| speech_like(seed, RATE, 6 * RATE as usize));
    (a.iter().zip(&b).flat_map(|(a, b)| [a + 0.4 * b, b + 0.3 * a]).collect(), a)
}

fn input(samples: &[f32], channels: usize) -> Input<'_> {
    Input::new("a device", Interleaved { samples, channels }, channels, RATE)
}

fn separate(samples: &[f32], options: &Options) -> Result<(Vec<f32>, Outcome), TakeError> {
    let (config, mut sources) = (Config { method: Method::FastIca, ..Config::new(2, RATE) }, Vec::new());
    let outcome = Take::new(vec![input(samples, 2)], &[])?.separate(&config, options, &mut sources)?;
    Ok((sources, outcome))
}

#[test]
fn a_repeated_channel_counts_once_unless_it_is_picked() {
    let (stereo, doubled) = (panned().0, [0.5; 16]);
    let picked = |channels: &[usize]| {
        let take = Take::new(vec![input(&doubled, 2), input(&stereo, 2)], channels).ok()?;
        Some(take.microphones().iter().map(|microphone| (microphone.input, microphone.channel)).collect::<Vec<_>>())
    };
    assert_eq!(picked(&[]), Some(vec![(0, 0), (1, 0), (1, 1)]));
    assert_eq!(picked(&[3, 1]), Some(vec![(1, 1), (0, 1)]));
    assert_eq!([picked(&[0, 4]), picked(&[2, 2])], [None, None]);
}

#[test]
fn a_saved_filter_gives_its_order_to_the_tracks() {
    let (mixture, first) = panned();
    let filter = separate(&mixture, &Options { wants_filter: true, ..Options::default() }).unwrap().1.summary.filter;
    for frozen in [false, true] {
        let filter = filter.as_ref().map(|filter| filter.reordered(&[1, 0]));
        let (sources, _) = separate(&mixture, &Options { filter, frozen, ..Options::default() }).unwrap();
        assert!(si_sdr(&first, &sources[1..].iter().step_by(2).copied().collect::<Vec<_>>()) > 25.0);
    }
}

#[test]
fn a_run_stops_at_the_first_refusal_to_proceed() {
    let asked = AtomicUsize::new(0);
    let proceed = || if asked.fetch_add(1, Relaxed) < 3 { Ok(()) } else { Err(io::Error::other("enough")) };
    let error = separate(&panned().0, &Options { proceed: Some(&proceed), ..Options::default() }).unwrap_err();
    assert_eq!(error.to_string(), "enough");
}

#[test]
fn settings_for_another_input_are_refused() {
    let mixture = panned().0;
    let take = Take::new(vec![input(&mixture, 2)], &[]).unwrap();
    let result = take.separate(&Config::new(3, RATE), &Options::default(), &mut Vec::new());
    assert!(matches!(result, Err(TakeError::Shape { channels: 2, rate: RATE })));
}

#[test]
fn a_working_copy_gives_back_any_part_of_what_it_was_given() {
    let (samples, mut spool) = (panned().0, Options::default().spool(2).unwrap());
    for piece in samples.chunks(2 * 9000) {
        spool.write(piece).unwrap();
        spool.read(0, &mut [0.0; 2]).unwrap();
    }
    let mut read = vec![0.0; samples.len() - 2 * 7];
    spool.read(7, &mut read).unwrap();
    assert!(read == samples[2 * 7..] && spool.frames() == samples.len() / 2);
}
