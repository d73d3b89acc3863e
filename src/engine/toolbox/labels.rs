//! What a gallery's labels allow: recognising a query, and finding the entries that are wrong.

use std::sync::Arc;

use crate::engine::batch::each;
use crate::engine::resolve::Resolver;
use crate::engine::{Entry, Found, Gallery};
use crate::error::{Result, ensure};
use crate::gallery::Item;
use crate::pipeline::{Memo, Pipeline};
use crate::toolbox::{Assessment, Graph, KnnClassifier, assess, number_labels};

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
    /// Runs a job on the graph, the items and their classes, all of one moment.
    fn with_classes<T>(
        &self,
        job: impl Fn(&Graph, Vec<Arc<Item>>, &[Option<usize>]) -> Result<T>,
    ) -> Result<T> {
        self.with_collection(|collection, records| {
            let items: Vec<_> = records.iter().map(|record| record.item.clone()).collect();
            let classes = number_labels(items.iter().map(|item| item.label.as_deref()));
            ensure!(
                items.is_empty() || classes.iter().any(Option::is_some),
                Argument,
                "no entry of the gallery has a label"
            );
            let engine = self.engine();
            job(
                &Graph::new(&engine.toolbox.graphs, &engine.pipeline, collection, collection.keyed_memo()),
                items,
                &classes,
            )
        })
    }

    /// For each query, a label as `[vote]` chooses it; `None`, for unknown, where nothing with a label is verified.
    pub fn recognise(&self, queries: &[Entry]) -> Result<Vec<Option<Recognised>>> {
        let (engine, config) = (self.engine(), self.engine().config());
        ensure!(config.shortlist > 0, Config, "shortlist = 0 verifies nothing, so nothing can be recognised");
        self.with_classes(|graph, items, classes| {
            engine.pool.run(|workers| {
                let resolver = Resolver::new(engine);
                let classifier = KnnClassifier::new(workers, graph, &config.vote, classes)?;
                each(workers, "query", queries, |workers, _, entry| {
                    let query = resolver.query(workers, entry)?;
                    let hits =
                        engine
                            .pipeline
                            .search(workers, &query, graph.gallery, config.shortlist, &|_| true)?;
                    Ok(classifier.recognise(workers, &query, &hits)?.map(|chosen| Recognised {
                        found: Found { item: items[chosen.hit.index].clone(), hit: chosen.hit },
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
        self.with_classes(|graph, items, classes| {
            let (memo, identities) = (Memo::default(), graph.gallery.candidates.identities());
            let graph = Graph::new(&engine.toolbox.graphs, &pipeline, graph.gallery, (&memo, identities));
            engine.pool.run(|workers| {
                Ok(items.into_iter().zip(assess(workers, &graph, classes, &progress)?).collect())
            })
        })
    }
}
