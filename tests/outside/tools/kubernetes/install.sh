# shellcheck shell=bash
debian_packages busybox-static containerd containernetworking-plugins etcd-server iproute2 iptables openssl runc
conda_forge kubernetes-client=1.34 kubernetes-node=1.34 kubernetes-server=1.34
