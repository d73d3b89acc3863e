//! The built-in verifier: match, align, compare, decide. It is frame-aware: a keypoint's frame is its position, scale and
//! angle, so that one match suggests a whole transform.

use std::ops::ControlFlow;

use super::alignments::{self, Alignment};
use super::compare::decision::Decision;
use super::compare::network::Observation;
use super::compare::{Comparer, Comparison};
use super::finding::Finding;
use super::mirror::MirrorTest;
use super::options::USUAL_EVIDENCE;
use super::putative::{Putative, View};
use super::tokens::{TokenMatcher, TokenMatches};
use super::{
    PairReport, QueryVerifier, Refusal, Same, Verdict, VerifyOptions, by_geometry, overlay, similarity,
};
use crate::error::Result;
use crate::features::Features;
use crate::geometry::{self, Pairs, Transform};
use crate::matching::{Match, Matcher, Nearest};
use crate::simd::Cpu;

/// From these log-odds on, the decision is sure, and the inliers alone order the pairs.
const SURE_LOG_ODDS: f32 = 6.0;
/// With a lower score, the tokens' transform is not worth comparing the pictures under.
const MIN_TOKEN_SCORE: f32 = 2.0;
/// What the tokens' score adds to an alignment's weight, and what its square root adds to the support of a refused pair.
const TOKEN_WEIGHT: f32 = 4.0;
const TOKEN_SUPPORT: f32 = 0.15;

/// One query, prepared for any number of gallery images.
pub(super) struct FrameRule<'a> {
    cpu: Cpu,
    options: &'a VerifyOptions,
    query: &'a Features,
    matcher: Matcher,
    token_matcher: Option<TokenMatcher>,
    comparer: Comparer,
    mirror: MirrorTest,
}

/// What matches between the query and one gallery image.
struct Matched<'a> {
    nearest: Nearest<'a>,
    putative: Putative<'a>,
    tokens: Option<TokenMatches<'a>>,
}

/// The best explanation of a pair, with the evidence that it shows one object.
struct Judgement<'a> {
    finding: Finding,
    /// On the scale of `min_evidence`.
    evidence: f32,
    /// Present if the decision was asked.
    comparison: Option<Comparison<'a>>,
    is_mirrored: bool,
}

impl Judgement<'_> {
    /// Whether its transform is more than a help in ordering the unverified.
    fn has_model(&self) -> bool {
        !self.is_mirrored && (self.finding.has_model() || self.comparison.is_some())
    }
}

impl QueryVerifier for FrameRule<'_> {
    fn verdict(&self, gallery: &Features) -> Result<Verdict> {
        self.query.check_comparable(gallery)?;
        let matched = self.matched(gallery);
        let verdict =
            self.judge(&matched).map(|judgement| self.verdict_on(&judgement, matched.putative.views));
        let resemblance = matched.tokens.map_or(0.0, |tokens| TOKEN_SUPPORT * tokens.score.sqrt());
        Ok(Verdict { resemblance, ..verdict.unwrap_or_default() })
    }

    fn report(&self, gallery: &Features) -> Result<PairReport> {
        self.query.check_comparable(gallery)?;
        let matched = self.matched(gallery);
        let judgement = self.judge(&matched);
        let Matched { nearest, putative, .. } = matched;
        let evidence =
            judgement.as_ref().map_or(0.0, |judgement| self.verdict_on(judgement, putative.views).evidence);
        let indices =
            |matches: &[Match]| matches.iter().map(|m| [m.query.into(), m.gallery.into()]).collect();
        let refusal = if judgement.as_ref().is_some_and(|judgement| judgement.is_mirrored) {
            Refusal::Mirrored
        } else {
            Refusal::NoTransform
        };
        let Some(Judgement { finding, comparison, evidence: unscaled, .. }) =
            judgement.filter(Judgement::has_model)
        else {
            return Ok(PairReport {
                matches: indices(&putative.matches),
                evidence,
                refusal: Some(refusal),
                ..PairReport::default()
            });
        };
        let mut report = PairReport::new(
            [self.query, gallery],
            [evidence, similarity(evidence, evidence)],
            self.polished(&self.putative(gallery, finding.added_to(nearest.mutual(1.0))), finding.transform),
            indices(&finding.inliers),
            indices(&finding.added_to(putative.matches)),
        );
        if let Some(comparison) = comparison {
            report.differences = comparison.differences(putative.views);
            // A pair that only a raised `min_evidence` refuses has too little, whatever differs.
            if unscaled < USUAL_EVIDENCE {
                report.refusal = report.refusal.map(|_| Refusal::of(finding.weight, &report.differences));
            }
        }
        Ok(report)
    }
}

