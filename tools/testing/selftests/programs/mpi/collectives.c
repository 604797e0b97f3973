// SPDX-License-Identifier: GPL-2.0
/* An MPI job that checks the results of collectives, on eager and on rendezvous sizes. */
#include <mpi.h>

#include "../check.h"

#define MAX_RANKS 8
#define MAX_COUNT 16384

char check_context[256];

static int rank, ranks;
static int sent[MAX_RANKS * MAX_COUNT], received[MAX_RANKS * MAX_COUNT];

static int value(int owner, int index)
{
	return owner * 1000003 + index * 7 + 1;
}

static void broadcast(int count, int root)
{
	for (int i = 0; i < count; i++)
		received[i] = value(rank, i);
	MPI_Bcast(received, count, MPI_INT, root, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++)
		CHECK_EQ(received[i], value(root, i));
}

static void reduce(int count)
{
	MPI_Allreduce(sent, received, count, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
	for (int i = 0; i < count; i++) {
		int sum = 0;

		for (int owner = 0; owner < ranks; owner++)
			sum += value(owner, i);
		CHECK_EQ(received[i], sum);
	}
}

static void gather(int count)
{
	MPI_Allgather(sent, count, MPI_INT, received, count, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * count; i++)
		CHECK_EQ(received[i], value(i / count, i % count));
}

static void transpose(int count)
{
	MPI_Alltoall(sent, count, MPI_INT, received, count, MPI_INT, MPI_COMM_WORLD);
	for (int i = 0; i < ranks * count; i++)
		CHECK_EQ(received[i], value(i / count, rank * count + i % count));
}

int main(int argc, char **argv)
{
	static const int counts[] = { 3, MAX_COUNT };

	MPI_Init(&argc, &argv);
	MPI_Comm_rank(MPI_COMM_WORLD, &rank);
	MPI_Comm_size(MPI_COMM_WORLD, &ranks);
	CHECK(ranks <= MAX_RANKS);
	for (size_t i = 0; i < ARRAY_SIZE(sent); i++)
		sent[i] = value(rank, i);
	for (size_t i = 0; i < ARRAY_SIZE(counts); i++) {
		CONTEXT("rank %d, %d integers", rank, counts[i]);
		broadcast(counts[i], i % ranks);
		reduce(counts[i]);
		gather(counts[i]);
		transpose(counts[i]);
		MPI_Barrier(MPI_COMM_WORLD);
	}
	MPI_Finalize();
	printf("rank %d of %d is done\n", rank, ranks);
	return 0;
}
