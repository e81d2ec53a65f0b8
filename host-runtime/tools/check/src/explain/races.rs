//! Races within one launch, and code that counts on how a warp runs.

use std::cmp::Reverse;

use ferry_plugin_vgpu::events::SiteKind;

use super::updates::{Update, update_of};
use super::{locate_in, names};
use crate::memory::Storage;
use crate::observations::{Hazard, Launch, Observations, Race};
use crate::position::{KernelName, Position};
use crate::race::{Rank, Record};
use crate::report::{Entry, Kind, Location, Related};

fn verb(access: Record) -> &'static str {
    match (access.writes(), access.rank() == Rank::Plain) {
        (true, true) => "writes",
        (false, true) => "reads",
        (true, false) => "atomically writes",
        (false, false) => "atomically reads",
    }
}

/// One of the two accesses of a race.
struct Side {
    access: Record,
    location: Location,
    /// Its team and thread, unless it stands for several.
    who: Option<(u64, u32)>,
}

/// One race. The side that a report points at comes first: a write, and of two the later in the source.
struct Located<'a> {
    race: &'a Race,
    sides: [Side; 2],
    is_between_tasks: bool,
}

impl<'a> Located<'a> {
    fn new(race: &'a Race, launch: &Launch, observations: &Observations) -> Self {
        let (later, earlier) = (race.later, race.earlier);
        let own = (race.team, later.thread());
        let first = observations
            .teams
            .iter()
            .find_map(|it| it.team_at(earlier.time()))
            .map(|team| (team, earlier.thread()));
        // The first of several readers may be the very thread that now writes, or one that it is ordered after.
        let is_between_tasks =
            first == Some(own) && !earlier.has(Record::MANY_THREADS | Record::MANY_TEAMS);
        let who =
            first.filter(|&it| it != own && (it.0 != own.0 || !earlier.has(Record::MANY_TEAMS)));
        let mut sides = [
            Side {
                access: later,
                location: Position::Kernel(race.backtrace.clone()).locate(),
                who: Some(own),
            },
            Side { access: earlier, location: launch.position_of(earlier).locate(), who },
        ];
        sides.sort_by_key(|it| {
            Reverse((it.location.line.is_some(), it.access.writes(), it.location.line))
        });
        Self { race, sides, is_between_tasks }
    }

    fn writes(&self) -> impl Iterator<Item = &Location> {
        self.sides.iter().filter(|it| it.access.writes()).map(|it| &it.location)
    }

    fn deed(&self, side: &Side, kernel: &KernelName, part: &str) -> String {
        let noun = if kernel.api.is_some() { "block" } else { "team" };
        let who = match side.who {
            Some(_) if self.is_between_tasks => "a task".to_owned(),
            Some((team, thread)) => format!("thread {} of {noun} {team}", kernel.label(thread)),
            None if self.is_between_tasks => "another task".to_owned(),
            None if side.access.has(Record::MANY_TEAMS) => format!("another {noun}"),
            None => "another thread".to_owned(),
        };
        format!("{who} {} {part}", verb(side.access))
    }
}

