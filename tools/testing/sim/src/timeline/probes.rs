// SPDX-License-Identifier: GPL-2.0

//! Probes: when a packet is retransmitted before its ACK timeout, and that this uses no retry.

use super::*;

/// 4.096 µs × 2^14.
const TIMEOUT: Nanos = 67_108_864;
/// Two round trips of 0.1 ms, the second with a loss.
const LOSS: &str = "post 1 send
    > SEND_ONLY 0 data=0+8
    wait 100000
    < ACK 0
    post 2 send
    = send 1 Success
    > SEND_ONLY 1 data=0+8
    < ACK 1 nak=sequence
    > SEND_ONLY 1 data=0+8
    wait 100000
    < ACK 1
    = send 2 Success";
const POST: &str = "post 3 send\n> SEND_ONLY 2 data=0+8";
const REPEAT: &str = "> SEND_ONLY 2 data=0+8";

/// How long the requester waits before it sends `packet` again.
fn silence(timeline: &mut Timeline, packet: &str) -> Nanos {
    let start = timeline.now;
    assert_eq!(timeline.next_timer(), [packet]);
    timeline.now - start
}

#[test]
fn probes_follow_a_loss_back_off_and_spend_no_retry() {
    each(
        RELIABLE,
        |config| config.attributes.retry_count = 1,
        |timeline| {
            timeline.play(&format!("{LOSS}\n{POST}"));
            let first = silence(timeline, REPEAT);
            assert!(first < TIMEOUT / 10);
            assert_eq!(silence(timeline, REPEAT), 2 * first);
            timeline.play(
                "< ACK 2
                 post 4 send
                 = send 3 Success
                 > SEND_ONLY 3 data=0+8
                 < ACK 3 nak=sequence
                 > SEND_ONLY 3 data=0+8
                 count sent_probes 2",
            );
            // A new loss ends the backoff.
            assert_eq!(silence(timeline, "> SEND_ONLY 3 data=0+8"), first);
        },
    );
}

#[test]
fn probes_wait_for_a_measured_round_trip() {
    const SEND: &str = "> SEND_ONLY 0 data=0+8";
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.play(&format!(
                "post 1 send\n{SEND}\n< ACK 0 nak=sequence\n{SEND}"
            ));
            assert!(silence(timeline, SEND) >= TIMEOUT);
        },
    );
}

#[test]
fn a_nak_within_the_first_message_measures_the_round_trip() {
    const LAST: &str = "> SEND_LAST 1 data=256+44";
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.play(&format!(
                "post 1 send len=300
                 > SEND_FIRST 0 data=0+256
                 {LAST}
                 wait 100000
                 < ACK 1 nak=sequence
                 {LAST}"
            ));
            assert!(silence(timeline, LAST) < TIMEOUT);
        },
    );
}

#[test]
fn a_read_measures_its_round_trip_after_a_loss() {
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.play(
                "post 1 read len=4000
                 > READ 0 at=0 len=4000
                 < RESPONSE_MIDDLE 1 data=256+256
                 > READ 0 at=0 len=4000
                 wait 20000000
                 < RESPONSE_FIRST 0 data=0+256
                 = store 0 data=0+256",
            );
            let silence = silence(timeline, "> READ 1 at=256 len=3744");
            assert!((20_000_000..TIMEOUT).contains(&silence));
        },
    );
}

#[test]
fn a_timeout_starts_probes_only_if_its_retry_is_answered_at_once() {
    for (wait, probes) in [(100_000, true), (100_000_000, false)] {
        each(
            RELIABLE,
            |_| {},
            |timeline| {
                timeline.play(
                    "post 1 send
                     > SEND_ONLY 0 data=0+8
                     wait 100000
                     < ACK 0
                     post 2 send
                     = send 1 Success
                     > SEND_ONLY 1 data=0+8",
                );
                assert!(silence(timeline, "> SEND_ONLY 1 data=0+8") >= TIMEOUT);
                timeline.play(&format!("wait {wait}\n< ACK 1\n= send 2 Success\n{POST}"));
                assert_eq!(silence(timeline, REPEAT) < TIMEOUT, probes);
            },
        );
    }
}

#[test]
fn probes_end_when_losses_do() {
    each(
        RC,
        |_| {},
        |timeline| {
            timeline.play(LOSS);
            for psn in 2..20_000 {
                timeline.play(&format!(
                    "post 3 send len=0\n> SEND_ONLY {psn}\n< ACK {psn}\n= send 3 Success"
                ));
            }
            timeline.play("post 3 send len=0\n> SEND_ONLY 20000");
            assert!(silence(timeline, "> SEND_ONLY 20000") >= TIMEOUT);
        },
    );
}

#[test]
fn a_probe_passes_over_memory_that_was_released() {
    let script = format!(
        "{LOSS}
         {POST}
         post 4 send buf=8
         > SEND_ONLY 3 data=8+8
         release 3
         wait 10000000
         > SEND_ONLY 3 data=8+8
         < ACK 3
         = send 3 Success
         = send 4 Success"
    );
    play(RELIABLE, &script);
}

#[test]
fn a_timeout_fails_on_memory_that_was_released() {
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.play(&format!("{LOSS}\n{POST}\nrelease 3\n."));
            assert_eq!(
                timeline.next_timer(),
                ["= state Error", "= send 3 LocalProtection"]
            );
            assert!(timeline.now >= TIMEOUT);
        },
    );
}

#[test]
fn the_rnr_nak_of_a_probe_spends_no_rnr_retry() {
    let refusal = format!("< ACK 2 rnr=1\n.\nwait 10000\n{REPEAT}");
    let script = format!(
        "{LOSS}
         {POST}
         wait 10000000
         {REPEAT}
         {refusal}
         {refusal}
         < ACK 2 rnr=1
         = state Error
         = send 3 RnrRetryExceeded"
    );
    play_with(RELIABLE, |config| config.attributes.rnr_retry = 1, &script);
}
