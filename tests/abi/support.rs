//! Safe wrappers of the C calls, and inputs for them.

use std::ffi::{CStr, CString, c_int, c_void};
use std::io::Cursor;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::ptr::{null, null_mut};

use hz_rerank::ffi::*;
use image::{ImageFormat, RgbImage};

pub const LINE: f32 = 0.6;

/// An error's code and message.
pub type Failure = (c_int, String);

pub fn check(status: c_int) -> Result<(), Failure> {
    let message = || unsafe { CStr::from_ptr(hz_last_error()) }.to_string_lossy().into_owned();
    if status == HZ_OK { Ok(()) } else { Err((status, message())) }
}

#[track_caller]
pub fn assert_fails<T>(result: Result<T, Failure>, code: c_int, words: &[&str]) {
    let Err((status, message)) = result else { panic!("expected an error with {words:?}") };
    assert!(status == code && words.iter().all(|word| message.contains(word)), "{status}: {message}");
}

/// An entry that owns its path or its `hz_image`, and what that points to.
pub enum Entry {
    Path(CString),
    Image(Box<hz_image>, #[expect(dead_code, reason = "the image points into it")] Vec<u8>),
    Features(*mut hz_features),
}

unsafe impl Sync for Entry {}

impl Entry {
    pub fn path(path: impl AsRef<Path>) -> Self {
        Self::Path(CString::new(path.as_ref().as_os_str().as_bytes()).unwrap())
    }

    pub fn encoded(bytes: Vec<u8>) -> Self {
        Self::Image(
            Box::new(hz_image {
                encoded: bytes.as_ptr().cast(),
                encoded_size: bytes.len(),
                ..hz_image::init()
            }),
            bytes,
        )
    }

    /// Chroma planes point at the first, so a YUV frame is grey.
    pub fn pixels(format: c_int, (width, height): (u32, u32), stride: usize, bytes: Vec<u8>) -> Self {
        let (planes, strides) = ([bytes.as_ptr().cast(); 3], [stride, 0, 0]);
        let image = hz_image {
            format,
            width: width as c_int,
            height: height as c_int,
            planes,
            strides,
            ..hz_image::init()
        };
        Self::Image(Box::new(image), bytes)
    }

    pub fn rgb(image: &RgbImage) -> Self {
        Self::pixels(HZ_FORMAT_RGB, image.dimensions(), 0, image.to_vec())
    }

    pub fn with(mut self, change: impl FnOnce(&mut hz_image)) -> Self {
        let Self::Image(image, _) = &mut self else { panic!("not an image") };
        change(image);
        self
    }

    pub fn region(self, [x, y, width, height]: [c_int; 4]) -> Self {
        self.with(|image| {
            (image.region_x, image.region_y, image.region_width, image.region_height) = (x, y, width, height)
        })
    }

    /// Features from a call that gives them through an out pointer.
    pub fn given(call: impl FnOnce(*mut *mut hz_features) -> c_int) -> Result<Self, Failure> {
        let mut features = null_mut();
        check(call(&raw mut features)).inspect_err(|_| assert!(features.is_null()))?;
        Ok(Self::Features(features))
    }

    pub fn address(&self) -> *const c_void {
        match self {
            Self::Path(path) => path.as_ptr().cast(),
            Self::Image(image, _) => (&raw const **image).cast(),
            Self::Features(features) => features.cast(),
        }
    }

    pub fn info(&self) -> hz_features_info {
        let mut info = hz_features_info {
            struct_size: size_of::<hz_features_info>() as u32,
            ..unsafe { std::mem::zeroed() }
        };
        check(unsafe { hz_features_inspect(self.address().cast(), &raw mut info) }).unwrap();
        info
    }

    pub fn keypoints(&self) -> &[[f32; 4]] {
        let info = self.info();
        unsafe { std::slice::from_raw_parts(info.keypoints.cast(), info.count as usize) }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        let (features, mut size) = (self.address().cast(), 0);
        check(unsafe { hz_features_serialize(features, null_mut(), 0, &raw mut size) }).unwrap();
        let mut bytes = vec![0u8; size];
        check(unsafe { hz_features_serialize(features, bytes.as_mut_ptr().cast(), size, &raw mut size) })
            .unwrap();
        bytes
    }
}

impl Drop for Entry {
    fn drop(&mut self) {
        if let Self::Features(features) = self {
            unsafe { hz_features_free(*features) };
        }
    }
}

pub fn addresses(entries: &[Entry]) -> Vec<*const c_void> {
    entries.iter().map(Entry::address).collect()
}

#[derive(Debug, PartialEq)]
pub struct Pair {
    pub similarity: f32,
    pub transform: [f64; 9],
    pub points: Vec<[f32; 4]>,
    pub indices: Vec<[c_int; 2]>,
    pub refusal: Option<String>,
    pub differences: Vec<[f32; 4]>,
}

pub struct Handle(pub *mut c_void);

unsafe impl Sync for Handle {}

impl Handle {
    pub fn new(config: &str) -> Self {
        Self::try_new(config).unwrap()
    }

    pub fn try_new(config: &str) -> Result<Self, Failure> {
        let mut handle = null_mut();
        check(unsafe { hz_create(CString::new(config).unwrap().as_ptr(), &raw mut handle) })
            .map(|()| Self(handle))
    }

    pub fn try_extract(&self, entry: &Entry) -> Result<Entry, Failure> {
        Entry::given(|out| unsafe { hz_extract(self.0, entry.address(), out) })
    }

    pub fn extract(&self, entry: &Entry) -> Entry {
        self.try_extract(entry).unwrap()
    }

