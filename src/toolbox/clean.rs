//! What geometry says of a labelled gallery: who does not belong, and where the object is.

use super::graph::Graph;
use crate::error::Result;
use crate::geometry::Transform;
use crate::image::Extent;
use crate::runtime::order::{falling, highest, sorted_by};
use crate::runtime::workers::Workers;

/// Each image is verified against so many of its class.
const WITHIN: usize = 24;
/// One that those leave outside the main component is verified against so many inside.
const SECOND_CHANCES: usize = 100;
/// So many neighbours are used for an image's box.
const WITNESSES: usize = 6;
const BOX_ROUNDS: usize = 3;
/// This share of an image's inliers, at each edge, lies outside its first box.
const STRAYS: f32 = 0.02;

/// x₁, y₁, x₂, y₂.
type Corners = [f32; 4];

/// Of one entry.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Assessment {
    /// It is outside the largest component of its class. Where no two images of a class are verified, none is.
    pub is_outlier: bool,
    /// The places in the gallery's list of its copies and crops under other labels or, if the gallery has only one, under that.
    pub duplicates: Vec<usize>,
    /// x₁, y₁, x₂, y₂ of what it shares with its class.
    pub object: Option<Corners>,
}

struct Surveyed {
    neighbours: Vec<usize>,
    /// Each with the transform from its pixels to this image's.
    witnesses: Vec<(usize, Transform)>,
    extent: Extent,
    assessment: Assessment,
}

/// `classes` has each entry's, counted from 0. `progress` is called for each entry.
pub(crate) fn assess(
    workers: Workers,
    graph: &Graph,
    classes: &[Option<usize>],
    progress: &(dyn Fn() + Sync),
) -> Result<Vec<Assessment>> {
    let mut all =
        workers.try_map(0..classes.len(), |entry| survey(graph, classes, entry).inspect(|_| progress()))?;
    let mut components = Components((0..classes.len()).collect());
    all.iter()
        .enumerate()
        .for_each(|(entry, own)| own.neighbours.iter().for_each(|&other| components.join(entry, other)));
    for members in super::labels::members(classes) {
        let mut rooted: Vec<_> = members.iter().map(|&entry| (components.root(entry), entry)).collect();
        rooted = sorted_by(&rooted, |&(root, _)| root as u32);
        let Some(largest @ [(_, main), _, ..]) =
            rooted.chunk_by(|a, b| a.0 == b.0).rev().max_by_key(|part| part.len())
        else {
            continue;
        };
        let (root, inside): (_, Vec<_>) = (largest[0].0, largest.iter().map(|&(_, entry)| entry).collect());
        // In a large class, an image's nearest may all lie in its own corner.
        let outside =
            rooted.iter().filter(|&&(own, _)| own != root && members.len() > WITHIN).map(|&(_, entry)| entry);
        let joined = workers.try_map(outside, |entry| {
            let own = graph.features(entry)?;
            let scores = graph.scores_of(own.clone())?.values;
            let others = highest(&scores, SECOND_CHANCES, |other| inside.binary_search(&other).is_ok());
            Ok(graph.evidence(entry, &own, &others)?.iter().any(|&evidence| evidence >= 1.0).then_some(entry))
        })?;
        joined.into_iter().flatten().for_each(|entry| components.join(entry, *main));
        members.iter().for_each(|&entry| {
            all[entry].assessment.is_outlier = components.root(entry) != components.root(*main)
        });
    }
    for _ in 0..BOX_ROUNDS {
        let refined: Vec<_> = all.iter().map(|own| refined_box(own, &all)).collect();
        all.iter_mut().zip(refined).for_each(|(own, object)| own.assessment.object = object);
    }
    Ok(all.into_iter().map(|own| own.assessment).collect())
}

