//! Where the microphones are, and which directions they can tell apart.

use std::{f32::consts::TAU, ops::RangeInclusive};

use nalgebra::{Matrix3, Vector3};
use serde::Serialize;

/// The distances between the two farthest microphones that are taken, in metres. Beyond that, the talkers sit among
/// the microphones, and have no one direction.
const APERTURES: RangeInclusive<f32> = 0.01..=2.0;
/// The part of an array's greatest extent below which it counts as having none along an axis.
const FLAT: f32 = 0.05;

/// Commercial arrays, with x and y in millimetres in the order of their channels.
const MODELS: [(&str, &[[f32; 2]]); 5] = [
    ("respeaker-2", &[[-29.0, 0.0], [29.0, 0.0]]),
    ("respeaker-4", &[[-40.5, 0.0], [0.0, 40.5], [40.5, 0.0], [0.0, -40.5]]),
    ("respeaker-6", &[[-23.2, 40.1], [-46.3, 0.0], [-23.2, -40.1], [23.2, -40.1], [46.3, 0.0], [23.2, 40.1]]),
    ("respeaker-usb", &[[-32.0, 0.0], [0.0, -32.0], [32.0, 0.0], [0.0, 32.0]]),
    ("respeaker-xvf3800", &[[33.0, -33.0], [33.0, 33.0], [-33.0, 33.0], [-33.0, -33.0]]),
];

/// Where a source is, as seen from the microphones.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Direction {
    /// Anticlockwise from the x axis, from 0 to 360.
    pub azimuth_deg: f32,
    /// Above the plane of x and y. A line of microphones cannot tell it.
    pub elevation_deg: Option<f32>,
}

/// The positions of an array's microphones.
///
/// A line or a plane of microphones cannot tell a direction from its mirror image. The one towards +z is given, or else
/// towards +y, or else towards +x.
#[derive(Clone, Debug, PartialEq)]
pub struct Geometry {
    positions: Vec<Vector3<f32>>,
    /// The normal of the mirror, on the side that is given. It is zero if there is none.
    front: Vector3<f32>,
    is_line: bool,
    aperture: f32,
}

impl Geometry {
    /// From x, y and z in metres for each microphone, in the order of the channels. z points up, and the origin is free.
    pub fn new(positions: Vec<[f32; 3]>) -> Result<Self, GeometryError> {
        let positions: Vec<Vector3<f32>> = positions.into_iter().map(Vector3::from).collect();
        if !super::CHANNELS.contains(&positions.len()) {
            return Err(GeometryError::Count(positions.len()));
        } else if let Some(index) = positions.iter().position(|position| !position.sum().is_finite()) {
            return Err(GeometryError::NotFinite(index + 1));
        }
        let distances = positions.iter().flat_map(|a| positions.iter().map(move |b| (a - b).norm()));
        let aperture = distances.fold(0.0, f32::max);
        if !APERTURES.contains(&aperture) {
            return Err(GeometryError::Aperture(aperture));
        }
        let centre = positions.iter().sum::<Vector3<f32>>() / positions.len() as f32;
        let positions: Vec<_> = positions.iter().map(|position| position - centre).collect();
        let spread: Matrix3<f32> = positions.iter().map(|position| position * position.transpose()).sum();
        let axes = (spread / spread.trace()).symmetric_eigen();
        let flats = axes.eigenvalues.iter().filter(|&&value| value < FLAT * FLAT * axes.eigenvalues.max()).count();
        let normal = match flats {
            0 => Vector3::zeros(),
            1 => axes.eigenvectors.column(axes.eigenvalues.imin()).into(),
            _ => {
                let across = Vector3::z().cross(&axes.eigenvectors.column(axes.eigenvalues.imax()));
                across.try_normalize(0.5).ok_or(GeometryError::Upright)?
            }
        };
        let sign = normal.iter().rev().find(|part| part.abs() > FLAT).map_or(0.0, |part| part.signum());
        Ok(Self { positions, front: normal * sign, is_line: flats > 1, aperture })
    }

    /// One of [`Geometry::names`], with lengths in metres. A pair or a line runs along the x axis, and a ring
    /// anticlockwise from it.
    pub fn named(name: &str) -> Result<Self, GeometryError> {
        let unknown = || GeometryError::Unknown(name.into());
        let count = |text: &str| text.parse::<u8>().map_err(|_| unknown());
        let metres = |text: &str| text.parse::<f32>().ok().filter(|&length| length > 0.0).ok_or_else(unknown);
        let line = |count: u8, spacing: f32| (0..count).map(|index| [f32::from(index) * spacing, 0.0, 0.0]).collect();
        let ring = |count: u8, radius: f32| {
            let angles = (0..count).map(|index| TAU * f32::from(index) / f32::from(count));
            angles.map(|angle| [radius * angle.cos(), radius * angle.sin(), 0.0]).collect()
        };
        Self::new(match name.to_lowercase().split(':').collect::<Vec<_>>()[..] {
            ["pair", spacing] => line(2, metres(spacing)?),
            ["line", microphones, spacing] => line(count(microphones)?, metres(spacing)?),
            ["ring", microphones, radius] => ring(count(microphones)?, metres(radius)?),
            [model] => {
                let (_, positions) = MODELS.iter().find(|(name, _)| *name == model).ok_or_else(unknown)?;
                positions.iter().map(|[x, y]| [x / 1000.0, y / 1000.0, 0.0]).collect()
            }
            _ => return Err(unknown()),
        })
    }

