//! Makes an image tell its subscribers of events, and lets them add code of their own.

use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{
    AttributeIndex, Builder, Comparison, Instruction, Opcode, Symbol, Type, Value,
};
use ferry_plugin::Result;

use super::emit::{self, register};
use super::probes::{Probe, Probes};
use crate::card::Card;
use crate::events::{SYMBOL_PREFIX, Site, SiteKind, Subscriber};
use crate::services;

/// Returns the sites, by number, and the note of each subscriber.
pub fn instrument(
    module: &mut Module<'_>,
    card: &Card,
    subscribers: &[&dyn Subscriber],
    has_meetings: bool,
) -> Result<(Vec<Site>, Vec<String>)> {
    if subscribers.is_empty() {
        return Ok(Default::default());
    }
    subscribers.iter().try_for_each(|it| it.prepare(module, card))?;
    let wanted_by =
        |site: &Site| subscribers.iter().rfold(0, |all, it| all << 1 | u8::from(it.wants(site)));
    let mut probes = Probes::find(module, card, wanted_by);
    let (mut definitions, mut notes) = (Vec::new(), Vec::new());
    for (index, subscriber) in subscribers.iter().enumerate() {
        probes.subscriber = index;
        definitions.push(subscriber.instrument(&probes));
        notes.push(probes.note.take());
    }
    probes.all.iter().for_each(|probe| announce(&probes, probe, has_meetings));
    let sites = probes.numbered.take();
    drop(probes);
    definitions.iter().try_for_each(|text| module.link_text(text))?;
    Ok((sites, notes))
}

fn call<'m>(b: &Builder<'m>, service: &str, arguments: &[Value<'m>]) {
    b.call_named(&format!("{SYMBOL_PREFIX}{service}"), b.module.void_type(), arguments);
}

fn announce<'m>(probes: &Probes<'m>, probe: &Probe<'m>, has_meetings: bool) {
    let (module, instruction) = (probes.module, probe.instruction);
    let is_meeting = matches!(probe.site.kind, SiteKind::Barrier { .. } | SiteKind::Warp { .. });
    let is_wanted = if is_meeting { has_meetings } else { probe.site.subscribers != 0 };
    if !is_wanted {
        return;
    }
    let b = Builder::before(module, instruction);
    let (id, operands) = (probes.id(probe).0, instruction.operands());
    if is_meeting {
        // Other threads may run at an atomic, and they share the register.
        let is_counted = instruction.is(Opcode::ATOMIC_RMW);
        let b = if is_counted { Builder::after(module, instruction) } else { b };
        emit::write(&b, register!(meeting_site), b.i32(id + 1));
        // The scheduler does the waiting, so that the loop which follows has none left to do.
        if is_counted {
            call(&b, services::COUNTED_BARRIER, &[operands[1]]);
        }
        return;
    }
    let (address, number) = match probe.site.kind {
        SiteKind::Mark(_) => (Some(operands[1]), Some(operands[2])),
        SiteKind::Branch => (None, Some(operands[0])),
        _ => (probe.address.map(|(address, _)| address), probe.bytes),
    };
    let [pointer, word] = [module.pointer_type(0), module.integer_type(64)];
    let resize =
        |value: Option<Value<'m>>, ty: Type<'m>| value.map_or(ty.zero(), |it| b.resize(it, ty));
    let arguments = [b.i32(id), resize(address, pointer), resize(number, word)];
    call(&b, services::EVENT, &arguments);
    if matches!(probe.site.kind, SiteKind::Access(it) if it.atomicity.is_some()) {
        let after = Builder::after(module, instruction);
        let is_intrinsic =
            instruction.callee().is_some_and(|it| it.name().contains(".atomic.cas."));
        let locks = (is_intrinsic || instruction.is(Opcode::CMPXCHG)).then(|| {
            let (result, zero) = (instruction.value(), operands[1].ty().zero());
            let found = if is_intrinsic { result } else { after.extract(result, 0) };
            let [expected, found] =
                [operands[1], found].map(|it| after.compare(Comparison::Equal, it, zero));
            after.resize(after.binary(Opcode::AND, expected, found), word)
        });
        let [id, address, bytes] = arguments;
        call(&after, services::ATOMIC_DONE, &[id, address, bytes, locks.unwrap_or(word.zero())]);
    }
}

/// The call that tells of the end of `atomic`, or else `atomic`. No other thread may run between the two.
pub fn end_of(atomic: Instruction<'_>) -> Instruction<'_> {
    let is_done = |it: &Instruction<'_>| {
        it.callee().is_some_and(|it| it.name().ends_with(services::ATOMIC_DONE))
    };
    let is_arithmetic = |it: &Instruction<'_>| {
        [Opcode::EXTRACT_VALUE, Opcode::ICMP, Opcode::AND, Opcode::ZEXT].iter().any(|&op| it.is(op))
    };
    let mut later = std::iter::successors(atomic.next(), |it| it.next());
    later.find(|it| !is_arithmetic(it)).filter(is_done).unwrap_or(atomic)
}

/// Turns the symbols that subscribers supply, and the calls above, into imports.
pub fn import(module: &Module<'_>) {
    let is_supplied = |it: Symbol<'_>| it.is_declaration() && it.name().starts_with(SYMBOL_PREFIX);
    for declared in module.functions().into_iter().filter(|it| is_supplied(**it)) {
        let name = declared.name();
        let (function, b) = emit::helper(module, &name, declared.content_type());
        function.add_attribute(AttributeIndex::Function, "alwaysinline", 0);
        // Later passes know the services at which a thread stops by their own names.
        let is_stop = |it: &&str| [services::TURN, services::COUNTED_BARRIER].contains(it);
        let service = name.strip_prefix(SYMBOL_PREFIX).filter(is_stop);
        let name = service.unwrap_or(&name);
        b.ret(Some(emit::call(&b, name, function.result_type(), &function.parameters())));
        emit::keep_calls_apart(module, name);
        if declared.has_attribute(AttributeIndex::Function, "cold") {
            emit::mark_rare(module, name);
        }
        declared.replace_uses_with(function.value());
        declared.erase();
    }
    for variable in module.variables().into_iter().filter(|it| is_supplied(**it)) {
        variable.set_initialiser(variable.content_type().zero());
        variable.make_local();
        variable.set_name(&format!("{}{}", emit::IMPORT, variable.name()));
    }
}
