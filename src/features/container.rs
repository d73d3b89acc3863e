//! The frame around every stored format: magic, version, length, body, checksum. All is little-endian.

use std::hash::Hasher;
use std::io::Write;

use bytemuck::Pod;
use twox_hash::XxHash3_64;

use crate::error::{Error, Result, ensure, error};
use crate::runtime::memory;

#[cfg(target_endian = "big")]
compile_error!("stored formats are read as they lie in memory, which must be little-endian");

/// Every build knows this kind of file, if only to name it.
pub(crate) const SUMMARY_CODEBOOK_MAGIC: [u8; 8] = *b"\x89HZSUMC\n";
const HEADER_BYTES: usize = 20;
const CHECKSUM_BYTES: usize = 8;

pub(crate) struct Container {
    /// What messages call a file of this format.
    pub name: &'static str,
    pub magic: [u8; 8],
    pub version: u32,
}

impl Container {
    pub fn seal(&self, write_body: impl FnOnce(&mut Writer)) -> Vec<u8> {
        let mut writer = Writer { bytes: vec![0; HEADER_BYTES], counted: None };
        write_body(&mut writer);
        let header = self.header((writer.bytes.len() - HEADER_BYTES) as u64);
        writer.bytes[..HEADER_BYTES].copy_from_slice(&header);
        writer.one(XxHash3_64::oneshot(&writer.bytes));
        writer.bytes
    }

    /// Writes a body that comes in parts, of a known length in all. `progress` is told how many bytes are done.
    pub fn stream(
        &self,
        out: &mut dyn Write,
        body_length: u64,
        parts: impl Iterator<Item = Result<bytes::Bytes>>,
        progress: impl Fn(u64),
    ) -> Result<()> {
        let (mut hasher, mut written) = (XxHash3_64::new(), 0);
        for part in std::iter::once(Ok(self.header(body_length).into())).chain(parts) {
            let part = part?;
            hasher.write(&part);
            out.write_all(&part)?;
            written += part.len() as u64;
            progress(written);
        }
        ensure!(
            written == HEADER_BYTES as u64 + body_length,
            Format,
            "the parts of the {} do not add up",
            self.name
        );
        Ok(out.write_all(&hasher.finish().to_le_bytes())?)
    }

    pub fn sealed_length(body_length: u64) -> u64 {
        body_length + (HEADER_BYTES + CHECKSUM_BYTES) as u64
    }

    fn header(&self, body_length: u64) -> Vec<u8> {
        [&self.magic[..], &self.version.to_le_bytes(), &Self::sealed_length(body_length).to_le_bytes()]
            .concat()
    }

    /// Checks the first bytes of a file that has `given` in all, and gives its version.
    pub fn check_header(&self, head: &[u8], given: u64) -> Result<u32> {
        let name = self.name;
        ensure!(self.magic.starts_with(&head[..head.len().min(8)]), Format, "not a {name} file");
        ensure!(head.len() >= HEADER_BYTES + CHECKSUM_BYTES, Format, "the {name} file is truncated");
        let version: u32 = bytemuck::pod_read_unaligned(&head[8..12]);
        let length: u64 = bytemuck::pod_read_unaligned(&head[12..HEADER_BYTES]);
        let newest = self.version;
        ensure!(
            version <= newest,
            Format,
            "the {name} file has version {version}, newer than this library's {newest}"
        );
        ensure!(given >= length, Format, "the {name} file is truncated: it has {given} of {length} bytes");
        Ok(version)
    }

    /// Checks the frame and gives the body. The checksum is left to [`Reader::finish`], so that a size
    /// past a limit is named as such.
    pub fn open<'a>(&'a self, bytes: &'a [u8]) -> Result<Reader<'a>> {
        let version = self.check_header(bytes, bytes.len() as u64)?;
        let (sealed, checksum) = bytes.split_at(bytes.len() - CHECKSUM_BYTES);
        let checksum = bytemuck::pod_read_unaligned(checksum);
        Ok(Reader { container: self, version, sealed, checksum, rest: &sealed[HEADER_BYTES..] })
    }
}

#[derive(Default)]
pub(crate) struct Writer {
    bytes: Vec<u8>,
    /// Present if the bytes are only counted.
    counted: Option<usize>,
}

impl Writer {
    pub fn counting() -> Self {
        Self { bytes: Vec::new(), counted: Some(0) }
    }

    pub fn length(&self) -> usize {
        self.counted.unwrap_or(self.bytes.len())
    }

    pub fn one<T: Pod>(&mut self, value: T) {
        self.many(&[value]);
    }

    pub fn many<T: Pod>(&mut self, values: &[T]) {
        match &mut self.counted {
            Some(count) => *count += size_of_val(values),
            None => self.bytes.extend_from_slice(bytemuck::cast_slice(values)),
        }
    }

    pub fn count(&mut self, count: usize) {
        self.one(count as u32);
    }

    /// Bytes, after their number.
    pub fn text(&mut self, bytes: &[u8]) {
        self.count(bytes.len());
        self.many(bytes);
    }

    pub fn into_bytes(self) -> Vec<u8> {
        self.bytes
    }
}

pub(crate) struct Reader<'a> {
    container: &'a Container,
    pub version: u32,
    sealed: &'a [u8],
    checksum: u64,
    rest: &'a [u8],
}

impl<'a> Reader<'a> {
    pub fn one<T: Pod>(&mut self) -> Result<T> {
        self.take(size_of::<T>()).map(bytemuck::pod_read_unaligned)
    }

    pub fn many<T: Pod>(&mut self, count: usize) -> Result<Vec<T>> {
        let bytes = self.take(count.saturating_mul(size_of::<T>()))?;
        let _claim = memory::claim_if_large(2 * bytes.len(), "the file's content")?;
        Ok(bytemuck::pod_collect_to_vec(bytes))
    }

    pub fn count(&mut self) -> Result<usize> {
        self.one::<u32>().map(|count| count as usize)
    }

    pub fn text(&mut self) -> Result<&'a [u8]> {
        self.count().and_then(|length| self.take(length))
    }

    /// A reader of the body's last bytes, which this one then leaves out.
    pub fn split_off_end(&mut self, bytes: u64) -> Result<Self> {
        let before = (self.rest.len() as u64).checked_sub(bytes).map_or(usize::MAX, |before| before as usize);
        let before = self.take(before)?;
        Ok(Self { rest: std::mem::replace(&mut self.rest, before), ..*self })
    }

    /// Checks the checksum alone.
    pub fn skip(self) -> Result<u64> {
        Self { rest: &[], ..self }.finish()
    }

    pub fn take(&mut self, bytes: usize) -> Result<&'a [u8]> {
        self.rest.split_off(..bytes).ok_or_else(|| self.corrupt("its sizes do not add up"))
    }

    /// Checks that the whole body was read and is as it was written, and gives its checksum.
    pub fn finish(&self) -> Result<u64> {
        match (self.rest.is_empty(), XxHash3_64::oneshot(self.sealed) == self.checksum) {
            (true, true) => Ok(self.checksum),
            (false, _) => Err(self.corrupt("its sizes do not add up")),
            (_, false) => Err(self.corrupt("its checksum is wrong")),
        }
    }

    pub fn corrupt(&self, cause: impl std::fmt::Display) -> Error {
        error!(Format, "the {} file is corrupt: {cause}", self.container.name)
    }
}
