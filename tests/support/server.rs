//! What the private sound servers share: a home of their own, and ending by process id.

use std::{
    fs::File,
    io,
    os::unix::process::CommandExt,
    path::Path,
    process::{Child, Command, Stdio},
    thread::sleep,
    time::{Duration, Instant},
};

use tempfile::TempDir;

/// How long a test waits for something that must happen. Only a failing test waits it out.
const PATIENCE: Duration = Duration::from_secs(90);
/// How long a process has to end after it is asked to, before it is killed.
const GRACE: Duration = Duration::from_secs(3);

/// Waits until `done`, and fails the test if that takes absurdly long.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let start = Instant::now();
    while !done() {
        assert!(start.elapsed() < PATIENCE, "gave up waiting until {what}");
        sleep(Duration::from_millis(10));
    }
}

/// A server's private folder.
pub struct Home {
    folder: TempDir,
}

impl Home {
    /// A folder whose ALSA knows the devices in `asound_conf`, and no others.
    pub fn new(asound_conf: &str) -> Self {
        // Under /tmp, because the path of a socket must be short.
        let folder = tempfile::Builder::new().prefix("unbraid-").tempdir_in("/tmp").unwrap();
        std::fs::write(folder.path().join("asound.conf"), asound_conf).unwrap();
        Self { folder }
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }

    /// Hides the machine's own sound devices and servers from `command`, and shows it this folder's.
    pub fn env<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        let home = self.path();
        let no_bus = format!("unix:path={}", home.join("no-bus").display());
        for variable in ["HOME", "XDG_RUNTIME_DIR", "XDG_CONFIG_HOME", "XDG_STATE_HOME"] {
            command.env(variable, home);
        }
        command
            .env("ALSA_CONFIG_PATH", home.join("asound.conf"))
            .env("PULSE_SERVER", format!("unix:{}", home.join("socket").display()))
            .env("PULSE_COOKIE", home.join("cookie"))
            .env("JACK_DEFAULT_SERVER", home.file_name().unwrap())
            .env("JACK_NO_START_SERVER", "1")
            .env("JACK_NO_AUDIO_RESERVATION", "1")
            .envs(["DBUS_SESSION_BUS_ADDRESS", "DBUS_SYSTEM_BUS_ADDRESS"].map(|bus| (bus, &no_bus)))
            .env_remove("PIPEWIRE_RUNTIME_DIR")
            .env_remove("PIPEWIRE_NODE")
            .env_remove("PULSE_SOURCE")
            .env_remove("PULSE_SINK")
    }

    /// Starts a server here. What it prints goes to a log, which is shown if it fails to come up.
    pub fn serve(&self, command: &mut Command, mut is_up: impl FnMut() -> bool) -> Process {
        let log_path = self.path().join("server.log");
        let log = File::create(&log_path).unwrap();
        let mut server =
            Process::spawn(self.env(command).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log));
        wait_until("the sound server is up", || {
            let ended = server.0.try_wait().unwrap();
            assert!(ended.is_none(), "the sound server ended: {}", std::fs::read_to_string(&log_path).unwrap());
            is_up()
        });
        server
    }
}

/// A child process that ends when this is dropped, or when the thread that started it ends.
pub struct Process(pub Child);

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        #[cfg(target_os = "linux")]
        // SAFETY: between fork and exec the closure makes one system call, and neither allocates nor locks.
        unsafe {
            command.pre_exec(|| match libc::prctl(libc::PR_SET_PDEATHSIG, libc::SIGTERM) {
                0 => Ok(()),
                _ => Err(io::Error::last_os_error()),
            });
        }
        Self(command.spawn().unwrap_or_else(|error| panic!("cannot start {:?}: {error}", command.get_program())))
    }

    /// Sends a signal, such as `libc::SIGINT`, unless the process has ended.
    pub fn signal(&mut self, signal: i32) {
        if matches!(self.0.try_wait(), Ok(None)) {
            // SAFETY: kill takes no pointers. The child has not been reaped, so the id is still its own.
            unsafe { libc::kill(self.0.id() as i32, signal) };
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        self.signal(libc::SIGTERM);
        let asked = Instant::now();
        while matches!(self.0.try_wait(), Ok(None)) && asked.elapsed() < GRACE {
            sleep(Duration::from_millis(5));
        }
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
