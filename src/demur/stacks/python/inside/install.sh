# Make .venv from the lists beside this file. Usage: install.sh PYTHON (wheels | sources | build)
#
# `wheels` has the network, so it never starts a Python that has a package installed: a .pth file would run.
# The tools that build the project itself go to .venv/build, where their versions cannot clash with the tests'.
set -eu
python=$1 step=$2 lists=$(dirname "$0")
[ ! -f "$lists/chosen" ] || python=$(cat "$lists/chosen")
[ -x "$python" ] || python=python3
unset PIP_REQUIRE_VIRTUALENV
export UV_CACHE_DIR="$lists/cache" # a further attempt builds nothing twice
if before=$(grep . "$lists/before.txt") && [ "$step" != build ]; then
    export UV_EXCLUDE_NEWER="$before" PIP_UPLOADED_PRIOR_TO="$before"
fi

# uv reads none of pip's settings, and must not ask the public registry for a private package.
can_use_uv() {
    command -v uv >/dev/null && [ -z "${PIP_INDEX_URL-}${PIP_EXTRA_INDEX_URL-}" ] &&
        ! grep -qs 'index.url' /etc/pip.conf ~/.pip/pip.conf ~/.config/pip/pip.conf
}

# The files of an exact version may have been uploaded later, and uv builds with no setuptools from before 2019.
exceptions_to_day() {
    uv pip install --help | grep -q -e --exclude-newer-package || return 0
    case $before in 20[01][0-8]* | 2019-0[12]*) echo --exclude-newer-package=setuptools=2019-03-01 ;; esac
    sed -n 's/\[.*\]//; s/^\([A-Za-z0-9][A-Za-z0-9._-]*\)==[^*]*$/--exclude-newer-package=\1=2999-01-01/p' \
        "$lists/wanted.txt" "$lists/locked.txt" "$lists/newest.txt"
}

with_uv() {
    export UV_LINK_MODE=copy UV_PYTHON_DOWNLOADS=never UV_INDEX_STRATEGY=unsafe-first-match
    for link in ${PIP_FIND_LINKS-}; do
        case $link in http*) ;; *) [ -e "$link" ] || continue ;; esac
        set -- "$@" --find-links "$link"
    done
    case ${PIP_NO_INDEX-0} in 0 | false | no) ;; *) set -- "$@" --no-index ;; esac
    uv venv -q --no-project --python "$python" .venv
    # What the change asks for anew gets the version of today, whatever the day of the other packages.
    : >"$lists/newest.txt"
    [ ! -s "$lists/edited.txt" ] ||
        env -u UV_EXCLUDE_NEWER uv pip compile -q --python .venv --no-deps "$lists/edited.txt" "$@" >"$lists/newest.txt"
    [ -z "$before" ] || set -- "$@" $(exceptions_to_day)
    # The tools come first, since uv starts the venv's Python to learn about it.
    [ ! -s "$lists/tools.txt" ] || uv pip install -q --python .venv --target .venv/build -r "$lists/tools.txt" "$@"
    uv pip install -q --python .venv -r "$lists/wanted.txt" -c "$lists/locked.txt" -c "$lists/hashes.txt" \
        -c "$lists/newest.txt" --override "$lists/overrides.txt" "$@"
    [ "$step" != only-wheels ] || { shift && has_newest "$@"; }
}

# Taking only wheels quietly gives an old version of a package whose newest is published as source alone.
has_newest() {
    set -- --target .venv/lib/python*/site-packages "$@"
    set -f
    uv pip list -q --outdated --python "$python" "$@" $(grep '^-' "$lists/wanted.txt") | while read -r name _ _ kind; do
        name=$(echo "$name" | tr A-Z a-z | sed 's/[_.]/-/g')
        if [ "$kind" = sdist ] && ! grep -qE "^$name(\[.*\])?(==| @)" "$lists/wanted.txt" "$lists/locked.txt"; then
            echo "The newest $name has no wheel." >&2
            exit 1
        fi
    done
}

pip() {
    if [ -x "$lists/pip/bin/pip" ]; then "$lists/pip/bin/python" -I -m pip "$@"; else "$python" -I -m pip "$@"; fi
}

