//! A small network that is given each patch of the overlap alike, pools what it makes of them (Zaheer et al., "Deep Sets", 2017),
//! and joins that with the cues of the whole pair.

use bytemuck::{Pod, Zeroable};

use super::patches::{LANES, Lanes};
use crate::simd::{Cpu, Isa, dispatch, f32x16, prelude::*};

/// The numbers for each patch.
#[derive(Clone, Copy)]
pub(super) enum Input {
    /// Both are 0 in a lane past the last patch.
    IsFine,
    IsCoarse,
    Correlation,
    NearCorrelation,
    BestCorrelation,
    Anticorrelation,
    GradientCorrelation,
    WorstQuarter,
    Shift,
    ReferenceTexture,
    SceneTexture,
    TextureDifference,
    BrightnessDifference,
    Darkness,
    Transparency,
    ColourDifference,
    WorstColourDifference,
    UnbalancedColourDifference,
    HueDifference,
    ReferenceSaturation,
    SceneSaturation,
    NearbyAgreement,
    NearbyColourDifference,
    Inliers,
    Guided,
    Repeats,
    ReferenceFeatures,
    SceneFeatures,
    /// To the inliers' ellipse.
    Nearness,
    ReferenceCentrality,
    SceneCentrality,
}

pub const PATCH_INPUTS: usize = Input::SceneCentrality as usize + 1;
pub const PATCH_HIDDEN: usize = 24;
pub const PATCH_OUTPUTS: usize = 16;
/// Means over the fine patches, over those near the inliers, and over the coarse ones.
pub const MEANS: usize = 3;
pub const CUES: usize = 42;
/// The means, the greatest outputs of a fine patch, and the cues.
pub const POOLED: usize = (MEANS + 1) * PATCH_OUTPUTS + CUES;
pub const HIDDEN: usize = 32;
pub const TOKEN_CUES: usize = 11;

/// The inputs of 16 patches.
pub type Block = [Lanes; PATCH_INPUTS];

/// What a network is shown of a pair under one alignment.
pub struct Observation {
    /// The fine patches, and then the coarse ones.
    pub blocks: Vec<Block>,
    pub cues: [f32; CUES],
    /// All 0 for a pair without tokens.
    pub token_cues: [f32; TOKEN_CUES],
    /// What the alignment's inliers are worth.
    pub weight: f32,
}

/// A row of weights for each input, and last the biases.
pub type Layer<const ROWS: usize, const OUTPUTS: usize> = [[f32; OUTPUTS]; ROWS];

/// Each layer but the last is followed by a ReLU.
#[derive(Clone, Copy, Debug, PartialEq, Pod, Zeroable)]
#[repr(C)]
pub struct Network {
    pub patch_hidden: Layer<{ PATCH_INPUTS + 1 }, PATCH_HIDDEN>,
    pub patch_output: Layer<{ PATCH_HIDDEN + 1 }, PATCH_OUTPUTS>,
    pub hidden: Layer<{ POOLED + 1 }, HIDDEN>,
    pub output: Layer<{ HIDDEN + 1 }, 1>,
    /// Further rows of `hidden`, which a network for oriented features neither learns nor stores.
    pub tokens: Layer<TOKEN_CUES, HIDDEN>,
}

/// What the layers gave for one block.
#[derive(Clone, Copy)]
pub struct BlockActivations {
    pub hidden: [Lanes; PATCH_HIDDEN],
    pub outputs: [Lanes; PATCH_OUTPUTS],
    /// Each patch's weight in each mean.
    pub weights: [Lanes; MEANS],
}

/// What the layers gave after pooling.
pub struct Activations {
    /// What each mean was divided by.
    pub totals: [f32; MEANS],
    pub pooled: [f32; POOLED],
    pub hidden: [f32; HIDDEN],
    pub log_odds: f32,
}

impl Network {
    /// How many of its first numbers a network has for upright features, or for oriented ones.
    pub const fn length(is_upright: bool) -> usize {
        (if is_upright { size_of::<Self>() } else { std::mem::offset_of!(Self, tokens) }) / size_of::<f32>()
    }

    /// Those numbers.
    pub fn values(&mut self, is_upright: bool) -> &mut [f32] {
        &mut bytemuck::cast_slice_mut(std::slice::from_mut(self))[..Self::length(is_upright)]
    }

