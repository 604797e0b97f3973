// SPDX-License-Identifier: GPL-2.0

//! From work requests to packets.

use super::*;
use crate::host::Output;

#[test]
fn a_send_is_cut_at_the_mtu() {
    play(
        RELIABLE,
        "post 1 send len=600 buf=100 imm=5 solicited
         > SEND_FIRST 0 data=100+256
         > SEND_MIDDLE 1 data=356+256
         > SEND_LAST_IMM 2 imm=5 data=612+88 solicited
         post 2 send len=512 inv=9
         > SEND_FIRST 3 data=0+256
         > SEND_LAST_INV 4 inv=9 data=256+256
         post 3 send len=256
         > SEND_ONLY 5 data=0+256
         post 4 send len=0
         > SEND_ONLY 6",
    );
}

#[test]
fn a_write_names_its_target_once_and_solicits_only_with_immediate_data() {
    play(
        RELIABLE,
        "post 1 write at=4000 key=2 len=517 solicited
         > WRITE_FIRST 0 at=4000 key=2 len=517 data=0+256
         > WRITE_MIDDLE 1 data=256+256
         > WRITE_LAST 2 data=512+5
         post 2 write at=8 len=0 imm=3 solicited
         > WRITE_ONLY_IMM 3 at=8 len=0 imm=3 solicited",
    );
}

#[test]
fn a_read_takes_a_psn_for_each_response() {
    play(
        RELIABLE,
        "post 1 read at=4000 len=513
         post 2 read len=0
         post 3 send
         > READ 0 at=4000 len=513
         > READ 3 at=0 len=0
         > SEND_ONLY 4 data=0+8",
    );
}

#[test]
fn an_empty_read_never_has_a_key_of_zero() {
    play(
        RELIABLE,
        "post 1 read key=0 len=0
         post 2 read key=0 len=1
         > READ 0 at=0 len=0
         > READ 1 at=0 key=0 len=1",
    );
}

#[test]
fn the_budget_interrupts_a_message() {
    play(
        RELIABLE,
        "post 1 send len=600
         budget 0
         .
         budget 2
         > SEND_FIRST 0 data=0+256
         > SEND_MIDDLE 1 data=256+256
         budget 2
         > SEND_LAST 2 data=512+88",
    );
}

#[test]
fn a_full_window_holds_requests_back() {
    play_with(
        RELIABLE,
        |config| config.slots = 2,
        "post 1 send
         post 2 send
         post 3 send
         > SEND_ONLY 0 data=0+8
         > SEND_ONLY 1 data=0+8
         < ACK 0
         = send 1 Success
         > SEND_ONLY 2 data=0+8",
    );
}

#[test]
fn a_window_grows_around_its_requests_and_shrinks_when_empty() {
    play_with(
        RELIABLE,
        |config| config.slots = 1,
        "post 1 send
         post 2 send buf=100
         post 3 send buf=200
         > SEND_ONLY 0 data=0+8
         < ACK 0
         = send 1 Success
         > SEND_ONLY 1 data=100+8
         slots 4
         > SEND_ONLY 2 data=200+8
         < ACK 1 nak=sequence
         > SEND_ONLY 1 data=100+8
         > SEND_ONLY 2 data=200+8
         < ACK 2
         = send 2 Success
         = send 3 Success
         slots 1
         post 4 send
         post 5 send
         > SEND_ONLY 3 data=0+8",
    );
}

#[test]
fn a_fence_waits_for_reads_and_atomics() {
    play(
        RELIABLE,
        "post 1 read
         post 2 fetch_add buf=8
         post 3 send buf=100 fenced
         post 4 send buf=200
         > READ 0 at=0 len=8
         > FETCH_ADD 1 at=0
         < RESPONSE_ONLY 0 data=500+8
         = store 0 data=500+8
         = send 1 Success
         < ATOMIC_ACK 1 operand=4
         = store 8 value=4
         = send 2 Success
         > SEND_ONLY 2 data=100+8
         > SEND_ONLY 3 data=200+8",
    );
}

