//! Finds a track's reference microphone: the one that loses the most when the track is subtracted from it.

/// The length of the blocks whose powers are compared, in seconds. A change of microphone fades over one.
const BLOCK_SECONDS: f32 = 0.032;
/// The evidence fades over this many blocks, about two minutes, since a talker may change seat.
const MEMORY_BLOCKS: f32 = 4000.0;
/// No block counts for more than a loss of 30 dB.
const LEAST_LEFT: f32 = 1e-3;
/// The lead that another microphone needs, in nepers of power summed over the blocks: a word or two.
const LEAD: f32 = 10.0;

pub struct Reference {
    chosen: usize,
    /// The one before, in the block after a change.
    former: usize,
    /// For each microphone, Σ ln(|x − y|² / |x|²) over the blocks.
    costs: Vec<f32>,
    /// |x − y|² and |x|² in this block.
    powers: Vec<[f32; 2]>,
    block_frames: usize,
    frames: usize,
}

impl Reference {
    /// Until the track has sounded, its microphone is taken to be the one of its `own` number.
    pub fn new(own: usize, channels: usize, rate: u32) -> Self {
        let (chosen, block_frames) = (own % channels, (BLOCK_SECONDS * rate as f32) as usize);
        Self {
            chosen,
            former: chosen,
            costs: vec![0.0; channels],
            powers: vec![[0.0; 2]; channels],
            block_frames,
            frames: 0,
        }
    }

    pub fn microphone(&self) -> usize {
        self.chosen
    }

    /// Takes a frame of the microphones and the track's sample, and gives the reference microphone's.
    #[inline]
    pub fn next(&mut self, microphones: &[f32], track: f32) -> f32 {
        for ([left, whole], x) in self.powers.iter_mut().zip(microphones) {
            *left += (x - track) * (x - track);
            *whole += x * x;
        }
        self.frames += 1;
        let (former, share) = (microphones[self.former], self.frames as f32 / self.block_frames as f32);
        let sample = former + share * (microphones[self.chosen] - former);
        if self.frames == self.block_frames {
            self.choose();
        }
        sample
    }

    fn choose(&mut self) {
        for (cost, powers) in self.costs.iter_mut().zip(&mut self.powers) {
            let [left, whole] = std::mem::take(powers).map(|power| power + f32::MIN_POSITIVE);
            *cost += (left / whole).clamp(LEAST_LEFT, LEAST_LEFT.recip()).ln() - *cost / MEMORY_BLOCKS;
        }
        let best = (0..self.costs.len()).min_by(|&a, &b| self.costs[a].total_cmp(&self.costs[b])).unwrap_or(0);
        (self.former, self.frames) = (self.chosen, 0);
        if self.costs[best] < self.costs[self.chosen] - LEAD {
            self.chosen = best;
        }
    }
}