    pub fn try_rerank(
        &self,
        queries: &[*const c_void],
        gallery: &[*const c_void],
        top_k: usize,
    ) -> Result<Vec<Vec<hz_result>>, Failure> {
        let mut results = vec![UNWRITTEN; queries.len() * top_k];
        let [query_count, gallery_count] = [queries.len(), gallery.len()].map(|count| count as c_int);
        let out = results.as_mut_ptr();
        check(unsafe {
            hz_rerank(
                self.0,
                queries.as_ptr(),
                query_count,
                gallery.as_ptr(),
                gallery_count,
                top_k as c_int,
                out,
            )
        })
        .inspect_err(|_| assert!(results.iter().all(|&result| result == UNWRITTEN)))?;
        Ok(results.chunks(top_k).map(<[_]>::to_vec).collect())
    }

    /// The whole ranking for each query.
    pub fn rerank(&self, queries: &[Entry], gallery: &[Entry]) -> Vec<Vec<hz_result>> {
        self.try_rerank(&addresses(queries), &addresses(gallery), gallery.len()).unwrap()
    }

    pub fn rerank_shortlist(
        &self,
        query: &Entry,
        gallery: &[*const c_void],
        scores: Option<&[f32]>,
        junk: &[c_int],
    ) -> Result<Vec<hz_result>, Failure> {
        let (mut results, count) = (vec![UNWRITTEN; gallery.len()], gallery.len() as c_int);
        let (scores, out) = (scores.map_or(null(), <[f32]>::as_ptr), results.as_mut_ptr());
        check(unsafe {
            hz_shortlist_rerank(
                self.0,
                query.address(),
                gallery.as_ptr(),
                count,
                scores,
                junk.as_ptr(),
                junk.len() as c_int,
                count,
                out,
            )
        })?;
        Ok(results)
    }

    pub fn try_pair(&self, query: &Entry, gallery: &Entry) -> Result<Pair, Failure> {
        let mut out = null_mut();
        unsafe {
            check(hz_pair_verify(self.0, query.address(), gallery.address(), &raw mut out))?;
            let hz_pair {
                similarity,
                inliers,
                transform,
                points,
                indices,
                refusal,
                difference_count,
                differences,
                ..
            } = *out;
            let refusal = refusal.as_ref().map(|text| CStr::from_ptr(text).to_string_lossy().into());
            let differences =
                std::slice::from_raw_parts(differences.cast(), difference_count as usize).to_vec();
            let points = std::slice::from_raw_parts(points.cast(), inliers as usize).to_vec();
            let indices = std::slice::from_raw_parts(indices.cast(), inliers as usize).to_vec();
            hz_pair_free(out);
            Ok(Pair { similarity, transform, points, indices, refusal, differences })
        }
    }

    pub fn pair(&self, query: &Entry, gallery: &Entry) -> Pair {
        self.try_pair(query, gallery).unwrap()
    }

    pub fn verifies(&self, query: &RgbImage, gallery: &RgbImage) -> bool {
        self.pair(&Entry::rgb(query), &Entry::rgb(gallery)).similarity > LINE
    }

    /// How many ordered pairs of different entries are verified, and how many there are.
    pub fn verified_among(&self, entries: &[Entry]) -> (usize, usize) {
        let rankings = self.rerank(entries, entries).into_iter().zip(0..);
        let verified = rankings
            .map(|(row, own)| row.iter().filter(|hit| hit.index != own && hit.similarity > LINE).count());
        (verified.sum(), entries.len() * (entries.len() - 1))
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        unsafe { hz_destroy(self.0) };
    }
}

pub const UNWRITTEN: hz_result = hz_result { index: -7, similarity: -7.0, score: -7.0, inliers: -7 };

pub fn rgb_entries(images: impl IntoIterator<Item = RgbImage>) -> Vec<Entry> {
    images.into_iter().map(|image| Entry::rgb(&image)).collect()
}

pub fn photo_of(seed: u64) -> RgbImage {
    hz_scenes::photograph(&hz_scenes::scene(seed), seed).0
}

pub fn encode(image: impl Into<image::DynamicImage>, format: ImageFormat) -> Vec<u8> {
    let mut bytes = Cursor::new(Vec::new());
    image.into().write_to(&mut bytes, format).unwrap();
    bytes.into_inner()
}

pub fn project<T: Into<f64>>(h: [T; 9], [x, y]: [f64; 2]) -> [f64; 2] {
    let h = h.map(Into::into);
    let w = h[6] * x + h[7] * y + h[8];
    [(h[0] * x + h[1] * y + h[2]) / w, (h[3] * x + h[4] * y + h[5]) / w]
}

/// The largest distance between a found transform and the true map, at points inside a 640 × 480 image.
pub fn worst_error(found: [f64; 9], truth: impl Fn([f64; 2]) -> [f64; 2]) -> f64 {
    let error = |point| {
        let ([x, y], [u, v]) = (project(found, point), truth(point));
        (x - u).hypot(y - v)
    };
    [[160.0, 120.0], [480.0, 120.0], [320.0, 240.0], [160.0, 360.0], [480.0, 360.0]]
        .map(error)
        .into_iter()
        .max_by(f64::total_cmp)
        .unwrap()
}

/// A folder of the public data sets, which lie beside the repository or where `HZ_DATA` says. The tests that call
/// this are ignored by default, and `make test` runs them where the sets are.
pub fn shared(folder: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared/data");
    std::env::var_os("HZ_DATA").map_or_else(beside, PathBuf::from).join(folder)
}

pub fn children(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = folder.read_dir().unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
