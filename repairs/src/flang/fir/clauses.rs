//! Where the operations of MLIR's `omp` dialect keep their clauses.

use std::ops::Range;

use super::Operation;

const SIZES: &str = "operandSegmentSizes";

/// Its operands are all mappings, so it has no groups.
const MAPPER: &str = "omp.declare_mapper.info";

/// A group of operands.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Clause {
    /// Values that the host works out for a kernel, such as the bounds of its loop.
    HostValues,
    Map,
    /// `use_device_addr`.
    DeviceAddress,
    Private,
    Reduction,
    Chunk,
    /// Of a mapping, the place that holds the address of its data.
    DataPointer,
    /// Of a mapping.
    Members,
    /// Of a mapping, one for each dimension.
    Bounds,
}

/// One variable of a clause.
#[derive(Clone, Debug)]
pub struct Item {
    /// Its place in the clause.
    pub index: usize,
    pub outside: String,
    /// What the region calls it.
    pub inside: String,
    pub ty: String,
}

impl Operation {
    fn segment(&self, clause: Clause) -> Option<usize> {
        Some(match (self.name.strip_prefix("omp.")?, clause) {
            ("map.info", Clause::DataPointer) => 1,
            ("map.info", Clause::Members) | ("distribute", Clause::Chunk) => 2,
            ("map.info", Clause::Bounds) | ("target_update", Clause::Map) => 3,
            ("target_enter_data" | "target_exit_data", Clause::Map) => 3,
            ("target_data", Clause::Map) => 2,
            ("sections", Clause::Reduction) | ("target_data", Clause::DeviceAddress) => 3,
            ("parallel" | "wsloop", Clause::Private) => 4,
            ("parallel" | "wsloop", Clause::Reduction) | ("target", Clause::HostValues) => 5,
            ("teams" | "simd", Clause::Reduction) | ("wsloop", Clause::Chunk) => 6,
            ("target", Clause::Map) => 9,
            ("target", Clause::Private) => 10,
            _ => return None,
        })
    }

    fn sizes(&self) -> Vec<usize> {
        self.list(SIZES).iter().map(|it| it.parse().expect("a size is a number")).collect()
    }

    /// Which operands belong to `clause`.
    pub fn range(&self, clause: Clause) -> Range<usize> {
        if self.name == MAPPER && clause == Clause::Map {
            return 0..self.operands.len();
        }
        let Some(segment) = self.segment(clause) else { return 0..0 };
        let sizes = self.sizes();
        let start = sizes[..segment].iter().sum();
        start..start + sizes[segment]
    }

    pub fn operands_of(&self, clause: Clause) -> &[String] {
        &self.operands[self.range(clause)]
    }

    /// The first argument of the region that belongs to `clause`.
    fn first_argument(&self, clause: Clause) -> usize {
        let later: &[Clause] = match clause {
            // Only `has_device_addr` comes before them.
            Clause::HostValues => return self.sizes()[4],
            Clause::DeviceAddress => return 0,
            Clause::Map => &[Clause::Map, Clause::Private],
            _ => &[clause],
        };
        let mut count: usize = later.iter().map(|&it| self.range(it).len()).sum();
        if clause == Clause::Private {
            count += self.range(Clause::Reduction).len();
        }
        self.entry().arguments.len() - count
    }

    /// The variables of a clause that gives the region arguments.
    pub fn items(&self, clause: Clause) -> Vec<Item> {
        let item = |(index, operand): (usize, usize)| Item {
            index,
            outside: self.operands[operand].clone(),
            inside: self.entry().arguments[self.first_argument(clause) + index].0.clone(),
            ty: self.operand_types()[operand].into(),
        };
        self.range(clause).enumerate().map(item).collect()
    }

