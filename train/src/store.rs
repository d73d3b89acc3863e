//! All that training changes, by name: weights, the optimiser's moments, and what losses and batches remember.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use candle_core::backprop::GradStore;
use candle_core::{DType, Var};
use hz_rerank::toolbox::head::{Parameters, Start, Tensor, Tensors};
use ndarray::Array3;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;
use twox_hash::XxHash3_64;

use crate::tracked::{Tracked, sure};

/// Before the names of what only training needs.
pub const PRIVATE: &str = "training.";
/// How much of a batch norm's moments a batch renews.
const MOMENTUM: f64 = 0.1;

#[derive(Default)]
struct State {
    values: BTreeMap<String, Tracked>,
    /// Those of the values that have been asked for as trained ones.
    trained: BTreeMap<String, Var>,
}

pub struct Store {
    seed: u64,
    precision: DType,
    state: Mutex<State>,
}

impl Store {
    pub fn new(seed: u64, precision: DType) -> Self {
        Self { seed, precision, state: Mutex::default() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn set(&self, name: &str, value: Tracked) {
        let mut state = self.state();
        state.trained.remove(name);
        state.values.insert(name.into(), Tracked(sure(value.0.detach().to_dtype(self.precision))));
    }

    /// Without a gradient.
    pub fn peek(&self, name: &str) -> Option<Tracked> {
        self.state().values.get(name).map(Tracked::detached)
    }

    pub fn weight(&self, name: &str, rows: usize, columns: usize, start: Start) -> Tracked {
        if self.peek(name).is_none() {
            let mut rng =
                ChaCha8Rng::seed_from_u64(XxHash3_64::oneshot_with_seed(self.seed, name.as_bytes()));
            let reach = (3.0 / rows as f32).sqrt();
            let value = |(_, row, column)| match start {
                Start::Value(value) => value,
                Start::Random => rng.random_range(-reach..reach),
                Start::Identity => f32::from(row == column),
                Start::Fitted => 0.0,
            };
            self.set(name, Tracked::new(&Array3::from_shape_fn((1, rows, columns), value)));
        }
        let State { values, trained } = &mut *self.state();
        let value = values.get_mut(name).expect("it was set");
        if !matches!(start, Start::Fitted) && !trained.contains_key(name) {
            let variable = sure(Var::from_tensor(&value.0));
            value.0 = variable.as_tensor().clone();
            trained.insert(name.into(), variable);
        }
        value.clone()
    }

    pub fn gradients(&self, all: &GradStore) -> BTreeMap<String, Tracked> {
        let of =
            |(name, variable): (&String, &Var)| Some((name.clone(), Tracked(all.get(variable)?.detach())));
        self.state().trained.iter().filter_map(of).collect()
    }

    /// One step of Adam (Kingma and Ba, 2015), at a rate for each name.
    pub fn descend(&self, gradients: BTreeMap<String, Tracked>, rate: impl Fn(&str) -> f64) {
        for (name, gradient) in gradients {
            let [first, second, steps] = [
                ("first", 0.9, gradient.clone()),
                ("second", 0.999, gradient.square()),
                ("steps", 0.0, gradient.table(1, 1, |_, _| 1.0)),
            ]
            .map(|(part, decay, new)| {
                let key = format!("{PRIVATE}adam.{part}.{name}");
                let kept = if part == "steps" { 1.0 } else { decay };
                let moment = self
                    .peek(&key)
                    .map_or(new.clone() * (1.0 - decay), |old| old * kept + new * (1.0 - decay));
                self.set(&key, moment.clone());
                moment
            });
            let unbiased = |moment: Tracked, decay: f64| moment / (1.0 - decay.powf(steps.number()));
            let step = unbiased(first, 0.9) / (unbiased(second, 0.999).sqrt() + 1e-8) * rate(&name);
            let value = self.peek(&name).expect("it has a gradient");
            self.set(&name, value - step);
        }
    }

    /// Those whose names are `wanted`.
    pub fn tensors(&self, wanted: impl Fn(&str) -> bool) -> Tensors {
        self.state()
            .values
            .iter()
            .filter(|(name, _)| wanted(name))
            .map(|(name, value)| (name.clone(), value.stored()))
            .collect()
    }

    pub fn restore(&self, tensors: &Tensors) {
        tensors.iter().for_each(|(name, values)| self.set(name, Tracked::new(values)));
    }
}

/// The weights as a head sees them while it is trained.
pub struct Learning<'a>(pub &'a Store);

impl Parameters<Tracked> for Learning<'_> {
    fn get(&self, name: &str, rows: usize, columns: usize, start: Start) -> hz_rerank::Result<Tracked> {
        Ok(self.0.weight(name, rows, columns, start))
    }

    fn moments(&self, rows: &Tracked) -> hz_rerank::Result<[Tracked; 2]> {
        let mean = rows.mean(1);
        let moments = [mean.clone(), (rows.clone() - mean).square().mean(1)];
        for (name, new) in ["neck.mean", "neck.variance"].into_iter().zip(moments.clone()) {
            self.0.set(
                name,
                self.0.peek(name).map_or(new.clone(), |old| old * (1.0 - MOMENTUM) + new * MOMENTUM),
            );
        }
        Ok(moments)
    }
}

/// The same as it will see them in use.
pub struct Frozen<'a>(pub &'a Store);

impl Parameters<Tracked> for Frozen<'_> {
    fn get(&self, name: &str, rows: usize, columns: usize, start: Start) -> hz_rerank::Result<Tracked> {
        Ok(self.0.weight(name, rows, columns, start).detached())
    }
}
