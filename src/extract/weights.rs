//! The tensors of a safetensors file, as floats.

use std::cell::{Cell, RefCell};
use std::collections::BTreeSet;

use half::{bf16, f16};
use ndarray::{Array, Array1, Array4, ArrayD, Axis, Dimension};
use safetensors::{Dtype, SafeTensors};
use twox_hash::XxHash3_64;

use crate::error::{Result, ensure, error};
use crate::features::check_finite;

pub(crate) struct Weights<'a> {
    tensors: SafeTensors<'a>,
    unread: RefCell<BTreeSet<String>>,
    hash: Cell<u64>,
}

/// The weights of a convolution.
pub struct Convolution {
    /// By outputs, inputs, rows and columns.
    pub kernel: Array4<f32>,
    /// One for each output.
    pub bias: Array1<f32>,
}

impl<'a> Weights<'a> {
    pub fn new(bytes: &'a [u8]) -> Result<Self> {
        ensure!(
            !bytes.starts_with(b"version https://git-lfs"),
            Format,
            "a Git LFS pointer, not the weights; run `git lfs pull`"
        );
        let tensors = SafeTensors::deserialize(bytes)
            .map_err(|cause| error!(Format, "not a safetensors file, or a truncated one ({cause})"))?;
        let weights = Self { tensors, unread: RefCell::default(), hash: Cell::new(0) };
        weights.unread.replace(weights.names());
        Ok(weights)
    }

    /// Of the values that have been read, whatever their file and their names.
    #[cfg(feature = "network")]
    pub fn hash(&self) -> u64 {
        self.hash.get()
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.tensors.names().into_iter().map(Into::into).collect()
    }

    pub fn has(&self, name: &str) -> bool {
        self.tensors.tensor(name).is_ok()
    }

    pub fn get<D: Dimension>(&self, name: &str) -> Result<Array<f32, D>> {
        let tensor = self.tensors.tensor(name).map_err(|_| error!(Format, "no tensor is named {name}"))?;
        self.unread.borrow_mut().remove(name);
        let (bytes, shape) = (tensor.data(), tensor.shape());
        let values: Vec<f32> = match tensor.dtype() {
            Dtype::F32 => bytemuck::pod_collect_to_vec(bytes),
            Dtype::F16 => bytemuck::pod_collect_to_vec(bytes).into_iter().map(f16::to_f32).collect(),
            Dtype::BF16 => bytemuck::pod_collect_to_vec(bytes).into_iter().map(bf16::to_f32).collect(),
            other => return Err(error!(Format, "{name} is of type {other}; it must be F32, F16 or BF16")),
        };
        check_finite(name, &values, 1).map_err(|cause| error!(Format, "{cause}"))?;
        self.hash.set(XxHash3_64::oneshot_with_seed(self.hash.get(), bytemuck::cast_slice(&values)));
        let array = ArrayD::from_shape_vec(shape, values).and_then(ArrayD::into_dimensionality).ok();
        array
            .filter(|array| !array.is_empty())
            .ok_or_else(|| error!(Format, "{name} cannot have the shape {shape:?}"))
    }

    pub fn vector(&self, name: &str, length: usize) -> Result<Array1<f32>> {
        let vector: Array1<f32> = self.get(name)?;
        ensure!(vector.len() == length, Format, "{name} has {} values; it must have {length}", vector.len());
        Ok(vector)
    }

    /// The convolution `name`, with the batch norm `norm` folded into it if there is one. Both are named as
    /// PyTorch names them; a scalar `eps` beside the norm's tensors replaces PyTorch's 10⁻⁵.
    pub fn convolution(&self, name: &str, norm: Option<&str>) -> Result<Convolution> {
        let mut kernel: Array4<f32> = self.get(&format!("{name}.weight"))?;
        let outputs = kernel.len_of(Axis(0));
        let bias = format!("{name}.bias");
        let mut bias = if self.has(&bias) { self.vector(&bias, outputs)? } else { Array1::zeros(outputs) };
        if let Some(norm) = norm {
            let [gain, shift, mean, variance] = ["weight", "bias", "running_mean", "running_var"]
                .map(|part| self.vector(&format!("{norm}.{part}"), outputs));
            let epsilon = format!("{norm}.eps");
            let epsilon = if self.has(&epsilon) { self.get::<ndarray::IxDyn>(&epsilon)?.sum() } else { 1e-5 };
            let gain = gain? / variance?.mapv(|variance| (variance + epsilon).sqrt());
            ensure!(gain.iter().all(|gain| gain.is_finite()), Format, "{norm}.running_var is not positive");
            kernel.outer_iter_mut().zip(&gain).for_each(|(mut output, &gain)| output *= gain);
            bias = (bias - mean?) * gain + shift?;
        }
        Ok(Convolution { kernel, bias })
    }

    /// Refuses a file in which a tensor that `matters` was never asked for: it holds a layer that would be left out.
    pub fn check_all_read(&self, matters: impl Fn(&str) -> bool) -> Result<()> {
        let unread = self.unread.borrow();
        let extra = unread.iter().find(|name| matters(name) && !name.ends_with("num_batches_tracked"));
        extra.map_or(Ok(()), |name| {
            Err(error!(Format, "the tensor {name} belongs to no layer that is known here"))
        })
    }
}
