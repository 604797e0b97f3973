// SPDX-License-Identifier: GPL-2.0

//! Netlink requests, their replies and their errors.

use std::fmt;
use std::os::fd::{AsRawFd, OwnedFd};

use nix::errno::Errno;
use nix::libc::{NLA_TYPE_MASK, NLMSG_DONE, NLMSG_ERROR, NLM_F_ACK, NLM_F_DUMP, NLM_F_REQUEST};
use nix::sys::socket::{self, AddressFamily, MsgFlags, SockFlag, SockProtocol, SockType};

const HEADER: usize = 16;
const ATTRIBUTE_HEADER: usize = 4;
/// `NLM_F_CAPPED`: the error does not repeat the request's payload.
const CAPPED: u16 = 0x100;
/// `NLMSGERR_ATTR_MSG`.
const REASON: u16 = 1;

/// A failed request, with the kernel's reason if it gave one.
#[derive(Debug, PartialEq)]
pub(crate) struct Error {
    pub(crate) errno: Errno,
    reason: Option<String>,
}

impl From<Errno> for Error {
    fn from(errno: Errno) -> Self {
        let reason = None;
        Self { errno, reason }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(self.reason.as_deref().unwrap_or(self.errno.desc()))
    }
}

impl std::error::Error for Error {}

/// The `N` bytes at `offset`.
pub(crate) fn field<const N: usize>(bytes: &[u8], offset: usize) -> Option<[u8; N]> {
    bytes.get(offset..)?.first_chunk().copied()
}

pub(crate) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let len = (ATTRIBUTE_HEADER + value.len()) as u16;
    let mut bytes = [&len.to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    bytes.resize(bytes.len().next_multiple_of(4), 0);
    bytes
}

pub(crate) fn find_attribute(mut attributes: &[u8], kind: u16) -> Option<&[u8]> {
    loop {
        let len = usize::from(u16::from_ne_bytes(field(attributes, 0)?));
        let value = attributes.get(ATTRIBUTE_HEADER..len)?;
        if u16::from_ne_bytes(field(attributes, 2)?) & NLA_TYPE_MASK as u16 == kind {
            return Some(value);
        }
        attributes = attributes.get(len.next_multiple_of(4)..)?;
    }
}

pub(crate) fn find_text(attributes: &[u8], kind: u16) -> Option<String> {
    let text = String::from_utf8_lossy(find_attribute(attributes, kind)?);
    Some(text.trim_end_matches('\0').to_owned())
}

/// Splits the first message off `bytes`: its type, its flags and its payload.
fn next_message<'a>(bytes: &mut &'a [u8]) -> Option<(i32, u16, &'a [u8])> {
    let len = u32::from_ne_bytes(field(bytes, 0)?) as usize;
    let kind = u16::from_ne_bytes(field(bytes, 4)?);
    let flags = u16::from_ne_bytes(field(bytes, 6)?);
    let payload = bytes.get(HEADER..len)?;
    *bytes = bytes.get(len.next_multiple_of(4)..).unwrap_or_default();
    Some((kind.into(), flags, payload))
}

/// Reads the message that ends a reply: an errno, the request again, and attributes.
fn verdict(flags: u16, payload: &[u8]) -> Result<(), Error> {
    let errno = match field(payload, 0).map(i32::from_ne_bytes) {
        Some(code @ ..0) => Errno::from_raw(-code),
        _ => return Ok(()),
    };
    let repeated = match field(payload, 4) {
        Some(len) if flags & CAPPED == 0 => u32::from_ne_bytes(len) as usize,
        _ => HEADER,
    };
    let attributes = payload.get(4 + repeated.next_multiple_of(4)..);
    let reason = attributes.and_then(|attributes| find_text(attributes, REASON));
    Err(Error { errno, reason })
}

pub(crate) struct Socket {
    fd: OwnedFd,
    buffer: Vec<u8>,
}

impl Socket {
    /// No other program inherits it, so it is closed when this one ends.
    pub(crate) fn open(protocol: SockProtocol) -> Result<Self, Error> {
        let flags = SockFlag::SOCK_CLOEXEC;
        Ok(Self {
            fd: socket::socket(AddressFamily::Netlink, SockType::Raw, flags, protocol)?,
            buffer: vec![0; 128 << 10],
        })
    }

    /// Returns the payload of the reply, which is empty if there is only an acknowledgement.
    pub(crate) fn request(&mut self, kind: u16, payload: &[u8]) -> Result<Vec<u8>, Error> {
        let mut replies = self.exchange(kind, NLM_F_ACK, payload)?;
        Ok(replies.pop().unwrap_or_default())
    }

    /// Returns the payload of each reply.
    pub(crate) fn dump(&mut self, kind: u16) -> Result<Vec<Vec<u8>>, Error> {
        self.exchange(kind, NLM_F_DUMP, &[])
    }

    fn exchange(&mut self, kind: u16, flags: i32, payload: &[u8]) -> Result<Vec<Vec<u8>>, Error> {
        let len = ((HEADER + payload.len()) as u32).to_ne_bytes();
        let flags = ((NLM_F_REQUEST | flags) as u16).to_ne_bytes();
        let request = [&len[..], &kind.to_ne_bytes(), &flags, &[0; 8], payload].concat();
        socket::send(self.fd.as_raw_fd(), &request, MsgFlags::empty())?;
        let mut replies = Vec::new();
        loop {
            let len = socket::recv(self.fd.as_raw_fd(), &mut self.buffer, MsgFlags::empty())?;
            let mut bytes = &self.buffer[..len];
            while !bytes.is_empty() {
                match next_message(&mut bytes).ok_or(Errno::EBADMSG)? {
                    (NLMSG_ERROR | NLMSG_DONE, flags, payload) => {
                        return verdict(flags, payload).map(|()| replies)
                    }
                    (_, _, payload) => replies.push(payload.to_vec()),
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_is_found_behind_a_padded_one() {
        let bytes = [attribute(1, b"odd"), attribute(2, b"rxe0\0")].concat();
        assert_eq!(find_attribute(&bytes, 1), Some(&b"odd"[..]));
        assert_eq!(find_text(&bytes, 2).as_deref(), Some("rxe0"));
        assert_eq!(find_attribute(&bytes, 3), None);
        assert_eq!(find_attribute(&[0; 8], 3), None);
    }

    #[test]
    fn an_error_has_its_reason_whether_or_not_it_repeats_the_request() {
        for (flags, repeated) in [(0, 24), (CAPPED, HEADER)] {
            let mut payload = [(-22i32).to_ne_bytes(), 24u32.to_ne_bytes()].concat();
            payload.resize(4 + repeated, 0);
            assert_eq!(verdict(flags, &payload), Err(Errno::EINVAL.into()));
            payload.extend(attribute(REASON, b"why\0"));
            assert_eq!(verdict(flags, &payload).unwrap_err().to_string(), "why");
        }
    }
}
