//! Backpropagation through a network of the decision.

use fearless_simd::{Level, dispatch, f32x16, prelude::*};
use hz_rerank::learning::{
    Activations, BlockActivations, HIDDEN, MEANS, Network, Observation, Observer, PATCH_HIDDEN, PATCH_INPUTS,
    PATCH_OUTPUTS, POOLED,
};

type Lanes = [f32; 16];

/// The sum of the gradients of a batch. Those of the patches' layers stay apart by lane until they are taken.
pub struct Gradient {
    level: Level,
    whole: Network,
    patch_hidden: Vec<[Lanes; PATCH_HIDDEN]>,
    patch_output: Vec<[Lanes; PATCH_OUTPUTS]>,
}

/// One observation, with every layer's values.
pub struct Pass<'a> {
    observation: &'a Observation,
    blocks: Vec<BlockActivations>,
    pub activations: Activations,
}

impl<'a> Pass<'a> {
    pub fn new(observer: Observer, network: &Network, observation: &'a Observation) -> Self {
        let mut blocks = Vec::with_capacity(observation.blocks.len());
        let activations = observer.run(network, observation, |block| blocks.push(*block));
        Self { observation, blocks, activations }
    }
}

impl Gradient {
    pub fn new() -> Self {
        Self {
            level: Level::new(),
            whole: bytemuck::Zeroable::zeroed(),
            patch_hidden: vec![[[0.0; 16]; PATCH_HIDDEN]; PATCH_INPUTS + 1],
            patch_output: vec![[[0.0; 16]; PATCH_OUTPUTS]; PATCH_HIDDEN + 1],
        }
    }

    /// Adds `slope` times the gradient of a pass's log-odds.
    pub fn add(&mut self, network: &Network, pass: &Pass, slope: f32) {
        let Activations { totals, pooled, hidden, .. } = &pass.activations;
        let by_hidden: [f32; HIDDEN] = backward(&network.output, &mut self.whole.output, hidden, [slope]);
        let by_hidden = std::array::from_fn(|unit| if hidden[unit] > 0.0 { by_hidden[unit] } else { 0.0 });
        let by_pooled: [f32; POOLED] = backward(&network.hidden, &mut self.whole.hidden, pooled, by_hidden);
        backward(&network.tokens, &mut self.whole.tokens, &pass.observation.token_cues, by_hidden);
        let (by_channels, greatest) =
            (by_pooled.as_chunks::<PATCH_OUTPUTS>().0, &pooled[MEANS * PATCH_OUTPUTS..]);
        dispatch!(self.level, simd => for (inputs, block) in pass.observation.blocks.iter().zip(&pass.blocks) {
            let zero = f32x16::splat(simd, 0.0);
            let mut by_outputs = [zero; PATCH_OUTPUTS];
            for (channel, by_output) in by_outputs.iter_mut().enumerate() {
                let output = f32x16::load_array_ref(simd, &block.outputs[channel]);
                let is_greatest = (output * f32x16::load_array_ref(simd, &block.weights[0])).simd_eq(greatest[channel]);
                let mut sum = is_greatest.select(zero + by_channels[MEANS][channel], zero);
                for (mean, weights) in block.weights.iter().enumerate() {
                    sum += f32x16::load_array_ref(simd, weights) * (by_channels[mean][channel] / totals[mean]);
                }
                *by_output = output.simd_gt(0.0).select(sum, zero);
            }
            let mut by_hidden = [zero; PATCH_HIDDEN];
            for (unit, by_unit) in by_hidden.iter_mut().enumerate() {
                for (&by_output, &weight) in by_outputs.iter().zip(&network.patch_output[unit]) {
                    *by_unit += by_output * weight;
                }
                *by_unit = f32x16::load_array_ref(simd, &block.hidden[unit]).simd_gt(0.0).select(*by_unit, zero);
            }
            add_products(simd, &mut self.patch_output, &block.hidden, &by_outputs);
            add_products(simd, &mut self.patch_hidden, inputs, &by_hidden);
        });
    }

