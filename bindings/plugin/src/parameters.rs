//! What the host shows, automates and saves. Projects hold the ids, so those never change.

use std::sync::Arc;

use nice_plug::prelude::*;

use crate::learner::Learner;

/// The top of the amount's range, in dB, which stands for no limit.
const FULL_DB: f32 = 40.0;

#[derive(Params)]
pub struct Parameters {
    #[id = "amount"]
    amount: FloatParam,
    #[id = "freeze"]
    pub freeze: BoolParam,
    /// It acts when it is switched on.
    #[id = "relearn"]
    pub relearn: BoolParam,
    #[id = "dereverb"]
    pub dereverb: BoolParam,
    #[id = "bypass"]
    pub bypass: BoolParam,
    #[persist = "filter"]
    pub learner: Learner,
}

impl Default for Parameters {
    fn default() -> Self {
        let shown = |db: f32| if db < FULL_DB { format!("{db:.1} dB") } else { "Full".into() };
        let typed = |text: &str| match text.trim().to_ascii_lowercase().trim_end_matches("db").trim() {
            "full" => Some(FULL_DB),
            number => number.replace(',', ".").parse().ok().filter(|db: &f32| db.is_finite()),
        };
        Self {
            amount: FloatParam::new("Amount", FULL_DB, FloatRange::Linear { min: 0.0, max: FULL_DB })
                .with_step_size(0.5)
                .with_value_to_string(Arc::new(shown))
                .with_string_to_value(Arc::new(typed)),
            freeze: BoolParam::new("Freeze", false),
            relearn: BoolParam::new("Relearn", false),
            dereverb: BoolParam::new("Dereverb", false),
            bypass: BoolParam::new("Bypass", false).make_bypass(),
            learner: Learner::default(),
        }
    }
}

impl Parameters {
    pub fn amount_db(&self) -> Option<f64> {
        Some(self.amount.value()).filter(|&db| db < FULL_DB).map(f64::from)
    }
}
