#!/bin/sh
# sbatch train.sbatch PROGRAM [ARGUMENT...]
# Two servers and four workers. The key is in ~/.config/gradwire/key, which the hosts must share.
#SBATCH --job-name=gradwire
#SBATCH --ntasks=6
#SBATCH --time=1:00:00

exec srun --kill-on-bad-exit gradwire serve --servers 2 --checkpoint checkpoints -- "$@"
