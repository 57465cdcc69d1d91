//! What recorders, editors and other programs write.

use std::fs;

use unbraid::{Config, Filter, RATES, SavedFilter, measure::si_sdr};

use super::*;
use crate::support::{floats, root};

/// Makes `pass.unbraid`, with which a run gives its input as it was decoded.
pub fn save_pass_through(folder: &Folder, channels: usize, rate: u32) {
    let filter = SavedFilter::new(&Config::new(channels, rate), Filter::pass_through(channels, channels));
    filter.save(&folder.path("pass.unbraid")).unwrap();
}

pub const DECODED: &str = "--filter pass.unbraid --freeze -o - --format f32le";

/// A folder with `16.wav`, and its samples.
pub fn with_16_bits() -> (Folder, Vec<f32>) {
    let folder = with_input();
    folder.shell("sox -D in.wav -b 16 16.wav").ok();
    save_pass_through(&folder, 2, 16_000);
    let samples = folder.read("16.wav").samples;
    (folder, samples)
}

#[test]
#[ignore = "needs sox and ffmpeg"]
fn lossless_files_give_the_same_samples_and_lossy_ones_stay_aligned() {
    let (folder, wanted) = with_16_bits();
    let lossless = [
        "-c:a pcm_s24le 24.wav",
        "-c:a pcm_s32le 32.wav",
        "-c:a pcm_f64le 64.wav",
        "-rf64 always rf64.wav",
        "-write_bext 1 -metadata title=Take bwf.wav",
        "a.flac",
        "a.aiff",
        "a.caf",
        "a.w64",
        "-c:a alac alac.m4a",
    ];
    let lossy = [
        "-c:a pcm_u8 8.wav",
        "-c:a pcm_alaw a.wav",
        "-c:a pcm_mulaw mu.wav",
        "-q:a 8 a.ogg",
        "-b:a 128k a.mp3",
        "-b:a 128k aac.m4a",
    ];
    folder.shell(&format!("ffmpeg -v error -i 16.wav {} {}", lossless.join(" "), lossy.join(" "))).ok();
    for (command, options) in COMMANDS.into_iter().flat_map(|c| lossless.iter().chain(&lossy).map(move |o| (c, o))) {
        let name = options.rsplit(' ').next().unwrap();
        let run = folder.run(&format!("{command} {name} {DECODED}")).ok();
        let found = floats(&run.stdout);
        assert!(!run.stderr.contains("warning"), "{}", run.stderr);
        assert_eq!(found.len(), wanted.len(), "{command} {name}");
        assert!(
            if lossy.contains(options) { si_sdr(&wanted, &found) > 15.0 } else { found == wanted },
            "{command} {name}"
        );
    }
}

#[test]
#[ignore = "needs sox, ffmpeg and arecord"]
fn pipes_from_and_to_other_programs_lose_nothing() {
    let (folder, wanted) = with_16_bits();
    folder.shell("sox 16.wav 16.raw").ok();
    fs::write(folder.path("alsa.conf"), crate::docs::microphone_playing("16.raw")).unwrap();
    let arecord = "ALSA_CONFIG_PATH=$PWD/alsa.conf arecord -q -f S16_LE -r 16000 -c 2";
    for (source, options) in [
        ("ffmpeg -v error -i 16.wav -f wav -".into(), ""),
        ("cat 16.raw | sox -t s16 -r 16000 -c 2 - -t wav -".into(), ""),
        (format!("{arecord} -d 4"), ""),
        (format!("{arecord} -d 4 -t raw"), "--raw s16le:16000:2"),
    ] {
        for command in COMMANDS {
            let run = folder.shell(&format!("{source} | unbraid {command} - {options} {DECODED}")).ok();
            assert!(floats(&run.stdout) == wanted && !run.stderr.contains("warning"), "{source}: {}", run.stderr);
        }
    }
    for sink in ["ffmpeg -v error -i - -f f32le -", "sox -t wav - -t f32 -"] {
        let run = folder.shell(&format!("unbraid stream 16.wav --filter pass.unbraid --freeze -o - | {sink}")).ok();
        assert!(floats(&run.stdout) == wanted, "{sink}");
    }
    for name in ["out.wav", "out.flac", "out.caf", "out.wav --force --format s24le"] {
        folder.run(&format!("stream 16.wav --filter pass.unbraid --freeze -o {name}")).ok();
        let run = folder.shell(&format!("ffmpeg -v error -i {} -f f32le -", name.split(' ').next().unwrap())).ok();
        assert!(floats(&run.stdout) == wanted, "{name}");
    }
}

#[test]
#[ignore = "needs ../shared and Python"]
fn files_from_real_recorders_decode_as_libsndfile_gives_them() {
    let folder = Folder::new();
    let script = "import json, soundfile
found = []
for index, path in enumerate(sorted(p for p in DATA.glob('formats/*/*') if p.suffix.lower() == '.wav')):
    samples, rate = soundfile.read(path, dtype='float32', always_2d=True)
    samples.tofile(f'{index}.raw')
    found.append([str(path.relative_to(DATA)), samples.shape[1], rate, len(samples)])
print(json.dumps(found))";
    let files: Vec<(String, usize, u32, usize)> = serde_json::from_value(folder.python(script).json()).unwrap();
    assert!(files.len() > 40);
    for (index, (name, channels, rate, frames)) in files.into_iter().enumerate() {
        fs::copy(root().join("../shared/data").join(&name), folder.path("in.wav")).unwrap();
        // A mono file is given twice.
        let (inputs, copies) = if channels == 1 { ("in.wav in.wav", 2) } else { ("in.wav", 1) };
        if !RATES.contains(&rate) || frames == 0 {
            folder.run(&format!("stream {inputs} -o -")).fails(1, if frames == 0 { "no audio" } else { "sample rate" });
            continue;
        }
        save_pass_through(&folder, channels * copies, rate);
        let found = floats(&folder.run(&format!("stream {inputs} {DECODED}")).ok().stdout);
        let wanted = match name.ends_with("pcmwaveformat-24bit-4byte-48kHz-stereo.wav") {
            // libsndfile takes this one's samples of 4 bytes for samples of 3.
            true => [-96.0, 23_052.0, 8_388_607.0, -8_360_672.0].map(|x| x / 8_388_608.0).into(),
            false => floats(&folder.bytes(&format!("{index}.raw"))),
        };
        assert!(found.into_iter().step_by(copies).eq(wanted), "{name}");
    }
}
