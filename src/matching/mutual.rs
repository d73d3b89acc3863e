//! Nearest neighbours that pass the ratio test. Built-in descriptors are compared only with those in nearby [`cells`].

use std::ops::Range;

use super::cells::{self, Member};
use crate::features::{Features, SIFT_DIMENSIONS, mirror_code};
use crate::simd::{Codes, CodesView, Cpu, Neighbour, Neighbours, Panel, Probes, prefetch};

/// A query feature and its nearest gallery feature.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct Match {
    pub query: u16,
    pub gallery: u16,
    /// Half the squared distance between their codes.
    pub distance: u16,
    /// That distance over the distance of the nearest rival to either.
    pub squared_ratio: f32,
}

/// A gallery descriptor is compared with each cell whose centre is at most this [`Match::distance`] further from it than the
/// nearest centre.
const PROBE_MARGIN: i16 = 2200;
/// Up to so many descriptors of a class, cells would save little.
const MAX_SEARCHED_IN_FULL: usize = 192;

/// A query's descriptors, laid out once for any number of gallery images.
pub(crate) struct Matcher {
    cpu: Cpu,
    classes: [Class; 2],
    /// For each of the query's features that takes part, its class and its lane there.
    places: Vec<(u8, u16)>,
}

/// The descriptors of one class of features, which match only their like.
struct Class {
    panel: Panel,
    /// The feature in each lane.
    features: Vec<u16>,
    /// The centre of each block, where the blocks are cells. Without them, as for descriptors from elsewhere, every block is searched.
    centres: Option<Codes>,
}

impl Class {
    fn in_cells(cpu: Cpu, members: impl Iterator<Item = Member>) -> Self {
        let mut members: Vec<_> = members.collect();
        let centres = (members.len() > MAX_SEARCHED_IN_FULL).then(|| cells::arrange(cpu, &mut members));
        let mut codes = Codes::with_capacity(SIFT_DIMENSIONS, members.len());
        members.iter().for_each(|member| codes.push(&member.code));
        let features = members.iter().map(|member| member.feature).collect();
        Self { panel: Panel::new(cpu, codes.view(0..codes.len())), features, centres }
    }

    fn neighbours(&self, cpu: Cpu, rows: CodesView) -> Neighbours<'_> {
        let probes =
            self.centres.as_ref().map(|all| Probes::new(cpu, all.view(0..all.len()), rows, PROBE_MARGIN));
        self.panel.probed_neighbours(rows, probes.as_ref())
    }
}

impl Matcher {
    pub fn new(cpu: Cpu, query: &Features) -> Self {
        if query.is_builtin() {
            return Self::in_cells(cpu, query, 1, |code| {
                code.try_into().expect("it is a built-in descriptor")
            });
        }
        let whole = |rows: Range<usize>| Class {
            panel: Panel::new(cpu, query.codes.view(rows.clone())),
            features: rows.map(|row| row as u16).collect(),
            centres: None,
        };
        Self::of(cpu, query, query.classes().map(whole))
    }

    /// The matcher of the mirror image of a query with built-in features, for every `step`th of them.
    pub fn mirrored(cpu: Cpu, query: &Features, step: u16) -> Self {
        Self::in_cells(cpu, query, step.into(), mirror_code)
    }

    fn in_cells(cpu: Cpu, query: &Features, step: usize, code: fn(&[i8]) -> [i8; SIFT_DIMENSIONS]) -> Self {
        let member = |row| Member { code: code(query.codes.row(row)), feature: row as u16 };
        Self::of(cpu, query, query.classes().map(|rows| Class::in_cells(cpu, rows.step_by(step).map(member))))
    }

    fn of(cpu: Cpu, query: &Features, classes: [Class; 2]) -> Self {
        let mut places = vec![(0, 0); query.len()];
        for (number, class) in (0..).zip(&classes) {
            for (lane, &feature) in class.features.iter().enumerate() {
                places[usize::from(feature)] = (number, lane as u16);
            }
        }
        Self { cpu, classes, places }
    }

    /// The nearest neighbours in both directions. `gallery` is comparable with the query.
    pub fn nearest<'a>(&'a self, gallery: &'a Features) -> Nearest<'a> {
        let rows = gallery.classes().map(|class| gallery.codes.view(class));
        let classes = [0, 1].map(|class| self.classes[class].neighbours(self.cpu, rows[class]));
        Nearest { matcher: self, gallery, classes }
    }
}

