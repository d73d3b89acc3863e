//! A learned encoder as the main path uses it: on every image's features, and to score their codes.

use std::sync::Arc;

use super::GlobalEncoder;
use crate::error::{Result, error};
use crate::extract::{Encoder, Unencoded};
use crate::features::Features;
use crate::index::{Candidates, Cosine, Measure, Query, Scorer, Scores, scorers::score_each};
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

pub(crate) struct Encoding {
    pub cpu: Cpu,
    pub encoder: GlobalEncoder,
    /// The hash of the codebook of built-in features.
    pub local_codebook_hash: u64,
}

impl Encoding {
    /// Encodes features anew, with a detector's boxes if there are any.
    pub fn encode_regions(
        &self,
        features: Arc<Features>,
        boxes: Option<&[[f32; 4]]>,
    ) -> Result<Arc<Features>> {
        // Only an aggregation can start afresh, from the local features.
        let features = if self.encoder.aggregates() { features } else { Unencoded.encode(features)? };
        features.kind().check_codebook(self.local_codebook_hash)?;
        self.encoder.encode(self.cpu, &features, boxes).map(Arc::new)
    }
}

impl Encoder for Encoding {
    fn encode(&self, features: Arc<Features>) -> Result<Arc<Features>> {
        let is_encoded = features.encoded.as_ref().is_some_and(|theirs| theirs.codebook == self.encoder.hash);
        if is_encoded { Ok(features) } else { self.encode_regions(features, None) }
    }
}

impl Scorer for Encoding {
    fn scores(&self, workers: Workers, query: &Query, candidates: &dyn Candidates) -> Result<Scores> {
        let Some(probe) = self.encoder.probe(self.cpu, &query.features) else {
            return Cosine(self.cpu).scores(workers, query, candidates);
        };
        Cosine::check(query, candidates)?;
        let values = score_each(
            self.cpu,
            workers,
            candidates,
            #[inline(always)]
            |_, code| probe.score(code),
        );
        let is_asmk = self.encoder.options.aggregation.is_selective();
        Ok(Scores { values, measure: if is_asmk { Measure::Asmk } else { Measure::Cosine } })
    }
}

/// Stands in for an encoder that the configuration asks for and that no codebook holds yet.
pub(crate) struct Unlearned;

impl Encoder for Unlearned {
    fn encode(&self, features: Arc<Features>) -> Result<Arc<Features>> {
        self.check().map(|()| features)
    }

    fn check(&self) -> Result<()> {
        Err(error!(
            Config,
            "[summary] must be learned first: run `hz codebook` or hz_codebook_learn under this configuration, and set `codebook` to the file"
        ))
    }
}
