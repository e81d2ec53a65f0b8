//! Puts what was observed in the program's own terms: the variable, the lines and the fix.

mod accesses;
mod blocks;
mod calls;
mod directives;
mod host;
mod names;
mod operations;
mod pointers;
mod races;
mod updates;

use std::ops::Range;

use ferry_runtime::StreamApi;
use ferry_runtime::mapping::{SourceLocation, Variable};

use crate::memory::{Storage, Subject};
use crate::position::{KernelName, Position};
use crate::report::{Entry, Finding, Kind, Location, Related, Span};
pub use accesses::{access, divergence};
pub use calls::{Direction, bad_copy, double_free, invalid_free, leak, misuse};
pub use directives::{
    LiveMapping, clobbered_by_stale, clobbered_by_unset, excuse_evolving_input, last_writer,
    lost_result, skipped_update, still_mapped,
};
pub use host::{failure, host_access, host_race, lost_scalar, past_host_memory, stale_host_read};
pub use names::variable_named;
pub use operations::{Party, unfinished_work, unordered_operations};
pub use races::{lock_in_lock_step, race};

impl Entry {
    fn new(kind: Kind, location: Location) -> Self {
        let finding = Finding {
            kind,
            variable: None,
            expression: None,
            language: None,
            location,
            message: String::new(),
            label: String::new(),
            related: Vec::new(),
            help: String::new(),
            bytes: None,
            elements: None,
            kernel: None,
            team: None,
            thread: None,
            count: 0,
            callers: Vec::new(),
            command: Vec::new(),
            rank: None,
            processes: Vec::new(),
            in_baseline: false,
        };
        Self { finding, is_note: false, cause: String::new(), is_withdrawn: false, shape: None }
    }

    fn speak(&mut self, api: Option<StreamApi>) {
        self.finding.language =
            self.finding.language.take().or(api.map(|it| it.prefix().to_owned()));
    }

    /// The name of a function such as `Memcpy`, if it is in the words of CUDA or HIP.
    fn api_function(&self, name: &str) -> Option<String> {
        Some(format!("`{}{name}`", self.finding.language.as_ref()?))
    }

    /// The first words for OpenMP, and the second for CUDA and HIP.
    fn choose<T>(&self, openmp: T, cuda: T) -> T {
        if self.finding.language.is_some() { cuda } else { openmp }
    }

