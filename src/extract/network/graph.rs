//! Writes an ONNX graph, one operator at a time.

use ndarray::{Array1, Array2, ArrayRef, Dimension, arr0};
use rten_onnx::onnx::{
    AttributeProto, AttributeType, DataType, GraphProto, ModelProto, NodeProto, OperatorSetIdProto,
    TensorProto, ValueInfoProto,
};

use super::Precision;
use crate::error::{Result, error};
use crate::extract::Layer;
use crate::extract::weights::Convolution;

/// Without VNNI, pairs of byte products are summed in 16 bits, which weights of 7 bits cannot overflow.
const MAX_WEIGHT: f32 = 63.0;

#[derive(Clone, Copy)]
pub(super) enum Attribute<'a> {
    Int(i64),
    Ints(&'a [i64]),
    Float(f32),
}

pub(super) type Attributes<'a> = &'a [(&'a str, Attribute<'a>)];

/// A value of the graph.
#[derive(Clone, Copy)]
pub(super) struct Wire(usize);

impl Wire {
    fn name(self) -> String {
        self.0.to_string()
    }
}

/// The input of a layer, in the form that the layer's precision takes.
#[derive(Clone, Copy)]
pub(super) enum Operand {
    Float(Wire),
    Bytes { values: Wire, scale: Wire, zero: Wire },
}

#[derive(Default)]
pub(super) struct Graph {
    graph: GraphProto,
    wires: usize,
}

impl Graph {
    fn wire(&mut self) -> Wire {
        self.wires += 1;
        Wire(self.wires)
    }

