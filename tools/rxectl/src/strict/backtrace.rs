// SPDX-License-Identifier: GPL-2.0

//! Turns the provider's frames into functions and lines, with binutils' `addr2line` if it is there.

use std::io::Read;
use std::process::{Command, Stdio};

struct Frame<'a> {
    file: &'a str,
    address: &'a str,
    /// Empty unless the function is exported.
    symbol: &'a str,
}

/// A line for each call, the innermost first, from the text of a `Kind::Stack` note.
pub(super) fn render(stack: &str) -> Vec<String> {
    render_with(stack, addr2line)
}

fn render_with(stack: &str, look_up: impl Fn(&[Frame]) -> Option<String>) -> Vec<String> {
    let fields: Vec<_> = stack.split('\t').collect();
    let frames = fields.chunks_exact(3).map(|fields| Frame {
        file: fields[0],
        address: fields[1],
        symbol: fields[2],
    });
    let mut lines = Vec::new();
    for frames in frames.collect::<Vec<_>>().chunk_by(|a, b| a.file == b.file) {
        let output = format!("\n{}", look_up(frames).unwrap_or_default());
        let mut answers = output.split("\n0x").skip(1);
        for frame in frames {
            for (function, place) in calls(frame, answers.next().unwrap_or_default()) {
                lines.push(format!("#{} {function} {place}", lines.len()));
                if function == "main" {
                    return lines;
                }
            }
        }
    }
    lines
}

/// `answer` has the address, and then a function and its line for each level of inlining.
fn calls<'a>(frame: &Frame<'a>, answer: &'a str) -> Vec<(&'a str, String)> {
    let lines: Vec<_> = answer.lines().skip(1).collect();
    let call = |&pair: &&[&'a str]| {
        let place = pair[1].split(" (discriminator").next()?;
        let line: u32 = place.rsplit_once(':')?.1.parse().ok()?;
        (line > 0).then(|| (pair[0], format!("at {place}")))
    };
    let pairs: Vec<_> = lines.chunks_exact(2).collect();
    let calls: Vec<_> = pairs.iter().filter_map(call).collect();
    if !calls.is_empty() {
        return calls;
    }
    // In a stripped library, addr2line names the nearest export, which may be another function.
    let guess = lines.first().filter(|_| !frame.file.contains(".so"));
    let names = [frame.symbol, guess.copied().unwrap_or_default()];
    let function = names.into_iter().find(|name| !name.is_empty());
    vec![(
        function.unwrap_or("??"),
        format!("in {}+0x{}", frame.file, frame.address),
    )]
}

/// All `frames` are in one file.
fn addr2line(frames: &[Frame]) -> Option<String> {
    let mut child = Command::new("addr2line")
        .args(["-a", "-f", "-i", "-C", "-e", frames.first()?.file, "--"])
        .args(frames.iter().map(|frame| frame.address))
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let mut output = String::new();
    let read = child
        .stdout
        .take()
        .map(|mut it| it.read_to_string(&mut output));
    // The loop that waits for the command may reap it first.
    _ = child.wait();
    read?.ok().map(|_| output)
}

#[cfg(test)]
mod tests {
    use super::*;

    const STACK: &str = "/lib.so\t10\tlib_send\t/app\t20\t\t/app\t30\t\t/libc.so\t40\t\t";

    #[test]
    fn inlined_calls_are_shown_and_nothing_beyond_main() {
        let look_up = |frames: &[Frame]| match frames[0].file {
            "/lib.so" => Some("0x10\n??\n??:0\n".into()),
            _ => {
                Some("0x20\npost\nv.h:3\nrun\na.c:7 (discriminator 1)\n0x30\nmain\na.c:9\n".into())
            }
        };
        let expected = [
            "#0 lib_send in /lib.so+0x10",
            "#1 post at v.h:3",
            "#2 run at a.c:7",
            "#3 main at a.c:9",
        ];
        assert_eq!(render_with(STACK, look_up), expected);
    }

    #[test]
    fn without_addr2line_each_frame_has_its_file_and_address() {
        let lines = render_with(STACK, |_| None);
        assert_eq!((lines.len(), &*lines[1]), (4, "#1 ?? in /app+0x20"));
    }
}
