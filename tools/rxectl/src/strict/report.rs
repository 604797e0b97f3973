// SPDX-License-Identifier: GPL-2.0

//! Folds repeated findings, and prints the others to stderr.

use std::collections::BTreeMap;
use std::io::Write;
use std::sync::mpsc::{channel, Sender};
use std::thread::{self, JoinHandle};

use super::backtrace;
use super::check::{Checker, Finding, Site};
use super::rules::Rule;
use crate::devices::Devices;

/// A report up to its backtrace, and the frames for that.
type Job = (String, Option<String>);

#[derive(Default)]
pub(super) struct Reports {
    /// How often each was found, by its rule, the name of its process and its stack.
    counts: BTreeMap<(Rule, String, Option<u64>), u64>,
    /// Reading debug information takes long, and meanwhile the module's log would fill up.
    printer: Option<(Sender<Job>, JoinHandle<()>)>,
}

impl Reports {
    pub(super) fn add(&mut self, finding: &Finding, checker: &Checker, devices: &mut Devices) {
        let (site, process) = (finding.site, checker.process_name(finding.site.pid));
        let count = self
            .counts
            .entry((finding.rule, process.into(), site.stack))
            .or_default();
        *count += 1;
        if *count > 1 {
            return;
        }
        let text = describe(finding, process, &devices.name(site.device));
        let frames = site.stack.and_then(|stack| checker.frames(stack));
        // Started this late, the thread has the signal mask that the command is waited for with.
        let (jobs, _) = self.printer.get_or_insert_with(|| {
            let (jobs, queue) = channel();
            (jobs, thread::spawn(|| queue.into_iter().for_each(print)))
        });
        _ = jobs.send((text, frames.map(String::from)));
    }

    /// Prints a summary, and returns the number of reports.
    pub(super) fn finish(self) -> usize {
        if let Some((jobs, printer)) = self.printer {
            drop(jobs);
            _ = printer.join();
        }
        for ((rule, process, _), count) in self.counts.iter().filter(|(_, &count)| count > 1) {
            say(&format!(
                "rxectl: {} in {process} was found {count} times\n",
                rule.name()
            ));
        }
        self.counts.len()
    }
}

/// In one piece, since the command writes there too.
pub(super) fn say(text: &str) {
    _ = std::io::stderr().write_all(text.as_bytes());
}

/// The strict device starts requests late, so a program that does not wait for them loses them.
pub(super) fn hint_at_abandoned(checker: &Checker, devices: &mut Devices) {
    let first_of_each: BTreeMap<_, _> = (checker.abandoned.values().rev())
        .map(|site| (checker.process_name(site.pid), site))
        .collect();
    for (process, site) in first_of_each {
        let text = "rxectl: hint: a QP was destroyed before its sends had completed, so \
                    they may be lost\n";
        let place = place(site, process, &devices.name(site.device));
        let frames = site.stack.and_then(|stack| checker.frames(stack));
        print((
            text.to_owned() + &field("Where:", &place),
            frames.map(String::from),
        ));
    }
}

fn place(site: &Site, process: &str, device: &str) -> String {
    let mut place = format!("process {} ({process}), device {device}", site.pid);
    if site.qp != 0 {
        place += &format!(", QP {}", site.qp);
    }
    if let Some(wr_id) = site.wr_id {
        place += &format!(", wr_id {wr_id:#x}");
    }
    place
}

fn describe(finding: &Finding, process: &str, device: &str) -> String {
    let Finding { rule, site, what } = finding;
    let (name, summary) = (rule.name(), rule.summary());
    format!("rxectl: misuse: {name}: {summary}\n")
        + &field("Where:", &place(site, process, device))
        + &field("What:", what)
        + &field("On a NIC:", rule.on_a_nic())
}

/// `text` beside its label, wrapped to 100 columns.
fn field(label: &str, text: &str) -> String {
    let mut lines = vec![format!("  {label:9}")];
    for word in text.split(' ') {
        match lines.last_mut() {
            Some(line) if line.len() + word.len() < 100 => *line += &format!(" {word}"),
            _ => lines.push(format!("{:11} {word}", "")),
        }
    }
    lines.join("\n") + "\n"
}

fn print((mut text, frames): Job) {
    let mut label = "Call:";
    for line in frames.iter().flat_map(|frames| backtrace::render(frames)) {
        text += &format!("  {:9} {line}\n", std::mem::take(&mut label));
    }
    say(&text);
}