impl<'a> FrameRule<'a> {
    pub fn new(cpu: Cpu, options: &'a VerifyOptions, query: &'a Features) -> Self {
        let matcher = Matcher::new(cpu, query);
        let token_matcher = query.tokens.as_ref().map(|tokens| TokenMatcher::new(cpu, tokens));
        let (comparer, mirror) = Default::default();
        Self { cpu, options, query, matcher, token_matcher, comparer, mirror }
    }

    fn matched<'v>(&'v self, gallery: &'v Features) -> Matched<'v> {
        let nearest = self.matcher.nearest(gallery);
        let putative = self.putative(gallery, nearest.mutual(self.ratio()));
        let tokens = self
            .token_matcher
            .as_ref()
            .and_then(|ours| ours.matches(self.cpu, putative.views, self.options.seed));
        Matched { nearest, putative, tokens }
    }

    /// Visits each alignment, with what the pictures show under it. Only the decision for upright features knows tokens.
    fn each_comparison<'v>(
        &self,
        Matched { nearest, putative, tokens }: &Matched<'v>,
        visit: &mut dyn FnMut(&Alignment<'v, '_>, Option<Comparison<'v>>) -> ControlFlow<()>,
    ) {
        let tokens = tokens.as_ref().filter(|_| self.query.is_upright);
        let of_tokens =
            tokens.filter(|tokens| tokens.score >= MIN_TOKEN_SCORE).and_then(|tokens| tokens.transform);
        _ = alignments::each(nearest, putative, of_tokens, self.options, &mut |alignment| {
            visit(alignment, self.comparer.compare(alignment, nearest, tokens))
        });
    }

    fn verdict_on(&self, judgement: &Judgement, views: [View; 2]) -> Verdict {
        let evidence = self.options.relative(judgement.evidence);
        match judgement.has_model() {
            true => Verdict {
                evidence,
                inliers: judgement.finding.inliers.len(),
                outline: judgement.finding.outline(views),
                ..Verdict::default()
            },
            // However low the threshold is set, no pair is verified without a transform.
            false => Verdict { evidence: evidence.min(0.99), ..Verdict::default() },
        }
    }

