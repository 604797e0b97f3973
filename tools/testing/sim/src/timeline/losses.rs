// SPDX-License-Identifier: GPL-2.0

//! How long each half remembers a loss. The pipelines send short runs meanwhile.

use super::*;

#[test]
fn the_requester_remembers_a_nak_until_its_window_is_back() {
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.play("post 1 send\n> SEND_ONLY 0 data=0+8");
            assert!(!timeline.endpoint.sender.loses_packets());
            timeline.play("< ACK 0 nak=sequence\n> SEND_ONLY 0 data=0+8");
            for psn in 0..512 {
                assert!(timeline.endpoint.sender.loses_packets());
                timeline.play(&format!(
                    "< ACK {psn}
                     post 1 send
                     = send 1 Success
                     > SEND_ONLY {} data=0+8",
                    psn + 1
                ));
            }
            assert!(!timeline.endpoint.sender.loses_packets());
        },
    );
}

#[test]
fn the_responder_remembers_a_gap_or_a_repeated_read_for_1024_packets() {
    const READ: &str = "< READ 0\n> RESPONSE_ONLY 0 msn=1 data=0+8";
    for loss in [READ, "< WRITE_ONLY 2 len=0\n> ACK 1 nak=sequence msn=1"] {
        each(
            RELIABLE,
            |_| {},
            |timeline| {
                timeline.play(READ);
                assert!(!timeline.endpoint.responder.loses_packets());
                timeline.play(loss);
                for psn in 1..=1024 {
                    assert!(timeline.endpoint.responder.loses_packets());
                    timeline.play(&format!("< WRITE_ONLY {psn} len=0\n."));
                }
                assert!(!timeline.endpoint.responder.loses_packets());

                timeline.play("< WRITE_ONLY 1026 len=0\n> ACK 1025 nak=sequence msn=1025");
                timeline.endpoint.reset();
                assert!(!timeline.endpoint.responder.loses_packets());
            },
        );
    }
}
