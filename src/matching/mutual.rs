//! Mutual nearest neighbours that pass the ratio test.

use crate::features::{Features, SIFT_DIMENSIONS, SIFT_EVEN_DIMENSIONS};
use crate::simd::{Codes, Cpu, Panel, prefetch};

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

    /// Mutual nearest neighbours that are nearer than `ratio` times the second nearest, the most distinct
    /// first. `gallery` is comparable with the query.
    pub fn matches(&self, gallery: &Features, ratio: f32) -> Vec<Match> {
        let mut matches = Vec::with_capacity(256);
        for ((first_query, panel), class) in self.classes.iter().zip(gallery.classes()) {
            let first_gallery = class.start as u16;
            let found = panel.neighbours(gallery.codes.view(class)).mutual(ratio * ratio);
            matches.extend(found.into_iter().map(|found| Match {
                query: first_query + found.lane * self.step,
                gallery: first_gallery + found.row,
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

/// The built-in descriptor of the same place in the mirror image.
pub(crate) fn mirror_code(code: &[i8]) -> [i8; SIFT_DIMENSIONS] {
    std::array::from_fn(
        |dimension| if dimension < SIFT_EVEN_DIMENSIONS { code[dimension] } else { -code[dimension] },
    )
}
