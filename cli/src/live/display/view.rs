//! What the display shows. Sixteen microphones and sources fit in 80×24.

use ratatui::{
    Frame,
    layout::{Constraint::*, Layout, Rect},
    style::{Color, Style, Stylize},
    text::{Line, Span, Text},
    widgets::{Paragraph, Wrap},
};
use unbraid::{Config, Level, Model, learn::State};

use super::spectrogram::Spectrograms;
use crate::{console::plain, directions::whole_degrees, live::summary::Snapshot, names::Names};

/// The level at a meter's left end, in dB below full scale.
const METER_DB: f32 = 60.0;
/// The columns of a row that are not its bar. All bars have one length, so that levels can be compared.
const BESIDE_METER: u16 = 22;
/// The most of a name that is shown beside its bar.
const NAME_COLUMNS: usize = 8;
/// A peak above this is marked as clipping, in dB.
const CLIPPING_DB: f32 = -0.1;
/// The tallest spectrogram, in lines: a band to each half of one.
const SPECTROGRAM_LINES: u16 = 24;
const KEYS: [(&str, &str); 9] = [
    ("↑↓", "pick"),
    ("s", "solo"),
    ("m", "mute"),
    ("w", "swap"),
    ("b", "bypass"),
    ("f", "freeze"),
    ("l", "relearn"),
    ("r", "record"),
    ("q", "quit"),
];

pub struct View {
    pub selected: usize,
    /// Each with whether it is a warning.
    pub messages: Vec<(String, bool)>,
    pub spectrograms: Spectrograms,
    microphones: Vec<usize>,
    names: Names,
    has_directions: bool,
    colour: bool,
}

impl View {
    pub fn new(config: &Config, microphones: &[usize], names: &Names, colour: bool) -> Self {
        let (spectrograms, microphones) = (Spectrograms::new(config), microphones.into());
        Self {
            selected: 0,
            messages: Vec::new(),
            spectrograms,
            microphones,
            names: names.clone(),
            has_directions: config.geometry.is_some(),
            colour,
        }
    }

    pub fn draw(&self, frame: &mut Frame, snapshot: &Snapshot) {
        let rows = self.microphones.len() as u16 + 1;
        // Blank lines and the spectrograms' titles give way when there are many microphones.
        let air = u16::from(frame.area().height >= rows + 14);
        let heights = [Length(3), Length(rows), Max(SPECTROGRAM_LINES + 1), Length(1 + air), Length(1)];
        let [header, meters, picture, message, keys] = Layout::vertical(heights).spacing(air).areas(frame.area());
        let halves = |area: Rect| -> [Rect; 2] { Layout::horizontal([Fill(1); 2]).spacing(2).areas(area) };

        frame.render_widget(self.header(snapshot), header);
        let [left, right] = halves(meters);
        frame.render_widget(self.microphones(snapshot, left.width), left);
        frame.render_widget(self.sources(snapshot, right.width), right);

        let [titles, picture] = Layout::vertical([Length(air), Fill(1)]).areas(picture);
        let (microphone, source) = (self.microphones[self.selected] + 1, self.names.label(self.selected));
        for (title, area) in
            [format!("Before: microphone {microphone}"), format!("After: {source}")].into_iter().zip(halves(titles))
        {
            frame.render_widget(title.bold(), area);
        }
        self.spectrograms.draw(self.selected, halves(picture), self.colour, frame.buffer_mut());

        if let Some((text, warning)) = self.messages.last() {
            let text = if *warning {
                self.tint(format!("warning: {}", plain(text)), Color::Yellow)
            } else {
                plain(text).into()
            };
            frame.render_widget(Paragraph::new(text).wrap(Wrap { trim: true }), message);
        }
        let legend = KEYS.iter().flat_map(|&(key, job)| [key.bold(), format!(" {job} ").dim()]);
        frame.render_widget(Line::from_iter(legend), keys);
    }

