//! Each loss against a value worked by hand, and each gradient against finite differences.

use std::f64::consts::{FRAC_PI_2, FRAC_PI_3, FRAC_PI_6, SQRT_2};

use candle_core::DType;
use hz_rerank::toolbox::head::{Embedded, HeadKind, Pooled, Start, Tensor};
use ndarray::{Array3, arr3};

use super::{Batch, CENTRES, CLASS_WEIGHTS, Truth};
use crate::recipe::{Loss, Loss::*, Recipe};
use crate::store::{Learning, Store};
use crate::tracked::Tracked;

fn truth(classes: &[usize], sizes: &[usize], taught: [Tracked; 3]) -> Truth {
    Truth {
        classes: classes.to_vec(),
        sizes: sizes.to_vec(),
        tags: classes.iter().map(|&class| vec![class == 0, true]).collect(),
        alike: classes.iter().flat_map(|a| classes.iter().map(move |b| Some(a == b))).collect(),
        objects: classes.iter().map(|&class| (class > 0).then_some([0.1, 0.2, 0.6, 0.9])).collect(),
        taught: Some(taught),
    }
}

/// Four unit embeddings at 0°, 60°, 90° and 150°, two of each class. The classes' weights are (1, 0) and (0, 2), or
/// for RegularFace (3, 4); their
/// centres (1, 0) and (0, 1), the scale 2 and the margin π/6.
fn worked(loss: Loss) -> (f64, Store) {
    let store = Store::new(0, DType::F32);
    let root = 0.75f32.sqrt();
    let features = Tracked::new(&arr3(&[[[1.0, 0.0], [0.5, root], [0.0, 1.0], [-root, 0.5]]]));
    let axes = Tracked::new(&arr3(&[[[1.0, 0.0], [0.0, 1.0]]]));
    store.set(
        CLASS_WEIGHTS,
        Tracked::new(&arr3(&[[[1.0, 0.0], if loss == Regularface { [3.0, 4.0] } else { [0.0, 2.0] }]])),
    );
    [CENTRES, "training.tags"].into_iter().for_each(|name| store.set(name, axes.clone()));
    store.set("training.hdml", axes.table(1, 1, |_, _| 0.1 / 2f32.ln()));
    store.set("training.scale", axes.table(1, 1, |_, _| 4.0));
    // The teacher puts each image on its class's axis.
    let recipe = Recipe { scale: 2.0, margin: FRAC_PI_6, images_per_class: 2, ..Recipe::default() };
    let theirs = axes.rows(&[0, 0, 1, 1]);
    let truth = truth(&[0, 0, 1, 1], &[9, 1], [theirs.clone(), theirs.clone() * 2.0, theirs]);
    let pooled = Pooled {
        branches: vec![features.clone()],
        attention: features.reshape([4, 1, 2]),
        reconstruction: None,
        proposal: None,
    };
    let embedded = Embedded { features: features.clone(), metric: features, parts: Vec::new() };
    (Batch { recipe: &recipe, store: &store, truth: &truth, pooled, embedded }.loss(loss).number(), store)
}

fn mean<const N: usize>(values: [f64; N]) -> f64 {
    values.iter().sum::<f64>() / N as f64
}

/// The cross-entropy of a logit beside others.
fn against(own: f64, others: &[f64]) -> f64 {
    others.iter().map(|other| (other - own).exp()).sum::<f64>().ln_1p()
}

