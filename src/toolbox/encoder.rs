//! The encoder of global descriptors that `[summary]` configures: it aggregates local features, whitens the result
//! and quantises it. `docs/formats.md` gives the layout of its codebook.

use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::aggregation::{Aggregation, Aggregator, Selective, signs};
use super::clusters::MAX_CLUSTERS;
use super::quantiser::{self, CENTROIDS};
use super::{Quantiser, Rows};
use crate::error::{Result, check_range, ensure};
use crate::features::container::{Container, Reader, SUMMARY_CODEBOOK_MAGIC, Writer};
use crate::features::{Encoded, Family, Features, MAX_DIMENSIONS, MAX_GLOBAL_DIMENSIONS, Space};
use crate::index::{Pca, PcaOptions, normalise, whitening};
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

const FILE: Container = Container { name: "summary codebook", magic: SUMMARY_CODEBOOK_MAGIC, version: 1 };
/// Whitening in full by few images' variances would blow up their noise, so PCA also goes only half the way.
const SHRINKAGE: f64 = 0.3;

/// How a global descriptor's whitening is learned.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Whiten {
    /// It is not whitened.
    #[default]
    None,
    /// By the variances of all images.
    Pca,
    /// By the differences between images of one label.
    Labels,
    /// By the differences between images that geometry verifies.
    Verified,
}

/// The section `[summary]` of the configuration: the encoder of global descriptors.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SummaryOptions {
    /// The first step.
    pub aggregation: Aggregation,
    /// 0 is the usual number for the method.
    pub words: usize,
    /// The second step.
    pub whitening: Whiten,
    /// How many the whitening keeps.
    pub dimensions: usize,
    /// The bytes of a product quantiser's code; 0 keeps floats.
    pub subspaces: usize,
    /// Seeds k-means.
    pub seed: u32,
}

impl Default for SummaryOptions {
    fn default() -> Self {
        Self {
            aggregation: Aggregation::None,
            words: 0,
            whitening: Whiten::None,
            dimensions: 256,
            subspaces: 0,
            seed: 0,
        }
    }
}

impl SummaryOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("summary.words", self.words, 0..=MAX_CLUSTERS)?;
        check_range("summary.dimensions", self.dimensions, 1..=MAX_DIMENSIONS)?;
        check_range("summary.subspaces", self.subspaces, 0..=MAX_DIMENSIONS)?;
        ensure!(
            !self.aggregation.is_selective() || self.whitening == Whiten::None && self.subspaces == 0,
            Config,
            "ASMK keeps signs, not a vector, so summary.whitening and summary.subspaces cannot apply"
        );
        Ok(())
    }

    /// Whether they ask for anything.
    pub fn are_set(&self) -> bool {
        self.aggregation != Aggregation::None || self.whitening != Whiten::None || self.subspaces > 0
    }
}

pub(crate) struct GlobalEncoder {
    pub options: SummaryOptions,
    aggregator: Option<Aggregator>,
    whitening: Option<Pca>,
    quantiser: Option<Quantiser<'static>>,
    /// Of the descriptors that it was learned from.
    source: Space,
    /// The checksum of its file.
    pub hash: u64,
}

/// A query, ready to be compared with codes.
pub(crate) enum CodeProbe<'a> {
    Signs(Selective<'a>),
    Table(Vec<[f32; CENTROIDS]>),
}

impl CodeProbe<'_> {
    #[inline(always)]
    pub fn score(&self, code: &[u8]) -> f32 {
        match self {
            Self::Signs(signs) => signs.score(code),
            // A blank image has no code, and matches nothing.
            Self::Table(table) if code.is_empty() || table.is_empty() => 0.0,
            Self::Table(table) => quantiser::score(table, code),
        }
    }
}

