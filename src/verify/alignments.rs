//! The transforms under which two pictures are worth comparing, in the order in which they are tried.

use std::cell::LazyCell;
use std::ops::{ControlFlow, Range};

use super::distinct::{Occupancy, worth};
use super::finding::Finding;
use super::putative::Putative;
use super::{VerifyOptions, overlay};
use crate::geometry::{self, Pair, Tolerance, Transform};
use crate::matching::{Match, Matcher, Nearest};

/// After a transform of so many inliers, another is sought.
const HIDING_INLIERS: usize = 8;
/// The most transforms that are taken from one set of matches.
const MUTUAL_TURNS: usize = 2;
const ONE_WAY_TURNS: usize = 3;
/// Built-in descriptors of unrelated images are seldom nearer than this [`Match::distance`].
const CLOSE_DISTANCE: i16 = 1200;
/// An object may repeat if at least so many features, and two thirds of those with a close neighbour, lose it to a rival.
const MIN_LOST_MATCHES: usize = 48;
/// Where things repeat, few matches are mutual. A transform of less weight then shows too little of what the images share, as
/// when it fits one tile of a watermark.
const MIN_WEIGHT_AMID_REPEATS: f32 = 12.0;
/// One-way matches are many, so their ratio is lower by this factor.
pub(super) const ONE_WAY_STRICTNESS: f32 = 0.9;
/// A feature agrees with the tokens' transform if its nearest neighbour lies within this distance of where that puts it.
const AGREEING_PX: f32 = 25.0;

/// A transform with its inliers, measured in the object's frame: the image in which the object is larger.
pub(super) struct Alignment<'a, 'p> {
    pub putative: &'p Putative<'a>,
    pub transform: Transform,
    /// Whether the object's frame is the gallery image.
    grows: bool,
    /// Indices of the matches, rising.
    pub inliers: Vec<usize>,
    /// The inliers that have a place of their own, and are no overlay that stands still.
    pub distinct: Vec<Pair>,
    /// What those are worth.
    pub weight: f32,
    /// Its place in the order in which a pair's alignments are tried.
    pub turn: usize,
    /// The option of that name.
    pub overlay_band: f32,
    /// Whether the transform is that of the tokens, and so was not fitted to the inliers.
    pub is_of_tokens: bool,
}

impl<'a, 'p> Alignment<'a, 'p> {
    /// `None` without inliers.
    fn new(
        putative: &'p Putative<'a>,
        transform: Transform,
        inliers: Vec<usize>,
        options: &VerifyOptions,
        turn: usize,
    ) -> Option<Self> {
        let (pairs, overlay_band) = (putative.pairs.all(), options.overlay_band as f32);
        let grows = transform.local_at(pairs[*inliers.first()?].from).growth > 1.0;
        let distinct = Vec::with_capacity(inliers.len());
        let mut alignment = Self {
            putative,
            transform,
            grows,
            inliers,
            distinct,
            weight: 0.0,
            turn,
            overlay_band,
            is_of_tokens: false,
        };
        let mut taken = Occupancy::EMPTY;
        for &index in &alignment.inliers {
            let point = alignment.in_object_frame(&pairs[index]);
            let is_overlay =
                overlay::stands_still(&pairs[index]) && overlay::in_band(putative, index, overlay_band);
            if !is_overlay && !taken.holds(point) {
                taken.fill(point);
                alignment.distinct.push(pairs[index]);
                alignment.weight += worth(&putative.matches[index]);
            }
        }
        Some(alignment)
    }

    /// The transform whose inliers are worth most.
    pub fn best(putative: &'p Putative<'a>, options: &VerifyOptions, turn: usize) -> Option<Self> {
        let found = geometry::search_frames(&putative.pairs).into_iter();
        let found =
            found.filter_map(|(transform, inliers)| Self::new(putative, transform, inliers, options, turn));
        found.max_by(|a, b| a.weight.total_cmp(&b.weight))
    }

    pub fn in_object_frame(&self, pair: &Pair) -> [f32; 2] {
        if self.grows { pair.to } else { pair.from }
    }

