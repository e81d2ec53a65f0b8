//! The sites of an image, as subscribers see them while they add their code.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::ops::Range;

use ferry_abi::extension::marks::RUNTIME_ANNOTATION;
use ferry_jit::llvm::Module;
use ferry_jit::llvm::ir::{AtomicOperation, Builder, Instruction, Value};

use super::emit::{self, register};
use super::sites::{self, Bytes};
use crate::card::Card;
use crate::events::{SYMBOL_PREFIX, Site, SiteId, SourceLine};
use crate::services;

/// A site, and where it is in the code.
pub struct Probe<'m> {
    /// The instruction.
    pub instruction: Instruction<'m>,
    /// What it does.
    pub site: Site,
    /// For an access: its address as the image computed it, and that operand's index.
    pub address: Option<(Value<'m>, usize)>,
    /// For an access: its size, as an integer of any width.
    pub bytes: Option<Value<'m>>,
    id: Cell<Option<SiteId>>,
}

/// The probes of one image.
pub struct Probes<'m> {
    /// The image.
    pub module: &'m Module<'m>,
    /// The card that it was built for.
    pub card: &'m Card,
    /// In the order of the code.
    pub all: Vec<Probe<'m>>,
    by_instruction: HashMap<Instruction<'m>, Range<usize>>,
    /// The subscriber whose turn it is.
    pub(super) subscriber: usize,
    /// Only the sites that something asks the number of are kept.
    pub(super) numbered: RefCell<Vec<Site>>,
    pub(super) note: Cell<String>,
}

impl<'m> Probes<'m> {
    pub(super) fn find(
        module: &'m Module<'m>,
        card: &'m Card,
        subscribers: impl Fn(&Site) -> u8,
    ) -> Self {
        let (layout, mut all, mut by_instruction) = (module.layout(), Vec::new(), HashMap::new());
        for instruction in module.instructions() {
            let first = all.len();
            for (kind, extent) in sites::classify(instruction, &layout) {
                let is_runtimes = instruction.has_annotation(RUNTIME_ANNOTATION);
                let mut site = Site { kind, is_runtimes, line: None, subscribers: 0 };
                site.subscribers = subscribers(&site);
                let address = extent.map(|it| (instruction.operands()[it.operand], it.operand));
                let bytes = extent.map(|it| match it.bytes {
                    Bytes::Fixed(bytes) => module.integer_type(64).integer(bytes),
                    Bytes::Given(bytes) => bytes,
                });
                all.push(Probe { instruction, site, address, bytes, id: Cell::new(None) });
            }
            by_instruction.extend((first < all.len()).then_some((instruction, first..all.len())));
        }
        let (numbered, note) = Default::default();
        Self { module, card, all, by_instruction, subscriber: 0, numbered, note }
    }

    /// Those of one instruction.
    pub fn at(&self, instruction: Instruction<'m>) -> &[Probe<'m>] {
        &self.all[self.by_instruction.get(&instruction).cloned().unwrap_or_default()]
    }

    /// The number by which a running kernel's [`Core`](crate::events::Core) finds the site of `probe`.
    pub fn id(&self, probe: &Probe<'m>) -> SiteId {
        let id = probe.id.get().unwrap_or_else(|| {
            let line = SourceLine::of(probe.instruction);
            let mut numbered = self.numbered.borrow_mut();
            numbered.push(Site { line, ..probe.site.clone() });
            SiteId(numbered.len() as u32 - 1)
        });
        probe.id.set(Some(id));
        id
    }

    /// Keeps `text` with the compiled image, for [`Launch::note`](crate::events::Launch::note).
    pub fn set_note(&self, text: String) {
        self.note.set(text);
    }

    /// Makes threads take the chunks of a dynamic loop in turn. One that ran on by itself would take
    /// every chunk of a short loop.
    pub fn deal_chunks(&self) {
        let takes_chunk = |it: &&Probe<'_>| {
            it.site.is_runtimes
                && it.address.is_some()
                && it.instruction.is_atomic_operation(AtomicOperation::Add)
                && it.instruction.is_used()
        };
        for probe in self.all.iter().filter(takes_chunk) {
            self.give_way(&Builder::before(self.module, probe.instruction));
        }
    }

    /// Code for the address of the caller's own [`CoreSubscriber`](crate::events::CoreSubscriber).
    pub fn core_subscriber(&self, b: &Builder<'m>) -> Value<'m> {
        emit::read_pointer(b, register!(subscribers) + self.subscriber * size_of::<usize>())
    }

    /// Code that lets the team's other threads run before this one goes on.
    pub fn give_way(&self, b: &Builder<'m>) {
        b.call_named(&format!("{SYMBOL_PREFIX}{}", services::TURN), self.module.void_type(), &[]);
    }

    /// Code for the running thread's number in its team, in 16 bits.
    pub fn thread(&self, b: &Builder<'m>) -> Value<'m> {
        emit::read(b, register!(thread.index), 16)
    }
}
