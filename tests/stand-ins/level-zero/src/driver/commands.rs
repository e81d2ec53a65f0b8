//! Immediate command lists, and the events that order their commands.

use std::collections::BTreeSet;
use std::ptr;

use ferry_plugin::Error;
use ferry_stand_in::{Node, TIMEOUT, Work, require};

use super::devices::{COMPUTE_GROUP, ticks};
use super::*;

#[derive(Clone, Copy)]
pub struct CommandList {
    pub context: usize,
    pub gpu: usize,
}

pub struct EventPool {
    /// Where its events may be used.
    place: (usize, usize),
    size: u32,
    taken: BTreeSet<u32>,
}

pub struct Event {
    pool: usize,
    index: u32,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Reset,
    Pending { command: Node, queries: u32 },
    Signalled,
}

/// A command that has yet to run.
pub struct Command {
    list: usize,
    watches: Vec<usize>,
    completion: usize,
}

/// The last arguments of every function that appends a command.
pub struct Order(pub usize, pub u32, pub List<usize>);

impl Driver {
    pub fn append(
        &mut self,
        list: usize,
        Order(completion, count, after): Order,
        work: Work,
    ) -> Outcome {
        let (CommandList { context, gpu }, watches) =
            (*self.lists.get(list)?, after.get(count as usize)?);
        for &event in watches.iter().chain([&completion]) {
            let pool = self.pools.get(self.events.get(event)?.pool)?;
            require!(pool.place == (context, gpu), "an event is for another context or device");
        }
        let mut after = Vec::new();
        for &event in &watches {
            match self.events.get(event)?.state {
                State::Pending { command, .. } => after.push(command),
                state => require!(state == State::Signalled, "it would wait for ever"),
            }
        }
        let event = self.events.get(completion)?;
        require!(event.state == State::Reset, "its event has not been reset");
        let command = self.work.add(after, work, Command { list, watches, completion });
        event.state = State::Pending { command, queries: 0 };
        Ok(())
    }

    fn run(&mut self, goal: Node) -> Outcome {
        while let Some((work, command)) = self.work.next_for(goal) {
            match work.run() {
                Ok(()) => self.events.get(command.completion)?.state = State::Signalled,
                Err(Error::Fault(_)) => {
                    self.lost = true;
                    return Err(ZE_RESULT_ERROR_DEVICE_LOST.into());
                }
                Err(other) => return Err(other.into()),
            }
        }
        Ok(())
    }

    fn check_unused(&self, event: usize) -> Outcome {
        let uses = |it: &Command| it.completion == event || it.watches.contains(&event);
        require!(!self.work.notes().any(|(_, it)| uses(it)), "a command has yet to use the event");
        Ok(())
    }
}

