//! Traces and scatter plots of signals, as inline SVG.

use std::ops::Range;

use maud::html;

use super::Page;

/// The most samples in a trace, from the start, and the most points in a scatter plot, from throughout.
const TRACED: usize = 2000;
const SCATTERED: usize = 2000;
const WIDTH: f64 = 1000.0;
const TRACE_HEIGHT: f64 = 56.0;
const SCATTER_SIDE: f64 = 300.0;
/// The room between a plot's points and its edges.
const MARGIN: f64 = 5.0;
const INK: &str = "#1f77b4";

#[derive(Clone, Copy)]
pub struct Signal<'a> {
    pub name: &'a str,
    /// Finite, and at least one.
    pub values: &'a [f64],
}

/// Maps the values' range onto a length.
struct Axis {
    range: Range<f64>,
    length: f64,
}

impl Axis {
    fn fitting(values: &[f64], length: f64) -> Self {
        Self {
            range: values.iter().fold(values[0]..values[0], |range, &x| range.start.min(x)..range.end.max(x)),
            length,
        }
    }

    fn place(&self, value: f64) -> f64 {
        let Range { start, end } = self.range;
        MARGIN + (self.length - 2.0 * MARGIN) * if end > start { (value - start) / (end - start) } else { 0.5 }
    }

    fn span(&self) -> String {
        let short =
            |x: f64| if x == 0.0 || (0.1..1e6).contains(&x.abs()) { format!("{x:.2}") } else { format!("{x:.1e}") };
        format!("{} to {}", short(self.range.start), short(self.range.end))
    }
}

impl Page {
    /// One below another, each at its own scale.
    pub fn traces(&mut self, signals: &[Signal]) -> &mut Self {
        for &Signal { name, values: all } in signals {
            let values = &all[..all.len().min(TRACED)];
            let (axis, step) = (Axis::fitting(values, TRACE_HEIGHT), WIDTH / values.len() as f64);
            let point =
                |(t, &value): (usize, &f64)| format!("{:.1},{:.1} ", t as f64 * step, TRACE_HEIGHT - axis.place(value));
            self.add(html! {
                figure role="img" aria-label=(name) style="margin: 0" {
                    div.axis { b { (name) } span { (axis.span()) ", in samples 1 to " (values.len()) } }
                    svg viewBox=(format!("0 0 {WIDTH} {TRACE_HEIGHT}")) {
                        polyline fill="none" stroke=(INK) points=(String::from_iter(values.iter().enumerate().map(point))) {}
                    }
                }
            });
        }
        self
    }

    /// Up to three side by side, each with its title and the signals that go across and up.
    pub fn scatters<'a>(&mut self, plots: impl Iterator<Item = (&'a str, Signal<'a>, Signal<'a>)>) -> &mut Self {
        let plot = |(title, x, y): (&str, Signal, Signal)| {
            let [xs, ys] = [x, y].map(|signal| {
                Vec::from_iter(signal.values.iter().copied().step_by(x.values.len().div_ceil(SCATTERED)))
            });
            let (across, up) = (Axis::fitting(&xs, SCATTER_SIDE), Axis::fitting(&ys, SCATTER_SIDE));
            let dot = |(&x, &y): (&f64, &f64)| format!("M{:.1} {:.1}h.1", across.place(x), SCATTER_SIDE - up.place(y));
            html! {
                figure role="img" aria-label=(title) {
                    figcaption { (title) }
                    svg viewBox=(format!("0 0 {SCATTER_SIDE} {SCATTER_SIDE}")) style="background: #f1f3f7; border-radius: 4px" {
                        path stroke=(INK) stroke-width="2.5" stroke-linecap="round" stroke-opacity="0.7" d=(String::from_iter(xs.iter().zip(&ys).map(dot))) {}
                    }
                    div.axis { "→ " (x.name) ", " (across.span()) }
                    div.axis { "↑ " (y.name) ", " (up.span()) }
                }
            }
        };
        self.add(html! {
            div style="display: grid; grid-template-columns: repeat(3, 1fr); gap: 0 16px" { @for one in plots { (plot(one)) } }
        })
    }
}
