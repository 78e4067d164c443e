#!/usr/bin/env bash
# A Slurm of one node, on loopback, with all of its files in DIR. It needs root, slurm-wlm and munge.
#
#   scripts/local_slurm.sh start DIR; export SLURM_CONF=DIR/slurm.conf
#   scripts/local_slurm.sh stop DIR
set -euo pipefail
dir=$(realpath -m "$2")
export SLURM_CONF=$dir/slurm.conf

start() {
    local host
    host=$(hostname -s)
    mkdir -p "$dir"/{state,spool}
    chmod 755 "$dir"
    cat > "$SLURM_CONF" <<CONF
ClusterName=check
SlurmctldHost=$host(127.0.0.1)
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket=$dir/munge.sock
StateSaveLocation=$dir/state
SlurmdSpoolDir=$dir/spool
SlurmctldPidFile=$dir/slurmctld.pid
SlurmctldLogFile=$dir/slurmctld.log
SlurmdPidFile=$dir/slurmd.pid
SlurmdLogFile=$dir/slurmd.log
SlurmdParameters=config_overrides
SchedulerParameters=batch_sched_delay=0,sched_interval=1
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_Core_Memory
NodeName=$host NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=main Nodes=ALL Default=YES State=UP
CONF
    mungekey --create --keyfile "$dir/munge.key"
    munged --key-file "$dir/munge.key" --socket "$dir/munge.sock" --pid-file "$dir/munged.pid" \
        --log-file "$dir/munged.log" --seed-file "$dir/munged.seed"
    slurmctld
    slurmd
    for _ in $(seq 60); do
        [ "$(sinfo --noheader --format %T)" = idle ] && return
        sleep 1
    done
    tail "$dir"/*.log
    echo "Slurm did not start." >&2
    exit 1
}

stop() {
    local daemon pid
    [ -s "$dir/slurmctld.pid" ] && { scancel --partition main || true; }
    for daemon in slurmd slurmctld munged; do
        [ -s "$dir/$daemon.pid" ] || continue
        pid=$(cat "$dir/$daemon.pid")
        kill "$pid" && timeout 10 tail --pid "$pid" --sleep-interval 0.2 --follow /dev/null || true
    done
}

case $1 in
    start | stop) "$1" ;;
    *) echo "usage: $0 start|stop DIR" >&2; exit 64 ;;
esac