#[test]
fn a_fence_does_not_wait_for_a_send() {
    play(
        RELIABLE,
        "post 1 send
         post 2 send fenced
         > SEND_ONLY 0 data=0+8
         > SEND_ONLY 1 data=0+8",
    );
}

#[test]
fn max_rd_atomic_holds_requests_back_and_counts_a_repeat_once() {
    play_with(
        RELIABLE,
        |config| config.attributes.max_rd_atomic = 2,
        "post 1 read len=0
         post 2 compare_swap operand=1 compare=2
         post 3 read
         post 4 send buf=100
         > READ 0 at=0 len=0
         > COMPARE_SWAP 1 at=0 operand=1 compare=2
         < ACK 0 nak=sequence
         > READ 0 at=0 len=0
         > COMPARE_SWAP 1 at=0 operand=1 compare=2
         < RESPONSE_ONLY 0
         = send 1 Success
         > READ 2 at=0 len=8
         > SEND_ONLY 3 data=100+8",
    );
}

#[test]
fn local_verbs_run_once_and_complete_in_order() {
    play(
        RELIABLE,
        "post 1 send
         post 2 register
         post 3 register
         post 4 send buf=8
         > SEND_ONLY 0 data=0+8
         = execute 2
         = execute 3
         > SEND_ONLY 1 data=8+8
         < ACK 0 nak=sequence
         > SEND_ONLY 0 data=0+8
         > SEND_ONLY 1 data=8+8
         < ACK 0
         = send 1 Success
         = send 2 Success
         = send 3 Success
         < ACK 1
         = send 4 Success
         post 5 invalidate
         = execute 5
         = send 5 Success",
    );
}

#[test]
fn an_invalidation_or_a_bind_waits_until_nothing_before_it_can_be_resent() {
    for verb in ["invalidate", "bind"] {
        let script = format!(
            "post 1 send unsignaled
             post 2 {verb}
             > SEND_ONLY 0 data=0+8
             wait 300000000
             > SEND_ONLY 0 data=0+8
             < ACK 0
             = free 1
             = execute 2
             = send 2 Success"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_bad_request_fails_in_its_turn_even_if_unsignalled() {
    for (request, status) in [
        ("send defective", "LocalOperation"),
        ("send buf=9999", "LocalProtection"),
        ("send len=2147483649", "LocalLength"),
        ("fetch_add len=7", "LocalLength"),
        ("read imm=1", "LocalOperation"),
        ("write inv=1", "LocalOperation"),
        ("register key=99", "WindowBind"),
    ] {
        let script = format!(
            "post 1 send
             post 2 {request} unsignaled
             post 3 send
             > SEND_ONLY 0 data=0+8
             < ACK 0
             = send 1 Success
             = state Error
             = send 2 {status}
             = send 3 Flushed"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_buffer_may_fail_within_a_message() {
    play(
        RELIABLE,
        "post 1 send len=600 buf=9700
         > SEND_FIRST 0 data=9700+256
         = state Error
         = send 1 LocalProtection",
    );
}

#[test]
fn flush_and_atomic_write_end_on_an_empty_response() {
    play(
        RC,
        "post 1 flush at=64 len=5000 flush=2
         post 2 atomic_write at=16 buf=40
         > FLUSH 0 flush=2 at=64 len=5000
         > ATOMIC_WRITE 1 at=16 len=8 data=40+8
         < RESPONSE_ONLY 0
         = send 1 Success
         < RESPONSE_ONLY 1
         = send 2 Success
         post 3 atomic_write len=16
         = state Error
         = send 3 LocalLength",
    );
}

#[test]
fn even_an_unsignalled_request_asks_for_its_ack() {
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.input(&Line::new("post 1 send len=300 unsignaled"));
            timeline.endpoint.run_sender(0, Vec::new(), 64);
            let outputs = &timeline.endpoint.machine.outputs;
            assert!(matches!(&outputs[..], [_, Output::Packet(last)] if last.header.ack_request));
        },
    );
}
