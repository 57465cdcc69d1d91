//! A private PulseAudio or PipeWire, with ALSA's plugin for it as on most desktops.
//!
//! It has two null sinks, `mic` and `spk`. A program hears `mic` on `alsa:mic`, plays to `spk` on `alsa:spk`, and
//! hears `spk` on `alsa:loop`. ALSA's default device hears `mic` and plays to `spk`, and `alsa:mono` has one channel.
//! `alsa:plugin` has both sides, and can only be reached through the plugin.

use std::{
    fs,
    os::unix::net::UnixStream,
    path::PathBuf,
    process::{Command, Stdio},
};

use tempfile::NamedTempFile;

use super::server::{Home, Process, wait_until};

const ASOUND_CONF: &str = r#"
pcm.mic { type pulse; device mic.monitor; hint.description "test microphone" }
pcm.spk { type pulse; device spk; hint.description "test speaker" }
pcm.loop { type pulse; device spk.monitor; hint.description "test loop" }
pcm.mono { type multi; slaves.a { pcm.type null; channels 1 }; bindings.0 { slave a; channel 0 }; hint.description "headset" }
pcm.default { type asym; capture.pcm mic; playback.pcm spk }
pcm.plugin { type pulse; server { @func getenv; vars [ PULSE_SERVER ]; default "" }; hint.description "plugin" }
"#;
const PIPEWIRE_CONF: &str = r#"
pcm.mic { type pipewire; capture_node microphones; hint.description "test microphone" }
pcm.spk { type pipewire; playback_node spk; hint.description "test speaker" }
pcm.both { type asym; capture.pcm mic; playback.pcm spk }
pcm.plugin { type copy; slave.pcm both; hint.description "plugin" }
"#;
/// The parts of a desktop's WirePlumber that choose the default devices and store the user's choice.
const KEEP_DEFAULTS: &str = r#"
load_module("metadata")
load_module("default-nodes", { ["use-persistent-storage"] = true })
"#;
const POSITIONS: [&str; 6] = ["front-left", "front-right", "rear-left", "rear-right", "side-left", "side-right"];

/// A running server. It ends when this is dropped.
pub struct Pulse {
    servers: Vec<Process>,
    rate: u32,
    channels: usize,
    home: Home,
}

impl Pulse {
    /// Starts PulseAudio with sinks of 2 to 6 channels.
    pub fn start(rate: u32, channels: usize) -> Self {
        let mut pulse = Self { servers: Vec::new(), rate, channels, home: Home::new(ASOUND_CONF) };
        // The folder is private, so the cookie need not be secret.
        fs::write(pulse.home.path().join("cookie"), [1; 256]).unwrap();
        pulse.restart();
        pulse
    }

    /// Starts PipeWire in its place, with a session manager that looks for no hardware. `alsa:mic` and `alsa:spk`
    /// go through its own plugin.
    pub fn start_pipewire(rate: u32, channels: usize) -> Self {
        let home = Home::new(PIPEWIRE_CONF);
        let answers = |socket: &str| UnixStream::connect(home.path().join(socket)).is_ok();
        std::os::unix::fs::symlink("pulse/native", home.path().join("socket")).unwrap();
        let settings = home.path().join("wireplumber/policy.lua.d");
        fs::create_dir_all(&settings).unwrap();
        fs::write(settings.join("05-defaults.lua"), KEEP_DEFAULTS).unwrap();
        let servers = vec![
            home.serve(&mut Command::new("pipewire"), || answers("pipewire-0")),
            home.serve(Command::new("wireplumber").args(["-c", "policy.conf"]), || true),
            home.serve(&mut Command::new("pipewire-pulse"), || answers("socket")),
        ];
        let pulse = Self { servers, rate, channels, home };
        for sink in ["mic", "spk"] {
            pulse.pactl(&["load-module", "module-null-sink", &pulse.sink_arguments(sink)]);
        }
        let map = pulse.channel_map();
        let source = format!("master=mic.monitor source_name=microphones channels={channels} channel_map={map}");
        pulse.pactl(&["load-module", "module-remap-source", &source]);
        pulse
    }

