//! Whether two images show one object, by the rule that suits the query's features.

use super::delf::DelfRule;
use super::framed::FrameRule;
use super::rules::cosine;
use super::{Rules, Scores, similarity};
use crate::error::Result;
use crate::features::Features;
use crate::geometry::Transform;

/// A tenth more of a trained head's cosine counts as much as e times the evidence of geometry.
const HEAD_GAIN: f32 = 5.0;

/// What a ranking needs to know of a pair.
#[derive(Clone, Copy, Default)]
pub(crate) struct Verdict {
    /// 1 at the line between verified and not.
    pub evidence: f32,
    pub inliers: usize,
}

/// One pair in detail, in the caller's pixels.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct PairReport {
    pub similarity: f32,
    /// From the query to the gallery image; `None` if no model was found.
    pub transform: Option<Transform>,
    /// Each inlier's index among the query's features and among the gallery image's.
    pub inliers: Vec<[usize; 2]>,
    /// Each inlier's point in the query and in the gallery image.
    pub points: Vec<[[f32; 2]; 2]>,
    /// The same indices of each putative match, before geometry had its say.
    pub matches: Vec<[usize; 2]>,
}

impl PairReport {
    /// Whether the pair shows the same object.
    pub fn is_verified(&self) -> bool {
        similarity::is_verified(self.similarity, self.inliers.len())
    }

    pub(super) fn new(
        [query, gallery]: [&Features; 2],
        similarity: f32,
        transform: Option<Transform>,
        inliers: Vec<[usize; 2]>,
        matches: Vec<[usize; 2]>,
    ) -> Self {
        let points = inliers.iter().map(|&[a, b]| [query.keypoints[a].point(), gallery.keypoints[b].point()]);
        Self { similarity, transform, points: points.collect(), inliers, matches }
    }
}

enum Rule<'a> {
    Framed(Box<FrameRule<'a>>),
    Delf(DelfRule<'a>),
}

/// One query, prepared for any number of gallery images.
pub(crate) struct Verifier<'a> {
    rule: Rule<'a>,
    query: &'a Features,
    line: Option<f32>,
}

impl<'a> Verifier<'a> {
    pub fn new(Rules { cpu, verify, delf, line, .. }: Rules<'a>, query: &'a Features) -> Self {
        let framed = || Rule::Framed(Box::new(FrameRule::new(cpu, verify, query)));
        Self {
            rule: DelfRule::new(cpu, delf, verify.seed, query).map_or_else(framed, Rule::Delf),
            query,
            line,
        }
    }

    pub fn verdict(&self, gallery: &Features) -> Result<Verdict> {
        let verdict = match &self.rule {
            Rule::Framed(rule) => rule.verdict(gallery),
            Rule::Delf(rule) => rule.verdict(gallery),
        }?;
        let Some(line) = self.line.filter(|_| crate::TOOLBOX) else { return Ok(verdict) };
        let lead = cosine(&self.query.global, &gallery.global) - line;
        let evidence = match verdict.evidence {
            geometry if geometry >= 1.0 && lead >= 0.0 => geometry.sqrt() * (HEAD_GAIN * lead).exp(),
            geometry => geometry.min(1.0) * 0.99,
        };
        Ok(Verdict { evidence, ..verdict })
    }

    pub fn report(&self, gallery: &Features) -> Result<PairReport> {
        let mut report = match &self.rule {
            Rule::Framed(rule) => rule.report(gallery),
            Rule::Delf(rule) => rule.report(gallery),
        }?;
        if self.line.is_some() {
            let evidence = self.verdict(gallery)?.evidence;
            report.similarity = similarity::of(evidence, evidence);
        }
        Ok(report)
    }

    /// The similarity of an entry with this evidence and this one of the `scores`.
    pub(super) fn similarity(&self, evidence: f32, scores: &Scores, score: f32) -> f32 {
        match &self.rule {
            Rule::Delf(rule) if self.line.is_none() => rule.similarity(evidence),
            _ => similarity::of(evidence, scores.support(evidence, score)),
        }
    }
}
