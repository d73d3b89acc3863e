//! ResNets (He et al., 2016) of any depth, from weights that timm, torchvision or transformers named.

use super::blueprint::Blueprint;
use super::graph::{Attribute::Ints, Graph, Operand, Wire};
use super::{NetworkOptions, Precision};
use crate::error::{Result, ensure};
use crate::extract::weights::{Convolution, Weights};
use crate::extract::{Layer, ReceptiveField};

/// The names of a convolution and of its batch norm.
type Names = [String; 2];

#[derive(Clone, Copy)]
pub(super) enum Naming {
    Torchvision,
    /// With what stands before every name.
    Transformers(&'static str),
}

impl Naming {
    pub fn of(weights: &Weights) -> Option<Self> {
        let known = [Self::Torchvision, Self::Transformers("resnet."), Self::Transformers("")];
        known.into_iter().find(|naming| has(weights, &naming.stem()) && has(weights, &naming.step(0, 0, 0)))
    }

    fn stem(self) -> Names {
        match self {
            Self::Torchvision => ["conv1".into(), "bn1".into()],
            Self::Transformers(prefix) => Self::module(format!("{prefix}embedder.embedder")),
        }
    }

    fn stage(self, stage: usize) -> String {
        match self {
            Self::Torchvision => format!("layer{}.", stage + 1),
            Self::Transformers(prefix) => format!("{prefix}encoder.stages.{stage}.layers."),
        }
    }

    fn step(self, stage: usize, block: usize, step: usize) -> Names {
        let stage = self.stage(stage);
        match self {
            Self::Torchvision => ["conv", "bn"].map(|part| format!("{stage}{block}.{part}{}", step + 1)),
            Self::Transformers(_) => Self::module(format!("{stage}{block}.layer.{step}")),
        }
    }

    fn shortcut(self, stage: usize, block: usize) -> Names {
        let stage = self.stage(stage);
        match self {
            Self::Torchvision => [0, 1].map(|part| format!("{stage}{block}.downsample.{part}")),
            Self::Transformers(_) => Self::module(format!("{stage}{block}.shortcut")),
        }
    }

    fn module(name: String) -> Names {
        ["convolution", "normalization"].map(|part| format!("{name}.{part}"))
    }
}

fn has(weights: &Weights, [convolution, _]: &Names) -> bool {
    weights.has(&format!("{convolution}.weight"))
}

struct Builder<'a> {
    graph: Graph,
    weights: &'a Weights<'a>,
    precision: Precision,
    /// The longest way from the image to the newest value.
    layers: Vec<Layer>,
}

/// The graph up to the stage whose map gives the features.
pub(super) fn build(
    weights: &Weights,
    naming: Naming,
    options: &NetworkOptions,
    layers_pooled: usize,
) -> Result<Blueprint> {
    let (mut graph, [name, norm]) = (Graph::default(), naming.stem());
    let (image, stem) = (graph.input(Blueprint::IMAGE), weights.convolution(&name, Some(&norm))?);
    let layers = vec![layer(&stem, 2), Layer { kernel: 3, stride: 2, padding: 1 }];
    let stem = graph.convolve(image, &stem, layers[0]);
    let pooled = graph.sliding("MaxPool", &[stem], layers[1]);
    let cells = graph.op("Transpose", &[pooled], &[("perm", Ints(&[0, 2, 3, 1]))]);
    let mut map = graph.op("Relu", &[cells], &[]);
    let mut net = Builder { graph, weights, precision: Precision::F32, layers };
    for stage in 0..options.stage {
        ensure!(has(weights, &naming.step(stage, 0, 0)), Format, "the ResNet has no stage {}", stage + 1);
        for block in (0..).take_while(|&block| has(weights, &naming.step(stage, block, 0))) {
            map = net.block(map, naming, stage, block)?;
        }
        if (options.stage.saturating_sub(layers_pooled)..options.stage - 1).contains(&stage) {
            net.graph.output(&Blueprint::stage(stage + 1), map);
        }
        weights.check_all_read(|name| name.starts_with(&naming.stage(stage)))?;
        // Rounding the first stage too would make the map's error 15 times as large, and cost 7 points of mAP.
        net.precision = options.precision;
    }
    net.graph.output(Blueprint::MAP, map);
    let field = ReceptiveField::of(&net.layers, None)?;
    Ok(Blueprint { onnx: net.graph.into_onnx()?, field, positions: None })
}

impl Builder<'_> {
    /// The first block of each later stage halves the map, in its first 3 × 3 convolution.
    fn block(&mut self, input: Wire, naming: Naming, stage: usize, block: usize) -> Result<Wire> {
        let (stride, before) = (if stage > 0 && block == 0 { 2 } else { 1 }, self.layers.len());
        let (operand, mut shortcut) = (self.graph.operand(input, self.precision), input);
        if has(self.weights, &naming.shortcut(stage, block)) {
            shortcut = self.step(operand, &naming.shortcut(stage, block), |_| stride)?;
            self.layers.truncate(before);
        }
        let mut pending = stride;
        let mut stride_of = |kernel| if kernel > 1 { std::mem::replace(&mut pending, 1) } else { 1 };
        let mut map = self.step(operand, &naming.step(stage, block, 0), &mut stride_of)?;
        let weights = self.weights;
        for names in (1..).map(|step| naming.step(stage, block, step)).take_while(|names| has(weights, names))
        {
            let active = self.graph.op("Relu", &[map], &[]);
            let operand = self.graph.operand(active, self.precision);
            map = self.step(operand, &names, &mut stride_of)?;
        }
        let sum = self.graph.op("Add", &[map, shortcut], &[]);
        Ok(self.graph.op("Relu", &[sum], &[]))
    }

    fn step(
        &mut self,
        input: Operand,
        [name, norm]: &Names,
        stride_of: impl FnOnce(u32) -> u32,
    ) -> Result<Wire> {
        let convolution = self.weights.convolution(name, Some(norm))?;
        // A grouped convolution has fewer inputs than outputs, where a plain 3 × 3 one has at least half as many.
        let (outputs, inputs, height, width) = convolution.kernel.dim();
        ensure!(
            height == width && (width == 1 || 2 * inputs >= outputs),
            Format,
            "{name} is not a plain, square convolution"
        );
        let layer = layer(&convolution, stride_of(convolution.kernel.dim().3 as u32));
        self.layers.push(layer);
        Ok(self.graph.convolve_cells(input, convolution, layer))
    }
}

fn layer(convolution: &Convolution, stride: u32) -> Layer {
    let kernel = convolution.kernel.dim().3 as u32;
    Layer { kernel, stride, padding: kernel / 2 }
}
