//! A loaded network, run on an image at several scales.

use std::path::Path;

use rten::{NodeId, Value};

use super::blueprint::Blueprint;
use super::feed::Feed;
use super::options::MAX_INPUT_SIDE;
use super::outputs::{Outputs, Wanted};
use super::positions::Positions;
use super::runtime::Runtime;
use super::{NetworkOptions, OnnxOptions, dinov2, flat, resnet};
use crate::error::{Result, ensure, error};
use crate::extract::ReceptiveField;
use crate::extract::dense::{Dense, DenseCandidates, Placement, Pooler};
use crate::extract::weights::Weights;
use crate::image::{Colour, Image};
use crate::runtime::memory;
use crate::runtime::workers::Workers;
use crate::simd::Cpu;

/// A transformer's memory grows with the square of its patches; this many take about 2 GB.
const MAX_PATCHES: usize = 8192;
/// What rten takes for any run: its threads, and their buffers.
const RUNTIME_BYTES: usize = 32 << 20;

pub(crate) struct Network {
    pub runtime: Runtime,
    /// A hash of the weights in use.
    pub weights: u64,
    feed: Feed,
    outputs: Outputs,
    positions: Option<(NodeId, Positions)>,
    /// The maps of the stages that are pooled before the last.
    earlier: Vec<NodeId>,
    side: usize,
    max_enlargement: f64,
    skips_flat: bool,
    /// The largest scale first.
    levels: Vec<(f64, Wanted)>,
}

impl Network {
    /// From a safetensors file. With `local` false, only the global descriptor is made.
    pub fn builtin(bytes: &[u8], options: &NetworkOptions, local: bool, pooler: &dyn Pooler) -> Result<Self> {
        let weights = Weights::new(bytes)?;
        // The architecture is told by the names of the tensors.
        let blueprint = match resnet::Naming::of(&weights) {
            Some(naming) => resnet::build(&weights, naming, options, pooler),
            None if dinov2::is_dinov2(&weights) => dinov2::build(&weights, options),
            None => Err(error!(Format, "neither a plain ResNet nor DINOv2")),
        }
        .map_err(|cause| error!(Format, "{cause}; export other networks to ONNX, and name the .onnx file"))?;
        let (interface, Blueprint { onnx, field, positions }) = (blueprint.interface(), blueprint);
        let runtime = Runtime::load(|loader| loader.load(onnx))?;
        let positions = runtime.model.find_node(Blueprint::POSITIONS).zip(positions);
        let earlier = (1..options.stage)
            .filter_map(|stage| runtime.model.find_node(&Blueprint::stage(stage)))
            .collect();
        Ok(Self {
            earlier,
            ..Self::new(runtime, weights.hash(), (&interface, field, positions), options, local)?
        })
    }

    /// From an ONNX file, which has these bytes and may have its weights beside it.
    pub fn onnx(
        (path, bytes): (&Path, Vec<u8>),
        (interface, field): (&OnnxOptions, ReceptiveField),
        options: &NetworkOptions,
        local: bool,
    ) -> Result<Self> {
        let (runtime, weights) = super::onnx::load(path, bytes)?;
        Self::new(runtime, weights, (interface, field, None), options, local)
    }

    fn new(
        runtime: Runtime,
        weights: u64,
        (interface, field, positions): (&OnnxOptions, ReceptiveField, Option<(NodeId, Positions)>),
        options: &NetworkOptions,
        local: bool,
    ) -> Result<Self> {
        let feed = Feed::new(&runtime.model, interface, positions.as_ref().map(|&(node, _)| node))?;
        let outputs = Outputs::new(&runtime.model, interface, field, local)?;
        let offers = outputs.offers();
        ensure!(
            offers.local || !local,
            Config,
            "the profiles delg and places need local features; set onnx.local or onnx.boxes"
        );
        ensure!(offers.global || local, Config, "profile hybrid needs a global descriptor; set onnx.global");
        let NetworkOptions { scales, global_scales, side, .. } = options;
        let global_scales = if global_scales.is_empty() { scales } else { global_scales };
        let wanted = |scale| Wanted {
            local: local && scales.contains(scale),
            global: offers.global && global_scales.contains(scale),
        };
        let mut levels: Vec<_> =
            scales.iter().chain(global_scales).map(|scale| (*scale, wanted(scale))).collect();
        levels.retain(|(_, wanted)| wanted.local || wanted.global);
        levels.sort_by(|a, b| b.0.total_cmp(&a.0));
        levels.dedup_by_key(|(scale, _)| *scale);
        if feed.fixed.is_some() {
            levels = vec![(1.0, Wanted { local, global: offers.global })];
        }
        let skips_flat =
            options.skip_flat && local && interface.attention.is_none() && interface.boxes.is_none();
        let max_enlargement = if options.enlarge || feed.fixed.is_some() { f64::INFINITY } else { 1.0 };
        let side = feed.fixed.map_or(*side, |[width, height]| width.max(height));
        Ok(Self {
            runtime,
            weights,
            feed,
            outputs,
            positions,
            earlier: Vec::new(),
            side,
            max_enlargement,
            skips_flat,
            levels,
        })
    }

