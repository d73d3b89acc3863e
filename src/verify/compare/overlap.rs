//! Where two aligned pictures overlap, as a grid of patches at each of two sizes. Positions are as in [`patches`](super::patches).

use std::borrow::Cow;

use super::patches::{self, Compared, LANES, Places, REACH, SIDE};
use crate::geometry::{Map, Transform};
use crate::image::Picture;
use crate::simd::{Cpu, dispatch, whole};
use crate::verify::putative::View;

/// The grid has about so many patches over the overlap's bounding box, unless they would be nearer than `MIN_STRIDE`.
const PATCHES: f32 = 140.0;
const MIN_STRIDE: f32 = 3.0;
/// The moving picture is halved while it has more than so many pixels for one of the fixed.
const MAX_AREA_RATIO: f32 = 2.25;

/// Two pictures under a transform. The one in which the object has fewer pixels stays fixed.
#[derive(Clone, Copy)]
pub(super) struct Overlap<'a> {
    /// 0 if that is the query's, and 1 if it is the gallery image's.
    pub fixed_side: usize,
    /// The fixed and the moving picture, as the fields below have them too.
    pictures: [&'a Picture; 2],
    /// What turns a point of each one's view into its own.
    pub from_view: [[f32; 2]; 2],
    /// From the fixed picture to the moving one, and back.
    pub maps: [Map; 2],
    /// The moving picture's pixels for one of the fixed, around the inliers.
    pub area_ratio: f32,
    /// The corners of the box around the overlap in the fixed picture.
    bounds: [[f32; 2]; 2],
}

/// One patch of a grid.
#[derive(Clone, Copy)]
pub(super) struct Patch {
    /// Its place in the grid, by rows.
    pub node: usize,
    /// Its centre in the fixed picture and in the moving one, at their own sizes.
    pub centres: [[f32; 2]; 2],
}

/// The patches of one size. The grid has a border of empty nodes, so that every patch has eight neighbours.
pub(super) struct Grid {
    /// The centre of the first node inside the border, and the distance between nodes, in the fixed picture at its own size.
    origin: [f32; 2],
    pub stride: f32,
    pub size: [usize; 2],
    pub patches: Vec<Patch>,
    /// One for every [`LANES`] patches.
    pub compared: Vec<Compared>,
}

impl Grid {
    /// For each node, how many of each list's points of the fixed picture are nearest to it. Those outside the grid are not counted.
    pub fn counts<const N: usize>(&self, cpu: Cpu, lists: [&[[f32; 2]]; N]) -> Vec<[f32; N]> {
        let mut counts = vec![[0u16; N]; self.size[0] * self.size[1]];
        for (list, points) in lists.into_iter().enumerate().filter(|(_, points)| !points.is_empty()) {
            self.nodes_at(cpu, points).into_iter().for_each(|node| counts[node as usize][list] += 1);
        }
        let [columns, rows] = self.size;
        let mut inner = vec![[0.0; N]; counts.len()];
        for start in (1..rows - 1).map(|row| row * columns + 1) {
            let row = inner[start..][..columns - 2].as_flattened_mut().iter_mut();
            row.zip(counts[start..].as_flattened()).for_each(|(inner, &count)| *inner = count.into());
        }
        inner
    }

    fn nodes_at(&self, cpu: Cpu, points: &[[f32; 2]]) -> Vec<u32> {
        let ([columns, rows], origin, per_pixel) = (self.size, self.origin, self.stride.recip());
        let mut nodes = vec![0; points.len()];
        dispatch!(cpu, _ => for (node, point) in nodes.iter_mut().zip(points) {
            let along = |axis: usize, count: usize| whole((point[axis] - origin[axis]) * per_pixel + 1.0, (count - 1) as f32);
            *node = along(1, rows) * columns as u32 + along(0, columns);
        });
        nodes
    }

