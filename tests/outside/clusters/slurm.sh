# shellcheck shell=bash
# Two Slurm nodes, each with a /tmp of its own, so that neither sees the tests' repositories.
# Sourced by `start`.

mkdir /run/munge controller
head -c 256 /dev/urandom >munge.key
chmod 400 munge.key
daemon munge munged --foreground --force --key-file="$PWD/munge.key" --pid-file="$PWD/munge.pid" \
    --seed-file="$PWD/munge.seed"

export SLURM_CONF=$PWD/slurm.conf
cat >"$SLURM_CONF" <<END
ClusterName=test
SlurmctldHost=cluster(127.0.0.1)
SlurmUser=root
MailProg=/bin/true
MpiDefault=none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
StateSaveLocation=$PWD/controller
SlurmctldPidFile=$PWD/controller.pid
SlurmdSpoolDir=$PWD/%n
SlurmdPidFile=$PWD/%n.pid
NodeName=left NodeHostname=cluster NodeAddr=127.0.0.1 Port=16001 CPUs=3
NodeName=right NodeHostname=cluster NodeAddr=127.0.0.1 Port=16002 CPUs=3
PartitionName=all Nodes=left,right Default=YES State=UP
END

await test -S /run/munge/munge.socket.2
daemon controller slurmctld -D
await scontrol ping
for node in left right; do
    mkdir "$node"
    daemon "$node" unshare --mount sh -c "mount -t tmpfs none /tmp && exec slurmd -D -N $node"
done
await sh -c 'sinfo --noheader --states=idle --format=%D | grep -x 2'
