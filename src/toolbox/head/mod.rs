//! A head that was trained on a gallery's labels, and its file; `docs/formats.md` gives the layout.

mod forward;
mod tensor;
mod usage;

use std::collections::{BTreeMap, HashMap};

use ndarray::{Array1, Array3, ArrayD, ArrayView3, Axis, Ix3};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

pub use forward::{Architecture, Embedded, HeadKind, Parameters, Pooled, Start, WORDS};
pub use tensor::{Plain, Tensor};

pub(crate) use usage::{HeadEncoder, HeadVerifier};

use crate::error::{Result, ensure, error};
use crate::extract::dense::Attention;
#[cfg(feature = "network")]
pub use crate::extract::network::resnet::{Block, Step};
pub use crate::extract::weights::Convolution;
use crate::extract::weights::Weights;
use crate::index::Pca;

const VERSION: u32 = 1;
const KEY: &str = "hz-rerank head";
/// Before the names of the backbone's convolutions that were trained.
pub const BACKBONE: &str = "backbone.";

/// All of a head but its weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    /// The hash of the backbone's weights. TOML has no integers so large, so the file has it in hexadecimal.
    #[serde(serialize_with = "write_hex", deserialize_with = "read_hex")]
    pub backbone: u64,
    /// A pair is verified only from this cosine on.
    #[serde(rename = "line")]
    pub threshold: f32,
    pub architecture: Architecture,
    /// The keys of the configuration that it brings with it.
    pub config: toml::Table,
}

fn write_hex<S: serde::Serializer>(hash: &u64, out: S) -> Result<S::Ok, S::Error> {
    out.collect_str(&format_args!("{hash:016x}"))
}

fn read_hex<'de, D: serde::Deserializer<'de>>(text: D) -> Result<u64, D::Error> {
    u64::from_str_radix(&String::deserialize(text)?, 16).map_err(serde::de::Error::custom)
}

pub type Tensors = BTreeMap<String, ArrayD<f32>>;

/// A safetensors file with one text beside the tensors.
pub fn write_tensors(tensors: &Tensors, key: &str, text: String) -> Result<Vec<u8>> {
    let packed: Vec<_> = tensors.iter().map(|(name, values)| (name, values.as_standard_layout())).collect();
    let views = packed.iter().map(|(name, values)| {
        Ok((
            name,
            TensorView::new(
                Dtype::F32,
                values.shape().to_vec(),
                bytemuck::cast_slice(values.as_slice().unwrap_or_default()),
            )?,
        ))
    });
    let file = views
        .collect::<Result<Vec<_>, _>>()
        .and_then(|views| safetensors::serialize(views, Some(HashMap::from([(key.into(), text)]))));
    file.map_err(|cause| error!(Internal, "cannot write the tensors: {cause}"))
}

/// That text, if the bytes are such a file.
pub fn text_of(bytes: &[u8], key: &str) -> Option<String> {
    SafeTensors::read_metadata(bytes).ok()?.1.metadata().as_ref()?.get(key).cloned()
}

pub fn read_tensors(bytes: &[u8]) -> Result<Tensors> {
    let weights = Weights::new(bytes)?;
    weights.names().into_iter().map(|name| weights.get(&name).map(|values| (name, values))).collect()
}

/// A file's own hash cannot be inside it, so this one is of its values.
fn checksum(description: &toml::Table, tensors: &Tensors) -> u64 {
    tensors.iter().fold(XxHash3_64::oneshot(description.to_string().as_bytes()), |hash, (name, values)| {
        let hash = XxHash3_64::oneshot_with_seed(hash, name.as_bytes());
        XxHash3_64::oneshot_with_seed(
            hash,
            bytemuck::cast_slice(values.as_standard_layout().as_slice().unwrap_or_default()),
        )
    })
}

fn corrupt(cause: toml::de::Error) -> crate::Error {
    error!(Format, "the head is corrupt: {}", cause.message())
}

pub struct Head {
    pub description: Description,
    tensors: Tensors,
    pub(crate) hash: u64,
}

