//! A head as the main path uses it: it pools the network's maps, and must agree with geometry.

use std::sync::Arc;

use ndarray::{Array1, Array3};

use super::Head;
use crate::error::{Result, ensure};
use crate::extract::dense::Pooler;
use crate::extract::{Encoder, Unencoded};
use crate::features::Features;
use crate::index::cosine;
use crate::verify::{PairReport, QueryVerifier, Refusal, Verdict, Verifier, similarity};
#[cfg(feature = "network")]
use {
    super::{BACKBONE, Convolution},
    crate::features::Space,
};

/// A tenth more of the head's cosine counts as much as e times the evidence of geometry.
const GAIN: f32 = 5.0;

impl Pooler for Head {
    fn pool(&self, layers: &[Array3<f32>]) -> Result<Array1<f32>> {
        Ok(self.apply(&self.tiles(layers[layers.len() - 1].view()))?.1)
    }

    #[cfg(feature = "network")]
    fn check_network(&self, weights: u64) -> Result<()> {
        ensure!(
            Space::is_same_network(self.description.backbone, weights),
            Config,
            "the head was trained on another network or stage; leave [network] out, or name a copy of its own"
        );
        Ok(())
    }

    #[cfg(feature = "network")]
    fn tuned(&self, name: &str, original: Convolution) -> Result<Convolution> {
        let [Some(kernel), Some(bias)] =
            ["weight", "bias"].map(|part| self.tensors.get(&format!("{BACKBONE}{name}.{part}")))
        else {
            return Ok(original);
        };
        ensure!(
            kernel.len() == original.kernel.len() && bias.len() == original.bias.len(),
            Incompatible,
            "the head's {name} is not of this network"
        );
        // Stored as the rows, columns and channels of a window, by outputs.
        let (outputs, inputs, rows, columns) = original.kernel.dim();
        let kernel = kernel
            .to_shape((rows, columns, inputs, outputs))
            .expect("the size is the same")
            .permuted_axes([3, 2, 0, 1])
            .into_owned();
        Ok(Convolution { kernel, bias: bias.iter().copied().collect() })
    }
}

/// Refuses features whose global descriptor is not in the head's space, which has this hash.
pub(crate) struct HeadEncoder(pub u64);

impl Encoder for HeadEncoder {
    fn encode(&self, features: Arc<Features>) -> Result<Arc<Features>> {
        ensure!(
            features.network.is_some_and(|space| space.codebook == self.0),
            Incompatible,
            "the features lack the head's embedding; extract them under this configuration"
        );
        Unencoded.encode(features)
    }
}

/// Verifies a pair only if another verifier does and the cosine of its embeddings reaches a threshold.
pub(crate) struct HeadVerifier {
    pub geometry: Arc<dyn Verifier>,
    pub threshold: f32,
}

impl Verifier for HeadVerifier {
    fn prepare<'a>(&'a self, query: &'a Features) -> Box<dyn QueryVerifier + 'a> {
        Box::new(Prepared {
            geometry: self.geometry.prepare(query),
            embedding: &query.global,
            threshold: self.threshold,
        })
    }

    fn of_parts(&self) -> Arc<dyn Verifier> {
        Arc::new(Self { geometry: self.geometry.of_parts(), threshold: self.threshold })
    }
}

struct Prepared<'a> {
    geometry: Box<dyn QueryVerifier + 'a>,
    embedding: &'a [f32],
    threshold: f32,
}

impl Prepared<'_> {
    fn evidence(&self, geometry: f32, gallery: &Features) -> f32 {
        let margin = cosine(self.embedding, &gallery.global) - self.threshold;
        if geometry >= 1.0 && margin >= 0.0 {
            geometry.sqrt() * (GAIN * margin).exp()
        } else {
            geometry.min(1.0) * 0.99
        }
    }
}

impl QueryVerifier for Prepared<'_> {
    fn verdict(&self, gallery: &Features) -> Result<Verdict> {
        let verdict = self.geometry.verdict(gallery)?;
        Ok(Verdict { evidence: self.evidence(verdict.evidence, gallery), ..verdict })
    }

    fn report(&self, gallery: &Features) -> Result<PairReport> {
        let report = self.geometry.report(gallery)?;
        let evidence = self.evidence(report.evidence, gallery);
        let refusal = report.refusal.or((evidence < 1.0).then_some(Refusal::HeadDisagrees));
        Ok(PairReport { evidence, similarity: similarity(evidence, evidence), refusal, ..report })
    }
}
