//! Gallery entries' features between calls, by content hash.
//!
//! A call first looks all of its entries up and only then offers the new ones, which may displace only
//! what that call did not use. A gallery larger than the budget therefore keeps one part cached, where
//! a least-recently-used cache would evict each entry just before its next use.
//!
//! Before any entry of the call is left out, others give up their local features and keep what the shortlist needs. Then only the
//! shortlist is extracted again.

use std::collections::{HashMap, VecDeque};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::features::Listed;
use crate::runtime::files::Stamp;
use crate::runtime::process::Shared;

/// What a slot and its stamp cost beside the features.
const SLOT_BYTES: usize = 256;

#[derive(Clone)]
struct Slot {
    listed: Listed,
    /// As they were counted, since features may get their signature later.
    bytes: usize,
    last_call: u64,
    /// The call that brought its local features.
    first_call: u64,
}

impl Slot {
    fn new(listed: Listed, call: u64) -> Self {
        Self { bytes: listed.bytes() + SLOT_BYTES, listed, last_call: call, first_call: call }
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

impl State {
    fn insert(&mut self, hash: u128, slot: Slot) {
        self.bytes += slot.bytes;
        self.slots.insert(hash, slot);
    }

    fn remove(&mut self, hash: u128) -> Option<Slot> {
        self.slots.remove(&hash).inspect(|slot| self.bytes -= slot.bytes)
    }

    /// The slots for which `call_of` names a call, by that.
    fn oldest_first(&self, call_of: impl Fn(&Slot) -> Option<u64>) -> VecDeque<u128> {
        let slots: Vec<_> =
            self.slots.iter().filter_map(|(&hash, slot)| Some((call_of(slot)?, hash))).collect();
        let key = |&(call, _): &(u64, u128)| !(self.calls - call).try_into().unwrap_or(u32::MAX);
        crate::runtime::order::sorted_by(&slots, key).into_iter().map(|(_, hash)| hash).collect()
    }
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

    pub fn by_stamp(&self, stamp: &Stamp) -> Option<Listed> {
        let hash = *self.lock().stamps.get(stamp)?;
        self.by_hash(hash)
    }

    pub fn by_hash(&self, hash: u128) -> Option<Listed> {
        let mut state = self.lock();
        let slot = state.slots.get_mut(&hash)?;
        slot.last_call = slot.last_call.max(self.call);
        Some(slot.listed.clone())
    }

    /// Keeps as much of the offers as fits. `brief` takes the local features from an entry.
    pub fn offer(&self, offers: Vec<(Origin, Listed)>, brief: &dyn Fn(&Listed) -> Listed) {
        let state = &mut *self.lock();
        let mut victims = Victims { call: self.call, brief, queues: None };
        for (Origin { hash, stamp }, listed) in offers {
            let held = state.slots.get(&hash).map(|slot| slot.listed.whole().is_some());
            if held.is_none_or(|is_whole| !is_whole && listed.whole().is_some()) {
                state.remove(hash);
                let mut slot = Slot::new(listed, self.call);
                let mut fits = |slot: &Slot, is_brief| {
                    self.budget
                        .checked_sub(slot.bytes)
                        .is_some_and(|most| victims.shrink(state, most, is_brief))
                };
                if !fits(&slot, false) {
                    slot = Slot::new(brief(&slot.listed), self.call);
                    if !fits(&slot, true) {
                        continue;
                    }
                }
                victims.admit(hash, &slot);
                state.insert(hash, slot);
            }
            state.stamps.extend(stamp.map(|stamp| (stamp, hash)));
        }
        // Stamps of evicted and rewritten files pile up; each that is still wanted costs one read to renew.
        if state.stamps.len() > 2 * state.slots.len() + 4096 {
            state.stamps.clear();
        }
    }
}

/// The slots that make room for one call's offers.
struct Victims<'a> {
    call: u64,
    brief: &'a dyn Fn(&Listed) -> Listed,
    /// Those that the call has not used, and those with local features, each with the next to go in front. Made when room first runs out.
    queues: Option<[VecDeque<u128>; 2]>,
}

impl Victims<'_> {
    /// Whether the cache could be brought down to so many bytes. Only a brief may take the local features that this call has brought.
    fn shrink(&mut self, state: &mut State, most: usize, is_for_brief: bool) -> bool {
        while state.bytes > most {
            let [idle, whole] = self.queues.get_or_insert_with(|| {
                let is_idle = |slot: &Slot| slot.last_call < self.call;
                [
                    state.oldest_first(|slot| is_idle(slot).then_some(slot.last_call)),
                    state.oldest_first(|slot| {
                        (!is_idle(slot) && slot.listed.whole().is_some()).then_some(slot.first_call)
                    }),
                ]
            });
            if let Some(hash) = idle.pop_front() {
                state.remove(hash);
                continue;
            }
            let may_go = |hash: &mut u128| {
                is_for_brief || state.slots.get(hash).is_none_or(|slot| slot.first_call < self.call)
            };
            let Some(hash) = whole.pop_front_if(may_go) else { return false };
            if let Some(slot) = state.remove(hash) {
                state.insert(hash, Slot::new((self.brief)(&slot.listed), slot.last_call));
            }
        }
        true
    }

