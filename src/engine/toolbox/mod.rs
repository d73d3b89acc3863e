//! Where the toolbox meets the engine: it replaces parts of the main path, and adds calls of its own.

mod arrays;
mod encoding;
#[cfg(feature = "network")]
mod heads;
mod labels;
mod variants;

use std::sync::Arc;

use bytes::Bytes;

use super::parts::{Parts, blame, verifier};
use super::{Config, Engine};
use crate::error::{Result, ensure};
use crate::extract::Reduction;
use crate::features::container::SUMMARY_CODEBOOK_MAGIC;
use crate::gallery::Files;
use crate::index::{Asmk, Cosine, Whitening};
use crate::matching::Search;
use crate::simd::Cpu;
use crate::toolbox::head::{Head, HeadEncoder, HeadVerifier};
use crate::toolbox::{Encoding, GlobalEncoder, GraphSettings, Poolings, Unlearned, two_nearest};
pub(super) use crate::toolbox::{PoolingOptions, RerankOptions, SummaryOptions, VoteOptions};

pub(super) mod api {
    pub use super::Toolbox;
    pub use super::labels::Recognised;
    pub use super::variants::Variants;
}

/// What a trained head's cosine counts for in the shortlist.
const HEAD_WEIGHT: f32 = 1.0;

/// The calls of the [toolbox](crate::toolbox), with an engine's threads and options.
///
/// ```
/// let engine = hz_rerank::Engine::new(Default::default())?;
/// let points = ndarray::array![[0.0], [1.0], [10.0], [11.0]];
/// let centres = engine.toolbox().fit_kmeans(points.view(), 2)?;
/// assert_eq!(centres.sum(), 0.5 + 10.5);
/// # Ok::<(), hz_rerank::Error>(())
/// ```
#[derive(Clone, Copy)]
pub struct Toolbox<'a> {
    engine: &'a Engine,
}

impl Engine {
    /// Clustering, quantising and searching arrays, and learning an encoder.
    pub fn toolbox(&self) -> Toolbox<'_> {
        Toolbox { engine: self }
    }
}

/// What the toolbox's own calls need of the parts that it has given an engine.
pub(super) struct Equipment {
    graphs: Arc<GraphSettings>,
    #[cfg(feature = "network")]
    head: Option<Arc<Head>>,
    /// The file of the codebook of local features, which an encoder's file has inside it.
    local_codebook: Bytes,
}

impl Equipment {
    fn encoding(&self) -> Option<&Encoding> {
        self.graphs.encoding.as_deref()
    }

    pub fn describe_codebook(&self) -> Option<String> {
        Some(format!("summary = {}", toml::Value::try_from(self.encoding()?.encoder.options).ok()?))
    }
}

pub(super) fn keys_of_head(file: &[u8]) -> Result<toml::Table> {
    Head::brought_by(file)
}

/// The main path's parts, with those replaced that the configuration and its files ask the toolbox for.
pub(super) fn equip(cpu: Cpu, config: &mut Config, files: &Files) -> Result<(Equipment, Parts)> {
    let mut files = files.clone();
    let encoder = take_encoder(config, &mut files.codebook)?;
    let head = take_head(config, &mut files.attention)?;
    let mut parts = Parts::new(cpu, config, &files)?;
    if !config.pooling.is_default() {
        parts.dense.pooler = Arc::new(poolings(cpu, config, config.pooling.clone()));
        parts.dense.reduction = parts.dense.reduction.for_pooler(&*parts.dense.pooler);
    }
    if config.delf.search == Search::KdTree {
        parts.pipeline.verifier = verifier(cpu, config, Some(two_nearest));
    }
    let encoding =
        encoder.map(|encoder| Arc::new(Encoding { cpu, encoder, local_codebook_hash: parts.codebook.hash }));
    if let Some(encoding) = &encoding {
        add_encoding(&mut parts, encoding, config.global_weight as f32);
    } else if config.summary.are_set() {
        parts.encoder = Arc::new(Unlearned);
    }
    if let Some(head) = &head {
        add_head(&mut parts, cpu, head)?;
    }
    let graphs = Arc::new(GraphSettings { options: config.rerank.clone(), encoding });
    if !config.rerank.stages.is_empty() {
        parts.pipeline.rescorers.push(graphs.clone());
    }
    let equipment = Equipment {
        graphs,
        #[cfg(feature = "network")]
        head,
        local_codebook: files.codebook,
    };
    Ok((equipment, parts))
}

fn poolings(cpu: Cpu, config: &Config, options: PoolingOptions) -> Poolings {
    Poolings { cpu, options, gem_power: config.dense.gem_power as f32 }
}

/// The encoder that a codebook file holds, if any. The codebook inside it then takes the file's place.
fn take_encoder(config: &mut Config, file: &mut Bytes) -> Result<Option<GlobalEncoder>> {
    if !file.starts_with(&SUMMARY_CODEBOOK_MAGIC) {
        return Ok(None);
    }
    let (encoder, inner) = GlobalEncoder::from_bytes(file).map_err(blame("codebook", &config.codebook))?;
    ensure!(
        !config.summary.are_set() || config.summary == encoder.options,
        Config,
        "the codebook was learned under another [summary], {:?}; leave those keys out, or learn a new one",
        encoder.options
    );
    config.summary = encoder.options;
    *file = file.slice_ref(inner);
    Ok(Some(encoder))
}

/// Takes a trained head out of these bytes, if they hold one and not an attention layer.
fn take_head(config: &Config, file: &mut Bytes) -> Result<Option<Arc<Head>>> {
    if !Head::is_file(file) {
        return Ok(None);
    }
    let head = Head::from_bytes(&std::mem::take(file)).map_err(blame("head", &config.head))?;
    ensure!(
        config.profile.takes_head() && config.pooling.is_default() && !config.summary.are_set(),
        Config,
        "a head makes the global descriptor, so it needs the profile hybrid or delg, and neither [pooling] nor [summary]"
    );
    Ok(Some(head.into()))
}

/// An aggregation replaces ASMK. Any other encoder replaces only the cosine that ASMK is fused with.
fn add_encoding(parts: &mut Parts, encoding: &Arc<Encoding>, global_weight: f32) {
    parts.encoder = encoding.clone();
    parts.pipeline.scorer = match encoding.encoder.aggregates() {
        true => encoding.clone(),
        false => Asmk::shared(encoding.cpu, &parts.codebook, encoding.clone(), global_weight),
    };
}

fn add_head(
    Parts { codebook, dense, encoder, pipeline }: &mut Parts,
    cpu: Cpu,
    head: &Arc<Head>,
) -> Result<()> {
    let (attention, local) = head.local()?.unzip();
    let Reduction { whitening, space, hash } = std::mem::take(&mut dense.reduction);
    // The head's embedding is whitened already.
    let whitening = Whitening { local: local.or(whitening.local), global: None, ..whitening };
    dense.reduction = Reduction { whitening, space, hash: hash ^ head.hash }.for_pooler(&**head);
    dense.attention = attention;
    dense.pooler = head.clone();
    *encoder = Arc::new(HeadEncoder(dense.reduction.space.codebook));
    pipeline.scorer = Asmk::shared(cpu, codebook, Arc::new(Cosine(cpu)), HEAD_WEIGHT);
    let threshold = head.description.threshold;
    pipeline.verifier = Arc::new(HeadVerifier { geometry: pipeline.verifier.clone(), threshold });
    Ok(())
}
