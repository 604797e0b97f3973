/* SPDX-License-Identifier: GPL-2.0 */
/* The TCP connection over which two test programs keep in step. */
#ifndef CONTROL_H
#define CONTROL_H

#include <stddef.h>

/* Connects to the IPv4 address @server, waiting for it to listen; with NULL, is the server. */
void control_open(const char *server);
void control_exchange(const void *mine, void *theirs, size_t size);
void control_barrier(void);

#endif
