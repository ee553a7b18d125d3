# shellcheck shell=bash
# Runs $1, the commands of the admin's guide and the API's page, on a fresh install.
#
# The node n01 is a set of namespaces with its own name, settings and state. There is no systemd or
# sshd, so two small scripts do what the guide asks of them, with the units' own commands.

dpkg --install "$PACKAGES"/firstfault_1_*.deb
ip link set lo up
echo '127.0.0.1 head.example.org' >>/etc/hosts
unset "${!FIRSTFAULT_@}" {http,https,all}_proxy {HTTP,HTTPS,ALL}_PROXY

mkdir /run/pids /run/firstfault
trap 'kill $(cat /run/pids/*); tail /run/*.log' EXIT
unshare --mount --uts sh -ec 'hostname n01
    printf "%s/firstfault\n" /etc /var/lib /run | xargs -n 1 mount -t tmpfs -o mode=755 tmpfs
    touch /run/n01-is-up; exec sleep infinity' &>/run/n01.log &
echo $! >/run/pids/n01
timeout 60 sh -c 'until [ -e /run/n01-is-up ]; do sleep 0.1; done'

install /dev/stdin /usr/local/bin/ssh <<'SSH'
#!/bin/bash
exec nsenter --target "$(</run/pids/"$1")" --mount --uts bash -c "${*:2}"
SSH
install /dev/stdin /usr/local/bin/systemctl <<'SYSTEMCTL'
#!/bin/bash -eu
name=${!#}
setting() { sed -n "s/^$1=//p" "/usr/lib/systemd/system/$name.service"; }
case $* in
"reload $name") MAINPID=$(</run/pids/"$name") sh -c "$(setting ExecReload)" ;;
"enable --now $name")
    user=$(setting User)
    coproc python3 -c 'import os, socket, sys
listener = socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM)
listener.bind(sys.argv[1]); os.chmod(sys.argv[1], 0o666); listener.settimeout(100); print(flush=True)
while b"READY=1" not in listener.recv(999): pass' "/run/$name.notify"
    waiter=$!
    read -r <&"${COPROC[0]}"
    NOTIFY_SOCKET=/run/$name.notify setpriv --reuid "${user:-root}" --regid "${user:-root}" --init-groups \
        "$(setting ExecStart)" &>"/run/$name.log" </dev/null &
    echo $! >/run/pids/"$name"
    wait "$waiter"
    ;;
*) echo "systemctl $*: this stand-in cannot do that" >&2 && exit 1 ;;
esac
SYSTEMCTL

PATH=/usr/local/bin:/usr/bin:/usr/sbin
# Each line must succeed by itself: `set -e` overlooks the left side of `&&`.
while IFS= read -r -u 3 line; do eval "$line" </dev/null || exit; done 3<"$1" | tee said

grep 'the record came back from the collector' said
grep 'segmentation_fault' said
grep 'Imported 1 record' said
grep '{"records":\[\]' said
ssh n01 test ! -e /etc/firstfault/admin.token
timeout 60 sh -c 'until grep "reloaded the settings" /run/firstfault-collector.log; do sleep 0.1; done'