    fn team(&self) -> &'static str {
        self.choose("team", "block")
    }

    fn name_after(&mut self, variable: &Variable) {
        if variable.is_known() {
            self.finding.variable = Some(names::bare(variable.expression));
            self.finding.expression =
                Some(variable.expression.to_owned()).filter(|it| !it.starts_with('_'));
            self.cause = variable.expression.to_owned();
        }
    }

    /// The linker knows the block `/name/` as `name_`.
    fn name_common_block(&mut self, symbol: &str) {
        if let Some(name) = symbol.strip_suffix('_').filter(|it| !it.starts_with('_')) {
            (self.finding.variable, self.finding.expression) = (Some(format!("/{name}/")), None);
        }
    }

    /// Says that it is about `subject`, and returns the words for that.
    fn about(&mut self, subject: &Subject) -> String {
        self.name_after(subject.variable);
        self.speak(subject.api);
        self.shape.clone_from(&subject.shape);
        if subject.storage == Storage::Global && self.finding.location.is_fortran() {
            self.name_common_block(subject.variable.expression);
        }
        let created = subject.created.locate();
        if subject.storage == Storage::Explicit
            && subject.api.is_none()
            && let Some(outer) = names::outside_wrappers(&created, &subject.created.callers())
        {
            (self.finding.variable, self.finding.expression) = (Some(outer), None);
        }
        // The runtime is told no name for these, but the source has one.
        if self.finding.variable.is_none()
            && !matches!(subject.storage, Storage::Mapped | Storage::Private)
        {
            let is_assigned = subject.storage != Storage::Local && subject.api.is_none();
            let assigned = is_assigned.then(|| names::assigned_at(&created)).flatten();
            let is_access = self.finding.kernel.is_some() && self.finding.kind != Kind::DoubleFree;
            self.finding.variable = assigned
                .or_else(|| names::accessed_at(&self.finding.location).filter(|_| is_access));
        }
        let bytes = subject.extent.len();
        let name = self.finding.variable.as_ref();
        self.cause +=
            &format!(" {name:?} {created} {:?}", name.is_none().then_some(subject.ordinal));
        match (name, subject.storage) {
            (Some(name), _) => format!("`{name}`"),
            (None, Storage::Mapped | Storage::Global) => {
                format!("a mapped variable of {bytes} bytes")
            }
            (None, Storage::Explicit) if subject.api.is_some() => {
                format!("an allocation of {bytes} bytes")
            }
            (None, Storage::Explicit) => {
                format!("a block of {bytes} bytes from `omp_target_alloc`")
            }
            (None, Storage::Private) => format!("a `firstprivate` variable of {bytes} bytes"),
            (None, Storage::Scratch) => "a buffer of the runtime's".to_owned(),
            (None, Storage::Heap) => format!("a block of {bytes} bytes from the device's heap"),
            (None, Storage::Local) => format!("a local variable of {bytes} bytes"),
            (None, Storage::Shared) => format!("a shared variable of {bytes} bytes"),
            (None, Storage::Unmapped) => "a `static` variable or host memory".to_owned(),
            (None, Storage::DynamicShared) => "dynamic shared memory".to_owned(),
        }
    }

    /// Says that it concerns `offsets` of the variable, and returns the words for those.
    fn at_offsets(&mut self, offsets: &Range<i64>, stride: u32) -> String {
        self.finding.bytes = Some(Span { start: offsets.start, end: offsets.end });
        let stride = self.shape.as_ref().map_or(stride, |it| it.element_bytes as u32);
        self.finding.elements = elements(offsets, stride);
        self.describe(offsets, stride)
    }

    fn describe(&self, offsets: &Range<i64>, stride: u32) -> String {
        let list = |noun: &str, first: i64, last: i64| match first == last {
            true => format!("{noun} {first}"),
            false => format!("{noun}s {first} to {last}"),
        };
        let (bytes, first) = (
            list("byte", offsets.start, offsets.end - 1),
            i64::from(self.finding.location.is_fortran()),
        );
        let name = self.finding.variable.as_deref().unwrap_or_default();
        let element = |offset| Some(format!("{name}{}", self.shape.as_ref()?.subscripts(offset)?));
        if let Some((first, last)) = element(offsets.start).zip(element(offsets.end - 1)) {
            let to = if first == last { String::new() } else { format!(" to {last}") };
            return format!("{first}{to} ({bytes})");
        }
        match elements(offsets, stride) {
            Some(Span { start, end }) => {
                format!("{} ({bytes})", list("element", start + first, end - 1 + first))
            }
            None => bytes,
        }
    }

    /// The variable as a clause would name it.
    fn clause_item(&self) -> String {
        let Finding { expression, variable, .. } = &self.finding;
        expression.clone().or(variable.clone()).unwrap_or("...".to_owned())
    }

    fn in_kernel(&mut self, kernel: &KernelName, team: u64, thread: u32) {
        self.speak(kernel.api);
        let finding = &mut self.finding;
        (finding.kernel, finding.team, finding.thread) =
            (Some(kernel.symbol.clone()), Some(team), Some(kernel.label(thread)));
        finding.callers = kernel.position().callers();
    }

    fn relate(&mut self, place: &Position, label: impl Into<String>) {
        self.relate_location(place.locate(), label, place.callers());
    }

    fn relate_location(
        &mut self,
        location: Location,
        label: impl Into<String>,
        callers: Vec<Location>,
    ) {
        let is_shown = self.finding.related.iter().any(|it| it.location == location);
        if location.line.is_some() && !is_shown {
            self.finding.related.push(Related { location, label: label.into(), callers });
        }
    }

    fn relate_directive(
        &mut self,
        directive: Option<&'static SourceLocation>,
        label: impl Into<String>,
    ) {
        self.relate(&directive.map_or(Position::Unknown, Position::directive), label);
    }

    fn says(
        mut self,
        message: impl Into<String>,
        label: impl Into<String>,
        help: impl Into<String>,
    ) -> Self {
        let finding = &mut self.finding;
        (finding.message, finding.label, finding.help) =
            (message.into(), label.into(), help.into());
        self
    }

    /// Sets it apart from the same trouble with the same variable at another directive or call.
    fn caused_by(&mut self, place: &Position) {
        let Location { line, .. } = self.finding.location;
        self.finding.callers = place.callers();
        self.cause +=
            &format!(" {} {:?}", self.finding.location, line.is_none().then(|| place.identity()));
    }
}

fn elements(offsets: &Range<i64>, stride: u32) -> Option<Span> {
    let stride = i64::from(stride);
    (stride > 1).then(|| Span {
        start: offsets.start.div_euclid(stride),
        end: (offsets.end - 1).div_euclid(stride) + 1,
    })
}

/// The first of `places` that has a line of the program's own, or else the kernel's directive.
fn locate_in(kernel: &KernelName, places: &[Position]) -> Location {
    let directive = kernel.position();
    let located = places.iter().chain([&directive]).map(Position::locate);
    located.filter(|it| it.line.is_some()).min_by_key(Location::is_in_library).unwrap_or_else(
        || {
            // Even without `-g`, a kernel is named after its function and line.
            let (function, line) = ferry_symbols::origin_of_kernel(&kernel.symbol).unzip();
            let function = function.or(kernel.api.map(|_| ferry_symbols::demangle(&kernel.symbol)));
            Location { function, line, ..Location::default() }
        },
    )
}
