//! From the outputs of a model to a candidates.

use ndarray::{Array2, Array3, ArrayView3, s};
use rten::{Model, NodeId, Value};
use rten_tensor::{AsView as _, Layout as _};

use super::runtime::{find, names};
use super::{Layout, OnnxOptions};
use crate::error::{Error, Result, error};
use crate::extract::ReceptiveField;
use crate::extract::dense::{DenseCandidates, Map, MapLayout, Placement, Values};
use crate::features::check_finite;

/// What one scale of the image is wanted for.
#[derive(Clone, Copy)]
pub(super) struct Wanted {
    pub local: bool,
    pub global: bool,
}

/// An output that the configuration names under `key`.
#[derive(Clone, Copy)]
struct Port {
    key: &'static str,
    node: NodeId,
}

struct Tensor {
    key: &'static str,
    shape: Vec<usize>,
    values: Vec<f32>,
}

impl Tensor {
    fn misshapen(&self, expected: &str) -> Error {
        error!(
            Config,
            "the output that onnx.{} names has the shape {:?}; it must be {expected}", self.key, self.shape
        )
    }

    /// The tensor as a matrix, without any leading axes of length 1.
    fn into_rows(self, rows: Option<usize>, columns: Option<usize>, expected: &str) -> Result<Array2<f32>> {
        let found = match self.shape[..] {
            [rows] => [rows, 1],
            [1, rows] if columns == Some(1) => [rows, 1],
            [rows, columns] | [1, rows, columns] => [rows, columns],
            _ => return Err(self.misshapen(expected)),
        };
        if rows.is_some_and(|rows| rows != found[0]) || columns.is_some_and(|columns| columns != found[1]) {
            return Err(self.misshapen(expected));
        }
        Ok(Array2::from_shape_vec(found, self.values).expect("the shape is that of the values"))
    }
}

pub(super) struct Outputs {
    /// A dense export's map and perhaps its attention, or a ready one's boxes, descriptors and scores.
    local: Vec<Port>,
    global: Option<Port>,
    layout: Layout,
    boxes_xy: bool,
    pub field: ReceptiveField,
}

impl Outputs {
    pub fn new(
        model: &Model,
        options: &OnnxOptions,
        field: ReceptiveField,
        wants_local: bool,
    ) -> Result<Self> {
        let port = |(key, name): (&'static str, &Option<String>)| {
            let node =
                name.as_ref().map(|name| find(model, model.output_ids(), &format!("onnx.{key}"), name));
            node.map(|node| node.map(|node| Port { key, node }))
        };
        let OnnxOptions { local, attention, boxes, descriptors, scores, layout, boxes_xy, .. } = options;
        let named = [
            ("local", local),
            ("attention", attention),
            ("boxes", boxes),
            ("descriptors", descriptors),
            ("scores", scores),
        ];
        let mut local: Vec<_> = named.into_iter().filter_map(port).collect::<Result<_>>()?;
        let mut global = port(("global", &options.global)).transpose()?;
        if local.is_empty() && global.is_none() {
            let &[node] = model.output_ids() else {
                return Err(error!(
                    Config,
                    "say what the outputs are by onnx.local and onnx.global, or by onnx.boxes, onnx.descriptors and \
                     onnx.scores; the model has: {}",
                    names(model, model.output_ids())
                ));
            };
            let is_vector =
                model.node_info(node).and_then(|info| info.shape()).is_some_and(|shape| shape.len() <= 2);
            match is_vector || !wants_local {
                true => global = Some(Port { key: "global", node }),
                false => local.push(Port { key: "local", node }),
            }
        }
        Ok(Self { local, global, layout: options.map_layout.unwrap_or(*layout), boxes_xy: *boxes_xy, field })
    }

    /// Whether the model gives local features, and a global descriptor.
    pub fn offers(&self) -> Wanted {
        Wanted { local: !self.local.is_empty(), global: self.global_port().is_some() }
    }

    /// Without an output of its own, the global descriptor comes from the dense map.
    fn global_port(&self) -> Option<Port> {
        self.global.or(self.local.first().copied().filter(|port| port.key == "local"))
    }

    /// The nodes to compute, each once.
    pub fn nodes(&self, wanted: Wanted) -> Vec<NodeId> {
        let local = self.local.iter().copied().filter(|_| wanted.local);
        let mut nodes: Vec<_> =
            local.chain(self.global_port().filter(|_| wanted.global)).map(|port| port.node).collect();
        nodes.sort_unstable();
        nodes.dedup();
        nodes
    }

