// SPDX-License-Identifier: GPL-2.0

//! Writes a session's packets to a pcap file, each once.

use std::collections::HashMap;
use std::fs::File;
use std::hash::{DefaultHasher, Hasher};
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use pcap_file::pcap::{PcapHeader, PcapPacket, PcapWriter};
use pcap_file::{DataLink, TsResolution};

use crate::control::abi::{Head, Packet};

/// A packet is remembered for at least so many others, which is far more than can be in flight.
const REMEMBERED: usize = 1 << 17;

/// Identifies a packet by all that a router leaves alone.
fn fingerprint(packet: &[u8]) -> u64 {
    let variant: &[u8] = match packet.first().map(|byte| byte >> 4) {
        // The TOS, the TTL and the checksum.
        Some(4) => &[0, 0xff, 0, 0, 0, 0, 0, 0, 0xff, 0, 0xff, 0xff],
        // The traffic class, the flow label and the hop limit.
        _ => &[0x0f, 0xff, 0xff, 0xff, 0, 0, 0, 0xff],
    };
    let mut hasher = DefaultHasher::new();
    for (byte, mask) in packet.iter().zip(variant) {
        hasher.write_u8(byte & !mask);
    }
    hasher.write(packet.get(variant.len()..).unwrap_or_default());
    hasher.finish()
}

/// A device, a QP and a direction.
type Observer = (u64, u64, u64);

/// How often each observer has seen each packet. The sender and each receiver log the same packet,
/// so it was on the wire as often as any one of them has seen it.
#[derive(Default)]
struct Sightings {
    recent: HashMap<u64, Vec<(Observer, u64)>>,
    older: HashMap<u64, Vec<(Observer, u64)>>,
}

impl Sightings {
    fn is_new(&mut self, observer: Observer, packet: &[u8]) -> bool {
        if self.recent.len() == REMEMBERED {
            self.older = std::mem::take(&mut self.recent);
        }
        let counts = self.recent.entry(fingerprint(packet));
        let counts = counts.or_insert_with_key(|key| self.older.remove(key).unwrap_or_default());
        let most = counts.iter().map(|&(_, count)| count).max().unwrap_or(0);
        match counts.iter_mut().find(|(other, _)| *other == observer) {
            Some((_, count)) => {
                *count += 1;
                *count > most
            }
            None => {
                counts.push((observer, 1));
                most == 0
            }
        }
    }
}

pub(crate) struct Capture {
    path: PathBuf,
    /// Or its first error, which waits for the end so that the command is not disturbed.
    writer: Result<PcapWriter<BufWriter<File>>>,
    sightings: Sightings,
}

impl Capture {
    pub(crate) fn create(path: &Path) -> Result<Self> {
        let header = PcapHeader {
            datalink: DataLink::RAW,
            ts_resolution: TsResolution::NanoSecond,
            ..PcapHeader::default()
        };
        let file = File::create(path).with_context(|| format!("cannot create {}", path.display()));
        Ok(Self {
            path: path.into(),
            writer: Ok(PcapWriter::with_header(BufWriter::new(file?), header)?),
            sightings: Sightings::default(),
        })
    }

    pub(crate) fn add(&mut self, head: &Head, packet: &Packet, bytes: &[u8]) {
        let observer = (head.device, packet.qp, packet.outgoing);
        if let (Ok(writer), true) = (&mut self.writer, self.sightings.is_new(observer, bytes)) {
            let time = Duration::from_nanos(head.time);
            let packet = PcapPacket::new(time, bytes.len() as u32, bytes);
            if let Err(error) = writer.write_packet(&packet) {
                self.writer = Err(error.into());
            }
        }
    }

    pub(crate) fn finish(self) -> Result<()> {
        let flushed = self.writer.and_then(|it| Ok(it.into_writer().flush()?));
        flushed.with_context(|| format!("cannot write {}", self.path.display()))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const SENDER: Observer = (0, 17, 1);
    const RECEIVER: Observer = (1, 17, 0);

    fn written(observers: &[Observer]) -> usize {
        let mut sightings = Sightings::default();
        let is_new = |&&observer: &&Observer| sightings.is_new(observer, b"packet");
        observers.iter().filter(is_new).count()
    }

    #[test]
    fn a_packet_appears_as_often_as_it_was_on_the_wire() {
        assert_eq!(written(&[RECEIVER]), 1);
        assert_eq!(written(&[SENDER, RECEIVER]), 1);
        assert_eq!(written(&[RECEIVER, SENDER]), 1);
        assert_eq!(written(&[SENDER, RECEIVER, (1, 18, 0)]), 1);
        assert_eq!(written(&[SENDER, RECEIVER, RECEIVER]), 2);
        assert_eq!(written(&[SENDER, SENDER, RECEIVER]), 2);
        assert_eq!(written(&[SENDER, RECEIVER, SENDER, RECEIVER]), 2);
    }

    #[test]
    fn only_what_a_router_changes_is_ignored() {
        for (version, variant) in [(0x45, &[1, 8, 10, 11][..]), (0x60, &[1, 2, 3, 7])] {
            let mut packet = [0; 64];
            packet[0] = version;
            let is_ignored = |&index: &usize| {
                let mut changed = packet;
                changed[index] = 0xff;
                fingerprint(&changed) == fingerprint(&packet)
            };
            assert_eq!((0..64).filter(is_ignored).collect::<Vec<_>>(), variant);
        }
    }

    #[test]
    fn a_packet_is_remembered_for_long_but_not_for_ever() {
        let mut sightings = Sightings::default();
        let packet = |number: usize| [[0; 8], number.to_be_bytes()].concat();
        for number in 0..=2 * REMEMBERED {
            sightings.is_new(SENDER, &packet(number));
        }
        assert!(!sightings.is_new(RECEIVER, &packet(REMEMBERED)));
        assert!(sightings.is_new(RECEIVER, &packet(0)));
    }
}
