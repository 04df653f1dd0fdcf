# shellcheck shell=bash
# Set-up shared by the scripts here. Everything it installs goes into .peers/ in the checkout.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
peers="$PWD/.peers"
export PATH="$peers/bin:$PATH" CHECKPOINT_DISABLE=1

terraform_version=1.15.5
opentofu_version=1.11.5
azurerm_version=4.74.0
terragrunt_version=1.0.6

has() { command -v "$1" >/dev/null; }
step() { printf '\n==> %s\n' "$*" >&2; }

fail() {
  printf 'error: %s\n' "$*" >&2
  exit 1
}

# Without an optional tool the tests that need it are skipped, except in CI.
lacking() {
  [[ -z "${CI:-}" ]] || fail "$*"
  printf 'note: %s\n' "$*" >&2
}

require_rust() {
  has cargo || fail "cargo is not on PATH. Install Rust 1.95 or later with rustup."
}

# Installs each NAME=VERSION from conda-forge, where micromamba exists.
conda_install() {
  has micromamba || return 0
  local package missing=()
  for package in "$@"; do
    compgen -G "$peers/conda-meta/${package/=/-}-*.json" >/dev/null || missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  step "Installing ${missing[*]} into .peers"
  # Without these two, micromamba does not take the folder for an environment.
  mkdir -p "$peers/conda-meta"
  touch "$peers/conda-meta/history"
  micromamba install --yes --quiet --prefix "$peers" --override-channels --channel conda-forge "${missing[@]}" ||
    echo "note: that failed, so what is on PATH will be used." >&2
}

require_a_cli() {
  has terraform || has tofu ||
    fail "neither terraform nor tofu is on PATH. Install one of them, or micromamba, with which this script installs them."
}

install_terraform() {
  conda_install "terraform=$terraform_version"
  require_a_cli
}

install_all_peers() {
  conda_install "terraform=$terraform_version" "opentofu=$opentofu_version" "terraform-provider-azurerm=$azurerm_version" \
    "terragrunt=$terragrunt_version"
  require_a_cli
  has terraform || lacking "terraform is not on PATH. Install Terraform $terraform_version, or micromamba."
  has tofu || lacking "tofu is not on PATH. Install OpenTofu $opentofu_version, or micromamba."
  has terragrunt || lacking "terragrunt is not on PATH. Install Terragrunt $terragrunt_version, or micromamba."
  [[ -d "$peers/plugins/registry.terraform.io/hashicorp/azurerm/$azurerm_version" ]] || mirror_azurerm ||
    lacking "azurerm $azurerm_version could not be installed. Install micromamba, or let Terraform reach its registry."
}

# Has the CLI on PATH download azurerm, and lays it out as conda-forge's package does.
mirror_azurerm() {
  local cli scratch status=0 mirror="$peers/plugins/registry.terraform.io/hashicorp"
  cli=$(command -v terraform || command -v tofu)
  scratch=$(mktemp -d)
  step "Downloading azurerm $azurerm_version into .peers"
  printf 'terraform {\n  required_providers {\n    azurerm = "%s"\n  }\n}\n' "$azurerm_version" >"$scratch/main.tf"
  "$cli" -chdir="$scratch" init -input=false >/dev/null &&
    mkdir -p "$mirror" &&
    cp -RL "$scratch"/.terraform/providers/*/hashicorp/azurerm "$mirror/" || status=$?
  rm -rf "$scratch"
  return "$status"
}

# Makes the Python environment .peers/NAME with the given packages.
python_env() {
  local dir="$peers/$1"
  shift
  [[ "$(cat "$dir/packages.txt" 2>/dev/null)" == "$*" ]] && return 0
  step "Installing $* into $dir"
  if has python3 && python3 -m venv --clear "$dir" &&
    "$dir/bin/pip" install --quiet --disable-pip-version-check --no-compile "$@"; then
    echo "$*" >"$dir/packages.txt"
  else
    rm -rf "$dir"
    lacking "$* could not be installed. It needs Python 3.10 or later, with venv."
  fi
}

# Makes .peers/js with the given npm packages.
node_packages() {
  local dir="$peers/js"
  [[ "$(cat "$dir/packages.txt" 2>/dev/null)" == "$*" ]] && return 0
  step "Installing $* into $dir"
  rm -rf "$dir"
  if has npm && npm install --prefix "$dir" --silent --no-audit --no-fund --ignore-scripts "$@"; then
    echo "$*" >"$dir/packages.txt"
  else
    lacking "$* could not be installed. It needs Node.js 20 or later, with npm."
  fi
}

# Installs a Debian package only as root, as in a CI container: a script should not ask for a password.
debian_package() {
  has apt-get && ((EUID == 0)) || return 1
  step "Installing $1"
  apt-get update -qq && DEBIAN_FRONTEND=noninteractive apt-get install -qq --yes --no-install-recommends "$1" >/dev/null
}
