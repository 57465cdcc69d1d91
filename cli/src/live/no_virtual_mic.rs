//! Stands in for the virtual microphones where there is neither PulseAudio nor PipeWire.

use anyhow::{Result, ensure};
use unbraid::{Config, devices::Device};

use crate::names::Names;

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

    pub fn offer(&mut self, _: &Config, _: &Names) -> Result<Device> {
        match *self {}
    }
}
