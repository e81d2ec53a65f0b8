//! Guards the accesses of one function, and the uses of what it loads.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AtomicOperation, AttributeIndex, Block, Builder, Comparison, Function, Instruction, Layout,
    Opcode, TypeKind, Value,
};
use ferry_plugin_vgpu::events::{Probes, SiteKind};
use rustc_hash::FxHashSet;

use super::address::Check;
use super::helpers::{self, WIDEST_BYTES};
use super::locals;
use super::races::Races;
use super::taint::{Taints, passes_on};
use super::term::Term;
use crate::guard::Guard;

/// The instructions after a store that are searched for another use of its value.
const REUSE_DISTANCE: usize = 256;

struct Instrumenter<'a, 'm> {
    module: &'m Module<'m>,
    probes: &'a Probes<'m>,
    races: Option<&'a Races<'a, 'm>>,
    layout: &'a Layout,
    /// The instruction being visited.
    current: Instruction<'m>,
    taints: Taints<'a, 'm>,
    is_optimised: bool,
    /// The labels, with their masks, that the current block has tested.
    tested: FxHashSet<(Value<'m>, u32)>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum AccessKind {
    Load,
    Store,
}

pub fn guard<'m>(
    probes: &Probes<'m>,
    races: Option<&Races<'_, 'm>>,
    layout: &Layout,
    function: Function<'m>,
) {
    let module = probes.module;
    let blocks: Vec<_> = function.reachable_blocks().into_iter().map(Block::instructions).collect();
    let can_be_bad = |it: &Instruction<'m>| {
        let check = || Check::of(it.operands()[0], Some(layout.stored_size(it.ty())), layout);
        let has_label =
            || !matches!(check(), Check::None) || races.is_some_and(|races| races.labels(*it));
        it.is(Opcode::LOAD) && has_label() || locals::as_marker(*it).is_some()
    };
    let loads: Vec<_> = blocks.iter().flatten().copied().filter(can_be_bad).collect();
    let mut guard = Instrumenter {
        module,
        probes,
        races,
        layout,
        current: blocks[0][0],
        taints: Taints::new(module, layout, &loads),
        is_optimised: !function.has_attribute(AttributeIndex::Function, "optnone"),
        tested: FxHashSet::default(),
    };
    for instructions in blocks {
        guard.tested.clear();
        instructions.into_iter().for_each(|instruction| guard.visit(instruction));
    }
    guard.taints.finish();
}

