//! A head that was trained on a gallery's labels, and its file; `docs/formats.md` gives the layout.

mod forward;
mod tensor;

use std::collections::{BTreeMap, HashMap};

use ndarray::{Array1, Array3, ArrayD, ArrayView3, Axis, Ix3};
use safetensors::{Dtype, SafeTensors, tensor::TensorView};
use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;

pub use forward::{Architecture, Embedded, HeadKind, Parameters, Pooled, Start, WORDS};
pub use tensor::{Plain, Tensor};

use super::dense::Attention;
use super::weights::Weights;
pub use super::weights::{Block, Convolution, Step};
use crate::describe::Pca;
use crate::error::{Result, ensure, error};

const VERSION: u32 = 1;
const KEY: &str = "hz-rerank head";
/// Before the names of the backbone's convolutions that were trained.
pub const BACKBONE: &str = "backbone.";

/// All of a head but its weights.
#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Description {
    /// The hash of the backbone's weights, in hexadecimal.
    pub backbone: String,
    /// A pair is verified only from this cosine on.
    pub line: f32,
    pub architecture: Architecture,
    /// The keys of the configuration that it brings with it.
    pub config: toml::Table,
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

    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let corrupt = |cause: toml::de::Error| error!(Format, "the head is corrupt: {}", cause.message());
        let text = text_of(bytes, KEY)
            .ok_or_else(|| error!(Format, "not a head that `hz train` wrote, or a truncated one"))?;
        let mut table: toml::Table = text.parse().map_err(corrupt)?;
        let version = table.remove("version").and_then(|version| version.as_integer()).unwrap_or_default();
        ensure!(
            version <= VERSION.into(),
            Format,
            "the head has version {version}, newer than this library's {VERSION}"
        );
        let (stored, tensors) = (table.remove("checksum"), read_tensors(bytes)?);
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
        let turned = |name: &str| self.matrix(name).map(|values| values.remove_axis(Axis(0)).reversed_axes());
        let vector = |name: &str| self.matrix(name).map(Array1::from_iter);
        let layer = |name: &str| -> Result<_> {
            Ok(Convolution {
                kernel: turned(name)?.insert_axis(Axis(2)).insert_axis(Axis(3)),
                bias: vector(&format!("{name}.bias"))?,
            })
        };
        Ok(Some((
            Attention::new(layer("hidden")?, layer("score")?)?,
            Pca::new(vector("reduce.mean")?, turned("reduce")?)?,
        )))
    }

    /// One of the backbone's convolutions, as training left it.
    #[cfg(feature = "network")]
    pub(crate) fn tuned(&self, name: &str, original: Convolution) -> Result<Convolution> {
        let [Some(kernel), Some(bias)] =
            ["weight", "bias"].map(|part| self.tensors.get(&format!("{BACKBONE}{name}.{part}")))
        else {
            return Ok(original);
        };
        ensure!(
            kernel.len() == original.kernel.len() && bias.len() == original.bias.len(),
            Incompatible,
            "the head's {name} is not of this network"
        );
        // Stored as the rows, columns and channels of a window, by outputs.
        let (outputs, inputs, rows, columns) = original.kernel.dim();
        let kernel = kernel
            .to_shape((rows, columns, inputs, outputs))
            .expect("the size is the same")
            .permuted_axes([3, 2, 0, 1])
            .into_owned();
        Ok(Convolution { kernel, bias: bias.iter().copied().collect() })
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
