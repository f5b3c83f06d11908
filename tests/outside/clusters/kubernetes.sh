# shellcheck shell=bash
# One Kubernetes node with the image localhost/worker:1. Sourced by `start`.
#
# $KUBECONFIG has two contexts: `admin`, and the current one, `lead`, which may do in the
# namespace `agents` only what deploy/rbac.yaml allows.

mount -t sysfs none /sys
mount -t tmpfs none /sys/fs/cgroup
while IFS=: read -r _ controller _; do
    folder=${controller#name=}
    folder=/sys/fs/cgroup/${folder:-unified}
    mkdir "$folder"
    case $controller in
        "") mount -t cgroup2 none "$folder" ;;
        name=*) mount -t cgroup -o "none,$controller" none "$folder" ;;
        *) mount -t cgroup -o "$controller" none "$folder" ;;
    esac
done </proc/self/cgroup

# The kubelet would set these for the whole machine, unless they seem to be set already.
cover /proc/sys/kernel/keys/root_maxbytes 25000000
cover /proc/sys/kernel/keys/root_maxkeys 1000000
cover /proc/sys/kernel/panic 10
cover /proc/sys/kernel/panic_on_oops 1
cover /proc/sys/vm/overcommit_memory 1
cover /proc/sys/vm/panic_on_oom 0

start_runtime() {
    mkdir network
    cat >network/pods.conflist <<END
{"cniVersion": "0.4.0", "name": "pods", "plugins": [
  {"type": "bridge", "bridge": "pods", "ipam": {"type": "host-local", "subnet": "10.77.0.0/24"}}]}
END
    cat >containerd.toml <<END
version = 2
plugins."io.containerd.internal.v1.opt".path = "$PWD/opt"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/worker:1"
disable_apparmor = true
restrict_oom_score_adj = true
cni = { bin_dir = "/usr/lib/cni", conf_dir = "$PWD/network" }
END
    daemon containerd containerd --config containerd.toml
}

# What deploy/Dockerfile would give, from this machine's programs, so that the test needs no registry.
import_image() {
    mkdir -p image/root/{bin,home/worker,tmp}
    chmod 1777 image/root/tmp
    chown 10001 image/root/home/worker
    cp /bin/busybox /usr/bin/git bin/pleach image/root/bin
    for program in $(busybox --list); do
        [[ -e image/root/bin/$program ]] || ln -s busybox "image/root/bin/$program"
    done
    ldd /usr/bin/git bin/pleach | grep -o '/lib[^ ]*' | sort -u | xargs cp -L --parents -t image/root
    tar -C image/root -cf image/layer.tar .
    cat >image/config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"User": "10001", "Env": ["PATH=/bin", "HOME=/home/worker"], "Cmd": ["sleep", "86400"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum <image/layer.tar | cut -d ' ' -f 1)"]}}
END
    echo '[{"RepoTags": ["localhost/worker:1"], "Config": "config.json", "Layers": ["layer.tar"]}]' >image/manifest.json
    await ctr version
    tar -C image -c manifest.json config.json layer.tar | ctr --namespace k8s.io images import - >/dev/null
}

write_credentials() {
    openssl req -x509 -newkey rsa:2048 -nodes -days 1 -subj /CN=cluster -keyout api.key -out api.crt \
        -addext subjectAltName=IP:127.0.0.1,IP:10.77.0.1 2>/dev/null
    export KUBECONFIG=$PWD/kubeconfig
    kubectl config set-cluster test --server=https://127.0.0.1:6443 --certificate-authority="$PWD/api.crt"
    for user in admin:system:masters lead:people; do
        token=$(openssl rand -hex 16) name=${user%%:*}
        echo "$token,$name,$name,${user#*:}" >>tokens.csv
        kubectl config set-credentials "$name" --token="$token"
        kubectl config set-context "$name" --cluster=test --user="$name" --namespace=agents
    done
    kubectl config use-context admin
    cp kubeconfig admin.kubeconfig
}

start_control_plane() {
    daemon etcd etcd --data-dir=etcd --listen-peer-urls=http://127.0.0.1:2380 \
        --listen-client-urls=http://127.0.0.1:2379 --advertise-client-urls=http://127.0.0.1:2379
    daemon api kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=10.77.0.1 \
        --service-cluster-ip-range=10.78.0.0/24 --kubelet-preferred-address-types=InternalIP \
        --tls-cert-file=api.crt --tls-private-key-file=api.key --token-auth-file=tokens.csv \
        --authorization-mode=RBAC --service-account-issuer=https://127.0.0.1:6443 \
        --service-account-key-file=api.key --service-account-signing-key-file=api.key
}

start_node() {
    local common=(--kubeconfig=admin.kubeconfig --leader-elect=false --secure-port=0)
    daemon scheduler kube-scheduler "${common[@]}"
    daemon controllers kube-controller-manager "${common[@]}" --root-ca-file=api.crt \
        --service-account-private-key-file=api.key --flex-volume-plugin-dir="$PWD/volumes"
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: 10.77.0.1
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
cgroupDriver: cgroupfs
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
evictionHard: {memory.available: 100Mi}
failCgroupV1: false
imageGCHighThresholdPercent: 100
makeIPTablesUtilChains: false
maxOpenFiles: 20000
oomScoreAdj: 0
resolvConf: ""
volumePluginDir: $PWD/volumes
END
    daemon kubelet kubelet --config=kubelet.yaml --kubeconfig=admin.kubeconfig --node-ip=10.77.0.1
}

# The namespace admits only pods that meet the strictest of the Pod Security Standards.
admit_lead() {
    kubectl create namespace agents
    kubectl label namespace agents pod-security.kubernetes.io/enforce=restricted
    kubectl apply --filename="${here:?}/../../../deploy/rbac.yaml"
    kubectl create rolebinding pleach-lead --role=pleach-lead --user=lead
    await kubectl get serviceaccount default
    await kubectl wait --for=condition=Ready node/cluster --timeout=1s
    kubectl config use-context lead
}

write_credentials >/dev/null
start_runtime
start_control_plane
import_image
await kubectl get --raw /readyz
start_node
admit_lead >/dev/null
