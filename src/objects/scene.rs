//! A photo's features, cut into windows, each of which is a query like any other.

use crate::features::Features;
use crate::geometry::Outline;
use crate::image::Extent;
use crate::runtime::order::{highest, sorted_by};
use crate::verify::PairReport;

/// The smallest tiles hold about so many features, and each larger size so many times their area.
const TILE_FEATURES: f32 = 700.0;
const TILE_GROWTH: f32 = 8.0;
/// A window keeps so many features, as an image of its own would.
const WINDOW_FEATURES: usize = 1000;
/// The least and the most cells along each side of an object's outline.
const CELLS: [usize; 2] = [12, 48];

/// The extents in which objects are sought: the whole photo, and then ever smaller tiles.
pub(super) fn tiles(scene: &Features) -> Vec<Extent> {
    let (whole, mut all) = (scene.extent, Vec::new());
    let mut count = scene.len() as f32 / TILE_FEATURES;
    while count > 1.5 {
        let rows = (count * whole.height / whole.width).sqrt().round().clamp(1.0, count.round());
        let columns = (count / rows).round();
        let (width, height) = (whole.width / columns, whole.height / rows);
        all.extend((0..(rows * columns) as u16).rev().map(f32::from).map(|tile| Extent {
            x: whole.x + tile % columns * width,
            y: whole.y + (tile / columns).floor() * height,
            width,
            height,
        }));
        count /= TILE_GROWTH;
    }
    all.push(whole);
    all.reverse();
    all
}

/// The indices of the features that lie inside an outline.
fn inside(scene: &Features, outline: &Outline) -> impl Iterator<Item = usize> {
    let extent = outline.within(scene.extent);
    let middle = Outline::of(extent).at([0.5; 2]);
    (0..scene.len()).filter(move |&index| {
        let point @ [x, y] = scene.keypoints[index].point();
        // The box is the quick test.
        ((x - middle[0]).abs() <= extent.width / 2.0) & ((y - middle[1]).abs() <= extent.height / 2.0)
            && outline.holds(point)
    })
}

/// The rising indices of a window's features: the coarsest of those that `is_wanted` accepts, as a smaller image would have them.
pub(super) fn window(scene: &Features, outline: &Outline, is_wanted: impl Fn(usize) -> bool) -> Vec<usize> {
    let mut indices: Vec<_> = inside(scene, outline).filter(|&index| is_wanted(index)).collect();
    if indices.len() > WINDOW_FEATURES {
        let scales: Vec<_> = indices.iter().map(|&index| scene.keypoints[index].scale).collect();
        indices = highest(&scales, WINDOW_FEATURES, |_| true).into_iter().map(|at| indices[at]).collect();
        indices = sorted_by(&indices, |&index| index as u32);
    }
    indices
}

/// The indices of the features that lie near a report's inliers in an entry of this extent: in the cell of one, or in the next. The
/// more inliers there are, the smaller the cells, so that another object before it keeps its own features.
pub(super) fn explained(
    scene: &Features,
    report: &PairReport,
    extent: Extent,
) -> impl Iterator<Item = usize> {
    let cells = (2 * report.points.len().isqrt()).clamp(CELLS[0], CELLS[1]);
    let cell_of = move |point: [f32; 2]| {
        [0, 1].map(|axis| {
            (((point[axis] - extent.along(axis).0) / extent.along(axis).1 * cells as f32) as usize)
                .min(cells - 1)
        })
    };
    let mut rows = [0u64; CELLS[1]];
    for [x, y] in report.points.iter().map(|&[_, point]| cell_of(point)) {
        rows[y.saturating_sub(1)..(y + 2).min(cells)].iter_mut().for_each(|row| *row |= 0b111 << x >> 1);
    }
    report.outline.iter().zip(report.transform).flat_map(move |(outline, transform)| {
        inside(scene, outline).filter(move |&index| {
            let [x, y] = cell_of(transform.place(scene.keypoints[index].point()));
            rows[y] >> x & 1 == 1
        })
    })
}
