//! Adds the race detector's fast paths.
//!
//! They handle a cell whose record is past, an access that repeats the recorded one, and the second reader
//! of shared memory. All else goes to `race::Detector`, which would come to the same result in those cases.

use std::mem::offset_of;

use ferry_jit::llvm::ir::{
    AttributeIndex, Builder, Instruction, Layout, Opcode, Type, TypeKind, Value,
};
use ferry_plugin_vgpu::events::{Access, Probe, Probes, SiteKind};
use rustc_hash::FxHashSet;

use super::address::is_ordinary;
use super::taint::passes_on;
use super::{RUNTIME_CRATE, helpers};
use crate::guard::RaceDetails;
use crate::memory::shadow::{CELL_WIDTHS, plane_offset};
use crate::race::{Rank, Record, Thresholds};

/// In the name of the one variable of the runtime's that holds the program's.
const SHARED_STACK: &str = "5stack5STACK";

/// An access of more cells than this is left to the detector.
const MOST_INLINE_CELLS: u64 = 4;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Space {
    Global,
    Shared,
    /// It may be either, or a stack.
    Unknown,
}

pub struct Races<'a, 'm> {
    probes: &'a Probes<'m>,
    layout: &'a Layout,
    /// Without races, only the checks of shared memory and stacks are left.
    checks_global_memory: bool,
    /// The variables of the runtime. An access of one is the runtime's, even where the
    /// optimiser has dropped the annotation.
    runtimes: FxHashSet<Value<'m>>,
}

fn plain_access(probe: &Probe<'_>) -> Option<Access> {
    match probe.site.kind {
        SiteKind::Access(access) if access.atomicity.is_none() => Some(access),
        _ => None,
    }
}

fn address_space(pointer: Value<'_>) -> u32 {
    if let TypeKind::Pointer(space) = pointer.ty().kind() { space } else { 0 }
}

impl<'a, 'm> Races<'a, 'm> {
    pub fn new(probes: &'a Probes<'m>, layout: &'a Layout, checks_global_memory: bool) -> Self {
        let is_store =
            |it: &&Probe<'m>| it.site.is_runtimes && plain_access(it).is_some_and(|it| it.writes);
        let bases = probes
            .all
            .iter()
            .filter(is_store)
            .filter_map(|it| Some(layout.origin(it.address?.0).base));
        let shared = bases.filter(|&it| it.as_variable().is_some() && address_space(it) == 3);
        let named = probes
            .module
            .variables()
            .into_iter()
            .map(|it| it.value())
            .filter(|it| it.name().contains(RUNTIME_CRATE));
        let runtimes = shared.chain(named).filter(|it| !it.name().contains(SHARED_STACK)).collect();
        Self { probes, layout, checks_global_memory, runtimes }
    }

    /// `None` for memory in which nothing can race.
    fn space(&self, probe: &Probe<'m>) -> Option<Space> {
        plain_access(probe)?;
        // Unoptimised code loads what it has no use for, such as the original of a reduction.
        if probe.instruction.is(Opcode::LOAD) && !probe.instruction.is_used() {
            return None;
        }
        let pointer = probe.address.map(|it| it.0).filter(|&it| is_ordinary(it))?;
        let base = self.layout.origin(pointer).base;
        let (instruction, function) = (base.as_instruction(), probe.instruction.function());
        let is_private = instruction.is_some_and(|it| it.is(Opcode::ALLOCA));
        let is_constant = base.as_variable().is_some_and(|it| it.is_read_only() && it.is_local());
        let parameter = function.parameters().iter().position(|&it| it == base);
        let is_copy = |index| function.has_attribute(AttributeIndex::Parameter(index), "byval");
        if is_private
            || is_constant
            || parameter.is_some_and(is_copy)
            || self.runtimes.contains(&base)
        {
            return None;
        }
        let space = match address_space(pointer).max(address_space(base)) {
            3 => Space::Shared,
            1 => Space::Global,
            0 if base.as_variable().is_some() || parameter.is_some() && function.is_kernel() => {
                Space::Global
            }
            0 => Space::Unknown,
            // A variable that the host can write may lie in constant memory, but no kernel writes there.
            _ => return None,
        };
        Some(space).filter(|&it| {
            it != Space::Global || self.checks_global_memory && !probe.site.is_runtimes
        })
    }

