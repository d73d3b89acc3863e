//! A gallery in memory, which may begin as a flat image.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{Addition, Item, Known, Provenance, Record, Snapshot, Store, View, check_additions, taken};
use crate::error::{Result, error};
use crate::features::{Features, Kind};
use crate::runtime::memory;
use crate::runtime::process::PerProcess;

/// About what the tables take for an entry, while they grow.
const ENTRY_BYTES: usize = 512;

#[derive(Clone)]
struct Entry {
    key: i64,
    kind: Kind,
    known: Known,
}

#[derive(Clone, Default)]
struct State {
    entries: HashMap<Vec<u8>, Entry>,
    /// How many entries are of each kind.
    kinds: HashMap<Kind, usize>,
    next_key: i64,
    snapshot: Arc<Snapshot>,
    /// What the snapshot does not show yet.
    added: BTreeMap<i64, Arc<Addition>>,
    removed: HashSet<i64>,
}

impl State {
    fn is_current(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    fn insert(&mut self, known: Known, kind: Kind) -> i64 {
        self.remove(&known.item.id);
        *self.kinds.entry(kind).or_default() += 1;
        self.entries.insert(known.item.id.clone(), Entry { key: self.next_key, kind, known });
        self.next_key += 1;
        self.next_key - 1
    }

    fn remove(&mut self, id: &[u8]) -> bool {
        let Some(Entry { key, kind, .. }) = self.entries.remove(id) else { return false };
        self.kinds.entry(kind).and_modify(|count| *count -= 1);
        self.kinds.retain(|_, count| *count > 0);
        if self.added.remove(&key).is_none() {
            self.removed.insert(key);
        }
        true
    }
}

/// `None` in a child that was forked while another thread changed the gallery.
pub(crate) struct Memory(PerProcess<Option<RwLock<State>>>);

impl Memory {
    /// The snapshot's keys count from 0.
    pub fn new(snapshot: Snapshot) -> Result<Self> {
        let _claim = memory::claim(ENTRY_BYTES * snapshot.records.len(), "the gallery's entries")?;
        let mut state = State::default();
        for record in &snapshot.records {
            let known = Known {
                item: record.item.clone(),
                provenance: Provenance::default(),
                data: record.data.clone(),
            };
            state.insert(known, record.kind);
        }
        Ok(Self(PerProcess::new(Some(RwLock::new(State { snapshot: snapshot.into(), ..state })))))
    }

    fn state(&self) -> Result<&RwLock<State>> {
        let inherited = self.0.get(|parent| Some(RwLock::new(parent.as_ref()?.try_read().ok()?.clone())));
        inherited.as_ref().ok_or_else(|| {
            error!(Internal, "this process was forked while another thread changed the gallery")
        })
    }

    fn read(&self) -> Result<RwLockReadGuard<'_, State>> {
        Ok(self.state()?.read().unwrap_or_else(PoisonError::into_inner))
    }

    fn write(&self) -> Result<RwLockWriteGuard<'_, State>> {
        Ok(self.state()?.write().unwrap_or_else(PoisonError::into_inner))
    }
}

impl Store for Memory {
    fn add(&self, additions: Vec<Addition>, replace: bool) -> Result<()> {
        crate::error::unless_smallest!("enrol");
        let mut state = self.write()?;
        check_additions(&additions, state.kinds.keys().copied().collect())?;
        if let Some(Addition { item, .. }) =
            additions.iter().find(|new| !replace && state.entries.contains_key(&new.item.id))
        {
            return Err(taken(item));
        }
        let _claim = memory::claim(ENTRY_BYTES * additions.len(), "the gallery's entries")?;
        let no_room = |_| error!(Limit, "there is not enough memory for the gallery's entries");
        state.entries.try_reserve(additions.len()).map_err(no_room)?;
        for mut addition in additions {
            let old =
                || state.entries.get(&addition.item.id).map(|old| old.known.data.clone()).unwrap_or_default();
            let data = addition.data.get_or_insert_with(old).clone();
            let known = Known { item: addition.item.clone(), provenance: addition.provenance, data };
            let key = state.insert(known, addition.features.kind());
            state.added.insert(key, addition.into());
        }
        Ok(())
    }

    fn remove(&self, ids: &[&[u8]]) -> Result<usize> {
        let mut state = self.write()?;
        Ok(ids.iter().filter(|id| state.remove(id)).count())
    }

    fn count(&self) -> Result<usize> {
        Ok(self.read()?.entries.len())
    }

    fn items(&self) -> Result<Vec<Arc<Item>>> {
        let in_order: BTreeMap<_, _> =
            self.read()?.entries.values().map(|entry| (entry.key, entry.known.item.clone())).collect();
        Ok(in_order.into_values().collect())
    }

    fn look_up(&self, ids: &[&[u8]]) -> Result<Vec<Option<Known>>> {
        let state = self.read()?;
        Ok(ids.iter().map(|&id| state.entries.get(id).map(|entry| entry.known.clone())).collect())
    }

    fn features(&self, id: &[u8]) -> Result<Option<Arc<Features>>> {
        let state = self.read()?;
        let Some(Entry { key, .. }) = state.entries.get(id) else { return Ok(None) };
        if let Some(addition) = state.added.get(key) {
            return Ok(Some(addition.features.clone()));
        }
        let records = &state.snapshot.records;
        let record = &records[records.partition_point(|record| record.key < *key)];
        record.features(|_| unreachable!("no record in memory has a row")).map(Some)
    }

    fn view(&self) -> Result<View<'_>> {
        let current =
            Some(self.read()?).filter(|state| state.is_current()).map(|state| state.snapshot.clone());
        if let Some(snapshot) = current {
            return Ok(View { snapshot, rows: None });
        }
        let state = &mut *self.write()?;
        if !state.is_current() {
            let entry = |(&key, new): (&i64, &Arc<Addition>)| {
                Ok((Record::new(key, new), new.features.signature().cloned().unwrap_or_default()))
            };
            let kept = |record: &Record| !state.removed.contains(&record.key);
            state.snapshot = state.snapshot.updated(kept, state.added.iter().map(entry))?.into();
            (state.added, state.removed) = Default::default();
        }
        Ok(View { snapshot: state.snapshot.clone(), rows: None })
    }
}
