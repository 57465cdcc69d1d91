//! Hands the latest filter to the processors.

use std::sync::Arc;

use crate::{
    config::Direction,
    model::{Filter, Model, Prediction},
    pipeline::{EchoStatus, Event, Status, event::Events},
    processor::{FilterError, Layout, Prepared, Processor, Slot, cleaner::Cleaners},
};

/// A learner's filter, and the input frame up to which it had listened.
struct Learnt {
    filter: Filter,
    at: Option<u64>,
}

/// Decides which filter is in use. The trainer and the controller share it under a lock, so that a swap or a freeze
/// does not wait for a busy learner.
pub(in crate::pipeline) struct Publisher {
    layout: Layout,
    events: Events,
    processors: Vec<triple_buffer::Input<Slot>>,
    prepared: Arc<Prepared>,
    /// In the learner's order of outputs, which `order` turns into the listener's.
    in_use: Learnt,
    pub(super) directions: Vec<Option<Direction>>,
    order: Vec<usize>,
    pub(super) cleaners: Cleaners,
    frozen: bool,
    /// A filter that arrived during a freeze. The learner takes it to be in use, so it follows the thaw.
    withheld: Option<Learnt>,
    told_of_talkers: bool,
    pub published: u64,
}

impl Publisher {
    /// A publisher whose first filter is `filter`, after `prediction`.
    pub fn new(
        layout: &Layout,
        events: &Events,
        prediction: Prediction,
        filter: Filter,
        frozen: bool,
    ) -> Result<Self, FilterError> {
        let mut publisher = Self {
            layout: layout.clone(),
            events: events.clone(),
            processors: Vec::new(),
            prepared: layout.prepare(&filter)?,
            in_use: Learnt { filter, at: None },
            directions: Vec::new(),
            order: (0..layout.config().sources).collect(),
            cleaners: Cleaners::new(layout.config(), prediction)?,
            frozen,
            withheld: None,
            told_of_talkers: false,
            published: 0,
        };
        publisher.tell_of_talkers();
        Ok(publisher)
    }

    /// A processor that starts with the filter in use, and follows.
    pub fn processor(&mut self) -> Processor {
        let (input, latest) = triple_buffer::triple_buffer(&None);
        self.processors.push(input);
        Processor::new(&self.layout, self.prepared.clone(), latest, self.cleaners.cleaner())
    }

    pub fn filter(&self) -> Filter {
        self.unmixing().after(self.cleaners.prediction().clone())
    }

    /// `status`, with all that concerns the filter.
    pub fn describe(&self, mut status: Status) -> Status {
        for (source, &output) in status.sources.iter_mut().zip(&self.order) {
            source.direction = self.directions.get(output).copied().flatten();
        }
        let Prediction { echo, reverberation } = self.cleaners.prediction();
        Status {
            model: match self.model() {
                Model::PassThrough if echo.is_some() || reverberation.is_some() => Model::Fir,
                model => model,
            },
            taps: self.in_use.filter.taps(),
            frozen: self.frozen,
            dereverberating: reverberation.is_some(),
            echo: echo.as_ref().map(|path| EchoStatus::of(path, self.layout.config().rate)),
            ..status
        }
    }

    fn unmixing(&self) -> Filter {
        self.in_use.filter.reordered(&self.order)
    }

    fn model(&self) -> Model {
        self.in_use.filter.model()
    }

    pub fn is_frozen(&self) -> bool {
        self.frozen
    }

    /// Takes a filter that suits the layout, learnt from the input up to frame `at`.
    pub fn offer(&mut self, filter: Filter, at: u64) {
        self.withheld = Some(Learnt { filter, at: Some(at) });
        self.freeze(self.frozen);
    }

    pub fn freeze(&mut self, frozen: bool) {
        self.frozen = frozen;
        if let Some(learnt) = self.withheld.take_if(|_| !frozen) {
            if learnt.filter.model() != self.model() {
                self.events.send(Event::Model(learnt.filter.model()));
            }
            let has_same_fir = matches!((&learnt.filter, &self.in_use.filter), (Filter::TwoStage(new), Filter::TwoStage(old)) if new.fir == old.fir);
            self.in_use = learnt;
            self.published += 1;
            self.tell_of_talkers();
            self.publish(has_same_fir);
        }
    }

    pub fn swap(&mut self, a: usize, b: usize) {
        self.order.swap(a, b);
        self.publish(false);
    }

    fn publish(&mut self, has_same_fir: bool) {
        let same_fir = has_same_fir.then_some(&*self.prepared);
        self.prepared =
            self.layout.prepare_learnt(&self.unmixing(), self.in_use.at, same_fir).expect("it was checked on arrival");
        for processor in &mut self.processors {
            processor.write(Some(self.prepared.clone()));
            // The slot that comes back holds a filter that was retired, or was never taken.
            *processor.input_buffer_mut() = None;
        }
    }

    /// Once is enough: the remedy takes a new run.
    fn tell_of_talkers(&mut self) {
        if self.in_use.filter.has_more_talkers_than_tracks() && !std::mem::replace(&mut self.told_of_talkers, true) {
            self.events.send(Event::MoreTalkers { tracks: self.order.len() });
        }
    }
}
