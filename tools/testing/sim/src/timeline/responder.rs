// SPDX-License-Identifier: GPL-2.0

//! SENDs and WRITEs at a reliable responder, and the checks that all requests pass.

use super::*;
use crate::roce::qp::Access;

#[test]
fn a_send_is_reassembled_into_one_receive() {
    play(
        RELIABLE,
        "recv 1 buf=1000 len=600
         < SEND_FIRST 0 data=0+256
         < SEND_MIDDLE 1 data=256+256
         = store 1000 data=0+256
         = store 1256 data=256+256
         < SEND_LAST_IMM 2 imm=6 data=512+88 solicited ask
         = store 1512 data=512+88
         = recv 1 Success len=600 imm=6 solicited
         > ACK 2 msn=1",
    );
}

#[test]
fn a_write_takes_a_receive_only_for_immediate_data() {
    play(
        RELIABLE,
        "recv 1 len=0
         < WRITE_FIRST 0 at=1000 len=300 data=0+256
         < WRITE_LAST 1 data=256+44 ask
         = store 1000 data=0+256
         = store 1256 data=256+44
         > ACK 1 msn=1
         < WRITE_ONLY_IMM 2 at=2000 len=5 imm=9 data=0+5 ask
         = store 2000 data=0+5
         = recv 1 Success write len=5 imm=9
         > ACK 2 msn=2",
    );
}

#[test]
fn one_ack_covers_a_burst_and_an_empty_write_needs_no_key() {
    play(
        RELIABLE,
        "< WRITE_ONLY 0 len=0 key=99 ask
         < WRITE_ONLY 1 len=0 ask
         < WRITE_ONLY 2 len=0
         > ACK 2 msn=3
         < WRITE_ONLY 3 len=0
         .",
    );
}

#[test]
fn a_gap_gets_one_sequence_nak() {
    play(
        RELIABLE,
        "< WRITE_ONLY 0 len=0 ask
         < WRITE_ONLY 2 data=8+8
         > ACK 1 nak=sequence msn=1
         < WRITE_ONLY 3 data=8+8 ask
         .
         < WRITE_ONLY 1 len=0 ask
         > ACK 1 msn=2
         < WRITE_ONLY 3 data=8+8
         > ACK 2 nak=sequence msn=2
         count out_of_seq_request 3",
    );
}

#[test]
fn a_gap_that_closes_within_the_burst_gets_no_nak() {
    play(
        RELIABLE,
        "< WRITE_ONLY 1 len=0
         < WRITE_ONLY 0 len=0
         > ACK 0 msn=1",
    );
}

#[test]
fn a_duplicate_is_acknowledged_and_not_executed() {
    play(
        RELIABLE,
        "recv 1
         recv 2
         < SEND_ONLY 0 data=8+8
         < WRITE_ONLY 1 at=100 data=8+8
         = store 0 data=8+8
         = recv 1 Success len=8
         = store 100 data=8+8
         < SEND_ONLY 0 data=8+8 ask
         < WRITE_ONLY 1 at=100 data=8+8
         > ACK 1 msn=2
         count duplicate_request 2",
    );
}

#[test]
fn a_duplicate_does_not_displace_a_nak() {
    play(
        RELIABLE,
        "< WRITE_ONLY 1 len=0
         < WRITE_ONLY -1 len=0 ask
         > ACK 0 nak=sequence msn=0",
    );
}

#[test]
fn half_of_the_psns_are_duplicates() {
    play(
        RELIABLE,
        "< SEND_ONLY -8388608 ask
         > ACK -1 msn=0
         < SEND_ONLY 8388607 ask
         > ACK 0 nak=sequence msn=0",
    );
}

#[test]
fn an_empty_queue_gives_rnr_and_silence_until_the_packet_returns() {
    play(
        RELIABLE,
        "< SEND_ONLY 0 data=8+8
         < SEND_ONLY 1
         > ACK 0 rnr=12 msn=0
         < SEND_ONLY 2 ask
         .
         < SEND_ONLY 0 data=8+8
         > ACK 0 rnr=12 msn=0
         recv 1
         < SEND_ONLY 0 data=8+8 ask
         = store 0 data=8+8
         = recv 1 Success len=8
         > ACK 0 msn=1
         count send_rnr_err 2",
    );
}

#[test]
fn a_write_with_immediate_data_meets_rnr_at_its_last_packet() {
    play(
        RELIABLE,
        "< WRITE_FIRST 0 len=300 data=1000+256
         < WRITE_LAST_IMM 1 imm=1 data=1256+44
         = store 0 data=1000+256
         > ACK 1 rnr=12 msn=0
         recv 1
         < WRITE_LAST_IMM 1 imm=1 data=1256+44 ask
         = store 256 data=1256+44
         = recv 1 Success write len=300 imm=1
         > ACK 1 msn=1",
    );
}

#[test]
fn a_send_invalidates_a_key_before_it_completes() {
    play(
        RELIABLE,
        "recv 1
         recv 2
         < SEND_ONLY_INV 0 inv=2
         = invalidate 2
         = recv 1 Success len=0 inv=2
         < SEND_ONLY_INV 1 inv=2
         > ACK 1 nak=access msn=1
         = state Error
         = recv 2 RemoteInvalidRequest",
    );
}

