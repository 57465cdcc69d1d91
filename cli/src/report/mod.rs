//! `--report`: one HTML page that needs no other file and no network.

mod chart;
mod clip;
mod comparison;
mod signals;
mod timeline;
mod tracks;

use std::{fmt::Display, path::PathBuf};

use anyhow::Result;
use maud::{DOCTYPE, Markup, PreEscaped, html};
use unbraid::{Config, Turn};

pub use chart::Chart;
pub use comparison::Comparison;
pub use signals::Signal;

use crate::{
    audio,
    console::{Console, quoted},
    exit::wrong_call,
    names::Names,
};

const STYLE: &str = include_str!("style.css");
const POLICY: &str = "default-src 'none'; img-src data:; media-src data:; style-src 'unsafe-inline'";

#[derive(Clone, Debug, Default, clap::Args)]
#[command(about = None, long_about = None)]
pub struct ReportOption {
    /// Also write a self-contained page about the run
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

impl ReportOption {
    /// Refuses, before the work, a page that could not be written. No file of `inputs` is ever replaced.
    pub fn open(&self, force: bool, inputs: &[PathBuf]) -> Result<Option<Report>> {
        let Some(path) = &self.report else { return Ok(None) };
        if !["html", "htm"].contains(&&*audio::extension(path)) {
            return Err(wrong_call(format!("--report takes a name that ends with .html, not {}", quoted(path))));
        }
        audio::check_free(path, force, inputs)?;
        Ok(Some(Report { path: path.clone(), force }))
    }
}

/// Where a page will go.
pub struct Report {
    path: PathBuf,
    force: bool,
}

impl Report {
    pub fn write(&self, page: Page, console: &Console) -> Result<()> {
        audio::write_file(&self.path, page.render().as_bytes(), self.force)?;
        console.status(format!("Wrote the report to {}", quoted(&self.path)));
        Ok(())
    }
}

/// A page, built from top to bottom. All text is escaped.
pub struct Page {
    title: String,
    parts: Vec<Markup>,
}

impl Page {
    pub fn new(title: impl Display) -> Self {
        Self { title: title.to_string(), parts: Vec::new() }
    }

    /// The headline figures, each with its label.
    pub fn facts<'a>(&mut self, facts: impl IntoIterator<Item = (&'a str, String)>) -> &mut Self {
        self.add(html! { dl { @for (label, value) in facts { div { dt { (label) } dd { (value) } } } } })
    }

    pub fn heading(&mut self, text: impl Display) -> &mut Self {
        self.add(html! { h2 { (text) } })
    }

    pub fn text(&mut self, text: impl Display) -> &mut Self {
        self.add(html! { p { (text) } })
    }

    pub fn table(&mut self, header: &[&str], rows: impl IntoIterator<Item = Vec<String>>) -> &mut Self {
        self.add(html! {
            div.table { table {
                thead { tr { @for name in header { th { (name) } } } }
                tbody { @for row in rows { tr { @for cell in row { td { (cell) } } } } }
            } }
        })
    }

    pub fn chart(&mut self, chart: Chart) -> &mut Self {
        self.add(chart.render())
    }

    /// Who spoke when, in a recording of `frames`.
    pub fn timeline(&mut self, turns: &[Turn], names: &Names, config: &Config, frames: u64) -> &mut Self {
        self.heading("Who spoke when").add(timeline::render(turns, names, config, frames))
    }

    fn add(&mut self, part: Markup) -> &mut Self {
        self.parts.push(part);
        self
    }

    fn render(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta http-equiv="Content-Security-Policy" content={ (POLICY) "; script-src '" (tracks::SWITCH_HASH) "'" };
                    title { (self.title) }
                    style { (PreEscaped(STYLE)) }
                }
                body {
                    h1 { (self.title) }
                    @for part in &self.parts { (part) }
                    footer { "Made by unbraid " (env!("CARGO_PKG_VERSION")) }
                }
            }
        };
        page.into_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_is_never_markup_and_any_points_can_be_charted() {
        let name = "</title><b>&";
        let mut page = Page::new(name);
        page.facts([(name, name.into())]).heading(name).text(name).table(&[name], [vec![name.into()]]);
        page.chart(Chart::new(name, name).line(name, [(0.0, 1.0), (1.0, f64::NAN), (2.0, 1.0)]).mark(1.0, name));
        page.chart(Chart::new("", "").log_x().line("", [(0.0, 0.0)])).chart(Chart::new("", ""));
        let page = page.render();
        assert!(!page.contains("<b>") && !page.contains("NaN"));
        assert_eq!((page.matches("&lt;b&gt;&amp;").count(), page.matches("<svg").count()), (13, 1));
    }
}
