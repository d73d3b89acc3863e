//! The objects in a photo or a frame.

use libc::{c_char, c_int, c_void};

use super::arguments::pointer;
use super::entry::entry;
use super::error::boundary;
use super::gallery::{hz_gallery, open};
use super::kept::{Kept, hz_data};
use crate::objects::{Object, Track, TrackState};

/// One verified instance of a gallery's entry.
#[repr(C)]
pub struct hz_object {
    pub id: *const c_char,
    /// NULL for none.
    pub label: *const c_char,
    pub data: hz_data,
    pub similarity: f32,
    pub inliers: c_int,
    /// The homography from query pixels to the entry's, by rows, its last element 1.
    pub transform: [f64; 9],
    /// x and y of the entry's corners in the query, clockwise from its top left. They may lie outside it.
    pub outline: [f32; 8],
}

/// The object is reported for the first time.
pub const HZ_TRACK_APPEARED: c_int = 0;
pub const HZ_TRACK_VISIBLE: c_int = 1;
/// It is blurred or covered, or has just left, and has its last outline.
pub const HZ_TRACK_HIDDEN: c_int = 2;
/// It is reported for the last time.
pub const HZ_TRACK_GONE: c_int = 3;

/// One appearance of an object.
#[repr(C)]
pub struct hz_track {
    /// It lasts while the object is in view, and counts appearances from 1.
    pub number: i64,
    /// One of HZ_TRACK_*.
    pub state: c_int,
    /// The first and the last frame in which it was seen, counted from 0, and their times.
    pub first_frame: i64,
    pub last_frame: i64,
    pub first_seconds: f64,
    pub last_seconds: f64,
}

impl hz_track {
    fn of(&Track { number, state, frames, seconds: [first_seconds, last_seconds], .. }: &Track) -> Self {
        let [number, first_frame, last_frame] = [number, frames[0], frames[1]].map(u64::cast_signed);
        let state = match state {
            TrackState::Appeared => HZ_TRACK_APPEARED,
            TrackState::Visible => HZ_TRACK_VISIBLE,
            TrackState::Hidden => HZ_TRACK_HIDDEN,
            TrackState::Gone => HZ_TRACK_GONE,
        };
        Self { number, state, first_frame, last_frame, first_seconds, last_seconds }
    }
}

/// The library owns it, with its strings; later versions may add fields at its end.
#[repr(C)]
pub struct hz_objects {
    pub count: c_int,
    pub objects: *const hz_object,
    /// 1 if hz_gallery_locate was interrupted before it had looked everywhere, and otherwise 0.
    pub partial: c_int,
    /// From a tracker, one for each object; otherwise NULL.
    pub tracks: *const hz_track,
}

#[repr(C)]
struct OwnedObjects {
    list: hz_objects,
    objects: Vec<hz_object>,
    tracks: Option<Vec<hz_track>>,
    kept: Kept,
}

impl hz_objects {
    fn of<'a>(
        objects: impl Iterator<Item = &'a Object>,
        is_partial: bool,
        tracks: Option<Vec<hz_track>>,
    ) -> *mut Self {
        let mut kept = Kept::default();
        let convert = |object: &Object| {
            let [id, label] = kept.item(&object.item);
            hz_object {
                id,
                label,
                data: kept.data(&object.data),
                similarity: object.similarity,
                inliers: object.inliers as c_int,
                transform: object.transform.rows(),
                outline: bytemuck::cast(object.outline.0),
            }
        };
        let objects: Vec<_> = objects.map(convert).collect();
        let list = Self {
            count: objects.len() as c_int,
            objects: objects.as_ptr(),
            partial: is_partial.into(),
            tracks: tracks.as_ref().map_or(std::ptr::null(), Vec::as_ptr),
        };
        Box::into_raw(Box::new(OwnedObjects { list, objects, tracks, kept })).cast()
    }

    pub(super) fn of_tracks(tracks: &[Track]) -> *mut Self {
        Self::of(
            tracks.iter().map(|track| &track.object),
            false,
            Some(tracks.iter().map(hz_track::of).collect()),
        )
    }
}

/// Gives every instance of every entry in a photo, with one winner for each place, the most similar first. It looks at the photo
/// in full detail. Free them with hz_objects_free.
///
/// Unless allow_partial is 0, a call that is interrupted (see hz_interrupt_set) succeeds with what it has so far.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_gallery_locate(
    gallery: *const hz_gallery,
    query: *const c_void,
    allow_partial: c_int,
    out: *mut *mut hz_objects,
) -> c_int {
    boundary(|| unsafe {
        let (gallery, out) = (open(gallery)?, pointer("out", out)?);
        let located = gallery.locate(&entry(gallery.engine(), "query", query)?, allow_partial != 0)?;
        out.write(hz_objects::of(located.objects.iter(), located.is_partial, None));
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_objects_free(objects: *mut hz_objects) {
    if !objects.is_null() {
        drop(unsafe { Box::from_raw(objects.cast::<OwnedObjects>()) });
    }
}
