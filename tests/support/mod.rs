//! Runs the binary, and makes and reads its audio.

pub mod background;
pub mod browser;
pub mod jack;
pub mod pulse;
pub mod server;

use std::{
    fs,
    io::Write,
    path::{Path, PathBuf},
    process::{Command, Output, Stdio},
    thread,
};

use tempfile::TempDir;
use unbraid::{
    measure::{Room, Scene, speech_like},
    nalgebra::DMatrix,
};

pub const BINARY: &str = env!("CARGO_BIN_EXE_unbraid");

/// The root of the repository.
pub fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

/// A temporary folder in which commands run.
pub struct Folder(TempDir);

impl Folder {
    pub fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    /// The binary with these arguments, which are split at spaces, ready to run in the folder.
    pub fn command(&self, arguments: &str) -> Command {
        let mut command = Command::new(BINARY);
        command.args(arguments.split_whitespace()).current_dir(&self.0).stdin(Stdio::null());
        command
    }

    /// Runs the binary to its end.
    pub fn run(&self, arguments: &str) -> Run {
        self.command(arguments).output().unwrap().into()
    }

    /// Runs the binary with `input` on a pipe to its stdin.
    pub fn pipe(&self, arguments: &str, input: &[u8]) -> Run {
        let mut command = self.command(arguments);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        let mut stdin = child.stdin.take().unwrap();
        thread::scope(|scope| {
            scope.spawn(move || stdin.write_all(input));
            child.wait_with_output().unwrap().into()
        })
    }

    /// Runs a bash script that stops at the first failure, with `unbraid` on its path.
    pub fn shell(&self, script: &str) -> Run {
        let path = format!("{}:{}", Path::new(BINARY).parent().unwrap().display(), std::env::var("PATH").unwrap());
        let mut bash = Command::new("bash");
        bash.args(["-euo", "pipefail", "-c", script]).env("PATH", path).current_dir(&self.0).stdin(Stdio::null());
        bash.output().unwrap().into()
    }

    /// Writes a float WAV file.
    pub fn write(&self, name: &str, interleaved: &[f32], channels: usize, rate: u32) {
        let sample_format = hound::SampleFormat::Float;
        let spec = hound::WavSpec { channels: channels as u16, sample_rate: rate, bits_per_sample: 32, sample_format };
        let mut writer = hound::WavWriter::create(self.path(name), spec).unwrap();
        interleaved.iter().for_each(|&sample| writer.write_sample(sample).unwrap());
        writer.finalize().unwrap();
    }

    /// Writes a scene's mixture.
    pub fn write_mixture(&self, name: &str, scene: &Scene) {
        self.write(name, &scene.mixture, scene.channels, scene.rate);
    }

