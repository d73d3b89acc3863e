//! `hz receptive-field`: what each cell of a network's feature map sees.

use anyhow::{Context, Result};
use hz_rerank::{Engine, Layer, ReceptiveField};

use crate::output::Output;

/// Computes the receptive field of a network's feature map from its layers
#[derive(clap::Args)]
#[command(
    after_help = "Example, DELG's ResNet-50:\n  hz receptive-field 7,2,3 3,2,1 3x3,1,1 1,2,0 4x3,1,1 1,2,0 6x3,1,1 1,2,0 --input 321"
)]
pub struct Args {
    /// Each convolution or pooling as KERNEL,STRIDE,PADDING, first to last; 4x3,1,1 is 3,1,1 four times.
    /// Without any, it is the field of the network that the profile configures
    #[arg(value_parser = parse)]
    layers: Vec<(u16, Layer)>,
    /// The image's width, to get the feature map's too
    #[arg(long, value_name = "PIXELS", requires = "layers")]
    input: Option<u32>,
}

fn parse(text: &str) -> Result<(u16, Layer)> {
    let (repeats, layer) = text.split_once('x').unwrap_or(("1", text));
    let numbers: Option<Vec<u32>> = layer.split(',').map(|number| number.trim().parse().ok()).collect();
    let numbers = numbers.and_then(|numbers| numbers.try_into().ok());
    let (repeats, [kernel, stride, padding]) =
        repeats.parse().ok().zip(numbers).context("expected [REPEATSx]KERNEL,STRIDE,PADDING")?;
    Ok((repeats, Layer { kernel, stride, padding }))
}

pub fn run(engine: &Engine, output: Output, args: &Args) -> Result<()> {
    let layers: Vec<_> =
        args.layers.iter().flat_map(|&(repeats, layer)| std::iter::repeat_n(layer, repeats.into())).collect();
    let field @ ReceptiveField { size, stride, padding, output_width } = if args.layers.is_empty() {
        engine.receptive_field()?
    } else {
        ReceptiveField::of(&layers, args.input)?
    };
    let width = output_width.map(|cells| format!(", output width {cells}")).unwrap_or_default();
    output.print(&field, format_args!("size {size}, stride {stride}, padding {padding}{width}"))
}
