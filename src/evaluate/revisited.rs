//! The protocol of revisited Oxford and Paris (Radenović et al., 2018).

use std::collections::HashSet;

use serde::{Deserialize, Serialize};

use crate::error::{Result, ensure};

/// The depths of mean precision.
pub const DEPTHS: [usize; 3] = [1, 5, 10];

/// With the keys of the distributed files.
#[derive(Clone, Debug, Deserialize)]
pub struct GroundTruth {
    /// The names of the gallery's images, and of the queries.
    pub imlist: Vec<String>,
    /// The names of the queries.
    pub qimlist: Vec<String>,
    /// One for each query.
    pub gnd: Vec<Query>,
}

/// What is right for one query, as indices into `imlist`.
#[derive(Clone, Debug, Deserialize)]
pub struct Query {
    /// Indices into `imlist`.
    pub easy: Vec<usize>,
    /// Positives that are hard to find.
    pub hard: Vec<usize>,
    /// Images that count neither way.
    pub junk: Vec<usize>,
    /// x₁, y₁, x₂ and y₂ of the part of the query's image to use.
    pub bbx: Option<[f64; 4]>,
}

/// Means over the queries that have a positive.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Grade {
    /// Those that have a positive under the protocol.
    pub queries: usize,
    /// The mean average precision, by trapezoids.
    pub map: f64,
    /// At each of [`DEPTHS`].
    pub mp: [f64; 3],
}

/// Which images of a query count as positives. Its other easy or hard images are ignored, as its junk is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Protocol {
    /// Easy images are positives, and hard ones ignored.
    Easy,
    /// Both are positives.
    Medium,
    /// Hard images are positives, and easy ones ignored.
    Hard,
}

impl Query {
    /// The positives under a protocol, and the images that it ignores.
    pub fn split(&self, protocol: Protocol) -> [HashSet<usize>; 2] {
        let mut positives = HashSet::new();
        let mut ignored = HashSet::from_iter(self.junk.iter().copied());
        for (images, ignored_by) in [(&self.easy, Protocol::Hard), (&self.hard, Protocol::Easy)] {
            if protocol == ignored_by { &mut ignored } else { &mut positives }.extend(images);
        }
        ignored.retain(|image| !positives.contains(image));
        [positives, ignored]
    }
}

impl GroundTruth {
    /// Refuses lists that do not fit each other.
    pub fn check(&self) -> Result<()> {
        let (queries, names) = (self.gnd.len(), self.qimlist.len());
        ensure!(queries == names, Format, "gnd has {queries} queries and qimlist has {names}");
        for (index, Query { easy, hard, junk, .. }) in self.gnd.iter().enumerate() {
            self.check_indices(easy.iter().chain(hard).chain(junk))
                .map_err(|error| error.about(format_args!("gnd[{index}]")))?;
        }
        Ok(())
    }

    fn check_indices<'a>(&self, indices: impl Iterator<Item = &'a usize>) -> Result<()> {
        let highest = indices.max();
        let images = self.imlist.len();
        ensure!(
            highest.is_none_or(|&highest| highest < images),
            Format,
            "index {} is past the {images} images of imlist; indices count from 0",
            highest.unwrap_or(&0)
        );
        Ok(())
    }

    /// `rankings` has, for each query, indices into `imlist`, best first. Indices past its end are distractors.
    pub fn grade(&self, protocol: Protocol, rankings: &[Vec<usize>]) -> Result<Grade> {
        let given = rankings.len();
        let queries = self.gnd.len();
        ensure!(given == queries, Argument, "there are {given} rankings for {queries} queries");
        for (query, ranking) in rankings.iter().enumerate() {
            let mut seen = HashSet::new();
            let repeated = ranking.iter().find(|&index| !seen.insert(index));
            ensure!(
                repeated.is_none(),
                Argument,
                "ranking {query} has index {} twice",
                repeated.unwrap_or(&0)
            );
        }
        let judge = |(query, ranking): (&Query, &Vec<usize>)| {
            let [positives, ignored] = query.split(protocol);
            (!positives.is_empty()).then(|| judge(ranking, &positives, &ignored))
        };
        let all: Vec<_> = self.gnd.iter().zip(rankings).filter_map(judge).collect();
        let mean = |sum: f64| (sum + 0.0) / all.len().max(1) as f64;
        let mp = [0, 1, 2].map(|depth| mean(all.iter().map(|(_, precisions)| precisions[depth]).sum()));
        Ok(Grade { queries: all.len(), map: mean(all.iter().map(|(average, _)| average).sum()), mp })
    }
}

/// The average precision by trapezoids, and the precision at each depth, which stops at the last positive.
fn judge(ranking: &[usize], positives: &HashSet<usize>, ignored: &HashSet<usize>) -> (f64, [f64; 3]) {
    let counted = ranking.iter().filter(|index| !ignored.contains(index));
    let ranks: Vec<_> =
        counted.enumerate().filter(|(_, index)| positives.contains(index)).map(|(rank, _)| rank).collect();
    let trapezoid = |(found, &rank): (usize, &usize)| {
        let before = if rank == 0 { 1.0 } else { found as f64 / rank as f64 };
        (before + (found + 1) as f64 / (rank + 1) as f64) / 2.0
    };
    let precision = |depth: usize| {
        let depth = ranks.last().map_or(depth, |last| depth.min(last + 1));
        ranks.partition_point(|&rank| rank < depth) as f64 / depth as f64
    };
    (ranks.iter().enumerate().map(trapezoid).sum::<f64>() / positives.len() as f64, DEPTHS.map(precision))
}
