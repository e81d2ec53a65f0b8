//! A host and a device of a few cells each. Copies are held back until they are waited for.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};

use ferry_abi::map_type::MapType;
use ferry_mapping::{
    AttachedPointer, Backend, HostRange, Item, MapError, MappingEvent, Region, Table, Transfer,
    Variable,
};
use ferry_plugin::{DeviceAddr, Event, HostAddr, Timestamp};

pub const CELLS: usize = 16;
const ORIGIN: usize = 0x7000_0000_0000 - 24;

#[derive(Debug)]
pub struct Failure(pub String);

impl From<MapError> for Failure {
    fn from(error: MapError) -> Self {
        Self(error.to_string())
    }
}

impl From<ferry_plugin::Error> for Failure {
    fn from(error: ferry_plugin::Error) -> Self {
        Self(error.to_string())
    }
}

#[derive(Default)]
pub struct Memory {
    pub host: [usize; CELLS],
    /// The live allocations, each with the cells that have been written, by address.
    pub device: BTreeMap<DeviceAddr, BTreeMap<DeviceAddr, usize>>,
    pub log: Vec<String>,
    allocations: u64,
}

impl Memory {
    /// Fails on memory that is not allocated. A cell that nothing wrote holds `usize::MAX`.
    pub fn cell(&mut self, address: DeviceAddr) -> &mut usize {
        let block = self.device.get_mut(&DeviceAddr(address.0 >> 32 << 32));
        block.expect("use after free").entry(address).or_insert(usize::MAX)
    }
}

type Work = Box<dyn FnOnce(&mut Memory) + Send>;

#[derive(Clone)]
pub struct Machine {
    pub memory: Arc<Mutex<Memory>>,
    pub unified_memory: bool,
    cell_bytes: usize,
    queue: Arc<Mutex<Vec<Work>>>,
}

impl Machine {
    pub fn new(cell_bytes: usize) -> Self {
        Self { memory: Arc::default(), unified_memory: false, cell_bytes, queue: Arc::default() }
    }

    /// The same memory, through a queue of its own.
    pub fn for_thread(&self) -> Self {
        Self { queue: Arc::default(), ..self.clone() }
    }

    pub fn address(&self, cell: usize) -> HostAddr {
        HostAddr(ORIGIN + cell * self.cell_bytes)
    }

    pub fn item(&self, first: usize, cells: usize, kind: MapType) -> Item {
        const NAME: &Variable = &Variable::named("a");
        Item::new(HostRange::new(self.address(first), cells * self.cell_bytes), kind, NAME)
    }

    /// Runs one construct, whose `steps` are the calls that a runtime makes.
    pub fn run(
        &self,
        table: &Table,
        items: &[Item],
        steps: impl FnOnce(&mut Region<'_>, &mut Self) -> Result<(), Failure>,
    ) -> Result<(), Failure> {
        let (mut region, mut backend) = (Region::new(table), self.for_thread());
        region.items.extend(items);
        region.unified_memory = self.unified_memory;
        let outcome = steps(&mut region, &mut backend);
        Backend::wait(&mut backend)?;
        region.finish(&mut backend).and(outcome)
    }

    pub fn queue_work(&self, work: impl FnOnce(&mut Memory) + Send + 'static) {
        self.queue.lock().unwrap().push(Box::new(work));
    }

    fn cell_of(&self, address: HostAddr) -> usize {
        (address.0 - ORIGIN) / self.cell_bytes
    }

    fn describe(&self, range: HostRange) -> String {
        format!("a[{}:{}]", self.cell_of(range.begin), range.bytes() / self.cell_bytes)
    }

    /// Queues `copy` for each cell, with the target of the pointer that is attached there.
    fn enqueue(
        &self,
        what: &str,
        transfer: Transfer,
        attached: &[AttachedPointer],
        copy: fn(&mut Memory, usize, DeviceAddr, Option<DeviceAddr>),
    ) -> Result<(), Failure> {
        self.memory.lock().unwrap().log.push(format!("{what} {}", self.describe(transfer.host)));
        for offset in (0..transfer.host.bytes()).step_by(self.cell_bytes) {
            let host = transfer.host.begin + offset;
            let target = attached.iter().find(|it| it.host.begin == host).map(|it| it.target);
            let (cell, device) = (self.cell_of(host), transfer.device + offset);
            self.queue_work(move |memory| copy(memory, cell, device, target));
        }
        Ok(())
    }
}

pub fn enter(region: &mut Region<'_>, backend: &mut Machine) -> Result<(), Failure> {
    region.enter(backend).inspect_err(|_| region.abandon(backend).unwrap())
}

pub fn exit(region: &mut Region<'_>, backend: &mut Machine) -> Result<(), Failure> {
    region.find_items()?;
    region.exit(backend)
}

pub fn update(region: &mut Region<'_>, backend: &mut Machine) -> Result<(), Failure> {
    region.items.clone().iter().try_for_each(|item| region.update(item, backend))
}

impl Event for Machine {
    fn wait(&self) -> ferry_plugin::Result<()> {
        let memory = &mut self.memory.lock().unwrap();
        self.queue.lock().unwrap().drain(..).for_each(|copy| copy(memory));
        Ok(())
    }

    fn time(&self) -> ferry_plugin::Result<Timestamp> {
        Event::wait(self).map(|()| Timestamp::now())
    }
}

impl Backend for Machine {
    type Error = Failure;

    fn allocate(
        &mut self,
        _: usize,
        item: HostRange,
        _: &'static Variable,
    ) -> Result<DeviceAddr, Failure> {
        let mut memory = self.memory.lock().unwrap();
        memory.allocations += 1;
        let address = DeviceAddr(memory.allocations << 32);
        memory.device.insert(address, BTreeMap::new());
        memory.log.push(format!("alloc {}", self.describe(item)));
        Ok(address)
    }

    fn free(&mut self, address: DeviceAddr, _bytes: usize) -> Result<(), Failure> {
        self.memory.lock().unwrap().device.remove(&address).expect("double free");
        Ok(())
    }

    fn copy_to_device(
        &mut self,
        transfer: Transfer,
        attached: &[AttachedPointer],
    ) -> Result<(), Failure> {
        self.enqueue("to-device", transfer, attached, |memory, cell, device, target| {
            *memory.cell(device) = target.map_or(memory.host[cell], |target| target.0 as usize);
        })
    }

    fn copy_to_host(
        &mut self,
        transfer: Transfer,
        attached: &[AttachedPointer],
    ) -> Result<(), Failure> {
        self.enqueue("to-host", transfer, attached, |memory, cell, device, target| {
            if target.is_none() {
                memory.host[cell] = *memory.cell(device);
            }
        })
    }

    fn read_pointer(&self, address: HostAddr) -> HostAddr {
        HostAddr(self.memory.lock().unwrap().host[self.cell_of(address)])
    }

    fn fence(&mut self) -> Result<Option<Arc<dyn Event>>, Failure> {
        Ok(Some(Arc::new(self.clone())))
    }

    fn wait(&mut self) -> Result<(), Failure> {
        Ok(Event::wait(self)?)
    }

    fn notify<'a>(&mut self, event: impl FnOnce() -> MappingEvent<'a>) {
        let line = match event() {
            MappingEvent::Removed(mapping) => format!("unmap {}", self.describe(mapping.host)),
            MappingEvent::Attached { pointer, .. } => {
                format!("attach {}", self.describe(pointer.host))
            }
            MappingEvent::UpdateSkipped { item, .. } => {
                format!("skip {}", self.describe(item.range))
            }
            _ => return,
        };
        self.memory.lock().unwrap().log.push(line);
    }
}