fn by_hand() -> Vec<(Loss, f64)> {
    // The cosine of 30°, and the chords of 30°, 90° and 150°; that of 60° is 1.
    let c = FRAC_PI_6.cos();
    let near = 2.0 * (FRAC_PI_6 / 2.0).sin();
    let right = SQRT_2;
    let far = 2.0 * (2.5 * FRAC_PI_6).sin();
    // Images are 0° or 60° from their own class, and their cosines to the other are 0, c, 0 and −c.
    let scaled = |scale: f64, at_0: f64, at_60: f64| {
        mean(
            [(at_0, 0.0), (at_60, c), (at_0, 0.0), (at_60, -c)]
                .map(|(own, other)| against(scale * own, &[scale * other])),
        )
    };
    let smoothed = |(own, other): (f64, f64)| 0.95 * against(own, &[other]) + 0.05 * against(other, &[own]);
    let (cosface, m) = (scaled(2.0, 1.0 - FRAC_PI_6, 0.5 - FRAC_PI_6), FRAC_PI_6);
    let tagged =
        |(cosine, has): (f64, bool)| against(if has { 1.0 } else { -1.0 } * 2.0 * (cosine - m), &[0.0]);
    let halfway = |distance: f64| -2.0 * if distance > 1.0 { distance.midpoint(1.0) } else { distance };
    let one_shot = mean([against(1.0, &[2.0 * c]), against(1.0, &[-2.0 * c])]);
    // MAML's weights stay (w, −w) and (−w, w), and each step adds a tenth of the support's error.
    let w = (0..3).fold(0.0, |w: f64, _| w + 0.1 / (1.0 + (4.0 * w).exp()));
    // The second image's positive at ½ lies a quarter in the bin below and three quarters in the one above; its negative is far ahead.
    let behind = 0.25 * (0.25 / 1.25) + 0.75 * 0.5;
    vec![
        (Softmax, mean([(1.0, 0.0), (0.5, 2.0 * c), (2.0, 0.0), (1.0, -c)].map(smoothed))),
        (Sphereface, scaled(2.0, 1.0, (5.0 * 0.5 - (4.0 * FRAC_PI_3).cos() - 2.0) / 6.0)),
        (Cosface, cosface),
        (Arcface, scaled(2.0, c, FRAC_PI_2.cos())),
        (Adacos, scaled(4.0, 1.0, 0.5)),
        (P2sgrad, 0.25),
        (Adaptiveface, cosface - 0.2 * m),
        (Centre, 0.25),
        (ContrastiveCentre, mean([0.0, 0.5 / (near * near + 1.0), 0.0, 0.5 / (far * far + 1.0)])),
        (Uniformface, 1.0 / (1.0 + c * SQRT_2)),
        (Regularface, 0.6),
        (Promotion, 9.0),
        (Alignment, 0.25),
        (
            MultiLabel,
            2.0 * mean(
                [
                    (1.0, true),
                    (0.0, true),
                    (0.5, true),
                    (c, true),
                    (0.0, false),
                    (1.0, true),
                    (-c, false),
                    (0.5, true),
                ]
                .map(tagged),
            ),
        ),
        (Contrastive, 0.5 + 0.5 * (1.3 - near).powi(2)),
        (Triplet, mean([1.0 - right + m, 1.0 - near + m])),
        (NPair, mean([against(1.0, &[0.0, -2.0 * c]), against(1.0, &[2.0 * c, 0.0])])),
        (Hdml, mean([against(-2.0, &[right, far].map(halfway)), against(-2.0, &[near, right].map(halfway))])),
        (ListwiseAp, 1.0 - mean([1.0, behind])),
        (Matching, one_shot),
        (Prototypical, one_shot),
        (Maml, mean([0.5 - c, 0.5 + c].map(|lead| against(4.0 * w * lead, &[0.0])))),
        (DistilAbsolute, 0.5),
        (DistilHint, mean([1.0, 3f64.sqrt()])),
        (DistilRelative, mean([1.0, 1.0, 0.0, 0.0, far - right, right - near])),
        (DistilAttention, 0.5),
    ]
}

#[test]
fn every_loss_has_its_hand_worked_value() {
    for (loss, expected) in by_hand() {
        let found = worked(loss).0;
        assert!((found - expected).abs() < 2e-4, "{loss:?} is {found}, not {expected}");
    }
    // From a scale of 4, with the median image on its class's axis.
    let next = mean([0.0, 0.0, 4.0, -4.0].map(|scale| (scale * FRAC_PI_6.cos()).exp())).ln();
    assert!((worked(Adacos).1.peek("training.scale").unwrap().number() - next).abs() < 1e-4);
}

