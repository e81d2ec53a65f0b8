//! Checks that a barrier is met by all the threads that it is for, at one instruction.

use ferry_plugin_vgpu::events::{Core, Meeting, SiteKind};

use crate::observations::{Divergence, Launch, Waiter};

pub fn divergence(launch: &Launch, core: Core<'_>, meeting: Meeting<'_>) -> Option<Divergence> {
    // With a count it is a parallel region's barrier, unless the program has given that count itself.
    let is_regions = meeting.wanted().is_some();
    // A main thread and its workers always meet at different instructions, marked or not.
    let is_exempt = if is_regions { launch.is_bare } else { launch.kernel.main_thread.is_some() };
    let is_aligned =
        |&site: &_| is_regions || core.site(site).kind == SiteKind::Barrier { is_aligned: true };
    let first = meeting.threads().next().filter(|_| !is_exempt)?;
    let site = meeting.site(first).filter(is_aligned)?;
    let waiter = |thread, barrier| Waiter { barrier, thread, backtrace: meeting.backtrace(thread) };
    let elsewhere = |thread| {
        Some(waiter(thread, meeting.site(thread).filter(|&it| it != site).filter(is_aligned)?))
    };
    let other = if meeting.are_all_at(site) { None } else { meeting.threads().find_map(elsewhere) };
    // Two different barriers often look like this, since the optimiser removes one that only the end follows.
    let is_short =
        !meeting.is_complete() || meeting.count() < meeting.wanted().unwrap_or(core.threads());
    (other.is_some() || is_short).then(|| {
        let absent =
            meeting.threads().zip(0..).take_while(|(thread, index)| thread == index).count();
        Divergence {
            waiting: waiter(first, site),
            other,
            absent: absent as u32,
            team: core.team(),
            teams: 1,
        }
    })
}
