//! Line charts, as inline SVG.

use std::{error::Error, fmt::Display, ops::Range};

use maud::{Markup, PreEscaped, html};
use plotters::{
    coord::{
        Shift,
        ranged1d::{AsRangedCoord, ValueFormatter},
    },
    prelude::*,
};

const SIZE: (u32, u32) = (1000, 270);
const FONT: (&str, u32) = ("sans-serif", 17);
const GREY: RGBColor = RGBColor(86, 96, 117);

/// Lines over one pair of axes, which fit the points.
#[derive(Default)]
pub struct Chart {
    x_label: String,
    y_label: String,
    is_log_x: bool,
    lines: Vec<(String, Vec<(f64, f64)>)>,
    marks: Vec<(f64, String)>,
}

impl Chart {
    pub fn new(x_label: &str, y_label: &str) -> Self {
        Self { x_label: x_label.into(), y_label: y_label.into(), ..Self::default() }
    }

    pub fn log_x(self) -> Self {
        Self { is_log_x: true, ..self }
    }

    /// Adds a line. A point that cannot be placed, such as a NaN, leaves a gap in it.
    pub fn line(mut self, name: impl Display, points: impl IntoIterator<Item = (f64, f64)>) -> Self {
        self.lines.push((name.to_string(), points.into_iter().collect()));
        self
    }

    /// Adds a labelled vertical line.
    pub fn mark(mut self, x: f64, label: impl Display) -> Self {
        self.marks.push((x, label.to_string()));
        self
    }

    pub(super) fn render(&self) -> Markup {
        let points = || self.lines.iter().flat_map(|line| &line.1).filter(|point| self.can_place(point));
        let (Some(x), Some(y)) = (extent(points().map(|point| point.0)), extent(points().map(|point| point.1))) else {
            return html! { p { "There is too little to chart." } };
        };
        let margin = 0.08 * (y.end - y.start);
        let room_for_marks = 1.5 * margin * self.marks.len().min(3) as f64;
        let (y, mut svg) = (y.start - margin..y.end + margin + room_for_marks, String::new());
        let area = SVGBackend::with_string(&mut svg, SIZE).into_drawing_area();
        let drawn = if self.is_log_x { self.draw(area, x.log_scale(), y) } else { self.draw(area, x, y) };
        drawn.expect("drawing into a string does not fail");
        html! {
            figure role="img" aria-label={ (self.y_label) } {
                (PreEscaped(svg))
                figcaption.legend {
                    @for (index, (name, _)) in self.lines.iter().enumerate() {
                        span { i style=(format!("background: #{:x}", colour(index))) {} (name) }
                    }
                }
            }
        }
    }

    fn can_place(&self, &(x, y): &(f64, f64)) -> bool {
        x.is_finite() && y.is_finite() && (x > 0.0 || !self.is_log_x)
    }

    fn draw<X>(&self, area: DrawingArea<SVGBackend, Shift>, x: X, y: Range<f64>) -> Result<(), Box<dyn Error>>
    where
        X: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
    {
        let mut builder = ChartBuilder::on(&area);
        builder.margin(8).margin_right(24).x_label_area_size(44).y_label_area_size(66);
        let mut chart = builder.build_cartesian_2d(x, y.clone())?;
        let tick = |value: &f64| ((value * 1e6).round() / 1e6 + 0.0).to_string();
        (chart.configure_mesh().x_desc(&self.x_label).y_desc(&self.y_label).x_labels(12).y_labels(7))
            .x_label_formatter(&tick)
            .y_label_formatter(&tick)
            .label_style(FONT.into_font().color(&GREY))
            .axis_style(GREY)
            .bold_line_style(GREY.mix(0.15))
            .max_light_lines(0)
            .draw()?;
        for (index, (x, label)) in self.marks.iter().enumerate() {
            chart.draw_series(LineSeries::new([(*x, y.start), (*x, y.end)], GREY.mix(0.6)))?;
            // Neighbours are staggered, so that they stay legible.
            let text = Text::new(label.clone(), (4, 2 + 16 * (index % 3) as i32), FONT.into_font().color(&GREY));
            chart.draw_series([EmptyElement::at((*x, y.end)) + text])?;
        }
        for (index, (_, points)) in self.lines.iter().enumerate() {
            let colorous::Color { r, g, b } = colour(index);
            for run in points.split(|point| !self.can_place(point)) {
                let line = LineSeries::new(run.iter().copied(), RGBColor(r, g, b).filled().stroke_width(2));
                chart.draw_series(line.point_size(if run.len() == 1 { 3 } else { 0 }))?;
            }
        }
        Ok(area.present()?)
    }
}

pub(super) fn colour(line: usize) -> colorous::Color {
    colorous::CATEGORY10[line % colorous::CATEGORY10.len()]
}

/// From the least value to the greatest, or a little past the one value that there is.
fn extent(values: impl Iterator<Item = f64>) -> Option<Range<f64>> {
    let range = values.map(|value| value..value).reduce(|a, b| a.start.min(b.start)..a.end.max(b.end))?;
    Some(if range.end - range.start > 1e-6 { range } else { range.start..range.start + 1.0 })
}
