//! Unbraid as a CLAP and VST3 plugin: microphones in, and a source on each channel out.
//!
//! ```text
//! host ─► callback: splice ─► processor ─► amount, bypass ─► splice ─► host
//!            │ what it has not just heard     ▲ the latest filter
//!            └──────────────────────────► learner ◄──► the project file
//! ```

mod callback;
mod learner;
mod parameters;
mod playhead;
mod splice;
mod vst3;
mod worker;

use std::sync::Arc;

use nice_plug::{prelude::*, util::permit_alloc};
use unbraid::Config;

use callback::Callback;
use parameters::Parameters;
use playhead::Position;
use worker::Worker;

#[derive(Default)]
struct Unbraid {
    parameters: Arc<Parameters>,
    /// It outlasts a deactivation, so that a change of block size loses nothing.
    callback: Callback,
    /// In real time, while the plugin is active. An offline render learns in the callback.
    worker: Option<Worker>,
}

const fn layout(channels: u32, name: &'static str) -> AudioIOLayout {
    let (input, output) = (Some("Microphones"), Some("Sources"));
    AudioIOLayout {
        main_input_channels: NonZeroU32::new(channels),
        main_output_channels: NonZeroU32::new(channels),
        names: PortNames { layout: Some(name), main_input: input, main_output: output, ..PortNames::const_default() },
        ..AudioIOLayout::const_default()
    }
}

impl Plugin for Unbraid {
    const NAME: &str = "Unbraid";
    const VENDOR: &str = "Unbraid";
    const URL: &str = "";
    const EMAIL: &str = "";
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    const AUDIO_IO_LAYOUTS: &[AudioIOLayout] = &[
        layout(2, "2 microphones"),
        layout(3, "3 microphones"),
        layout(4, "4 microphones"),
        layout(5, "5 microphones"),
        layout(6, "6 microphones"),
        layout(7, "7 microphones"),
        layout(8, "8 microphones"),
    ];

    type Editor = ();
    type SysExMessage = ();
    type BackgroundTask = ();

    fn params(&self) -> Arc<dyn Params> {
        self.parameters.clone()
    }

    fn activate(
        &mut self,
        layout: &AudioIOLayout,
        buffers: &BufferConfig,
        host: &mut impl ActivateContext<Self>,
    ) -> bool {
        let channels = layout.main_input_channels.map_or(0, NonZeroU32::get) as usize;
        // The trainer switches dereverberation off while the parameter is.
        let config = Config { dereverb: true, ..Config::new(channels, buffers.sample_rate.round() as u32) };
        let is_offline = buffers.process_mode == ProcessMode::Offline;
        self.worker = None;
        if self.callback.activate(&config, is_offline, &self.parameters).is_err() {
            return false;
        }
        host.set_latency_samples(config.delay_frames() as u32);
        self.worker = if is_offline { None } else { Worker::start(self.parameters.clone()).ok() };
        is_offline || self.worker.is_some()
    }

    fn reset(&mut self) {
        match self.worker {
            Some(_) => self.callback.reset(),
            None => permit_alloc(|| self.callback.begin_render(&self.parameters)),
        }
    }

    fn process(
        &mut self,
        buffer: &mut Buffer,
        _: &mut AuxiliaryBuffers,
        host: &mut impl ProcessContext<Self>,
    ) -> ProcessStatus {
        let (transport, buffers) = (host.transport(), buffer.as_slice());
        let position = match transport.pos_samples() {
            _ if transport.recording => Position::Recording,
            Some(frame) if transport.playing => Position::Playing(frame),
            _ => Position::Stopped,
        };
        match self.worker {
            Some(_) => self.callback.process(buffers, position, &self.parameters),
            None => permit_alloc(|| self.callback.render(buffers, position, &self.parameters)),
        }
        ProcessStatus::Tail(self.callback.delay_frames() as u32)
    }

    fn deactivate(&mut self) {
        self.worker = None;
    }
}

impl ClapPlugin for Unbraid {
    const CLAP_ID: &str = "unbraid.unbraid";
    const CLAP_DESCRIPTION: Option<&str> = Some("Takes the other talkers' bleed out of each microphone");
    const CLAP_MANUAL_URL: Option<&str> = None;
    const CLAP_SUPPORT_URL: Option<&str> = None;
    const CLAP_FEATURES: &[ClapFeature] =
        &[ClapFeature::AudioEffect, ClapFeature::Restoration, ClapFeature::Stereo, ClapFeature::Surround];
}

impl Vst3Plugin for Unbraid {
    const VST3_CLASS_ID: [u8; 16] = *b"UnbraidSeparator";
    const VST3_SUBCATEGORIES: &[Vst3SubCategory] = &[Vst3SubCategory::Fx, Vst3SubCategory::Restoration];
}

nice_export_clap!(Unbraid);
