//! The result of a test, as JSON and as text.

use std::fmt;

use serde::Serialize;
use unbraid::loopback::{Band, Path, Report};

use crate::console::plain;

/// The glitches that the text lists.
const LISTED: usize = 20;
/// A response that stays this near to the path's gain is called flat, in dB.
const FLAT_DB: f64 = 0.1;

#[derive(Serialize)]
pub struct Outcome {
    #[serde(flatten)]
    pub report: Report,
    pub input: Side,
    pub output: Side,
    /// Why the test ended early, if it did.
    pub cut_short: Option<String>,
}

#[derive(Serialize)]
pub struct Side {
    pub id: String,
    /// Those that were tested, from 1.
    pub channels: Vec<usize>,
    pub callback_frames: usize,
    /// As the device reported them.
    pub xruns: u64,
}

impl Outcome {
    /// Each finding with its heading.
    pub fn findings(&self) -> Vec<(&'static str, Vec<String>)> {
        let Self { report, input, output, .. } = self;
        let Report { round_trip_ms: ms, round_trip_frames: frames, spread_ms, rate, seconds, .. } = report;
        let (ms, frames, repeats) = (signless(*ms, 3), signless(*frames, 2), report.repeats.len());
        let (from, to) = (plain(&output.id), plain(&input.id));
        let buffers = format!("{} out and {} in", output.callback_frames, input.callback_frames);
        let floors = report.noise_floor_db.iter().zip(&input.channels).map(|(&db, input)| match db {
            ..-190.0 => format!("input {input}: digital silence"),
            _ => format!("input {input}: {db:.1} dBFS"),
        });
        let crosstalk = report.crosstalk_db.map_or("none above the noise".into(), |db| format!("{db:.1} dB"));
        let mut findings = vec![
            ("loop", vec![format!("{from} to {to} at {rate} Hz; frames a callback: {buffers}")]),
            (
                "round trip",
                vec![format!("{ms:.3} ms, {frames:.2} frames; spread {spread_ms:.3} ms over {repeats} repeats")],
            ),
            ("paths", output.channels.iter().flat_map(|&output| self.paths_from(output)).collect()),
            ("crosstalk", vec![crosstalk]),
            ("response", self.connections().map(response).collect()),
            ("noise floor", floors.collect()),
            (
                "drift",
                vec![format!("{:+.1} ppm, the input's clock against the output's", signless(report.drift_ppm, 1))],
            ),
        ];
        let distortion = |path: &Path| {
            let (db, Path { output, input, .. }) = (path.thd_n_db?, path);
            Some(format!("output {output} to input {input}: {db:.1} dB, {:.4}%", 100.0 * 10f64.powf(db / 20.0)))
        };
        let distortions: Vec<_> = self.connections().filter_map(distortion).collect();
        findings.extend((!distortions.is_empty()).then_some(("THD+N", distortions)));
        let [watched_output, watched_input] = report.watched;
        let count = if report.glitch_count == 0 { "none".into() } else { report.glitch_count.to_string() };
        let mut glitches =
            vec![format!("{count} in {seconds:.1} s, from output {watched_output} to input {watched_input}")];
        glitches.extend(report.glitches.iter().take(LISTED).map(|glitch| {
            let plural = if glitch.frames == 1 { "" } else { "s" };
            format!("at {:.3} s: {} frame{plural} {}", glitch.seconds, glitch.frames, glitch.kind)
        }));
        glitches.extend((report.glitch_count > LISTED).then(|| "--json lists the rest".into()));
        findings.push(("glitches", glitches));
        findings.extend(report.separation.map(|separation| {
            let (gain, before, after) = (separation.gain_db, separation.before_db, separation.after_db);
            (
                "separation",
                vec![format!("gain {gain:.1} dB: the voices came back {before:.1} dB apart, and left {after:.1}")],
            )
        }));
        findings
    }

    pub fn connections(&self) -> impl Iterator<Item = &Path> {
        self.report.paths.iter().filter(|path| path.connected)
    }

    fn paths_from(&self, output: usize) -> Vec<String> {
        let line = |path: &Path| {
            let polarity = if path.inverted { "INVERTED" } else { "upright" };
            format!("output {output} to input {}: {:+.2} dB, {polarity}", path.input, signless(path.gain_db, 2))
        };
        let lines: Vec<_> = self.connections().filter(|path| path.output == output).map(line).collect();
        if lines.is_empty() { vec![format!("output {output} reaches no input")] } else { lines }
    }
}

/// Rounds to so many decimals, so that what would print as −0 is 0.
fn signless(value: f64, decimals: i32) -> f64 {
    (value * 10f64.powi(decimals)).round() / 10f64.powi(decimals) + 0.0
}

fn response(path: &Path) -> String {
    let name = format!("output {} to input {}", path.output, path.input);
    let by_gain = |a: &&Band, b: &&Band| a.gain_db.total_cmp(&b.gain_db);
    let (Some(low), Some(high)) = (path.response.iter().min_by(by_gain), path.response.iter().max_by(by_gain)) else {
        return format!("{name}: too faint to measure");
    };
    let span = format!("from {} to {} Hz", path.response[0].hz, path.response[path.response.len() - 1].hz);
    let [below, above] = [low, high].map(|band| signless(band.gain_db - path.gain_db, 1));
    if above.max(-below) <= FLAT_DB {
        format!("{name}: flat within {FLAT_DB} dB {span}")
    } else {
        format!("{name}: {above:+.1} dB at {} Hz, {below:+.1} dB at {} Hz, {span}", high.hz, low.hz)
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.findings()
            .iter()
            .try_for_each(|(heading, lines)| writeln!(f, "{heading:12}{}", lines.join("\n            ")))
    }
}
