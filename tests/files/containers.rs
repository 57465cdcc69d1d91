//! What cameras, phones, browsers and call recorders save.

use std::fs;

use unbraid::measure::si_sdr;

use super::{formats::*, *};
use crate::support::{channel, floats, voices};

const PICTURE: &str = "-f lavfi -i color=s=32x32:d=1:r=5";
const TWO_TRACKS: &str = "-filter_complex '[0]pan=mono|c0=c0[a];[0]pan=mono|c0=c1[b]' -map '[a]' -map '[b]'";

/// A folder with `in.wav`: a second of so many voices at 48 kHz, in 16 bits.
fn with_voices(count: usize) -> (Folder, Vec<f32>) {
    let (folder, voices) = (Folder::new(), voices(count as u64, 48_000, 1.0));
    let samples: Vec<f32> =
        (0..48_000).flat_map(|n| voices.iter().map(move |v| (v[n] * 32_768.0).round() / 32_768.0)).collect();
    folder.write("in.wav", &samples, count, 48_000);
    save_pass_through(&folder, count, 48_000);
    (folder, samples)
}

/// Has ffmpeg make a file from `in.wav`, and returns its name, which is the last of the options.
fn convert<'a>(folder: &Folder, options: &'a str) -> &'a str {
    folder.shell(&format!("ffmpeg -v error -y -i in.wav {options}")).ok();
    options.rsplit(' ').next().unwrap()
}

#[track_caller]
fn decoded(folder: &Folder, name: &str) -> Vec<f32> {
    let run = folder.run(&format!("stream {name} {DECODED}")).ok();
    assert!(!run.stderr.contains("warning"), "{}", run.stderr);
    floats(&run.stdout)
}

