//! The verified pairs within a gallery, and what kind each is.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;

use crate::error::{Result, ensure};
use crate::extract::Encoder;
use crate::features::Features;
use crate::geometry::{Model, Moments, Outline, Pair, Transform};
use crate::pipeline::{Collection, Pipeline, Search};
use crate::runtime::order::sorted_by;
use crate::runtime::workers::Workers;
use crate::verify::PairReport;

/// In a copy, half of the inliers lie this near to where an affine map puts them, as a share of their scale.
const MAX_RESIDUAL: f32 = 0.33;
/// Its perspective, as a share of the inliers' spread, and its shear and stretch, are below these. A copy may be stretched more
/// along its axes.
const MAX_PERSPECTIVE: f32 = 0.001;
const MAX_SHEAR: f32 = 0.003;
const MAX_STRETCH: f32 = 0.006;
/// At most so many squares of its picture differ. Without pictures, this share of the fewer features are inliers.
const MAX_DIFFERENCES: usize = 6;
const MIN_MATCHED: f32 = 0.3;
/// Centres or edges coincide to within this share of the smaller image's size.
const SLACK: f32 = 0.005;
/// Each of two copies has this share of its features in the other. Unlike a share of its area, that leaves out the margins which
/// rotating or padding adds.
const MIN_SHARED: f32 = 0.85;

/// How two verified images are related.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum PairKind {
    /// The same bytes or, where the gallery does not know those, the same features.
    Identical,
    /// One picture, which may be rescaled, recompressed or rotated.
    Copy,
    /// One is a copy of a part of the other.
    Crop,
    /// Two pictures of one object or place.
    View,
}

/// Two entries of a gallery that are verified.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct ImagePair {
    /// Their places in the gallery's list. Of a crop, the whole comes first, and otherwise the earlier.
    pub entries: [usize; 2],
    /// 1 for identical ones.
    pub similarity: f32,
    /// How they are related.
    pub kind: PairKind,
    /// Whether that holds once one of them is mirrored.
    pub is_mirrored: bool,
}

/// Each entry as a query against the others.
pub(crate) struct PairSearch<'a> {
    pub pipeline: &'a Pipeline,
    pub encoder: &'a dyn Encoder,
    pub gallery: Collection<'a>,
    /// For each entry, the hash of its source; 0 where that is unknown.
    pub hashes: &'a [u128],
    /// The length at which each shortlist begins.
    pub shortlist: usize,
    pub with_mirrored: bool,
    /// Whether two entries are to be compared.
    pub is_wanted: &'a (dyn Fn(usize, usize) -> bool + Sync),
}

impl PairSearch<'_> {
    /// In the order of their earlier entry, and then of their later one. `progress` is called for each entry.
    pub fn pairs(&self, workers: Workers, progress: &(dyn Fn() + Sync)) -> Result<Vec<ImagePair>> {
        let count = self.hashes.len();
        let found = workers
            .try_map(0..count, |entry| self.pairs_of(workers.within(count), entry).inspect(|_| progress()))?;
        let mut by_hash = BTreeMap::<_, Vec<_>>::new();
        self.hashes
            .iter()
            .enumerate()
            .filter(|&(_, &hash)| hash != 0)
            .for_each(|(entry, hash)| by_hash.entry(hash).or_default().push(entry));
        let identical = by_hash.values().flat_map(|same| {
            let all =
                same.iter().enumerate().flat_map(|(at, &a)| same[at + 1..].iter().map(move |&b| [a, b]));
            all.filter(|&[a, b]| (self.is_wanted)(a, b))
        });
        let identical = identical.map(|entries| ImagePair {
            entries,
            similarity: 1.0,
            kind: PairKind::Identical,
            is_mirrored: false,
        });
        // Most pairs are found from both sides.
        let mut best = BTreeMap::<_, ImagePair>::new();
        for pair in found.into_iter().flatten().chain(identical) {
            let [a, b] = pair.entries;
            let known = best.entry([a.min(b), a.max(b)]).or_insert(pair);
            if (pair.kind != PairKind::View, pair.similarity)
                > (known.kind != PairKind::View, known.similarity)
            {
                *known = pair;
            }
        }
        Ok(best.into_values().collect())
    }

    fn pairs_of(&self, workers: Workers, entry: usize) -> Result<Vec<ImagePair>> {
        let own = (self.gallery.features)(entry)?;
        ensure!(
            own.is_builtin() || !self.with_mirrored,
            Incompatible,
            "only built-in features can be mirrored"
        );
        let mirrored =
            self.with_mirrored.then(|| self.encoder.encode(Arc::new(own.mirrored()))).transpose()?;
        let is_known = |other: usize| {
            other == entry || self.hashes[entry] != 0 && self.hashes[other] == self.hashes[entry]
        };
        let mut pairs = Vec::new();
        for (features, is_mirrored) in [(own, false)].into_iter().chain(mirrored.zip(Some(true))) {
            let query = self.pipeline.scorer.prepare_query(workers, features)?;
            let mut search = Search::new(self.pipeline, workers, &query, self.gallery);
            let verdicts = search.verify_best(&search.scores()?, self.shortlist, &|other| {
                !is_known(other) && (self.is_wanted)(entry, other)
            })?;
            for (other, _) in verdicts.into_iter().flatten().filter(|(_, verdict)| verdict.evidence >= 1.0) {
                let theirs = (self.gallery.features)(other)?;
                let are_unknown = self.hashes[entry] == 0 || self.hashes[other] == 0;
                let ((kind, is_whole), similarity) =
                    if are_unknown && query.features.fingerprint() == theirs.fingerprint() {
                        ((PairKind::Identical, None), 1.0)
                    } else {
                        let report = search.verifier().report(&theirs)?;
                        (kind_of([&query.features, &theirs], &report), report.similarity)
                    };
                let entries = if is_whole.unwrap_or(entry < other) { [entry, other] } else { [other, entry] };
                pairs.push(ImagePair { entries, similarity, kind, is_mirrored });
            }
        }
        Ok(pairs)
    }
}

