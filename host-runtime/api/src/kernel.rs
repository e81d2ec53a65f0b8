//! Launches that are checked against the kernel's signature.

use std::ffi::CString;
use std::marker::PhantomData;

use ferry_runtime::abi::map_type::MapType;
use ferry_runtime::abi::signature::{ELEMENT_NAMES, INPUT, OUTPUT, SIGNATURE_SUFFIX};
use ferry_runtime::mapping::{HostRange, Item, Variable};
use ferry_runtime::plugin::HostAddr;
use ferry_runtime::{ConstructKind, GridRequest, LaunchRequest};

use crate::arguments::Passed;
use crate::{Arguments, Device, Error, Grid, KernelLimits, Program, Result, labels};

/// A kernel of a [`Program`], ready to run on one device.
pub struct Kernel<'p> {
    device: Device,
    key: HostAddr,
    loaded: ferry_runtime::Kernel,
    signature: Vec<u8>,
    program: PhantomData<&'p Program>,
}

impl Program {
    /// The kernel called `name`, on `device`. The first call for a device compiles the image.
    pub fn kernel(&self, device: Device, name: &str) -> Result<Kernel<'_>> {
        let no_symbol = |_| Error::Request(format!("there is no kernel {name:?}"));
        Kernel::new(device, self.library().kernel_key(CString::new(name).map_err(no_symbol)?))
    }
}

impl Kernel<'_> {
    fn new(device: Device, key: HostAddr) -> Result<Self> {
        let loaded = device.0.kernel(key)?;
        let symbol =
            CString::new(format!("{}{SIGNATURE_SUFFIX}", loaded.name())).unwrap_or_default();
        let mut signature = loaded.image().read_constant(&symbol)?.ok_or_else(|| {
            Error::Request(format!(
                "kernel {} has no signature, so its arguments cannot be checked\n\
                 help: declare it with the `kernel` macro of ferry-device",
                loaded.name()
            ))
        })?;
        signature.pop();
        Ok(Self { device, key, loaded, signature, program: PhantomData })
    }

    /// The grids that it can run on.
    pub fn limits(&self) -> &KernelLimits {
        self.loaded.limits()
    }

    /// Runs it on exactly `grid`, and waits for it. A panic or fault in the kernel is the error.
    #[track_caller]
    pub fn launch(&self, grid: Grid, arguments: impl Arguments) -> Result<()> {
        let passed = arguments.pass_all();
        self.check(&passed)?;
        // No teams have no work to do, as for an empty slice.
        if grid.teams.contains(&0) || grid.threads.contains(&0) {
            return Ok(());
        }
        let mut launch = labels::construct(self.device.0, ConstructKind::Target, labels::caller())?;
        launch.items().extend(passed.iter().flat_map(items));
        let grid =
            GridRequest { teams: grid.teams, threads: grid.threads, trip_count: 0, exact: true };
        // SAFETY: the arguments suit the signature, which whoever loaded the program vouched for.
        // Their guards keep them mapped, so nothing is copied.
        unsafe {
            launch.launch(&LaunchRequest { key: self.key, grid, ..LaunchRequest::default() })?
        };
        launch.finish()
    }

    fn check(&self, passed: &[Passed]) -> Result<()> {
        let (name, given) = (self.loaded.name(), passed.iter().map(|argument| argument.code));
        if !given.clone().eq(self.signature.iter().copied()) {
            let (wanted, given) = (describe(self.signature.iter().copied()), describe(given));
            return Err(Error::Request(format!(
                "kernel {name} takes ({wanted}), but was given ({given})"
            )));
        }
        match passed.iter().flat_map(|argument| argument.slice).find(|(on, _)| *on != self.device) {
            None => Ok(()),
            Some((other, item)) => Err(Error::Request(format!(
                "kernel {name} runs on {}, but {} is mapped on {other}",
                self.device,
                item.variable.quoted()
            ))),
        }
    }
}

/// A slice's address, then its length or the number.
fn items(argument: &Passed) -> impl Iterator<Item = Item> {
    let value = |word: u64| {
        let kind = MapType::KERNEL_PARAMETER | MapType::LITERAL;
        Item::new(
            HostRange::new(HostAddr(word as usize), size_of::<u64>()),
            kind,
            Variable::UNKNOWN,
        )
    };
    let address = argument.slice.map(|(_, item)| match item.range.is_empty() {
        // Even an empty slice needs an aligned address that is not null.
        true => value(item.base.0 as u64),
        false => {
            Item { kind: MapType::KERNEL_PARAMETER | MapType::PRESENT | MapType::CLOSE, ..item }
        }
    });
    address.into_iter().chain([value(argument.word)])
}

fn describe(codes: impl Iterator<Item = u8>) -> String {
    let name = |code: u8| {
        let index = usize::from(code & !(INPUT | OUTPUT)).wrapping_sub(1);
        let element = ELEMENT_NAMES.get(index).unwrap_or(&"?");
        match code & (INPUT | OUTPUT) {
            INPUT => format!("&[{element}]"),
            OUTPUT => format!("&mut [{element}]"),
            _ => (*element).to_owned(),
        }
    };
    codes.map(name).collect::<Vec<_>>().join(", ")
}
