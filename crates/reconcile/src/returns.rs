//! Shares that come back from a repair just as they left.
//!
//! A merge opens when all of its shares are parked at once. If a repair takes longer to undo than a
//! share waits for the next, they can miss each other for ever. So a share that was away for a while
//! stays for longer than that, and longer each time.

use std::collections::BTreeMap;
use std::time::Duration;

use braidstream_core::{KeyRange, Timestamp};

use crate::{Standing, Survey};

/// The ranges that have been parked, and whose watermarks have not moved since.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Returns(BTreeMap<KeyRange, Share>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
struct Share {
    watermark: Timestamp,
    /// For how long scans have found it not parked.
    away: Duration,
    /// How long it stayed after its last return, and what is left of that.
    stay: Duration,
    stay_left: Duration,
}

impl Returns {
    pub(crate) fn observe(&mut self, survey: &Survey, elapsed: Duration, longest_stay: Duration) {
        if longest_stay.is_zero() {
            return;
        }
        self.0.retain(|range, share| {
            // The scan may have missed it on its way.
            let Some(record) = survey.at_start_of(range) else { return false };
            match record.standing {
                Standing::Gone => return true,
                Standing::Parked(_) if share.away.is_zero() => {
                    share.stay_left = share.stay_left.saturating_sub(elapsed);
                }
                Standing::Parked(_) => {
                    let away = std::mem::take(&mut share.away);
                    share.stay = share.stay.max(away).saturating_mul(2).min(longest_stay);
                    share.stay_left = share.stay;
                }
                _ => share.away = share.away.saturating_add(elapsed),
            }
            record.range == range && record.standing.watermark() == Some(share.watermark)
        });
        for record in survey.current() {
            if let Standing::Parked(bookmark) = record.standing
                && !self.0.contains_key(record.range)
            {
                let share = Share { watermark: bookmark.watermark, ..Share::default() };
                self.0.insert(record.range.clone(), share);
            }
        }
    }

    /// Whether the share is to be left where it is.
    pub(crate) fn stays(&self, range: &KeyRange) -> bool {
        self.0.get(range).is_some_and(|share| !share.stay_left.is_zero())
    }
}
#[cfg(test)]
mod tests {
    use braidstream_core::rows::*;
    use braidstream_core::{Generation, Position};

    use super::*;

    /// Whether the share stays, after each of these scans, a second apart. It is `P`arked, `H`eld or
    /// `G`one, or held with a watermark that has `M`oved.
    fn stays(history: &str) -> String {
        let (mut returns, generation) = (Returns::default(), Generation(1));
        let observe = |standing| {
            let watermark = Timestamp::from_micros(i64::from(standing == 'M'));
            let bookmark = Bookmark { token: "t".into(), watermark };
            let park = ShareWrite::Park { share: KeyRange::ALL, generation, bookmark };
            let park = Write::New(KeyRange::ALL, park);
            let held =
                StreamState::Held { holder: Holder::Released, position: Position::at(watermark) };
            let stream = |state| {
                (RowKey::Stream(KeyRange::ALL), Row::Stream(StreamRow { generation, state }))
            };
            let scan = Scan::from_iter([match standing {
                'P' => (park.key(), park.apply(None).unwrap()),
                'G' => stream(StreamState::Gone),
                _ => stream(held),
            }]);
            returns.observe(&Survey::of(&scan), Duration::from_secs(1), Duration::from_secs(30));
            if returns.stays(&KeyRange::ALL) { 'x' } else { '-' }
        };
        history.chars().map(observe).collect()
    }

    #[test]
    fn a_share_that_comes_back_unmoved_stays_twice_as_long_as_it_was_away() {
        assert_eq!(stays("PHHPPPPP"), "---xxxx-");
        assert_eq!(stays("PHGPPP"), "---xx-");
        assert_eq!(stays("PHMP"), "----");
    }
}
