//! When a partition is compacted, and how much of it.

use super::layout::{Content, Layer};

/// Hive's own names for these settings of a table.
const MAX_DELTAS: &str = "compactorthreshold.hive.compactor.delta.num.threshold";
const MAX_SHARE: &str = "compactorthreshold.hive.compactor.delta.pct.threshold";
const DISABLED: &str = "no_auto_compaction";

/// How much a compaction rewrites. Both kinds keep every row's identifier.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Compaction {
    /// The deltas become one, and the delete deltas one.
    Minor,
    /// Everything becomes one base, without the deleted rows.
    Major,
}

/// What to do in one partition: replace the layers of the writes from `first` to `last`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Plan {
    pub(crate) kind: Compaction,
    pub(crate) first: i64,
    pub(crate) last: i64,
}

impl Plan {
    /// All that there is to do of this kind. The layers are in the order of their writes.
    pub(crate) fn whole(kind: Compaction, layers: &[Layer]) -> Option<Self> {
        let mut deltas = layers.iter().filter(|layer| layer.content != Content::Base);
        let (oldest, last) = (deltas.next()?, layers.last()?.last);
        match kind {
            Compaction::Major => Some(Self { kind, first: 0, last }),
            Compaction::Minor => {
                (oldest.last < last).then_some(Self { kind, first: oldest.first, last })
            }
        }
    }

    pub(crate) fn covers(&self, layer: &Layer) -> bool {
        self.first <= layer.first && layer.last <= self.last
    }
}

/// When a table compacts by itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Thresholds {
    /// How many deltas a partition may gather. A delta and its delete delta count as one.
    deltas: usize,
    /// How many events, for each row of the oldest layer, call for a major compaction.
    share: f64,
}

impl Thresholds {
    /// From a table's properties. `None` if it asks not to be compacted.
    pub(super) fn of<'a>(
        property: impl Fn(&str) -> Option<&'a str>,
    ) -> Result<Option<Self>, String> {
        fn setting<'a, T: std::str::FromStr>(
            property: impl Fn(&str) -> Option<&'a str>,
            name: &str,
            default: T,
        ) -> Result<T, String> {
            let parse = |text: &str| text.trim().to_lowercase().parse().ok();
            let value = property(name).map_or(Some(default), parse);
            value.ok_or_else(|| format!("the property {name} has no valid value"))
        }
        let deltas = setting(&property, MAX_DELTAS, 10_usize)?.max(2);
        let share = setting(&property, MAX_SHARE, 0.25)?;
        Ok((!setting(&property, DISABLED, false)?).then_some(Self { deltas, share }))
    }

    pub(crate) fn are_passed_by(&self, layers: &[Layer]) -> bool {
        tiers(layers).filter(|tier| tier[0].content != Content::Base).count() >= self.deltas
    }

    /// `events` counts a layer's. A minor compaction leaves an older delta alone until the newer
    /// ones have grown as large, so that an event is rewritten a few times, not at every turn.
    pub(crate) fn plan(&self, layers: &[Layer], events: impl Fn(&Layer) -> u64) -> Option<Plan> {
        let size = |tier: &[Layer]| tier.iter().map(&events).sum::<u64>();
        let tiers: Vec<_> = tiers(layers).map(|tier| (tier[0].first, size(tier))).collect();
        let ((_, oldest), newer) = tiers.split_first().filter(|_| self.are_passed_by(layers))?;
        if newer.len() < 2
            || newer.iter().map(|tier| tier.1).sum::<u64>() as f64 >= *oldest as f64 * self.share
        {
            return Plan::whole(Compaction::Major, layers);
        }
        let mut kept = (self.deltas / 2).min(newer.len() - 2);
        let mut taken: u64 = newer[kept..].iter().map(|tier| tier.1).sum();
        while kept > 0 && newer[kept - 1].1 <= taken {
            kept -= 1;
            taken += newer[kept].1;
        }
        Some(Plan { kind: Compaction::Minor, first: newer[kept].0, last: layers.last()?.last })
    }
}

/// The layers, with those of the same writes together.
fn tiers(layers: &[Layer]) -> impl Iterator<Item = &[Layer]> {
    layers.chunk_by(|a, b| a.last == b.last)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Layers as `NAME=EVENTS`, where four deltas are too many.
    fn plan(layers: &str) -> Option<(Compaction, i64, i64)> {
        let pairs: Vec<_> = layers.split_whitespace().map(|l| l.split_once('=').unwrap()).collect();
        let layers: Vec<_> = pairs.iter().map(|p| Layer::parse(p.0).unwrap().unwrap()).collect();
        let events = |l: &Layer| pairs.iter().find(|p| p.0 == l.name).unwrap().1.parse().unwrap();
        let plan = Thresholds { deltas: 4, share: 0.25 }.plan(&layers, events)?;
        Some((plan.kind, plan.first, plan.last))
    }

    #[test]
    fn small_deltas_merge_among_themselves_until_they_outgrow_the_base() {
        use Compaction::{Major, Minor};
        let newest = "delta_8_8=1 delete_delta_8_8=1 delta_9_9=1";
        assert_eq!(plan(&format!("base_1=999 delta_7_7=1 {newest}")), None);
        assert_eq!(
            plan(&format!("base_1=999 delta_2_6=2 delta_7_7=1 {newest}")),
            Some((Minor, 2, 9))
        );
        assert_eq!(
            plan(&format!("base_1=999 delta_2_6=50 delta_7_7=1 {newest}")),
            Some((Minor, 7, 9))
        );
        assert_eq!(
            plan(&format!("base_1=200 delta_2_6=50 delta_7_7=1 {newest}")),
            Some((Major, 0, 9))
        );
        assert_eq!(plan(&format!("delta_1_1=999 delta_7_7=1 {newest}")), Some((Minor, 7, 9)));
    }
}
