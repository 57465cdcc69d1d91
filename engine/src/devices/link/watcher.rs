//! Opens a link's devices, looks after them, and reports on them.

use std::{sync::Arc, time::Instant};

use crossbeam_channel::Sender;

use super::{
    Branches, LinkEvent, Port, Route,
    capture::Capture,
    joiner::{Tributary, joiner},
    outlet::Outlet,
    side::Side,
};
use crate::{
    config::Config,
    devices::{Delay, DeviceError, LinkReport, Moment, arrivals::Arrivals},
    pipeline::{Input, Output},
};

pub(super) struct Watcher {
    config: Config,
    arrivals: Arc<Arrivals>,
    /// The output and the virtual microphones. They are before `input`, so that they close first and do not run dry.
    outlets: [Option<Outlet>; 2],
    input: Side<Capture>,
    playback: Option<Side<Tributary>>,
    events: Sender<LinkEvent>,
}

impl Watcher {
    pub fn open(
        mut input: Input,
        output: Output,
        route: Route,
        branches: Branches,
        events: Sender<LinkEvent>,
    ) -> Result<Self, DeviceError> {
        let config = input.config().clone();
        let arrivals = Arc::new(Arrivals::new(Instant::now(), config.rate));
        let virtual_mic = branches.virtual_mic.map(|port| Outlet::new(port, input.add_call_output()));
        let outlets = [route.output.map(|port| Outlet::new(port, output)), virtual_mic];
        let join = |port: Port| {
            let (tributary, joiner) = joiner(route.microphones.len(), config.rate, &port.format);
            (Side::new(port, tributary), joiner)
        };
        let (playback, joiner) = branches.playback.map(join).unzip();
        let input = Side::new(route.input, Capture::new(input, route.microphones, joiner, arrivals.clone()));
        let mut watcher = Self { config, arrivals, outlets, input, playback, events };
        // The input starts last, while the others wait in silence, so that none of it is missed.
        for outlet in watcher.outlets.iter_mut().flatten() {
            outlet.open(&watcher.config, &watcher.input.port, &watcher.arrivals)?;
        }
        watcher.playback.iter_mut().try_for_each(|side| listen(side, Tributary::take))?;
        listen(&mut watcher.input, Capture::take)?;
        Ok(watcher)
    }

    pub fn watch(&mut self) {
        // Once libjack has lost a client, opening the next frees all the others, so they are closed together.
        let jack_is_gone = self.sides().any(|(port, is_gone, _)| port.device.is_jack() && is_gone);
        let tell = |event| _ = self.events.send(event);
        match look(&mut self.input, jack_is_gone) {
            Some(Ok(id)) => tell(LinkEvent::InputBack(id)),
            Some(Err(id)) => {
                self.input.lend().end.iter_mut().for_each(Capture::flush);
                self.arrivals.note_gap();
                tell(LinkEvent::InputLost(id));
            }
            None => {}
        }
        let outlets = self.outlets.iter_mut().flatten().map(|outlet| look(&mut outlet.side, jack_is_gone));
        for change in outlets.chain(self.playback.iter_mut().map(|side| look(side, jack_is_gone))).flatten() {
            tell(change.map_or_else(LinkEvent::OutputLost, LinkEvent::OutputBack));
        }
    }

    /// A device that is found but does not open is still on its way back, and is tried again.
    pub fn reconnect(&mut self) {
        for place in 0..self.outlets.len() {
            if self.is_clear()
                && let Some(outlet) = &mut self.outlets[place]
                && outlet.side.find_again(false, &self.events)
            {
                let _ = outlet.open(&self.config, &self.input.port, &self.arrivals);
            }
        }
        if self.is_clear()
            && let Some(side) = &mut self.playback
            && side.find_again(true, &self.events)
        {
            side.lend().end.iter().for_each(|tributary| tributary.arrivals.note_gap());
            let _ = listen(side, Tributary::take);
        }
        if self.is_clear() && self.input.find_again(true, &self.events) {
            let _ = listen(&mut self.input, Capture::take);
        }
    }

    pub fn report(&self) -> LinkReport {
        let input_ms = self.input.delay_ms();
        let engine_ms = 1000.0 * self.config.delay_frames() as f64 / f64::from(self.config.rate);
        let unplayed = Delay { total_ms: input_ms + engine_ms, input_ms, engine_ms, ..Delay::default() };
        let [output, virtual_mic] = self.outlets.each_ref().map(Option::as_ref);
        LinkReport {
            input: self.input.report.clone(),
            output: output.map(|outlet| outlet.side.report.clone()),
            delay: output.or(virtual_mic).map_or(unplayed, |outlet| outlet.delay(unplayed)),
            virtual_mic: virtual_mic.map(|outlet| outlet.side.report.clone()),
            virtual_mic_delay: virtual_mic.map(|outlet| outlet.delay(unplayed)),
            playback: self.playback.as_ref().map(|side| side.report.clone()),
            drift_ppm: output.and_then(Outlet::drift_ppm),
        }
    }

    /// Each device, whether it is gone, and whether it lingers.
    fn sides(&self) -> impl Iterator<Item = (&Port, bool, bool)> {
        fn state<End>(side: &Side<End>) -> (&Port, bool, bool) {
            (&side.port, side.is_gone(), side.lingers())
        }
        let outlets = self.outlets.iter().flatten().map(|outlet| state(&outlet.side));
        outlets.chain(self.playback.iter().map(state)).chain([state(&self.input)])
    }

    /// Whether every dead stream has been closed.
    fn is_clear(&self) -> bool {
        self.sides().all(|(.., lingers)| !lingers)
    }
}

/// Opens an input, whose callback gives its frames and their width to the side's end.
fn listen<End: Send + 'static>(
    side: &mut Side<End>,
    take: fn(&mut End, &[f32], usize, Moment),
) -> Result<(), DeviceError> {
    let (Port { device, format }, mut loan) = (&side.port, side.lend());
    let width = format.channels;
    let stream = device.open_input(format, move |samples, moment| {
        // The whole loan moves into the callback, and goes home with it.
        let loan = &mut loan;
        loan.end.iter_mut().for_each(|end| take(end, samples, width, moment));
    })?;
    side.run(stream);
    Ok(())
}

/// The device's id if it has come back, or as an error if it has gone.
fn look<End>(side: &mut Side<End>, jack_is_gone: bool) -> Option<Result<String, String>> {
    let is_present = side.look(side.is_gone() || jack_is_gone && side.port.device.is_jack())?;
    Some(if is_present { Ok(side.report.id.clone()) } else { Err(side.report.id.clone()) })
}
