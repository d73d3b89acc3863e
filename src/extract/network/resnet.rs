//! ResNets (He et al., 2016) of any depth, from weights that timm, torchvision or transformers named.

use super::blueprint::Blueprint;
use super::graph::{Attribute::Ints, Graph, Operand, Wire};
use super::{NetworkOptions, Precision};
use crate::error::{Result, ensure};
use crate::extract::dense::Pooler;
use crate::extract::weights::{Convolution, Weights};
use crate::extract::{Layer, ReceptiveField};

/// A convolution of a ResNet, under the name that its file gives it.
pub struct Step {
    /// Without `.weight`.
    pub name: String,
    /// With its batch norm folded in.
    pub convolution: Convolution,
    /// In cells.
    pub stride: u32,
}

/// A ReLU follows each step but the last, and the sum with the shortcut.
pub struct Block {
    /// `None` where the input itself is added.
    pub shortcut: Option<Step>,
    /// From first to last.
    pub steps: Vec<Step>,
}

/// The names of a convolution and of its batch norm.
type Names = [String; 2];

#[derive(Clone, Copy)]
pub(crate) enum Naming {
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

struct Builder {
    graph: Graph,
    precision: Precision,
    /// The longest way from the image to the newest value.
    layers: Vec<Layer>,
}

/// The blocks of a stage, counted from 0. The first of each later stage halves the map, in its first 3 × 3 convolution.
pub(crate) fn blocks(
    weights: &Weights,
    naming: Naming,
    stage: usize,
    options: &NetworkOptions,
) -> Result<Vec<Block>> {
    ensure!(has(weights, &naming.step(stage, 0, 0)), Format, "the ResNet has no stage {}", stage + 1);
    let read = |[name, norm]: Names| {
        let convolution = weights.convolution(&name, Some(&norm))?;
        // A grouped convolution has fewer inputs than outputs, where a plain 3 × 3 one has at least half as many.
        let (outputs, inputs, height, width) = convolution.kernel.dim();
        ensure!(
            height == width && (width == 1 || 2 * inputs >= outputs),
            Format,
            "{name} is not a plain, square convolution"
        );
        Ok(Step { name, convolution, stride: 1 })
    };
    let of_block = |block: usize| {
        let mut shortcut =
            Some(naming.shortcut(stage, block)).filter(|names| has(weights, names)).map(read).transpose()?;
        let names = (0..).map(|step| naming.step(stage, block, step)).take_while(|names| has(weights, names));
        let mut steps = names.map(read).collect::<Result<Vec<_>>>()?;
        let strided =
            shortcut.iter_mut().chain(steps.iter_mut().find(|step| step.convolution.kernel.dim().3 > 1));
        strided
            .filter(|_| stage > 0 && block == 0)
            .for_each(|step| step.stride = if stage + 1 == options.stage { options.last_stride } else { 2 });
        Ok(Block { shortcut, steps })
    };
    let blocks = (0..)
        .take_while(|&block| has(weights, &naming.step(stage, block, 0)))
        .map(of_block)
        .collect::<Result<_>>()?;
    weights.check_all_read(|name| name.starts_with(&naming.stage(stage))).map(|()| blocks)
}

/// The graph up to the stage whose map gives the features.
pub(super) fn build(
    weights: &Weights,
    naming: Naming,
    options: &NetworkOptions,
    pooler: &dyn Pooler,
) -> Result<Blueprint> {
    let mut graph = Graph::default();
    let [name, norm] = naming.stem();
    let image = graph.input(Blueprint::IMAGE);
    let stem = weights.convolution(&name, Some(&norm))?;
    let layers = vec![layer(&stem, 2), Layer { kernel: 3, stride: 2, padding: 1 }];
    let stem = graph.convolve(image, &stem, layers[0]);
    let pooled = graph.sliding("MaxPool", &[stem], layers[1]);
    let cells = graph.op("Transpose", &[pooled], &[("perm", Ints(&[0, 2, 3, 1]))]);
    let mut map = graph.op("Relu", &[cells], &[]);
    let mut net = Builder { graph, precision: Precision::F32, layers };
    for stage in 0..options.stage {
        for block in blocks(weights, naming, stage, options)? {
            map = net.block(map, block, pooler)?;
        }
        if (options.stage.saturating_sub(pooler.layers())..options.stage - 1).contains(&stage) {
            net.graph.output(&Blueprint::stage(stage + 1), map);
        }
        // Rounding the first stage too would make the map's error 15 times as large, and cost 7 points of mAP.
        net.precision = options.precision;
    }
    net.graph.output(Blueprint::MAP, map);
    let field = ReceptiveField::of(&net.layers, None)?;
    Ok(Blueprint { onnx: net.graph.into_onnx()?, field, positions: None })
}

impl Builder {
    fn block(&mut self, input: Wire, Block { shortcut, steps }: Block, pooler: &dyn Pooler) -> Result<Wire> {
        let before = self.layers.len();
        let mut operand = self.graph.operand(input, self.precision);
        let shortcut = shortcut.map_or(Ok(input), |step| self.step(operand, step, pooler))?;
        let mut map = input;
        self.layers.truncate(before);
        for (index, step) in steps.into_iter().enumerate() {
            if index > 0 {
                let active = self.graph.op("Relu", &[map], &[]);
                operand = self.graph.operand(active, self.precision);
            }
            map = self.step(operand, step, pooler)?;
        }
        let sum = self.graph.op("Add", &[map, shortcut], &[]);
        Ok(self.graph.op("Relu", &[sum], &[]))
    }

    fn step(
        &mut self,
        input: Operand,
        Step { name, convolution, stride }: Step,
        pooler: &dyn Pooler,
    ) -> Result<Wire> {
        let layer = layer(&convolution, stride);
        self.layers.push(layer);
        Ok(self.graph.convolve_cells(input, pooler.tuned(&name, convolution)?, layer))
    }
}

fn layer(convolution: &Convolution, stride: u32) -> Layer {
    let kernel = convolution.kernel.dim().3 as u32;
    Layer { kernel, stride, padding: kernel / 2 }
}
