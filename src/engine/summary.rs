//! An engine's summary of whole images: giving it to features, and learning it.

use std::sync::Arc;

use ndarray::Array2;

use super::resolve::Resolver;
use super::{Config, Engine, Entry, Files};
use crate::describe::{Summariser, SummaryOptions, Whiten};
use crate::error::{Result, ensure, error};
use crate::features::Features;
use crate::image::Role;
use crate::rank::{RerankOptions, members};

/// Of more images, runs of neighbours are taken at even steps, since neighbours tend to share a label.
const MAX_IMAGES: usize = 4000;
const RUN: usize = 8;
/// Each image is paired with at most so many others.
const PARTNERS: usize = 5;

impl Engine {
    /// Whether `[summary]` asks for what the codebook does not have.
    pub fn must_learn(&self) -> bool {
        self.summariser.is_none() && self.config.summary.are_set()
    }

    pub(super) fn check_learned(&self) -> Result<()> {
        ensure!(
            !self.must_learn(),
            Config,
            "[summary] must be learned first: run `hz codebook` or hz_codebook_learn under this configuration, and set `codebook` to the file"
        );
        Ok(())
    }

    /// An engine like this one, with the bytes of another codebook.
    pub fn with_codebook(&self, codebook: Vec<u8>) -> Result<Self> {
        Self::with_files(self.config.clone(), Files { codebook: codebook.into(), ..self.files.clone() })
    }

    /// The features with this engine's summary, which they may have already. `boxes` are for a regional aggregation.
    pub(super) fn summarised(
        &self,
        features: Arc<Features>,
        boxes: Option<&[[f32; 4]]>,
    ) -> Result<Arc<Features>> {
        let (theirs, summariser) =
            (features.summary.as_ref().map(|summary| summary.codebook), self.rules().summariser());
        self.check_learned()?;
        ensure!(
            self.dense.head().is_none()
                || features.network.is_some_and(|space| space.codebook == self.reduction.space.codebook),
            Incompatible,
            "the features lack the head's embedding; extract them under this configuration"
        );
        match summariser {
            ours if theirs == ours.map(|ours| ours.hash) && boxes.is_none() => Ok(features),
            Some(ours) if theirs.is_none() || ours.aggregates() => {
                features.kind().check_codebook(self.codebook.hash)?;
                ours.summarise(self.cpu, &features, boxes).map(Arc::new)
            }
            _ => Err(error!(
                Incompatible,
                "the features were summarised under another codebook; set `codebook` to theirs"
            )),
        }
    }

    /// An entry's features, with a regional aggregation over a detector's boxes: x₁, y₁, x₂, y₂ in its pixels.
    pub fn extract_regions(&self, entry: &Entry, boxes: &[[f32; 4]]) -> Result<Arc<Features>> {
        let is_regional = self.summariser.as_ref().is_some_and(|ours| ours.options.aggregation.is_regional());
        ensure!(
            is_regional,
            Config,
            "boxes need a codebook of summary.aggregation = \"regional-vlad\" or \"regional-asmk\""
        );
        let fault = boxes.iter().position(|[x1, y1, x2, y2]| !(x2 - x1 > 1.0 && y2 - y1 > 1.0));
        ensure!(
            fault.is_none(),
            Argument,
            "boxes[{}] is not x1, y1, x2, y2 in pixels, with sides of more than 1",
            fault.unwrap_or_default()
        );
        ensure!(boxes.len() <= 1000, Limit, "{} boxes are past the limit of 1000", boxes.len());
        self.pool.run(|workers| {
            self.summarised(Resolver::new(self).features(workers, entry, Role::Gallery)?, Some(boxes))
        })
    }

    /// A row for each word of the aggregation.
    pub fn vocabulary(&self) -> Result<&Array2<f32>> {
        self.summariser
            .as_ref()
            .and_then(Summariser::vocabulary)
            .ok_or_else(|| error!(Config, "the codebook has no aggregation"))
    }

    /// Learns what `[summary]` asks for, and gives the bytes of a codebook. `classes` has a number for each
    /// entry that has a label. `progress` hears of each image that is read, with the number of reads in all.
    pub fn learn_summary(
        &self,
        entries: &[Entry],
        classes: &[Option<usize>],
        progress: impl Fn(usize) + Sync,
    ) -> Result<Vec<u8>> {
        let options = self.config.summary;
        ensure!(
            options.are_set(),
            Config,
            "there is nothing to learn; set summary.aggregation, summary.whitening or summary.subspaces"
        );
        ensure!(
            options.whitening != Whiten::Labels || members(classes).len() > 1,
            Argument,
            "whitening by labels needs images of at least two labels"
        );
        let step = entries.len().div_ceil(MAX_IMAGES).max(1);
        let sample: Vec<_> = (0..entries.len()).filter(|index| (index / RUN).is_multiple_of(step)).collect();
        let config = Config {
            summary: SummaryOptions::default(),
            rerank: RerankOptions::default(),
            shortlist: 4 * PARTNERS,
            ..self.config.clone()
        };
        let plain =
            Self::with_files(config, Files { codebook: self.inner_codebook.clone(), ..self.files.clone() })?;
        let chosen: Vec<_> = sample.iter().map(|&index| entries[index].clone()).collect();
        let features = plain.extract_all(&chosen, Role::Gallery, || progress(sample.len()))?;
        let images: Vec<_> = features.iter().map(Arc::as_ref).collect();
        let richest = images
            .iter()
            .max_by_key(|image| image.len())
            .ok_or_else(|| error!(Argument, "there are no images to learn from"))?;
        images.iter().try_for_each(|image| image.check_comparable(richest))?;
        let pairs = match options.whitening {
            Whiten::Labels => {
                pairs_within(&sample.iter().map(|&index| *classes.get(index)?).collect::<Vec<_>>())
            }
            Whiten::Verified => plain.verified_pairs(&features)?,
            _ => Vec::new(),
        };
        let learned =
            self.pool.run(|workers| Summariser::learn(self.cpu, workers, options, &images, &pairs))?;
        Ok(learned.to_bytes(&self.inner_codebook))
    }

    /// Each image with a few of those that it is verified against.
    fn verified_pairs(&self, images: &[Arc<Features>]) -> Result<Vec<[usize; 2]>> {
        let entries: Vec<_> = images.iter().cloned().map(Entry::Features).collect();
        let rows = self.rerank(&entries, &entries, PARTNERS + 1)?.into_iter().enumerate();
        let of_row = |(own, hits): (usize, Vec<crate::Hit>)| {
            hits.into_iter()
                .filter(move |hit| hit.index != own && hit.is_verified())
                .map(move |hit| [own, hit.index])
        };
        Ok(rows.flat_map(of_row).collect())
    }
}

/// Each image with a few others of its class, spread over the class.
pub(crate) fn pairs_within(classes: &[Option<usize>]) -> Vec<[usize; 2]> {
    let mut pairs = Vec::new();
    for members in members(classes) {
        for offset in (1..members.len()).step_by(members.len().saturating_sub(1).div_ceil(PARTNERS).max(1)) {
            pairs.extend(members.iter().zip(members.iter().cycle().skip(offset)).map(|(&a, &b)| [a, b]));
        }
    }
    pairs
}
