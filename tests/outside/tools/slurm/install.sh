# shellcheck shell=bash
debian_packages iproute2 munge slurm-client slurmctld slurmd
