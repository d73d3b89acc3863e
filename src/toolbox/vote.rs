//! A label for a query from those of its neighbours, and how credible it is.

use ndarray::{Array1, Array2, Axis};
use serde::{Deserialize, Serialize};

use super::clusters::softmax;
use super::graph::{Edge, Graph, Link};
use crate::error::{Result, check_range};
use crate::index::{Measure, Query, Scores};
use crate::pipeline::{Hit, Search};
use crate::runtime::order::highest;
use crate::runtime::workers::Workers;

/// So many of the gallery's own entries show how far neighbours usually disagree.
const CALIBRATION: usize = 100;

/// How verified neighbours choose a label.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Vote {
    /// Each counts once.
    Uniform,
    /// A neighbour counts by how sure its own class is, by entropy.
    CbwE,
    /// The same, by its class's lead over the next classes.
    CbwD,
    /// The nearest class prototype.
    Prototype,
}

/// The section `[vote]` of the configuration.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct VoteOptions {
    /// How votes are weighted.
    pub method: Vote,
    /// The most verified results that vote.
    pub neighbours: usize,
    /// Divides the cosines to the prototypes before their softmax.
    pub temperature: f64,
    /// The M of CBW-D: how many next classes count.
    pub rivals: usize,
    /// The P of CBW-D: the power of each lead.
    pub power: f64,
}

impl Default for VoteOptions {
    fn default() -> Self {
        Self { method: Vote::Uniform, neighbours: 5, temperature: 0.1, rivals: 2, power: 2.0 }
    }
}

impl VoteOptions {
    pub(crate) fn check(&self) -> Result<()> {
        check_range("vote.neighbours", self.neighbours, 1..=1000)?;
        check_range("vote.temperature", self.temperature, 1e-4..=100.0)?;
        check_range("vote.rivals", self.rivals, 1..=1000)?;
        check_range("vote.power", self.power, 0.1..=16.0)
    }

    /// Of a neighbour with these class probabilities.
    pub(crate) fn weight(&self, probabilities: &[f32]) -> f32 {
        match self.method {
            Vote::Uniform | Vote::Prototype => 1.0,
            Vote::CbwE => {
                let terms =
                    probabilities.iter().filter(|&&share| share > 0.0).map(|share| share * share.ln());
                ((probabilities.len() as f32).ln() + terms.sum::<f32>()).abs()
            }
            Vote::CbwD => {
                let best = highest(probabilities, self.rivals + 1, |_| true);
                best.iter()
                    .map(|&rival| (probabilities[best[0]] - probabilities[rival]).powf(self.power as f32))
                    .sum()
            }
        }
    }
}

/// Each of so many classes' share of the votes, each a class with a weight. Where no vote has any, all count alike.
pub(crate) fn tally(votes: &[(usize, f32)], classes: usize) -> Vec<f32> {
    let mut shares = vec![0.0; classes];
    let total = votes.iter().map(|vote| vote.1).sum::<f32>();
    votes.iter().for_each(|&(class, weight)| {
        shares[class] += if total > 0.0 { weight / total } else { 1.0 / votes.len() as f32 }
    });
    shares
}

/// The conformal p-value of deep kNN (Papernot and McDaniel, 2018): the share of calibration images with as
/// many disagreeing neighbours.
pub(crate) fn credibility(disagreeing: usize, calibration: &[usize]) -> f32 {
    calibration.iter().filter(|&&theirs| theirs >= disagreeing).count() as f32
        / calibration.len().max(1) as f32
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Recognition {
    /// The best verified result of the chosen class.
    pub hit: Hit,
    pub confidence: f32,
    pub credibility: f32,
}

/// Labels a query by its nearest neighbours in a labelled gallery.
pub(crate) struct KnnClassifier<'a> {
    graph: &'a Graph<'a>,
    options: &'a VoteOptions,
    /// Of each entry, counted from 0.
    classes: &'a [Option<usize>],
    /// For each class: its entries, and the length of the sum of their vectors.
    sizes: Vec<(usize, f32)>,
    calibration: Vec<usize>,
}

