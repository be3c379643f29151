//! The calls of the sink: for each lane, the batch that is being filled, and the call under way.

use std::collections::BTreeMap;
use std::sync::Arc;

use braidstream_core::{Flights, Receipt};
use tokio::task::JoinSet;

use super::pump::{Payload, Room};
use super::receipts;
use super::report::measure;
use crate::ports::{Delivery, Environment};
use crate::sinks::kit::{Run, lane_of};
use crate::transactional::Setback;
use crate::{Batch, Change, Lease, Partition, SinkError, Timestamp, WorkerId};

pub(super) struct Deliveries<D, E> {
    delivery: Arc<D>,
    environment: E,
    batch_bytes: usize,
    is_lost: bool,
    flights: Flights,
    lanes: Vec<Lane>,
    calls: JoinSet<(usize, Result<(), Setback>)>,
    /// The worst that has befallen a call, until the others have ended.
    setback: Option<Setback>,
    /// The lease under which all that the lanes hold was read.
    lease: Lease,
    /// Those of the one lane's batch, by their slots.
    receipts: BTreeMap<u32, Receipt>,
    watermark: Option<Timestamp>,
}

#[derive(Default)]
struct Lane {
    batch: Batch,
    room: Option<Room>,
    is_busy: bool,
    watermark_told: Option<Timestamp>,
}

pub(super) enum Outcome {
    /// The partition of each delivery.
    Acknowledged(Vec<Partition>),
    /// The batches were read under this lease, and are to be read again unless they have receipts.
    SetBack(SinkError, Lease),
    /// One call has failed, and others are still under way.
    Failing,
    Failed(SinkError),
}

impl Lane {
    fn add(&mut self, partition: Partition, changes: Run, room: Room) {
        self.batch.push_run(partition, changes);
        match &mut self.room {
            Some(held) => held.merge(room),
            None => self.room = Some(room),
        }
    }

    fn bytes(&self) -> usize {
        self.room.as_ref().map_or(0, Room::num_permits)
    }
}

impl<D: Delivery, E: Environment> Deliveries<D, E> {
    pub(super) fn new(delivery: Arc<D>, environment: E, batch_bytes: usize) -> Self {
        Self {
            lanes: std::iter::repeat_with(Lane::default).take(delivery.lanes()).collect(),
            delivery,
            environment,
            batch_bytes,
            is_lost: false,
            flights: Flights::default(),
            calls: JoinSet::new(),
            setback: None,
            lease: Lease::default(),
            receipts: BTreeMap::new(),
            watermark: None,
        }
    }

    pub(super) fn is_idle(&self) -> bool {
        self.calls.is_empty() && self.setback.is_none()
    }

    /// Whether a lane is free and none is full. So a stop waits for two calls of a lane at most,
    /// and for one if there is no other lane.
    pub(super) fn has_room(&self) -> bool {
        !self.is_lost
            && !self.flights.has_failed()
            && self.lanes.iter().any(|lane| !lane.is_busy)
            && self.lanes.iter().all(|lane| lane.bytes() < self.batch_bytes)
    }

    /// Goes on under `lease`, unless the lanes still hold something of an earlier one.
    pub(super) fn adopt(&mut self, lease: &Lease) -> bool {
        if !self.flights.is_calling() && self.lanes.iter().all(|lane| lane.batch.is_empty()) {
            self.lease = lease.clone();
        }
        !self.lease.is_ended()
    }

    pub(super) fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// Drops the calls. Gives the error of one that had failed before.
    pub(super) fn lose(&mut self) -> Option<SinkError> {
        (self.is_lost, self.calls) = (true, JoinSet::new());
        let delivery = self.delivery.clone();
        tokio::spawn(async move { delivery.close().await });
        if let Setback::Final(error) = self.setback.take()? { Some(error) } else { None }
    }

