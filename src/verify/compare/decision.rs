//! The learned decision: the mean of a few networks that have learned from the same pairs. `make decision` learns it.

use std::sync::OnceLock;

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
pub struct Decision(pub Vec<Network>);

impl Decision {
    /// Upright features agree by chance far more often than oriented ones, so they have a decision of their own.
    pub fn builtin(is_upright: bool) -> &'static Self {
        const ORIENTED: &[u8; 2 * NETWORKS * Network::length(false)] = include_bytes!("builtin.decision");
        const UPRIGHT: &[u8; 2 * NETWORKS * Network::length(true)] = include_bytes!("upright.decision");
        static BUILTIN: [OnceLock<Decision>; 2] = [const { OnceLock::new() }; 2];
        let file: &[u8] = if is_upright { UPRIGHT } else { ORIENTED };
        BUILTIN[usize::from(is_upright)].get_or_init(|| Self::from_bytes(file, is_upright))
    }

    /// The file of these networks: their numbers in order, as little-endian f16.
    pub fn file_of(networks: &mut [Network], is_upright: bool) -> Vec<u8> {
        let values = networks.iter_mut().flat_map(|network| network.values(is_upright));
        values.flat_map(|value| f16::from_f32(*value).to_le_bytes()).collect()
    }

    pub fn from_bytes(file: &[u8], is_upright: bool) -> Self {
        let mut networks: Vec<Network> = bytemuck::zeroed_vec(NETWORKS);
        let values = networks.iter_mut().flat_map(|network| network.values(is_upright));
        for (value, &bytes) in values.zip(file.as_chunks().0) {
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
