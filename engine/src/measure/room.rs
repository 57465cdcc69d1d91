//! A simulated rectangular room.

use std::f64::consts::{PI, TAU};

use crate::model::Fir;
use crate::numerics::SPEED_OF_SOUND;

/// Echoes before this time, in seconds, are placed between samples. Later ones are too dense for that to matter.
const EARLY_SECONDS: f64 = 0.05;
/// Half the length of the windowed sinc that places an early echo, in frames. Every response is this much late.
const SINC_FRAMES: usize = 16;
/// The echoes are all positive and pile up into a rumble that no real room has. It is cut below this, in Hz.
const RUMBLE_HZ: f64 = 80.0;

/// A rectangular room with talkers and omnidirectional microphones. Lengths are in metres, from one corner.
#[derive(Clone, Debug, PartialEq)]
pub struct Room {
    /// Length, width and height.
    pub size: [f64; 3],
    /// The time in which echoes fall by 60 dB according to Sabine's formula, in seconds.
    pub rt60: f64,
    /// Where each microphone is.
    pub microphones: Vec<[f64; 3]>,
    /// Where each talker is.
    pub seats: Vec<[f64; 3]>,
}

impl Room {
    /// A living room with a reverberation time of 0.3 s. The talkers sit 0.8 m from a ring of microphones 16 cm across.
    pub fn around_a_table(talkers: usize, microphones: usize) -> Self {
        let ring = |count: usize, radius: f64, height: f64, turn: f64| {
            let angles = (0..count).map(|index| turn + TAU * index as f64 / count as f64);
            angles.map(|angle| [2.4 + radius * angle.cos(), 1.9 + radius * angle.sin(), height]).collect()
        };
        Self {
            size: [5.3, 4.2, 2.7],
            rt60: 0.3,
            microphones: ring(microphones, 0.08, 0.9, 0.0),
            seats: ring(talkers, 0.8, 1.2, 0.5),
        }
    }

    /// The response from each talker to each microphone, by the image method (Allen and Berkley, 1979).
    /// The direct sound has a gain of 1 at 1 m.
    pub fn responses(&self, rate: u32) -> Fir {
        let rate = f64::from(rate);
        let taps = (self.rt60.max(EARLY_SECONDS) * rate) as usize + 2 * SINC_FRAMES + 2;
        let mut responses = Fir::zeros(self.seats.len(), self.microphones.len(), taps);
        for (source, seat) in self.seats.iter().enumerate() {
            for (channel, microphone) in self.microphones.iter().enumerate() {
                let response = responses.response_mut(source, channel);
                self.add_echoes(seat, microphone, rate, response);
                cut_rumble(response, rate);
            }
        }
        responses
    }

    fn add_echoes(&self, seat: &[f64; 3], microphone: &[f64; 3], rate: f64, response: &mut [f32]) {
        let [x, y, z] = self.size;
        let absorption = 0.161 * x * y * z / (2.0 * (x * y + y * z + z * x) * self.rt60);
        let reflection = (1.0 - absorption).max(0.0).sqrt();
        let reach = self.rt60.max(EARLY_SECONDS) * SPEED_OF_SOUND;
        // Along each axis: the squared distance to each mirror image of the seat, and what its reflections leave.
        let [along_x, along_y, along_z] = [0, 1, 2].map(|axis| {
            let (length, seat) = (self.size[axis], seat[axis]);
            let most = (reach / length) as i32 + 1;
            let image = |walls: i32| f64::from(walls) * length + if walls % 2 == 0 { seat } else { length - seat };
            let echo = |walls: i32| ((image(walls) - microphone[axis]).powi(2), reflection.powi(walls.abs()));
            (-most..=most).map(echo).collect::<Vec<_>>()
        });
        for (x, y) in along_x.iter().flat_map(|x| along_y.iter().map(move |y| (x, y))) {
            for z in along_z.iter().filter(|z| x.0 + y.0 + z.0 < reach * reach) {
                let distance = (x.0 + y.0 + z.0).sqrt();
                let (seconds, gain) = (distance / SPEED_OF_SOUND, x.1 * y.1 * z.1 / distance);
                let at = seconds * rate + SINC_FRAMES as f64;
                if seconds > EARLY_SECONDS {
                    response[at.round() as usize] += gain as f32;
                    continue;
                }
                let first = at as usize + 1 - SINC_FRAMES;
                for (frame, tap) in response.iter_mut().enumerate().skip(first).take(2 * SINC_FRAMES) {
                    let phase = PI * (frame as f64 - at);
                    let sinc = if phase == 0.0 { 1.0 } else { phase.sin() / phase };
                    *tap += (gain * sinc * (0.5 + 0.5 * (phase / SINC_FRAMES as f64).cos())) as f32;
                }
            }
        }
    }
}

/// Two one-pole high-pass filters.
fn cut_rumble(response: &mut [f32], rate: f64) {
    let step = (1.0 - (-TAU * RUMBLE_HZ / rate).exp()) as f32;
    for _ in 0..2 {
        let mut low = 0.0;
        for tap in response.iter_mut() {
            *tap -= low;
            low += step * *tap;
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_direct_sound_is_on_time_and_the_echoes_fall_at_about_the_stated_rate() {
        let mut room = Room::around_a_table(1, 1);
        (room.seats[0], room.microphones[0]) = ([2.0, 1.9, 1.2], [2.0 + 0.686, 1.9, 1.2]);
        let responses = room.responses(16_000);
        let response = responses.response(0, 0);
        assert!((response[SINC_FRAMES + 32] - 1.0 / 0.686).abs() < 0.01);
        let level_db = |ms: usize| 10.0 * response[16 * ms..][..800].iter().map(|x| x * x).sum::<f32>().log10();
        let fall_db = level_db(30) - level_db(130);
        assert!((15.0..25.0).contains(&fall_db), "{fall_db} dB in a third of the reverberation time");
    }
}
