//! A user's ONNX file: the operators that rten would run wrongly, and the weights that lie beside it.

use std::collections::BTreeSet;
use std::path::Path;

use rten_onnx::onnx::{GraphProto, ModelProto, NodeProto};
use twox_hash::XxHash3_64;

use super::runtime::Runtime;
use crate::error::{Result, ensure};
use crate::features::Space;
use crate::runtime::files::OpenFile;
use crate::runtime::memory;

/// Loads the file that has these bytes, and gives the hash of all of its weights.
pub(super) fn load(path: &Path, bytes: Vec<u8>) -> Result<(Runtime, u64)> {
    // A file that does not parse is left to rten, which says why.
    let graph = ModelProto::parse_buf(&bytes).ok().and_then(|model| model.graph).unwrap_or_default();
    let mut names = BTreeSet::new();
    inspect(&graph, &mut names)?;
    drop(graph);

    let file_hash = XxHash3_64::oneshot(&bytes);
    let (mut whole_hash, mut external) = (file_hash, Vec::new());
    for name in names {
        ensure!(
            Path::new(&name).file_name() == Some(name.as_ref()),
            Format,
            "its weights must lie beside it, not in {name:?}"
        );
        let weights = OpenFile::new(&path.with_file_name(&name)).and_then(|file| file.read());
        let weights = weights.map_err(|error| error.about(format_args!("its weights in {name}")))?;
        whole_hash = XxHash3_64::oneshot_with_seed(whole_hash, &weights);
        external.push((name, weights));
    }
    let hash =
        if external.is_empty() { file_hash } else { Space::with_external_weights(file_hash, whole_hash) };
    let _claim = memory::claim(external.iter().map(|(_, weights)| 2 * weights.len()).sum(), "the network")?;
    let runtime = Runtime::load(|loader| {
        external.into_iter().for_each(|(name, weights)| _ = loader.external_data(&name, weights));
        loader.load(bytes)
    })?;
    Ok((runtime, hash))
}

/// Checks the operators of a graph and of those inside it, and collects the names of their files of weights.
fn inspect(graph: &GraphProto, names: &mut BTreeSet<String>) -> Result<()> {
    graph.node.iter().try_for_each(check_operator)?;
    let attributes = || graph.node.iter().flat_map(|node| &node.attribute);
    let tensors = graph.initializer.iter().chain(attributes().flat_map(|attribute| &attribute.t));
    let locations = tensors
        .flat_map(|tensor| &tensor.external_data)
        .filter(|entry| entry.key.as_deref() == Some("location"));
    names.extend(locations.filter_map(|entry| entry.value.clone()));
    attributes().flat_map(|attribute| &attribute.g).try_for_each(|inner| inspect(inner, names))
}

/// Refuses what rten would run as something else, without a word.
fn check_operator(node: &NodeProto) -> Result<()> {
    let says = |value| node.attribute.iter().any(|attribute| attribute.s.as_deref() == Some(value));
    let integers = |name| {
        node.attribute
            .iter()
            .find(|attribute| attribute.name.as_deref() == Some(name))
            .map(|attribute| &attribute.ints)
    };
    ensure!(
        !says("cubic"),
        Format,
        "it has a cubic Resize, which rten lacks; export it at one size and let onnxruntime fold its \
         constants (ORT_ENABLE_BASIC), or use a linear Resize. DINOv2 needs no export: name its safetensors"
    );
    let pads_evenly = integers("kernel_shape").is_some_and(|sides| sides.iter().all(|side| side % 2 == 1))
        && integers("strides").is_none_or(|strides| strides.iter().all(|&stride| stride == 1));
    ensure!(
        !says("SAME_LOWER") || pads_evenly,
        Format,
        "it has auto_pad = SAME_LOWER, which rten would run as SAME_UPPER; export it with explicit pads"
    );
    Ok(())
}