    /// Whether the check of `load` gives a label.
    pub fn labels(&self, load: Instruction<'m>) -> bool {
        let labels = |probe| {
            self.space(probe).is_some_and(|it| it != Space::Global || self.may_be_speculated(load))
        };
        self.probes.at(load).iter().any(|probe| !probe.site.is_runtimes && labels(probe))
    }

    /// The optimiser loads a variable early if that cannot fault, though only some threads need it. Such a
    /// load has lost its line, and its value reaches nothing but choices between values.
    fn may_be_speculated(&self, load: Instruction<'m>) -> bool {
        let is_optimised = !load.function().has_attribute(AttributeIndex::Function, "optnone");
        let is_moved =
            is_optimised && load.is(Opcode::LOAD) && load.line() == 0 && !load.is_volatile();
        if !is_moved || self.layout.origin(load.operands()[0]).offset.is_none() {
            return false;
        }
        let (mut pending, mut seen) = (vec![load.value()], FxHashSet::default());
        while let Some(value) = pending.pop() {
            for user in value.users().into_iter().filter_map(Value::as_instruction) {
                let is_flag = user.ty() == self.probes.module.integer_type(1);
                let may_drop = user.is(Opcode::PHI)
                    || user.is(Opcode::SELECT) && user.operands()[0] != value
                    || is_flag
                        && [Opcode::SELECT, Opcode::AND, Opcode::OR]
                            .into_iter()
                            .any(|it| user.is(it));
                if !may_drop && !passes_on(user) {
                    return false;
                }
                pending.extend((!may_drop && seen.insert(user)).then_some(user.value()));
            }
        }
        true
    }

