//! From an image to the inputs of a model.

use rten::{DataType, Dimension, Model, NodeId, Value, ValueType};

use super::options::MAX_INPUT_SIDE;
use super::runtime::{find, names};
use super::{Constant, Layout, OnnxOptions};
use crate::error::{Result, ensure, error};
use crate::extract::dense::Placement;
use crate::image::{Colour, Extent};

pub(super) struct Feed {
    options: OnnxOptions,
    image: NodeId,
    takes_bytes: bool,
    has_batch: bool,
    /// The width and height, where the model fixes them.
    pub fixed: Option<[usize; 2]>,
    constants: Vec<(NodeId, Value)>,
}

impl Feed {
    /// `spare` is an input that the caller fills.
    pub fn new(model: &Model, options: &OnnxOptions, spare: Option<NodeId>) -> Result<Self> {
        let inputs = model.input_ids();
        let constant = |(name, values): (&String, &Constant)| {
            let node = find(model, inputs, "onnx.inputs", name)?;
            Ok((node, tensor(values, data_type(model, node))))
        };
        let constants: Vec<_> = options.inputs.iter().map(constant).collect::<Result<_>>()?;
        let mut open = inputs.to_vec();
        open.retain(|&node| Some(node) != spare && constants.iter().all(|&(given, _)| given != node));
        let named = options.input.as_ref().map(|name| find(model, inputs, "onnx.input", name)).transpose()?;
        let image = named.or(open.first().copied()).filter(|&image| open == [image]).ok_or_else(|| {
            error!(
                Config,
                "one input must take the image, and [onnx.inputs] the others; without a value are: {}",
                names(model, &open)
            )
        })?;

        let shape = model.node_info(image).and_then(|info| info.shape());
        let side = |side: Dimension| if let Dimension::Fixed(side) = side { Some(side) } else { None };
        let sides: Vec<_> = shape.map_or(vec![None; 4], |shape| shape.into_iter().map(side).collect());
        let described = names(model, &[image]);
        let (channels, width, height) = match (options.layout, &sides[..]) {
            (Layout::Nchw, &[c, h, w] | &[None | Some(1), c, h, w]) => (c, w, h),
            (Layout::Nhwc, &[h, w, c] | &[None | Some(1), h, w, c]) => (c, w, h),
            _ => {
                return Err(error!(Config, "the input {described} must have 3 axes, or 4 with a batch of 1"));
            }
        };
        ensure!(
            channels.map_or(!sides.contains(&Some(3)), |count| count == 3),
            Config,
            "the input {described} lacks 3 channels where onnx.layout puts them"
        );
        let fixed = width.zip(height).map(<[usize; 2]>::from);
        let kind = data_type(model, image);
        ensure!(
            fixed.is_none_or(|size| size.iter().all(|side| (1..=MAX_INPUT_SIDE).contains(side))),
            Limit,
            "the input {described} is past the limit of {MAX_INPUT_SIDE} pixels a side"
        );
        ensure!(
            matches!(kind, DataType::Float | DataType::UInt8),
            Config,
            "the input {described} must be float or uint8"
        );
        let (takes_bytes, has_batch) = (kind == DataType::UInt8, sides.len() == 4);
        Ok(Self { options: options.clone(), image, takes_bytes, has_batch, fixed, constants })
    }

    /// Where an image goes that would be of this width and height if the model took any.
    pub fn place(&self, size: [f64; 2]) -> Placement {
        let multiple = self.options.multiple;
        let input = self
            .fixed
            .unwrap_or(size.map(|side| ((side / multiple as f64).round() as usize).max(1) * multiple));
        let mut content = Extent::of(input);
        if self.fixed.is_some() && self.options.letterbox {
            let scale = (input[0] as f64 / size[0]).min(input[1] as f64 / size[1]);
            let [width, height] = size.map(|side| (side * scale).round().max(1.0) as f32);
            let (x, y) = (((content.width - width) / 2.0).floor(), ((content.height - height) / 2.0).floor());
            content = Extent { x, y, width, height };
        }
        Placement { input, content }
    }

    /// `image` has the size of the content.
    pub fn inputs(&self, image: &Colour, placement: Placement) -> Vec<(NodeId, Value)> {
        let OnnxOptions { mean, std, .. } = self.options;
        let pixels = if self.takes_bytes {
            let (shape, values) =
                self.pack(image, placement, mean.map(|mean| (255.0 * mean) as u8), |_, byte| byte);
            Value::from_shape(shape, values).ok()
        } else {
            let gain = std.map(|std| (255.0 * std).recip() as f32);
            let shift = [0, 1, 2].map(|c| (mean[c] / std[c]) as f32);
            let (shape, values) =
                self.pack(image, placement, [0.0; 3], |c, byte| f32::from(byte) * gain[c] - shift[c]);
            Value::from_shape(shape, values).ok()
        };
        self.constants.iter().cloned().chain(pixels.map(|pixels| (self.image, pixels))).collect()
    }

    /// The tensor's shape and values; `bars` fills each channel outside the content.
    fn pack<T: Copy>(
        &self,
        image: &Colour,
        Placement { input: [width, height], content }: Placement,
        bars: [T; 3],
        value: impl Fn(usize, u8) -> T,
    ) -> (Vec<usize>, Vec<T>) {
        let mut planes = bars.map(|bar| vec![bar; width * height]);
        for (channel, plane) in planes.iter_mut().enumerate() {
            let source = &image.planes[if self.options.bgr { 2 - channel } else { channel }];
            for (row, line) in
                source.chunks_exact(image.size[0]).zip(plane.chunks_exact_mut(width).skip(content.y as usize))
            {
                line[content.x as usize..]
                    .iter_mut()
                    .zip(row)
                    .for_each(|(to, &from)| *to = value(channel, from));
            }
        }
        let (shape, values) = match self.options.layout {
            Layout::Nchw => ([1, 3, height, width], planes.concat()),
            Layout::Nhwc => {
                ([1, height, width, 3], (0..3 * width * height).map(|at| planes[at % 3][at / 3]).collect())
            }
        };
        (shape[usize::from(!self.has_batch)..].to_vec(), values)
    }
}

fn data_type(model: &Model, node: NodeId) -> DataType {
    match model.node_info(node).and_then(|info| info.dtype()) {
        Some(ValueType::Tensor(kind)) => kind,
        _ => DataType::Float,
    }
}

fn tensor(constant: &Constant, kind: DataType) -> Value {
    let (shape, values) = match constant {
        Constant::One(value) => (Vec::new(), std::slice::from_ref(value)),
        Constant::Many(values) => (vec![values.len()], &values[..]),
    };
    let value = match kind {
        DataType::Int32 => Value::from_shape(shape, values.iter().map(|&value| value as i32).collect()).ok(),
        _ => Value::from_shape(shape, values.iter().map(|&value| value as f32).collect()).ok(),
    };
    value.expect("the shape is that of the values")
}