    fn tint(&self, text: impl Into<String>, colour: Color) -> Span<'static> {
        Span::styled(text.into(), if self.colour { Style::new().fg(colour) } else { Style::new() })
    }

    fn header(&self, snapshot: &Snapshot) -> Text<'static> {
        let Snapshot { status, devices, .. } = snapshot;
        let colour = match status.state {
            _ if devices.input.health.gone => Color::Red,
            State::Settled => Color::Green,
            _ => Color::Yellow,
        };
        let model = match status.model {
            Model::Fir => format!("FIR of {:.0} ms", 1000.0 * status.taps as f64 / f64::from(devices.input.rate)),
            model => model.to_string(),
        };
        let mut state =
            Line::from(vec![format!("{}  ", snapshot.clock()).into(), self.tint(snapshot.state(), colour).bold()]);
        state.push_span(format!("  {model}"));
        for (_, badge) in
            [(status.bypass, " BYPASS "), (snapshot.recording, " REC ")].into_iter().filter(|badge| badge.0)
        {
            state.extend([" ".into(), self.tint(badge, Color::Red).bold().reversed()]);
        }
        let (callbacks, learner) = (100.0 * status.callback_load, 100.0 * status.worker_load);
        let lost = self.tint(
            format!("lost frames {}", status.lost_frames),
            if status.lost_frames > 0 { Color::Yellow } else { Color::Reset },
        );
        let drift = devices.drift_ppm.map_or_else(String::new, |ppm| format!("  drift {ppm:+.0} ppm"));
        let load = Line::from(vec![
            format!("load: callbacks {callbacks:.0}%, learner {learner:.0}%  ").into(),
            lost,
            drift.into(),
        ]);
        Text::from(vec![state, format!("delay {:.0}", devices.delay).into(), load])
    }

    fn microphones(&self, snapshot: &Snapshot, width: u16) -> Text<'static> {
        let title = Line::from(vec!["Microphones ".bold(), plain(&snapshot.devices.input.id).dim()]);
        let rows = snapshot.status.microphones.iter().zip(&self.microphones).map(|(&level, channel)| {
            let mut row = Line::from(format!("{:2} ", channel + 1));
            row.extend(self.meter(level, width, Color::Cyan));
            row.extend((level.peak_db > CLIPPING_DB).then(|| self.tint(" CLIP", Color::Red).bold()));
            row
        });
        std::iter::once(title).chain(rows).collect()
    }

    fn sources(&self, snapshot: &Snapshot, width: u16) -> Text<'static> {
        let output = snapshot.devices.output.as_ref().map_or("not played".into(), |port| {
            format!("{}{}", plain(&port.id), if port.health.gone { " (away)" } else { "" })
        });
        let title = Line::from(vec!["Sources ".bold(), output.dim()]);
        let rows = snapshot.status.sources.iter().enumerate().map(|(index, source)| {
            let mut row = Line::from(format!("{}{:2} ", if index == self.selected { '▸' } else { ' ' }, index + 1));
            row.push_span(fitted(&self.names.label(index), self.name_columns()));
            let azimuth = source.direction.map_or(String::new(), |at| format!("{:3}°", whole_degrees(at)));
            row.push_span(fitted(&azimuth, self.direction_columns()));
            row.extend(self.meter(source.level, width, if source.active { Color::Green } else { Color::DarkGray }));
            row.push_span(self.tint(if source.active { " speaking" } else { "         " }, Color::Green));
            if source.muted {
                row.push_span(self.tint(" mute", Color::Red).bold());
            } else if snapshot.status.solo == Some(index) {
                row.push_span(self.tint(" solo", Color::Yellow).bold());
            }
            row
        });
        std::iter::once(title).chain(rows).collect()
    }

    /// The columns for a source's name and a space, if they have names.
    fn name_columns(&self) -> usize {
        let widths = self.names.given().iter().map(|name| Span::from(plain(name)).width());
        widths.max().map_or(0, |widest| widest.min(NAME_COLUMNS) + 1)
    }

    fn direction_columns(&self) -> usize {
        if self.has_directions { 5 } else { 0 }
    }

    /// A bar for the mean level with a tick at the peak, and the peak in figures.
    fn meter(&self, level: Level, width: u16, colour: Color) -> [Span<'static>; 3] {
        let cells = usize::from(width.saturating_sub(BESIDE_METER))
            .saturating_sub(self.name_columns() + self.direction_columns());
        let place = |db: f32| (((db / METER_DB + 1.0) * cells as f32).round() as usize).min(cells);
        let (mean, peak) = (place(level.rms_db), place(level.peak_db));
        let rest: String = (mean + 1..=cells).map(|cell| if cell == peak { '|' } else { '·' }).collect();
        let figure = if level.peak_db > -99.0 { format!("{:4}", level.peak_db.round() as i32) } else { "   -".into() };
        [self.tint("■".repeat(mean), colour), rest.dim(), figure.into()]
    }
}

