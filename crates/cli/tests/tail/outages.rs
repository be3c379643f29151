//! The shared stores, and how each is taken away.

use std::net::SocketAddr;
use std::process::Command;
use std::sync::{PoisonError, RwLock};

use crate::relay::Relay;
use crate::world::World;

/// Runs its argument while the store is out of reach.
pub(crate) type Outage<'a> = &'a dyn Fn(&dyn Fn());

/// Tests share the server, unless they stop it.
static POSTGRES: RwLock<()> = RwLock::new(());

pub(crate) fn variable(name: &str) -> String {
    std::env::var(name).unwrap_or_else(|_| panic!("{name} is not set; see scripts/suites/fleet"))
}

pub(crate) fn on_sqlite(test: impl FnOnce(&World, Outage)) {
    let world = World::new(&[]);
    test(&world, &|meanwhile| holding_the_file(&world, meanwhile));
}

/// Runs `meanwhile` when no worker is in a write to a SQLite store, and keeps them all out.
pub(crate) fn holding_the_file(world: &World, meanwhile: &dyn Fn()) {
    let database = world.store.starts_with("sqlite:").then(|| world.database());
    database.iter().for_each(|it| it.execute_batch("BEGIN IMMEDIATE").unwrap());
    meanwhile();
}

pub(crate) fn on_postgres(test: impl FnOnce(&World, Outage)) {
    let shared = || POSTGRES.read().unwrap_or_else(PoisonError::into_inner);
    let turn = std::cell::RefCell::new(Some(shared()));
    let mut world = World::new(&[]);
    world.store = variable("BRAIDSTREAM_TEST_POSTGRES");
    test(&world, &|meanwhile| {
        turn.take();
        let alone = POSTGRES.write().unwrap_or_else(PoisonError::into_inner);
        control_postgres("stop");
        meanwhile();
        control_postgres("start");
        drop(alone);
        turn.replace(Some(shared()));
    });
}

fn control_postgres(action: &str) {
    let script = variable("BRAIDSTREAM_TEST_POSTGRES_CTL");
    assert!(Command::new(script).arg(action).status().unwrap().success());
}

/// Google's emulator forgets everything when it stops, so a relay in front of it is cut instead.
pub(crate) fn on_bigtable(test: impl FnOnce(&World, Outage)) {
    let (world, relay) = relayed_bigtable();
    test(&world, &|meanwhile| {
        let mut upstream = None;
        relay.change(|route| upstream = route.to.take());
        meanwhile();
        relay.change(|route| route.to = upstream);
    });
}

pub(crate) fn relayed_bigtable() -> (World, Relay) {
    let mut world = World::new(&[]);
    let relay = Relay::to(variable("BRAIDSTREAM_TEST_CBTEMULATOR").parse().unwrap(), &world);
    world.store = format!("bigtable://p/i/{}?endpoint=http://{}", world.name, relay.address);
    (world, relay)
}

/// Its workers reach the store through the relay, and the test itself directly.
pub(crate) fn on_relayed_postgres(test: impl FnOnce(&World, &Relay, &str)) {
    on_postgres(|world, _| {
        let relay = Relay::to(address_in(&world.store), world);
        let server = address_in(&world.store).to_string();
        test(world, &relay, &world.store.replace(&server, &relay.address.to_string()));
    });
}

pub(crate) fn address_in(url: &str) -> SocketAddr {
    url.split(['@', '/']).nth(3).unwrap().parse().unwrap()
}
