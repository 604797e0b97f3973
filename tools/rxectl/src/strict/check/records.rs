// SPDX-License-Identifier: GPL-2.0

//! Follows the module's records: updates the model, and applies the rules that each can break.

use super::model::{kind, state, status, Id, Life, Model, Qp, Receive, Region, Request, Sge, Span};
use super::{buffers, datagrams, keys, ordering, peers, queues, Checker, Site};
use crate::control::abi::{
    Body, Object, Opcode, QpModified, ReceiveDone, ReceiveTaken, SendDone, SendPosted,
};

/// So many deregistered regions are remembered, to say what became of a key.
const GRAVES: usize = 4096;

impl Checker {
    pub(super) fn record(&mut self, device: u64, body: Body, data: &[u8]) -> Option<()> {
        let (id, model) = (|number| Id { number, device }, &mut self.model);
        match body {
            Body::Lost(_) => {
                *model = Model {
                    is_partial: true,
                    ..Model::default()
                }
            }
            Body::Packet(_) => {}
            Body::Fired(it) => model.qps.get_mut(&id(it.qp))?.injected = true,
            Body::Called(it) => {
                let name = String::from_utf8_lossy(data);
                self.names
                    .insert(it.pid, name.trim_end_matches('\0').into());
            }
            Body::CqCreated(it) => {
                let cq = model.cqs.entry(id(it.cq)).or_default();
                (cq.pid, cq.entries) = (it.pid, it.entries);
            }
            Body::SrqCreated(it) => _ = model.srqs.insert(id(it.srq), it),
            Body::QpCreated(info) => {
                let id = id(info.qp);
                self.owners.insert(id, info.pid);
                model.qps.insert(
                    id,
                    Qp {
                        id,
                        info,
                        ..Qp::default()
                    },
                );
            }
            Body::QpModified(it) => self.modified(id(it.qp), it, data)?,
            Body::Registered(info) => {
                let region = Region {
                    info,
                    unmapped: Vec::new(),
                    deregistered: false,
                };
                model.regions.insert(id(info.key), region);
            }
            Body::Unmapped(it) => {
                let region = model.regions.get_mut(&id(it.key))?;
                let span = Span::new(region.info.pid, it.address, it.len);
                if !region.unmapped.contains(&span) {
                    region.unmapped.push(span.clone());
                    self.findings.extend(buffers::unmapped(model, span));
                }
            }
            Body::Destroyed(it) => self.destroyed(
                Object::from_code(it.object)?,
                id(it.number),
                it.exiting != 0,
            )?,
            Body::Polled(it) => {
                let cq = model.cqs.get_mut(&id(it.cq))?;
                cq.polled = cq.polled.max(it.count);
                while cq.placed.front().is_some_and(|it| it.entry <= cq.polled) {
                    cq.placed.pop_front();
                }
            }
            Body::SendPosted(it) => self.send_posted(id(it.qp), it, data)?,
            Body::SendOverflow(it) => {
                let site = self.posting(id(it.qp), it.wr_id);
                self.findings
                    .push(queues::send_overflow(site, it.taken, it.unsignaled));
            }
            Body::BufferChanged(it) => self
                .findings
                .extend(buffers::changed(model.qps.get(&id(it.qp))?, it.wr_id)),
            Body::SendDone(it) => self.send_done(id(it.qp), it)?,
            Body::ReceiveTaken(it) => self.receive_taken(id(it.qp), it, data)?,
            Body::ReceiveDone(it) => self.receive_done(id(it.qp), it)?,
            Body::CqOverflow(it) => self.findings.extend(queues::cq_overflow(model, id(it.cq))),
            Body::Counted(it) => self.counted(id(it.qp), data)?,
        }
        Some(())
    }

    /// The post that is in progress on a QP.
    fn posting(&self, id: Id, wr_id: u64) -> Site {
        Site {
            pid: self.owners.get(&id).copied().unwrap_or(0),
            device: id.device,
            qp: id.number,
            wr_id: Some(wr_id),
            stack: self.posts.sending.get(&id).copied(),
        }
    }