    pub fn finding(&self) -> Finding {
        Finding::new(self.putative, self.transform, &self.inliers, self.weight)
    }

    /// Whether its inliers may be those of a backdrop, an overlay or a look-alike, and hide the object's own.
    fn may_hide_another(&self) -> bool {
        self.inliers.len() >= HIDING_INLIERS.min(2 * self.distinct.len())
    }
}

/// Visits the alignments of the `mutual` matches; then, if an object seems to repeat, those of one-way matches; and last that of
/// the transform `of_tokens`.
pub(super) fn each<'a>(
    nearest: &Nearest,
    mutual: &Putative<'a>,
    of_tokens: Option<Transform>,
    options: &VerifyOptions,
    visit: &mut dyn FnMut(&Alignment<'a, '_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let may_repeat = LazyCell::new(|| may_repeat(nearest, mutual));
    let mut visit_mutual =
        |alignment: &Alignment<'a, '_>| match alignment.weight < MIN_WEIGHT_AMID_REPEATS && *may_repeat {
            true => ControlFlow::Continue(()),
            false => visit(alignment),
        };
    peel(mutual, options, 0..MUTUAL_TURNS, &mut visit_mutual)?;
    if *may_repeat {
        let putative = one_way(nearest, mutual, options.ratio as f32 * ONE_WAY_STRICTNESS);
        peel(&putative, options, MUTUAL_TURNS..MUTUAL_TURNS + ONE_WAY_TURNS, visit)?;
    }
    let Some(transform) = of_tokens else { return ControlFlow::Continue(()) };
    let all = Putative::new(mutual.cpu, mutual.views, nearest.one_way(1.0));
    let inliers = all.pairs.inliers(&transform, Tolerance::Framed(AGREEING_PX));
    Alignment::new(&all, transform, inliers, options, 0)
        .map_or(ControlFlow::Continue(()), |alignment| visit(&Alignment { is_of_tokens: true, ..alignment }))
}

/// Visits the best alignment, and then that of the matches which it leaves.
fn peel<'a>(
    putative: &Putative<'a>,
    options: &VerifyOptions,
    turns: Range<usize>,
    visit: &mut dyn FnMut(&Alignment<'a, '_>) -> ControlFlow<()>,
) -> ControlFlow<()> {
    let Some(alignment) = Alignment::best(putative, options, turns.start) else {
        return ControlFlow::Continue(());
    };
    visit(&alignment)?;
    if turns.len() == 1 || !alignment.may_hide_another() {
        return ControlFlow::Continue(());
    }
    let rest = putative.filtered(|index| alignment.inliers.binary_search(&index).is_err());
    peel(&rest, options, turns.start + 1..turns.end, visit)
}

/// Each copy of an object is the others' rival, so its features have close neighbours and yet fail the mutual test.
fn may_repeat(nearest: &Nearest, mutual: &Putative) -> bool {
    let kept = mutual.matches.iter().filter(|found| found.distance < CLOSE_DISTANCE as u16).count();
    nearest.count_within(CLOSE_DISTANCE).saturating_sub(kept) >= (2 * kept).max(MIN_LOST_MATCHES)
}

/// The matches that pass the ratio test in one image, whichever gives more: the one that shows the object once.
fn one_way<'a>(nearest: &Nearest, mutual: &Putative<'a>, ratio: f32) -> Putative<'a> {
    let [query, gallery] = mutual.views.map(|view| view.features);
    let mut backward = Matcher::new(mutual.cpu, gallery).nearest(query).one_way(ratio);
    backward.iter_mut().for_each(|found| std::mem::swap(&mut found.query, &mut found.gallery));
    let total_worth = |matches: &Vec<Match>| matches.iter().map(worth).sum::<f32>();
    let matches =
        std::cmp::max_by(nearest.one_way(ratio), backward, |a, b| total_worth(a).total_cmp(&total_worth(b)));
    Putative::new(mutual.cpu, mutual.views, matches)
}