    pub(super) fn add(&mut self, partition: Partition, Payload { changes, mut room }: Payload) {
        if let [only] = &mut self.lanes[..] {
            self.flights.add(partition.clone(), [0]);
            return only.add(partition, changes, room);
        }
        let mut pieces = BTreeMap::<usize, Vec<Change>>::new();
        for change in changes.into_changes() {
            pieces.entry(lane_of(&change.row_key, self.lanes.len())).or_default().push(change);
        }
        self.flights.add(partition.clone(), pieces.keys().copied());
        for (lane, changes) in pieces {
            let bytes = changes.iter().map(Change::size).sum::<usize>().min(room.num_permits());
            let share = room.split(bytes).expect("it has that many");
            self.lanes[lane].add(partition.clone(), Run::Loose(changes), share);
        }
    }

    pub(super) fn add_receipt(&mut self, slot: u32, receipt: Receipt) {
        self.receipts.insert(slot, receipt);
    }

    pub(super) fn disown(&mut self, partition: &Partition) {
        self.flights.disown(partition);
    }

    /// Begins a call in each lane that is free and has changes.
    pub(super) fn send(&mut self, worker: WorkerId) {
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            if self.is_lost
                || lane.is_busy
                || lane.batch.is_empty()
                || !self.flights.may_start(index)
            {
                continue;
            }
            self.flights.start(index);
            lane.is_busy = true;
            let batch = std::mem::take(&mut lane.batch).under(self.lease.clone());
            let (room, receipts) = (lane.room.take(), std::mem::take(&mut self.receipts));
            let (delivery, now) = (self.delivery.clone(), self.environment.now());
            let call = async move {
                let _room = room;
                let receipts = receipts.into_iter().map(|(slot, it)| receipts::encode(slot, it));
                let receipts = receipts.collect::<Result<_, _>>().map_err(Setback::Final)?;
                batch.lease().check()?;
                measure(&batch, now);
                delivery.commit(index, worker, batch, receipts).await
            };
            self.environment.spawn(&mut self.calls, async move { (index, call.await) });
        }
    }

    pub(super) fn note_watermark(&mut self, watermark: Timestamp) {
        self.watermark = self.watermark.max(Some(watermark));
    }

    pub(super) fn tell_watermark(&mut self) {
        let is_sound = !self.is_lost && !self.flights.has_failed();
        let Some(watermark) = self.watermark.filter(|_| is_sound) else { return };
        for (index, lane) in self.lanes.iter_mut().enumerate() {
            if !lane.is_busy && lane.watermark_told < self.watermark {
                (lane.is_busy, lane.watermark_told) = (true, self.watermark);
                let delivery = self.delivery.clone();
                self.environment.spawn(&mut self.calls, async move {
                    (index, delivery.watermark(index, watermark).await.map_err(Setback::Final))
                });
            }
        }
    }

    /// Waits for a call. Dropping the future loses nothing.
    pub(super) async fn next(&mut self) -> Outcome {
        loop {
            if let Some(setback) = self.setback.take_if(|_| self.flights.is_given_up()) {
                self.flights = Flights::default();
                for lane in &mut self.lanes {
                    (lane.batch, lane.room) = Default::default();
                }
                return match setback {
                    Setback::Passing(error) => Outcome::SetBack(error, self.lease.clone()),
                    Setback::Final(error) => Outcome::Failed(error),
                    unknown => Outcome::Failed(unknown.into()),
                };
            }
            let (lane, outcome) = super::tasks::joined(&mut self.calls).await;
            self.lanes[lane].is_busy = false;
            let Err(setback) = outcome else {
                return Outcome::Acknowledged(self.flights.succeeded(lane));
            };
            self.flights.failed(lane);
            let worst = self.setback.take().filter(|it| matches!(it, Setback::Final(_)));
            let worst = self.setback.insert(worst.unwrap_or(setback));
            if matches!(worst, Setback::Final(_)) && !self.flights.is_given_up() {
                return Outcome::Failing;
            }
        }
    }

    /// Waits until the sink has heard the latest watermark, unless it is lost.
    pub(super) async fn finish(&mut self) -> Result<(), SinkError> {
        loop {
            self.tell_watermark();
            if self.is_idle() {
                return Ok(());
            } else if let Outcome::Failed(error) = self.next().await {
                return Err(error);
            }
        }
    }
}
