//! Stands in for the virtual microphones where there is neither PulseAudio nor PipeWire.

use std::sync::Arc;

use anyhow::{Result, ensure};
use parking_lot::Mutex;
use unbraid::Config;

use super::selection::Selection;
use crate::{audio::Output, names::Names};

pub enum VirtualMicrophones {}

impl VirtualMicrophones {
    pub fn lack_server() -> bool {
        false
    }

    pub fn prepare(wanted: bool) -> Result<Option<Self>> {
        ensure!(
            !wanted,
            "--virtual-mic needs PulseAudio or PipeWire; play into BlackHole or VB-Cable with --output and --solo"
        );
        Ok(None)
    }

    pub fn offer(&mut self, _: &Config, _: &Names, _: Arc<Mutex<Selection>>) -> Result<Output> {
        match *self {}
    }
}
