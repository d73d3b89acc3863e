//! What takes the toolbox's place in a build without it.

use serde::{Deserialize, Deserializer, Serialize, Serializer};

use super::Config;
use super::parts::Parts;
use crate::error::{Result, ensure, error};
use crate::features::container::SUMMARY_CODEBOOK_MAGIC;
use crate::gallery::Files;
use crate::simd::Cpu;

pub(super) use api::{
    Absent as PoolingOptions, Absent as RerankOptions, Absent as SummaryOptions, Absent as VoteOptions,
};

const NEEDED: &str = "needs a build with the feature toolbox";

pub(super) mod api {
    /// A section of the configuration that belongs to the toolbox, which this build lacks.
    #[derive(Clone, Debug, Default, PartialEq)]
    pub struct Absent;
}

impl api::Absent {
    pub(super) fn check(&self) -> Result<()> {
        Ok(())
    }
}

impl Serialize for api::Absent {
    fn serialize<S: Serializer>(&self, out: S) -> Result<S::Ok, S::Error> {
        out.serialize_none()
    }
}

impl<'de> Deserialize<'de> for api::Absent {
    fn deserialize<D: Deserializer<'de>>(_: D) -> Result<Self, D::Error> {
        Err(serde::de::Error::custom(format_args!("this section {NEEDED}")))
    }
}

pub(super) struct Equipment;

impl Equipment {
    pub fn describe_codebook(&self) -> Option<String> {
        None
    }
}

pub(super) fn keys_of_head(_: &[u8]) -> Result<toml::Table> {
    Err(error!(Config, "a head {NEEDED}"))
}

pub(super) fn equip(cpu: Cpu, config: &mut Config, files: &Files) -> Result<(Equipment, Parts)> {
    ensure!(!files.codebook.starts_with(&SUMMARY_CODEBOOK_MAGIC), Config, "a summary codebook {NEEDED}");
    Ok((Equipment, Parts::new(cpu, config, files)?))
}
