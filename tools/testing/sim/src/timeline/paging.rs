// SPDX-License-Identifier: GPL-2.0

//! Page faults that take long. The timeout is 67 ms, so the responder is silent for 250 ms.

use super::*;

#[test]
fn a_short_fault_costs_no_nak_and_acknowledges_what_came_before() {
    play(
        RELIABLE,
        "absent 256 249999999
         < WRITE_FIRST 0 len=300 data=1000+256
         < WRITE_LAST 1 data=1256+44 ask
         = store 0 data=1000+256
         > ACK 0 msn=0
         wait 1
         .
         present
         = store 256 data=1256+44
         > ACK 1 msn=1
         count send_rnr_err 0",
    );
}

#[test]
fn a_slow_fault_gives_rnr_naks_that_grow_with_it() {
    play(
        RELIABLE,
        "absent 256 250000000
         < WRITE_FIRST 0 len=300 data=1000+256
         < WRITE_LAST 1 data=1256+44 ask
         < WRITE_ONLY 2 ask data=0+8
         = store 0 data=1000+256
         > ACK 1 rnr=30 msn=0
         absent 256 600000000
         < WRITE_LAST 1 data=1256+44 ask
         > ACK 1 rnr=0 msn=0
         present
         < WRITE_LAST 1 data=1256+44 ask
         = store 256 data=1256+44
         > ACK 1 msn=1
         count send_rnr_err 2",
    );
}

#[test]
fn rnr_naks_begin_before_a_short_timeout_runs_out() {
    play_with(
        RELIABLE,
        |config| (config.attributes.timeout, config.attributes.retry_count) = (8, 0),
        "absent 0 524287
         < FETCH_ADD 0
         .
         absent 0 524288
         > ACK 0 rnr=12 msn=0",
    );
}

#[test]
fn a_slow_fault_within_a_read_gives_one_nak_for_each_request() {
    play(
        RELIABLE,
        "absent 256 250000000
         < READ 0 len=300
         < WRITE_ONLY 2 at=256 data=50+8 ask
         > RESPONSE_FIRST 0 msn=1 data=0+256
         > ACK 1 rnr=30 msn=1
         wait 1
         .
         < READ 1 at=256 len=44
         > ACK 1 rnr=30 msn=1
         present
         > RESPONSE_ONLY 1 msn=1 data=256+44
         < WRITE_ONLY 2 at=256 data=50+8 ask
         = store 256 data=50+8
         > ACK 2 msn=2",
    );
}

#[test]
fn a_response_that_waits_for_a_page_does_not_time_out() {
    play_with(
        RELIABLE,
        |config| config.attributes.retry_count = 0,
        "post 1 read
         > READ 0 at=0 len=8
         absent 0 0
         < RESPONSE_ONLY 0 data=50+8
         .
         wait 10000000000
         .
         present
         = store 0 data=50+8
         = send 1 Success",
    );
}

#[test]
fn a_response_that_waits_for_a_page_leaves_no_expired_timer() {
    let script = "post 1 read
                  > READ 0 at=0 len=8
                  < ACK 0 rnr=1
                  .
                  absent 0 0
                  < RESPONSE_ONLY 0 data=50+8
                  .
                  wait 10000000000
                  .";
    super::each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.play(script);
            assert_eq!(timeline.next, crate::roce::qp::Next::Idle);
        },
    );
}

#[test]
fn a_retransmission_that_waits_for_a_page_does_not_time_out() {
    play_with(
        RELIABLE,
        |config| config.attributes.retry_count = 1,
        "post 1 send
         > SEND_ONLY 0 data=0+8
         absent 0 0
         < ACK 0 nak=sequence
         .
         wait 10000000000
         .
         present
         > SEND_ONLY 0 data=0+8",
    );
}
