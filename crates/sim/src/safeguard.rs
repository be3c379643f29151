//! The safeguards that `--without` removes, to prove that the checker can fail.
//!
//! Each is removed from the modelled store, sink or planner. The shipped core has no such switch.

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, clap::ValueEnum)]
pub(crate) enum Safeguard {
    /// A closed partition's row is deleted before its children are written.
    TwoPhaseParentDelete,
    /// A child's shares are deleted before its row is locked.
    TwoPhaseChildDelete,
    /// The delete of a closed partition's row is unconditional.
    DeletionBit,
    /// Gaps are never repaired.
    Reconciler,
    /// Checkpoints are unconditional.
    Fencing,
    /// Changes count as acknowledged once they are handed to the sink.
    AckBeforeCheckpoint,
    /// Deleted records leave no tombstones.
    LateWriteGuard,
    /// Workers are not told that the store has failed over.
    Epoch,
    /// A worker does not reclaim a row that the store wrongly says that it holds.
    Reclaim,
    /// A worker that has been fenced can still commit.
    Fence,
    /// A fence ends when the worker's receipts are deleted.
    LastingFence,
    /// Settling a row stores the receipt's position, but does not release the row.
    SettleRelease,
    /// A lease is deleted before its worker has been settled.
    SettleFirst,
    /// Settling a row takes it back to the receipt, although heartbeats have taken it further.
    ReceiptWatermark,
    /// Receipts are deleted as soon as they have been read.
    ForgetLast,
    /// A worker takes a commit in doubt for one that failed.
    Doubt,
    /// With several calls in flight, each answer moves the position, whatever is still unanswered.
    NoGap,
    /// A key's changes may go through different lanes.
    KeyLane,
    /// A lane goes on after its call has failed.
    Halt,
}

impl Safeguard {
    /// The scenario that shows soonest why it is needed.
    pub(crate) fn needed_in(self) -> &'static str {
        match self {
            Self::TwoPhaseParentDelete | Self::AckBeforeCheckpoint | Self::LateWriteGuard => {
                "split"
            }
            Self::TwoPhaseChildDelete => "merge",
            Self::DeletionBit => "split-merge-back",
            Self::Reconciler => "abandoned-merge",
            Self::Fencing => "paused-worker",
            Self::Epoch => "failover",
            Self::Reclaim => "restored-backup",
            Self::Fence | Self::LastingFence | Self::SettleRelease | Self::SettleFirst => {
                "once-paused"
            }
            Self::ReceiptWatermark => "once-heartbeats",
            Self::ForgetLast | Self::Doubt => "once-doubt",
            Self::NoGap | Self::KeyLane | Self::Halt => "lanes-gap",
        }
    }
}
