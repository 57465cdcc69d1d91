//! Runs a test on two devices.

use std::{
    thread,
    time::{Duration, Instant},
};

use anyhow::{Result, anyhow};
use unbraid::{
    devices::{DeviceStream, MAX_CALLBACK_FRAMES, Picker, Port},
    loopback::{self, Listener, LoopError, Player, Settings, Stage},
};

use super::outcome::{Outcome, Side};
use crate::{
    console::{Console, plain},
    device_options::with_remedy,
    exit::interrupted,
};

/// How often what has been heard is analysed.
const TICK: Duration = Duration::from_millis(25);

/// A device, and its channels that are tested, from 1.
pub struct End {
    pub port: Port,
    pub channels: Vec<usize>,
}

/// The devices are open for the length of `wait` before the test begins.
pub fn run(input: &End, output: &End, settings: Settings, wait: Duration, console: &Console) -> Result<Outcome> {
    let (player, listener, mut analyser) = loopback::start(settings);
    interrupted();
    let begin = Instant::now() + wait;
    let streams = [listen(input, begin, listener)?, play(output, begin, player)?];
    let ids = [input, output].map(|end| plain(end.port.device.id()));
    let explained = |error| explain(error, &ids);
    console.status(format!("testing the loop from {} to {}", ids[1], ids[0]));

    let bar = console.progress("Testing", Some((1000.0 * settings.seconds) as u64));
    let cut_short = loop {
        thread::sleep(TICK);
        let stage = analyser.advance().map_err(explained)?;
        let (seconds, glitches) = analyser.watched();
        bar.set_position((1000.0 * seconds) as u64);
        bar.set_message(match stage {
            Stage::Silence => "(listening to the noise)".into(),
            Stage::Survey => "(finding the paths)".into(),
            Stage::Watch => format!("(glitches: {glitches})"),
            Stage::Tone => "(measuring distortion)".into(),
            Stage::Mixture => "(sending the mixture)".into(),
            Stage::Done => break None,
        });
        if let Some(side) = streams.iter().position(|stream| stream.health().gone) {
            break Some(format!("{} went away during the test", ids[side]));
        } else if interrupted() {
            break Some("the test was interrupted".into());
        }
    };
    drop(bar);
    let [input_side, output_side] =
        [(input, &streams[0]), (output, &streams[1])].map(|(End { port, channels }, stream)| {
            let health = stream.health();
            Side {
                id: port.device.id().into(),
                channels: channels.clone(),
                callback_frames: health.callback_frames,
                xruns: health.xruns,
            }
        });
    drop(streams);
    let mut report =
        analyser.finish().map_err(|error| cut_short.clone().map_or_else(|| explained(error), |why| anyhow!(why)))?;
    let on_devices = |[from, to]: [usize; 2]| [output.channels[from - 1], input.channels[to - 1]];
    report.watched = on_devices(report.watched);
    report.paths.iter_mut().for_each(|path| [path.output, path.input] = on_devices([path.output, path.input]));
    Ok(Outcome { report, input: input_side, output: output_side, cut_short })
}

/// Gives the listener the tested channels, from `begin` on.
fn listen(End { port, channels: tested }: &End, begin: Instant, mut listener: Listener) -> Result<DeviceStream> {
    let (width, mut picker) = (port.format.channels, Picker::new(tested.iter().map(|channel| channel - 1).collect()));
    let stream = port.device.open_input(&port.format, move |samples, moment| {
        if moment.at >= begin {
            listener.hear(picker.pick(samples, width), moment.at);
        }
    });
    stream.map_err(with_remedy)
}

/// Gives the player the tested channels, from `begin` on.
fn play(End { port, channels: tested }: &End, begin: Instant, mut player: Player) -> Result<DeviceStream> {
    let (channels, tested) = (port.format.channels, tested.clone());
    let mut played = vec![0.0; MAX_CALLBACK_FRAMES * tested.len()];
    let stream = port.device.open_output(&port.format, move |samples, moment| {
        if moment.at >= begin {
            let played = &mut played[..samples.len() / channels * tested.len()];
            player.play(played, moment.at);
            for (to, from) in samples.chunks_exact_mut(channels).zip(played.chunks_exact(tested.len())) {
                from.iter().zip(&tested).for_each(|(&sample, channel)| to[channel - 1] = sample);
            }
        }
    });
    stream.map_err(with_remedy)
}

fn explain(error: LoopError, [input, output]: &[String; 2]) -> anyhow::Error {
    let remedy = match error {
        LoopError::NothingCameBack => format!(
            "check that a cable or a virtual route leads from {output} to {input}, that neither is muted or turned \
             down, and that these are the devices that you mean (`unbraid devices`)"
        ),
        LoopError::Unsteady => {
            "try a larger --buffer, and check that no noise suppression or other program acts on the loop".into()
        }
        LoopError::OneChannel => "connect a second channel, or leave out --separate".into(),
        LoopError::FellBehind => "close what keeps this machine busy, and try again".into(),
        _ => return error.into(),
    };
    anyhow!("{error}; {remedy}")
}