    fn modified(&mut self, id: Id, attr: QpModified, gids: &[u8]) -> Option<()> {
        if attr.state == state::RESET {
            self.model.change(id, |life| *life = Life::default());
        }
        let qp = self.model.qps.get_mut(&id)?;
        qp.attr = attr;
        if (state::RTR..state::ERR).contains(&attr.state) {
            qp.was_ready = true;
            if qp.info.kind != kind::UD {
                qp.life.gids = Some([*gids.first_chunk()?, *gids.last_chunk()?]);
            }
        }
        Some(())
    }

    fn destroyed(&mut self, object: Object, id: Id, exiting: bool) -> Option<()> {
        let model = &mut self.model;
        match object {
            Object::Qp => {
                let unfinished = model.change(id, std::mem::take).map(|life| life.requests);
                if let Some(oldest) = unfinished.as_ref().and_then(|it| it.front()) {
                    self.abandoned.entry(oldest.site.pid).or_insert(oldest.site);
                }
                model.qps.remove(&id);
                self.owners.remove(&id);
                self.posts.sending.remove(&id);
            }
            Object::Cq => _ = model.cqs.remove(&id),
            Object::Srq => _ = model.srqs.remove(&id),
            Object::Mr if exiting => _ = model.regions.remove(&id),
            Object::Mr => {
                model.regions.get_mut(&id)?.deregistered = true;
                model.graves.push_back(id);
                if model.graves.len() > GRAVES {
                    let oldest = model.graves.pop_front()?;
                    if model.regions.get(&oldest)?.deregistered {
                        model.regions.remove(&oldest);
                    }
                }
            }
            Object::Pd | Object::Ah => {}
        }
        Some(())
    }

    fn send_posted(&mut self, id: Id, wr: SendPosted, data: &[u8]) -> Option<()> {
        let (site, sges) = (self.posting(id, wr.wr_id), Sge::list(data));
        let (model, findings) = (&mut self.model, &mut self.findings);
        findings.extend(peers::compare(model, id, site));
        let qp = model.qps.get(&id)?;
        let mut request = Request {
            wr,
            // One that the module could not decode still takes its place in the queue.
            opcode: Opcode::from_code(wr.opcode).unwrap_or(Opcode::Invalidate),
            site,
            spans: model.spans(qp, &sges),
            sges,
            is_fed: false,
            local_flaw: None,
            remote_flaw: None,
        };
        request.local_flaw = keys::local_flaw(model, qp, &request);
        request.remote_flaw = keys::remote_flaw(model, qp, &request);
        findings.extend(ordering::check(qp, &mut request));
        // In the error state it will only be flushed.
        if qp.attr.state != state::ERR {
            findings.extend(buffers::stale_request(model, qp, &request));
            findings.extend(datagrams::too_long(qp, &request));
            findings.extend(keys::misaligned(&request));
            findings.extend(peers::read_depth(model, qp, &request));
        }
        let (cq, is_uc) = (id.sibling(qp.info.send_cq), qp.info.kind == kind::UC);
        model.change(id, |life| {
            let signaled = wr.signaled != 0;
            life.signaled += u64::from(signaled);
            life.fetching += u64::from(request.fetches());
            life.unsignaled_run = if signaled { 0 } else { life.unsignaled_run + 1 };
            if is_uc && request.remote_flaw.is_some() {
                life.suspect = request.remote_flaw.take();
            }
            life.requests.push_back(request);
        });
        if wr.signaled != 0 {
            findings.extend(queues::cq_demand(model, cq, site));
        }
        Some(())
    }

    fn send_done(&mut self, id: Id, done: SendDone) -> Option<()> {
        let (model, findings) = (&mut self.model, &mut self.findings);
        let request = model.change(id, |life| {
            life.requests
                .front()
                .filter(|it| it.wr.wr_id == done.wr_id)?;
            let request = life.requests.pop_front()?;
            life.signaled -= u64::from(request.wr.signaled != 0);
            life.fetching -= u64::from(request.fetches());
            Some(request)
        })??;
        // The peer may have become ready only after the post.
        findings.extend(peers::compare(model, id, request.site));
        let qp = model.qps.get(&id)?;
        if let Some(cq) = model.cqs.get_mut(&id.sibling(qp.info.send_cq)) {
            cq.done += u64::from(done.entry != 0);
        }
        let is_injected = || qp.injected || model.peer(qp).is_some_and(|peer| peer.injected);
        if done.status != status::SUCCESS && !is_injected() {
            findings.extend(peers::failure(model, qp, &request, done.status));
            findings.extend(keys::failure(model, qp, request, done.status));
        }
        Some(())
    }

