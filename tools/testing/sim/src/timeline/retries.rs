// SPDX-License-Identifier: GPL-2.0

//! Timers and retry counts.

use super::*;

const POST: &str = "post 1 send\n> SEND_ONLY 0 data=0+8";
const REPEAT: &str = "> SEND_ONLY 0 data=0+8";
/// 4.096 µs × 2^14.
const TIMEOUT: Nanos = 67_108_864;

#[test]
fn an_rnr_nak_waits_the_time_that_it_names() {
    for (code, almost) in [
        (0, 655_359_999),
        (1, 9_999),
        (25, 61_439_999),
        (31, 491_519_999),
    ] {
        let script = format!(
            "{POST}
             < ACK 0 rnr={code}
             .
             wait {almost}
             .
             wait 1
             {REPEAT}
             < ACK 0
             = send 1 Success
             count completer_retry_err 0"
        );
        play(RELIABLE, &script);
    }
}

#[test]
fn an_rnr_wait_holds_new_requests_and_ignores_a_repeated_nak() {
    play_with(
        RELIABLE,
        |config| config.attributes.rnr_retry = 1,
        "post 1 send
         post 2 send buf=8
         > SEND_ONLY 0 data=0+8
         > SEND_ONLY 1 data=8+8
         < ACK 1 rnr=1
         = send 1 Success
         < ACK 1 rnr=1
         post 3 send
         .
         count rcvd_rnr_err 2",
    );
}

fn refuse(timeline: &mut Timeline, psn: u32, times: u8) {
    for _ in 0..times {
        timeline.play(&format!(
            "< ACK {psn} rnr=1\n.\nwait 10000\n> SEND_ONLY {psn} data=0+8"
        ));
    }
}

#[test]
fn rnr_retries_run_out_and_progress_restores_them() {
    for count in 0..7 {
        each(
            RELIABLE,
            |config| config.attributes.rnr_retry = count,
            |timeline| {
                timeline.play(POST);
                refuse(timeline, 0, count);
                timeline.play("< ACK 0\npost 2 send\n= send 1 Success\n> SEND_ONLY 1 data=0+8");
                refuse(timeline, 1, count);
                timeline.play("< ACK 1 rnr=1\n= state Error\n= send 2 RnrRetryExceeded");
                assert_eq!(timeline.counter(Counter::RnrRetryExceeded), 1);
            },
        );
    }
}

#[test]
fn seven_rnr_retries_are_for_ever() {
    each(
        RELIABLE,
        |config| config.attributes.retry_count = 0,
        |timeline| {
            timeline.play(POST);
            refuse(timeline, 0, 255);
            refuse(timeline, 0, 10);
            timeline.play("< ACK 0\n= send 1 Success");
        },
    );
}

/// Answers nothing until `done`, while the one outstanding packet is repeated.
fn stay_silent(timeline: &mut Timeline, repeat: &str, done: impl Fn(&Timeline) -> bool) {
    while !done(timeline) {
        assert_eq!(timeline.next_timer(), [repeat]);
        assert!(timeline.now < 100 * TIMEOUT);
    }
}

#[test]
fn a_dead_peer_is_given_up_after_the_retry_count() {
    for (count, code) in (0..=7).flat_map(|count| [1, 8, 14, 31].map(|code| (count, code))) {
        let configure = |config: &mut Config| {
            (config.attributes.retry_count, config.attributes.timeout) = (count, code);
        };
        each(RELIABLE, configure, |timeline| {
            timeline.play(POST);
            let attempts = (u64::from(count) + 1) * (4096 << code);
            let (mut outputs, mut repeats) = (timeline.next_timer(), 0);
            while outputs == [REPEAT] && timeline.now <= 4 * attempts {
                (outputs, repeats) = (timeline.next_timer(), repeats + 1);
            }
            assert_eq!(outputs, ["= state Error", "= send 1 RetryExceeded"]);
            assert!((attempts..=4 * attempts).contains(&timeline.now));
            assert_eq!(timeline.counter(Counter::Retry), count.into());
            assert_eq!(repeats, count.into());
            assert_eq!(timeline.counter(Counter::RetryExceeded), 1);
            assert_eq!(timeline.next, Next::Idle);
        });
    }
}

#[test]
fn progress_restores_the_retries() {
    each(
        RELIABLE,
        |config| config.attributes.retry_count = 2,
        |timeline| {
            for psn in 0..3 {
                let packet = format!("> SEND_ONLY {psn} data=0+8");
                timeline.play(&format!("post 1 send\n{packet}"));
                stay_silent(timeline, &packet, |t| {
                    t.counter(Counter::Retry) == 2 * (psn + 1)
                });
                timeline.play(&format!("< ACK {psn}\n= send 1 Success"));
                assert_eq!(timeline.next, Next::Idle);
            }
        },
    );
}

#[test]
fn a_sequence_nak_spends_a_retry() {
    play_with(
        RELIABLE,
        |config| config.attributes.retry_count = 0,
        "post 1 send
         > SEND_ONLY 0 data=0+8
         < ACK 0 nak=sequence
         = state Error
         = send 1 RetryExceeded",
    );
}

#[test]
fn without_retries_nothing_is_sent_twice() {
    each(
        RELIABLE,
        |config| config.attributes.retry_count = 0,
        |timeline| {
            timeline.play(POST);
            assert_eq!(
                timeline.next_timer(),
                ["= state Error", "= send 1 RetryExceeded"]
            );
        },
    );
}

#[test]
fn an_unsignalled_request_to_a_dead_peer_fails_too() {
    each(
        RELIABLE,
        |_| {},
        |timeline| {
            timeline.play(&format!("post 1 send unsignaled\n{REPEAT}"));
            stay_silent(timeline, REPEAT, |t| t.counter(Counter::Retry) == 7);
            assert_eq!(
                timeline.next_timer(),
                ["= state Error", "= send 1 RetryExceeded"]
            );
        },
    );
}

#[test]
fn timeout_zero_waits_for_ever() {
    each(
        RELIABLE,
        |config| config.attributes.timeout = 0,
        |timeline| {
            timeline.play(POST);
            assert_eq!(timeline.next, Next::Idle);
            timeline.play("wait 1000000000000000\n.\n< ACK 0\n= send 1 Success");
        },
    );
}

#[test]
fn a_timeout_spends_no_retry_while_packets_wait_in_the_host() {
    for (retry_count, outcome) in [(0, "."), (1, REPEAT)] {
        each(
            RELIABLE,
            |config| config.attributes.retry_count = retry_count,
            |timeline| {
                timeline.play(POST);
                timeline.endpoint.machine.backed_up = true;
                for _ in 0..254 {
                    timeline.play(&format!("wait {}\n{outcome}", 3 * TIMEOUT));
                }
                timeline.play("< ACK 0\n= send 1 Success");
            },
        );
    }
}

#[test]
fn a_queue_that_never_drains_still_ends_in_an_error() {
    each(
        RELIABLE,
        |config| config.attributes.retry_count = 0,
        |timeline| {
            timeline.play(POST);
            timeline.endpoint.machine.backed_up = true;
            let wait = format!("wait {}", 3 * TIMEOUT);
            for _ in 0..254 {
                timeline.play(&format!("{wait}\n."));
            }
            timeline.play(&format!("{wait}\n= state Error\n= send 1 RetryExceeded"));
        },
    );
}
