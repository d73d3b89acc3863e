//! Fits a network to labelled pairs: the logistic loss, by AdamW (Loshchilov and Hutter, 2019).

use bytemuck::Zeroable;
use hz_rerank::learning::{Network, Observation, Observer};
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::gradient::{Gradient, Pass};

/// The steps and the greatest rate for a new network, and for one that goes on from oriented features to upright ones.
const NEW: (usize, f32) = (16_000, 0.01);
const ADAPTED: (usize, f32) = (4000, 0.005);
const BATCH: usize = 128;
const WARM_UP_STEPS: f32 = 200.0;
const DECAY: f32 = 0.03;
const MOMENTA: [f32; 2] = [0.9, 0.99];
/// Each step sees the weights multiplied by 1 ± up to this, which keeps the network from leaning on any one of them.
const WEIGHT_NOISE: f32 = 0.25;
/// About this share of the labels is wrong, as where two classes are one building.
const LABEL_NOISE: f32 = 0.005;
/// An example with a smaller error is followed back only now and then, and counts for the others.
const SMALL_ERROR: f32 = 0.1;

/// A pair that the decision would be asked about.
pub struct Example {
    /// One for each alignment. The pair counts by the best, as it does in the verifier.
    pub observations: Vec<Observation>,
    pub is_same: bool,
    /// What it counts for in the loss.
    pub weight: f32,
    /// A bit for each fold that must not learn from it.
    pub held_out: u8,
}

impl Example {
    /// `None` for a pair that is never compared.
    pub fn new(observations: Vec<Observation>, is_same: bool, weight: f32, held_out: u8) -> Option<Self> {
        (!observations.is_empty()).then_some(Self { observations, is_same, weight, held_out })
    }
}

/// The network that has learned from the examples with none of the bits `held_out`. One for upright features starts as
/// that for `oriented` ones.
pub fn train(
    observer: Observer,
    examples: &[Example],
    held_out: u8,
    seed: u64,
    oriented: Option<Network>,
) -> Network {
    let is_upright = oriented.is_some();
    let (steps, top_rate) = if is_upright { ADAPTED } else { NEW };
    let examples: Vec<_> = examples.iter().filter(|example| example.held_out & held_out == 0).collect();
    // Examples are drawn in proportion to their weights.
    let (mut ends, mut total) = (Vec::with_capacity(examples.len()), 0.0);
    for example in &examples {
        total += f64::from(example.weight);
        ends.push(total);
    }
    let mut rng = ChaCha8Rng::seed_from_u64(seed);
    let (mut network, mut gradient) = (oriented.unwrap_or_else(|| initial(&mut rng)), Gradient::new());
    let mut moments = [Network::zeroed(); 2];
    for step in 0..steps {
        let mut noisy = network;
        noisy
            .values(is_upright)
            .iter_mut()
            .for_each(|weight| *weight *= 1.0 + WEIGHT_NOISE * rng.random_range(-1.0..1.0));
        for _ in 0..BATCH {
            let at = rng.random_range(0.0..total);
            let example = examples[ends.partition_point(|&end| end <= at)];
            let passes =
                example.observations.iter().map(|observation| Pass::new(observer, &noisy, observation));
            let best = passes
                .max_by(|a, b| a.activations.log_odds.total_cmp(&b.activations.log_odds))
                .expect("it was compared");
            let slope = slope(best.activations.log_odds, example.is_same);
            let chance = (slope.abs() / SMALL_ERROR).min(1.0);
            if rng.random::<f32>() < chance {
                gradient.add(&noisy, &best, slope / chance / BATCH as f32);
            }
        }
        let rate = top_rate * ((step + 1) as f32 / WARM_UP_STEPS).min(1.0 - step as f32 / steps as f32);
        descend(&mut network, &mut moments, gradient.take(), rate);
    }
    network
}

/// The slope of −ln(p + `LABEL_NOISE`) over the log-odds, where p is the probability that they give to the label.
fn slope(log_odds: f32, is_same: bool) -> f32 {
    let sign = if is_same { 1.0 } else { -1.0 };
    let right = 1.0 / (1.0 + (-sign * log_odds).exp());
    -sign * (1.0 - right) * right / (right + LABEL_NOISE)
}

fn descend(network: &mut Network, moments: &mut [Network; 2], mut gradient: Network, rate: f32) {
    let [first, second] = moments.each_mut().map(|moment| moment.values(true));
    for (((weight, &mut slope), first), second) in
        network.values(true).iter_mut().zip(gradient.values(true)).zip(first).zip(second)
    {
        *first += (1.0 - MOMENTA[0]) * (slope - *first);
        *second += (1.0 - MOMENTA[1]) * (slope * slope + 1e-14 - *second);
        *weight -= rate * (*first / (second.sqrt() + 1e-6) + DECAY * *weight);
        // A dead unit's numbers would fade into subnormals, which are slow.
        for value in [weight, first] {
            *value = if value.abs() < 1e-12 { 0.0 } else { *value };
        }
    }
}

/// He et al., 2015. Inputs lie around ½ and not 0, so each unit's weights are centred.
pub fn initial(rng: &mut ChaCha8Rng) -> Network {
    fn fill<const OUTPUTS: usize>(layer: &mut [[f32; OUTPUTS]], rng: &mut ChaCha8Rng) {
        let (bias, rows) = layer.split_last_mut().expect("a layer has biases");
        let limit = (6.0 / rows.len() as f32).sqrt();
        rows.as_flattened_mut().fill_with(|| rng.random_range(-limit..limit));
        for (unit, bias) in bias.iter_mut().enumerate() {
            let mean = rows.iter().map(|row| row[unit]).sum::<f32>() / rows.len() as f32;
            rows.iter_mut().for_each(|row| row[unit] -= mean);
            *bias = 0.1;
        }
    }
    let mut network = Network::zeroed();
    fill(&mut network.patch_hidden, rng);
    fill(&mut network.patch_output, rng);
    fill(&mut network.hidden, rng);
    fill(&mut network.output, rng);
    network
}