    /// Checks what `instruction` reads or `writes` through `pointer`. A read may give a label.
    pub fn check(
        &self,
        b: &Builder<'m>,
        instruction: Instruction<'m>,
        pointer: Value<'m>,
        writes: bool,
    ) -> Option<Value<'m>> {
        let is_it = |it: &&Probe<'m>| {
            plain_access(it).is_some_and(|it| it.writes == writes)
                && it.address.is_some_and(|it| it.0 == pointer)
        };
        let probe = self.probes.at(instruction).iter().find(is_it)?;
        let (space, word) = (self.space(probe)?, b.module.integer_type(64));
        let (address, bytes) =
            (b.resize(pointer, b.module.pointer_type(0)), b.resize(probe.bytes?, word));
        if probe.site.is_runtimes {
            writes.then(|| {
                helpers::hook(b, "runtime_store", b.module.void_type(), &[address, bytes])
            });
            return None;
        }
        let record = b.i64(Record::of_site(self.probes.id(probe), writes, Rank::Plain).0);
        let value = self.stored_value(b, instruction);
        let details = RaceDetails {
            stride: self
                .layout
                .origin(pointer)
                .stride
                .and_then(|it| it.try_into().ok())
                .unwrap_or(0),
            offset: 0,
            has_value: value.is_some(),
            may_be_speculated: self.may_be_speculated(instruction),
        };
        let plane = self.plane(instruction).filter(|_| !details.may_be_speculated);
        let value_at = |offset: u64| value.as_ref().map_or(b.i64(0), |it| it(offset));
        let label = match plane.zip(bytes.as_integer()) {
            Some((plane, bytes)) if bytes <= MOST_INLINE_CELLS * CELL_WIDTHS[plane] as u64 => {
                let verb = if writes { "write" } else { "read" };
                let name = format!(
                    "race.{verb}.{plane}{}",
                    if space == Space::Shared { ".shared" } else { "" }
                );
                let (times, thread) =
                    (self.probes.core_subscriber(b), b.resize(self.probes.thread(b), word));
                let check = |offset: u64| {
                    let details = b.i64(RaceDetails { offset: offset as u8, ..details }.word());
                    let arguments = [
                        b.offset(address, b.i64(offset)),
                        record,
                        value_at(offset),
                        details,
                        times,
                        thread,
                    ];
                    helpers::inline(b, &name, word, &arguments)
                };
                let larger = |one, other| b.intrinsic("llvm.umax", &[word], &[one, other]);
                (0..bytes).step_by(CELL_WIDTHS[plane]).map(check).reduce(larger)?
            }
            _ => helpers::hook(
                b,
                "race",
                word,
                &[address, bytes, record, value_at(0), b.i64(details.word())],
            ),
        };
        (!writes && (space != Space::Global || details.may_be_speculated)).then_some(label)
    }

    /// The plane whose cells fit a load or store.
    fn plane(&self, access: Instruction<'m>) -> Option<usize> {
        let ty = match access.opcode()? {
            Opcode::LOAD => access.ty(),
            Opcode::STORE => access.operands()[0].ty(),
            _ => return None,
        };
        let element = if let TypeKind::Vector(_) = ty.kind() { ty.parts()[0] } else { ty };
        let unit = self.layout.stored_size(element) | access.alignment();
        CELL_WIDTHS.iter().position(|&width| unit.is_multiple_of(width as u64))
    }

    /// Code for the bytes that a store writes, from any offset on.
    fn stored_value<'b>(
        &self,
        b: &'b Builder<'m>,
        store: Instruction<'m>,
    ) -> Option<impl Fn(u64) -> Value<'m> + use<'b, 'm>> {
        let value = store.is(Opcode::STORE).then(|| store.operands()[0])?;
        let bits: Type<'m> = b.module.integer_type(8 * self.layout.stored_size(value.ty()) as u32);
        let is_number = |ty: Type<'m>| {
            matches!(ty.kind(), TypeKind::Float(_) | TypeKind::Integer(8 | 16 | 32 | 64))
        };
        let whole = match value.ty().kind() {
            TypeKind::Integer(_) => b.resize(value, bits),
            TypeKind::Pointer(0 | 1) => b.cast(Opcode::PTR_TO_INT, value, bits),
            TypeKind::Float(_) => b.cast(Opcode::BITCAST, value, bits),
            TypeKind::Vector(_) if is_number(value.ty().parts()[0]) => {
                b.cast(Opcode::BITCAST, value, bits)
            }
            _ => return None,
        };
        Some(move |offset: u64| {
            b.resize(b.with_constant(Opcode::LSHR, whole, 8 * offset), b.module.integer_type(64))
        })
    }
}

/// The IR of the fast paths for which `is_called` holds.
pub fn definitions(is_called: impl Fn(&str) -> bool) -> String {
    let mut text = "declare i64 @HOOK.race(ptr, i64, i64, i64, i64) cold\n".to_owned();
    for (plane, width) in CELL_WIDTHS.into_iter().enumerate() {
        for (verb, rest) in [("read", READ), ("write", WRITE)] {
            for suffix in ["", ".shared"] {
                let name = format!("race.{verb}.{plane}{suffix}");
                let limit = if suffix.is_empty() {
                    offset_of!(Thresholds, horizon)
                } else {
                    offset_of!(Thresholds, floor)
                };
                // Zero is a cell that has yet to be split off. Shared memory that is older than the team is unset.
                let oldest = match (verb, suffix) {
                    ("read", ".shared") => "load i64, ptr %start.at".to_owned(),
                    _ => format!("add i64 0, {}", plane.min(1)),
                };
                let turn = Record::TIME | Record::THREAD | Record::RANK;
                let numbers = [
                    ("$WIDTH", width as u64),
                    ("$SCALE", 8 / width as u64 - 1),
                    ("$PLANE", plane_offset(plane) as u64),
                    ("$NOW", offset_of!(Thresholds, now) as u64),
                    ("$LIMIT", limit as u64),
                    ("$START", offset_of!(Thresholds, start) as u64),
                    ("$SHIFT", Record::THREAD_SHIFT.into()),
                    ("$ALONE", turn | Record::MANY_THREADS | Record::MANY_TEAMS),
                    ("$TURN", turn),
                    ("$PHASE", Record::TIME | Record::RANK | Record::MANY_THREADS),
                    ("$THREADS", Record::MANY_THREADS),
                    ("$KIND", Record::MANY_TEAMS | Record::WRITES | Record::RANK),
                    ("$TEAMS", Record::MANY_TEAMS),
                    ("$MERGES", offset_of!(Thresholds, merges) as u64),
                    ("$LIKENESS", Record::TIME | Record::RANK | Record::WRITES),
                ];
                let (merge, unknown) = if (verb, suffix) == ("read", ".shared") {
                    (MERGE, "second")
                } else {
                    ("", "slow")
                };
                let template = [START, rest, merge, END]
                    .concat()
                    .replace("$NAME", &name)
                    .replace("$OLDEST", &oldest)
                    .replace("$UNKNOWN", unknown);
                let fill = |text: String, (name, number): (&str, u64)| {
                    text.replace(name, &number.cast_signed().to_string())
                };
                text.extend(is_called(&name).then(|| numbers.into_iter().fold(template, fill)));
            }
        }
    }
    text
}

