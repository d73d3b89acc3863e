//! The table of `docs/training.md`: each loss and head, trained on a gallery and judged on its queries.
//!
//!     recipes DATA/grocery [KEY=VALUE,...]...
//!
//! With recipes of your own, only those are run.

use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result};
use hz_rerank::VERIFIED_ABOVE;
use hz_rerank::evaluate::{Metrics, Outcome};
use hz_train::{Corpus, Recipe, Sample, train};

const ALONE: &str = "softmax sphereface cosface adacos p2sgrad adaptiveface contrastive triplet n-pair listwise-ap hdml multi-label matching prototypical maml";
const BESIDE_SOFTMAX: &str = "centre contrastive-centre uniformface regularface promotion alignment";
const DISTILLED: &str = "absolute relative hint attention";
const KINDS: &str = "attention-gem cgd abe netvlad stripes bnneck proposal";

fn samples(folder: &Path) -> Result<Vec<Sample>> {
    let mut all = Vec::new();
    for class in folder.read_dir().with_context(|| folder.display().to_string())? {
        let class = class?;
        for image in class.path().read_dir()? {
            all.push(Sample { path: image?.path(), labels: vec![class.file_name().into_encoded_bytes()] });
        }
    }
    all.sort_by(|a, b| a.path.cmp(&b.path));
    Ok(all)
}

fn recipe(keys: &str) -> Result<Recipe> {
    Ok(toml::from_str(&keys.replace(',', "\n"))?)
}

/// Prints a row for each recipe, all on one extraction under the recipe `first`, and gives the last one's head.
fn rows(
    [gallery, queries]: &[Vec<Sample>; 2],
    config: &str,
    first: &str,
    recipes: impl IntoIterator<Item = String>,
) -> Result<Vec<u8>> {
    let (keys, mut head) = (hz_rerank::Config::overrides_in(config)?, Vec::new());
    let [corpus, asked] = [(gallery, first), (queries, "")]
        .map(|(samples, own)| Corpus::extract(samples, &recipe(own)?, &keys, || {}));
    let (corpus, asked) = (corpus?, asked?);
    for own in recipes {
        let start = Instant::now();
        head = train(&corpus, &recipe(&own)?, None, &|_| {})?.file;
        let (seconds, engine) =
            (start.elapsed().as_secs_f64(), hz_rerank::Toolbox::engine_of_head(head.clone(), keys.clone())?);
        let rankings = engine.rerank(&asked.embedded(&engine)?, &corpus.embedded(&engine)?, gallery.len())?;
        let judge = |(query, hits): (&Sample, Vec<_>)| {
            let is_right = |index: usize| gallery[index].labels == query.labels;
            Outcome::of(
                &hits,
                is_right,
                (0..gallery.len()).filter(|&index| is_right(index)).count(),
                VERIFIED_ABOVE,
            )
        };
        let Metrics { map, rank1, accuracy, false_alarm_rate, .. } =
            Metrics::of(&queries.iter().zip(rankings).map(judge).collect::<Vec<_>>());
        let [map, rank1, accuracy] = [map, rank1, accuracy].map(|rate| 100.0 * rate);
        println!(
            "| {config} {own} | {map:.1} | {rank1:.1} | {accuracy:.1} | {false_alarm_rate:.2} | {seconds:.0} |"
        );
    }
    Ok(head)
}

fn main() -> Result<()> {
    let folder = std::env::args().nth(1).context("name the folder that holds gallery/ and query/")?;
    let sets = [samples(&Path::new(&folder).join("gallery"))?, samples(&Path::new(&folder).join("query"))?];
    println!(
        "| recipe | mAP | Rank-1 | accuracy | false alarms a query | seconds |\n|---|---|---|---|---|---|"
    );
    if std::env::args().len() > 2 {
        return rows(&sets, "", "kind = 'proposal'", std::env::args().skip(2)).map(drop);
    }
    let each = |names: &'static str, form: String| names.split(' ').map(move |name| form.replace('*', name));
    let losses = each(ALONE, "losses.* = 1".into())
        .chain(each(BESIDE_SOFTMAX, "losses.softmax = 1,losses.* = 1".into()));
    let head = rows(
        &sets,
        "",
        "kind = 'proposal'",
        losses.chain(each(KINDS, "kind = '*'".into())).chain(["epochs = 0".into(), String::new()]),
    )?;
    rows(&sets, "", "labels = false", ["labels = false".into()])?;

    let teacher = std::env::temp_dir().join(format!("hz-teacher-{}", std::process::id()));
    std::fs::write(&teacher, head)?;
    let form = format!("teacher = {teacher:?},losses.arcface = 1,losses.distil-* = 10");
    let students = each(DISTILLED, form.clone()).chain([String::new()]);
    rows(&sets, "network.model = 'timm/resnet18.a1_in1k'", &form.replace('*', "hint"), students)?;
    Ok(std::fs::remove_file(teacher)?)
}
