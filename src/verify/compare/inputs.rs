//! The decision's inputs for each patch. Most lie from 0 to 1, and none is a hue as such.

use super::measures::{centrality, length, squash};
use super::network::{Block, Input, PATCH_INPUTS};
use super::overlap::Grid;
use super::patches::{Compared, LANES, Lanes};
use super::survey::Survey;
use crate::simd::dispatch;

/// A squared chromaticity that is too faint to have a hue.
const GREY_SQUARE: f32 = 0.003;

/// What lies around 16 patches, and where they are.
#[derive(Default)]
struct Context {
    /// 1 in each lane that has a patch.
    present: Lanes,
    /// The x and y in the fixed picture and in the moving one.
    centres: [[Lanes; 2]; 2],
    /// Sums over the neighbouring patches: of 1, of the gradients' correlation, and of the colour's difference.
    neighbours: [Lanes; 3],
    /// The densities of inliers, guided matches, repeats, and the reference's and the scene's features.
    densities: [Lanes; 5],
}

/// Appends the inputs of a grid's patches. `level` says which grid it is.
pub(super) fn append(survey: &Survey, grid: &Grid, level: Input, blocks: &mut Vec<Block>) {
    let (cpu, first) = (survey.alignment.putative.cpu, blocks.len());
    blocks.resize(first + grid.compared.len(), [[0.0; LANES]; PATCH_INPUTS]);
    let blocks = &mut blocks[first..];
    let features = survey
        .roles
        .map(|picture| if matches!(level, Input::IsFine) { survey.features(picture) } else { Vec::new() });
    let [inliers, guided, repeats] = &survey.matched;
    // The last three channels are filled below.
    let mut nodes = grid.counts(cpu, [inliers, guided, repeats, &features[0], &features[1], &[], &[], &[]]);
    dispatch!(cpu, _ => {
        for ((block, compared), patches) in blocks.iter_mut().zip(&grid.compared).zip(grid.patches.chunks(LANES)) {
            appearance(survey, compared, block);
            for (lane, patch) in patches.iter().enumerate() {
                let input = |input: Input| block[input as usize][lane];
                nodes[patch.node][5..].copy_from_slice(&[1.0, input(Input::GradientCorrelation), input(Input::ColourDifference)]);
            }
        }
        for (block, patches) in blocks.iter_mut().zip(grid.patches.chunks(LANES)) {
            let mut context = Context::default();
            for (lane, patch) in patches.iter().enumerate() {
                let around = grid.around(&nodes, patch.node);
                context.present[lane] = 1.0;
                for (lanes, values) in [(&mut context.densities[..], &around[..5]), (&mut context.neighbours, &around[5..])] {
                    lanes.iter_mut().zip(values).for_each(|(lanes, &value)| lanes[lane] = value);
                }
                let centres = context.centres.as_flattened_mut().iter_mut().zip(patch.centres.as_flattened());
                centres.for_each(|(lanes, &value)| lanes[lane] = value);
            }
            block[level as usize] = context.present;
            surroundings(survey, &context, block);
        }
    });
}

/// The inputs that follow from where 16 patches lie.
#[inline(always)]
fn surroundings(survey: &Survey, context: &Context, block: &mut Block) {
    let overlap = *survey.overlap;
    let ellipse = survey.ellipses[overlap.fixed_side];
    let [(reference, reference_size), (scene, scene_size)] =
        survey.roles.map(|picture| (context.centres[picture], overlap.size(picture)));
    let ([count, agreement, colour], [inliers, guided, repeats, ours, theirs]) =
        (&context.neighbours, &context.densities);
    for lane in 0..LANES {
        let mut set = |input: Input, value: f32| block[input as usize][lane] = value;
        let at = |[x, y]: &[Lanes; 2]| [x[lane], y[lane]];
        set(Input::NearbyAgreement, agreement[lane] / (count[lane] + f32::EPSILON));
        set(Input::NearbyColourDifference, colour[lane] / (count[lane] + f32::EPSILON));
        set(Input::Inliers, squash(inliers[lane], 0.3));
        set(Input::Guided, squash(guided[lane], 0.3));
        set(Input::Repeats, squash(repeats[lane], 0.6));
        set(Input::ReferenceFeatures, squash(ours[lane], 2.0));
        set(Input::SceneFeatures, squash(theirs[lane], 2.0));
        set(Input::Nearness, ellipse.nearness(overlap.in_view(0, at(&context.centres[0]))));
        set(Input::ReferenceCentrality, centrality(at(&reference), reference_size));
        set(Input::SceneCentrality, centrality(at(&scene), scene_size));
    }
}

