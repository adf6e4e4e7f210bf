# shellcheck shell=bash
# Installs what scripts/test and scripts/bench need. Everything but Debian's packages goes into
# one cache folder, where the tests look for it.

export LEINE_CACHE=${LEINE_CACHE:-$HOME/.cache/leine}
mkdir -p "$LEINE_CACHE"
PATH=$LEINE_CACHE/node/bin:$PATH:/usr/sbin

die() {
    echo "error: $*" >&2
    exit 1
}

has() {
    command -v "$1" >/dev/null
}

# debian_packages PROGRAM:PACKAGE...   installs the packages whose program is missing.
debian_packages() {
    local pair missing=() as_root=(env DEBIAN_FRONTEND=noninteractive)
    for pair; do
        has "${pair%:*}" || missing+=("${pair##*:}")
    done
    ((${#missing[@]})) || return 0
    has apt-get || die "install these with your package manager, then run this again: ${missing[*]}"
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    "${as_root[@]}" apt-get update -qq
    "${as_root[@]}" apt-get install -qq -y --no-install-recommends "${missing[@]}"
}

postgres_server() {
    local folder=${LEINE_TEST_PG_BIN:-$(pg_config --bindir 2>/dev/null || true)}
    debian_packages "$folder/initdb:postgresql"
}

# once FOLDER COMMAND...   runs the command unless it has already filled that folder of the cache.
once() {
    local stamp=$LEINE_CACHE/$1/.installed-with
    shift
    [[ $(cat "$stamp" 2>/dev/null) == "$*" ]] && return
    "$@"
    echo "$*" >"$stamp"
}

# conda_packages FOLDER PACKAGE=VERSION...   from conda-forge; their programs land in FOLDER/bin.
conda_packages() {
    local conda
    conda=$(command -v micromamba mamba conda | head -n 1) || true
    [[ $conda ]] || die "install micromamba, then run this again to get ${*:2}"
    "$conda" create -q -y -p "$LEINE_CACHE/$1" --override-channels -c conda-forge "${@:2}"
}

# Oracle's MySQL, which Debian does not have.
mysql_server() {
    local version=9.6
    [[ ${LEINE_TEST_MYSQLD:-} ]] && return
    [[ $("$LEINE_CACHE/mysql/bin/mysqld" --version 2>/dev/null) == *"Ver $version."* ]] && return
    conda_packages mysql "mysql-server=$version"
}

# Links the machine's Node.js into the cache if it is new enough, or else gets conda-forge's.
node_24() {
    local major
    major=$(node -p 'parseInt(process.versions.node)' 2>/dev/null || echo 0)
    if ((major >= 24)); then
        mkdir -p "$LEINE_CACHE/node/bin"
        [[ -e $LEINE_CACHE/node/bin/node ]] || ln -sf "$(command -v node)" "$LEINE_CACHE/node/bin/node"
        return
    fi
    conda_packages node nodejs=24
}

# npm_packages FOLDER PACKAGE@VERSION...   their programs land in FOLDER/node_modules/.bin.
npm_packages() {
    node_24
    once "$1" npm install --silent --no-audit --no-fund --prefix "$LEINE_CACHE/$1" "${@:2}"
}

# python_packages FOLDER PACKAGE==VERSION...   their programs land in FOLDER/bin.
python_packages() {
    local venv=$LEINE_CACHE/$1
    python3 -c 'import ensurepip' 2>/dev/null || debian_packages ensurepip:python3-venv
    [[ -x $venv/bin/pip ]] || python3 -m venv "$venv"
    (($# == 1)) || once "$1" "$venv/bin/pip" install -q --disable-pip-version-check "${@:2}"
}