    /// `keep` is given what the layers made of each block.
    pub(crate) fn run(
        &self,
        cpu: Cpu,
        observation: &Observation,
        keep: &mut dyn FnMut(&BlockActivations),
    ) -> Activations {
        dispatch!(cpu, isa => {
            let (totals, pooled) = self.pool(isa, observation, keep);
            let hidden = with_products(affine(&self.hidden, &pooled), &self.tokens, &observation.token_cues);
            let hidden = hidden.map(|value| value.max(0.0));
            Activations { totals, pooled, hidden, log_odds: affine(&self.output, &hidden)[0] }
        })
    }

    #[inline(always)]
    fn pool<I: Isa>(
        &self,
        isa: I,
        observation: &Observation,
        keep: &mut dyn FnMut(&BlockActivations),
    ) -> ([f32; MEANS], [f32; POOLED]) {
        let zero = f32x16::splat(isa, 0.0);
        let (mut sums, mut totals, mut greatest) =
            ([[zero; PATCH_OUTPUTS]; MEANS], [zero; MEANS], [zero; PATCH_OUTPUTS]);
        for block in &observation.blocks {
            let input = |input: Input| f32x16::load_array_ref(isa, &block[input as usize]);
            let weights = [
                input(Input::IsFine),
                input(Input::IsFine) * input(Input::Nearness) * input(Input::Nearness),
                input(Input::IsCoarse),
            ];
            let hidden = rectified(isa, &self.patch_hidden, block);
            let outputs = rectified(isa, &self.patch_output, &hidden);
            for (channel, output) in outputs.iter().enumerate() {
                let output = f32x16::load_array_ref(isa, output);
                greatest[channel] = greatest[channel].max(output * weights[0]);
                for (sums, &weight) in sums.iter_mut().zip(&weights) {
                    sums[channel] += output * weight;
                }
            }
            for (total, &weight) in totals.iter_mut().zip(&weights) {
                *total += weight;
            }
            keep(&BlockActivations { hidden, outputs, weights: [*weights[0], *weights[1], *weights[2]] });
        }
        // Lanes are added in their order, which no instruction set's own reduction promises.
        let totals = totals.map(|total| total.iter().sum::<f32>() + 1e-3);
        let mut pooled = [0.0; POOLED];
        let (channels, cues) = pooled.split_at_mut(POOLED - CUES);
        let channels = channels.as_chunks_mut::<PATCH_OUTPUTS>().0;
        for (mean, sums) in sums.iter().enumerate() {
            for (value, sum) in channels[mean].iter_mut().zip(sums) {
                *value = sum.iter().sum::<f32>() / totals[mean];
            }
        }
        for (value, greatest) in channels[MEANS].iter_mut().zip(greatest) {
            *value = greatest.reduce_max();
        }
        cues.copy_from_slice(&observation.cues);
        (totals, pooled)
    }
}

#[inline(always)]
fn affine<const OUTPUTS: usize>(layer: &[[f32; OUTPUTS]], inputs: &[f32]) -> [f32; OUTPUTS] {
    with_products(layer[inputs.len()], layer, inputs)
}

#[inline(always)]
fn with_products<const OUTPUTS: usize>(
    mut outputs: [f32; OUTPUTS],
    layer: &[[f32; OUTPUTS]],
    inputs: &[f32],
) -> [f32; OUTPUTS] {
    for (weights, input) in layer.iter().zip(inputs) {
        for (output, weight) in outputs.iter_mut().zip(weights) {
            *output += weight * input;
        }
    }
    outputs
}

/// A layer and its ReLU, for 16 patches.
#[inline(always)]
fn rectified<I: Isa, const OUTPUTS: usize>(
    isa: I,
    layer: &[[f32; OUTPUTS]],
    inputs: &[Lanes],
) -> [Lanes; OUTPUTS] {
    /// Outputs whose sums stay in registers.
    const TILE: usize = 4;
    let mut outputs = [[0.0; LANES]; OUTPUTS];
    for (tile, outputs) in outputs.as_chunks_mut::<TILE>().0.iter_mut().enumerate() {
        let mut sums = [f32x16::splat(isa, 0.0); TILE];
        for (weights, input) in layer.iter().zip(inputs) {
            let input = f32x16::load_array_ref(isa, input);
            for (sum, &weight) in sums.iter_mut().zip(&weights[tile * TILE..]) {
                *sum += input * weight;
            }
        }
        for ((output, sum), &bias) in outputs.iter_mut().zip(sums).zip(&layer[inputs.len()][tile * TILE..]) {
            *output = *(sum + bias).max(0.0);
        }
    }
    outputs
}
