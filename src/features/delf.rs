//! DELF's and DELG's files: protocol buffers with no header.

use prost::Message;

use super::{Arrays, Descriptors, Family, Features, Floats, Space, check_count};
use crate::error::{Error, Result, ensure, error};
use crate::image::Extent;

/// The key of field 1 with a length, which begins each feature of a file.
const FEATURE_KEY: u8 = 0x0A;

#[derive(Message)]
struct DelfFeature {
    #[prost(message, optional, tag = "1")]
    descriptor: Option<Datum>,
    #[prost(float, optional, tag = "2")]
    x: Option<f32>,
    #[prost(float, optional, tag = "3")]
    y: Option<f32>,
    #[prost(float, optional, tag = "4")]
    scale: Option<f32>,
    #[prost(float, optional, tag = "5")]
    orientation: Option<f32>,
    #[prost(float, optional, tag = "6")]
    strength: Option<f32>,
    /// Ours, on the first feature alone: a [`Source`]. DELF's readers pass over it.
    #[prost(bytes = "vec", optional, tag = "1000")]
    source: Option<Vec<u8>>,
}

/// What features made here need in order to be judged, when they are read again, as they were before.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
struct Source {
    space: Space,
    extent: Extent,
}

#[derive(Message)]
struct Datum {
    #[prost(message, optional, tag = "1")]
    shape: Option<Shape>,
    #[prost(message, optional, tag = "2")]
    floats: Option<FloatList>,
}

#[derive(Message)]
struct Shape {
    #[prost(int64, repeated, tag = "1")]
    sides: Vec<i64>,
}

#[derive(Message)]
struct FloatList {
    #[prost(float, repeated, tag = "1")]
    values: Vec<f32>,
}

impl Datum {
    fn of(values: &[f32]) -> Self {
        Self {
            shape: Some(Shape { sides: vec![values.len() as i64] }),
            floats: Some(FloatList { values: values.to_vec() }),
        }
    }

    /// `None` unless the datum holds as many floats as its shape says.
    fn into_floats(self) -> Option<Vec<f32>> {
        let values = self.floats?.values;
        let size = self.shape?.sides.into_iter().try_fold(1i64, i64::checked_mul)?;
        (size == values.len() as i64).then_some(values)
    }
}

impl Features {
    /// From the bytes of a `.delf` or `.delg_local` file, and those of a `.delg_global` file or none.
    pub fn from_delf(local: &[u8], global: &[u8]) -> Result<Self> {
        let _claim = crate::runtime::memory::claim(4 * (local.len() + global.len()), "the features")?;
        let mut features = read_features(local)?;
        let mut points = Vec::with_capacity(features.len());
        let mut values = Vec::new();
        let mut dimensions = None;
        for (index, feature) in features.iter_mut().enumerate() {
            let row = feature.descriptor.take().and_then(Datum::into_floats);
            let (Some(row), Some(x), Some(y)) = (row, feature.x, feature.y) else {
                return Err(corrupt(format_args!(
                    "feature {index} lacks its place or a whole float descriptor"
                )));
            };
            let length = row.len();
            let first = *dimensions.get_or_insert(row.len());
            ensure!(
                length == first,
                Format,
                "DELF feature {index} has {length} dimensions, and the first has {first}"
            );
            points.push([x, y]);
            values.extend(row);
        }
        // DELF writes zeros for what it did not measure.
        let column = |field: fn(&DelfFeature) -> Option<f32>| {
            let values: Vec<_> = features.iter().map(|feature| field(feature).unwrap_or_default()).collect();
            values.iter().any(|&value| value != 0.0).then_some(values)
        };
        let scales = column(|f| f.scale);
        let angles = column(|f| f.orientation);
        let strengths = column(|f| f.strength);
        let read = Self::from_arrays(&Arrays {
            points: &points,
            descriptors: Descriptors::Float { values: &values, dimensions: dimensions.unwrap_or_default() },
            scales: scales.as_deref(),
            angles: angles.as_deref(),
            strengths: strengths.as_deref(),
            global: &read_global(global)?,
            size: None,
        })?;
        let source =
            features.first().and_then(|first| bytemuck::try_pod_read_unaligned(first.source.as_ref()?).ok());
        Ok(match source {
            Some(Source { space, extent }) => Self { network: Some(space), extent, ..read },
            None => read,
        })
    }

    /// The bytes of a local file, and those of a global one if there is a global descriptor.
    pub fn to_delf(&self) -> Result<(Vec<u8>, Option<Vec<u8>>)> {
        let Family::Float(Floats { values, .. }) = &self.family else {
            return Err(error!(
                Incompatible,
                "a DELF file holds float descriptors, as profile delg makes them, not {}",
                self.kind()
            ));
        };
        crate::error::ensure!(
            self.encoded.is_none(),
            Incompatible,
            "a DELF file cannot hold a summary; extract without that codebook"
        );
        let mut local = Vec::new();
        for (index, (keypoint, row)) in
            self.keypoints.iter().zip(values.chunks(self.codes.dimensions())).enumerate()
        {
            let feature = DelfFeature {
                descriptor: Some(Datum::of(row)),
                x: Some(keypoint.x),
                y: Some(keypoint.y),
                scale: Some(keypoint.scale),
                orientation: Some(keypoint.angle),
                strength: Some(self.strengths.get(index).copied().unwrap_or_default()),
                source: self
                    .network
                    .filter(|_| index == 0)
                    .map(|space| bytemuck::bytes_of(&Source { space, extent: self.extent }).to_vec()),
            };
            local.push(FEATURE_KEY);
            local.extend(feature.encode_length_delimited_to_vec());
        }
        Ok((local, (!self.global.is_empty()).then(|| Datum::of(&self.global).encode_to_vec())))
    }
}

/// One feature at a time, so that a file of too many is refused before they fill the memory.
fn read_features(mut bytes: &[u8]) -> Result<Vec<DelfFeature>> {
    let mut features = Vec::new();
    while let Some(&key) = bytes.split_off_first() {
        ensure!(key == FEATURE_KEY, Format, "not a file of DELF features");
        check_count(features.len() + 1)?;
        features.push(DelfFeature::decode_length_delimited(&mut bytes).map_err(corrupt)?);
    }
    Ok(features)
}

fn read_global(bytes: &[u8]) -> Result<Vec<f32>> {
    if bytes.is_empty() {
        return Ok(Vec::new());
    }
    read_datum(bytes).map_err(|error| error.about("the global descriptor"))
}

/// The floats of a `.datum` file, by rows.
pub(crate) fn read_datum(bytes: &[u8]) -> Result<Vec<f32>> {
    let floats = Datum::decode(bytes).ok().and_then(Datum::into_floats);
    floats.ok_or_else(|| error!(Format, "truncated, or not a DELF datum of floats"))
}

fn corrupt(cause: impl std::fmt::Display) -> Error {
    error!(Format, "the DELF file is corrupt or truncated: {cause}")
}
