//! Signals, and the work that runs when one is waited for.

use std::process;

use ferry_plugin::Error;
use ferry_stand_in::{Misuse, Node, TIMEOUT, Work, require};

use super::agents::agent_of;
use super::queues::Slot;
use super::*;

#[derive(Default)]
pub struct Signal {
    value: i64,
    producer: Option<Node>,
    reads: u32,
    /// The GPU and the time, if a queue that keeps time completed it.
    completed: Option<(usize, u64)>,
}

/// A copy or a packet that has yet to run.
pub struct Submission {
    gpu: usize,
    pub slot: Option<Slot>,
    watches: Vec<usize>,
    completion: Option<usize>,
}

impl Runtime {
    /// Holds back `work`, which runs `after` those others, and once all it `watches` are zero.
    pub fn submit(
        &mut self,
        gpu: usize,
        slot: Option<Slot>,
        mut after: Vec<Node>,
        watches: Vec<usize>,
        completion: Option<usize>,
        work: Work,
    ) -> Outcome {
        for &watched in &watches {
            let signal = self.signals.get(watched)?;
            require!(signal.value == 0 || signal.producer.is_some(), "it would wait for ever");
            after.extend(signal.producer);
        }
        if let Some(completion) = completion {
            self.check_unused(completion)?;
            require!(self.signals.get(completion)?.value == 1, "its signal would not reach zero");
        }
        let node = self.work.add(after, work, Submission { gpu, slot, watches, completion });
        if let Some(completion) = completion {
            self.signals.get(completion)?.producer = Some(node);
        }
        Ok(())
    }

    fn check_unused(&mut self, signal: usize) -> Outcome {
        require!(
            self.signals.get(signal)?.producer.is_none(),
            "work has yet to complete the signal"
        );
        let watched = self.work.notes().any(|(_, it)| it.watches.contains(&signal));
        require!(!watched, "work has yet to wait for the signal");
        Ok(())
    }

    /// Runs `goal` and what it depends on, unless a GPU stops on the way.
    pub fn run(&mut self, goal: Node) -> Outcome {
        let gpu = self.work.notes().find(|(node, _)| *node == goal).map(|(_, it)| it.gpu);
        while gpu.is_some_and(|gpu| !self.cards[gpu].stopped)
            && let Some((work, Submission { gpu, slot, completion, .. })) = self.work.next_for(goal)
        {
            if let Some(slot) = &slot {
                slot.consume()?;
            }
            match work.run() {
                Ok(()) => {}
                Err(Error::Fault(fault)) => {
                    self.stop(gpu, slot, fault.address.map(|address| address.0));
                    return Ok(());
                }
                Err(other) => return Err(other.into()),
            }
            if let Some(completion) = completion {
                let keeps_time = slot.is_some_and(|slot| self.queues[&slot.queue].keeps_time);
                let completed = keeps_time.then(|| (gpu, ticks()));
                *self.signals.get(completion)? = Signal { completed, ..Signal::default() };
            }
        }
        Ok(())
    }

    /// A trap goes to its queue's handler, and a memory fault to those of the process.
    fn stop(&mut self, gpu: usize, slot: Option<Slot>, address: Option<u64>) {
        const PAGE_NOT_PRESENT: u32 = 1;
        self.cards[gpu].stopped = true;
        let Some(address) = address else {
            return slot
                .iter()
                .for_each(|it| self.queues[&it.queue].fail(HSA_STATUS_ERROR_EXCEPTION));
        };
        let memory_fault = hsa_amd_gpu_memory_fault_info_t {
            agent: hsa_agent_t { handle: agent_of(gpu) },
            virtual_address: address & !0xfff,
            fault_reason_mask: PAGE_NOT_PRESENT,
        };
        let event = hsa_amd_event_t { event_type: HSA_AMD_GPU_MEMORY_FAULT_EVENT, memory_fault };
        // SAFETY: each handler was registered with its data.
        let statuses =
            self.handlers.iter().map(|&(handle, data)| unsafe { handle(&event, pointer(data)) });
        if statuses.filter(|&status| status == HSA_STATUS_SUCCESS).count() == 0 {
            ferry_settings::stderr::write("stand-in: no handler took a memory fault\n");
            process::abort();
        }
    }

    fn finish(&mut self, signal: usize) -> Outcome<i64> {
        if let Some(producer) = self.signals.get(signal)?.producer {
            self.run(producer)?;
        }
        Ok(self.signals.get(signal)?.value)
    }
}

entry_points! {
    fn hsa_signal_create(runtime, value: i64, count: u32, consumers: List<u64>, out: Out<usize>) {
        require!(consumers.get(count as usize)?.is_empty(), "consumers are not modelled");
        out.set(runtime.signals.insert(Signal { value, ..Signal::default() }))
    }

    fn hsa_signal_destroy(runtime, signal: usize) {
        runtime.check_unused(signal)?;
        Ok(runtime.signals.remove(signal).map(drop)?)
    }

    fn hsa_amd_profiling_get_dispatch_time(runtime, agent: u64, signal: usize, out: Out<[u64; 2]>) {
        let completed = runtime.signals.get(signal)?.completed;
        let (gpu, time) = completed.ok_or(Misuse("no queue has timed the signal".into()))?;
        require!(agent == agent_of(gpu), "the time is on another GPU's clock");
        out.set([time; 2])
    }
}

entry_points! {
    value fn hsa_signal_silent_store_relaxed(runtime, signal: usize, value: i64) -> () {
        runtime.check_unused(signal)?;
        *runtime.signals.get(signal)? = Signal { value, ..Signal::default() };
        Ok(())
    }

    value fn hsa_signal_load_scacquire(runtime, handle: usize) -> i64 {
        let signal = runtime.signals.get(handle)?;
        signal.reads += 1;
        if signal.reads > TIMEOUT { runtime.finish(handle) } else { Ok(signal.value) }
    }

    value fn hsa_signal_wait_scacquire(
        runtime, handle: usize, condition: u32, value: i64, timeout: u64, _state: u32,
    ) -> i64 {
        require!((condition, value) == (HSA_SIGNAL_CONDITION_LT, 1), "a failed copy would not end it");
        require!(timeout < u64::from(u32::MAX), "a fault would never end it");
        let signal = runtime.signals.get(handle)?;
        require!(signal.value == 0 || signal.producer.is_some(), "nothing will complete the signal");
        // A wait may return early, so the first does.
        signal.reads += 1;
        if signal.reads > 1 { runtime.finish(handle) } else { Ok(signal.value) }
    }
}
