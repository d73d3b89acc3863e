//! What the command that learns the decision needs of the verifier.

pub use super::compare::{decision::*, network::*};
use super::{VerifyOptions, frames::FrameRule};
use crate::error::Result;
use crate::features::Features;
use crate::simd::Cpu;

/// Observes pairs, and runs decisions on what it observed.
#[derive(Clone, Copy)]
pub struct Observer(Cpu);

impl Observer {
    pub fn new() -> Result<Self> {
        Cpu::choose().map(Self)
    }

    /// What the decision is shown under each alignment of two images' built-in features.
    pub fn observe(self, query: &Features, gallery: &Features) -> Vec<Observation> {
        FrameRule::new(self.0, &VerifyOptions::default(), query).observations(gallery)
    }

    /// The log-odds that the verifier would get.
    pub fn log_odds(self, decision: &Decision, observation: &Observation) -> f32 {
        decision.log_odds(self.0, observation)
    }

    /// Every layer's values. `keep` is given those of each block in turn.
    pub fn run(
        self,
        network: &Network,
        observation: &Observation,
        mut keep: impl FnMut(&BlockActivations),
    ) -> Activations {
        network.run(self.0, observation, &mut keep)
    }
}
