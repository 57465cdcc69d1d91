//! `--geometry`, and what is said of each source's direction.

use std::path::Path;

use anyhow::{Result, bail};
use serde::{Serialize, Serializer};
use unbraid::{Direction, Geometry, GeometryError};

use crate::{
    console::Console,
    names::Names,
    report::Page,
    table::{Column, Table},
};

/// The array of that name, or else the one in that file.
pub fn geometry(text: &str) -> Result<Geometry, String> {
    match Geometry::named(text) {
        Err(GeometryError::Unknown(_)) if Path::new(text).exists() => {
            read(Path::new(text)).map_err(|e| format!("{e:#}"))
        }
        Err(error @ GeometryError::Unknown(_)) => Err(format!("there is no such file, and {error}")),
        result => result.map_err(|error| error.to_string()),
    }
}

fn read(path: &Path) -> Result<Geometry> {
    let table = Table::read(path, None, &Console { quiet: true, json: false })?;
    let named = |axis: &str| {
        let is_it =
            |column: &&Column| column.name.to_lowercase().split(|c: char| !c.is_alphabetic()).any(|w| w == axis);
        table.columns.iter().filter(is_it).find_map(Column::numbers)
    };
    let by_name: Option<Vec<_>> = ["x", "y", "z"].into_iter().map(named).collect();
    let axes = by_name.unwrap_or_else(|| table.columns.iter().filter_map(Column::numbers).collect());
    let [x, y, z] = axes[..] else { bail!("each line needs x, y and z in metres, but has {} numbers", axes.len()) };
    Ok(Geometry::new((0..table.rows()).map(|row| [x, y, z].map(|axis| axis[row] as f32)).collect())?)
}

/// In `--json` they are their number, or with a geometry, where each is.
pub struct Sources {
    pub count: usize,
    /// One for each track, or none at all.
    pub directions: Vec<Option<Direction>>,
}

impl Serialize for Sources {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        #[derive(Serialize)]
        struct Located {
            azimuth_deg: Option<f32>,
            elevation_deg: Option<f32>,
        }
        let located = |direction: &Option<Direction>| Located {
            azimuth_deg: direction.map(|direction| direction.azimuth_deg),
            elevation_deg: direction.and_then(|direction| direction.elevation_deg),
        };
        match &self.directions[..] {
            [] => self.count.serialize(serializer),
            directions => serializer.collect_seq(directions.iter().map(located)),
        }
    }
}

/// As in `azimuth 120°, elevation 20°`.
pub fn in_words(direction: Direction) -> String {
    let elevation = direction.elevation_deg.map(|deg| format!(", elevation {}°", deg.round() as i32));
    format!("azimuth {}°{}", whole_degrees(direction), elevation.unwrap_or_default())
}

pub fn whole_degrees(direction: Direction) -> u32 {
    direction.azimuth_deg.round() as u32 % 360
}

impl Page {
    pub fn directions(&mut self, directions: &[Option<Direction>], names: &Names) {
        let row = |(track, direction): (usize, &Option<Direction>)| {
            vec![names.title(track), direction.map_or("none was found".into(), in_words)]
        };
        if !directions.is_empty() {
            self.heading("Directions").text("The azimuth runs anticlockwise from the x axis of the geometry.");
            self.table(&["Track", "Direction"], directions.iter().enumerate().map(row));
        }
    }
}
