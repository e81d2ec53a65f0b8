//! Replays one process's evidence, and tallies for each clause what its work achieved.

mod blocks;
mod copies;
mod site;

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::event::{Host, OnDevice, given};
use crate::rows::Rows;
use crate::{Arguments, Event};
use blocks::Block;
use copies::Contents;
pub use site::{Construct, Site, SiteId, group_of};

/// Takes the events of all sites past [`MOST_SITES`], and draws no advice.
const OVERFLOW: SiteId = 0;
const MOST_SITES: usize = 1 << 14;
/// Host ranges that are remembered for each device. Then all are forgotten, which only loses advice.
const MOST_RANGES: usize = 1 << 16;

#[derive(Default)]
pub struct History {
    sites: Rows<Site>,
    devices: FxHashMap<u32, Device>,
    /// For each track, the new sites without a place that the next kernel will give one.
    awaiting_kernel: FxHashMap<u64, Vec<SiteId>>,
}

#[derive(Default)]
struct Device {
    /// Whether vendor libraries can use its memory, unseen.
    has_libraries: bool,
    kernels: u64,
    /// In microseconds.
    last_kernel_end: f64,
    blocks: BTreeMap<OnDevice, Block>,
    blocks_made: u64,
    /// What each host range held when it was last copied. No two overlap.
    contents: BTreeMap<Host, Contents>,
    /// The sites that have allocated for each host range, the latest last.
    mapped_by: FxHashMap<(Host, u64), Vec<SiteId>>,
    /// How many explicit blocks of each size have been freed and not replaced.
    freed_sizes: FxHashMap<u64, u64>,
}

impl History {
    pub fn add(&mut self, event: &Event<'_>) {
        let about = &event.arguments;
        let is_allocation = event.category == "evidence" && event.name == "allocate";
        let site =
            if is_allocation || about.sample.is_some() { self.site(event) } else { OVERFLOW };
        if let Some(source) = about.source {
            self.devices.entry(about.source_device).or_default().read_by_copy(source);
        }
        let (device, sites) = (self.devices.entry(about.device).or_default(), &mut self.sites.rows);
        match (event.category, &*event.name) {
            ("kernel", _) => {
                device.kernel(event);
                for site in self.awaiting_kernel.remove(&event.track).unwrap_or_default() {
                    sites[site].place = event.place_of_kernel();
                }
            }
            ("copy", _) => device.copy(sites, site, event),
            ("evidence", "allocate") => device.allocate(sites, site, about),
            ("evidence", "declare") => device.declare(about),
            ("evidence", "free") => device.free(sites, about),
            ("evidence", "attach") => device.attach(about.address),
            ("evidence", "lend") => device.lend(about.address),
            ("evidence", "read back") => device.read_back(about),
            ("runtime", "device started") => {
                device.has_libraries = !["host", "vgpu"].contains(&about.plugin);
            }
            _ => {}
        }
    }

    /// The sites. What was still unused counts as unused only if the program was done with it.
    pub fn finish(self, ended_in_order: bool) -> Vec<Site> {
        let mut sites = self.sites.rows;
        for device in self.devices.into_values().filter(|_| ended_in_order) {
            device.blocks.values().for_each(|block| block.conclude(&mut sites, device.kernels));
        }
        if let Some(overflow) = sites.first_mut() {
            *overflow = Site::default();
        }
        sites
    }

    fn site(&mut self, event: &Event<'_>) -> SiteId {
        if self.sites.rows.is_empty() {
            self.sites.rows.push(Site::default());
        }
        let about = &event.arguments;
        let construct = construct(about);
        let stand_in = match about.host {
            _ if !about.variable.is_empty() => 0,
            Host(0) => about.bytes,
            Host(address) => address,
        };
        let numbers = [about.line.into(), about.device.into(), stand_in];
        // The end of `target data` is the same clause as its beginning.
        let is_update = if construct == Construct::Update { "update" } else { "" };
        let new = |link| {
            if construct == Construct::Target && about.line == 0 && link < MOST_SITES {
                self.awaiting_kernel.entry(event.track).or_default().push(link);
            }
            let (place, expression) = (about.place(), given(&about.variable));
            (link < MOST_SITES).then(|| Site {
                place,
                expression,
                construct,
                link,
                ..Site::default()
            })
        };
        let texts = [&about.file, &*about.variable, &about.declared, is_update, about.purpose];
        let site = self.sites.find(&texts, &numbers, new).unwrap_or(OVERFLOW);
        self.sites.rows[site].bytes = self.sites.rows[site].bytes.max(about.bytes);
        site
    }
}

fn construct(about: &Arguments<'_>) -> Construct {
    match about.construct {
        "target" => Construct::Target,
        "enter data" => Construct::EnterData,
        "exit data" => Construct::ExitData,
        "update" => Construct::Update,
        _ => Construct::Routine,
    }
}

/// Notes that `site` is the latest to visit something. Returns the visitor before it, and whether
/// `site` had been there.
fn visit(visitors: &mut Vec<SiteId>, site: SiteId) -> (Option<SiteId>, bool) {
    const MOST_VISITORS: usize = 64;
    let (latest, position) = (visitors.last().copied(), visitors.iter().position(|&it| it == site));
    if let Some(stale) = position.or((visitors.len() >= MOST_VISITORS).then_some(0)) {
        visitors.remove(stale);
    }
    visitors.push(site);
    (latest, position.is_some())
}
