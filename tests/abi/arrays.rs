//! Features from a caller's own arrays, which also let a test choose exactly what matches what.

use std::ffi::c_int;
use std::ptr::null;

use hz_rerank::ffi::*;
use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

use crate::support::*;

#[derive(Clone)]
pub struct Own {
    points: Vec<[f32; 2]>,
    descriptors: Vec<f32>,
    length: usize,
    framed: bool,
    global: Vec<f32>,
}

impl Own {
    /// Points all over a 640 × 480 image, with descriptors that depend on the seed and the index alone.
    pub fn new(seed: u64, count: usize, length: usize) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(seed);
        let descriptors = (0..count * length).map(|_| rng.random_range(-1.0..1.0)).collect();
        Self { points: vec![[0.0; 2]; count], descriptors, length, framed: false, global: Vec::new() }
            .scattered(seed)
    }

    fn scattered(self, seed: u64) -> Self {
        let mut rng = ChaCha8Rng::seed_from_u64(!seed);
        self.placed(|_, _| [rng.random_range(0.0..640.0), rng.random_range(0.0..480.0)])
    }

    fn placed(mut self, mut place: impl FnMut(usize, [f32; 2]) -> [f32; 2]) -> Self {
        self.points.iter_mut().enumerate().for_each(|(index, point)| *point = place(index, *point));
        self
    }

    fn shifted(&self) -> Self {
        self.clone().placed(|_, [x, y]| [0.8 * x + 30.0, 0.8 * y + 20.0])
    }

    fn try_create(&self, change: impl FnOnce(&mut hz_arrays)) -> Result<Entry, Failure> {
        let (scales, angles) = (vec![3.0; self.points.len()], vec![0.5; self.points.len()]);
        let mut arrays = hz_arrays {
            struct_size: size_of::<hz_arrays>() as u32,
            count: self.points.len() as c_int,
            points: self.points.as_ptr().cast(),
            descriptor_type: HZ_DESCRIPTOR_FLOAT,
            descriptor_length: self.length as c_int,
            descriptors: self.descriptors.as_ptr().cast(),
            scales: if self.framed { scales.as_ptr() } else { null() },
            angles: if self.framed { angles.as_ptr() } else { null() },
            strengths: null(),
            global: self.global.as_ptr(),
            global_length: self.global.len() as c_int,
            width: 640,
            height: 480,
        };
        change(&mut arrays);
        Entry::given(|out| unsafe { hz_features_create(&raw const arrays, out) })
    }

    pub fn floats(&self) -> Entry {
        self.try_create(|_| {}).unwrap()
    }

    /// One byte for each float.
    pub fn bits(&self) -> Entry {
        let bytes: Vec<u8> = self.descriptors.iter().map(|value| (128.0 + 128.0 * value) as u8).collect();
        self.try_create(|arrays| {
            (arrays.descriptor_type, arrays.descriptors) = (HZ_DESCRIPTOR_BINARY, bytes.as_ptr().cast())
        })
        .unwrap()
    }
}

/// The pair as verified without frames and with them.
fn both_ways(query: &Own, gallery: &Own) -> [Pair; 2] {
    [false, true].map(|framed| {
        let [query, gallery] = [query, gallery].map(|own| Own { framed, ..own.clone() }.floats());
        Handle::new("threads = 1").pair(&query, &gallery)
    })
}

#[test]
fn float_and_binary_descriptors_of_any_length_verify_a_true_pair() {
    let handle = Handle::new("");
    for length in [5, 32, 40, 61, 128, 1024] {
        let query = Own::new(1, 200, length);
        let mut gallery = query.shifted();
        let bits = handle.pair(&query.bits(), &gallery.bits());
        gallery.descriptors.iter_mut().for_each(|value| *value *= 512.0);
        for pair in both_ways(&query, &gallery).into_iter().chain([bits]) {
            assert!(
                pair.similarity > LINE
                    && pair.indices.len() > 190
                    && pair.indices.iter().all(|[a, b]| a == b),
                "{length}"
            );
            assert!(worst_error(pair.transform, |[x, y]| [0.8 * x + 30.0, 0.8 * y + 20.0]) < 1e-3);
        }
    }
}

#[test]
fn frames_that_disagree_with_the_points_do_not_hide_a_true_pair() {
    let query = Own::new(2, 100, 32);
    let turned = query.clone().placed(|_, [x, y]| [639.0 - x, 479.0 - y]);
    assert!(both_ways(&query, &turned).iter().all(|pair| pair.similarity > LINE));
}

#[test]
fn many_chance_matches_are_not_verified() {
    for (seed, count) in (0..24).zip([30, 100, 300, 1000].into_iter().cycle()) {
        let query = Own::new(seed, count, 32);
        let similarities =
            both_ways(&query, &query.clone().scattered(seed + 100)).map(|pair| pair.similarity);
        assert!(
            similarities.iter().all(|&similarity| similarity < LINE),
            "{count} matches: {similarities:?}"
        );
    }
}

#[test]
fn one_point_one_blob_and_a_few_bursts_count_once_each() {
    let spread = Own::new(3, 200, 32);
    let one_point = spread.clone().placed(|_, _| [300.0, 200.0]);
    let blob = spread.clone().placed(|_, [x, y]| [300.0 + x / 16.0, 200.0 + y / 12.0]);
    let centres = [[112.0, 140.0], [504.0, 126.0], [308.0, 350.0], [140.0, 322.0]];
    let bursts = spread
        .clone()
        .placed(|i, [x, y]| [centres[i % 4][0] + x / 100.0 - 3.0, centres[i % 4][1] + y / 80.0 - 3.0]);
    for (name, query, gallery) in
        [("point", &spread, &one_point), ("blob", &blob, &blob), ("bursts", &bursts, &bursts)]
    {
        assert!(both_ways(query, gallery).iter().all(|pair| pair.similarity < LINE), "{name}");
    }
}

