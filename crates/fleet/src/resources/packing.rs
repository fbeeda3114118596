//! A record's data is JSON in gzip in base64, and has a bound.

use std::io::{Read, Write};

use anyhow::Result;
use base64::prelude::{BASE64_STANDARD, Engine};
use cripace_core::config::Weight;
use flate2::{Compression, read::GzDecoder, write::GzEncoder};
use schemars::{Schema, SchemaGenerator, json_schema};
use serde::{Serialize, de::DeserializeOwned};

/// Bytes of a record's data, which is 16 KiB as base64, and of what that may unpack to.
const MAX_PACKED: usize = 12 << 10;
const MAX_UNPACKED: u64 = 2 << 20;

pub fn packed(_: &mut SchemaGenerator) -> Schema {
    let description = "JSON in gzip. kubectl cripace reads it.";
    json_schema!({"type": "string", "format": "byte", "maxLength": MAX_PACKED / 3 * 4, "description": description})
}

/// As JSON in gzip in base64. `shrink` is called until it fits.
pub fn pack<T: Serialize>(mut value: T, shrink: impl Fn(&mut T) -> bool) -> Result<String> {
    loop {
        let mut packer = GzEncoder::new(Vec::new(), Compression::best());
        packer.write_all(&serde_json::to_vec(&value)?)?;
        let bytes = packer.finish()?;
        if bytes.len() <= MAX_PACKED {
            return Ok(BASE64_STANDARD.encode(bytes));
        }
        anyhow::ensure!(shrink(&mut value), "the record is too large");
    }
}

/// The base64 is decoded only here, so that one record which has bad data does not fail the list of all.
pub fn unpack<T: DeserializeOwned>(data: &str) -> Result<T> {
    let mut json = Vec::new();
    GzDecoder::new(&BASE64_STANDARD.decode(data)?[..]).take(MAX_UNPACKED).read_to_end(&mut json)?;
    crate::numbers::parse(&json)
}

/// The last weights go until the rest fit.
pub fn pack_weights(weights: Vec<Weight>) -> Result<String> {
    pack(weights, |weights| !weights.split_off(weights.len() * 3 / 4).is_empty())
}
