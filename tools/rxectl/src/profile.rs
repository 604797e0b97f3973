// SPDX-License-Identifier: GPL-2.0

//! The limits and features of NIC families. `Documentation/profiles.rst` lists the sources in full.
//!
//! Driver paths are below `drivers/infiniband/hw/` of Linux 7.3. A figure without a source is left
//! out, and the module applies the lower of each figure and its own limit.

use crate::control::abi::{Feature, Settings, Words};

struct Profile {
    name: &'static str,
    summary: &'static str,
    /// Takes the settings without any limit.
    restrict: fn(Settings) -> Settings,
}

const PROFILES: [Profile; 4] = [
    Profile {
        name: "connectx",
        summary: "NVIDIA ConnectX-5 and later, on Ethernet",
        restrict: connectx,
    },
    Profile {
        name: "e810",
        summary: "Intel E810, with RoCEv2",
        restrict: e810,
    },
    Profile {
        name: "broadcom",
        summary: "Broadcom NetXtreme-E BCM575xx",
        restrict: broadcom,
    },
    Profile {
        name: "minimal",
        summary: "No optional feature, one SGE, one READ at a time, and few objects",
        restrict: minimal,
    },
];

fn set_of(features: &[Feature]) -> u64 {
    features.iter().fold(0, |set, feature| set | feature.bit())
}

fn all_but(features: &[Feature]) -> u64 {
    set_of(Feature::ALL) & !set_of(features)
}

/// The firmware reports these, so they come from published output of `ibv_devinfo -v`.
fn connectx(unlimited: Settings) -> Settings {
    Settings {
        // github.com/ofiwg/libfabric/issues/8256
        max_qp: 131_072,
        max_qp_wr: 32_768,
        // github.com/openucx/ucx/issues/9212
        max_pd: 1 << 23,
        max_mr: 1 << 24,
        max_cq: 1 << 24,
        max_srq: 1 << 23,
        max_ah: 0x7fff_ffff,
        max_cqe: 4_194_303,
        max_send_sge: 30,
        max_sge_rd: 30,
        max_srq_wr: 32_767,
        max_srq_sge: 31,
        max_qp_rd_atom: 16,
        max_qp_init_rd_atom: 16,
        // mlx5/main.c: one more than `max_srq_sge`.
        max_recv_sge: 32,
        // github.com/openucx/ucx/issues/10430, which also has no tag matching. mlx5/main.c reports
        // neither of the other two features.
        max_msg_sz: 1 << 30,
        lacks: set_of(&[Feature::TagMatching, Feature::Flush, Feature::AtomicWrite]),
        ..unlimited
    }
}

fn e810(unlimited: Settings) -> Settings {
    Settings {
        // irdma/user.h
        max_mr_size: 1 << 45,
        max_msg_sz: 0x7fff_ffff,
        max_cqe: 1_048_574,
        max_send_sge: 13,
        max_recv_sge: 13,
        max_sge_rd: 13,
        max_inline_data: 101,
        // irdma/defs.h: quanta of 32 bytes, less a reserve. That makes 4063 of the largest WQEs.
        max_queue_bytes: (32_768 - 258) * 32,
        // irdma/icrdma_hw.h
        max_qp_rd_atom: 127,
        max_qp_init_rd_atom: 255,
        // The driver works these out as it loads. github.com/deepseek-ai/3FS/issues/192 shows them,
        // and that there are no atomics.
        max_pd: 262_141,
        max_mr: 4_194_301,
        max_cq: 8189,
        max_qp: 4092,
        max_ah: 131_072,
        // irdma/verbs.c keeps SRQs, windows and timestamps for a later generation.
        lacks: all_but(&[Feature::Multicast]),
        ..unlimited
    }
}

/// The firmware alone knows how many objects there may be, and how long an SRQ.
fn broadcom(unlimited: Settings) -> Settings {
    Settings {
        // `bnxt_qplib_get_dev_attr()` in bnxt_re/qplib_sp.c, for WQEs of a fixed size
        max_pd: 65_536,
        max_cqe: 0xf_ffff,
        max_qp_wr: 65_534,
        max_send_sge: 6,
        max_recv_sge: 6,
        max_sge_rd: 6,
        max_srq_sge: 6,
        max_inline_data: 96,
        max_qp_rd_atom: 126,
        max_qp_init_rd_atom: 126,
        // bnxt_re/ib_verbs.c. It reports windows, but rdma-core's provider cannot allocate one.
        max_mr_size: 1 << 39,
        max_msg_sz: 1 << 30,
        lacks: all_but(&[Feature::Srq, Feature::Atomics]),
        ..unlimited
    }
}

/// The specification leaves the figures to the device, so these are our choice.
fn minimal(unlimited: Settings) -> Settings {
    Settings {
        lacks: all_but(&[]),
        // The least with which each mandatory operation works.
        max_send_sge: 1,
        max_recv_sge: 1,
        max_sge_rd: 1,
        max_inline_data: 0,
        max_qp_rd_atom: 1,
        max_qp_init_rd_atom: 1,
        // Enough for the 500 receives of `ibv_rc_pingpong`.
        max_qp_wr: 512,
        max_cqe: 1024,
        // Small enough for a test to reach.
        max_pd: 64,
        max_mr: 256,
        max_cq: 64,
        max_qp: 64,
        max_ah: 64,
        max_mr_size: 1 << 30,
        max_msg_sz: 1 << 24,
        ..unlimited
    }
}

pub(crate) fn names() -> Vec<&'static str> {
    PROFILES.iter().map(|profile| profile.name).collect()
}

/// A line for each profile.
pub(crate) fn describe() -> String {
    let line = |profile: &Profile| format!("  {:10}{}\n", profile.name, profile.summary);
    PROFILES.iter().map(line).collect()
}

/// Without a name, there are no limits. The caller sets the modes and the seed.
pub(crate) fn settings(name: Option<&str>) -> Option<Settings> {
    let unlimited = Settings {
        modes: 0,
        seed: 0,
        lacks: 0,
        ..Settings::read(&mut std::iter::repeat(u64::MAX))?
    };
    let Some(name) = name else {
        return Some(unlimited);
    };
    let profile = PROFILES.iter().find(|profile| profile.name == name)?;
    Some((profile.restrict)(unlimited))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Without those of SRQs, which `minimal` lacks, and the bytes, which its short queues never reach.
    fn limits(settings: Settings) -> Vec<u64> {
        let mut words = Vec::new();
        let settings = Settings {
            lacks: 0,
            max_queue_bytes: 0,
            max_srq: 0,
            max_srq_wr: 0,
            max_srq_sge: 0,
            ..settings
        };
        settings.write(&mut |word| words.push(word));
        words
    }

    #[test]
    fn what_fits_minimal_fits_every_profile() {
        let least = settings(Some("minimal")).unwrap();
        for name in names() {
            let other = settings(Some(name)).unwrap();
            assert_eq!(other.lacks & !least.lacks, 0, "{name}");
            let mut pairs = limits(least).into_iter().zip(limits(other));
            assert!(pairs.all(|(least, other)| least <= other), "{name}");
        }
    }

    #[test]
    fn an_unknown_name_has_no_settings() {
        assert_eq!(settings(Some("connect")), None);
    }
}
