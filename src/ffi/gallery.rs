//! Galleries: opened, changed, searched and exported.

use std::sync::Arc;

use bytes::Bytes;
use libc::{c_char, c_int, c_void};

use super::arguments::{self, fill_optional, optional_slice, pointer, slice, text};
use super::entry::{entries, entry};
use super::error::boundary;
use super::features::hz_features;
use super::handle::{Handle, overrides};
use super::hits::hz_hits;
use super::kept::hz_data;
use super::object::Object;
use super::paths::file_path;
use crate::engine::{Config, Engine, Gallery};
use crate::error::{Result, ensure};
use crate::gallery::{Item, MAX_DATA_BYTES};

/// Entries under the caller's ids. Any number of threads may share a gallery, and of processes its file.
pub struct hz_gallery {
    _opaque: (),
}

impl Object for hz_gallery {
    const TAG: [u8; 8] = *b"\xFFHZGALLR";
    const NAME: &str = "an hz_gallery";
    type Value = Arc<Gallery>;
}

pub(super) unsafe fn open<'a>(gallery: *const hz_gallery) -> Result<&'a Arc<Gallery>> {
    unsafe { hz_gallery::open("gallery", gallery) }
}

unsafe fn item(name: &str, id: *const c_char, label: *const c_char) -> Result<Item> {
    let bytes = |start| unsafe { text(name, start) }.map(|text| text.to_bytes().to_vec());
    Ok(Item { id: bytes(id)?, label: (!label.is_null()).then(|| bytes(label)).transpose()? })
}

/// Makes an empty gallery in memory, from a configuration as hz_create takes it. Free it with hz_gallery_close.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_create(config_toml: *const c_char, out: *mut *mut hz_gallery) -> c_int {
    boundary(|| unsafe {
        let out = pointer("out", out)?;
        let engine = Engine::new(Config::with(overrides(config_toml)?)?)?;
        out.write(hz_gallery::give(Gallery::new(engine.into())?));
        Ok(())
    })
}

/// Opens a gallery file or, for searches only, an export. Unless create is 0, an absent file is made.
///
/// A gallery carries its settings of extraction and its codebook. config_toml gives the other keys, and may
/// repeat but not contradict those.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_open(
    path: *const c_char,
    config_toml: *const c_char,
    create: c_int,
    out: *mut *mut hz_gallery,
) -> c_int {
    boundary(|| unsafe {
        let out = pointer("out", out)?;
        out.write(hz_gallery::give(Gallery::open(
            file_path("path", path)?,
            overrides(config_toml)?,
            create != 0,
        )?));
        Ok(())
    })
}

/// Makes a gallery in memory that begins as an export, and searches it in place: the bytes, which may lie in
/// flash or a mapping at any alignment, must stay as they are until it and its trackers are freed. Changes never touch them.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_load(
    bytes: *const c_void,
    size: usize,
    config_toml: *const c_char,
    out: *mut *mut hz_gallery,
) -> c_int {
    boundary(|| unsafe {
        let image = slice("bytes", bytes.cast(), size)?;
        let out = pointer("out", out)?;
        out.write(hz_gallery::give(Gallery::from_export(
            Bytes::from_static(image),
            overrides(config_toml)?,
        )?));
        Ok(())
    })
}

/// Frees a gallery that no call is using. NULL is ignored. Results, features, handles and trackers outlive it.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_close(gallery: *mut hz_gallery) {
    unsafe { hz_gallery::free(gallery) }
}

/// Makes a handle that extracts and verifies as the gallery does. Free it with hz_destroy.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_handle(gallery: *const hz_gallery, pHandle: *mut *mut c_void) -> c_int {
    boundary(|| unsafe {
        pointer("pHandle", pHandle)?.write(Handle::of(open(gallery)?.engine().clone())?);
        Ok(())
    })
}

unsafe fn add(
    gallery: *const hz_gallery,
    id: *const c_char,
    label: *const c_char,
    start: *const c_void,
    replace: bool,
) -> c_int {
    boundary(|| unsafe {
        let gallery = open(gallery)?;
        gallery.add(vec![item("id", id, label)?], &[entry(gallery.engine(), "entry", start)?], replace)
    })
}

/// Adds an entry under an id that is not in the gallery yet. label may be NULL. In a file, the entry is on
/// the disk when the call returns.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_add(
    gallery: *const hz_gallery,
    id: *const c_char,
    label: *const c_char,
    entry: *const c_void,
) -> c_int {
    unsafe { add(gallery, id, label, entry, false) }
}

/// hz_gallery_add, which takes the place of any entry with that id.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_replace(
    gallery: *const hz_gallery,
    id: *const c_char,
    label: *const c_char,
    entry: *const c_void,
) -> c_int {
    unsafe { add(gallery, id, label, entry, true) }
}

/// Adds count entries or, after a failure, none; unless replace is 0, as hz_gallery_replace does. labels, and
/// each of them, may be NULL.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_batch_add(
    gallery: *const hz_gallery,
    ids: *const *const c_char,
    labels: *const *const c_char,
    batch: *const *const c_void,
    count: c_int,
    replace: c_int,
) -> c_int {
    unsafe { hz_gallery_put(gallery, ids, labels, batch, std::ptr::null(), count, replace) }
}