const START: &str = "
define i64 @check.$NAME(ptr %pointer, i64 %site, i64 %value, i64 %details, ptr %times, i64 %thread) alwaysinline nounwind {
  %address = ptrtoint ptr %pointer to i64
  %aligned = call ptr @llvm.ptrmask.p0.i64(ptr %pointer, i64 -$WIDTH)
  %state = call ptr @check.shadow(ptr %aligned)
  %low = and i64 %address, 4294967295
  %first = and i64 %low, -$WIDTH
  %spread = mul i64 %first, $SCALE
  %offset = add i64 %spread, $PLANE
  %cell = getelementptr i8, ptr %state, i64 %offset
  %old = load i64, ptr %cell
  %now.at = getelementptr i8, ptr %times, i64 $NOW
  %limit.at = getelementptr i8, ptr %times, i64 $LIMIT
  %start.at = getelementptr i8, ptr %times, i64 $START
  %now = load i64, ptr %now.at
  %limit = load i64, ptr %limit.at
  %oldest = $OLDEST
  %who = shl i64 %thread, $SHIFT
  %what = or i64 %who, %site
  %new = or i64 %now, %what
  %age = sub i64 %old, %oldest
  %span = sub i64 %limit, %oldest
  %past = icmp ult i64 %age, %span
  br i1 %past, label %record, label %recent
recent:
  %changed = xor i64 %old, %new
";

const READ: &str = "
  %turn = and i64 %changed, $TURN
  %again = icmp eq i64 %turn, 0
  br i1 %again, label %done, label %others
others:
  %phase = and i64 %changed, $PHASE
  %by.team = icmp eq i64 %phase, $THREADS
  %kind = and i64 %old, $KIND
  %by.grid = icmp eq i64 %kind, $TEAMS
  %known = or i1 %by.team, %by.grid
  br i1 %known, label %done, label %$UNKNOWN, !prof !0
";

const MERGE: &str = "
second:
  %merges.at = getelementptr i8, ptr %times, i64 $MERGES
  %merges = load i64, ptr %merges.at
  %may = icmp ne i64 %merges, 0
  %unlike = and i64 %changed, $LIKENESS
  %like = icmp eq i64 %unlike, 0
  %joins = and i1 %may, %like
  br i1 %joins, label %merge, label %slow, !prof !0
merge:
  %many = or i64 %old, $THREADS
  store i64 %many, ptr %cell
  br label %done
";

const WRITE: &str = "
  %alone = and i64 %changed, $ALONE
  %again = icmp eq i64 %alone, 0
  br i1 %again, label %record, label %slow, !prof !0
";

const END: &str = "
record:
  store i64 %new, ptr %cell
  br label %done
slow:
  %label = call i64 @HOOK.race(ptr %pointer, i64 $WIDTH, i64 %site, i64 %value, i64 %details)
  ret i64 %label
done:
  ret i64 0
}
";
