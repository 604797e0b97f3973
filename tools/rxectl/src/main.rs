// SPDX-License-Identifier: GPL-2.0

//! Runs RDMA programs on rxe_rs with checks, a NIC's limits or injected faults.

// The module uses the rest.
#[allow(dead_code)]
#[path = "../../../rxe_rs/control/mod.rs"]
mod control;
mod devices;
mod netlink;
mod profile;
mod strict;

fn main() {
    print!("{}{}", strict::describe_rules(), profile::describe());
}