/// Compares the gradient by every trained weight, along a random direction, with a central difference.
fn check_gradients(recipe: &Recipe) {
    let first = Store::new(1, DType::F64);
    let architecture = recipe.architecture();
    let random = |name: &str, rows, columns| {
        Store::new(2, DType::F64).weight(name, rows, columns, Start::Random).detached() * (rows as f64).sqrt()
    };
    let tiles = (random("tiles", 8 * 9, 12).abs() + 0.1).reshape([8, 9, 12]);
    let truth = truth(
        &[0, 0, 1, 1, 2, 2, 3, 3],
        &[9, 9, 9, 1, 9],
        [8, 12, 9].map(|columns| random("taught", 8, columns).unit()),
    );
    let loss_of = |store: &Store| {
        let pooled = architecture.pool(&Learning(store), &tiles, None).unwrap();
        let embedded = architecture.embed(&Learning(store), &pooled.branches).unwrap();
        Batch { recipe, store, truth: &truth, pooled, embedded }.total()
    };
    // The first pass makes the weights, which are then moved off their special values.
    loss_of(&first);
    let mut start = first.tensors(|_| true);
    for (name, values) in
        start.iter_mut().filter(|(name, _)| !["training.scale", "training.hdml"].contains(&&name[..]))
    {
        *values = &*values + random(name, values.shape()[1], values.shape()[2]).stored() * 0.2;
    }
    let store_at = |name: &str, step: Option<Tracked>| {
        let store = Store::new(1, DType::F64);
        store.restore(&start);
        step.into_iter().for_each(|step| store.set(name, store.peek(name).unwrap() + step));
        store
    };
    let (store, mut moved) = (store_at("", None), 0.0);
    for (name, gradient) in store.gradients(&loss_of(&store).0.backward().unwrap()) {
        let direction = random("direction", gradient.dims()[1], gradient.dims()[2]);
        let [ahead, behind] =
            [1e-6, -1e-6].map(|step| loss_of(&store_at(&name, Some(direction.clone() * step))).number());
        let found = (gradient * direction).sum(1).sum(2).number();
        let expected = (ahead - behind) / 2e-6;
        assert!(
            (found - expected).abs() <= 1e-6 + 1e-4 * expected.abs(),
            "{name} under {recipe:?}: {found}, not {expected}"
        );
        moved += found.abs();
    }
    assert!(moved > 1e-5, "{recipe:?} has no gradient");
}

fn small() -> Recipe {
    Recipe { grid: 3, dimensions: 8, hidden: 5, images_per_class: 2, scale: 4.0, ..Recipe::default() }
}

#[test]
fn every_gradient_is_that_of_finite_differences() {
    for (loss, _) in by_hand().into_iter().filter(|(loss, _)| ![Maml, Promotion].contains(loss)) {
        check_gradients(&Recipe { losses: [(loss, 1.0)].into(), ..small() });
    }
    use HeadKind::*;
    for kind in [Delf, AttentionGem, Cgd, Abe, Netvlad, Stripes, Bnneck, Proposal] {
        check_gradients(&Recipe { kind, ..small() });
    }
}

/// Both hold a part constant on purpose, so they are moved only by what lies outside it: a query, and a rare class's weight.
#[test]
fn the_gradients_of_maml_and_promotion_are_too() {
    for (loss, name) in [(Maml, "features"), (Promotion, CLASS_WEIGHTS)] {
        let loss_at = |step: f64| {
            let store = Store::new(3, DType::F64);
            let recipe = small();
            let start = store.weight(name, if loss == Maml { 4 } else { 2 }, 3, Start::Random).detached();
            store.set(
                name,
                start.clone()
                    + start.table(start.dims()[1], 3, |row, column| f32::from((row, column) == (1, 2)))
                        * step,
            );
            let features = store.weight("features", 4, 3, Start::Random);
            let truth =
                truth(&[0, 0, 1, 1], &[9, 1], [(); 3].map(|()| Tracked::new(&Array3::zeros((1, 1, 1)))));
            let pooled = Pooled {
                branches: Vec::new(),
                attention: features.clone(),
                reconstruction: None,
                proposal: None,
            };
            let embedded = Embedded { features: features.clone(), metric: features, parts: Vec::new() };
            let value = Batch { recipe: &recipe, store: &store, truth: &truth, pooled, embedded }.loss(loss);
            (
                value.number(),
                f64::from(store.gradients(&value.0.backward().unwrap())[name].values()[(0, 1, 2)]),
            )
        };
        let found = loss_at(0.0).1;
        let expected = (loss_at(1e-6).0 - loss_at(-1e-6).0) / 2e-6;
        assert!(
            expected.abs() > 1e-3 && (found - expected).abs() < 1e-5,
            "{loss:?}: {found}, not {expected}"
        );
    }
}
