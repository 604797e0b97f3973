#!/bin/bash
# SPDX-License-Identifier: GPL-2.0
#
# Tag matching through our provider. The tests are in programs/tags.
# shellcheck source=tools/testing/selftests/lib.sh
. "$RXE_CHECKOUT/tools/testing/selftests/lib.sh"

# Either alone is too short to be sure of a loss.
short_messages() {
	on_path tags long_eager_message_completes_twice
	on_path tags many_rendezvous_finish_in_order
}

rxe-pair up
check_on_paths tags "one_device ipv6" "namespaces ipv4"
check "the example in the manual" example tags \
	$'buffer 1 got "for the second" with tag 0x2a7\nbuffer 0 got "for the first" with tag 0x100'

impair_pair
check "5 % loss eager and rendezvous" losing short_messages
check "5 % loss rendezvous_of_16_mib_needs_no_help" \
	losing on_path tags rendezvous_of_16_mib_needs_no_help
finish