    /// Reads a WAV file, with a reader that shares nothing with the product's.
    pub fn read(&self, name: &str) -> Audio {
        let mut reader = hound::WavReader::open(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"));
        let spec = reader.spec();
        let full_scale = 2f32.powi(i32::from(spec.bits_per_sample) - 1);
        let samples = match spec.sample_format {
            hound::SampleFormat::Float => reader.samples().map(Result::unwrap).collect(),
            hound::SampleFormat::Int => reader.samples::<i32>().map(|x| x.unwrap() as f32 / full_scale).collect(),
        };
        Audio { samples, channels: spec.channels.into(), rate: spec.sample_rate }
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        fs::read(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    /// Writes each microphone of a scene as a mono file.
    pub fn write_microphones(&self, names: &[&str], scene: &Scene) {
        for (index, name) in names.iter().enumerate() {
            self.write(name, &channel(&scene.mixture, scene.channels, index), 1, scene.rate);
        }
    }

    /// Runs Python, which can import the modules of `../shared/eval` and has `DATA` for `../shared/data`.
    pub fn python(&self, script: &str) -> Run {
        let shared = root().join("../shared");
        let script = format!("import sys, pathlib\nDATA = pathlib.Path(sys.argv[1])\n{script}");
        let mut python = Command::new("python3");
        python.args(["-B", "-c", &script]).arg(shared.join("data")).env("PYTHONPATH", shared.join("eval"));
        Run::from(python.current_dir(&self.0).output().unwrap()).ok()
    }

    /// Writes a scene of `../shared/eval` as `mix.wav`, with its images in `truth/`.
    pub fn write_shared_scene(&self, name: &str) {
        self.python(&format!(
            "import scenes, soundfile
spec = next(s for s in scenes.read_specs(DATA / '../eval/scenes.toml') if s['name'] == '{name}')
scene = scenes.build(spec, DATA)
pathlib.Path('truth').mkdir()
for name, audio in [('mix', scene.mixture), *((f'truth/{{k}}', image) for k, image in enumerate(scene.images))]:
    soundfile.write(f'{{name}}.wav', audio, scene.rate, 'FLOAT')"
        ));
    }

    /// The gain that `unbraid score` gives with these arguments against a shared scene.
    pub fn gain_db(&self, arguments: &str) -> f64 {
        self.run(&format!("score {arguments} --truth truth --mixture mix.wav --json")).ok().json()["gain_db"]
            .as_f64()
            .unwrap()
    }

    /// The names in the folder, hidden ones too, sorted.
    pub fn names(&self) -> Vec<String> {
        self.names_in("")
    }

    /// The same, of a folder within it.
    pub fn names_in(&self, name: &str) -> Vec<String> {
        let entries = fs::read_dir(self.path(name)).unwrap();
        let mut names: Vec<_> =
            entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
        names.sort();
        names
    }
}

/// How a process ended.
pub struct Run {
    pub code: Option<i32>,
    pub stdout: Vec<u8>,
    pub stderr: String,
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        Self {
            code: output.status.code(),
            stdout: output.stdout,
            stderr: String::from_utf8_lossy(&output.stderr).into(),
        }
    }
}

impl Run {
    /// Asserts that it exited with 0.
    #[track_caller]
    pub fn ok(self) -> Self {
        assert_eq!(self.code, Some(0), "{}", self.stderr);
        self
    }

    /// Asserts that it exited with `code` and one error message, which holds `words`.
    #[track_caller]
    pub fn fails(self, code: i32, words: &str) -> Self {
        assert_eq!((self.code, self.stderr.matches("error: ").count()), (Some(code), 1), "{}", self.stderr);
        self.says(words)
    }

    /// Asserts that stderr holds `words`.
    #[track_caller]
    pub fn says(self, words: &str) -> Self {
        assert!(self.stderr.contains(words), "no {words:?} in: {}", self.stderr);
        self
    }

    pub fn text(&self) -> &str {
        str::from_utf8(&self.stdout).unwrap()
    }

    #[track_caller]
    pub fn json(&self) -> serde_json::Value {
        serde_json::from_slice(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}{}", self.text(), self.stderr))
    }
}

/// The contents of a file.
#[derive(Debug, PartialEq)]
pub struct Audio {
    pub samples: Vec<f32>,
    pub channels: usize,
    pub rate: u32,
}

impl Audio {
    pub fn frames(&self) -> usize {
        self.samples.len() / self.channels
    }
}

/// One channel of interleaved audio.
pub fn channel(interleaved: &[f32], channels: usize, index: usize) -> Vec<f32> {
    interleaved.iter().skip(index).step_by(channels).copied().collect()
}

/// Samples from `f32le` bytes.
pub fn floats(bytes: &[u8]) -> Vec<f32> {
    bytes.as_chunks().0.iter().map(|&bytes| f32::from_le_bytes(bytes)).collect()
}

pub fn voices(count: u64, rate: u32, seconds: f64) -> Vec<Vec<f32>> {
    (1..=count).map(|seed| speech_like(seed, rate, (seconds * f64::from(rate)) as usize)).collect()
}

/// Two talkers mixed by gains, each loudest on a channel of their own.
pub fn panned(rate: u32, seconds: f64) -> Scene {
    let gains = DMatrix::from_row_slice(2, 2, &[1.0, 0.6, 0.5, 1.0]);
    Scene::mixed(&voices(2, rate, seconds), &gains, rate).with_noise(-80.0, 0)
}

/// Two talkers and two microphones in a reverberant room.
pub fn room(rate: u32, seconds: f64) -> Scene {
    Scene::convolved(&voices(2, rate, seconds), &Room::around_a_table(2, 2).responses(rate), rate).with_noise(-40.0, 0)
}
