// SPDX-License-Identifier: GPL-2.0

//! UC and UD.

use super::*;
use crate::roce::number::Qpn;

#[test]
fn uc_completes_as_it_sends_and_starts_no_timer() {
    each(
        UC,
        |_| {},
        |timeline| {
            timeline.play(
                "post 1 write len=300
             post 2 bind
             > WRITE_FIRST 0 at=0 len=300 data=0+256
             > WRITE_LAST 1 data=256+44
             = send 1 Success
             = execute 2
             = send 2 Success",
            );
            assert_eq!(timeline.next, Next::Idle);
        },
    );
}

#[test]
fn uc_has_no_read_atomic_or_remote_invalidate() {
    for request in ["read", "fetch_add", "flush", "send inv=1"] {
        let script = format!(
            "post 1 {request}
             = state SendError
             = send 1 LocalOperation"
        );
        play(UC, &script);
    }
}

#[test]
fn uc_drops_a_broken_message_and_reuses_its_receive() {
    play(
        UC,
        "recv 1
         < SEND_FIRST 0 data=1000+256
         < SEND_MIDDLE 2 data=0+256
         < SEND_LAST 3 data=0+8 ask
         < SEND_LAST 1 data=0+8
         = store 0 data=1000+256
         < SEND_ONLY 9 data=2000+8 ask
         = store 0 data=2000+8
         = recv 1 Success len=8
         count drop_refused 3",
    );
}

#[test]
fn uc_lets_a_new_message_replace_an_unfinished_one() {
    play(
        UC,
        "recv 1
         < SEND_FIRST 0 data=1000+256
         < SEND_ONLY 1 data=2000+8
         = store 0 data=1000+256
         = store 0 data=2000+8
         = recv 1 Success len=8",
    );
}

#[test]
fn uc_drops_what_it_cannot_take_in_silence() {
    play(
        UC,
        "< SEND_FIRST 0 data=0+256
         .
         recv 1
         < SEND_LAST 1 data=0+8
         < WRITE_ONLY 2 key=99 data=0+8
         < WRITE_ONLY 3 len=9 data=0+8
         .
         < WRITE_ONLY 4 data=8+8
         = store 0 data=8+8
         count drop_no_receive 1
         count drop_refused 3",
    );
}

#[test]
fn uc_drops_a_message_that_is_too_long_and_keeps_the_receive() {
    play(
        UC,
        "recv 1 len=7
         < SEND_ONLY 0 data=0+8
         < SEND_ONLY 1 data=100+7
         = store 0 data=100+7
         = recv 1 Success len=7
         count drop_refused 1",
    );
}

#[test]
fn a_datagram_names_its_destination_and_qkey() {
    play(
        UD,
        "post 1 send to=40 qkey=5 imm=2
         post 2 send qkey=2147483653 len=256
         > SEND_ONLY_IMM 0 to=40 qkey=5 imm=2 data=0+8
         = send 1 Success
         > SEND_ONLY 1 data=0+256
         = send 2 Success",
    );
}

#[test]
fn a_datagram_beyond_the_mtu_sends_nothing() {
    play(
        UD,
        "post 1 send len=257
         = send 1 Success
         count send_err 1",
    );
}

#[test]
fn a_send_error_stops_only_the_send_queue() {
    for (request, status) in [
        ("send buf=9999", "LocalProtection"),
        ("write", "LocalOperation"),
        ("bind", "LocalOperation"),
    ] {
        let script = format!(
            "recv 9 buf=1000
             post 1 send
             post 2 {request} unsignaled
             post 3 send
             > SEND_ONLY 0 data=0+8
             = send 1 Success
             = state SendError
             = send 2 {status}
             = send 3 Flushed
             < SEND_ONLY 0
             = store 1000 grh
             = recv 9 Success len=40
             post 4 send
             = send 4 Flushed
             state ReadyToSend
             post 5 send
             > SEND_ONLY 1 data=0+8
             = send 5 Success"
        );
        play(UD, &script);
    }
}

#[test]
fn a_datagram_lands_behind_its_grh_whatever_its_psn() {
    play(
        UD,
        "recv 1 buf=100 len=48
         < SEND_ONLY_IMM 77 from=40 imm=3 data=0+8 solicited ask
         = store 100 grh
         = store 140 data=0+8
         = recv 1 Success len=48 imm=3 solicited from=40",
    );
}

#[test]
fn a_bad_datagram_takes_no_receive() {
    play(
        UD,
        "< SEND_ONLY 0
         .
         recv 1
         < SEND_ONLY 0 qkey=5
         < SEND_ONLY 0 data=0+257
         .
         count drop_no_receive 1
         count drop_bad_qkey 1
         count drop_malformed 1",
    );
}

#[test]
fn a_long_datagram_is_dropped_and_leaves_the_receive() {
    play(
        UD,
        "recv 1 len=47
         < SEND_ONLY 0 data=0+8
         < SEND_ONLY 0
         = store 0 grh
         = recv 1 Success len=40
         count drop_refused 1",
    );
}

#[test]
fn a_bad_datagram_buffer_ends_the_queue_pair() {
    for (receive, status) in [
        ("defective", "LocalOperation"),
        ("buf=9999", "LocalProtection"),
    ] {
        let script = format!(
            "recv 1 {receive}
             recv 2
             < SEND_ONLY 0
             = state Error
             = recv 1 {status}
             = recv 2 Flushed"
        );
        play(UD, &script);
    }
}

#[test]
fn qp1_uses_its_own_qkey_and_takes_nothing_longer_than_a_mad() {
    let configure = |config: &mut Config| {
        config.attributes.number = Qpn::GSI;
        config.attributes.mtu = crate::roce::number::Mtu::B1024;
    };
    play_with(
        UD,
        configure,
        "post 1 send qkey=5
         > SEND_ONLY 0 data=0+8
         = send 1 Success
         recv 2 len=296
         < SEND_ONLY 0 data=0+257
         < SEND_ONLY 0 data=500+256
         = store 0 grh
         = store 40 data=500+256
         = recv 2 Success len=296",
    );
}
