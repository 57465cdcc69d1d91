//! A FIR that is refitted block by block, and is used only while it helps on sound that it has not seen.

use super::{
    Shape, Signals,
    regression::{Regression, floors},
    shape::BLOCK_HOPS,
    spectra::{Powers, Spectra, level},
};
use crate::{model::Fir, numerics::lanes::Lanes};

/// Inputs under this share of their usual power age what is known only in part, and under the next not at all.
const ACTIVE: f32 = 0.03;
const IDLE: f32 = 1e-3;
/// The share of that usual power which an idle block leaves, so that a lasting quiet becomes usual within minutes.
const IDLE_KEPT: f32 = 0.995;
/// The blocks of sound for which a FIR that was given is kept, unless it does harm: 8 s.
const HELD_BLOCKS: f32 = 32.0;
/// A block without gain ends the use of a FIR at once, if that has also raised its power by this factor.
const HARMFUL_RATIO: f32 = 1.2;
/// The blocks after a gap whose past still reaches into it.
const BLOCKS_AFTER_GAP: usize = 3;

/// What a FIR leaves of a block that it has not seen.
pub struct Trial {
    pub residual: Signals,
    pub outputs: Spectra,
    pub errors: Spectra,
    /// Of the errors, with the least that they count as.
    pub powers: Powers,
    pub floors: Vec<Lanes>,
    /// In nats a bin.
    pub gain: f32,
    /// The errors' power over the outputs'.
    power_ratio: f32,
    /// How much the block counts, from 0 to 1.
    pub activity: f32,
    inputs: Spectra,
    levels: Levels,
}

/// Running means of the power.
#[derive(Clone)]
struct Levels {
    inputs: f32,
    outputs: Vec<Lanes>,
    blocks: f32,
}

pub struct Predictor {
    pub shape: Shape,
    regression: Regression,
    levels: Levels,
    fir: Option<Fir>,
    /// The recent gain, in nats a bin.
    evidence: f32,
    helps: bool,
    held_blocks: f32,
    blocks_to_skip: usize,
}

fn total(powers: &Powers) -> f32 {
    powers.mean().into_iter().map(Lanes::sum).sum()
}

impl Predictor {
    pub fn new(shape: &Shape, first: Option<Fir>) -> Self {
        let given = f32::from(first.is_some());
        Self {
            shape: shape.clone(),
            regression: Regression::new(shape),
            levels: Levels { inputs: 0.0, outputs: vec![Lanes::ZERO; shape.groups], blocks: 0.0 },
            evidence: given * 2.0 * shape.helpful_gain,
            helps: first.is_some(),
            held_blocks: given * HELD_BLOCKS,
            fir: first,
            blocks_to_skip: 0,
        }
    }

    pub fn helpful(&self) -> Option<&Fir> {
        self.fir.as_ref().filter(|_| self.helps)
    }

    pub fn skip(&mut self) {
        self.blocks_to_skip = BLOCKS_AFTER_GAP;
    }

    /// Tries the FIR on the [`Shape::trial_frames`] of `outputs`, given `inputs` that end with them. None if there is
    /// nothing to learn from them.
    pub fn try_on(&mut self, inputs: &Signals, outputs: &Signals) -> Option<Trial> {
        let shape = &self.shape;
        if self.blocks_to_skip > 0 || inputs.is_silent() {
            self.blocks_to_skip = self.blocks_to_skip.saturating_sub(1);
            return None;
        }
        let oldest = inputs.frames() - outputs.frames() - *shape.lags.end() as usize * shape.hop;
        let input_spectra = Spectra::of(shape, inputs, oldest..inputs.frames());
        let power = level(&input_spectra.powers(input_spectra.windows).mean());
        if power <= IDLE * self.levels.inputs {
            self.levels.inputs *= IDLE_KEPT;
            return None;
        }
        let activity = (power / (ACTIVE * self.levels.inputs)).min(1.0);

        let fitted = 0..outputs.frames() - shape.ahead_frames();
        let residual = self.fir.iter().fold(outputs.clone(), |outputs, fir| outputs.less(fir, inputs));
        let [outputs, errors] = [outputs, &residual].map(|signals| Spectra::of(shape, signals, fitted.clone()));
        let [before, powers] = [&outputs, &errors].map(|spectra| spectra.powers(BLOCK_HOPS));
        let mut levels = self.levels.clone();
        levels.blocks = levels.blocks * shape.kept.powf(activity) + activity;
        let share = activity / levels.blocks;
        levels.inputs += share * (power - levels.inputs);
        levels.outputs.iter_mut().zip(before.mean()).for_each(|(mean, now)| *mean += (now - *mean) * share);
        let floors = floors(shape, &levels.outputs);
        let gain = powers.gain_over(&before, shape, &floors, shape.seen_windows());
        let power_ratio = total(&powers) / total(&before);
        Some(Trial {
            power_ratio,
            residual,
            outputs,
            errors,
            powers,
            floors,
            gain,
            activity,
            inputs: input_spectra,
            levels,
        })
    }

    /// Decides whether the FIR is used.
    pub fn judge(&mut self, trial: &Trial) {
        let shape = &self.shape;
        self.evidence += (1.0 - shape.evidence_kept.powf(trial.activity)) * (trial.gain - self.evidence);
        if trial.gain < 0.0 && trial.power_ratio > HARMFUL_RATIO {
            self.evidence = self.evidence.min(0.0);
        }
        self.helps = self.evidence > if self.helps { shape.useless_gain } else { shape.helpful_gain };
    }

    pub fn learn(&mut self, trial: Trial) {
        let Trial { inputs, outputs, powers, levels, activity, .. } = trial;
        // A muted microphone says nothing of the room.
        if level(&outputs.powers(1).mean()) == 0.0 {
            return;
        }
        let kept = self.shape.kept.powf(activity);
        self.regression.observe(&self.shape, kept, [&inputs, &outputs], &powers, &levels.outputs);
        self.levels = levels;
        self.held_blocks = if self.helps { self.held_blocks - activity } else { 0.0 };
        if self.held_blocks <= 0.0 {
            match self.regression.solve(&self.shape, self.levels.inputs / level(&self.levels.outputs)) {
                Some(fir) => self.fir = Some(fir),
                None => *self = Self::new(&self.shape, None),
            }
        }
    }
}