#[test]
fn a_line_or_too_few_matches_give_no_model() {
    let lines = [|[x, _]: [f32; 2]| [x, 240.0], |[x, _]: [f32; 2]| [x, 100.0 + x / 3.0]];
    let lines = lines.map(|line| Own::new(4, 100, 32).placed(|_, point| line(point)));
    for query in (0..=4).map(|count| Own::new(5, count, 32)).chain(lines) {
        for pair in
            both_ways(&query, &query.shifted()).into_iter().chain(both_ways(&Own::new(6, 50, 32), &query))
        {
            assert!(
                pair.similarity < LINE && pair.points.is_empty() && pair.transform == [0.0; 9],
                "{pair:?}"
            );
        }
    }
}

#[test]
fn global_descriptors_choose_the_shortlist_and_without_them_all_are_verified() {
    let with = |own: &Own, global: &[f32]| Own { global: global.to_vec(), ..own.clone() }.floats();
    let (query, other) = (Own::new(7, 100, 32), Own::new(8, 100, 32));
    let gallery =
        [with(&query.shifted(), &[0.0, 2.0]), with(&other, &[3.0, 4.0]), with(&other, &[-1.0, 0.0])];
    let rank = |config, global: &[f32]| {
        let row = Handle::new(config)
            .try_rerank(&[with(&query, global).address()], &addresses(&gallery), 3)?
            .remove(0);
        Ok(row
            .iter()
            .map(|result| (result.index, result.score, result.similarity > LINE))
            .collect::<Vec<_>>())
    };
    assert_eq!(
        rank("shortlist = 1", &[5.0, 0.0]),
        Ok(vec![(1, 0.6, false), (0, 0.0, false), (2, -1.0, false)])
    );
    assert_eq!(rank("shortlist = 2", &[5.0, 0.0]).unwrap()[0], (0, 0.0, true));
    assert_eq!(rank("shortlist = 1", &[]).unwrap()[0], (0, 0.0, true));
    assert_fails(rank("shortlist = 0", &[]), HZ_ERROR_INCOMPATIBLE, &["global"]);
    assert_fails(rank("", &[1.0; 3]), HZ_ERROR_INCOMPATIBLE, &["gallery[0]", "3 and 2"]);
}

#[test]
fn features_that_cannot_be_compared_are_an_error() {
    let (handle, own) = (Handle::new(""), Own::new(9, 20, 32));
    let others = [
        (Own::new(9, 20, 40).floats(), "40 dimensions"),
        (own.bits(), "256 bits"),
        (Entry::rgb(&hz_scenes::scene(1)), "built-in"),
    ];
    for (other, words) in others {
        assert_fails(
            handle.try_pair(&own.floats(), &other),
            HZ_ERROR_INCOMPATIBLE,
            &["32 dimensions", words],
        );
        assert_fails(
            handle.try_rerank(&[other.address()], &[own.floats().address()], 1),
            HZ_ERROR_INCOMPATIBLE,
            &["gallery[0]", words],
        );
    }
}

#[test]
fn bad_arrays_are_named() {
    let fails = |change: fn(&mut hz_arrays), code, words| {
        assert_fails(Own::new(1, 2, 2).try_create(change), code, &[words])
    };
    fails(
        |arrays| arrays.descriptors = const { &[0.0, 1.0, f32::NAN, 1.0] }.as_ptr().cast(),
        HZ_ERROR_ARGUMENT,
        "descriptors[1]",
    );
    fails(
        |arrays| arrays.points = const { &[0.0, f32::INFINITY, 1.0, 1.0] }.as_ptr(),
        HZ_ERROR_ARGUMENT,
        "points[0]",
    );
    fails(|arrays| arrays.angles = const { &[1.0, 270.0] }.as_ptr(), HZ_ERROR_ARGUMENT, "degrees");
    fails(|arrays| arrays.scales = const { &[1.0, 0.0] }.as_ptr(), HZ_ERROR_ARGUMENT, "scales[1]");
    fails(
        |arrays| (arrays.global, arrays.global_length) = (const { &f32::NAN }, 1),
        HZ_ERROR_ARGUMENT,
        "global[0]",
    );
    fails(|arrays| arrays.descriptors = null(), HZ_ERROR_ARGUMENT, "descriptors is NULL");
    fails(|arrays| arrays.descriptor_length = 0, HZ_ERROR_ARGUMENT, "length of 0");
    fails(|arrays| arrays.descriptor_type = 9, HZ_ERROR_ARGUMENT, "descriptor_type is 9");
    fails(|arrays| arrays.count = c_int::MAX, HZ_ERROR_LIMIT, "65535");
    fails(|arrays| arrays.descriptor_length = 100_000, HZ_ERROR_LIMIT, "8192");
}

#[test]
fn inspection_gives_back_the_arrays() {
    let own = Own { framed: true, global: vec![1.0, 2.0], ..Own::new(1, 3, 5) };
    let features = own.floats();
    let info = features.info();
    assert_eq!(
        (info.descriptor_type, info.descriptor_length, info.extent),
        (HZ_DESCRIPTOR_FLOAT, 5, [0.0, 0.0, 640.0, 480.0])
    );
    assert_eq!(unsafe { std::slice::from_raw_parts(info.descriptors.cast::<f32>(), 15) }, own.descriptors);
    assert_eq!(unsafe { std::slice::from_raw_parts(info.global, info.global_length as usize) }, own.global);
    assert_eq!(features.keypoints(), own.points.iter().map(|&[x, y]| [x, y, 3.0, 0.5]).collect::<Vec<_>>());
}