with_pip() {
    [ ! -s "$lists/edited.txt" ] || exit 1 # pip has one day for all packages
    pip help 2>/dev/null | grep -q -e '--python ' || {
        "$python" -I -m venv "$lists/pip"
        pip install -q --only-binary :all: 'pip>=22.3'
    }
    "$python" -I -m venv --without-pip .venv
    [ ! -s "$lists/tools.txt" ] || pip "$@" "$lists/tools" -q -r "$lists/tools.txt"
    pip "$@" "$lists/wanted" -q -r "$lists/wanted.txt" -c "$lists/locked.txt"
    # pip checks hashes only if every requirement has them, so it is asked again for just the packages that do.
    for wheel in "$lists"/wanted/*.whl; do
        name=$(basename "$wheel" | cut -d- -f1 | tr A-Z a-z | sed 's/[_.]/-/g')
        if grep "^$name[= ]" "$lists/hashes.txt" >>"$lists/checked.txt"; then rm "$wheel"; fi
    done
    [ -s "$lists/checked.txt" ] || return 0
    grep '^-' "$lists/wanted.txt" >>"$lists/checked.txt" || true
    pip "$@" "$lists/wanted" -q --no-deps --require-hashes -r "$lists/checked.txt"
}

install_wheels() {
    list=$1 && shift
    for wheel in "$lists/$list"/*.whl; do
        [ -e "$wheel" ] || return 0
    done
    pip --python .venv/bin/python install -q --no-index --no-deps --no-compile "$@" "$lists/$list"/*.whl
}

# In a shell of its own, since `set -e` does not hold inside a condition.
attempt() {
    rm -rf .venv "$lists/wanted" "$lists/tools" "$lists/pip" "$lists/checked.txt"
    sh "$0" "$python" "only-${1-$step}" </dev/null 2>"${2-$lists/errors}"
}

with_any_python() {
    attempt && return
    while read -r newer && grep -qE 'Python ?>' "$lists/errors"; do
        python=$newer && echo "$python" >"$lists/chosen"
        attempt && return
    done <"$lists/pythons.txt"
    return 1
}

# Where the newest version of a package does not build, an older one may have a wheel.
with_older_wheels() {
    attempt any-wheels /dev/null
}

has_wheels() {
    if can_use_uv; then
        uv pip install -q --dry-run --no-build --python "$python" --target "$lists/probe" "$@"
    else
        pip download -q --only-binary :all: --dest "$lists/probe" "$@"
    fi
}

# A tool that no test uses, and that cannot be built here, is no reason to run no test.
without_unbuilt_tools() {
    unbuilt=$(sed -n 's/.*Failed to build `\([a-z0-9-]*\).*/^\1[^a-z0-9-]/p' "$lists/errors")
    if [ -n "$unbuilt" ] && grep -vxFf "$lists/dispensable.txt" "$lists/wanted.txt" | grep -q "$unbuilt"; then return 1; fi
    cp "$lists/wanted.txt" "$lists/all.txt"
    while read -r line; do
        { grep '^-' "$lists/all.txt"; echo "$line"; } >"$lists/one.txt"
        has_wheels -r "$lists/one.txt" -c "$lists/locked.txt" </dev/null 2>/dev/null || echo "$line"
    done <"$lists/dispensable.txt" >"$lists/dropped.txt"
    [ -s "$lists/dropped.txt" ] || return 1
    grep -vxFf "$lists/dropped.txt" "$lists/all.txt" >"$lists/wanted.txt"
    attempt
}

case $step in
wheels | sources)
    with_any_python || { [ "$step" = sources ] && { with_older_wheels || without_unbuilt_tools; }; } || {
        sed -n "s/.*Failed to build \(.*\)/cause: \1 does not build on ${python##*/}/p" "$lists/errors"
        cat "$lists/errors" >&2
        exit 1
    }
    ;;
only-wheels | only-any-wheels) if can_use_uv; then with_uv --no-build; else with_pip download --only-binary :all: --dest; fi ;;
only-sources) if can_use_uv; then with_uv; else with_pip wheel --wheel-dir; fi ;;
build)
    install_wheels tools --target .venv/build
    install_wheels wanted
    echo '*' >.venv/.gitignore
    [ ! -f "$lists/dropped.txt" ] || cat "$lists/dropped.txt" >.venv/left-out.txt
    # Runs cannot write bytecode, and would each compile every package again.
    "$python" -I -m compileall -qq -j 0 -x '/(tests?|locale|mypyc?)/' .venv/lib .venv/build >/dev/null 2>&1 || true
    # A contributor's venv comes with pip, and before 3.12 with setuptools. Tests and packages use them without saying so.
    for site in .venv/lib/python3.*/site-packages; do
        bundled=$(dirname "${python%/bin/*}/${site#.venv/}")/ensurepip/_bundled
        for wheel in "$bundled"/*.whl /usr/share/python-wheels/*.whl; do
            name=$(basename "$wheel" | cut -d- -f1)
            case $name/$site in
            pip/* | setuptools/*python3.[789]/* | setuptools/*python3.1[01]/*)
                [ ! -f "$wheel" ] || [ -d "$site/$name" ] || "$python" -I -m zipfile -e "$wheel" "$site"
                ;;
            esac
        done
    done
    ;;
esac
