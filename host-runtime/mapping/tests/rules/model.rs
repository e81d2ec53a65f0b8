//! Random programs, run on the table and on a list that follows OpenMP's wording.

use std::ops::Range;

use ferry_abi::map_type::MapType;
use ferry_mapping::{Item, Role, Table};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::machine::{self, CELLS, Machine};

#[derive(Clone, Copy, Debug, PartialEq)]
enum Directive {
    Enter,
    Exit,
    Update,
}

#[derive(Clone, Debug)]
struct Step {
    directive: Directive,
    cells: Range<usize>,
    kind: MapType,
    /// Written as a structure whose members are its cells, which must make no difference.
    as_members: bool,
    /// Whether `close`, if it has that, is on its first member alone.
    partly_close: bool,
}

struct Present {
    cells: Range<usize>,
    /// Dynamic and hold.
    counts: [u32; 2],
}

#[derive(Default)]
struct Model {
    unified_memory: bool,
    present: Vec<Present>,
    host: [usize; CELLS],
    device: [usize; CELLS],
}

impl Model {
    /// False if the step is an error.
    fn apply(&mut self, step: &Step) -> bool {
        let Step { directive, cells, kind, .. } = step;
        let has = |flag| kind.contains(flag);
        let overlaps = |it: &Present| it.cells.start < cells.end && cells.start < it.cells.end;
        let holds = |it: &Present| it.cells.start <= cells.start && cells.end <= it.cells.end;
        let (counter, mut copies) = (usize::from(has(MapType::HOLD)), has(MapType::ALWAYS));
        let is_partial = self.present.iter().any(overlaps);
        let is_close =
            has(MapType::CLOSE) && !(step.as_members && step.partly_close && cells.len() > 1);
        match (directive, self.present.iter().position(holds)) {
            (_, None) if has(MapType::PRESENT) && (is_partial || !self.unified_memory) => {
                return false;
            }
            (Directive::Enter, None) if is_partial => return false,
            (Directive::Enter, None) if self.unified_memory && !is_close => return true,
            (Directive::Enter, None) => {
                self.present.push(Present { cells: cells.clone(), counts: [0, 0] });
                self.present.last_mut().unwrap().counts[counter] = 1;
                self.device[cells.clone()].fill(usize::MAX);
                copies = true;
            }
            (_, None) => return true,
            (Directive::Enter, Some(index)) => self.present[index].counts[counter] += 1,
            (Directive::Exit, Some(index)) => {
                let count = &mut self.present[index].counts[counter];
                *count = if has(MapType::DELETE) { 0 } else { count.saturating_sub(1) };
                if self.present[index].counts == [0, 0] {
                    self.present.remove(index);
                    copies = true;
                }
            }
            (Directive::Update, Some(_)) => copies = true,
        }
        if copies && has(MapType::TO) && *directive != Directive::Exit {
            self.device[cells.clone()].copy_from_slice(&self.host[cells.clone()]);
        }
        if copies && has(MapType::FROM) && *directive != Directive::Enter {
            self.host[cells.clone()].copy_from_slice(&self.device[cells.clone()]);
        }
        true
    }
}

fn step() -> impl Strategy<Value = Step> {
    let directive =
        prop::sample::select(&[Directive::Enter, Directive::Exit, Directive::Update][..]);
    let flag = |flag, odds| {
        prop::bool::weighted(odds).prop_map(move |on| if on { flag } else { MapType::empty() })
    };
    let flags = [
        flag(MapType::TO, 0.7),
        flag(MapType::FROM, 0.7),
        flag(MapType::ALWAYS, 0.2),
        flag(MapType::DELETE, 0.15),
        flag(MapType::HOLD, 0.15),
        flag(MapType::PRESENT, 0.1),
        flag(MapType::CLOSE, 0.6),
    ];
    (directive, 0..CELLS, 1..6usize, flags, any::<[bool; 2]>()).prop_map(
        |(directive, first, length, flags, [members, partly_close])| {
            let (cells, kind) = (first..CELLS.min(first + length), flags.into_iter().collect());
            Step {
                directive,
                cells,
                kind,
                as_members: members && directive == Directive::Enter,
                partly_close,
            }
        },
    )
}

fn items(
    machine: &Machine,
    Step { cells, kind, as_members, partly_close, .. }: &Step,
) -> Vec<Item> {
    if !as_members {
        return vec![machine.item(cells.start, cells.len(), *kind)];
    }
    let structure = machine.item(
        cells.start,
        cells.len(),
        *kind - MapType::TO - MapType::FROM - MapType::CLOSE,
    );
    let kind =
        |cell| if *partly_close && cell > cells.start { *kind - MapType::CLOSE } else { *kind };
    let member = |cell| Item { role: Role::MemberOf(0), ..machine.item(cell, 1, kind(cell)) };
    [structure].into_iter().chain(cells.clone().map(member)).collect()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(22), cases: 900, ..ProptestConfig::default() })]

    /// The cell sizes put mappings within a page, across pages, across granules, and in every shard.
    #[test]
    fn the_table_agrees_with_the_model(
        cell_bytes in prop::sample::select(&[8usize, 1000, 3000, 40_000, 1 << 21][..]),
        unified_memory in prop::bool::weighted(0.33),
        program in prop::collection::vec(step(), 1..60),
    ) {
        let (table, mut machine) = (Table::default(), Machine::new(cell_bytes));
        let mut model = Model { unified_memory, ..Model::default() };
        machine.unified_memory = unified_memory;
        for (time, step) in program.iter().enumerate() {
            // Both sides change everything between steps, so any wrong or missing copy shows.
            model.host = std::array::from_fn(|cell| 100 * time + cell);
            machine.memory.lock().unwrap().host = model.host;
            let steps = match step.directive {
                Directive::Enter => machine::enter,
                Directive::Exit => machine::exit,
                Directive::Update => machine::update,
            };
            prop_assert_eq!(machine.run(&table, &items(&machine, step), steps).is_ok(), model.apply(step));

            let mut memory = machine.memory.lock().unwrap();
            prop_assert_eq!(memory.host, model.host);
            prop_assert_eq!(memory.device.len(), model.present.len());
            for cell in 0..CELLS {
                let address = table.translate(machine.address(cell));
                prop_assert_eq!(address.is_some(), model.present.iter().any(|it| it.cells.contains(&cell)));
                if let Some(address) = address {
                    prop_assert_eq!(*memory.cell(address), model.device[cell]);
                    model.device[cell] = 1_000_000 + 100 * time + cell;
                    *memory.cell(address) = model.device[cell];
                }
            }
        }
    }
}