/// The inputs that follow from the pixels of 16 patches.
#[inline(always)]
fn appearance(survey: &Survey, compared: &Compared, block: &mut Block) {
    let [(a, light_a), (b, light_b)] =
        survey.roles.map(|picture| (&compared.looks[picture], survey.lights[picture]));
    let in_colour = survey.in_colour();
    // Each picture's white balance is moved halfway to the other's.
    let cast = [0, 1].map(|plane| (light_a.chroma[plane] - light_b.chroma[plane]) / 2.0);
    for lane in 0..LANES {
        let mut set = |input: Input, value: f32| block[input as usize][lane] = value;
        set(Input::Correlation, compared.correlation[0][lane]);
        set(Input::NearCorrelation, compared.correlation[1][lane]);
        set(Input::BestCorrelation, compared.correlation[2][lane]);
        set(Input::Anticorrelation, compared.anticorrelation[lane]);
        set(Input::GradientCorrelation, compared.gradient_correlation[lane]);
        set(Input::WorstQuarter, squash(compared.worst_quarter[lane], 0.5));
        set(Input::Shift, compared.shift[lane] / 8.0);
        set(Input::ReferenceTexture, squash(a.deviation[lane], 10.0));
        set(Input::SceneTexture, squash(b.deviation[lane], 10.0));
        let textures =
            [(a.deviation[lane] + 1.0) / light_a.texture, (b.deviation[lane] + 1.0) / light_b.texture];
        set(Input::TextureDifference, (textures[0] - textures[1]) / (textures[0] + textures[1] + 0.2));
        let brightness = (a.mean[lane] - light_a.mean) / light_a.deviation
            - (b.mean[lane] - light_b.mean) / light_b.deviation;
        set(Input::BrightnessDifference, squash(brightness.abs(), 0.7));
        set(Input::Darkness, 1.0 - squash(a.mean[lane].min(b.mean[lane]), 60.0));
        set(Input::Transparency, a.transparency[lane].max(b.transparency[lane]));

        let (mut total, mut worst, mut raw, mut product, mut squares) = (0.0, 0.0f32, 0.0, 0.0, [0.0; 2]);
        for quarter in 0..4 {
            let ours = [a.chroma[0][quarter][lane] - cast[0], a.chroma[1][quarter][lane] - cast[1]];
            let theirs = [b.chroma[0][quarter][lane] + cast[0], b.chroma[1][quarter][lane] + cast[1]];
            let difference = [ours[0] - theirs[0], ours[1] - theirs[1]];
            total += length(difference) / 4.0;
            worst = worst.max(length(difference));
            raw += length([difference[0] + 2.0 * cast[0], difference[1] + 2.0 * cast[1]]) / 4.0;
            product += (ours[0] * theirs[0] + ours[1] * theirs[1]) / 4.0;
            squares[0] += (ours[0] * ours[0] + ours[1] * ours[1]) / 4.0;
            squares[1] += (theirs[0] * theirs[0] + theirs[1] * theirs[1]) / 4.0;
        }
        set(Input::ColourDifference, in_colour * squash(total, 0.1));
        set(Input::WorstColourDifference, in_colour * squash(worst, 0.15));
        set(Input::UnbalancedColourDifference, in_colour * squash(raw, 0.15));
        set(
            Input::HueDifference,
            in_colour
                * (1.0
                    - (product + GREY_SQUARE)
                        / ((squares[0] + GREY_SQUARE) * (squares[1] + GREY_SQUARE)).sqrt()),
        );
        set(Input::ReferenceSaturation, in_colour * squash(squares[0].sqrt(), 0.15));
        set(Input::SceneSaturation, in_colour * squash(squares[1].sqrt(), 0.15));
    }
}