    /// Makes this the only sound system that `command` sees.
    pub fn env<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        self.home.env(command)
    }

    /// Ends the server, and so every [`Pulse::play`] and [`Pulse::record`].
    pub fn stop(&mut self) {
        self.servers.clear();
    }

    /// Sends the server a signal.
    pub fn signal(&mut self, signal: i32) {
        self.servers.iter_mut().for_each(|server| server.signal(signal));
    }

    /// Starts PulseAudio again at the same address.
    pub fn restart(&mut self) {
        self.stop();
        let (socket, cookie) = (self.home.path().join("socket"), self.home.path().join("cookie"));
        let mut command = Command::new("pulseaudio");
        command.args(["-n", "--daemonize=no", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm=yes"]);
        for sink in ["mic", "spk"] {
            command.arg("-L").arg(format!("module-null-sink {} norewinds=1", self.sink_arguments(sink)));
        }
        // Last, so that the sinks exist once the socket answers.
        let (at, key) = (socket.display(), cookie.display());
        command.arg("-L").arg(format!("module-native-protocol-unix socket={at} auth-cookie={key}"));
        self.servers.push(self.home.serve(&mut command, || UnixStream::connect(&socket).is_ok()));
    }

    /// Runs `pactl`, and returns what it printed.
    pub fn pactl(&self, args: &[&str]) -> String {
        let output = self.env(Command::new("pactl").args(args)).output().expect("pactl is installed");
        assert!(output.status.success(), "pactl {args:?}: {}", String::from_utf8_lossy(&output.stderr));
        String::from_utf8_lossy(&output.stdout).into_owned()
    }

    /// Waits until `count` streams are recording, those of [`Pulse::record`] included.
    pub fn wait_for_listeners(&self, count: usize) {
        wait_until("the program listens", || self.pactl(&["list", "short", "source-outputs"]).lines().count() >= count);
    }

    /// Starts playing interleaved frames into `mic`. `.0.wait()` waits for their end; dropping it stops them.
    pub fn play(&self, signal: &[f32]) -> Process {
        self.play_into("mic", &self.channel_map(), signal)
    }

    /// The same, into any sink. `map` lists its channels' positions.
    pub fn play_into(&self, sink: &str, map: &str, signal: &[f32]) -> Process {
        let file = NamedTempFile::new_in(self.home.path()).unwrap();
        fs::write(&file, signal.iter().flat_map(|sample| sample.to_le_bytes()).collect::<Vec<_>>()).unwrap();
        Process::spawn(self.pacat("--playback", sink, map).arg("--latency-msec=200").stdin(file.reopen().unwrap()))
    }

    /// Starts recording from a source, such as `spk.monitor`, and returns once frames arrive.
    pub fn record(&self, source: &str, channels: usize) -> Recorder {
        self.record_as(source, &if channels == 1 { "mono".into() } else { POSITIONS[..channels].join(",") })
    }

    /// Starts recording what a sink with this `map` plays.
    pub fn record_all(&self, sink: &str, map: &str) -> Recorder {
        self.record_as(&format!("{sink}.monitor"), map)
    }

    /// Adds a sink, described as `NAME-card`, whose monitor serves as an input. Gives what [`Pulse::unplug`] takes.
    pub fn plug_in(&self, name: &str, map: &str) -> String {
        let (rate, channels) = (self.rate, map.split(',').count());
        let arguments = format!(
            "sink_name={name} format=float32le rate={rate} channels={channels} channel_map={map} norewinds=1 \
             sink_properties=device.description={name}-card"
        );
        self.pactl(&["load-module", "module-null-sink", &arguments]).trim().into()
    }

    pub fn unplug(&self, card: &str) {
        self.pactl(&["unload-module", card]);
    }

    fn record_as(&self, source: &str, map: &str) -> Recorder {
        let (file, path) = NamedTempFile::new_in(self.home.path()).unwrap().keep().unwrap();
        let mut pacat = self.pacat("--record", source, map);
        let process = Process::spawn(pacat.arg("--latency-msec=50").stdin(Stdio::null()).stdout(file));
        let recorder = Recorder { _process: process, path, channels: map.split(',').count() };
        recorder.wait_for(1);
        recorder
    }

    fn pacat(&self, direction: &str, device: &str, map: &str) -> Command {
        let mut command = Command::new("pacat");
        command.args([direction, "--raw", "--format=float32le", "--device", device, "--channel-map", map]);
        command.args([format!("--rate={}", self.rate), format!("--channels={}", map.split(',').count())]);
        self.env(&mut command);
        command
    }

    fn sink_arguments(&self, name: &str) -> String {
        let (rate, channels, map) = (self.rate, self.channels, self.channel_map());
        format!("sink_name={name} format=float32le rate={rate} channels={channels} channel_map={map}")
    }

    fn channel_map(&self) -> String {
        POSITIONS[..self.channels].join(",")
    }
}

/// A recording in progress. It stops when this is dropped.
pub struct Recorder {
    _process: Process,
    path: PathBuf,
    channels: usize,
}

impl Recorder {
    /// The frames recorded so far.
    pub fn frames(&self) -> usize {
        fs::metadata(&self.path).unwrap().len() as usize / size_of::<f32>() / self.channels
    }

    /// Waits until `frames` have been recorded.
    pub fn wait_for(&self, frames: usize) {
        wait_until("enough is recorded", || self.frames() >= frames);
    }

    /// The interleaved frames recorded so far.
    pub fn recording(&self) -> Vec<f32> {
        let mut samples = super::floats(&fs::read(&self.path).unwrap());
        samples.truncate(samples.len() - samples.len() % self.channels);
        samples
    }
}
