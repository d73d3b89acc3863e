//! From an image's local descriptors to one description of the whole; `docs/toolbox.md` gives the formulas.

use ndarray::{Array1, Array2, Axis, concatenate};
use serde::{Deserialize, Serialize};

use super::Rows;
use super::clusters::{Mixture, POINTS_PER_CLUSTER, Points, kmeans, softmax};
use crate::error::{Result, ensure};
use crate::features::{Family, Features};
use crate::index::normalise;
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

/// NetVLAD's α, at which a unit descriptor is shared by the two or three nearest words.
const SHARPNESS: f32 = 20.0;
/// With fewer, words sit on their training descriptors and leave them no residual.
const MIN_DESCRIPTORS_PER_WORD: usize = 16;

/// How local descriptors become a global one.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Aggregation {
    /// The profile's own shortlist.
    #[default]
    None,
    /// Sivic and Zisserman, 2003.
    Bof,
    /// Jégou et al., 2010, with each word scaled to length 1 (Arandjelović and Zisserman, 2013).
    Vlad,
    /// Perronnin, Sánchez and Mensink, 2010.
    Fisher,
    /// Arandjelović et al., 2016.
    Netvlad,
    /// Tolias, Avrithis and Jégou, 2013.
    Asmk,
    /// VLAD over regions, as in Detect-to-Retrieve (Teichmann et al., 2019).
    RegionalVlad,
    /// The same, by ASMK.
    RegionalAsmk,
}

impl Aggregation {
    pub(crate) fn is_selective(self) -> bool {
        matches!(self, Self::Asmk | Self::RegionalAsmk)
    }

    pub(crate) fn is_regional(self) -> bool {
        matches!(self, Self::RegionalVlad | Self::RegionalAsmk)
    }

    pub(super) fn usual_words(self) -> usize {
        match self {
            Self::Bof | Self::Asmk | Self::RegionalAsmk => 4096,
            Self::Fisher => 32,
            _ => 64,
        }
    }

    /// The columns of a vocabulary beside a word's centre: its variances and weight, or its IDF.
    fn extra_columns(self, dimensions: usize) -> usize {
        match self {
            Self::Fisher => dimensions + 1,
            Self::Bof => 1,
            _ => 0,
        }
    }
}

/// A method with what it has learned.
pub(super) struct Aggregator {
    pub method: Aggregation,
    /// A row for each word.
    pub vocabulary: Array2<f32>,
    centres: Array2<f32>,
}

/// Every so many of an image's descriptors, each of length 1.
fn descriptors(features: &Features, step: usize) -> Array2<f32> {
    let (length, count) = (features.codes.dimensions(), features.len().div_ceil(step));
    let mut rows = Array2::from_shape_fn((count, length), |(row, column)| match &features.family {
        Family::Float(floats) => floats.values[row * step * length + column],
        _ => features.codes.row(row * step)[column].into(),
    });
    rows.outer_iter_mut().for_each(normalise);
    rows
}

impl Aggregator {
    /// `None` if the vocabulary does not fit the method.
    pub fn new(method: Aggregation, vocabulary: Array2<f32>) -> Option<Self> {
        let length = (1..=vocabulary.ncols())
            .find(|&length| length + method.extra_columns(length) == vocabulary.ncols())?;
        let is_sound = method != Aggregation::Fisher
            || vocabulary.slice(ndarray::s![.., length..]).iter().all(|&value| value > 0.0);
        let centres = vocabulary.slice(ndarray::s![.., ..length]).as_standard_layout().into_owned();
        (is_sound && (1..=1 << 16).contains(&centres.nrows())).then_some(Self { method, vocabulary, centres })
    }

