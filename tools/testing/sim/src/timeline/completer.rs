// SPDX-License-Identifier: GPL-2.0

//! From responses to completions and retransmissions.

use super::*;

#[test]
fn an_ack_completes_every_earlier_request() {
    play(
        RELIABLE,
        "post 1 send
         post 2 write unsignaled
         post 3 send len=300
         > SEND_ONLY 0 data=0+8
         > WRITE_ONLY 1 at=0 len=8 data=0+8
         > SEND_FIRST 2 data=0+256
         > SEND_LAST 3 data=256+44
         < ACK 2
         = send 1 Success
         = free 2
         < ACK 3
         = send 3 Success",
    );
}

#[test]
fn a_response_to_nothing_outstanding_is_dropped() {
    play(
        RELIABLE,
        "post 1 send
         > SEND_ONLY 0 data=0+8
         < ACK -1
         < ACK 1
         < ACK 1 nak=access
         < ACK 8388608
         .
         < ACK 0
         = send 1 Success
         < ACK 0
         < ACK 0 nak=sequence
         .
         count drop_stale_response 6",
    );
}

#[test]
fn a_malformed_response_is_dropped() {
    play(
        RELIABLE,
        "post 1 read
         > READ 0 at=0 len=8
         < ACK 0 nak=reserved
         < RESPONSE_ONLY 0 nak=access data=8+8
         .
         count drop_malformed 2",
    );
}

#[test]
fn a_read_response_acknowledges_earlier_requests() {
    play(
        RELIABLE,
        "post 1 send
         post 2 read len=600 buf=1000
         > SEND_ONLY 0 data=0+8
         > READ 1 at=0 len=600
         < RESPONSE_FIRST 1 data=5000+256
         = send 1 Success
         = store 1000 data=5000+256
         < RESPONSE_MIDDLE 2 data=5256+256
         < RESPONSE_MIDDLE 2 data=0+256
         < RESPONSE_LAST 3 data=5512+88
         = store 1256 data=5256+256
         = store 1512 data=5512+88
         = send 2 Success",
    );
}

#[test]
fn an_ack_beyond_a_read_means_that_its_response_was_lost() {
    play(
        RELIABLE,
        "post 1 send
         post 2 read buf=100
         post 3 send
         > SEND_ONLY 0 data=0+8
         > READ 1 at=0 len=8
         > SEND_ONLY 2 data=0+8
         < ACK 2
         = send 1 Success
         > READ 1 at=0 len=8
         > SEND_ONLY 2 data=0+8
         < RESPONSE_ONLY 1 data=50+8
         < ACK 2
         = store 100 data=50+8
         = send 2 Success
         = send 3 Success",
    );
}

#[test]
fn an_ack_does_not_complete_an_atomic() {
    play(
        RELIABLE,
        "post 1 fetch_add operand=2
         > FETCH_ADD 0 at=0 operand=2
         < ACK 0
         > FETCH_ADD 0 at=0 operand=2
         < ATOMIC_ACK 0 operand=40
         = store 0 value=40
         = send 1 Success",
    );
}

#[test]
fn a_duplicate_read_asks_for_no_more_than_the_window_once_the_read_is_known_to_have_arrived() {
    play(
        RELIABLE,
        "post 1 read len=4000
         > READ 0 at=0 len=4000
         wait 300000000
         > READ 0 at=0 len=4000
         < RESPONSE_FIRST 0 data=0+256
         = store 0 data=0+256
         wait 300000000
         > READ 1 at=256 len=512
         < RESPONSE_FIRST 1 data=256+256
         = store 256 data=256+256
         < RESPONSE_LAST 2 data=512+256
         = store 512 data=512+256
         > READ 3 at=768 len=256",
    );
}

#[test]
fn an_ack_between_the_duplicates_of_a_read_costs_no_retry() {
    play_with(
        RELIABLE,
        |config| config.attributes.retry_count = 1,
        "post 1 read len=4000
         > READ 0 at=0 len=4000
         < RESPONSE_FIRST 0 data=0+256
         = store 0 data=0+256
         wait 300000000
         > READ 1 at=256 len=3744
         < RESPONSE_FIRST 1 data=256+256
         = store 256 data=256+256
         wait 300000000
         > READ 2 at=512 len=512
         < RESPONSE_FIRST 2 data=512+256
         < ACK 15
         = store 512 data=512+256
         count completer_retry_err 2",
    );
}

