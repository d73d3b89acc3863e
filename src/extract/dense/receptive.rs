//! What part of the image each cell of a feature map sees (Araujo, Norris and Sim, 2019).

use serde::Serialize;

use crate::error::{Result, ensure, error};

/// A convolution or pooling, along one axis.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Layer {
    /// The side of its window, in cells.
    pub kernel: u32,
    /// The step of its window.
    pub stride: u32,
    /// The cells added at each edge.
    pub padding: u32,
}

/// Cell j sees `size` pixels from `stride` · j − `padding` on.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
pub struct ReceptiveField {
    /// The side of what one cell sees, in pixels.
    pub size: u32,
    /// The pixels from one cell to the next.
    pub stride: u32,
    /// How far before the image the first cell's view begins.
    pub padding: u32,
    /// The number of cells, if the input's width was given.
    pub output_width: Option<u32>,
}

impl ReceptiveField {
    /// Of layers from first to last. With the input's width, it also has the map's.
    pub fn of(layers: &[Layer], input_width: Option<u32>) -> Result<Self> {
        let input = Self { size: 1, stride: 1, padding: 0, output_width: input_width };
        let add = |field: Self, (index, &layer)| {
            field.then(layer).map_err(|error| error.about(format_args!("layers[{index}]")))
        };
        layers.iter().enumerate().try_fold(input, add)
    }

    /// The box (x₁, y₁, x₂, y₂) of each cell of a map, row by row: its first and last pixels.
    pub fn boxes(self, rows: usize, columns: usize) -> impl Iterator<Item = [f32; 4]> {
        let [size, stride, padding] = [self.size, self.stride, self.padding].map(f64::from);
        (0..rows * columns).map(move |cell| {
            let [x, y] = [cell % columns, cell / columns].map(|index| stride * index as f64 - padding);
            [x, y, x + size - 1.0, y + size - 1.0].map(|value| value as f32)
        })
    }

    /// Refuses a map that this field cannot have made of the input, as its keypoints would be misplaced.
    /// Frameworks round in their own ways, so a cell more or less passes.
    pub(super) fn check_fits(self, input: [usize; 2], cells: [usize; 2]) -> Result<()> {
        let Self { size, stride, padding, .. } = self;
        let expected = input
            .map(|side| (side + 2 * padding as usize).saturating_sub(size as usize) / stride as usize + 1);
        ensure!(
            expected[0].abs_diff(cells[0]) <= 1 && expected[1].abs_diff(cells[1]) <= 1,
            Argument,
            "the map is {cells:?} cells wide and high, but a receptive field of [{size}, {stride}, {padding}] makes \
             {expected:?} of {input:?} pixels; set dense.receptive_field to the network's, and check the layout"
        );
        Ok(())
    }

    fn then(self, layer: Layer) -> Result<Self> {
        let [kernel, stride, padding] = [layer.kernel, layer.stride, layer.padding].map(u64::from);
        ensure!(
            kernel > 0 && stride > 0,
            Argument,
            "kernel and stride are {kernel} and {stride}; neither may be 0"
        );
        let pixels = |value: u64| {
            i32::try_from(value)
                .map(i32::cast_unsigned)
                .map_err(|_| error!(Limit, "{value} pixels is past the limit of {}", i32::MAX))
        };
        let cells = |width: u32| {
            let padded = u64::from(width) + 2 * padding;
            ensure!(
                padded >= kernel,
                Argument,
                "its input is {width} wide, too narrow for a kernel of {kernel}"
            );
            pixels((padded - kernel) / stride + 1)
        };
        let step = u64::from(self.stride);
        Ok(Self {
            size: pixels(u64::from(self.size) + (kernel - 1) * step)?,
            stride: pixels(step * stride)?,
            padding: pixels(u64::from(self.padding) + padding * step)?,
            output_width: self.output_width.map(cells).transpose()?,
        })
    }
}
