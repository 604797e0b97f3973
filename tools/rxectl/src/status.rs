// SPDX-License-Identifier: GPL-2.0

//! `rxectl status`: the devices and their QPs, as rdma(8) reports them to any user.

use std::io::{self, IsTerminal, Write};
use std::process::Command;
use std::time::Duration;

use anyhow::{ensure, Context, Result};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::cli::Status;
use crate::table;

const CLEAR_SCREEN: &str = "\x1b[H\x1b[2J";

#[derive(Deserialize, Serialize)]
struct Device {
    #[serde(alias = "ifname")]
    name: String,
    state: String,
    netdev: Option<String>,
    #[serde(skip_deserializing)]
    qps: Vec<Qp>,
}

/// The driver's fields are missing for a half that the QP lacks, and with other drivers.
#[derive(Deserialize, Serialize)]
struct Qp {
    #[serde(alias = "ifname", skip_serializing)]
    device: String,
    #[serde(alias = "lqpn")]
    qp: u32,
    #[serde(rename = "type")]
    kind: String,
    state: String,
    #[serde(alias = "rqpn")]
    peer: Option<u32>,
    pid: Option<u32>,
    #[serde(alias = "comm")]
    command: Option<String>,
    #[serde(alias = "drv_sq_waits_for")]
    sq_waits_for: Option<String>,
    #[serde(alias = "drv_sq_queued")]
    sq_queued: Option<u64>,
    #[serde(alias = "drv_sq_started")]
    sq_started: Option<u64>,
    #[serde(alias = "drv_unacked_psn")]
    unacked_psn: Option<u64>,
    #[serde(alias = "drv_window")]
    window: Option<u64>,
    #[serde(alias = "drv_rtt_us")]
    rtt_us: Option<u64>,
    #[serde(alias = "drv_retries")]
    retries: Option<u64>,
    #[serde(alias = "drv_rnr_retries")]
    rnr_retries: Option<u64>,
    #[serde(alias = "drv_rq_waits_for")]
    rq_waits_for: Option<String>,
    #[serde(alias = "drv_rq_queued")]
    rq_queued: Option<u64>,
}

fn rdma<T: DeserializeOwned>(arguments: &[&str]) -> Result<Vec<T>> {
    let output = Command::new("rdma").arg("-j").args(arguments).output();
    let output = output.context("cannot run rdma, of the package iproute2")?;
    let complaint = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "rdma: {}", complaint.trim());
    // A process's name need not be UTF-8.
    let text = String::from_utf8_lossy(&output.stdout);
    serde_json::from_str(&text).context("cannot understand the output of rdma")
}

fn snapshot() -> Result<Vec<Device>> {
    let mut devices: Vec<Device> = rdma(&["link", "show"])?;
    if devices.is_empty() {
        return Ok(devices);
    }
    for qp in rdma::<Qp>(&["-dd", "resource", "show", "qp"])? {
        if let Some(device) = devices.iter_mut().find(|it| it.name == qp.device) {
            device.qps.push(qp);
        }
    }
    Ok(devices)
}

fn cell(value: Option<impl ToString>) -> String {
    value.map_or("-".into(), |value| value.to_string())
}

impl Qp {
    const TITLES: [&'static str; 10] = [
        "  QP",
        "TYPE",
        "STATE",
        "PEER",
        "PROCESS",
        "SENDS",
        "SQ WAITS FOR",
        "RETRIES",
        "RECVS",
        "RQ WAITS FOR",
    ];

    fn row(&self) -> [String; 10] {
        let sum = |a: Option<u64>, b: Option<u64>| Some(a? + b?);
        // Any user chooses a process's name, so it must not reach the terminal as it is.
        let command = self.command.as_deref().unwrap_or_default().escape_debug();
        [
            format!("  {}", self.qp),
            self.kind.clone(),
            self.state.clone(),
            cell(self.peer.filter(|&peer| peer != 0)),
            match self.pid {
                Some(pid) => format!("{command}[{pid}]"),
                None => format!("[{command}]"),
            },
            cell(sum(self.sq_queued, self.sq_started)),
            cell(self.sq_waits_for.as_ref()),
            cell(sum(self.retries, self.rnr_retries)),
            cell(self.rq_queued),
            cell(self.rq_waits_for.as_ref()),
        ]
    }
}

fn show(devices: &[Device], out: &mut impl Write) -> io::Result<()> {
    if devices.is_empty() {
        writeln!(out, "There are no RDMA devices.")?;
    }
    for device in devices {
        let netdev = device.netdev.as_ref().map(|name| format!(" on {name}"));
        let (name, state) = (&device.name, &device.state);
        writeln!(out, "{name}{}: {state}", netdev.unwrap_or_default())?;
        let titles = (!device.qps.is_empty()).then(|| Qp::TITLES.map(String::from));
        let rows = device.qps.iter().map(Qp::row);
        table::write(out, titles.into_iter().chain(rows))?;
    }
    Ok(())
}

pub(crate) fn status(options: &Status, out: &mut (impl Write + IsTerminal)) -> Result<()> {
    loop {
        let devices = snapshot()?;
        if options.json {
            writeln!(out, "{}", serde_json::to_string(&devices)?)?;
        } else {
            if options.watch {
                let between = if out.is_terminal() {
                    CLEAR_SCREEN
                } else {
                    "\n"
                };
                out.write_all(between.as_bytes())?;
            }
            show(&devices, out)?;
        }
        if !options.watch {
            return Ok(());
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}
