//! Learning an encoder of global descriptors, and the calls that only an encoder answers.

use std::sync::Arc;

use ndarray::Array2;

use super::Toolbox;
use crate::engine::{Config, Engine, Entry};
use crate::error::{Result, ensure, error};
use crate::features::Features;
use crate::gallery::Files;
use crate::image::Role;
use crate::toolbox::{GlobalEncoder, RerankOptions, SummaryOptions, Whiten, members, pairs_within};

/// Of more images, runs of neighbours are taken at even steps, since neighbours tend to share a label.
const MAX_IMAGES: usize = 4000;
const RUN: usize = 8;
/// Each image is paired with at most so many of those that it is verified against.
const PARTNERS: usize = 5;

impl<'a> Toolbox<'a> {
    /// Whether `[summary]` asks for what the codebook does not have.
    pub fn must_learn(self) -> bool {
        self.engine.encoder.check().is_err()
    }

    /// An engine like this one, with the bytes of another codebook.
    pub fn with_codebook(self, codebook: Vec<u8>) -> Result<Engine> {
        Engine::with_files(
            self.engine.config.clone(),
            Files { codebook: codebook.into(), ..self.engine.files.clone() },
        )
    }

    /// An entry's features, with a regional aggregation over a detector's boxes: x₁, y₁, x₂, y₂ in its pixels.
    pub fn extract_regions(self, entry: &Entry, boxes: &[[f32; 4]]) -> Result<Arc<Features>> {
        let encoding =
            self.engine.toolbox.encoding().filter(|own| own.encoder.options.aggregation.is_regional());
        let encoding = encoding.ok_or_else(|| {
            error!(
                Config,
                "boxes need a codebook of summary.aggregation = \"regional-vlad\" or \"regional-asmk\""
            )
        })?;
        let fault = boxes.iter().position(|[x1, y1, x2, y2]| !(x2 - x1 > 1.0 && y2 - y1 > 1.0));
        ensure!(
            fault.is_none(),
            Argument,
            "boxes[{}] is not x1, y1, x2, y2 in pixels, with sides of more than 1",
            fault.unwrap_or_default()
        );
        ensure!(boxes.len() <= 1000, Limit, "{} boxes are past the limit of 1000", boxes.len());
        encoding.encode_regions(self.engine.extract(entry)?, Some(boxes))
    }

    /// A row for each word of the aggregation.
    pub fn vocabulary(self) -> Result<&'a Array2<f32>> {
        self.engine
            .toolbox
            .encoding()
            .and_then(|encoding| encoding.encoder.vocabulary())
            .ok_or_else(|| error!(Config, "the codebook has no aggregation"))
    }

    /// Learns what `[summary]` asks for, and gives the bytes of a codebook. `classes` has a number for each
    /// entry that has a label. `progress` is called for each image that is read, with the number of reads in all.
    pub fn learn_encoder(
        self,
        entries: &[Entry],
        classes: &[Option<usize>],
        progress: impl Fn(usize) + Sync,
    ) -> Result<Vec<u8>> {
        let (options, local_codebook) = (self.engine.config.summary, &self.engine.toolbox.local_codebook);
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
            ..self.engine.config.clone()
        };
        let plain = Engine::with_files(
            config,
            Files { codebook: local_codebook.clone(), ..self.engine.files.clone() },
        )?;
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
            Whiten::Verified => plain.toolbox().verified_pairs(&features)?,
            _ => Vec::new(),
        };
        let learned = self
            .engine
            .pool
            .run(|workers| GlobalEncoder::learn(self.engine.cpu, workers, options, &images, &pairs))?;
        Ok(learned.to_bytes(local_codebook))
    }

    /// Each image with a few of those that it is verified against.
    fn verified_pairs(self, images: &[Arc<Features>]) -> Result<Vec<[usize; 2]>> {
        let entries: Vec<_> = images.iter().cloned().map(Entry::Features).collect();
        let rows = self.engine.rerank(&entries, &entries, PARTNERS + 1)?.into_iter().enumerate();
        let of_row = |(own, hits): (usize, Vec<crate::Hit>)| {
            hits.into_iter()
                .filter(move |hit| hit.index != own && hit.is_verified())
                .map(move |hit| [own, hit.index])
        };
        Ok(rows.flat_map(of_row).collect())
    }
}