/// The text, cut or padded to so many columns, of which the last is blank.
fn fitted(text: &str, columns: usize) -> String {
    let mut text = text.to_owned();
    while Span::from(&text).width() >= columns && text.pop().is_some() {}
    let padding = " ".repeat(columns - Span::from(&text).width());
    text + &padding
}

#[cfg(test)]
mod tests {
    use ratatui::{Terminal, backend::TestBackend, buffer::Buffer};
    use unbraid::{SourceStatus, Status, TapBlock, devices::LinkReport};

    use super::*;

    /// A run of sixteen with everything switched on.
    fn draw(width: u16, height: u16, colour: bool) -> Buffer {
        let level = Level { rms_db: -10.0, peak_db: 0.0 };
        let (mut source, mut status, mut devices) = (SourceStatus::default(), Status::default(), LinkReport::default());
        (source.level, source.active, source.muted) = (level, true, true);
        (status.state, status.model, status.taps, status.bypass) = (State::Relearning, Model::Fir, 49_152, true);
        (status.microphones, status.sources) = (vec![level; 16], vec![source; 16]);
        let delay = &mut devices.delay;
        (delay.total_ms, delay.input_ms, delay.cushion_ms) = (345.0, 43.0, 128.0);
        (delay.engine_ms, delay.resampler_ms, delay.output_ms) = (128.0, 4.0, 42.0);
        devices.drift_ppm = Some(-500.0);
        (devices.input.id, devices.input.rate) = ("alsa:\x1b[2J".into(), 48_000);
        let mut view = View::new(&Config::new(16, 8000), &Vec::from_iter(0..16), &Names::default(), colour);
        let tone: Vec<_> = (0..16 * 2048).map(|sample| (sample / 16) as f32).map(f32::sin).collect();
        let mut block = TapBlock::default();
        (block.raw, block.separated) = (tone.clone(), tone);
        view.spectrograms.advance([block].into_iter());
        view.messages.push(("a message".into(), true));
        let mut terminal = Terminal::new(TestBackend::new(width, height)).unwrap();
        terminal
            .draw(|frame| view.draw(frame, &Snapshot { status, connected: true, recording: true, devices }))
            .unwrap();
        terminal.backend().buffer().clone()
    }

    #[test]
    fn a_name_of_any_width_fills_its_columns() {
        assert_eq!([fitted("ann", 6), fitted("録音録音", 6), fitted("ann", 0)], ["ann   ", "録音  ", ""]);
    }

    #[test]
    fn everything_fits_in_80_by_24_and_no_color_means_none() {
        let buffer = draw(80, 24, false);
        let text: String = buffer.content.iter().map(|cell| cell.symbol()).collect();
        let wanted = ["relearning", "FIR of 1024 ms", "REC", "output 42", "-500 ppm", "a message", "q quit", "█"];
        assert!(wanted.iter().all(|words| text.contains(words)) && !text.contains('\x1b'), "{buffer:?}");
        assert_eq!((text.matches("CLIP").count(), text.matches("speaking mute").count()), (16, 16));
        let is_plain =
            |buffer: &Buffer| buffer.content.iter().all(|cell| (cell.fg, cell.bg) == (Color::Reset, Color::Reset));
        assert!(is_plain(&buffer) && !is_plain(&draw(80, 24, true)));
    }

    #[test]
    fn any_size_of_terminal_is_filled() {
        for (width, height) in [(0, 0), (1, 1), (20, 5), (3, 90), (600, 120)] {
            assert_eq!(draw(width, height, true).area, Rect::new(0, 0, width, height));
        }
    }
}