impl GlobalEncoder {
    /// `pairs` are of images that belong together, for a whitening that wants them.
    pub fn learn(
        cpu: Cpu,
        workers: Workers,
        options: SummaryOptions,
        images: &[&Features],
        pairs: &[[usize; 2]],
    ) -> Result<Self> {
        let (method, seed) = (options.aggregation, options.seed.into());
        let words = if options.words == 0 { method.usual_words() } else { options.words };
        let aggregator = (method != Aggregation::None)
            .then(|| Aggregator::learn(cpu, workers, method, images, words, seed));
        let mut learned = Self {
            options,
            aggregator: aggregator.transpose()?,
            whitening: None,
            quantiser: None,
            source: images[0].network.unwrap_or_default(),
            hash: 0,
        };
        if options.whitening == Whiten::None && options.subspaces == 0 {
            return Ok(learned);
        }
        let vectors = workers.try_map(images, |image| learned.vector(cpu, image, None))?;
        let length = vectors.iter().map(Array1::len).max().unwrap_or(0);
        ensure!(length > 0, Argument, "the images have no features");
        let _claim = crate::runtime::memory::claim(4 * images.len() * length, "the global descriptors")?;
        let mut rows = Array2::from_shape_fn((images.len(), length), |(row, column)| {
            vectors[row].get(column).copied().unwrap_or_default()
        });
        if options.whitening != Whiten::None {
            let pca = PcaOptions {
                dimensions: options.dimensions.min(length),
                whitening: 0.25,
                shrinkage: SHRINKAGE,
            };
            let pca = match options.whitening {
                Whiten::Pca => Pca::fit(rows.view(), pca)?,
                _ => Pca::fit_pairs(rows.view(), pairs, pca.dimensions, SHRINKAGE)?,
            };
            rows = pca.apply(rows, true)?;
            learned.whitening = Some(pca);
        }
        if options.subspaces > 0 {
            learned.quantiser = Some(Quantiser::fit(cpu, workers, Rows::of(&rows), options.subspaces, seed)?);
        }
        Ok(learned)
    }

    /// `inner` is the file of the codebook that made the local features.
    pub fn to_bytes(&self, inner: &[u8]) -> Vec<u8> {
        FILE.seal(|file| {
            file.one(self.source);
            file.text(inner);
            file.text(toml::Table::try_from(self.options).unwrap_or_default().to_string().as_bytes());
            write_matrix(file, self.vocabulary());
            whitening::write(file, self.whitening.as_ref());
            write_matrix(file, self.quantiser.as_ref().map(|own| own.centroids.to_owned()).as_ref());
        })
    }

    /// With the inner codebook's file.
    pub fn from_bytes(bytes: &[u8]) -> Result<(Self, &[u8])> {
        let mut file = FILE.open(bytes)?;
        let source = file.one()?;
        let inner = file.text()?;
        let options = String::from_utf8_lossy(file.text()?);
        let options = options.parse::<toml::Table>().and_then(toml::Table::try_into::<SummaryOptions>);
        let vocabulary = read_matrix(&mut file)?;
        let whitening = whitening::read(&mut file)?;
        let centroids = read_matrix(&mut file)?;
        let hash = file.finish()?;
        let options = options.map_err(|cause| file.corrupt(cause.message()))?;
        let aggregator = vocabulary.map(|rows| {
            Aggregator::new(options.aggregation, rows)
                .ok_or_else(|| file.corrupt("its words do not fit its method"))
        });
        let quantiser = centroids
            .map(|rows| Quantiser::new(rows.into(), options.subspaces).map_err(|cause| file.corrupt(cause)));
        Ok((
            Self {
                options,
                aggregator: aggregator.transpose()?,
                whitening,
                quantiser: quantiser.transpose()?,
                source,
                hash,
            },
            inner,
        ))
    }

    pub fn vocabulary(&self) -> Option<&Array2<f32>> {
        self.aggregator.as_ref().map(|aggregator| &aggregator.vocabulary)
    }

    /// Whether it needs nothing but local features.
    pub fn aggregates(&self) -> bool {
        self.aggregator.is_some()
    }

    /// Without a detector's boxes, a regional method takes four that overlap.
    fn aggregated(
        &self,
        cpu: Cpu,
        features: &Features,
        boxes: Option<&[[f32; 4]]>,
    ) -> Result<Option<Array2<f32>>> {
        let extent = features.extent();
        let grid = [[0.0, 0.0], [1.0, 0.0], [0.0, 1.0], [1.0, 1.0]].map(|[across, down]: [f32; 2]| {
            let (x, y) = (extent.x + across * extent.width / 3.0, extent.y + down * extent.height / 3.0);
            [x, y, x + 2.0 * extent.width / 3.0, y + 2.0 * extent.height / 3.0]
        });
        self.aggregator
            .as_ref()
            .map(|aggregator| aggregator.aggregate(cpu, features, boxes.unwrap_or(&grid)))
            .transpose()
    }