impl<'m> Instrumenter<'_, 'm> {
    fn visit(&mut self, instruction: Instruction<'m>) {
        let (b, operands) = (Builder::before(self.module, instruction), instruction.operands());
        self.current = instruction;
        if let Some((value, unset, is_named)) = locals::as_marker(instruction) {
            return self.local(&b, value, unset, is_named);
        }
        if instruction.callee().is_some_and(|it| !it.name().starts_with("llvm.")) {
            self.check_arguments(&b, instruction);
        }
        match instruction.opcode() {
            Some(Opcode::LOAD) => self.load(&b, instruction),
            Some(Opcode::STORE) => self.store(&b, instruction),
            Some(Opcode::ATOMIC_RMW | Opcode::CMPXCHG) => self.atomic(&b, instruction),
            Some(Opcode::BR | Opcode::SWITCH) => self.use_value(&b, operands[0], None),
            Some(Opcode::RET) => operands.into_iter().for_each(|it| self.hand_over(&b, it, None)),
            Some(Opcode::UDIV | Opcode::SDIV | Opcode::UREM | Opcode::SREM) => {
                // A bad divisor could end the kernel before its quotient is used.
                self.use_value(&b, operands[1], None);
                self.taints.propagate(instruction);
            }
            _ if passes_on(instruction) => self.taints.propagate(instruction),
            _ => instruction.callee().into_iter().for_each(|it| self.call(&b, instruction, it)),
        }
    }

    fn size(&self, b: &Builder<'m>, value: Value<'m>) -> Value<'m> {
        b.i64(self.layout.stored_size(value.ty()))
    }

    fn load(&mut self, b: &Builder<'m>, load: Instruction<'m>) {
        let (pointer, bytes) = (load.operands()[0], self.size(b, load.value()));
        let mut site = Guard::default();
        site.is_vector = matches!(load.ty().kind(), TypeKind::Vector(_));
        let Some(label) = self.check(b, AccessKind::Load, pointer, bytes, site) else {
            return;
        };
        let mut term = Term::loaded(label, self.taints.size(load.ty()));
        (term.source, term.may_be_bit_field) =
            (Some(pointer), self.is_optimised && !load.has_metadata("tbaa"));
        // No optimiser makes these up.
        if load.is_volatile() || load.is_atomic() {
            return self.use_term(b, &term, None);
        }
        self.taints.set(load.value(), vec![term]);
    }

    /// `value` was read from a local variable, with these `unset` bytes.
    fn local(&mut self, b: &Builder<'m>, value: Value<'m>, unset: Value<'m>, is_named: bool) {
        let mut site = Guard::default();
        site.extent = if is_named { self.layout.stored_size(value.ty()) } else { 0 };
        let label = helpers::inline(b, "local", unset.ty(), &[unset, self.define(b, &site)]);
        let mut terms = self.taints.of(value);
        terms.push(Term::loaded(label, self.taints.size(value.ty())));
        self.taints.set(self.current.value(), terms);
    }

    fn define(&self, b: &Builder<'m>, site: &Guard) -> Value<'m> {
        let words = site.words().map(|word| b.i64(word));
        let variable = self.module.add_variable("check.site", words[0].ty().array_of(&words));
        variable.make_local();
        self.generic(b, variable.value())
    }

    fn store(&mut self, b: &Builder<'m>, store: Instruction<'m>) {
        let (value, pointer) = (store.operands()[0], store.operands()[1]);
        let mut site = site_of(store);
        site.reused_at = self.reuse(store);
        self.check_store(b, store, 1, self.size(b, value), site);
        self.hand_over(b, value, Some(pointer));
    }

    /// Checks what `write` stores through its operand `index`, and makes that an address which is
    /// safe to write.
    fn check_store(
        &mut self,
        b: &Builder<'m>,
        write: Instruction<'m>,
        index: usize,
        bytes: Value<'m>,
        site: Guard,
    ) {
        let pointer = write.operands()[index];
        if let Some(safe) = self.check(b, AccessKind::Store, pointer, bytes, site) {
            write.set_operand(index, b.resize(safe, pointer.ty()));
        }
    }

    /// The optimiser replaces a load of what was just stored by the value itself, and the store then
    /// looks like a result that nothing reads.
    fn reuse(&self, store: Instruction<'m>) -> u32 {
        let value = store.operands()[0];
        let users: FxHashSet<_> = value.users().into_iter().collect();
        if !self.is_optimised || users.len() < 2 || value.as_instruction().is_none() {
            return 0;
        }
        let next = |it: &Instruction<'m>| it.next();
        let later = std::iter::successors(store.next(), next)
            .take(REUSE_DISTANCE)
            .find(|it| users.contains(&it.value()));
        let is_data =
            matches!(value.ty().kind(), TypeKind::Float(_)) || !self.taints.of(value).is_empty();
        match later.map(Instruction::line) {
            Some(0) if is_data => Guard::SOMEWHERE,
            line => line.unwrap_or(0),
        }
    }

    fn atomic(&mut self, b: &Builder<'m>, atomic: Instruction<'m>) {
        let operands = atomic.operands();
        let (pointer, bytes) = (operands[0], self.size(b, operands[1]));
        operands[1..].iter().for_each(|&operand| self.use_value(b, operand, None));
        if !atomic.is_atomic_operation(AtomicOperation::Exchange)
            && let Some(label) = self.check(b, AccessKind::Load, pointer, bytes, Guard::default())
        {
            self.use_term(b, &Term::loaded(label, self.taints.size(operands[1].ty())), None);
        }
        self.check_store(b, atomic, 0, bytes, site_of(atomic));
        // The last value of a counter that hands out tickets is no lost result.
        if atomic.is(Opcode::ATOMIC_RMW) && atomic.is_used() {
            self.check(b, AccessKind::Load, pointer, bytes, Guard::default());
        }
    }

    fn call(&mut self, b: &Builder<'m>, call: Instruction<'m>, callee: Value<'m>) {
        let (name, arguments) = (callee.name(), call.arguments());
        let is = |intrinsic: &str| {
            name.strip_prefix("llvm.").is_some_and(|it| it.starts_with(intrinsic))
        };
        if is("assume") || is("lifetime") || is("fake.use") {
            return;
        }
        if is("memset") {
            self.use_value(b, arguments[1], None);
            self.span(b, call, None);
        } else if is("memcpy") || is("memmove") {
            self.span(b, call, Some(arguments[1]));
        } else {
            if callee.as_function().is_none() && callee.as_assembly().is_none() {
                self.use_value(b, callee, Some(callee));
                let arguments = [self.generic(b, callee), self.define(b, &Guard::default())];
                helpers::inline(b, "call", self.module.void_type(), &arguments);
            }
            arguments.into_iter().for_each(|argument| self.hand_over(b, argument, None));
        }
    }

    /// The memory that a call itself copies for its callee, or that a maths function sets.
    fn check_arguments(&mut self, b: &Builder<'m>, call: Instruction<'m>) {
        for probe in self.probes.at(call) {
            let (SiteKind::Access(access), Some((pointer, index)), Some(bytes)) =
                (probe.site.kind, probe.address, probe.bytes)
            else {
                continue;
            };
            let mut site = Guard::default();
            if access.writes {
                site.alignment = bytes.as_integer().unwrap_or(1) as u16;
                self.check_store(b, call, index, bytes, site);
            } else if let Some(label) = self.check(b, AccessKind::Load, pointer, bytes, site) {
                self.copied(b, label, self.module.pointer_type(0).zero(), pointer, bytes);
            }
        }
    }

    /// The `bytes` whose load gave `label` go straight `to` memory, or to a callee if that is null.
    fn copied(
        &self,
        b: &Builder<'m>,
        label: Value<'m>,
        to: Value<'m>,
        from: Value<'m>,
        bytes: Value<'m>,
    ) {
        let [to, from] = [to, from].map(|it| self.generic(b, it));
        let arguments = [label, b.i64(u64::MAX), to, from, bytes];
        helpers::inline(b, "move", self.module.void_type(), &arguments);
    }

    /// A `memset`, or a copy `from` somewhere.
    fn span(&mut self, b: &Builder<'m>, call: Instruction<'m>, from: Option<Value<'m>>) {
        let (to, length) = (call.arguments()[0], call.arguments()[2]);
        let bytes = b.resize(length, self.module.integer_type(64));
        self.use_value(b, length, None);
        let label =
            from.and_then(|from| self.check(b, AccessKind::Load, from, bytes, Guard::default()));
        let mut site = site_of(call);
        // A short one is a few stores, which a length that is no constant would turn into a call.
        site.is_span = bytes.as_integer().is_none_or(|bytes| bytes > WIDEST_BYTES);
        if !site.is_span {
            self.check_store(b, call, 0, bytes, site);
        } else if let Some(safe) = self.check(b, AccessKind::Store, to, bytes, site) {
            let is_wanted = b.compare(Comparison::Equal, safe, self.generic(b, to));
            call.set_operand(2, b.select(is_wanted, length, length.ty().zero()));
        }
        if let Some((label, from)) = label.zip(from) {
            self.copied(b, label, to, from, bytes);
        }
    }

    fn generic(&self, b: &Builder<'m>, pointer: Value<'m>) -> Value<'m> {
        b.resize(pointer, self.module.pointer_type(0))
    }

    /// Checks an access, if it needs that. A load gives its label, and a store an address that is
    /// safe to write.
    fn check(
        &mut self,
        b: &Builder<'m>,
        direction: AccessKind,
        pointer: Value<'m>,
        bytes: Value<'m>,
        site: Guard,
    ) -> Option<Value<'m>> {
        self.use_value(b, pointer, Some(pointer));
        let result = self.check_state(b, direction, pointer, bytes, site);
        let of_race = self
            .races
            .and_then(|it| it.check(b, self.current, pointer, direction == AccessKind::Store));
        result
            .into_iter()
            .chain(of_race)
            .reduce(|one, other| b.intrinsic("llvm.umax", &[one.ty()], &[one, other]))
    }

    fn check_state(
        &self,
        b: &Builder<'m>,
        direction: AccessKind,
        pointer: Value<'m>,
        bytes: Value<'m>,
        mut site: Guard,
    ) -> Option<Value<'m>> {
        let (origin, size) = (self.layout.origin(pointer), bytes.as_integer());
        site.stride = origin.stride.and_then(|it| it.try_into().ok()).unwrap_or(0);
        site.extent = match Check::of(pointer, size, self.layout) {
            Check::None => return None,
            Check::Extent(extent) => extent,
            Check::Shadow => 0,
        };
        let ([pointer, base], at) =
            ([pointer, origin.base].map(|it| self.generic(b, it)), self.define(b, &site));
        let (name, result) = match direction {
            AccessKind::Load => ("load", self.module.integer_type(64)),
            AccessKind::Store => ("store", pointer.ty()),
        };
        Some(match size {
            Some(size) if size <= site.extent => {
                let arguments = [pointer, bytes, base, at, b.i64(site.extent - size)];
                helpers::inline(b, &format!("{name}.within"), result, &arguments)
            }
            Some(size @ ..=WIDEST_BYTES) if site.extent == 0 => {
                helpers::inline(b, &format!("{name}.{size}"), result, &[pointer, base, at])
            }
            _ => helpers::hook(b, name, result, &[pointer, bytes, base, at]),
        })
    }

    /// `value` decides something. If that is where an access goes, `address` says so.
    fn use_value(&mut self, b: &Builder<'m>, value: Value<'m>, address: Option<Value<'m>>) {
        self.taints.of(value).iter().for_each(|term| self.use_term(b, term, address));
    }

    fn use_term(&mut self, b: &Builder<'m>, term: &Term<'m>, address: Option<Value<'m>>) {
        if self.tested.insert((term.label, term.mask())) {
            let none = self.module.pointer_type(0).pointer(b.i64(u64::MAX));
            let address = address.map_or(none, |it| self.generic(b, it));
            helpers::inline(
                b,
                "use",
                self.module.void_type(),
                &[term.label, b.i64(term.mask().into()), address],
            );
        }
    }

    /// `value` goes `to` memory, or else to another function.
    fn hand_over(&mut self, b: &Builder<'m>, value: Value<'m>, to: Option<Value<'m>>) {
        let null = self.module.pointer_type(0).zero();
        for term in self.taints.of(value) {
            // A shift that packs members is followed by an `or`. By itself it is a multiplication.
            if !term.is_moved || value.opcode() == Some(Opcode::SHL) {
                self.use_term(b, &term, None);
            } else if !(term.may_be_bit_field && term.source == to && to.is_some()) {
                let to = to.filter(|_| term.is_unshifted()).map_or(null, |it| self.generic(b, it));
                let arguments =
                    [term.label, b.i64(term.mask().into()), to, null, self.size(b, value)];
                helpers::inline(b, "move", self.module.void_type(), &arguments);
            }
        }
    }
}

fn site_of(write: Instruction<'_>) -> Guard {
    let mut site = Guard::default();
    site.alignment = write.alignment().min(64) as u16;
    site
}
