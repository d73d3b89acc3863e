//! What rows of results promise.

use std::ffi::c_int;
use std::ptr::null;

use hz_rerank::ffi::*;
use hz_scenes::scene;

use crate::support::*;

fn photos_and_scenes() -> (Vec<Entry>, Vec<Entry>) {
    (rgb_entries([3, 0, 7].map(photo_of)), rgb_entries((0..9).map(scene)))
}

fn indices(row: &[hz_result]) -> Vec<c_int> {
    row.iter().map(|result| result.index).collect()
}

#[test]
fn rows_are_sorted_padded_and_alike_in_both_calls() {
    let (handle, (queries, gallery)) = (Handle::new(""), photos_and_scenes());
    let (mut queries, mut gallery) = (addresses(&queries), addresses(&gallery));
    let (mut similarity, mut index) = ([[-7.0f32; 12]; 3], [[-7; 12]; 3]);
    let (mut similarity_rows, mut index_rows) =
        (similarity.each_mut().map(|row| row.as_mut_ptr()), index.each_mut().map(|row| row.as_mut_ptr()));
    let (first, second) = (queries.as_mut_ptr().cast(), gallery.as_mut_ptr().cast());
    check(unsafe {
        hz_reRank_By_Geometric_Verification(
            handle.0,
            first,
            3,
            second,
            9,
            12,
            similarity_rows.as_mut_ptr(),
            index_rows.as_mut_ptr(),
        )
    })
    .unwrap();
    assert_eq!(index.map(|row| row[0]), [3, 0, 7]);
    for (query, row) in handle.try_rerank(&queries, &gallery, 12).unwrap().iter().enumerate() {
        assert!(
            row.iter()
                .map(|result| (result.index, result.similarity))
                .eq(index[query].into_iter().zip(similarity[query]))
        );
        assert!(row.is_sorted_by(|a, b| a.similarity >= b.similarity));
        assert!(
            row[0].similarity > LINE
                && row[0].similarity <= 1.0
                && row[0].inliers > 50
                && row[1].similarity < LINE
        );
        assert_eq!(row[9..], [hz_result { index: -1, similarity: 0.0, score: 0.0, inliers: 0 }; 3]);
        assert_eq!(handle.try_rerank(&queries[query..=query], &gallery, 2).unwrap()[0], row[..2]);
    }
}

#[test]
fn results_do_not_depend_on_threads_batches_repetition_or_order() {
    let (queries, mut gallery) = photos_and_scenes();
    let expected = Handle::new("threads = 1\nshortlist = 5").rerank(&queries, &gallery);
    for config in ["threads = 1", "threads = 8", "threads = 3\ncache_mb = 0"] {
        let handle = Handle::new(&format!("{config}\nshortlist = 5"));
        assert_eq!(handle.rerank(&queries, &gallery), expected);
        assert_eq!(handle.rerank(&queries, &gallery), expected);
        assert_eq!(handle.rerank(&queries[1..2], &gallery), expected[1..2]);
    }
    gallery.rotate_left(4);
    let mut shuffled = Handle::new("shortlist = 5").rerank(&queries, &gallery);
    shuffled.iter_mut().flatten().for_each(|result| result.index = (result.index + 4) % 9);
    assert_eq!(shuffled, expected);
}

#[test]
fn threads_that_share_a_handle_get_the_same_answers() {
    let (queries, gallery) = photos_and_scenes();
    let (handle, expected) =
        (Handle::new("threads = 2"), Handle::new("threads = 1").rerank(&queries, &gallery));
    std::thread::scope(|scope| {
        for _ in 0..8 {
            scope.spawn(|| (0..3).for_each(|_| assert_eq!(handle.rerank(&queries, &gallery), expected)));
        }
    });
}

#[test]
fn a_verified_similarity_depends_on_the_pair_alone() {
    let (handle, (queries, gallery)) = (Handle::new(""), photos_and_scenes());
    let alone = handle.pair(&queries[0], &gallery[3]);
    let given = handle.rerank_shortlist(&queries[0], &addresses(&gallery), Some(&[40.0; 9]), &[]).unwrap();
    for first in
        [handle.rerank(&queries, &gallery)[0][0], handle.rerank(&queries, &gallery[2..5])[0][0], given[0]]
    {
        assert_eq!((first.similarity, first.inliers as usize), (alone.similarity, alone.points.len()));
    }
}

#[test]
fn with_no_shortlist_the_similarity_is_the_score() {
    let (queries, gallery) = photos_and_scenes();
    let row = &Handle::new("shortlist = 0").rerank(&queries, &gallery)[0];
    assert!(
        row[0].index == 3
            && row.iter().all(|result| result.similarity == result.score && result.inliers == 0),
        "{row:?}"
    );
}

#[test]
fn a_callers_shortlist_opens_only_its_best_entries_and_never_junk() {
    let handle = Handle::new("shortlist = 2");
    let (query, right, wrong, missing) =
        (Entry::rgb(&photo_of(1)), Entry::rgb(&scene(1)), Entry::rgb(&scene(2)), Entry::path("missing.jpg"));
    let gallery = [null(), right.address(), missing.address(), wrong.address(), right.address()];
    let scores = [-3.0, 5.0, 900.0, 80.0, 4.0];
    let row = handle.rerank_shortlist(&query, &gallery, Some(&scores), &[2]).unwrap();
    assert_eq!(indices(&row), [1, 2, 3, 4, 0]);
    assert!(row[0].similarity > LINE && row[1].similarity < LINE && row[4].similarity >= 0.0);
    assert!(row.iter().all(|result| result.score == scores[result.index as usize]));

    assert_eq!(indices(&handle.rerank_shortlist(&query, &gallery, None, &[0, 1, 2]).unwrap())[0], 4);
    assert_fails(
        handle.rerank_shortlist(&query, &gallery, Some(&scores), &[]),
        HZ_ERROR_IO,
        &["gallery[2]", "missing.jpg"],
    );
    assert_fails(
        handle.rerank_shortlist(&query, &gallery, None, &[]),
        HZ_ERROR_ARGUMENT,
        &["gallery[0] is NULL"],
    );
    assert_fails(handle.rerank_shortlist(&query, &gallery, None, &[5]), HZ_ERROR_ARGUMENT, &["junk[0] is 5"]);
    assert_fails(
        handle.rerank_shortlist(&query, &gallery, Some(&[f32::NAN; 5]), &[]),
        HZ_ERROR_ARGUMENT,
        &["scores[0]"],
    );
}

#[test]
fn unrelated_candidates_keep_the_callers_order() {
    let (query, gallery) = (Entry::rgb(&photo_of(50)), rgb_entries((0..24).map(scene)));
    let scores: Vec<_> = (0..24).map(|place| 0.9 - 0.001 * place as f32).collect();
    for scores in [Some(&scores[..]), None] {
        let row = Handle::new("").rerank_shortlist(&query, &addresses(&gallery), scores, &[]).unwrap();
        assert!(indices(&row).into_iter().eq(0..24));
    }
}

#[test]
fn a_thread_with_a_small_stack_can_call() {
    let files = [image::ImageFormat::Jpeg, image::ImageFormat::Png]
        .map(|format| Entry::encoded(encode(scene(1), format)));
    let call = || Handle::new("threads = 1").rerank(&files[..1], &files[1..])[0][0].similarity;
    let small = std::thread::Builder::new().stack_size(128 << 10);
    assert!(std::thread::scope(|scope| small.spawn_scoped(scope, call).unwrap().join().unwrap()) > LINE);
}
