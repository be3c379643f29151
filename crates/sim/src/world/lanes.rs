//! A sink with two lanes, whose calls end in any order. The shipped [`Flights`] keeps their books.

use braidstream_core::{Event, Flights, Partition};

use super::{Delivery, World};
use crate::safeguard::Safeguard;

const LANES: usize = 2;

#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub(crate) struct Lanes {
    pub(crate) flights: Flights,
    waiting: [Vec<(Partition, Delivery)>; LANES],
    calls: [Vec<(Partition, Delivery)>; LANES],
    /// Whether some call has failed for good, and not only because the lease has lapsed.
    is_lost: bool,
}

impl Lanes {
    /// The lanes that have a call under way.
    pub(crate) fn busy(&self) -> impl Iterator<Item = usize> {
        (0..LANES).filter(|lane| !self.calls[*lane].is_empty())
    }
}

impl World {
    pub(crate) fn with_lanes(self) -> Self {
        Self { has_lanes: true, ..self }
    }

    fn lanes(&mut self, index: usize) -> Option<&mut Lanes> {
        self.process_mut(index)?.lanes.as_deref_mut()
    }

    pub(super) fn deal_out(&mut self, index: usize, partition: Partition, delivery: Delivery) {
        let by_key = self.without != Some(Safeguard::KeyLane);
        let mut pieces = [const { Vec::new() }; LANES];
        for place in &delivery.changes {
            pieces[if by_key { self.server.log[*place] } else { place / 2 } % LANES].push(*place);
        }
        let Some(lanes) = self.lanes(index) else { return };
        lanes.flights.add(partition.clone(), (0..LANES).filter(|it| !pieces[*it].is_empty()));
        for (waiting, changes) in lanes.waiting.iter_mut().zip(pieces) {
            if !changes.is_empty() {
                waiting.push((partition.clone(), Delivery { changes, ..delivery.clone() }));
            }
        }
        self.go_on(index);
    }

    /// The sink takes a lane's batch, and says so.
    pub(crate) fn end_call(&mut self, index: usize, lane: usize) {
        let taken = self.take_call(index, lane, true);
        let Some(lanes) = self.lanes(index) else { return };
        let gapless = lanes.flights.succeeded(lane);
        for partition in if self.without == Some(Safeguard::NoGap) { taken } else { gapless } {
            self.handle(index, Event::Acknowledged(partition), None);
        }
        self.go_on(index);
    }

    /// One lane's call fails, after the sink has taken its batch or before.
    pub(crate) fn fail_call(&mut self, index: usize, lane: usize, taken: bool, for_good: bool) {
        let Some(id) = self.process(index).map(|process| process.worker.id()) else { return };
        // What other lanes have delivered beyond the gap will come again.
        self.ledger.edit().excuse(id);
        self.take_call(index, lane, taken);
        self.tell(index, || format!("has the call of lane {lane} fail"));
        let Some(lanes) = self.lanes(index) else { return };
        lanes.flights.failed(lane);
        lanes.is_lost |= for_good;
        if for_good && !lanes.flights.is_given_up() {
            self.handle(index, Event::Stop, None);
        }
        self.go_on(index);
    }

    fn take_call(&mut self, index: usize, lane: usize, taken: bool) -> Vec<Partition> {
        let call = self.lanes(index).map(|lanes| std::mem::take(&mut lanes.calls[lane]));
        let receive = |(partition, delivery): (Partition, Delivery)| {
            if taken {
                self.commit(&partition, delivery);
            }
            partition
        };
        call.into_iter().flatten().map(receive).collect()
    }

    /// Begins the calls that may begin, or tells the worker of a failure.
    fn go_on(&mut self, index: usize) {
        let halts = self.without != Some(Safeguard::Halt);
        let Some(lanes) = self.lanes(index) else { return };
        for lane in 0..LANES {
            let is_free =
                if halts { lanes.flights.may_start(lane) } else { lanes.calls[lane].is_empty() };
            if is_free && !lanes.waiting[lane].is_empty() {
                lanes.flights.start(lane);
                lanes.calls[lane] = std::mem::take(&mut lanes.waiting[lane]);
            }
        }
        if lanes.flights.is_given_up() {
            let is_lost = std::mem::take(lanes).is_lost;
            self.handle(index, if is_lost { Event::SinkFailed } else { Event::Withheld }, None);
        }
    }
}
