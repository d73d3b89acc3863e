//! Evidence as a similarity from 0 to 1.

/// A similarity above this means "verified: the same object".
pub const VERIFIED_ABOVE: f32 = 0.6;
/// No similarity comes this near to the line, so that 0.6 as a float and as a double decide alike.
const GAP: f32 = 0.001;

/// The one definition of "verified". Where nothing is verified, as under `shortlist = 0`, a similarity is only a
/// score and may be as high as it likes, but no result has inliers.
pub fn is_verified(similarity: f32, inliers: usize) -> bool {
    similarity > VERIFIED_ABOVE && inliers > 0
}

/// `evidence` is 1 at the line. Above it nothing else counts, and the similarity is 0.7 at about 3 times
/// the line and 0.8 at 20 times. Below it, `support` gives the order.
pub(super) fn of(evidence: f32, support: f32) -> f32 {
    let (low, high) = (VERIFIED_ABOVE - GAP, VERIFIED_ABOVE + GAP);
    if evidence >= 1.0 {
        let excess = evidence.ln();
        high + (1.0 - high) * excess / (excess + 3.0)
    } else {
        low * (1.0 - 1.0 / (1.0 + support))
    }
}
