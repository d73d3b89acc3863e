//! Nearest neighbours that pass the ratio test.

use crate::features::{Features, SIFT_DIMENSIONS, mirror_code};
use crate::simd::{Codes, Cpu, Neighbour, Neighbours, Panel, prefetch};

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

/// A query's descriptors, laid out once for any number of gallery images.
pub(crate) struct Matcher {
    /// For each class of features, the index of its first and its codes.
    classes: [(u16, Panel); 2],
    /// The codes are those of every so many features.
    step: u16,
}

impl Matcher {
    pub fn new(cpu: Cpu, query: &Features) -> Self {
        let classes =
            query.classes().map(|class| (class.start as u16, Panel::new(cpu, query.codes.view(class))));
        Self { classes, step: 1 }
    }

    /// The matcher of the mirror image of a query with built-in features, for every `step`th of them.
    pub fn mirrored(cpu: Cpu, query: &Features, step: u16) -> Self {
        let classes = query.classes().map(|class| {
            let mut codes = Codes::with_capacity(SIFT_DIMENSIONS, class.len());
            for row in class.clone().step_by(step.into()) {
                codes.push(&mirror_code(query.codes.row(row)));
            }
            (class.start as u16, Panel::new(cpu, codes.view(0..codes.len())))
        });
        Self { classes, step }
    }

    /// The nearest neighbours in both directions. `gallery` is comparable with the query.
    pub fn nearest<'a>(&'a self, gallery: &'a Features) -> Nearest<'a> {
        let classes = gallery.classes();
        let classes =
            [0, 1].map(|class| self.classes[class].1.neighbours(gallery.codes.view(classes[class].clone())));
        Nearest { matcher: self, gallery, classes }
    }
}

/// The outcome of comparing each of a query's features with each of a gallery image's.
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
        let class = usize::from(feature >= self.matcher.classes[1].0);
        self.classes[class].least_distance((feature - self.matcher.classes[class].0).into())
    }

    /// How many features have a neighbour nearer than this [`Match::distance`], in the image where they are more.
    pub fn count_within(&self, distance: i16) -> usize {
        let [bright, dark] = self.classes.each_ref().map(|neighbours| neighbours.count_within(distance));
        (bright[0] + dark[0]).max(bright[1] + dark[1])
    }

    fn matches(&self, filter: impl Fn(&Neighbours) -> Vec<Neighbour>) -> Vec<Match> {
        let Self { matcher, gallery, classes } = self;
        let mut matches = Vec::with_capacity(256);
        for (((first_query, _), class), neighbours) in
            matcher.classes.iter().zip(gallery.classes()).zip(classes)
        {
            matches.extend(filter(neighbours).into_iter().map(|found| Match {
                query: first_query + found.lane * matcher.step,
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
