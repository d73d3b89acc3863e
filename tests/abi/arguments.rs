//! Bad arguments get a code and a message, and leave the outputs alone.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{null, null_mut};

use hz_rerank::ffi::*;
use hz_scenes::scene;
use image::ImageFormat;

use crate::support::*;

/// The arguments of a good call with one query, two gallery entries and a top 2.
struct Call {
    handle: *const c_void,
    queries: *mut *const c_void,
    gallery: *mut *const c_void,
    counts: [c_int; 3],
    similarities: *mut *mut f32,
    indices: *mut *mut c_int,
}

fn call_with(change: impl FnOnce(&mut Call)) -> Result<([f32; 2], [c_int; 2]), Failure> {
    let (handle, image) = (Handle::new("threads = 1"), Entry::rgb(&scene(1)));
    let (mut queries, mut gallery, mut outputs) =
        ([image.address()], [image.address(); 2], ([-7.0; 2], [-7; 2]));
    let (mut similarities, mut indices) = (outputs.0.as_mut_ptr(), outputs.1.as_mut_ptr());
    let (queries, gallery, similarities, indices) =
        (queries.as_mut_ptr(), gallery.as_mut_ptr(), &raw mut similarities, &raw mut indices);
    let mut call = Call { handle: handle.0, queries, gallery, counts: [1, 2, 2], similarities, indices };
    change(&mut call);
    let Call { handle, queries, gallery, counts: [a, b, top_k], similarities, indices } = call;
    check(unsafe {
        hz_reRank_By_Geometric_Verification(
            handle,
            queries.cast(),
            a,
            gallery.cast(),
            b,
            top_k,
            similarities,
            indices,
        )
    })
    .inspect_err(|_| assert_eq!(outputs, ([-7.0; 2], [-7; 2])))?;
    Ok(outputs)
}

#[test]
fn each_bad_argument_of_the_rerank_call_is_named() {
    let fails = |change: fn(&mut Call), words| assert_fails(call_with(change), HZ_ERROR_ARGUMENT, &[words]);
    fails(|call| call.handle = null(), "handle is NULL");
    fails(|call| call.handle = c"a path".as_ptr().cast(), "handle is not one");
    fails(|call| call.queries = null_mut(), "ppQuery is NULL");
    fails(|call| call.gallery = null_mut(), "ppGallery is NULL");
    fails(|call| call.similarities = null_mut(), "pSimilarity is NULL");
    fails(|call| call.indices = null_mut(), "pIndex is NULL");
    fails(|call| call.counts[0] = -1, "nQuery is -1");
    fails(|call| call.counts[1] = -2, "nGallery is -2");
    fails(|call| call.counts[2] = c_int::MIN, "nTopK is -2147483648");
    fails(|call| unsafe { *call.queries = null() }, "query[0] is NULL");
    fails(|call| unsafe { *call.gallery.add(1) = null() }, "gallery[1] is NULL");
    fails(|call| unsafe { *call.indices = null_mut() }, "pIndex[0] is NULL");
}

#[test]
fn empty_arrays_succeed_and_may_be_null() {
    assert_eq!(call_with(|_| {}).unwrap().1, [0, 1]);
    assert_eq!(call_with(|call| (call.gallery, call.counts[1]) = (null_mut(), 0)), Ok(([0.0; 2], [-1; 2])));
    for count in [0, 2] {
        let none = |call: &mut Call| {
            (call.similarities, call.indices, call.counts[count]) = (null_mut(), null_mut(), 0)
        };
        assert_eq!(call_with(none), Ok(([-7.0; 2], [-7; 2])));
    }
}

#[test]
fn each_bad_field_of_an_image_is_named() {
    let handle = Handle::new("");
    let fails = |change: fn(&mut hz_image), code, words| {
        assert_fails(handle.try_extract(&Entry::rgb(&scene(1)).with(change)), code, &["entry", words]);
    };
    fails(|image| image.strides[0] = 1919, HZ_ERROR_ARGUMENT, "strides[0] is 1919");
    fails(|image| image.strides[0] = usize::MAX - 1919, HZ_ERROR_ARGUMENT, "too large");
    fails(|image| image.planes[0] = null(), HZ_ERROR_ARGUMENT, "planes[0] is NULL");
    fails(
        |image| (image.format, image.planes[2]) = (HZ_FORMAT_I420, null()),
        HZ_ERROR_ARGUMENT,
        "planes[2] is NULL",
    );
    fails(
        |image| (image.format, image.strides[1]) = (HZ_FORMAT_NV12, 320),
        HZ_ERROR_ARGUMENT,
        "strides[1] is 320",
    );
    fails(|image| image.width = -640, HZ_ERROR_ARGUMENT, "width is -640");
    fails(|image| image.height = 0, HZ_ERROR_ARGUMENT, "height");
    fails(|image| image.format = 77, HZ_ERROR_ARGUMENT, "format is 77");
    fails(|image| image.format = HZ_FORMAT_ENCODED, HZ_ERROR_ARGUMENT, "encoded is NULL");
    fails(|image| image.quarter_turns = 90, HZ_ERROR_ARGUMENT, "quarter_turns is 90");
    fails(|image| image.struct_size = 16, HZ_ERROR_ARGUMENT, "struct_size is 16");
    fails(|image| image.tag = [0; 8], HZ_ERROR_ARGUMENT, "HZ_IMAGE_INIT");
    fails(|image| image.region_width = 10, HZ_ERROR_ARGUMENT, "region");
    fails(
        |image| (image.region_x, image.region_width, image.region_height) = (600, 41, 9),
        HZ_ERROR_ARGUMENT,
        "region",
    );
    fails(|image| (image.width, image.height) = (60_000, 60_000), HZ_ERROR_LIMIT, "268435456");
}

