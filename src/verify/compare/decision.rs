//! The learned decision: the mean of a few networks that have learned from the same pairs. `make decision` learns it.

use std::sync::LazyLock;

use half::f16;

use super::network::{Network, Observation};
use crate::simd::Cpu;

pub const NETWORKS: usize = 6;
/// Once the sum of the networks' log-odds is further from 0 than this, the others are not asked.
const PLAIN_LOG_ODDS: f32 = 5.0;
/// Weak alignments of unrelated images are far more varied than those that the networks have learned from, so their log-odds are
/// lowered: by this at no weight, and by half of it at `CAUTION_WEIGHT`.
const CAUTION: f32 = 2.55;
const CAUTION_WEIGHT: f32 = 4.5;

#[derive(Debug, PartialEq)]
pub struct Decision(Vec<Network>);

impl Decision {
    pub fn builtin() -> &'static Self {
        const FILE: &[u8; NETWORKS * size_of::<Network>() / 2] = include_bytes!("builtin.decision");
        static BUILTIN: LazyLock<Decision> = LazyLock::new(|| Decision::from_bytes(FILE));
        &BUILTIN
    }

    /// The file of these networks: their numbers in order, as little-endian f16.
    pub fn file_of(networks: &[Network]) -> Vec<u8> {
        bytemuck::cast_slice(networks).iter().flat_map(|&value| f16::from_f32(value).to_le_bytes()).collect()
    }

    pub fn from_bytes(file: &[u8]) -> Self {
        let mut networks: Vec<Network> = bytemuck::zeroed_vec(NETWORKS);
        for (value, &bytes) in bytemuck::cast_slice_mut(&mut networks).iter_mut().zip(file.as_chunks().0) {
            *value = f16::from_le_bytes(bytes).to_f32();
        }
        Self(networks)
    }

    /// The log-odds that the pair shows one object.
    pub(crate) fn log_odds(&self, cpu: Cpu, observation: &Observation) -> f32 {
        let caution = CAUTION / (1.0 + (observation.weight / CAUTION_WEIGHT).powi(2));
        let mut sum = 0.0;
        for (asked, network) in (1u8..).zip(&self.0) {
            sum += network.run(cpu, observation, &mut |_| ()).log_odds - caution;
            if sum.abs() > PLAIN_LOG_ODDS {
                return sum / f32::from(asked);
            }
        }
        sum / NETWORKS as f32
    }
}
