//! Streams, events and copies.

use std::sync::{Arc, OnceLock};

use cudarc::driver::sys::{CUevent_flags, CUstream_flags};
use ferry_plugin::Timestamp;
use ferry_stand_in::{Backlog, Claim, Misuse, Ticket, Work, require};

use super::*;

pub struct Stream {
    pub device: usize,
    pub backlog: Backlog,
}

pub struct Event {
    device: usize,
    latest: Option<Record>,
}

#[derive(Clone)]
struct Record {
    stream: usize,
    point: Ticket,
    time: Arc<OnceLock<Timestamp>>,
}

impl Driver {
    fn backlog(&mut self, stream: usize) -> Outcome<&mut Backlog> {
        let stream = self.streams.get(stream)?;
        check_owner(stream.device)?;
        Ok(&mut stream.backlog)
    }

    pub fn submit(&mut self, stream: usize, work: Work) -> Outcome {
        self.backlog(stream)?.push(work);
        Ok(())
    }

    fn event(&mut self, event: usize) -> Outcome<&mut Event> {
        let event = self.events.get(event)?;
        check_owner(event.device)?;
        Ok(event)
    }

    fn record_of(&mut self, event: usize) -> Outcome<Record> {
        let latest = self.event(event)?.latest.clone();
        latest.ok_or_else(|| Misuse("the event has never been recorded".into()).into())
    }

    /// Claims the host's end of a copy, if that is pinned.
    fn claim_host(&self, address: usize, bytes: usize) -> Outcome<Option<Claim>> {
        let claim = self.memory.claim(address, bytes)?;
        let on_host = claim.as_ref().is_none_or(|claim| claim.kind().device().is_none());
        require!(on_host, "{address:#x} is no host address");
        Ok(claim)
    }

    fn copy(&mut self, stream: usize, ends: [(usize, usize); 2], bytes: usize) -> Outcome {
        let [to, from] = ends.map(|(device, address)| self.memory.claim_on(device, address, bytes));
        // SAFETY: both ranges are claimed.
        let work = unsafe { Work::copy(ends[0].1, ends[1].1, bytes) };
        self.submit(stream, work.claiming([to?, from?]))
    }
}

entry_points! {
    Context fn cuStreamCreate(driver, out: Out<usize>, flags: u32) {
        require!(flags == CUstream_flags::CU_STREAM_NON_BLOCKING as u32, "the stream would block");
        out.set(driver.streams.insert(Stream { device: current(), backlog: Backlog::default() }))
    }

    Context fn cuStreamDestroy_v2(driver, stream: usize) {
        // The driver lets such work finish.
        let backlog = driver.backlog(stream)?;
        let result = backlog.run_to(backlog.end());
        driver.streams.remove(stream)?;
        driver.ran(result)
    }

    Context fn cuStreamSynchronize(driver, stream: usize) {
        let backlog = driver.backlog(stream)?;
        let result = backlog.run_to(backlog.end());
        driver.ran(result)
    }

    Context fn cuStreamQuery(driver, stream: usize) {
        let backlog = driver.backlog(stream)?;
        let result = backlog.query(backlog.end());
        if driver.ran(result)? { Ok(()) } else { Err(CUDA_ERROR_NOT_READY.into()) }
    }

    Context fn cuEventCreate(driver, out: Out<usize>, flags: u32) {
        require!(flags == CUevent_flags::CU_EVENT_DEFAULT as u32, "these flags are not modelled");
        out.set(driver.events.insert(Event { device: current(), latest: None }))
    }

    Context fn cuEventDestroy_v2(driver, event: usize) {
        driver.event(event)?;
        Ok(driver.events.remove(event).map(drop)?)
    }

    Context fn cuEventRecord(driver, event: usize, stream: usize) {
        driver.event(event)?;
        let time = Arc::new(OnceLock::new());
        let stamp = Arc::clone(&time);
        let point = driver.backlog(stream)?.push(Work::new(move || {
            stamp.get_or_init(Timestamp::now);
            Ok(())
        }));
        driver.event(event)?.latest = Some(Record { stream, point, time });
        Ok(())
    }

    Context fn cuEventSynchronize(driver, event: usize) {
        let record = driver.record_of(event)?;
        if record.time.get().is_some() {
            return Ok(());
        }
        let result = driver.backlog(record.stream)?.run_to(record.point);
        driver.ran(result)
    }

    Context fn cuEventElapsedTime(driver, out: Out<f32>, start: usize, end: usize) {
        let [start, end] = [driver.record_of(start)?, driver.record_of(end)?].map(|it| it.time);
        let (start, end) = start.get().zip(end.get()).ok_or(CUDA_ERROR_NOT_READY)?;
        out.set((end.0.wrapping_sub(start.0).cast_signed() as f64 / 1e6) as f32)
    }

    Context fn cuMemcpyHtoDAsync_v2(driver, to: usize, from: usize, bytes: usize, stream: usize) {
        let target = driver.memory.claim_on(current(), to, bytes)?;
        let source = driver.claim_host(from, bytes)?;
        let copy = if source.is_some() { Work::copy } else { Work::early_copy };
        // SAFETY: the target is claimed, and so is the source unless it is read now.
        let work = unsafe { copy(to, from, bytes) };
        driver.submit(stream, work.claiming([target]).claiming(source))
    }

    Context fn cuMemcpyDtoHAsync_v2(driver, to: usize, from: usize, bytes: usize, stream: usize) {
        let source = driver.memory.claim_on(current(), from, bytes)?;
        let target = driver.claim_host(to, bytes)?;
        // SAFETY: the source is claimed, and the caller keeps its target until the work has run.
        let work = unsafe { Work::copy(to, from, bytes) };
        driver.submit(stream, work.claiming([source]).claiming(target))
    }

    Context fn cuMemcpyAsync(driver, to: usize, from: usize, bytes: usize, stream: usize) {
        driver.copy(stream, [(current(), to), (current(), from)], bytes)
    }

    Context fn cuMemcpyPeerAsync(
        driver, to: usize, to_context: usize, from: usize, from_context: usize,
        bytes: usize, stream: usize,
    ) {
        let ends = [(driver.device_of(to_context)?, to), (driver.device_of(from_context)?, from)];
        driver.copy(stream, ends, bytes)
    }

    Context fn cuMemsetD8Async(driver, to: usize, value: u8, bytes: usize, stream: usize) {
        let target = driver.memory.claim_on(current(), to, bytes)?;
        // SAFETY: the range is claimed.
        driver.submit(stream, unsafe { Work::fill(to, value, bytes) }.claiming([target]))
    }
}
