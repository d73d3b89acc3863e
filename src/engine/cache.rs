//! Gallery entries' features between calls, by content hash.
//!
//! A call first looks all of its entries up and only then offers the new ones, which may displace only
//! what that call did not use. A gallery larger than the budget therefore keeps one part cached, where
//! a least-recently-used cache would evict each entry just before its next use.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::features::Features;
use crate::runtime::files::Stamp;
use crate::runtime::process::Shared;

/// What a slot and its stamp cost beside the features.
const SLOT_BYTES: usize = 256;

#[derive(Clone)]
struct Slot {
    features: Arc<Features>,
    last_call: u64,
}

impl Slot {
    fn bytes(&self) -> usize {
        self.features.bytes() + SLOT_BYTES
    }
}

#[derive(Clone, Default)]
struct State {
    slots: HashMap<u128, Slot>,
    /// The content that each unchanged file had.
    stamps: HashMap<Stamp, u128>,
    bytes: usize,
    calls: u64,
}

/// Where some features came from.
#[derive(Clone, Copy)]
pub(super) struct Origin {
    pub hash: u128,
    pub stamp: Option<Stamp>,
}

pub(super) struct Cache {
    budget: usize,
    state: Shared<State>,
}

impl Cache {
    pub fn new(budget: usize) -> Self {
        Self { budget, state: Shared::default() }
    }

    pub fn visit(&self) -> Visit<'_> {
        let mut state = self.state.lock();
        state.calls += 1;
        Visit { budget: self.budget, state: self.state.mutex(), call: state.calls }
    }
}

/// One call's use of the cache.
pub(super) struct Visit<'a> {
    budget: usize,
    state: &'a Mutex<State>,
    call: u64,
}

impl Visit<'_> {
    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn by_stamp(&self, stamp: &Stamp) -> Option<Arc<Features>> {
        let hash = *self.lock().stamps.get(stamp)?;
        self.by_hash(hash)
    }

    pub fn by_hash(&self, hash: u128) -> Option<Arc<Features>> {
        let mut state = self.lock();
        let slot = state.slots.get_mut(&hash)?;
        slot.last_call = slot.last_call.max(self.call);
        Some(slot.features.clone())
    }

    /// Keeps as many of the offers as fit.
    pub fn offer(&self, offers: Vec<(Origin, Arc<Features>)>) {
        let state = &mut *self.lock();
        let mut idle: Option<Vec<(u64, u128)>> = None;
        for (Origin { hash, stamp }, features) in offers {
            let slot = Slot { features, last_call: self.call };
            if !state.slots.contains_key(&hash) {
                while state.bytes + slot.bytes() > self.budget && slot.bytes() <= self.budget {
                    let Some((_, oldest)) = idle.get_or_insert_with(|| self.idle_slots(state)).pop() else {
                        break;
                    };
                    state.bytes -= state.slots.remove(&oldest).map_or(0, |evicted| evicted.bytes());
                }
                if state.bytes + slot.bytes() > self.budget {
                    continue;
                }
                state.bytes += slot.bytes();
                state.slots.insert(hash, slot);
            }
            state.stamps.extend(stamp.map(|stamp| (stamp, hash)));
        }
        // Stamps of evicted and rewritten files pile up; each that is still wanted costs one read to renew.
        if state.stamps.len() > 2 * state.slots.len() + 4096 {
            state.stamps.clear();
        }
    }

    /// The slots that this call has not used, the longest unused last.
    fn idle_slots(&self, state: &State) -> Vec<(u64, u128)> {
        let slots = state.slots.iter().map(|(&hash, slot)| (slot.last_call, hash));
        let idle: Vec<_> = slots.filter(|&(last_call, _)| last_call < self.call).collect();
        crate::runtime::order::sorted_by(&idle, |&(last_call, _)| {
            (self.call - last_call).try_into().unwrap_or(u32::MAX)
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::features::{Arrays, Descriptors};

    /// Passes a gallery of these hashes through the cache, and counts the hits.
    fn scan(cache: &Cache, features: &Arc<Features>, hashes: std::ops::Range<u128>) -> usize {
        let visit = cache.visit();
        let (hits, misses): (Vec<_>, Vec<_>) = hashes.partition(|&hash| visit.by_hash(hash).is_some());
        visit
            .offer(misses.into_iter().map(|hash| (Origin { hash, stamp: None }, features.clone())).collect());
        hits.len()
    }

    #[test]
    fn a_gallery_over_the_budget_keeps_hitting_and_gives_way_to_the_next() {
        let descriptors = Descriptors::Float { values: &[1.0], dimensions: 1 };
        let arrays = Arrays {
            points: &[[0.0; 2]],
            descriptors,
            scales: None,
            angles: None,
            strengths: None,
            global: &[],
            size: None,
        };
        let features = Arc::new(Features::from_arrays(&arrays).unwrap());
        let cache = Cache::new(6 * (features.bytes() + SLOT_BYTES));
        assert_eq!([(); 3].map(|()| scan(&cache, &features, 0..10)), [0, 6, 6]);
        assert_eq!([(); 2].map(|()| scan(&cache, &features, 20..24)), [0, 4]);
        assert_eq!(scan(&cache, &features, 0..10), 2);
    }
}
