//! The verified pairs within a gallery.

use libc::{c_char, c_int};

use super::arguments::pointer;
use super::error::boundary;
use super::gallery::{hz_gallery, open};
use super::kept::Kept;
use crate::engine::Pairing;
use crate::objects::{ImagePair, PairKind};

/// The same bytes or, where the gallery does not know those, the same features.
pub const HZ_KIND_IDENTICAL: c_int = 0;
/// One picture, which may be rescaled, recompressed or rotated.
pub const HZ_KIND_COPY: c_int = 1;
/// b is a copy of a part of a.
pub const HZ_KIND_CROP: c_int = 2;
/// Two pictures of one object or place.
pub const HZ_KIND_VIEW: c_int = 3;

/// Two entries that are verified.
#[repr(C)]
pub struct hz_link {
    /// Indices of ids.
    pub a: c_int,
    pub b: c_int,
    /// 1 for identical ones.
    pub similarity: f32,
    /// One of HZ_KIND_*.
    pub kind: c_int,
    /// 1 if that holds once one of them is mirrored, and otherwise 0.
    pub mirrored: c_int,
}

/// The library owns it, with its strings; later versions may add fields at its end.
#[repr(C)]
pub struct hz_links {
    pub count: c_int,
    pub links: *const hz_link,
    /// The gallery's entries, in the order of enrolment.
    pub entry_count: c_int,
    pub ids: *const *const c_char,
    /// The groups of entries that show one thing, and for each entry the number of its group, or -1.
    pub group_count: c_int,
    pub groups: *const c_int,
}

#[repr(C)]
struct OwnedLinks {
    list: hz_links,
    links: Vec<hz_link>,
    ids: Vec<*const c_char>,
    groups: Vec<c_int>,
    kept: Kept,
}

/// Gives all verified pairs of a gallery's entries, and their groups; unless mirrored is 0, mirrored copies too. It changes nothing.
/// Free them with hz_links_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_pairs(
    gallery: *const hz_gallery,
    mirrored: c_int,
    out: *mut *mut hz_links,
) -> c_int {
    boundary(|| unsafe {
        let out = pointer("out", out)?;
        let Pairing { items, pairs, groups: members } = open(gallery)?.pairs(mirrored != 0, || {})?;
        let link = |&ImagePair { entries: [a, b], similarity, kind, is_mirrored }| {
            let kind = match kind {
                PairKind::Identical => HZ_KIND_IDENTICAL,
                PairKind::Copy => HZ_KIND_COPY,
                PairKind::Crop => HZ_KIND_CROP,
                PairKind::View => HZ_KIND_VIEW,
            };
            hz_link { a: a as c_int, b: b as c_int, similarity, kind, mirrored: is_mirrored.into() }
        };
        let (links, mut kept): (Vec<_>, _) = (pairs.iter().map(link).collect(), Kept::default());
        let ids: Vec<_> = items.iter().map(|item| kept.item(item)[0]).collect();
        let mut groups = vec![-1; ids.len()];
        (0..)
            .zip(&members)
            .for_each(|(group, members)| members.iter().for_each(|&entry| groups[entry] = group));
        let list = hz_links {
            count: links.len() as c_int,
            links: links.as_ptr(),
            entry_count: ids.len() as c_int,
            ids: ids.as_ptr(),
            group_count: members.len() as c_int,
            groups: groups.as_ptr(),
        };
        out.write(Box::into_raw(Box::new(OwnedLinks { list, links, ids, groups, kept })).cast());
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_links_free(links: *mut hz_links) {
    if !links.is_null() {
        drop(unsafe { Box::from_raw(links.cast::<OwnedLinks>()) });
    }
}
