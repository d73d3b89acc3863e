//! The last stage of a ResNet, while it is trained. Its batch norms are folded in, and so stay as they are.

use hz_rerank::toolbox::head::{BACKBONE, Block, Parameters, Start, Step, Tensor};
use ndarray::{Array3, Axis};

use crate::store::Store;
use crate::tracked::Tracked;

pub struct Stage(Vec<Block>);

impl Stage {
    /// Puts the blocks' weights in the store, unless it has them.
    pub fn new(blocks: Vec<Block>, store: &Store) -> Self {
        for Step { name, convolution, .. } in
            blocks.iter().flat_map(|block| block.shortcut.iter().chain(&block.steps))
        {
            let kernel = convolution.kernel.view().permuted_axes([2, 3, 1, 0]);
            let outputs = convolution.bias.len();
            let kernel = kernel.to_shape((1, kernel.len() / outputs, outputs)).expect("the size is the same");
            for (part, values) in [
                ("weight", kernel.view()),
                ("bias", convolution.bias.view().insert_axis(Axis(0)).insert_axis(Axis(0))),
            ] {
                let name = format!("{BACKBONE}{name}.{part}");
                store.set(&name, store.peek(&name).unwrap_or_else(|| Tracked::new(&values)));
            }
        }
        Self(blocks)
    }

    /// Maps are rows × columns × channels.
    pub fn run(&self, own: &impl Parameters<Tracked>, before: &Array3<f32>) -> hz_rerank::Result<Tracked> {
        self.0.iter().try_fold(Tracked::new(before), |input, Block { shortcut, steps }| {
            let first = convolve(own, &input, &steps[0])?;
            let branch = steps[1..].iter().try_fold(first, |map, step| convolve(own, &map.relu(), step))?;
            Ok((branch + shortcut.as_ref().map_or(Ok(input.clone()), |step| convolve(own, &input, step))?)
                .relu())
        })
    }
}

/// As a product of each window with the weights, whose gradient candle finds far faster than a convolution's.
fn convolve(
    own: &impl Parameters<Tracked>,
    map: &Tracked,
    Step { name, convolution, stride }: &Step,
) -> hz_rerank::Result<Tracked> {
    let [rows, columns, channels] = map.dims();
    let (outputs, _, side, _) = convolution.kernel.dim();
    let stride = *stride as usize;
    let [height, width] = [rows, columns].map(|length| length.div_ceil(stride));
    let mut cells = map.reshape([1, rows * columns, channels]);
    if side > 1 || stride > 1 {
        // The cell after the last is the padding.
        let source = |(y, x, down, across): (usize, usize, usize, usize)| {
            let [y, x] = [y * stride + down, x * stride + across].map(|at| at.wrapping_sub(side / 2));
            if y < rows && x < columns { y * columns + x } else { rows * columns }
        };
        let sources: Vec<_> = ndarray::indices((height, width, side, side)).into_iter().map(source).collect();
        cells = Tracked::join(&[cells, map.table(1, channels, |_, _| 0.0)], 1).rows(&sources);
    }
    let get = |part: &str, rows| own.get(&format!("{BACKBONE}{name}.{part}"), rows, outputs, Start::Random);
    Ok(cells.reshape([height, width, side * side * channels]).dot(&get("weight", side * side * channels)?)
        + get("bias", 1)?)
}
