// SPDX-License-Identifier: GPL-2.0

//! Requests that can overtake the READs and atomics before them, unless there is a fence.

use super::model::{Qp, Request, Span};
use super::{Finding, Rule};
use crate::control::abi::Opcode;

/// A READ of no more than this is often made for its ordering alone, into a common buffer.
const DUMMY_READ: u64 = 8;

/// Compares a new request with the outstanding ones, and notes whether one fills its buffer.
pub(super) fn check(qp: &Qp, request: &mut Request) -> Option<Finding> {
    let (mut finding, mut fenced, mut left) = (None, request.wr.fenced != 0, qp.life.fetching);
    for earlier in qp.life.requests.iter().rev() {
        if left == 0 {
            break;
        }
        if earlier.fetches() {
            left -= 1;
            let shared = Span::overlap(&request.spans, &earlier.spans);
            request.is_fed |= shared.is_some() && !request.fetches();
            if !fenced && finding.is_none() {
                finding = conflict(earlier, request, shared);
            }
        }
        // A fence holds up all that follows it.
        fenced |= earlier.wr.fenced != 0;
    }
    finding
}

/// `shared` is what their local buffers have in common.
fn conflict(earlier: &Request, request: &Request, shared: Option<Span>) -> Option<Finding> {
    let other = || format!("the {} with wr_id {:#x}", earlier.name(), earlier.wr.wr_id);
    let (rule, what) = match (earlier.opcode, request.opcode, shared) {
        (_, Opcode::Send | Opcode::Write, Some(span)) => {
            let what = format!(
                "It sends {span} that {} has yet to fill, without IBV_SEND_FENCE.",
                other()
            );
            (Rule::UnfencedSource, what)
        }
        (Opcode::Read, Opcode::Write, None) => {
            let remote = |it: &Request| [Span::new(0, it.wr.remote_addr, it.wr.len)];
            let span = Span::overlap(&remote(earlier), &remote(request));
            let span = span.filter(|_| earlier.wr.rkey == request.wr.rkey)?;
            let what = format!(
                "It writes the peer's {span} that {} has yet to read, without IBV_SEND_FENCE.",
                other()
            );
            (Rule::UnfencedOverwrite, what)
        }
        (Opcode::Read, Opcode::Read, Some(span)) => {
            // Reading the same bytes into the same place again loses nothing.
            let shift = |it: &Request| {
                Some(
                    it.wr
                        .remote_addr
                        .wrapping_sub(it.spans.first()?.range.start),
                )
            };
            if shift(earlier) == shift(request) || earlier.wr.len <= DUMMY_READ {
                return None;
            }
            let what = format!(
                "It fills {span} that {} is still filling with other data.",
                other()
            );
            (Rule::OverlappingReads, what)
        }
        _ => return None,
    };
    Some(request.site.breaks(rule, what))
}

#[cfg(test)]
mod tests {
    use super::super::scene::*;

    #[test]
    fn a_fence_covers_the_requests_after_it_and_the_reads_before_it() {
        let mut scene = Scene::connected();
        scene
            .post(read(1, 0, 64), 0)
            .post(write(2, 64, 8), 63)
            .expect(&[Rule::UnfencedSource]);
        scene
            .post(fenced(read(3, 128, 64)), 128)
            .post(write(4, 0, 64), 0)
            .expect(&[]);
        scene
            .post(write(5, 128, 8), 512)
            .expect(&[Rule::UnfencedOverwrite]);
    }

    #[test]
    fn a_finished_read_needs_no_fence() {
        let mut scene = Scene::connected();
        scene
            .post(read(1, 0, 64), 0)
            .done(1, 0)
            .post(write(2, 0, 64), 0)
            .expect(&[]);
    }

    #[test]
    fn reads_overlap_only_if_data_is_lost() {
        let mut scene = Scene::connected();
        scene
            .post(read(1, 0, 4), 512)
            .post(read(2, 64, 4), 512)
            .expect(&[]);
        scene
            .done(1, 0)
            .done(2, 0)
            .post(read(3, 0, 64), 0)
            .post(read(4, 32, 64), 32)
            .expect(&[]);
        scene
            .post(read(5, 256, 64), 0)
            .expect(&[Rule::OverlappingReads]);
    }
}
