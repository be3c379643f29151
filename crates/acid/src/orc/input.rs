//! One stream of a file. It is fetched and decompressed block by block, as it is read.

use std::cell::RefCell;
use std::ops::Range;

use bytes::{Buf, Bytes};
use orc_rust::proto::CompressionKind;

use super::Fault;
use crate::directory::Opened;

const CUT_SHORT: &str = "a stream ends too early";
/// How much of a stream without compression is taken at once.
const PLAIN_BYTES: u64 = 16 << 10;

/// What a row index says of one column: where each of its streams stands, one after another.
pub(super) struct Positions<'a>(pub(super) std::slice::Iter<'a, u64>);

impl Positions<'_> {
    pub(super) fn take(&mut self) -> Result<u64, Fault> {
        Ok(*self.0.next().ok_or("its row index lacks a position")?)
    }
}

/// A file, and how its streams are compressed.
#[derive(Clone)]
pub(super) struct Streams {
    pub(super) file: Opened,
    pub(super) codec: CompressionKind,
    pub(super) block_bytes: usize,
}

impl Streams {
    pub(super) fn open(&self, span: Range<u64>) -> Input {
        let (block, next) = (Bytes::new(), span.start);
        Input { streams: self.clone(), span, next, block_start: u64::MAX, block, at: 0 }
    }

    /// A whole stream, such as a footer, which may not be larger than the limit.
    pub(super) fn whole(&self, span: Range<u64>, limit: usize) -> Result<Bytes, Fault> {
        let (mut input, mut all) = (self.open(span), Vec::new());
        while input.next < input.span.end {
            input.load()?;
            all.extend_from_slice(&input.block);
            if all.len() > limit {
                return Err(format!("a footer or index has more than {} MiB", limit >> 20).into());
            }
        }
        Ok(all.into())
    }
}

pub(super) struct Input {
    streams: Streams,
    span: Range<u64>,
    /// Where in the file the next block starts, and where the one in memory did.
    next: u64,
    block_start: u64,
    block: Bytes,
    at: usize,
}

impl Input {
    #[inline]
    pub(super) fn byte(&mut self) -> Result<u8, Fault> {
        while self.at >= self.block.len() {
            self.load()?;
        }
        self.at += 1;
        Ok(self.block[self.at - 1])
    }

    pub(super) fn array<const N: usize>(&mut self) -> Result<[u8; N], Fault> {
        let (mut bytes, mut filled) = ([0; N], 0);
        self.pieces(N as u64, |piece| {
            bytes[filled..][..piece.len()].copy_from_slice(piece);
            filled += piece.len();
        })?;
        Ok(bytes)
    }

    /// The buffer grows only as bytes arrive, so a damaged length cannot exhaust memory.
    pub(super) fn append(&mut self, count: u64, out: &mut Vec<u8>) -> Result<(), Fault> {
        self.pieces(count, |piece| out.extend_from_slice(piece))
    }

    pub(super) fn skip(&mut self, count: u64) -> Result<(), Fault> {
        self.pieces(count, |_| ())
    }

    pub(super) fn varint(&mut self) -> Result<u128, Fault> {
        let mut value = 0;
        for shift in (0..128).step_by(7) {
            let byte = self.byte()?;
            value |= u128::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err("a number has more than 128 bits".into())
    }

    pub(super) fn seek(&mut self, positions: &mut Positions<'_>) -> Result<(), Fault> {
        let start = self.span.start.saturating_add(positions.take()?);
        if start != self.block_start {
            (self.next, self.block_start, self.block) = (start, u64::MAX, Bytes::new());
        }
        self.at = 0;
        match self.streams.codec {
            CompressionKind::None => Ok(()),
            _ => self.skip(positions.take()?),
        }
    }

    fn pieces(&mut self, mut count: u64, mut take: impl FnMut(&[u8])) -> Result<(), Fault> {
        loop {
            let here = count.min((self.block.len() - self.at) as u64);
            take(&self.block[self.at..][..here as usize]);
            self.at += here as usize;
            count -= here;
            if count == 0 {
                return Ok(());
            }
            self.load()?;
        }
    }

    fn load(&mut self) -> Result<(), Fault> {
        (self.block_start, self.at) = (self.next, 0);
        if self.streams.codec == CompressionKind::None {
            self.block =
                self.fetch(self.span.end.saturating_sub(self.next).clamp(1, PLAIN_BYTES))?;
            return Ok(());
        }
        let header = self.fetch(3)?.get_uint_le(3);
        let stored = self.fetch(header >> 1)?;
        self.block = if header & 1 == 1 { stored } else { decompress(&self.streams, &stored)? };
        Ok(())
    }

    fn fetch(&mut self, count: u64) -> Result<Bytes, Fault> {
        let end = self.next.checked_add(count).filter(|end| *end <= self.span.end);
        let start = std::mem::replace(&mut self.next, end.ok_or(CUT_SHORT)?);
        Ok(self.streams.file.read(start..self.next, self.span.end)?)
    }
}

fn decompress(streams: &Streams, stored: &[u8]) -> Result<Bytes, Fault> {
    thread_local! {
        /// Setting these up costs more than most blocks of a small delta do.
        static TOOLS: RefCell<(libdeflater::Decompressor, Vec<u8>)> = RefCell::default();
    }
    TOOLS.with_borrow_mut(|(inflater, room)| {
        room.resize(room.len().max(streams.block_bytes), 0);
        let length = match streams.codec {
            CompressionKind::None => return Ok(Bytes::copy_from_slice(stored)),
            CompressionKind::Zlib => inflater.deflate_decompress(stored, room)?,
            CompressionKind::Snappy => snap::raw::Decoder::new().decompress(stored, room)?,
            CompressionKind::Zstd => zstd::bulk::decompress_to_buffer(stored, &mut room[..])?,
            CompressionKind::Lz4 => {
                lz4_flex::block::decompress_into(stored, room).map_err(|e| e.to_string())?
            }
            CompressionKind::Lzo => {
                // This decoder trusts the distances that it reads.
                let block =
                    std::panic::catch_unwind(|| lzokay_native::decompress_all(stored, None));
                return Ok(block.map_err(|_| "a block is not LZO")??.into());
            }
        };
        Ok(Bytes::copy_from_slice(&room[..length]))
    })
}
