//! Turns the jumps between tracks into what each track needs to stay in step.

use std::io;

use rayon::prelude::*;

use super::{
    ACOUSTIC_SECONDS, Channel, Retimed, Slip, Spliced, Splices, Timing, Track, echoes,
    follow::{Clocks, Jump, follow},
    refine,
};

/// The splices that keep the tracks of separate devices in step where one of them paused or dropped frames.
///
/// The tracks have one rate and no drift. `starts` are those of [`find_timings`](super::find_timings), which hold for
/// some part of each track; one without is left alone. Silence stands in for what a device missed, so that no track
/// loses anything. Only a change of delay under 30 ms is undone by leaving frames out, and never in the first track.
pub fn find_slips(tracks: &[Track], starts: &[Option<isize>]) -> io::Result<Vec<Splices>> {
    let mut all: Vec<_> = starts.iter().map(|start| Splices { start: start.unwrap_or(0), slips: Vec::new() }).collect();
    for (index, &track) in tracks.iter().enumerate().filter(|&(index, _)| starts[index].is_some()) {
        // A microphone too far from the first to hear the same talkers may be near another.
        for other in (0..index).filter(|&other| starts[other].is_some()) {
            let [reference, placed] = [other, index].map(|at| Spliced { track: tracks[at], splices: &all[at] });
            if !echoes::among(&[reference.as_track(), placed.as_track()])?.is_empty() {
                continue;
            }
            let expected = -all[index].start;
            let Some((lag, jumps)) = follow(reference.as_track(), track, expected, Clocks::Separate)? else { continue };
            if lag == expected && jumps.is_empty() {
                break;
            }
            let (splices, gaps) = undo(lag, &jumps, (ACOUSTIC_SECONDS * f64::from(track.rate)) as isize);
            for (earlier, gap) in (0..index).flat_map(|earlier| gaps.iter().map(move |&gap| (earlier, gap))) {
                all[earlier].insert(gap, tracks[earlier].recording.frames());
            }
            all[index] = splices;
            // Only now does one start hold for the whole track.
            let [reference, placed] = [other, index].map(|at| Spliced { track: tracks[at], splices: &all[at] });
            let reference = Retimed::new(reference.as_track(), track.rate, Timing::default());
            let timing = refine(&reference, placed.as_track(), Timing::default())?;
            all[index].delay(timing.unwrap_or_default().start);
            break;
        }
    }
    Ok(all)
}

/// The splices that undo each step in a channel's delay against the first channel, as wireless microphones make.
///
/// The channels share a clock, so they all start at frame 0 and the first is left as it is.
pub fn find_steps(channels: &[Channel]) -> io::Result<Vec<Splices>> {
    let steps = |(index, channel): (usize, &Channel)| {
        let found =
            if index == 0 { None } else { follow(channels[0].as_track(), channel.as_track(), 0, Clocks::Shared)? };
        Ok(found.map(|(_, jumps)| undo(0, &jumps, isize::MAX).0).unwrap_or_default())
    };
    channels.par_iter().enumerate().map(steps).collect()
}

/// A track's splices, and the gaps to put in its reference wherever more than `most_left_out` frames are missing there.
fn undo(mut lag: isize, jumps: &[Jump], most_left_out: isize) -> (Splices, Vec<Slip>) {
    let (mut splices, mut gaps) = (Splices { start: -lag, slips: Vec::new() }, Vec::new());
    for jump in jumps {
        if jump.by > most_left_out {
            gaps.push(Slip { frame: jump.frame - lag, frames: jump.by });
        } else {
            splices.slips.push(Slip { frame: jump.frame - lag, frames: -jump.by });
            lag += jump.by;
        }
    }
    (splices, gaps)
}
