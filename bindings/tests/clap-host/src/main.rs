//! A CLAP host for the plugin's tests. It loads the bundle of its argument, and answers each line of stdin with one.
//!
//! | Line | Does |
//! |---|---|
//! | `activate CHANNELS RATE BLOCK realtime\|offline` | Deactivates and activates. It answers with the latency |
//! | `set NAME TEXT` | Sets a parameter at the start of the next block |
//! | `play FILE [FRAME]` | Processes a file of planar `f32` in place, with the timeline playing from that frame |
//! | `reset`, `save FILE`, `load FILE` | As their names say |

use std::{env, error::Error, ffi::CString, fs, io, thread};

use clack_extensions::{
    audio_ports_config::{AudioPortsConfigBuffer, PluginAudioPortsConfig},
    latency::PluginLatency,
    params::{ParamInfoBuffer, PluginParams},
    render::{PluginRender, RenderMode},
    state::PluginState,
};
use clack_host::{
    events::{
        EventFlags,
        event_types::{ParamValueEvent, TransportEvent, TransportFlags},
    },
    prelude::*,
    utils::{BeatTime, SecondsTime},
};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

struct Host {
    instance: PluginInstance<()>,
    active: Option<Active>,
    events: EventBuffer,
}

struct Active {
    processor: StartedPluginAudioProcessor<()>,
    channels: usize,
    audio: PluginAudioConfiguration,
}

fn main() -> Result<()> {
    // SAFETY: the bundle is the one under test.
    let entry = unsafe { PluginEntry::load(env::args_os().nth(1).ok_or("name a bundle")?) }?;
    let descriptor = entry.get_plugin_factory().and_then(|factory| factory.plugin_descriptor(0));
    let id = descriptor.and_then(|descriptor| descriptor.id()).ok_or("the bundle has no plugin")?;
    let instance = PluginInstance::new(|_| (), |_| (), &entry, id, &HostInfo::new("Tests", "Unbraid", "", "1")?)?;
    let mut host = Host { instance, active: None, events: EventBuffer::new() };
    for line in io::stdin().lines() {
        println!("{}", host.obey(&line?.split(' ').collect::<Vec<_>>())?);
        host.instance.call_on_main_thread_callback();
    }
    host.deactivate();
    Ok(())
}

impl Host {
    fn obey(&mut self, words: &[&str]) -> Result<u32> {
        let plugin = &self.instance.plugin_handle();
        let state = plugin.get_extension::<PluginState>().ok_or("it has no state")?;
        match *words {
            ["activate", channels, rate, block, mode] => {
                let (sample_rate, max_frames_count) = (rate.parse()?, block.parse()?);
                let audio = PluginAudioConfiguration { sample_rate, min_frames_count: 1, max_frames_count };
                let mode = if mode == "offline" { RenderMode::Offline } else { RenderMode::Realtime };
                return self.activate(channels.parse()?, audio, mode);
            }
            ["set", name, text] => {
                let (params, mut buffer) =
                    (plugin.get_extension::<PluginParams>().ok_or("no parameters")?, ParamInfoBuffer::new());
                let id = (0..params.count(plugin)).find_map(|index| {
                    params
                        .get_info(plugin, index, &mut buffer)
                        .filter(|info| info.name == name.as_bytes())
                        .map(|info| info.id)
                });
                let id = id.ok_or("no such parameter")?;
                let value = params.text_to_value(plugin, id, &CString::new(text)?).ok_or("no such value")?;
                self.events.push(&ParamValueEvent::new(0, id, Pckn::match_all(), value));
            }
            ["play", file, ref position @ ..] => {
                let position = position.first().map(|frame| frame.parse()).transpose()?;
                let bytes = fs::read(file)?;
                let mut samples: Vec<_> = bytes.as_chunks().0.iter().map(|&bytes| f32::from_ne_bytes(bytes)).collect();
                let (active, events) = (self.active.as_mut().ok_or("it is not active")?, &mut self.events);
                on_audio_thread(|| active.play(&mut samples, position, events))?;
                fs::write(file, samples.iter().map(|sample| sample.to_ne_bytes()).collect::<Vec<_>>().as_flattened())?;
            }
            ["reset"] => {
                let active = self.active.as_mut().ok_or("it is not active")?;
                on_audio_thread(|| active.processor.reset());
            }
            ["save", file] => state.save(plugin, &mut fs::File::create(file)?)?,
            ["load", file] => state.load(plugin, &mut fs::File::open(file)?)?,
            _ => return Err(format!("cannot {words:?}").into()),
        }
        Ok(0)
    }

