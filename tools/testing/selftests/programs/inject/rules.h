/* SPDX-License-Identifier: GPL-2.0 */
/* How a test gets its rules from rxectl. */
#ifndef RULES_H
#define RULES_H

#include "pair.h"

/* Long enough for a test to look at the time before it ends, even on a busy host. */
#define FOR_GOOD "60s"

/* Notes a rule for run_under_rules(). */
__attribute__((format(printf, 1, 2))) void rule(const char *format, ...);
/* Starts the test again under `rxectl run`, and returns only there. */
void run_under_rules(void);
/* Both of the above. */
#define INJECT(...) (rule(__VA_ARGS__), run_under_rules())

/* `rxectl inject add` and `clear`. A test that passes has cleared its rules. */
__attribute__((format(printf, 1, 2))) void add_rule(const char *format, ...);
void clear_rules(void);

#endif