/// The races of one variable in one launch. `None` if they are harmless, and the compiler's doing.
pub fn race(group: &[&Race], launch: &Launch, observations: &Observations) -> Option<Entry> {
    let mut all = Vec::from_iter(group.iter().map(|it| Located::new(it, launch, observations)));
    // The pair that says most comes first, whichever core saw it.
    all.sort_by_key(|Located { race, sides, .. }| {
        let lines = sides.each_ref().map(|it| it.location.line.unwrap_or(u32::MAX));
        (race.is_same_value, lines, sides[1].access.writes(), race.team)
    });
    let (first, kernel) = (&all[0], &*launch.kernel);
    let (race, [main, other]) = (first.race, &first.sides);
    let location = Some(main.location.clone()).filter(|it| it.line.is_some());
    let mut entry = Entry::new(Kind::DataRace, location.unwrap_or_else(|| locate_in(kernel, &[])));
    let (team, thread) = main.who.unwrap_or((race.team, race.later.thread()));
    entry.in_kernel(kernel, team, thread);
    let name = entry.about(&race.subject);
    entry.is_note = race.is_same_value;
    // Where every thread runs the sequential code of a team, each sets up the team's variables.
    let at = &entry.finding.location;
    let line =
        at.line.and_then(|line| names::source_line(at, line)).unwrap_or_default().to_lowercase();
    let is_directive = ["!$omp", "#pragma"].iter().any(|it| line.trim_start().starts_with(it));
    if entry.is_note
        && race.subject.storage == Storage::Shared
        && (is_directive || main.location.line.is_none())
    {
        return None;
    }

    let bytes = group.iter().filter(|it| it.subject.extent == race.subject.extent);
    let bytes = bytes.fold(race.bytes.clone(), |all, it| {
        all.start.min(it.bytes.start)..all.end.max(it.bytes.end)
    });
    let stride = group.iter().map(|it| it.stride).max().unwrap_or(0);
    let is_whole = race.first_bytes == race.subject.extent;
    let element = if stride == 0 { race.first_bytes.len() as u32 } else { stride };
    let element = if !is_whole && race.subject.extent.len().is_multiple_of(element as usize) {
        element
    } else {
        0
    };
    entry.at_offsets(&race.subject.offsets(&bytes), element);
    let part = if is_whole {
        "it".to_owned()
    } else {
        entry.describe(&race.subject.offsets(&race.first_bytes), element)
    };

    let (mut label, its_label) = (first.deed(main, kernel, &part), first.deed(other, kernel, "it"));
    match other.location.line.is_some() && !other.location.has_place_of(&main.location) {
        true => entry.finding.related.push(Related {
            location: other.location.clone(),
            label: its_label,
            callers: Vec::new(),
        }),
        false => label += &format!(", and {its_label}"),
    }

    // Kokkos joins the results of blocks with no fence after its counter, and only its authors can add one.
    let is_kokkos = |side: &Side| {
        let path = side.location.path.as_deref().unwrap_or_default();
        ["/Kokkos_Cuda_", "/Kokkos_HIP_"].iter().any(|it| path.contains(it))
    };
    if !entry.is_note && all.iter().all(|it| it.sides.iter().all(is_kokkos)) {
        entry.is_note = true;
        let message = format!("Kokkos's own code does not order its accesses of {name}");
        return Some(entry.says(message, label, "no code of the program takes part"));
    }

    let is_volatile = |access| {
        launch
            .site_of(access)
            .is_some_and(|it| matches!(it.kind, SiteKind::Access(it) if it.is_volatile))
    };
    let in_one_warp = |it: &&Race| {
        !it.is_between_teams
            && it.later.thread() / it.warp_size == it.earlier.thread() / it.warp_size
    };
    if !entry.is_note
        && group
            .iter()
            .all(|it| in_one_warp(it) && is_volatile(it.later) && is_volatile(it.earlier))
    {
        entry.finding.kind = Kind::HardwareHazard;
        let barrier = entry.choose("a barrier", "`__syncwarp()` or `__syncthreads()`");
        let help = format!(
            "lanes may drift apart on NVIDIA GPUs, and `volatile` orders nothing; add {barrier} between the steps"
        );
        return Some(entry.says(
            format!("the lanes of a warp count on lock step for {name}"),
            label,
            help,
        ));
    }
    let who = match (main.who, other.who) {
        _ if first.is_between_tasks => "tasks",
        (Some((one, _)), Some((another, _))) if one != another => entry.choose("teams", "blocks"),
        _ => "threads",
    };
    let help = match entry.is_note {
        true if kernel.api.is_some() => "that is harmless on today's GPUs; to make it valid, let one thread store it, or use `atomicExch`".to_owned(),
        true => format!(
            "that is harmless on today's GPUs; to make it valid, use `atomic write` or a `reduction`, or `private({})` for a temporary",
            bare_name(&entry)
        ),
        false if who == "tasks" => {
            format!("order the tasks with `depend(inout: {})` or `taskwait`", bare_name(&entry))
        }
        false => {
            help(&all, &bare_name(&entry), stride != 0 && bytes.len() > stride as usize, launch)
        }
    };
    let message = match entry.is_note {
        true => format!("several {who} store the same value in {name}"),
        false => format!("{who} race on {name}: nothing orders their accesses"),
    };
    Some(entry.says(message, label, help))
}

fn bare_name(entry: &Entry) -> String {
    entry.finding.variable.clone().unwrap_or("...".to_owned())
}

