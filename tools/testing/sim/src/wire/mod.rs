// SPDX-License-Identifier: GPL-2.0

//! The tests of packet formats that need random input or long vectors. The small ones are in the
//! files that they test. No expected value here comes from the code under test.

mod headers;
mod icrc;
mod ip_udp;
mod vectors;

fn hex(text: &str) -> Vec<u8> {
    let digits: Vec<_> = text
        .chars()
        .filter(|c| !c.is_whitespace())
        .map(|c| c.to_digit(16).unwrap() as u8)
        .collect();
    digits
        .chunks(2)
        .map(|pair| (pair[0] << 4) | pair[1])
        .collect()
}
