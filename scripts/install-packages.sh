#!/bin/sh
# Installs the Debian packages that a job needs and this machine lacks.
# usage: install-packages.sh build|test|test-all|lint|fuzz|bench...
set -eu

list=$(dirname "$0")/packages.txt
if ! command -v apt-get >/dev/null; then
    echo "Not a Debian system: install the equivalents of [$*] in $list yourself."
    exit 0
fi

wanted=$(awk -v jobs=" $* " '/^[a-z]/ { n = split($2, tags, ",")
    for (i = 1; i <= n; i++) if (index(jobs, " " tags[i] " ")) { print $1; break } }' "$list")
installed=$(dpkg-query -W -f '${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p')
missing=$(echo "$wanted" | grep -vxF "$installed" | xargs)
[ -n "$missing" ] || exit 0

echo "Installing missing Debian packages: $missing"
sudo=
[ "$(id -u)" -eq 0 ] || sudo=sudo
$sudo apt-get update -qq
echo "$missing" | $sudo env DEBIAN_FRONTEND=noninteractive \
    xargs apt-get install -y -qq --no-install-recommends -o DPkg::Lock::Timeout=300
