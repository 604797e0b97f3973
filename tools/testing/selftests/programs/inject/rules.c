// SPDX-License-Identifier: GPL-2.0
/* Runs rxectl for the tests. */
#include <stdarg.h>
#include <sys/wait.h>

#include "rules.h"

#define MAX_RULES 64
#define MARK "RXE_TEST_UNDER_RULES"

static char *rules[MAX_RULES];
static int rule_count;
static char **own_arguments;

/* glibc passes the arguments of main() to constructors too. */
__attribute__((constructor)) static void keep_arguments(int, char **argv)
{
	own_arguments = argv;
}

void rule(const char *format, ...)
{
	va_list arguments;

	CHECK(rule_count < MAX_RULES);
	va_start(arguments, format);
	CHECK(vasprintf(&rules[rule_count++], format, arguments) > 0);
	va_end(arguments);
}

void run_under_rules(void)
{
	char *command[2 * MAX_RULES + 16] = { "rxectl", "run", "--seed", getenv("SEED") ?: "1" };
	char **next = command + 4;

	if (getenv(MARK))
		return;
	for (int i = 0; i < rule_count; i++) {
		*next++ = "--inject";
		*next++ = rules[i];
	}
	*next++ = "--";
	for (char **argument = own_arguments; *argument; argument++)
		*next++ = *argument;
	setenv(MARK, "yes", 1);
	CHECK(execvp(command[0], command) == 0);
}

static void control(const char *action, const char *text)
{
	pid_t child = vfork();
	int status;

	if (!child) {
		execlp("rxectl", "rxectl", "inject", action, text, NULL);
		_exit(127);
	}
	CHECK_EQ(waitpid(child, &status, 0), child);
	CHECK_EQ(status, 0);
}

void add_rule(const char *format, ...)
{
	va_list arguments;
	char text[256];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	control("add", text);
}

void clear_rules(void)
{
	control("clear", NULL);
}
