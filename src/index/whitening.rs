//! The codebook of a network's descriptors, and its file; `docs/formats.md` gives the layout.

use half::f16;
use ndarray::Array2;

use super::Pca;
use crate::error::Result;
use crate::features::container::{Container, Reader, Writer};

const FILE: Container = Container { name: "PCA codebook", magic: *b"\x89HZPCAS\n", version: 1 };

/// The codebook of a network's descriptors.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Whitening {
    /// Reduces local descriptors.
    pub local: Option<Pca>,
    /// Whitens the global descriptor.
    pub global: Option<Pca>,
    /// The hash of the network that it was learned from, where that is known.
    pub network: Option<u64>,
}

impl Whitening {
    /// Whether `bytes` begin as its file does.
    pub(crate) fn is_file(bytes: &[u8]) -> bool {
        bytes.starts_with(&FILE.magic)
    }

    /// The bytes of a file for [`Config::codebook`](crate::Config::codebook).
    pub fn to_bytes(&self) -> Vec<u8> {
        FILE.seal(|file| {
            file.one(self.network.unwrap_or_default());
            [&self.local, &self.global].into_iter().for_each(|pca| write(file, pca.as_ref()));
        })
    }

    /// Reads such a file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut file = FILE.open(bytes)?;
        let network = Some(file.one()?).filter(|&hash| hash != 0);
        let (local, global) = (read(&mut file)?, read(&mut file)?);
        file.finish().map(|_| Self { local, global, network })
    }
}

/// Weights take half the room where that loses nothing.
pub(crate) fn write(file: &mut Writer, pca: Option<&Pca>) {
    let Some((mean, matrix)) = pca.map(|pca| (pca.mean(), pca.matrix())) else { return file.count(0) };
    let halves = matrix.iter().all(|&weight| f16::from_f32(weight).to_f32() == weight);
    [matrix.nrows(), matrix.ncols(), if halves { 2 } else { 4 }]
        .into_iter()
        .for_each(|count| file.count(count));
    mean.iter().for_each(|&value| file.one(value));
    matrix.iter().for_each(|&weight| if halves { file.one(f16::from_f32(weight)) } else { file.one(weight) });
}

pub(crate) fn read(file: &mut Reader) -> Result<Option<Pca>> {
    let outputs @ 1.. = file.count()? else { return Ok(None) };
    let (inputs, weight_bytes) = (file.count()?, file.count()?);
    let mean = file.many::<f32>(inputs)?;
    let count = outputs.saturating_mul(inputs);
    let weights = match weight_bytes {
        2 => file.many(count)?.into_iter().map(f16::to_f32_const).collect(),
        _ => file.many(count)?,
    };
    let matrix = Array2::from_shape_vec((outputs, inputs), weights).map_err(|cause| file.corrupt(cause))?;
    Pca::new(mean.into(), matrix).map(Some).map_err(|cause| file.corrupt(cause))
}
