//! Offers each source to other programs as a microphone.
//!
//! Each is a `module-pipe-source`, which PulseAudio and PipeWire both have: the server reads a named pipe, and this
//! process writes to it. The modules belong to the server and outlive a crash, so a lock file tells the next run that
//! they are there and that nobody feeds them.

use std::{
    env,
    fs::{self, DirBuilder, File, TryLockError},
    io::{Read, Write},
    os::{
        fd::AsRawFd,
        unix::{
            fs::{DirBuilderExt, MetadataExt, OpenOptionsExt},
            process::CommandExt,
        },
    },
    path::PathBuf,
    process::{Command, Stdio},
    sync::{
        Arc,
        atomic::{AtomicU32, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use crossbeam_channel::{RecvTimeoutError, Sender};
use parking_lot::Mutex;
use unbraid::Config;

use super::drain::Destination;
use crate::{console::quoted, names::Names};

/// The sources are called this, and then their number.
const NAME: &str = "unbraid_";
/// How often the server is asked whether it still has the sources, which it forgets when it restarts.
const CHECK_INTERVAL: Duration = Duration::from_secs(2);
/// The most audio that may wait in a pipe, in seconds. A server that has no listener stops reading, and the next one
/// should neither hear old talk nor lag for ever.
const MAX_BACKLOG_S: f64 = 0.15;
/// What is left of a backlog that grew too long, in seconds: two of PipeWire's usual cycles.
const KEPT_BACKLOG_S: f64 = 0.045;
/// The most bytes that may wait in a pipe at any rate, which leaves room for a block in Linux's 64 KiB.
const MAX_BACKLOG_BYTES: usize = 48 << 10;

/// The right to offer the microphones. Dropping it removes them.
pub struct VirtualMicrophones {
    folder: PathBuf,
    _lock: File,
    /// Dropping the sender tells the thread to end.
    keeper: Option<(Sender<()>, JoinHandle<()>)>,
}

impl VirtualMicrophones {
    /// Removes any microphones that a crashed run left and, if they are `wanted`, claims the right to offer new ones.
    ///
    /// Call it before any thread is started.
    pub fn prepare(wanted: bool) -> Result<Option<Self>> {
        // SAFETY: getuid takes nothing and cannot fail.
        let user = unsafe { libc::getuid() };
        let base = env::var_os("XDG_RUNTIME_DIR").map_or_else(env::temp_dir, PathBuf::from);
        let folder = base.join(format!("unbraid-microphones-{user}"));
        if !wanted {
            if folder.join("lock").exists() {
                drop(Self::claim(folder, user));
            }
            return Ok(None);
        }
        pactl(&["info"]).context("--virtual-mic needs PulseAudio or PipeWire, and `pactl` from pulseaudio-utils")?;
        let claim = Self::claim(folder, user)?;
        unload()?;
        pin_default_source();
        Ok(Some(claim))
    }

    fn claim(folder: PathBuf, user: u32) -> Result<Self> {
        let failure = || format!("cannot keep the virtual microphones' pipes in {}", quoted(&folder));
        DirBuilder::new().recursive(true).mode(0o700).create(&folder).with_context(failure)?;
        ensure!(fs::symlink_metadata(&folder)?.uid() == user, "{}: it is another user's", failure());
        let lock = File::create(folder.join("lock")).with_context(failure)?;
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => bail!("another `unbraid live` offers virtual microphones; end it first"),
            locked => locked.with_context(failure)?,
        }
        Ok(Self { folder, _lock: lock, keeper: None })
    }

    /// Makes the microphones. A source whose bit is set in `muted` is silent on its own.
    pub fn offer(&mut self, config: &Config, names: &Names, muted: Arc<AtomicU32>) -> Result<Feeder> {
        let (folder, sources, rate) = (self.folder.clone(), config.sources, config.rate);
        let names = names.clone();
        let load_all = move || -> Result<Vec<File>> {
            unload()?;
            (1..=sources)
                .map(|number| load(folder.join(format!("source-{number}")), number, &names.label(number - 1), rate))
                .collect()
        };
        let pipes = Arc::new(Mutex::new(load_all().context("cannot make the virtual microphones")?));
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let shared = pipes.clone();
        let keeper = thread::spawn(move || {
            while stopped.recv_timeout(CHECK_INTERVAL) == Err(RecvTimeoutError::Timeout) {
                if modules().is_ok_and(|modules| modules.len() < sources)
                    && let Ok(pipes) = load_all()
                {
                    *shared.lock() = pipes;
                }
            }
        });
        self.keeper = Some((stop, keeper));
        Ok(Feeder { pipes, muted, gains: vec![1.0; sources], rate })
    }
}

impl Drop for VirtualMicrophones {
    fn drop(&mut self) {
        if let Some((stop, keeper)) = self.keeper.take() {
            drop(stop);
            let _ = keeper.join();
        }
        // A server that cannot be reached has ended, and its modules with it.
        let _ = unload();
        let _ = fs::remove_dir_all(&self.folder);
    }
}

fn pactl(arguments: &[&str]) -> Result<String> {
    // In a group of its own, so that a Ctrl-C that is meant for this process does not cut it short.
    let mut command = Command::new("pactl");
    let output = command.args(arguments).env("LC_ALL", "C").stdin(Stdio::null()).process_group(0).output()?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{}", complaint.lines().next().unwrap_or("pactl failed"));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}

/// The numbers of the server's modules that are ours.
fn modules() -> Result<Vec<String>> {
    let ours = |line: &&str| line.contains("\tmodule-pipe-source\t") && line.contains(&format!("source_name={NAME}"));
    Ok(pactl(&["list", "short", "modules"])?
        .lines()
        .filter(ours)
        .flat_map(|line| line.split('\t').next())
        .map(Into::into)
        .collect())
}

fn unload() -> Result<()> {
    modules()?.iter().try_for_each(|module| pactl(&["unload-module", module]).map(drop))
}

fn load(pipe: PathBuf, number: usize, label: &str, rate: u32) -> Result<File> {
    // The servers unquote this twice and differ in their escapes, so those characters become their look-alikes.
    let label = label.replace('"', "\u{201d}").replace('\'', "\u{2019}").replace('\\', "\u{2216}");
    let _ = fs::remove_file(&pipe);
    let arguments = format!(
        "source_name={NAME}{number} file=\"{}\" format=float32le rate={rate} channels=1 channel_map=mono \
         source_properties='device.description=\"unbraid {label}\"'",
        pipe.display()
    );
    pactl(&["load-module", "module-pipe-source", &arguments])?;
    // Open for reading too, so that old audio can be taken out again.
    let file = File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(&pipe);
    file.with_context(|| format!("the sound server made no pipe at {}; is it on another machine?", quoted(&pipe)))
}

/// Keeps this process on the microphones that are the default now. Otherwise it would follow the default to one of its
/// own sources as soon as the user chose that for a call, and hear only itself.
fn pin_default_source() {
    let Ok(source) = pactl(&["get-default-source"]) else { return };
    if env::var_os("PULSE_SOURCE").is_none() {
        // SAFETY: `prepare` runs before any other thread, so nothing reads the environment meanwhile.
        unsafe { env::set_var("PULSE_SOURCE", source.trim()) };
    }
}

/// Writes the sources to the microphones' pipes, and never waits for them.
pub struct Feeder {
    pipes: Arc<Mutex<Vec<File>>>,
    muted: Arc<AtomicU32>,
    gains: Vec<f32>,
    rate: u32,
}

impl Destination for Feeder {
    fn write(&mut self, _: &[f32], separated: &[f32]) -> Result<()> {
        let (sources, muted) = (self.gains.len(), self.muted.load(Relaxed));
        let bytes_in = |seconds: f64| size_of::<f32>() * (seconds * f64::from(self.rate)) as usize;
        let (most, kept) = (bytes_in(MAX_BACKLOG_S).min(MAX_BACKLOG_BYTES), bytes_in(KEPT_BACKLOG_S));
        for (source, (pipe, gain)) in self.pipes.lock().iter_mut().zip(&mut self.gains).enumerate() {
            let waiting = backlog(pipe);
            if waiting > most {
                let _ = pipe.read(&mut vec![0; waiting - kept]);
            }
            // Muting fades over the block.
            let from = std::mem::replace(gain, f32::from(muted >> source & 1 == 0));
            let slope = (*gain - from) / (separated.len() / sources) as f32;
            let samples = separated.iter().skip(source).step_by(sources).enumerate();
            let bytes: Vec<u8> = samples.flat_map(|(at, x)| (x * (from + slope * at as f32)).to_le_bytes()).collect();
            // A write of this size goes in whole or not at all, so a full pipe never splits a sample.
            let _ = bytes.chunks(libc::PIPE_BUF).try_for_each(|chunk| pipe.write_all(chunk));
        }
        Ok(())
    }

    fn finish(self) -> Result<()> {
        Ok(())
    }
}

/// The bytes that wait in a pipe.
fn backlog(pipe: &File) -> usize {
    let mut bytes: libc::c_int = 0;
    // SAFETY: the descriptor is open, and FIONREAD writes one int.
    unsafe { libc::ioctl(pipe.as_raw_fd(), libc::FIONREAD, &mut bytes) };
    bytes as usize
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unread_pipe_holds_only_recent_audio_and_a_muted_one_silence() {
        let folder = tempfile::tempdir().unwrap();
        let paths = ["1", "2"].map(|name| folder.path().join(name));
        assert!(Command::new("mkfifo").args(&paths).status().unwrap().success());
        let open = |path| File::options().read(true).write(true).custom_flags(libc::O_NONBLOCK).open(path).unwrap();
        let pipes = Arc::new(Mutex::new(paths.iter().map(open).collect()));
        let mut feeder = Feeder { pipes, muted: Arc::new(0b10.into()), gains: vec![1.0; 2], rate: 16_000 };
        (1..=500).for_each(|block| feeder.write(&[], &[block as f32; 2 * 160]).unwrap());
        let [heard, muted] = paths.each_ref().map(|path| {
            let mut bytes = vec![0; backlog(&open(path))];
            open(path).read_exact(&mut bytes).unwrap();
            bytes.as_chunks().0.iter().map(|&sample| f32::from_le_bytes(sample)).collect::<Vec<_>>()
        });
        assert!(heard[0] >= 484.0 && heard.last() == Some(&500.0) && heard.is_sorted(), "from {}", heard[0]);
        assert!(muted.len() == heard.len() && muted.iter().all(|&sample| sample == 0.0));
    }
}
