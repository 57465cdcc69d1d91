//! Sound cards, imitated with ALSA's plugins over a private JACK.

use std::{fs, process::Command};

use super::*;
use crate::support::{Run, jack::CARD, root};

/// Writes an ALSA configuration whose only device is `alsa:card`: see `packed_card.c`.
fn define_packed_card(folder: &Folder) {
    let library = folder.path("packed.so");
    let mut compiler = Command::new("cc");
    compiler.args(["-shared", "-fPIC", "-DPIC", "-o"]).arg(&library).arg(root().join("tests/support/packed_card.c"));
    Run::from(compiler.arg("-lasound").output().unwrap()).ok();
    let ports = |side: &str| format!("{side}_ports {{ 0 \"{CARD}:{side}_1\"; 1 \"{CARD}:{side}_2\" }}");
    let (captures, playbacks) = (ports("capture"), ports("playback"));
    let definitions = format!(
        "pcm.plug {{ @args [ SLAVE ]; @args.SLAVE.type string; type plug; slave.pcm $SLAVE }}\n\
         pcm.wires {{ type lfloat; slave {{ format FLOAT_LE; pcm {{ type jack; {captures}; {playbacks} }} }} }}\n\
         pcm_type.packed.lib {library:?}\n\
         pcm.card {{ type packed; slave.pcm wires; hint.description \"Scarlett 18i20\" }}\n"
    );
    fs::write(folder.path("asound.conf"), definitions).unwrap();
}

#[test]
fn a_card_that_opens_only_with_18_channels_of_packed_samples_records_and_plays() {
    let folder = Folder::new();
    define_packed_card(&folder);
    let mut jack = Jack::start(RATE, 256);
    let tape = jack.tape([0.125, 0.25].repeat(120 * SECOND), 2, 2);
    let start = |arguments: &str| {
        Background::start(jack.env(&mut folder.command(arguments)).env("ALSA_CONFIG_PATH", folder.path("asound.conf")))
    };
    start("live --input scarlett").finish().fails(2, "has 18 channels").says("--channels 1,2");

    let options = "--channels 17,18 --output-channels 1 --buffer 2048 --method fastica --record take.wav";
    let mut live = start(&format!("live --input scarlett --output scarlett {options}"));
    let is_mixed = |frame: &[f32]| (frame[0] - 0.1875).abs() < 1e-3 && frame[1] == 0.0;
    live.wait_until("both play on the first channel", |_| tape.recording().chunks(2).any(is_mixed));
    live.end_with(SIGINT).ok();
    assert!(folder.read("take-microphones.wav").samples.chunks(2).any(|frame| frame == [0.125, 0.25]));
}
