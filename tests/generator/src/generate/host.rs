//! The main program: arrays, data regions, updates, the host's own accesses, and kernels.

use super::Generator;
use super::expression::{NUMBERS, elements};
use super::scope::Scope;
use crate::model::{Directive, INT, Item, Place, Range, Statement, Storage, Var, Variable};

const TARGETS: [&str; 18] = [
    "target",
    "target",
    "target",
    "target teams",
    "target teams",
    "target teams distribute",
    "target teams distribute",
    "target teams distribute simd",
    "target teams distribute parallel for",
    "target teams distribute parallel for",
    "target teams distribute parallel for simd",
    "target teams loop",
    "target parallel",
    "target parallel",
    "target parallel for",
    "target parallel for simd",
    "target parallel loop",
    "target simd",
];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Side {
    Host,
    Device,
}

/// An array, and the state of its copy on the device.
struct Array {
    var: Var,
    /// Stands for the array in `depend` clauses.
    token: Var,
    mapped: Option<Range>,
    /// Rows that one side has written since they were last copied. No row is newer on both sides.
    newer: Vec<(Side, Range)>,
}

/// Makes the main program, and follows what it does to the arrays.
struct Host<'a> {
    generator: &'a mut Generator,
    arrays: Vec<Array>,
    kernels_left: u32,
    /// Whether kernels and updates are being made `nowait`.
    defers: bool,
    /// Prints the results of kernels, once those have finished.
    reports: Vec<Statement>,
    body: Vec<Statement>,
}

impl Generator {
    pub fn main(&mut self, kernels: u32) -> Vec<Statement> {
        let mut body = Vec::new();
        for _ in 0..2 {
            let (parameter, value) = (self.variable("n", INT, &[]), self.rng.i32(1..50));
            let parameter = self.declare(parameter);
            body.push(Statement::Assign((&parameter).into(), value.into()));
            self.parameters.push((parameter, value));
        }
        let arrays = (0..5).map(|_| self.array()).collect();
        let all_rows = Range::between(0, self.rows - 1);
        let (kernels_left, reports) = (kernels, Vec::new());
        let mut host = Host { generator: self, arrays, kernels_left, defers: false, reports, body };
        for array in 0..host.arrays.len() {
            host.write(array, all_rows);
        }
        while host.kernels_left > 0 {
            host.step(0);
        }
        for array in 0..host.arrays.len() {
            host.print(array, all_rows);
        }
        host.body
    }

    fn array(&mut self) -> Array {
        use Storage::{Automatic, DeclareTarget, Heap};
        let (ty, rank) = (self.pick(&NUMBERS), self.rng.usize(1..=2));
        let storage = self.pick(&[Automatic, Automatic, Heap, Heap, Heap, DeclareTarget]);
        let is_member = storage != DeclareTarget && self.one_in(3);
        let plain = self.variable("a", ty, &[self.rows, self.columns][..rank]);
        let token = self.variable("token", INT, &[]);
        Array {
            var: self.declare(Variable { storage, is_member, ..plain }),
            token: self.declare(token),
            mapped: (storage == DeclareTarget).then(|| Range::between(0, self.rows - 1)),
            newer: Vec::new(),
        }
    }

    /// All of the core, or every second or third row of most of it.
    fn some_rows(&mut self) -> Range {
        let step = self.pick(&[1, 1, 1, 2, 2, 3]);
        let step = if self.refuses_strided_update() { 1 } else { step };
        let skipped = self.rng.i32(0..step);
        let count = (self.core.count - skipped - 1) / step + 1;
        Range { first: self.core.first + skipped, count, step }
    }

    /// Loops over `rows` of `array` on the host.
    fn for_each(
        &mut self,
        array: &Var,
        rows: Range,
        action: fn(&mut Self, Place, &Scope) -> Statement,
    ) -> Statement {
        let scope = Scope { outputs: vec![array.into()], ..Scope::new(rows, Vec::new()) };
        let act = move |this: &mut Self, it: Scope| vec![action(this, it.outputs[0].clone(), &it)];
        match array.extents.len() {
            1 => self.plain_loop(scope, act),
            _ => self.plain_loop(scope, |this, row| vec![this.plain_loop(row, act)]),
        }
    }
}

