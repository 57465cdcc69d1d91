use unbraid::{LoadError, Method, MismatchError, SavedFilter, Stream};

use super::*;

/// Files as the first release wrote them. They must never be changed.
const GAINS_V1: &[u8] = include_bytes!("../fixtures/gains-v1.unbraid");
const FIR_V1: &[u8] = include_bytes!("../fixtures/fir-v1.unbraid");

#[test]
fn version_1_files_open_and_are_written_byte_for_byte() {
    let filter = Filter::Gains(DMatrix::from_row_slice(2, 3, &[1.0, -0.5, 0.25, -0.75, 1.5, 0.125]));
    let gains = SavedFilter { filter, rate: 48_000, delay_frames: 480 };
    let fir = SavedFilter { filter: echoing(32, 100), rate: 16_000, delay_frames: 32 };
    for (saved, bytes) in [(gains, GAINS_V1), (fir, FIR_V1)] {
        assert_eq!(SavedFilter::read(bytes).unwrap(), saved);
        assert_eq!(saved.to_bytes(), bytes);
    }
}

#[test]
fn a_version_1_fir_sounds_as_its_taps_say_and_keeps_the_run_linear() {
    let saved = SavedFilter::read(FIR_V1).unwrap();
    assert!(saved.adopt(&stereo()).unwrap().linear);
    for (filter, delay) in [(saved.filter, 32), (echoing(160, 300), 160)] {
        let (config, taps) = (Config { latency_ms: delay as f64 / 16.0, ..stereo() }, filter.taps());
        let mut stream = Stream::with(&config, Setup { filter: Some(filter), ..Setup::default() }).unwrap();
        let [mut impulse, mut output, mut wanted] = [(); 3].map(|()| vec![0.0; 2 * 400]);
        (impulse[0], wanted[2 * delay], wanted[2 * taps - 1]) = (1.0, 1.0, 0.1);
        stream.process(&impulse, &mut output);
        assert!(stream.config().linear && output.iter().zip(wanted).all(|(a, b)| (a - b).abs() < 1e-6));
    }
}

#[test]
fn every_flipped_bit_and_every_cut_is_refused() {
    for at in 0..FIR_V1.len() {
        assert!(SavedFilter::read(&FIR_V1[..at]).is_err(), "cut at {at}");
        for bit in 0..8 {
            let mut bytes = FIR_V1.to_vec();
            bytes[at] ^= 1 << bit;
            assert!(SavedFilter::read(&bytes[..]).is_err(), "bit {bit} of byte {at}");
        }
    }
}

#[test]
fn each_refusal_gives_its_reason() {
    let with_word = |at: usize, word: u32| {
        let bytes = [&FIR_V1[..at], &word.to_le_bytes(), &FIR_V1[at + 4..]].concat();
        SavedFilter::read(&bytes[..]).unwrap_err()
    };
    assert!(matches!(with_word(0, 0), LoadError::NotAFilter));
    assert!(matches!(with_word(8, 4), LoadError::Version(4)));
    assert!(with_word(28, u32::MAX).to_string().contains("impossible sizes"));
    assert!(with_word(28, 99).to_string().contains("length"));
    assert!(with_word(40, 1).to_string().contains("checksum"));
    let not_finite = SavedFilter::new(&stereo(), gains([f32::NAN; 4])).to_bytes();
    assert!(SavedFilter::read(&not_finite[..]).unwrap_err().to_string().contains("not finite"));

    let adopt = |config| SavedFilter::read(FIR_V1).unwrap().adopt(&config).unwrap_err();
    assert_eq!(adopt(Config::new(3, 16_000)), MismatchError::Channels { saved: 2, input: 3 });
    assert_eq!(adopt(Config::new(2, 8_000)), MismatchError::Rate { saved: 16_000, input: 8_000 });
    let method = Method::NaturalGradient;
    assert_eq!(adopt(Config { method, ..stereo() }), MismatchError::Method(method));
}

#[test]
fn loading_adopts_the_delay_to_the_frame() {
    for (rate, delay_frames) in [(44_100, 88), (44_100, 5644), (11_025, 1), (192_000, 24_576), (8_000, 0)] {
        let saved = SavedFilter { filter: Filter::pass_through(1, 2), rate, delay_frames };
        let config = SavedFilter::read(&saved.to_bytes()[..]).unwrap().adopt(&Config::new(2, rate)).unwrap();
        assert_eq!((config.validate(), config.delay_frames(), config.sources), (Ok(()), delay_frames, 1));
    }
}

#[test]
fn saving_replaces_a_file_whole_and_leaves_nothing_else() {
    let folder = tempfile::tempdir().unwrap();
    let (path, saved) = (folder.path().join("room.unbraid"), SavedFilter::read(FIR_V1).unwrap());
    std::fs::write(&path, [0; 10_000]).unwrap();
    saved.save(&path).unwrap();
    assert!(saved.save(folder.path()).is_err());
    assert_eq!((SavedFilter::load(&path).unwrap(), folder.path().read_dir().unwrap().count()), (saved, 1));
}