impl<'a> KnnClassifier<'a> {
    pub fn new(
        workers: Workers,
        graph: &'a Graph,
        options: &'a VoteOptions,
        classes: &'a [Option<usize>],
    ) -> Result<Self> {
        let members = super::labels::members(classes);
        let sizes = workers.map(&members, |members| {
            let wanted = members.iter().filter(|_| options.method != Vote::Uniform);
            let vectors =
                wanted.map(|&entry| Array1::from(graph.vector(entry))).filter(|vector| !vector.is_empty());
            (members.len(), vectors.reduce(|a, b| a + b).map_or(0.0, |sum| sum.dot(&sum).sqrt()))
        });
        let labelled = members.concat();
        let mut classifier = Self { graph, options, classes, sizes, calibration: Vec::new() };
        let sample = labelled.iter().step_by(labelled.len().div_ceil(CALIBRATION).max(1));
        classifier.calibration = workers.try_map(sample, |&entry| {
            classifier.disagreeing(classes[entry], |link| Ok(graph.edges(entry, link)?.to_vec()))
        })?;
        Ok(classifier)
    }

    /// The layers are the neighbours by score and those by inliers. A missing one disagrees.
    fn disagreeing(
        &self,
        class: Option<usize>,
        mut edges: impl FnMut(Link) -> Result<Vec<Edge>>,
    ) -> Result<usize> {
        let both = [edges(Link::Score)?, edges(Link::Inliers)?].concat();
        Ok(2 * self.graph.options.neighbours
            - both.iter().filter(|edge| self.classes[edge.to] == class).count())
    }

    /// Without vectors, a class's mean score as a share of the best class's stands for the cosine to its prototype.
    fn probabilities(&self, scores: &Scores, own: Option<usize>) -> Array1<f32> {
        let mut sums = Array2::<f32>::zeros((1, self.sizes.len()));
        let are_cosines = scores.measure == Measure::Cosine;
        for (entry, (score, class)) in scores.values.iter().zip(self.classes).enumerate() {
            if let Some(&class) = class.as_ref().filter(|_| are_cosines || own != Some(entry)) {
                let (count, length) = self.sizes[class];
                sums[(0, class)] += score
                    / if are_cosines {
                        length.max(1e-6)
                    } else {
                        (count - usize::from(own.is_some_and(|own| self.classes[own] == Some(class)))) as f32
                    };
            }
        }
        // An image that is alone in its class has no rival to doubt it by.
        if let Some(class) =
            own.and_then(|own| self.classes[own]).filter(|&class| !are_cosines && self.sizes[class].0 == 1)
        {
            sums[(0, class)] = 1.0;
        }
        let top = if are_cosines { 1.0 } else { sums.fold(f32::MIN_POSITIVE, |top, &sum| top.max(sum)) };
        softmax(sums / top / self.options.temperature as f32).remove_axis(Axis(0))
    }

    /// `None` if nothing with a label is verified.
    pub fn recognise(&self, workers: Workers, query: &Query) -> Result<Option<Recognition>> {
        let Self { graph, options, .. } = *self;
        let mut search = Search::new(graph.pipeline, workers, query, graph.gallery);
        let scores = search.scores()?;
        let hits = search.ranking(&scores, graph.pipeline.shortlist, &|_| true)?;
        let verified = hits.iter().filter(|hit| hit.is_verified());
        let mut voters: Vec<_> = verified.filter_map(|&hit| Some((hit, self.classes[hit.index]?))).collect();
        if voters.is_empty() {
            return Ok(None);
        }
        let shares = if options.method == Vote::Prototype {
            self.probabilities(&scores, None).to_vec()
        } else {
            voters.truncate(options.neighbours);
            let votes = workers.try_map(&voters, |&(Hit { index, .. }, class)| {
                if options.method == Vote::Uniform {
                    return Ok((class, 1.0));
                }
                let own = graph.scores_of(graph.features(index)?)?;
                Ok((class, options.weight(&self.probabilities(&own, Some(index)).to_vec())))
            })?;
            tally(&votes, self.sizes.len())
        };
        // A tie goes to the class of the better result.
        let (hit, class) = voters
            [highest(&voters.iter().map(|&(_, class)| shares[class]).collect::<Vec<_>>(), 1, |_| true)[0]];
        let disagreeing = self.disagreeing(Some(class), |link| {
            graph.query_edges(&mut search, &scores.values, link, self.graph.options.neighbours)
        })?;
        Ok(Some(Recognition {
            hit,
            confidence: shares[class],
            credibility: credibility(disagreeing, &self.calibration),
        }))
    }
}