#[test]
#[ignore = "needs ffmpeg"]
fn every_track_and_channel_comes_out_whole_in_its_order_and_at_its_time() {
    let pcm = ["s16le", "s16be", "s24le", "s24be", "s32be", "f32le", "f32be"]
        .map(|pcm| format!("{PICTURE} -c:a pcm_{pcm} a.mov"));
    let lossless = ["-c:a flac a.mkv", "-c:a pcm_s24le a.mkv", "-c:a flac -strict -2 a.mp4", "-c:a pcm_f32le a.caf"];
    let tracks =
        ["-c:a pcm_s24be a.mov", "-c:a flac a.mkv", "-c:a alac a.m4a"].map(|rest| format!("{TWO_TRACKS} {rest}"));
    let lossy = ["a.opus", "a.webm", "-c:a libopus a.mp4"].map(String::from);
    let stereo = [
        "-live 1 a.webm".into(),
        format!("{PICTURE} -b:a 256k -aac_pns 0 a.mp4"),
        format!("{TWO_TRACKS} -b:a 128k -aac_pns 0 a.mp4"),
        format!("{TWO_TRACKS} -q:a 8 a.ogg"),
    ];
    for (channels, is_exact, all) in [
        (2, true, [&pcm[..], &tracks].concat()),
        (4, true, [&pcm[2..4], &lossless.map(String::from)].concat()),
        (2, false, [&lossy[..], &stereo].concat()),
        (3, false, lossy.map(|options| format!("-af channelmap=channel_layout=3.0 {options}")).into()),
        (4, false, vec!["-q:a 8 a.ogg".into()]),
    ] {
        let (folder, wanted) = with_voices(channels);
        for options in all {
            let found = decoded(&folder, convert(&folder, &options));
            let is_near = |k| si_sdr(&channel(&wanted, channels, k), &channel(&found, channels, k)) > 10.0;
            assert!(
                (0..960 * channels).contains(&found.len().wrapping_sub(wanted.len())),
                "{options}: {}",
                found.len()
            );
            assert!(if is_exact { found == wanted } else { (0..channels).all(is_near) }, "{channels}: {options}");
        }
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn joined_files_and_those_without_a_length_are_read_to_their_end() {
    let (folder, wanted) = with_voices(2);
    for options in ["a.mp3", "-q:a 5 -write_xing 0 a.mp3", "a.ogg", "a.opus", "a.aac", "a.webm", "a.wav"] {
        let name = convert(&folder, options);
        fs::write(folder.path("joined"), folder.bytes(name).repeat(3)).unwrap();
        let (one, three) = (decoded(&folder, name), decoded(&folder, "joined"));
        assert!(
            one.len() >= wanted.len() && three.len() == 3 * one.len(),
            "{options}: {} and {}",
            one.len(),
            three.len()
        );
        assert!(si_sdr(&one, &three[2 * one.len()..]) > 15.0, "{options}");
        let piped = folder.pipe(&format!("stream - {DECODED}"), &folder.bytes(name)).ok();
        assert!(floats(&piped.stdout).starts_with(&one), "{options} on a pipe");
    }
    for (first, second) in
        [("a.mp3", "-ar 22050 b.mp3"), ("-write_xing 0 a.mp3", "-write_xing 0 -ac 1 b.mp3"), ("a.ogg", "-ac 1 b.ogg")]
    {
        fs::write(
            folder.path("joined"),
            [first, second].map(|options| folder.bytes(convert(&folder, options))).concat(),
        )
        .unwrap();
        folder.run("separate joined -o out.wav").fails(1, "its rate or its channels change").says("ffmpeg -i ./joined");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_track_that_starts_late_or_pauses_keeps_its_time() {
    let (folder, wanted) = with_voices(2);
    for name in ["a.mkv", "a.mov"] {
        convert(&folder, &format!("{PICTURE} -af asetpts=PTS+0.25/TB -c:a pcm_s16le {name}"));
        assert!(decoded(&folder, name) == [&[0.0; 24_000][..], &wanted].concat(), "{name}");
    }
    convert(&folder, "-af \"asetnsamples=480,asetpts='PTS+gte(T,0.5)/TB'\" -c:a pcm_s16le a.mkv");
    assert!(decoded(&folder, "a.mkv") == [&wanted[..48_000], &[0.0; 96_000], &wanted[48_000..]].concat());
}

#[test]
#[ignore = "needs ffmpeg"]
fn a_container_that_is_cut_short_or_damaged_says_so() {
    let (folder, wanted) = with_voices(2);
    for options in [
        "a.mp3",
        "-page_duration 50000 a.ogg",
        "a.webm",
        "a.aiff",
        "a.caf",
        "-movflags faststart a.m4a",
        "-movflags faststart -c:a pcm_s16le a.mov",
    ] {
        let bytes = folder.bytes(convert(&folder, options));
        fs::write(folder.path("cut"), &bytes[..bytes.len() * 3 / 4]).unwrap();
        let run = folder.run(&format!("stream cut {DECODED}")).ok().says("cut short");
        assert!((wanted.len() / 4..wanted.len()).contains(&floats(&run.stdout).len()), "{options}");
    }
    for options in ["a.flac", "-page_duration 200000 a.opus"] {
        let mut bytes = folder.bytes(convert(&folder, options));
        let middle = bytes.len() / 2;
        bytes[middle..][..16].fill(0xaa);
        fs::write(folder.path("damaged"), bytes).unwrap();
        let run = folder.run(&format!("stream damaged {DECODED}")).ok().says("warning: 'damaged'");
        assert_eq!(floats(&run.stdout).len(), wanted.len(), "{options}");
    }
}

#[test]
#[ignore = "needs ffmpeg"]
fn the_command_in_an_error_makes_a_file_that_opens() {
    for (channels, options) in
        [(4, "a.m4a"), (2, "-c:a ac3 a.mp4"), (2, "a.au"), (2, &format!("{TWO_TRACKS} -c:a:1 ac3 a.mkv"))]
    {
        let (folder, name) = (with_voices(channels).0, "-it's $(a) take:1");
        fs::rename(folder.path(convert(&folder, options)), folder.path(name)).unwrap();
        let run = crate::support::Run::from(folder.command("separate -o out.wav --").arg(name).output().unwrap());
        folder.shell(run.fails(1, "ffmpeg").stderr.split_once("convert it with: ").unwrap().1).ok();
        fs::rename(folder.path(&format!("{name}.mka")), folder.path("converted")).unwrap();
        assert!(decoded(&folder, "converted").len() >= 48_000 * channels, "{options}");
    }
}

#[test]
fn headerless_samples_are_never_taken_for_an_mp3() {
    let folder = with_input();
    folder.run("stream in.wav -o in.raw --format s16le").ok();
    folder.run("separate in.raw -o out.wav").fails(1, "headerless PCM needs --raw");
}

#[test]
fn a_wav_whose_size_is_that_of_an_earlier_moment_loses_nothing() {
    let folder = with_input();
    let mut bytes = folder.bytes("in.wav");
    let size = bytes.len() - 8 * 64_000 - 4;
    bytes[size..size + 4].copy_from_slice(&80_000u32.to_le_bytes());
    bytes[4..8].copy_from_slice(&(size as u32 - 4 + 80_000).to_le_bytes());
    fs::write(folder.path("stale.wav"), bytes).unwrap();
    let output = |input: &str| folder.run(&format!("stream {input} -o -")).ok().stdout;
    assert!(output("stale.wav") == output("in.wav"));
}
