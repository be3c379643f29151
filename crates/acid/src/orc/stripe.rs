//! A stripe that is being encoded, column by column, with its row index.
//!
//! `edges` are the places in a stream's input at which each group of rows starts, and the last one
//! ends. No run crosses an edge, so that a reader can start there.

use std::ops::Range;

use orc_rust::proto::{self, stream::Kind};

use super::codec::{BLOCK_BYTES, Codec};
use super::runs::{self, Sign};

pub(super) struct Stripe<'a> {
    codec: &'a mut Codec,
    index: Section,
    data: Section,
    scratch: Vec<u8>,
    /// For each group, where it starts in the streams of the current column.
    positions: Vec<Vec<u64>>,
    encodings: Vec<proto::ColumnEncoding>,
    statistics: proto::StripeStatistics,
}

#[derive(Default)]
struct Section {
    bytes: Vec<u8>,
    streams: Vec<proto::Stream>,
}

impl Section {
    fn record(&mut self, kind: Kind, column: usize, length: Option<u64>) {
        self.streams.push(proto::Stream {
            kind: Some(kind.into()),
            column: Some(column as u32),
            length,
        });
    }
}

impl<'a> Stripe<'a> {
    pub(super) fn new(codec: &'a mut Codec, groups: usize) -> Self {
        Self {
            codec,
            index: Section::default(),
            data: Section::default(),
            scratch: Vec::new(),
            positions: vec![Vec::new(); groups],
            encodings: Vec::new(),
            statistics: proto::StripeStatistics::default(),
        }
    }

    pub(super) fn bytes(&mut self, kind: Kind, bytes: &[u8], edges: &[usize]) {
        let blocks = self.codec.compress(bytes, &mut self.data.bytes);
        self.data.record(kind, self.encodings.len(), blocks.last().copied());
        for (positions, edge) in self.positions.iter_mut().zip(edges) {
            match self.codec {
                Codec::None => positions.push(*edge as u64),
                _ => positions.extend([blocks[edge / BLOCK_BYTES], (edge % BLOCK_BYTES) as u64]),
            }
        }
    }

    pub(super) fn runs(
        &mut self,
        kind: Kind,
        edges: &[usize],
        mut encode: impl FnMut(Range<usize>, &mut Vec<u8>),
    ) {
        let (mut encoded, mut starts) = (std::mem::take(&mut self.scratch), Vec::new());
        encoded.clear();
        for edge in edges.windows(2) {
            starts.push(encoded.len());
            encode(edge[0]..edge[1], &mut encoded);
        }
        self.bytes(kind, &encoded, &starts);
        // How far into its run the group starts.
        self.positions.iter_mut().for_each(|positions| positions.push(0));
        self.scratch = encoded;
    }

    pub(super) fn integers(&mut self, kind: Kind, values: &[i64], sign: Sign, edges: &[usize]) {
        self.runs(kind, edges, |group, out| runs::integers(&values[group], sign, out));
    }

    /// `bits` has the first value in its lowest bit, as Arrow does. ORC wants it in the highest.
    pub(super) fn booleans(&mut self, kind: Kind, bits: &[u8], edges: &[usize]) {
        let bytes: Vec<_> = bits.iter().map(|byte| byte.reverse_bits()).collect();
        let starts = edges[..edges.len() - 1].iter().map(|edge| edge / 8);
        let byte_edges: Vec<_> = starts.chain([bytes.len()]).collect();
        self.runs(kind, &byte_edges, |group, out| runs::bytes(&bytes[group], out));
        for (positions, edge) in self.positions.iter_mut().zip(edges) {
            positions.push((edge % 8) as u64);
        }
    }

    /// A dictionary is read whole, so the index does not lead into it.
    pub(super) fn dictionary(&mut self, entries: &[&[u8]]) {
        let (lengths, mut encoded): (Vec<_>, _) =
            (entries.iter().map(|entry| entry.len() as i64).collect(), Vec::new());
        runs::integers(&lengths, Sign::Unsigned, &mut encoded);
        self.bytes(Kind::Length, &encoded, &[]);
        self.bytes(Kind::DictionaryData, &entries.concat(), &[]);
    }

    pub(super) fn end_column(
        &mut self,
        encoding: proto::column_encoding::Kind,
        dictionary_size: Option<u32>,
        groups: Vec<proto::ColumnStatistics>,
        whole: proto::ColumnStatistics,
    ) {
        let entries = self.positions.iter_mut().zip(groups).map(|(positions, statistics)| {
            proto::RowIndexEntry {
                positions: std::mem::take(positions),
                statistics: Some(statistics),
            }
        });
        let index = proto::RowIndex { entry: entries.collect() };
        let length = self.codec.message(&index, &mut self.index.bytes);
        self.index.record(Kind::RowIndex, self.encodings.len(), Some(length));
        let kind = Some(encoding.into());
        self.encodings.push(proto::ColumnEncoding { kind, dictionary_size, bloom_encoding: None });
        self.statistics.col_stats.push(whole);
    }

    /// Appends the stripe to `out`, and returns the lengths of its parts and its statistics.
    pub(super) fn finish(
        self,
        out: &mut Vec<u8>,
    ) -> (proto::StripeInformation, proto::StripeStatistics) {
        let Self { codec, index, data, encodings, statistics, .. } = self;
        out.extend_from_slice(&index.bytes);
        out.extend_from_slice(&data.bytes);
        let footer = proto::StripeFooter {
            streams: [index.streams, data.streams].concat(),
            columns: encodings,
            writer_timezone: Some("UTC".into()),
            ..Default::default()
        };
        let lengths = proto::StripeInformation {
            index_length: Some(index.bytes.len() as u64),
            data_length: Some(data.bytes.len() as u64),
            footer_length: Some(codec.message(&footer, out)),
            ..Default::default()
        };
        (lengths, statistics)
    }
}
