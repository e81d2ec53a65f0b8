//! The table's locking, under schedules that `shuttle` chooses.

#[expect(dead_code, reason = "the single-threaded tests use the rest")]
#[path = "../tests/rules/machine.rs"]
mod machine;

use std::sync::Arc;

use ferry_abi::map_type::MapType;
use machine::Machine;
use shuttle::scheduler::RandomScheduler;
use shuttle::{Runner, thread};

use crate::{Backend, Item, Table};

const TO_FROM: MapType = MapType::TO.union(MapType::FROM);
const SCHEDULES: usize = 400;

/// Runs `work` on three threads, numbered from 1, and gives the host's cells to `check`.
fn explore(work: fn(usize, &Table, &Machine), check: fn(&Machine, &[usize])) {
    let scheduler = RandomScheduler::new_from_seed(22, SCHEDULES);
    Runner::new(scheduler, shuttle::Config::new()).run(move || {
        // With these cells a mapping is in several shards.
        let (table, machine) = (Arc::new(Table::default()), Machine::new(40_000));
        machine.memory.lock().unwrap().host[0] = machine.address(8).0;
        let spawn = |number| {
            let (table, machine) = (Arc::clone(&table), machine.clone());
            thread::spawn(move || work(number, &table, &machine))
        };
        [1, 2, 3].map(spawn).into_iter().for_each(|thread| thread.join().unwrap());
        let memory = machine.memory.lock().unwrap();
        assert!(memory.device.is_empty(), "a mapping was left behind");
        check(&machine, &memory.host);
    });
}

/// A `target` region whose kernel adds one to `cell`.
fn increment(table: &Table, machine: &Machine, items: &[Item], cell: usize) {
    let kernel = |region: &mut crate::Region<'_>, backend: &mut Machine| {
        region.enter(backend)?;
        backend.wait()?;
        let address = table.translate(machine.address(cell)).expect("it was unmapped under us");
        backend.queue_work(move |memory| *memory.cell(address) += 1);
        region.send_own_results(backend)?;
        backend.wait()?;
        region.exit(backend)
    };
    machine.run(table, items, kernel).unwrap();
}

#[test]
fn threads_that_map_one_array_lose_no_update() {
    explore(
        |_, table, machine| {
            (0..2).for_each(|_| increment(table, machine, &[machine.item(1, 3, TO_FROM)], 2))
        },
        |_, host| assert_eq!(host[1..4], [0, 6, 0]),
    );
}

#[test]
fn arrays_mapped_in_opposite_orders_do_not_deadlock() {
    explore(
        |number, table, machine| {
            let mut items = [machine.item(1, 2, TO_FROM), machine.item(3, 2, TO_FROM)];
            items.rotate_left(number % 2);
            increment(table, machine, &items, number);
        },
        |_, host| assert_eq!(host[1..5], [1, 1, 1, 0]),
    );
}

#[test]
fn a_pointer_is_attached_before_any_kernel_follows_it() {
    explore(
        |_, table, machine| {
            let kind = TO_FROM | MapType::POINTER_AND_OBJECT;
            let data = Item { base: machine.address(0), ..machine.item(8, 1, kind) };
            let kernel = |region: &mut crate::Region<'_>, backend: &mut Machine| {
                region.enter(backend)?;
                backend.wait()?;
                let [pointer, target] =
                    [0, 8].map(|cell| table.translate(machine.address(cell)).unwrap());
                assert_eq!(*machine.memory.lock().unwrap().cell(pointer), target.0 as usize);
                region.exit(backend)
            };
            machine.run(table, &[machine.item(0, 2, TO_FROM), data], kernel).unwrap();
        },
        |machine, host| assert_eq!(host[0], machine.address(8).0),
    );
}