    fn activate(&mut self, channels: usize, audio: PluginAudioConfiguration, mode: RenderMode) -> Result<u32> {
        self.deactivate();
        let (plugin, mut buffer) = (&self.instance.plugin_handle(), AudioPortsConfigBuffer::new());
        let layouts = plugin.get_extension::<PluginAudioPortsConfig>().ok_or("it has no layouts")?;
        let layout = (0..layouts.count(plugin)).find_map(|index| {
            let layout = layouts.get(plugin, index, &mut buffer)?;
            (layout.main_input?.channel_count as usize == channels).then_some(layout.id)
        });
        layouts.select(plugin, layout.ok_or("it has no such layout")?)?;
        plugin.get_extension::<PluginRender>().ok_or("it has no modes")?.set(plugin, mode)?;
        let processor =
            self.instance.activate(|_, _| (), audio)?.start_processing().map_err(|error| error.to_string())?;
        self.active = Some(Active { processor, channels, audio });
        let plugin = &self.instance.plugin_handle();
        Ok(plugin.get_extension::<PluginLatency>().ok_or("it reports no latency")?.get(plugin))
    }

    fn deactivate(&mut self) {
        if let Some(active) = self.active.take() {
            self.instance.deactivate(active.processor.stop_processing());
        }
    }
}

impl Active {
    fn play(&mut self, planar: &mut [f32], position: Option<usize>, events: &mut EventBuffer) -> Result<()> {
        let (frames, block) = (planar.len() / self.channels, self.audio.max_frames_count as usize);
        let [mut inputs, mut outputs] = [(); 2].map(|()| AudioPorts::with_capacity(self.channels, 1));
        for start in (0..frames).step_by(block) {
            let span = start..frames.min(start + block);
            let mut microphones: Vec<_> = planar.chunks(frames).map(|channel| channel[span.clone()].to_vec()).collect();
            let channels = AudioPortBufferType::f32_input_only(microphones.iter_mut().map(InputChannel::variable));
            let input = inputs.with_input_buffers([AudioPortBuffer { latency: 0, channels }]);
            let channels = AudioPortBufferType::f32_output_only(
                planar.chunks_mut(frames).map(|channel| &mut channel[span.clone()]),
            );
            let mut output = outputs.with_output_buffers([AudioPortBuffer { latency: 0, channels }]);
            let transport = position.map(|first| playing((first + start) as f64 / self.audio.sample_rate));
            self.processor.process(
                &input,
                &mut output,
                &events.as_input(),
                &mut OutputEvents::void(),
                None,
                transport.as_ref(),
            )?;
            events.clear();
        }
        Ok(())
    }
}

fn on_audio_thread<T: Send>(work: impl FnOnce() -> T + Send) -> T {
    thread::scope(|scope| scope.spawn(work).join().expect("the audio thread failed"))
}

fn playing(seconds: f64) -> TransportEvent {
    let (no_beats, no_seconds) = (BeatTime::from_int(0), SecondsTime::from_int(0));
    TransportEvent {
        header: EventHeader::new_core(0, EventFlags::empty()),
        flags: TransportFlags::IS_PLAYING | TransportFlags::HAS_SECONDS_TIMELINE,
        song_pos_seconds: SecondsTime::from_float(seconds),
        song_pos_beats: no_beats,
        tempo: 0.0,
        tempo_inc: 0.0,
        loop_start_beats: no_beats,
        loop_end_beats: no_beats,
        loop_start_seconds: no_seconds,
        loop_end_seconds: no_seconds,
        bar_start: no_beats,
        bar_number: 0,
        time_signature_numerator: 0,
        time_signature_denominator: 0,
    }
}