    /// How many maps of one scale are pooled.
    pub fn layers(&self) -> usize {
        self.earlier.len() + 1
    }

    pub fn field(&self) -> ReceptiveField {
        self.outputs.field
    }

    /// The factor by which an image of a width and height is resized at scale 1.
    fn fit(&self, width: f64, height: f64) -> f64 {
        if self.side == 0 { 1.0 } else { (self.side as f64 / width.max(height)).min(self.max_enlargement) }
    }

    /// The same at the largest scale.
    pub fn largest_scale(&self, width: f64, height: f64) -> f64 {
        self.fit(width, height) * self.levels[0].0
    }

    /// A class token is the global descriptor, unless the pooler asks for the map.
    pub fn candidates<'a>(
        &self,
        cpu: Cpu,
        workers: Workers,
        image: &Image,
        dense: &'a Dense,
    ) -> Result<DenseCandidates<'a>> {
        let of_cells = !dense.pooler.is_gem();
        let mut source = Colour::new(cpu, workers, image, |width, height| self.largest_scale(width, height))?;
        let skips_flat = self.skips_flat && dense.attention.is_none();
        if source.planes.is_empty() || flat::is_blank(&source) {
            return Ok(DenseCandidates::new(dense, source.extent));
        } else if skips_flat {
            source = flat::trimmed(source)?;
        }
        let mut candidates = DenseCandidates::new(dense, source.extent);
        let size = [source.extent.width, source.extent.height].map(f64::from);
        let mut local_levels = 0;
        for &(scale, wanted) in &self.levels {
            let placement = self.feed.place(size.map(|side| side * scale * self.fit(size[0], size[1])));
            let [width, height] = placement.input;
            ensure!(
                width.max(height) <= MAX_INPUT_SIDE + self.field().stride as usize,
                Limit,
                "an input of {width} × {height} is past the limit of {MAX_INPUT_SIDE} pixels a side; set network.side"
            );
            let resized = source.resized(
                workers,
                [placement.content.width, placement.content.height].map(|side| side as usize),
            )?;
            let _claim = memory::claim(self.activation_bytes(placement), "running the network")?;
            let mut inputs = self.feed.inputs(&resized, placement);
            inputs.extend(self.positions_for(placement)?);
            let earlier = if wanted.global { &self.earlier[..] } else { &[] };
            let values =
                self.runtime.run(workers, inputs, &[&self.outputs.nodes(wanted), earlier].concat())?;
            self.outputs.gather(&values, (wanted, of_cells), placement, &mut candidates)?;
            if skips_flat && wanted.local {
                candidates.discard(local_levels, |point, _| {
                    flat::is_flat_around(&resized, point, self.field().stride.max(8) as usize)
                });
            }
            local_levels += usize::from(wanted.local);
            // A large photo is reduced once, and the smaller scales are made of that.
            if source.size[0] > 2 * resized.size[0] {
                source = resized;
            }
        }
        Ok(candidates)
    }

    /// About what one run takes. A ResNet-50 was measured; a transformer also holds its attention matrices.
    fn activation_bytes(&self, Placement { input: [width, height], .. }: Placement) -> usize {
        let patches = width * height / (self.field().stride as usize).pow(2);
        let attention = if self.positions.is_some() { 32 * patches.min(MAX_PATCHES).pow(2) } else { 0 };
        RUNTIME_BYTES + 320 * width * height + attention
    }

    fn positions_for(&self, placement: Placement) -> Result<Option<(NodeId, Value)>> {
        let Some((node, positions)) = &self.positions else { return Ok(None) };
        let [columns, rows] = placement.input.map(|side| side / self.field().stride as usize);
        ensure!(
            rows * columns <= MAX_PATCHES,
            Limit,
            "{columns} × {rows} patches is past DINOv2's limit of {MAX_PATCHES}; lower network.side"
        );
        let grid = positions.on_grid(rows, columns);
        Ok(Value::from_shape([grid.nrows(), grid.ncols()], grid.into_raw_vec_and_offset().0)
            .ok()
            .map(|value| (*node, value)))
    }
}
