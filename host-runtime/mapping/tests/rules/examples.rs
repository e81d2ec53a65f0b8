//! Each rule as a short program and what the device is asked to do.

use expect_test::{Expect, expect};
use ferry_abi::map_type::MapType;
use ferry_mapping::{Item, Role, Table};

use crate::machine::{self, Machine};

/// A step is `enter`, `exit` or `update`, then items: flags, a role, and `first:cells`. Cell 0
/// points at cell 8. A program that starts with `unified` has unified shared memory.
fn check(program: &str, expected: Expect) {
    let (table, mut machine) = (Table::default(), Machine::new(8));
    machine.unified_memory = program.starts_with("unified");
    let program = program.trim_start_matches("unified;");
    machine.memory.lock().unwrap().host[0] = machine.address(8).0;
    for step in program.split(';') {
        let (directive, items) = step.trim().split_once(' ').unwrap();
        let items: Vec<_> = items.split(',').map(|item| parse(&machine, item)).collect();
        let steps = match directive {
            "enter" => machine::enter,
            "exit" => machine::exit,
            _ => machine::update,
        };
        if let Err(failure) = machine.run(&table, &items, steps) {
            machine.memory.lock().unwrap().log.push(failure.0);
        }
    }
    let memory = machine.memory.lock().unwrap();
    assert_eq!(memory.device.len(), table.describe_all(|_| ()).len(), "device memory leaked");
    assert_eq!(memory.host[0], machine.address(8).0, "the host's pointer changed");
    expected.assert_eq(&String::from_iter(memory.log.iter().map(|line| format!("{line}\n"))));
}

fn parse(machine: &Machine, text: &str) -> Item {
    let (words, section) = text.trim().rsplit_once(' ').unwrap();
    let (first, cells) = section.split_once(':').unwrap();
    let mut item = machine.item(first.parse().unwrap(), cells.parse().unwrap(), MapType::empty());
    for word in words.split(' ') {
        match word {
            "alloc" | "release" => {}
            "member" => item.role = Role::MemberOf(0),
            "mapper" => item.role = Role::Expanded,
            "component" => item.role = Role::Component,
            flag => item.kind |= MapType::from_name(&flag.to_uppercase()).unwrap(),
        }
    }
    if item.kind.intersects(MapType::ATTACH | MapType::POINTER_AND_OBJECT) {
        item.base = machine.address(0);
    }
    item
}

