// SPDX-License-Identifier: GPL-2.0
/* Two of these exchange checked traffic. Each is initiator and target at the same time. */
#include "batch.h"
#include "control.h"

static struct site site;
static struct settings settings;
static const char *server;
static uint32_t mtu = 1024;
static uint64_t seed = 1;

static void usage(void)
{
	fprintf(stderr, "Usage: traffic -d DEVICE -g GID_INDEX [-c SERVER_IPV4] [-m PATH_MTU]\n"
			"               [-t ACK_TIMEOUT] [-s SEED] [-x] WORKLOAD...\n"
			"-x uses the extended QP and CQ interfaces. Workloads:");
	for (const struct workload *workload = workloads; workload->name; workload++)
		fprintf(stderr, " %s", workload->name);
	fprintf(stderr, "\n");
	exit(2);
}

static const struct workload *find_workload(const char *name)
{
	const struct workload *workload = workloads;

	while (workload->name && strcmp(workload->name, name))
		workload++;
	if (!workload->name)
		usage();
	return workload;
}

static void run(const struct workload *workload)
{
	struct plan mine[workload->batches], theirs[workload->batches];
	unsigned int side = !!server;
	struct endpoint end;
	struct address peer;

	CONTEXT("%s on %s: connecting", workload->name, site.device);
	settings.type = workload->type;
	settings.depth = settings.cq_size = workload->requests;
	settings.psn = default_settings.psn - side;
	settings.buffer_size = 0;
	for (unsigned int i = 0; i < workload->batches; i++) {
		uint64_t base = seed << 32 | (workload - workloads) << 16 | i << 1;

		mine[i] = plan_batch(workload, mtu, settings.extended, base | side);
		theirs[i] = plan_batch(workload, mtu, settings.extended, base | !side);
		if (batch_buffer_size(&mine[i], &theirs[i]) > settings.buffer_size)
			settings.buffer_size = batch_buffer_size(&mine[i], &theirs[i]);
	}
	endpoint_open(&end, site, &settings);
	control_exchange(&end.self, &peer, sizeof(peer));
	endpoint_connect(&end, peer);
	for (unsigned int i = 0; i < workload->batches; i++) {
		CONTEXT("%s on %s: batch %u, seed %lu", workload->name, site.device, i, seed);
		batch_run(&end, &mine[i], &theirs[i]);
		free(mine[i].requests);
		free(theirs[i].requests);
	}
	endpoint_close(&end);
}

int main(int argc, char **argv)
{
	int option;

	settings = default_settings;
	while ((option = getopt(argc, argv, "c:d:g:m:s:t:x")) != -1) {
		switch (option) {
		case 'c':
			server = optarg;
			break;
		case 'd':
			site.device = optarg;
			break;
		case 'g':
			site.gid_index = atoi(optarg);
			break;
		case 'm':
			mtu = atoi(optarg);
			break;
		case 's':
			seed = atoi(optarg);
			break;
		case 't':
			settings.timeout = atoi(optarg);
			break;
		case 'x':
			settings.extended = true;
			break;
		default:
			usage();
		}
	}
	if (!site.device || optind == argc || mtu < 256 || mtu > 4096 || mtu & (mtu - 1))
		usage();
	settings.mtu = IBV_MTU_256 + __builtin_ctz(mtu / 256);

	control_open(server);
	while (optind < argc)
		run(find_workload(argv[optind++]));
	control_barrier(); /* Neither end succeeds unless both do. */
	return 0;
}
