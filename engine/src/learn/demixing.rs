//! Keeps a long, two-sided unmixing filter for the talkers who are present: IVA and its refinement, wired together.

use super::{
    estimators::{
        attribution, iva,
        mixture::Mixture,
        natural_gradient::{self, Evidence},
    },
    paths::{Separation, limit_lags, taper},
    selector::{
        company::{Company, Member},
        tracks::Tracks,
    },
    statistics::{blocks, layout::Layout},
};
use crate::numerics::{Covariances, Matrices, spectrum::Complex};

/// How far the filter of a spare track reaches, as a share of a block.
const SPARE_SPAN: f32 = 0.25;
/// The band, in Hz, whose covariance is brought up to date however narrow a pass is.
const LEAST_RENEWED_HZ: f32 = 4000.0;
/// The rumble that the covariance is given. Short frames leak a voice into that band and blocks do not, so where it is
/// empty, the natural-gradient steps would be far too long there, and diverge.
const RUMBLE: f32 = 0.005;

pub struct Demixing {
    layout: Layout,
    pub company: Company,
    separation: Separation,
    covariance: Covariances,
}

impl Demixing {
    /// A fit from the classes of `mixture` alone.
    pub fn new(layout: Layout, company: Company, mixture: &Mixture) -> Self {
        let (blocks, references) =
            (company.blocks(), company.members.iter().map(|member| member.reference).collect::<Vec<_>>());
        let class = |member: &Member| mixture.classes.iter().find(|class| class.id == member.ids[0]);
        let talkers: Vec<_> = company.members.iter().filter_map(class).map(|class| &class.covariance).collect();
        let separation = match references.len() {
            1 => Separation { rows: Matrices::selection(&references, layout.channels, layout.bins()), references },
            _ => iva::fit(layout, &blocks, &talkers, &references),
        };
        let covariance = covariance(layout, layout.bins(), &company);
        Self { layout, company, separation, covariance }
    }

    /// Goes on to the later blocks of a `company` of the same talkers. Steps will be taken up to `top_hz`.
    pub fn follow(&mut self, company: Company, top_hz: f32) {
        let bins = self.layout.below(top_hz.max(LEAST_RENEWED_HZ)).bins();
        let covariance = covariance(self.layout, bins, &company);
        self.covariance.values[..covariance.values.len()].copy_from_slice(&covariance.values);
        self.company = company;
    }

    /// Takes a natural-gradient step of this `size` below each of `tops_hz` in turn.
    pub fn refine(&mut self, tops_hz: &[f32], size: f32) {
        let evidence = Evidence { layout: self.layout, blocks: &self.company.blocks(), covariance: &self.covariance };
        evidence.refine(&mut self.separation, tops_hz, size);
    }

    /// The covariance that a causal filter is fitted to, in up to so many `bins`.
    pub fn fair_covariance(&self, bins: usize) -> Covariances {
        let reach = natural_gradient::reach(self.company.entries.len());
        self.company.fair_covariance(bins.min(self.layout.bins())).smoothed(reach)
    }

    /// The filter with a row per track over all the bins of the input, and the tracks on which it does more than pass
    /// their microphone. If it `has_spares`, a track without a talker has its microphone less the known talkers: next
    /// to nothing, until someone new speaks.
    pub fn tracks(&self, tracks: &Tracks, has_spares: bool) -> (Matrices, Vec<usize>) {
        let (references, used) = (&tracks.references, tracks.used_channels());
        let is_spare = |&track: &usize| has_spares && used[references[track]] && tracks.is_free(track);
        let spare: Vec<usize> = (0..references.len()).filter(is_spare).collect();
        let (layout, blocks) = (self.layout, self.company.blocks());
        let evidence = Evidence { layout, blocks: &blocks, covariance: &self.covariance };
        let sources = attribution::attributed(&evidence, &self.separation);
        let mut rests = Matrices::zeros(0, layout.channels, layout.bins());
        if !spare.is_empty() {
            let microphones: Vec<usize> = spare.iter().map(|&track| references[track]).collect();
            rests = evidence.paths(&self.separation.rows).rests(&self.separation.rows, &microphones);
            limit_lags(layout, &mut rests, SPARE_SPAN);
        }
        let mut whole = Matrices::selection(references, layout.channels, layout.input().bins());
        let mut unmixed = Vec::new();
        for track in 0..references.len() {
            let members = self.company.members.iter().enumerate().filter(|(_, member)| member.track == Some(track));
            let mut rows: Vec<_> = members.map(|(row, _)| (&sources, row)).filter(|_| sources.rows > 1).collect();
            rows.extend(spare.iter().position(|&spare| spare == track).map(|row| (&rests, row)));
            if rows.is_empty() {
                continue;
            }
            unmixed.push(track);
            let mut learnt = Matrices::zeros(1, layout.channels, layout.bins());
            rows.into_iter().for_each(|row| learnt.add(1.0, &Matrices::stack([row])));
            for (channel, learnt) in learnt.entries().enumerate() {
                if used[channel] {
                    fade_into(whole.entry_mut(track, channel), learnt);
                }
            }
        }
        (whole, unmixed)
    }
}

fn covariance(layout: Layout, bins: usize, company: &Company) -> Covariances {
    let blocks = company.blocks().into_iter().map(|block| (block, 1.0));
    blocks::floored(blocks::covariance(bins, blocks), layout, 0.0, RUMBLE)
}

/// Replaces the lowest bins of `whole`. One fades into the other, so that the filter does not ring at the border.
fn fade_into(whole: &mut [Complex], learnt: &[Complex]) {
    let fade = if whole.len() > learnt.len() { learnt.len() / 64 } else { 0 };
    let start = learnt.len() - fade;
    whole[..start].copy_from_slice(&learnt[..start]);
    for (bin, (whole, learnt)) in whole[start..].iter_mut().zip(&learnt[start..]).enumerate() {
        *whole += (learnt - *whole) * taper(bin as f32 / fade as f32);
    }
}