    /// Binomial means of the values at a patch's node and its neighbours.
    #[inline(always)]
    pub fn around<const N: usize>(&self, values: &[[f32; N]], node: usize) -> [f32; N] {
        let mut means = [0.0; N];
        for (centre, weight) in
            [(node - self.size[0], 1.0 / 16.0), (node, 1.0 / 8.0), (node + self.size[0], 1.0 / 16.0)]
        {
            let (left, middle, right) = (values[centre - 1], values[centre], values[centre + 1]);
            for channel in 0..N {
                means[channel] += (left[channel] + 2.0 * middle[channel] + right[channel]) * weight;
            }
        }
        means
    }
}

impl<'a> Overlap<'a> {
    /// `transform` is from the first view to the second, and `anchor` is a point of the first amid its inliers.
    pub fn new(views: [View<'a>; 2], transform: Transform, anchor: [f32; 2]) -> Option<Self> {
        let mut pictures = [views[0].features.picture.as_ref()?, views[1].features.picture.as_ref()?];
        let mut from_view = [0, 1]
            .map(|side| [0, 1].map(|axis| pictures[side].luma.size[axis] as f32 / views[side].size()[axis]));
        let [to_query, to_gallery] = from_view.map(|factors| Transform::scaling(factors.map(f32::recip)));
        let forward = transform.between(to_query, to_gallery)?;
        let growth = forward.local_at([0, 1].map(|axis| anchor[axis] * from_view[0][axis])).growth.powi(2);
        growth.is_normal().then_some(())?;
        let mut maps = [forward, forward.inverse()?].map(Map::new);
        let fixed_side = usize::from(growth < 1.0);
        pictures.rotate_left(fixed_side);
        from_view.rotate_left(fixed_side);
        maps.rotate_left(fixed_side);
        let mut overlap = Self {
            fixed_side,
            pictures,
            from_view,
            maps,
            area_ratio: growth.max(growth.recip()),
            bounds: [[0.0; 2]; 2],
        };
        overlap.bounds = overlap.bounding_box();
        Some(overlap)
    }

    /// The width and height of the fixed picture, for 0, or of the moving one.
    pub fn size(&self, picture: usize) -> [f32; 2] {
        self.pictures[picture].luma.size.map(|side| side as f32)
    }

    /// A point of an image's view, in its picture.
    #[inline(always)]
    pub fn in_picture(&self, picture: usize, [x, y]: [f32; 2]) -> [f32; 2] {
        [x * self.from_view[picture][0], y * self.from_view[picture][1]]
    }

    /// A point of a picture, in its image's view.
    #[inline(always)]
    pub fn in_view(&self, picture: usize, [x, y]: [f32; 2]) -> [f32; 2] {
        [x / self.from_view[picture][0], y / self.from_view[picture][1]]
    }

    pub fn have_colour(&self) -> bool {
        self.pictures.iter().all(|picture| picture.tints.chroma.is_some())
    }

    /// The whole fixed picture, if a corner of the moving one lies beyond its horizon.
    fn bounding_box(&self) -> [[f32; 2]; 2] {
        let ([width, height], whole) = (self.size(1), self.size(0));
        let corners = [[0.0, 0.0], [width, 0.0], [0.0, height], [width, height]]
            .map(|corner| self.maps[1].apply(corner));
        if corners.iter().any(|&(_, depth)| depth <= 0.0) {
            return [[0.0; 2], whole];
        }
        let along = |axis: usize| corners.iter().map(move |(corner, _)| corner[axis]);
        [
            [0, 1].map(|axis| along(axis).fold(whole[axis], f32::min).max(0.0)),
            [0, 1].map(|axis| along(axis).fold(0.0, f32::max).min(whole[axis])),
        ]
    }

    /// Compares the pictures at the fixed one's own size, and at half of it.
    pub fn grids(&self, cpu: Cpu) -> Option<[Grid; 2]> {
        let halved = |picture: &Picture| dispatch!(cpu, _ => picture.halved());
        let (mut moving, mut scale) = (Cow::Borrowed(self.pictures[1]), 1.0);
        while self.area_ratio * scale * scale > MAX_AREA_RATIO {
            let Some(half) = halved(&moving) else { break };
            (moving, scale) = (Cow::Owned(half), scale / 2.0);
        }
        let fine = self.grid(cpu, [self.pictures[0], &moving], [1.0, scale]);
        let (small_moving, small_scale) =
            halved(&moving).map_or((moving, scale), |half| (Cow::Owned(half), scale / 2.0));
        let coarse = self.grid(cpu, [&halved(self.pictures[0])?, &small_moving], [0.5, small_scale]);
        (!fine.patches.is_empty()).then_some([fine, coarse])
    }

    /// `scales` are the sizes of these pictures over those of the overlap's own.
    fn grid(&self, cpu: Cpu, pictures: [&Picture; 2], scales: [f32; 2]) -> Grid {
        let [low, high] = self.bounds;
        let stride = ((high[0] - low[0]).max(0.0) * (high[1] - low[1]).max(0.0) / PATCHES)
            .sqrt()
            .max(MIN_STRIDE)
            .round();
        // The top left pixel of the first patch, and the number of patches, along each axis. They are centred in the box.
        let [(left, columns), (top, rows)] = [0, 1].map(|axis| {
            let last = (pictures[0].luma.size[axis] - SIDE - REACH) as f32;
            let start = (low[axis] * scales[0]).floor().max(REACH as f32).min(last);
            let room = ((high[axis] * scales[0]).ceil() - SIDE as f32).min(last).max(start) - start;
            ((start + room % stride / 2.0) as usize, (room / stride) as usize + 1)
        });
        let centre_of = |corner: [usize; 2]| corner.map(|at| (at + SIDE / 2) as f32 / scales[0]);
        let mut grid = Grid {
            origin: centre_of([left, top]),
            stride: stride / scales[0],
            size: [columns + 2, rows + 2],
            patches: Vec::with_capacity(columns * rows),
            compared: Vec::with_capacity((columns * rows).div_ceil(LANES)),
        };
        let mut blocks: Vec<Places> = Vec::with_capacity(grid.compared.capacity());
        let moving_size = self.size(1);
        for (row, column) in (0..rows).flat_map(|row| (0..columns).map(move |column| (row, column))) {
            let corner = [left + column * stride as usize, top + row * stride as usize];
            let (to, depth) = self.maps[0].apply(centre_of(corner));
            let axes = [0, 1].map(|axis| self.maps[0].step(axis, to, depth).map(|step| step / scales[0]));
            // A patch may reach past the moving picture's edge by about a pixel and a half.
            let is_inside = [0, 1].iter().all(|&axis| {
                let reach = (axes[0][axis].abs() + axes[1][axis].abs()) * (SIDE as f32 / 2.0 - 1.5);
                to[axis] >= reach && to[axis] + reach <= moving_size[axis]
            });
            if depth > 0.0 && is_inside {
                let lane = grid.patches.len() % LANES;
                if lane == 0 {
                    blocks.push(Places { corner: [corner; LANES], ..Places::default() });
                }
                let places = &mut blocks[grid.patches.len() / LANES];
                places.corner[lane] = corner;
                for axis in 0..2 {
                    places.centre[axis][lane] = to[axis] * scales[1];
                    places.axes[0][axis][lane] = axes[0][axis] * scales[1];
                    places.axes[1][axis][lane] = axes[1][axis] * scales[1];
                }
                grid.patches.push(Patch {
                    node: (row + 1) * grid.size[0] + column + 1,
                    centres: [centre_of(corner), to],
                });
            }
        }
        grid.compared.extend(
            blocks.iter().map(|places| dispatch!(cpu, isa => patches::compare(isa, pictures, places))),
        );
        grid
    }
}
