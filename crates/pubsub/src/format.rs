//! From changes to messages.

use std::cell::Cell;
use std::collections::VecDeque;

use braidstream_sink::kit::{Line, lines};
use braidstream_sink::{
    Batch, Bytes, Change, Generation, JsonEncoder, Mutation, SinkError, Timestamp,
};

use crate::attributes::Attributes;
use crate::requests::Requests;
use crate::template::{Entry, Template};

#[derive(Debug)]
pub(crate) enum Format {
    Lines(JsonEncoder),
    Template(Template),
}

/// What cannot become a message.
pub(crate) struct Misfit {
    pub(crate) line: Line,
    pub(crate) cause: String,
    pub(crate) remedy: &'static str,
}

/// A change that is still to be packed.
pub(crate) struct Waiting<'a> {
    change: &'a Change,
    generation: Generation,
    /// How many of its mutations have been packed.
    done: usize,
}

impl<'a> Waiting<'a> {
    pub(crate) fn all_of(batch: &'a Batch) -> impl Iterator<Item = Self> {
        batch.runs().flat_map(|(partition, changes)| {
            let generation = partition.generation;
            changes.iter().map(move |change| Self { change, generation, done: 0 })
        })
    }
}

const LESS: &str = "filter out its column or its values";
/// Each message may repeat its change's key, so all of them could be far larger than their batch.
const PART: usize = 8_000_000;

impl Format {
    /// Moves the first of `waiting` to `requests`, in order, until they and the misfits make a part.
    pub(crate) fn pack(
        &mut self,
        waiting: &mut VecDeque<Waiting<'_>>,
        requests: &mut Requests,
    ) -> Result<Vec<Misfit>, SinkError> {
        let (mut attributes, mut data, mut misfits) = (Attributes::default(), vec![], vec![]);
        let refused = Cell::new(0);
        while requests.size() + refused.get() < PART {
            let Some(Waiting { change, generation, done }) = waiting.pop_front() else { break };
            let key = &change.row_key;
            attributes.describe(change, generation)?;
            let mut refuse = |line: Bytes, (cause, remedy)| {
                refused.set(refused.get() + line.len());
                let line = Line { row_key: key.clone(), generation, text: line };
                misfits.push(Misfit { line, cause, remedy });
            };
            match self {
                Self::Lines(encoder) => {
                    data.clear();
                    encoder.encode(change, &mut data)?;
                    for line in lines(&data) {
                        let text = &line[..line.len() - 1];
                        if let Err(large) = requests.add(key, text, attributes.encoded()) {
                            refuse(Bytes::copy_from_slice(line), (large.to_string(), LESS));
                        }
                    }
                }
                Self::Template(template) => {
                    for (done, mutation) in change.mutations.iter().enumerate().skip(done) {
                        if requests.size() + refused.get() >= PART {
                            waiting.push_front(Waiting { change, generation, done });
                            break;
                        }
                        let entry = Entry::of(change, mutation)?;
                        template.warn_of_unknown(&entry);
                        data.clear();
                        let added = match template.encode(&entry, &mut data) {
                            Ok(()) => attributes
                                .with("mod_type", entry.name, |it| requests.add(key, &data, it))
                                .map_err(|large| (large.to_string(), LESS)),
                            Err(bytes) => Err((bytes.to_string(), "put that field in base64")),
                        };
                        if let Err(why) = added {
                            refuse(template.dead_letter(change, mutation)?, why);
                        }
                    }
                }
            }
        }
        Ok(misfits)
    }

    /// The data of a message to try on a schema, unless typed columns have no use for its row.
    pub(crate) fn sample(&mut self) -> Option<Bytes> {
        let (family, qualifier, value) = ("f".to_owned(), "q".into(), "1".into());
        let cell = Mutation::SetCell { family, qualifier, timestamp_micros: 1_000, value };
        let (change, mut data) = (Change::new("1", Timestamp::from_micros(1), vec![cell]), vec![]);
        match self {
            Self::Lines(encoder) => {
                encoder.encode(&change, &mut data).ok()?;
                data.pop();
            }
            Self::Template(template) => {
                template.encode(&Entry::of(&change, &change.mutations[0]).ok()?, &mut data).ok()?;
            }
        }
        Some(data.into())
    }

    pub(crate) fn is_binary(&self) -> bool {
        matches!(self, Self::Template(template) if template.is_binary())
    }

    pub(crate) fn destination(&self, place: &str) -> String {
        match self {
            Self::Lines(encoder) => encoder.destination(place),
            Self::Template(template) => template.destination(place),
        }
    }
}