/// The kind of a verified pair and, for a crop, whether the first image is the whole.
fn kind_of(images: [&Features; 2], report: &PairReport) -> (PairKind, Option<bool>) {
    let Some((forward, back)) =
        exact_map(images, report).and_then(|forward| Some((forward, forward.inverse()?)))
    else {
        return (PairKind::View, None);
    };
    // The frames of both, in the first.
    let frames = [Outline::of(images[0].extent), Outline::of(images[1].extent).moved(back)];
    let slack = SLACK * frames[0].area().min(frames[1].area()).sqrt();
    let is_centred = distance(frames[0].at([0.5; 2]), frames[1].at([0.5; 2])) <= slack;
    let is_shared = |side: usize| {
        let (frame, keypoints) =
            (Outline::of(images[1 - side].extent).moved([back, forward][side]), &images[side].keypoints);
        keypoints.iter().filter(|keypoint| frame.holds(keypoint.point())).count() as f32
            >= MIN_SHARED * keypoints.len() as f32
    };
    let holds = |whole: usize| {
        frames[1 - whole].widened(-2.0 * SLACK).0.iter().all(|&corner| frames[whole].holds(corner))
    };
    let is_stretched = forward.local_at([0.0; 2]).stretch > MAX_STRETCH;
    match [holds(0), holds(1)] {
        [true, true] => (PairKind::Copy, None),
        _ if is_stretched => (PairKind::View, None),
        _ if is_centred && is_shared(0) && is_shared(1) => (PairKind::Copy, None),
        [false, false] => (PairKind::View, None),
        [is_whole, _] => (PairKind::Crop, Some(is_whole)),
    }
}

/// The affine map from the first image to the second, if both are made of one picture.
fn exact_map([first, second]: [&Features; 2], report: &PairReport) -> Option<Transform> {
    let is_alike = match first.has_picture() && second.has_picture() {
        true => report.differences.len() <= MAX_DIFFERENCES,
        false => report.inliers.len() as f32 >= MIN_MATCHED * first.len().min(second.len()) as f32,
    };
    let transform = report.transform.filter(|_| is_alike)?;
    let placed: Vec<_> =
        report.points.iter().map(|&[from, _]| Pair::of(from, transform.place(from))).collect();
    let affine = Model::Affine.fit(&placed)?;
    let median = |values: Vec<f32>| sorted_by(&values, |value| value.to_bits())[values.len() / 2];
    // Other features have scales of their own kind, or none.
    let scale_of = |index: usize| {
        if second.is_builtin() { second.keypoints[index].scale } else { second.extent.longer_side() / 200.0 }
    };
    let residuals = report
        .points
        .iter()
        .zip(&report.inliers)
        .map(|(&[from, to], &[_, index])| distance(affine.place(from), to) / scale_of(index));
    let bend = median(placed.iter().map(|pair| distance(affine.place(pair.from), pair.to)).collect());
    let spread = Moments::of(&placed).ellipses()[1].deviations()[1];
    let [a, b, _, c, d, ..] = affine.rows();
    let shear = ((a * b + c * d).abs() / a.hypot(c) / b.hypot(d)) as f32;
    let residual = median(residuals.collect());
    (residual <= MAX_RESIDUAL && bend <= MAX_PERSPECTIVE * spread && shear <= MAX_SHEAR).then_some(affine)
}

fn distance(a: [f32; 2], b: [f32; 2]) -> f32 {
    (a[0] - b[0]).hypot(a[1] - b[1])
}