    pub fn input(&mut self, name: &str) -> Wire {
        let wire = self.wire();
        self.graph.input.push(ValueInfoProto { name: Some(name.into()), r#type: None });
        self.node("Identity", vec![name.into()], vec![wire.name()], &[]);
        wire
    }

    pub fn output(&mut self, name: &str, wire: Wire) {
        self.graph.output.push(ValueInfoProto { name: Some(name.into()), r#type: None });
        self.node("Identity", vec![wire.name()], vec![name.into()], &[]);
    }

    fn constant<T: bytemuck::Pod, D: Dimension>(&mut self, kind: DataType, values: &ArrayRef<T, D>) -> Wire {
        let wire = self.wire();
        let packed = values.as_standard_layout();
        self.graph.initializer.push(TensorProto {
            name: Some(wire.name()),
            dims: values.shape().iter().map(|&side| side as i64).collect(),
            data_type: Some(kind),
            raw_data: packed.as_slice().map(|values| bytemuck::cast_slice(values).to_vec().into()),
            ..TensorProto::default()
        });
        wire
    }

    pub fn floats<D: Dimension>(&mut self, values: &ArrayRef<f32, D>) -> Wire {
        self.constant(DataType::FLOAT, values)
    }

    pub fn integers(&mut self, values: &[i64]) -> Wire {
        self.constant(DataType::INT64, &ndarray::aview1(values))
    }

    pub fn op(&mut self, operator: &str, inputs: &[Wire], attributes: Attributes) -> Wire {
        let output = self.wire();
        self.node(operator, inputs.iter().map(|wire| wire.name()).collect(), vec![output.name()], attributes);
        output
    }

    fn node(&mut self, operator: &str, input: Vec<String>, output: Vec<String>, attributes: Attributes) {
        let attribute = |&(name, value): &(&str, Attribute)| {
            let named = AttributeProto { name: Some(name.into()), ..AttributeProto::default() };
            match value {
                Attribute::Int(i) => AttributeProto { r#type: Some(AttributeType::INT), i: Some(i), ..named },
                Attribute::Ints(i) => {
                    AttributeProto { r#type: Some(AttributeType::INTS), ints: i.into(), ..named }
                }
                Attribute::Float(f) => {
                    AttributeProto { r#type: Some(AttributeType::FLOAT), f: Some(f), ..named }
                }
            }
        };
        let op_type = Some(operator.into());
        let attribute = attributes.iter().map(attribute).collect();
        self.graph.node.push(NodeProto { op_type, input, output, attribute, ..NodeProto::default() });
    }

    pub fn operand(&mut self, input: Wire, precision: Precision) -> Operand {
        if precision == Precision::F32 {
            return Operand::Float(input);
        }
        let outputs @ [values, scale, zero] = [(); 3].map(|()| self.wire());
        self.node("DynamicQuantizeLinear", vec![input.name()], outputs.map(Wire::name).into(), &[]);
        Operand::Bytes { values, scale, zero }
    }

    /// A convolution of float planes.
    pub fn convolve(
        &mut self,
        input: Wire,
        Convolution { kernel, bias }: &Convolution,
        layer: Layer,
    ) -> Wire {
        let inputs = [input, self.floats(kernel), self.floats(bias)];
        self.sliding("Conv", &inputs, layer)
    }

    /// An operator that moves a square window over planes.
    pub fn sliding(&mut self, operator: &str, inputs: &[Wire], layer: Layer) -> Wire {
        let [kernel, stride, padding] = [layer.kernel, layer.stride, layer.padding].map(i64::from);
        let window = [("kernel_shape", &[kernel; 2][..]), ("strides", &[stride; 2]), ("pads", &[padding; 4])];
        self.op(operator, inputs, &window.map(|(name, values)| (name, Attribute::Ints(values))))
    }

    /// A convolution of cells whose channels lie side by side and are never negative. As a product with
    /// packed weights, it takes rten half the time that its own convolution does.
    pub fn convolve_cells(
        &mut self,
        input: Operand,
        Convolution { kernel, bias }: Convolution,
        layer: Layer,
    ) -> Wire {
        let input = match input {
            Operand::Float(values) => Operand::Float(self.windows(values, layer)),
            Operand::Bytes { values, scale, zero } => {
                Operand::Bytes { values: self.windows(values, layer), scale, zero }
            }
        };
        let shape = (bias.len(), kernel.len() / bias.len());
        let weights =
            kernel.permuted_axes([0, 2, 3, 1]).to_shape(shape).expect("the size is the same").into_owned();
        self.linear(input, weights, &bias)
    }

    /// For each place of a window: its rows, their columns and their channels, along the last axis.
    fn windows(&mut self, mut cells: Wire, layer: Layer) -> Wire {
        let [kernel, stride, padding] = [layer.kernel, layer.stride, layer.padding].map(i64::from);
        if kernel == 1 && stride == 1 {
            return cells;
        }
        if padding > 0 {
            let inputs = [cells, self.integers(&[0, padding, padding, 0, 0, padding, padding, 0])];
            cells = self.op("Pad", &inputs, &[]);
        }
        // Each window's rows as [1, h, 1, k, 1] and its columns as [1, 1, w, 1, k] make the index of every cell.
        let shape = self.op("Shape", &[cells], &[]);
        let [(_, rows), (width, columns)] =
            [(1, [1, -1, 1, 1, 1], vec![kernel as usize, 1]), (2, [1, 1, -1, 1, 1], vec![kernel as usize])]
                .map(|(axis, along, across)| {
                    let [axis, zero, overhang, stride] = [axis, 0, kernel - 1, stride]
                        .map(|value| self.constant(DataType::INT64, &arr0(value)));
                    let side = self.op("Gather", &[shape, axis], &[]);
                    let end = self.op("Sub", &[side, overhang], &[]);
                    let starts = [self.op("Range", &[zero, end, stride], &[]), self.integers(&along)];
                    let taps = Array1::from_iter(0..kernel)
                        .into_shape_with_order(across)
                        .expect("the size is the same");
                    let places = [self.op("Reshape", &starts, &[]), self.constant(DataType::INT64, &taps)];
                    (side, self.op("Add", &places, &[]))
                });
        let rows = self.op("Mul", &[rows, width], &[]);
        let taken = [
            self.op("Flatten", &[cells], &[("axis", Attribute::Int(3))]),
            self.op("Add", &[rows, columns], &[]),
        ];
        let windows = [self.op("Gather", &taken, &[]), self.integers(&[0, 0, 0, -1])];
        self.op("Reshape", &windows, &[])
    }

    /// A product along the last axis, with weights of outputs and inputs.
    pub fn linear(&mut self, input: Operand, weights: Array2<f32>, bias: &Array1<f32>) -> Wire {
        let bias = self.floats(bias);
        let products = match input {
            Operand::Float(input) => {
                let weights = self.floats(&weights.t());
                self.op("MatMul", &[input, weights], &[])
            }
            Operand::Bytes { values, scale, zero } => {
                let (weights, steps) = quantise(weights);
                let weights = self.constant(DataType::INT8, &weights.t());
                let centre = self.constant(DataType::INT8, &arr0(0i8));
                let sums = self.op("MatMulInteger", &[values, weights, zero, centre], &[]);
                let steps = self.floats(&steps);
                let sums = self.op("Cast", &[sums], &[("to", Attribute::Int(DataType::FLOAT.0.into()))]);
                let scales = self.op("Mul", &[scale, steps], &[]);
                self.op("Mul", &[sums, scales], &[])
            }
        };
        self.op("Add", &[products, bias], &[])
    }

    pub fn into_onnx(self) -> Result<Vec<u8>> {
        let opset_import = vec![OperatorSetIdProto { domain: None, version: Some(23) }];
        let model = ModelProto {
            ir_version: Some(11),
            graph: Some(self.graph),
            opset_import,
            ..ModelProto::default()
        };
        model.write_buf().map_err(|cause| error!(Internal, "cannot write the network's graph: {cause}"))
    }
}

/// Integer weights, and for each output what one step of them is worth.
fn quantise(mut weights: Array2<f32>) -> (Array2<i8>, Array1<f32>) {
    let steps = weights.outer_iter_mut().map(|mut output| {
        let step = output.fold(1e-20f32, |top, weight| top.max(weight.abs())) / MAX_WEIGHT;
        output /= step;
        step
    });
    let steps = steps.collect();
    (weights.mapv(|weight| (weight + 0.5f32.copysign(weight)) as i8), steps)
}
