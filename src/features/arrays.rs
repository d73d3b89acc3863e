//! Features made from a caller's own arrays.

use super::{
    Family, Features, Floats, Keypoint, MAX_DIMENSIONS, MAX_GLOBAL_DIMENSIONS, check_count, check_finite,
};
use crate::error::{Result, ensure};
use crate::image::Extent;
use crate::runtime::memory;
use crate::simd::Codes;

/// No image is this large, and squares of larger coordinates lose their precision.
const MAX_COORDINATE: f32 = 1e9;

/// One row for each point.
#[derive(Clone, Copy, Debug)]
pub enum Descriptors<'a> {
    /// Compared by direction, so that their lengths do not matter, except under the DELF rule.
    Float {
        /// Row after row.
        values: &'a [f32],
        /// The length of a row.
        dimensions: usize,
    },
    /// Compared by Hamming distance.
    Binary {
        /// Row after row.
        bytes: &'a [u8],
        /// The length of a row.
        row_bytes: usize,
    },
}

/// A caller's own features. Each slice but `global` has an element or a row for each point.
#[derive(Clone, Copy, Debug)]
pub struct Arrays<'a> {
    /// x and y, in pixels.
    pub points: &'a [[f32; 2]],
    /// What the points are matched by.
    pub descriptors: Descriptors<'a>,
    /// Any measure that is proportional to a feature's size in pixels.
    pub scales: Option<&'a [f32]>,
    /// Radians from the x axis towards the y axis.
    pub angles: Option<&'a [f32]>,
    /// Each feature's response or attention. It is kept with the features and does not affect matching.
    pub strengths: Option<&'a [f32]>,
    /// The global descriptor; empty for none.
    pub global: &'a [f32],
    /// The image's width and height; without them, it is taken to end where the points do.
    pub size: Option<[u32; 2]>,
}

impl Arrays<'_> {
    /// Refuses sizes past the limits, so that a caller can ask before it reads the arrays.
    pub(crate) fn check_limits(count: usize, dimensions: usize, global: usize) -> Result<()> {
        check_count(count)?;
        ensure!(
            dimensions <= MAX_DIMENSIONS,
            Limit,
            "descriptors of {dimensions} dimensions are past the limit of {MAX_DIMENSIONS}"
        );
        ensure!(
            global <= MAX_GLOBAL_DIMENSIONS,
            Limit,
            "a global descriptor of {global} dimensions is past the limit of {MAX_GLOBAL_DIMENSIONS}"
        );
        Ok(())
    }

    fn keypoints(&self) -> Result<Vec<Keypoint>> {
        let count = self.points.len();
        for (name, values) in
            [("scales", self.scales), ("angles", self.angles), ("strengths", self.strengths)]
        {
            let given = values.map_or(count, <[f32]>::len);
            ensure!(given == count, Argument, "{count} points have {given} {name}");
        }
        let at = |values: Option<&[f32]>, index: usize| values.map_or(0.0, |values| values[index]);
        let keypoint = |(i, &[x, y]): (usize, &[f32; 2])| Keypoint {
            x,
            y,
            scale: at(self.scales, i),
            angle: at(self.angles, i),
        };
        Ok(self.points.iter().enumerate().map(keypoint).collect())
    }

    fn extent(&self) -> Extent {
        let mut low = [0.0f32; 2];
        let mut high = self.size.unwrap_or_default().map(|side| side as f32);
        for point in self.points {
            for axis in 0..2 {
                low[axis] = low[axis].min(point[axis] + 0.5);
                high[axis] = high[axis].max(point[axis] + 0.5);
            }
        }
        Extent { x: low[0], y: low[1], width: high[0] - low[0], height: high[1] - low[1] }
    }
}

impl Features {
    /// Checks and copies a caller's own features.
    pub fn from_arrays(arrays: &Arrays) -> Result<Self> {
        let count = arrays.points.len();
        let (dimensions, given) = match arrays.descriptors {
            Descriptors::Float { values, dimensions } => (dimensions, values.len()),
            Descriptors::Binary { bytes, row_bytes } => {
                (row_bytes.saturating_mul(8), bytes.len().saturating_mul(8))
            }
        };
        Arrays::check_limits(count, dimensions, arrays.global.len())?;
        ensure!(dimensions > 0 || count == 0, Argument, "descriptors have a length of 0");
        ensure!(
            given == count * dimensions,
            Argument,
            "descriptors do not hold one row for each of {count} points"
        );
        check_finite("global", arrays.global, 1)?;
        let _claim =
            memory::claim(count * (5 * dimensions + 32) + size_of_val(arrays.global), "the features")?;
        let dimensions = dimensions.max(8 * usize::from(dimensions == 0));
        let (family, codes) = match arrays.descriptors {
            Descriptors::Float { values, .. } => {
                Floats::coded(values, dimensions).map(|(floats, codes)| (Family::Float(floats), codes))?
            }
            Descriptors::Binary { bytes, .. } => {
                (Family::Binary(bytes.to_vec()), binary_codes(bytes, dimensions))
            }
        };
        let features = Self {
            extent: arrays.extent(),
            keypoints: arrays.keypoints()?,
            has_scales: arrays.scales.is_some(),
            has_angles: arrays.angles.is_some(),
            strengths: arrays.strengths.unwrap_or_default().to_vec(),
            family,
            codes,
            global: arrays.global.to_vec(),
            network: None,
            encoded: None,
            picture: None,
            is_upright: false,
            tokens: None,
            signer: Default::default(),
        };
        features.check_keypoints()?;
        Ok(features)
    }

    pub(super) fn check_keypoints(&self) -> Result<()> {
        for (i, &Keypoint { x, y, scale, angle }) in self.keypoints.iter().enumerate() {
            ensure!(
                x.abs() <= MAX_COORDINATE && y.abs() <= MAX_COORDINATE,
                Argument,
                "points[{i}] is ({x}, {y}); it must be finite and within ±{MAX_COORDINATE}"
            );
            ensure!(
                !self.has_scales || scale > 0.0 && scale.is_finite(),
                Argument,
                "scales[{i}] is {scale}; it must be finite and above 0"
            );
            ensure!(
                angle.abs() <= std::f32::consts::TAU + 1e-3,
                Argument,
                "angles[{i}] is {angle}; angles are radians within ±2π (OpenCV's are degrees)"
            );
        }
        check_finite("strengths", &self.strengths, 1)
    }
}

/// Each bit becomes ±a, which makes the squared distance proportional to the Hamming distance.
fn binary_codes(bytes: &[u8], bits: usize) -> Codes {
    let amplitude = (Codes::UNIT / (bits as f32).sqrt()) as i8;
    let mut codes = Codes::with_capacity(bits, bytes.len() * 8 / bits);
    for row in bytes.chunks_exact(bits / 8) {
        let signed = |bit: usize| if row[bit / 8] >> (bit % 8) & 1 == 1 { amplitude } else { -amplitude };
        codes.push(&(0..bits).map(signed).collect::<Vec<_>>());
    }
    codes
}
