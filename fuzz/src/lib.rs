//! Gives bytes to a parser, and uses whatever it accepts. Any error is fine, and any panic a fault.
//! Checksums are made right first, as whoever forges a file can.

use std::path::PathBuf;
use std::sync::{Arc, LazyLock};

use hz_rerank::features::{Arrays, Descriptors};
use hz_rerank::image::{Image, PixelFormat, Pixels, Source};
use hz_rerank::toolbox::head::{self, Head};
use hz_rerank::{Config, Engine, Entry, Features, Gallery, Item, Result};

const SETTINGS: &str = "threads = 1\nextract = { max_features = 24, working_pixels = 4096 }";
const SIDE: usize = 64;
/// A gallery whose index is one segment of one chunk.
const INDEXED: &[u8] = include_bytes!("../../tests/fixtures/gallery.v3.hz");
const CHUNK_BYTES: usize = 4040;

struct Bench {
    engine: Engine,
    pixels: Vec<u8>,
    /// Built-in features, and float ones with a global descriptor.
    known: [Entry<'static>; 2],
    file: PathBuf,
    stored: Gallery,
    _folder: tempfile::TempDir,
}

static BENCH: LazyLock<Bench> = LazyLock::new(|| Bench::new().expect("the bench can be made"));

fn image(pixels: &[u8]) -> Result<Entry<'_>> {
    Ok(Entry::Image(Source::Pixels(Pixels::new(PixelFormat::Gray8, SIDE, SIDE, 0, pixels)?).into()))
}

/// With the length and the checksum that the frame of every format has.
fn sealed(bytes: &[u8]) -> Vec<u8> {
    let mut bytes = bytes.to_vec();
    if let length @ 28.. = bytes.len() {
        bytes[12..20].copy_from_slice(&(length as u64).to_le_bytes());
        let checksum = twox_hash::XxHash3_64::oneshot(&bytes[..length - 8]);
        bytes[length - 8..].copy_from_slice(&checksum.to_le_bytes());
    }
    bytes
}

fn split_at_magic<'a>(bytes: &'a [u8], magic: &[u8]) -> (&'a [u8], &'a [u8]) {
    bytes.split_at(bytes.windows(magic.len()).position(|own| own == magic).unwrap_or(bytes.len()))
}

impl Bench {
    fn new() -> Result<Self> {
        let (engine, folder) = (Engine::new(Config::from_toml(SETTINGS)?)?, tempfile::tempdir()?);
        let pixels: Vec<_> = (0..SIDE * SIDE)
            .map(|at| ((at % SIDE / 4 * 31 + at / SIDE / 4 * 17).pow(3) % 251) as u8)
            .collect();
        let (points, values): (Vec<_>, Vec<_>) = (
            (0..12).map(|at| [at as f32 * 40.0, (at * at % 7) as f32 * 60.0]).collect(),
            (0..48).map(|at| (at as f32).sin()).collect(),
        );
        let descriptors = Descriptors::Float { values: &values, dimensions: 4 };
        let arrays = Arrays {
            points: &points,
            descriptors,
            scales: None,
            angles: None,
            strengths: None,
            global: &values[..8],
            size: None,
        };
        let known =
            [engine.extract(&image(&pixels)?)?, Features::from_arrays(&arrays)?.into()].map(Entry::Features);
        let file = folder.path().join("gallery");
        Ok(Self {
            engine,
            pixels,
            known,
            stored: Gallery::open(&file, Config::overrides_in(SETTINGS)?, true)?,
            file,
            _folder: folder,
        })
    }

    fn features(&self, features: Features) -> Result<()> {
        assert!(Features::from_bytes(&features.to_bytes()).is_ok(), "what was read cannot be written");
        let own = [Entry::Features(Arc::new(features))];
        self.known.iter().for_each(|other| _ = self.engine.verify_pair(other, &own[0]));
        self.engine.verify_pair(&own[0], &own[0])?;
        self.engine.rerank(&own, &own, 1).map(drop)
    }

    fn engine(&self, engine: &Engine) -> Result<()> {
        let all = [image(&self.pixels)?, self.known[1].clone()];
        all.chunks(1).for_each(|own| _ = engine.rerank(own, &[own[0].clone(), own[0].clone()], 2));
        Ok(())
    }

    fn gallery(&self, gallery: &Gallery) -> Result<()> {
        self.known.chunks(1).for_each(|query| _ = gallery.search(query, 3));
        _ = (gallery.locate(&self.known[0], false), gallery.pairs(true, || ()));
        _ = gallery.export_to(|_| Ok(Some(std::io::sink())));
        gallery
            .items()?
            .iter()
            .take(2)
            .try_for_each(|item| gallery.search(&[Entry::Features(gallery.features(&item.id)?)], 3).map(drop))
    }

    fn export(&self, bytes: &[u8]) -> Result<()> {
        let gallery =
            Gallery::from_export(sealed(bytes).into(), &Config { threads: 1, ..Config::default() })?;
        _ = self.gallery(&gallery);
        _ = gallery.add(vec![Item { id: b"new".into(), label: None }], &self.known[..1], true);
        gallery.items()?.iter().take(1).for_each(|first| _ = gallery.remove(&[&first.id]));
        self.gallery(&gallery)
    }

    /// The bytes are a summary, and from its magic on, a features file.
    fn row(&self, bytes: &[u8]) -> Result<()> {
        let (summary, features) = split_at_magic(bytes, b"\x89HZFEAT");
        let write = |database: rusqlite::Connection| {
            database.execute_batch(
                "PRAGMA synchronous = OFF; BEGIN; DELETE FROM entries; DELETE FROM summaries; DELETE FROM features;
                 UPDATE clock SET tick = tick + 1; INSERT INTO entries SELECT tick, x'61', NULL, zeroblob(32), zeroblob(32) FROM clock",
            )?;
            database.execute("INSERT INTO summaries SELECT tick, ? FROM clock", [sealed(summary)])?;
            database.execute("INSERT INTO features SELECT tick, ? FROM clock", [sealed(features)])?;
            database.execute_batch("COMMIT")
        };
        rusqlite::Connection::open(&self.file).and_then(write).expect("the row can be written");
        self.gallery(&self.stored)
    }

