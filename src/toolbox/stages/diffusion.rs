//! Diffusion on the neighbour graph (Zhou et al., 2004; Iscen et al., 2017), over the best entries and their neighbours.

use std::collections::{BTreeMap, HashMap};

use ndarray::Array1;

use super::{Chain, Edge, Link, promoted};
use crate::error::Result;

const MAX_STEPS: usize = 200;
const TOLERANCE: f64 = 1e-6;

impl Chain<'_, '_> {
    pub(super) fn diffuse(&mut self, scores: Vec<f32>, link: Link) -> Result<Vec<f32>> {
        let seeds = self.strongest(&scores, link, self.options.seeds)?;
        if seeds.is_empty() {
            return Ok(scores);
        }
        let power = if link == Link::Score && self.are_cosines { self.options.alpha } else { 0.5 };
        let weight = |edge: &Edge| f64::from(edge.strength).powf(power);
        let mut nodes = self.best(&scores);
        let mut weights = BTreeMap::new();
        let lists = self.workers.try_map(&nodes, |&node| self.graph.edges(node, link))?;
        let mut places: HashMap<_, _> = nodes.iter().copied().zip(0..).collect();
        let mut place =
            |entry: usize| *places.entry(entry).or_insert_with(|| (nodes.len(), nodes.push(entry)).0);
        // An edge in either direction joins both: mutual ones alone leave a class in pieces.
        for (from, edge) in
            lists.iter().enumerate().flat_map(|(from, list)| list.iter().map(move |edge| (from, edge)))
        {
            let to = place(edge.to);
            let known: &mut f64 = weights.entry([from.min(to), from.max(to)]).or_default();
            *known = known.max(weight(edge));
        }
        let seeds: Vec<_> = seeds.iter().map(|seed| (place(seed.to), weight(seed))).collect();
        let mut source = Array1::zeros(nodes.len());
        seeds.into_iter().for_each(|(node, weight)| source[node] = weight);
        let spread = solve(weights, self.options.damping, source);
        let top = spread.fold(f64::MIN_POSITIVE, |top, &share| top.max(share));
        let reached = nodes.into_iter().zip(spread).filter(|&(_, share)| share > TOLERANCE * top);
        let (entries, new): (Vec<_>, Vec<_>) =
            reached.map(|(entry, share)| (entry, (share / top) as f32)).unzip();
        Ok(promoted(scores, &entries, &new))
    }
}

/// The f of (I − damping · D^−½ W D^−½) f = source, by conjugate gradients.
fn solve(weights: BTreeMap<[usize; 2], f64>, damping: f64, source: Array1<f64>) -> Array1<f64> {
    let mut degrees = vec![1e-100; source.len()];
    weights.iter().for_each(|(ends, weight)| ends.iter().for_each(|&end| degrees[end] += weight));
    let flows: Vec<_> = weights
        .into_iter()
        .map(|([a, b], weight)| (a, b, damping * weight / (degrees[a] * degrees[b]).sqrt()))
        .collect();
    let mut found = Array1::zeros(source.len());
    let mut direction = source.clone();
    let mut squares = source.dot(&source);
    let (mut residual, enough) = (source, squares * (0.1 * TOLERANCE).powi(2));
    for _ in 0..MAX_STEPS {
        if squares <= enough {
            break;
        }
        let mut image = direction.clone();
        for &(a, b, flow) in &flows {
            image[a] -= flow * direction[b];
            image[b] -= flow * direction[a];
        }
        let step = squares / direction.dot(&image);
        found.scaled_add(step, &direction);
        residual.scaled_add(-step, &image);
        let before = std::mem::replace(&mut squares, residual.dot(&residual));
        direction = direction * (squares / before) + &residual;
    }
    found
}