impl Host<'_> {
    fn step(&mut self, depth: u32) {
        let array = self.generator.rng.usize(..self.arrays.len());
        let rows = self.generator.some_rows();
        match self.generator.rng.u32(..12) {
            0..4 if depth < 3 => self.data_region(depth),
            4..7 => self.write(array, rows),
            7 => self.print(array, rows),
            8 => {
                self.defers = true;
                (0..2).for_each(|_| self.kernel());
                self.defers = false;
                self.body.push(Statement::Standalone(Directive::new("taskwait")));
            }
            _ => self.kernel(),
        }
        self.body.append(&mut self.reports);
    }

    fn write(&mut self, array: usize, rows: Range) {
        self.fetch(array, Side::Device, rows);
        let Array { var, mapped, newer, .. } = &mut self.arrays[array];
        newer.extend(mapped.map(|_| (Side::Host, rows)));
        self.body.push(self.generator.for_each(var, rows, |generator, place, scope| {
            Statement::Assign(place, generator.value(scope, 1009))
        }));
    }

    fn print(&mut self, array: usize, rows: Range) {
        self.fetch(array, Side::Device, rows);
        let var = &self.arrays[array].var;
        self.body.push(self.generator.for_each(var, rows, |_, place, _| Statement::Print(place)));
    }

    /// Updates the other side with what `source` has written, wherever that touches `rows`.
    fn fetch(&mut self, array: usize, source: Side, rows: Range) {
        let Array { var, token, newer, .. } = &mut self.arrays[array];
        for (_, rows) in newer.extract_if(.., |(side, it)| *side == source && it.overlaps(rows)) {
            let mut update = Directive::new("target update");
            let direction = if source == Side::Host { "to" } else { "from" };
            update.add_item(direction, "", Item::Section(var.clone(), rows));
            if self.defers && self.generator.refuses_deferred_update() {
                self.body.push(Statement::Standalone(Directive::new("taskwait")));
            } else if self.defers {
                update.add(format!("nowait depend(inout: {})", token.name));
            }
            self.body.push(Statement::Standalone(update));
        }
    }

    /// Rows that a clause may map: at least the core, and no more than is present.
    fn section(&mut self, array: usize) -> Range {
        let Generator { rng, core, rows, .. } = self.generator;
        let most = self.arrays[array].mapped.unwrap_or(Range::between(0, *rows - 1));
        if rng.bool() {
            return most;
        }
        Range::between(rng.i32(most.first..=core.first), rng.i32(core.last()..=most.last()))
    }

    fn map(&mut self, directive: &mut Directive, kind: &'static str, array: usize, rows: Range) {
        let var = self.arrays[array].var.clone();
        if var.is_member {
            let kind = match (directive.name, kind) {
                ("target exit data", "delete") => "delete",
                ("target exit data", _) => "release",
                _ => "to",
            };
            directive.add_item("map", kind, Item::Structure(var.clone()));
        }
        let is_whole = rows.count == self.generator.rows && self.generator.rng.bool();
        let item = if is_whole { Item::Whole(var) } else { Item::Section(var, rows) };
        directive.add_item("map", kind, item);
    }

    /// `target data`, or `target enter data` with its `target exit data`.
    fn data_region(&mut self, depth: u32) {
        let mut entries = Vec::new();
        for array in 0..self.arrays.len() {
            if self.generator.rng.bool() || (entries.is_empty() && array + 1 == self.arrays.len()) {
                let (rows, copies_in) = (self.section(array), !self.generator.one_in(3));
                let Array { mapped, newer, .. } = &mut self.arrays[array];
                let creates = mapped.is_none();
                if creates {
                    *mapped = Some(rows);
                    newer.extend((!copies_in).then_some((Side::Host, rows)));
                }
                entries.push((array, rows, creates, copies_in));
            }
        }
        let start = self.body.len();
        for _ in 0..self.generator.rng.u32(2..6) {
            self.step(depth + 1);
        }

        let is_structured = self.generator.rng.bool();
        let names = ["target data", "target enter data", "target exit data"];
        let [mut data, mut enter, mut exit] = names.map(Directive::new);
        for (array, rows, creates, copies_in) in entries {
            // For data that was present already, no map type copies anything.
            let copies_out = self.generator.rng.bool();
            if creates {
                self.fetch(array, if copies_out { Side::Host } else { Side::Device }, rows);
                self.arrays[array].newer.clear();
                self.arrays[array].mapped = None;
            }
            if is_structured {
                let kinds = [["alloc", "from"], ["to", "tofrom"]];
                let kind = kinds[usize::from(copies_in)][usize::from(copies_out)];
                self.map(&mut data, kind, array, rows);
            } else {
                let drop = if creates && self.generator.rng.bool() { "delete" } else { "release" };
                self.map(&mut enter, if copies_in { "to" } else { "alloc" }, array, rows);
                self.map(&mut exit, if copies_out { "from" } else { drop }, array, rows);
            }
        }
        if is_structured {
            let region = self.body.split_off(start);
            self.body.push(Statement::Construct(data, region));
        } else {
            self.body.insert(start, Statement::Standalone(enter));
            self.body.push(Statement::Standalone(exit));
        }
    }

    fn kernel(&mut self) {
        let Some(left) = self.kernels_left.checked_sub(1) else { return };
        self.kernels_left = left;
        let generator = &mut *self.generator;
        let mut directive = generator.directive(&TARGETS);
        let parameters = generator.parameters.iter().map(|(it, _)| it.into()).collect();
        let mut scope = Scope::new(generator.some_rows(), parameters);

        let mut arrays = Vec::from_iter(0..self.arrays.len());
        generator.rng.shuffle(&mut arrays);
        let outputs = generator.rng.usize(1..=2);
        for (position, &array) in arrays[..outputs + 2].iter().enumerate() {
            let Array { var, mapped, .. } = &self.arrays[array];
            let (var, is_absent) = (var.clone(), mapped.is_none());
            let can_fill = directive.is_loop() && scope.rows.step == 1 && var.extents.len() == 1;
            if position == outputs + 1 && is_absent && can_fill {
                self.map(&mut directive, "from", array, scope.rows);
                self.generator.unfilled = Some(var);
                self.depend(&mut directive, array, "inout");
            } else if position < outputs {
                self.pass(&mut directive, array, Some(scope.rows));
                scope.outputs.push((&var).into());
            } else {
                self.pass(&mut directive, array, None);
                scope.inputs.push((&var).into());
            }
        }
        if self.defers {
            directive.add("nowait");
        }

        let generator = &mut *self.generator;
        scope.accumulators.extend((0..generator.rng.usize(1..4)).map(|_| generator.accumulator()));
        scope.accumulators.extend(generator.one_in(3).then(|| generator.ordered_accumulator()));
        let results = scope.accumulators.clone();
        for result in &results {
            generator.declare(result.var.clone());
            self.body.extend(generator.initialize(result, &Scope::new(scope.rows, Vec::new())));
            self.reports.extend(elements(result).into_iter().map(Statement::Print));
        }
        generator.constructs_left = generator.rng.u32(0..4);
        let mut kernel = generator.construct(directive, scope);
        if let Statement::Construct(directive, _) = &mut kernel {
            for var in results.into_iter().map(|it| it.var) {
                // On a combined construct, these clauses imply the map.
                let is_implied = directive.lists("lastprivate", &var)
                    || (directive.reduces(&var) && generator.rng.bool());
                if !is_implied {
                    directive.add_item("map", "tofrom", Item::Whole(var));
                }
            }
        }
        self.body.push(kernel);
    }

    /// Gives a kernel the core of an array, of which it may change the rows `written`.
    fn pass(&mut self, directive: &mut Directive, array: usize, written: Option<Range>) {
        let (rows, core) = (self.section(array), self.generator.core);
        let Array { var, mapped, .. } = &self.arrays[array];
        let has_known_size = var.storage != Storage::Heap;
        let mut dependence = "inout";
        if mapped.is_none() {
            if !has_known_size || !self.generator.one_in(4) {
                self.map(directive, if written.is_some() { "tofrom" } else { "to" }, array, rows);
            }
        } else if self.generator.one_in(5) {
            self.fetch(array, Side::Device, rows);
            let newer = &mut self.arrays[array].newer;
            newer.retain(|(_, it)| it.first < rows.first || it.last() > rows.last());
            self.fetch(array, Side::Host, rows);
            self.map(directive, "always, tofrom", array, rows);
        } else {
            self.fetch(array, Side::Host, core);
            self.arrays[array].newer.extend(written.map(|rows| (Side::Device, rows)));
            if self.generator.rng.bool() {
                let kind = self.generator.pick(&["alloc", "to", "tofrom", "present, alloc"]);
                self.map(directive, kind, array, rows);
            }
            if written.is_none() {
                dependence = "in";
            }
        }
        self.depend(directive, array, dependence);
    }

    fn depend(&self, directive: &mut Directive, array: usize, kind: &'static str) {
        if self.defers {
            directive.add_item("depend", kind, Item::Whole(self.arrays[array].token.clone()));
        }
    }
}