    /// Gives `clause` other operands, each with its type.
    pub fn set_operands(&mut self, clause: Clause, operands: &[(&str, &str)]) {
        let (range, segment) = (self.range(clause), self.segment(clause));
        self.operands.splice(range.clone(), operands.iter().map(|it| it.0.into()));
        self.edit_operand_types(|all| {
            drop(all.splice(range, operands.iter().map(|it| it.1.into())))
        });
        self.edit_list(SIZES, |sizes| {
            sizes[segment.expect("it has that clause")] = operands.len().to_string();
        });
    }

    /// Adds an operand to a clause that gives the region no argument.
    pub fn add_operand(&mut self, clause: Clause, value: &str, ty: &str) {
        let old = self.clone();
        let types = old.operand_types();
        let all = old.range(clause).map(|at| (&*old.operands[at], types[at])).chain([(value, ty)]);
        self.set_operands(clause, &Vec::from_iter(all));
    }

    /// Adds a mapping to a directive. The region does not use it.
    pub fn add_mapping(&mut self, mapping: &str, ty: &str) {
        if self.name == "omp.target" {
            let at = self.first_argument(Clause::Map) + self.range(Clause::Map).len();
            let argument = (format!("{mapping}.inside"), format!("{ty} {}", self.location()));
            self.regions[0][0].arguments.insert(at, argument);
        }
        self.add_operand(Clause::Map, mapping, ty);
    }

    /// Puts `value` in the place of `item`. Returns the region's name for it, and the type that the old one had there.
    pub fn replace_item(
        &mut self,
        clause: Clause,
        item: &Item,
        value: &str,
        ty: &str,
    ) -> (String, String) {
        let (operand, argument) =
            (self.range(clause).start + item.index, self.first_argument(clause) + item.index);
        self.operands[operand] = value.into();
        self.edit_operand_types(|all| all[operand] = ty.into());
        let new = (format!("{value}.inside"), format!("{ty} {}", self.location()));
        let (_, old_type) =
            std::mem::replace(&mut self.regions[0][0].arguments[argument], new.clone());
        (new.0, old_type)
    }

    /// Takes an operand out of a clause that gives the region no argument.
    pub fn remove_operand(&mut self, clause: Clause, index: usize) {
        let (old, mut range) = (self.clone(), Vec::from_iter(self.range(clause)));
        range.remove(index);
        let types = old.operand_types();
        let kept = range.into_iter().map(|at| (&*old.operands[at], types[at]));
        self.set_operands(clause, &Vec::from_iter(kept));
    }

    /// Takes a variable out of a clause, and out of the region's arguments.
    pub fn remove_item(&mut self, clause: Clause, index: usize) {
        let argument = self.first_argument(clause) + index;
        self.regions[0][0].arguments.remove(argument);
        self.remove_operand(clause, index);
        let lists = match clause {
            Clause::Private => ["private_syms", "private_maps"],
            Clause::Reduction => ["reduction_syms", "reduction_byref"],
            // A private variable that needs a mapping names it by its place.
            _ => {
                return self.edit_list("private_maps", |places| {
                    for place in places {
                        let later = place.parse::<usize>().ok().filter(|&it| it > index);
                        later.inspect(|it| *place = (it - 1).to_string());
                    }
                });
            }
        };
        for key in lists {
            self.edit_list(key, |list| drop(list.remove(index)));
        }
    }

    /// Whether it is a mapping that passes its variable as a value.
    pub fn is_by_value(&self) -> bool {
        self.property("map_capture_type").is_some_and(|it| it.contains("ByCopy"))
    }

    /// The flags of a mapping, such as `to` and `always`.
    pub fn map_flags(&self) -> impl Iterator<Item = &str> {
        let flags = self.property("map_type").and_then(|it| it.split_once(' '));
        flags.into_iter().flat_map(|(_, it)| it.trim_end_matches('>').split('|'))
    }

    /// Makes a mapping pass its variable's address, with `flags` such as `to|from`.
    pub fn map_by_reference(&mut self, flags: &str) {
        self.set_property("map_capture_type", Some("#omp<variable_capture_kind(ByRef)>"));
        self.set_property("map_type", Some(&format!("#omp<clause_map_flags {flags}>")));
    }
}
