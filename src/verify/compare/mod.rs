//! Compares two pictures under an alignment, and gives what it sees to the learned [`decision`]: numbers for each patch of the
//! overlap, and numbers for the pair.

mod cues;
#[allow(missing_docs)]
pub mod decision;
mod guided;
mod inputs;
pub(super) mod measures;
#[allow(missing_docs)]
pub mod network;
mod overlap;
mod patches;
mod survey;

use std::sync::OnceLock;

use super::Difference;
use super::alignments::Alignment;
use super::putative::View;
use super::tokens::TokenMatches;
use crate::geometry::{self, Model, Moments};
use crate::matching::Nearest;
use guided::Buckets;
use network::{Input, Observation};
use overlap::{Grid, Overlap};
use patches::LANES;
use survey::Survey;

/// An alignment with less is chance far more often than not, and is not compared. One that is not the pair's first needs more.
const MIN_COMPARED_INLIERS: usize = 4;
const MIN_WEIGHTS: [f32; 2] = [1.5, 6.0];
/// With fewer inliers, guided matches improve the transform.
const AMPLE_INLIERS: usize = 40;

/// Compares one query with any number of gallery images.
#[derive(Default)]
pub(super) struct Comparer(OnceLock<Buckets>);

/// Two pictures that were compared.
pub(super) struct Comparison<'a> {
    pub observation: Observation,
    overlap: Overlap<'a>,
    fine: Grid,
}

impl Comparer {
    /// `None` if the alignment is too weak or too small to be compared.
    pub fn compare<'a>(
        &self,
        alignment: &Alignment<'a, '_>,
        nearest: &Nearest,
        tokens: Option<&TokenMatches>,
    ) -> Option<Comparison<'a>> {
        let Alignment { putative, inliers, distinct, weight, turn, is_of_tokens, .. } = alignment;
        if inliers.len() < MIN_COMPARED_INLIERS
            || distinct.len() < 3
            || *weight < MIN_WEIGHTS[usize::from(*turn > 0)] && !is_of_tokens
        {
            return None;
        }
        let ellipses = Moments::of(distinct).ellipses();
        let local = alignment.transform.local_at(ellipses[0].centre);
        let buckets = self.0.get_or_init(|| Buckets::new(putative.views[0]));
        let repeats = buckets.repeats(putative, nearest, alignment.transform, local);
        let refitted = (inliers.len() < AMPLE_INLIERS && !is_of_tokens).then(|| {
            let guided = repeats.iter().filter(|repeat| repeat.is_match()).map(|repeat| repeat.pair);
            geometry::plausible_fit(
                &distinct.iter().copied().chain(guided).collect::<Vec<_>>(),
                Model::Homography,
            )
        });
        let overlap = Overlap::new(
            putative.views,
            refitted.flatten().unwrap_or(alignment.transform),
            ellipses[0].centre,
        )?;
        let [fine, coarse] = overlap.grids(putative.cpu)?;
        let survey = Survey::new(alignment, &overlap, ellipses, local, &repeats, &fine);
        let mut blocks = Vec::with_capacity(fine.compared.len() + coarse.compared.len());
        inputs::append(&survey, &fine, Input::IsFine, &mut blocks);
        inputs::append(&survey, &coarse, Input::IsCoarse, &mut blocks);
        let token_cues =
            tokens.map(|tokens| tokens.cues(alignment.transform, *is_of_tokens)).unwrap_or_default();
        let observation = Observation { blocks, cues: cues::of(&survey), token_cues, weight: *weight };
        Some(Comparison { observation, overlap, fine })
    }
}

impl Comparison<'_> {
    /// The patches in which the pictures plainly differ, in the caller's pixels. They explain a verdict, and have no part in it.
    pub fn differences(&self, views: [View; 2]) -> Vec<Difference> {
        let Self { observation, overlap, fine } = self;
        let pictures = [overlap.fixed_side, 1 - overlap.fixed_side];
        let strides = [fine.stride, fine.stride * overlap.area_ratio.sqrt()];
        let sides_px = [0, 1]
            .map(|side| strides[pictures[side]] / overlap.from_view[pictures[side]][0] / views[side].scale());
        let difference = |(index, patch): (usize, &overlap::Patch)| {
            let input = |input: Input| observation.blocks[index / LANES][input as usize][index % LANES];
            let is_textured = input(Input::ReferenceTexture).max(input(Input::SceneTexture)) > 0.4;
            let in_content =
                is_textured && input(Input::BestCorrelation) < 0.7 && input(Input::NearbyAgreement) < 0.7;
            let in_colour = input(Input::ColourDifference).min(input(Input::NearbyColourDifference)) > 0.6;
            ((in_content || in_colour) && input(Input::Transparency) < 0.5).then(|| Difference {
                centres: [0, 1].map(|side| {
                    views[side].in_image(overlap.in_view(pictures[side], patch.centres[pictures[side]]))
                }),
                sides_px,
                is_in_colour: !in_content,
            })
        };
        fine.patches.iter().enumerate().filter_map(difference).collect()
    }
}