    /// `values` are those of [`nodes`](Self::nodes), and then the maps of any earlier layers to pool.
    pub fn gather(
        &self,
        values: &[Value],
        (wanted, of_cells): (Wanted, bool),
        placement: Placement,
        candidates: &mut DenseCandidates,
    ) -> Result<()> {
        let nodes = self.nodes(wanted);
        let tensor = |Port { key, node }| {
            let value = nodes.iter().zip(values).find(|&(&given, _)| given == node).map(|(_, value)| value);
            let view = value.and_then(Value::as_tensor_view::<f32>);
            let view =
                view.ok_or_else(|| error!(Config, "the output that onnx.{key} names is not of floats"))?;
            let tensor = Tensor { key, shape: view.shape().to_vec(), values: view.to_vec() };
            check_finite(&format!("the network's output onnx.{key}"), &tensor.values, 1).map(|()| tensor)
        };
        let (local, mut map) = (if wanted.local { &self.local[..] } else { &[] }, None);
        if let Some(port) = self.global_port().filter(|_| wanted.global) {
            let (class, cells) = self.cells(tensor(port)?, placement)?;
            let earlier =
                values[nodes.len()..].iter().filter_map(Value::as_tensor_view::<f32>).filter_map(|map| {
                    let &[1, rows, columns, channels] = map.shape() else { return None };
                    ArrayView3::from_shape((rows, columns, channels), map.data()?).ok()
                });
            let last = class.as_ref().filter(|_| !of_cells).unwrap_or(&cells).view();
            candidates.add_global(&earlier.chain([last]).collect::<Vec<_>>(), placement)?;
            map = (port.key == "local").then_some(cells);
        }
        match *local {
            [] => Ok(()),
            [boxes, descriptors, scores] => {
                let boxes = tensor(boxes)?.into_rows(None, Some(4), "boxes × 4")?;
                let descriptors =
                    tensor(descriptors)?.into_rows(Some(boxes.nrows()), None, "boxes × dimensions")?;
                let scores =
                    tensor(scores)?.into_rows(Some(boxes.nrows()), Some(1), "one value for each box")?;
                let order = if self.boxes_xy { [0, 1, 2, 3] } else { [1, 0, 3, 2] };
                candidates.add_boxes(
                    boxes.outer_iter().map(|row| order.map(|at| row[at])).zip(scores),
                    descriptors,
                    placement,
                )
            }
            [port, ref attention @ ..] => {
                let cells =
                    map.map_or_else(|| self.cells(tensor(port)?, placement).map(|(_, cells)| cells), Ok)?;
                let (rows, columns, _) = cells.dim();
                let attention = attention.first().map(|&port| {
                    let tensor = tensor(port)?;
                    let fault = tensor.misshapen(&format!("one value for each of {rows} × {columns} cells"));
                    Array3::from_shape_vec((rows, columns, 1), tensor.values).map_err(|_| fault)
                });
                candidates.add_cells(cells, attention.transpose()?, self.field, placement)
            }
        }
    }

    /// A transformer's class token if there is one, and the map. A vector is a map of one cell.
    fn cells(&self, tensor: Tensor, placement: Placement) -> Result<(Option<Array3<f32>>, Array3<f32>)> {
        let read = |shape, strides| {
            Map { values: Values::F32(&tensor.values), layout: MapLayout { shape, strides } }.cells()
        };
        let cells = match (self.layout, &tensor.shape[..]) {
            (_, &[length] | &[1, length]) if tensor.key == "global" => read([1, 1, length], [0, 0, 1])?,
            (_, &[1, tokens, length]) => {
                let [columns, rows] = placement.input.map(|side| side / self.field.stride as usize);
                let all = read([1, tokens, length], [0, length, 1])?;
                if tensor.key == "global" {
                    return Ok((None, all.slice(s![.., ..1, ..]).to_owned()));
                }
                // The class token and any registers come before the patches.
                let Some(extra @ ..=16) = tokens.checked_sub(rows * columns) else {
                    return Err(tensor.misshapen(&format!(
                        "a map, or a token for each of {columns} × {rows} patches; set dense.receptive_field to [patch, patch, 0]"
                    )));
                };
                let patches =
                    all.slice(s![.., extra.., ..]).to_owned().into_shape_with_order((rows, columns, length));
                let class = (extra > 0).then(|| all.slice(s![.., ..1, ..]).to_owned());
                return Ok((class, patches.expect("the patches were counted")));
            }
            (Layout::Nchw, &[c, h, w] | &[1, c, h, w]) => read([h, w, c], [w, 1, h * w])?,
            (Layout::Nhwc, &[h, w, c] | &[1, h, w, c]) => read([h, w, c], [w * c, c, 1])?,
            _ => return Err(tensor.misshapen("a feature map, laid out as onnx.map_layout says")),
        };
        Ok((None, cells))
    }
}
