//! A command that runs while the test does something else.

use std::{fs, process::Command};

use tempfile::NamedTempFile;

use super::{
    Run,
    server::{Process, wait_until},
};

/// It ends when this is dropped.
pub struct Background {
    process: Process,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

impl Background {
    pub fn start(command: &mut Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        let process = Process::spawn(command.stdout(stdout.reopen().unwrap()).stderr(stderr.reopen().unwrap()));
        Self { process, stdout, stderr }
    }

    /// What it has written to stdout so far.
    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into()
    }

    /// The last whole line of `--status-json`, or null.
    pub fn status(&self) -> serde_json::Value {
        self.stdout().lines().rev().find_map(|line| serde_json::from_str(line).ok()).unwrap_or_default()
    }

    /// What it has written to stderr so far.
    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into()
    }

    /// Waits until `done`, and fails at once if the command ends first.
    #[track_caller]
    pub fn wait_until(&mut self, what: &str, mut done: impl FnMut(&Self) -> bool) {
        wait_until(what, || {
            let (ended, done) = (self.process.0.try_wait().unwrap(), done(self));
            assert!(done || ended.is_none(), "it ended before {what}: {}", self.stderr());
            done
        });
    }

    /// Waits until stderr holds `words`.
    #[track_caller]
    pub fn wait_for(&mut self, words: &str) {
        self.wait_until(&format!("it says {words:?}"), |run| run.stderr().contains(words));
    }

    /// The processor time that it has used, in clock ticks of 10 ms.
    pub fn ticks(&self) -> u64 {
        let stat = fs::read_to_string(format!("/proc/{}/stat", self.process.0.id())).unwrap();
        stat.rsplit(')').next().unwrap().split_whitespace().skip(11).take(2).map(|n| n.parse::<u64>().unwrap()).sum()
    }

    pub fn signal(&mut self, signal: i32) {
        self.process.signal(signal);
    }

    /// Sends a signal, and waits for the end.
    pub fn end_with(mut self, signal: i32) -> Run {
        self.signal(signal);
        self.finish()
    }

    /// Waits for the end.
    pub fn finish(mut self) -> Run {
        wait_until("the command ends", || self.process.0.try_wait().unwrap().is_some());
        Run {
            code: self.process.0.wait().unwrap().code(),
            stdout: fs::read(&self.stdout).unwrap(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Background {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("the command said:\n{}", self.stderr());
        }
    }
}