#[test]
fn a_write_with_immediate_data_and_a_bad_key_fails_its_receive() {
    const REFUSED: &str = "< WRITE_ONLY_IMM 0 key=99 data=0+8
        > ACK 0 nak=access msn=0
        = state Error";
    play(
        RELIABLE,
        &format!("recv 1\n{REFUSED}\n= recv 1 LocalAccess"),
    );
    play(RELIABLE, &format!("{REFUSED}\n= event AccessViolation"));
}

#[test]
fn an_invalid_request_ends_the_connection() {
    for packet in [
        "SEND_MIDDLE 0 data=0+256",
        "SEND_LAST 0 data=0+8",
        "WRITE_LAST 0 data=0+8",
        "SEND_FIRST 0 data=0+252",
        "SEND_ONLY 0 data=0+257",
        "WRITE_ONLY 0 len=9 data=0+8",
        "WRITE_ONLY 0 len=7 data=0+8",
        "WRITE_FIRST 0 len=256 data=0+256",
        "WRITE_FIRST 0 len=2147483649 data=0+256",
        "READ 0 len=2147483649",
        "FETCH_ADD 0 at=4",
        "COMPARE_SWAP 0 at=1",
    ] {
        let script = format!(
            "recv 1
             < {packet}
             < WRITE_ONLY 0 data=8+8
             > ACK 0 nak=invalid msn=0
             = state Error
             = event InvalidRequest
             = recv 1 Flushed"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_message_must_go_on_as_it_began() {
    for packet in [
        "SEND_FIRST 1 data=0+256",
        "SEND_ONLY 1",
        "SEND_MIDDLE 1 data=0+252",
        "WRITE_LAST 1",
        "READ 1",
    ] {
        let script = format!(
            "recv 1
             < SEND_FIRST 0 data=300+256
             < {packet}
             = store 0 data=300+256
             > ACK 1 nak=invalid msn=0
             = state Error
             = recv 1 RemoteInvalidRequest"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_write_must_keep_to_its_length() {
    for packet in [
        "WRITE_MIDDLE 1 data=0+256",
        "WRITE_LAST 1 data=0+45",
        "WRITE_LAST 1 data=0+43",
    ] {
        let script = format!(
            "< WRITE_FIRST 0 len=300 data=300+256
             < {packet}
             = store 0 data=300+256
             > ACK 1 nak=invalid msn=0
             = state Error
             = event InvalidRequest"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_bad_key_range_or_right_touches_nothing() {
    for packet in [
        "WRITE_ONLY 0 key=99 data=0+8",
        "WRITE_ONLY 0 key=3 data=0+8",
        "WRITE_FIRST 0 at=9700 len=301 data=0+256",
        "READ 0 key=99",
        "READ 0 at=9700 len=301",
        "READ 0 at=18446744073709551615",
        "FETCH_ADD 0 key=3",
        "COMPARE_SWAP 0 at=10000",
    ] {
        let script = format!(
            "< {packet}
             > ACK 0 nak=access msn=0
             = state Error
             = event AccessViolation"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn the_queue_pair_must_grant_the_operation() {
    for (packet, right) in [
        ("WRITE_ONLY 0 data=0+8", Access::REMOTE_WRITE),
        ("ATOMIC_WRITE 0 value=1", Access::REMOTE_WRITE),
        ("READ 0", Access::REMOTE_READ),
        ("FETCH_ADD 0", Access::REMOTE_ATOMIC),
        ("FLUSH 0 flush=2", Access(1 << 9)),
    ] {
        let script = format!(
            "< {packet}
             > ACK 0 nak=invalid msn=0
             = state Error
             = event InvalidRequest"
        );
        play_with(
            RC,
            |config| config.attributes.access = Access(!right.0),
            &script,
        );
    }
}

#[test]
fn a_region_may_vanish_within_a_write() {
    play(
        RELIABLE,
        "< WRITE_FIRST 0 len=300 data=300+256
         = store 0 data=300+256
         revoke 1
         < WRITE_LAST 1 data=0+44
         > ACK 1 nak=access msn=0
         = state Error
         = event AccessViolation",
    );
}

#[test]
fn a_bad_receive_fails_at_both_ends() {
    for (receive, nak, status) in [
        ("len=7", "invalid", "LocalLength"),
        ("defective", "operation", "LocalOperation"),
        ("buf=9999", "operation", "LocalProtection"),
    ] {
        let script = format!(
            "recv 1 {receive}
             recv 2
             < SEND_ONLY 0 data=0+8
             > ACK 0 nak={nak} msn=0
             = state Error
             = recv 1 {status}
             = recv 2 Flushed"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_receive_may_overflow_in_a_later_packet() {
    play(
        RELIABLE,
        "recv 1 len=299
         < SEND_FIRST 0 data=300+256
         < SEND_LAST 1 data=0+44
         = store 0 data=300+256
         > ACK 1 nak=invalid msn=0
         = state Error
         = recv 1 LocalLength",
    );
}

#[test]
fn packets_of_another_transport_are_dropped() {
    play(
        RC,
        "recv 1
         post 2 send
         > SEND_ONLY 0 data=0+8
         < SEND_ONLY 0 transport=1
         < SEND_ONLY 0 transport=3
         < SEND_ONLY 0 transport=5
         < ACK 0 transport=5
         .
         count drop_bad_opcode 4",
    );
}