    /// Learns at most so many words from comparable features.
    pub fn learn(
        cpu: Cpu,
        workers: Workers,
        method: Aggregation,
        images: &[&Features],
        words: usize,
        seed: u64,
    ) -> Result<Self> {
        let count: usize = images.iter().map(|image| image.len()).sum();
        let words = words.min(count / MIN_DESCRIPTORS_PER_WORD);
        ensure!(words >= 2, Argument, "the images have {count} features, too few to learn words from");
        let step = count.div_ceil((POINTS_PER_CLUSTER * words).clamp(1 << 16, 1 << 18));
        let length = images.iter().map(|image| image.codes.dimensions()).max().unwrap_or(0);
        let _claim =
            crate::runtime::memory::claim(12 * length * (count / step + images.len()), "the descriptors")?;
        let parts =
            workers.map(images.iter().filter(|image| !image.is_empty()), |image| descriptors(image, step));
        let values: Vec<f32> = parts.iter().flatten().copied().collect();
        let rows = Rows::new(&values, parts[0].ncols())?;
        let mut vocabulary = match method {
            Aggregation::Fisher => Mixture::fit(cpu, workers, rows, words, seed)?.to_matrix(),
            _ => kmeans(cpu, workers, rows, words, seed)?,
        };
        if method == Aggregation::Bof {
            let mut holders = Array2::<f32>::ones((words, 1));
            for counts in workers.try_map(images, |image| {
                Ok(counts(words, &assign(cpu, &descriptors(image, 1), &vocabulary)))
            })? {
                holders.column_mut(0).zip_mut_with(&counts, |holders, count| *holders += count.min(1.0));
            }
            let idf = holders.mapv(|holders| ((images.len() + 1) as f32 / holders).ln() + 1.0);
            vocabulary = concatenate![Axis(1), vocabulary, idf].as_standard_layout().into_owned();
        }
        Self::new(method, vocabulary)
            .ok_or_else(|| crate::error::error!(Argument, "the features give no vocabulary"))
    }

    pub fn dimensions(&self) -> usize {
        self.centres.ncols()
    }

    /// A vector of length 1 or, for a selective method, a row for each word whose signs count. Boxes are x₁, y₁, x₂, y₂.
    pub fn aggregate(&self, cpu: Cpu, features: &Features, boxes: &[[f32; 4]]) -> Result<Array2<f32>> {
        let (ours, theirs) = (self.dimensions(), features.codes.dimensions());
        ensure!(
            features.is_empty() || ours == theirs,
            Incompatible,
            "the codebook's words have {ours} dimensions, and the descriptors {theirs}"
        );
        let (count, words) = (features.len(), self.centres.nrows());
        let soft_assignments =
            if matches!(self.method, Aggregation::Fisher | Aggregation::Netvlad) { count * words } else { 0 };
        let _claim = crate::runtime::memory::claim(
            16 * ((count + 2 * words) * ours + soft_assignments),
            "the aggregation",
        )?;
        let points = if features.is_empty() { Array2::zeros((0, ours)) } else { descriptors(features, 1) };
        let nearest = || assign(cpu, &points, &self.centres);
        let mut words = match self.method {
            Aggregation::Bof => {
                (counts(self.centres.nrows(), &nearest()) * self.vocabulary.column(ours)).insert_axis(Axis(1))
            }
            Aggregation::Fisher => self.fisher(&points),
            Aggregation::Netvlad => {
                let shares = softmax(
                    SHARPNESS * (2.0 * points.dot(&self.centres.t()) - self.centres.pow2().sum_axis(Axis(1))),
                );
                shares.t().dot(&points) - shares.sum_axis(Axis(0)).insert_axis(Axis(1)) * &self.centres
            }
            Aggregation::RegionalVlad | Aggregation::RegionalAsmk => {
                self.regional(features, &points, &nearest(), boxes)
            }
            _ => self.residuals(&points, &nearest(), |_| true),
        };
        if !matches!(self.method, Aggregation::Bof | Aggregation::Fisher) {
            words.outer_iter_mut().for_each(normalise);
        }
        Ok(unit(words))
    }

    fn residuals(
        &self,
        points: &Array2<f32>,
        nearest: &[usize],
        wanted: impl Fn(usize) -> bool,
    ) -> Array2<f32> {
        let mut sums = Array2::zeros(self.centres.dim());
        for (index, &word) in nearest.iter().enumerate().filter(|&(index, _)| wanted(index)) {
            ndarray::azip!((sum in sums.row_mut(word), point in points.row(index), centre in self.centres.row(word)) *sum += point - centre);
        }
        sums
    }

