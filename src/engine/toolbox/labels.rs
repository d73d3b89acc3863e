//! What a gallery's labels allow: recognising a query, and finding the entries that are wrong.

use std::sync::Arc;

use crate::engine::batch::each;
use crate::engine::resolve::Resolver;
use crate::engine::{Entry, Found, Gallery};
use crate::error::{Result, ensure};
use crate::gallery::{Item, View};
use crate::objects::{ImagePair, PairKind, PairSearch};
use crate::pipeline::{Memo, Pipeline};
use crate::toolbox::{Assessment, Graph, KnnClassifier, assess, number_labels};

/// An entry's copies are sought among so many others, which score far above any that is not one.
const DUPLICATES: usize = 3;

/// The label that a query was given.
#[derive(Clone, Debug, PartialEq)]
pub struct Recognised {
    /// The best verified entry with the chosen label.
    pub found: Found,
    /// The label's share of the votes, or its probability by the prototypes.
    pub confidence: f32,
    /// The share of the gallery's own images whose neighbours agree no better with their labels.
    pub credibility: f32,
}

impl Gallery {
    /// Runs a job on the graph, the entries and their classes, all of one moment.
    fn with_classes<T>(&self, job: impl Fn(&Graph, &View, &[Option<usize>]) -> Result<T>) -> Result<T> {
        self.with_collection(|collection, view| {
            let classes = number_labels(view.records()?.iter().map(|record| record.item.label.as_deref()));
            ensure!(
                classes.is_empty() || classes.iter().any(Option::is_some),
                Argument,
                "no entry of the gallery has a label"
            );
            let engine = self.engine();
            job(
                &Graph::new(&engine.toolbox.graphs, &engine.pipeline, collection, collection.keyed_memo()),
                view,
                &classes,
            )
        })
    }

    /// For each query, a label as `[vote]` chooses it; `None`, for unknown, where nothing with a label is verified.
    pub fn recognise(&self, queries: &[Entry]) -> Result<Vec<Option<Recognised>>> {
        let (engine, config) = (self.engine(), self.engine().config());
        ensure!(config.shortlist > 0, Config, "shortlist = 0 verifies nothing, so nothing can be recognised");
        self.with_classes(|graph, view, classes| {
            engine.pool.run(|workers| {
                let resolver = Resolver::new(engine);
                let classifier = KnnClassifier::new(workers, graph, &config.vote, classes)?;
                each(workers, "query", queries, |workers, _, entry| {
                    let query = resolver.query(workers, entry)?;
                    let Some(chosen) = classifier.recognise(workers, &query)? else { return Ok(None) };
                    Ok(Some(Recognised {
                        found: Found::new(view, chosen.hit)?,
                        confidence: chosen.confidence,
                        credibility: chosen.credibility,
                    }))
                })
            })
        })
    }

    /// Each entry, in the order of enrolment, with what geometry says of its label. `progress` is called for each.
    pub fn assess(&self, progress: impl Fn() + Sync) -> Result<Vec<(Arc<Item>, Assessment)>> {
        let engine = self.engine();
        // Two right images of a class may share no more than a part. What is learned of such pairs is not kept for searches.
        let pipeline = Pipeline::new(engine.pipeline.scorer.clone(), engine.pipeline.verifier.of_parts());
        self.with_classes(|graph, view, classes| {
            view.keep_postings();
            let (memo, identities) = (Memo::default(), graph.gallery.candidates.identities());
            let graph = Graph::new(&engine.toolbox.graphs, &pipeline, graph.gallery, (&memo, identities));
            // Where all entries are of one class, it is their copies within it that count.
            let has_classes = classes.iter().flatten().any(|&class| class > 0);
            let is_wanted =
                |a: usize, b: usize| !has_classes || classes[a].zip(classes[b]).is_some_and(|(a, b)| a != b);
            let (hashes, encoder) = (&view.hashes()?, &*engine.encoder);
            let copies = PairSearch {
                pipeline: &pipeline,
                encoder,
                gallery: graph.gallery,
                hashes,
                shortlist: DUPLICATES,
                with_mirrored: false,
                is_wanted: &is_wanted,
            };
            engine.pool.run(|workers| {
                let mut all = assess(workers, &graph, classes, &progress)?;
                for ImagePair { entries: [a, b], .. } in
                    copies.pairs(workers, &|| {})?.into_iter().filter(|pair| pair.kind != PairKind::View)
                {
                    all[a].duplicates.push(b);
                    all[b].duplicates.push(a);
                }
                Ok(view.records()?.iter().map(|record| record.item.clone()).zip(all).collect())
            })
        })
    }
}
