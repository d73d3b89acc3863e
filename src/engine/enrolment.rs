//! How entries come into a gallery.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::batch::each_readable;
use super::entry::content_hash;
use super::resolve::Resolver;
use super::{Entry, Gallery};
use crate::error::{ErrorKind, Result, ensure};
use crate::features::Kind;
use crate::gallery::{Addition, Item, Known, MAX_DATA_BYTES, Provenance};
use crate::image::Source;
use crate::runtime::files::OpenFile;
use crate::runtime::workers::Workers;

/// What became of an entry that was offered to [`Gallery::enroll`].
#[derive(Clone, Debug)]
pub enum Enrolled {
    /// Its id was new.
    Added,
    /// Its id was there, with other content, another label or other data.
    Replaced,
    /// It was there as it is.
    Unchanged,
    /// It was left out, for this reason.
    Unreadable(crate::Error),
}

impl Gallery {
    /// Adds all or none; in a file, they are on the disk when this returns. Without `replace`, an id that
    /// is there already is an error.
    pub fn add(&self, items: Vec<Item>, entries: &[Entry], replace: bool) -> Result<()> {
        self.add_with_data(items, entries, &vec![Bytes::new(); entries.len()], replace)
    }

    /// The same, with bytes of the caller's own for each entry, which come back with its hits.
    pub fn add_with_data(
        &self,
        items: Vec<Item>,
        entries: &[Entry],
        data: &[Bytes],
        replace: bool,
    ) -> Result<()> {
        ensure!(items.len() == entries.len(), Argument, "{} ids have {} entries", items.len(), entries.len());
        ensure!(items.len() == data.len(), Argument, "{} ids have data for {}", items.len(), data.len());
        let items: Vec<_> = items.into_iter().map(Arc::new).collect();
        let additions = self.engine().each_entry("batch", entries, |workers, resolver, index, entry| {
            Ok(self
                .addition(workers, resolver, (&items[index], entry, Some(&data[index])), None)?
                .expect("nothing is known of it"))
        })?;
        self.changed(|store| store.add(additions, replace))
    }

    /// From now on, ids that are absolute paths follow the gallery's file when it is moved or copied together with their images.
    pub fn anchor(&self) -> Result<()> {
        // Only the low half of a stored hash is salted.
        let is_source = |path: &Path, source: Provenance| {
            let bytes = OpenFile::new(path).and_then(|file| file.read());
            bytes.is_ok_and(|bytes| {
                content_hash(&Source::Encoded(&bytes).into()) >> 64 == source.content >> 64
            })
        };
        self.changed(|store| store.anchor(&is_source))
    }

    /// Adds or replaces the entries that can be read and are not there as they are. Each keeps its data.
    pub fn enroll(&self, batch: &[(Arc<Item>, Entry)], progress: impl Fn() + Sync) -> Result<Vec<Enrolled>> {
        self.enroll_with_data(batch, &[], progress)
    }

    /// The same, but an entry that has `data` at its index gets that.
    pub fn enroll_with_data(
        &self,
        batch: &[(Arc<Item>, Entry)],
        data: &[Option<Bytes>],
        progress: impl Fn() + Sync,
    ) -> Result<Vec<Enrolled>> {
        let ids: Vec<_> = batch.iter().map(|(item, _)| &item.id[..]).collect();
        let known = self.changed(|store| store.look_up(&ids))?;
        let offers: Vec<_> = batch.iter().zip(&known).enumerate().collect();
        let made = each_readable(
            self.engine(),
            &offers,
            progress,
            |workers, resolver, &(index, ((item, entry), known))| {
                let data = data.get(index).and_then(Option::as_ref);
                let is_same = |old: &&Known| old.item == *item && data.is_none_or(|data| *data == old.data);
                self.addition(
                    workers,
                    resolver,
                    (item, entry, data),
                    known.as_ref().filter(is_same).map(|old| old.provenance),
                )
            },
        )?;
        // Features of a kind that the gallery cannot take must not keep the others out.
        let mut outcomes = Vec::new();
        let mut by_kind = Vec::<(Kind, Vec<usize>, Vec<Addition>)>::new();
        for (index, (made, known)) in made.into_iter().zip(known).enumerate() {
            outcomes.push(match made {
                Ok(None) => Enrolled::Unchanged,
                Err(error) => Enrolled::Unreadable(error),
                Ok(Some(addition)) => {
                    let kind = addition.features.kind();
                    match by_kind.last_mut().filter(|(last, ..)| *last == kind) {
                        Some((_, indices, additions)) => {
                            indices.push(index);
                            additions.push(addition);
                        }
                        None => by_kind.push((kind, vec![index], vec![addition])),
                    }
                    known.map_or(Enrolled::Added, |_| Enrolled::Replaced)
                }
            });
        }
        for (_, indices, additions) in by_kind {
            match self.changed(|store| store.add(additions, true)) {
                Err(error) if error.kind() == ErrorKind::Incompatible => {
                    indices
                        .into_iter()
                        .for_each(|index| outcomes[index] = Enrolled::Unreadable(error.clone()));
                }
                result => result?,
            }
        }
        Ok(outcomes)
    }

    /// `None` if the entry is what is `known`.
    fn addition(
        &self,
        workers: Workers,
        resolver: &Resolver,
        (item, entry, data): (&Arc<Item>, &Entry, Option<&Bytes>),
        known: Option<Provenance>,
    ) -> Result<Option<Addition>> {
        item.check()?;
        let length = data.map_or(0, Bytes::len);
        ensure!(
            length <= MAX_DATA_BYTES,
            Limit,
            "the data has {length} bytes, past the limit of {MAX_DATA_BYTES}"
        );
        let Some((mut features, provenance)) = resolver.unless_known(workers, entry, known)? else {
            return Ok(None);
        };
        features.kind().check_codebook(self.engine().codebook.hash)?;
        self.engine().pipeline.scorer.prepare_entry(workers, &features);
        if !features.code().is_empty() && !features.global.is_empty() {
            Arc::make_mut(&mut features).global = Vec::new();
        }
        Ok(Some(Addition { item: item.clone(), features, provenance, data: data.cloned() }))
    }
}
