use super::*;
use crate::measure::{Room, Scene, si_sdr, speech_like};

const RATE: u32 = 8000;

/// Two talkers at three microphones, and perfect tracks of the first at the third microphone and the second at the first.
fn separated() -> (Scene, Vec<f32>) {
    let voices = [1, 2].map(|seed| speech_like(seed, RATE, 20 * RATE as usize));
    let scene = Scene::convolved(&voices, &Room::around_a_table(2, 3).responses(RATE), RATE);
    let tracks =
        (0..scene.frames()).flat_map(|frame| [scene.images[0][3 * frame + 2], scene.images[1][3 * frame]]).collect();
    (scene, tracks)
}

fn bleed(amount_db: Option<f64>) -> Bleed {
    Bleed::new(&Config { sources: 2, ..Config::new(3, RATE) }, amount_db)
}

fn channel(interleaved: &[f32], channels: usize, index: usize) -> Vec<f32> {
    interleaved[index..].iter().step_by(channels).copied().collect()
}

#[test]
fn each_tracks_microphone_and_its_bleed_there_are_found_and_no_sample_changes() {
    let ((scene, tracks), mut bleed) = (separated(), bleed(None));
    let mut passed = tracks.clone();
    bleed.process(&scene.mixture, &mut passed);
    assert!(passed == tracks);
    for (index, (found, microphone)) in bleed.tracks().into_iter().zip([2, 0]).enumerate() {
        let truth = -si_sdr(&channel(&tracks, 2, index), &channel(&scene.mixture, 3, microphone));
        assert!(
            found.microphone == microphone && (found.levels.unwrap().before_db - truth).abs() < 0.5,
            "{found:?}, {truth}"
        );
    }
}

#[test]
fn an_amount_leaves_that_much_whatever_the_blocks_and_however_late_the_sources_come() {
    let (scene, tracks) = separated();
    let (mut at_once, mut in_blocks, mut late) = (tracks.clone(), tracks.clone(), bleed(Some(10.0)));
    bleed(Some(10.0)).process(&scene.mixture, &mut at_once);
    let mut microphones = scene.mixture.chunks(3 * 500);
    in_blocks.chunks_mut(2 * 333).for_each(|block| late.process(microphones.next().unwrap_or(&[]), block));
    assert!(at_once == in_blocks);
    let clean = channel(&tracks, 2, 0);
    let gain = si_sdr(&clean, &channel(&at_once, 2, 0)) - si_sdr(&clean, &channel(&scene.mixture, 3, 2));
    assert!((gain - 10.0).abs() < 0.5, "{gain}");
}

#[test]
fn a_harmed_stretch_shows_on_its_own_track_and_at_its_time() {
    let ((scene, mut tracks), mut bleed) = (separated(), bleed(None));
    tracks[2 * 10 * RATE as usize..2 * 14 * RATE as usize].iter_mut().step_by(2).for_each(|sample| *sample *= 0.5);
    bleed.process(&scene.mixture, &mut tracks);
    let [harmed, spared] = [0, 1].map(|track| {
        // Until the first word has shown each track's microphone, it is compared with another.
        let over_time = bleed.tracks().remove(track).over_time.split_off(2);
        let worst = |inside| {
            over_time
                .iter()
                .filter(|point| (9.5..14.5).contains(&point.0) == inside)
                .map(|point| point.1.after_db)
                .fold(f64::MIN, f64::max)
        };
        worst(true) - worst(false)
    });
    assert!(harmed > 6.0 && spared < 3.0, "{harmed} and {spared} dB");
}

#[test]
fn a_microphone_passed_through_and_a_silent_track_have_no_levels() {
    let (scene, mut bleed) = (separated().0, bleed(None));
    bleed.process(&scene.mixture, &mut scene.mixture.chunks(3).flat_map(|frame| [frame[0], 0.0]).collect::<Vec<_>>());
    let found: Vec<_> = bleed.tracks().iter().map(|track| (track.has_voice, track.levels)).collect();
    assert_eq!(found, [(true, None), (false, None)]);
}

#[test]
fn a_callback_gets_the_same_amount_and_fades_to_the_microphones() {
    let ((scene, tracks), config) = (separated(), Config { sources: 2, ..Config::new(3, RATE) });
    let (delay, half, mut aligned) = (config.delay_frames(), scene.frames() / 2, tracks.clone());
    bleed(Some(10.0)).process(&scene.mixture, &mut aligned);

    let (mut amount, mut late) = (Amount::new(&config), [vec![0.0; 2 * delay], tracks].concat());
    amount.set(Some(10.0), false);
    amount.process(&scene.mixture[..3 * half], &mut late[..2 * half]);
    amount.set(Some(10.0), true);
    amount.process(&scene.mixture[3 * half..], &mut late[2 * half..]);

    let (given, limited) = (channel(&late[2 * delay..], 2, 1), channel(&aligned, 2, 1));
    let (raw, turn, end) = (channel(&scene.mixture, 3, 1), half - delay, scene.frames() - delay);
    assert!(given[..turn] == limited[..turn] && given[turn + 200..end] == raw[turn + 200..end]);
    assert!((given[turn] - limited[turn]).abs() <= 0.01 * (raw[turn] - limited[turn]).abs());
}