    /// The bytes are a chunk, a layout and, from their magic on, removals. They take the place of a stored gallery's.
    fn index(&self, bytes: &[u8]) -> Result<()> {
        let (chunk, frames) = bytes.split_at(CHUNK_BYTES.min(bytes.len()));
        let (layout, removals) = split_at_magic(frames, b"\x89HZREMO");
        let path = self.file.with_extension("indexed");
        std::fs::write(&path, INDEXED).expect("the gallery can be written");
        let write = |database: rusqlite::Connection| {
            let key: i64 = database.query_one("SELECT key FROM postings", [], |row| row.get(0))?;
            let body = chunk.get(8..).unwrap_or_default();
            let checksum = twox_hash::XxHash3_64::oneshot_with_seed(key as u64, body).to_le_bytes();
            database.execute_batch("PRAGMA synchronous = OFF")?;
            database.execute("UPDATE postings SET chunk = ?", [[&checksum, body].concat()])?;
            database.execute("UPDATE layouts SET layout = ?", [sealed(layout)])?;
            database.execute("UPDATE removals SET removals = ?", [sealed(removals)])
        };
        rusqlite::Connection::open(&path).and_then(write).expect("the rows can be written");
        let gallery = Gallery::open(&path, Config::overrides_in("threads = 1")?, false)?;
        _ = self.gallery(&gallery);
        gallery.remove(&[b"2"]).and_then(|_| self.gallery(&gallery))
    }

    /// Only the header of a large image is read, since its pixels lead to nothing but slow runs.
    fn encoded(&self, bytes: &[u8]) -> Result<()> {
        let image = Image::from(Source::Encoded(bytes));
        let [width, height] = image.size()?;
        if u64::from(width) * u64::from(height) < 1 << 20 {
            self.engine.extract(&Entry::Image(image))?;
        }
        Ok(())
    }

    fn config(&self, bytes: &[u8]) -> Result<()> {
        let config = Config::from_toml(&String::from_utf8_lossy(bytes))?;
        config.check()?;
        assert!(Config::from_toml(&config.to_toml()?).is_ok(), "a configuration cannot be read back");
        // Its paths would lead to this machine's files, and large images only to slow runs.
        let (extract, dense) = (
            self.engine.config().extract.clone(),
            hz_rerank::DenseOptions { attention: None, ..config.dense },
        );
        self.engine(&Engine::new(Config {
            threads: 1,
            codebook: None,
            head: None,
            camera: Default::default(),
            extract,
            dense,
            ..config
        })?)
    }
}

fn feed_head(bytes: &[u8]) -> Result<()> {
    _ = (Head::from_bytes(bytes), hz_rerank::dense::Attention::from_bytes(bytes));
    let mut table: toml::Table =
        head::text_of(bytes, "hz-rerank head").unwrap_or_default().parse().unwrap_or_default();
    table.retain(|key, _| key != "version" && key != "checksum");
    let Ok(description) = table.try_into() else { return Ok(()) };
    let head = Head::from_bytes(&Head::file_of(&description, &head::read_tensors(bytes)?)?)?;
    head.apply(&head.tiles(ndarray::Array3::ones((2, 5, 6)).view())).map(drop)
}

pub fn feed(parser: &str, bytes: &[u8]) {
    let bench = &*BENCH;
    _ = match parser {
        "features" => Features::from_bytes(&sealed(bytes)).and_then(|features| bench.features(features)),
        "delf" => [(bytes, &[][..]), (&[][..], bytes)]
            .into_iter()
            .filter_map(|(local, global)| Features::from_delf(local, global).ok())
            .try_for_each(|features| bench.features(features)),
        "codebook" => {
            bench.engine.toolbox().with_codebook(sealed(bytes)).and_then(|engine| bench.engine(&engine))
        }
        "gallery" if bytes.starts_with(b"\x89HZFLAT") => bench.export(bytes),
        "gallery" => bench.row(bytes),
        "index" => bench.index(bytes),
        "image" => bench.encoded(bytes),
        "config" => bench.config(bytes),
        "head" => feed_head(bytes),
        other => panic!("no parser is named {other}"),
    };
}

#[test]
fn damaged_fixtures_and_whatever_once_failed_do_no_harm() {
    let root = std::path::Path::new(env!("CARGO_MANIFEST_DIR"));
    for file in root.join("failures").read_dir().into_iter().flatten().flatten() {
        feed(
            file.file_name().to_str().unwrap().split('-').next().unwrap(),
            &std::fs::read(file.path()).unwrap(),
        );
    }
    for (parser, name) in [
        ("features", "scene-1.v1.features"),
        ("features", "map.v2.features"),
        ("features", "scene-1.v5.features"),
        ("gallery", "export.v1.bin"),
        ("gallery", "export.v2.bin"),
    ] {
        let whole = std::fs::read(root.join("../tests/fixtures").join(name)).unwrap();
        for seed in 0..200u64 {
            let (mut bytes, random) =
                (whole.clone(), twox_hash::XxHash3_64::oneshot(&seed.to_le_bytes()) as usize);
            // Half of the changes are to the sizes at the start.
            bytes[(random >> 8) % if seed % 2 == 0 { 64 } else { whole.len() }] = random as u8;
            feed(parser, &bytes);
        }
    }
}
