//! A network's output beside built-in features: its global descriptor, and its patch tokens as int8 codes.

use ndarray::{ArrayView2, Axis};

use super::container::{Reader, Writer};
use super::packed::{PLACES, packed_point};
use super::{Arrays, Family, Features};
use crate::error::{Result, ensure};
use crate::simd::Codes;

#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Tokens {
    /// x and y in 65,535ths of the image.
    points: Vec<[u16; 2]>,
    pub codes: Codes,
}

impl Tokens {
    /// Each token loses the image's mean, which holds its light and season, and which would make any two tokens look alike.
    fn of(network: &Features, values: &[f32]) -> Option<Self> {
        let rows = ArrayView2::from_shape((network.len(), network.codes.dimensions()), values).ok()?;
        let mean = rows.mapv(f64::from).mean_axis(Axis(0))?.mapv(|mean| mean as f32);
        let (mut codes, mut code) = (Codes::with_capacity(mean.len(), rows.nrows()), vec![0; mean.len()]);
        for row in rows.outer_iter() {
            let centred = (&row - &mean).to_vec();
            let length = centred.iter().map(|value| value * value).sum::<f32>().sqrt();
            Codes::quantise(&centred, if length.is_normal() { Codes::UNIT / length } else { 0.0 }, &mut code);
            codes.push(&code);
        }
        let points = network.keypoints.iter().map(|keypoint| packed_point(keypoint.point(), network.extent));
        Some(Self { points: points.collect(), codes })
    }

    /// Where a token lies in the image, if that has this width and height.
    #[inline(always)]
    pub fn point(&self, index: usize, size: [f32; 2]) -> [f32; 2] {
        [0, 1].map(|axis| f32::from(self.points[index][axis]) * (size[axis] / PLACES as f32))
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.points) + self.codes.bytes()
    }

    pub(super) fn write(&self, file: &mut Writer) {
        file.count(self.codes.len());
        file.count(self.codes.dimensions());
        file.many(&self.points);
        self.codes.rows().for_each(|code| file.many(code));
    }

    pub(super) fn read(file: &mut Reader) -> Result<Self> {
        let (count, dimensions) = (file.count()?, file.count()?);
        Arrays::check_limits(count, dimensions, 0)?;
        let (points, values) = (file.many(count)?, bytemuck::cast_slice(file.take(count * dimensions)?));
        let codes = (count * dimensions > 0).then(|| Codes::from_rows(dimensions, values)).flatten();
        Ok(Self { points, codes: codes.ok_or_else(|| file.corrupt("a token is out of range"))? })
    }
}

impl Features {
    /// These built-in features with the global descriptor of a network's, and with its float descriptors as patch tokens. Both are
    /// of one image, which may have been resized for the network.
    pub(crate) fn with_network(self, network: &Self) -> Result<Self> {
        ensure!(self.is_builtin(), Argument, "the entry has {}, not built-in features", self.kind());
        let values = if let Family::Float(floats) = &network.family { Some(&floats.values) } else { None };
        let Some(values) = values.filter(|_| network.encoded.is_none()) else {
            return Err(crate::error::error!(
                Argument,
                "the network's features must have float descriptors or none, and no summary"
            ));
        };
        let (global, tokens) = (network.global.clone(), Tokens::of(network, values));
        Ok(Self { global, tokens, network: network.network, encoded: None, ..self })
    }
}
