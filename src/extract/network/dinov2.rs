//! DINOv2 (Oquab et al., 2024), from weights that transformers named.

use ndarray::{Array1, Array2, Array3, Axis, s};

use super::blueprint::Blueprint;
use super::graph::Attribute::{Float, Int, Ints};
use super::graph::{Graph, Operand, Wire};
use super::positions::Positions;
use super::{NetworkOptions, Precision};
use crate::error::{Result, ensure};
use crate::extract::weights::Weights;
use crate::extract::{Layer, ReceptiveField};

const CLASS_TOKEN: &str = "embeddings.cls_token";
/// In every size of DINOv2.
const HEAD_WIDTH: usize = 64;

pub(super) fn is_dinov2(weights: &Weights) -> bool {
    weights.has(CLASS_TOKEN) && weights.has("encoder.layer.0.layer_scale1.lambda1")
}

struct Builder<'a> {
    graph: Graph,
    weights: &'a Weights<'a>,
    precision: Precision,
    width: usize,
}

/// The graph of all tokens, the class token first.
pub(super) fn build(weights: &Weights, options: &NetworkOptions) -> Result<Blueprint> {
    let patches = weights.convolution("embeddings.patch_embeddings.projection", None)?;
    let (width, _, _, patch) = patches.kernel.dim();
    let (class, places): (Array3<f32>, Array3<f32>) =
        (weights.get(CLASS_TOKEN)?, weights.get("embeddings.position_embeddings")?);
    let side = (places.dim().1 - 1).isqrt();
    ensure!(
        side > 0
            && places.dim() == (1, 1 + side * side, width)
            && class.dim() == (1, 1, width)
            && width % HEAD_WIDTH == 0,
        Format,
        "the embeddings do not have DINOv2's shapes"
    );
    let grid = places.slice(s![0, 1.., ..]).to_owned().into_shape_with_order((side, side, width));
    let positions = Some(Positions(grid.expect("the shape was checked")));

    let mut net = Builder { graph: Graph::default(), weights, precision: options.precision, width };
    let graph = &mut net.graph;
    let image = graph.input(Blueprint::IMAGE);
    let layer = Layer { kernel: patch as u32, stride: patch as u32, padding: 0 };
    let map = graph.convolve(image, &patches, layer);
    let flat = [map, graph.integers(&[1, width as i64, -1])];
    let flat = graph.op("Reshape", &flat, &[]);
    let placed =
        [graph.op("Transpose", &[flat], &[("perm", Ints(&[0, 2, 1]))]), graph.input(Blueprint::POSITIONS)];
    let all = [graph.floats(&(class + places.slice(s![.., ..1, ..]))), graph.op("Add", &placed, &[])];
    let mut tokens = graph.op("Concat", &all, &[("axis", Int(1))]);
    let layers = (0..).map(|layer| format!("encoder.layer.{layer}"));
    for layer in layers.take_while(|layer| weights.has(&format!("{layer}.norm1.weight"))) {
        tokens = net.attend(tokens, &layer)?;
        tokens = net.feed_forward(tokens, &layer)?;
    }
    let tokens = net.norm(tokens, "layernorm")?;
    net.graph.output(Blueprint::MAP, tokens);
    weights.check_all_read(|name| name != "embeddings.mask_token")?;
    let field = ReceptiveField::of(&[layer], None)?;
    Ok(Blueprint { onnx: net.graph.into_onnx()?, field, positions })
}

impl Builder<'_> {
    fn attend(&mut self, tokens: Wire, layer: &str) -> Result<Wire> {
        let normal = self.norm(tokens, &format!("{layer}.norm1"))?;
        let normal = self.graph.operand(normal, self.precision);
        let heads = Int((self.width / HEAD_WIDTH) as i64);
        let [query, key, value] = ["query", "key", "value"]
            .map(|part| self.linear(normal, &format!("{layer}.attention.attention.{part}"), None));
        let mixed = self.graph.op(
            "Attention",
            &[query?, key?, value?],
            &[("q_num_heads", heads), ("kv_num_heads", heads)],
        );
        self.add_to(
            tokens,
            mixed,
            &format!("{layer}.attention.output.dense"),
            &format!("{layer}.layer_scale1"),
        )
    }

    fn feed_forward(&mut self, tokens: Wire, layer: &str) -> Result<Wire> {
        let normal = self.norm(tokens, &format!("{layer}.norm2"))?;
        let normal = self.graph.operand(normal, self.precision);
        let hidden = self.linear(normal, &format!("{layer}.mlp.fc1"), None)?;
        let hidden = self.graph.op("Gelu", &[hidden], &[]);
        self.add_to(tokens, hidden, &format!("{layer}.mlp.fc2"), &format!("{layer}.layer_scale2"))
    }

    /// Ends a branch: a linear layer with its layer scale, added to the tokens.
    fn add_to(&mut self, tokens: Wire, branch: Wire, linear: &str, scale: &str) -> Result<Wire> {
        let branch = self.graph.operand(branch, self.precision);
        let gains = self.weights.vector(&format!("{scale}.lambda1"), self.width)?;
        let branch = self.linear(branch, linear, Some(gains))?;
        Ok(self.graph.op("Add", &[branch, tokens], &[]))
    }

    fn linear(&mut self, input: Operand, name: &str, gains: Option<Array1<f32>>) -> Result<Wire> {
        let mut weights: Array2<f32> = self.weights.get(&format!("{name}.weight"))?;
        let mut bias = self.weights.vector(&format!("{name}.bias"), weights.nrows())?;
        if let Some(gains) = gains {
            ensure!(gains.len() == bias.len(), Format, "{name} must have {} outputs", gains.len());
            bias *= &gains;
            weights *= &gains.insert_axis(Axis(1));
        }
        Ok(self.graph.linear(input, weights, &bias))
    }

    fn norm(&mut self, tokens: Wire, name: &str) -> Result<Wire> {
        let [gain, shift] =
            ["weight", "bias"].map(|part| self.weights.vector(&format!("{name}.{part}"), self.width));
        let gain = gain?;
        let shift = shift?;
        let inputs = [tokens, self.graph.floats(&gain), self.graph.floats(&shift)];
        Ok(self.graph.op("LayerNormalization", &inputs, &[("epsilon", Float(1e-6))]))
    }
}