    /// The sum so far, which then starts anew.
    pub fn take(&mut self) -> Network {
        let Self { mut whole, patch_hidden, patch_output, .. } = std::mem::replace(self, Self::new());
        let sums =
            whole.patch_hidden.as_flattened_mut().iter_mut().chain(whole.patch_output.as_flattened_mut());
        for (sum, lanes) in sums.zip(patch_hidden.as_flattened().iter().chain(patch_output.as_flattened())) {
            *sum = lanes.iter().sum();
        }
        whole
    }
}

/// Adds to an affine layer's gradient, and gives that of its inputs.
fn backward<const INPUTS: usize, const OUTPUTS: usize>(
    layer: &[[f32; OUTPUTS]],
    gradient: &mut [[f32; OUTPUTS]],
    inputs: &[f32; INPUTS],
    by_outputs: [f32; OUTPUTS],
) -> [f32; INPUTS] {
    for (row, input) in gradient.iter_mut().zip(inputs.iter().chain([&1.0])) {
        row.iter_mut().zip(by_outputs).for_each(|(sum, by_output)| *sum += input * by_output);
    }
    std::array::from_fn(|input| {
        layer[input].iter().zip(by_outputs).map(|(weight, by_output)| weight * by_output).sum()
    })
}

/// The same addition for 16 patches.
#[inline(always)]
fn add_products<S: Simd, const OUTPUTS: usize>(
    simd: S,
    gradient: &mut [[Lanes; OUTPUTS]],
    inputs: &[Lanes],
    by_outputs: &[f32x16<S>; OUTPUTS],
) {
    for (index, row) in gradient.iter_mut().enumerate() {
        let input = f32x16::load_array_ref(simd, inputs.get(index).unwrap_or(&[1.0; 16]));
        for (sum, &by_output) in row.iter_mut().zip(by_outputs) {
            *sum = *(f32x16::load_array_ref(simd, sum) + input * by_output);
        }
    }
}

#[cfg(test)]
mod tests {
    use hz_rerank::learning::{CUES, TOKEN_CUES};
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;
    use crate::train::initial;

    #[test]
    fn the_gradient_agrees_with_finite_differences() {
        let (mut rng, observer) = (ChaCha8Rng::seed_from_u64(1), Observer::new().unwrap());
        let mut network = initial(&mut rng);
        network.tokens.as_flattened_mut().fill_with(|| rng.random_range(-0.2..0.2));
        let mut blocks: Vec<_> =
            (0..3).map(|_| [[(); 16]; PATCH_INPUTS].map(|lanes| lanes.map(|()| rng.random()))).collect();
        // A patch is of the fine grid, or is not.
        blocks.iter_mut().for_each(|block| block[0] = block[0].map(f32::round));
        let observation = Observation {
            blocks,
            cues: [(); CUES].map(|()| rng.random()),
            token_cues: [(); TOKEN_CUES].map(|()| rng.random()),
            weight: 9.0,
        };
        let mut gradient = Gradient::new();
        gradient.add(&network, &Pass::new(observer, &network, &observation), 1.0);
        let mut found = gradient.take();
        let log_odds = |network: &Network| Pass::new(observer, network, &observation).activations.log_odds;
        let (mut error, mut size) = (0.0, 0.0);
        for (index, &slope) in found.values(true).iter().enumerate() {
            // A step may cross a ReLU or change a maximum, but seldom to both sides.
            let [below, above] = [-1e-3, 1e-3].map(|step| {
                let mut moved = network;
                moved.values(true)[index] += step;
                ((log_odds(&moved) - log_odds(&network)) / step - slope).abs()
            });
            error += below.min(above);
            size += slope.abs();
        }
        assert!(size > 10.0 && error < 0.005 * size, "{error} of {size}");
    }
}