impl Head {
    pub fn file_of(description: &Description, tensors: &Tensors) -> Result<Vec<u8>> {
        let mut table = toml::Table::try_from(description).map_err(|cause| error!(Internal, "{cause}"))?;
        let hash = format!("{:016x}", checksum(&table, tensors));
        table.extend([("checksum".into(), hash.into()), ("version".into(), VERSION.into())]);
        write_tensors(tensors, KEY, table.to_string())
    }

    pub fn is_file(bytes: &[u8]) -> bool {
        text_of(bytes, KEY).is_some()
    }

    /// The keys of the configuration that a file brings, without reading its tensors.
    pub(crate) fn brought_by(bytes: &[u8]) -> Result<toml::Table> {
        let mut table = Self::metadata(bytes)?;
        table.remove("checksum");
        Ok(table.try_into::<Description>().map_err(corrupt)?.config)
    }

    fn metadata(bytes: &[u8]) -> Result<toml::Table> {
        let text = text_of(bytes, KEY)
            .ok_or_else(|| error!(Format, "not a head that `hz train` wrote, or a truncated one"))?;
        let mut table: toml::Table = text.parse().map_err(corrupt)?;
        let version = table.remove("version").and_then(|version| version.as_integer()).unwrap_or_default();
        ensure!(
            version <= VERSION.into(),
            Format,
            "the head has version {version}, newer than this library's {VERSION}"
        );
        Ok(table)
    }

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let mut table = Self::metadata(bytes)?;
        let stored = table.remove("checksum");
        let tensors = read_tensors(bytes)?;
        let hash = checksum(&table, &tensors);
        ensure!(
            stored == Some(format!("{hash:016x}").into()),
            Format,
            "the head is corrupt: its checksum is wrong"
        );
        let description: Description = table.try_into().map_err(corrupt)?;
        description.architecture.check().map(|()| Self { description, tensors, hash })
    }

    pub fn tiles(&self, map: ArrayView3<f32>) -> Plain {
        self.description.architecture.tiles(&Plain::from(map.to_owned()))
    }

    /// What it pools of one image's tiles, and their embedding, of length 1.
    pub fn apply(&self, tiles: &Plain) -> Result<(Pooled<Plain>, Array1<f32>)> {
        let architecture = self.description.architecture;
        let pooled = architecture.pool(self, tiles, None)?;
        let embedding = architecture.embed(self, &pooled.branches)?.features.unit();
        Ok((pooled, embedding.0.into_iter().collect()))
    }

    fn matrix(&self, name: &str) -> Result<Array3<f32>> {
        let found =
            self.tensors.get(name).and_then(|values| values.clone().into_dimensionality::<Ix3>().ok());
        found
            .filter(|values| values.dim().0 == 1)
            .ok_or_else(|| error!(Format, "the head has no matrix {name}"))
    }

    /// What a head of the kind `delf` has for local features.
    pub(crate) fn local(&self) -> Result<Option<(Attention, Pca)>> {
        if self.description.architecture.kind != HeadKind::Delf {
            return Ok(None);
        }
        let transposed =
            |name: &str| self.matrix(name).map(|values| values.remove_axis(Axis(0)).reversed_axes());
        let vector = |name: &str| self.matrix(name).map(Array1::from_iter);
        let layer = |name: &str| -> Result<_> {
            Ok(Convolution {
                kernel: transposed(name)?.insert_axis(Axis(2)).insert_axis(Axis(3)),
                bias: vector(&format!("{name}.bias"))?,
            })
        };
        Ok(Some((
            Attention::new(layer("hidden")?, layer("score")?)?,
            Pca::new(vector("reduce.mean")?, transposed("reduce")?)?,
        )))
    }
}

impl Parameters<Plain> for Head {
    fn get(&self, name: &str, rows: usize, columns: usize, _: Start) -> Result<Plain> {
        let matrix = self.matrix(name)?;
        ensure!(
            matrix.dim() == (1, rows, columns),
            Incompatible,
            "the head was trained on maps of other channels: its {name} is not {rows} × {columns}"
        );
        Ok(matrix.into())
    }
}