    /// The decision judges a pair with pictures, and geometry any other. Either may verify a shared part.
    fn judge<'v>(&self, matched: &Matched<'v>) -> Option<Judgement<'v>> {
        let putative = &matched.putative;
        let has_pictures = putative.views.iter().all(|view| view.features.has_picture());
        let by_pictures = has_pictures.then(|| self.by_pictures(matched));
        let by_geometry =
            (!has_pictures || self.options.same == Same::Part).then(|| self.by_geometry(putative));
        match (by_pictures.flatten(), by_geometry.flatten()) {
            (Some(seen), Some(counted)) if seen.evidence > counted.evidence => Some(seen),
            // Where the pictures differ is worth knowing, though geometry has the say.
            (Some(seen), Some(counted)) if counted.has_model() => {
                Some(Judgement { comparison: seen.comparison, ..counted })
            }
            (seen, counted) => counted.or(seen),
        }
    }

    /// Compares the pictures under one alignment after another, until the decision accepts one.
    fn by_pictures<'v>(&self, matched: &Matched<'v>) -> Option<Judgement<'v>> {
        let Matched { putative, tokens, .. } = matched;
        let decision =
            self.options.decision.as_deref().unwrap_or_else(|| Decision::builtin(self.query.is_upright));
        let is_identical = self.query.picture == putative.views[1].features.picture;
        let mut best: Option<Judgement> = None;
        self.each_comparison(matched, &mut |alignment, comparison| {
            let log_odds = comparison.as_ref().map(|comparison| {
                if is_identical {
                    SURE_LOG_ODDS
                } else {
                    decision.log_odds(self.cpu, &comparison.observation)
                }
            });
            let of_tokens = tokens.as_ref().map_or(0.0, |tokens| tokens.score_under(alignment.transform));
            // Between identical pictures every inlier counts in full, so that no near copy outranks the image itself.
            let of_features = if is_identical { alignment.inliers.len() as f32 } else { alignment.weight };
            let weight = of_features + TOKEN_WEIGHT * of_tokens;
            let evidence = evidence_of(log_odds, weight);
            let highest = best.as_ref().map_or(evidence, |best| best.evidence.max(evidence));
            // A refusal is explained by the weightiest alignment, though a slighter one may be less surely wrong.
            let is_better = |best: &Judgement| match self.options.relative(highest) >= 1.0 {
                true => evidence > best.evidence,
                false => weight > best.finding.weight,
            };
            best = Some(match best.take().filter(|best| !is_better(best)) {
                Some(best) => Judgement { evidence: highest, ..best },
                None => Judgement {
                    finding: Finding { weight, ..alignment.finding() },
                    evidence: highest,
                    comparison,
                    is_mirrored: false,
                },
            });
            if evidence >= USUAL_EVIDENCE { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
        });
        let search = |putative: &Putative| Some(Alignment::best(putative, self.options, 0)?.finding());
        Some(self.unless_mirrored(best?, putative, &search))
    }

    fn by_geometry<'v>(&self, putative: &Putative) -> Option<Judgement<'v>> {
        let search = |putative: &Putative| by_geometry::best_finding(putative, self.options);
        let finding = search(putative)?;
        let judgement = Judgement { evidence: finding.weight, finding, comparison: None, is_mirrored: false };
        Some(self.unless_mirrored(judgement, putative, &search))
    }

    /// Takes the evidence from a pair that it would verify, and that fits far better as mirror images.
    fn unless_mirrored<'v>(
        &self,
        judgement: Judgement<'v>,
        putative: &Putative,
        search: &dyn Fn(&Putative) -> Option<Finding>,
    ) -> Judgement<'v> {
        let is_mirrored = self.options.refuse_mirrors
            && self.options.relative(judgement.evidence) >= 1.0
            && self.mirror.fits_better(&judgement.finding, putative, self.ratio(), search);
        Judgement { is_mirrored, evidence: if is_mirrored { 0.0 } else { judgement.evidence }, ..judgement }
    }

    /// What the decision would be shown under each alignment of the pair.
    pub fn observations(&self, gallery: &Features) -> Vec<Observation> {
        let mut all = Vec::new();
        self.each_comparison(&self.matched(gallery), &mut |_, comparison| {
            all.extend(comparison.map(|comparison| comparison.observation));
            ControlFlow::Continue(())
        });
        all
    }

    fn ratio(&self) -> f32 {
        self.options.ratio as f32
    }

    fn putative<'v>(&'v self, gallery: &'v Features, matches: Vec<Match>) -> Putative<'v> {
        Putative::new(self.cpu, [View::new(self.query), View::new(gallery)], matches)
    }

    /// A transform between the views, in the caller's pixels. Once it is known, `all` matches are safe to use, ambiguous ones too,
    /// and more of them place it better.
    fn polished(&self, all: &Putative, transform: Transform) -> Option<Transform> {
        let central = all.filtered(|index| !overlay::in_band(all, index, self.options.overlay_band as f32));
        let weighted = Pairs::new(self.cpu, all.by_precision());
        let transform = geometry::polish(&central.pairs, &weighted, transform, self.options.seed.into());
        transform.between(all.views[0].normalising(), all.views[1].normalising())
    }
}

/// Puts the decision's log-odds on the scale of geometric evidence, with even odds at the usual threshold. An alignment that was too
/// weak to be compared has none.
fn evidence_of(log_odds: Option<f32>, weight: f32) -> f32 {
    match log_odds {
        Some(log_odds @ 0.0..) => USUAL_EVIDENCE + (log_odds / SURE_LOG_ODDS).min(1.0).powi(2) * weight,
        Some(log_odds) => USUAL_EVIDENCE / (1.0 - log_odds / 2.0),
        None => weight.min(USUAL_EVIDENCE / 4.0),
    }
}
