//! What a network's patch tokens say of a pair. They outlast night and seasons, but they also match any two things of one kind.
//! So they only propose a transform and vouch for one, and the decision is asked only where local features agree with it.

use super::compare::measures::squash;
use super::compare::network::TOKEN_CUES;
use super::putative::View;
use crate::features::Tokens;
use crate::geometry::{self, Map, Pair, Pairs, Tolerance, Transform};
use crate::simd::{Codes, Cpu, Panel, dispatch};

/// One and a half of DINOv2's patches.
const INLIER_PX: f32 = 40.0;
/// Tokens with a lower cosine do not match.
const MIN_COSINE: f32 = 0.4;
/// Scores are those of images with about so many tokens.
const USUAL_TOKENS: f32 = 400.0;

/// A query's tokens, laid out once for any number of gallery images.
pub(super) struct TokenMatcher(Panel);

/// The mutual nearest neighbours among two images' tokens.
pub(super) struct TokenMatches<'a> {
    cpu: Cpu,
    /// The query's and the gallery image's, with the sizes of their views.
    sides: [(&'a Tokens, [f32; 2]); 2],
    pairs: Pairs,
    /// For each pair, its cosine and its squared distance over that of its nearest rival.
    qualities: Vec<[f32; 2]>,
    /// The affine map between the views that most of them fit.
    pub transform: Option<Transform>,
    /// That transform's [score](Self::score_under).
    pub score: f32,
}

impl TokenMatcher {
    pub fn new(cpu: Cpu, query: &Tokens) -> Self {
        Self(Panel::new(cpu, query.codes.view(0..query.codes.len())))
    }

    /// `None` if the gallery image has no tokens.
    pub fn matches<'a>(&self, cpu: Cpu, views: [View<'a>; 2], seed: u32) -> Option<TokenMatches<'a>> {
        let [query, gallery] = views.map(|view| Some((view.features.tokens.as_ref()?, view.size())));
        let sides @ [(ours, our_size), (theirs, their_size)] = [query?, gallery?];
        let found = self.0.neighbours(theirs.codes.view(0..theirs.codes.len())).mutual(1.0);
        let matched = found.iter().filter_map(|found| {
            let cosine = 1.0 - f32::from(found.distance) / (Codes::UNIT * Codes::UNIT);
            let pair =
                Pair::of(ours.point(found.lane.into(), our_size), theirs.point(found.row.into(), their_size));
            (cosine > MIN_COSINE).then_some((pair, [cosine, found.squared_ratio]))
        });
        let (pairs, qualities) = matched.unzip();
        let pairs = Pairs::new(cpu, pairs);
        let transform = geometry::search_cells(&pairs, INLIER_PX, seed.into());
        let matches = TokenMatches { cpu, sides, pairs, qualities, transform, score: 0.0 };
        Some(TokenMatches {
            score: transform.map_or(0.0, |transform| matches.score_under(transform)),
            ..matches
        })
    }
}

impl TokenMatches<'_> {
    /// Σ (cosine − [`MIN_COSINE`])² over a transform's inliers.
    pub fn score_under(&self, transform: Transform) -> f32 {
        self.score_of(&self.pairs.inliers(&transform, Tolerance::Symmetric(INLIER_PX)))
    }

    fn score_of(&self, inliers: &[usize]) -> f32 {
        let sum: f32 = inliers.iter().map(|&index| (self.qualities[index][0] - MIN_COSINE).powi(2)).sum();
        sum * USUAL_TOKENS / self.count()
    }

    /// The tokens of the image that has fewer. A few tokens prove no more for being all that there are.
    fn count(&self) -> f32 {
        let [ours, theirs] = self.sides.map(|(tokens, _)| tokens.codes.len());
        (ours.min(theirs) as f32).max(USUAL_TOKENS / 2.0)
    }

    /// The tokens that lie where the images overlap, in the image where they are fewer.
    fn overlapping(&self, transform: Transform) -> f32 {
        let count = |side: usize, transform: Transform| {
            let (map, (tokens, size), (_, other)) =
                (Map::new(transform), self.sides[side], self.sides[1 - side]);
            let mut count = 0u32;
            dispatch!(self.cpu, _ => for index in 0..tokens.codes.len() {
                let [x, y] = map.visible(tokens.point(index, size));
                count += u32::from((x >= 0.0) & (y >= 0.0) & (x < other[0]) & (y < other[1]));
            });
            count
        };
        count(0, transform).min(transform.inverse().map_or(0, |back| count(1, back))) as f32
    }

    /// The decision's inputs under a transform, which `is_own` if the tokens have proposed it.
    pub fn cues(&self, transform: Transform, is_own: bool) -> [f32; TOKEN_CUES] {
        let [inliers, close] =
            [INLIER_PX, INLIER_PX / 2.0].map(|px| self.pairs.inliers(&transform, Tolerance::Symmetric(px)));
        let (score, count) = (self.score_of(&inliers), inliers.len() as f32);
        let [cosine, ratio] = [0, 1].map(|quality| {
            inliers.iter().map(|&index| self.qualities[index][quality]).sum::<f32>() / (count + 1.0)
        });
        [
            1.0,
            u8::from(is_own).into(),
            squash(score, 3.0),
            squash(score, 15.0),
            squash(self.score, 6.0),
            self.score_of(&close) / (score + 0.1),
            squash(count, 0.15 * self.count()),
            squash(count, 0.2 * self.overlapping(transform) + 4.0),
            count / (self.qualities.len() as f32 + 4.0),
            cosine,
            ratio,
        ]
    }
}