    /// The names and forms that [`Geometry::named`] takes.
    pub fn names() -> impl Iterator<Item = &'static str> {
        ["pair:SPACING", "line:COUNT:SPACING", "ring:COUNT:RADIUS"].into_iter().chain(MODELS.map(|(name, _)| name))
    }

    /// How many microphones it has.
    pub fn microphones(&self) -> usize {
        self.positions.len()
    }

    /// About their centre.
    pub(crate) fn positions(&self) -> &[Vector3<f32>] {
        &self.positions
    }

    /// The greatest distance between two microphones.
    pub(crate) fn aperture(&self) -> f32 {
        self.aperture
    }

    pub(crate) fn tells_elevation(&self) -> bool {
        !self.is_line
    }

    /// The direction that is given for a source at this azimuth and elevation, in degrees.
    pub(crate) fn direction(&self, angles: [f32; 2]) -> Direction {
        let true_one = unit_vector(angles);
        let given = true_one - self.front * (2.0 * true_one.dot(&self.front).min(0.0));
        let degrees = |y: f32, x: f32| (10.0 * y.atan2(x).to_degrees()).round() / 10.0 + 0.0;
        Direction {
            azimuth_deg: degrees(given.y, given.x).rem_euclid(360.0),
            elevation_deg: self.tells_elevation().then(|| degrees(given.z, given.xy().norm())),
        }
    }
}

/// Towards an azimuth and an elevation in degrees.
pub(crate) fn unit_vector(angles: [f32; 2]) -> Vector3<f32> {
    let [(y, x), (z, flat)] = angles.map(|angle| angle.to_radians().sin_cos());
    Vector3::new(x * flat, y * flat, z)
}

/// Why there is no such [`Geometry`].
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum GeometryError {
    /// It is none of [`Geometry::names`].
    #[error("no array is called {0:?}; there are {names}, with lengths in metres", names = Geometry::names().collect::<Vec<_>>().join(", "))]
    Unknown(String),
    /// There are too few or too many microphones.
    #[error("an array has {min} to {max} microphones, not {0}", min = super::CHANNELS.start(), max = super::CHANNELS.end())]
    Count(usize),
    /// The microphone of this number, from 1, lacks a coordinate.
    #[error("microphone {0} needs three finite numbers: x, y and z")]
    NotFinite(usize),
    /// The array is too small or too large.
    #[error("the array is {0:.3} m across, and directions need {min} to {max} m; give the lengths in metres", min = APERTURES.start(), max = APERTURES.end())]
    Aperture(f32),
    /// The microphones stand one above the other.
    #[error(
        "an upright line of microphones cannot tell an azimuth; give its length as x, to get the angle from the line"
    )]
    Upright,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn given(geometry: &Geometry, angles: [f32; 2]) -> (f32, Option<f32>) {
        let direction = geometry.direction(angles);
        (direction.azimuth_deg.round(), direction.elevation_deg.map(f32::round))
    }

    #[test]
    fn what_an_array_cannot_tell_from_its_mirror_image_is_given_on_one_side() {
        let [pair, ring] = ["pair:0.1", "ReSpeaker-USB"].map(|name| Geometry::named(name).unwrap());
        let wall = Geometry::new(vec![[3.0, 0.0, 1.0], [3.0, 0.1, 1.0], [3.0, 0.0, 1.1]]).unwrap();
        let solid = Geometry::new(vec![[0.0; 3], [0.1, 0.0, 0.0], [0.0, 0.1, 0.0], [0.0, 0.0, 0.1]]).unwrap();
        assert_eq!(given(&pair, [-110.0, 0.0]), (110.0, None));
        assert_eq!(given(&ring, [-110.0, -20.0]), (250.0, Some(20.0)));
        assert_eq!(given(&wall, [-110.0, -20.0]), (290.0, Some(-20.0)));
        assert_eq!(given(&solid, [-110.0, -20.0]), (250.0, Some(-20.0)));
    }

    #[test]
    fn each_mistake_is_named() {
        for (name, words) in [
            ("pair:15", "15.000 m across"),
            ("pair", "pair:SPACING"),
            ("ring:1:0.1", "2 to 16 microphones"),
            ("line:4:nan", "no array is called"),
        ] {
            assert!(Geometry::named(name).unwrap_err().to_string().contains(words), "{name}");
        }
        assert_eq!(Geometry::new(vec![[0.0; 3], [0.0, 0.0, 0.2]]), Err(GeometryError::Upright));
        assert_eq!(Geometry::new(vec![[0.0; 3], [0.1, f32::NAN, 0.0]]), Err(GeometryError::NotFinite(2)));
    }
}