    fn admit(&mut self, hash: u128, slot: &Slot) {
        if let Some([_, whole]) = &mut self.queues {
            whole.extend(slot.listed.whole().map(|_| hash));
        }
    }
}

#[cfg(test)]
mod tests {
    use std::ops::Range;

    use super::*;
    use crate::features::{Arrays, Descriptors, Features};

    fn features() -> Listed {
        let descriptors = Descriptors::Float { values: &[1.0; 4000], dimensions: 4000 };
        let arrays = Arrays {
            points: &[[0.0; 2]],
            descriptors,
            scales: None,
            angles: None,
            strengths: None,
            global: &[],
            size: None,
        };
        Listed::Whole(Features::from_arrays(&arrays).unwrap().into())
    }

    /// Passes a gallery of these hashes through the cache, of which `wanted` are needed whole. Counts the whole and the brief hits.
    fn scan(cache: &Cache, hashes: Range<u128>, wanted: Range<u128>) -> [usize; 2] {
        let (visit, mut hits, mut offers) = (cache.visit(), [0; 2], Vec::new());
        for hash in hashes {
            let is_brief = visit.by_hash(hash).map(|listed| listed.whole().is_none());
            is_brief.iter().for_each(|&is_brief| hits[usize::from(is_brief)] += 1);
            if is_brief.is_none_or(|is_brief| is_brief && wanted.contains(&hash)) {
                offers.push((Origin { hash, stamp: None }, features()));
            }
        }
        visit.offer(offers, &Listed::brief);
        let state = visit.lock();
        assert!(
            state.bytes <= cache.budget
                && state.bytes == state.slots.values().map(|slot| slot.bytes).sum::<usize>()
        );
        hits
    }

    fn room_for(whole: usize, brief: usize) -> Cache {
        Cache::new(whole * Slot::new(features(), 0).bytes + brief * Slot::new(features().brief(), 0).bytes)
    }

    #[test]
    fn a_gallery_over_the_budget_keeps_a_brief_of_each_entry_and_gives_way_to_the_next() {
        let cache = room_for(4, 16);
        assert_eq!([(); 3].map(|()| scan(&cache, 0..20, 0..0)), [[0, 0], [4, 16], [4, 16]]);
        assert_eq!([(); 2].map(|()| scan(&cache, 30..34, 0..0)), [[0, 0], [4, 0]]);
    }

    #[test]
    fn what_a_call_extracts_again_takes_the_place_of_the_oldest() {
        let cache = room_for(4, 16);
        for wanted in [0..0, 10..13, 4..8, 0..4] {
            scan(&cache, 0..20, wanted.clone());
            let visit = cache.visit();
            assert!(wanted.into_iter().all(|hash| visit.by_hash(hash).unwrap().whole().is_some()));
        }
    }

    #[test]
    fn a_gallery_whose_briefs_are_over_the_budget_keeps_hitting() {
        let cache = room_for(0, 60);
        assert_eq!([(); 3].map(|()| scan(&cache, 0..100, 0..0)), [[0, 0], [0, 60], [0, 60]]);
    }
}
