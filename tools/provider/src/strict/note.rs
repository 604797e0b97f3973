// SPDX-License-Identifier: GPL-2.0

//! The notes that the provider sends to `rxectl`, a line each. Both are built from this file.

// Each side uses the half that the other does not.
#![allow(dead_code)]

/// Holds the path of a pipe, a colon and the pipe's inode number.
pub(crate) const VARIABLE: &std::ffi::CStr = c"RXE_RS_STRICT";
/// Keeps a line within `PIPE_BUF`, so that those of several processes do not mix.
pub(crate) const MAX_TEXT: usize = 3800;

macro_rules! kinds {
    ($($(#[$doc:meta])* $kind:ident,)*) => {
        /// The comments say what [`Note::values`] holds.
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
        pub(crate) enum Kind { #[default] $($(#[$doc])* $kind,)* }

        const KINDS: &[Kind] = &[$(Kind::$kind,)*];
    };
}

kinds! {
    /// Defines [`Note::stack`]. The text has a file, a hexadecimal address in it and a symbol for
    /// each frame, all separated by tabs.
    Stack,
    /// The QP's sends are posted from this stack from now on.
    Sending,
    /// A receive is posted. The address and the lkey of its first SGE.
    Receiving,
    /// The post is refused, as are the next five. The QP's state.
    WrongState,
    /// The opcode.
    WrongOpcode,
    /// The number, and its limit.
    TooManySges,
    /// The length, and its limit.
    TooMuchInline,
    /// The requests that fill the ring.
    SendQueueFull,
    /// The queue's size.
    ReceiveQueueFull,
    /// A destroy verb waits for completion events. How many were taken and acknowledged.
    /// [`Note::wr_id`] is the object's address.
    AwaitsCqEvents,
    /// The same for asynchronous events.
    AwaitsAsyncEvents,
    /// That verb has returned.
    Resumed,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Note {
    pub(crate) kind: Kind,
    /// Nanoseconds on the real-time clock, which orders notes among the module's records.
    pub(crate) time: u64,
    pub(crate) pid: u64,
    /// The index that `rdma dev` shows.
    pub(crate) device: u64,
    /// 0 if it is about another object.
    pub(crate) qp: u64,
    pub(crate) wr_id: u64,
    pub(crate) stack: u64,
    pub(crate) values: [u64; 2],
    /// The name of the process, unless the kind says otherwise.
    pub(crate) text: String,
}

impl Note {
    pub(crate) fn encode(&self) -> String {
        let (kind, [first, second]) = (self.kind as u8, self.values);
        let Self {
            time,
            pid,
            device,
            qp,
            wr_id,
            stack,
            ..
        } = self;
        let text = self.text.replace('\n', " ");
        format!("{kind} {time} {pid} {device} {qp} {wr_id} {stack} {first} {second} {text}\n")
    }

    pub(crate) fn decode(line: &str) -> Option<Self> {
        let mut fields = line.strip_suffix('\n')?.splitn(10, ' ');
        let mut number = || fields.next()?.parse::<u64>().ok();
        Some(Self {
            kind: *KINDS.get(usize::try_from(number()?).ok()?)?,
            time: number()?,
            pid: number()?,
            device: number()?,
            qp: number()?,
            wr_id: number()?,
            stack: number()?,
            values: [number()?, number()?],
            text: fields.next()?.into(),
        })
    }
}
