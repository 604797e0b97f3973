// SPDX-License-Identifier: GPL-2.0

//! One direction of a link that delays, loses, repeats, reorders and corrupts datagrams.

use std::collections::BTreeMap;

use crate::random::Random;
use crate::roce::time::Nanos;

const MAX_STALL: Nanos = 30_000_000;

/// The chance of each fault, in percent.
#[derive(Clone, Copy, Debug, Default)]
pub struct Faults {
    loss: u64,
    duplication: u64,
    reordering: u64,
    corruption: u64,
    /// The link stands still for a while, as if the peer were short of CPU time.
    stall: u64,
}

impl Faults {
    pub fn random(random: &mut Random) -> Self {
        let [loss, duplication, reordering, corruption] =
            [(); 4].map(|()| random.pick(&[0, 0, 1, 5, 20]));
        Self {
            loss,
            duplication,
            reordering,
            corruption,
            stall: 0,
        }
    }

    pub fn is_lossless(self) -> bool {
        [
            self.loss,
            self.duplication,
            self.reordering,
            self.corruption,
        ] == [0; 4]
    }

    /// Everything arrives, once and in order, but some of it late.
    pub fn stalls() -> Self {
        Self {
            stall: 3,
            ..Self::default()
        }
    }
}

#[derive(Default)]
pub struct Link {
    latency: Nanos,
    /// Keyed by time of arrival and then by order of departure.
    in_flight: BTreeMap<(Nanos, u64), Vec<u8>>,
    departures: u64,
    /// The arrival of the latest datagram that kept its place.
    latest: Nanos,
}

impl Link {
    pub fn new(latency: Nanos) -> Self {
        Self {
            latency,
            ..Self::default()
        }
    }

    pub fn send(&mut self, now: Nanos, datagram: &[u8], faults: Faults, random: &mut Random) {
        for _ in 0..=u8::from(random.percent(faults.duplication)) {
            if random.percent(faults.loss) {
                continue;
            }
            let mut copy = datagram.to_vec();
            if random.percent(faults.corruption) {
                copy[random.below(datagram.len() as u64) as usize] ^= 1 << random.below(8);
            }
            self.latest = self
                .latest
                .max(now + self.latency + random.below(self.latency));
            if random.percent(faults.stall) {
                self.latest = self.latest.max(now + random.below(MAX_STALL));
            }
            let mut arrival = self.latest;
            if random.percent(faults.reordering) {
                let round_trips = random.pick(&[1, 1, 1, 30]);
                arrival += random.below(2 * self.latency * round_trips);
            }
            self.departures += 1;
            self.in_flight.insert((arrival, self.departures), copy);
        }
    }

    pub fn clear(&mut self) {
        self.in_flight.clear();
    }

    pub fn next_arrival(&self) -> Option<Nanos> {
        self.in_flight.keys().next().map(|&(time, _)| time)
    }

    pub fn receive(&mut self, now: Nanos) -> Option<Vec<u8>> {
        let first = self.in_flight.first_entry()?;
        (first.key().0 <= now).then(|| first.remove())
    }
}
