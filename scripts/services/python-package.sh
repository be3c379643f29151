# shellcheck shell=bash disable=SC2154  # lifecycle.sh sets $root and $scratch.
# The Python package, built as pip builds it for users.

# install_python_package PROFILE [PACKAGE...]: builds the wheel with that cargo profile, and installs
# it in a fresh environment. Exports BRAIDSTREAM_TEST_PACKAGE_PYTHON, that environment's interpreter.
install_python_package() {
    local pip=("$scratch/package/bin/pip" --quiet --disable-pip-version-check)
    python3 -m venv "$scratch/package"
    MATURIN_PEP517_ARGS="--profile $1" "${pip[@]}" wheel -w "$scratch/wheel" "$root/crates/python"
    "${pip[@]}" install --no-compile "$scratch"/wheel/braidstream-*-abi3-*.whl "${@:2}"
    export BRAIDSTREAM_TEST_PACKAGE_PYTHON=$scratch/package/bin/python
}