entry_points! {
    fn zeCommandListCreateImmediate(
        driver, context: usize, device: usize, description: &ze_command_queue_desc_t, out: Out<usize>,
    ) {
        require_tag!(description, ZE_STRUCTURE_TYPE_COMMAND_QUEUE_DESC);
        require!((description.ordinal, description.index) == (COMPUTE_GROUP, 0), "it runs no kernels");
        require!(description.mode == ZE_COMMAND_QUEUE_MODE_ASYNCHRONOUS, "it would block");
        driver.contexts.get(context)?;
        out.set(driver.lists.insert(CommandList { context, gpu: driver.gpu(device)? }))
    }

    fn zeCommandListDestroy(driver, list: usize) {
        require!(driver.work.notes().all(|(_, it)| it.list != list), "a command of it has not run");
        Ok(driver.lists.remove(list).map(drop)?)
    }

    fn zeEventPoolCreate(
        driver, context: usize, description: &ze_event_pool_desc_t, count: u32, devices: List<usize>,
        out: Out<usize>,
    ) {
        require_tag!(description, ZE_STRUCTURE_TYPE_EVENT_POOL_DESC);
        require!(description.flags == ZE_EVENT_POOL_FLAG_HOST_VISIBLE, "the host could not wait");
        require!(count == 1, "only pools for one device are modelled");
        driver.contexts.get(context)?;
        let place = (context, driver.gpu(devices.get(1)?[0])?);
        out.set(driver.pools.insert(EventPool { place, size: description.count, taken: BTreeSet::new() }))
    }

    // An event that is still in it stays, and counts as leaked.
    fn zeEventPoolDestroy(driver, pool: usize) {
        Ok(driver.pools.remove(pool).map(drop)?)
    }

    fn zeEventCreate(driver, pool: usize, description: &ze_event_desc_t, out: Out<usize>) {
        require_tag!(description, ZE_STRUCTURE_TYPE_EVENT_DESC);
        require!(description.signal & ZE_EVENT_SCOPE_FLAG_HOST != 0, "the host could read stale data");
        let (EventPool { size, taken, .. }, index) = (driver.pools.get(pool)?, description.index);
        require!(index < *size && taken.insert(index), "index {index} is taken, or beyond the pool");
        out.set(driver.events.insert(Event { pool, index, state: State::Reset }))
    }

    fn zeEventDestroy(driver, event: usize) {
        driver.check_unused(event)?;
        let Event { pool, index, .. } = driver.events.remove(event)?;
        driver.pools.get(pool)?.taken.remove(&index);
        Ok(())
    }

    fn zeEventHostReset(driver, event: usize) {
        driver.check_unused(event)?;
        driver.events.get(event)?.state = State::Reset;
        Ok(())
    }

    fn zeEventQueryStatus(driver, event: usize) {
        match &mut driver.events.get(event)?.state {
            State::Signalled => Ok(()),
            &mut State::Pending { command, queries: TIMEOUT } => driver.run(command),
            State::Pending { queries, .. } => {
                *queries += 1;
                Err(ZE_RESULT_NOT_READY.into())
            }
            State::Reset => Err(ZE_RESULT_NOT_READY.into()),
        }
    }

    fn zeEventHostSynchronize(driver, event: usize, timeout: u64) {
        require!(timeout == u64::MAX, "timeouts are not modelled");
        match driver.events.get(event)?.state {
            State::Pending { command, .. } => driver.run(command),
            state => {
                require!(state == State::Signalled, "it would wait for ever");
                Ok(())
            }
        }
    }

    fn zeCommandListAppendMemoryCopy(
        driver, list: usize, to: usize, from: usize, bytes: usize,
        completion: usize, count: u32, after: List<usize>,
    ) {
        let context = driver.lists.get(list)?.context;
        let (target, source) = (driver.claim(context, to, bytes)?, driver.claim(context, from, bytes)?);
        require!(to.abs_diff(from) >= bytes, "the ranges overlap");
        // SAFETY: a range that is not claimed is the caller's to keep until the command has run.
        let work = unsafe { Work::copy(to, from, bytes) }.claiming(target).claiming(source);
        driver.append(list, Order(completion, count, after), work)
    }

    fn zeCommandListAppendMemoryFill(
        driver, list: usize, to: usize, pattern: List<u8>, pattern_bytes: usize, bytes: usize,
        completion: usize, count: u32, after: List<usize>,
    ) {
        require!(pattern_bytes == 1, "the pattern is larger than these engines take");
        let CommandList { context, gpu } = *driver.lists.get(list)?;
        driver.claim(context, to, bytes)?;
        let target = driver.memory.claim_on(gpu, to, bytes)?;
        // SAFETY: the range is claimed.
        let work = unsafe { Work::fill(to, pattern.get(1)?[0], bytes) }.claiming([target]);
        driver.append(list, Order(completion, count, after), work)
    }

    fn zeCommandListAppendWriteGlobalTimestamp(
        driver, list: usize, to: usize, completion: usize, count: u32, after: List<usize>,
    ) {
        require!(to.is_multiple_of(8), "the word is misaligned");
        let CommandList { context, gpu } = *driver.lists.get(list)?;
        driver.claim(context, to, 8)?;
        let target = driver.memory.claim_on(gpu, to, 8)?;
        let work = Work::new(move || {
            // SAFETY: the word is claimed.
            unsafe { ptr::with_exposed_provenance_mut::<u64>(to).write(ticks(2)) };
            Ok(())
        });
        driver.append(list, Order(completion, count, after), work.claiming([target]))
    }
}
