/* The subcommands. Each takes its own name as argv[0], and returns the exit status. */
#pragma once

enum { GW_EXIT_USAGE = 2 };

int gw_command_run(int argc, char **argv);
int gw_command_serve(int argc, char **argv);
int gw_command_demo(int argc, char **argv);
int gw_command_call(int argc, char **argv);
int gw_command_trace(int argc, char **argv);
int gw_command_status(int argc, char **argv);
int gw_command_set(int argc, char **argv);
int gw_command_drain(int argc, char **argv);
int gw_command_doctor(int argc, char **argv);
int gw_command_checkpoint(int argc, char **argv);
int gw_command_import(int argc, char **argv);
int gw_command_export(int argc, char **argv);
int gw_command_bench(int argc, char **argv);
int gw_command_keygen(int argc, char **argv);

/* What `gradwire demo` runs in each of its processes: the example's main, under another name. */
#define GW_FASHION_MNIST_COMMAND "fashion-mnist-node"
int gw_example_fashion_mnist(int argc, char **argv);
#define GW_WORD2VEC_COMMAND "word2vec-node"
int gw_example_word2vec(int argc, char **argv);
#define GW_DATA_PARALLEL_COMMAND "data-parallel-node"
int gw_example_data_parallel(int argc, char **argv);

/* What `gradwire bench workers-N` runs in each of its workers. */
#define GW_BENCH_WORKER_COMMAND "bench-worker"
int gw_command_bench_worker(int argc, char **argv);
