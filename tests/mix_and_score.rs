//! `mix` and `score`.

use crate::support::{Folder, voices};

fn with_voices() -> (Folder, Vec<Vec<f32>>) {
    let (folder, voices) = (Folder::new(), voices(2, 8000, 5.0));
    folder.write("a.wav", &voices[0], 1, 8000);
    folder.write("b.wav", &voices[1], 1, 8000);
    (folder, voices)
}

#[test]
fn a_matrix_and_impulse_responses_mix_as_written() {
    let (folder, voices) = with_voices();
    folder.run("mix a.wav b.wav --matrix -1,0.5;0.25,1;0,2 -o gains.wav").ok();
    folder.write("ir-a.wav", &[1.0, 0.0, 0.0, 0.0, 0.0, 0.5], 2, 8000);
    folder.write("ir-b.wav", &[0.0, 1.0, -0.25, 0.0], 2, 8000);
    folder.run("mix a.wav b.wav --ir ir-a.wav --ir ir-b.wav -o room.wav --truth truth").ok();
    let [a, b] = [0, 1].map(|k| {
        let voice = &voices[k];
        move |n: usize, late: usize| n.checked_sub(late).map_or(0.0, |n| voice[n])
    });
    let assert_holds = |name: &str, frame: &dyn Fn(usize) -> Vec<f32>| {
        let (found, wanted) = (folder.read(name).samples, (0..40_000).flat_map(frame).collect::<Vec<_>>());
        assert!(found.len() == wanted.len() && found.iter().zip(wanted).all(|(x, y)| (x - y).abs() < 1e-6), "{name}");
    };
    assert_holds("gains.wav", &|n| vec![0.5 * b(n, 0) - a(n, 0), 0.25 * a(n, 0) + b(n, 0), 2.0 * b(n, 0)]);
    assert_holds("gains-truth/source-1.wav", &|n| vec![-a(n, 0), 0.25 * a(n, 0), 0.0]);
    assert_holds("room.wav", &|n| vec![a(n, 0) - 0.25 * b(n, 1), 0.5 * a(n, 2) + b(n, 0)]);
    assert_holds("truth/source-2.wav", &|n| vec![-0.25 * b(n, 1), b(n, 0)]);
}

#[test]
fn every_form_of_result_and_truth_gets_the_same_grade() {
    let (folder, _) = with_voices();
    folder.run("mix a.wav b.wav --matrix 0.6,1;1,0.5 --noise -60 -o mix.wav").ok();
    folder.run("mix a.wav b.wav --matrix 1,0;0,1 -o both.wav").ok();
    folder.shell("unbraid separate mix.wav -o out.wav; unbraid separate mix.wav -o out/").ok();
    let grade = |arguments: &str| folder.run(&format!("score {arguments} --mixture mix.wav --json")).ok().json();
    let first = grade("out.wav --truth mix-truth");
    let gain = first["gain_db"].as_f64().unwrap();
    assert!(gain > 35.0 && first["sources"][0]["output"] == 2 && first["sources"][1]["output"] == 1, "{first}");
    for arguments in ["out --truth a.wav b.wav", "out/source-2.wav out/source-1.wav --truth both.wav"] {
        assert!((grade(arguments)["gain_db"].as_f64().unwrap() - gain).abs() < 0.01, "{arguments}");
    }
    assert!(grade("mix.wav --truth mix-truth")["gain_db"].as_f64().unwrap().abs() < 1e-6);
    assert!(folder.run("score out.wav --truth a.wav b.wav --json").ok().json()["gain_db"].is_null());
    assert!(folder.run("score out.wav --truth mix-truth").ok().text().contains("SI-SDR dB"));
}

#[test]
fn what_cannot_be_mixed_or_graded_is_refused() {
    let (folder, _) = with_voices();
    folder.write("silent.wav", &[0.0; 40_000], 1, 8000);
    folder.write("nan.wav", &[f32::NAN; 40_000], 1, 8000);
    folder.write("fast.wav", &[0.1; 8], 2, 16_000);
    let before = folder.names();
    for (arguments, code, words) in [
        ("mix a.wav b.wav -o m.wav", 2, "--matrix"),
        ("mix a.wav b.wav -o m.wav --matrix 1,2,3", 2, "each of the 2 sources"),
        ("mix a.wav b.wav -o m.wav --matrix 1,2;3", 2, "same number"),
        ("mix a.wav b.wav -o m.wav --matrix 1,nan", 2, "not a gain"),
        ("mix a.wav b.wav -o m.wav --ir a.wav", 2, "once for each"),
        ("mix a.wav b.wav -o m.wav --ir a.wav --ir fast.wav", 1, "one for every microphone"),
        ("mix a.wav b.wav -o b.wav --room 2 --force", 2, "is an input"),
        ("score a.wav --truth a.wav b.wav", 1, "needs 2 to"),
        ("score a.wav --truth silent.wav", 1, "silent"),
        ("score nan.wav --truth a.wav", 1, "NaN"),
        ("score fast.wav --truth a.wav", 1, "resample"),
        ("score a.wav --truth a.wav --from 9", 1, "nothing to grade"),
        ("score a.wav --truth a.wav --from 0:02 --to 1", 2, "the end at 0:01.0 must come after the start at 0:02.0"),
    ] {
        folder.run(arguments).fails(code, words);
    }
    assert_eq!(folder.names(), before);
}

#[test]
#[ignore = "needs ../shared and Python"]
fn score_agrees_with_numpy() {
    let (folder, _) = with_voices();
    folder
        .shell(
            "unbraid mix a.wav b.wav --room 3 --noise -30 -o mix.wav; unbraid separate mix.wav --sources 2 -o out.wav",
        )
        .ok();
    let script = "import json, metrics, numpy as np, scenes, soundfile
mix, out, *images = (soundfile.read(f'{n}.wav')[0] for n in ('mix', 'out', 'mix-truth/source-1', 'mix-truth/source-2'))
result = metrics.gain(scenes.Scene('', '', 8000, mix, np.stack(images), 0), out, slice(8000, None))
y, images = out[8000:, result.outputs[0]], np.stack(images)[:, 8000:]
db = lambda target, whole: 10 * np.log10(np.sum(target**2) / np.sum((whole - target) ** 2))
fit = lambda columns: columns @ np.linalg.lstsq(columns, y)[0]
sdr, sir = max((db(fit(at[:, :1]), y), db(fit(at[:, :1]), fit(at))) for at in images.T)
print(json.dumps([result.gain, sdr, sir, result.outputs[0] + 1.0]))";
    let wanted: [f64; 4] = serde_json::from_value(folder.python(script).json()).unwrap();
    let found = folder.run("score out.wav --truth mix-truth --mixture mix.wav --from 1 --json").ok().json();
    let source = &found["sources"][0];
    for (found, wanted) in
        [&found["gain_db"], &source["si_sdr_db"], &source["sir_db"], &source["output"]].iter().zip(wanted)
    {
        assert!((found.as_f64().unwrap() - wanted).abs() < 0.01, "{found} is not {wanted}");
    }
}