    /// Before any whitening; empty for a blank image.
    fn vector(&self, cpu: Cpu, features: &Features, boxes: Option<&[[f32; 4]]>) -> Result<Array1<f32>> {
        let Some(words) = self.aggregated(cpu, features, boxes)? else {
            ensure!(
                features.kind().has_global(),
                Incompatible,
                "the features have no global descriptor to whiten or quantise; set summary.aggregation, or a profile with a network"
            );
            let mut global = Array1::from(features.global.clone());
            normalise(global.view_mut());
            return Ok(global);
        };
        ensure!(
            words.len() <= MAX_GLOBAL_DIMENSIONS,
            Limit,
            "an aggregate of {} dimensions is past the limit of {MAX_GLOBAL_DIMENSIONS}",
            words.len()
        );
        let _claim = crate::runtime::memory::claim(4 * words.len(), "the global descriptor")?;
        Ok(words.into_iter().filter(|_| !features.is_empty()).collect())
    }

    /// The features with their new global descriptor or code. `boxes` are for a regional aggregation.
    pub fn encode(&self, cpu: Cpu, features: &Features, boxes: Option<&[[f32; 4]]>) -> Result<Features> {
        let space = features.network.unwrap_or_default();
        ensure!(
            self.aggregates() && features.is_builtin()
                || space.codebook == self.source.codebook
                    && Space::is_same_network(space.weights, self.source.weights),
            Incompatible,
            "the codebook was learned from the descriptors of another network or pooling; learn one under this configuration"
        );
        let mut global = Array2::zeros((1, 0));
        let mut code = Vec::new();
        if self.options.aggregation.is_selective() {
            code = self.aggregated(cpu, features, boxes)?.as_ref().map(signs).unwrap_or_default();
        } else {
            global = self.vector(cpu, features, boxes)?.insert_axis(Axis(0));
        }
        if !global.is_empty() {
            if let Some(pca) = &self.whitening {
                global = pca.apply(global, true)?;
            }
            if let Some(quantiser) = &self.quantiser {
                code = quantiser.encode(cpu, Workers::INLINE, Rows::of(&global))?;
            }
        }
        let mut encoded = Features {
            global: global.into_iter().collect(),
            encoded: Some(Encoded { codebook: self.hash, code }),
            ..features.clone()
        };
        if let (Family::Sift { signature, .. }, true) = (&mut encoded.family, self.aggregates()) {
            signature.take();
            encoded.signer = Default::default();
        }
        Ok(encoded)
    }

    /// The vector that a code stands for, if it is a quantiser's.
    pub fn decode(&self, code: &[u8]) -> Option<Vec<f32>> {
        self.quantiser.as_ref().map(|quantiser| quantiser.decode(code))
    }

    /// `None` if entries are scored by their vectors. A query from a gallery has only its code.
    pub fn probe<'a>(&self, cpu: Cpu, query: &'a Features) -> Option<CodeProbe<'a>> {
        match (&self.quantiser, &self.aggregator) {
            (Some(_), _) if query.global.is_empty() && query.code().is_empty() => {
                Some(CodeProbe::Table(Vec::new()))
            }
            (Some(quantiser), _) if query.global.is_empty() => {
                Some(CodeProbe::Table(quantiser.table(cpu, &quantiser.decode(query.code()))))
            }
            (Some(quantiser), _) => Some(CodeProbe::Table(quantiser.table(cpu, &query.global))),
            (_, Some(words)) if words.method.is_selective() => {
                Some(CodeProbe::Signs(Selective::new(query.code(), words.dimensions())))
            }
            _ => None,
        }
    }
}

fn write_matrix(file: &mut Writer, matrix: Option<&Array2<f32>>) {
    <[usize; 2]>::from(matrix.map(Array2::dim).unwrap_or_default())
        .into_iter()
        .for_each(|side| file.count(side));
    matrix.into_iter().for_each(|matrix| file.many(Rows::of(matrix).values));
}

fn read_matrix(file: &mut Reader) -> Result<Option<Array2<f32>>> {
    let shape @ (rows, columns) = (file.count()?, file.count()?);
    let matrix = Array2::from_shape_vec(shape, file.many::<f32>(rows.saturating_mul(columns))?).ok();
    let matrix = matrix.filter(|matrix| matrix.iter().all(|value| value.is_finite()));
    Ok(Some(matrix.ok_or_else(|| file.corrupt("a value is out of range"))?)
        .filter(|matrix| !matrix.is_empty()))
}