    /// The sum of unit descriptions of the whole image and of each box.
    fn regional(
        &self,
        features: &Features,
        points: &Array2<f32>,
        nearest: &[usize],
        boxes: &[[f32; 4]],
    ) -> Array2<f32> {
        let whole = [f32::MIN, f32::MIN, f32::MAX, f32::MAX];
        boxes.iter().chain([&whole]).fold(Array2::zeros(self.centres.dim()), |sum, &[x1, y1, x2, y2]| {
            let keypoints = features.keypoints();
            let mut region = self.residuals(points, nearest, |at| {
                (x1..=x2).contains(&keypoints[at].x) && (y1..=y2).contains(&keypoints[at].y)
            });
            if self.method.is_selective() {
                region.outer_iter_mut().for_each(normalise);
            }
            sum + unit(region)
        })
    }

    /// The gradients by each Gaussian's means and deviations, under a signed root.
    fn fisher(&self, points: &Array2<f32>) -> Array2<f32> {
        let mixture @ Mixture { weights, means, variances } = &Mixture::from_matrix(&self.vocabulary);
        let (mass, first, second) = mixture.moments(points.view());
        let roots = weights.sqrt().insert_axis(Axis(1));
        let by_means = (&first - &mass * means) / variances.sqrt() / &roots;
        let by_deviations = ((second - 2.0 * first * means + &mass * means.pow2()) / variances - mass)
            / (roots * 2f32.sqrt());
        concatenate![Axis(1), by_means, by_deviations].mapv(|value| value.abs().sqrt().copysign(value))
    }
}

fn assign(cpu: Cpu, points: &Array2<f32>, centres: &Array2<f32>) -> Vec<usize> {
    Points::new(cpu, Rows::of(points)).assign(Workers::INLINE, centres)
}

fn counts(words: usize, nearest: &[usize]) -> Array1<f32> {
    let mut counts = Array1::zeros(words);
    nearest.iter().for_each(|&word| counts[word] += 1.0);
    counts
}

fn unit(matrix: Array2<f32>) -> Array2<f32> {
    let length = matrix.fold(0.0, |sum, value| sum + value * value).sqrt();
    matrix / length.max(f32::MIN_POSITIVE)
}

/// For each word that has a residual: its number in two bytes, and a bit for each positive dimension.
pub(super) fn signs(words: &Array2<f32>) -> Vec<u8> {
    let mut code = Vec::new();
    for (word, row) in
        Rows::of(words).iter().enumerate().filter(|(_, row)| row.iter().any(|&value| value != 0.0))
    {
        code.extend((word as u16).to_le_bytes());
        code.extend(
            row.chunks(8)
                .map(|values| values.iter().rev().fold(0, |byte, &value| byte << 1 | u8::from(value > 0.0))),
        );
    }
    code
}

/// A query's [`signs`], ready to be compared with those of any image. This is ASMK as its paper has it, for descriptors of
/// any length; the built-in one weighs words, signs and rotations, and so gives other scores.
pub(crate) struct Selective<'a> {
    /// Empty for a word that it lacks.
    by_word: Vec<&'a [u8]>,
    dimensions: usize,
    words: usize,
}

impl<'a> Selective<'a> {
    pub(super) fn new(code: &'a [u8], dimensions: usize) -> Self {
        let mut by_word = Vec::new();
        for (word, signs) in Self::words(code, dimensions) {
            by_word.resize(by_word.len().max(word + 1), &[][..]);
            by_word[word] = signs;
        }
        Self { by_word, dimensions, words: Self::words(code, dimensions).len() }
    }

    fn words(code: &[u8], dimensions: usize) -> impl ExactSizeIterator<Item = (usize, &[u8])> {
        code.chunks_exact(2 + dimensions.div_ceil(8))
            .map(|word| (u16::from_le_bytes([word[0], word[1]]).into(), &word[2..]))
    }

    /// The sum over shared words of the cubed cosine of their signs; 1 for the same image.
    #[inline(always)]
    pub fn score(&self, code: &[u8]) -> f32 {
        let (theirs, mut sum) = (Self::words(code, self.dimensions), 0.0);
        let both = (self.words * theirs.len()).max(1) as f32;
        for (word, signs) in theirs {
            if let Some(ours) = self.by_word.get(word).filter(|ours| !ours.is_empty()) {
                let differing: u32 = ours.iter().zip(signs).map(|(a, b)| (a ^ b).count_ones()).sum();
                sum += (1.0 - 2.0 * differing as f32 / self.dimensions as f32).max(0.0).powi(3);
            }
        }
        sum / both.sqrt()
    }
}
