// Rank 1 forgets to fetch what it sends.
#include <mpi.h>

int main(int argc, char **argv) {
  int rank, edge[8] = {0}, halo[8];
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
#pragma omp target data map(edge)
  {
#pragma omp target
    edge[5] = 1;
#pragma omp target update from(edge) if (rank == 0)
    // FINDS[all]+1: stale-host-read edge
    MPI_Sendrecv(edge, 8, MPI_INT, 1 - rank, 0, halo, 8, MPI_INT, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  return MPI_Finalize();
}
