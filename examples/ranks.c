// Each MPI rank works on a device, and rank 0 prints the total.
#include <mpi.h>
#include <omp.h>
#include <stdio.h>

int main(int argc, char **argv) {
  int rank, ranks, on_device, total;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);
  int devices = omp_get_num_devices();
#pragma omp target map(from : on_device) device(devices ? rank % devices : 0)
  on_device = !omp_is_initial_device();
  MPI_Reduce(&on_device, &total, 1, MPI_INT, MPI_SUM, 0, MPI_COMM_WORLD);
  if (rank == 0)
    printf("%d of %d ranks ran on a device\n", total, ranks);
  MPI_Finalize();
}
