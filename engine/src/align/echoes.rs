//! Tells an echo from a room's bleed, and from a device that started at another time.

use std::io;

use super::{
    Retimed, Timing, Track,
    pair::{Correlation, Pair, Peak},
    probes::{Whitener, window},
};
use crate::numerics::pairs;

/// The least length of a probe for the delay, in seconds, so that most of a sound and of its echo lie within it.
const PROBE_SECONDS: f64 = 2.0;
/// The most probes, whatever the length.
const PROBES: usize = 128;
/// A peak counts if it is this many times the RMS.
const CLEAR: f32 = 8.0;
/// How far a call's delay strays from its usual value, and two talkers' lags in one room from each other, in seconds.
const SPREAD_SECONDS: f64 = 0.06;
/// An echo shows in at least this many probes.
const LEAST_PROBES: usize = 3;

/// The delays that count as an echo, in seconds. Less may be the sound's own way across a hall.
pub(crate) const DELAYS_SECONDS: std::ops::Range<f64> = 0.05..0.8;

/// The sound of one channel, heard later in another. Channels count from 0.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Echo {
    /// The channel that has the sound itself.
    pub from: usize,
    /// The channel that holds the echo.
    pub to: usize,
    /// The usual delay.
    pub delay_frames: usize,
}

/// The echoes among tracks of one rate, each of which is the sum of its channels.
pub fn among(tracks: &[Track]) -> io::Result<Vec<Echo>> {
    let mut echoes = Vec::new();
    for PairLags { first, second, lags } in probe(tracks)? {
        let rate = f64::from(tracks[first].rate);
        let direct = lags.iter().filter(|lag| lag.abs() < DELAYS_SECONDS.start * rate).count();
        for (from, to, sign) in [(first, second, 1.0), (second, first, -1.0)] {
            let mut late: Vec<_> =
                lags.iter().map(|lag| sign * lag).filter(|&lag| lag >= DELAYS_SECONDS.start * rate).collect();
            late.sort_by(f64::total_cmp);
            let delay = late.get(late.len() / 2).copied().unwrap_or(0.0);
            let count = late.iter().filter(|&lag| (lag - delay).abs() < SPREAD_SECONDS * rate).count();
            if count >= LEAST_PROBES.max(4 * direct)
                && is_one_way(&Pair::new(tracks[from], tracks[to]), delay as isize)?
            {
                echoes.push(Echo { from, to, delay_frames: delay.round() as usize });
            }
        }
    }
    // Two guests who echo one host also seem to echo each other.
    let has = |from, to| echoes.iter().any(|echo: &Echo| (echo.from, echo.to) == (from, to));
    let is_second_hand = |echo: &Echo| {
        !has(echo.to, echo.from) && (0..tracks.len()).any(|host| has(host, echo.from) && has(host, echo.to))
    };
    Ok(echoes.iter().copied().filter(|echo| !is_second_hand(echo)).collect())
}

/// Whether the second track, which has the first one's sound at this `lag`, also has a voice that the first never hears.
/// In a shared room, the moments at which it is loudest against the first are heard there too.
pub fn is_one_way(pair: &Pair, lag: isize) -> io::Result<bool> {
    /// A track sounds if it has this share of the power that it has when loud.
    const SOUNDING: f32 = 0.01;
    /// The share of those moments that are taken for its own voice, and how many times the echo's gain they must have.
    const OWN_SHARE: usize = 8;
    const ABOVE_ECHO: f32 = 10.0;
    let mut moments = Moment::spread(pair, lag)?;
    let floors = [0, 1].map(|track| {
        moments.sort_by(|a, b| b.powers[track].total_cmp(&a.powers[track]));
        moments.get(moments.len() / 20).map_or(0.0, |loud| SOUNDING * loud.powers[track])
    });
    moments.sort_by(|a, b| a.gain().total_cmp(&b.gain()));
    let mut echoed: Vec<_> = moments.iter().filter(|moment| moment.powers[0] > floors[0]).collect();
    echoed.truncate(echoed.len().div_ceil(4));
    // A moment says nothing if the lag does not hold there, as after a recorder has slipped.
    let holds_at =
        |middle| echoed.iter().min_by_key(|near| near.middle.abs_diff(middle)).is_some_and(|near| near.height > CLEAR);
    let mut own: Vec<_> =
        moments.iter().rev().filter(|moment| moment.powers[1] > floors[1] && holds_at(moment.middle)).collect();
    own.truncate((own.len() / OWN_SHARE).max(LEAST_PROBES));
    if own.len() < LEAST_PROBES || own[own.len() - 1].gain() < ABOVE_ECHO * echoed[echoed.len() - 1].gain() {
        return Ok(false);
    }

    // The echo itself shows in those moments too if the two spoke at once, but far less than when it is alone.
    let usual = echoed.iter().map(|moment| moment.height).sum::<f32>() / echoed.len() as f32;
    let heard = own.iter().filter(|moment| moment.height > CLEAR.max(usual / 2.0)).count();
    // Faint bleed shows only in all of them together, and at a lag of its own.
    let [together, echo] = [&own, &echoed].map(|moments| peak(pair, moments.iter().map(|moment| moment.middle), lag));
    let (together, echo) = (together?, echo?);
    let is_faint = together.height > CLEAR && (together.lag - echo.lag).abs() > pair.frames_of(1e-3);
    Ok(4 * heard <= own.len() && !is_faint)
}

