//! Galleries: what is stored of them, and their arguments. `tests/python/test_gallery.py` has the rest.

use std::ffi::{CStr, c_int};
use std::ptr::{null, null_mut};

use hz_rerank::ffi::*;

use crate::support::*;

struct Gallery(*mut hz_gallery);

/// An id, a label and a similarity.
type Row = (Vec<u8>, Option<Vec<u8>>, f32);

impl Gallery {
    fn given(call: impl FnOnce(*mut *mut hz_gallery) -> c_int) -> Self {
        let mut gallery = null_mut();
        check(call(&raw mut gallery)).unwrap();
        Self(gallery)
    }

    fn best(&self, query: &Entry) -> Row {
        let (mut out, text) = (null_mut(), |text| unsafe { CStr::from_ptr(text) }.to_bytes().to_vec());
        unsafe {
            check(hz_gallery_search(self.0, &query.address(), 1, 1, &raw mut out)).unwrap();
            let hz_hit { id, label, similarity, .. } = *(*out).hits;
            let row = (text(id), (!label.is_null()).then(|| text(label)), similarity);
            hz_hits_free(out);
            row
        }
    }
}

impl Drop for Gallery {
    fn drop(&mut self) {
        unsafe { hz_gallery_close(self.0) };
    }
}

/// Both were made from scenes 0 to 2, with a small codebook of their own.
#[test]
fn a_gallery_and_an_export_of_version_1_open_whole_and_take_more() {
    let (folder, export) = (tempfile::tempdir().unwrap(), include_bytes!("../fixtures/export.v1.bin"));
    std::fs::write(folder.path().join("old"), include_bytes!("../fixtures/gallery.v1.hz")).unwrap();
    let path = Entry::path(folder.path().join("old"));
    let galleries = [
        Gallery::given(|out| unsafe { hz_gallery_open(path.address().cast(), null(), 0, out) }),
        Gallery::given(|out| unsafe { hz_gallery_load(export.as_ptr().cast(), export.len(), null(), out) }),
    ];
    let expected: [(&[u8], Option<&[u8]>); 4] = [
        (b"zero", Some(b"first")),
        (b"one", None),
        (b"\xd5\xd5 two", Some(b"third")),
        (b"new", Some(b"fourth")),
    ];
    for gallery in galleries {
        let [wrong, new] = [9, 3].map(|seed| Entry::rgb(&hz_scenes::scene(seed)));
        check(unsafe { hz_gallery_add(gallery.0, c"new".as_ptr(), null(), wrong.address()) }).unwrap();
        let again = unsafe { hz_gallery_add(gallery.0, c"new".as_ptr(), null(), new.address()) };
        assert_fails(check(again), HZ_ERROR_ARGUMENT, &["\"new\"", "already"]);
        check(unsafe { hz_gallery_replace(gallery.0, c"new".as_ptr(), c"fourth".as_ptr(), new.address()) })
            .unwrap();
        for (seed, expected) in (0..).zip(expected) {
            let (id, label, similarity) = gallery.best(&Entry::rgb(&photo_of(seed)));
            assert!((&id[..], label.as_deref()) == expected && similarity > LINE, "{seed}: {similarity}");
        }
    }
}

#[test]
fn a_null_argument_is_named_and_nothing_is_no_error() {
    let (gallery, image) =
        (Gallery::given(|out| unsafe { hz_gallery_create(null(), out) }), Entry::rgb(&photo_of(0)));
    let fails = |status, name: &str| assert_fails(check(status), HZ_ERROR_ARGUMENT, &[name, "NULL"]);
    unsafe {
        fails(hz_gallery_open(null(), null(), 1, &mut null_mut()), "path");
        fails(hz_gallery_load(null(), 9, null(), &mut null_mut()), "bytes");
        fails(hz_gallery_add(null(), c"id".as_ptr(), null(), image.address()), "gallery");
        fails(hz_gallery_add(gallery.0, null(), null(), image.address()), "id");
        fails(hz_gallery_batch_add(gallery.0, &c"id".as_ptr(), null(), &null(), 1, 0), "batch[0]");
        fails(hz_gallery_remove(gallery.0, &null(), 1, null_mut()), "ids[0]");
        fails(hz_gallery_search(gallery.0, &image.address(), 1, 1, null_mut()), "out");
        fails(hz_gallery_count(gallery.0, null_mut()), "count");
        fails(hz_pair_draw(null(), null(), null(), &mut null_mut()), "handle");
        fails(hz_rankings_evaluate(null(), 0.6, &mut hz_figures::default(), null_mut()), "rankings");
        check(hz_gallery_batch_add(gallery.0, null(), null(), null(), 0, 0)).unwrap();
        check(hz_gallery_remove(gallery.0, null(), 0, null_mut())).unwrap();
        let mut hits = null_mut();
        check(hz_gallery_search(gallery.0, &image.address(), 1, c_int::MAX, &raw mut hits)).unwrap();
        assert_eq!(((*hits).rows, (*hits).count), (1, 0));
        hz_hits_free(hits);
        let short = hz_gallery_serialize(gallery.0, [0u8; 8].as_mut_ptr().cast(), 8, &mut 0);
        assert_fails(check(short), HZ_ERROR_ARGUMENT, &["capacity is 8"]);
    }
}

#[test]
fn enrolling_again_gives_an_old_entry_its_picture() {
    use hz_rerank::image::{PixelFormat, Pixels, Source};
    use hz_rerank::{Enrolled, Item, Overrides};

    let (folder, image) = (tempfile::tempdir().unwrap(), hz_scenes::scene(0));
    std::fs::write(folder.path().join("old"), include_bytes!("../fixtures/gallery.v1.hz")).unwrap();
    let gallery = hz_rerank::Gallery::open(&folder.path().join("old"), Overrides::default(), false).unwrap();
    let pixels = Source::Pixels(Pixels::new(PixelFormat::Rgb, 640, 480, 0, &image).unwrap());
    let batch = [(
        Item { id: "zero".into(), label: Some("first".into()) }.into(),
        hz_rerank::Entry::Image(pixels.into()),
    )];
    let has_picture = || gallery.features(b"zero").unwrap().has_picture();
    assert!(!has_picture());
    assert!(matches!(gallery.enroll(&batch, || ()).unwrap()[..], [Enrolled::Replaced]) && has_picture());
    assert!(matches!(gallery.enroll(&batch, || ()).unwrap()[..], [Enrolled::Unchanged]));
}
