// SPDX-License-Identifier: GPL-2.0

//! What the state of a queue pair lets through.

use super::*;

#[test]
fn nothing_moves_before_the_connection_is_ready() {
    for state in ["Reset", "Init"] {
        let script = format!(
            "state {state}
             recv 1
             post 2 send
             < SEND_ONLY 0 ask
             < ACK 0
             .
             count drop_qp_state 2"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn the_first_packet_in_rtr_establishes_the_connection() {
    play(
        RELIABLE,
        "state ReadyToReceive
         < WRITE_ONLY 0 len=0 ask
         = event Established
         > ACK 0 msn=1
         < WRITE_ONLY 1 len=0 ask
         > ACK 1 msn=2",
    );
}

#[test]
fn a_drain_finishes_started_requests_and_starts_none() {
    play(
        RELIABLE,
        "post 1 send len=300
         post 2 send
         budget 1
         > SEND_FIRST 0 data=0+256
         state SendDrain announce
         > SEND_LAST 1 data=256+44
         < ACK 1 nak=sequence
         > SEND_LAST 1 data=256+44
         < ACK 1
         = send 1 Success
         = event Drained
         post 3 register
         .
         state ReadyToSend
         > SEND_ONLY 2 data=0+8
         = execute 3",
    );
}

#[test]
fn a_drain_does_not_start_a_request_that_was_held_back() {
    play(
        RELIABLE,
        "post 1 read len=0
         post 2 send fenced
         > READ 0 at=0 len=0
         state SendDrain announce
         < RESPONSE_ONLY 0
         = send 1 Success
         = event Drained
         state ReadyToSend
         > SEND_ONLY 1 data=0+8",
    );
}

#[test]
fn a_drain_is_announced_only_when_asked_and_goes_on_receiving() {
    play(
        RELIABLE,
        "state SendDrain
         < WRITE_ONLY 0 len=0 ask
         > ACK 0 msn=1
         state SendDrain announce
         = event Drained
         wait 1
         .",
    );
}

#[test]
fn the_error_state_flushes_in_order_and_answers_nothing() {
    play(
        RELIABLE,
        "recv 7
         recv 8
         post 1 read
         post 2 send fenced unsignaled
         post 3 bind
         < SEND_FIRST 0 data=300+256
         > READ 0 at=0 len=8
         = store 0 data=300+256
         state Error
         = send 1 Flushed
         = send 2 Flushed
         = send 3 Flushed
         = recv 7 Flushed
         = recv 8 Flushed
         < SEND_LAST 1 ask
         < RESPONSE_ONLY 0 data=0+8
         post 4 send
         recv 9
         = send 4 Flushed
         = recv 9 Flushed
         count drop_qp_state 2",
    );
}

#[test]
fn a_flush_longer_than_one_poll_is_complete() {
    let lines = |line: fn(u32) -> String| (0..600).map(line).collect::<String>();
    for (posts, completions) in [
        (
            lines(|id| format!("post {id} send\n")),
            lines(|id| format!("= send {id} Flushed\n")),
        ),
        (
            lines(|id| format!("recv {id}\n")),
            lines(|id| format!("= recv {id} Flushed\n")),
        ),
    ] {
        play(RC, &format!("state Error\n{posts}{completions}"));
    }
}

#[test]
fn a_shared_queue_loses_only_the_receive_in_use() {
    play_with(
        RELIABLE,
        |config| config.shares_receives = true,
        "recv 1
         recv 2
         < SEND_FIRST 0 data=300+256
         = store 0 data=300+256
         state Error
         = recv 1 Flushed
         = event LastWqeReached
         wait 1
         .",
    );
}

#[test]
fn a_restart_forgets_all_that_was_in_progress() {
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            for _ in 0..2 {
                timeline.play(
                    "post 1 read
                 post 2 send
                 < WRITE_FIRST 0 at=5000 len=600 data=0+256
                 < WRITE_LAST 2
                 > READ 0 at=0 len=8
                 > SEND_ONLY 1 data=0+8
                 = store 5000 data=0+256
                 > ACK 1 nak=sequence msn=0
                 < ACK 0 rnr=1
                 .",
                );
                timeline.endpoint.sender.restart(timeline.config.psn);
                timeline.endpoint.responder.restart(timeline.config.psn);
            }
        },
    );
}