#[test]
fn bare_encoded_bytes_get_an_error_that_points_to_hz_image() {
    let handle = Handle::new("");
    for bytes in [encode(scene(1), ImageFormat::Jpeg), encode(scene(1), ImageFormat::Png), vec![b'a'; 5000]] {
        assert_fails(
            handle.try_rerank(&[bytes.as_ptr().cast()], &[], 1),
            HZ_ERROR_ARGUMENT,
            &["query[0]", "hz_image"],
        );
    }
}

#[test]
fn a_path_that_is_no_readable_file_is_named_with_its_index() {
    let (handle, folder, good) = (Handle::new(""), tempfile::tempdir().unwrap(), Entry::rgb(&scene(1)));
    let pipe = Entry::path(folder.path().join("pipe"));
    assert_eq!(unsafe { libc::mkfifo(pipe.address().cast(), 0o600) }, 0);
    let cases = [
        (Entry::path("no/such.jpg"), "no/such.jpg"),
        (Entry::path(folder.path()), "a folder"),
        (pipe, "not a regular file"),
    ];
    for (bad, words) in cases {
        let result = handle.try_rerank(&[good.address()], &[good.address(), bad.address()], 2);
        assert_fails(result, HZ_ERROR_IO, &["gallery[1]", words]);
    }
}

#[test]
fn every_other_call_refuses_null() {
    let (handle, path) = (Handle::new(""), c"x".as_ptr().cast());
    let features = handle.extract(&Entry::rgb(&scene(1)));
    let fails = |status, name: &str| assert_fails(check(status), HZ_ERROR_ARGUMENT, &[name, "NULL"]);
    unsafe {
        fails(hz_create(null(), null_mut()), "pHandle");
        fails(hz_config_get(handle.0, null_mut()), "toml");
        fails(hz_simd_get(null(), &mut null()), "handle");
        fails(hz_time_get(handle.0, &mut 0.0, null_mut()), "verification");
        fails(hz_extract(handle.0, null(), &mut null_mut()), "entry");
        fails(hz_extract(handle.0, path, null_mut()), "out");
        fails(hz_batch_extract(handle.0, null(), 1, &mut null_mut()), "batch");
        fails(hz_rerank(handle.0, &path, 1, &path, 1, 1, null_mut()), "results");
        fails(hz_shortlist_rerank(handle.0, path, &path, 1, null(), null(), 1, 0, null_mut()), "junk");
        fails(hz_pair_verify(handle.0, path, null(), &mut null_mut()), "gallery");
        fails(hz_points_fit(null(), null(), 4, null(), &mut hz_fit::default(), null_mut()), "source");
        fails(hz_features_create(null(), &mut null_mut()), "arrays");
        fails(hz_features_load(null(), 9, &mut null_mut()), "bytes");
        fails(hz_features_save(features.address().cast(), null()), "path");
        fails(hz_features_serialize(null(), null_mut(), 0, &mut 0), "features");
        fails(hz_features_inspect(features.address().cast(), null_mut()), "info");
        hz_destroy(null_mut());
        hz_features_free(null_mut());
        hz_pair_free(null_mut());
    }
}

#[test]
fn a_bad_configuration_names_its_key() {
    let cases = [
        ("shortlists = 5", "shortlists"),
        ("[extract]\nfeatures = 5", "features"),
        ("threads = -1", "threads"),
        ("threads = 0", "threads is 0"),
        ("profile = 'best'", "builtin"),
        ("verify.ratio = nan", "verify.ratio"),
        ("extract.max_features = 70000", "65535"),
        ("[frames]\nwidth = 64\nheight = 48", "format"),
        ("frames = { width = 64, height = 48, format = 'bgr', stride = 64 }", "stride 64"),
        ("threads", "line 1"),
    ];
    for (config, words) in cases {
        assert_fails(Handle::try_new(config), HZ_ERROR_CONFIG, &[words]);
    }
    assert_fails(Handle::try_new("codebook = 'none.codebook'"), HZ_ERROR_IO, &["none.codebook"]);
    assert_fails(Handle::try_new("codebook = 'Cargo.toml'"), HZ_ERROR_FORMAT, &["not a codebook"]);
}

#[test]
fn the_effective_configuration_has_every_key_and_makes_the_same_handle() {
    let effective = |config: &str| {
        let (handle, mut text) = (Handle::new(config), null());
        check(unsafe { hz_config_get(handle.0, &raw mut text) }).unwrap();
        unsafe { CStr::from_ptr(text) }.to_str().unwrap().to_owned()
    };
    let text =
        effective("\u{feff}shortlist = 7\r\n[frames]\r\nwidth = 64\r\nheight = 48\r\nformat = 'NV12'\r\n");
    for line in [
        "profile = \"builtin\"",
        "shortlist = 7",
        "cache_mb = 256",
        "max_features = 1000",
        "format = \"nv12\"",
    ] {
        assert!(text.lines().any(|other| other == line), "{line} in {text}");
    }
    assert_eq!(effective(&text), text);
    assert_eq!(unsafe { CStr::from_ptr(hz_version()) }.to_str(), Ok(env!("CARGO_PKG_VERSION")));
}

#[test]
fn the_last_error_belongs_to_its_thread() {
    assert!(Handle::try_new("nonsense").is_err());
    assert!(std::thread::spawn(|| unsafe { CStr::from_ptr(hz_last_error()) }.is_empty()).join().unwrap());
    assert!(!unsafe { CStr::from_ptr(hz_last_error()) }.is_empty());
}
