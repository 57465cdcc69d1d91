//! What a live run says about itself: status lines while it runs, and a report at its end.

use std::{fmt, path::PathBuf};

use serde::Serialize;
use unbraid::{
    Statistics, Status,
    devices::{LinkReport, PortReport},
    learn::State,
};

use crate::console::{plain, quoted};

/// The state of the run at one moment. It is the line of `--status-json`.
#[derive(Serialize)]
pub struct Snapshot {
    #[serde(flatten)]
    pub status: Status,
    /// Whether every device is there.
    pub connected: bool,
    pub recording: bool,
    pub devices: LinkReport,
}

impl Snapshot {
    pub fn state(&self) -> &'static str {
        match self.status.state {
            _ if self.devices.input.health.gone => "waiting for the input",
            _ if self.status.frozen => "frozen",
            State::Listening => "listening",
            State::Learning => "learning",
            State::Settled => "settled",
            State::Relearning => "relearning",
        }
    }

    /// What is being taken out of the microphones, to follow the state and the model.
    fn cleaning(&self) -> &'static str {
        match (self.status.echo.is_some(), self.status.dereverberating) {
            (true, true) => ", less echo and reverberation",
            (true, false) => ", less echo",
            (false, true) => ", less reverberation",
            (false, false) => "",
        }
    }

    pub fn clock(&self) -> String {
        let seconds = self.status.seconds as u64;
        format!("{}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
    }
}

impl fmt::Display for Snapshot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let status = &self.status;
        let active = status.sources.iter().zip(1..).filter(|(source, _)| source.active).map(|(_, n)| n.to_string());
        let active = active.reduce(|all, next| format!("{all} {next}")).unwrap_or_else(|| "none".into());
        write!(f, "{}  {}, {}", self.clock(), self.state(), status.model)?;
        write!(f, "{}", self.cleaning())?;
        write!(
            f,
            "; speaking: {active}; delay {:.0} ms; {} frames lost",
            self.devices.delay.total_ms, status.lost_frames
        )
    }
}

/// The report at the end of a run.
#[derive(Serialize)]
pub struct Summary {
    #[serde(flatten)]
    pub last: Snapshot,
    pub method: &'static str,
    /// Whether every callback had real-time priority.
    pub realtime_priority: bool,
    pub statistics: Statistics,
    #[serde(serialize_with = "as_texts")]
    pub files: Vec<PathBuf>,
}

fn as_texts<S: serde::Serializer>(paths: &[PathBuf], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_seq(paths.iter().map(|path| path.to_string_lossy()))
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Snapshot { status, devices, .. } = &self.last;
        writeln!(
            f,
            "ran for {:.1} s: {}, {}{}",
            status.seconds,
            self.last.state(),
            status.model,
            self.last.cleaning()
        )?;
        writeln!(f, "{:16} {}", "input", describe(&devices.input))?;
        if let Some(output) = &devices.output {
            let clock =
                devices.drift_ppm.map_or("not resampled".into(), |ppm| format!("resampled, drift {ppm:+.0} ppm"));
            writeln!(f, "{:16} {}\n{:16} {clock}", "output", describe(output), "clocks")?;
        }
        for (name, port) in [("virtual mic", &devices.virtual_mic), ("echo of", &devices.playback)] {
            port.iter().try_for_each(|port| writeln!(f, "{name:16} {}", describe(port)))?;
        }
        writeln!(f, "{:16} {}", "delay", devices.delay)?;
        if let Some(delay) = devices.virtual_mic_delay.filter(|_| devices.output.is_some()) {
            writeln!(f, "{:16} {delay}", "to virtual mic")?;
        }
        let granted = if self.realtime_priority { "granted" } else { "not granted" };
        writeln!(f, "{:16} real-time priority {granted}", "callbacks")?;
        writeln!(f, "{}", self.statistics.to_string().trim_end())?;
        self.files.iter().try_for_each(|file| writeln!(f, "wrote {}", quoted(file)))
    }
}

fn describe(port: &PortReport) -> String {
    let PortReport { id, rate, channels, reconnections, health, .. } = port;
    let again = if *reconnections > 0 { format!(", reconnections: {reconnections}") } else { String::new() };
    let (buffer, xruns) = (health.callback_frames, health.xruns);
    format!("{}, {channels} ch at {rate} Hz, buffer {buffer}, xruns: {xruns}{again}", plain(id))
}
