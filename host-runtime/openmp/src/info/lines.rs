//! The lines for one event. Their wording, slips included, is what users' scripts match.

use ferry_abi::environment::ExecutionMode;
use ferry_abi::map_type::MapType;
use ferry_mapping::{CountChange, Counter, Item, Mapping, MappingEvent, Role};

use super::table::count;
use super::{InfoFlags, prefixed};
use crate::{ConstructInfo, ConstructKind, Context, Event, KernelLaunch, Operation, Transfer};

/// Whole lines, or nothing if `flags` do not ask for this event.
pub fn describe(flags: InfoFlags, context: &Context, event: &Event<'_>) -> String {
    let number = context.device.number();
    let line = match (event, context.construct) {
        (Event::ConstructBegin(items), Some(info)) if flags.contains(InfoFlags::ARGUMENTS) => {
            return prefixed(number, construct(info, items));
        }
        (Event::Submitting(_, Operation::Launch(it)), _) if flags.contains(InfoFlags::KERNELS) => {
            return format!("\"PluginInterface\" device {number} info: {}\n", launch(it));
        }
        (Event::Submitting(_, it), _) if flags.contains(InfoFlags::TRANSFERS) => transfer(it),
        (Event::Mapping(event), _) => mapping(flags, event),
        _ => None,
    };
    prefixed(number, line)
}

fn construct(info: ConstructInfo, items: &[Item]) -> impl Iterator<Item = String> {
    let nowait = if info.nowait { "_nowait" } else { "" };
    let what = match info.kind {
        ConstructKind::Target => "Entering OpenMP kernel".to_owned(),
        ConstructKind::EnterData => {
            format!("Entering OpenMP data region with being{nowait}_mapper")
        }
        ConstructKind::ExitData => format!("Exiting OpenMP data region with end{nowait}_mapper"),
        ConstructKind::Update => {
            format!("Updating data within the OpenMP data region with update{nowait}_mapper")
        }
    };
    let written = items.iter().filter(|item| item.role != Role::Component);
    let (location, count) = (info.location.brief(), written.clone().count());
    let heading = format!("{what} at {location} with {count} arguments:");
    std::iter::once(heading).chain(written.map(argument))
}

fn argument(item: &Item) -> String {
    let kinds = [
        (MapType::ATTACH | MapType::ALWAYS, "attach:always"),
        (MapType::ATTACH, "attach"),
        (MapType::TO | MapType::FROM, "tofrom"),
        (MapType::TO, "to"),
        (MapType::FROM, "from"),
        (MapType::PRIVATE, "private"),
        (MapType::LITERAL, "firstprivate"),
    ];
    let bytes = item.range.bytes();
    let otherwise = if bytes == 0 { "use_address" } else { "alloc" };
    let kind =
        kinds.iter().find(|(bits, _)| item.kind.contains(*bits)).map_or(otherwise, |it| it.1);
    let implicit = if item.kind.contains(MapType::IMPLICIT) { "(implicit)" } else { "" };
    format!("{kind}({})[{bytes}] {implicit}", item.variable.expression)
}

fn launch(launch: &KernelLaunch) -> String {
    let mode = match launch.kernel.mode() {
        mode if mode.is_empty() => "BARE",
        mode if mode.contains(ExecutionMode::NO_LOOP) => "SPMD-No-Loop",
        ExecutionMode::GENERIC => "Generic",
        ExecutionMode::SPMD => "SPMD",
        _ => "Generic-SPMD",
    };
    let [teams, threads] =
        [launch.grid.teams, launch.grid.threads].map(|[x, y, z]| format!("[{x},{y},{z}]"));
    let name = launch.kernel.name();
    format!("Launching kernel {name} with {teams} blocks and {threads} threads in {mode} mode")
}

fn transfer(operation: &Operation) -> Option<String> {
    let (route, Transfer { bytes, variable, .. }) = match operation {
        Operation::CopyToDevice(it) => {
            (format!("host to device, HstPtr={}, TgtPtr={}", it.host, it.device), it)
        }
        Operation::CopyToHost(it) => {
            (format!("device to host, TgtPtr={}, HstPtr={}", it.device, it.host), it)
        }
        _ => return None,
    };
    Some(format!("Copying data from {route}, Size={bytes}, Name={}", variable.expression))
}

fn mapping(flags: InfoFlags, event: &MappingEvent<'_>) -> Option<String> {
    Some(match *event {
        MappingEvent::Created(mapping) if flags.contains(InfoFlags::CHANGES) => {
            let Mapping { host, base, device, variable, .. } = mapping;
            let (allocation, _) = mapping.allocation()?;
            let counts = mapping.counts();
            format!(
                "Creating new map entry with HstPtrBase={base}, HstPtrBegin={}, \
                 TgtAllocBegin={allocation}, TgtPtrBegin={device}, Size={}, DynRefCount={}, \
                 HoldRefCount={}, Name={}",
                host.begin,
                host.bytes(),
                counts.dynamic,
                counts.hold,
                variable.expression
            )
        }
        MappingEvent::Removed(mapping) if flags.contains(InfoFlags::CHANGES) => {
            let Mapping { host, device, variable, .. } = mapping;
            mapping.allocation()?;
            format!(
                "Removing map entry with HstPtrBegin={}, TgtPtrBegin={device}, Size={}, Name={}",
                host.begin,
                host.bytes(),
                variable.expression
            )
        }
        MappingEvent::Found { item, mapping, counter, change, counts, entering }
            if flags.contains(InfoFlags::PRESENT) =>
        {
            let action = match (change, counts.are_zero()) {
                (CountChange::None, _) => " (update suppressed)",
                (CountChange::Incremented, _) => " (incremented)",
                (CountChange::Decremented, false) => " (decremented)",
                (CountChange::Decremented, true) => " (decremented, delayed deletion)",
                (CountChange::Reset, false) => " (reset)",
                (CountChange::Reset, true) => " (reset, delayed deletion)",
            };
            let show = |which, n| count(n) + if which == counter { action } else { "" };
            let is_implicit = entering && item.kind.contains(MapType::IMPLICIT);
            let name = entering.then(|| format!(", Name={}", item.variable.expression));
            format!(
                "Mapping exists{} with HstPtrBegin={}, TgtPtrBegin={}, Size={}, DynRefCount={}, \
                 HoldRefCount={}{}",
                if is_implicit { " (implicit)" } else { "" },
                item.range.begin,
                mapping.translate(item.range.begin),
                item.range.bytes(),
                show(Counter::Dynamic, counts.dynamic),
                show(Counter::Hold, counts.hold),
                name.unwrap_or_default()
            )
        }
        MappingEvent::Shared(item) if flags.contains(InfoFlags::CHANGES) => format!(
            "Return HstPtrBegin {} Size={} for unified shared memory",
            item.range.begin,
            item.range.bytes()
        ),
        MappingEvent::Absent(item) if flags.contains(InfoFlags::UNMAPPED) => {
            format!(
                "variable {} does not have a valid device counterpart",
                item.variable.expression
            )
        }
        _ => return None,
    })
}