/// hz_gallery_batch_add, with up to 1 MiB of your own data for each entry, which comes back with its hits. data may be NULL.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_put(
    gallery: *const hz_gallery,
    ids: *const *const c_char,
    labels: *const *const c_char,
    batch: *const *const c_void,
    data: *const hz_data,
    count: c_int,
    replace: c_int,
) -> c_int {
    boundary(|| unsafe {
        let gallery = open(gallery)?;
        let count = arguments::count("count", count)?;
        let labels = optional_slice("labels", labels, count)?;
        let read = |(index, &id)| {
            item(&format!("ids[{index}]"), id, labels.map_or(std::ptr::null(), |labels| labels[index]))
        };
        let items = slice("ids", ids, count)?.iter().enumerate().map(read).collect::<Result<_>>()?;
        let copy = |(index, &hz_data { bytes, size })| {
            ensure!(
                size <= MAX_DATA_BYTES,
                Limit,
                "data[{index}] has {size} bytes, past the limit of {MAX_DATA_BYTES}"
            );
            slice(format_args!("data[{index}].bytes"), bytes.cast(), size).map(Bytes::copy_from_slice)
        };
        let mut data = optional_slice("data", data, count)?
            .unwrap_or_default()
            .iter()
            .enumerate()
            .map(copy)
            .collect::<Result<Vec<_>>>()?;
        data.resize(count, Bytes::new());
        gallery.add_with_data(
            items,
            &entries(gallery.engine(), "batch", slice("batch", batch, count)?)?,
            &data,
            replace != 0,
        )
    })
}

/// Removes the entries with these ids. removed may be NULL; otherwise it receives how many of them were there.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_remove(
    gallery: *const hz_gallery,
    ids: *const *const c_char,
    count: c_int,
    removed: *mut c_int,
) -> c_int {
    boundary(|| unsafe {
        let read = |(index, &id)| text(&format!("ids[{index}]"), id).map(|id| id.to_bytes());
        let ids = slice("ids", ids, arguments::count("count", count)?)?.iter().enumerate().map(read);
        fill_optional(removed, [open(gallery)?.remove(&ids.collect::<Result<Vec<_>>>()?)? as c_int]);
        Ok(())
    })
}

#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_count(gallery: *const hz_gallery, count: *mut c_int) -> c_int {
    boundary(|| unsafe {
        pointer("count", count)?.write(open(gallery)?.count()? as c_int);
        Ok(())
    })
}

/// Rewrites a gallery file without the space that removed entries left in it. It needs free space of twice the size
/// that remains.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_vacuum(gallery: *const hz_gallery) -> c_int {
    boundary(|| unsafe { open(gallery)?.vacuum() })
}

/// Gives every id and label as one row, in the order of enrolment. Free it with hz_hits_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_list(gallery: *const hz_gallery, out: *mut *mut hz_hits) -> c_int {
    boundary(|| unsafe {
        pointer("out", out)?.write(hz_hits::of_items(open(gallery)?.items()?)?);
        Ok(())
    })
}

/// Gives a row of the best top_k entries for each query: what hz_rerank gives for the gallery's list.
/// Free them with hz_hits_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_search(
    gallery: *const hz_gallery,
    queries: *const *const c_void,
    query_count: c_int,
    top_k: c_int,
    out: *mut *mut hz_hits,
) -> c_int {
    boundary(|| unsafe {
        let gallery = open(gallery)?;
        let out = pointer("out", out)?;
        let top_k = arguments::count("top_k", top_k)?;
        let queries = slice("queries", queries, arguments::count("query_count", query_count)?)?;
        out.write(hz_hits::of(gallery.search(&entries(gallery.engine(), "query", queries)?, top_k)?)?);
        Ok(())
    })
}

/// Gives the features of the entry with an id. Free them with hz_features_free.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_features(
    gallery: *const hz_gallery,
    id: *const c_char,
    out: *mut *mut hz_features,
) -> c_int {
    boundary(|| unsafe {
        pointer("out", out)?.write(hz_features::give(open(gallery)?.features(text("id", id)?.to_bytes())?));
        Ok(())
    })
}

/// Writes the gallery as an export. A failure leaves an older file as it was.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_save(gallery: *const hz_gallery, path: *const c_char) -> c_int {
    boundary(|| unsafe { open(gallery)?.export(file_path("path", path)?, |_, _| {}).map(drop) })
}

/// Writes the bytes of an export to buffer, which must not be those that the gallery was loaded from, and their
/// number to size. With a NULL buffer, only the number.
#[cfg(not(smallest))]
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_serialize(
    gallery: *const hz_gallery,
    buffer: *mut c_void,
    capacity: usize,
    size: *mut usize,
) -> c_int {
    boundary(|| unsafe {
        let gallery = open(gallery)?;
        let size = pointer("size", size)?;
        let length = gallery.export_to(|length| {
            ensure!(
                buffer.is_null() || capacity as u64 >= length,
                Argument,
                "capacity is {capacity}, and the export takes {length} bytes"
            );
            Ok((!buffer.is_null())
                .then(|| std::slice::from_raw_parts_mut(buffer.cast::<u8>(), length as usize)))
        })?;
        size.write(length as usize);
        Ok(())
    })
}
