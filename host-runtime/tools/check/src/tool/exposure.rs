//! Device memory whose address the host has: from `omp_target_alloc`, `use_device_ptr` or `omp_get_mapped_ptr`.

use ferry_plugin_vgpu::events::PageFault;
use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::mapping::MappingEvent;
use ferry_runtime::plugin::MemoryKind;
use ferry_runtime::{Context, Event, Operation, Purpose, Runtime, Timeline};
use ferry_symbols::CallStack;

use crate::checker::{Checker, checker};
use crate::hooks;
use crate::host::{filter, is_mpi_loaded};
use crate::memory::state::{UNREAD, VALID, VALUELESS};
use crate::memory::{Storage, protection, shadow};
use crate::position::Position;
use crate::report::Kind;

/// Opens the protected block that a thread has touched. If the program's host code did, that is a finding.
pub fn mend(fault: &PageFault) -> bool {
    if !protection::open(fault.address) {
        return false;
    }
    let calls = (!fault.is_in_kernel).then(|| CallStack::of_fault(fault.instruction));
    if let Some(calls) = calls.filter(|it| !it.starts_in_ferry()) {
        let (place, checker) = (Position::Host(calls), &mut *checker());
        checker.report_in_flight(fault.address, fault.is_write, &place);
        checker.report_device_access(fault.address, fault.is_write, || place);
    }
    true
}

impl Checker {
    pub(super) fn follow_exposure(&mut self, context: &Context, event: &Event<'_>) {
        let is_call = context.construct.is_none();
        match *event {
            Event::ConstructBegin(_) => self.host.busy += 1,
            Event::ConstructEnd => self.host.busy = self.host.busy.saturating_sub(1),
            Event::Submitting(_, operation) => {
                self.host.busy += usize::from(is_call);
                let touched = match *operation {
                    Operation::CopyToDevice(it) | Operation::CopyToHost(it) => [it.device; 2],
                    Operation::CopyBetween { from, to, .. } => [from, to],
                    Operation::Fill { to, .. } => [to; 2],
                    _ => return,
                };
                touched.iter().for_each(|it| _ = protection::open(it.on_host().0));
            }
            Event::Submitted(_, operation) => {
                self.host.busy = self.host.busy.saturating_sub(is_call.into());
                if let Operation::Allocate(block) = operation
                    && (block.purpose, block.kind) == (Purpose::Explicit, MemoryKind::Device)
                {
                    self.expose(block.address.on_host().0);
                }
            }
            Event::Mapping(MappingEvent::Found { item, mapping, entering: true, .. })
                if item.kind.contains(MapType::RETURN_PARAMETER) =>
            {
                self.expose_mapping(mapping.device.on_host().0);
            }
            Event::Mapping(MappingEvent::Created(mapping)) => {
                let mut items = self.host.construct(context).items.iter();
                if items.any(|it| {
                    it.kind.contains(MapType::RETURN_PARAMETER) && it.range == mapping.host
                }) {
                    self.expose_mapping(mapping.device.on_host().0);
                }
            }
            Event::AddressTaken(address) => self.expose_mapping(address.on_host().0),
            Event::Follows { later: Timeline::Host, .. } | Event::HostFunction(_) => {}
            _ => return,
        }
        if self.host.busy == 0 {
            protection::close_all();
        }
    }

    fn expose(&mut self, address: usize) {
        if Runtime::get().has_unified_memory() || !self.log.settings.checks.has(Kind::HostAccess) {
            return;
        }
        // Another rank may read a buffer through the system, where no fault can open it.
        let block = self.memory.expose(address, !is_mpi_loaded());
        if let Some(block) = block.filter(|_| hooks::has_instrumented_code()) {
            filter::add(&block.subject.extent, filter::DEVICE);
        }
    }

    fn expose_mapping(&mut self, address: usize) {
        let Some(block) = self.memory.find(address) else { return };
        if block.subject.storage != Storage::Mapped {
            return;
        }
        let extent = block.subject.extent.clone();
        if is_mpi_loaded() {
            // It may be about to send or to receive any of it.
            shadow::update(
                extent,
                |state| if state & VALUELESS != 0 { VALID } else { state & !UNREAD },
            );
        }
        self.expose(address);
    }
}