fn survey(graph: &Graph, classes: &[Option<usize>], entry: usize) -> Result<Surveyed> {
    let class = classes[entry];
    let own = graph.features(entry)?;
    let scores = graph.scores_of(own.clone())?.values;
    let verifier = graph.pipeline.verifier.prepare(&own);
    let candidates =
        highest(&scores, WITHIN, |other| other != entry && class.is_some() && classes[other] == class);
    let evidence = graph.evidence(entry, &own, &candidates)?;
    let neighbours: Vec<_> =
        highest(&evidence, WITHIN, |at| evidence[at] >= 1.0).into_iter().map(|at| candidates[at]).collect();

    let (mut witnesses, mut points) = (Vec::new(), Vec::new());
    for &other in neighbours.iter().take(WITNESSES) {
        let report = verifier.report(&*graph.features(other)?)?;
        points.extend(report.points.iter().map(|[own, _]| *own));
        witnesses.extend(report.transform.and_then(Transform::inverse).map(|transform| (other, transform)));
    }
    let object = (!points.is_empty()).then(|| {
        let strays = (STRAYS * points.len() as f32) as usize;
        let [across, down] = [0, 1].map(|axis| sorted_by(&points, |point| falling(point[axis])));
        [
            across[points.len() - 1 - strays][0],
            down[points.len() - 1 - strays][1],
            across[strays][0],
            down[strays][1],
        ]
    });
    Ok(Surveyed {
        neighbours,
        witnesses,
        extent: own.extent(),
        assessment: Assessment { object, ..Assessment::default() },
    })
}

/// The geometric median of an image's box and of its witnesses', as it sees them.
fn refined_box(own: &Surveyed, all: &[Surveyed]) -> Option<Corners> {
    let seen = own.witnesses.iter().filter_map(|(other, transform)| {
        let [x1, y1, x2, y2] = all[*other].assessment.object?;
        let (x, y) = (x1.midpoint(x2), y1.midpoint(y2));
        // The middles of the sides, since the corners of a rotated box would make it grow with every round.
        let [centre, right, below] = [[x, y], [x2, y], [x, y2]].map(|point| transform.apply(point));
        let corners: Corners = std::array::from_fn(|at| {
            let (axis, (start, length)) = (at % 2, own.extent.along(at % 2));
            let reach = (right[axis] - centre[axis]).hypot(below[axis] - centre[axis]);
            ((centre[axis] + if at < 2 { -reach } else { reach }) as f32)
                .clamp(start, (start + length - 1.0).max(start))
        });
        (corners[0] < corners[2] && corners[1] < corners[3]).then_some(corners)
    });
    Some(geometric_median(&seen.chain([own.assessment.object?]).collect::<Vec<_>>()))
}

/// Weiszfeld's algorithm, from the mean.
fn geometric_median(boxes: &[Corners]) -> Corners {
    let mean = |weight: &dyn Fn(&Corners) -> f32| -> Corners {
        let total: f32 = boxes.iter().map(weight).sum();
        std::array::from_fn(|at| boxes.iter().map(|own| weight(own) * own[at]).sum::<f32>() / total)
    };
    (0..50).fold(mean(&|_| 1.0), |median, _| {
        mean(&|own| {
            own.iter().zip(median).map(|(a, b)| (a - b) * (a - b)).sum::<f32>().sqrt().max(1e-3).recip()
        })
    })
}

/// Each entry's parent, in disjoint sets.
struct Components(Vec<usize>);

impl Components {
    fn root(&mut self, mut entry: usize) -> usize {
        while self.0[entry] != entry {
            self.0[entry] = self.0[self.0[entry]];
            entry = self.0[entry];
        }
        entry
    }

    fn join(&mut self, a: usize, b: usize) {
        let (a, b) = (self.root(a), self.root(b));
        self.0[a.max(b)] = a.min(b);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_median_of_a_right_triangle_is_its_fermat_point() {
        let [x, y, z, _] =
            super::geometric_median(&[[0.0, 0.0, 5.0, 0.0], [6.0, 0.0, 5.0, 0.0], [0.0, 6.0, 5.0, 0.0]]);
        assert!(
            [x, y].iter().all(|side| (side - (3.0 - 3f32.sqrt())).abs() < 1e-3) && (z - 5.0).abs() < 1e-4
        );
    }
}
