#!/bin/bash
# A one-node Kubernetes and a registry, for tests. Root on Debian, with cgroup v1.
# It has its own namespaces and cgroups, and this machine reaches it over one virtual cable.
#   cluster.sh up | down | restart-api | with COMMAND...
set -euo pipefail
SELF=$(readlink -f "$0")
DIR=/var/lib/lightsage-cluster S=/var/lib/lightsage-cluster/state NS=lightsage-k8s
NODE=10.200.0.1 HOST=10.200.0.2 PODS=10.201.0.0/24 REGISTRY=127.0.0.1:5877
export PATH=$PATH:$DIR/tools/bin:/usr/sbin:/sbin KUBECONFIG=$S/admin.yaml
export NO_PROXY=${NO_PROXY:+$NO_PROXY,}$NODE no_proxy=${no_proxy:+$no_proxy,}$NODE

hierarchies() { findmnt -rn -t cgroup,cgroup2 -o TARGET; }
is_ours() { [ -f "$S/$1.pid" ] && grep -qas lightsage-cluster "/proc/$(cat "$S/$1.pid")/cmdline"; }
await() {
    local end=$((SECONDS + 90))
    until "$@" >/dev/null 2>&1; do
        ((SECONDS < end)) || { echo "Timed out: $*. See $S/log." >&2; return 1; }
        sleep 0.3
    done
}

install_tools() {
    mkdir -p "$DIR"
    if ! [ -x "$DIR/debs/usr/bin/docker-registry" ]; then
        export DEBIAN_FRONTEND=noninteractive
        apt-get -qq update
        apt-get -qq install -y --no-install-recommends containerd runc busybox-static iproute2 \
            iptables openssl >/dev/null
        # Unpacked and not installed, which would start a registry that is open to the network.
        (cd "$DIR" && apt-get -qq download docker-registry containernetworking-plugins apache2-utils \
            libapr1 libaprutil1 2>/dev/null && for deb in *.deb; do dpkg -x "$deb" debs; done && rm ./*.deb)
    fi
    type -P etcd kube-apiserver kubelet kubectl >/dev/null && return
    local conda
    conda=$(type -P micromamba mamba conda | head -1 || true)
    [ "$conda" ] || { echo "Put Kubernetes and etcd on PATH, or micromamba to install them with." >&2; exit 1; }
    "$conda" create -qyp "$DIR/tools" --override-channels -c conda-forge \
        'kubernetes-server=1.34' 'kubernetes-client=1.34' etcd >&2
}

configure() {
    mkdir -p "$S"/{log,pki,cni,fake,varlib,varlog,docker,pause/root/bin}
    chmod 700 "$S"
    cd "$S"
    openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 30 -subj /CN=test \
        -addext "subjectAltName=IP:$NODE" -keyout pki/tls.key -out pki/tls.crt 2>/dev/null
    openssl genrsa -out pki/accounts.key 2048 2>/dev/null
    local token password
    token=$(openssl rand -hex 16) password=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >pki/tokens.csv
    LD_LIBRARY_PATH=$(echo "$DIR"/debs/usr/lib/*-linux-gnu) \
        "$DIR/debs/usr/bin/htpasswd" -nbB tester "$password" >pki/htpasswd
    echo "{\"auths\": {\"$REGISTRY\": {\"auth\": \"$(printf "tester:$password" | base64 -w0)\"}}}" \
        >docker/config.json
    cat >registry.yaml <<END
version: 0.1
storage: {filesystem: {rootdirectory: $DIR/images}}
http: {addr: "$REGISTRY"}
auth: {htpasswd: {realm: tests, path: $S/pki/htpasswd}}
END
    cat >admin.yaml <<END
apiVersion: v1
kind: Config
clusters: [{name: test, cluster: {server: "https://$NODE:6443", certificate-authority: $S/pki/tls.crt}}]
users: [{name: admin, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: admin}}]
current-context: test
END
    cat >containerd.toml <<END
version = 2
root = "$S/containerd"
state = "/run/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt"]
[grpc]
address = "$S/containerd.sock"
[plugins."io.containerd.grpc.v1.cri"]
sandbox_image = "localhost/pause:1"
restrict_oom_score_adj = true  # Root may lack CAP_SYS_RESOURCE.
[plugins."io.containerd.grpc.v1.cri".cni]
bin_dir = "$DIR/debs/usr/lib/cni"
conf_dir = "$S/cni"
END
    cat >cni/10-pods.conflist <<END
{"cniVersion": "1.0.0", "name": "pods", "plugins": [{"type": "bridge", "bridge": "cni0",
 "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "$PODS"}}]}
END
    cat >kubelet.yaml <<END
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
containerRuntimeEndpoint: unix://$S/containerd.sock
cgroupDriver: cgroupfs
cgroupRoot: /$NS
failCgroupV1: false
failSwapOn: false
protectKernelDefaults: true
makeIPTablesUtilChains: false
oomScoreAdj: 0
resolvConf: ""
podPidsLimit: 4096
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 100Mi}
authentication: {anonymous: {enabled: false}, webhook: {enabled: false}, x509: {clientCAFile: $S/pki/tls.crt}}
authorization: {mode: AlwaysAllow}
END
    # The pause image: a busybox that sleeps.
    cd pause
    cp "$(command -v busybox)" root/bin/
    tar -C root -cf layer.tar .
    cat >config.json <<END
{"architecture": "$(dpkg --print-architecture)", "os": "linux",
 "config": {"Entrypoint": ["/bin/busybox", "sleep", "2147483647"]},
 "rootfs": {"type": "layers", "diff_ids": ["sha256:$(sha256sum layer.tar | cut -c-64)"]}}
END
    echo '[{"Config": "config.json", "RepoTags": ["localhost/pause:1"], "Layers": ["layer.tar"]}]' >manifest.json
    tar -cf ../pause.tar layer.tar config.json manifest.json
}

# The cluster's first process. When it ends, so does every daemon and pod.
inside() {
    [ $$ = 1 ] || exit 1
    cd "$S"
    unset HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy
    hostname node1
    mount -t tmpfs tmpfs /run
    mount --bind varlog /var/log
    mkdir -p "varlib/${DIR##*/}"
    mount --bind "$DIR" "varlib/${DIR##*/}"
    mount --rbind varlib /var/lib
    cd "$S"
    # The kubelet would set these for the whole machine, unless they already read as it likes.
    for pair in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        name=${pair%=*}
        echo "${pair#*=}" >"fake/${name##*/}"
        mount --bind "fake/${name##*/}" "/proc/sys/$name"
    done
    for each in $(hierarchies); do
        mount --bind "$each/$NS" "$each/$NS"
        mount -o remount,bind,ro "$each"
    done
    mount --make-rshared /
    # The same registry at the same loopback address, where plain HTTP needs no setting.
    "$DIR/debs/usr/bin/docker-registry" serve registry.yaml >log/node-registry 2>&1 &
    containerd --config containerd.toml >log/containerd 2>&1 &
    etcd --data-dir etcd --listen-client-urls http://127.0.0.1:2379 \
        --advertise-client-urls http://127.0.0.1:2379 --listen-peer-urls http://127.0.0.1:2380 >log/etcd 2>&1 &
    while :; do
        kube-apiserver --etcd-servers=http://127.0.0.1:2379 --advertise-address=$NODE \
            --service-cluster-ip-range=10.202.0.0/24 --authorization-mode=RBAC \
            --tls-cert-file=pki/tls.crt --tls-private-key-file=pki/tls.key --token-auth-file=pki/tokens.csv \
            --service-account-key-file=pki/accounts.key --service-account-signing-key-file=pki/accounts.key \
            --service-account-issuer=test --kubelet-preferred-address-types=InternalIP \
            --kubelet-client-certificate=pki/tls.crt --kubelet-client-key=pki/tls.key >>log/apiserver 2>&1 &
        echo $! >api.pid
        wait $! || sleep 1
    done &
    await kubectl get --raw /readyz
    kube-controller-manager --kubeconfig=admin.yaml --leader-elect=false --secure-port=0 \
        --root-ca-file=pki/tls.crt --service-account-private-key-file=pki/accounts.key \
        --flex-volume-plugin-dir="$S/flex" >log/controller 2>&1 &
    kube-scheduler --kubeconfig=admin.yaml --leader-elect=false --secure-port=0 >log/scheduler 2>&1 &
    kubelet --config=kubelet.yaml --kubeconfig=admin.yaml --node-ip=$NODE \
        --volume-plugin-dir="$S/flex" >log/kubelet 2>&1 &
    wait
}

