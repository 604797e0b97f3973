// SPDX-License-Identifier: GPL-2.0

//! The pipe through which the provider sends its notes.
//!
//! The command opens it by its path in `/proc`, which works in any network namespace and after its
//! inherited files are closed, and leaves nothing on disk.

use std::fs::File;
use std::io::{BufRead, BufReader};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::fs::MetadataExt;

use nix::fcntl::{fcntl, FcntlArg, OFlag};
use nix::unistd::pipe2;

use super::note::Note;

const CAPACITY: usize = 1 << 20;

pub(super) struct Channel {
    reader: BufReader<File>,
    /// Without a writer, the pipe would read as ended.
    _writer: OwnedFd,
    /// The value of the provider's variable.
    pub(super) address: String,
}

impl Channel {
    pub(super) fn new() -> std::io::Result<Self> {
        let (reader, _writer) = pipe2(OFlag::O_CLOEXEC | OFlag::O_NONBLOCK)?;
        let (number, reader) = (reader.as_raw_fd(), File::from(reader));
        // A smaller pipe only slows the command down.
        _ = fcntl(number, FcntlArg::F_SETPIPE_SZ(CAPACITY as _));
        let (pid, inode) = (std::process::id(), reader.metadata()?.ino());
        Ok(Self {
            reader: BufReader::new(reader),
            _writer,
            address: format!("/proc/{pid}/fd/{number}:{inode}"),
        })
    }

    /// At least the notes that were sent before this call. A busy command cannot keep it reading.
    pub(super) fn drain(&mut self) -> Vec<Note> {
        let (mut notes, mut line, mut total) = (Vec::new(), String::new(), 0);
        while total < 2 * CAPACITY {
            line.clear();
            let Ok(len @ 1..) = self.reader.read_line(&mut line) else {
                break;
            };
            total += len;
            notes.extend(Note::decode(&line));
        }
        notes
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::super::note::Kind;
    use super::*;

    #[test]
    fn notes_arrive_by_the_path_and_garbage_is_skipped() {
        let mut channel = Channel::new().unwrap();
        assert_eq!(channel.drain(), []);
        let note = Note {
            kind: Kind::Resumed,
            wr_id: u64::MAX,
            values: [1, 2],
            text: "a name".into(),
            ..Default::default()
        };
        let path = channel.address.rsplit_once(':').unwrap().0;
        let mut pipe = File::options().write(true).open(path).unwrap();
        write!(pipe, "99 1 1 1 1 1 1 1 1 x\n1 2\n{}", note.encode()).unwrap();
        assert_eq!(channel.drain(), [note]);
    }
}