    fn receive_taken(&mut self, id: Id, taken: ReceiveTaken, data: &[u8]) -> Option<()> {
        let sges = Sge::list(data);
        let stack = self
            .posts
            .take_receive(id.device, taken.wr_id, sges.first());
        let (model, findings) = (&mut self.model, &mut self.findings);
        let qp = model.qps.get(&id)?;
        let (pid, pd, max_wr) = match taken.srq {
            0 => (qp.info.pid, qp.info.pd, qp.info.max_recv_wr),
            srq => model
                .srqs
                .get(&id.sibling(srq))
                .map(|it| (it.pid, it.pd, it.max_wr))?,
        };
        let site = Site {
            pid,
            wr_id: Some(taken.wr_id),
            stack,
            ..qp.site()
        };
        findings.extend(queues::receive_overflow(site, taken.queued + 1, max_wr));
        let cq = id.sibling(qp.info.recv_cq);
        model.change(id, |life| {
            // No error flushes an SRQ, and the senders may well be limited to what the CQ holds.
            life.queued = if taken.srq == 0 { taken.queued } else { 0 };
            life.receive = Some(Receive { site, pd, sges });
        });
        findings.extend(queues::cq_demand(model, cq, site));
        Some(())
    }

    fn receive_done(&mut self, id: Id, done: ReceiveDone) -> Option<()> {
        let (model, findings) = (&mut self.model, &mut self.findings);
        let receive = model.change(id, |life| life.receive.take())??;
        if let Some(cq) = model.cqs.get_mut(&id.sibling(done.cq)) {
            cq.done += u64::from(done.entry != 0);
        }
        let qp = model.qps.get(&id)?;
        if receive.site.wr_id != Some(done.wr_id) {
            return None;
        }
        if !qp.injected {
            findings.extend(keys::receive_failure(model, qp, &receive, done.status));
        }
        findings.extend(buffers::placed(model, id, &receive, done));
        Some(())
    }

    fn counted(&mut self, id: Id, counter: &[u8]) -> Option<()> {
        let qp = self.model.qps.get_mut(&id)?;
        let counter = std::str::from_utf8(counter).ok()?.trim_end_matches('\0');
        qp.life.dropped_early |= counter == "drop_qp_state" && !qp.was_ready;
        if counter == "drop_refused" && qp.info.kind == kind::UC {
            let sender = self.model.peer(self.model.qps.get(&id)?)?.id;
            self.findings
                .extend(self.model.qps.get_mut(&sender)?.life.suspect.take());
        } else {
            self.findings.extend(datagrams::dropped(qp, counter));
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use super::super::scene::*;
    use crate::control::abi::{BufferChanged, Lost, SendOverflow};

    #[test]
    fn after_a_loss_only_what_needs_no_history_is_reported() {
        let mut scene = Scene::connected();
        scene.post(read(1, 0, 64), 0);
        scene.log(Body::Lost(Lost { count: 1 }));
        scene.post(write(2, 0, 64), 0);
        scene.log(Body::BufferChanged(BufferChanged { qp: A, wr_id: 2 }));
        scene.done(1, status::LOC_PROT).expect(&[]);
        let overflow = SendOverflow {
            qp: A,
            wr_id: 3,
            taken: 4,
            unsignaled: 0,
        };
        scene.log(Body::SendOverflow(overflow));
        assert_eq!(scene.checker.findings[0].site.pid, PID);
        scene.expect(&[Rule::SendQueueOverflow]);
    }

    #[test]
    fn a_reset_forgets_outstanding_work() {
        let mut scene = Scene::connected();
        scene.post(read(1, 0, 64), 0);
        scene.modify(A, |attr| attr.state = 0).modify(A, |_| ());
        scene.post(write(2, 0, 64), 0).expect(&[]);
    }
}