/// A probe of two tracks at a lag.
struct Moment {
    middle: isize,
    powers: [f32; 2],
    /// Of the correlation's peak near that lag.
    height: f32,
}

impl Moment {
    fn spread(pair: &Pair, lag: isize) -> io::Result<Vec<Self>> {
        let [first, second] = pair.spans();
        let shared = (first.start + lag).max(second.start)..(first.end + lag).min(second.end);
        let count = (shared.len() / pair.probe_frames()).min(2 * PROBES);
        let middles = (0..count).map(|probe| shared.start + ((2 * probe + 1) * shared.len() / (2 * count)) as isize);
        middles
            .map(|middle| {
                Ok(Self { middle, powers: pair.powers(middle, lag)?, height: peak(pair, [middle], lag)?.height })
            })
            .collect()
    }

    fn gain(&self) -> f32 {
        self.powers[1] / (self.powers[0] + f32::MIN_POSITIVE)
    }
}

fn peak(pair: &Pair, middles: impl IntoIterator<Item = isize>, lag: isize) -> io::Result<Peak> {
    Ok(pair.pattern(middles, lag)?.correlation().peak_within(pair.frames_of(SPREAD_SECONDS)))
}

/// How much later the second track has the sound than the first, in each probe that showed it.
struct PairLags {
    first: usize,
    second: usize,
    lags: Vec<f64>,
}

/// The pairs of tracks that do not plainly share a room.
fn probe(tracks: &[Track]) -> io::Result<Vec<PairLags>> {
    /// So many direct peaks without a late one settle it.
    const SETTLED: usize = 6;
    /// The probes are taken in strides of this prime, so that the first few are spread over the whole recording.
    const STRIDE: usize = 131;
    let Some(rate) = tracks.first().map(|track| track.rate) else { return Ok(Vec::new()) };
    let seconds = |seconds: f64| seconds * f64::from(rate);
    let frames = tracks.iter().map(|track| track.recording.frames()).max().unwrap_or(0);
    let size = (seconds(PROBE_SECONDS) as usize).next_power_of_two();
    let count = (2 * frames / size).min(PROBES);
    let (whitener, window) = (Whitener::new(size, rate.into()), window(size, size / 8));
    let tracks: Vec<_> = tracks.iter().map(|&track| Retimed::new(track, rate, Timing::default())).collect();
    let pairs = pairs(tracks.len()).map(|(first, second)| PairLags { first, second, lags: Vec::new() });
    let mut pairs: Vec<_> = pairs.filter(|_| count >= LEAST_PROBES).collect();
    for probe in (0..count).map(|probe| probe * STRIDE % count) {
        let middle = ((2 * probe + 1) * frames / (2 * count)) as isize;
        let mut phases = vec![None; tracks.len()];
        for pair in &mut pairs {
            for track in [pair.first, pair.second] {
                if phases[track].is_none() {
                    phases[track] = Some(whitener.phases((&tracks[track], &window), middle)?);
                }
            }
            let [first, second] = [pair.first, pair.second].map(|track| phases[track].iter().flatten());
            let cross: Vec<_> = first.zip(second).map(|(x, y)| y * x.conj()).collect();
            let peak = Correlation::of(&cross, size).peak_within(seconds(DELAYS_SECONDS.end));
            pair.lags.extend((peak.height > CLEAR).then_some(peak.lag));
        }
        pairs.retain(|pair| {
            pair.lags.len() < SETTLED || pair.lags.iter().any(|lag| lag.abs() >= seconds(DELAYS_SECONDS.start))
        });
    }
    Ok(pairs)
}
