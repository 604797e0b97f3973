// SPDX-License-Identifier: GPL-2.0

//! What XRC adds to RC. The other reliable timelines run over both.

use super::*;

#[test]
fn every_request_packet_names_its_srq() {
    play(
        XRC,
        "post 1 send len=600 srq=8
         post 2 read srq=9
         post 3 fetch_add srq=16777215
         > SEND_FIRST 0 srq=8 data=0+256
         > SEND_MIDDLE 1 srq=8 data=256+256
         > SEND_LAST 2 srq=8 data=512+88
         > READ 3 srq=9 at=0 len=8
         > FETCH_ADD 4 srq=16777215 at=0",
    );
}

#[test]
fn xrc_has_no_flush_or_atomic_write() {
    for verb in ["flush", "atomic_write"] {
        let script = format!(
            "post 1 {verb}
             = state Error
             = send 1 LocalOperation"
        );
        play(XRC, &script);
    }
}

#[test]
fn each_message_goes_to_the_srq_that_it_names() {
    play(
        XRC,
        "recv 1 srq=8 buf=800
         recv 2 srq=9 buf=900
         < SEND_ONLY 0 srq=9 data=0+8
         < WRITE_ONLY_IMM 1 srq=8 len=0 imm=4 ask
         = store 900 data=0+8
         = recv 2 Success len=8 srq=9
         = recv 1 Success write len=0 imm=4 srq=8
         > ACK 1 msn=2",
    );
}

#[test]
fn an_empty_srq_gives_rnr() {
    play(
        XRC,
        "recv 1
         < SEND_ONLY 0 srq=8
         > ACK 0 rnr=12 msn=0
         recv 2 srq=8
         < SEND_ONLY 0 srq=8 ask
         = recv 2 Success len=0 srq=8
         > ACK 0 msn=1",
    );
}

#[test]
fn an_srq_that_the_host_refuses_gets_nothing() {
    for packet in [
        "SEND_ONLY 0 data=0+8",
        "WRITE_ONLY 0 data=0+8",
        "WRITE_ONLY 0 len=0",
        "READ 0",
        "FETCH_ADD 0",
    ] {
        let script = format!(
            "recv 1
             < {packet} srq=99
             > ACK 0 nak=invalid msn=0
             = state Error
             = event InvalidRequest
             = event LastWqeReached"
        );
        play_with(XRC, |config| config.shares_receives = true, &script);
    }
}

#[test]
fn the_srq_must_not_change_within_a_send() {
    play_with(
        XRC,
        |config| config.shares_receives = true,
        "recv 1
         recv 2 srq=8
         < SEND_FIRST 0 data=300+256
         < SEND_LAST 1 srq=8 data=0+8
         = store 0 data=300+256
         > ACK 1 nak=invalid msn=0
         = state Error
         = recv 1 RemoteInvalidRequest
         = event LastWqeReached",
    );
}

#[test]
fn the_srq_must_not_change_within_a_write() {
    play_with(
        XRC,
        |config| config.shares_receives = true,
        "< WRITE_FIRST 0 len=264 data=300+256
         < WRITE_LAST 1 srq=8 data=0+8
         = store 0 data=300+256
         > ACK 1 nak=invalid msn=0
         = state Error
         = event InvalidRequest
         = event LastWqeReached",
    );
}

#[test]
fn keys_are_checked_in_the_domain_of_the_srq() {
    for packet in ["WRITE_ONLY 1 data=0+8", "READ 1", "FETCH_ADD 1"] {
        let script = format!(
            "< WRITE_ONLY 0 key=2 data=8+8
             < {packet} key=2 srq=8
             = store 0 data=8+8
             > ACK 1 nak=access msn=1
             = state Error
             = event AccessViolation
             = event LastWqeReached"
        );
        play_with(XRC, |config| config.shares_receives = true, &script);
    }
}

#[test]
fn a_read_keeps_its_domain_while_other_srqs_are_named() {
    play(
        XRC,
        "< READ 0 key=2 len=300
         < WRITE_ONLY 2 srq=8 len=0
         budget 1
         > RESPONSE_FIRST 0 msn=1 data=0+256
         budget 1
         > RESPONSE_LAST 1 msn=1 data=256+44
         < READ 0 key=2 len=300 srq=8
         .",
    );
}
