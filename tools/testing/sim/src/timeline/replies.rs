// SPDX-License-Identifier: GPL-2.0

//! Requests that get a reply of their own: READ, the atomics, FLUSH and ATOMIC WRITE.

use super::*;
use crate::roce::receive::Reply;

#[test]
fn a_read_is_cut_at_the_mtu() {
    play(
        RELIABLE,
        "< READ 0 at=100 len=600
         > RESPONSE_FIRST 0 msn=1 data=100+256
         > RESPONSE_MIDDLE 1 data=356+256
         > RESPONSE_LAST 2 msn=1 data=612+88
         < READ 3 len=256
         > RESPONSE_ONLY 3 msn=2 data=0+256
         < READ 4 len=0 key=99
         > RESPONSE_ONLY 4 msn=3",
    );
}

#[test]
fn copies_of_a_read_that_piled_up_get_one_answer() {
    play(
        RELIABLE,
        "budget 0
         < READ 0
         .
         < READ 0
         < READ 0
         < READ 0
         > RESPONSE_ONLY 0 msn=1 data=0+8",
    );
}

#[test]
fn a_read_stays_ahead_of_the_write_after_it() {
    play(
        RELIABLE,
        "< READ 0
         < WRITE_ONLY 1 data=50+8 ask
         > RESPONSE_ONLY 0 msn=1 data=0+8
         = store 0 data=50+8
         > ACK 1 msn=2",
    );
}

