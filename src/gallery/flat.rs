//! A gallery as one flat image, whose postings and features are read where they lie; `docs/formats.md`
//! gives the layout.

use std::io::Write;
use std::sync::Arc;

use bytes::Bytes;

use super::record::Body;
use super::segment::{MAX_ENTRIES, Segment};
use super::{Files, Record, Setup, Snapshot, View};
use crate::error::Result;
use crate::features::Features;
use crate::features::container::{Container, Writer};

const FILE: Container = Container { name: "gallery export", magic: *b"\x89HZFLAT\n", version: 2 };

/// Whether `bytes` begin as a flat image does.
pub(crate) fn is_file(bytes: &[u8]) -> bool {
    bytes.starts_with(&FILE.magic)
}

/// An image that is laid out, and is written without holding more than one entry's features.
pub(crate) struct Export<'a> {
    view: &'a View<'a>,
    pub records: Vec<Arc<Record>>,
    /// All that comes before the features.
    head: Vec<Bytes>,
    body_length: u64,
}

impl<'a> Export<'a> {
    pub fn new(setup: &Setup, view: &'a View) -> Result<Self> {
        let (records, segments) = (view.records()?, view.segments()?);
        let tables = records
            .iter()
            .map(|record| 256 + record.item.id.len() + 4 * record.global.len() + record.code.len());
        let _claim = crate::runtime::memory::claim(2 * tables.sum::<usize>(), "the export")?;
        let mut first = Writer::default();
        [setup.settings.as_bytes(), &setup.files.codebook, &setup.files.attention]
            .into_iter()
            .for_each(|part| first.text(part));
        first.count(view.snapshot.words());
        first.count(segments.len());
        let lengths: Vec<_> = records.iter().map(|record| record.length()).collect();
        let features_length: u64 = lengths.iter().map(|&length| length as u64).sum();
        first.one(features_length);
        let mut head = vec![Bytes::from(first.into_bytes())];
        let mut lengths = lengths.into_iter();
        for Segment { records, starts, signs, slots } in segments.iter().map(Arc::as_ref) {
            let mut table = Writer::default();
            table.count(records.len());
            for (record, length) in records.iter().zip(&mut lengths) {
                let data = view.data(record)?;
                let _claim = (!data.is_empty())
                    .then(|| {
                        crate::runtime::memory::claim_if_large(
                            2 * (table.length() + data.len()),
                            "the export",
                        )
                    })
                    .transpose()?;
                record.write(&mut table, length);
                table.text(&data);
            }
            table.count(slots.len() / 2);
            head.extend([table.into_bytes().into(), signs.clone(), slots.clone(), starts.clone()]);
        }
        let body_length = features_length + head.iter().map(|part| part.len() as u64).sum::<u64>();
        Ok(Self { view, records, body_length, head })
    }

    pub fn length(&self) -> u64 {
        Container::sealed_length(self.body_length)
    }

    /// `progress` is told how many bytes are done.
    pub fn write(&self, out: &mut dyn Write, progress: impl Fn(u64)) -> Result<()> {
        let files = self.records.iter().map(|record| {
            // A damaged row must not get a fresh checksum around it.
            let file = record
                .file(|key| self.view.row(key))
                .and_then(|file| Features::check_frame(&file).map(|()| file));
            file.map_err(|error| error.about(&record.item))
        });
        FILE.stream(out, self.body_length, self.head.iter().cloned().map(Ok).chain(files), progress)
    }
}

/// The setup, the vocabulary's size and the entries of an image, all of which is checked.
pub(crate) fn read(image: &Bytes) -> Result<(Setup, usize, Snapshot)> {
    let mut file = FILE.open(image)?;
    let settings = String::from_utf8_lossy(file.text()?).into_owned();
    // Copied, since the engine that they make may outlive the image.
    let setup = Setup {
        settings,
        files: Files { codebook: file.text()?.to_vec().into(), attention: file.text()?.to_vec().into() },
    };
    let (words, segment_count, features_length) = (file.count()?, file.count()?, file.one::<u64>()?);
    if words > 1 << 16 {
        return Err(file.corrupt("it has too many words"));
    }
    let mut features = file.split_off_end(features_length)?;
    let (mut segments, mut key) = (Vec::new(), 0);
    for _ in 0..segment_count {
        let count = Some(file.count()?)
            .filter(|&count| count <= MAX_ENTRIES)
            .ok_or_else(|| file.corrupt("a segment is too long"))?;
        let _claim = crate::runtime::memory::claim(512 * count, "the gallery's entries")?;
        let mut body = |length| Ok(Body::File(image.slice_ref(features.take(length)?)));
        let read = |key| {
            let record = Record::read(&mut file, key, &mut body)?;
            let data = if file.version >= 2 { image.slice_ref(file.text()?) } else { Bytes::new() };
            Ok(Arc::new(Record { data, ..record }))
        };
        let records = (key..key + count as i64).map(read).collect::<Result<_>>()?;
        let postings = file.count()?;
        let mut part = |count: usize, bytes: usize| {
            file.take(count.saturating_mul(bytes)).map(|part| image.slice_ref(part))
        };
        let (signs, slots, starts) = (part(postings, 4)?, part(postings, 2)?, part(words + 1, 4)?);
        segments.push(Arc::new(Segment { records, starts, signs, slots }));
        key += count as i64;
    }
    file.finish()?;
    Ok((setup, words, Snapshot::of(words, segments)?))
}