/// The fix that fits the shape of the races. They are `spread` over several elements, by a varying subscript.
fn help(all: &[Located<'_>], name: &str, is_spread: bool, launch: &Launch) -> String {
    let races = || all.iter().map(|it| it.race);
    let (first, is_between_teams) = (all[0].race, races().any(|it| it.is_between_teams));
    let atomics = [first.later, first.earlier].map(|it| it.rank() != Rank::Plain);
    let both_write = races().any(|it| it.later.writes() && it.earlier.writes());
    let update_at = |location: &Location| {
        let line = |offset: u32| names::source_line(location, location.line?.checked_sub(offset)?);
        update_of(
            name,
            &line(0)?,
            &line(1)
                .filter(|it| it.trim_start().to_lowercase().starts_with("if"))
                .unwrap_or_default(),
        )
    };
    let update = all.iter().flat_map(Located::writes).find_map(update_at).filter(|_| both_write);
    let is_teams_own =
        matches!(first.subject.storage, Storage::Shared | Storage::DynamicShared | Storage::Local);
    let is_one_statement =
        all.iter().all(|it| it.sides[0].location.has_line_of(&it.sides[1].location));
    if launch.kernel.api.is_some() {
        let may_have_flag = races().any(|it| it.has_polled) && !is_one_statement && !is_teams_own;
        let is_flagged = first.holds_lock || may_have_flag;
        return match update {
            _ if atomics == [true; 2] => "an atomic with the scope of a block does not exclude other blocks; use the one without `_block`",
            _ if is_flagged => "if an atomic flag or lock is meant to order these, put a `__threadfence()` before each release and after each acquire, and give all of them the device's scope between blocks",
            _ if atomics.contains(&true) => "make both accesses atomic, or order them with `__syncthreads()` or a second kernel",
            Some(_) => "make the update atomic, as with `atomicAdd`, or reduce within each block first",
            None if is_between_teams => "no barrier joins blocks; give each thread its own element, write to a second array, or split the work into two kernels",
            None if both_write && is_one_statement => "several threads write one element; give each its own, or let only one write",
            None => "add `__syncthreads()` between the two accesses",
        }
        .to_owned();
    }
    let locked = "`critical` and locks order only the threads of one team, and any iteration may run in another; ";
    let locked =
        if first.holds_lock && (is_between_teams || launch.is_short_loop) { locked } else { "" };
    let advice = match update {
        _ if atomics == [true; 2] => "an atomic with the scope of a team does not exclude other teams; give it the device's scope".to_owned(),
        _ if atomics.contains(&true) && !is_between_teams => "make both accesses `atomic`, or put a barrier between them".to_owned(),
        _ if atomics.contains(&true) => "make both accesses `atomic`, or move one of them to another kernel".to_owned(),
        Some(Update { operator, has_subscript: false }) => {
            format!("add `reduction({operator}:{name})` to the directive, or make the update `atomic`")
        }
        Some(Update { operator, .. }) => {
            format!("make the update `atomic`, or add a `reduction({operator}:...)` over that section of `{name}`")
        }
        None if races().any(|it| it.has_polled) && !is_one_statement => {
            "if an atomic flag is meant to order these, write it with `release` and read it with `acquire`, or add a \
             `flush` on both sides, with the device's scope between teams".to_owned()
        }
        None if both_write && !is_spread => {
            format!("if it is a temporary, add `private({name})` or declare it inside the loop; for the last iteration's value, add `lastprivate({name})`")
        }
        None if both_write => {
            format!("several threads write one element; if `{name}` is a temporary add `private({name})`, and otherwise give each its own element or use `atomic`")
        }
        None if is_between_teams || is_one_statement && !is_teams_own => {
            "iterations depend on each other, so this loop cannot run in parallel; write to a second array, or split the \
             work into two kernels, as no barrier joins teams".to_owned()
        }
        None if is_teams_own => "add a barrier between the two accesses, or remove a `nowait`".to_owned(),
        None => "add a barrier between the two accesses, or remove a `nowait`; if they are in one loop, its iterations depend on each other".to_owned(),
    };
    format!("{locked}{advice}")
}

pub fn lock_in_lock_step(hazard: &Hazard, kernel: &KernelName) -> Entry {
    let mut entry = Entry::new(
        Kind::HardwareHazard,
        locate_in(kernel, &[Position::Kernel(hazard.backtrace.clone())]),
    );
    let [thread, other] = hazard.threads;
    entry.in_kernel(kernel, hazard.team, thread);
    entry.cause = entry.finding.location.to_string();
    let help = entry.choose(
        "use `critical` or `atomic`, or poll with `omp_test_lock` and do the work inside that loop",
        "do the work and release the lock inside the loop that tries to take it",
    );
    entry.says(
        "lanes of one wave wait for one lock, which hangs an AMD GPU",
        format!(
            "threads {other} and {thread} take it here, and neither can go on without the other"
        ),
        help,
    )
}
