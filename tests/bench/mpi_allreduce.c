/* The allreduce workloads of `gradwire bench` on MPI, with the same output. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

static int ascending(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median_us(int count, size_t repeats)
{
    float *x = calloc((size_t)count, sizeof *x);
    double *times = calloc(repeats, sizeof *times);
    if (!x || !times)
        abort();
    for (size_t i = 0; i < repeats; i++) {
        double start = MPI_Wtime();
        MPI_Allreduce(MPI_IN_PLACE, x, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
        times[i] = MPI_Wtime() - start;
    }
    qsort(times, repeats, sizeof *times, ascending);
    double median = times[repeats / 2] * 1e6;
    free(times);
    free(x);
    return median;
}

int main(int argc, char **argv)
{
    int rank;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    double small = median_us(1024, 50000);
    double large = median_us(25000000, 15);
    if (rank == 0)
        printf("allreduce-4k %f us\nallreduce-100m %f us\n", small, large);
    return MPI_Finalize();
}