#[test]
fn inner_map_of_present_data_copies_nothing() {
    check(
        "enter to 1:7; enter to 2:2; exit from 2:2; exit from 1:7",
        expect![[r#"
        alloc a[1:7]
        to-device a[1:7]
        to-host a[1:7]
        unmap a[1:7]
    "#]],
    );
}

#[test]
fn always_copies_and_delete_ignores_the_count() {
    check(
        "enter to 1:4; enter always to 2:1; exit always from 3:1; enter to 1:4; exit delete 1:4",
        expect![[r#"
            alloc a[1:4]
            to-device a[1:4]
            to-device a[2:1]
            to-host a[3:1]
            unmap a[1:4]
        "#]],
    );
}

#[test]
fn a_hold_outlasts_delete() {
    check(
        "enter hold to 1:4; exit delete from 1:4; update from 1:1; exit hold from 1:4",
        expect![[r#"
            alloc a[1:4]
            to-device a[1:4]
            to-host a[1:1]
            to-host a[1:4]
            unmap a[1:4]
        "#]],
    );
}

#[test]
fn members_share_their_structures_count() {
    let members = "alloc 1:6, member to from 1:1, member to from 6:1";
    check(
        &format!("enter {members}; enter {members}; exit {members}; exit {members}"),
        expect![[r#"
        alloc a[1:6]
        to-device a[1:1]
        to-device a[6:1]
        to-host a[6:1]
        to-host a[1:1]
        unmap a[1:6]
    "#]],
    );
}

#[test]
fn a_pointer_attaches_once_whatever_the_order_of_clauses() {
    check(
        "enter attach 8:1, to 8:4, to 0:2; enter attach 8:1, to 8:4; update to from 0:2; \
         exit delete 8:4, from 0:2",
        expect![[r#"
            alloc a[8:4]
            to-device a[8:4]
            alloc a[0:2]
            to-device a[0:2]
            attach a[0:1]
            to-device a[0:1]
            to-device a[0:2]
            to-host a[0:2]
            to-host a[0:2]
            unmap a[0:2]
            unmap a[8:4]
        "#]],
    );
}

#[test]
fn a_mapper_leaves_nothing_mapped() {
    let items = "mapper to from 0:4, component alloc 0:4, component to from 0:2, \
                 component pointer_and_object to from 8:4, component to from 2:2";
    check(
        &format!("enter {items}; exit {items}"),
        expect![[r#"
        alloc a[0:4]
        to-device a[0:2]
        alloc a[8:4]
        to-device a[8:4]
        to-device a[2:2]
        attach a[0:1]
        to-device a[0:1]
        to-host a[8:4]
        to-host a[2:2]
        to-host a[0:2]
        unmap a[8:4]
        unmap a[0:4]
    "#]],
    );
}

#[test]
fn an_implicit_map_makes_do_with_the_part_that_is_present() {
    check(
        "enter to 2:2; enter implicit to 1:7; exit implicit from 1:7; exit from 2:2",
        expect![[r#"
        alloc a[2:2]
        to-device a[2:2]
        to-host a[2:2]
        unmap a[2:2]
    "#]],
    );
}

#[test]
fn an_update_of_partly_present_data_is_skipped() {
    check(
        "enter alloc 2:2; update to 2:3; update to 9:1",
        expect![[r#"
        alloc a[2:2]
        skip a[2:3]
        skip a[9:1]
    "#]],
    );
}

#[test]
fn a_failed_entry_gives_back_what_it_mapped() {
    check(
        "enter to 2:2; enter to 9:1, to 3:2; exit release 2:2; enter present to 3:1",
        expect![[r#"
        alloc a[2:2]
        to-device a[2:2]
        alloc a[9:1]
        to-device a[9:1]
        unmap a[9:1]
        only part of `a` is present: it overlaps the mapping of `a`
          wanted: 16 bytes at 0x0000700000000000, by the directive at an unknown line
          mapped: 16 bytes at 0x00006ffffffffff8, by the directive at an unknown line
        help: a mapping cannot grow; map the whole section in the earlier directive, or release it first with `target exit data`
        help: compile with -g to see names and lines here
        unmap a[2:2]
        `a` must be `present`, but is not mapped
          wanted: 8 bytes at 0x0000700000000000, by the directive at an unknown line
          mapped: 16 bytes at 0x00006ffffffffff8, as `a`, by the directive at an unknown line
          unmapped by the directive at an unknown line
        help: keep it mapped until after this use, or map it again
        help: compile with -g to see names and lines here
    "#]],
    );
}

/// An allocatable as flang maps it: the descriptor, its pointer, and the data.
const ALLOCATABLE: &str = "alloc 0:4, member close always to 0:4, member to from 0:1, \
                           member pointer_and_object to from 8:4";

#[test]
fn a_descriptor_stays_on_the_host_with_its_data() {
    check(&format!("unified; enter {ALLOCATABLE}; exit {ALLOCATABLE}"), expect![""]);
}

#[test]
fn a_descriptor_follows_its_data_to_the_device() {
    check(
        &format!(
            "unified; enter close to 8:4; enter {ALLOCATABLE}; exit {ALLOCATABLE}; exit from 8:4"
        ),
        expect![[r#"
            alloc a[8:4]
            to-device a[8:4]
            alloc a[0:4]
            to-device a[0:4]
            to-device a[0:1]
            attach a[0:1]
            to-device a[0:1]
            to-host a[0:1]
            unmap a[0:4]
            to-host a[8:4]
            unmap a[8:4]
        "#]],
    );
}

#[test]
fn close_members_take_their_structure_to_the_device() {
    let members = "alloc 1:6, member close to from 1:1, member close to from 6:1";
    check(
        &format!("unified; enter {members}; exit {members}"),
        expect![[r#"
        alloc a[1:6]
        to-device a[1:1]
        to-device a[6:1]
        to-host a[6:1]
        to-host a[1:1]
        unmap a[1:6]
    "#]],
    );
}

#[test]
fn a_shared_alias_of_a_close_item_is_copied_too() {
    let aliases = "to from 1:4, close alloc 1:4";
    check(
        &format!("unified; enter {aliases}; exit {aliases}"),
        expect![[r#"
        alloc a[1:4]
        to-device a[1:4]
        to-host a[1:4]
        unmap a[1:4]
    "#]],
    );
}
