//! Following a gallery's entries through a video.

use std::sync::{Mutex, MutexGuard, PoisonError};

use libc::{c_int, c_void};

use super::arguments::pointer;
use super::entry::entry;
use super::error::boundary;
use super::gallery::{hz_gallery, open};
use super::object::Object;
use super::objects::hz_objects;
use crate::engine::Tracker;
use crate::error::Result;

/// Follows a gallery's entries through the frames of one video.
pub struct hz_tracker {
    _opaque: (),
}

impl Object for hz_tracker {
    const TAG: [u8; 8] = *b"\xFFHZTRACK";
    const NAME: &str = "an hz_tracker";
    type Value = Mutex<Tracker>;
}

unsafe fn locked<'a>(tracker: *const hz_tracker) -> Result<MutexGuard<'a, Tracker>> {
    Ok(unsafe { hz_tracker::open("tracker", tracker) }?.lock().unwrap_or_else(PoisonError::into_inner))
}

/// Makes a tracker of a gallery's entries. Free it with hz_tracker_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_tracker_create(gallery: *const hz_gallery, out: *mut *mut hz_tracker) -> c_int {
    boundary(|| unsafe {
        pointer("out", out)?.write(hz_tracker::give(Tracker::new(open(gallery)?.clone())?));
        Ok(())
    })
}

/// Takes in the next frame, which is any entry and was taken so many seconds after any start. Gives the objects that are in view, were
/// a moment ago, or have now gone. Free them with hz_objects_free. After an error the tracker can go on with the next frame.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_tracker_update(
    tracker: *mut hz_tracker,
    frame: *const c_void,
    seconds: f64,
    out: *mut *mut hz_objects,
) -> c_int {
    boundary(|| unsafe {
        let (mut tracker, out) = (locked(tracker)?, pointer("out", out)?);
        let frame = entry(tracker.gallery().engine(), "frame", frame)?;
        out.write(hz_objects::of_tracks(&tracker.update(&frame, seconds)?));
        Ok(())
    })
}

/// Ends the video, and gives the objects that were left, all gone. The next frame begins another.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_tracker_finish(tracker: *mut hz_tracker, out: *mut *mut hz_objects) -> c_int {
    boundary(|| unsafe {
        pointer("out", out)?.write(hz_objects::of_tracks(&locked(tracker)?.finish()));
        Ok(())
    })
}

/// NULL is ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn hz_tracker_free(tracker: *mut hz_tracker) {
    unsafe { hz_tracker::free(tracker) }
}
