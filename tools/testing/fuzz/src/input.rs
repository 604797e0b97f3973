// SPDX-License-Identifier: GPL-2.0

//! Turns a fuzzer's bytes into choices. Once they are used up, every choice is zero.

pub struct Input<'a>(pub &'a [u8]);

impl<'a> Input<'a> {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn byte(&mut self) -> u8 {
        self.take(1).first().copied().unwrap_or(0)
    }

    pub fn flag(&mut self) -> bool {
        self.byte() & 1 != 0
    }

    /// Is true for few of the values of a byte.
    pub fn rarely(&mut self) -> bool {
        self.byte() >= 0xf0
    }

    pub fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[usize::from(self.byte()) % choices.len()]
    }

    /// Any number, though small ones, and those near a power of two, take fewer bytes.
    pub fn long(&mut self) -> u64 {
        let mut little_endian = |len| {
            let bytes = self.take(len).iter().rev();
            bytes.fold(0, |number, &byte| (number << 8) | u64::from(byte))
        };
        match little_endian(1) {
            small @ ..0xc0 => small,
            high @ 0xc0..0xe8 => ((high - 0xc0) << 8) | little_endian(1),
            0xe8..0xf4 => {
                let power = 1u64.checked_shl(little_endian(1) as u32 % 65).unwrap_or(0);
                power.wrapping_add_signed((little_endian(1) as i8).into())
            }
            0xf4..0xfa => little_endian(4),
            _ => little_endian(8),
        }
    }

    pub fn word(&mut self) -> u32 {
        self.long() as u32
    }

    /// Any word, but rarely one that is not below `limit`.
    pub fn mostly_below(&mut self, limit: u8) -> u32 {
        match self.byte() {
            0xf0.. => self.word(),
            byte => (byte % limit).into(),
        }
    }

    /// Up to `max` bytes.
    pub fn bytes(&mut self, max: u8) -> &'a [u8] {
        let len = usize::from(self.byte()) % (usize::from(max) + 1);
        self.take(len)
    }

    fn take(&mut self, len: usize) -> &'a [u8] {
        let taken;
        (taken, self.0) = self.0.split_at(len.min(self.0.len()));
        taken
    }
}