#[test]
fn a_gap_in_a_read_asks_once_for_the_rest() {
    play(
        RELIABLE,
        "post 1 read at=2000 len=1000
         > READ 0 at=2000 len=1000
         < RESPONSE_FIRST 0 data=2000+256
         < RESPONSE_MIDDLE 2 data=2512+256
         = store 0 data=2000+256
         > READ 1 at=2256 len=744
         < RESPONSE_LAST 3 data=2768+232
         .
         < RESPONSE_FIRST 1 data=2256+256
         < RESPONSE_MIDDLE 2 data=2512+256
         < RESPONSE_LAST 3 data=2768+232
         = store 256 data=2256+256
         = store 512 data=2512+256
         = store 768 data=2768+232
         = send 1 Success",
    );
}

#[test]
fn a_sequence_nak_retransmits_from_its_psn_once() {
    play(
        RELIABLE,
        "post 1 send
         post 2 write len=600
         > SEND_ONLY 0 data=0+8
         > WRITE_FIRST 1 at=0 len=600 data=0+256
         > WRITE_MIDDLE 2 data=256+256
         > WRITE_LAST 3 data=512+88
         < ACK 2 nak=sequence
         = send 1 Success
         > WRITE_MIDDLE 2 data=256+256
         > WRITE_LAST 3 data=512+88
         < ACK 2 nak=sequence
         .
         < ACK 3
         = send 2 Success
         count rcvd_seq_err 2
         count completer_retry_err 1",
    );
}

#[test]
fn an_ack_overtakes_a_retransmission() {
    play(
        RELIABLE,
        "post 1 send
         post 2 send buf=8
         post 3 send buf=16
         > SEND_ONLY 0 data=0+8
         > SEND_ONLY 1 data=8+8
         > SEND_ONLY 2 data=16+8
         < ACK 0 nak=sequence
         < ACK 1
         = send 1 Success
         = send 2 Success
         > SEND_ONLY 2 data=16+8",
    );
}

#[test]
fn a_fatal_nak_fails_its_request_and_flushes_both_queues_in_order() {
    for (nak, status) in [
        ("invalid", "RemoteInvalidRequest"),
        ("access", "RemoteAccess"),
        ("operation", "RemoteOperation"),
    ] {
        let script = format!(
            "recv 8
             recv 9
             post 1 send
             post 2 send unsignaled
             post 3 send unsignaled
             > SEND_ONLY 0 data=0+8
             > SEND_ONLY 1 data=0+8
             > SEND_ONLY 2 data=0+8
             post 4 send
             < ACK 1 nak={nak}
             = send 1 Success
             = state Error
             = send 2 {status}
             = send 3 Flushed
             = send 4 Flushed
             = recv 8 Flushed
             = recv 9 Flushed"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_nak_beyond_a_read_does_not_blame_the_read() {
    for nak in ["nak=access", "rnr=1"] {
        let script = format!(
            "post 1 read
             post 2 send
             > READ 0 at=0 len=8
             > SEND_ONLY 1 data=0+8
             < ACK 1 {nak}
             > READ 0 at=0 len=8
             > SEND_ONLY 1 data=0+8"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_reply_of_the_wrong_shape_is_a_bad_response() {
    for reply in [
        "RESPONSE_ONLY 0 data=0+4",
        "RESPONSE_ONLY 0 data=0+12",
        "RESPONSE_FIRST 0 data=0+8",
        "ATOMIC_ACK 0",
    ] {
        let script = format!(
            "post 1 read
             > READ 0 at=0 len=8
             < {reply}
             = state Error
             = send 1 BadResponse"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn a_reply_to_a_send_is_a_bad_response() {
    play(
        RELIABLE,
        "post 1 send
         > SEND_ONLY 0 data=0+8
         < RESPONSE_ONLY 0 data=8+8
         = state Error
         = send 1 BadResponse",
    );
}

#[test]
fn a_read_into_a_bad_buffer_fails() {
    play(
        RELIABLE,
        "post 1 read buf=9999
         > READ 0 at=0 len=8
         < RESPONSE_ONLY 0 data=8+8
         = state Error
         = send 1 LocalProtection",
    );
}
