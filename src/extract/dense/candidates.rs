//! One image's candidates for features, gathered over its scales.

use std::ops::Range;

use ndarray::{Array2, Array3, ArrayView3, Axis, s};

use super::{Attention, Dense, Pooler, ReceptiveField, Reduction, centre, select, suppress};
use crate::error::{Result, ensure};
use crate::features::{Arrays, Descriptors, Features};
use crate::image::Extent;

/// Where an image lies in a network's input.
#[derive(Clone, Copy)]
pub(crate) struct Placement {
    pub input: [usize; 2],
    pub content: Extent,
}

impl Placement {
    pub fn new(input: [usize; 2], content: Option<Extent>) -> Result<Self> {
        let whole = Extent::of(input);
        let content @ Extent { x, y, width, height } = content.unwrap_or(whole);
        let fits = |(start, length): (f32, f32), side: f32| {
            start >= 0.0 && length >= 1.0 && start + length <= side + 0.5
        };
        ensure!(
            fits((x, width), whole.width) && fits((y, height), whole.height),
            Argument,
            "the content of {width} × {height} at ({x}, {y}) is empty or not inside the input of {} × {}",
            whole.width,
            whole.height
        );
        Ok(Self { input, content })
    }

    /// The cells along an axis of a map over the whole input that lie mostly in the content; at least one.
    fn cells(&self, axis: usize, count: usize) -> Range<usize> {
        let (start, length) = self.content.along(axis);
        let cell = self.input[axis] as f32 / count as f32;
        let first = ((start / cell).round() as usize).min(count - 1);
        first..(((start + length) / cell).round() as usize).clamp(first + 1, count)
    }
}

struct Candidate {
    point: [f32; 2],
    scale: f32,
    /// Where its descriptor is: in which scale's rows, and in which of those.
    level: usize,
    row: usize,
}

pub(crate) struct DenseCandidates<'a> {
    dense: &'a Dense,
    /// What the input covers of the caller's image.
    extent: Extent,
    candidates: Vec<Candidate>,
    /// For each candidate, in the caller's pixels.
    boxes: Vec<[f32; 4]>,
    strengths: Vec<f32>,
    descriptors: Vec<Array2<f32>>,
    /// For each scale, what is pooled: a map for each layer, the deepest last.
    pub maps: Vec<Vec<Array3<f32>>>,
}

impl<'a> DenseCandidates<'a> {
    pub fn new(dense: &'a Dense, extent: Extent) -> Self {
        let (candidates, boxes, strengths, descriptors, maps) = Default::default();
        Self { dense, extent, candidates, boxes, strengths, descriptors, maps }
    }

    pub fn add_global(&mut self, layers: &[ArrayView3<f32>], placement: Placement) -> Result<()> {
        let channels = layers[0].dim().2;
        let before = self.maps.first().map_or(channels, |layers| layers[0].dim().2);
        ensure!(
            channels == before,
            Argument,
            "the global map has {channels} channels, and an earlier one {before}"
        );
        let content = |cells: &ArrayView3<f32>| {
            cells
                .slice(s![placement.cells(1, cells.dim().0), placement.cells(0, cells.dim().1), ..])
                .to_owned()
        };
        self.maps.push(layers.iter().map(content).collect());
        Ok(())
    }

    pub fn add_cells(
        &mut self,
        cells: Array3<f32>,
        attention: Option<Array3<f32>>,
        field: ReceptiveField,
        placement: Placement,
    ) -> Result<()> {
        let (rows, columns, channels) = cells.dim();
        field.check_fits(placement.input, [columns, rows])?;
        let strengths = match attention {
            None => Attention::attend(self.dense.attention.as_ref(), cells.view())?.weights,
            Some(given) => {
                let (height, width, depth) = given.dim();
                ensure!(
                    (height, width, depth) == (rows, columns, 1),
                    Argument,
                    "the attention has {depth} channels of {width} × {height}; it must have 1 of {columns} × {rows}"
                );
                given.remove_axis(Axis(2))
            }
        };
        let descriptors = cells.into_shape_with_order((rows * columns, channels)).expect("cells are packed");
        self.add_boxes(field.boxes(rows, columns).zip(strengths), descriptors, placement)
    }