#[test]
fn an_acknowledgement_waits_for_earlier_replies() {
    for (psn, answer) in [(2, "2 msn=2"), (3, "2 nak=sequence msn=1")] {
        let script = format!(
            "< READ 0 len=300
             < WRITE_ONLY {psn} len=0 ask
             budget 1
             > RESPONSE_FIRST 0 msn=1 data=0+256
             budget 1
             > RESPONSE_LAST 1 msn=1 data=256+44
             > ACK {answer}"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_duplicate_read_is_executed_again_from_where_it_asks() {
    play(
        RELIABLE,
        "< READ 0 len=300
         < WRITE_ONLY 2 at=256 len=44 data=900+44
         > RESPONSE_FIRST 0 msn=1 data=0+256
         > RESPONSE_LAST 1 msn=1 data=256+44
         = store 256 data=900+44
         < READ 1 at=256 len=44
         > RESPONSE_ONLY 1 msn=1 data=900+44
         < READ 3 len=0
         > RESPONSE_ONLY 3 msn=3",
    );
}

#[test]
fn a_duplicate_read_starts_again_and_leaves_later_replies_due() {
    play(
        RELIABLE,
        "< READ 0 len=300
         < READ 2
         < WRITE_ONLY 3 len=0 ask
         budget 1
         > RESPONSE_FIRST 0 msn=1 data=0+256
         < READ 0 len=300
         > RESPONSE_FIRST 0 msn=1 data=0+256
         > RESPONSE_LAST 1 msn=1 data=256+44
         > RESPONSE_ONLY 2 msn=2 data=0+8
         > ACK 3 msn=3",
    );
}

#[test]
fn a_duplicate_cancels_later_duplicates() {
    play(
        RELIABLE,
        "< READ 0 len=0
         < READ 1 len=0
         > RESPONSE_ONLY 0 msn=1
         > RESPONSE_ONLY 1 msn=2
         < READ 1 len=0
         < READ 0 len=0
         budget 0
         .
         budget 9
         > RESPONSE_ONLY 0 msn=1",
    );
}

#[test]
fn a_failed_duplicate_leaves_later_replies_due() {
    play(
        RELIABLE,
        "< READ 0
         > RESPONSE_ONLY 0 msn=1 data=0+8
         revoke 1
         < READ 1 key=3
         < READ 0
         budget 0
         .
         budget 9
         > ACK 0 nak=access msn=2
         > RESPONSE_ONLY 1 msn=2 data=0+8",
    );
}

#[test]
fn no_reply_follows_a_read_that_fails() {
    play(
        RELIABLE,
        "< READ 0
         < READ 1 key=3
         budget 0
         .
         revoke 1
         > ACK 0 nak=access msn=2
         = state Error
         = event AccessViolation",
    );
}

#[test]
fn a_duplicate_that_matches_no_request_is_dropped() {
    play(
        RELIABLE,
        "< READ 0
         > RESPONSE_ONLY 0 msn=1 data=0+8
         < READ 0 len=257
         < FETCH_ADD 0
         < READ -1
         .
         count duplicate_request 3",
    );
}

#[test]
fn a_duplicate_atomic_is_answered_from_the_saved_result() {
    play(
        RELIABLE,
        "< WRITE_ONLY 0 value=10
         < FETCH_ADD 1 operand=5
         = store 0 value=10
         = store 0 value=15
         > ATOMIC_ACK 1 msn=2 operand=10
         < COMPARE_SWAP 2 compare=15 operand=3
         = store 0 value=3
         > ATOMIC_ACK 2 msn=3 operand=15
         < COMPARE_SWAP 3 compare=15 operand=4
         = store 0 value=3
         > ATOMIC_ACK 3 msn=4 operand=3
         < FETCH_ADD 1 operand=5
         < COMPARE_SWAP 2 compare=15 operand=3
         > ATOMIC_ACK 1 msn=2 operand=10
         > ATOMIC_ACK 2 msn=3 operand=15
         < FETCH_ADD 4 operand=18446744073709551615
         = store 0 value=2
         > ATOMIC_ACK 4 msn=5 operand=3",
    );
}

#[test]
fn more_reads_than_were_granted_are_invalid_after_the_replies_due() {
    play_with(
        RELIABLE,
        |config| config.max_dest_rd_atomic = 1,
        "< READ 0
         < READ 1
         budget 0
         .
         budget 9
         > RESPONSE_ONLY 0 msn=1 data=0+8
         > ACK 1 nak=invalid msn=1
         = state Error
         = event InvalidRequest",
    );
}

#[test]
fn a_responder_without_resources_takes_no_read() {
    play_with(
        RELIABLE,
        |config| config.max_dest_rd_atomic = 0,
        "< READ 0
         > ACK 0 nak=invalid msn=0
         = state Error
         = event InvalidRequest",
    );
}

#[test]
fn a_region_may_vanish_within_a_read() {
    play(
        RELIABLE,
        "< READ 0 len=300
         budget 1
         > RESPONSE_FIRST 0 msn=1 data=0+256
         revoke 1
         > ACK 1 nak=access msn=1
         = state Error
         = event AccessViolation",
    );
}

#[test]
fn a_late_duplicate_of_a_read_does_not_end_the_connection() {
    play(
        RELIABLE,
        "< READ 0
         > RESPONSE_ONLY 0 msn=1 data=0+8
         revoke 1
         < READ 0
         > ACK 0 nak=access msn=1
         < READ 1 key=3
         > RESPONSE_ONLY 1 msn=2 data=0+8",
    );
}

#[test]
fn flush_and_atomic_write_are_executed_once() {
    play(
        RC,
        "< ATOMIC_WRITE 0 at=16 value=77
         = store 16 value=77
         > RESPONSE_ONLY 0 msn=1
         < FLUSH 1 at=16 len=5000
         = flush at=16 len=5000
         > RESPONSE_ONLY 1 msn=2
         < FLUSH 2 flush=19 key=2
         = flush key=2
         > RESPONSE_ONLY 2 msn=3
         < ATOMIC_WRITE 0 at=16 value=77
         < FLUSH 1 at=16 len=5000
         > RESPONSE_ONLY 0 msn=1
         > RESPONSE_ONLY 1 msn=2",
    );
}

#[test]
fn a_malformed_flush_or_atomic_write_is_invalid() {
    for packet in [
        "FLUSH 0 flush=0",
        "FLUSH 0 flush=4",
        "FLUSH 0 flush=33",
        "ATOMIC_WRITE 0 at=4 value=1",
        "ATOMIC_WRITE 0 len=16 value=1",
        "ATOMIC_WRITE 0 data=0+12",
    ] {
        let script = format!(
            "< {packet}
             > ACK 0 nak=invalid msn=0
             = state Error
             = event InvalidRequest"
        );
        play(RC, &script);
    }
}

#[test]
fn resizing_keeps_the_latest_replies() {
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            let reply = |psn| format!("< READ {psn} len=0\n> RESPONSE_ONLY {psn} msn={}", psn + 1);
            (0..6).for_each(|psn| timeline.play(&reply(psn)));
            timeline
                .endpoint
                .responder
                .replace_replies(vec![Reply::default(); 2]);
            timeline.play("< READ 3 len=0\n.");
            (4..8).for_each(|psn| timeline.play(&reply(psn)));
        },
    );
}
