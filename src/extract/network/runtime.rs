//! The one way into rten, which has thread pools of its own.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, AtomicUsize, Ordering::Relaxed};

use rten::{Dimension, LoadError, Model, ModelOptions, NodeId, RunOptions, ThreadPool, Value};

use crate::error::{Result, error};
use crate::runtime::clock::Clock;
use crate::runtime::workers::{THREAD_NAME, Workers};

pub(crate) struct Runtime {
    pub(super) model: Model,
    running: AtomicUsize,
    pub(super) clock: Clock,
}

impl Runtime {
    /// Optimising a model uses rten's global pool, which is dead in the child of a process that has used
    /// it; there, the graph runs as it stands.
    pub(super) fn load(load: impl FnOnce(&mut ModelOptions) -> Result<Model, LoadError>) -> Result<Self> {
        static POOL_OWNER: AtomicU32 = AtomicU32::new(0);
        let process = std::process::id();
        let alive = POOL_OWNER
            .compare_exchange(0, process, Relaxed, Relaxed)
            .err()
            .is_none_or(|owner| owner == process);
        let model = load(ModelOptions::with_all_ops().enable_optimization(alive).prepack_weights(alive))
            .map_err(|cause| {
                error!(
                    Format,
                    "rten cannot load it as ONNX ({cause}); see the manual on ONNX files. Quantised ones must be QDQ or dynamic, and weights beside one must be in a .data file"
                )
            })?;
        Ok(Self { model, running: AtomicUsize::new(0), clock: Clock::default() })
    }

    /// Each run gets a fresh pool, which costs a thousandth of it and cannot have died in a fork. Runs that
    /// are under way at once divide the threads among them.
    pub(super) fn run(
        &self,
        workers: Workers,
        inputs: Vec<(NodeId, Value)>,
        outputs: &[NodeId],
    ) -> Result<Vec<Value>> {
        let threads = (workers.threads() / (self.running.fetch_add(1, Relaxed) + 1)).max(1);
        let run = || {
            let options =
                RunOptions::default().with_thread_pool(Some(Arc::new(ThreadPool::with_num_threads(threads))));
            let inputs = inputs.into_iter().map(|(node, value)| (node, value.into())).collect();
            self.model.run(inputs, outputs, Some(options)).map_err(|cause| {
                error!(
                    Config,
                    "the network cannot run on this input ({cause}); check onnx.layout and onnx.multiple"
                )
            })
        };
        let values = self.clock.time(|| apart(run));
        self.running.fetch_sub(1, Relaxed);
        values
    }
}

/// Runs a job on a thread that belongs to no pool. One of our workers that waited on rten's would take up
/// further images meanwhile, without bound.
pub(crate) fn apart<T: Send>(job: impl FnOnce() -> Result<T> + Send) -> Result<T> {
    std::thread::scope(|scope| {
        let thread = std::thread::Builder::new().name(THREAD_NAME.into()).spawn_scoped(scope, job);
        let thread = thread.map_err(|cause| error!(Internal, "cannot start a thread: {cause}"))?;
        thread.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}

/// The one of `nodes` that the configuration names under `key`.
pub(super) fn find(model: &Model, nodes: &[NodeId], key: &str, name: &str) -> Result<NodeId> {
    let node = model.find_node(name).filter(|node| nodes.contains(node));
    node.ok_or_else(|| {
        error!(Config, "{key} names {name:?}, which the model lacks; choose among: {}", names(model, nodes))
    })
}

/// Each node's name and shape.
pub(super) fn names(model: &Model, nodes: &[NodeId]) -> String {
    let side =
        |side: Dimension| if let Dimension::Fixed(side) = side { side.to_string() } else { "?".into() };
    let describe = |info: rten::NodeInfo| {
        let shape = info
            .shape()
            .map(|shape| format!(" [{}]", shape.into_iter().map(side).collect::<Vec<_>>().join(", ")));
        format!("{:?}{}", info.name().unwrap_or_default(), shape.unwrap_or_default())
    };
    nodes.iter().filter_map(|&node| model.node_info(node)).map(describe).collect::<Vec<_>>().join(", ")
}