up() {
    down
    install_tools
    (configure)
    ip netns add $NS
    ip link add lightsage0 type veth peer name node0 netns $NS
    ip -n $NS addr add $NODE/24 dev node0
    ip -n $NS link set node0 up
    ip -n $NS link set lo up
    ip addr add $HOST/24 dev lightsage0
    ip link set lightsage0 up
    ip route add $PODS via $NODE
    for each in $(hierarchies); do
        mkdir "$each/$NS"
        for name in cpuset.cpus cpuset.mems; do
            [ ! -f "$each/$NS/$name" ] || cat "$each/$name" >"$each/$NS/$name"
        done
    done
    setsid "$DIR/debs/usr/bin/docker-registry" serve "$S/registry.yaml" </dev/null >"$S/log/registry" 2>&1 &
    echo $! >"$S/registry.pid"
    setsid nsenter --net=/run/netns/$NS unshare --mount --uts --ipc --pid --kill-child --mount-proc \
        "$SELF" inside lightsage-cluster </dev/null >"$S/log/init" 2>&1 &
    echo $! >"$S/cluster.pid"
    disown -a
    await ctr -a "$S/containerd.sock" -n k8s.io images import "$S/pause.tar"
    await kubectl wait --for=condition=Ready node/node1 --timeout=1s
    await kubectl get serviceaccount/default configmap/kube-root-ca.crt
}

down() {
    for name in cluster registry; do
        ! is_ours $name || kill -KILL "$(cat "$S/$name.pid")"
    done
    for each in $(hierarchies); do
        [ ! -d "$each/$NS" ] || await find "$each/$NS" -depth -type d -delete
    done
    ip link del lightsage0 2>/dev/null || true
    [ ! -e /run/netns/$NS ] || ip netns del $NS
    rm -rf "$S"
}

enter() { nsenter --target "$(pgrep -P "$(cat "$S/cluster.pid")")" --mount --pid --net "$@"; }

restart-api() {
    enter kill -KILL "$(cat "$S/api.pid")"
    sleep 1
    await kubectl get --raw /readyz
}

with() {
    if ! is_ours cluster; then
        trap down EXIT
        up
    fi
    "$@"
}

[ "$(id -u)" = 0 ] || { echo "The test cluster needs root." >&2; exit 1; }
case ${1:-} in
    up | down | inside | enter | restart-api | with) "$@" ;;
    *) echo "Usage: $0 up | down | restart-api | with COMMAND..." >&2; exit 2 ;;
esac