/// The outcome of comparing a query's features with a gallery image's.
pub(crate) struct Nearest<'a> {
    matcher: &'a Matcher,
    gallery: &'a Features,
    classes: [Neighbours<'a>; 2],
}

impl Nearest<'_> {
    /// Mutual nearest neighbours that are nearer than `ratio` times the second nearest of either, the most distinct first.
    pub fn mutual(&self, ratio: f32) -> Vec<Match> {
        self.matches(|neighbours| neighbours.mutual(ratio * ratio))
    }

    /// The same, but with the ratio test in the gallery image alone, so that an object may be in the query many times.
    pub fn one_way(&self, ratio: f32) -> Vec<Match> {
        self.matches(|neighbours| neighbours.one_way(ratio * ratio))
    }

    /// The [`Match::distance`] from one of the query's features to its nearest neighbour, which it must have.
    #[inline(always)]
    pub fn least_distance(&self, feature: u16) -> u16 {
        let (class, lane) = self.matcher.places[usize::from(feature)];
        self.classes[usize::from(class)].least_distance(lane.into())
    }

    /// How many features have a neighbour nearer than this [`Match::distance`], in the image where they are more.
    pub fn count_within(&self, distance: i16) -> usize {
        let [bright, dark] = self.classes.each_ref().map(|neighbours| neighbours.count_within(distance));
        (bright[0] + dark[0]).max(bright[1] + dark[1])
    }

    fn matches(&self, filter: impl Fn(&Neighbours) -> Vec<Neighbour>) -> Vec<Match> {
        let Self { matcher, gallery, classes } = self;
        let mut matches = Vec::with_capacity(256);
        for ((ours, class), neighbours) in matcher.classes.iter().zip(gallery.classes()).zip(classes) {
            matches.extend(filter(neighbours).into_iter().map(|found| Match {
                query: ours.features[usize::from(found.lane)],
                gallery: class.start as u16 + found.row,
                distance: found.distance,
                squared_ratio: found.squared_ratio,
            }));
        }
        // Their keypoints are wanted next, and come from memory while the matches are sorted.
        matches
            .iter()
            .for_each(|found| prefetch(bytemuck::bytes_of(&gallery.keypoints[usize::from(found.gallery)])));
        crate::runtime::order::sorted_by(&matches, |found| found.squared_ratio.to_bits())
    }
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};
    use rand_chacha::ChaCha8Rng;

    use super::*;

    /// Two noisy views of unit vectors in clumps, which cells of one size must cut.
    fn two_views(count: usize) -> [Codes; 2] {
        let mut rng = ChaCha8Rng::seed_from_u64(count as u64);
        let mut around = |centre: [f32; SIFT_DIMENSIONS], spread: f32| {
            centre.map(|value| value + spread * rng.random_range(-1.0..1.0))
        };
        let clumps: Vec<_> = (0..20).map(|_| around([0.0; SIFT_DIMENSIONS], 1.0)).collect();
        let mut views = [0, 1].map(|_| Codes::with_capacity(SIFT_DIMENSIONS, count));
        for index in 0..count {
            let point = around(clumps[index % clumps.len()], 0.9);
            for view in &mut views {
                let (seen, mut code) = (around(point, 0.3), [0; SIFT_DIMENSIONS]);
                let length = seen.iter().map(|value| value * value).sum::<f32>().sqrt();
                Codes::quantise(&seen, Codes::UNIT / length, &mut code);
                view.push(&code);
            }
        }
        views
    }

    #[test]
    fn cells_keep_most_true_matches_and_every_instruction_set_finds_the_same() {
        for count in [1, 40, 193, 256, 500, 1111] {
            let [query, gallery] = two_views(count);
            let matches = |cpu| {
                let member = |row| Member { code: query.row(row).try_into().unwrap(), feature: row as u16 };
                let class = Class::in_cells(cpu, (0..count).map(member));
                let found = class.neighbours(cpu, gallery.view(0..count)).mutual(0.64);
                found.iter().map(|found| [class.features[usize::from(found.lane)], found.row]).collect()
            };
            let all: Vec<Vec<_>> = Cpu::available().into_iter().map(matches).collect();
            let right = all[0].iter().filter(|[ours, theirs]| ours == theirs).count();
            assert!(100 * right >= 80 * count, "{right} of {count}");
            assert!(all.iter().all(|own| *own == all[0]));
        }
    }
}
