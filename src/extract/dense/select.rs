//! Choosing among a map's cells: by score, and by the overlap of their boxes.

/// The indices of the scores from `min_score` up, highest first. Ties go to the lower index.
pub fn select(scores: &[f32], min_score: f32) -> Vec<usize> {
    crate::runtime::order::highest(scores, usize::MAX, |index| scores[index] >= min_score)
}

/// The centre of a box.
pub fn centre([x1, y1, x2, y2]: [f32; 4]) -> [f32; 2] {
    [(x1 + x2) / 2.0, (y1 + y2) / 2.0]
}

/// The first `max_count` of `order` whose boxes (x₁, y₁, x₂, y₂) overlap no earlier kept one by more than
/// `max_iou`. A box's width is x₂ − x₁, as in the suppression that DELF uses.
pub fn suppress(boxes: &[[f32; 4]], order: Vec<usize>, max_iou: f32, max_count: usize) -> Vec<usize> {
    let area = |[x1, y1, x2, y2]: [f32; 4]| (x2 - x1).max(0.0) * (y2 - y1).max(0.0);
    let mut kept: Vec<[f32; 4]> = Vec::new();
    let stands = |&index: &usize| {
        let new @ [x1, y1, x2, y2] = boxes[index];
        let overlaps = |old: &[f32; 4]| {
            let shared = area([x1.max(old[0]), y1.max(old[1]), x2.min(old[2]), y2.min(old[3])]);
            shared > max_iou * (area(new) + area(*old) - shared)
        };
        let stands = max_iou >= 1.0 || !kept.iter().any(overlaps);
        kept.extend(stands.then_some(new));
        stands
    };
    order.into_iter().filter(stands).take(max_count).collect()
}
