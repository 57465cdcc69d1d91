//! Stands in for the virtual microphones where there is neither PulseAudio nor PipeWire.

use std::sync::{Arc, atomic::AtomicU32};

use anyhow::{Result, ensure};
use unbraid::Config;

use crate::{audio::Output, names::Names};

pub enum VirtualMicrophones {}

impl VirtualMicrophones {
    pub fn prepare(wanted: bool) -> Result<Option<Self>> {
        ensure!(!wanted, "--virtual-mic needs PulseAudio or PipeWire; play into VB-Cable with --output and --solo");
        Ok(None)
    }

    pub fn offer(&mut self, _: &Config, _: &Names, _: Arc<AtomicU32>) -> Result<Output> {
        match *self {}
    }
}
