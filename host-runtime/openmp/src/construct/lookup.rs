//! Questions to a device that need the libraries' variables or kernels to be loaded first.

use std::sync::atomic::Ordering;

use ferry_core::Lease;
use ferry_plugin::{DeviceAddr, HostAddr};

use crate::{Context, Device, Event, Kernel, Result, kernel, tool};

impl Device {
    /// The device's name for `address`, if that is mapped. Tools hear that the program has it.
    #[inline]
    pub fn translate(&'static self, address: HostAddr) -> Result<Option<DeviceAddr>> {
        self.load_variables()?;
        let taken = |&it: &_| tool::notify(Context::of(self), || Event::AddressTaken(it));
        Ok(self.table().translate(address).inspect(taken))
    }

    /// Whether `address` is mapped.
    #[inline]
    pub fn is_present(&'static self, address: HostAddr) -> Result<bool> {
        self.load_variables()?;
        Ok(self.table().is_present(address))
    }

    /// The kernel that the host knows as `key`. This loads its image, as its first launch would.
    pub fn kernel(&'static self, key: HostAddr) -> Result<Kernel> {
        self.load_variables()?;
        Ok(kernel::load(key, &mut *Lease::take(self)?)?.0)
    }

    /// Makes sure that the table holds the `declare target` variables of every library.
    #[inline]
    pub(crate) fn load_variables(&'static self) -> Result<()> {
        let generation = ferry_core::generation();
        if self.loaded_generation.load(Ordering::Acquire) == generation {
            return Ok(());
        }
        self.load_libraries(generation)
    }

    #[cold]
    fn load_libraries(&'static self, generation: u64) -> Result<()> {
        for library in ferry_core::libraries() {
            // A library built for other devices only is no obstacle until its kernel is launched.
            if library.has_variables() && library.runs_on(self) {
                library.load(&mut *Lease::take(self)?)?;
            }
        }
        self.loaded_generation.store(generation, Ordering::Release);
        Ok(())
    }
}