    /// Boxes in the network's input, each with its attention and a row of the descriptors. Those centred
    /// in the bars of a letterbox are left out.
    pub fn add_boxes(
        &mut self,
        boxes: impl Iterator<Item = ([f32; 4], f32)>,
        descriptors: Array2<f32>,
        Placement { content, .. }: Placement,
    ) -> Result<()> {
        let (length, level) = (descriptors.ncols(), self.descriptors.len());
        let before = self.descriptors.first().map_or(length, Array2::ncols);
        ensure!(
            length == before,
            Argument,
            "the local map has {length} channels, and an earlier one {before}"
        );
        let (extent, half) = (self.extent, if self.dense.options.delf_centres { 0.0 } else { 0.5 });
        let to_image = |axis: usize, value: f32| {
            let ((from, from_length), (to, to_length)) = (content.along(axis), extent.along(axis));
            to + (value + half - from) * (to_length / from_length) - half
        };
        let scale = (extent.width / content.width * extent.height / content.height).sqrt();
        for (row, (corners, strength)) in boxes.enumerate() {
            let centre = centre(corners);
            let inside = |axis: usize| {
                (0.0..=content.along(axis).1).contains(&(centre[axis] + 0.5 - content.along(axis).0))
            };
            if inside(0) && inside(1) {
                self.candidates.push(Candidate {
                    point: [0, 1].map(|axis| to_image(axis, centre[axis])),
                    scale,
                    level,
                    row,
                });
                self.boxes.push(std::array::from_fn(|index| to_image(index % 2, corners[index])));
                self.strengths.push(strength);
            }
        }
        self.descriptors.push(descriptors);
        Ok(())
    }

    /// Discards those candidates, from a scale on, whose point and size of a pixel are `unwanted`.
    #[cfg(feature = "network")]
    pub fn discard(&mut self, first_level: usize, unwanted: impl Fn([f32; 2], f32) -> bool) {
        for (candidate, strength) in self.candidates.iter().zip(&mut self.strengths) {
            if candidate.level >= first_level && unwanted(candidate.point, candidate.scale) {
                *strength = f32::NEG_INFINITY;
            }
        }
    }

    /// The indices of the candidates that become features, the strongest first, and their whole descriptors.
    pub fn chosen(&self) -> (Vec<usize>, Array2<f32>) {
        let options = &self.dense.options;
        let order = select(&self.strengths, options.min_attention.map_or(f32::MIN, |least| least as f32));
        let chosen = suppress(&self.boxes, order, options.max_iou as f32, self.dense.max_features);
        let mut rows = Array2::zeros((chosen.len(), self.descriptors.first().map_or(0, Array2::ncols)));
        for (mut target, &index) in rows.outer_iter_mut().zip(&chosen) {
            let Candidate { level, row, .. } = self.candidates[index];
            target.assign(&self.descriptors[level].row(row));
        }
        (chosen, rows)
    }

    /// The sum over the scales, reduced; empty if there is none.
    pub fn global(&self, pooler: &dyn Pooler, reduction: &Reduction) -> Result<Vec<f32>> {
        let scales = self.maps.iter().map(|layers| pooler.pool(layers)).collect::<Result<Vec<_>>>()?;
        scales.into_iter().reduce(|a, b| a + b).map_or(Ok(Vec::new()), |sum| reduction.global(sum))
    }

    pub fn features(&self, reduction: &Reduction) -> Result<Features> {
        let (chosen, rows) = self.chosen();
        let rows =
            if chosen.is_empty() { rows } else { reduction.local(rows, self.dense.options.dimensions)? };
        let candidates = || chosen.iter().map(|&index| &self.candidates[index]);
        let features = Features::from_arrays(&Arrays {
            points: &candidates().map(|candidate| candidate.point).collect::<Vec<_>>(),
            descriptors: Descriptors::Float {
                values: rows.as_slice().unwrap_or_default(),
                dimensions: rows.ncols(),
            },
            scales: Some(&candidates().map(|candidate| candidate.scale).collect::<Vec<_>>()),
            angles: None,
            strengths: Some(&chosen.iter().map(|&index| self.strengths[index]).collect::<Vec<_>>()),
            global: &self.global(&*self.dense.pooler, reduction)?,
            size: None,
        })?;
        Ok(Features { extent: self.extent, network: Some(reduction.space), ..features })
    }
}
