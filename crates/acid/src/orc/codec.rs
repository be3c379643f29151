//! Compression of streams, block by block.

use libdeflater::{CompressionLvl, Compressor};
use orc_rust::proto::CompressionKind;

/// A search decompresses one block of each stream for each row that it finds.
pub(super) const BLOCK_BYTES: usize = 32 << 10;
/// Shorter blocks hardly shrink, and small deltas have many.
const LEAST_COMPRESSED_BYTES: usize = 128;
const ZLIB_LEVEL: i32 = 1;

pub(crate) enum Codec {
    None,
    Zlib(Compressor),
    Snappy(Box<snap::raw::Encoder>),
    Zstd,
}

impl Codec {
    /// The codec for a table's `orc.compress`. A file names its own codec, so zlib, which every
    /// Hive reads, can stand in for the others.
    pub(crate) fn named(name: Option<&str>) -> Self {
        match name.map(str::to_ascii_lowercase).as_deref() {
            Some("none") => Self::None,
            Some("snappy") => Self::Snappy(snap::raw::Encoder::new().into()),
            Some("zstd") => Self::Zstd,
            _ => Self::Zlib(Compressor::new(CompressionLvl::new(ZLIB_LEVEL).unwrap_or_default())),
        }
    }

    pub(super) fn kind(&self) -> CompressionKind {
        match self {
            Self::None => CompressionKind::None,
            Self::Zlib(_) => CompressionKind::Zlib,
            Self::Snappy(_) => CompressionKind::Snappy,
            Self::Zstd => CompressionKind::Zstd,
        }
    }

    /// Appends the stream to `out`, and returns where each block starts and the last one ends,
    /// counted from the stream's start.
    pub(super) fn compress(&mut self, stream: &[u8], out: &mut Vec<u8>) -> Vec<u64> {
        let (start, mut edges) = (out.len(), vec![0]);
        for block in stream.chunks(BLOCK_BYTES) {
            match self {
                Self::None => out.extend_from_slice(block),
                _ => self.compress_block(block, out),
            }
            edges.push((out.len() - start) as u64);
        }
        edges
    }

    /// Appends the message to `out`, and returns how many bytes that took.
    pub(super) fn message(&mut self, message: &impl prost::Message, out: &mut Vec<u8>) -> u64 {
        self.compress(&message.encode_to_vec(), out).pop().unwrap_or_default()
    }

    fn compress_block(&mut self, block: &[u8], out: &mut Vec<u8>) {
        let body = out.len() + 3;
        out.resize(body + snap::raw::max_compress_len(block.len()), 0);
        let room = &mut out[body..];
        let compressed = match self {
            _ if block.len() < LEAST_COMPRESSED_BYTES => None,
            Self::None => None,
            Self::Zlib(deflate) => deflate.deflate_compress(block, room).ok(),
            Self::Snappy(snappy) => snappy.compress(block, room).ok(),
            Self::Zstd => zstd::bulk::compress_to_buffer(block, room, 1).ok(),
        };
        // A block that does not shrink is stored as it is.
        let (length, is_original) = match compressed {
            Some(length) if length < block.len() => (length, false),
            _ => {
                room[..block.len()].copy_from_slice(block);
                (block.len(), true)
            }
        };
        let header = (length << 1 | usize::from(is_original)).to_le_bytes();
        out[body - 3..body].copy_from_slice(&header[..3]);
        out.truncate(body + length);
    }
}
